//! The weighted plurality of labels, with no table of the distinct ones. Ties go to the smallest.

use bytemuck::Pod;
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::ArrayView2;

use super::arrays::{MOST_BLOCK_BYTES, row_blocks, task_rows};
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::pool::Workers;
use crate::simd::level;

const BLOCK: usize = 2048;
/// Rows whose labels are copied as keys at once.
const KEY_ROWS: usize = 256;
/// With more candidates for a row than this, sorting its labels is cheaper than counting each.
const MAX_CANDIDATES: usize = 128;
const VECTORS: usize = 4;

/// A number that maps to an `i64` of the same order.
pub trait Label: Pod + Send + Sync {
    fn key(self) -> i64;
    fn from_key(key: i64) -> Self;
    #[inline(always)]
    fn missing(self) -> bool {
        false
    }
}

macro_rules! integer_labels {
    ($($integer:ty: $flip:expr),+) => {$(
        impl Label for $integer {
            #[inline(always)]
            fn key(self) -> i64 {
                self as i64 ^ $flip
            }
            #[inline(always)]
            fn from_key(key: i64) -> Self {
                (key ^ $flip) as Self
            }
        }
    )+};
}
integer_labels!(i8: 0, i16: 0, i32: 0, i64: 0, u8: 0, u16: 0, u32: 0, u64: i64::MIN);

macro_rules! float_labels {
    ($($float:ty),+) => {$(
        impl Label for $float {
            #[inline(always)]
            fn key(self) -> i64 {
                let magnitude = f64::from(self).abs().to_bits() as i64;
                if self < 0.0 { -magnitude } else { magnitude }
            }
            #[inline(always)]
            fn from_key(key: i64) -> Self {
                f64::from_bits(key.unsigned_abs() | (key & i64::MIN) as u64) as Self
            }
            #[inline(always)]
            fn missing(self) -> bool {
                !self.is_finite()
            }
        }
    )+};
}
float_labels!(f32, f64);

/// `members` are those that count, each one column of numbers.
pub fn vote<T: Label>(
    members: &[ArrayView2<T>],
    weights: &Weights,
    workers: Workers,
    out: &mut [T],
) -> Result<()> {
    let counts = weights.small_counts();
    in_blocks(members, weights, workers, out, |blocks, spare, out| {
        let tallies = spare.take(out.len())?;
        if let Some(counts) = &counts
            && dispatch!(level(), simd => vote_in_bytes(simd, blocks, counts, tallies, out))
        {
            return Ok(());
        }
        out.chunks_mut(KEY_ROWS).zip((0..).step_by(KEY_ROWS)).try_for_each(|(out, start)| {
            let blocks: Vec<&[T]> = blocks.iter().map(|block| &block[start..][..out.len()]).collect();
            dispatch!(level(), simd => vote_block(simd, &blocks, weights, spare, out))
                .map_err(|error| error.moved(|member| member, |row| start + row))
        })
    })
}

