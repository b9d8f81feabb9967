//! Tree ensembles. Small trees are scored by `masks`, large ones by `levels`, and the rest, or few rows, by `walk`.
//! All three read the same `keys`.

mod build;
mod cuts;
mod keys;
mod leaves;
mod levels;
mod masks;
mod median;
mod permuted;
mod pivots;
mod settle;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod tree;
mod walk;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use self::keys::{Block, Keys};
use self::leaves::BATCH;
use self::levels::{Levels, Narrowing};
use self::masks::{CHUNK, Masks};
pub use self::median::{MedianOfTrees, Spec as MedianSpec};
use self::source::Source;
pub use self::source::Spec;
use self::table::{Directory, Table};
use self::walk::Walks;
use super::prelude::*;
use crate::float::Float;
use crate::program::tiles::TILE;
use crate::simd::has_avx512;

/// With fewer rows than this, it is trees that walk together.
const FEW_ROWS: usize = 8;
/// From this many columns, a block's keys do not stay in the second cache.
const WIDE: usize = 64;

struct Entry {
    output: usize,
    /// Where its leaves start in the table.
    first_value: usize,
    /// How many leaves it has there.
    numbers: usize,
    masks: Option<Masks>,
    /// Roughly the cycles that a row's walk takes.
    walk_cost: f64,
}

/// Every tree's levels.
struct Layered {
    narrowing: Narrowing,
    plain: Vec<Levels>,
    /// For blocks with missing values. Their levels read more columns, and perhaps too many.
    general: OnceLock<Option<Vec<Levels>>>,
}

enum Values {
    Float32(Vec<f32>),
    Float64(Vec<f64>),
}

/// A validated tree ensemble.
pub struct Forest {
    features: usize,
    keys: Keys,
    /// By output, and within one in their own order.
    trees: Vec<Entry>,
    directory: Directory,
    /// Of any tree that has masks.
    most_leaves: usize,
    walks: Walks,
    layered: Option<Layered>,
    values: Values,
    stride: usize,
    leaf_width: usize,
    base: Vec<f64>,
    divisor: f64,
    cost: f64,
    deep_nodes: usize,
    /// Whether it averages probabilities, over enough trees for rows to be worth sparing the last.
    can_settle: bool,
}

impl Forest {
    pub fn new(spec: Spec, tensors: &Tensors, workers: Workers) -> Result<Self> {
        let features = features(spec.features)?;
        Self::build(&Source::read(spec, tensors)?, features, None, workers)
    }

    fn outputs(&self) -> usize {
        self.base.len()
    }

    #[simd]
    fn sum<S: Simd, A: Float>(
        &self,
        simd: S,
        values: &[A],
        inputs: &Inputs,
        buffers: &mut [Buffer; BUFFERS],
        scores: &mut [f64],
        doubts: &mut [u8],
    ) -> Result<()> {
        let (rows, stride, width) = (inputs.rows, self.stride, self.leaf_width);
        let sums = self.sums(simd, values, inputs, buffers, doubts)?;
        if width == 1 {
            for (output, sums) in sums.chunks_exact(rows).enumerate() {
                crate::program::tiles::scatter(sums, output, self.outputs(), scores);
            }
        } else {
            crate::simd::with_small_width!(width, WIDTH => unpad(sums, stride, WIDTH, scores), _ => unpad(sums, stride, width, scores));
        }
        if self.divisor != 1.0 {
            for score in scores {
                *score /= self.divisor;
            }
        }
        Ok(())
    }

