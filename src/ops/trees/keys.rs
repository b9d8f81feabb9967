//! Features as 32-bit keys, so that every numeric split is `key > threshold` on integers.
//!
//! A key is a float32's bits in sort order, or the value's rank among the feature's thresholds, or a
//! category's number. Each column exists twice: with missing values above all thresholds, and at zero.
//! A split reads the one that sends them its way.

use std::collections::HashMap;
use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::source::{Outline, Source, Tree};
use crate::buffer::Buffer;
use crate::error::{Result, ensure};
use crate::program::sparse::SparseRows;
use crate::program::tiles::{Lanes, TILE, Tiles};

/// One above the key of infinity, and the largest key.
pub const MISSING: u32 = 0xFF80_0001;
const MAX_SET_WORDS: usize = 1 << 24;

pub type KeyLanes = [u32; TILE];

struct Column {
    feature: usize,
    /// Ascending thresholds or categories, padded with infinity to a power of two.
    cuts: Vec<f64>,
    /// The length of `cuts` before padding.
    len: usize,
    missing_within: f64,
    /// Whether an unlisted category is missing.
    closed: bool,
}

pub struct Keys {
    /// Numeric columns, then categorical ones.
    columns: Vec<Column>,
    numeric: usize,
    /// Per feature, its numeric and its categorical column.
    column_of: Vec<[u32; 2]>,
    ranked: bool,
    float32_input: bool,
    has_missing_range: bool,
    absent_is_missing: bool,
    /// The two keys of each column where a sparse row has no entry.
    absent: Vec<[u32; 2]>,
}

/// A block's keys, as `Keys::fill` wrote them.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    keys: &'a [KeyLanes],
    missing: bool,
}

impl<'a> Block<'a> {
    pub fn keys(self) -> &'a [KeyLanes] {
        self.keys
    }

    /// Whether a numeric value may be missing; if not, only the first half of each tile is filled.
    pub fn missing(self) -> bool {
        self.missing
    }
}

/// What a node tests.
pub enum Test {
    /// Right if the key is above `threshold`.
    Above { column: usize, threshold: u32, missing_left: bool },
    /// Right if the key's bit is set. The last two keys are an unlisted category and a missing one.
    Among { column: usize, right: Vec<u32> },
}

#[inline(always)]
fn ordered_bits(x: f32) -> u32 {
    let bits = (x + 0.0).to_bits();
    bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)
}

impl Keys {
    pub fn new(source: &Source, outlines: &[Outline], features: usize, ranked: bool) -> Result<Self> {
        let mut used: [HashMap<usize, Vec<f64>>; 2] = Default::default();
        let mut seen = vec![false; features];
        for (tree, outline) in source.trees.iter().zip(outlines) {
            for &node in outline.order().iter().filter(|&&node| !tree.is_leaf(node)) {
                let feature = tree.feature[node] as usize;
                if let Some(categories) = tree.categories.get(&node) {
                    used[1].entry(feature).or_default().extend(categories);
                } else if ranked || !std::mem::replace(&mut seen[feature], true) {
                    used[0].entry(feature).or_default().push(tree.threshold[node]);
                }
            }
        }
        used[1].extend(source.known_categories.clone());
        let (mut columns, mut column_of) = (Vec::new(), vec![[u32::MAX; 2]; features]);
        let numeric = used[0].len();
        for (kind, used) in used.iter_mut().enumerate() {
            for (feature, column_of) in column_of.iter_mut().enumerate() {
                let Some(mut cuts) = used.remove(&feature) else { continue };
                cuts.sort_unstable_by(f64::total_cmp);
                cuts.dedup();
                let len = cuts.len();
                ensure!(len < MISSING as usize / 2, "too many thresholds");
                cuts.resize((len + 1).next_power_of_two(), f64::INFINITY);
                let missing_within = source.missing_within.get(&feature).copied().unwrap_or(-1.0);
                column_of[kind] = columns.len() as u32;
                columns.push(Column {
                    feature,
                    cuts,
                    len,
                    missing_within,
                    closed: source.known_categories.contains_key(&feature),
                });
            }
        }
        let mut keys = Self {
            columns,
            numeric,
            column_of,
            ranked,
            float32_input: source.float32_input,
            has_missing_range: !source.missing_within.is_empty(),
            absent_is_missing: source.absent_is_missing,
            absent: Vec::new(),
        };
        let absent = if source.absent_is_missing { f64::NAN } else { 0.0 };
        keys.absent = keys.columns.iter().map(|column| keys.both(column, absent)).collect();
        let sets: usize = source.trees.iter().map(|tree| tree.categories.len()).sum();
        ensure!(sets.saturating_mul(keys.most_categories() / 32) < MAX_SET_WORDS, "too many categories");
        Ok(keys)
    }

