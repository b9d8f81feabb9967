//! Leaf values, and their sums in the order of the trees.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::masks::{CHUNK, MAX_LEAVES};
use super::permuted;
use super::tree::Tree;
use crate::float::{Float, any_outside};

/// Trees added to a row's sum while it is in a register.
pub const BATCH: usize = 4;

/// The values that a leaf of this width is padded to.
pub fn stride(width: usize) -> usize {
    if width <= 2 { width } else { width.next_multiple_of(4) }
}

/// One tree's leaves, each at its number.
pub struct Leaves {
    /// By leaf.
    pub numbers: Vec<u32>,
    values: Vec<f64>,
    count: u32,
    /// The number that the pure leaves of each class share, which keeps a fully grown tree's table small.
    pure: Vec<Option<u32>>,
}

impl Leaves {
    /// With none yet.
    pub fn new(tree: &Tree) -> Self {
        Self {
            numbers: vec![0; tree.leaves.len()],
            values: Vec::new(),
            count: 0,
            pure: vec![None; tree.width],
        }
    }

    /// Numbered breadth first.
    pub fn in_order(tree: &Tree) -> Self {
        let (count, stride) = (tree.leaves.len(), stride(tree.width));
        let mut values = vec![0.0; count * stride];
        for (leaf, values) in values.chunks_exact_mut(stride).enumerate() {
            values.iter_mut().zip(tree.values(leaf)).for_each(|(value, &own)| *value = own);
        }
        Self { numbers: (0..count as u32).collect(), values, count: count as u32, pure: Vec::new() }
    }

    pub fn are_probabilities(&self) -> bool {
        !any_outside(&self.values, 1.0, false)
    }

    /// The values that it takes up.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Numbers a leaf. Each new number differs from the last in one bit, as in Gray's code.
    pub fn push(&mut self, at: usize, leaf: &[f64]) -> u32 {
        let (zeros, class) = leaf.iter().enumerate().fold((0, 0), |(zeros, class), (at, &value)| {
            (zeros + usize::from(value == 0.0), class + usize::from(value == 1.0) * (at + 1))
        });
        let pure = zeros + 1 == leaf.len() && class > 0;
        if let Some(number) = self.pure[class.saturating_sub(1) * usize::from(pure)].filter(|_| pure) {
            self.numbers[at] = number;
            return number;
        }
        // A tree too large for masks keeps its table without gaps.
        let number = if self.count < MAX_LEAVES as u32 { self.count ^ (self.count >> 1) } else { self.count };
        self.count += 1;
        let (start, stride) = (number as usize * stride(leaf.len()), stride(leaf.len()));
        self.values.resize(self.values.len().max(start + stride), 0.0);
        self.values[start..].iter_mut().zip(leaf).for_each(|(value, &own)| *value = own);
        self.numbers[at] = number;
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

/// `add` for a chunk, by the quickest way that the size of the trees' tables allows. `numbers` are those sizes in leaves.
#[inline(always)]
pub fn add_chunk<S: Simd, A: Float>(
    simd: S,
    tables: [&[A]; BATCH],
    numbers: impl ExactSizeIterator<Item = usize> + Clone,
    leaves: &mut [[u16; CHUNK]; BATCH],
    stride: usize,
    sums: &mut [A],
) {
    let (count, most) = (numbers.len(), numbers.clone().max().unwrap_or(0));
    if permuted::takes::<A>(simd.level(), most * stride, stride) {
        let whole = sums.len() / stride / permuted::ROWS * permuted::ROWS;
        for ((values, numbers), leaves) in tables.into_iter().zip(numbers).zip(&*leaves) {
            permuted::add(simd.level(), values, numbers * stride, stride, &leaves[..whole], sums);
            for (sums, &leaf) in sums.chunks_exact_mut(stride).zip(leaves).skip(whole) {
                sums.iter_mut()
                    .zip(&values[leaf as usize * stride..])
                    .for_each(|(sum, &value)| *sum += value);
            }
        }
        return;
    }
    if (count, stride) == (1, 1) && most <= 256 {
        return add_bytes::<A, 1, 1>([tables[0]], std::array::from_ref(&leaves[0]), sums);
    }
    leaves[count..].fill([0; CHUNK]);
    match if most <= 256 { stride } else { 0 } {
        1 => add_bytes::<A, 1, BATCH>(tables, leaves, sums),
        2 => add_bytes::<A, 2, BATCH>(tables, leaves, sums),
        4 => add_bytes::<A, 4, BATCH>(tables, leaves, sums),
        _ => add(simd, std::array::from_fn(|slot| (tables[slot], &leaves[slot][..])), stride, sums),
    }
}

/// For leaf numbers that are all bytes. It needs no bounds checks, and stays scalar: gathers are slower.
#[inline(never)]
fn add_bytes<A: Float, const STRIDE: usize, const TREES: usize>(
    tables: [&[A]; TREES],
    leaves: &[[u16; CHUNK]; TREES],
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
