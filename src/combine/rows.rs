//! Work along the rows of a flat block.
//!
//! A row's sum or maximum is written back over the row's whole length. Whatever uses it is then a flat
//! loop, as fast for two classes as for a hundred.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::float::{Float, larger, smaller};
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

/// Divides each row by its sum, which is left in `totals`, and makes a row of zeros uniform.
/// Returns whether any sum was zero or overflowed.
#[simd]
pub fn normalize<S: Simd, A: Float, T: Float>(
    simd: S,
    scores: &[A],
    width: usize,
    totals: &mut [A],
    out: &mut [T],
) -> bool {
    sums(simd, scores, width, totals);
    let (lanes, len) = (A::Native::<S>::LEN, out.len());
    let [zero, one, classes] = [0.0, 1.0, width as f64].map(A::narrow);
    let mut usual = A::Native::<S>::splat(simd, zero).simd_eq(zero);
    for at in (0..len).step_by(lanes) {
        let (score, total) = if at + lanes <= len {
            let score = A::Native::<S>::from_slice(simd, &scores[at..][..lanes]);
            (score, A::Native::<S>::from_slice(simd, &totals[at..][..lanes]))
        } else {
            (padded(simd, &scores[at..len], one), padded(simd, &totals[at..len], one))
        };
        let filled = total.simd_ne(zero);
        usual &= filled & total.simd_le(A::max_value());
        // Adding zero turns -0 into 0.
        let share = filled.select(score / total + zero, A::Native::<S>::splat(simd, one / classes));
        match out.get_mut(at..at + lanes) {
            Some(out) => convert(share.as_slice(), out),
            None => convert(share.as_slice(), &mut out[at..]),
        }
    }
    usual.any_false()
}

#[inline(always)]
fn padded<S: Simd, T: Float>(simd: S, values: &[T], filler: T) -> T::Native<S> {
    T::Native::<S>::from_fn(simd, |lane| values.get(lane).copied().unwrap_or(filler))
}

#[inline(always)]
fn convert<A: Float, T: Float>(values: &[A], out: &mut [T]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out = T::narrow(value.widen());
    }
}

/// The first position of each row's largest value, or `NO_VOTE`.
#[simd]
pub fn first_largest<S: Simd, T: Float>(simd: S, values: &[T], width: usize, out: &mut [u32]) {
    with_small_width!(width, WIDTH => {
        for (row, out) in values.as_chunks::<WIDTH>().0.iter().zip(out) {
            *out = scan(row);
        }
    }, _ => {
        let lanes = T::Native::<S>::LEN;
        let zero = T::Native::<S>::splat(simd, T::zero());
        let inside = <T::Native<S> as SimdBase<S>>::Mask::from_bitmask(simd, (1 << width.min(lanes)) - 1);
        // A row is read as whole vectors. The last overlaps the one before, or is masked if it is the only one.
        let last = width.saturating_sub(lanes);
        for (index, out) in out.iter_mut().enumerate() {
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
