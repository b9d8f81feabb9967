//! One of two labels, by whether one class's probability reaches a threshold.

use super::prelude::*;

/// Within this of the threshold, the type that the member computes and compares in could decide.
const MARGIN: f64 = 2e-6;

pub struct Threshold {
    positive: usize,
    threshold: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    positive: usize,
    threshold: f64,
}

impl Threshold {
    pub fn new(spec: Spec) -> Result<Self> {
        Ok(Self { positive: at_most(spec.positive, 1, "positive")?, threshold: spec.threshold })
    }
}

impl Op for Threshold {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Numbers(2), Shape::Labels(2))
    }

    fn cost(&self) -> f64 {
        2.0
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        let rows = inputs.numbers(0).values.as_chunks::<2>().0;
        for ((label, doubt), row) in out.labels.iter_mut().zip(out.doubts).zip(rows) {
            let lead = row[self.positive] - self.threshold;
            *label = u32::from((lead >= 0.0) == (self.positive == 1));
            *doubt = close_if(lead.abs() < MARGIN);
        }
        Ok(())
    }
}
