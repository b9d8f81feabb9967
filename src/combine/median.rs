//! The weighted median.
//!
//! A sorting network orders the members, a tile of positions at a time with one position in each lane.
//! Past `MAX_NETWORK` members its extra comparisons outweigh the lanes, and selection takes over.
//! With equal weights an item has one side, its value. Otherwise it has two, value and weight, both f64.

use std::sync::OnceLock;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use seq_macro::seq;

use super::fold::Screen;
use super::network::{GROUP, Pair, exchange, merges, sort_group};
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, any_outside, convert, load};
use crate::simd::prefetch;

const MAX_NETWORK: usize = 2048;
/// The most lanes in a vector. Fewer positions go to selection.
const MIN_POSITIONS: usize = 16;
/// Each member's vectors in a tile, counting both sides.
const VECTORS: usize = 4;

#[derive(Default)]
pub struct Median {
    middle: OnceLock<Vec<Pair>>,
    full: OnceLock<Vec<Pair>>,
}

/// A block's members, and what is asked of their values.
#[derive(Clone, Copy)]
pub struct Input<'a, T> {
    pub members: &'a [&'a [T]],
    pub weights: &'a [f64],
    pub screen: Screen<T>,
}

impl Median {
    /// Unless `equal`, a NaN has no weight. Returns whether any value fell outside the screen.
    #[inline(always)]
    pub fn scores<S: Simd, T: Float>(
        &self,
        simd: S,
        input: Input<T>,
        equal: bool,
        spare: &mut Buffer,
        out: &mut [T],
    ) -> Result<bool> {
        let Input { members, screen, .. } = input;
        let count = members.len();
        Ok(if count > MAX_NETWORK || out.len() < MIN_POSITIONS {
            select(simd, input, equal, spare.take(count)?, out);
            members.iter().any(|member| any_outside(member, screen.limit, screen.signed))
        } else if equal {
            let tile = spare.take(count * VECTORS * T::Native::<S>::LEN)?;
            sort_tiles::<S, T, T, 1>(simd, input, self.middle.get_or_init(|| merges(count, true)), tile, out)
        } else {
            let tile = spare.take(count * VECTORS * S::f64s::LEN)?;
            sort_tiles::<S, T, f64, 2>(simd, input, self.full.get_or_init(|| merges(count, false)), tile, out)
        })
    }
}

/// One of a member's items in a tile.
#[inline(always)]
fn read<S: Simd, A: Float, const SIDES: usize>(simd: S, row: &[A], item: usize) -> [A::Native<S>; SIDES] {
    let lanes = A::Native::<S>::LEN;
    let mut sides = [A::Native::<S>::splat(simd, A::zero()); SIDES];
    for (side, vector) in sides.iter_mut().enumerate() {
        *vector = A::Native::<S>::from_slice(simd, &row[(item * SIDES + side) * lanes..][..lanes]);
    }
    sides
}

#[inline(always)]
fn write<S: Simd, A: Float, const SIDES: usize>(sides: [A::Native<S>; SIDES], row: &mut [A], item: usize) {
    let lanes = A::Native::<S>::LEN;
    for (side, vector) in sides.iter().enumerate() {
        vector.store_slice(&mut row[(item * SIDES + side) * lanes..][..lanes]);
    }
}

#[simd]
fn sort_tiles<S: Simd, T: Float, A: Float, const SIDES: usize>(
    simd: S,
    input: Input<T>,
    merges: &[Pair],
    tile: &mut [A],
    out: &mut [T],
) -> bool {
    let (count, lanes) = (input.members.len(), A::Native::<S>::LEN);
    let (items, row, last) = (VECTORS / SIDES, VECTORS * lanes, out.len() - lanes);
    let mut suspect = false;
    for start in (0..out.len()).step_by(items * lanes) {
        for (first, tile) in (0..count).step_by(GROUP).zip(tile.chunks_mut(GROUP * row)) {
            let group = Input { members: &input.members[first..], weights: &input.weights[first..], ..input };
            suspect |= seq!(N in 1..16 {
                match count - first {
                    #(N => fill_group::<S, T, A, SIDES, N>(simd, group, start, last, count > GROUP, tile),)*
                    _ => fill_group::<S, T, A, SIDES, GROUP>(simd, group, start, last, count > GROUP, tile),
                }
            });
        }
        for &(low, high) in merges {
            let (head, tail) = tile.split_at_mut(high as usize * row);
            let (low, high) = (&mut head[low as usize * row..][..row], &mut tail[..row]);
            for item in 0..items {
                let [a, b] =
                    exchange(read::<S, A, SIDES>(simd, low, item), read::<S, A, SIDES>(simd, high, item));
                write::<S, A, SIDES>(a, low, item);
                write::<S, A, SIDES>(b, high, item);
            }
        }
        for item in 0..items {
            let median = if SIDES == 1 {
                let [low] = read::<S, A, 1>(simd, &tile[(count - 1) / 2 * row..], item);
                let [high] = read::<S, A, 1>(simd, &tile[count / 2 * row..], item);
                midpoint::<S, A>(low, high)
            } else {
                let mut halfway = Halfway::<S, A>::new(simd);
                for row in tile.chunks_exact(row) {
                    halfway.total += read::<S, A, 2>(simd, row, item)[1];
                }
                for row in tile.chunks_exact(row) {
                    halfway.pass(read::<S, A, 2>(simd, row, item));
                }
                halfway.median()
            };
            convert(median.as_slice(), &mut out[(start + item * lanes).min(last)..][..lanes]);
        }
    }
    suspect
}

