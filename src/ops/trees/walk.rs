//! Deep trees: many walks in step, without branches, so that their cache misses overlap.
//!
//! The loops read without bounds checks. They rely on what `write` establishes: every `left`, and
//! for a split `left + 1`, is a node of the same tree, and every `key` is the start of a column in a tile.
//! And on `Keys`, the only maker of a `Block`, which writes no key above `MISSING`, so that no walk goes right at a leaf.

use std::hint::select_unpredictable;

use bytemuck::Zeroable;

use super::keys::{Block, Keys, MISSING, Test, Tests};
use super::leaves::Leaves;
use super::tree::Tree;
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

pub trait Index: Copy + Zeroable + Send + Sync + Into<u32> + TryFrom<usize, Error: std::fmt::Debug> {}
impl Index for u16 {}
impl Index for u32 {}

/// A leaf is its own left child, and has the threshold `MISSING + number`, which no key is above.
#[derive(Clone, Copy, Zeroable)]
pub struct Node<I> {
    /// For a categorical split, where its set starts.
    threshold: u32,
    key: I,
    left: I,
}

impl<I: Index> Node<I> {
    pub fn is_leaf(&self) -> bool {
        self.threshold >= MISSING
    }

    pub fn column(&self) -> usize {
        self.key.into() as usize / TILE
    }

    pub fn threshold_or_number(&self) -> u32 {
        self.threshold.min(self.threshold.wrapping_sub(MISSING))
    }
}

/// One tree's nodes, breadth first.
#[derive(Clone, Copy)]
pub enum Steps<'a> {
    Short(&'a [Node<u16>]),
    Long(&'a [Node<u32>]),
}

/// The room for one tree's nodes, in both forms.
enum Blank<'a> {
    Short([&'a mut [Node<u16>]; 2]),
    Long([&'a mut [Node<u32>]; 2]),
}

/// The nodes of all trees, with the narrower index if that holds any node's position in its tree, and any key's in
/// its tile.
pub enum Walks {
    Short(Nodes<u16>),
    Long(Nodes<u32>),
}

impl Blank<'_> {
    fn write(&mut self, tree: &Tree, tests: &[Test], leaf_numbers: &[u32], keys: &Keys) {
        match self {
            Self::Short(nodes) => write(nodes, tree, tests, leaf_numbers, keys),
            Self::Long(nodes) => write(nodes, tree, tests, leaf_numbers, keys),
        }
    }

    /// As they are for blocks without missing values.
    fn steps(&self) -> Steps<'_> {
        match self {
            Self::Short([plain, _]) => Steps::Short(plain),
            Self::Long([plain, _]) => Steps::Long(plain),
        }
    }
}

impl Walks {
    /// Writes every tree's nodes, a tree to a task, with the leaves that `number` gives it.
    /// Also returns, for each tree, what `number` gave and what `derive` made of its nodes.
    #[allow(clippy::type_complexity)]
    pub fn new<A: Send, B: Send>(
        trees: &[Tree],
        (keys, tests): (&Keys, &Tests),
        workers: Workers,
        number: impl Fn(&Tree, &[Test]) -> Result<(Leaves, A)> + Sync,
        derive: impl Fn(Steps) -> B + Sync,
    ) -> Result<(Self, Vec<(Leaves, A, B)>)> {
        let mut walks =
            match trees.iter().map(Tree::nodes).fold(2 * keys.columns() * TILE, usize::max) <= 1 << 16 {
                true => Self::Short(Nodes::new(trees, keys)),
                false => Self::Long(Nodes::new(trees, keys)),
            };
        let built =
            workers.map(trees.iter().enumerate().zip(walks.blanks()), |((at, tree), mut blank)| {
                let tests = keys.tests(tree, at, tests);
                let (leaves, more) = number(tree, &tests)?;
                blank.write(tree, &tests, &leaves.numbers, keys);
                Ok((leaves, more, derive(blank.steps())))
            })?;
        Ok((walks, built))
    }

    fn blanks(&mut self) -> Vec<Blank<'_>> {
        match self {
            Self::Short(nodes) => nodes.blanks().map(Blank::Short).collect(),
            Self::Long(nodes) => nodes.blanks().map(Blank::Long).collect(),
        }
    }

    /// A tree's nodes as they are for blocks with missing values.
    pub fn steps(&self, tree: usize) -> Steps<'_> {
        match self {
            Self::Short(all) => Steps::Short(&all.nodes[1][all.roots[tree].span()]),
            Self::Long(all) => Steps::Long(&all.nodes[1][all.roots[tree].span()]),
        }
    }

    /// The leaf that each row reaches in one tree. `leaves` is whole tiles long, and `open` longer by `ROWS`.
    pub fn walk_rows(&self, tree: usize, block: Block, leaves: &mut [u32], open: &mut [[u32; 2]]) {
        match self {
            Self::Short(nodes) => nodes.walk_rows(tree, block, leaves, open),
            Self::Long(nodes) => nodes.walk_rows(tree, block, leaves, open),
        }
    }

    /// The leaf that one row reaches in each tree. Without a `row`, the block is one sparse row's keys.
    pub fn walk_trees(&self, row: Option<usize>, block: Block, leaves: &mut [u32]) {
        match self {
            Self::Short(nodes) => nodes.walk_trees(row, block, leaves),
            Self::Long(nodes) => nodes.walk_trees(row, block, leaves),
        }
    }
}

