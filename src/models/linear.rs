//! `X @ coefficients.T + intercepts`.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::tiles::{TILE, Tiles, scatter, sum_terms};
use super::{Raw, rounding};
use crate::error::{Result, ensure};

pub struct Linear {
    /// `[output][feature]`
    coefficients: Vec<f64>,
    intercepts: Vec<f64>,
    /// Each feature's largest coefficient, and the largest intercept: they bound what rounding can do.
    magnitudes: (Vec<f64>, f64),
}

impl Linear {
    pub fn new(coefficients: Vec<f64>, intercepts: Vec<f64>, features: usize) -> Result<Self> {
        ensure!(
            !intercepts.is_empty() && coefficients.len() == intercepts.len() * features,
            "coefficients of the wrong shape"
        );
        ensure!(
            coefficients.iter().chain(&intercepts).all(|x| x.abs() < 1e200),
            "coefficients that are not finite"
        );
        let largest =
            |values: &[f64], step| values.iter().step_by(step).fold(0.0, |top: f64, x| top.max(x.abs()));
        let magnitudes = (0..features).map(|feature| largest(&coefficients[feature..], features)).collect();
        let magnitudes = (magnitudes, largest(&intercepts, 1));
        Ok(Self { coefficients, intercepts, magnitudes })
    }

    pub fn outputs(&self) -> usize {
        self.intercepts.len()
    }

    pub fn cost(&self) -> f64 {
        self.coefficients.len() as f64 / 8.0
    }

    #[simd]
    pub fn scores<S: Simd>(&self, simd: S, tiles: &Tiles, raw: &mut Raw) {
        let (outputs, rounding) = (self.outputs(), rounding(tiles.features));
        for ((tile, scores), slack) in
            tiles.iter().zip(raw.scores.chunks_mut(TILE * outputs)).zip(raw.slack.chunks_mut(TILE))
        {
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
    }
}
