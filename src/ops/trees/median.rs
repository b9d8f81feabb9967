//! The weighted median of trees' values, which must be one of them, as AdaBoost's is.

use super::super::ensemble::doubt_unless_among;
use super::super::prelude::*;
use super::{Forest, Values};
use crate::combine::{self, Combiner, Mode, Weights};

/// Each tree has an output of its own.
pub struct MedianOfTrees {
    forest: Forest,
    median: Combiner,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    forest: super::Spec,
    weights: Tensor,
}

impl MedianOfTrees {
    pub fn new(spec: Spec, tensors: &Tensors, workers: Workers) -> Result<Self> {
        let (forest, weights) =
            (Forest::new(spec.forest, tensors, workers)?, tensors.flat::<f64>(spec.weights)?);
        let finite = matches!(&forest.values, Values::Float64(all) if all.iter().all(|x| x.abs() < 1e300));
        ensure!(finite && forest.leaf_width == 1 && forest.divisor == 1.0, "its trees have no median");
        ensure!(forest.base.iter().all(|&base| base == 0.0), "its trees have no median");
        ensure!(!weights.contains(&0.0), "a tree of weight 0 has no vote");
        let weights = Weights::new(Some(&weights), forest.outputs())?;
        Ok(Self { forest, median: Combiner::new("median", weights, 1, Mode::Values, false)? })
    }

    #[simd]
    fn medians<S: Simd>(&self, simd: S, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        let Values::Float64(values) = &self.forest.values else { unreachable!("`new` takes no others") };
        let leaves = self.forest.sums(simd, values, inputs, &mut scratch.buffers, out.doubts)?;
        let trees: Vec<&[f64]> = leaves.chunks_exact(inputs.rows).collect();
        self.median.block(simd, &trees, &mut combine::Scratch::default(), out.numbers)?;
        doubt_unless_among(trees.into_iter(), out.numbers, out.doubts);
        Ok(())
    }
}

impl Op for MedianOfTrees {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        self.forest.shape(inputs).map(|_| Shape::Numbers(1))
    }

    fn cost(&self) -> f64 {
        self.forest.cost() + 3.0 * self.forest.outputs() as f64
    }

    fn used_features(&self) -> Option<Vec<usize>> {
        self.forest.used_features()
    }

    fn wanted_rows(&self) -> usize {
        self.forest.wanted_rows()
    }

    fn working_bytes(&self) -> usize {
        8 * self.forest.outputs()
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.medians(simd, inputs, out, scratch))
    }
}
