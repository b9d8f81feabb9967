//! `X @ coefficients.T + intercepts`.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::tiles::{Lanes, TILE, Tiles, scatter};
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
    pub fn scores<S: Simd>(&self, _: S, tiles: &Tiles, raw: &mut Raw) {
        let (outputs, rounding) = (self.outputs(), rounding(tiles.features));
        for ((tile, scores), slack) in
            tiles.iter().zip(raw.scores.chunks_mut(TILE * outputs)).zip(raw.slack.chunks_mut(TILE))
        {
            for (output, coefficients) in self.coefficients.chunks_exact(tile.len()).enumerate() {
                let sums = dot(tile, coefficients, self.intercepts[output], |x| x);
                scatter(&sums, output, outputs, scores);
            }
            for (slack, size) in
                slack.iter_mut().zip(&dot(tile, &self.magnitudes.0, self.magnitudes.1, f64::abs))
            {
                *slack = size * rounding;
            }
        }
    }
}

#[inline(always)]
fn dot(tile: &[Lanes], coefficients: &[f64], intercept: f64, read: impl Fn(f64) -> f64) -> Lanes {
    let mut sums = [intercept; TILE];
    for (lanes, &coefficient) in tile.iter().zip(coefficients) {
        for lane in 0..TILE {
            sums[lane] += read(lanes[lane]) * coefficient;
        }
    }
    sums
}
