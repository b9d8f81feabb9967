//! Every kind of native node, as the plain data from which its op is built.

use std::sync::Arc;

use serde::Deserialize;

use super::tensors::Tensors;
use crate::buffer::reserved;
use crate::error::Result;
use crate::ops::*;
use crate::pool::Workers;

/// An unknown tag or key is an error, so that no setting of a model is passed over.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spec {
    Affine(affine::Spec),
    Align(align::Spec),
    Check(check::Spec),
    Columns(columns::Spec),
    Counters(counters::Spec),
    Curves(curves::Spec),
    Ensemble(ensemble::Spec),
    Entries(entries::Spec),
    Gaussian(gaussian::Spec),
    Join(join::Spec),
    Kernel(kernel::Spec),
    Label(label::Spec),
    Linear(linear::Spec),
    Link(link::Spec),
    Map(map::Spec),
    Neighbours(neighbours::Spec),
    Network(network::Spec),
    Pairs(pairs::Spec),
    Pick(pick::Spec),
    Quadratic(quadratic::Spec),
    Steps(steps::Spec),
    Threshold(threshold::Spec),
    TreeMedian(trees::MedianSpec),
    Trees(trees::Spec),
}

impl Spec {
    /// Validates it. The op has its own copy of what it needs of the tensors.
    pub fn build(self, tensors: &Tensors, workers: Workers) -> Result<Arc<dyn Op>> {
        // Rust aborts when an ordinary allocation fails. No op needs this much, so asking first is enough.
        drop(std::hint::black_box(reserved::<u8>(
            tensors.size().saturating_mul(40).saturating_add(4 << 20),
        )?));
        Ok(match self {
            Self::Affine(spec) => Arc::new(affine::Affine::new(spec, tensors)?),
            Self::Align(spec) => Arc::new(align::Align::new(spec, tensors)?),
            Self::Check(spec) => Arc::new(check::Check::new(spec)?),
            Self::Columns(spec) => Arc::new(columns::Columns::new(spec, tensors)?),
            Self::Counters(spec) => Arc::new(counters::Counters::new(spec, tensors)?),
            Self::Curves(spec) => Arc::new(curves::Curves::new(spec, tensors)?),
            Self::Ensemble(spec) => Arc::new(ensemble::Ensemble::new(spec, tensors)?),
            Self::Entries(spec) => Arc::new(entries::Entries::new(spec, tensors)?),
            Self::Gaussian(spec) => Arc::new(gaussian::Gaussian::new(spec, tensors)?),
            Self::Join(spec) => Arc::new(join::Join::new(spec)?),
            Self::Kernel(spec) => Arc::new(kernel::Kernel::new(spec, tensors)?),
            Self::Label(spec) => Arc::new(label::Label::new(spec)?),
            Self::Linear(spec) => Arc::new(linear::Linear::new(spec, tensors)?),
            Self::Link(spec) => Arc::new(link::Link::new(spec)?),
            Self::Map(spec) => Arc::new(map::Map::new(spec)?),
            Self::Neighbours(spec) => Arc::new(neighbours::Neighbours::new(spec, tensors, workers)?),
            Self::Network(spec) => Arc::new(network::Network::new(spec, tensors)?),
            Self::Pairs(spec) => Arc::new(pairs::Pairs::new(spec, tensors)?),
            Self::Pick(spec) => Arc::new(pick::Pick::new(spec, tensors)?),
            Self::Quadratic(spec) => Arc::new(quadratic::Quadratic::new(spec, tensors)?),
            Self::Steps(spec) => Arc::new(steps::Steps::new(spec, tensors)?),
            Self::Threshold(spec) => Arc::new(threshold::Threshold::new(spec)?),
            Self::TreeMedian(spec) => Arc::new(trees::MedianOfTrees::new(spec, tensors, workers)?),
            Self::Trees(spec) => Arc::new(trees::Forest::new(spec, tensors, workers)?),
        })
    }
}
