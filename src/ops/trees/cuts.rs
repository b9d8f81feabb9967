//! A feature's thresholds or categories in order, and a value's rank among them.

use std::hint::select_unpredictable;

use fearless_simd::Level;

use super::keys::KeyLanes;
use super::pivots::{Pivots, TILES};
use crate::float::{ROUNDER, larger, smaller};
use crate::program::tiles::{Lanes, TILE};
use crate::simd::{has_avx512, level};

/// Values that are searched in step.
pub const LANES: usize = 8;

/// Up to this many cuts, comparing a tile with each is quicker than a search.
const FEW: usize = 16;

pub struct Cuts {
    /// They ascend, and are followed by enough infinities for a search from any start.
    values: Vec<f64>,
    pub len: usize,
    /// Their range is cut into equal buckets, and this has the number of cuts before each.
    starts: Vec<u32>,
    least: f64,
    scale: f64,
    /// A power of two above the number in the fullest bucket.
    span: usize,
    /// A quicker start for a search, and the span that it leaves.
    pivots: Option<(Pivots, usize)>,
}

/// The largest float32 that is at most a cut. Rounding to nearest could pass a float32 that lies above it.
pub fn floor32(cut: f64) -> f32 {
    let near = cut as f32;
    select_unpredictable(f64::from(near) > cut, near.next_down(), near)
}

impl Cuts {
    /// `values` must ascend.
    pub fn new(mut values: Vec<f64>) -> Self {
        values.dedup();
        // Libraries use a huge threshold to split off the missing values.
        let usual = || values.iter().copied().filter(|x| x.abs() < 1e30);
        let (least, most, len) =
            (usual().next().unwrap_or(0.0), usual().next_back().unwrap_or(0.0), values.len());
        let starts = vec![0; (8 * len).clamp(1, len + 2048)];
        let scale = (starts.len() as f64 / (most - least)).min(1e200);
        let mut cuts = Self { values, len, starts, least, scale, span: 1, pivots: None };
        for at in 0..len {
            let bucket = cuts.bucket(cuts.values[at]);
            cuts.starts[bucket] += 1;
        }
        cuts.span = (cuts.starts.iter().max().map_or(0, |&most| most as usize) + 1).next_power_of_two();
        cuts.starts.iter_mut().fold(0, |before, start| before + std::mem::replace(start, before));
        cuts.values.resize(len + cuts.span, f64::INFINITY);
        cuts
    }

    /// Makes `tile_ranks` possible, unless there are too many cuts. With `float32`, the cuts are float32s, and it
    /// ranks values after that cast.
    pub fn add_pivots(&mut self, float32: bool) {
        let cuts = &self.values[..self.len];
        // A float64 may lie on either side of the cuts that round as it does.
        let alike = || cuts.chunk_by(|&a, &b| a as f32 == b as f32).map(<[f64]>::len).max().unwrap_or(0);
        let span = if float32 { 1 } else { (alike() + 1).next_power_of_two() };
        let rounded = cuts.iter().map(|&cut| cut as f32);
        self.pivots = Pivots::new(rounded).map(|pivots| (pivots, span));
        self.values.resize(self.len + self.span.max(span), f64::INFINITY);
    }

    pub fn has_pivots(&self) -> bool {
        self.pivots.is_some()
    }

    /// `ranks` by its pivots. The processor must have AVX-512.
    #[inline(always)]
    pub fn tile_ranks(&self, set: Level, tiles: [&Lanes; TILES], out: &mut [KeyLanes; TILES]) {
        if let Some((pivots, span)) = &self.pivots {
            pivots.ranks(set, tiles, out);
            if *span > 1 {
                tiles.iter().zip(out).for_each(|(values, out)| {
                    self.search_all(*values, out, *span, |start| start.min(self.len))
                });
            }
        }
    }

    /// The ranks of some of its own cuts, and perhaps a few more.
    pub fn own_ranks(&self, mut cuts: Vec<f64>) -> Vec<u32> {
        let set = level();
        let by_pivots = self.has_pivots() && has_avx512(set);
        cuts.resize(cuts.len().next_multiple_of(if by_pivots { TILES * TILE } else { LANES }), 0.0);
        let mut ranks = vec![0; cuts.len()];
        if by_pivots {
            let outs = ranks.as_chunks_mut().0.as_chunks_mut().0;
            for (tiles, out) in cuts.as_chunks().0.as_chunks().0.iter().zip(outs) {
                self.tile_ranks(set, tiles.each_ref(), out);
            }
        } else {
            self.ranks(&cuts, &mut ranks);
        }
        ranks
    }

    pub fn get(&self, rank: u32) -> f64 {
        self.values[rank as usize]
    }

    /// Roughly the cycles of a search.
    pub fn cost(&self) -> f64 {
        3.0 + f64::from(self.span.ilog2())
    }

