//! Leaf values, and their sums in the order of the trees.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::masks::{CHUNK, MAX_LEAVES};
use crate::float::Float;

/// Trees added to a row's sum while it is in a register.
pub const BATCH: usize = 4;

/// The values that a leaf of this width is padded to.
pub fn stride(width: usize) -> usize {
    if width <= 2 { width } else { width.next_multiple_of(4) }
}

/// One tree's leaves, each at its number.
pub struct Leaves {
    /// By node.
    pub numbers: Vec<u32>,
    values: Vec<f64>,
    count: u32,
    /// The number that the pure leaves of each class share, which keeps a fully grown tree's table small.
    pure: Vec<Option<u32>>,
}

impl Leaves {
    pub fn new(nodes: usize, width: usize) -> Self {
        Self { numbers: vec![0; nodes], values: Vec::new(), count: 0, pure: vec![None; width] }
    }

    /// The values that it takes up.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn put(&mut self, node: usize, number: u32, leaf: &[f64]) {
        let (start, stride) = (number as usize * stride(leaf.len()), stride(leaf.len()));
        self.values.resize(self.values.len().max(start + stride), 0.0);
        self.values[start..start + leaf.len()].copy_from_slice(leaf);
        self.numbers[node] = number;
    }

    /// Numbers a leaf. Each new number differs from the last in one bit, as in Gray's code.
    pub fn push(&mut self, node: usize, leaf: &[f64]) -> u32 {
        let (zeros, class) = leaf.iter().enumerate().fold((0, 0), |(zeros, class), (at, &value)| {
            (zeros + usize::from(value == 0.0), class + usize::from(value == 1.0) * (at + 1))
        });
        let pure = zeros + 1 == leaf.len() && class > 0;
        if let Some(number) = self.pure[class.saturating_sub(1) * usize::from(pure)].filter(|_| pure) {
            self.numbers[node] = number;
            return number;
        }
        // A tree too large for masks keeps its table without gaps.
        let number = if self.count < MAX_LEAVES as u32 { self.count ^ (self.count >> 1) } else { self.count };
        self.count += 1;
        self.put(node, number, leaf);
        if pure {
            self.pure[class - 1] = Some(number);
        }
        number
    }
}

/// All trees' leaves. The table starts with a leaf of zeros, which stands in for the trees that a last batch
/// lacks, and ends with room for any byte to be a leaf's number.
pub fn joined<'a, A: Float>(trees: impl Iterator<Item = &'a Leaves> + Clone, stride: usize) -> Vec<A> {
    let mut table = Vec::with_capacity(trees.clone().map(Leaves::len).sum::<usize>() + 257 * stride);
    table.resize(stride, A::zero());
    trees.for_each(|leaves| table.extend(leaves.values.iter().map(|&value| A::from_f64(value))));
    table.resize(table.len() + 256 * stride, A::zero());
    table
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

/// `add` for a chunk whose leaf numbers are all bytes. It needs no bounds checks, and stays scalar: gathers
/// are slower.
#[inline(never)]
pub fn add_bytes<A: Float, const STRIDE: usize>(
    tables: [&[A]; BATCH],
    leaves: &[[u16; CHUNK]; BATCH],
    sums: &mut [A],
) {
    let tables = tables.map(|table| &table.as_chunks::<STRIDE>().0[..256]);
    for (row, sums) in sums.as_chunks_mut::<STRIDE>().0.iter_mut().enumerate().take(CHUNK) {
        let mut total = *sums;
        for (table, leaves) in tables.iter().zip(leaves) {
            total
                .iter_mut()
                .zip(table[leaves[row] as u8 as usize])
                .for_each(|(total, value)| *total += value);
        }
        *sums = total;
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
