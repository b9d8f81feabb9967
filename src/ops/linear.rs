//! `X @ coefficients.T + intercepts`.

use super::prelude::*;
use crate::program::tiles::{TILE, Tiles, scatter, sum_terms};

/// The most outputs that a sparse row sums at once.
const PANEL: usize = 16;

pub struct Linear {
    /// `[output][feature]`
    coefficients: Vec<f64>,
    /// The same as `[panel][feature][output]`, for sparse rows. A panel's outputs are a power of two.
    panels: Buffer,
    intercepts: Vec<f64>,
    /// Each feature's largest coefficient, and the largest intercept: they bound what rounding can do.
    magnitudes: (Vec<f64>, f64),
    /// The largest coefficient of all.
    largest: f64,
    /// If set, a value counts as 1 above this and else as 0.
    binarize: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    coefficients: Tensor,
    intercepts: Tensor,
    magnitudes: Option<Tensor>,
    binarize: Option<f64>,
}

impl Linear {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let (intercepts, features) = (tensors.finite(spec.intercepts, None)?, features(spec.features)?);
        ensure!(!intercepts.is_empty(), "it has no outputs");
        let (outputs, coefficients) =
            (intercepts.len(), tensors.finite(spec.coefficients, Some(intercepts.len() * features))?);
        let (mut panels, wide) = (Buffer::default(), outputs.next_power_of_two().min(PANEL));
        let table: &mut [f64] = panels.take(outputs.next_multiple_of(wide) * features)?;
        for (output, own) in coefficients.chunks_exact(features).enumerate() {
            let places = table[output / wide * wide * features + output % wide..].iter_mut().step_by(wide);
            places.zip(own).for_each(|(place, &coefficient)| *place = coefficient);
        }
        let largest = |values: &[f64]| values.iter().fold(0.0, |top: f64, x| top.max(x.abs()));
        // A model whose own code sums other terms says how large those are.
        let sizes = match spec.magnitudes {
            Some(magnitudes) => tensors.finite(magnitudes, Some(features))?,
            None => (0..features)
                .map(|at| {
                    coefficients[at..].iter().step_by(features).fold(0.0, |top: f64, x| top.max(x.abs()))
                })
                .collect(),
        };
        let magnitudes = (sizes, largest(&intercepts));
        let binarize = spec.binarize;
        Ok(Self { coefficients, panels, intercepts, largest: largest(&magnitudes.0), magnitudes, binarize })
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

    /// For panels of `WIDE` outputs. Two entries go at once, so that neither waits for the other's sum.
    #[simd]
    fn sparse<S: Simd, const WIDE: usize>(&self, _: S, rows: SparseRows, out: Output) {
        let (outputs, features) = (self.intercepts.len(), self.magnitudes.0.len());
        let panels = self.panels.get::<[f64; WIDE]>(outputs.div_ceil(WIDE) * features).chunks_exact(features);
        for (at, (panel, intercepts)) in panels.zip(self.intercepts.chunks(WIDE)).enumerate() {
            for (row, (scores, slack)) in
                out.numbers.chunks_exact_mut(outputs).zip(&mut *out.slack).enumerate()
            {
                let ((columns, values), mut sums, mut sizes) = (rows.row(row), [[0.0; WIDE]; 2], [0.0; 2]);
                let mut add = |lane: usize, column: u32, x: f64| {
                    let (x, coefficients) = (self.read(x), &panel[column as usize]);
                    sums[lane].iter_mut().zip(coefficients).for_each(|(sum, w)| *sum += x * w);
                    sizes[lane] += x.abs();
                };
                for (columns, values) in columns.as_chunks::<2>().0.iter().zip(values.as_chunks::<2>().0) {
                    add(0, columns[0], values[0]);
                    add(1, columns[1], values[1]);
                }
                if columns.len() % 2 == 1 {
                    add(0, columns[columns.len() - 1], values[columns.len() - 1]);
                }
                let totals: [f64; WIDE] = std::array::from_fn(|output| sums[0][output] + sums[1][output]);
                for (score, (total, intercept)) in
                    scores[at * WIDE..].iter_mut().zip(totals.iter().zip(intercepts))
                {
                    *score = total + intercept;
                }
                *slack = ((sizes[0] + sizes[1]) * self.largest + self.magnitudes.1) * rounding(columns.len());
            }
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
        dispatch!(level(), simd => match self.intercepts.len().next_power_of_two() {
            1 => self.sparse::<_, 1>(simd, rows, out),
            2 => self.sparse::<_, 2>(simd, rows, out),
            4 => self.sparse::<_, 4>(simd, rows, out),
            8 => self.sparse::<_, 8>(simd, rows, out),
            _ => self.sparse::<_, PANEL>(simd, rows, out),
        });
        Ok(())
    }
}
