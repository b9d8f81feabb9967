//! `X @ coefficients.T + intercepts`.

use super::prelude::*;
use crate::program::tiles::{TILE, Tiles, scatter, sum_terms};
use crate::simd::with_small_width;

pub struct Linear {
    /// `[output][feature]`
    coefficients: Vec<f64>,
    /// The same as `[feature][output]`, for sparse rows.
    by_feature: Vec<f64>,
    intercepts: Vec<f64>,
    /// Each feature's largest coefficient, and the largest intercept: they bound what rounding can do.
    magnitudes: (Vec<f64>, f64),
    /// The largest coefficient of all.
    largest: f64,
    /// If set, a value counts as 1 above this and else as 0.
    binarize: Option<f64>,
}

impl Linear {
    pub fn new(data: &Data, _: Workers) -> Result<Self> {
        let (intercepts, features) = (data.finite("intercepts", None)?, features(data)?);
        ensure!(!intercepts.is_empty(), "it has no outputs");
        let (outputs, coefficients) =
            (intercepts.len(), data.finite("coefficients", Some(intercepts.len() * features))?);
        let by_feature: Vec<f64> =
            (0..features).flat_map(|at| coefficients[at..].iter().step_by(features).copied()).collect();
        let largest = |values: &[f64]| values.iter().fold(0.0, |top: f64, x| top.max(x.abs()));
        // A model whose own code sums other terms says how large those are.
        let sizes = match data.has("magnitudes") {
            true => data.finite("magnitudes", Some(features))?,
            false => by_feature.chunks_exact(outputs).map(largest).collect(),
        };
        let magnitudes = (sizes, largest(&intercepts));
        let binarize = data.has("binarize").then(|| data.number("binarize")).transpose()?;
        Ok(Self {
            coefficients,
            by_feature,
            intercepts,
            largest: largest(&magnitudes.0),
            magnitudes,
            binarize,
        })
    }

    #[inline(always)]
    fn read(&self, x: f64) -> f64 {
        self.binarize.map_or(x, |threshold| f64::from(x > threshold))
    }

    #[simd]
    fn dense<S: Simd>(&self, simd: S, tiles: &Tiles, out: Output, spare: &mut Buffer) -> Result<()> {
        let (outputs, rounding) = (self.intercepts.len(), rounding(tiles.features));
        let binarized: &mut [[f64; TILE]] = spare.take(self.binarize.map_or(0, |_| tiles.features))?;
        for ((mut tile, scores), slack) in
            tiles.iter().zip(out.numbers.chunks_mut(TILE * outputs)).zip(out.slack.chunks_mut(TILE))
        {
            if self.binarize.is_some() {
                binarized
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(tile.as_flattened())
                    .for_each(|(bit, &x)| *bit = self.read(x));
                tile = binarized;
            }
            for (output, coefficients) in self.coefficients.chunks_exact(tile.len()).enumerate() {
                let sums = sum_terms(
                    simd,
                    tile,
                    coefficients,
                    self.intercepts[output],
                    #[inline(always)]
                    |x, &w| x * w,
                );
                scatter(&sums, output, outputs, scores);
            }
            let sizes = sum_terms(
                simd,
                tile,
                &self.magnitudes.0,
                self.magnitudes.1,
                #[inline(always)]
                |x, &w| x.abs() * w,
            );
            for (slack, size) in slack.iter_mut().zip(&sizes) {
                *slack = size * rounding;
            }
        }
        Ok(())
    }

    /// It stays scalar: gathers are slower.
    #[inline(never)]
    fn sparse(&self, rows: SparseRows, out: Output) {
        let outputs = self.intercepts.len();
        for (row, (scores, slack)) in out.numbers.chunks_exact_mut(outputs).zip(out.slack).enumerate() {
            let (entries, mut size) = (rows.entries(row).map(|(column, x)| (column, self.read(x))), 0.0);
            with_small_width!(outputs, WIDTH => {
                let (table, mut sums) = (self.by_feature.as_chunks::<WIDTH>().0, [0.0; WIDTH]);
                for (column, x) in entries {
                    sums.iter_mut().zip(&table[column]).for_each(|(sum, w)| *sum += x * w);
                    size += x.abs();
                }
                scores.copy_from_slice(&sums);
            }, _ => {
                scores.fill(0.0);
                for (column, x) in entries {
                    scores.iter_mut().zip(&self.by_feature[column * outputs..]).for_each(|(sum, w)| *sum += x * w);
                    size += x.abs();
                }
            });
            scores.iter_mut().zip(&self.intercepts).for_each(|(score, intercept)| *score += intercept);
            *slack = (size * self.largest + self.magnitudes.1) * rounding(rows.row(row).0.len());
        }
    }
}

impl Op for Linear {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let absent_is_zero = self.read(0.0) == 0.0;
        reads_table(inputs, self.magnitudes.0.len(), absent_is_zero, self.intercepts.len())
    }

    fn cost(&self) -> f64 {
        (self.intercepts.len() * self.magnitudes.0.len().min(USUAL_FEATURES)) as f64 / 8.0
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        let Some(rows) = inputs.sparse(0) else {
            return dispatch!(level(), simd => self.dense(simd, &inputs.tiles(0), out, &mut scratch.buffers[0]));
        };
        self.sparse(rows, out);
        Ok(())
    }
}
