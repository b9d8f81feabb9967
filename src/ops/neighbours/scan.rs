//! A float32 scan of all points for a tile of rows. It only finds the chunks that are worth measuring.
//!
//! If `k` chunks each have a point within some distance, so has the row `k` points. That bound is kept for
//! all lanes at once, without a branch for any one row.

use super::super::matrix::{self, GROUP, VECTORS, lane_starts, load, store};
use super::super::prelude::*;
use super::points::{CHUNK, Nearest, Points};
use crate::program::tiles::TILE;

/// The chunks whose least distances are held at once.
const SEGMENT: usize = 512;
/// Float32 holds the squares of scaled values up to this, and of their differences from any point.
const LARGEST: f64 = 1e12;

pub struct Scan {
    /// Points and rows are moved by the centre, and then scaled.
    centre: Vec<f64>,
    scale: f64,
    /// `[group][feature]`, and what each group's sums start from. A Euclidean sum lacks the row's own square.
    groups: Vec<[f32; GROUP]>,
    starts: Vec<[f32; GROUP]>,
}

impl Scan {
    pub fn new(values: &[f64], points: &Points) -> Self {
        let (features, count) = (points.features, points.order.len());
        let median = |feature: usize| {
            let mut some: Vec<f64> =
                values[feature..].iter().step_by(features * count.div_ceil(63)).copied().collect();
            let half = some.len() / 2;
            *some.select_nth_unstable_by(half, f64::total_cmp).1
        };
        let centre: Vec<f64> = (0..features).map(median).collect();
        let widest = values
            .iter()
            .zip(centre.iter().cycle())
            .fold(1e-100, |top: f64, (x, centre)| top.max((x - centre).abs()));
        let (scale, padded) = (1e6 / widest, count.next_multiple_of(CHUNK));
        let value = |place: usize, at: usize| {
            points
                .order
                .get(place)
                .map_or(0.0, |&point| (values[point as usize * features + at] - centre[at]) * scale)
        };
        let start = |place, _| match (place < count, points.manhattan) {
            (false, _) => f64::INFINITY,
            (true, true) => 0.0,
            (true, false) => (0..features).map(|at| value(place, at).powi(2)).sum(),
        };
        let factor = if points.manhattan { 1.0 } else { -2.0 };
        let (groups, starts) = (
            matrix::grouped(padded, features, |place, at| factor * value(place, at)),
            matrix::grouped(padded, 1, start),
        );
        Self { centre, scale, groups, starts }
    }

    /// Offers each of up to a tile of row-major `rows` all the points that can be among its nearest.
    #[simd]
    pub fn search<S: Simd>(
        &self,
        simd: S,
        points: &Points,
        rows: &[f64],
        nearest: &mut [Nearest],
        spare: &mut Buffer,
    ) -> Result<()> {
        let (features, k, chunks) = (points.features, nearest[0].k, self.starts.len() * GROUP / CHUNK);
        let (tile, rest) = spare.take::<[f32; TILE]>(features + k + SEGMENT)?.split_at_mut(features);
        let (best, least) = rest.split_at_mut(k);
        best.fill([f32::INFINITY; TILE]);
        tile.fill([0.0; TILE]);
        let mut sizes = [0.0; TILE];
        for (lane, row) in rows.chunks_exact(features).enumerate() {
            for ((lanes, x), centre) in tile.iter_mut().zip(row).zip(&self.centre) {
                let x = (x - centre) * self.scale;
                lanes[lane] = x.clamp(-LARGEST, LARGEST) as f32;
                sizes[lane] += if points.manhattan { x.abs() } else { x * x };
            }
        }
        let (noise, unit) = (
            (features + 4) as f64 * f64::from(f32::EPSILON),
            if points.manhattan { self.scale } else { self.scale.powi(2) },
        );
        let largest = if points.manhattan { LARGEST } else { LARGEST * LARGEST };
        for start in (0..chunks).step_by(SEGMENT) {
            let least = &mut least[..SEGMENT.min(chunks - start)];
            for first in lane_starts::<S, f32>(nearest.len()) {
                match points.manhattan {
                    true => self.bound::<S, true>(simd, tile, first, start, least, best),
                    false => self.bound::<S, false>(simd, tile, first, start, least, best),
                }
            }
            let mut limits = [f32::NEG_INFINITY; TILE];
            for (lane, nearest) in nearest.iter_mut().enumerate() {
                let (size, own) = (sizes[lane], if points.manhattan { 0.0 } else { sizes[lane] });
                // A point that is near is about as long as the row, which bounds what rounding does to it.
                let reach = (f64::from(best[k - 1][lane]) + own + 8.0 * noise * size)
                    * (1.0 + 4.0 * (noise + nearest.relative));
                let limit = reach + 2.0 * nearest.absolute * unit + 1e-30 - own;
                limits[lane] = f32::INFINITY;
                if size < largest {
                    limits[lane] = (limit as f32).next_up();
                    // Most of a chunk's other points are then never offered.
                    nearest.limit = nearest.limit.min((reach + 1e-30) / unit + 2.0 * nearest.absolute);
                }
            }
            for (chunk, least) in (start..).zip(&*least) {
                let mut near = 0;
                for first in (0..TILE).step_by(S::f32s::LEN) {
                    let [least, limits] = [least, &limits].map(
                        #[inline(always)]
                        |lanes| S::f32s::from_slice(simd, &lanes[first..][..S::f32s::LEN]),
                    );
                    near |= least.simd_le(limits).to_bitmask() << first;
                }
                near &= (1 << nearest.len()) - 1;
                while near != 0 {
                    let lane = near.trailing_zeros() as usize;
                    points.measure(simd, &rows[lane * features..][..features], chunk, &mut nearest[lane]);
                    near &= near - 1;
                }
            }
        }
        Ok(())
    }

    /// Writes the `least` sum of each chunk from `start` on, and keeps the `best` of them in order.
    #[simd]
    fn bound<S: Simd, const MANHATTAN: bool>(
        &self,
        simd: S,
        tile: &[[f32; TILE]],
        first: usize,
        start: usize,
        least: &mut [[f32; TILE]],
        best: &mut [[f32; TILE]],
    ) {
        let from = start * CHUNK / GROUP;
        let mut groups = self.groups[from * tile.len()..].chunks_exact(tile.len()).zip(&self.starts[from..]);
        for least in least {
            let mut lows = [S::f32s::splat(simd, f32::INFINITY); VECTORS];
            for group in groups.by_ref().take(CHUNK / GROUP) {
                let sums = match MANHATTAN {
                    true => matrix::fold(
                        simd,
                        tile,
                        first,
                        group,
                        #[inline(always)]
                        |sum, x, point| sum + (x - point).abs(),
                    ),
                    false => matrix::products(simd, tile, first, group),
                };
                for sums in sums {
                    lows = [lows[0].min(sums[0]), lows[1].min(sums[1])];
                }
            }
            store::<S, f32>(lows, least, first);
            let last = load(simd, &best[best.len() - 1], first);
            if best.len() <= 8 || (lows[0].simd_lt(last[0]) | lows[1].simd_lt(last[1])).any_true() {
                for best in &mut *best {
                    let kept = load(simd, best, first);
                    store::<S, f32>([kept[0].min(lows[0]), kept[1].min(lows[1])], best, first);
                    lows = [kept[0].max(lows[0]), kept[1].max(lows[1])];
                }
            }
        }
    }
}
