//! Deep trees: many walks in step, without branches, so that their cache misses overlap.
//!
//! The loops read without bounds checks. They rely on what `Nodes::new` establishes: every `left`, and
//! for a split `left + 1`, is a node of the same tree, and every `key` is the start of a column in a tile.
//! And on `Keys`, the only maker of a `Block`, which writes no key above `MISSING`, so that no walk goes right at a leaf.

use std::hint::select_unpredictable;

use super::keys::{Block, Keys, MISSING, Test};
use super::source::{Outline, Tree};
use crate::error::Result;
use crate::pool::Workers;
use crate::program::tiles::TILE;

/// Trees that one row walks together.
const TREES: usize = 64;
/// Rows that walk one tree together.
const ROWS: usize = 16;
/// Walks that go together when each has its own row, and needs a second register.
const WALKS: usize = 8;
/// Steps between two siftings of the rows that have not reached a leaf.
const ROUND: usize = 4;

pub trait Index: Copy + Send + Sync + Into<u32> + TryFrom<usize, Error: std::fmt::Debug> {}
impl Index for u16 {}
impl Index for u32 {}

/// A leaf is its own left child, and has the threshold `MISSING + number`, which no key is above.
#[derive(Clone, Copy)]
struct Node<I> {
    /// For a categorical split, where its set starts.
    threshold: u32,
    key: I,
    left: I,
}

#[derive(Clone, Copy)]
struct Root {
    start: usize,
    depth: usize,
    /// The steps that all rows take before the first sifting.
    common_steps: usize,
    /// The same when trees walk together, and sifting costs less.
    typical_steps: usize,
}

pub struct Nodes<I> {
    /// For blocks without missing values, which need only half of the keys in cache; and for any block.
    nodes: [Vec<Node<I>>; 2],
    roots: Vec<Root>,
    sets: Vec<u32>,
    /// The positions of categorical keys in a tile.
    categorical: std::ops::Range<usize>,
    tile_len: usize,
}

impl<I: Index> Nodes<I> {
    /// `I` must hold any node's position in its tree, and any key's in its tile.
    pub fn new(trees: &[(&Tree, &Outline, &[Test], &[u32])], keys: &Keys, workers: Workers) -> Result<Self> {
        let index = |value: usize| I::try_from(value).expect("the index type is wide enough");
        let count = trees.iter().map(|own| own.1.order().len()).sum();
        let mut nodes =
            [(); 2].map(|()| vec![Node { threshold: MISSING, key: index(0), left: index(0) }; count]);
        let (mut roots, mut tasks, [mut plain, mut general]) =
            (Vec::new(), Vec::new(), nodes.each_mut().map(|all| &mut all[..]));
        for own in trees {
            let (outline, typical) = (own.1, own.1.mean_leaf_depth.round() as usize);
            roots.push(Root {
                start: count - plain.len(),
                depth: outline.depth(),
                common_steps: if outline.depth() <= typical + ROUND {
                    outline.depth()
                } else {
                    typical.min(24)
                },
                typical_steps: outline.depth().min(typical + 1).min(24),
            });
            tasks.push((
                own,
                [&mut plain, &mut general]
                    .map(|rest| rest.split_off_mut(..outline.order().len()).unwrap_or_default()),
            ));
        }
        workers.map(tasks.into_iter(), |(&(tree, outline, tests, leaf_numbers), [plain, general])| {
            let mut child = 1;
            for (at, node) in outline.order().iter().map(|&node| node as usize).enumerate() {
                let (threshold, column, low) = match tests[node] {
                    Test::Above { column, threshold, missing_left } => {
                        (threshold, column as usize, missing_left)
                    }
                    Test::Among { column, set } => (set * keys.set_words() as u32, column as usize, false),
                };
                let leaf = tree.is_leaf(node);
                let (threshold, left) =
                    select_unpredictable(leaf, (MISSING + leaf_numbers[node], at), (threshold, child));
                child += 2 * usize::from(!leaf);
                plain[at] = Node { threshold, key: index(column * TILE), left: index(left) };
                general[at] =
                    Node { key: index((column + usize::from(low) * keys.columns()) * TILE), ..plain[at] };
            }
            Ok(())
        })?;
        let sets = keys.set(0).to_vec();
        let categorical = keys.numeric_columns() * TILE..keys.columns() * TILE;
        Ok(Self { nodes, roots, sets, categorical, tile_len: 2 * keys.columns() * TILE })
    }

    /// # Safety
    /// `at` is a node of the tree that starts at `root`, and `row` points to a row's first key in a whole tile;
    /// or, if `PACKED`, to all of a row's keys side by side.
    #[inline(always)]
    unsafe fn step<const SETS: bool, const PACKED: bool>(
        &self,
        root: *const Node<I>,
        at: u32,
        row: *const u32,
    ) -> u32 {
        debug_assert!(
            self.nodes.iter().any(|all| all.as_ptr_range().contains(&root.wrapping_add(at as usize)))
        );
        // SAFETY: by the caller's promise and the module's invariant.
        let node = unsafe { &*root.add(at as usize) };
        let position = node.key.into() as usize;
        debug_assert!(position + TILE <= self.tile_len);
        // SAFETY: as above.
        let key = unsafe { *row.add(if PACKED { position / TILE } else { position }) };
        debug_assert!(key <= MISSING);
        let mut right = key > node.threshold;
        if SETS {
            let among = self.categorical.contains(&position) & (node.threshold < MISSING);
            let word = select_unpredictable(among, node.threshold as usize + key as usize / 32, 0);
            right = select_unpredictable(among, self.sets[word] >> (key % 32) & 1 == 1, right);
        }
        node.left.into() + u32::from(right)
    }

