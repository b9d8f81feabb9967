//! The second look at a block that a kernel found suspect.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::rows;
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::float::Float;

/// Reports the first row with an unusable value. There may be none: -0 is suspect but usable.
#[cold]
pub fn refuse<T: Float>(members: &[&[T]], width: usize, signed: bool, allow_nan: bool) -> Result<()> {
    let unusable = |value: &T| refused(*value, signed) || (value.is_nan() && !allow_nan);
    let firsts = members.iter().enumerate().filter_map(|(member, values)| {
        values.iter().position(unusable).map(|at| (at / width, member, values[at]))
    });
    let Some((row, member, value)) = firsts.min_by_key(|&(row, ..)| row) else { return Ok(()) };
    let what = match value {
        _ if value.is_nan() => "NaN",
        _ if value.is_infinite() => "infinity",
        _ => "a negative probability",
    };
    Err(Error::Output { member, row, what })
}

#[inline(always)]
fn refused<T: Float>(value: T, signed: bool) -> bool {
    value.is_infinite() | (!signed & (value < T::zero()))
}

/// Whether there is an unusable value other than NaN.
#[simd]
pub fn any_refused<S: Simd, T: Float>(_: S, values: &[T], signed: bool) -> bool {
    let mut any = false;
    for &value in values {
        any |= refused(value, signed);
    }
    any
}

/// Copies the members with every row that has a NaN made all NaN, and sums the weight left at each position.
#[simd]
pub fn blank_rows<S: Simd, T: Float>(
    simd: S,
    members: &[&[T]],
    weights: &Weights,
    width: usize,
    spare: &mut Buffer,
    copies: &mut [T],
    present: &mut [f64],
) -> Result<()> {
    let blanks = spare.take(present.len() + rows::PADDING)?;
    present.fill(0.0);
    for ((member, copy), &weight) in
        members.iter().zip(copies.chunks_exact_mut(present.len())).zip(weights.scaled())
    {
        for (mark, &value) in copy.iter_mut().zip(*member) {
            *mark = if value.is_nan() { value } else { T::zero() };
        }
        rows::sums(simd, copy, width, blanks);
        for (((copy, &value), &blank), present) in
            copy.iter_mut().zip(*member).zip(&*blanks).zip(&mut *present)
        {
            *copy = value + blank;
            *present += if blank.is_nan() { 0.0 } else { weight };
        }
    }
    Ok(())
}
