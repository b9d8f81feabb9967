//! The product rule and the geometric mean, with no epsilon and no underflow.
//!
//! A product is held as the weight of its zero factors, and the other factors as `mantissa * 2^exponent`.
//! Where plain multiplication loses nothing it gives the same bits, and is tried first.

use std::borrow::Cow;

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::fold::{Screen, fold};
use super::rows;
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, ROUNDER, any_outside, log2, log2_parts, rough_exp2, scaled_exp2, smaller, split};

/// Up to this mean weight, multiplying again is cheaper than taking logarithms.
const MAX_REPEATS: usize = 8;
/// Mantissas are under 2, so this many cannot overflow.
const MANTISSA_RUN: usize = 512;
/// Weights magnify the rounding of float32 logarithms. Up to this Euclidean norm it stays under 1e-6.
const MAX_FLOAT32_NORM: f64 = 8.0;

pub struct Product {
    /// With small whole weights, the members in the order and number in which they are multiplied.
    repeats: Option<Vec<usize>>,
    /// A weight for each of `repeats`.
    ones: Vec<f64>,
    /// Whether scores matter only in proportion to the others in their row.
    relative: bool,
    width: usize,
    /// The Euclidean norm of the weights.
    norm: f64,
}

struct Parts<'a> {
    /// Minus the weight of the zeros, so that the largest survives.
    zeros: &'a mut [f64],
    exponents: &'a mut [f64],
    mantissas: &'a mut [f64],
}

impl<'a> Parts<'a> {
    /// An empty product at each position, and spare room of that size and a little more.
    #[inline(always)]
    fn new(spare: &'a mut Buffer, mantissas: &'a mut [f64]) -> Result<(Self, &'a mut [f64])> {
        let (len, stride) = (mantissas.len(), mantissas.len().next_multiple_of(8));
        let (both, rest) = spare.take(3 * stride + rows::PADDING)?.split_at_mut(2 * stride);
        both.fill(0.0);
        mantissas.fill(1.0);
        let (zeros, exponents) = both.split_at_mut(stride);
        Ok((Self { zeros: &mut zeros[..len], exponents: &mut exponents[..len], mantissas }, rest))
    }

    /// Multiplies by the `factors` or, without them, by the members to the power of their scaled weights.
    /// Returns whether any value is suspect. `NARROW` lets float32 members have float32 logarithms.
    #[simd]
    fn gather<S: Simd, T: Float, const NARROW: bool>(
        &mut self,
        _: S,
        members: &[&[T]],
        factors: Option<&[&[T]]>,
        weights: &Weights,
    ) -> bool {
        let mut suspect = false;
        let Some(factors) = factors else {
            for (members, weights) in members.chunks(4).zip(weights.scaled().chunks(4)) {
                suspect |= match members.len() {
                    1 => add_logarithms::<T, 1, NARROW>(members, weights, self.zeros, self.exponents),
                    2 => add_logarithms::<T, 2, NARROW>(members, weights, self.zeros, self.exponents),
                    3 => add_logarithms::<T, 3, NARROW>(members, weights, self.zeros, self.exponents),
                    _ => add_logarithms::<T, 4, NARROW>(members, weights, self.zeros, self.exponents),
                };
            }
            return suspect;
        };
        for run in factors.chunks(MANTISSA_RUN) {
            for factor in run {
                suspect |= multiply(factor, self.zeros, self.exponents, self.mantissas);
            }
            for (mantissa, exponent) in self.mantissas.iter_mut().zip(&mut *self.exponents) {
                let (rest, carry) = split(*mantissa);
                (*mantissa, *exponent) = (rest, *exponent + carry);
            }
        }
        suspect
    }
}

impl Product {
    pub fn new(weights: &Weights, width: usize, relative: bool) -> Self {
        let repeats = weights.repeats(MAX_REPEATS * weights.kept().len());
        let norm = weights.scale() * weights.scaled().iter().map(|w| w * w).sum::<f64>().sqrt();
        Self { ones: vec![1.0; repeats.as_ref().map_or(0, Vec::len)], repeats, relative, width, norm }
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
        let factors = self.factors(members);
        if let Some(factors) = &factors
            && plain(simd, factors, &self.ones, scores)
        {
            return Ok(false);
        }
        let (mut parts, tops) = Parts::new(spare, scores)?;
        let suspect = match size_of::<T>() == 4 && self.norm <= MAX_FLOAT32_NORM {
            true => parts.gather::<S, T, true>(simd, members, factors.as_deref(), weights),
            false => parts.gather::<S, T, false>(simd, members, factors.as_deref(), weights),
        };
        let scale = if factors.is_some() { 1.0 } else { weights.scale() };
        // Only a product by logarithms may lose the digits that float32 does not have.
        match factors.is_none() && size_of::<T>() == 4 {
            true => self.assemble::<S, 8>(simd, &mut parts, scale, tops),
            false => self.assemble::<S, 14>(simd, &mut parts, scale, tops),
        }
        Ok(suspect)
    }

