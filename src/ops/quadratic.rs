//! Quadratic discriminant analysis: each class's constant, less half the squared length of the whitened row.

use super::matrix::{self, GROUP, lane_starts, load, store};
use super::prelude::*;
use crate::program::tiles::{Lanes, TILE, Tiles, scatter};

struct Class {
    mean: Vec<f64>,
    /// `[group][feature]`
    axes: Vec<[f64; GROUP]>,
    /// The sum of each feature's squares in `axes`.
    gains: Vec<f64>,
    constant: f64,
}

pub struct Quadratic {
    classes: Vec<Class>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClassSpec {
    mean: Tensor,
    axes: Tensor,
    constant: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    classes: Vec<ClassSpec>,
}

impl Quadratic {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let features = features(spec.features)?;
        let class = |class: &ClassSpec| {
            let axes = tensors.finite(class.axes, None)?;
            let count = axes.len() / features;
            ensure!(count > 0 && axes.len() == count * features, "axes of the wrong shape");
            Ok(Class {
                mean: tensors.finite(class.mean, Some(features))?,
                gains: axes.chunks_exact(count).map(|own| own.iter().map(|x| x * x).sum()).collect(),
                axes: matrix::grouped(count, features, |axis, feature| axes[feature * count + axis]),
                constant: class.constant,
            })
        };
        let classes: Vec<Class> = spec.classes.iter().map(class).collect::<Result<_>>()?;
        ensure!(!classes.is_empty(), "it has no classes");
        Ok(Self { classes })
    }

    #[simd]
    fn scores<S: Simd>(&self, simd: S, tiles: &Tiles, out: Output, spare: &mut Buffer) -> Result<()> {
        let (classes, centred) = (self.classes.len(), spare.take::<Lanes>(tiles.features)?);
        for ((tile, scores), slack) in
            tiles.iter().zip(out.numbers.chunks_mut(TILE * classes)).zip(out.slack.chunks_mut(TILE))
        {
            for (at, class) in self.classes.iter().enumerate() {
                matrix::centre(tile, &class.mean, centred);
                let (mut lengths, mut sizes) = ([0.0; TILE], [0.0; TILE]);
                for first in lane_starts::<S, f64>(slack.len()) {
                    let mut sums = load(simd, &lengths, first);
                    for group in class.axes.chunks_exact(tile.len()) {
                        for [low, high] in matrix::products(simd, centred, first, (group, &[0.0; GROUP])) {
                            sums = [low.mul_add(low, sums[0]), high.mul_add(high, sums[1])];
                        }
                    }
                    store::<S, f64>(sums, &mut lengths, first);
                }
                for (lanes, gain) in centred.iter().zip(&class.gains) {
                    sizes.iter_mut().zip(lanes).for_each(|(size, x)| *size += x * x * gain);
                }
                for ((slack, length), size) in slack.iter_mut().zip(lengths).zip(sizes) {
                    *slack = slack
                        .max(rounding(tile.len()) * (length + (length * size).sqrt() + class.constant.abs()));
                }
                scatter(&lengths.map(|length| class.constant - 0.5 * length), at, classes, scores);
            }
        }
        Ok(())
    }
}

impl Op for Quadratic {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Features(self.classes[0].mean.len()), Shape::Numbers(self.classes.len()))
    }

    fn cost(&self) -> f64 {
        self.classes.iter().map(|class| class.axes.len() as f64 / 2.0 + 10.0).sum()
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.scores(simd, &inputs.tiles(0), out, &mut scratch.buffers[0]))
    }
}
