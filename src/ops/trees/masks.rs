//! Trees that are not too large: every split is tested on a chunk of rows at once, with a bit for each row.
//!
//! A split is the boundary between two leaves that are neighbours from left to right. A row that reaches it
//! ends past that boundary if it goes right. Any other row ends before the split's first leaf or after its
//! last, and so is on the same side of all three boundaries. So the rows past a split are one blend of those
//! past the two boundaries around it, which belong to its ancestors.
//!
//! One bit of a leaf's number changes at certain boundaries, so it is the exclusive or of their rows.

use fearless_simd::{prelude::*, u64x8};
use fearless_simd_macros::simd;

use super::keys::Test;
use super::source::{Outline, Tree};
use super::table::{Directory, Table};

/// Boundaries and leaf numbers have 16 bits.
pub const MAX_LEAVES: usize = 1 << 14;
/// Rows scored together.
pub const CHUNK: usize = 512;

pub type Rows = [u64; CHUNK / 64];

/// The boundaries before the first leaf and after the last. Those of the splits follow.
const FIRST: u16 = 0;
const LAST: u16 = 1;

#[derive(Clone, Copy)]
struct Split {
    /// Its bit in the directory.
    place: u32,
    around: [u16; 2],
}

/// One tree.
pub struct Masks {
    /// Each comes after its ancestors.
    splits: Vec<Split>,
    /// For each bit of a leaf's number, the boundaries at which it changes.
    changes: Vec<Vec<u16>>,
}

/// The tests of a perfect tree's levels, if each level has only one.
pub fn levels(outline: &Outline, tests: &[Test]) -> Option<Vec<Test>> {
    let perfect = outline.depth() < 16 && outline.leaves() == 1 << outline.depth();
    let level = |depth: usize| {
        let nodes = &outline.order()[(1 << depth) - 1..(2 << depth) - 1];
        let first = tests[nodes[0] as usize];
        nodes.iter().all(|&node| tests[node as usize] == first).then_some(first)
    };
    perfect.then(|| (0..outline.depth()).map(level).collect())?
}

impl Masks {
    /// For a tree with these `levels`, whose leaves are numbered from left to right.
    pub fn of_levels(levels: &[Test], directory: &Directory) -> Self {
        let splits =
            levels.iter().rev().map(|&test| Split { place: directory.place(test), around: [FIRST, LAST] });
        Self {
            splits: splits.collect(),
            changes: (LAST + 1..).take(levels.len()).map(|own| vec![own]).collect(),
        }
    }

    /// For a validated tree of at most `MAX_LEAVES` leaves. `number` is called with its leaves from left to
    /// right, and must give the first one 0.
    pub fn new(
        tree: &Tree,
        outline: &Outline,
        tests: &[Test],
        directory: &Directory,
        mut number: impl FnMut(usize) -> u32,
    ) -> Self {
        // Breadth first, a split is seldom read just after it is written. Split `n` has the children `2n + 1` and `2n + 2`.
        let (order, count) = (outline.order(), outline.leaves() - 1);
        let (mut parents, mut found) = (vec![0; count + 1], 0);
        for (at, &node) in order.iter().enumerate() {
            parents[found] = at;
            found += usize::from(!tree.is_leaf(node as usize));
        }
        // For each node: its leaves, the position of the first, and the boundaries around them.
        let (mut sizes, mut firsts, mut arounds) =
            (vec![1; order.len()], vec![0; order.len()], vec![[FIRST, LAST]; order.len()]);
        for split in (0..count).rev() {
            sizes[parents[split]] = sizes[2 * split + 1] + sizes[2 * split + 2];
        }
        let mut splits = Vec::with_capacity(count);
        for (split, &at) in parents[..count].iter().enumerate() {
            let (own, around, left) = (LAST + 1 + split as u16, arounds[at], 2 * split + 1);
            splits.push(Split { place: directory.place(tests[order[at] as usize]), around });
            (firsts[left], firsts[left + 1]) = (firsts[at], firsts[at] + sizes[left]);
            (arounds[left], arounds[left + 1]) = ([around[0], own], [own, around[1]]);
        }
        // Of the nodes that start at a position, the deepest is a leaf.
        let mut leaves = vec![0; count + 1];
        firsts.iter().enumerate().for_each(|(at, &first): (_, &u32)| leaves[first as usize] = at);
        let (mut changes, mut before) = (Vec::<Vec<u16>>::new(), 0);
        for at in leaves {
            let own = number(order[at] as usize);
            let mut changed = own ^ std::mem::replace(&mut before, own);
            while changed != 0 {
                let bit = changed.trailing_zeros() as usize;
                changes.resize_with(changes.len().max(bit + 1), Vec::new);
                changes[bit].push(arounds[at][0]);
                changed &= changed - 1;
            }
        }
        Self { splits, changes }
    }

    /// A power of two above every leaf's number.
    pub fn numbers(&self) -> usize {
        1 << self.changes.len()
    }

    /// Roughly the cycles that a chunk takes.
    pub fn cost(&self) -> f64 {
        cost(self.splits.len())
    }

    /// The leaf that each of a chunk's rows reaches. `past` has room for all its boundaries.
    #[simd]
    pub fn leaves<S: Simd>(&self, simd: S, table: Table, past: &mut [Rows], out: &mut [u16; CHUNK]) {
        let past = &mut past[..self.splits.len() + 2];
        (past[FIRST as usize], past[LAST as usize]) = ([u64::MAX; CHUNK / 64], [0; CHUNK / 64]);
        for (own, split) in (LAST as usize + 1..).zip(&self.splits) {
            let right = u64x8::from_slice(simd, table.right(split.place));
            // SAFETY: a split's `around` and `own` are boundaries of this tree, and `past` has them all.
            unsafe {
                let first = u64x8::from_slice(simd, past.get_unchecked(split.around[0] as usize));
                let last = u64x8::from_slice(simd, past.get_unchecked(split.around[1] as usize));
                (last | (first & right)).store_slice(past.get_unchecked_mut(own));
            }
        }
        let mut bytes = [[0u8; CHUNK]; 2];
        for (changes, bytes) in self.changes.chunks(8).zip(&mut bytes) {
            let mut planes = [[0; CHUNK / 64]; 8];
            for (changes, plane) in changes.iter().zip(&mut planes) {
                let (pairs, rest) = changes.as_chunks::<2>();
                let mut bits = u64x8::from_slice(simd, &past[rest.first().map_or(LAST, |&own| own) as usize]);
                for &[one, other] in pairs {
                    bits ^= u64x8::from_slice(simd, &past[one as usize])
                        ^ u64x8::from_slice(simd, &past[other as usize]);
                }
                bits.store_slice(plane);
            }
            for first in (0..CHUNK).step_by(S::u8s::LEN) {
                let mut numbers = S::u8s::splat(simd, 0);
                for plane in planes[..changes.len()].iter().rev() {
                    let doubled = numbers + numbers;
                    numbers = S::mask8s::from_bitmask(simd, plane[first / 64] >> (first % 64))
                        .select(doubled + 1, doubled);
                }
                numbers.store_slice(&mut bytes[first..][..S::u8s::LEN]);
            }
        }
        for (out, (&low, &high)) in out.iter_mut().zip(bytes[0].iter().zip(&bytes[1])) {
            *out = u16::from(low) | u16::from(high) << 8;
        }
    }
}

/// Roughly the cycles that a chunk takes in a tree of so many splits.
pub fn cost(splits: usize) -> f64 {
    10.0 * splits as f64 + 200.0
}
