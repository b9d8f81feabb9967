//! Small trees: every split tested on a vector of rows at once, over features binned to bytes.
//!
//! Number the leaves from left to right and visit the splits in pre-order, keeping for each row the leftmost
//! leaf that it can still reach. A row is at a split exactly when that is the split's own leftmost leaf, and
//! going right moves it to the leftmost leaf of the right side. So a split is two comparisons and a blend.

use std::collections::HashMap;

use fearless_simd::{prelude::*, u8x16};
use fearless_simd_macros::simd;

use super::keys::{KeyLanes, Keys, Test};
use super::source::Tree;
use crate::program::tiles::TILE;

/// Leaf numbers and category keys are bytes.
pub const MAX_LEAVES: usize = 256;
/// Rows scored together.
pub const CHUNK: usize = 256;
/// Thresholds in one plane; the last byte is for the keys above them all.
const PLANE_CUTS: u32 = 255;
const VECTORS: usize = 4;
/// Bytes are stored less 128, since AVX2 only compares signed ones.
const BIAS: u8 = 0x80;

pub type Plane = [i8; CHUNK];

/// Bytes are repeated across a word, which loads into every lane in one instruction.
struct Split {
    plane: u32,
    /// For a categorical split, its place in `sets`.
    threshold: u32,
    here: u32,
    right: u32,
}

#[derive(Default)]
pub struct Masks {
    /// The column of keys that each plane is cut from, and the key that its first byte stands for.
    planes: Vec<(usize, u32)>,
    plane_of: HashMap<(usize, u32), u32>,
    splits: Vec<Split>,
    sets: Vec<[u8; 32]>,
}

const CATEGORICAL: u32 = 1 << 31;

fn repeated(byte: u8) -> u32 {
    u32::from_ne_bytes([byte; 4])
}

impl Masks {
    /// Adds a validated tree of at most `MAX_LEAVES` leaves. Returns its splits, and its leaves from left to right.
    pub fn push(&mut self, tree: &Tree, keys: &Keys) -> (std::ops::Range<usize>, Vec<usize>) {
        let (start, mut leaves) = (self.splits.len(), Vec::new());
        self.visit(tree, 0, keys, &mut leaves);
        (start..self.splits.len(), leaves)
    }

    fn visit(&mut self, tree: &Tree, node: usize, keys: &Keys, leaves: &mut Vec<usize>) {
        if tree.is_leaf(node) {
            return leaves.push(node);
        }
        let (plane, threshold) = match keys.test(tree, node) {
            Test::Above { column, threshold, missing_left } => {
                let column = column + usize::from(missing_left) * keys.columns();
                let plane = self.plane(column, threshold / PLANE_CUTS * PLANE_CUTS);
                (plane, repeated((threshold % PLANE_CUTS) as u8 ^ BIAS))
            }
            Test::Among { column, right } => {
                self.sets.push(std::array::from_fn(|at| {
                    right.get(at / 4).map_or(0, |word| word.to_le_bytes()[at % 4])
                }));
                (self.plane(column, 0) | CATEGORICAL, self.sets.len() as u32 - 1)
            }
        };
        let at = self.splits.len();
        self.splits.push(Split { plane, threshold, here: repeated(leaves.len() as u8), right: 0 });
        self.visit(tree, tree.left[node] as usize, keys, leaves);
        self.splits[at].right = repeated(leaves.len() as u8);
        self.visit(tree, tree.right[node] as usize, keys, leaves);
    }

    fn plane(&mut self, column: usize, first_key: u32) -> u32 {
        *self.plane_of.entry((column, first_key)).or_insert_with(|| {
            self.planes.push((column, first_key));
            self.planes.len() as u32 - 1
        })
    }

    pub fn planes(&self) -> usize {
        self.planes.len()
    }

    /// Bins up to a chunk of rows, whose tiles have `columns` columns of keys each. Without `missing`
    /// values, the first half of them stands for the second.
    #[simd]
    pub fn bin<S: Simd>(&self, _: S, keys: &[KeyLanes], columns: usize, missing: bool, planes: &mut [Plane]) {
        for (&(column, first_key), plane) in self.planes.iter().zip(planes) {
            let column = if missing || column < columns / 2 { column } else { column - columns / 2 };
            for (tile, bytes) in keys.chunks_exact(columns).zip(plane.as_chunks_mut::<TILE>().0) {
                for (byte, key) in bytes.iter_mut().zip(&tile[column]) {
                    *byte = (key.saturating_sub(first_key).min(PLANE_CUTS) as u8 ^ BIAS) as i8;
                }
            }
        }
    }

    /// The leaf that each of a chunk's first `rows` rows reaches in one tree.
    #[inline(always)]
    pub fn leaves<S: Simd>(
        &self,
        simd: S,
        splits: std::ops::Range<usize>,
        planes: &[Plane],
        rows: usize,
        out: &mut [u8; CHUNK],
    ) {
        let lanes = S::i8s::LEN;
        for (part, out) in
            out.chunks_exact_mut(VECTORS * lanes).enumerate().take(rows.div_ceil(VECTORS * lanes))
        {
            let mut leaves = [S::i8s::splat(simd, 0); VECTORS];
            for split in &self.splits[splits.clone()] {
                let bins = &planes[(split.plane & !CATEGORICAL) as usize][part * VECTORS * lanes..]
                    [..VECTORS * lanes];
                let here: S::i8s = S::u32s::splat(simd, split.here).bitcast();
                let right: S::i8s = S::u32s::splat(simd, split.right).bitcast();
                if split.plane & CATEGORICAL == 0 {
                    let threshold: S::i8s = S::u32s::splat(simd, split.threshold).bitcast();
                    for (vector, leaf) in leaves.iter_mut().enumerate() {
                        let above =
                            S::i8s::from_slice(simd, &bins[vector * lanes..][..lanes]).simd_gt(threshold);
                        *leaf = (above & leaf.simd_eq(here)).select(right, *leaf);
                    }
                } else {
                    let set = &self.sets[split.threshold as usize];
                    for (vector, leaf) in leaves.iter_mut().enumerate() {
                        let keys: S::u8s =
                            S::i8s::from_slice(simd, &bins[vector * lanes..][..lanes]).bitcast();
                        *leaf = (among(simd, set, keys ^ BIAS) & leaf.simd_eq(here)).select(right, *leaf);
                    }
                }
            }
            for (leaf, out) in leaves.iter().zip(out.chunks_exact_mut(lanes)) {
                leaf.bitcast::<S::u8s>().store_slice(out);
            }
        }
    }
}

/// Looks up each key's bit in a 256-bit set, through three 16-byte shuffles.
#[inline(always)]
fn among<S: Simd>(simd: S, set: &[u8; 32], keys: S::u8s) -> S::mask8s {
    const BITS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
    let (low, high) = (u8x16::from_slice(simd, &set[..16]), u8x16::from_slice(simd, &set[16..]));
    let at = (keys >> 3) & 15;
    let (low, high) = (S::u8s::block_splat(low), S::u8s::block_splat(high));
    let byte =
        keys.simd_lt(128).select(low.swizzle_dyn_within_blocks(at), high.swizzle_dyn_within_blocks(at));
    let bit = S::u8s::block_splat(u8x16::from_slice(simd, &BITS)).swizzle_dyn_within_blocks(keys & 7);
    (byte & bit).simd_eq(bit)
}
