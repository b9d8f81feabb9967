//! A tile times a matrix, as in PCA. Its sums are in another order than BLAS's, so its last bits differ.

use super::super::matrix::{GROUP, grouped, lane_starts, products, squares, store};
use super::super::prelude::*;
use super::instructions::doubt;
use crate::program::tiles::{Lanes, TILE};

pub struct Projection {
    /// `[group][input]`
    groups: Vec<[f64; GROUP]>,
    inputs: usize,
    /// The error that later nodes allow for holds for rows up to this length. Longer ones are too close to call.
    longest: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    width: usize,
    matrix: Tensor,
    longest: f64,
}

impl Projection {
    pub fn new(spec: &Spec, tensors: &Tensors) -> Result<Self> {
        let (inputs, outputs) = (features(spec.features)?, width(spec.width)?);
        let matrix = tensors.finite(spec.matrix, Some(inputs * outputs))?;
        let groups = grouped(outputs, inputs, |output, input| matrix[output * inputs + input]);
        Ok(Self { groups, inputs, longest: spec.longest })
    }

    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// With those that fill up the last group.
    pub fn outputs(&self) -> usize {
        self.groups.len() / self.inputs * GROUP
    }

    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, inputs: &[Lanes], outputs: &mut [Lanes], doubts: &mut [u64; TILE]) {
        let tile = &inputs[..self.inputs];
        doubt(&squares(tile), doubts, |sum| {
            refuse_if(!sum.is_finite()) | close_if(sum > self.longest * self.longest)
        });
        for (group, outputs) in self.groups.chunks_exact(self.inputs).zip(outputs.chunks_mut(GROUP)) {
            for first in lane_starts::<S, f64>(TILE) {
                let sums = products(simd, tile, first, (group, &[0.0; GROUP]));
                sums.into_iter().zip(&mut *outputs).for_each(|(sums, out)| store::<S, f64>(sums, out, first));
            }
        }
    }
}
