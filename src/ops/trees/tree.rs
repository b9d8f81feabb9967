//! One validated tree, breadth first. Only what a row can reach is kept.

use std::hint::select_unpredictable;
use std::ops::Range;

use ndarray::Axis;

use super::source::TreeNodes;
use crate::error::{Result, ensure};

/// Leaf numbers share 32 bits with float32 thresholds, in the space that NaN leaves free.
pub const MAX_LEAVES: usize = 8_000_000;

/// A node's position breadth first, and its number in the arrays that it came from.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub at: u32,
    pub node: u32,
}

#[derive(Clone, Copy)]
pub struct Split {
    pub threshold: f64,
    pub feature: u32,
    pub missing_left: bool,
    pub categorical: bool,
}

pub struct Tree<'a> {
    /// Split `n` has its children at the positions `2n + 1` and `2n + 2`.
    pub splits: Vec<Split>,
    pub parents: Vec<Place>,
    pub leaves: Vec<Place>,
    /// How many splits each level has. The last level, which has none, is left out.
    pub levels: Vec<usize>,
    /// For each categorical split: its number, and the categories that go left.
    pub categories: Vec<(usize, &'a [f64])>,
    values: &'a [f64],
    pub width: usize,
    pub output: usize,
    pub mean_leaf_depth: f64,
}

impl<'a> Tree<'a> {
    /// Checks every index, and that it is a tree: no node is reached twice.
    pub fn new(
        nodes: &'a TreeNodes,
        span: Range<usize>,
        output: usize,
        width: usize,
        features: usize,
    ) -> Result<Self> {
        let len = span.len();
        ensure!(len > 0, "a tree without nodes");
        ensure!(len < 2 * MAX_LEAVES, "a tree past the limit of {MAX_LEAVES} leaves");
        let [left, right, feature] = [&nodes.left, &nodes.right, &nodes.feature]
            .map(|array| array.slice_axis(Axis(0), span.clone().into()));
        // Records are read in their own order, in which the processor fetches them ahead.
        let child = |child: i64| (child as u64).min(len as u64) as u32;
        let children: Vec<[u32; 2]> = (0..len)
            .map(|node| {
                select_unpredictable(left[node] < 0, [u32::MAX; 2], [child(left[node]), child(right[node])])
            })
            .collect();
        let ([parents, leaves], levels, depths) = breadth_first(&children)?;

        let (threshold, missing_left) = (
            nodes.threshold.slice_axis(Axis(0), span.clone().into()),
            nodes.missing_left.slice_axis(Axis(0), span.clone().into()),
        );
        let split = |node: usize| Split {
            threshold: threshold[node],
            feature: (feature[node] as u64).min(features as u64) as u32,
            missing_left: missing_left[node] != 0,
            categorical: false,
        };
        let mut splits: Vec<Split> = parents.iter().map(|own| split(own.node as usize)).collect();
        let mut categories = Vec::new();
        if nodes.categories.range(span.clone()).next().is_some() {
            for (number, (split, own)) in splits.iter_mut().zip(&parents).enumerate() {
                if let Some(listed) = nodes.categories.get(&(span.start + own.node as usize)) {
                    (split.categorical, split.threshold) = (true, 0.0);
                    categories.push((number, &listed[..]));
                }
            }
        }
        for split in &splits {
            ensure!((split.feature as usize) < features, "a split on a feature that does not exist");
            ensure!(!split.threshold.is_nan(), "a NaN threshold");
        }
        Ok(Self {
            mean_leaf_depth: depths as f64 / leaves.len() as f64,
            values: &nodes.values[span.start * width..span.end * width],
            splits,
            parents,
            leaves,
            levels,
            categories,
            width,
            output,
        })
    }

    pub fn depth(&self) -> usize {
        self.levels.len()
    }

    pub fn nodes(&self) -> usize {
        2 * self.splits.len() + 1
    }

    #[inline(always)]
    pub fn values(&self, leaf: usize) -> &'a [f64] {
        &self.values[self.leaves[leaf].node as usize * self.width..][..self.width]
    }
}

/// The splits and the leaves, each level's number of splits, and the sum of the leaves' depths.
fn breadth_first(children: &[[u32; 2]]) -> Result<([Vec<Place>; 2], Vec<usize>, usize)> {
    const DAMAGED: &str = "a child that is out of range, or has two parents";
    let len = children.len();
    let (mut order, mut seen) = (vec![0; len + 2], vec![false; len]);
    let [mut parents, mut leaves] = [(); 2].map(|()| vec![Place::default(); len / 2 + 2]);
    let (mut levels, mut done, mut splits, mut depths) = (Vec::new(), 0, 0, 0);
    loop {
        let (level, before) = (done..2 * splits + 1, splits);
        // Whether a node is a leaf is too hard to foresee for a branch, so it is written as both.
        for at in level.clone() {
            let node = order[at] as usize;
            ensure!(node < len && !seen[node] && 2 * splits < len, "{DAMAGED}");
            seen[node] = true;
            let place = Place { at: at as u32, node: node as u32 };
            (parents[splits], leaves[at - splits]) = (place, place);
            order[2 * splits + 1..][..2].copy_from_slice(&children[node]);
            splits += usize::from(children[node][0] != u32::MAX);
        }
        depths += levels.len() * (level.len() - (splits - before));
        if splits == before {
            parents.truncate(splits);
            leaves.truncate(splits + 1);
            return Ok(([parents, leaves], levels, depths));
        }
        levels.push(splits - before);
        done = level.end;
    }
}