    /// Columns before doubling. Never zero: a leaf reads column 0.
    pub fn columns(&self) -> usize {
        self.columns.len().max(1)
    }

    pub fn features(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| column.feature)
    }

    pub fn numeric_columns(&self) -> usize {
        self.numeric
    }

    /// The number of keys that the widest categorical column has.
    pub fn most_categories(&self) -> usize {
        self.columns[self.numeric..].iter().map(|column| column.len + 2).max().unwrap_or(0)
    }

    pub fn cost(&self) -> f64 {
        self.columns.iter().map(|column| f64::from(column.cuts.len().ilog2())).sum()
    }

    pub fn test(&self, tree: &Tree, node: usize) -> Test {
        let (feature, missing_left) = (tree.feature[node] as usize, tree.missing_left[node] != 0);
        let Some(categories) = tree.categories.get(&node) else {
            let (column, cut) = (self.column_of[feature][0] as usize, tree.threshold[node]);
            let threshold = if self.ranked {
                self.columns[column].cuts.partition_point(|&other| other < cut) as u32
            } else {
                // Rounding to nearest could pass a float32 that lies above the threshold.
                let near = cut as f32;
                ordered_bits(if f64::from(near) > cut { near.next_down() } else { near })
            };
            return Test::Above { column, threshold, missing_left };
        };
        let column = self.column_of[feature][1] as usize;
        let Column { cuts, len, .. } = &self.columns[column];
        let mut right = vec![u32::MAX; (len + 2).div_ceil(32)];
        let listed = categories.iter().map(|&x| (cuts.partition_point(|&other| other < x), x));
        for key in listed
            .filter(|&(key, x)| cuts[key] == x)
            .map(|(key, _)| key)
            .chain(missing_left.then_some(len + 1))
        {
            right[key / 32] &= !(1 << (key % 32));
        }
        Test::Among { column, right }
    }

    /// A numeric value's two keys.
    #[inline(always)]
    fn both(&self, column: &Column, value: f64) -> [u32; 2] {
        let value = if self.float32_input { f64::from(value as f32) } else { value };
        if value.abs() > column.missing_within {
            [if self.ranked { search(&column.cuts, &[value])[0] } else { ordered_bits(value as f32) }; 2]
        } else {
            [MISSING, 0]
        }
    }

    /// Calls `visit` with each sparse row's number and its keys, which lie side by side: `[2 * columns()]`.
    pub fn each_sparse(
        &self,
        rows: SparseRows,
        buffer: &mut Buffer,
        mut visit: impl FnMut(usize, Block),
    ) -> Result<()> {
        let (columns, missing) = (self.columns(), self.absent_is_missing || self.has_missing_range);
        let keys: &mut [KeyLanes] = buffer.take((2 * columns).div_ceil(TILE))?;
        let set = |keys: &mut [KeyLanes], column: usize, [high, low]: [u32; 2]| {
            keys.as_flattened_mut()[column] = high;
            if missing {
                keys.as_flattened_mut()[columns + column] = low;
            }
        };
        keys.fill([0; TILE]);
        self.absent.iter().enumerate().for_each(|(column, &absent)| set(keys, column, absent));
        let mut used = Vec::new();
        for row in 0..rows.count() {
            // Whether the trees use a word is too hard to foresee for a branch.
            used.resize(used.len().max(rows.row(row).0.len() + 1), (0, 0.0));
            let mut count = 0;
            for (feature, value) in rows.entries(row) {
                used[count] = (self.column_of[feature][0] as usize, value);
                count += usize::from(used[count].0 < columns);
            }
            used[..count]
                .iter()
                .for_each(|&(column, value)| set(keys, column, self.both(&self.columns[column], value)));
            visit(row, Block { keys, missing });
            used[..count].iter().for_each(|&(column, _)| set(keys, column, self.absent[column]));
        }
        Ok(())
    }

    /// Fills `[tile][2 * columns()]`, or for a single row only its lane.
    #[simd]
    pub fn fill<'a, S: Simd>(
        &self,
        simd: S,
        tiles: &Tiles,
        buffer: &'a mut Buffer,
        doubts: &mut [u8],
    ) -> Result<Block<'a>> {
        let keys: &mut [KeyLanes] = buffer.take(tiles.padded_rows() / TILE * 2 * self.columns())?;
        let missing = !tiles.ordinary || self.has_missing_range;
        for ((tile, keys), doubts) in
            tiles.iter().zip(keys.chunks_exact_mut(2 * self.columns())).zip(doubts.chunks_mut(TILE))
        {
            let (highs, lows) = keys.split_at_mut(self.columns());
            highs[0] = [0; TILE];
            let used = if tiles.rows == 1 { 1 } else { TILE };
            for (index, ((column, high), low)) in self.columns.iter().zip(highs).zip(lows).enumerate() {
                let (lanes, categorical) = (&tile[tiles.slot(column.feature)], index >= self.numeric);
                let mut values = &lanes[..used];
                let mut rounded = [0.0; TILE];
                if !self.ranked && !categorical {
                    float_keys(simd, lanes, high);
                } else {
                    if self.float32_input {
                        for (rounded, &x) in rounded.iter_mut().zip(values) {
                            *rounded = f64::from(x as f32);
                        }
                        values = &rounded[..used];
                    }
                    match values {
                        &[value] => [high[0]] = search(&column.cuts, &[value]),
                        _ => ranks(&column.cuts, &values[..doubts.len().next_multiple_of(8)], high),
                    }
                }
                if categorical {
                    column.categorize(values, high, doubts);
                } else if missing {
                    for ((high, low), value) in high.iter_mut().zip(low).zip(values) {
                        let present = value.abs() > column.missing_within;
                        (*high, *low) = if present { (*high, *high) } else { (MISSING, 0) };
                    }
                }
            }
        }
        Ok(Block { keys, missing })
    }
}

