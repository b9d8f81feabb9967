//! The operations that a graph's native nodes can name, one file each.
//!
//! An op never guesses. It *doubts* a row where the member's own code might refuse it (`check`), or where
//! rounding might change a label or move an output past the tolerance (the others). The caller then asks the
//! member's own code about that row.

mod affine;
mod align;
mod check;
mod columns;
mod counters;
mod curves;
mod ensemble;
mod entries;
mod gaussian;
mod kernel;
mod label;
mod linear;
mod link;
mod matrix;
mod neighbours;
mod network;
mod pairs;
mod quadratic;
mod steps;
mod threshold;
mod trees;

use std::sync::Arc;

pub use self::steps::INSTRUCTIONS;
use crate::buffer::{Buffer, reserved};
use crate::engine::vote;
use crate::error::{Error, MAX_CLASSES, Result, ensure};
use crate::float::any_outside;
use crate::pool::Workers;
use crate::program::data::Data;
use crate::program::values::{Inputs, Output, Shape};

/// What every op's file needs.
mod prelude {
    pub use fearless_simd::{dispatch, prelude::*};
    pub use fearless_simd_macros::simd;

    pub use super::{
        BUFFERS, MAX_DENSE_FEATURES, Op, Scratch, USUAL_FEATURES, doubt_infinite, features, reads,
        reads_table, rounding, width,
    };
    pub use crate::buffer::Buffer;
    pub(crate) use crate::error::{Error, Result, ensure};
    pub use crate::pool::Workers;
    pub use crate::program::data::Data;
    pub use crate::program::sparse::SparseRows;
    pub use crate::program::values::{Inputs, Numbers, Output, Shape};
    pub use crate::simd::level;
}

pub const MAX_FEATURES: usize = 1 << 20;
/// A tile of more would not fit the memory of a block.
pub const MAX_DENSE_FEATURES: usize = 50_000;
/// A wider table is most likely sparse, and costs no more than one of this width.
pub const USUAL_FEATURES: usize = 1000;
pub const BUFFERS: usize = 6;

/// A validated operation on a block of rows.
pub trait Op: Send + Sync {
    /// The shape of its value, or an error if it cannot read these. `run` is given nothing else.
    fn shape(&self, inputs: &[Shape]) -> Result<Shape>;

    /// Roughly the cycles that a row takes.
    fn cost(&self) -> f64;

    /// The features that it reads, unless that is all of them.
    fn used_features(&self) -> Option<Vec<usize>> {
        None
    }

    /// The most entries in a row of its value, if that is sparse.
    fn entries(&self) -> usize {
        0
    }

    /// The working memory that a row takes, where that is far more than its input and its value.
    fn working_bytes(&self) -> usize {
        0
    }

    /// The rows in a block that repay bringing it into cache.
    fn wanted_rows(&self) -> usize {
        0
    }

    /// Whether it reads no more of its input than which column leads, if the lead is clear.
    fn reads_only_the_lead(&self) -> bool {
        false
    }

    /// A quicker op to run where all its readers read only the lead.
    fn for_a_label(self: Arc<Self>) -> Option<Arc<dyn Op>> {
        None
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()>;
}

/// One thread's working memory, which keeps nothing from one op to the next.
#[derive(Default)]
pub struct Scratch {
    pub buffers: [Buffer; BUFFERS],
    pub vote: vote::Scratch,
}

/// Validates a node's data, and builds the op that its tag names.
pub fn build(tag: &str, data: &Data, workers: Workers) -> Result<Arc<dyn Op>> {
    // Rust aborts when an ordinary allocation fails. No op needs this much, so asking first is enough.
    drop(std::hint::black_box(reserved::<u8>(data.size().saturating_mul(40).saturating_add(4 << 20))?));
    Ok(match tag {
        "affine" => Arc::new(affine::Affine::new(data, workers)?),
        "align" => Arc::new(align::Align::new(data, workers)?),
        "check" => Arc::new(check::Check::new(data, workers)?),
        "columns" => Arc::new(columns::Columns::new(data, workers)?),
        "counters" => Arc::new(counters::Counters::new(data, workers)?),
        "curves" => Arc::new(curves::Curves::new(data, workers)?),
        "ensemble" => Arc::new(ensemble::Ensemble::new(data, workers)?),
        "entries" => Arc::new(entries::Entries::new(data, workers)?),
        "gaussian" => Arc::new(gaussian::Gaussian::new(data, workers)?),
        "kernel" => Arc::new(kernel::Kernel::new(data, workers)?),
        "label" => Arc::new(label::Label::new(data, workers)?),
        "linear" => Arc::new(linear::Linear::new(data, workers)?),
        "link" => Arc::new(link::Link::new(data, workers)?),
        "neighbours" => Arc::new(neighbours::Neighbours::new(data, workers)?),
        "network" => Arc::new(network::Network::new(data, workers)?),
        "pairs" => Arc::new(pairs::Pairs::new(data, workers)?),
        "quadratic" => Arc::new(quadratic::Quadratic::new(data, workers)?),
        "steps" => Arc::new(steps::Steps::new(data, workers)?),
        "threshold" => Arc::new(threshold::Threshold::new(data, workers)?),
        "tree_median" => Arc::new(trees::MedianOfTrees::new(data, workers)?),
        "trees" => Arc::new(trees::Forest::new(data, workers)?),
        _ => return Err(Error::Invalid(format!("unknown op '{tag}'"))),
    })
}

/// The number of features that a node says it reads.
pub fn features(data: &Data) -> Result<usize> {
    let features = data.count("features", MAX_FEATURES)?;
    ensure!(features > 0, "it has no features");
    Ok(features)
}

/// The number of columns or classes that a node says it has.
pub fn width(data: &Data) -> Result<usize> {
    let width = data.count("width", MAX_CLASSES)?;
    ensure!(width > 0, "it has no columns");
    Ok(width)
}

/// `Op::shape` for an op with one input.
pub fn reads(inputs: &[Shape], input: Shape, output: Shape) -> Result<Shape> {
    ensure!(inputs == [input], "an op that reads {input:?} was given {inputs:?}");
    Ok(output)
}

/// `Op::shape` for an op that makes `width` numbers from a table, which may be `sparse`.
pub fn reads_table(inputs: &[Shape], features: usize, sparse: bool, width: usize) -> Result<Shape> {
    let sparse = sparse && matches!(inputs, [Shape::Sparse(_)]);
    reads(
        inputs,
        if sparse { Shape::Sparse(features) } else { Shape::Features(features) },
        Shape::Numbers(width),
    )
}

/// How far two orders of summing `terms` numbers can drift apart, as a share of the sum of their sizes.
#[inline(always)]
pub fn rounding(terms: usize) -> f64 {
    (2.0 + (terms as f64).sqrt()) * f64::EPSILON
}

/// Doubts the rows that have NaN or infinity.
#[inline(always)]
pub fn doubt_infinite(values: &[f64], width: usize, doubts: &mut [u8]) {
    if any_outside(values, f64::MAX, true) {
        for (row, doubt) in values.chunks_exact(width).zip(doubts) {
            *doubt |= u8::from(row.iter().any(|value| !value.is_finite()));
        }
    }
}
