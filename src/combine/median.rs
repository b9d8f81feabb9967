//! The weighted median.
//!
//! A sorting network orders the members, a tile of positions at a time with one position in each lane.
//! Past `MAX_NETWORK` members its extra comparisons outweigh the lanes, and selection takes over.
//! With unequal weights, a binary search over the sorted places then weighs the members at or below each.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use fearless_simd::{SimdFloatElement, prelude::*};
use fearless_simd_macros::simd;
use seq_macro::seq;

use super::fold::Screen;
use super::network::{GROUP, Pair, merges, sort_group};
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, any_outside};
use crate::simd::prefetch;

const MAX_NETWORK: usize = 2048;
/// The most lanes in a vector. Fewer positions go to selection.
const MIN_POSITIONS: usize = 16;
/// Each member's vectors in a tile.
const VECTORS: usize = 4;

/// The sorted places where the median can be, and the merges that settle those.
struct Plan {
    places: RangeInclusive<usize>,
    merges: Vec<Pair>,
}

#[derive(Default)]
pub struct Median {
    /// For blocks without abstentions, and with.
    plans: [OnceLock<Plan>; 2],
}

/// A block's members, and what is asked of their values.
#[derive(Clone, Copy)]
pub struct Input<'a, T> {
    pub members: &'a [&'a [T]],
    pub weights: &'a [f64],
    pub screen: Screen<T>,
}

impl Plan {
    fn new(weights: &[f64], abstentions: bool) -> Self {
        let (last, total) = (weights.len() - 1, weights.iter().sum::<f64>());
        let mut sorted = weights.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        // It comes earliest if the heaviest members have the least values, and latest if the lightest do.
        let place = |order: &[f64], share: f64| {
            let mut seen = 0.0;
            let reaches = |weight: &f64| {
                seen += weight;
                seen >= share * total
            };
            order.iter().position(reaches).unwrap_or(last)
        };
        let latest = place(&sorted, 0.5 + 1e-9);
        sorted.reverse();
        let places = if abstentions { 0..=last } else { place(&sorted, 0.5 - 1e-9)..=latest };
        Self { merges: merges(weights.len(), places.clone()), places }
    }
}

impl Median {
    /// With `abstentions`, a NaN has no weight. Returns whether any value fell outside the screen.
    #[inline(always)]
    pub fn scores<S: Simd, T: Float>(
        &self,
        simd: S,
        input: Input<T>,
        equal: bool,
        abstentions: bool,
        spare: &mut Buffer,
        out: &mut [T],
    ) -> Result<bool> {
        let (Input { members, weights, screen }, equal) = (input, equal && !abstentions);
        if members.len() > MAX_NETWORK || out.len() < MIN_POSITIONS {
            select(input, equal, spare.take(members.len())?, out);
            return Ok(members.iter().any(|member| any_outside(member, screen.limit, screen.signed)));
        }
        let plan = self.plans[usize::from(abstentions)].get_or_init(|| Plan::new(weights, abstentions));
        let tile = spare.take(members.len() * VECTORS * T::Native::<S>::LEN)?;
        Ok(sort_tiles(simd, input, plan, equal, abstentions, tile, out))
    }
}

#[inline(always)]
fn read<S: Simd, T: Float>(simd: S, row: &[T], item: usize) -> T::Native<S> {
    T::Native::<S>::from_slice(simd, &row[item * T::Native::<S>::LEN..][..T::Native::<S>::LEN])
}