/// Tallies each row in one word, a byte for each of eight neighbouring labels, in one pass over the members.
/// Returns false, with nothing decided, if the labels are farther apart.
#[simd]
#[allow(clippy::needless_range_loop)]
fn vote_in_bytes<S: Simd, T: Label>(
    _: S,
    members: &[&[T]],
    counts: &[u64],
    tallies: &mut [u64],
    out: &mut [T],
) -> bool {
    let sample = members[0][..out.len().min(64)].iter().map(|label| label.key());
    let (low, high) = sample.fold((i64::MAX, i64::MIN), |(low, high), key| (low.min(key), high.max(key)));
    // Labels mostly start at 0, though the sample may lack it.
    let zero = T::zeroed().key();
    let first = if low >= zero && high.abs_diff(zero) < 8 { zero } else { low };
    if high.abs_diff(first) >= 8 || first > i64::MAX - 8 || members[0][0].missing() {
        return false;
    }
    let (len, mut seen) = (tallies.len(), 0);
    tallies.fill(0);
    for (members, counts) in members.chunks(4).zip(counts.chunks(4)) {
        // A short last group reads its last member again, with no weight.
        let streams: [&[T]; 4] = std::array::from_fn(|at| &members[at.min(members.len() - 1)][..len]);
        let counts: [u64; 4] = std::array::from_fn(|at| counts.get(at).copied().unwrap_or(0));
        for row in 0..len {
            let mut tally = tallies[row];
            for member in 0..4 {
                let offset = streams[member][row].key().wrapping_sub(first) as u64;
                (seen, tally) = (seen | offset, tally.wrapping_add(counts[member] << (offset << 3 & 63)));
            }
            tallies[row] = tally;
        }
    }
    if seen >= 8 || T::from_key(first + seen as i64).missing() {
        return false;
    }
    for (out, &tally) in out.iter_mut().zip(&*tallies) {
        // The count above the offset from the other end, so that the smallest label wins a tie.
        let best = (0..8).map(|offset| (tally >> (8 * offset) & 255) << 3 | (7 - offset)).fold(0, u64::max);
        *out = T::from_key(first + 7 - (best & 7) as i64);
    }
    true
}

/// The same for fixed-width text: a row holds one label's code units, padded with zeros.
pub fn vote_text<T: Label + Ord>(
    members: &[ArrayView2<T>],
    weights: &Weights,
    workers: Workers,
    out: &mut [T],
) -> Result<()> {
    let width = members[0].ncols();
    in_blocks(members, weights, workers, out, |blocks, spare, out| {
        // The sort would panic if another thread wrote a label between two comparisons, so it gets copies.
        let (len, copies) = (out.len(), spare.take(blocks.len() * out.len())?);
        copies.chunks_exact_mut(len).zip(blocks).for_each(|(copy, block)| copy.copy_from_slice(block));
        let mut ballots = Vec::with_capacity(blocks.len());
        for (row, out) in out.chunks_exact_mut(width).enumerate() {
            let labels = copies.chunks_exact(len).map(|block| &block[row * width..][..width]);
            out.copy_from_slice(plurality(labels, weights, &mut ballots));
        }
        Ok(())
    })
}

