//! The training points in the order of a k-d tree, exact distances to them, and the nearest found so far.
//!
//! The tree is searched three levels at a time: a vector holds the distances to the boxes around eight subtrees.
//! A Euclidean distance is held as its square.

use std::hint::select_unpredictable;

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use crate::error::{Error, Result};
use crate::float::{larger, smaller};
use crate::pool::Workers;

/// The points that are measured together.
pub const CHUNK: usize = 8;
const LEAF: usize = 4 * CHUNK;
/// The points past the `k`th that are kept in order. Keeping all of them so would take quadratic time.
const ORDERED_RIVALS: usize = 2 * CHUNK;
/// A crowd of more may be given up.
const MAX_CROWD: usize = 256;

/// The points within reach of the `k`th nearest.
#[derive(Clone, Default)]
pub struct Nearest {
    /// The first `k` are in order of distance.
    pub found: Vec<(f64, u32)>,
    /// The farther ones in any order, until `finish`. Some may have fallen out of reach.
    pub crowd: Vec<(f64, u32)>,
    /// Points beyond this have been given up, and the search fails unless it ends with none of them in reach.
    pub ceiling: f64,
    /// That of the `Points`.
    pub spacing: f64,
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

    /// Offers the points from `first` on whose bits are set in `near`.
    #[inline(always)]
    fn offer_all(&mut self, distances: &[f64], mut near: u64, first: usize) {
        while near != 0 {
            let lane = near.trailing_zeros() as usize;
            if distances[lane] <= self.limit {
                self.offer(distances[lane], (first + lane) as u32);
            }
            near &= near - 1;
        }
    }

    #[inline(always)]
    fn offer(&mut self, distance: f64, point: u32) {
        let mut moving = (distance, point);
        if self.found.len() <= 2 * CHUNK {
            // Passing all of a few takes less time than a branch that guesses where to stop.
            for own in &mut self.found {
                let after = own.0 > distance;
                let ((low, high), points) =
                    ((smaller(own.0, moving.0), larger(own.0, moving.0)), (own.1, moving.1));
                let points = select_unpredictable(after, (points.1, points.0), points);
                (*own, moving) = ((low, points.0), (high, points.1));
            }
            self.found.push(moving);
        } else {
            let mut at = self.found.len();
            self.found.push(moving);
            while at > 0 && self.found[at - 1].0 > distance {
                self.found[at] = self.found[at - 1];
                at -= 1;
            }
            self.found[at] = moving;
        }
        if let Some(&(last, _)) = self.found.get(self.k - 1) {
            self.limit = smaller(last + 2.0 * self.error(last), self.ceiling);
            while self.found.last().is_some_and(|&(distance, _)| distance > self.limit) {
                self.found.pop();
            }
            if self.found.len() > self.k + ORDERED_RIVALS {
                self.set_aside();
            }
        }
    }

    #[cold]
    fn set_aside(&mut self) {
        self.crowd.extend(self.found.pop());
        // Where the member's rounding blurs whole neighbourhoods, as it does far from a row, only its own code
        // can say which points it takes. So look only for nearer ones. Mere duplicates are kept, since their
        // targets may well agree.
        let last = self.found[self.k - 1].0;
        if self.crowd.len() > MAX_CROWD && self.error(last) > 0.01 * self.spacing {
            self.ceiling = last - 2.0 * self.error(last);
            self.limit = self.ceiling;
            self.found.retain(|own| own.0 <= self.ceiling);
            self.crowd.clear();
        }
    }

    /// Ends a search. If it has failed, nothing is `found`.
    #[inline(always)]
    pub fn finish(&mut self) {
        if !self.crowd.is_empty() {
            self.found.extend(self.crowd.drain(..).filter(|own| own.0 <= self.limit));
        }
        if self.limit >= self.ceiling {
            self.found.clear();
        }
        self.ceiling = f64::INFINITY;
    }
}

/// One feature's least and largest values in each of eight boxes. A box that is lacking lies at infinity.
type Sides = [[f64; CHUNK]; 2];

