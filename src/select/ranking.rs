//! The area under the ROC curve, as a count of pairs.

use bytemuck::{Pod, Zeroable};

use super::{Candidates, Reader, zeros};
use crate::buffer::Buffer;
use crate::combine::rows::reduce;
use crate::error::{Error, Result, ensure};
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
    let runs = rows.div_ceil(run);
    // As many candidates at a time as keep the threads busy.
    let batch = (run / rows).max(workers.threads.div_ceil(runs)).min(members);
    let (mut buffer, mut totals) = (Buffer::default(), Vec::new());
    for first in (0..members).step_by(batch) {
        if (workers.interrupted)() {
            return Err(Error::Interrupted);
        }
        let all: &mut [Row] = buffer.take(batch.min(members - first) * rows)?;
        let mut sorted: Vec<_> = all.chunks_mut(rows).flat_map(|member| member.chunks_mut(run)).collect();
        workers.run(sorted.iter_mut().enumerate(), |reader: &mut Reader, (task, out)| {
            let start = task % runs * run;
            for part in candidates.blocks(start..start + out.len()) {
                let sums = candidates.block(first + task / runs, part.clone(), reader)?;
                for (row, at) in sums.chunks_exact(width).zip(part) {
                    let sign = if truth[at] == positive as f64 { 1.0 } else { -1.0 };
                    let score = share(row[positive], reduce(row, |a, b| a + b), count);
                    let weight = sign * weights.map_or(1.0, |weights| weights[at]);
                    out[at - start] = Row { rank: score.abs().to_bits(), weight };
                }
            }
            out.sort_unstable_by_key(|row| row.rank);
            Ok(())
        })?;
        let mut parts = zeros(sorted.len() * runs)?;
        workers.run(parts.iter_mut().enumerate(), |(): &mut (), (task, total)| {
            let positives = task / runs;
            *total = pairs_between(sorted[positives], sorted[positives / runs * runs + task % runs]);
            Ok(())
        })?;
        totals.extend(parts.chunks(runs * runs).map(|parts| parts.iter().sum::<f64>()));
    }
    Ok(totals)
}

/// Rows that sum to 1 but for rounding are not divided by their sum, which would break true ties.
fn share(own: f64, total: f64, count: f64) -> f64 {
    own / if (total - count).abs() <= 1e-6 * count || total == 0.0 { count } else { total }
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
            Candidates::new(Tables::Double(tables.iter().map(|t| t.view()).collect()), None).unwrap();
        for (run, threads) in [(1, 1), (7, 2), (100, 3), (101, 2), (250, 1), (RUN, 2)] {
            let workers = Workers { threads, ..Workers::SERIAL };
            assert_eq!(in_runs(&candidates, &truth, 1, Some(&weights), workers, run).unwrap(), expected);
        }
    }
}
