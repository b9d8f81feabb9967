//! For a chunk of rows, the ones that go right at any split, with a bit for each row.
//!
//! A column's rows are sorted by key once. The rows above a threshold are then one entry of a table, however
//! many trees have that threshold.

use fearless_simd::{i8x64, prelude::*, u8x16, u64x8};
use fearless_simd_macros::simd;

use super::keys::{Block, Keys, Test};
use super::masks::{CHUNK, Rows};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::program::sparse::SparseRows;
use crate::program::tiles::TILE;

/// Category keys are bytes.
pub const MAX_CATEGORIES: usize = 256;
/// A key's place in its column's table is compared in two digits, of which the last has this base.
const BASE: usize = 16;

/// Of 32 keys in a row: those that the chunk has, and where in the table the first one's rows are.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Entry {
    present: u32,
    start: u32,
}

impl Entry {
    /// Where the rows above this key are.
    #[inline(always)]
    fn above(self, key: u32) -> usize {
        (self.start + (self.present << (!key % 32)).count_ones()) as usize
    }
}

/// Where each column's keys are in a chunk's directory: all columns, the same for splits that send missing
/// values left, and then an entry for each categorical split.
pub struct Directory {
    starts: Vec<usize>,
    sets: usize,
    /// The most rows of the table that one half of the columns can need.
    pub most: usize,
}

/// For a chunk: the rows that go right at any split.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    entries: &'a [Entry],
    rows: &'a [Rows],
}

impl<'a> Table<'a> {
    #[inline(always)]
    pub fn right(self, place: u32) -> &'a Rows {
        &self.rows[self.entries[place as usize / 32].above(place)]
    }
}

impl Directory {
    pub fn new(keys: &Keys) -> Self {
        let (mut starts, mut most) = (vec![0], 0);
        for column in 0..keys.numeric_columns() {
            starts.push(starts[column] + keys.thresholds(column) / 32 + 1);
            most += (keys.thresholds(column) + 1).min(CHUNK) + 1;
        }
        Self { starts, sets: keys.set_columns().len(), most }
    }

    fn half(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// A test's bit in the directory.
    pub fn place(&self, test: Test) -> u32 {
        match test {
            Test::Above { column, threshold, missing_left } => {
                32 * (self.starts[column as usize] + usize::from(missing_left) * self.half()) as u32
                    + threshold
            }
            Test::Among { set, .. } => 32 * (2 * self.half() as u32 + set),
        }
    }

    /// Sorts the rows of the block's chunk by each column.
    #[simd]
    pub fn fill<'a, S: Simd>(
        &self,
        simd: S,
        keys: &Keys,
        block: Block,
        chunk: usize,
        [entries, rows]: [&'a mut Buffer; 2],
    ) -> Result<Table<'a>> {
        let (columns, halves) = (2 * keys.columns(), 1 + usize::from(block.missing()));
        let tiles = block.keys().chunks(CHUNK / TILE * columns).nth(chunk).unwrap_or_default();
        let entries: &mut [Entry] = entries.take(2 * self.half() + self.sets)?;
        let (rows, mut next): (&mut [Rows], _) = (rows.take(halves * self.most + self.sets)?, 0);
        let mut own = [0; CHUNK];
        let own = &mut own[..tiles.len() / columns * TILE];
        for (half, column) in
            (0..halves).flat_map(|half| (0..keys.numeric_columns()).map(move |at| (half, at)))
        {
            if halves == 2 && !keys.sends_missing(column, half) {
                continue;
            }
            let last = keys.thresholds(column) as u32;
            for (own, tile) in own.as_chunks_mut::<TILE>().0.iter_mut().zip(tiles.chunks_exact(columns)) {
                let keys = tile[half * columns / 2 + column].chunks_exact(S::u32s::LEN);
                for (own, keys) in own.chunks_exact_mut(S::u32s::LEN).zip(keys) {
                    S::u32s::from_slice(simd, keys).min(last).store_slice(own);
                }
            }
            let entries = &mut entries[half * self.half()..][self.starts[column]..self.starts[column + 1]];
            next = sort_rows(simd, own, last as usize, entries, rows, next);
        }
        if halves == 1 {
            entries.copy_within(..self.half(), self.half());
        }
        let (mut bytes, mut held) = ([0u8; CHUNK], usize::MAX);
        for (set, (entry, &column)) in
            entries[2 * self.half()..].iter_mut().zip(keys.set_columns()).enumerate()
        {
            if std::mem::replace(&mut held, column) != column {
                for (bytes, tile) in
                    bytes.as_chunks_mut::<TILE>().0.iter_mut().zip(tiles.chunks_exact(columns))
                {
                    bytes.iter_mut().zip(&tile[column]).for_each(|(byte, &key)| *byte = key as u8);
                }
            }
            let mut right = [0; MAX_CATEGORIES / 32];
            right.iter_mut().zip(keys.set(set)).for_each(|(word, own)| *word = own.to_le());
            (*entry, rows[next + set]) = (Entry { present: 0, start: (next + set) as u32 }, [0; CHUNK / 64]);
            for first in (0..CHUNK).step_by(S::u8s::LEN) {
                let keys = S::u8s::from_slice(simd, &bytes[first..][..S::u8s::LEN]);
                rows[next + set][first / 64] |=
                    among(simd, bytemuck::cast_ref(&right), keys).to_bitmask() << (first % 64);
            }
        }
        Ok(Table { entries, rows })
    }

