//! Some features of a dense or a sparse table, as a dense one.

use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::program::tiles::TILE;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    picked: Tensor,
}

pub struct Pick {
    features: usize,
    picked: Vec<usize>,
    /// Each one's place among them.
    places: FxHashMap<usize, usize>,
}

impl Pick {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let picked = tensors.positions(spec.picked, features(spec.features)?)?;
        let places: FxHashMap<_, _> = picked.iter().copied().zip(0..).collect();
        ensure!(features(places.len())? == picked.len(), "a feature is picked twice");
        at_most(picked.len(), MAX_DENSE_FEATURES, "features")?;
        Ok(Self { features: spec.features, picked, places })
    }
}

impl Op for Pick {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads_table(inputs, self.features, true, 0).map(|_| Shape::Features(self.picked.len()))
    }

    fn cost(&self) -> f64 {
        self.picked.len() as f64 / 4.0
    }

    fn origin(&self, feature: usize) -> Option<usize> {
        self.picked.get(feature).copied()
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        let width = self.picked.len();
        let Some(rows) = inputs.sparse(0) else {
            for (tile, out) in inputs.tiles(0).iter().zip(out.tiles.chunks_exact_mut(width)) {
                out.iter_mut().zip(&self.picked).for_each(|(lanes, &feature)| *lanes = tile[feature]);
            }
            return Ok(());
        };
        out.tiles.fill([0.0; TILE]);
        for row in 0..rows.count() {
            for (place, x) in rows.entries(row).filter_map(|(at, x)| Some((self.places.get(&at)?, x))) {
                out.tiles[row / TILE * width + place][row % TILE] = x;
            }
        }
        Ok(())
    }
}
