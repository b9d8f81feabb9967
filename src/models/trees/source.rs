//! The one description of trees that every importer produces, and its validation.

use std::collections::HashMap;

use crate::error::{Result, ensure};

/// Leaf numbers share 32 bits with float32 thresholds, in the space that NaN leaves free.
pub const MAX_LEAVES: usize = 8_000_000;

/// Parallel arrays over the nodes. Node 0 is the root, and a leaf has a negative `left`.
pub struct Tree<'a> {
    pub feature: &'a [i64],
    /// A row goes left if `x <= threshold`.
    pub threshold: &'a [f64],
    pub left: &'a [i64],
    pub right: &'a [i64],
    pub missing_left: &'a [u8],
    /// `[node][Source::leaf_width]`
    pub values: &'a [f64],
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
    /// For these features, a category that is not listed is missing.
    pub known_categories: HashMap<usize, Vec<f64>>,
    /// For these features, a value of at most this size is missing.
    pub missing_within: HashMap<usize, f64>,
}

/// A tree's nodes that a row can reach.
pub struct Shape {
    /// Breadth first, so that siblings are neighbours.
    pub order: Vec<usize>,
    pub depth: usize,
    pub mean_leaf_depth: f64,
}

impl Shape {
    pub fn leaves(&self) -> usize {
        self.order.len().div_ceil(2)
    }
}

impl Source<'_> {
    /// Checks every index, and that each tree is one: no node is reached twice.
    pub fn shapes(&self, features: usize) -> Result<Vec<Shape>> {
        let outputs = self.base.len();
        ensure!(outputs > 0 && [1, outputs].contains(&self.leaf_width), "leaves of the wrong width");
        ensure!(self.known_categories.keys().all(|&feature| feature < features), "categories of no feature");
        ensure!(self.divisor > 0.0, "a divisor that is not positive");
        ensure!(
            self.known_categories.values().flatten().all(|x| x.is_finite()),
            "a category that is not finite"
        );
        let shape = |tree: &Tree| {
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
            tree.shape(features)
        };
        self.trees.iter().map(shape).collect()
    }
}

impl Tree<'_> {
    pub fn is_leaf(&self, node: usize) -> bool {
        self.left[node] < 0
    }

    fn shape(&self, features: usize) -> Result<Shape> {
        let mut reached = vec![false; self.left.len()];
        reached[0] = true;
        let (mut order, mut done, mut depth, mut depths) = (vec![0], 0, 0, 0);
        loop {
            let level = done..order.len();
            done = level.end;
            for at in level {
                let node = order[at];
                if self.is_leaf(node) {
                    depths += depth;
                    continue;
                }
                ensure!((self.feature[node] as usize) < features, "a split on a feature that does not exist");
                ensure!(
                    !self.threshold[node].is_nan() || self.categories.contains_key(&node),
                    "a NaN threshold"
                );
                for child in [self.left[node] as usize, self.right[node] as usize] {
                    ensure!(
                        reached.get(child) == Some(&false),
                        "a child that is out of range, or has two parents"
                    );
                    reached[child] = true;
                    order.push(child);
                }
            }
            if done == order.len() {
                return Ok(Shape { mean_leaf_depth: depths as f64 / done.div_ceil(2) as f64, order, depth });
            }
            depth += 1;
        }
    }
}
