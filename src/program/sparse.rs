//! A CSR matrix, and a checked block of its rows.

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ndarray::{Ix1, s};
use num_traits::AsPrimitive;

use super::array::{Array, with_view};
use super::doubt::REFUSAL;
use super::vocabulary::EXACT_INTEGERS;
use crate::buffer::Buffer;
use crate::error::{Result, ensure};
use crate::float::any_outside;

/// SciPy's three arrays, where they lie.
pub struct Csr<'a> {
    pub values: Array<'a, Ix1>,
    pub columns: Array<'a, Ix1>,
    pub starts: Array<'a, Ix1>,
}

#[derive(Default)]
pub struct SparseBlock {
    /// Where each row's entries start and end.
    pub spans: Buffer,
    columns: Buffer,
    values: Buffer,
    entries: usize,
}

/// Rows whose columns are in range and differ, and whose values are ordinary. They need not be in order.
#[derive(Clone, Copy)]
pub struct SparseRows<'a> {
    spans: &'a [[usize; 2]],
    columns: &'a [u32],
    values: &'a [f64],
}

#[inline(always)]
fn copy<T: Copy>(array: &Array<Ix1>, start: usize, out: &mut [T], cast: impl Fn(i64, f64) -> T) {
    with_view!(array, view => {
        let part = view.slice(s![start..start + out.len()]);
        match part.as_slice() {
            Some(part) => out.iter_mut().zip(part).for_each(|(out, x)| *out = cast(x.as_(), x.as_())),
            None => out.iter_mut().zip(part).for_each(|(out, x)| *out = cast(x.as_(), x.as_())),
        }
    })
}

impl SparseBlock {
    /// Copies as many rows as there are `doubts`. Libraries differ on a repeated column, and on a value that is
    /// huge or no number, so such a row is refused and left empty.
    #[simd]
    pub fn load<S: Simd>(
        &mut self,
        _: S,
        matrix: &Csr,
        features: usize,
        start: usize,
        doubts: &mut [u8],
    ) -> Result<()> {
        let mut starts = vec![0; doubts.len() + 1];
        copy(&matrix.starts, start, &mut starts, |at, _| at as usize);
        let (first, end) = (starts[0], starts[doubts.len()]);
        let stored = matrix.values.shape()[0].min(matrix.columns.shape()[0]);
        ensure!(starts.is_sorted() && end <= stored, "the sparse matrix's indptr is damaged");
        self.entries = end - first;
        let (columns, values) =
            (self.columns.take::<u32>(self.entries)?, self.values.take::<f64>(self.entries)?);
        copy(&matrix.columns, first, columns, |at, _| (at as u64).min(u32::MAX.into()) as u32);
        copy(&matrix.values, first, values, |_, value| value);
        let last = columns.iter().fold(0, |last, &column| last.max(column));
        ensure!((last as usize) < features, "the sparse matrix has an entry outside its columns");

        let limit = EXACT_INTEGERS - 1.0;
        let odd = any_outside(values, limit, true);
        // In sorted rows, the columns fall back only where a row starts.
        let falls = |columns: &[u32]| {
            columns.iter().zip(columns.iter().skip(1)).map(|(a, b)| u32::from(a >= b)).sum::<u32>()
        };
        let (mut unexplained, spans) = (falls(columns), self.spans.take::<[usize; 2]>(doubts.len())?);
        for (span, ends) in spans.iter_mut().zip(starts.windows(2)) {
            *span = [ends[0] - first, ends[1] - first];
            unexplained -=
                u32::from(0 < span[0] && span[0] < span[1] && columns[span[0] - 1] >= columns[span[0]]);
        }
        let mut seen = vec![0u64; if unexplained > 0 { features.div_ceil(64) } else { 0 }];
        for (span, doubt) in spans.iter_mut().zip(doubts).filter(|_| odd || unexplained > 0) {
            let mut refused = odd && any_outside(&values[span[0]..span[1]], limit, true);
            if unexplained > 0 {
                for &column in &columns[span[0]..span[1]] {
                    let (word, bit) = (&mut seen[column as usize / 64], 1 << (column % 64));
                    (refused, *word) = (refused | (*word & bit != 0), *word | bit);
                }
                columns[span[0]..span[1]].iter().for_each(|&column| seen[column as usize / 64] = 0);
            }
            if refused {
                (*doubt, *span) = (REFUSAL, [0, 0]);
            }
        }
        Ok(())
    }

