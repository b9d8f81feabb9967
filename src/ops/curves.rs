//! Probabilities from a monotone curve over each class's score: calibration, and its relatives.
//!
//! One score is that of the second of two classes. Several are scaled to sum to 1.

use super::prelude::*;
use crate::float::{exp, larger, log2, scaled_exp2, smaller};

enum Curve {
    /// `1 / (1 + exp(slope * x + offset))`
    Sigmoid { slope: f64, offset: f64 },
    /// `(x + offset) ^ power`
    Power { power: f64, offset: f64 },
    /// Straight between these points, and level beyond them.
    Points(Vec<f64>, Vec<f64>),
}

pub struct Curves {
    curves: Vec<Curve>,
    /// If set, scores are probabilities, which are first kept this far from 0 and 1.
    clip: Option<f64>,
    /// Whether they then become logits.
    logits: bool,
    /// How far, beyond its slack, a score may be from the member's own, relative to its size.
    noise: f64,
    tolerance: f64,
    /// Whether a row of zeros is uniform. If not, it is doubted.
    uniform: bool,
}

impl Curves {
    pub fn new(data: &Data, _: Workers) -> Result<Self> {
        let curve = |curve: &Data| {
            if curve.has("slope") {
                return Ok(Curve::Sigmoid { slope: curve.number("slope")?, offset: curve.number("offset")? });
            } else if curve.has("power") {
                return Ok(Curve::Power { power: curve.number("power")?, offset: curve.number("offset")? });
            }
            let xs = curve.finite("xs", None)?;
            ensure!(!xs.is_empty() && xs.is_sorted_by(|a, b| a < b), "a curve's points do not ascend");
            let ys = curve.finite("ys", Some(xs.len()))?;
            ensure!(
                ys.is_sorted() && ys[0] >= 0.0 && ys[ys.len() - 1] <= 1.0 + 1e-5,
                "a curve of no probabilities"
            );
            Ok(Curve::Points(xs, ys))
        };
        let curves: Vec<Curve> = data.list("curves")?.iter().map(curve).collect::<Result<_>>()?;
        ensure!(!curves.is_empty(), "it has no curves");
        Ok(Self {
            curves,
            clip: data.has("clip").then(|| data.number("clip")).transpose()?,
            logits: data.flag("logits")?,
            noise: data.number_or("noise", 0.0)?,
            tolerance: data.number("tolerance")?,
            uniform: data.flag("uniform")?,
        })
    }

    #[inline(always)]
    fn apply(&self, curve: &Curve, values: &mut [f64]) {
        if let Some(least) = self.clip {
            values.iter_mut().for_each(|x| *x = smaller(larger(least, *x), 1.0 - least));
        }
        if self.logits {
            values.iter_mut().for_each(|x| *x = log2(*x / (1.0 - *x)) * std::f64::consts::LN_2);
        }
        match *curve {
            Curve::Sigmoid { slope, offset } => {
                for x in values {
                    *x = 1.0 / (1.0 + exp(slope * *x + offset));
                }
            }
            Curve::Power { power, offset } => {
                for x in values {
                    *x = scaled_exp2(1.0, power * log2(larger(1e-300, *x + offset)));
                }
            }
            Curve::Points(ref xs, ref ys) => {
                for x in values {
                    let high = xs.partition_point(|other| other <= x);
                    let (low, high) = (high.saturating_sub(1), high.min(xs.len() - 1));
                    let share = if low == high { 0.0 } else { (*x - xs[low]) / (xs[high] - xs[low]) };
                    *x = smaller(ys[low] + share * (ys[high] - ys[low]), 1.0);
                }
            }
        }
    }

    #[simd]
    fn probabilities<S: Simd>(&self, _: S, scores: Numbers, out: Output, spare: &mut Buffer) -> Result<()> {
        let (rows, columns, width) = (out.doubts.len(), self.curves.len(), self.curves.len().max(2));
        doubt_infinite(scores.values, columns, out.doubts);
        // Each score, and the least and the most that the member's own may be.
        let values: &mut [f64] = spare.take(3 * rows)?;
        for (column, curve) in self.curves.iter().enumerate() {
            for (row, slack) in scores.slack.iter().enumerate() {
                let score = scores.values[row * columns + column];
                let reach = slack + self.noise * score.abs();
                (values[row], values[rows + row], values[2 * rows + row]) =
                    (score, score - reach, score + reach);
            }
            self.apply(curve, values);
            for (row, slack) in out.slack.iter_mut().enumerate() {
                out.numbers[row * width + column + width - columns] = values[row];
                *slack += (values[2 * rows + row] - values[rows + row]).abs() / 2.0;
            }
        }
        for ((row, slack), doubt) in out.numbers.chunks_exact_mut(width).zip(out.slack).zip(out.doubts) {
            if columns == 1 {
                row[0] = 1.0 - row[1];
            }
            let total = if columns == 1 { 1.0 } else { row.iter().sum() };
            let empty = total == 0.0 && self.uniform && matches!(self.curves[0], Curve::Points(..));
            *doubt |=
                u8::from(!((total > 1e-200 || empty) && std::mem::take(slack) <= self.tolerance * total));
            row.iter_mut()
                .for_each(|chance| *chance = if empty { 1.0 / width as f64 } else { *chance / total });
        }
        Ok(())
    }
}

impl Op for Curves {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Numbers(self.curves.len()), Shape::Numbers(self.curves.len().max(2)))
    }

    fn cost(&self) -> f64 {
        25.0 * self.curves.len() as f64
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.probabilities(simd, inputs.numbers(0), out, &mut scratch.buffers[0]))
    }
}