fn in_blocks<T: Label>(
    members: &[ArrayView2<T>],
    weights: &Weights,
    workers: Workers,
    out: &mut [T],
    work: impl Fn(&[&[T]], &mut Buffer, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let width = members[0].ncols();
    let block = (MOST_BLOCK_BYTES / (8 * width * members.len())).clamp(16, BLOCK);
    let task_rows = task_rows(out.len() / width, width, members.len(), block, workers.threads);
    let tasks = out.chunks_mut(task_rows * width).enumerate();
    workers.run(tasks, |(spare, copies): &mut (Buffer, Buffer), (task, out)| {
        for (index, out) in out.chunks_mut(block * width).enumerate() {
            let start = task * task_rows + index * block;
            work(&row_blocks(members, start..start + out.len() / width, copies)?, spare, out)
                .map_err(|error| error.located(start, weights.kept()))?;
        }
        Ok(())
    })
}

#[simd]
fn vote_block<S: Simd, T: Label>(
    simd: S,
    members: &[&[T]],
    weights: &Weights,
    spare: &mut Buffer,
    out: &mut [T],
) -> Result<()> {
    let stride = out.len().next_multiple_of(VECTORS * S::i64s::LEN);
    let (winners, keys) = spare.take((members.len() + 1) * stride)?.split_at_mut(stride);
    let (mut low, mut high, mut missing) = (i64::MAX, i64::MIN, false);
    for (member, keys) in members.iter().zip(keys.chunks_exact_mut(stride)) {
        for (key, label) in keys.iter_mut().zip(*member) {
            *key = label.key();
            (low, high, missing) = (low.min(*key), high.max(*key), missing | label.missing());
        }
    }
    if missing {
        let firsts = members.iter().map(|member| member.iter().position(|label| label.missing()));
        let first = firsts.enumerate().filter_map(|(member, row)| Some((row?, member))).min();
        if let Some((row, member)) = first {
            return Err(Error::Output { member, row, what: "NaN or infinity" });
        }
    }
    let span = high.abs_diff(low).saturating_add(1);
    if span.min(members.len() as u64) <= MAX_CANDIDATES as u64 {
        count(simd, keys, weights, (span <= members.len() as u64).then_some(low..=high), winners);
    } else {
        let mut ballots = Vec::with_capacity(members.len());
        for (row, winner) in winners.iter_mut().enumerate().take(out.len()) {
            *winner = plurality(keys[row..].iter().step_by(stride).copied(), weights, &mut ballots);
        }
    }
    for (out, &winner) in out.iter_mut().zip(&*winners) {
        *out = T::from_key(winner);
    }
    Ok(())
}

/// Weighs each candidate against every member, with rows in the lanes.
/// The candidates are the labels in `range`, or else the members' own.
#[simd]
fn count<S: Simd>(
    simd: S,
    keys: &[i64],
    weights: &Weights,
    range: Option<std::ops::RangeInclusive<i64>>,
    winners: &mut [i64],
) {
    let (lanes, stride) = (S::i64s::LEN, winners.len());
    let (zero, slack) = (S::f64s::splat(simd, 0.0), Weights::slack(weights.total()));
    let candidates = range.clone().map_or(weights.kept().len(), Iterator::count);
    for (index, winners) in winners.chunks_exact_mut(VECTORS * lanes).enumerate() {
        let start = index * VECTORS * lanes;
        let (mut best, mut top) = ([S::i64s::splat(simd, i64::MAX); VECTORS], [zero; VECTORS]);
        for candidate in 0..candidates {
            let (mut labels, mut sums) = (best, [zero; VECTORS]);
            for (vector, label) in labels.iter_mut().enumerate() {
                *label = match &range {
                    Some(range) => S::i64s::splat(simd, range.start() + candidate as i64),
                    None => S::i64s::from_slice(
                        simd,
                        &keys[candidate * stride + start + vector * lanes..][..lanes],
                    ),
                };
            }
            for (member, &weight) in weights.scaled().iter().enumerate() {
                let votes = &keys[member * stride + start..][..VECTORS * lanes];
                for vector in 0..VECTORS {
                    let same =
                        S::i64s::from_slice(simd, &votes[vector * lanes..][..lanes]).simd_eq(labels[vector]);
                    sums[vector] = same.select(sums[vector] + weight, sums[vector]);
                }
            }
            for vector in 0..VECTORS {
                let lead = sums[vector] - top[vector];
                let wins =
                    lead.simd_gt(slack) | (lead.simd_ge(-slack) & labels[vector].simd_lt(best[vector]));
                best[vector] = wins.select(labels[vector], best[vector]);
                top[vector] = top[vector].max(sums[vector]);
            }
        }
        for (best, winners) in best.iter().zip(winners.chunks_exact_mut(lanes)) {
            best.store_slice(winners);
        }
    }
}

fn plurality<L: Ord + Copy>(
    labels: impl Iterator<Item = L>,
    weights: &Weights,
    ballots: &mut Vec<(L, f64)>,
) -> L {
    ballots.clear();
    ballots.extend(labels.zip(weights.scaled().iter().copied()));
    ballots.sort_unstable_by_key(|ballot| ballot.0);
    let (mut best, mut top) = (ballots[0].0, 0.0);
    for run in ballots.chunk_by(|a, b| a.0 == b.0) {
        let sum: f64 = run.iter().map(|ballot| ballot.1).sum();
        if sum > top + Weights::slack(weights.total()) {
            (best, top) = (run[0].0, sum);
        }
    }
    best
}
