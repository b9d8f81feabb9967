//! From a member's raw scores to its probabilities or values.

use std::f64::consts::LN_2;

use super::prelude::*;
use crate::combine::rows;
use crate::float::{any_outside, exp, log2, smaller};
use crate::simd::with_small_width;

/// How far an output may be from the member's own.
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Function {
    Identity,
    /// The same, for rows that are in order. Others are refused.
    Ascending,
    Exp,
    /// One score becomes `[1 - p, p]`, with `p = 1 / (1 + exp(-scale * score))`.
    Logistic,
    /// The same `p` alone.
    Sigmoid,
    /// Of the scores times the scale.
    Softmax,
    /// Softmax as `exp(score - logsumexp(scores))`, which in float32 rounds differently.
    LogSoftmax,
}

pub struct Link {
    function: Function,
    scale: f64,
    /// The scores in a row.
    width: usize,
    /// Whether to round where a member that computes in float32 does: the product rule magnifies the
    /// difference between its 0 and a tiny probability.
    float32: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    function: Function,
    scale: f64,
    width: usize,
    float32: bool,
}

impl Link {
    pub fn new(spec: Spec) -> Result<Self> {
        let Spec { function, scale, float32, .. } = spec;
        ensure!(scale > 0.0 && scale.is_finite(), "a link with the scale {scale}");
        ensure!(function != Function::Logistic || spec.width == 1, "a logistic link of several scores");
        Ok(Self { function, scale, width: width(spec.width)?, float32 })
    }

    #[simd]
    fn apply<S: Simd>(&self, simd: S, scores: Numbers, out: Output, spare: &mut Buffer) -> Result<()> {
        let &Self { function, scale, width, float32 } = self;
        refuse_infinite(scores.values, width, out.doubts);
        if any_outside(scores.slack, TOLERANCE / 2.0 / scale.max(1.0), false) {
            self.doubt_imprecise(scores, out.doubts);
        }
        out.slack.copy_from_slice(scores.slack);
        let (scores, doubts, slack, out) = (scores.values, out.doubts, out.slack, out.numbers);
        let round = |x: f64| if float32 { f64::from(x as f32) } else { x };
        match function {
            Function::Identity => out.copy_from_slice(scores),
            Function::Ascending => {
                out.copy_from_slice(scores);
                doubts
                    .iter_mut()
                    .zip(scores.chunks(width))
                    .for_each(|(doubt, row)| *doubt |= refuse_if(!row.is_sorted()));
            }
            Function::Exp => {
                for (out, &score) in out.iter_mut().zip(scores) {
                    *out = round(exp(score));
                }
                slack
                    .iter_mut()
                    .zip(out.chunks_exact(width))
                    .for_each(|(slack, row)| *slack *= row.iter().sum::<f64>());
            }
            Function::Logistic | Function::Sigmoid => {
                // XGBoost stops short of float32's overflow.
                let most = if float32 { f64::from(88.7f32) } else { f64::INFINITY };
                let chances: &mut [f64] = spare.take(scores.len())?;
                for (p, &score) in chances.iter_mut().zip(scores) {
                    *p = round(1.0 / round(1.0 + round(exp(smaller(most, -scale * score)))));
                }
                if function == Function::Sigmoid {
                    out.copy_from_slice(chances);
                    slack.iter_mut().for_each(|slack| *slack *= scale / 4.0);
                    return Ok(());
                }
                for ((out, slack), &p) in out.as_chunks_mut().0.iter_mut().zip(slack).zip(&*chances) {
                    (*out, *slack) = ([round(1.0 - p), p], *slack * scale * p * (1.0 - p));
                }
            }
            Function::Softmax | Function::LogSoftmax => {
                let padded = (scores.len() + rows::PADDING).next_multiple_of(8);
                let (tops, rest) = spare.take(3 * padded)?.split_at_mut(padded);
                let (totals, powers) = rest.split_at_mut(padded);
                rows::maxima(simd, scores, width, tops);
                for ((power, &score), &top) in powers.iter_mut().zip(scores).zip(&*tops) {
                    *power = exp(round(score - top) * scale);
                }
                rows::sums(simd, &powers[..scores.len()], width, totals);
                let saturates = function == Function::LogSoftmax && !float32;
                with_small_width!(
                    width, WIDTH => carry_slack(tops, totals, WIDTH, scale, saturates, slack),
                    _ => carry_slack(tops, totals, width, scale, saturates, slack)
                );
                if float32 && function == Function::LogSoftmax {
                    for (((out, &score), &top), &total) in
                        out.iter_mut().zip(scores).zip(&*tops).zip(&*totals)
                    {
                        *out = round(exp(round(score - round(top + round(log2(total) * LN_2)))));
                    }
                } else {
                    for ((out, &power), &total) in out.iter_mut().zip(&*powers).zip(&*totals) {
                        *out = round(power / total);
                    }
                }
            }
        }
        Ok(())
    }

