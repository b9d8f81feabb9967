//! The weighted median.
//!
//! A sorting network orders the members, a tile of positions at a time with one position in each lane.
//! Past `MAX_NETWORK` members its extra comparisons outweigh the lanes, and selection takes over.

use std::sync::OnceLock;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::fold::Screen;
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, any_outside, smaller};
use crate::simd::prefetch;

const MAX_NETWORK: usize = 2048;
/// Fewer positions than this do not repay a network.
const MIN_POSITIONS: usize = 8;
const TILE_BYTES: usize = 256;
/// The weighted form keeps weights beside the values, both as f64.
const WEIGHTED_TILE: usize = 16;

type Network = Vec<(u16, u16)>;

#[derive(Default)]
pub struct Median {
    middle: OnceLock<Network>,
    full: OnceLock<Network>,
}

impl Median {
    /// With `holes`, a NaN has no weight. Returns whether any value fell outside the screen.
    #[simd]
    #[allow(clippy::too_many_arguments)]
    pub fn scores<S: Simd, T: Float>(
        &self,
        simd: S,
        members: &[&[T]],
        weights: &Weights,
        screen: Screen<T>,
        holes: bool,
        spare: &mut Buffer,
        out: &mut [T],
    ) -> Result<bool> {
        let count = members.len();
        let plain = weights.equal() && !holes;
        if count > MAX_NETWORK || out.len() < MIN_POSITIONS {
            select(members, weights.scaled(), plain, spare.take(count)?, out);
            Ok(members.iter().any(|member| any_outside(member, screen.limit, screen.signed)))
        } else if plain {
            let network = self.middle.get_or_init(|| middle_only(merge_exchange(count), count));
            Ok(unweighted(
                simd,
                members,
                network,
                screen,
                spare.take(count * TILE_BYTES / size_of::<T>())?,
                out,
            ))
        } else {
            let network = self.full.get_or_init(|| merge_exchange(count));
            Ok(weighted(simd, members, weights.scaled(), network, screen, spare.take(count)?, out))
        }
    }
}

/// Batcher's odd-even merge sort for any length, as pairs to put in order.
fn merge_exchange(len: usize) -> Network {
    let mut pairs = Vec::new();
    let mut run = 1;
    while run < len {
        let mut gap = run;
        while gap > 0 {
            for start in (gap % run..len - gap).step_by(2 * gap) {
                let lows = (start..(start + gap).min(len - gap)).filter(|low| low ^ (low + gap) < 2 * run);
                pairs.extend(lows.map(|low| (low as u16, (low + gap) as u16)));
            }
            gap /= 2;
        }
        run *= 2;
    }
    pairs
}

/// Drops the pairs that cannot affect the middle.
fn middle_only(mut pairs: Network, len: usize) -> Network {
    let mut needed = vec![false; len];
    (needed[(len - 1) / 2], needed[len / 2]) = (true, true);
    pairs.reverse();
    pairs.retain(|&(low, high)| {
        let keep = needed[low as usize] || needed[high as usize];
        (needed[low as usize], needed[high as usize]) = (keep, keep);
        keep
    });
    pairs.reverse();
    pairs
}

#[inline(always)]
fn midpoint<T: Float>(low: T, high: T) -> T {
    let (sum, half) = (low + high, T::narrow(0.5));
    if sum.is_finite() { sum * half } else { low * half + high * half }
}

/// Copies part of a member into a tile's row, and asks for what later tiles will need:
/// there can be more members than the hardware follows streams.
#[inline(always)]
fn load<T: Float>(member: &[T], start: usize, row: &mut [T]) {
    for line in (0..row.len()).step_by(64 / size_of::<T>()) {
        prefetch(member.as_ptr().wrapping_add(start + 2 * row.len() + line));
    }
    match member.get(start..start + row.len()) {
        Some(values) => row.copy_from_slice(values),
        None => {
            row.fill(T::zero());
            row[..member.len() - start].copy_from_slice(&member[start..]);
        }
    }
}

#[simd]
fn unweighted<S: Simd, T: Float>(
    simd: S,
    members: &[&[T]],
    network: &[(u16, u16)],
    screen: Screen<T>,
    tile: &mut [T],
    out: &mut [T],
) -> bool {
    let (width, lanes) = (TILE_BYTES / size_of::<T>(), T::Native::<S>::LEN);
    let mut suspect = false;
    for (index, out) in out.chunks_mut(width).enumerate() {
        for (member, row) in members.iter().zip(tile.chunks_exact_mut(width)) {
            load(member, index * width, row);
        }
        suspect |= any_outside(tile, screen.limit, screen.signed);
        for &(low, high) in network {
            let (head, tail) = tile.split_at_mut(high as usize * width);
            let (lows, highs) = (&mut head[low as usize * width..][..width], &mut tail[..width]);
            for (low, high) in lows.chunks_exact_mut(lanes).zip(highs.chunks_exact_mut(lanes)) {
                let (a, b) = (T::Native::<S>::from_slice(simd, low), T::Native::<S>::from_slice(simd, high));
                a.min(b).store_slice(low);
                a.max(b).store_slice(high);
            }
        }
        let (lows, highs) = (&tile[(members.len() - 1) / 2 * width..], &tile[members.len() / 2 * width..]);
        for ((out, &low), &high) in out.iter_mut().zip(lows).zip(highs) {
            *out = midpoint(low, high);
        }
    }
    suspect
}