#[simd]
fn sort_tiles<S: Simd, T: Float>(
    simd: S,
    input: Input<T>,
    plan: &Plan,
    equal: bool,
    abstentions: bool,
    tile: &mut [T],
    out: &mut [T],
) -> bool {
    let (count, lanes) = (input.members.len(), T::Native::<S>::LEN);
    let (row, last, total) = (VECTORS * lanes, out.len() - lanes, input.weights.iter().sum());
    let mut suspect = false;
    for start in (0..out.len()).step_by(row) {
        // No vector starts after `last`.
        let starts: [usize; VECTORS] = std::array::from_fn(|item| (start + item * lanes).min(last));
        for (first, tile) in (0..count).step_by(GROUP).zip(tile.chunks_mut(GROUP * row)) {
            let members = &input.members[first..];
            suspect |= seq!(N in 1..16 {
                match count - first {
                    #(N => fill_group::<S, T, N>(simd, members, input.screen, starts, count > GROUP, tile),)*
                    _ => fill_group::<S, T, GROUP>(simd, members, input.screen, starts, count > GROUP, tile),
                }
            });
        }
        for &(low, high) in &plan.merges {
            let (head, tail) = tile.split_at_mut(high as usize * row);
            let (low, high) = (&mut head[low as usize * row..][..row], &mut tail[..row]);
            for item in 0..VECTORS {
                let (a, b) = (read(simd, low, item), read(simd, high, item));
                a.min(b).store_slice(&mut low[item * lanes..][..lanes]);
                a.max(b).store_slice(&mut high[item * lanes..][..lanes]);
            }
        }
        let search = Search { simd, input, starts, tile, places: &plan.places };
        let (low, high) = match equal {
            true => (search.sorted((count - 1) / 2), search.sorted(count / 2)),
            false => search.halfway((!abstentions).then_some(total)),
        };
        for item in 0..VECTORS {
            let (sum, half) = (low[item] + high[item], T::from_f64(0.5));
            let median = sum.is_finite().select(sum * half, low[item] * half + high[item] * half);
            median.store_slice(&mut out[starts[item]..][..lanes]);
        }
    }
    suspect
}

/// Sorts the first `N` members' part of a tile on its way in. An abstention sorts last.
#[simd]
fn fill_group<S: Simd, T: Float, const N: usize>(
    simd: S,
    members: &[&[T]],
    screen: Screen<T>,
    starts: [usize; VECTORS],
    many_streams: bool,
    tile: &mut [T],
) -> bool {
    let lanes = T::Native::<S>::LEN;
    let (members, tile) = (&members[..N], &mut tile[..N * VECTORS * lanes]);
    let last = T::Native::<S>::splat(simd, T::infinity());
    let (least, most) = (if screen.signed { -screen.limit } else { T::zero() }, screen.limit);
    let mut usable = last.simd_eq(last);
    for (item, at) in starts.into_iter().enumerate() {
        let mut group = [last; N];
        seq!(MEMBER in 0..16 {
            if let Some(slot) = group.get_mut(MEMBER) {
                let values = &members[MEMBER][at..at + lanes];
                if many_streams {
                    prefetch(values.as_ptr().wrapping_add(2 * VECTORS * lanes));
                }
                let value = T::Native::<S>::from_slice(simd, values);
                let within = value.simd_ge(least) & value.simd_le(most);
                (usable, *slot) = (usable & within, within.select(value, last));
            }
        });
        sort_group(&mut group);
        for (value, row) in group.iter().zip(tile.chunks_exact_mut(VECTORS * lanes)) {
            value.store_slice(&mut row[item * lanes..][..lanes]);
        }
    }
    usable.any_false()
}

/// One value for each position of a tile.
type Row<S, T> = [<T as SimdFloatElement>::Native<S>; VECTORS];
/// A weight for each position of a tile, in as many vectors as the widest lanes need.
type Sums<S> = [[<S as Simd>::f64s; 2]; VECTORS];

/// A sorted tile, beside the members that it came from.
struct Search<'a, S, T> {
    simd: S,
    input: Input<'a, T>,
    starts: [usize; VECTORS],
    tile: &'a [T],
    places: &'a RangeInclusive<usize>,
}

