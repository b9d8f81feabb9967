//! Whole prediction arrays, cut into blocks and spread over the cores.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, s};

use super::{Combiner, Rule, Scratch, refuse};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, any_outside, larger};
use crate::pool::Workers;
use crate::simd::level;

/// Of all the members together. Ctrl-C waits for a block, so thousands of members get shorter ones.
pub const MOST_BLOCK_BYTES: usize = 128 << 20;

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

/// The hardware prefetches a few streams without pause if the work between two reads of each is short.
/// More streams, or more work, call for long runs that make up for each restart.
fn block_bytes<T>(combiner: &Combiner) -> usize {
    let (members, weights) = (combiner.weights.kept().len(), &combiner.weights);
    let light = match combiner.rule {
        Rule::Average | Rule::Max | Rule::Min => true,
        Rule::Product => weights.whole(),
        Rule::Geometric => false,
        Rule::Median => weights.equal(),
        Rule::Majority => false,
    };
    let bytes = match combiner.width * size_of::<T>() {
        // Abstentions make a copy of every member's block.
        _ if combiner.omit => ((256 << 10) / members).clamp(512, 2 << 10),
        ..=512 if light && members <= 8 => 1 << 10,
        _ if matches!(combiner.rule, Rule::Product | Rule::Geometric) && !light => 2048 * size_of::<T>(),
        _ => 64 << 10,
    };
    bytes.min(MOST_BLOCK_BYTES / members)
}

/// `members` are those that count, each with the rows of `out` and the combiner's width.
pub fn combine<T: Float>(
    combiner: &Combiner,
    members: &[ArrayView2<T>],
    workers: Workers,
    out: &mut [T],
) -> Result<()> {
    let (width, block_rows) = (combiner.width, combiner.block_rows::<T>(block_bytes::<T>(combiner)));
    let task_rows = task_rows(out.len() / width, width, members.len(), block_rows, workers.threads);
    // Members that need copying are copied a cache's worth at a time.
    let flat = members.iter().all(|member| member.is_standard_layout());
    let cached = combiner.block_rows::<T>(((512 << 10) / members.len()).clamp(2 << 10, 32 << 10));
    let span_rows = if flat { task_rows } else { cached };
    let tasks = out.chunks_mut(task_rows * width).enumerate();
    workers.run(tasks, |(scratch, copies): &mut (Scratch, Buffer), (task, out)| {
        for (span, out) in out.chunks_mut(span_rows * width).enumerate() {
            let start = task * task_rows + span * span_rows;
            let spans = row_blocks(members, start..start + out.len() / width, copies)?;
            let mut blocks = spans.clone();
            for (index, out) in out.chunks_mut(block_rows * width).enumerate() {
                for (block, span) in blocks.iter_mut().zip(&spans) {
                    *block = &span[index * block_rows * width..][..out.len()];
                }
                dispatch!(level(), simd => combiner.block(simd, &blocks, scratch, out))
                    .map_err(|error| error.located(start + index * block_rows, combiner.weights.kept()))?;
            }
        }
        Ok(())
    })
}

/// `combine` for one probability a row: that of the second of the `combiner`'s two classes.
pub fn combine_chances<T: Float>(
    combiner: &Combiner,
    members: &[ArrayView2<T>],
    workers: Workers,
    out: &mut [T],
) -> Result<()> {
    let block_rows = ((16 << 10) / members.len()).clamp(16, 512);
    let task_rows = task_rows(out.len(), 2, members.len(), block_rows, workers.threads);
    let tasks = out.chunks_mut(task_rows).enumerate();
    workers.run(tasks, |(scratch, copies, pairs): &mut (Scratch, Buffer, Buffer), (task, out)| {
        for (out, start) in out.chunks_mut(block_rows).zip((task * task_rows..).step_by(block_rows)) {
            let (chances, pairs) = (
                row_blocks(members, start..start + out.len(), copies)?,
                pairs.take(2 * out.len() * (members.len() + 1))?,
            );
            dispatch!(level(), simd => chances_block(simd, combiner, &chances, scratch, pairs, out))
                .map_err(|error| error.located(start, combiner.weights.kept()))?;
        }
        Ok(())
    })
}

#[simd]
fn chances_block<S: Simd, T: Float>(
    simd: S,
    combiner: &Combiner,
    chances: &[&[T]],
    scratch: &mut Scratch,
    pairs: &mut [T],
    out: &mut [T],
) -> Result<()> {
    let (combined, pairs) = pairs.split_at_mut(2 * out.len());
    if chances.iter().any(|own| any_outside(own, T::one(), false)) {
        refuse(chances, 1, super::Range::Chance, combiner.omit)?;
    }
    for (own, pairs) in chances.iter().zip(pairs.chunks_exact_mut(2 * out.len())) {
        for (pair, &chance) in pairs.as_chunks_mut().0.iter_mut().zip(*own) {
            *pair = [larger(T::zero(), T::one() - chance), chance];
        }
    }
    combiner.block(simd, &pairs.chunks_exact(2 * out.len()).collect::<Vec<_>>(), scratch, combined)?;
    out.iter_mut().zip(combined.as_chunks::<2>().0).for_each(|(out, pair)| *out = pair[1]);
    Ok(())
}