    /// The same for a chunk of sparse rows, in time that follows their entries.
    #[simd]
    pub fn fill_sparse<'a, S: Simd>(
        &self,
        simd: S,
        keys: &Keys,
        sparse: SparseRows,
        chunk: usize,
        [entries, rows, spare]: [&'a mut Buffer; 3],
    ) -> Result<Table<'a>> {
        let (halves, own) = (
            1 + usize::from(keys.sparse_rows_miss()),
            chunk * CHUNK..sparse.count().min((chunk + 1) * CHUNK),
        );
        let place = |half: usize, column: usize, both: [u32; 2]| {
            32 * (half * self.half() + self.starts[column]) as u32
                + both[half].min(keys.thresholds(column) as u32)
        };
        let is_read = |half: usize, column: usize| (halves == 1) | keys.sends_missing(column, half);
        // Each stored value's bit in the directory, beside its row.
        let marks: &mut [[u32; 2]] =
            spare.take(halves * own.clone().map(|row| sparse.row(row).0.len()).sum::<usize>())?;
        let (mut count, mut used) = (0, Vec::new());
        for row in own {
            for &(column, value) in keys.used_entries(sparse, row, &mut used) {
                let both = keys.both(column, value);
                for half in 0..halves {
                    marks[count] = [place(half, column, both), (row % CHUNK) as u32];
                    count += usize::from(is_read(half, column));
                }
            }
        }
        let columns = || {
            (0..halves)
                .flat_map(|half| (0..keys.numeric_columns()).map(move |column| (half, column)))
                .filter(|&(half, column)| is_read(half, column))
        };
        let absent = |(half, column)| place(half, column, keys.absent(column));
        let entries: &mut [Entry] = entries.take(2 * self.half())?;
        entries.fill(Entry { present: 0, start: 0 });
        for place in marks[..count].iter().map(|mark| mark[0]).chain(columns().map(absent)) {
            entries[place as usize / 32].present |= 1 << (place % 32);
        }
        let of = |(half, column): (usize, usize)| {
            half * self.half() + self.starts[column]..half * self.half() + self.starts[column + 1]
        };
        let end = columns().fold(0, |start, column| number(&mut entries[of(column)], start) + 1);
        let rows: &mut [Rows] = rows.take(end)?;
        rows.fill([0; CHUNK / 64]);
        let at = |place: u32| entries[place as usize / 32].above(place) - 1;
        marks[..count]
            .iter()
            .for_each(|&[place, row]| rows[at(place)][row as usize / 64 % (CHUNK / 64)] |= 1 << (row % 64));
        for column in columns() {
            let (first, end) =
                (entries[of(column).start].start as usize, entries[of(column).end - 1].above(31));
            let lacking = !accumulate(simd, &mut rows[first..end]);
            for own in &mut rows[first..=at(absent(column))] {
                (u64x8::from_slice(simd, own) | lacking).store_slice(own);
            }
        }
        if halves == 1 {
            entries.copy_within(..self.half(), self.half());
        }
        Ok(Table { entries, rows })
    }
}

