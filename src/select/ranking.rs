//! The area under the ROC curve, as a count of pairs.

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};

use super::{Candidates, Reader, zeros};
use crate::buffer::Buffer;
use crate::combine::rows::reduce;
use crate::error::{Result, ensure};
use crate::float::larger;
use crate::pool::Workers;

/// The most rows sorted at once. A sort cannot be interrupted, so longer input is sorted in runs.
const RUN: usize = 1 << 22;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Row {
    /// The bits of a score that is not negative, which order as the score does.
    rank: u64,
    /// Below zero for a row of the negative class.
    weight: f64,
}

/// For each candidate, the weight of the (positive, negative) pairs of rows that it puts in the right
/// order; a tie counts half. `truth` is each row's column; all but `positive` are negative.
pub fn ordered_pairs(
    candidates: &Candidates,
    truth: &[f64],
    positive: usize,
    weights: Option<&[f64]>,
    workers: Workers,
) -> Result<Vec<f64>> {
    in_runs(candidates, truth, positive, weights, workers, RUN)
}

fn in_runs(
    candidates: &Candidates,
    truth: &[f64],
    positive: usize,
    weights: Option<&[f64]>,
    workers: Workers,
    run: usize,
) -> Result<Vec<f64>> {
    let &Candidates { members, rows, width, count, .. } = candidates;
    ensure!(positive < width, "there is no column {positive}");
    candidates.check_classes(truth)?;
    candidates.check_weights(weights)?;
    let sorted_run =
        |member: usize, start: usize, (reader, spare): &mut (Reader, Buffer), out: &mut [Row]| {
            for part in candidates.blocks(start..start + out.len()) {
                let sums = candidates.block(member, part.clone(), reader)?;
                for (row, at) in sums.chunks_exact(width).zip(part) {
                    let sign = select_unpredictable(truth[at] == positive as f64, 1, -1);
                    let score = share(row[positive], reduce(row, |a, b| a + b), count);
                    let weight = f64::from(sign) * weights.map_or(1.0, |weights| weights[at]);
                    out[at - start] = Row { rank: score.abs().to_bits(), weight };
                }
            }
            sort(out, spare.take(out.len())?);
            Ok(())
        };
    let mut totals = zeros(members)?;
    if rows <= run {
        workers.run(totals.iter_mut().enumerate(), |(state, own): &mut (_, Buffer), (member, total)| {
            let sorted = own.take(rows)?;
            sorted_run(member, 0, state, sorted)?;
            *total = pairs_within(sorted);
            Ok(())
        })?;
        return Ok(totals);
    }
    let (runs, mut buffer) = (rows.div_ceil(run), Buffer::default());
    for (member, total) in totals.iter_mut().enumerate() {
        let mut sorted: Vec<_> = buffer.take(rows)?.chunks_mut(run).collect();
        workers.run(sorted.iter_mut().enumerate(), |state, (at, out)| {
            sorted_run(member, at * run, state, out)
        })?;
        let mut parts = zeros(runs * runs)?;
        workers.run(parts.iter_mut().enumerate(), |(): &mut (), (task, part)| {
            *part = pairs_between(sorted[task / runs], sorted[task % runs]);
            Ok(())
        })?;
        *total = parts.iter().sum();
    }
    Ok(totals)
}

/// Two radix passes over a coarse score leave few rows that must be compared.
fn sort(rows: &mut [Row], spare: &mut [Row]) {
    const BITS: u32 = 11;
    const DIGITS: usize = 1 << BITS;
    // A score is in [0, 1], so one more than half of it has its size in its leading mantissa bits.
    let coarse = |row: &Row| ((1.0 + 0.5 * f64::from_bits(row.rank)).to_bits() >> (52 - 2 * BITS)) as usize;
    let digit = |row: &Row, pass: u32| (coarse(row) >> (pass * BITS)) % DIGITS;
    let mut starts = [[0u32; DIGITS]; 2];
    for row in &*rows {
        starts[0][digit(row, 0)] += 1;
        starts[1][digit(row, 1)] += 1;
    }
    let (mut from, mut to) = (rows, spare);
    for (pass, starts) in (0..).zip(&mut starts) {
        starts.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        for row in &*from {
            let next = &mut starts[digit(row, pass)];
            to[*next as usize] = *row;
            *next += 1;
        }
        (from, to) = (to, from);
    }
    for close in from.chunk_by_mut(|a, b| coarse(a) == coarse(b)).filter(|close| close.len() > 1) {
        close.sort_unstable_by_key(|row| row.rank);
    }
}

