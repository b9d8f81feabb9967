//! The product rule, with no epsilon and no underflow.
//!
//! A product is held as the weight of its zero factors, and the other factors as `mantissa * 2^exponent`.
//! Where plain multiplication loses nothing it gives the same bits, and is tried first.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::fold::{Screen, fold};
use super::rows;
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, log2, scaled_exp2, split};

/// Up to this mean weight, multiplying again is cheaper than taking logarithms.
const MAX_REPEATS: usize = 8;
/// Mantissas are under 2, so this many cannot overflow.
const MANTISSA_RUN: usize = 512;

pub struct Product {
    /// With small whole weights, the members in the order and number in which they are multiplied.
    repeats: Option<Vec<usize>>,
    /// A weight for each of `repeats`.
    ones: Vec<f64>,
    /// Whether scores matter only in proportion to the others in their row.
    relative: bool,
    width: usize,
}

struct Parts<'a> {
    /// Minus the weight of the zeros, so that the largest survives.
    zeros: &'a mut [f64],
    exponents: &'a mut [f64],
    mantissas: &'a mut [f64],
}

impl Product {
    pub fn new(weights: &Weights, width: usize, relative: bool) -> Self {
        let repeats = weights.repeats(MAX_REPEATS * weights.kept().len());
        Self { ones: vec![1.0; repeats.as_ref().map_or(0, Vec::len)], repeats, relative, width }
    }

    /// Returns whether any value is suspect.
    #[simd]
    pub fn scores<S: Simd, T: Float>(
        &self,
        simd: S,
        members: &[&[T]],
        weights: &Weights,
        spare: &mut Buffer,
        scores: &mut [f64],
    ) -> Result<bool> {
        let repeated: Vec<&[T]>;
        let factors = match &self.repeats {
            Some(repeats) if repeats.len() > members.len() => {
                repeated = repeats.iter().map(|&at| members[at]).collect();
                Some(&repeated[..])
            }
            repeats => repeats.as_ref().map(|_| members),
        };
        if let Some(factors) = factors
            && plain(simd, factors, &self.ones, scores)
        {
            return Ok(false);
        }
        let (len, stride) = (scores.len(), scores.len().next_multiple_of(8));
        let (zeros, rest) = spare.take(3 * stride + rows::PADDING)?.split_at_mut(stride);
        let (exponents, tops) = rest.split_at_mut(stride);
        let mut parts =
            Parts { zeros: &mut zeros[..len], exponents: &mut exponents[..len], mantissas: scores };
        parts.zeros.fill(0.0);
        parts.exponents.fill(0.0);
        parts.mantissas.fill(1.0);
        let mut suspect = false;
        if let Some(factors) = factors {
            for run in factors.chunks(MANTISSA_RUN) {
                for factor in run {
                    suspect |= multiply(factor, parts.zeros, parts.exponents, parts.mantissas);
                }
                for (mantissa, exponent) in parts.mantissas.iter_mut().zip(&mut *parts.exponents) {
                    let (rest, carry) = split(*mantissa);
                    (*mantissa, *exponent) = (rest, *exponent + carry);
                }
            }
        } else {
            for (member, &weight) in members.iter().zip(weights.scaled()) {
                suspect |= add_logarithms(member, weight, parts.zeros, parts.exponents);
            }
        }
        let scale = if factors.is_some() { 1.0 } else { weights.scale() };
        self.assemble(simd, &mut parts, scale, tops);
        Ok(suspect)
    }

    /// Leaves the scores in `mantissas`.
    #[simd]
    fn assemble<S: Simd>(&self, simd: S, parts: &mut Parts, scale: f64, tops: &mut [f64]) {
        if self.relative {
            rows::maxima(simd, parts.zeros, self.width, tops);
        } else {
            tops.fill(0.0);
        }
        for ((exponent, &zeros), &top) in parts.exponents.iter_mut().zip(&*parts.zeros).zip(&*tops) {
            *exponent = if zeros >= top + Weights::slack(top) { *exponent } else { f64::NEG_INFINITY };
        }
        if self.relative {
            rows::maxima(simd, parts.exponents, self.width, tops);
        }
        for ((score, &exponent), &top) in parts.mantissas.iter_mut().zip(&*parts.exponents).zip(&*tops) {
            *score = scaled_exp2(*score, (exponent - top) * scale);
        }
    }
}

/// Whether plain multiplication was safe: with no factor above 1, a normal result never underflowed.
#[simd]
fn plain<S: Simd, T: Float>(_: S, factors: &[&[T]], ones: &[f64], scores: &mut [f64]) -> bool {
    let screen = Screen { limit: T::one(), signed: false };
    let suspect = fold(factors, ones, screen, scores, 1.0, |product, x, _| product * x.as_f64());
    let mut small = false;
    for &score in &*scores {
        small |= score < f64::MIN_POSITIVE;
    }
    !suspect && !small
}

#[inline(always)]
fn multiply<T: Float>(
    factors: &[T],
    zeros: &mut [f64],
    exponents: &mut [f64],
    mantissas: &mut [f64],
) -> bool {
    let mut word = T::Word::default();
    for (((factor, zeros), exponent), mantissa) in factors.iter().zip(zeros).zip(exponents).zip(mantissas) {
        word = word | factor.outside(T::max_value(), false);
        let (m, e) = split(positive_part(factor.as_f64(), 1.0, zeros));
        *exponent += e;
        *mantissa *= m;
    }
    T::flagged(word)
}

#[inline(always)]
fn add_logarithms<T: Float>(factors: &[T], weight: f64, zeros: &mut [f64], exponents: &mut [f64]) -> bool {
    let mut word = T::Word::default();
    for ((factor, zeros), exponent) in factors.iter().zip(zeros).zip(exponents) {
        word = word | factor.outside(T::max_value(), false);
        let factor = positive_part(factor.as_f64(), weight, zeros);
        // Six terms pass float32's precision.
        *exponent += weight * if size_of::<T>() == 4 { log2::<6>(factor) } else { log2::<10>(factor) };
    }
    T::flagged(word)
}

/// A zero is counted instead of multiplied, and an abstention (NaN) is neither.
#[inline(always)]
fn positive_part(factor: f64, weight: f64, zeros: &mut f64) -> f64 {
    *zeros -= if factor == 0.0 { weight } else { 0.0 };
    if factor > 0.0 { factor } else { 1.0 }
}
