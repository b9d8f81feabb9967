//! From a description of trees to their traversals, a tree to a task.

use std::sync::OnceLock;

use super::keys::{Keys, Test};
use super::leaves::{self, Leaves};
use super::levels::{self, Narrowing};
use super::masks::{self, CHUNK, Masks};
use super::source::Source;
use super::table::{self, Directory};
use super::tree::Tree;
use super::walk::Walks;
use super::{Entry, Forest, Layered, Values};
use crate::error::{Result, ensure};
use crate::pool::Workers;
use crate::simd::{has_avx512, level};

/// The most rows in the table of masks, which keeps it within a thread's memory.
const MAX_TABLE: usize = 1 << 17;
/// Roughly the cycles that a value takes: to be ranked, and for its row to be sorted.
const RANKING_COST: f64 = 7.0;
const SORTING_COST: f64 = 7.0;

/// How a forest scores a large block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Traversal {
    Walk,
    Masks,
    Levels,
}

/// Roughly the cycles that a row takes.
fn walk_cost(tree: &Tree, features: usize) -> f64 {
    // Where all leaves are about as deep, no rows are sifted out on the way.
    let even = tree.depth() as f64 <= tree.mean_leaf_depth + 2.0;
    let cost = if even { 1.3 * tree.depth() as f64 + 3.0 } else { 2.0 * tree.mean_leaf_depth + 4.0 };
    // With many features, a step's key is seldom in the first cache.
    cost * (1.0 + features.min(tree.leaves.len()).min(300) as f64 / 200.0).max(1.25) / 1.25
}

/// The same by any traversal. A tree that is too large for masks walks.
fn cost(traversal: Traversal, tree: &Tree, features: usize) -> f64 {
    match (traversal, tree.leaves.len()) {
        (Traversal::Masks, leaves @ ..=masks::MAX_LEAVES) => masks::cost(leaves) / CHUNK as f64 + 1.0,
        (Traversal::Levels, ..=levels::MAX_LEAVES) if tree.categories.is_empty() => {
            levels::cost(tree, features)
        }
        (Traversal::Levels, _) => f64::INFINITY,
        _ => walk_cost(tree, features),
    }
}

fn quickest(source: &Source, trees: &[Tree], features: usize) -> Traversal {
    // Past the first few dozen, most columns are those of a one-hot code, which are quick.
    let columns = features.min(trees.iter().map(|tree| tree.splits.len()).sum()) as f64;
    let columns = columns.min(32.0 + columns / 4.0);
    // Float64 input is ranked in any case.
    let ranking = RANKING_COST * f64::from(source.float32_input);
    let total = |traversal, for_a_column: f64| {
        columns * for_a_column + trees.iter().map(|tree| cost(traversal, tree, features)).sum::<f64>()
    };
    let (walk, masks) = (total(Traversal::Walk, 0.0), total(Traversal::Masks, ranking + SORTING_COST));
    match () {
        () if source.sparse => Traversal::Masks,
        () if has_avx512(level())
            && source.known_categories.is_empty()
            && total(Traversal::Levels, ranking + 1.0) < walk.min(masks) =>
        {
            Traversal::Levels
        }
        () if masks < walk => Traversal::Masks,
        () => Traversal::Walk,
    }
}

impl Forest {
    /// Only tests choose a traversal. One that cannot take these trees gives way to the walk.
    pub(super) fn build(
        source: &Source,
        features: usize,
        traversal: Option<Traversal>,
        workers: Workers,
    ) -> Result<Self> {
        let trees = source.trees(features, workers)?;
        let traversal = traversal.unwrap_or_else(|| quickest(source, &trees, features));
        let ranked = traversal != Traversal::Walk || !source.float32_input;
        let (keys, tests) = Keys::new(source, &trees, features, ranked, workers)?;
        let directory = Directory::new(&keys);
        // Each run of trees with masks sorts the rows again, so all that can have them do, or none.
        let masked = traversal == Traversal::Masks
            && (source.sparse || directory.most <= MAX_TABLE)
            && keys.most_categories() <= table::MAX_CATEGORIES;
        let narrowing = (traversal == Traversal::Levels).then(|| Narrowing::new(&keys, &trees)).flatten();

        let number = |tree: &Tree, tests: &[Test]| {
            let masked = masked && tree.leaves.len() <= masks::MAX_LEAVES;
            let (leaves, masks) = number_leaves(tree, tests, masked.then_some(&directory));
            ensure!(!source.probabilities || leaves.are_probabilities(), "a leaf that is no probability");
            Ok((leaves, masks))
        };
        let (walks, built) =
            Walks::new(&trees, (&keys, &tests), workers, number, |steps| narrowing.as_ref()?.levels(steps))?;
        let (stride, tables) = (leaves::stride(source.leaf_width), built.iter().map(|own| &own.0));
        let values = match source.float32_sums {
            true => Values::Float32(leaves::joined(tables, stride)),
            false => Values::Float64(leaves::joined(tables, stride)),
        };

        let (mut entries, mut all_levels, mut first_value, mut deep_nodes) =
            (Vec::new(), Vec::new(), stride, 0);
        let mut total = if source.sparse { 200.0 } else { keys.cost() };
        for (tree, (leaves, masks, levels)) in trees.iter().zip(built) {
            let taken = if masks.is_some() || levels.is_some() { traversal } else { Traversal::Walk };
            total +=
                stride as f64 / 4.0 + masks.as_ref().map_or(cost(taken, tree, features), Masks::row_cost);
            deep_nodes = deep_nodes.max(if masks.is_some() { 0 } else { tree.nodes() });
            let (output, walk_cost) = (tree.output, walk_cost(tree, features));
            entries.push(Entry { output, first_value, numbers: leaves.len() / stride, masks, walk_cost });
            all_levels.push(levels);
            first_value += leaves.len();
        }
        let layered = narrowing.zip(all_levels.into_iter().collect::<Option<_>>());
        let averages =
            source.probabilities && source.leaf_width > 1 && source.base.iter().all(|&base| base == 0.0);
        Ok(Self {
            features,
            keys,
            // With masks, sorting the remaining rows again would cost more than their trees.
            can_settle: averages
                && trees.len() >= 16
                && source.divisor == trees.len() as f64
                && deep_nodes > 0,
            most_leaves: trees.iter().map(|tree| tree.leaves.len()).max().unwrap_or(0).min(masks::MAX_LEAVES),
            trees: entries,
            directory,
            walks,
            layered: layered.map(|(narrowing, plain)| Layered { narrowing, plain, general: OnceLock::new() }),
            values,
            stride,
            leaf_width: source.leaf_width,
            base: source.base.clone(),
            divisor: source.divisor,
            cost: total,
            deep_nodes,
        })
    }
}

/// Stores a tree's leaves and, given a directory, makes its masks.
fn number_leaves(tree: &Tree, tests: &[Test], directory: Option<&Directory>) -> (Leaves, Option<Masks>) {
    match directory.map(|directory| (directory, masks::level_tests(tree, tests))) {
        Some((directory, Some(tests))) => (Leaves::in_order(tree), Some(Masks::symmetric(&tests, directory))),
        Some((directory, None)) => {
            let mut leaves = Leaves::new(tree);
            let masks = Masks::new(tree, tests, directory, |leaf| leaves.push(leaf, tree.values(leaf)));
            (leaves, Some(masks))
        }
        None if tree.width == 1 => (Leaves::in_order(tree), None),
        None => {
            let mut leaves = Leaves::new(tree);
            (0..tree.leaves.len()).for_each(|leaf| _ = leaves.push(leaf, tree.values(leaf)));
            (leaves, None)
        }
    }
}