/// Finds, in ascending values, the first to reach half of the weight and the first to pass it.
#[inline(always)]
fn halfway<T: Float, const N: usize>(sorted: &[[[f64; N]; 2]], out: &mut [T]) {
    let (mut total, mut seen) = ([0.0; N], [0.0; N]);
    let (mut low, mut high) = ([f64::INFINITY; N], [f64::INFINITY; N]);
    for [_, weights] in sorted {
        for lane in 0..N {
            total[lane] += weights[lane];
        }
    }
    for [values, weights] in sorted {
        for lane in 0..N {
            seen[lane] += weights[lane];
            let (past, slack) = (seen[lane] - 0.5 * total[lane], Weights::slack(total[lane]));
            low[lane] = smaller(low[lane], if past >= -slack { values[lane] } else { f64::INFINITY });
            high[lane] = smaller(high[lane], if past > slack { values[lane] } else { f64::INFINITY });
        }
    }
    for lane in 0..N {
        low[lane] = midpoint(low[lane], high[lane]);
    }
    for (out, median) in out.iter_mut().zip(low) {
        *out = T::narrow(median);
    }
}

/// An abstention sorts last and weighs nothing.
#[inline(always)]
fn entry(value: f64, weight: f64) -> (f64, f64) {
    if value.is_nan() { (f64::INFINITY, 0.0) } else { (value, weight) }
}

#[simd]
fn weighted<S: Simd, T: Float>(
    simd: S,
    members: &[&[T]],
    weights: &[f64],
    network: &[(u16, u16)],
    screen: Screen<T>,
    tile: &mut [[[f64; WEIGHTED_TILE]; 2]],
    out: &mut [T],
) -> bool {
    let mut suspect = false;
    for (index, out) in out.chunks_mut(WEIGHTED_TILE).enumerate() {
        for ((member, &weight), [values, weights]) in members.iter().zip(weights).zip(&mut *tile) {
            let mut given = [T::zero(); WEIGHTED_TILE];
            load(member, index * WEIGHTED_TILE, &mut given);
            suspect |= any_outside(&given, screen.limit, screen.signed);
            for lane in 0..WEIGHTED_TILE {
                (values[lane], weights[lane]) = entry(given[lane].widen(), weight);
            }
        }
        for &(low, high) in network {
            let (head, tail) = tile.split_at_mut(high as usize);
            let (low, high) = (&mut head[low as usize], &mut tail[0]);
            for vector in 0..WEIGHTED_TILE / S::f64s::LEN {
                let lanes = vector * S::f64s::LEN..(vector + 1) * S::f64s::LEN;
                let first = S::f64s::from_slice(simd, &low[0][lanes.clone()]);
                let swap = first.simd_gt(S::f64s::from_slice(simd, &high[0][lanes.clone()]));
                for side in 0..2 {
                    let (low, high) = (&mut low[side][lanes.clone()], &mut high[side][lanes.clone()]);
                    let (a, b) = (S::f64s::from_slice(simd, low), S::f64s::from_slice(simd, high));
                    swap.select(b, a).store_slice(low);
                    swap.select(a, b).store_slice(high);
                }
            }
        }
        halfway(tile, out);
    }
    suspect
}

fn select<T: Float>(
    members: &[&[T]],
    weights: &[f64],
    plain: bool,
    column: &mut [[[f64; 1]; 2]],
    out: &mut [T],
) {
    let by_value = |a: &[[f64; 1]; 2], b: &[[f64; 1]; 2]| a[0][0].total_cmp(&b[0][0]);
    for (at, out) in out.iter_mut().enumerate() {
        for ((slot, member), &weight) in column.iter_mut().zip(members).zip(weights) {
            let (value, weight) = entry(member[at].widen(), weight);
            *slot = [[value], [weight]];
        }
        if plain {
            let (below, &mut [[high], _], _) = column.select_nth_unstable_by(members.len() / 2, by_value);
            let even = members.len().is_multiple_of(2);
            let low =
                if even { below.iter().fold(f64::MIN, |low, entry| low.max(entry[0][0])) } else { high };
            *out = T::narrow(midpoint(low, high));
        } else {
            column.sort_unstable_by(by_value);
            halfway(column, std::slice::from_mut(out));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn networks_sort_every_length() {
        let mut rng = fastrand::Rng::with_seed(0);
        for len in (1..70).chain([101, 257, MAX_NETWORK]) {
            let (full, middle) = (merge_exchange(len), middle_only(merge_exchange(len), len));
            for _ in 0..20 {
                let values: Vec<u16> = (0..len).map(|_| rng.u16(..)).collect();
                let apply = |network: &Network| {
                    let mut values = values.clone();
                    for &(low, high) in network {
                        if values[low as usize] > values[high as usize] {
                            values.swap(low as usize, high as usize);
                        }
                    }
                    values
                };
                let mut sorted = values.clone();
                sorted.sort_unstable();
                assert_eq!(apply(&full), sorted);
                assert_eq!(apply(&middle)[(len - 1) / 2..=len / 2], sorted[(len - 1) / 2..=len / 2]);
            }
        }
    }
}
