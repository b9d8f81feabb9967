//! The operations that a graph's native nodes can name, one file each.
//!
//! An op never guesses. It *refuses* a row that the member's own code might not take, and finds one *too close
//! to call* where rounding might change a label or move an output past the tolerance. See `program::doubt`.

pub mod affine;
pub mod align;
pub mod check;
pub mod columns;
pub mod counters;
pub mod curves;
pub mod ensemble;
pub mod entries;
mod function;
pub mod gaussian;
pub mod join;
pub mod kernel;
pub mod label;
pub mod linear;
pub mod link;
pub mod map;
mod matrix;
pub mod neighbours;
pub mod network;
pub mod pairs;
pub mod pick;
pub mod quadratic;
pub mod steps;
pub mod threshold;
pub mod trees;

use std::sync::Arc;

pub use self::steps::INSTRUCTIONS;
use crate::buffer::Buffer;
use crate::engine::vote;
use crate::error::{MAX_CLASSES, Result, ensure};
use crate::float::any_outside;
use crate::program::doubt::refuse_if;
use crate::program::tiles::Lanes;
use crate::program::values::{Inputs, Output, Shape};
use crate::text::documents;

/// What every op's file needs.
mod prelude {
    pub use fearless_simd::{dispatch, prelude::*};
    pub use fearless_simd_macros::simd;
    pub use serde::Deserialize;

    pub use super::{
        BUFFERS, MAX_DENSE_FEATURES, Op, Scratch, USUAL_FEATURES, at_most, features, reads, reads_table,
        refuse_infinite, rounding, width,
    };
    pub use crate::buffer::Buffer;
    pub(crate) use crate::error::{Error, Result, ensure};
    pub use crate::model::tensors::{Tensor, Tensors};
    pub use crate::pool::Workers;
    pub use crate::program::doubt::{REFUSAL, close_if, refuse_if};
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

    /// The feature for which it has refused a row of this tile, if one is to blame.
    fn culprit(&self, _tile: &[Lanes], _lane: usize) -> Option<usize> {
        None
    }

    /// The feature of its input that one of its own is made from, if there is one.
    fn origin(&self, _feature: usize) -> Option<usize> {
        None
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()>;
}

/// One thread's working memory, which keeps nothing from one op to the next.
#[derive(Default)]
pub struct Scratch {
    pub buffers: [Buffer; BUFFERS],
    pub vote: vote::Scratch,
    pub text: documents::Memory,
}

pub fn at_most(count: usize, most: usize, name: &str) -> Result<usize> {
    ensure!(count <= most, "{count} {name}; the limit is {most}");
    Ok(count)
}

/// Checks the number of features that a node says it reads.
pub fn features(count: usize) -> Result<usize> {
    ensure!(count > 0, "it has no features");
    at_most(count, MAX_FEATURES, "features")
}

/// Checks the number of columns or classes that a node says it has.
pub fn width(count: usize) -> Result<usize> {
    ensure!(count > 0, "it has no columns");
    at_most(count, MAX_CLASSES, "columns")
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

/// Refuses the rows that have NaN or infinity.
#[inline(always)]
pub fn refuse_infinite(values: &[f64], width: usize, doubts: &mut [u8]) {
    if any_outside(values, f64::MAX, true) {
        for (row, doubt) in values.chunks_exact(width).zip(doubts) {
            *doubt |= refuse_if(row.iter().any(|value| !value.is_finite()));
        }
    }
}
