//! X where it lies: a matrix of any number type, or a frame's columns.

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, Axis, Ix2, s};
use num_traits::AsPrimitive;

use super::array::{Array, with_view};
use super::column::Column;
use super::doubt::{REFUSAL, refuse_if};
use super::tiles::{Lanes, TILE};
use super::vocabulary::{EXACT_INTEGERS, REFUSED, is_refused};
use crate::buffer::reserved;
use crate::error::Result;

/// The rows of a column that are read at once.
const RUN: usize = 16 * TILE;

pub enum Table<'a> {
    Matrix(Array<'a, Ix2>),
    /// With whether they are those of one row-major matrix.
    Columns(Vec<Column<'a>>, bool),
}

impl Table<'_> {
    pub fn has_shape(&self, rows: usize, features: usize) -> bool {
        match self {
            Self::Matrix(matrix) => matrix.shape() == [rows, features],
            Self::Columns(all, _) => all.len() == features && all.iter().all(|own| own.rows == rows),
        }
    }

    pub fn is_row_major(&self) -> bool {
        match self {
            Self::Matrix(matrix) => with_view!(matrix, view => is_row_major(view)),
            Self::Columns(_, row_major) => *row_major,
        }
    }

    /// The first feature for which `read_columns` refuses a row.
    pub fn culprit(&self, row: usize, features: usize) -> Option<usize> {
        (0..features).find(|&feature| {
            let mut number = [0.0];
            self.read_marked(feature, row, &mut number);
            is_refused(number[0])
        })
    }

    /// All of one feature, with `REFUSED` for a value that cannot be read exactly.
    pub fn feature(&self, feature: usize, rows: usize) -> Result<Vec<f64>> {
        let mut numbers = reserved(rows)?;
        numbers.resize(rows, 0.0);
        self.read_marked(feature, 0, &mut numbers);
        Ok(numbers)
    }

    fn read_marked(&self, feature: usize, start: usize, out: &mut [f64]) {
        match self {
            Self::Matrix(matrix) => {
                let mut doubts = vec![0; out.len()];
                with_view!(matrix, view => read(view, start, feature, out, &mut doubts));
                out.iter_mut().zip(doubts).filter(|own| own.1 != 0).for_each(|own| *own.0 = REFUSED);
            }
            Self::Columns(columns, _) => columns[feature].read(start, out),
        }
    }

    /// Converts some rows a column at a time, and refuses those with a value that it cannot read exactly.
    #[simd]
    pub fn read_columns<S: Simd>(
        &self,
        _: S,
        start: usize,
        out: &mut [Lanes],
        features: usize,
        doubts: &mut [u8],
    ) {
        let mut numbers = [0.0; RUN];
        let runs = out.chunks_mut(RUN / TILE * features).zip(doubts.chunks_mut(RUN));
        for (start, (out, doubts)) in (start..).step_by(RUN).zip(runs) {
            let numbers = &mut numbers[..doubts.len()];
            for feature in 0..features {
                match self {
                    Self::Matrix(matrix) => {
                        with_view!(matrix, view => read(view, start, feature, numbers, doubts))
                    }
                    Self::Columns(columns, _) => {
                        columns[feature].read(start, numbers);
                        if numbers.iter().fold(false, |any, &number| any | is_refused(number)) {
                            for (number, doubt) in numbers.iter_mut().zip(&mut *doubts) {
                                (*number, *doubt) =
                                    if is_refused(*number) { (0.0, REFUSAL) } else { (*number, *doubt) };
                            }
                        }
                    }
                }
                let (whole, rest) = numbers.as_chunks::<TILE>();
                out[feature..].iter_mut().step_by(features).zip(whole).for_each(|(lanes, own)| *lanes = *own);
                if !rest.is_empty() {
                    out[whole.len() * features + feature][..rest.len()].copy_from_slice(rest);
                }
            }
        }
    }
}

#[inline(always)]
fn read<T: AsPrimitive<f64>>(
    matrix: &ArrayView2<T>,
    start: usize,
    feature: usize,
    out: &mut [f64],
    doubts: &mut [u8],
) where
    f64: AsPrimitive<T>,
{
    let column = matrix.index_axis(Axis(1), feature).slice_move(s![start..start + out.len()]);
    match column.as_slice() {
        Some(values) => out.iter_mut().zip(values).for_each(|(out, value)| *out = value.as_()),
        None => out.iter_mut().enumerate().for_each(|(row, out)| *out = column[row].as_()),
    }
    if size_of::<T>() == 8 && AsPrimitive::<T>::as_(0.5f64).as_() == 0.0 {
        doubts.iter_mut().zip(&*out).for_each(|(doubt, x)| *doubt |= refuse_if(x.abs() >= EXACT_INTEGERS));
    }
}

/// Whether NumPy would walk along the matrix's rows, which decides the order of its sums.
fn is_row_major<T>(matrix: &ArrayView2<T>) -> bool {
    matrix.nrows() == 1 || matrix.strides()[1].abs() <= matrix.strides()[0].abs()
}
