//! The one description of trees that every importer produces, and its validation.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hint::select_unpredictable;

use crate::error::{MAX_CLASSES, Result, ensure};
use crate::float::any_outside;
use crate::pool::Workers;
use crate::program::data::Data;

/// Leaf numbers share 32 bits with float32 thresholds, in the space that NaN leaves free.
pub const MAX_LEAVES: usize = 8_000_000;

/// Parallel arrays over the nodes. Node 0 is the root, and a leaf has a negative `left`.
pub struct Tree<'a> {
    pub feature: Cow<'a, [i32]>,
    /// A row goes left if `x <= threshold`.
    pub threshold: Cow<'a, [f64]>,
    pub left: Cow<'a, [i32]>,
    pub right: Cow<'a, [i32]>,
    pub missing_left: Cow<'a, [u8]>,
    /// `[node][Source::leaf_width]`
    pub values: Cow<'a, [f64]>,
    /// Nodes that instead send these categories left, and others right.
    pub categories: HashMap<usize, Vec<f64>>,
    /// The score that a tree with one value in each leaf adds to.
    pub output: usize,
}

pub struct Source<'a> {
    pub trees: Vec<Tree<'a>>,
    /// Where each score starts.
    pub base: Vec<f64>,
    /// 1, or one value for each score.
    pub leaf_width: usize,
    /// What the sums are divided by.
    pub divisor: f64,
    /// Whether X is cast to float32.
    pub float32_input: bool,
    /// Whether leaves are summed in float32.
    pub float32_sums: bool,
    /// Whether leaves hold probabilities. Early exit relies on their being at most 1.
    pub probabilities: bool,
    /// Whether an entry that a sparse row lacks is missing, rather than zero.
    pub absent_is_missing: bool,
    /// Whether its rows will most likely be sparse.
    pub sparse: bool,
    /// For these features, a category that is not listed is missing.
    pub known_categories: HashMap<usize, Vec<f64>>,
    /// For these features, a value of at most this size is missing.
    pub missing_within: HashMap<usize, f64>,
}

/// A tree's nodes that a row can reach. Only a tree that passed validation has one.
pub struct Outline {
    /// Breadth first, so that siblings are neighbours.
    order: Vec<u32>,
    depth: usize,
    pub mean_leaf_depth: f64,
}

impl Outline {
    pub fn order(&self) -> &[u32] {
        &self.order
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn leaves(&self) -> usize {
        self.order.len().div_ceil(2)
    }
}

/// A list of `{at, values}` as a map.
fn by_position(data: &Data, name: &str) -> Result<HashMap<usize, Vec<f64>>> {
    let entry =
        |entry: &Data| Ok((entry.count("at", u32::MAX as usize)?, entry.array("values")?.into_owned()));
    data.list(name)?.iter().map(entry).collect()
}

impl<'a> Source<'a> {
    pub fn read(data: &Data<'a>, workers: Workers) -> Result<Self> {
        let tree = |tree: &Data<'a>| {
            Ok(Tree {
                feature: tree.array("feature")?,
                threshold: tree.array("threshold")?,
                left: tree.array("left")?,
                right: tree.array("right")?,
                missing_left: tree.array("missing_left")?,
                values: tree.array("values")?,
                categories: by_position(tree, "categories")?,
                output: tree.count("output", MAX_CLASSES)?,
            })
        };
        let near_zero = by_position(data, "missing_within")?;
        Ok(Self {
            trees: workers.map(data.list("trees")?.iter(), tree)?,
            base: data.array("base")?.into_owned(),
            leaf_width: data.count("leaf_width", MAX_CLASSES)?,
            divisor: data.number_or("divisor", 1.0)?,
            float32_input: data.flag("float32_input")?,
            float32_sums: data.flag("float32_sums")?,
            probabilities: data.flag("probabilities")?,
            absent_is_missing: data.flag("absent_is_missing")?,
            sparse: data.flag("sparse")?,
            known_categories: by_position(data, "known_categories")?,
            missing_within: near_zero.into_iter().map(|(at, size)| (at, size.iter().sum())).collect(),
        })
    }

    /// Checks every index, and that each tree is one: no node is reached twice.
    pub fn outlines(&self, features: usize, workers: Workers) -> Result<Vec<Outline>> {
        let outputs = self.base.len();
        ensure!(outputs > 0 && [1, outputs].contains(&self.leaf_width), "leaves of the wrong width");
        ensure!(self.known_categories.keys().all(|&feature| feature < features), "categories of no feature");
        ensure!(self.divisor > 0.0, "a divisor that is not positive");
        ensure!(
            self.known_categories.values().flatten().all(|x| x.is_finite()),
            "a category that is not finite"
        );
        let outline = |tree: &Tree| {
            let len = tree.left.len();
            let lens = [tree.feature.len(), tree.threshold.len(), tree.right.len(), tree.missing_left.len()];
            ensure!(
                len > 0 && lens == [len; 4] && tree.values.len() == len * self.leaf_width,
                "node arrays of unequal length"
            );
            ensure!(len < 2 * MAX_LEAVES, "a tree past the limit of {MAX_LEAVES} leaves");
            ensure!(tree.output < outputs / self.leaf_width, "a tree for a score that does not exist");
            ensure!(
                tree.categories.values().flatten().all(|x| x.is_finite()),
                "a category that is not finite"
            );
            ensure!(
                !self.probabilities || !any_outside(&tree.values, 1.0, false),
                "a leaf that is no probability"
            );
            tree.outline(features)
        };
        workers.map(self.trees.iter(), outline)
    }
}

impl Tree<'_> {
    pub fn is_leaf(&self, node: usize) -> bool {
        self.left[node] < 0
    }

    fn outline(&self, features: usize) -> Result<Outline> {
        let len = self.left.len();
        // There is room for the children of a last node. Whether a node is a leaf is too hard to foresee for a branch.
        let (mut order, mut parents) = (vec![0; len + 2], vec![0u32; len + 1]);
        let (mut found, mut done, mut depth, mut depths, mut splits_on) = (1, 0, 0, 0, 0);
        loop {
            let level = std::mem::replace(&mut done, found)..found;
            for at in level {
                let (node, leaf) = (order[at] as usize, self.is_leaf(order[at] as usize));
                let children = [self.left[node], self.right[node]]
                    .map(|child| select_unpredictable(leaf, 0, child as u32));
                ensure!(
                    children.iter().all(|&child| (child as usize) < len) && found <= len,
                    "a child that is out of range, or has two parents"
                );
                children
                    .iter()
                    .for_each(|&child| parents[select_unpredictable(leaf, len, child as usize)] += 1);
                order[found..found + 2].copy_from_slice(&children);
                found += 2 * usize::from(!leaf);
                depths += depth * usize::from(leaf);
                splits_on = splits_on.max(select_unpredictable(leaf, 0, self.feature[node] as u32));
                ensure!(
                    !(self.threshold[node].is_nan() & !leaf) || self.categories.contains_key(&node),
                    "a NaN threshold"
                );
            }
            if done == found {
                break;
            }
            depth += 1;
        }
        ensure!(
            parents[0] == 0 && parents[..len].iter().all(|&count| count < 2),
            "a child that is out of range, or has two parents"
        );
        ensure!((splits_on as usize) < features, "a split on a feature that does not exist");
        order.truncate(found);
        Ok(Outline { mean_leaf_depth: depths as f64 / found.div_ceil(2) as f64, order, depth })
    }
}
