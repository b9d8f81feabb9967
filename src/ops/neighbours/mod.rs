//! The mean target of a row's `k` nearest points; for classes, their shares.
//!
//! Among equal distances, the member's own order of visiting decides. So where a tie or rounding could
//! choose other points, the row's slack is how far that could move its result.

mod points;
mod scan;

use self::points::{Nearest, Points};
use self::scan::Scan;
use super::prelude::*;
use crate::program::tiles::{TILE, Tiles};

/// The rows on which the tree is tried against the scan.
const TRIALS: usize = 16;
/// The nearest are kept in order, which for more would be slower than a heap.
const MAX_NEIGHBOURS: usize = 512;

enum Targets {
    Classes(Vec<usize>),
    /// `[point][output]`
    Values(Vec<f64>),
}

pub struct Neighbours {
    points: Points,
    /// None where searching the tree is quicker.
    scan: Option<Scan>,
    /// In the order of `points`.
    targets: Targets,
    width: usize,
    by_distance: bool,
    settles_ties: bool,
    /// A search that has found nothing yet.
    blank: Nearest,
    /// The error of the member's own distances, relative to a row's squared length, if it expands the square.
    cancelling: f64,
    /// Their error whatever the row.
    absolute: f64,
    cost: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    points: Tensor,
    /// For each point, its class or its values.
    targets: Tensor,
    classifies: bool,
    width: usize,
    k: usize,
    manhattan: bool,
    by_distance: bool,
    relative_error: f64,
    cancelling_error: f64,
    #[serde(default)]
    absolute_error: f64,
    /// Whether no own code stands behind it, so that it must settle ties: the earliest training row wins.
    #[serde(default)]
    settles_ties: bool,
}

impl Neighbours {
    pub fn new(spec: Spec, tensors: &Tensors, workers: Workers) -> Result<Self> {
        let (features, width, values) =
            (features(spec.features)?, width(spec.width)?, tensors.flat::<f64>(spec.points)?);
        let count = values.len() / features;
        ensure!(count * features == values.len() && count < 1 << 31, "points of the wrong shape");
        ensure!(values.iter().all(|x| x.abs() < 1e100), "points that are not finite");
        let (k, relative) = (at_most(spec.k, count.min(MAX_NEIGHBOURS), "k")?, spec.relative_error);
        let (cancelling, absolute) = (spec.cancelling_error, spec.absolute_error);
        ensure!(
            k > 0
                && (0.0..0.01).contains(&relative)
                && (0.0..0.01).contains(&cancelling)
                && (0.0..1e100).contains(&absolute),
            "a setting out of range"
        );
        let points = Points::new(&values, features, spec.manhattan, workers)?;
        let places = points.order.iter().map(|&point| point as usize);
        let targets = if spec.classifies {
            let classes = tensors.positions(spec.targets, width)?;
            ensure!(classes.len() == count, "classes of the wrong shape");
            Targets::Classes(places.map(|point| classes[point]).collect())
        } else {
            let targets = tensors.finite(spec.targets, Some(count * width))?;
            Targets::Values(places.flat_map(|point| &targets[point * width..][..width]).copied().collect())
        };
        let blank = Nearest {
            k,
            relative,
            limit: f64::MAX,
            ceiling: f64::INFINITY,
            // It then gives up no crowd.
            spacing: if spec.settles_ties { f64::INFINITY } else { points.spacing },
            ..Nearest::default()
        };
        let trial = |row: &[f64]| {
            // A training point finds itself, which a new row would not.
            let mut nearest = Nearest { k: count.min(k + 1), ..blank.clone() };
            dispatch!(level(), simd => points.search(simd, row, &mut nearest))
        };
        let leaves: usize = values.chunks_exact(features).step_by(count.div_ceil(TRIALS)).map(trial).sum();
        let searching = leaves as f64 / TRIALS as f64 * (170.0 + 5.0 * features as f64);
        let scanning =
            (count * (features + 3 + k / 8)) as f64 / 24.0 * if points.manhattan { 2.0 } else { 1.0 };
        let scan = (scanning < searching).then(|| Scan::new(&values, &points));
        let (by_distance, cost) = (spec.by_distance, scanning.min(searching) + 100.0 * k as f64);
        Ok(Self {
            points,
            scan,
            targets,
            width,
            by_distance,
            settles_ties: spec.settles_ties,
            blank,
            cancelling,
            absolute,
            cost,
        })
    }