pub struct Points {
    pub features: usize,
    pub manhattan: bool,
    /// Which of the given points is in each place.
    pub order: Vec<u32>,
    /// The mean distance across a leaf's box.
    pub spacing: f64,
    /// `[chunk][feature]`. The last chunk is filled up with points at infinity.
    chunks: Vec<[f64; CHUNK]>,
    /// `[level][group][feature]`: the boxes around the leaves, and then around each group of the level before.
    boxes: Vec<Vec<Sides>>,
}

/// The boxes around runs of `run` items, of which there are `count`, each with `CHUNK` values for a feature.
fn boxes_around(count: usize, run: usize, features: usize, sides: impl Fn(usize) -> Sides) -> Vec<Sides> {
    let mut boxes = vec![[[f64::INFINITY; CHUNK], [f64::MIN; CHUNK]]; count.div_ceil(run * CHUNK) * features];
    for item in 0..count {
        let (group, lane) = (item / run / CHUNK, item / run % CHUNK);
        for (feature, [least, most]) in boxes[group * features..][..features].iter_mut().enumerate() {
            let [lows, highs] = sides(item * features + feature);
            least[lane] = lows.into_iter().fold(least[lane], smaller);
            most[lane] = highs.into_iter().filter(|x| x.is_finite()).fold(most[lane], larger);
        }
    }
    boxes
}

impl Points {
    pub fn new(values: &[f64], features: usize, manhattan: bool, workers: Workers) -> Result<Self> {
        let mut order: Vec<u32> = (0..(values.len() / features) as u32).collect();
        arrange(values, features, &mut order, &mut Vec::new(), workers)?;
        let value = |point: Option<&u32>, at| {
            point.map_or(f64::INFINITY, |&point| values[point as usize * features + at])
        };
        let mut chunks = Vec::with_capacity(order.len().div_ceil(CHUNK) * features);
        for chunk in order.chunks(CHUNK) {
            chunks.extend((0..features).map(|at| std::array::from_fn(|lane| value(chunk.get(lane), at))));
        }
        let mut boxes =
            vec![boxes_around(chunks.len() / features, LEAF / CHUNK, features, |at| [chunks[at]; 2])];
        while let Some(below) = boxes.last().filter(|below| below.len() > features) {
            boxes.push(boxes_around(below.len() / features, 1, features, |at| below[at]));
        }
        let sides = boxes[0].iter().flat_map(|[least, most]| least.iter().zip(most));
        let across = sides.map(|(least, most)| larger(0.0, most - least).powi(if manhattan { 1 } else { 2 }));
        let spacing = across.sum::<f64>() / order.len().div_ceil(LEAF) as f64;
        Ok(Self { features, manhattan, order, spacing, chunks, boxes })
    }

    #[inline(always)]
    fn size<S: Simd>(&self, gaps: f64x8<S>) -> f64x8<S> {
        if self.manhattan { gaps.abs() } else { gaps * gaps }
    }

    #[inline(always)]
    fn distances<S: Simd>(&self, simd: S, row: &[f64], chunk: usize) -> f64x8<S> {
        let mut sums = f64x8::splat(simd, 0.0);
        for (points, &x) in self.chunks[chunk * self.features..][..self.features].iter().zip(row) {
            sums += self.size(f64x8::from_slice(simd, points) - x);
        }
        sums
    }

    /// Offers a leaf's points. They are all measured before any is offered, since each offer is a branch that
    /// is hard to foresee.
    #[inline(always)]
    fn measure_leaf<S: Simd>(&self, simd: S, row: &[f64], leaf: usize, nearest: &mut Nearest) {
        let (mut distances, mut least) =
            ([[f64::INFINITY; CHUNK]; LEAF / CHUNK], f64x8::splat(simd, f64::INFINITY));
        for (distances, chunk) in
            distances.iter_mut().zip(leaf * LEAF / CHUNK..self.order.len().div_ceil(CHUNK))
        {
            let own = self.distances(simd, row, chunk);
            own.store_slice(distances);
            least = least.min(own);
        }
        if nearest.found.is_empty() && nearest.k <= CHUNK {
            // If k lanes each have a point within some distance, so has the row k points.
            let lanes: [f64; CHUNK] = least.into();
            let bound = |&own: &f64| {
                if least.simd_lt(own).to_bitmask().count_ones() < nearest.k as u32 { own } else { 0.0 }
            };
            let bound = lanes.iter().map(bound).fold(0.0, larger);
            nearest.limit = nearest.limit.min(bound + 2.0 * nearest.error(bound));
        }
        let mut near = 0;
        for (chunk, own) in distances.iter().enumerate() {
            near |= f64x8::from_slice(simd, own).simd_le(nearest.limit).to_bitmask() << (chunk * CHUNK);
        }
        nearest.offer_all(distances.as_flattened(), near, leaf * LEAF);
    }