/// Gives a column's keys their places in the table from `start` on, and returns where they end.
#[inline(always)]
fn number(entries: &mut [Entry], start: usize) -> usize {
    entries.iter_mut().fold(start, |next, entry| {
        entry.start = next as u32;
        next + entry.present.count_ones() as usize
    })
}

/// Says that the first `count` keys occur.
#[inline(always)]
fn mark_all(entries: &mut [Entry], count: usize) {
    for (at, entry) in entries.iter_mut().enumerate() {
        entry.present = ((1u64 << count.saturating_sub(32 * at).min(32)) - 1) as u32;
    }
}

/// From the rows with each key to those with at least that key. Returns all of them.
#[inline(always)]
fn accumulate<S: Simd>(simd: S, rows: &mut [Rows]) -> u64x8<S> {
    let mut above = u64x8::splat(simd, 0);
    for own in rows.iter_mut().rev() {
        above |= u64x8::from_slice(simd, own);
        above.store_slice(own);
    }
    above
}

/// From `start` on, writes the rows above each of a column's keys, which are at most `last`. Of many keys, only those
/// that occur get a place. Returns where the places end.
#[simd]
fn sort_rows<S: Simd>(
    simd: S,
    keys: &mut [u32],
    last: usize,
    entries: &mut [Entry],
    rows: &mut [Rows],
    start: usize,
) -> usize {
    let few = last < keys.len().max(CHUNK / 4);
    if few {
        mark_all(entries, last + 1);
    } else {
        mark(entries, keys);
    }
    let end = number(entries, start);
    if !few {
        to_places(entries, keys, start);
    }
    let (mut highs, mut lows) = ([0; CHUNK], [0; CHUNK]);
    lows.iter_mut().zip(&*keys).for_each(|(low, &place)| *low = (place % BASE as u32) as i8);
    // This is for a threshold below every key that occurs.
    rows[start] = [u64::MAX; CHUNK / 64];
    if end - start <= BASE {
        for (digit, rows) in rows[start + 1..=end].iter_mut().enumerate() {
            *rows = above(simd, &lows, digit);
        }
        return end + 1;
    }
    highs.iter_mut().zip(&*keys).for_each(|(high, &place)| *high = (place / BASE as u32) as i8);
    let mut low_above = [[0; CHUNK / 64]; BASE];
    for (digit, rows) in low_above.iter_mut().enumerate().take(BASE - 1) {
        *rows = above(simd, &lows, digit);
    }
    let (mut high_above, mut at_least) = ([[0; CHUNK / 64]; CHUNK / BASE], u64x8::splat(simd, u64::MAX));
    for (digit, rows) in high_above.iter_mut().enumerate().take((end - start - 1) / BASE) {
        *rows = above(simd, &highs, digit);
    }
    for (rows, high) in rows[start + 1..=end].chunks_mut(BASE).zip(&high_above) {
        let high = u64x8::from_slice(simd, high);
        for (rows, low) in rows.iter_mut().zip(&low_above) {
            (high | (at_least & u64x8::from_slice(simd, low))).store_slice(rows);
        }
        at_least = high;
    }
    end + 1
}

/// Says which keys occur.
#[inline(always)]
fn mark(entries: &mut [Entry], keys: &[u32]) {
    entries.fill(Entry { present: 0, start: 0 });
    keys.iter().for_each(|&key| entries[key as usize / 32].present |= 1 << (key % 32));
}

/// Replaces each key with its place among those that occur.
#[inline(always)]
fn to_places(entries: &[Entry], keys: &mut [u32], start: usize) {
    keys.iter_mut().for_each(|key| *key = (entries[*key as usize / 32].above(*key) - start - 1) as u32);
}

#[inline(always)]
fn above<S: Simd>(simd: S, digits: &[i8; CHUNK], digit: usize) -> Rows {
    let mut rows = [0; CHUNK / 64];
    for (word, digits) in rows.iter_mut().zip(digits.as_chunks::<64>().0) {
        *word = i8x64::from_slice(simd, digits).simd_gt(digit as i8).to_bitmask();
    }
    rows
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
