//! From a member's raw scores to its probabilities or values.

use std::f64::consts::LN_2;

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use crate::buffer::Buffer;
use crate::combine::rows;
use crate::error::{Error, Result};
use crate::float::{exp, log2, smaller};

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Identity,
    Exp,
    /// One score becomes `[1 - p, p]`, with `p = 1 / (1 + exp(-scale * score))`.
    Logistic(f64),
    Softmax,
    /// Softmax as `exp(score - logsumexp(scores))`, which in float32 rounds differently.
    LogSoftmax,
}

impl Link {
    pub fn parse(name: &str, scale: f64) -> Result<Self> {
        Ok(match name {
            "identity" => Self::Identity,
            "exp" => Self::Exp,
            "logistic" if scale > 0.0 && scale.is_finite() => Self::Logistic(scale),
            "softmax" => Self::Softmax,
            "log_softmax" => Self::LogSoftmax,
            _ => return Err(Error::Invalid(format!("the link '{name}' with scale {scale}"))),
        })
    }

    /// With `float32`, rounds where a member that computes in float32 does: the product rule magnifies
    /// the difference between its 0 and a tiny probability. May overwrite `scores`.
    #[simd]
    pub fn apply<S: Simd>(
        &self,
        simd: S,
        scores: &mut [f64],
        width: usize,
        float32: bool,
        spare: &mut Buffer,
        out: &mut [f64],
    ) -> Result<()> {
        let round = |x: f64| if float32 { f64::from(x as f32) } else { x };
        match *self {
            Self::Identity => out.copy_from_slice(scores),
            Self::Exp => {
                for (out, &score) in out.iter_mut().zip(&*scores) {
                    *out = round(exp(score));
                }
            }
            Self::Logistic(scale) => {
                // XGBoost stops short of float32's overflow.
                let most = if float32 { f64::from(88.7f32) } else { f64::INFINITY };
                for score in scores.iter_mut() {
                    *score = round(1.0 / round(1.0 + round(exp(smaller(most, -scale * *score)))));
                }
                for (out, &p) in out.as_chunks_mut().0.iter_mut().zip(&*scores) {
                    *out = [round(1.0 - p), p];
                }
            }
            Self::Softmax | Self::LogSoftmax => {
                let padded = (scores.len() + rows::PADDING).next_multiple_of(8);
                let (tops, rest) = spare.take(3 * padded)?.split_at_mut(padded);
                let (totals, powers) = rest.split_at_mut(padded);
                rows::maxima(simd, scores, width, tops);
                for ((power, &score), &top) in powers.iter_mut().zip(&*scores).zip(&*tops) {
                    *power = exp(round(score - top));
                }
                rows::sums(simd, &powers[..scores.len()], width, totals);
                if float32 && *self == Self::LogSoftmax {
                    for (((out, &score), &top), &total) in
                        out.iter_mut().zip(&*scores).zip(&*tops).zip(&*totals)
                    {
                        *out = round(exp(round(score - round(top + round(log2::<10>(total) * LN_2)))));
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
}
