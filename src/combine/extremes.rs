//! The largest and the smallest value. A weight only says whether a member counts.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::fold::{Screen, fold};
use crate::float::{Float, larger, smaller};

#[simd]
pub fn max<S: Simd, T: Float>(
    _: S,
    members: &[&[T]],
    weights: &[f64],
    screen: Screen<T>,
    out: &mut [T],
) -> bool {
    fold(members, weights, screen, out, T::min_value(), |top, x, _| larger(top, x))
}

#[simd]
pub fn min<S: Simd, T: Float>(
    _: S,
    members: &[&[T]],
    weights: &[f64],
    screen: Screen<T>,
    out: &mut [T],
) -> bool {
    fold(members, weights, screen, out, T::max_value(), |low, x, _| smaller(low, x))
}
