//! `X @ coefficients.T + intercepts`.

use super::prelude::*;
use crate::program::tiles::{TILE, Tiles, scatter, sum_terms};

pub struct Linear {
    /// `[output][feature]`
    coefficients: Vec<f64>,
    intercepts: Vec<f64>,
    /// Each feature's largest coefficient, and the largest intercept: they bound what rounding can do.
    magnitudes: (Vec<f64>, f64),
}

impl Linear {
    pub fn new(data: &Data, _: Workers) -> Result<Self> {
        let (coefficients, intercepts) =
            (data.array::<f64>("coefficients")?.into_owned(), data.array("intercepts")?.into_owned());
        let features = features(data)?;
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

    #[simd]
    fn scores<S: Simd>(&self, simd: S, tiles: &Tiles, out: Output) {
        let (outputs, rounding) = (self.intercepts.len(), rounding(tiles.features));
        for ((tile, scores), slack) in
            tiles.iter().zip(out.numbers.chunks_mut(TILE * outputs)).zip(out.slack.chunks_mut(TILE))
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

impl Op for Linear {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Features(self.magnitudes.0.len()), Shape::Numbers(self.intercepts.len()))
    }

    fn cost(&self) -> f64 {
        self.coefficients.len() as f64 / 8.0
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.scores(simd, &inputs.tiles(0), out));
        Ok(())
    }
}
