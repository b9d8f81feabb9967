//! Scores for the greedy weight search, and the objective of the joint fit.
//!
//! A round tries every member as the next one to join a running sum. Each block of a candidate's
//! combination is made in cache and scored at once, so no candidate's whole output ever exists.
//! Blocks are cut by the data's shape alone and summed in order, so threads change no bit.

mod blend;
mod contested;
mod losses;
mod ranking;

use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::ArrayView2;

pub use self::blend::Blend;
pub use self::contested::total_mistakes;
pub use self::losses::{Loss, row_losses, total_losses};
pub use self::ranking::ordered_pairs;
use crate::buffer::{Buffer, reserved};
use crate::combine::arrays::row_blocks;
use crate::combine::rows;
use crate::error::{Result, ensure};
use crate::float::Float;
use crate::pool::Workers;
use crate::simd::{level, prefetch};

/// Values in a block, which stays in the first-level cache, and in a task, which stays in the second.
const BLOCK: usize = 1 << 10;
const TASK: usize = 1 << 15;

/// The members' outputs, all of one shape.
pub enum Tables<'a> {
    Float32(Vec<ArrayView2<'a, f32>>),
    Float64(Vec<ArrayView2<'a, f64>>),
}

/// Each member added to the sum of those chosen so far.
pub struct Candidates<'a> {
    tables: Tables<'a>,
    sum: Option<&'a [f64]>,
    /// How many outputs a candidate adds up, its own member's included.
    count: f64,
    /// The rows that count, if not all do. `rows` is then their number, and a range is of these.
    only: Option<Vec<usize>>,
    members: usize,
    rows: usize,
    width: usize,
}

/// One thread's memory for `Candidates::block`.
#[derive(Default)]
struct Reader {
    copies: Buffer,
    block: Buffer,
}

impl<'a> Candidates<'a> {
    /// `chosen` is the row-major sum so far, and how many outputs are in it.
    pub fn new(tables: Tables<'a>, chosen: Option<(&'a [f64], usize)>) -> Result<Self> {
        let shapes: Vec<_> = match &tables {
            Tables::Float32(all) => all.iter().map(|table| table.dim()).collect(),
            Tables::Float64(all) => all.iter().map(|table| table.dim()).collect(),
        };
        let (rows, width) = shapes.first().copied().unwrap_or_default();
        ensure!(rows > 0 && width > 0, "there are no outputs to score");
        ensure!(shapes.iter().all(|&shape| shape == (rows, width)), "the members' outputs differ in shape");
        let (sum, count) = chosen.map_or((None, 1.0), |(sum, count)| (Some(sum), count as f64 + 1.0));
        ensure!(sum.is_none_or(|sum| sum.len() == rows * width), "the sum has not the outputs' shape");
        Ok(Self { tables, sum, count, only: None, members: shapes.len(), rows, width })
    }

    fn task_rows(&self) -> usize {
        TASK.div_ceil(self.width)
    }

    fn blocks(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let step = BLOCK.div_ceil(self.width);
        rows.clone().step_by(step).map(move |start| start..rows.end.min(start + step))
    }

    /// Some rows of one candidate's sum, flat.
    fn block<'r>(&self, member: usize, rows: Range<usize>, reader: &'r mut Reader) -> Result<&'r mut [f64]> {
        let out = reader.block.take(rows.len() * self.width)?;
        match &self.tables {
            Tables::Float32(all) => self.fill(&all[member], rows, &mut reader.copies, out)?,
            Tables::Float64(all) => self.fill(&all[member], rows, &mut reader.copies, out)?,
        }
        Ok(out)
    }

    fn fill<T: Float>(
        &self,
        member: &ArrayView2<T>,
        rows: Range<usize>,
        copies: &mut Buffer,
        out: &mut [f64],
    ) -> Result<()> {
        if let (Some(only), Some(sum)) = (&self.only, self.sum) {
            dispatch!(level(), simd => add_rows(simd, member, sum, &only[rows.start..], out));
        } else {
            let sum = self.sum.map(|sum| &sum[rows.start * self.width..rows.end * self.width]);
            let own = row_blocks(std::slice::from_ref(member), rows, copies)?[0];
            dispatch!(level(), simd => add(simd, own, sum, out));
        }
        Ok(())
    }

    /// Restates every row as two classes: all the others together, and the row's class in `classes`.
    /// Log loss needs no more, so later rounds read two columns however many there were.
    pub fn against_rest(&self, classes: &[f64], workers: Workers, out: &mut [[f64; 2]]) -> Result<()> {
        self.check_classes(classes)?;
        ensure!(out.len() == self.members * self.rows, "the output has the wrong size");
        let mut tasks = reserved(self.members * self.rows.div_ceil(self.task_rows()))?;
        for (member, out) in out.chunks_mut(self.rows).enumerate() {
            let starts = (0..).step_by(self.task_rows());
            tasks.extend(out.chunks_mut(self.task_rows()).zip(starts).map(|(out, at)| (member, at, out)));
        }
        workers.run(tasks.into_iter(), |reader: &mut Reader, (member, start, out)| {
            for part in self.blocks(start..start + out.len()) {
                let block = self.block(member, part.clone(), reader)?;
                for (row, at) in block.chunks_exact_mut(self.width).zip(part) {
                    let own = std::mem::take(&mut row[classes[at] as usize]);
                    let rest = rows::reduce(row, |a, b| a + b);
                    out[at - start] = [rest, own];
                }
            }
            Ok(())
        })
    }

    fn check_classes(&self, classes: &[f64]) -> Result<()> {
        ensure!(classes.len() == self.rows, "got {} labels for {} rows", classes.len(), self.rows);
        let known =
            classes.iter().fold(true, |all, &class| all & (class >= 0.0) & (class < self.width as f64));
        ensure!(known, "a label is not one of the {} columns", self.width);
        Ok(())
    }

    fn check_weights(&self, weights: Option<&[f64]>) -> Result<()> {
        ensure!(weights.is_none_or(|weights| weights.len() == self.rows), "each row needs one weight");
        Ok(())
    }
}

#[simd]
fn add<S: Simd, T: Float>(_: S, own: &[T], sum: Option<&[f64]>, out: &mut [f64]) {
    if let Some(sum) = sum {
        for ((out, own), sum) in out.iter_mut().zip(own).zip(sum) {
            *out = sum + own.as_f64();
        }
    } else {
        for (out, own) in out.iter_mut().zip(own) {
            *out = own.as_f64();
        }
    }
}

/// Fills `out` from the first of `rows`; the next few are only asked for in advance.
#[simd]
fn add_rows<S: Simd, T: Float>(simd: S, own: &ArrayView2<T>, sum: &[f64], rows: &[usize], out: &mut [f64]) {
    let (width, flat) = (own.ncols(), own.as_slice());
    for (index, (out, &row)) in out.chunks_exact_mut(width).zip(rows).enumerate() {
        let sum = &sum[row * width..][..width];
        let Some(flat) = flat else {
            for ((out, own), sum) in out.iter_mut().zip(own.row(row)).zip(sum) {
                *out = sum + own.as_f64();
            }
            continue;
        };
        if let Some(&later) = rows.get(index + 8) {
            prefetch(&flat[later * width]);
            prefetch(&flat[later * width + width - 1]);
        }
        add(simd, &flat[row * width..][..width], Some(sum), out);
    }
}

fn zeros(len: usize) -> Result<Vec<f64>> {
    let mut values = reserved(len)?;
    values.resize(len, 0.0);
    Ok(values)
}