    #[simd]
    fn predict<S: Simd>(
        &self,
        simd: S,
        tiles: &Tiles,
        out: Output,
        [rows, spare, ..]: &mut [Buffer; BUFFERS],
    ) -> Result<()> {
        let (features, mut searches) = (tiles.features, vec![self.blank.clone(); TILE.min(tiles.rows)]);
        for (at, (tile, doubts)) in tiles.iter().zip(out.doubts.chunks_mut(TILE)).enumerate() {
            let (rows, searches) =
                (rows.take::<f64>(doubts.len() * features)?, &mut searches[..doubts.len()]);
            for (lane, (row, nearest)) in rows.chunks_exact_mut(features).zip(&mut *searches).enumerate() {
                row.iter_mut().zip(tile).for_each(|(x, lanes)| *x = lanes[lane]);
                let mut length: f64 = row.iter().map(|x| x * x).sum();
                if length.is_nan() || length > 1e100 {
                    (doubts[lane], length) = (REFUSAL, 0.0);
                    row.fill(0.0);
                }
                nearest.found.clear();
                (nearest.limit, nearest.absolute) = (f64::MAX, self.cancelling * length + self.absolute);
            }
            if let Some(scan) = &self.scan {
                scan.search(simd, &self.points, rows, searches, spare)?;
            } else {
                for (row, nearest) in rows.chunks_exact(features).zip(&mut *searches) {
                    self.points.search(simd, row, nearest);
                }
            }
            for (row, nearest) in (at * TILE..).zip(searches) {
                nearest.finish();
                if self.settles_ties && nearest.found.len() > nearest.k {
                    let earlier = |one: &(f64, u32), other: &(f64, u32)| {
                        let row = |own: &(f64, u32)| self.points.order[own.1 as usize];
                        one.0.total_cmp(&other.0).then_with(|| row(one).cmp(&row(other)))
                    };
                    nearest.found.select_nth_unstable_by(nearest.k, earlier).0.sort_unstable_by(earlier);
                }
                out.slack[row] = self.average(nearest, &mut out.numbers[row * self.width..][..self.width]);
            }
        }
        Ok(())
    }

    /// How far apart two points' targets are.
    fn gap(&self, one: u32, other: u32) -> f64 {
        match &self.targets {
            Targets::Classes(classes) => f64::from(classes[one as usize] != classes[other as usize]),
            Targets::Values(values) => {
                let [one, other] =
                    [one, other].map(|point| &values[point as usize * self.width..][..self.width]);
                one.iter().zip(other).fold(0.0, |top, (a, b)| top.max((a - b).abs()))
            }
        }
    }

    /// Writes a row's result, and returns its slack.
    fn average(&self, nearest: &Nearest, out: &mut [f64]) -> f64 {
        out.fill(0.0);
        let Some((chosen, rivals)) = nearest.found.split_at_checked(nearest.k) else { return f64::INFINITY };
        let ((closest, first), (farthest, last)) = (chosen[0], chosen[nearest.k - 1]);
        let weight = |distance: f64| match (self.by_distance, closest == 0.0) {
            (false, _) => 1.0,
            (true, true) => f64::from(distance == 0.0),
            (true, false) => 1.0 / if self.points.manhattan { distance } else { distance.sqrt() },
        };
        let (mut total, mut moved) = (0.0, 0.0);
        for &(distance, point) in chosen {
            let weight = weight(distance);
            total += weight;
            match &self.targets {
                Targets::Classes(classes) => out[classes[point as usize]] += weight,
                Targets::Values(values) => {
                    for (sum, value) in out.iter_mut().zip(&values[point as usize * self.width..]) {
                        *sum += weight * value;
                        moved += weight * value.abs() * f64::EPSILON;
                    }
                }
            }
        }
        out.iter_mut().for_each(|sum| *sum /= total);
        if !rivals.is_empty() {
            let tied = chosen.partition_point(|own| own.0 < farthest - 2.0 * nearest.error(farthest));
            let spread =
                nearest.found[tied..].iter().fold(0.0, |top: f64, own| top.max(self.gap(own.1, last)));
            // Its label is safe from a lead of twice this, and is doubted within four times its slack.
            moved += 0.51 * spread * weight(farthest) * (nearest.k - tied).min(rivals.len()) as f64;
        }
        if !self.by_distance {
            return moved / total;
        }
        let spread = nearest.found.iter().fold(0.0, |top: f64, own| top.max(self.gap(own.1, first)));
        let blur =
            if nearest.error(closest) == 0.0 { 0.0 } else { (nearest.error(closest) / closest).min(1.0) };
        moved / total + spread * (blur + 4.0 * f64::EPSILON)
    }
}

impl Op for Neighbours {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Features(self.points.features), Shape::Numbers(self.width))
    }

    fn cost(&self) -> f64 {
        self.cost
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.predict(simd, &inputs.tiles(0), out, &mut scratch.buffers))
    }
}
