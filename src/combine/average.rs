//! The weighted mean.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::fold::{Screen, fold};
use crate::float::Float;

/// The weighted sums, not yet divided by the total weight.
#[simd]
pub fn sums<S: Simd, T: Float>(
    _: S,
    members: &[&[T]],
    weights: &[f64],
    screen: Screen<T>,
    out: &mut [T],
) -> bool {
    fold(
        members,
        weights,
        screen,
        out,
        T::zero(),
        |sum, x, weight| if x.is_nan() { sum } else { sum + weight * x },
    )
}

/// The mean at one position, for values whose plain sum overflows.
#[cold]
pub fn huge_mean<T: Float>(members: &[&[T]], weights: &[f64], at: usize) -> T {
    let present =
        || members.iter().map(|member| member[at].widen()).zip(weights).filter(|(x, _)| !x.is_nan());
    let total: f64 = present().map(|(_, weight)| weight).sum();
    let limit = T::max_value().widen();
    T::narrow(present().map(|(x, weight)| x * (weight / total)).sum::<f64>().clamp(-limit, limit))
}
