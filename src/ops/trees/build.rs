//! From a description of trees to their traversals, a tree to a task.

use super::keys::{Keys, Test};
use super::leaves::{self, Leaves};
use super::masks::{self, CHUNK, Masks};
use super::source::{Outline, Source, Tree};
use super::table::{self, Directory};
use super::walk::{Index, Nodes};
use super::{Entry, Forest, Values, Walks};
use crate::error::Result;
use crate::pool::Workers;
use crate::program::tiles::TILE;

/// The most rows in the table of masks, which keeps it within a thread's memory.
const MAX_TABLE: usize = 1 << 17;
/// Roughly the cycles that ranking a value and sorting its row take.
const COLUMN_COST: f64 = 14.0;

/// Roughly the cycles that a row takes.
fn walk_cost(outline: &Outline, features: usize) -> f64 {
    // Where all leaves are about as deep, no rows are sifted out on the way.
    let even = outline.depth() as f64 <= outline.mean_leaf_depth + 2.0;
    let cost = if even { 1.3 * outline.depth() as f64 + 3.0 } else { 2.0 * outline.mean_leaf_depth + 4.0 };
    // With many features, a step's key is seldom in the first cache.
    cost * (1.0 + features.min(outline.leaves()).min(300) as f64 / 200.0).max(1.25) / 1.25
}

/// And those that masks save it, if the tree can have them.
fn saving(outline: &Outline, features: usize) -> f64 {
    let cost = masks::cost(outline.leaves()) / CHUNK as f64 + 1.0;
    if outline.leaves() > masks::MAX_LEAVES { 0.0 } else { walk_cost(outline, features) - cost }
}

impl Forest {
    pub(super) fn build(mut source: Source, features: usize, workers: Workers) -> Result<Self> {
        source.trees.sort_by_key(|tree| tree.output);
        let outlines = source.outlines(features, workers)?;
        let splits: usize = outlines.iter().map(|outline| outline.leaves() - 1).sum();
        // Masks need ranks. So does float64 input in any case.
        // Past the first few dozen, most columns are those of a one-hot code, which are quick.
        let columns = features.min(splits) as f64;
        let sorting =
            COLUMN_COST * columns.min(32.0 + columns / 4.0) / if source.float32_input { 1.0 } else { 2.0 };
        let pays =
            source.sparse || outlines.iter().map(|outline| saving(outline, features)).sum::<f64>() > sorting;
        let (keys, tests) = Keys::new(&source, &outlines, features, pays || !source.float32_input, workers)?;
        let mut sides = vec![[false; 2]; keys.columns()];
        for (tree, tests) in source.trees.iter().zip(&tests) {
            for (test, &left) in tests.iter().zip(&*tree.left) {
                if let Test::Above { column, missing_left, .. } = *test {
                    sides[column as usize][usize::from(missing_left)] |= left >= 0;
                }
            }
        }
        let directory = Directory::new(&keys, sides);
        // Each run of trees with masks sorts the rows again, so all that can have them do, or none.
        let masked = pays
            && (source.sparse || directory.most <= MAX_TABLE)
            && keys.most_categories() <= table::MAX_CATEGORIES;

        let parts = || {
            source
                .trees
                .iter()
                .zip(&outlines)
                .zip(&tests)
                .map(|((tree, outline), tests)| (tree, outline, &tests[..]))
        };
        let numbered = workers.map(parts(), |(tree, outline, tests)| {
            Ok(number_leaves(
                tree,
                outline,
                tests,
                source.leaf_width,
                (masked && outline.leaves() <= masks::MAX_LEAVES).then_some(&directory),
            ))
        })?;
        let largest =
            outlines.iter().map(|outline| outline.order().len()).fold(2 * keys.columns() * TILE, usize::max);
        fn nodes<'a, I: Index>(
            parts: impl Iterator<Item = (&'a Tree<'a>, &'a Outline, &'a [Test])>,
            numbered: &'a [(Leaves, Option<Masks>)],
            keys: &Keys,
            workers: Workers,
        ) -> Result<Nodes<I>> {
            let trees: Vec<_> = parts
                .zip(numbered)
                .map(|((tree, outline, tests), own)| (tree, outline, tests, &own.0.numbers[..]))
                .collect();
            Nodes::new(&trees, keys, workers)
        }
        let walks = match largest <= 1 << 16 {
            true => Walks::Short(nodes(parts(), &numbered, &keys, workers)?),
            false => Walks::Long(nodes(parts(), &numbered, &keys, workers)?),
        };
        let (stride, tables) = (leaves::stride(source.leaf_width), numbered.iter().map(|own| &own.0));
        let values = match source.float32_sums {
            true => Values::Float32(leaves::joined(tables, stride)),
            false => Values::Float64(leaves::joined(tables, stride)),
        };

        let (mut trees, mut first_value, mut cost, mut deep_nodes) =
            (Vec::new(), stride, if source.sparse { 200.0 } else { keys.cost() }, 0);
        for ((tree, outline), (leaves, masks)) in source.trees.iter().zip(&outlines).zip(numbered) {
            let walk_cost = walk_cost(outline, features);
            cost += stride as f64 / 4.0
                + masks.as_ref().map_or(walk_cost, |masks| masks.cost() / CHUNK as f64 + 1.0);
            deep_nodes = deep_nodes.max(if masks.is_some() { 0 } else { outline.order().len() });
            trees.push(Entry { output: tree.output, first_value, masks, walk_cost });
            first_value += leaves.len();
        }
        let most_leaves = outlines.iter().map(Outline::leaves).max().unwrap_or(0).min(masks::MAX_LEAVES);
        let averages =
            source.probabilities && source.leaf_width > 1 && source.base.iter().all(|&base| base == 0.0);
        // With masks, sorting the remaining rows again would cost more than their trees.
        let can_settle =
            averages && trees.len() >= 16 && source.divisor == trees.len() as f64 && deep_nodes > 0;
        let Source { leaf_width, base, divisor, .. } = source;
        Ok(Self {
            features,
            keys,
            trees,
            directory,
            most_leaves,
            walks,
            values,
            stride,
            leaf_width,
            base,
            divisor,
            cost,
            deep_nodes,
            can_settle,
        })
    }
}

/// Stores a tree's leaves and, given a directory, makes its masks.
fn number_leaves(
    tree: &Tree,
    outline: &Outline,
    tests: &[Test],
    width: usize,
    directory: Option<&Directory>,
) -> (Leaves, Option<Masks>) {
    let mut leaves = Leaves::new(tree.left.len(), width);
    let all = outline.order().iter().map(|&node| node as usize).filter(|&node| tree.is_leaf(node));
    let values = |node: usize| &tree.values[node * width..][..width];
    let masks = match directory.map(|directory| (directory, masks::levels(outline, tests))) {
        Some((directory, Some(levels))) => {
            all.zip(0..).for_each(|(node, number)| leaves.put(node, number, values(node)));
            Some(Masks::of_levels(&levels, directory))
        }
        Some((directory, None)) => {
            Some(Masks::new(tree, outline, tests, directory, |node| leaves.push(node, values(node))))
        }
        _ => {
            all.for_each(|node| _ = leaves.push(node, values(node)));
            None
        }
    };
    (leaves, masks)
}
