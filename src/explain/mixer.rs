//! Predicting mixes, a block at a time, from the rows as the model's readers give them.

use std::sync::{Mutex, PoisonError};

use ndarray::{ArrayView2, aview1};

use crate::buffer::reserved;
use crate::engine::Given;
use crate::error::{Error, Result, ensure};
use crate::model::{Input, Model};
use crate::pool::Workers;
use crate::program::Request;
use crate::program::array::Array;
use crate::program::column::{Chunk, Column, Reading};
use crate::program::sparse::{Csr, SparseBlock};
use crate::program::table::Table;
use crate::program::values::Shape;
use crate::text::documents::Memory;

const BLOCK_MIXES: usize = 4096;
const BLOCK_FEATURES: usize = 1 << 18;
/// The numbers have been read already.
const AS_THEY_ARE: Reading = Reading { vocabulary: None, null: f64::NAN, integer_limit: f64::INFINITY };

/// What one of a model's sources reads, for all the rows. Each part is beside the column of X that it is of.
enum Read {
    Features(Vec<(usize, Vec<f64>)>, bool),
    /// With a doubt for each row.
    Counts(usize, SparseBlock, Vec<u8>),
}

/// Some mixes, as `Mixes` has them.
#[derive(Clone, Copy)]
pub struct MixesView<'a> {
    pub explained: &'a [i64],
    pub background: &'a [i64],
    pub taken: ArrayView2<'a, u8>,
}

pub struct Mixer {
    rows: usize,
    reads: Vec<Read>,
}

impl Mixer {
    /// `columns` has the column of X for each of the table's.
    pub fn new(model: &Model, given: Vec<Given>, rows: usize, columns: &[usize]) -> Result<Self> {
        let column = |at: usize| {
            columns.get(at).copied().ok_or_else(|| Error::Invalid(format!("X lacks column {at}")))
        };
        let mut reads = Vec::new();
        for (given, (source, shape)) in given.into_iter().zip(model.sources()) {
            ensure!(given.fits(rows, shape), "a table is not {rows} rows of {shape:?}");
            reads.push(match (given, shape) {
                (Given::Table(table), Shape::Features(width)) => {
                    let positions: Vec<usize> = match &source.reader {
                        Some(reader) => reader.features().map(|own| own.0).collect(),
                        None => (0..width).collect(),
                    };
                    let feature = |(at, position)| Ok((column(position)?, table.feature(at, rows)?));
                    Read::Features(
                        positions.into_iter().enumerate().map(feature).collect::<Result<_>>()?,
                        table.is_row_major(),
                    )
                }
                (Given::Documents(documents), _) => {
                    let (mut counts, mut doubts) = (SparseBlock::default(), vec![0; rows]);
                    documents.load(0, &mut Memory::default(), &mut counts, &mut doubts)?;
                    Read::Counts(column(documents.counter.position)?, counts, doubts)
                }
                _ => return Err(Error::Invalid("only tables and documents can be mixed".into())),
            });
        }
        Ok(Self { rows, reads })
    }

    /// The columns of X that the model reads. Some come more than once.
    pub fn columns(&self) -> Vec<usize> {
        let own = |read: &Read| match read {
            Read::Features(features, _) => features.iter().map(|own| own.0).collect(),
            Read::Counts(column, ..) => vec![*column],
        };
        self.reads.iter().flat_map(own).collect()
    }

    /// Fills `out`, which has a row for each mix. Returns the mixes that are doubted.
    pub fn predict(
        &self,
        model: &Model,
        asked: MixesView,
        workers: Workers,
        out: &mut [f64],
    ) -> Result<Vec<usize>> {
        let (count, columns) = (asked.explained.len(), self.columns());
        let exist = asked.explained.iter().chain(asked.background).all(|&row| (row as usize) < self.rows);
        let fit = [asked.background.len(), asked.taken.nrows()] == [count; 2]
            && columns.iter().all(|&own| own < asked.taken.ncols());
        ensure!(exist && fit, "mixes of rows or columns that there are not");
        let (width, doubted) = (out.len() / count.max(1), Mutex::new(Vec::new()));
        let step = BLOCK_MIXES
            .min(BLOCK_FEATURES / columns.len().max(1))
            .min(count.div_ceil(workers.threads))
            .max(1);
        workers.run(out.chunks_mut((step * width).max(1)).enumerate(), |(): &mut (), (block, out)| {
            let mixes = block * step..count.min((block + 1) * step);
            let rows_of = |column: usize| {
                let row = move |mix: usize| {
                    std::hint::select_unpredictable(
                        asked.taken[[mix, column]] != 0,
                        asked.explained[mix],
                        asked.background[mix],
                    )
                };
                mixes.clone().map(move |mix| row(mix) as usize)
            };
            let counts: Vec<_> =
                self.reads.iter().map(|read| self.counts(read, rows_of)).collect::<Result<_>>()?;
            let given = self.reads.iter().zip(&counts).map(|(read, (values, places, starts))| match read {
                Read::Features(features, row_major) => {
                    let mixed = |(column, all): &(usize, Vec<f64>)| {
                        Column::new(
                            [Chunk::ready(rows_of(*column).map(|row| all[row]).collect())],
                            AS_THEY_ARE,
                        )
                    };
                    Given::Table(Table::Columns(features.iter().map(mixed).collect(), *row_major))
                }
                Read::Counts(..) => Given::Sparse(Csr {
                    values: Array::F64(aview1(values)),
                    columns: Array::U32(aview1(places)),
                    starts: Array::I64(aview1(starts)),
                }),
            });
            let input = Input { rows: mixes.len(), given: given.collect(), answers: Vec::new(), clocks: &[] };
            let outcome = model.predict(
                Request::Combined,
                input,
                Workers::SERIAL,
                [bytemuck::cast_slice_mut(out), &mut []],
            )?;
            let own = outcome.doubted.values().flat_map(|own| &own.rows).map(|own| mixes.start + own.0);
            doubted.lock().unwrap_or_else(PoisonError::into_inner).extend(own);
            Ok(())
        })?;
        let mut doubted = doubted.into_inner().unwrap_or_else(PoisonError::into_inner);
        doubted.sort_unstable();
        doubted.dedup();
        Ok(doubted)
    }

    /// A CSR matrix of some documents' counts; empty for any other source.
    fn counts<R: Iterator<Item = usize>>(
        &self,
        read: &Read,
        rows_of: impl Fn(usize) -> R,
    ) -> Result<(Vec<f64>, Vec<u32>, Vec<i64>)> {
        let Read::Counts(column, counts, doubts) = read else { return Ok(Default::default()) };
        // NaN gets a row refused, as its document was.
        let of = |row: usize| {
            if doubts[row] == 0 { counts.rows(self.rows).row(row) } else { (&[0][..], &[f64::NAN][..]) }
        };
        let entries = rows_of(*column).map(|row| of(row).0.len()).sum();
        let (mut values, mut places, mut starts) = (reserved(entries)?, reserved(entries)?, vec![0]);
        for (own_places, own_values) in rows_of(*column).map(of) {
            places.extend_from_slice(own_places);
            values.extend_from_slice(own_values);
            starts.push(values.len() as i64);
        }
        Ok((values, places, starts))
    }
}