    /// Doubts the rows whose scores may be far enough from the member's own to move an output.
    #[cold]
    fn doubt_imprecise(&self, scores: Numbers, doubts: &mut [u8]) {
        for ((row, &slack), doubt) in scores.values.chunks_exact(self.width).zip(scores.slack).zip(doubts) {
            let slack = slack * self.scale.max(1.0);
            let lead = self.scale
                * match self.function {
                    Function::Identity | Function::Ascending => {
                        *doubt |= close_if(row.iter().any(|value| slack > TOLERANCE * value.abs().max(0.5)));
                        continue;
                    }
                    Function::Exp | Function::Sigmoid => 0.0,
                    Function::Logistic => row[0].abs(),
                    Function::Softmax | Function::LogSoftmax => rows::lead(row).1,
                };
            // Only the probability that the leader leaves to the others can move.
            let contested = (row.len() as f64 * (2.0 * slack - lead).exp()).min(1.0);
            *doubt |= close_if(slack * contested > TOLERANCE / 2.0);
        }
    }
}

/// From the slack of a softmax's scores to that of its probabilities. A row's `tops` are alike, as are its `totals`.
///
/// `logsumexp` adds about `rest` to the top score, and rounds the sum. Where that surely gives the score itself,
/// the leader's probability is exactly 1. For a member that `saturates` so, the `totals` are then made 1 too.
#[inline(always)]
fn carry_slack(
    tops: &[f64],
    totals: &mut [f64],
    width: usize,
    scale: f64,
    saturates: bool,
    slack: &mut [f64],
) {
    // Only the probability that the leader leaves to the others can move.
    let moved = |slack: f64, rest: f64| slack * 2.0 * scale * smaller(rest, 1.0);
    let rows = slack.iter_mut().zip(totals.chunks_exact(width));
    if !saturates {
        return rows.for_each(|(slack, totals)| *slack = moved(*slack, totals[0] - 1.0));
    }
    // The gap between neighbouring numbers is from a half to the whole of this.
    let gap = |top: f64| top.abs() * f64::EPSILON;
    let is_lost =
        |top: f64, rest: f64| (rest + f64::EPSILON < gap(top) / 4.0) | (rest == 0.0) & (top.abs() >= 2.0);
    for ((slack, totals), tops) in rows.zip(tops.chunks_exact(width)) {
        let (top, rest) = (tops[0], totals[0] - 1.0);
        let rounded = moved(*slack, rest) + smaller(gap(top), 2.0 * rest) + f64::EPSILON;
        *slack = if is_lost(top, rest) { 0.0 } else { rounded };
    }
    for (total, &top) in totals.iter_mut().zip(tops) {
        *total = if is_lost(top, *total - 1.0) { 1.0 } else { *total };
    }
}

impl Op for Link {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let columns = if self.function == Function::Logistic { 2 } else { self.width };
        reads(inputs, Shape::Numbers(self.width), Shape::Numbers(columns))
    }

    fn cost(&self) -> f64 {
        8.0 * self.width as f64
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.apply(simd, inputs.numbers(0), out, &mut scratch.buffers[0]))
    }
}