    /// Before the divisor: `[output][row]` for leaves of one value, else `[row][stride]`.
    #[inline(always)]
    fn sums<'a, S: Simd, A: Float>(
        &self,
        simd: S,
        values: &[A],
        inputs: &Inputs,
        [keys, sums, work @ ..]: &'a mut [Buffer; BUFFERS],
        doubts: &mut [u8],
    ) -> Result<&'a [A]> {
        let [leaves, open, entries, table] = work;
        let (rows, stride, width) = (inputs.rows, self.stride, self.leaf_width);
        let sums: &mut [A] = sums.take(self.outputs() / width * rows * stride)?;
        for (sums, base) in sums.chunks_exact_mut(rows * stride).zip(self.base.chunks_exact(width)) {
            sums.fill(A::from_f64(base[0]));
            if base.iter().any(|&other| other != base[0]) {
                sums.chunks_exact_mut(stride).for_each(|row| {
                    row.iter_mut().zip(base).for_each(|(sum, &base)| *sum = A::from_f64(base))
                });
            }
        }
        if let Some(sparse) = inputs.sparse(0).filter(|_| self.masks_pay(&self.trees, rows, 0)) {
            let past = open.take(self.most_leaves + 2)?;
            for chunk in 0..rows.div_ceil(CHUNK) {
                let table =
                    self.directory.fill_sparse(simd, &self.keys, sparse, chunk, [entries, table, keys])?;
                self.add_masked(simd, values, &self.trees, table, past, (chunk * CHUNK, rows), sums);
            }
        } else if let Some(sparse) = inputs.sparse(0) {
            let leaves = leaves.take(self.trees.len())?;
            self.keys.each_sparse(sparse, keys, |row, block| {
                self.walks.walk_trees(None, block, leaves);
                self.add_row(values, leaves, row, rows, sums);
            })?;
        } else if rows < FEW_ROWS {
            let (block, leaves) =
                (self.keys.fill(simd, &inputs.tiles(0), keys, doubts)?, leaves.take(self.trees.len())?);
            for row in 0..rows {
                self.walks.walk_trees(Some(row), block, leaves);
                self.add_row(values, leaves, row, rows, sums);
            }
        } else {
            let block = self.keys.fill(simd, &inputs.tiles(0), keys, doubts)?;
            self.add_dense(simd, values, 0..self.trees.len(), block, rows, work, sums)?;
        }
        Ok(sums)
    }

    #[simd]
    #[allow(clippy::too_many_arguments)]
    fn add_dense<S: Simd, A: Float>(
        &self,
        simd: S,
        values: &[A],
        trees: Range<usize>,
        block: Block,
        rows: usize,
        [leaves, open, entries, table]: &mut [Buffer; 4],
        sums: &mut [A],
    ) -> Result<()> {
        if let Some((narrowing, all)) =
            (rows >= levels::LEAST_ROWS).then(|| self.levels(block.missing())).flatten()
            && has_avx512(simd.level())
        {
            let (keys, columns) = (narrowing.fill(simd, block, table)?, narrowing.columns(block.missing()));
            let (mut all, mut leaves) = (&all[trees.clone()], [[0; CHUNK]; BATCH]);
            // A few trees at a time for the whole block, so that they stay in cache.
            for batch in batches(&self.trees[trees]) {
                let own = all.split_off(..batch.len()).unwrap_or_default();
                for chunk in 0..rows.div_ceil(CHUNK) {
                    for (tree, leaves) in own.iter().zip(&mut leaves) {
                        tree.leaves(simd.level(), levels::chunk(keys, columns, chunk), columns, leaves);
                    }
                    self.add_chunk(simd, values, batch, &mut leaves, (chunk * CHUNK, rows), sums);
                }
            }
            return Ok(());
        }
        let (mut first, padded) = (trees.start, rows.next_multiple_of(TILE));
        for run in self.trees[trees].chunk_by(|a, b| a.masks.is_some() == b.masks.is_some()) {
            if self.masks_pay(run, rows, 8) {
                let past = open.take(self.most_leaves + 2)?;
                for chunk in 0..rows.div_ceil(CHUNK) {
                    let table = self.directory.fill(simd, &self.keys, block, chunk, [entries, table])?;
                    self.add_masked(simd, values, run, table, past, (chunk * CHUNK, rows), sums);
                }
            } else {
                let (leaves, open) = (leaves.take(BATCH * padded)?, open.take(padded + TILE)?);
                self.add_deep(simd, values, first..first + run.len(), block, rows, leaves, open, sums);
            }
            first += run.len();
        }
        Ok(())
    }

    /// Masks cost the same however few rows a chunk has, and `sorting` cycles for each row and column.
    fn masks_pay(&self, trees: &[Entry], rows: usize, sorting: usize) -> bool {
        let saving = |tree: &Entry| Some(tree.walk_cost * rows as f64 - tree.masks.as_ref()?.cost());
        let sorting = (self.keys.columns() * (30 + rows.min(CHUNK) * sorting / 2)) as f64;
        rows >= FEW_ROWS
            && trees.iter().map(saving).sum::<Option<f64>>().is_some_and(|saving| saving > sorting)
    }

    /// The trees' levels, if it has any for such a block.
    fn levels(&self, missing: bool) -> Option<(&Narrowing, &[Levels])> {
        let Layered { narrowing, plain, general } = self.layered.as_ref()?;
        let all = || (0..plain.len()).map(|tree| narrowing.levels(self.walks.steps(tree))).collect();
        Some((narrowing, if missing { general.get_or_init(all).as_ref()? } else { plain }))
    }

    /// Adds one row's leaf from each tree.
    #[inline(always)]
    fn add_row<A: Float>(&self, values: &[A], mut leaves: &[u32], row: usize, rows: usize, sums: &mut [A]) {
        for trees in self.trees.chunk_by(|a, b| a.output == b.output) {
            let own = leaves.split_off(..trees.len()).unwrap_or_default();
            let sums = &mut sums[(trees[0].output * rows + row) * self.stride..][..self.stride];
            let starts =
                trees.iter().zip(own).map(|(tree, &leaf)| tree.first_value + leaf as usize * self.stride);
            match self.stride {
                1 => leaves::add_row::<A, 1>(values, starts, sums),
                2 => leaves::add_row::<A, 2>(values, starts, sums),
                8 => leaves::add_row::<A, 8>(values, starts, sums),
                _ => leaves::add_row::<A, 4>(values, starts, sums),
            }
        }
    }

    #[simd]
    #[allow(clippy::too_many_arguments)]
    fn add_masked<S: Simd, A: Float>(
        &self,
        simd: S,
        values: &[A],
        trees: &[Entry],
        table: Table,
        past: &mut [masks::Rows],
        chunk: (usize, usize),
        sums: &mut [A],
    ) {
        let mut leaves = [[0; CHUNK]; BATCH];
        for batch in batches(trees) {
            for (masks, leaves) in batch.iter().filter_map(|tree| tree.masks.as_ref()).zip(&mut leaves) {
                masks.leaves(simd, table, past, leaves);
            }
            self.add_chunk(simd, values, batch, &mut leaves, chunk, sums);
        }
    }

    /// Adds a batch's leaves for the chunk that starts at row `first` of `rows`.
    #[simd]
    fn add_chunk<S: Simd, A: Float>(
        &self,
        simd: S,
        values: &[A],
        batch: &[Entry],
        leaves: &mut [[u16; CHUNK]; BATCH],
        (first, rows): (usize, usize),
        sums: &mut [A],
    ) {
        let sums = &mut sums[(batch[0].output * rows + first) * self.stride..]
            [..CHUNK.min(rows - first) * self.stride];
        let numbers = batch.iter().map(|tree| tree.numbers);
        leaves::add_chunk(simd, tables(values, batch), numbers, leaves, self.stride, sums);
    }

    #[inline(always)]
    #[allow(clippy::too_many_arguments)]
    fn add_deep<S: Simd, A: Float>(
        &self,
        simd: S,
        values: &[A],
        mut trees: Range<usize>,
        block: Block,
        rows: usize,
        leaves: &mut [u32],
        open: &mut [[u32; 2]],
        sums: &mut [A],
    ) {
        let padded = leaves.len() / BATCH;
        for batch in batches(&self.trees[trees.clone()]) {
            for (slot, leaves) in leaves.chunks_exact_mut(padded).enumerate() {
                match batch.get(slot).and_then(|_| trees.next()) {
                    Some(tree) => self.walks.walk_rows(tree, block, leaves, open),
                    None => leaves.fill(0),
                }
            }
            let tables = tables(values, batch);
            let sums = &mut sums[batch[0].output * rows * self.stride..][..rows * self.stride];
            leaves::add(
                simd,
                std::array::from_fn(|slot| (tables[slot], &leaves[slot * padded..])),
                self.stride,
                sums,
            );
        }
    }
}