/// Sorts the first `N` members' part of a tile on its way in. No vector starts after `last`.
#[simd]
fn fill_group<S: Simd, T: Float, A: Float, const SIDES: usize, const N: usize>(
    simd: S,
    Input { members, weights, screen }: Input<T>,
    start: usize,
    last: usize,
    many_streams: bool,
    tile: &mut [A],
) -> bool {
    let lanes = A::Native::<S>::LEN;
    let (members, weights, tile) = (&members[..N], &weights[..N], &mut tile[..N * VECTORS * lanes]);
    let zero = A::Native::<S>::splat(simd, A::zero());
    let (least, most) = (if screen.signed { -screen.limit } else { T::zero() }, screen.limit);
    let mut usable = zero.simd_eq(zero);
    for item in 0..VECTORS / SIDES {
        let at = (start + item * lanes).min(last);
        let mut group = [[zero; SIDES]; N];
        seq!(MEMBER in 0..16 {
            if let Some(sides) = group.get_mut(MEMBER) {
                let values = &members[MEMBER][at..at + lanes];
                if many_streams {
                    prefetch(values.as_ptr().wrapping_add(2 * VECTORS * lanes));
                }
                let value = load::<S, T, A>(simd, values);
                usable &= value.simd_ge(A::from_f64(least.as_f64())) & value.simd_le(A::from_f64(most.as_f64()));
                *sides = entry::<S, A, SIDES>(simd, value, weights[MEMBER]);
            }
        });
        sort_group(&mut group);
        for (&sides, row) in group.iter().zip(tile.chunks_exact_mut(VECTORS * lanes)) {
            write::<S, A, SIDES>(sides, row, item);
        }
    }
    usable.any_false()
}

/// With two sides, an abstention sorts last and weighs nothing.
#[inline(always)]
fn entry<S: Simd, A: Float, const SIDES: usize>(
    simd: S,
    value: A::Native<S>,
    weight: f64,
) -> [A::Native<S>; SIDES] {
    let mut sides = [value; SIDES];
    if let [value, own] = &mut sides[..] {
        let absent = value.is_nan();
        *value = absent.select(A::Native::<S>::splat(simd, A::infinity()), *value);
        *own = absent
            .select(A::Native::<S>::splat(simd, A::zero()), A::Native::<S>::splat(simd, A::from_f64(weight)));
    }
    sides
}

#[inline(always)]
fn midpoint<S: Simd, A: Float>(low: A::Native<S>, high: A::Native<S>) -> A::Native<S> {
    let (sum, half) = (low + high, A::from_f64(0.5));
    sum.is_finite().select(sum * half, low * half + high * half)
}

/// Finds, in ascending values, the first to reach half of the total weight and the first to pass it.
struct Halfway<S: Simd, A: Float> {
    total: A::Native<S>,
    seen: A::Native<S>,
    reached: A::Native<S>,
    passed: A::Native<S>,
}

impl<S: Simd, A: Float> Halfway<S, A> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = A::Native::<S>::splat(simd, A::zero());
        Self { total: zero, seen: zero, reached: zero, passed: zero }
    }

    #[inline(always)]
    fn pass(&mut self, [value, weight]: [A::Native<S>; 2]) {
        let slack = Weights::slack(1.0);
        self.reached = self.seen.simd_lt(self.total * A::from_f64(0.5 - slack)).select(value, self.reached);
        self.passed = self.seen.simd_le(self.total * A::from_f64(0.5 + slack)).select(value, self.passed);
        self.seen += weight;
    }

    #[inline(always)]
    fn median(&self) -> A::Native<S> {
        midpoint::<S, A>(self.reached, self.passed)
    }
}

#[simd]
fn select<S: Simd, T: Float>(simd: S, input: Input<T>, equal: bool, column: &mut [[f64; 2]], out: &mut [T]) {
    let by_value = |a: &[f64; 2], b: &[f64; 2]| a[0].total_cmp(&b[0]);
    let count = column.len();
    for (at, out) in out.iter_mut().enumerate() {
        for ((slot, member), &weight) in column.iter_mut().zip(input.members).zip(input.weights) {
            *slot = if member[at].is_nan() { [f64::INFINITY, 0.0] } else { [member[at].as_f64(), weight] };
        }
        let median = if equal {
            let (below, &mut [high, _], _) = column.select_nth_unstable_by(count / 2, by_value);
            let low = if count % 2 == 1 {
                high
            } else {
                below.iter().fold(f64::MIN, |low, entry| low.max(entry[0]))
            };
            midpoint::<S, f64>(SimdBase::splat(simd, low), SimdBase::splat(simd, high))
        } else {
            column.sort_unstable_by(by_value);
            let mut halfway = Halfway::<S, f64>::new(simd);
            halfway.total += column.iter().map(|entry| entry[1]).sum::<f64>();
            for &[value, weight] in &*column {
                halfway.pass([SimdBase::splat(simd, value), SimdBase::splat(simd, weight)]);
            }
            halfway.median()
        };
        *out = T::from_f64(median[0]);
    }
}
