//! The weighted mean.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::fold::{Screen, fold};
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, any_outside, convert, load};

/// Members summed in float32 before the sum moves to float64, which bounds its error at any count.
const FLOAT32_RUN: usize = 8;

/// The weighted sums, not yet divided by the total weight.
#[simd]
pub fn sums<S: Simd, T: Float>(
    _: S,
    members: &[&[T]],
    weights: &[f64],
    screen: Screen<T>,
    spare: &mut Buffer,
    out: &mut [T],
) -> Result<bool> {
    let run = if size_of::<T>() == 4 { FLOAT32_RUN } else { members.len() };
    let totals: &mut [f64] = spare.take(if members.len() > run { out.len() } else { 0 })?;
    let mut suspect = false;
    for (index, (members, weights)) in members.chunks(run).zip(weights.chunks(run)).enumerate() {
        suspect |=
            fold(
                members,
                weights,
                screen,
                out,
                T::zero(),
                |sum, x, weight| if x.is_nan() { sum } else { sum + weight * x },
            );
        for (total, sum) in totals.iter_mut().zip(&*out) {
            *total = if index == 0 { 0.0 } else { *total } + sum.as_f64();
        }
    }
    convert(totals, out);
    Ok(suspect)
}

/// Divides the sums by the total weight or, where members abstain, by the weight that is `present`.
#[simd]
pub fn means<S: Simd, T: Float>(
    simd: S,
    members: &[&[T]],
    weights: &Weights,
    present: Option<&[f64]>,
    sums: &mut [T],
) {
    let (lanes, total) = (T::Native::<S>::LEN, T::from_f64(weights.total()));
    let whole = sums.len() / lanes * lanes;
    for (sums, at) in sums.chunks_exact_mut(lanes).zip((0..).step_by(lanes)) {
        let totals = match present {
            Some(present) => load::<S, f64, T>(simd, &present[at..at + lanes]),
            None => T::Native::<S>::splat(simd, total),
        };
        (T::Native::<S>::from_slice(simd, sums) / totals).store_slice(sums);
    }
    for (at, sum) in sums.iter_mut().enumerate().skip(whole) {
        *sum /= present.map_or(total, |present| T::from_f64(present[at]));
    }
    if any_outside(sums, T::max_value(), true) {
        for (at, mean) in sums.iter_mut().enumerate().filter(|(_, mean)| !mean.is_finite()) {
            *mean = huge_mean(members, weights.scaled(), at);
        }
    }
}

/// The mean at one position, for values whose plain sum overflows.
#[cold]
pub fn huge_mean<T: Float>(members: &[&[T]], weights: &[f64], at: usize) -> T {
    let present =
        || members.iter().map(|member| member[at].as_f64()).zip(weights).filter(|(x, _)| !x.is_nan());
    let total: f64 = present().map(|(_, weight)| weight).sum();
    let limit = T::max_value().as_f64();
    T::from_f64(present().map(|(x, weight)| x * (weight / total)).sum::<f64>().clamp(-limit, limit))
}
