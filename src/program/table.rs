//! X where it lies: a matrix or columns, of any number type.

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ndarray::{ArrayView1, ArrayView2, Axis, Ix1, Ix2, s};
use num_traits::AsPrimitive;

use super::data::{Array, with_view};
use super::tiles::{Lanes, TILE};

/// Past this, float64 does not hold every integer, and libraries differ on how they round one.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

pub struct Column<'a> {
    pub values: Array<'a, Ix1>,
    /// If the values are the codes of categories, the number that each stands for. Any other code is missing.
    pub lookup: Option<&'a [f64]>,
}

pub enum Source<'a> {
    Matrix(Array<'a, Ix2>),
    Columns(Vec<Column<'a>>),
}

pub struct Table<'a> {
    pub source: Source<'a>,
    /// Whether the reader casts integers to float32.
    pub integers_as_float32: bool,
}

impl Table<'_> {
    pub fn has_shape(&self, rows: usize, features: usize) -> bool {
        match &self.source {
            Source::Matrix(matrix) => matrix.shape() == [rows, features],
            Source::Columns(all) => {
                all.len() == features && all.iter().all(|own| own.values.shape() == [rows])
            }
        }
    }

    /// Converts some rows a column at a time, and doubts those with an integer that it cannot read exactly.
    #[simd]
    pub fn read_columns<S: Simd>(
        &self,
        _: S,
        start: usize,
        out: &mut [Lanes],
        features: usize,
        doubts: &mut [u8],
    ) {
        let rows = start..start + doubts.len();
        for feature in 0..features {
            let tiles = out[feature..].iter_mut().step_by(features);
            match &self.source {
                Source::Matrix(matrix) => with_view!(matrix, view => {
                    self.read(view.index_axis(Axis(1), feature).slice_move(s![rows.clone()]), None, tiles, doubts)
                }),
                Source::Columns(columns) => with_view!(&columns[feature].values, view => {
                    self.read(view.slice(s![rows.clone()]), columns[feature].lookup, tiles, doubts)
                }),
            }
        }
    }

    #[inline(always)]
    fn read<'o, T: AsPrimitive<f64> + AsPrimitive<usize>>(
        &self,
        column: ArrayView1<T>,
        lookup: Option<&[f64]>,
        tiles: impl Iterator<Item = &'o mut Lanes>,
        doubts: &mut [u8],
    ) where
        f64: AsPrimitive<T>,
    {
        let integers = AsPrimitive::<f64>::as_(AsPrimitive::<T>::as_(0.5f64)) == 0.0;
        let mut copy = [AsPrimitive::<T>::as_(0.0); TILE];
        for (tile, (lanes, doubts)) in tiles.zip(doubts.chunks_mut(TILE)).enumerate() {
            let values = match column.as_slice() {
                Some(values) => &values[tile * TILE..][..doubts.len()],
                None => {
                    (0..doubts.len()).for_each(|lane| copy[lane] = column[tile * TILE + lane]);
                    &copy[..doubts.len()]
                }
            };
            if let Some(lookup) = lookup {
                for (lane, &code) in lanes.iter_mut().zip(values) {
                    *lane = lookup.get(AsPrimitive::<usize>::as_(code)).copied().unwrap_or(f64::NAN);
                }
                continue;
            }
            lanes.iter_mut().zip(values).for_each(|(lane, &value)| *lane = value.as_());
            if integers && size_of::<T>() == 8 {
                doubts
                    .iter_mut()
                    .zip(&*lanes)
                    .for_each(|(doubt, x)| *doubt |= u8::from(x.abs() >= EXACT_INTEGERS));
            }
            if integers && self.integers_as_float32 {
                lanes.iter_mut().for_each(|lane| *lane = f64::from(*lane as f32));
            }
        }
    }
}

/// Whether NumPy would walk along the matrix's rows, which decides the order of its sums.
pub fn is_row_major<T>(matrix: &ArrayView2<T>) -> bool {
    matrix.nrows() == 1 || matrix.strides()[1].abs() <= matrix.strides()[0].abs()
}
