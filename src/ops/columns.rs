//! Some of a table's features, in any order and number.

use super::prelude::*;

pub struct Columns {
    features: usize,
    picked: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    picked: Tensor,
}

impl Columns {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let features = features(spec.features)?;
        let picked = tensors.positions(spec.picked, features)?;
        ensure!((1..=MAX_DENSE_FEATURES).contains(&picked.len()), "it picks {} features", picked.len());
        Ok(Self { features, picked })
    }
}

impl Op for Columns {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Features(self.features), Shape::Features(self.picked.len()))
    }

    fn cost(&self) -> f64 {
        self.picked.len() as f64 / 4.0
    }

    fn origin(&self, feature: usize) -> Option<usize> {
        Some(self.picked[feature])
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        for (tile, out) in inputs.tiles(0).iter().zip(out.tiles.chunks_exact_mut(self.picked.len())) {
            out.iter_mut().zip(&self.picked).for_each(|(out, &feature)| *out = tile[feature]);
        }
        Ok(())
    }
}
