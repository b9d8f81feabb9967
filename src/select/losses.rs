//! The metrics that are a sum over rows.

use std::f64::consts::LN_2;

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;

use super::{Candidates, Reader, zeros};
use crate::buffer::Buffer;
use crate::combine::rows;
use crate::error::{Error, Result, ensure};
use crate::float::{larger, log2, smaller};
use crate::pool::Workers;
use crate::simd::{level, with_small_width};

#[derive(Clone, Copy)]
pub enum Loss {
    /// On the two columns of `Candidates::against_rest`. It reads no truth.
    Log,
    Brier,
    /// 1 where the first largest class is not the true one.
    ZeroOne,
    Squared,
    Absolute,
}

impl Loss {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "log" => Self::Log,
            "brier" => Self::Brier,
            "squared" => Self::Squared,
            "absolute" => Self::Absolute,
            _ => return Err(Error::Invalid(format!("unknown loss '{name}'"))),
        })
    }
}

#[derive(Default)]
struct Scratch {
    losses: Buffer,
    spare: Buffer,
}

/// Each candidate's loss, summed over rows and columns. `truth` is a column index for each row, or
/// for regression a value for each output. `classes` is how many columns `against_rest` was given.
pub fn total_losses(
    candidates: &Candidates,
    loss: Loss,
    truth: &[f64],
    classes: usize,
    weights: Option<&[f64]>,
    workers: Workers,
) -> Result<Vec<f64>> {
    let &Candidates { members, rows, .. } = candidates;
    candidates.check_weights(weights)?;
    let (step, per_row) = (candidates.task_rows(), truth.len() / rows);
    let metric = Metric::new(candidates, loss, truth, classes)?;
    let mut parts = zeros(rows.div_ceil(step) * members)?;
    // All members take their turn on some rows before the next, so the running sum is read from cache.
    workers.run(
        parts.iter_mut().enumerate(),
        |(reader, scratch): &mut (Reader, Scratch), (task, total)| {
            let start = task / members * step;
            for part in candidates.blocks(start..rows.min(start + step)) {
                let truth = &truth[part.start * per_row..part.end * per_row];
                let weights = weights.map(|weights| &weights[part.clone()]);
                let sums = candidates.block(task % members, part, reader)?;
                *total += dispatch!(level(), simd => metric.block(simd, sums, truth, weights, scratch))?;
            }
            Ok(())
        },
    )?;
    Ok((0..members).map(|member| parts[member..].iter().step_by(members).sum()).collect())
}

/// The first candidate's loss in each row.
pub fn row_losses(
    candidates: &Candidates,
    loss: Loss,
    truth: &[f64],
    classes: usize,
    workers: Workers,
    out: &mut [f64],
) -> Result<()> {
    let (metric, step, per_row) = (
        Metric::new(candidates, loss, truth, classes)?,
        candidates.task_rows(),
        truth.len() / candidates.rows,
    );
    ensure!(out.len() == candidates.rows, "the output has the wrong size");
    workers.run(out.chunks_mut(step).enumerate(), |(reader, scratch): &mut (Reader, Scratch), (task, out)| {
        for part in candidates.blocks(task * step..task * step + out.len()) {
            let (truth, out) = (
                &truth[part.start * per_row..part.end * per_row],
                &mut out[part.start - task * step..][..part.len()],
            );
            let sums = candidates.block(0, part, reader)?;
            dispatch!(level(), simd => metric.block(simd, sums, truth, None, scratch))?;
            out.copy_from_slice(scratch.losses.get(out.len()));
        }
        Ok(())
    })
}

struct Metric {
    loss: Loss,
    width: usize,
    count: f64,
    /// The probability of each class in a row of zeros.
    uniform: f64,
}

impl Metric {
    fn new(candidates: &Candidates, loss: Loss, truth: &[f64], classes: usize) -> Result<Self> {
        let &Candidates { rows, width, count, .. } = candidates;
        match loss {
            Loss::Brier | Loss::ZeroOne => candidates.check_classes(truth)?,
            Loss::Log => {
                ensure!(width == 2 && truth.len() == rows, "log loss needs two columns, and a label a row");
            }
            Loss::Squared | Loss::Absolute => {
                ensure!(truth.len() == rows * width, "the targets have not the outputs' shape");
            }
        }
        Ok(Self { loss, width, count, uniform: 1.0 / classes as f64 })
    }

    #[simd]
    fn block<S: Simd>(
        &self,
        simd: S,
        sums: &mut [f64],
        truth: &[f64],
        weights: Option<&[f64]>,
        scratch: &mut Scratch,
    ) -> Result<f64> {
        let &Self { width, count, uniform, .. } = self;
        let losses: &mut [f64] = scratch.losses.take(sums.len() / width)?;
        match self.loss {
            Loss::Log => {
                for (loss, &[rest, own]) in losses.iter_mut().zip(sums.as_chunks::<2>().0) {
                    let total = rest + own;
                    let share = if total > 0.0 { own / total } else { uniform };
                    // scikit-learn's clipping, so that one confident mistake is costly but finite.
                    *loss = -LN_2 * log2(smaller(larger(f64::EPSILON, share), 1.0 - f64::EPSILON));
                }
            }
            Loss::Brier => {
                let totals: &mut [f64] = scratch.spare.take(sums.len() + rows::PADDING)?;
                rows::sums(simd, sums, width, totals);
                for (sum, &total) in sums.iter_mut().zip(&*totals) {
                    *sum = if total > 0.0 { *sum / total } else { uniform };
                }
                for (row, &class) in sums.chunks_exact_mut(width).zip(truth) {
                    row[class as usize] -= 1.0;
                }
                sums.iter_mut().for_each(|error| *error *= *error);
                row_sums(sums, width, losses);
            }
            Loss::ZeroOne => {
                let labels: &mut [u32] = scratch.spare.take(losses.len())?;
                rows::first_largest(simd, sums, width, labels);
                for ((loss, &label), &class) in losses.iter_mut().zip(&*labels).zip(truth) {
                    let label = if label == rows::NO_VOTE { 0 } else { label };
                    *loss = if f64::from(label) == class { 0.0 } else { 1.0 };
                }
            }
            Loss::Squared | Loss::Absolute => {
                let squared = matches!(self.loss, Loss::Squared);
                for (sum, &target) in sums.iter_mut().zip(truth) {
                    let error = *sum / count - target;
                    *sum = if squared { error * error } else { error.abs() };
                }
                row_sums(sums, width, losses);
            }
        }
        for (loss, weight) in losses.iter_mut().zip(weights.unwrap_or_default()) {
            *loss *= weight;
        }
        Ok(rows::reduce(losses, |a, b| a + b))
    }
}

#[inline(always)]
fn row_sums(values: &[f64], width: usize, out: &mut [f64]) {
    with_small_width!(width, WIDTH => {
        for (row, out) in values.as_chunks::<WIDTH>().0.iter().zip(out) {
            *out = rows::reduce(row, |a, b| a + b);
        }
    }, _ => {
        for (row, out) in values.chunks_exact(width).zip(out) {
            *out = rows::reduce(row, |a, b| a + b);
        }
    })
}
