//! The log loss of a weighted average under a floor and a temperature, and its gradient.

use std::f64::consts::LN_2;
use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::ArrayView2;

use super::{Candidates, Tables, zeros};
use crate::buffer::Buffer;
use crate::combine::arrays::row_blocks;
use crate::combine::rows::{self, PADDING};
use crate::combine::temper::Temper;
use crate::error::{Result, ensure};
use crate::float::{Float, log2, scaled_exp2};
use crate::pool::Workers;
use crate::simd::level;

/// Values of all members in a block, which is read twice and must stay in the second cache.
const CACHED: usize = 1 << 15;
/// Sums that run side by side. The number is fixed, so that every instruction set gives the same bits.
const LANES: usize = 16;

pub struct Blend<'a> {
    pub weights: &'a [f64],
    pub temper: Temper,
    /// Each row's column, and how much it counts.
    pub truth: &'a [f64],
    pub row_weights: Option<&'a [f64]>,
}

impl Blend<'_> {
    /// The loss summed over the rows; its slope along the temper's power; and its slope along each weight.
    pub fn loss(&self, members: &Candidates, workers: Workers) -> Result<Vec<f64>> {
        members.check_classes(self.truth)?;
        members.check_weights(self.row_weights)?;
        ensure!(self.weights.len() == members.members, "each member needs one weight");
        ensure!(self.temper.smoothing > 0.0, "the loss needs a floor");
        let (results, step) =
            (members.members + 2, (CACHED / members.members).clamp(256, 1024).div_ceil(members.width));
        let task_rows = step * (16 * CACHED / (members.members * members.width * step)).max(1);
        let mut parts = zeros(members.rows.div_ceil(task_rows) * results)?;
        workers.run(parts.chunks_mut(results).enumerate(), |buffers: &mut [Buffer; 6], (task, sums)| {
            let end = members.rows.min((task + 1) * task_rows);
            (task * task_rows..end).step_by(step).try_for_each(|start| {
                let rows = start..end.min(start + step);
                dispatch!(level(), simd => match &members.tables {
                    Tables::Float32(all) => self.block(simd, all, rows, buffers, sums),
                    Tables::Float64(all) => self.block(simd, all, rows, buffers, sums),
                })
            })
        })?;
        Ok((0..results).map(|at| parts[at..].iter().step_by(results).sum()).collect())
    }

    #[simd]
    fn block<S: Simd, T: Float>(
        &self,
        simd: S,
        members: &[ArrayView2<T>],
        rows: Range<usize>,
        [copies, mean, logs, slopes, totals, spare]: &mut [Buffer; 6],
        sums: &mut [f64],
    ) -> Result<()> {
        let (width, Temper { smoothing, power }) = (members[0].ncols(), self.temper);
        let (blocks, len) = (row_blocks(members, rows.clone(), copies)?, rows.len() * width);
        let (mean, logs, slopes) = (mean.take::<f64>(len)?, logs.take::<f64>(len)?, slopes.take::<f64>(len)?);
        mean.fill(0.0);
        for (block, weight) in blocks.iter().zip(self.weights) {
            mean.iter_mut().zip(*block).for_each(|(sum, own)| *sum += weight * own.as_f64());
        }
        // As in prediction, the average is normalised first.
        let totals = totals.take::<f64>(len + PADDING)?;
        rows::sums(simd, mean, width, totals);
        for (mean, total) in mean.iter_mut().zip(&mut *totals) {
            *total = if *total > 0.0 { 1.0 / *total } else { 0.0 };
            *mean *= *total;
        }
        logs.copy_from_slice(mean);
        self.temper.logs(simd, logs, width, spare)?;
        slopes.iter_mut().zip(&*logs).for_each(|(chance, log)| *chance = scaled_exp2(1.0, power * log));
        for ((row, chances), logs) in rows.zip(slopes.chunks_exact_mut(width)).zip(logs.chunks_exact(width)) {
            let (class, total) = (self.truth[row] as usize, rows::reduce(chances, |a, b| a + b));
            let weight = self.row_weights.map_or(1.0, |weights| weights[row]);
            sums[0] += weight * LN_2 * (log2(total) - power * logs[class]);
            chances.iter_mut().for_each(|chance| *chance *= weight / total);
            chances[class] -= weight;
        }
        sums[1] += LN_2 * dot(slopes, logs);
        // From slopes along the logarithms to slopes along the average, and then along its sum before normalising.
        for ((slope, product), mean) in slopes.iter_mut().zip(&mut *logs).zip(&*mean) {
            *slope *= power / (mean + smoothing);
            *product = *slope * mean;
        }
        let shifts = spare.take::<f64>(len + PADDING)?;
        rows::sums(simd, logs, width, shifts);
        slopes
            .iter_mut()
            .zip(&*shifts)
            .zip(&*totals)
            .for_each(|((slope, shift), scale)| *slope = (*slope - shift) * scale);
        for (sum, block) in sums[2..].iter_mut().zip(blocks) {
            *sum += dot(slopes, block);
        }
        Ok(())
    }
}

#[inline(always)]
fn dot<T: Float>(one: &[f64], other: &[T]) -> f64 {
    let ((ones, one), (others, other), mut sums) =
        (one.as_chunks::<LANES>(), other.as_chunks::<LANES>(), [0.0; LANES]);
    for (one, other) in ones.iter().zip(others) {
        (0..LANES).for_each(|lane| sums[lane] += one[lane] * other[lane].as_f64());
    }
    sums.iter().sum::<f64>() + one.iter().zip(other).map(|(one, other)| one * other.as_f64()).sum::<f64>()
}
