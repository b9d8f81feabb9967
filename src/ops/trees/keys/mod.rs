//! Features as 32-bit keys, so that every numeric split is `key > threshold` on integers.
//!
//! A key is a float32's bits in sort order, or the value's rank among the feature's thresholds, or a
//! category's number. Each column exists twice: with missing values above all thresholds, and at zero.
//! A split reads the one that sends them its way.

mod build;

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

pub use self::build::Tests;
use super::cuts::{Cuts, LANES};
use super::pivots::TILES;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::program::doubt::refuse_if;
use crate::program::sparse::SparseRows;
use crate::program::tiles::{Lanes, TILE, Tiles};
use crate::simd::has_avx512;

/// One above the key of infinity, and the largest key.
pub const MISSING: u32 = 0xFF80_0001;
/// The rows for which one column is filled before the next.
const RUN: usize = 2048;

pub type KeyLanes = [u32; TILE];

/// Whether any split sends missing values right, and whether any sends them left.
type Sides = [bool; 2];

struct Column {
    feature: usize,
    cuts: Cuts,
    missing_within: f64,
    /// Whether an unlisted category is missing.
    closed: bool,
    sides: Sides,
}

pub struct Keys {
    /// Numeric columns, then categorical ones.
    columns: Vec<Column>,
    numeric: usize,
    /// Each feature's numeric column, if it has one.
    column_of: Vec<u32>,
    /// For each categorical split: its column, and `set_words` words with a bit set for each key that goes right.
    set_columns: Vec<usize>,
    sets: Vec<u32>,
    set_words: usize,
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
#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    /// Right if the key is above `threshold`.
    Above { column: u32, threshold: u32, missing_left: bool },
    /// Right if the key's bit is in a set. The last two keys are an unlisted category and a missing one.
    Among { column: u32, set: u32 },
}

#[inline(always)]
fn ordered_bits(x: f32) -> u32 {
    let bits = (x + 0.0).to_bits();
    bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)
}

impl Keys {
    /// Whether any split on a column sends missing values to one side: 0 is right, and 1 left.
    pub fn sends_missing(&self, column: usize, side: usize) -> bool {
        self.columns[column].sides[side]
    }

    /// The number of a numeric column's thresholds, which is its largest key apart from `MISSING`.
    pub fn thresholds(&self, column: usize) -> usize {
        self.columns[column].cuts.len
    }

    pub fn set_columns(&self) -> &[usize] {
        &self.set_columns
    }

    /// A set's words, followed by those of the later sets.
    pub fn set(&self, set: usize) -> &[u32] {
        &self.sets[set * self.set_words..]
    }

    pub fn set_words(&self) -> usize {
        self.set_words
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
        self.columns[self.numeric..].iter().map(|column| column.cuts.len + 2).max().unwrap_or(0)
    }

    pub fn cost(&self) -> f64 {
        self.columns.iter().map(|column| if self.ranked { column.cuts.cost() } else { 0.5 }).sum()
    }

    /// A numeric value's two keys.
    #[inline(always)]
    pub fn both(&self, column: usize, value: f64) -> [u32; 2] {
        let column = &self.columns[column];
        let value = if self.float32_input { f64::from(value as f32) } else { value };
        if value.abs() > column.missing_within {
            [if self.ranked { column.cuts.rank(value) } else { ordered_bits(value as f32) }; 2]
        } else {
            [MISSING, 0]
        }
    }

    pub fn absent(&self, column: usize) -> [u32; 2] {
        self.absent[column]
    }

    /// Whether a sparse row can have missing values.
    pub fn sparse_rows_miss(&self) -> bool {
        self.absent_is_missing || self.has_missing_range
    }

