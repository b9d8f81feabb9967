//! Tree ensembles. Small trees are scored by `masks`, deep ones by `walk`, both over the same `keys`.

mod keys;
mod leaves;
mod masks;
mod source;
#[cfg(test)]
mod tests;
mod walk;

use std::ops::Range;

use self::keys::{Block, Keys};
use self::leaves::{BATCH, Leaves};
use self::masks::{CHUNK, Masks};
use self::source::{Outline, Source, Tree};
use self::walk::Nodes;
use super::prelude::*;
use crate::float::Float;
use crate::program::tiles::TILE;

/// With fewer rows than this, it is trees that walk together.
const FEW_ROWS: usize = 8;

struct Entry {
    output: usize,
    /// Where its leaves start in the table.
    first_value: usize,
    /// Its splits in `Masks`, if it is small.
    splits: Option<Range<usize>>,
}

enum Walks {
    Short(Nodes<u16>),
    Long(Nodes<u32>),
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
    masks: Masks,
    walks: Walks,
    values: Values,
    stride: usize,
    leaf_width: usize,
    base: Vec<f64>,
    divisor: f64,
    cost: f64,
    deep_nodes: usize,
}

// Rough cycles a row, to choose between the traversals.
fn walk_cost(outline: &Outline) -> f64 {
    2.0 * outline.mean_leaf_depth + 4.0
}

fn mask_cost(outline: &Outline) -> f64 {
    outline.leaves() as f64 / 40.0 + 1.0
}

fn is_small(outline: &Outline) -> bool {
    outline.leaves() <= masks::MAX_LEAVES
}

impl Forest {
    pub fn new(data: &Data, _: Workers) -> Result<Self> {
        Self::build(Source::read(data)?, features(data)?)
    }