    /// The block's keys, once it is certain that they are whole tiles for `rows` rows.
    fn checked<'a>(&self, block: Block<'a>, rows: usize) -> &'a [u32] {
        &block.keys().as_flattened()[..rows.div_ceil(TILE) * self.tile_len]
    }

    fn row_start(&self, row: usize) -> usize {
        row / TILE * self.tile_len + row % TILE
    }

    /// The leaf that each row reaches in one tree. `leaves` is whole tiles long, and `open` longer by `ROWS`.
    pub fn walk_rows(&self, tree: usize, block: Block, leaves: &mut [u32], open: &mut [[u32; 2]]) {
        if !self.sets.is_empty() {
            self.rows::<true>(tree, block, leaves, open)
        } else {
            self.rows::<false>(tree, block, leaves, open)
        }
    }

    #[inline(never)]
    fn rows<const SETS: bool>(&self, tree: usize, block: Block, leaves: &mut [u32], open: &mut [[u32; 2]]) {
        let (keys, Root { start, depth, common_steps, .. }) =
            (self.checked(block, leaves.len()), self.roots[tree]);
        let nodes = &self.nodes[usize::from(block.missing())][start..];
        let mut count = 0;
        for (group, leaves) in leaves.as_chunks_mut::<ROWS>().0.iter_mut().enumerate() {
            let (first, mut at) = (keys[self.row_start(group * ROWS)..].as_ptr(), [0; ROWS]);
            for _ in 0..common_steps {
                for (lane, at) in at.iter_mut().enumerate() {
                    // SAFETY: `at` starts at the root and is only stepped; a group lies within one tile.
                    *at = unsafe { self.step::<SETS, false>(nodes.as_ptr(), *at, first.add(lane)) };
                }
            }
            for (lane, (leaf, &at)) in leaves.iter_mut().zip(&at).enumerate() {
                let threshold = nodes[at as usize].threshold;
                *leaf = threshold.wrapping_sub(MISSING);
                if common_steps < depth {
                    open[count] = [(group * ROWS + lane) as u32, at];
                    count += usize::from(threshold < MISSING);
                }
            }
        }
        while count > 0 {
            // The last group is filled up with copies of a real walk.
            let (walks, filler) = (count, open[0]);
            open[walks..walks + WALKS].fill(filler);
            count = 0;
            for first in (0..walks).step_by(WALKS) {
                let group: [[u32; 2]; WALKS] = std::array::from_fn(|lane| open[first + lane]);
                let rows = group.map(|[row, _]| keys[self.row_start(row as usize)..].as_ptr());
                let mut at = group.map(|[_, at]| at);
                for _ in 0..ROUND {
                    for lane in 0..WALKS {
                        // SAFETY: `open` holds only this call's rows, each with a node that it stepped to.
                        at[lane] = unsafe { self.step::<SETS, false>(nodes.as_ptr(), at[lane], rows[lane]) };
                    }
                }
                for (&[row, _], &at) in group.iter().zip(&at).take(walks - first) {
                    let threshold = nodes[at as usize].threshold;
                    leaves[row as usize] = threshold.wrapping_sub(MISSING);
                    open[count] = [row, at];
                    count += usize::from(threshold < MISSING);
                }
            }
        }
    }

    /// The leaf that one row reaches in each tree. Without a `row`, the block is one sparse row's keys.
    pub fn walk_trees(&self, row: Option<usize>, block: Block, leaves: &mut [u32]) {
        match row {
            None => self.trees::<false, true>(0, block, leaves),
            Some(row) if !self.sets.is_empty() => self.trees::<true, false>(row, block, leaves),
            Some(row) => self.trees::<false, false>(row, block, leaves),
        }
    }

    #[inline(never)]
    fn trees<const SETS: bool, const PACKED: bool>(&self, row: usize, block: Block, leaves: &mut [u32]) {
        let keys = match PACKED {
            true => block.keys().as_flattened()[..self.tile_len / TILE].as_ptr(),
            false => self.checked(block, row + 1)[self.row_start(row)..].as_ptr(),
        };
        let nodes = &self.nodes[usize::from(block.missing())];
        for (roots, leaves) in self.roots.chunks(TREES).zip(leaves.chunks_mut(TREES)) {
            // Each open walk is its tree's first node, its own node, and its place in `leaves`.
            let (mut open, mut count, mut steps) = ([(0, 0, 0); TREES], roots.len(), 0);
            for (place, (walk, root)) in open.iter_mut().zip(roots).enumerate() {
                (*walk, steps) = ((root.start, 0, place as u32), steps + root.typical_steps);
            }
            steps = steps.div_ceil(count);
            while count > 0 {
                // Each turn of the inner loop is independent of the others, so the processor overlaps them.
                for _ in 0..steps {
                    for (start, at, _) in &mut open[..count] {
                        // SAFETY: `at` starts at the root and is only stepped; the row's keys are filled.
                        *at = unsafe { self.step::<SETS, PACKED>(nodes.as_ptr().add(*start), *at, keys) };
                    }
                }
                for walk in 0..std::mem::take(&mut count) {
                    let (start, at, place) = open[walk];
                    let threshold = nodes[start + at as usize].threshold;
                    (leaves[place as usize], open[count]) = (threshold.wrapping_sub(MISSING), open[walk]);
                    count += usize::from(threshold < MISSING);
                }
                steps = ROUND;
            }
        }
    }
}