    /// Those of a row's entries that some split reads, by column.
    #[inline(always)]
    pub fn used_entries<'a>(
        &self,
        rows: SparseRows,
        row: usize,
        used: &'a mut Vec<(usize, f64)>,
    ) -> &'a [(usize, f64)] {
        used.resize(used.len().max(rows.row(row).0.len() + 1), (0, 0.0));
        let mut count = 0;
        // Whether the trees use a word is too hard to foresee for a branch.
        for (feature, value) in rows.entries(row) {
            used[count] = (self.column_of[feature] as usize, value);
            count += usize::from(used[count].0 < self.numeric);
        }
        &used[..count]
    }

    /// Calls `visit` with each sparse row's number and its keys, which lie side by side: `[2 * columns()]`.
    pub fn each_sparse(
        &self,
        rows: SparseRows,
        buffer: &mut Buffer,
        mut visit: impl FnMut(usize, Block),
    ) -> Result<()> {
        let (columns, missing) = (self.columns(), self.sparse_rows_miss());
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
            let used = self.used_entries(rows, row, &mut used);
            used.iter().for_each(|&(column, value)| set(keys, column, self.both(column, value)));
            visit(row, Block { keys, missing });
            used.iter().for_each(|&(column, _)| set(keys, column, self.absent[column]));
        }
        Ok(())
    }

    /// Of the `rows` rows that `fill` wrote to the buffer, moves the `kept` ones, which ascend, to the front.
    pub fn keep<'a>(
        &self,
        buffer: &'a mut Buffer,
        rows: usize,
        kept: &[u32],
        missing: bool,
    ) -> Result<Block<'a>> {
        let tile = 2 * self.columns();
        let keys: &mut [KeyLanes] = buffer.take(rows.div_ceil(TILE) * tile)?;
        for (to, from) in kept.iter().map(|&from| from as usize).enumerate() {
            for column in 0..if missing { tile } else { tile / 2 } {
                keys[to / TILE * tile + column][to % TILE] = keys[from / TILE * tile + column][from % TILE];
            }
        }
        Ok(Block { keys: &keys[..kept.len().div_ceil(TILE) * tile], missing })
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
        let (columns, used) = (self.columns(), if tiles.rows == 1 { 1 } else { TILE });
        keys.iter_mut().step_by(2 * columns).for_each(|first| *first = [0; TILE]);
        // A column at a time, so that its cuts stay in cache.
        for (chunk, (keys, doubts)) in
            keys.chunks_mut(RUN / TILE * 2 * columns).zip(doubts.chunks_mut(RUN)).enumerate()
        {
            for (index, column) in self.columns.iter().enumerate() {
                let (slot, categorical) = (tiles.slot(column.feature), index >= self.numeric);
                let first = chunk * RUN / TILE;
                let pivoted = column.cuts.has_pivots() && has_avx512(simd.level()) && tiles.rows > TILE;
                let (mut ranks, last) = ([[0; TILE]; TILES], first + (doubts.len() - 1) / TILE);
                for (tile, doubts) in doubts.chunks_mut(TILE).enumerate() {
                    let lanes = &tiles.tile(first + tile)[slot];
                    let (highs, lows) = keys[2 * tile * columns + index..].split_at_mut(columns);
                    let (high, low, mut values) = (&mut highs[0], &mut lows[0], &lanes[..used]);
                    let mut rounded = [0.0; TILE];
                    if !self.ranked && !categorical {
                        float_keys(simd, lanes, high);
                    } else if pivoted {
                        if tile % TILES == 0 {
                            let some =
                                std::array::from_fn(|next| &tiles.tile(last.min(first + tile + next))[slot]);
                            column.cuts.tile_ranks(simd.level(), some, &mut ranks);
                        }
                        *high = ranks[tile % TILES];
                    } else {
                        // An encoder sees a category before it is cast.
                        if self.float32_input && !column.closed {
                            for (rounded, &x) in rounded.iter_mut().zip(values) {
                                *rounded = f64::from(x as f32);
                            }
                            values = &rounded[..used];
                        }
                        match values {
                            &[value] => high[0] = column.cuts.rank(value),
                            _ if doubts.len() == TILE => column.cuts.ranks(&values[..TILE], high),
                            _ => {
                                *high = [0; TILE];
                                column.cuts.ranks(&values[..doubts.len().next_multiple_of(LANES)], high);
                            }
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
    /// Turns ranks into category keys. Libraries differ on a fraction or an infinity, so those are refused.
    #[inline(always)]
    fn categorize(&self, values: &[f64], keys: &mut KeyLanes, doubts: &mut [u8]) {
        let (unlisted, missing) = (self.cuts.len as u32 + u32::from(self.closed), self.cuts.len as u32 + 1);
        for ((key, &x), doubt) in keys.iter_mut().zip(values).zip(doubts) {
            let number = select_unpredictable(self.cuts.get(*key) == x, *key, unlisted);
            *key = select_unpredictable(x.is_nan(), missing, number);
            *doubt |= refuse_if(x.is_infinite() | (!self.closed & !x.is_nan() & (f64::from(x as i32) != x)));
        }
    }
}
