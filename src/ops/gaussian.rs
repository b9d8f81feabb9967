//! The joint log-likelihood of Gaussian naive Bayes.

use fearless_simd::SimdFloatElement;

use super::prelude::*;
use crate::float::{larger, load, smaller};
use crate::program::tiles::{Lanes, TILE, Tiles, scatter, sum_terms};

/// Per feature: mean, variance, and the variance's reciprocal.
type Moments = [f64; 3];

pub struct Gaussian {
    /// `[class][feature]`
    moments: Vec<Moments>,
    /// Per class: the log prior, and the log of the density's constant factor.
    constants: Vec<[f64; 2]>,
    /// Whether the member computes in float32.
    float32: bool,
    drift: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    means: Tensor,
    variances: Tensor,
    constants: Tensor,
    float32: bool,
    /// How many standard deviations a row may be from the one that the member gets.
    drift: f64,
}

impl Gaussian {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let (means, variances) = (tensors.flat::<f64>(spec.means)?, tensors.flat::<f64>(spec.variances)?);
        let constants: Vec<[f64; 2]> = tensors.flat(spec.constants)?.as_chunks().0.to_vec();
        let (features, float32) = (features(spec.features)?, spec.float32);
        let len = constants.len() * features;
        ensure!(
            len > 0 && means.len() == len && variances.len() == len,
            "means or variances of the wrong shape"
        );
        ensure!(variances.iter().all(|variance| (1e-200..1e200).contains(variance)), "a variance of zero");
        ensure!(
            means.iter().chain(constants.as_flattened()).all(|x| x.abs() < 1e40),
            "a class that was never seen"
        );
        let moments = means
            .iter()
            .zip(&*variances)
            .map(|(&mean, &variance)| [mean, variance, 1.0 / variance])
            .collect();
        Ok(Self { moments, constants, float32, drift: spec.drift.abs() })
    }

    #[simd]
    fn scores<S: Simd>(&self, simd: S, tiles: &Tiles, out: Output) {
        let (classes, rounding) = (self.constants.len(), rounding(tiles.features));
        let constant =
            self.constants.iter().fold(0.0, |top, [prior, factor]| larger(top, prior.abs() + factor.abs()));
        for ((tile, scores), slack) in
            tiles.iter().zip(out.numbers.chunks_mut(TILE * classes)).zip(out.slack.chunks_mut(TILE))
        {
            let mut nearest = [f64::INFINITY; TILE];
            for (class, (moments, &[prior, factor])) in
                self.moments.chunks_exact(tile.len()).zip(&self.constants).enumerate()
            {
                if self.float32 {
                    let sums = if tiles.row_major {
                        pairwise(simd, tile, moments)
                    } else {
                        in_order(simd, tile, moments, 1, [0.0; TILE])
                    };
                    let scores32: [f32; TILE] =
                        std::array::from_fn(|lane| prior as f32 + (factor as f32 - 0.5 * sums[lane]));
                    scatter(&scores32, class, classes, scores);
                    continue;
                }
                let mut sums = sum_terms(
                    simd,
                    tile,
                    moments,
                    0.0,
                    #[inline(always)]
                    |x, &[mean, _, reciprocal]| (x - mean) * (x - mean) * reciprocal,
                );
                for lane in 0..TILE {
                    nearest[lane] = smaller(nearest[lane], sums[lane]);
                    sums[lane] = prior + (factor - 0.5 * sums[lane]);
                }
                scatter(&sums, class, classes, scores);
            }
            // A class much farther than the nearest has no probability to get wrong.
            for (slack, nearest) in slack.iter_mut().zip(&nearest) {
                let size = nearest + 2.0 * constant;
                *slack =
                    if self.float32 { 0.0 } else { size * rounding + (size + 100.0).sqrt() * self.drift };
            }
        }
    }
}

impl Op for Gaussian {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let classes = self.constants.len();
        reads(inputs, Shape::Features(self.moments.len() / classes), Shape::Numbers(classes))
    }

    fn cost(&self) -> f64 {
        self.moments.len() as f64 / 4.0
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.scores(simd, &inputs.tiles(0), out));
        Ok(())
    }
}

// In float32 the order of a sum shows in the sixth digit, so these two follow NumPy's to the bit.

/// Adds the term of every `step`th feature.
#[inline(always)]
fn in_order<S: Simd>(
    simd: S,
    tile: &[Lanes],
    moments: &[Moments],
    step: usize,
    mut sums: [f32; TILE],
) -> [f32; TILE] {
    let lanes = S::f32s::LEN;
    for (sums, first) in sums.chunks_exact_mut(lanes).zip((0..).step_by(lanes)) {
        let mut sum = <f32 as SimdFloatElement>::Native::<S>::from_slice(simd, sums);
        for feature in (0..tile.len()).step_by(step) {
            let [mean, variance, _] = moments[feature];
            let offset = load::<S, f64, f32>(simd, &tile[feature][first..first + lanes]) - mean as f32;
            sum += offset * offset / variance as f32;
        }
        sum.store_slice(sums);
    }
    sums
}

#[simd]
fn pairwise<S: Simd>(simd: S, tile: &[Lanes], moments: &[Moments]) -> [f32; TILE] {
    let add = |a: [f32; TILE], b: [f32; TILE]| std::array::from_fn(|lane| a[lane] + b[lane]);
    if tile.len() > 128 {
        let half = tile.len() / 16 * 8;
        return add(pairwise(simd, &tile[..half], moments), pairwise(simd, &tile[half..], &moments[half..]));
    }
    let striped = tile.len() / 8 * 8;
    let mut stripes = [[0.0; TILE]; 8];
    for (first, stripe) in stripes.iter_mut().enumerate().take(striped) {
        *stripe = in_order(simd, &tile[first..striped], &moments[first..], 8, *stripe);
    }
    let [a, b, c, d, e, f, g, h] = stripes;
    in_order(
        simd,
        &tile[striped..],
        &moments[striped..],
        1,
        add(add(add(a, b), add(c, d)), add(add(e, f), add(g, h))),
    )
}