impl<S: Simd, T: Float> Search<'_, S, T> {
    /// The float64 vectors in one of `T`.
    const HALVES: usize = 8 / size_of::<T>();

    #[inline(always)]
    fn sorted(&self, place: usize) -> Row<S, T> {
        let row = &self.tile[place * VECTORS * T::Native::<S>::LEN..][..VECTORS * T::Native::<S>::LEN];
        [read(self.simd, row, 0), read(self.simd, row, 1), read(self.simd, row, 2), read(self.simd, row, 3)]
    }

    /// The weight of the members at or below each bound.
    #[inline(always)]
    fn weigh(&self, bounds: &Row<S, T>) -> Sums<S> {
        let mut sums = [[S::f64s::splat(self.simd, 0.0); 2]; VECTORS];
        for (member, &weight) in self.input.members.iter().zip(self.input.weights) {
            for item in 0..VECTORS {
                let within = T::widen_mask::<S>(
                    read(self.simd, &member[self.starts[item]..], 0).simd_le(bounds[item]),
                );
                for half in 0..Self::HALVES {
                    sums[item][half] = within[half].select(sums[item][half] + weight, sums[item][half]);
                }
            }
        }
        sums
    }

    /// The first value whose weight, with that of the values below it, is over `goal`. Also whether any step met a
    /// weight between that and `near`.
    #[inline(always)]
    fn first_over(&self, goal: &Sums<S>, near: &Sums<S>) -> (Row<S, T>, bool) {
        let (first, last) = (*self.places.start(), *self.places.end());
        let (mut offsets, mut found) =
            ([T::Native::<S>::splat(self.simd, T::zero()); VECTORS], self.sorted(last));
        let (mut step, mut close) = ((last - first + 1).next_power_of_two() / 2, false);
        while step > 0 {
            // Each position has come to one of these offsets, and tries the place a step on from it.
            let mut tried = self.sorted(last);
            for offset in (0..(last - first + 1).saturating_sub(step)).step_by(2 * step) {
                let row = self.sorted(first + offset + step - 1);
                for item in 0..VECTORS {
                    tried[item] =
                        offsets[item].simd_eq(T::from_f64(offset as f64)).select(row[item], tried[item]);
                }
            }
            let sums = self.weigh(&tried);
            for item in 0..VECTORS {
                let mut over = [sums[item][0].simd_gt(goal[item][0]); 2];
                for half in 0..Self::HALVES {
                    over[half] = sums[item][half].simd_gt(goal[item][half]);
                    close |= (over[half] & sums[item][half].simd_le(near[item][half])).any_true();
                }
                let over = T::narrow_masks::<S>(over);
                found[item] = over.select(tried[item], found[item]);
                offsets[item] = over.select(offsets[item], offsets[item] + T::from_f64(step as f64));
            }
            step /= 2;
        }
        (found, close)
    }

    /// The first value to reach half of the weight, and the first to pass it. `total` is None where members abstain.
    #[inline(always)]
    fn halfway(&self, total: Option<f64>) -> (Row<S, T>, Row<S, T>) {
        let mut reach = match total {
            Some(total) => [[S::f64s::splat(self.simd, total); 2]; VECTORS],
            None => self.weigh(&[T::Native::<S>::splat(self.simd, T::infinity()); VECTORS]),
        };
        let mut pass = reach;
        for (reach, pass) in reach.as_flattened_mut().iter_mut().zip(pass.as_flattened_mut()) {
            (*reach, *pass) = (*reach * (0.5 - Weights::slack(1.0)), *pass * (0.5 + Weights::slack(1.0)));
        }
        let (reached, close) = self.first_over(&reach, &pass);
        (reached, if close { self.first_over(&pass, &pass).0 } else { reached })
    }
}

fn select<T: Float>(input: Input<T>, equal: bool, column: &mut [[f64; 2]], out: &mut [T]) {
    let by_value = |a: &[f64; 2], b: &[f64; 2]| a[0].total_cmp(&b[0]);
    let count = column.len();
    for (at, out) in out.iter_mut().enumerate() {
        for ((slot, member), &weight) in column.iter_mut().zip(input.members).zip(input.weights) {
            *slot = if member[at].is_nan() { [f64::INFINITY, 0.0] } else { [member[at].as_f64(), weight] };
        }
        let (low, high) = if equal {
            let (below, &mut [high, _], _) = column.select_nth_unstable_by(count / 2, by_value);
            (
                if count % 2 == 1 {
                    high
                } else {
                    below.iter().fold(f64::MIN, |low, entry| low.max(entry[0]))
                },
                high,
            )
        } else {
            column.sort_unstable_by(by_value);
            let total: f64 = column.iter().map(|entry| entry[1]).sum();
            let first_over = |share: f64| {
                let mut seen = 0.0;
                let over = column.iter().find(|[_, weight]| {
                    seen += weight;
                    seen > share * total
                });
                over.map_or(f64::INFINITY, |entry| entry[0])
            };
            (first_over(0.5 - Weights::slack(1.0)), first_over(0.5 + Weights::slack(1.0)))
        };
        *out =
            T::from_f64(if (low + high).is_finite() { (low + high) * 0.5 } else { low * 0.5 + high * 0.5 });
    }
}
