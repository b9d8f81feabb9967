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
use super::table::{Directory, Table};
use super::tree::{Place, Tree};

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
    /// For one bit of a leaf's number after another, the boundaries at which it changes.
    changes: Vec<u16>,
    /// How many of those each bit has, and how many bits there are.
    counts: [u16; 16],
    bits: usize,
}

/// The tests of a perfect tree's levels, if each level has only one.
pub fn level_tests(tree: &Tree, tests: &[Test]) -> Option<Vec<Test>> {
    let perfect = tree.depth() < 16 && tree.leaves.len() == 1 << tree.depth();
    let level = |depth: usize| {
        let own = &tests[(1 << depth) - 1..(2 << depth) - 1];
        own.iter().all(|&test| test == own[0]).then_some(own[0])
    };
    perfect.then(|| (0..tree.depth()).map(level).collect())?
}

impl Masks {
    /// For a tree whose `levels` have one test each, and whose leaves are numbered from left to right.
    pub fn symmetric(levels: &[Test], directory: &Directory) -> Self {
        let splits =
            levels.iter().rev().map(|&test| Split { place: directory.place(test), around: [FIRST, LAST] });
        Self {
            splits: splits.collect(),
            changes: (LAST + 1..).take(levels.len()).collect(),
            counts: [1; 16],
            bits: levels.len(),
        }
    }

    /// For a validated tree of at most `MAX_LEAVES` leaves. `number` is called with its leaves from left to
    /// right, and must give the first one 0.
    pub fn new(
        tree: &Tree,
        tests: &[Test],
        directory: &Directory,
        mut number: impl FnMut(usize) -> u32,
    ) -> Self {
        // Breadth first, a split is seldom read just after it is written.
        let (nodes, count) = (tree.nodes(), tree.splits.len());
        // For each node: its leaves, the position of the first, and the boundaries around them.
        let (mut sizes, mut firsts, mut arounds) =
            (vec![1u16; nodes], vec![0; nodes], vec![[FIRST, LAST]; nodes]);
        for (split, parent) in tree.parents.iter().enumerate().rev() {
            sizes[parent.at as usize] = sizes[2 * split + 1] + sizes[2 * split + 2];
        }
        let split = |(split, (parent, &test)): (usize, (&Place, &Test))| {
            let (own, at, left) = (LAST + 1 + split as u16, parent.at as usize, 2 * split + 1);
            let around = arounds[at];
            (firsts[left], firsts[left + 1]) = (firsts[at], firsts[at] + sizes[left]);
            (arounds[left], arounds[left + 1]) = ([around[0], own], [own, around[1]]);
            Split { place: directory.place(test), around }
        };
        let splits = tree.parents.iter().zip(tests).enumerate().map(split).collect();
        let mut leaves = vec![(0, FIRST); count + 1];
        for (leaf, own) in (0u16..).zip(&tree.leaves) {
            leaves[firsts[own.at as usize] as usize] = (leaf, arounds[own.at as usize][0]);
        }
        // Each leaf gives way to the bits in which its number differs from the last.
        let (mut before, mut any) = (0, 0);
        for (leaf, _) in &mut leaves {
            let own = number((*leaf).into()) as u16;
            *leaf = own ^ std::mem::replace(&mut before, own);
            any |= *leaf;
        }
        let (mut counts, bits, mut end) = ([0; 16], (u16::BITS - any.leading_zeros()) as usize, 0);
        let mut changes = vec![0; leaves.iter().map(|own| own.0.count_ones() as usize).sum::<usize>() + 1];
        for (bit, count) in counts[..bits].iter_mut().enumerate() {
            let start = end;
            for &(changed, boundary) in &leaves {
                changes[end] = boundary;
                end += usize::from(changed >> bit & 1);
            }
            *count = (end - start) as u16;
        }
        Self { splits, changes, counts, bits }
    }

    /// Roughly the cycles that a row of a full chunk takes.
    pub fn row_cost(&self) -> f64 {
        self.cost() / CHUNK as f64 + 1.0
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
        let (mut planes, mut all) = ([[0; CHUNK / 64]; 16], &self.changes[..]);
        for (&count, plane) in self.counts[..self.bits].iter().zip(&mut planes) {
            let (pairs, rest) = all.split_off(..count as usize).unwrap_or_default().as_chunks::<2>();
            let mut bits = u64x8::from_slice(simd, &past[rest.first().map_or(LAST, |&own| own) as usize]);
            for &[one, other] in pairs {
                bits ^= u64x8::from_slice(simd, &past[one as usize])
                    ^ u64x8::from_slice(simd, &past[other as usize]);
            }
            bits.store_slice(plane);
        }
        let low = bytes(simd, &planes[..self.bits.min(8)]);
        if self.bits <= 8 {
            return out.iter_mut().zip(low).for_each(|(out, low)| *out = low.into());
        }
        for ((out, low), high) in out.iter_mut().zip(low).zip(bytes(simd, &planes[8..self.bits])) {
            *out = u16::from(low) | u16::from(high) << 8;
        }
    }
}

/// Each row's byte, from the rows that have each of its bits.
#[inline(always)]
fn bytes<S: Simd>(simd: S, planes: &[Rows]) -> [u8; CHUNK] {
    let mut bytes = [0; CHUNK];
    // Four vectors at once, so that a plane is worth its turn of the loop.
    for (part, bytes) in bytes.chunks_exact_mut(4 * S::u8s::LEN).enumerate() {
        let (mut numbers, mut bit) = ([S::u8s::splat(simd, 0); 4], S::u8s::splat(simd, 1));
        for plane in planes {
            for (at, numbers) in numbers.iter_mut().enumerate() {
                let first = (4 * part + at) * S::u8s::LEN;
                *numbers = S::mask8s::from_bitmask(simd, plane[first / 64] >> (first % 64))
                    .select(*numbers + bit, *numbers);
            }
            bit += bit;
        }
        for (numbers, bytes) in numbers.iter().zip(bytes.chunks_exact_mut(S::u8s::LEN)) {
            numbers.store_slice(bytes);
        }
    }
    bytes
}

/// Roughly the cycles that a chunk takes in a tree of so many splits.
pub fn cost(splits: usize) -> f64 {
    10.0 * splits as f64 + 200.0
}