    /// For rows that are then written in order, with at most so many entries in all.
    pub fn make_room(&mut self, rows: usize, entries: usize) -> Result<()> {
        self.spans.take::<[usize; 2]>(rows)?;
        self.columns.take::<u32>(entries + 1)?;
        self.values.take::<f64>(entries + 1)?;
        self.entries = 0;
        Ok(())
    }

    /// For so many entries beyond those that have been written.
    pub fn make_more_room(&mut self, entries: usize) -> Result<()> {
        let room = (self.entries + entries + 1).next_power_of_two();
        self.columns.take::<u32>(room)?;
        self.values.take::<f64>(room).map(drop)
    }

    /// Stores the entries that are not zero. If one is NaN or huge, stores none and returns false.
    #[inline(never)]
    pub fn write_row(&mut self, row: usize, entries: impl Iterator<Item = (u32, f64)>) -> bool {
        let (columns, values) = (self.columns.all::<u32>(), self.values.all::<f64>());
        let (start, mut end, mut ordinary) = (self.entries, self.entries, true);
        for (column, value) in entries {
            (columns[end], values[end]) = (column, value);
            (end, ordinary) = (end + usize::from(value != 0.0), ordinary & (value.abs() < EXACT_INTEGERS));
        }
        self.entries = if ordinary { end } else { start };
        self.spans.all()[row] = [start, self.entries];
        ordinary
    }

    /// Copies some entries to where the next row goes, to be changed there. `keep_row` then makes it a row.
    #[inline(always)]
    pub fn draft(&mut self, (columns, values): (&[u32], &[f64])) -> (&mut [u32], &mut [f64]) {
        let span = self.entries..self.entries + columns.len();
        let own = (&mut self.columns.all()[span.clone()], &mut self.values.all()[span]);
        own.0.copy_from_slice(columns);
        own.1.copy_from_slice(values);
        own
    }

    /// The first so many entries of the draft.
    pub fn keep_row(&mut self, row: usize, entries: usize) {
        self.spans.all()[row] = [self.entries, self.entries + entries];
        self.entries += entries;
    }

    /// Stores the same row of several blocks, each with its columns moved by the number beside it.
    pub fn write_joined(&mut self, row: usize, parts: &[(SparseRows, u32)]) {
        let start = self.entries;
        for (rows, first) in parts {
            let (columns, values) = rows.row(row);
            self.columns.all::<u32>()[self.entries..]
                .iter_mut()
                .zip(columns)
                .for_each(|(to, at)| *to = first + at);
            self.values.all::<f64>()[self.entries..][..values.len()].copy_from_slice(values);
            self.entries += values.len();
        }
        self.spans.all()[row] = [start, self.entries];
    }

    pub fn rows(&self, rows: usize) -> SparseRows<'_> {
        SparseRows {
            spans: self.spans.get(rows),
            columns: self.columns.get(self.entries),
            values: self.values.get(self.entries),
        }
    }

    pub fn bytes(&self) -> usize {
        self.spans.bytes() + self.columns.bytes() + self.values.bytes()
    }
}

impl<'a> SparseRows<'a> {
    pub fn count(&self) -> usize {
        self.spans.len()
    }

    /// At least as many as the entries of all its rows.
    pub fn stored(&self) -> usize {
        self.columns.len()
    }

    /// A row's columns, and their values.
    #[inline(always)]
    pub fn row(&self, row: usize) -> (&'a [u32], &'a [f64]) {
        let [start, end] = self.spans[row];
        (&self.columns[start..end], &self.values[start..end])
    }

    #[inline(always)]
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone + use<'a> {
        let (columns, values) = self.row(row);
        columns.iter().zip(values).map(|(&column, &value)| (column as usize, value))
    }
}
