//! Work along the rows of a flat block.
//!
//! A row's sum or maximum is written back over the row's whole length. Whatever uses it is then a flat
//! loop, as fast for two classes as for a hundred.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, ROUNDER, for_columns, larger, smaller};
use crate::simd::with_small_width;

/// The room that `sums` and `maxima` need past the end of their output.
pub const PADDING: usize = 16;

/// What `first_largest` gives a row with nothing above zero.
pub const NO_VOTE: u32 = u32::MAX;

#[simd]
pub fn sums<S: Simd, T: Float>(simd: S, values: &[T], width: usize, out: &mut [T]) {
    spread(simd, values, width, out, |a, b| a + b);
}

#[simd]
pub fn maxima<S: Simd>(simd: S, values: &[f64], width: usize, out: &mut [f64]) {
    spread(simd, values, width, out, larger);
}

#[inline(always)]
fn spread<S: Simd, T: Float>(
    simd: S,
    values: &[T],
    width: usize,
    out: &mut [T],
    join: impl Fn(T, T) -> T + Copy,
) {
    with_small_width!(width, WIDTH => {
        for (row, out) in values.as_chunks::<WIDTH>().0.iter().zip(out.as_chunks_mut::<WIDTH>().0) {
            *out = [reduce(row, join); WIDTH];
        }
    }, _ => {
        let lanes = T::Native::<S>::LEN;
        for (index, row) in values.chunks_exact(width).enumerate() {
            let result = T::Native::<S>::splat(simd, reduce(row, join));
            // The last store spills into the next row, which then overwrites it.
            let mut at = index * width;
            while at < (index + 1) * width {
                result.store_slice(&mut out[at..at + lanes]);
                at += lanes;
            }
        }
    })
}

/// The order of the joins depends on the row's length alone, never on the instruction set.
#[inline(always)]
pub fn reduce<T: Copy>(row: &[T], join: impl Fn(T, T) -> T) -> T {
    let (mut result, rest) = match row.as_chunks::<8>() {
        ([first, stripes @ ..], rest) => {
            let mut lanes = *first;
            for stripe in stripes {
                for lane in 0..8 {
                    lanes[lane] = join(lanes[lane], stripe[lane]);
                }
            }
            for half in [4, 2, 1] {
                for lane in 0..half {
                    lanes[lane] = join(lanes[lane], lanes[lane + half]);
                }
            }
            (lanes[0], rest)
        }
        _ => (row[0], &row[1..]),
    };
    for &value in rest.iter().take(7) {
        result = join(result, value);
    }
    result
}

/// Divides each row by its sum. Returns whether it left any as it was, because its sum is zero or overflows.
#[simd]
pub fn normalize<S: Simd, T: Float>(
    simd: S,
    scores: &mut [T],
    width: usize,
    spare: &mut Buffer,
) -> Result<bool> {
    let lanes = T::Native::<S>::LEN;
    let one = T::Native::<S>::splat(simd, T::one());
    let mut usual = one.simd_eq(one);
    // A few rows at a time, so that their sums stay in the first-level cache.
    let part =
        if scores.len() <= 1024 { scores.len() } else { (64 * width).min((2048 / width).max(1) * width) };
    let totals: &mut [T] = spare.take(part + PADDING)?;
    for scores in scores.chunks_mut(part.max(1)) {
        sums(simd, scores, width, totals);
        let whole = scores.len() / lanes * lanes;
        let (scores, rest) = scores.split_at_mut(whole);
        for (scores, totals) in scores.chunks_exact_mut(lanes).zip(totals.chunks_exact(lanes)) {
            let total = T::Native::<S>::from_slice(simd, totals);
            let divides = total.simd_gt(T::zero()) & total.simd_le(T::max_value());
            usual &= divides;
            // Adding zero turns -0 into 0.
            (T::Native::<S>::from_slice(simd, scores) / divides.select(total, one) + T::zero())
                .store_slice(scores);
        }
        for (score, &total) in rest.iter_mut().zip(&totals[whole..]) {
            match total > T::zero() && total <= T::max_value() {
                true => *score = *score / total + T::zero(),
                false => usual = !one.simd_eq(one),
            }
        }
    }
    Ok(usual.any_false())
}