impl Op for Forest {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads_table(inputs, self.features, self.keys.most_categories() == 0, self.outputs())
    }

    fn cost(&self) -> f64 {
        self.cost
    }

    fn used_features(&self) -> Option<Vec<usize>> {
        Some(self.keys.features().collect())
    }

    fn for_a_label(self: Arc<Self>) -> Option<Arc<dyn Op>> {
        self.can_settle.then(|| Arc::new(settle::UntilSettled(self)) as _)
    }

    fn wanted_rows(&self) -> usize {
        // The keys of a wide table leave the cache sooner than the trees do.
        let wide = self.keys.columns() >= WIDE;
        if self.deep_nodes * self.trees.len() > 1 << 15 {
            (self.deep_nodes / 4).clamp(if wide { CHUNK } else { 2048 }, 16384)
        } else if self.directory.most > 2000 && !wide {
            // Its thresholds do not stay in cache beside its masks, so they are read for several chunks at once.
            4 * CHUNK
        } else {
            CHUNK
        }
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        let buffers = &mut scratch.buffers;
        dispatch!(level(), simd => match &self.values {
            Values::Float32(values) => self.sum(simd, values, inputs, buffers, out.numbers, out.doubts),
            Values::Float64(values) => self.sum(simd, values, inputs, buffers, out.numbers, out.doubts),
        })
    }
}

fn batches(trees: &[Entry]) -> impl Iterator<Item = &[Entry]> {
    trees.chunk_by(|a, b| a.output == b.output).flat_map(|trees| trees.chunks(BATCH))
}

#[inline(always)]
fn tables<'a, A>(values: &'a [A], batch: &[Entry]) -> [&'a [A]; BATCH] {
    std::array::from_fn(|slot| &values[batch.get(slot).map_or(0, |tree| tree.first_value)..])
}

#[inline(always)]
fn unpad<A: Float>(sums: &[A], stride: usize, width: usize, scores: &mut [f64]) {
    for (scores, sums) in scores.chunks_exact_mut(width).zip(sums.chunks_exact(stride)) {
        scores.iter_mut().zip(&sums[..width]).for_each(|(score, sum)| *score = sum.as_f64());
    }
}
