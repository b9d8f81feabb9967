//! Whole prediction arrays, cut into blocks and spread over the cores.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::dispatch;
use ndarray::{ArrayView2, s};

use super::{Combiner, Scratch};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::Float;
use crate::pool::Workers;
use crate::simd::level;

/// Rows in one task, as a multiple of `block_rows`, when a row has `columns` values from each of `members`.
pub fn task_rows(rows: usize, columns: usize, members: usize, block_rows: usize, threads: usize) -> usize {
    // At least enough to repay waking a thread, and at most what keeps Ctrl-C prompt. Large tasks
    // also keep two threads from faulting in the same huge page of the output.
    let (least, most) = ((1 << 16) / (members * columns), (1 << 22) / (members * columns));
    (rows / (8 * threads)).clamp(least, most).max(1).next_multiple_of(block_rows)
}

/// Each member's `rows` as one flat slice. Only members that are not row-major are copied.
pub fn row_blocks<'a, T: Pod>(
    members: &'a [ArrayView2<T>],
    rows: Range<usize>,
    copies: &'a mut Buffer,
) -> Result<Vec<&'a [T]>> {
    let width = members[0].ncols();
    let strided = members.iter().filter(|member| !member.is_standard_layout()).count();
    let mut copies = copies.take(strided * rows.len() * width)?.chunks_exact_mut(rows.len() * width);
    let block = |member: &'a ArrayView2<T>| {
        if let Some(flat) = member.as_slice() {
            return &flat[rows.start * width..rows.end * width];
        }
        let (copy, part) =
            (copies.next().expect("one copy a strided member"), member.slice(s![rows.clone(), ..]));
        if width > rows.len() {
            for (row, copy) in part.rows().into_iter().zip(copy.chunks_exact_mut(width)) {
                copy.iter_mut().enumerate().for_each(|(at, slot)| *slot = row[at]);
            }
        } else {
            for (class, column) in part.columns().into_iter().enumerate() {
                copy.chunks_exact_mut(width).enumerate().for_each(|(at, row)| row[class] = column[at]);
            }
        }
        &*copy
    };
    Ok(members.iter().map(block).collect())
}

/// `members` are those that count, each with the rows of `out` and the combiner's width.
pub fn combine<T: Float>(
    combiner: &Combiner,
    members: &[ArrayView2<T>],
    workers: Workers,
    out: &mut [T],
) -> Result<()> {
    let (width, block_rows) = (combiner.width, combiner.block_rows());
    let task_rows = task_rows(out.len() / width, width, members.len(), block_rows, workers.threads);
    let tasks = out.chunks_mut(task_rows * width).enumerate();
    workers.run(tasks, |(scratch, copies): &mut (Scratch, Buffer), (task, out)| {
        for (index, out) in out.chunks_mut(block_rows * width).enumerate() {
            let start = task * task_rows + index * block_rows;
            let blocks = row_blocks(members, start..start + out.len() / width, copies)?;
            dispatch!(level(), simd => combiner.block(simd, &blocks, scratch, out))
                .map_err(|error| error.located(start, combiner.weights.kept()))?;
        }
        Ok(())
    })
}