    /// It never falls as the value rises, so only the cuts in a value's own bucket need comparing.
    #[inline(always)]
    fn bucket(&self, value: f64) -> usize {
        let place = smaller((self.starts.len() - 1) as f64, larger(0.0, (value - self.least) * self.scale));
        (place + ROUNDER).to_bits() as u32 as usize
    }

    /// The number of cuts below a value.
    #[inline(always)]
    pub fn rank(&self, value: f64) -> u32 {
        let mut rank = [self.bucket(value) as u32];
        self.search(&[value], &mut rank, self.span, |bucket| self.starts[bucket] as usize);
        rank[0]
    }

    /// The same for whole groups of `LANES`.
    #[inline(always)]
    pub fn ranks(&self, values: &[f64], out: &mut [u32]) {
        if let (Ok(values), true) = (<&[f64; TILE]>::try_from(values), self.len <= FEW) {
            let mut counts = [0u64; TILE];
            for &cut in &self.values[..self.len] {
                counts.iter_mut().zip(values).for_each(|(count, &value)| *count += u64::from(cut < value));
            }
            return out.iter_mut().zip(counts).for_each(|(out, count)| *out = count as u32);
        }
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = self.bucket(value) as u32);
        self.search_all(values, out, self.span, |bucket| self.starts[bucket] as usize);
    }

    /// Not inlined, so that it stays scalar: gathers are slower.
    #[inline(never)]
    fn search_all(
        &self,
        values: &[f64],
        buckets: &mut [u32],
        span: usize,
        start: impl Fn(usize) -> usize + Copy,
    ) {
        for (values, buckets) in values.as_chunks::<LANES>().0.iter().zip(buckets.as_chunks_mut().0) {
            self.search(values, buckets, span, start);
        }
    }

    /// Replaces each value's bucket with its rank, which is less than `span` past the bucket's `start`.
    #[inline(always)]
    fn search<const N: usize>(
        &self,
        values: &[f64; N],
        buckets: &mut [u32; N],
        span: usize,
        start: impl Fn(usize) -> usize,
    ) {
        let (mut at, mut step) = ([0; N], span / 2);
        at.iter_mut().zip(&*buckets).for_each(|(at, &bucket)| *at = start(bucket as usize));
        while step > 0 {
            for lane in 0..N {
                debug_assert!(at[lane] + step <= self.values.len());
                // SAFETY: a start is at most `len`, and the steps sum to less than `span`, for which `values` has room.
                let cut = unsafe { *self.values.get_unchecked(at[lane] + step - 1) };
                at[lane] = select_unpredictable(cut < values[lane], at[lane] + step, at[lane]);
            }
            step /= 2;
        }
        buckets.iter_mut().zip(at).for_each(|(rank, at)| *rank = at as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_searches_count_the_cuts_below_a_value() {
        let mut rng = fastrand::Rng::with_seed(0);
        let odd = [0.0, -0.0, 1e-50, 1e300, -1e300, f64::INFINITY, f64::NEG_INFINITY];
        let mut draw = || match rng.u8(..20) {
            0 => odd[rng.usize(..odd.len())],
            1..8 => 1.0 + rng.f64() * 1e-6,
            _ => (rng.f64() * 40.0 - 20.0).sinh(),
        };
        for len in [0, 1, 15, 16, 31, 32, 130, 255, 256, 1700, 4096, 9000, 17_000, 40_000] {
            for float32 in [false, true].repeat(4) {
                let cut = || if float32 { floor32(draw()).into() } else { draw() };
                let mut sorted: Vec<f64> = std::iter::repeat_with(cut).take(len).collect();
                sorted.sort_by(f64::total_cmp);
                sorted.dedup();
                let (mut cuts, mut tiles) = (Cuts::new(sorted.clone()), [[0.0; TILE]; TILES]);
                cuts.add_pivots(float32);
                assert_eq!(cuts.has_pivots(), sorted.len() < 1 << 14);
                for (at, value) in tiles.as_flattened_mut().iter_mut().enumerate() {
                    let cut = sorted.get(at * sorted.len() / 127).copied().unwrap_or(0.0);
                    *value = [draw(), cut, cut.next_up()][draw().to_bits() as usize % 3];
                }
                let cast = tiles.map(|tile| tile.map(|x| if float32 { f64::from(x as f32) } else { x }));
                let expected = cast.map(|tile| tile.map(|x| sorted.partition_point(|&cut| cut < x) as u32));
                let mut ranks = [[0; TILE]; TILES];
                cuts.ranks(cast.as_flattened(), ranks.as_flattened_mut());
                assert_eq!(ranks, expected);
                if cuts.has_pivots() && has_avx512(level()) {
                    ranks = [[0; TILE]; TILES];
                    cuts.tile_ranks(level(), tiles.each_ref(), &mut ranks);
                    assert_eq!(ranks, expected);
                }
            }
        }
    }
}