    /// The weighted geometric means. `present` is the weight at each position, where members abstain.
    #[simd]
    pub fn roots<S: Simd, T: Float>(
        &self,
        simd: S,
        members: &[&[T]],
        weights: &Weights,
        present: Option<&[f64]>,
        spare: &mut Buffer,
        out: &mut [f64],
    ) -> Result<bool> {
        let (factors, (mut parts, totals)) = (self.factors(members), Parts::new(spare, out)?);
        let suspect = parts.gather::<S, T, true>(simd, members, factors.as_deref(), weights);
        let scale = if factors.is_some() { weights.scale() } else { 1.0 };
        match present {
            Some(present) => totals[..present.len()].copy_from_slice(present),
            None => totals.fill(weights.total()),
        }
        for (((out, &exponent), &zeros), &total) in
            parts.mantissas.iter_mut().zip(&*parts.exponents).zip(&*parts.zeros).zip(&*totals)
        {
            // The whole power of two is taken out first, so that large values keep all their digits.
            let (total, whole) = (total * scale, exponent / (total * scale) + ROUNDER - ROUNDER);
            let root = scaled_exp2(1.0, (exponent - whole * total + log2(*out)) / total);
            let (root, carry) = split(root);
            *out = if zeros < 0.0 {
                0.0
            } else {
                smaller(scaled_exp2(root, whole + carry), T::max_value().as_f64())
            };
        }
        Ok(suspect)
    }

    /// With small whole weights, each member as many times as its weight says.
    fn factors<'a, 'm, T>(&self, members: &'a [&'m [T]]) -> Option<Cow<'a, [&'m [T]]>> {
        let repeats = self.repeats.as_ref()?;
        Some(if repeats.len() > members.len() {
            repeats.iter().map(|&at| members[at]).collect()
        } else {
            members.into()
        })
    }

    /// Leaves the scores in `mantissas`.
    #[simd]
    fn assemble<S: Simd, const TERMS: usize>(
        &self,
        simd: S,
        parts: &mut Parts,
        scale: f64,
        tops: &mut [f64],
    ) {
        if !self.relative {
            tops.fill(0.0);
        }
        if any_outside(parts.zeros, 0.0, true) {
            if self.relative {
                rows::maxima(simd, parts.zeros, self.width, tops);
            }
            for ((exponent, &zeros), &top) in parts.exponents.iter_mut().zip(&*parts.zeros).zip(&*tops) {
                *exponent = if zeros >= top + Weights::slack(top) { *exponent } else { f64::NEG_INFINITY };
            }
        }
        if self.relative {
            rows::maxima(simd, parts.exponents, self.width, tops);
        }
        for ((score, &exponent), &top) in parts.mantissas.iter_mut().zip(&*parts.exponents).zip(&*tops) {
            *score = rough_exp2::<TERMS>(*score, (exponent - top) * scale);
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

/// Adds `N` members' weighted logarithms.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn add_logarithms<T: Float, const N: usize, const NARROW: bool>(
    members: &[&[T]],
    weights: &[f64],
    zeros: &mut [f64],
    exponents: &mut [f64],
) -> bool {
    let len = exponents.len();
    let streams: [&[T]; N] = std::array::from_fn(|member| &members[member][..len]);
    // A weight's leading bits times a power of two is exact even in float32, and only small terms are rounded.
    let leading: [f64; N] = std::array::from_fn(|member| (weights[member] * 1024.0).floor() / 1024.0);
    let factors: [[f32; 3]; N] =
        std::array::from_fn(|at| [weights[at], leading[at], weights[at] - leading[at]].map(|w| w as f32));
    let wide: [f64; N] = std::array::from_fn(|member| weights[member]);
    let (mut word, mut any_zero) = (T::Word::default(), false);
    for at in 0..len {
        let (mut sum, mut exact, mut small) = (0.0, 0.0f32, 0.0f32);
        for member in 0..N {
            let value = streams[member][at];
            (word, any_zero) = (word | value.outside(T::max_value(), false), any_zero | (value == T::zero()));
            if NARROW && size_of::<T>() == 4 {
                let value = if value > T::zero() { value } else { T::one() };
                let ([weight, leading, rest], (whole, fraction)) =
                    (factors[member], log2_parts(value.as_f64() as f32));
                (exact, small) = (exact + leading * whole, small + (weight * fraction + rest * whole));
            } else {
                let value = value.as_f64();
                sum += wide[member] * log2(if value > 0.0 { value } else { 1.0 });
            }
        }
        exponents[at] +=
            if NARROW && size_of::<T>() == 4 { f64::from(exact) + f64::from(small) } else { sum };
    }
    for (stream, weight) in streams.iter().zip(weights).filter(|_| any_zero) {
        zeros
            .iter_mut()
            .zip(*stream)
            .for_each(|(zeros, value)| *zeros -= if *value == T::zero() { *weight } else { 0.0 });
    }
    T::flagged(word)
}

/// A zero is counted instead of multiplied, and an abstention (NaN) is neither.
#[inline(always)]
fn positive_part(factor: f64, weight: f64, zeros: &mut f64) -> f64 {
    *zeros -= if factor == 0.0 { weight } else { 0.0 };
    if factor > 0.0 { factor } else { 1.0 }
}