/// The first position of each row's largest value, or `NO_VOTE`. `values` may go on past the last row.
#[simd]
pub fn first_largest<S: Simd, T: Float>(simd: S, values: &[T], width: usize, out: &mut [u32]) {
    with_small_width!(up to 4: width, WIDTH => {
        for (row, out) in values.as_chunks::<WIDTH>().0.iter().zip(out) {
            *out = scan(row);
        }
    }, _ => {
        let lanes = T::Native::<S>::LEN;
        let zero = T::Native::<S>::splat(simd, T::zero());
        let inside = <T::Native<S> as SimdBase<S>>::Mask::from_bitmask(simd, (1 << width.min(lanes)) - 1);
        let done = if width <= 2 * lanes { by_squares(simd, values, width, out) } else { 0 };
        // A row is read as whole vectors. The last overlaps the one before, or is masked if it is the only one.
        let last = width.saturating_sub(lanes);
        for (index, out) in out.iter_mut().enumerate().skip(done) {
            let Some(row) = values.get(index * width..index * width + last + lanes) else {
                *out = scan(&values[index * width..][..width]);
                continue;
            };
            let tail = inside.select(T::Native::<S>::from_slice(simd, &row[last..]), zero);
            let (mut top, mut at) = (tail, 0);
            while at < last {
                top = top.max(T::Native::<S>::from_slice(simd, &row[at..at + lanes]));
                at += lanes;
            }
            let top = top.reduce_max();
            let mut first = last as u32 + tail.simd_eq(top).to_bitmask().trailing_zeros();
            while at > 0 {
                at -= lanes;
                let hits = T::Native::<S>::from_slice(simd, &row[at..at + lanes]).simd_eq(top).to_bitmask();
                first = std::hint::select_unpredictable(hits != 0, at as u32 + hits.trailing_zeros(), first);
            }
            *out = if top > T::zero() { first } else { NO_VOTE };
        }
    })
}

/// `first_largest` with rows in the lanes, for as many rows as whole squares cover, whose number it returns.
#[inline(always)]
fn by_squares<S: Simd, T: Float>(simd: S, values: &[T], width: usize, out: &mut [u32]) -> usize {
    let lanes = T::Native::<S>::LEN;
    let mut done = 0;
    for out in out.chunks_exact_mut(lanes) {
        let Some(rows) = values.get(done * width..(done + lanes) * width + lanes) else { break };
        let (mut top, mut first) =
            (T::Native::<S>::splat(simd, T::zero()), T::Native::<S>::splat(simd, -T::one()));
        for start in (0..width).step_by(lanes) {
            for_columns::<S, T, T>(
                simd,
                &rows[start..],
                width,
                #[inline(always)]
                |column, values| {
                    if start + column < width {
                        let above = values.simd_gt(top);
                        let class =
                            T::Native::<S>::splat(simd, T::from_f64(f64::from((start + column) as i32)));
                        (top, first) = (above.select(values, top), above.select(class, first));
                    }
                },
            );
        }
        // Adding this leaves an integer in the low bits, and -1 as `NO_VOTE`.
        for (out, class) in out.iter_mut().zip(first.as_slice()) {
            *out = (class.as_f64() + ROUNDER).to_bits() as u32;
        }
        done += lanes;
    }
    done
}

#[inline(always)]
fn scan<T: Float>(row: &[T]) -> u32 {
    let (mut top, mut first) = (T::zero(), NO_VOTE);
    for (class, &value) in row.iter().enumerate() {
        first = if value > top { class as u32 } else { first };
        top = larger(top, value);
    }
    first
}

/// The first position of a row's largest value, and how far that is above the next.
#[inline(always)]
pub fn lead(row: &[f64]) -> (u32, f64) {
    let (mut first, mut top, mut next) = (0, f64::NEG_INFINITY, f64::NEG_INFINITY);
    for (class, &value) in row.iter().enumerate() {
        first = std::hint::select_unpredictable(value > top, class as u32, first);
        (top, next) = (larger(top, value), larger(next, smaller(top, value)));
    }
    (first, top - next)
}

#[simd]
pub fn leads<S: Simd>(_: S, values: &[f64], width: usize, firsts: &mut [u32], leads: &mut [f64]) {
    let outs = firsts.iter_mut().zip(leads);
    with_small_width!(width, WIDTH => {
        for (row, (first, gap)) in values.as_chunks::<WIDTH>().0.iter().zip(outs) {
            (*first, *gap) = lead(row);
        }
    }, _ => {
        for (row, (first, gap)) in values.chunks_exact(width).zip(outs) {
            (*first, *gap) = lead(row);
        }
    })
}
