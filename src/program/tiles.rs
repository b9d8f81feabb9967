//! A block of X, converted once for all the members that read it.

use std::ops::Deref;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, Axis, s};

use super::array::Array;
use super::table::Table;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, any_outside, convert, for_columns};
use crate::simd::prefetch;

/// Rows in a tile.
pub const TILE: usize = 32;
/// One feature of a tile's rows.
pub type Lanes = [f64; TILE];

/// The few features of a wide table that any member reads.
pub struct Selection {
    features: Vec<usize>,
    /// Each one's place among them, by feature.
    slots: Vec<u32>,
}

impl Selection {
    /// `None` unless it pays. `used` are below `of`.
    pub fn new(used: impl Iterator<Item = usize>, of: usize) -> Option<Self> {
        let (mut features, mut slots) = (vec![0], vec![0; of]);
        for feature in used {
            if feature > 0 && slots[feature] == 0 {
                slots[feature] = features.len() as u32;
                features.push(feature);
            }
        }
        (4 * features.len() <= of).then_some(Self { features, slots })
    }

    /// Copies the selected features, unless some value of the block is not ordinary or is costly to screen.
    #[simd]
    fn gather<S: Simd, T: Float>(&self, _: S, block: ArrayView2<T>, out: &mut [Lanes]) -> bool {
        let (limit, count) = (T::from_f64(f32::MAX.into()), self.features.len());
        let row_major = block.strides()[1] == 1;
        for (index, line) in block.axis_iter(Axis(usize::from(!row_major))).enumerate() {
            let Some(values) = line.to_slice() else { return false };
            if any_outside(values, limit, true) {
                return false;
            }
            if row_major {
                pick(values, &self.features, &mut out[index / TILE * count..], index % TILE);
            } else if index == 0 || self.slots[index] > 0 {
                let tiles = out[self.slots[index] as usize..].iter_mut().step_by(count);
                tiles.zip(values.chunks(TILE)).for_each(|(lanes, values)| convert(values, lanes));
            }
        }
        true
    }
}

/// What is known about a block of features.
#[derive(Clone, Default)]
pub struct Layout {
    /// The features in a tile.
    pub features: usize,
    pub selection: Option<Arc<Selection>>,
    /// Whether the table was row-major, which decides the order of NumPy's sums.
    pub row_major: bool,
    /// Whether every value is a finite number within float32's range.
    pub ordinary: bool,
}

impl Layout {
    /// Converts as many rows of a table as there are `doubts`, from `start` on.
    #[simd]
    pub fn load<S: Simd>(
        simd: S,
        table: &Table,
        features: usize,
        selection: Option<&Arc<Selection>>,
        start: usize,
        buffer: &mut Buffer,
        doubts: &mut [u8],
    ) -> Result<Self> {
        let (rows, part) = (doubts.len(), s![start..start + doubts.len(), ..]);
        if let Some(chosen) = selection {
            let lanes = blank(buffer, rows, chosen.features.len())?;
            let gathered = match table {
                Table::Matrix(Array::F32(matrix)) => chosen.gather(simd, matrix.slice(part), lanes),
                Table::Matrix(Array::F64(matrix)) => chosen.gather(simd, matrix.slice(part), lanes),
                _ => false,
            };
            if gathered {
                let (features, selection) = (chosen.features.len(), selection.cloned());
                return Ok(Self { features, selection, row_major: true, ordinary: true });
            }
        }
        let row = match table {
            Table::Matrix(Array::F64(matrix)) if rows == 1 => {
                (*matrix).index_axis_move(Axis(0), start).to_slice()
            }
            _ => None,
        };
        if let Some(row) = row {
            // One row is screened before it is spread, which saves two passes over its tile.
            buffer
                .take::<Lanes>(features)?
                .iter_mut()
                .zip(row)
                .for_each(|(lanes, &value)| *lanes = [value; TILE]);
            let ordinary = !any_outside(row, f32::MAX.into(), true);
            return Ok(Self { features, selection: None, row_major: true, ordinary });
        }
        let lanes = blank(buffer, rows, features)?;
        let row_major = table.is_row_major();
        match table {
            Table::Matrix(Array::F32(matrix)) if row_major => transpose(simd, matrix.slice(part), lanes),
            Table::Matrix(Array::F64(matrix)) if row_major => transpose(simd, matrix.slice(part), lanes),
            _ => table.read_columns(simd, start, lanes, features, doubts),
        }
        let ordinary = !any_outside(lanes.as_flattened(), f32::MAX.into(), true);
        Ok(Self { features, selection: None, row_major, ordinary })
    }
}

/// Room for the tiles of some rows, with the spare lanes at zero.
#[inline(always)]
fn blank(buffer: &mut Buffer, rows: usize, features: usize) -> Result<&mut [Lanes]> {
    let lanes: &mut [Lanes] = buffer.take(rows.div_ceil(TILE) * features)?;
    lanes[rows / TILE * features..].fill([0.0; TILE]);
    Ok(lanes)
}