fn write<I: Index>(
    [plain, general]: &mut [&mut [Node<I>]; 2],
    tree: &Tree,
    tests: &[Test],
    leaf_numbers: &[u32],
    keys: &Keys,
) {
    assert!(
        tests.len() == tree.parents.len() && leaf_numbers.len() == tree.leaves.len(),
        "a node left blank"
    );
    let index = |value: usize| I::try_from(value).expect("the index type is wide enough");
    for (number, (parent, &test)) in tree.parents.iter().zip(tests).enumerate() {
        let (threshold, column, low) = match test {
            Test::Above { column, threshold, missing_left } => (threshold, column as usize, missing_left),
            Test::Among { column, set } => (set * keys.set_words() as u32, column as usize, false),
        };
        let node = Node { threshold, key: index(column * TILE), left: index(2 * number + 1) };
        plain[parent.at as usize] = node;
        general[parent.at as usize] =
            Node { key: index((column + usize::from(low) * keys.columns()) * TILE), ..node };
    }
    for (leaf, number) in tree.leaves.iter().zip(leaf_numbers) {
        let node = Node { threshold: MISSING + number, key: index(0), left: index(leaf.at as usize) };
        (plain[leaf.at as usize], general[leaf.at as usize]) = (node, node);
    }
}

#[derive(Clone, Copy)]
struct Root {
    start: usize,
    len: usize,
    depth: usize,
    /// The steps that all rows take before the first sifting.
    common_steps: usize,
    /// The same when trees walk together, and sifting costs less.
    typical_steps: usize,
}

impl Root {
    fn span(&self) -> std::ops::Range<usize> {
        self.start..self.start + self.len
    }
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
    fn new(trees: &[Tree], keys: &Keys) -> Self {
        let (mut roots, mut count) = (Vec::new(), 0);
        for tree in trees {
            let (depth, typical) = (tree.depth(), tree.mean_leaf_depth.round() as usize);
            roots.push(Root {
                start: count,
                len: tree.nodes(),
                depth,
                common_steps: if depth <= typical + ROUND { depth } else { typical.min(24) },
                typical_steps: depth.min(typical + 1).min(24),
            });
            count += tree.nodes();
        }
        Self {
            // The system supplies zeros only when they are written over, which all threads do.
            nodes: [(); 2].map(|()| bytemuck::zeroed_vec(count)),
            roots,
            sets: keys.set(0).to_vec(),
            categorical: keys.numeric_columns() * TILE..keys.columns() * TILE,
            tile_len: 2 * keys.columns() * TILE,
        }
    }

    fn blanks(&mut self) -> impl Iterator<Item = [&mut [Node<I>]; 2]> {
        let mut rests = self.nodes.each_mut().map(|all| &mut all[..]);
        self.roots
            .iter()
            .map(move |root| rests.each_mut().map(|rest| rest.split_off_mut(..root.len).unwrap_or_default()))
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

    fn walk_rows(&self, tree: usize, block: Block, leaves: &mut [u32], open: &mut [[u32; 2]]) {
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

    fn walk_trees(&self, row: Option<usize>, block: Block, leaves: &mut [u32]) {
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