/// `ordered_bits` for every lane. A NaN gets at most `MISSING`.
#[inline(always)]
fn float_keys<S: Simd>(simd: S, values: &Lanes, keys: &mut KeyLanes) {
    let lanes = S::f32s::LEN;
    for (values, keys) in values.chunks_exact(lanes).zip(keys.chunks_exact_mut(lanes)) {
        let (low, high) = values.split_at(lanes / 2);
        let bits = (S::f64s::from_slice(simd, low).narrow(S::f64s::from_slice(simd, high)) + 0.0).to_bits();
        let flips: S::u32s = (bits.bitcast::<S::i32s>() >> 31).bitcast();
        (bits ^ (flips | 1 << 31)).min(MISSING).store_slice(keys);
    }
}

impl Column {
    /// Turns ranks into category keys. Libraries differ on a fraction or an infinity, so those are doubtful.
    #[inline(always)]
    fn categorize(&self, values: &[f64], keys: &mut KeyLanes, doubts: &mut [u8]) {
        let (unlisted, missing) = (self.len as u32 + u32::from(self.closed), self.len as u32 + 1);
        for ((key, &x), doubt) in keys.iter_mut().zip(values).zip(doubts) {
            let number = select_unpredictable(self.cuts[*key as usize] == x, *key, unlisted);
            *key = select_unpredictable(x.is_nan(), missing, number);
            *doubt |= u8::from(x.is_infinite() | (!self.closed & !x.is_nan() & (f64::from(x as i32) != x)));
        }
    }
}

/// The number of cuts below each value. The searches go in step.
#[inline(always)]
fn search<const N: usize>(cuts: &[f64], values: &[f64; N]) -> [u32; N] {
    let (mut at, mut step) = ([0; N], cuts.len() / 2);
    while step > 0 {
        for lane in 0..N {
            debug_assert!(at[lane] + step <= cuts.len());
            // SAFETY: the steps sum to less than the length.
            let cut = unsafe { *cuts.get_unchecked(at[lane] + step - 1) };
            at[lane] = select_unpredictable(cut < values[lane], at[lane] + step, at[lane]);
        }
        step /= 2;
    }
    std::array::from_fn(|lane| at[lane] as u32)
}

/// Lanes past the values get rank 0. Not inlined, so that it stays scalar: gathers are slower.
#[inline(never)]
fn ranks(cuts: &[f64], values: &[f64], out: &mut KeyLanes) {
    *out = [0; TILE];
    for (values, out) in values.as_chunks::<8>().0.iter().zip(out.as_chunks_mut().0) {
        *out = search(cuts, values);
    }
}