    /// Offers a chunk's points.
    #[inline(always)]
    pub fn measure<S: Simd>(&self, simd: S, row: &[f64], chunk: usize, nearest: &mut Nearest) {
        let distances = self.distances(simd, row, chunk);
        let near = distances.simd_le(nearest.limit).to_bitmask();
        nearest.offer_all(&<[f64; CHUNK]>::from(distances), near, chunk * CHUNK);
    }

    /// Searches the tree. Returns the number of leaves that it visited.
    #[inline(always)]
    pub fn search<S: Simd>(&self, simd: S, row: &[f64], nearest: &mut Nearest) -> usize {
        self.visit(simd, row, self.boxes.len() - 1, 0, nearest)
    }

    /// Visits a group's boxes, the nearest first. Rounding cannot put a box farther than a point within it.
    #[simd]
    fn visit<S: Simd>(
        &self,
        simd: S,
        row: &[f64],
        level: usize,
        group: usize,
        nearest: &mut Nearest,
    ) -> usize {
        let (mut distances, mut leaves) = (f64x8::splat(simd, 0.0), 0);
        for ([least, most], &x) in self.boxes[level][group * self.features..][..self.features].iter().zip(row)
        {
            let within = f64x8::from_slice(simd, most).min(x).max(f64x8::from_slice(simd, least));
            distances += self.size(within - x);
        }
        let (each, mut open): ([f64; CHUNK], _) =
            (distances.into(), distances.simd_le(nearest.limit).to_bitmask());
        let mut lane = distances.simd_eq(distances.reduce_min()).to_bitmask().trailing_zeros() as usize;
        while open != 0 {
            let child = group * CHUNK + lane;
            if level == 0 {
                self.measure_leaf(simd, row, child, nearest);
                leaves += 1;
            } else {
                leaves += self.visit(simd, row, level - 1, child, nearest);
            }
            open &= !(1 << lane) & f64x8::from_slice(simd, &each).simd_le(nearest.limit).to_bitmask();
            lane = open.trailing_zeros() as usize;
        }
        leaves
    }
}

/// Puts points in the order of a k-d tree whose left sides are full, so that any eight siblings are one subtree.
fn arrange(
    values: &[f64],
    features: usize,
    order: &mut [u32],
    keyed: &mut Vec<(f64, u32)>,
    workers: Workers,
) -> Result<()> {
    if order.len() <= LEAF {
        return Ok(());
    } else if order.len() > 100_000 && (workers.interrupted)() {
        return Err(Error::Interrupted);
    }
    let row = |point: u32| &values[point as usize * features..][..features];
    // The feature in which a sample is most spread.
    let mut spreads = vec![0.0; features];
    for pair in order.windows(2).step_by(order.len() / 16) {
        let ends = row(pair[0]).iter().zip(row(pair[1]));
        spreads.iter_mut().zip(ends).for_each(|(spread, (a, b))| *spread += (a - b).abs());
    }
    let feature = (0..features).max_by(|&a, &b| spreads[a].total_cmp(&spreads[b])).unwrap_or(0);
    let half = order.len().next_power_of_two() / 2;
    keyed.clear();
    keyed.extend(order.iter().map(|&point| (row(point)[feature], point)));
    keyed.select_nth_unstable_by(half, |a, b| a.0.total_cmp(&b.0));
    order.iter_mut().zip(&*keyed).for_each(|(point, own)| *point = own.1);
    let (left, right) = order.split_at_mut(half);
    arrange(values, features, left, keyed, workers)?;
    arrange(values, features, right, keyed, workers)
}
