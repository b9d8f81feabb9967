//! A classifier's label from its raw scores: the first largest, or the sign of a single one.

use super::prelude::*;
use crate::combine::rows;

pub struct Label {
    width: usize,
    /// Whether a single score of exactly zero gives the second class.
    zero_is_positive: bool,
    /// A lead so small that the member, choosing among rounded probabilities, might not see it.
    tie_margin: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub width: usize,
    pub zero_is_positive: bool,
    pub tie_margin: f64,
}

impl Label {
    pub fn new(spec: Spec) -> Result<Self> {
        let (zero_is_positive, tie_margin) = (spec.zero_is_positive, spec.tie_margin);
        Ok(Self { width: width(spec.width)?, zero_is_positive, tie_margin })
    }

    #[simd]
    fn choose<S: Simd>(&self, simd: S, scores: Numbers, out: Output, spare: &mut Buffer) -> Result<()> {
        refuse_infinite(scores.values, self.width, out.doubts);
        let leads = spare.take(out.labels.len())?;
        if self.width == 1 {
            for ((label, lead), &score) in out.labels.iter_mut().zip(&mut *leads).zip(scores.values) {
                (*label, *lead) =
                    (u32::from((score > 0.0) | (score == 0.0) & self.zero_is_positive), score.abs());
            }
        } else {
            rows::leads(simd, scores.values, self.width, out.labels, leads);
        }
        for ((doubt, &lead), &slack) in out.doubts.iter_mut().zip(&*leads).zip(scores.slack) {
            *doubt |= close_if(lead < 4.0 * slack + self.tie_margin);
        }
        Ok(())
    }
}

impl Op for Label {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Numbers(self.width), Shape::Labels(self.width.max(2)))
    }

    fn cost(&self) -> f64 {
        2.0 * self.width as f64
    }

    fn reads_only_the_lead(&self) -> bool {
        self.width > 1
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.choose(simd, inputs.numbers(0), out, &mut scratch.buffers[0]))
    }
}