/// Rows as `[tile][feature][lane]`, so that a vector holds one feature of several rows.
/// The spare lanes of the last tile hold zeros, or the values of other rows.
pub struct Tiles<'a> {
    lanes: &'a [Lanes],
    layout: &'a Layout,
    pub rows: usize,
}

impl Deref for Tiles<'_> {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        self.layout
    }
}

impl<'a> Tiles<'a> {
    pub fn new(buffer: &'a Buffer, layout: &'a Layout, rows: usize) -> Self {
        Self { lanes: buffer.get(rows.div_ceil(TILE) * layout.features), layout, rows }
    }

    pub fn iter(&self) -> std::slice::ChunksExact<'a, Lanes> {
        self.lanes.chunks_exact(self.features)
    }

    pub fn tile(&self, tile: usize) -> &'a [Lanes] {
        &self.lanes[tile * self.features..][..self.features]
    }

    /// Where a feature is in a tile.
    #[inline(always)]
    pub fn slot(&self, feature: usize) -> usize {
        self.selection.as_ref().map_or(feature, |selection| selection.slots[feature] as usize)
    }

    /// The rows with their spare lanes.
    pub fn padded_rows(&self) -> usize {
        self.rows.next_multiple_of(TILE)
    }
}

#[simd]
fn transpose<S: Simd, T: Float>(simd: S, block: ArrayView2<T>, out: &mut [Lanes]) {
    let features = block.ncols();
    let lanes = S::f64s::LEN;
    if let Some(flat) = block.as_slice() {
        for (index, rows) in flat.chunks(lanes * features).enumerate() {
            let (tile, lane) =
                (&mut out[index * lanes / TILE * features..][..features], index * lanes % TILE);
            if rows.len() == lanes * features && features >= lanes {
                // The last square overlaps the one before it.
                for first in (0..features).step_by(lanes).map(|first| first.min(features - lanes)) {
                    transpose_square(simd, &rows[first..], features, &mut tile[first..], lane);
                }
            } else {
                for (row, values) in rows.chunks_exact(features).enumerate() {
                    spread_row(values, tile, lane + row);
                }
            }
        }
    } else {
        for (index, row) in block.rows().into_iter().enumerate() {
            let tile = &mut out[index / TILE * features..][..features];
            tile.iter_mut()
                .enumerate()
                .for_each(|(feature, lanes)| lanes[index % TILE] = row[feature].as_f64());
        }
    }
}

#[inline(always)]
fn transpose_square<S: Simd, T: Float>(simd: S, rows: &[T], stride: usize, tile: &mut [Lanes], lane: usize) {
    let lanes = S::f64s::LEN;
    let tile = &mut tile[..lanes];
    for row in 0..lanes {
        prefetch(rows.as_ptr().wrapping_add((row + TILE) * stride));
    }
    for_columns::<S, T, f64>(
        simd,
        rows,
        stride,
        #[inline(always)]
        |feature, values| values.store_slice(&mut tile[feature][lane..lane + lanes]),
    );
}

/// For each row of a tile, `start` plus the sum of `term(value, parameter)` over the features.
#[inline(always)]
pub fn sum_terms<S: Simd, P>(
    simd: S,
    tile: &[Lanes],
    parameters: &[P],
    start: f64,
    term: impl Fn(S::f64s, &P) -> S::f64s,
) -> Lanes {
    const VECTORS: usize = 4;
    let (lanes, mut out) = (S::f64s::LEN, [0.0; TILE]);
    for first in (0..TILE).step_by(VECTORS * lanes) {
        let mut sums = [S::f64s::splat(simd, start); VECTORS];
        for (values, parameter) in tile.iter().zip(parameters) {
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum +=
                    term(S::f64s::from_slice(simd, &values[first + vector * lanes..][..lanes]), parameter);
            }
        }
        for (vector, sum) in sums.iter().enumerate() {
            sum.store_slice(&mut out[first + vector * lanes..][..lanes]);
        }
    }
    out
}

// These are not inlined, so that they stay scalar: gather and scatter instructions are slower.

#[inline(never)]
fn pick<T: Float>(values: &[T], features: &[usize], tile: &mut [Lanes], lane: usize) {
    tile.iter_mut().zip(features).for_each(|(lanes, &feature)| lanes[lane] = values[feature].as_f64());
}

#[inline(never)]
fn spread_row<T: Float>(values: &[T], tile: &mut [Lanes], lane: usize) {
    tile.iter_mut().zip(values).for_each(|(lanes, x)| lanes[lane] = x.as_f64());
}

/// Writes one output of a tile's rows into their row-major scores.
#[inline(never)]
pub fn scatter<T: Float>(lanes: &[T], output: usize, outputs: usize, scores: &mut [f64]) {
    for (row, lane) in scores.chunks_exact_mut(outputs).zip(lanes) {
        row[output] = lane.as_f64();
    }
}
