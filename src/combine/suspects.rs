//! The second look at a block that a kernel found suspect.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::fold::Screen;
use super::rows;
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::float::Float;

/// The values that a rule takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Range {
    Finite,
    NotNegative,
    /// Not negative, and of any size, since rows need not sum to 1.
    Probability,
    /// The probability of one of two classes, which rounding may have taken just past 1.
    Chance,
}

impl Range {
    #[inline(always)]
    pub fn screen<T: Float>(self) -> Screen<T> {
        let limit = if self == Self::Chance { T::from_f64(1.0 + 1e-6) } else { T::max_value() };
        Screen { limit, signed: self == Self::Finite }
    }

    #[inline(always)]
    fn refuses<T: Float>(self, value: T) -> bool {
        let Screen { limit, signed } = self.screen::<T>();
        (value.abs() > limit) | (!signed & (value < T::zero()))
    }
}

/// Reports the first row with an unusable value. There may be none: -0 is suspect but usable.
#[cold]
pub fn refuse<T: Float>(members: &[&[T]], width: usize, range: Range, allow_nan: bool) -> Result<()> {
    let unusable = |value: &T| range.refuses(*value) || (value.is_nan() && !allow_nan);
    let firsts = members.iter().enumerate().filter_map(|(member, values)| {
        values.iter().position(unusable).map(|at| (at / width, member, values[at]))
    });
    let Some((row, member, value)) = firsts.min_by_key(|&(row, ..)| row) else { return Ok(()) };
    let what = match value {
        _ if value.is_nan() => "NaN",
        _ if value.is_infinite() => "infinity",
        _ if value > T::zero() => "a probability above 1",
        _ if range == Range::NotNegative => "a negative value",
        _ => "a negative probability",
    };
    Err(Error::Output { member, row, what })
}

/// Copies the members with every row that has a NaN made all NaN, and sums the weight left at each position.
/// Returns whether an unusable value other than NaN is left.
#[simd]
#[allow(clippy::too_many_arguments)]
pub fn blank_rows<S: Simd, T: Float>(
    simd: S,
    members: &[&[T]],
    weights: &Weights,
    width: usize,
    range: Range,
    spare: &mut Buffer,
    copies: &mut [T],
    present: &mut [f64],
) -> Result<bool> {
    let sums = spare.take(present.len() + rows::PADDING)?;
    let mut any = false;
    present.fill(0.0);
    for ((member, copy), &weight) in
        members.iter().zip(copies.chunks_exact_mut(present.len())).zip(weights.scaled())
    {
        let sums = if width == 1 {
            member
        } else {
            for (mark, &value) in copy.iter_mut().zip(*member) {
                *mark = if value.is_nan() { value } else { T::zero() };
            }
            rows::sums(simd, copy, width, sums);
            &*sums
        };
        any |= blank(member, sums, weight, range, copy, present);
    }
    Ok(any)
}

#[inline(always)]
fn blank<T: Float>(
    member: &[T],
    marks: &[T],
    weight: f64,
    range: Range,
    copy: &mut [T],
    present: &mut [f64],
) -> bool {
    let mut any = false;
    for (((copy, &value), &mark), present) in copy.iter_mut().zip(member).zip(marks).zip(present) {
        *copy = if mark.is_nan() { mark } else { value };
        *present += if mark.is_nan() { 0.0 } else { weight };
        any |= range.refuses(*copy);
    }
    any
}
