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
    /// Whether scores are probabilities, whose slack is that of a row's largest. A smaller one has less.
    of_probabilities: bool,
    /// How far, beyond its slack, a score may be from the member's own, relative to its size.
    noise: f64,
    tolerance: f64,
    /// Whether a row of zeros is uniform. If not, it is refused.
    uniform: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, untagged)]
enum CurveSpec {
    Sigmoid { slope: f64, offset: f64 },
    Power { power: f64, offset: f64 },
    Points { xs: Tensor, ys: Tensor },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    curves: Vec<CurveSpec>,
    clip: Option<f64>,
    #[serde(default)]
    logits: bool,
    #[serde(default)]
    of_probabilities: bool,
    #[serde(default)]
    noise: f64,
    tolerance: f64,
    #[serde(default)]
    uniform: bool,
}

impl Curves {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let curve = |curve: &CurveSpec| {
            let (xs, ys) = match *curve {
                CurveSpec::Sigmoid { slope, offset } => return Ok(Curve::Sigmoid { slope, offset }),
                CurveSpec::Power { power, offset } => return Ok(Curve::Power { power, offset }),
                CurveSpec::Points { xs, ys } => (xs, ys),
            };
            let xs = tensors.finite(xs, None)?;
            ensure!(!xs.is_empty() && xs.is_sorted_by(|a, b| a < b), "a curve's points do not ascend");
            let ys = tensors.finite(ys, Some(xs.len()))?;
            ensure!(
                ys.is_sorted() && ys[0] >= 0.0 && ys[ys.len() - 1] <= 1.0 + 1e-5,
                "a curve of no probabilities"
            );
            Ok(Curve::Points(xs, ys))
        };
        let curves: Vec<Curve> = spec.curves.iter().map(curve).collect::<Result<_>>()?;
        ensure!(!curves.is_empty(), "it has no curves");
        Ok(Self {
            curves,
            clip: spec.clip,
            logits: spec.logits,
            of_probabilities: spec.of_probabilities,
            noise: spec.noise,
            tolerance: spec.tolerance,
            uniform: spec.uniform,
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
        refuse_infinite(scores.values, columns, out.doubts);
        // Each score, and the least and the most that the member's own may be.
        let values: &mut [f64] = spare.take(3 * rows)?;
        for (column, curve) in self.curves.iter().enumerate() {
            for (row, slack) in scores.slack.iter().enumerate() {
                let score = scores.values[row * columns + column];
                let reach =
                    slack * if self.of_probabilities { score } else { 1.0 } + self.noise * score.abs();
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
            *doubt |= refuse_if(!(total > 1e-200 || empty))
                | close_if(slack.is_nan() || *slack > self.tolerance * total);
            *slack /= if empty { 1.0 } else { total };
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
