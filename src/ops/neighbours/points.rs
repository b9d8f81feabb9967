//! The training points in the order of a k-d tree, exact distances to them, and the nearest found so far.
//!
//! A Euclidean distance is held as its square.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use crate::error::{Error, Result};
use crate::pool::Workers;

/// The points that are measured together.
pub const CHUNK: usize = 8;
const LEAF: usize = 4 * CHUNK;

/// The points within reach of the `k`th nearest, by distance.
#[derive(Clone, Default)]
pub struct Nearest {
    pub found: Vec<(f64, u32)>,
    pub k: usize,
    /// The member's own distances may be off by `relative` times their size, plus `absolute`.
    pub relative: f64,
    pub absolute: f64,
    /// No point beyond this can be among the member's own `k`.
    pub limit: f64,
}

impl Nearest {
    pub fn error(&self, distance: f64) -> f64 {
        distance * self.relative + self.absolute
    }

    #[inline(always)]
    fn offer(&mut self, distance: f64, point: u32) {
        let mut at = self.found.len();
        self.found.push((distance, point));
        while at > 0 && self.found[at - 1].0 > distance {
            self.found[at] = self.found[at - 1];
            at -= 1;
        }
        self.found[at] = (distance, point);
        if let Some(&(last, _)) = self.found.get(self.k - 1) {
            self.limit = last + 2.0 * self.error(last);
            while self.found.last().is_some_and(|&(distance, _)| distance > self.limit) {
                self.found.pop();
            }
        }
    }
}

struct Split {
    feature: usize,
    /// The largest value on the left, and the least on the right.
    ends: [f64; 2],
}

pub struct Points {
    pub features: usize,
    pub manhattan: bool,
    /// Which of the given points is in each place.
    pub order: Vec<u32>,
    /// `[chunk][feature]`. The last chunk is filled up with points at infinity.
    chunks: Vec<[f64; CHUNK]>,
    /// As a binary heap. A range of places is split at `middle`.
    splits: Vec<Split>,
}

fn middle(len: usize) -> usize {
    (len / 2).next_multiple_of(CHUNK)
}

impl Points {
    pub fn new(values: &[f64], features: usize, manhattan: bool, workers: Workers) -> Result<Self> {
        let mut order: Vec<u32> = (0..(values.len() / features) as u32).collect();
        let mut points =
            Self { features, manhattan, order: Vec::new(), chunks: Vec::new(), splits: Vec::new() };
        points.arrange(values, &mut order, 0, &mut Vec::new(), workers)?;
        let value = |point: Option<&u32>, at| {
            point.map_or(f64::INFINITY, |&point| values[point as usize * features + at])
        };
        for chunk in order.chunks(CHUNK) {
            points
                .chunks
                .extend((0..features).map(|at| std::array::from_fn(|lane| value(chunk.get(lane), at))));
        }
        Ok(Self { order, ..points })
    }

    fn arrange(
        &mut self,
        values: &[f64],
        order: &mut [u32],
        node: usize,
        keyed: &mut Vec<(f64, u32)>,
        workers: Workers,
    ) -> Result<()> {
        if order.len() <= LEAF {
            return Ok(());
        } else if order.len() > 100_000 && (workers.interrupted)() {
            return Err(Error::Interrupted);
        }
        let row = |point: u32| &values[point as usize * self.features..][..self.features];
        // The feature in which a sample is most spread.
        let mut spreads = vec![0.0; self.features];
        for pair in order.windows(2).step_by(order.len() / 16) {
            let ends = row(pair[0]).iter().zip(row(pair[1]));
            spreads.iter_mut().zip(ends).for_each(|(spread, (a, b))| *spread += (a - b).abs());
        }
        let feature = (0..self.features).max_by(|&a, &b| spreads[a].total_cmp(&spreads[b])).unwrap_or(0);
        let half = middle(order.len());
        keyed.clear();
        keyed.extend(order.iter().map(|&point| (row(point)[feature], point)));
        let (left, least, _) = keyed.select_nth_unstable_by(half, |a, b| a.0.total_cmp(&b.0));
        let ends = [left.iter().fold(f64::MIN, |most, own| most.max(own.0)), least.0];
        order.iter_mut().zip(&*keyed).for_each(|(point, own)| *point = own.1);
        self.splits.resize_with(self.splits.len().max(node + 1), || Split { feature: 0, ends: [0.0; 2] });
        self.splits[node] = Split { feature, ends };
        let (left, right) = order.split_at_mut(half);
        self.arrange(values, left, 2 * node + 1, keyed, workers)?;
        self.arrange(values, right, 2 * node + 2, keyed, workers)
    }

    /// Offers a chunk's points.
    #[inline(always)]
    pub fn measure<S: Simd>(&self, simd: S, row: &[f64], chunk: usize, nearest: &mut Nearest) {
        let mut sums = f64x8::splat(simd, 0.0);
        for (points, &x) in self.chunks[chunk * self.features..][..self.features].iter().zip(row) {
            let gaps = f64x8::from_slice(simd, points) - x;
            sums += if self.manhattan { gaps.abs() } else { gaps * gaps };
        }
        let mut near = sums.simd_le(nearest.limit).to_bitmask();
        while near != 0 {
            let lane = near.trailing_zeros() as usize % CHUNK;
            if sums[lane] <= nearest.limit {
                nearest.offer(sums[lane], (chunk * CHUNK + lane) as u32);
            }
            near &= near - 1;
        }
    }

    /// Searches the tree. `gaps` has a zero for each feature. Returns the number of leaves that it visited.
    #[simd]
    pub fn search<S: Simd>(&self, simd: S, row: &[f64], gaps: &mut [f64], nearest: &mut Nearest) -> usize {
        self.visit(simd, row, (0, 0..self.order.len()), 0.0, gaps, nearest)
    }

    /// `least` is the distance to the node's cell, the sum of the `gaps` along each feature.
    #[simd]
    fn visit<S: Simd>(
        &self,
        simd: S,
        row: &[f64],
        (node, places): (usize, std::ops::Range<usize>),
        least: f64,
        gaps: &mut [f64],
        nearest: &mut Nearest,
    ) -> usize {
        if places.len() <= LEAF {
            for chunk in places.start / CHUNK..places.end.div_ceil(CHUNK) {
                self.measure(simd, row, chunk, nearest);
            }
            return 1;
        }
        let (Split { feature, ends }, half) = (&self.splits[node], places.start + middle(places.len()));
        let sides = [(2 * node + 1, places.start..half), (2 * node + 2, half..places.end)];
        let far = usize::from(2.0 * row[*feature] < ends[0] + ends[1]);
        let mut leaves = self.visit(simd, row, sides[1 - far].clone(), least, gaps, nearest);
        let (gap, before) = ((row[*feature] - ends[far]).abs(), gaps[*feature]);
        let gap = before.max(if self.manhattan { gap } else { gap * gap });
        let least = least + (gap - before);
        if least * (1.0 - 1e-12) <= nearest.limit {
            gaps[*feature] = gap;
            leaves += self.visit(simd, row, sides[far].clone(), least, gaps, nearest);
            gaps[*feature] = before;
        }
        leaves
    }
}
