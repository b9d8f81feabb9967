//! Leaf values, and their sums in the order of the trees.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::masks::{self, CHUNK};
use crate::float::Float;

/// Trees added to a row's sum while it is in a register.
pub const BATCH: usize = 4;

/// All trees' leaves, each padded to `stride` values. The table starts with a leaf of zeros, which stands
/// in for the trees that a last batch lacks, and ends with room for any byte to be a leaf's number.
pub struct Leaves {
    values: Vec<f64>,
    pub stride: usize,
}

impl Leaves {
    pub fn new(width: usize) -> Self {
        let stride = if width <= 2 { width } else { width.next_multiple_of(4) };
        Self { values: vec![0.0; stride], stride }
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.stride
    }

    pub fn push(&mut self, leaf: &[f64]) {
        let end = self.values.len() + self.stride;
        self.values.extend(leaf);
        self.values.resize(end, 0.0);
    }

    pub fn finish<A: Float>(self) -> Vec<A> {
        self.values.into_iter().chain([0.0; masks::MAX_LEAVES]).map(A::from_f64).collect()
    }
}

/// Adds to each row's sums its leaf from each tree. A tree is its part of the table, and each row's leaf in it.
#[simd]
pub fn add<S: Simd, A: Float, N: Copy + Into<u32>>(
    _: S,
    trees: [(&[A], &[N]); BATCH],
    stride: usize,
    sums: &mut [A],
) {
    match stride {
        1 => add_parts::<A, N, 1>(trees, 1, sums),
        2 => add_parts::<A, N, 2>(trees, 1, sums),
        4 => add_parts::<A, N, 4>(trees, 1, sums),
        8 => add_parts::<A, N, 8>(trees, 1, sums),
        _ => add_parts::<A, N, 4>(trees, stride / 4, sums),
    }
}

#[inline(always)]
fn add_parts<A: Float, N: Copy + Into<u32>, const PART: usize>(
    trees: [(&[A], &[N]); BATCH],
    parts: usize,
    sums: &mut [A],
) {
    let sums = sums.as_chunks_mut::<PART>().0;
    let rows = sums.len() / parts;
    let tables: [&[[A; PART]]; BATCH] = std::array::from_fn(|tree| trees[tree].0.as_chunks().0);
    let leaves: [&[N]; BATCH] = std::array::from_fn(|tree| &trees[tree].1[..rows]);
    for row in 0..rows {
        for part in 0..parts {
            let mut total = sums[row * parts + part];
            for tree in 0..BATCH {
                let leaf = &tables[tree][leaves[tree][row].into() as usize * parts + part];
                for lane in 0..PART {
                    total[lane] += leaf[lane];
                }
            }
            sums[row * parts + part] = total;
        }
    }
}

/// `add` for small trees with one value a leaf, the usual booster. It needs no bounds checks, and stays
/// scalar: gathers are slower.
#[inline(never)]
pub fn add_small<A: Float>(tables: [&[A]; BATCH], leaves: &[[u8; CHUNK]; BATCH], sums: &mut [A]) {
    let tables = tables.map(|table| &table[..masks::MAX_LEAVES]);
    for (row, sum) in sums.iter_mut().enumerate().take(CHUNK) {
        for (table, leaves) in tables.iter().zip(leaves) {
            *sum += table[leaves[row] as usize];
        }
    }
}

/// Adds to one row's sums the leaves that begin at `starts`.
#[inline(always)]
pub fn add_row<A: Float, const PART: usize>(
    table: &[A],
    starts: impl Iterator<Item = usize> + Clone,
    sums: &mut [A],
) {
    for (part, sums) in sums.as_chunks_mut::<PART>().0.iter_mut().enumerate() {
        let mut total = *sums;
        for start in starts.clone() {
            let leaf = &table[start + part * PART..][..PART];
            for lane in 0..PART {
                total[lane] += leaf[lane];
            }
        }
        *sums = total;
    }
}