/// Rows that sum to 1 but for rounding are not divided by their sum, which would break true ties.
fn share(own: f64, total: f64, count: f64) -> f64 {
    own / if (total - count).abs() <= 1e-6 * count || total == 0.0 { count } else { total }
}

/// The ordered pairs of one sorted run, without a branch that depends on the rows.
fn pairs_within(rows: &[Row]) -> f64 {
    // A pair counts half if the negative is below the positive's tie, and half if it is not above it.
    let (mut total, mut negatives, mut before_tie, mut tied_positives) = (0.0, 0.0, 0.0, 0.0);
    let mut last = u64::MAX;
    for row in rows {
        let (positive, negative) = (larger(0.0, row.weight), larger(0.0, -row.weight));
        let same = u64::from(row.rank == last).wrapping_neg();
        before_tie = f64::from_bits(f64::to_bits(before_tie) & same | f64::to_bits(negatives) & !same);
        tied_positives = f64::from_bits(f64::to_bits(tied_positives) & same) + positive;
        total += positive * (before_tie + negatives) + negative * tied_positives;
        (negatives, last) = (negatives + negative, row.rank);
    }
    0.5 * total
}

/// The ordered pairs whose positive row is in one sorted run and whose negative row is in another.
fn pairs_between(positives: &[Row], negatives: &[Row]) -> f64 {
    let (mut total, mut below, mut next) = (0.0, 0.0, 0);
    for tie in positives.chunk_by(|a, b| a.rank == b.rank) {
        let mut level = 0.0;
        while let Some(row) = negatives.get(next).filter(|row| row.rank <= tie[0].rank) {
            *(if row.rank < tie[0].rank { &mut below } else { &mut level }) -= row.weight.min(0.0);
            next += 1;
        }
        total += tie.iter().map(|row| row.weight.max(0.0)).sum::<f64>() * (below + 0.5 * level);
        below += level;
    }
    total
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::super::Tables;
    use super::*;

    #[test]
    fn runs_of_any_length_count_the_same_pairs_as_a_double_loop() {
        let (mut rng, rows) = (fastrand::Rng::with_seed(0), 101);
        let mut draw = |most: u8| (0..rows).map(|_| f64::from(rng.u8(..=most))).collect::<Vec<_>>();
        let (truth, weights, scores) = (draw(1), draw(3), [draw(8), draw(8), draw(8)]);
        let tables = scores.each_ref().map(|own| {
            Array2::from_shape_fn((rows, 2), |(row, class)| [8.0 - own[row], own[row]][class] / 8.0)
        });
        let expected = scores.each_ref().map(|own| {
            let pairs = (0..rows).flat_map(|a| (0..rows).map(move |b| (a, b)));
            let credit = |a: usize, b: usize| (own[a] - own[b]).clamp(-0.5, 0.5) + 0.5;
            pairs
                .filter(|&(a, b)| truth[a] > truth[b])
                .map(|(a, b)| weights[a] * weights[b] * credit(a, b))
                .sum::<f64>()
        });
        let candidates =
            Candidates::new(Tables::Float64(tables.iter().map(|t| t.view()).collect()), None).unwrap();
        for (run, threads) in [(1, 1), (7, 2), (100, 3), (101, 2), (250, 1), (RUN, 2)] {
            let workers = Workers { threads, ..Workers::SERIAL };
            assert_eq!(in_runs(&candidates, &truth, 1, Some(&weights), workers, run).unwrap(), expected);
        }
    }
}