    fn build(mut source: Source, features: usize) -> Result<Self> {
        source.trees.sort_by_key(|tree| tree.output);
        let outlines = source.outlines(features)?;
        // Masks need ranks, which take a search for each feature. So does float64 input in any case.
        let saving: f64 = outlines
            .iter()
            .filter(|outline| is_small(outline))
            .map(|outline| walk_cost(outline) - mask_cost(outline))
            .sum();
        let splits: usize = outlines.iter().map(|outline| outline.leaves() - 1).sum();
        let searched = features.min(splits).max(1) as f64;
        let ranked = !source.float32_input
            || saving > searched * (splits as f64 / searched + 2.0).log2() * 1.5 + splits as f64 / 500.0;
        let keys = Keys::new(&source, &outlines, features, ranked)?;

        let (mut masks, mut leaves) = (Masks::default(), Leaves::new(source.leaf_width));
        let (mut trees, mut numbers, mut cost, mut deep_nodes) = (Vec::new(), Vec::new(), keys.cost(), 0);
        for (tree, outline) in source.trees.iter().zip(&outlines) {
            let small =
                ranked && is_small(outline) && (tree.categories.is_empty() || keys.most_categories() <= 256);
            let (splits, order) = small.then(|| masks.push(tree, &keys)).unzip();
            trees.push(Entry { output: tree.output, first_value: leaves.len() * leaves.stride, splits });
            let order = order.unwrap_or_else(|| {
                outline.order().iter().copied().filter(|&node| tree.is_leaf(node)).collect()
            });
            numbers.push(number_leaves(tree, &order, source.leaf_width, !small, &mut leaves));
            cost += leaves.stride as f64 / 4.0 + if small { mask_cost(outline) } else { walk_cost(outline) };
            deep_nodes = deep_nodes.max(if small { 0 } else { outline.order().len() });
        }
        let parts = source
            .trees
            .iter()
            .zip(&outlines)
            .zip(&numbers)
            .map(|((tree, outline), numbers)| (tree, outline, &numbers[..]));
        let largest =
            outlines.iter().map(|outline| outline.order().len()).fold(2 * keys.columns() * TILE, usize::max);
        let walks = if largest <= 1 << 16 {
            Walks::Short(Nodes::new(parts, &keys))
        } else {
            Walks::Long(Nodes::new(parts, &keys))
        };
        let stride = leaves.stride;
        let values = if source.float32_sums {
            Values::Float32(leaves.finish())
        } else {
            Values::Float64(leaves.finish())
        };
        let Source { leaf_width, base, divisor, .. } = source;
        Ok(Self {
            features,
            keys,
            trees,
            masks,
            walks,
            values,
            stride,
            leaf_width,
            base,
            divisor,
            cost,
            deep_nodes,
        })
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
        [keys, sums, planes, leaves, open, ..]: &mut [Buffer; BUFFERS],
        scores: &mut [f64],
        doubts: &mut [u8],
    ) -> Result<()> {
        let (rows, stride, width) = (inputs.rows, self.stride, self.leaf_width);
        // `[output][row]` for leaves of one value, else `[row][stride]`.
        let sums: &mut [A] = sums.take(self.outputs() / width * rows * stride)?;
        for (sums, base) in sums.chunks_exact_mut(rows * stride).zip(self.base.chunks_exact(width)) {
            sums.fill(A::from_f64(base[0]));
            if base.iter().any(|&other| other != base[0]) {
                sums.chunks_exact_mut(stride).for_each(|row| {
                    row.iter_mut().zip(base).for_each(|(sum, &base)| *sum = A::from_f64(base))
                });
            }
        }
        if let Some(sparse) = inputs.sparse(0) {
            let leaves = leaves.take(self.trees.len())?;
            self.keys.each_sparse(sparse, keys, |row, block| {
                self.walk_trees(None, block, leaves);
                self.add_row(values, leaves, row, rows, sums);
            })?;
        } else if rows < FEW_ROWS {
            let (block, leaves) =
                (self.keys.fill(simd, &inputs.tiles(0), keys, doubts)?, leaves.take(self.trees.len())?);
            for row in 0..rows {
                self.walk_trees(Some(row), block, leaves);
                self.add_row(values, leaves, row, rows, sums);
            }
        } else {
            let tiles = &inputs.tiles(0);
            let block = self.keys.fill(simd, tiles, keys, doubts)?;
            let mut first = 0;
            for run in self.trees.chunk_by(|a, b| a.splits.is_some() == b.splits.is_some()) {
                if run[0].splits.is_some() {
                    self.add_small(simd, values, run, block, rows, planes.take(self.masks.planes())?, sums);
                } else {
                    let leaves = leaves.take(BATCH * tiles.padded_rows())?;
                    let open = open.take(tiles.padded_rows() + TILE)?;
                    self.add_deep(simd, values, first..first + run.len(), block, rows, leaves, open, sums);
                }
                first += run.len();
            }
        }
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

    fn walk_trees(&self, row: Option<usize>, block: Block, leaves: &mut [u32]) {
        match &self.walks {
            Walks::Short(nodes) => nodes.walk_trees(row, block, leaves),
            Walks::Long(nodes) => nodes.walk_trees(row, block, leaves),
        }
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
    fn add_small<S: Simd, A: Float>(
        &self,
        simd: S,
        values: &[A],
        trees: &[Entry],
        block: Block,
        rows: usize,
        planes: &mut [masks::Plane],
        sums: &mut [A],
    ) {
        let columns = 2 * self.keys.columns();
        let mut leaves = [[0; CHUNK]; BATCH];
        for (chunk, keys) in block.keys().chunks(CHUNK / TILE * columns).enumerate() {
            let len = CHUNK.min(rows - chunk * CHUNK);
            self.masks.bin(simd, keys, columns, block.missing(), planes);
            for batch in batches(trees) {
                for (slot, leaves) in leaves.iter_mut().enumerate() {
                    let splits = batch.get(slot).and_then(|tree| tree.splits.clone()).unwrap_or(0..0);
                    self.masks.leaves(simd, splits, planes, len, leaves);
                }
                let tables = tables(values, batch);
                let sums =
                    &mut sums[(batch[0].output * rows + chunk * CHUNK) * self.stride..][..len * self.stride];
                if self.stride == 1 {
                    leaves::add_small(tables, &leaves, sums);
                } else {
                    leaves::add(
                        simd,
                        std::array::from_fn(|slot| (tables[slot], &leaves[slot][..])),
                        self.stride,
                        sums,
                    );
                }
            }
        }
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
                match (&self.walks, batch.get(slot).and_then(|_| trees.next())) {
                    (Walks::Short(nodes), Some(tree)) => nodes.walk_rows(tree, block, leaves, open),
                    (Walks::Long(nodes), Some(tree)) => nodes.walk_rows(tree, block, leaves, open),
                    (_, None) => leaves.fill(0),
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

    fn wanted_rows(&self) -> usize {
        if self.deep_nodes * self.trees.len() > 1 << 15 {
            (self.deep_nodes / 4).clamp(2048, 16384)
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

/// Stores a tree's leaves in `order`, and returns each node's leaf number. With `merge`, the pure leaves of a
/// class share one entry, which keeps a fully grown tree's table in cache.
fn number_leaves(tree: &Tree, order: &[usize], width: usize, merge: bool, table: &mut Leaves) -> Vec<u32> {
    let (first, mut numbers, mut pure) = (table.len(), vec![0; tree.left.len()], vec![None; width]);
    for &node in order {
        let leaf = &tree.values[node * width..][..width];
        let class = leaf.iter().position(|&value| value == 1.0);
        let mut store = || {
            table.push(leaf);
            (table.len() - 1 - first) as u32
        };
        numbers[node] =
            match class.filter(|_| merge && leaf.iter().filter(|&&value| value != 0.0).count() == 1) {
                Some(class) => *pure[class].get_or_insert_with(store),
                None => store(),
            };
    }
    numbers
}
