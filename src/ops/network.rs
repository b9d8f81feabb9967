//! A multilayer perceptron, up to the scores of its last layer.

use std::f64::consts::LOG2_E;

use super::matrix::{self, GROUP, Products, VECTORS, lane_starts, load, store};
use super::prelude::*;
use crate::program::tiles::{Lanes, TILE, scatter};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Activation {
    Identity,
    Relu,
    Logistic,
    Tanh,
}

struct Layer {
    inputs: usize,
    outputs: usize,
    /// `[group][input]`, and `[group]`.
    weights: Vec<[f64; GROUP]>,
    biases: Vec<[f64; GROUP]>,
    activation: Activation,
    /// About how much it magnifies an error in its input, and the error that it adds whatever that is.
    gain: f64,
    noise: f64,
}

pub struct Network {
    layers: Vec<Layer>,
    /// The first layer's weights as `[input][output]`, for sparse rows.
    by_feature: Vec<f64>,
}

impl Layer {
    #[inline(always)]
    fn activate<S: Simd>(&self, simd: S, mut values: Products<S, f64>, group: &mut [Lanes], first: usize) {
        match self.activation {
            Activation::Identity => {}
            Activation::Relu => values.as_flattened_mut().iter_mut().for_each(
                #[inline(always)]
                |x| *x = x.max(0.0),
            ),
            Activation::Logistic => {
                values.as_flattened_mut().iter_mut().for_each(
                    #[inline(always)]
                    |x| *x *= -LOG2_E,
                );
                matrix::falling_sigmoid(simd, &mut values);
            }
            Activation::Tanh => matrix::tanh(simd, &mut values),
        }
        for (values, lanes) in values.into_iter().zip(group) {
            store::<S, f64>(values, lanes, first);
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LayerSpec {
    weights: Tensor,
    biases: Tensor,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    activation: Activation,
    layers: Vec<LayerSpec>,
}

impl Network {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let hidden = spec.activation;
        let (given, mut inputs) = (spec.layers, features(spec.features)?);
        let (mut layers, mut by_feature) = (Vec::new(), Vec::new());
        for (at, layer) in given.iter().enumerate() {
            let biases = tensors.finite(layer.biases, None)?;
            let outputs = biases.len();
            ensure!((1..=MAX_DENSE_FEATURES).contains(&outputs), "a layer of {outputs} units");
            let weights = tensors.finite(layer.weights, Some(inputs * outputs))?;
            let norm = |values: &[f64]| values.iter().map(|x| x * x).sum::<f64>().sqrt();
            layers.push(Layer {
                inputs,
                outputs,
                weights: matrix::grouped(outputs, inputs, |output, input| weights[input * outputs + output]),
                biases: matrix::grouped(outputs, 1, |output, _| biases[output]),
                activation: if at + 1 < given.len() { hidden } else { Activation::Identity },
                gain: 2.0 * norm(&weights) / (inputs as f64).sqrt(),
                noise: rounding(inputs) * norm(&biases) + rounding(outputs),
            });
            by_feature = if at == 0 { weights } else { by_feature };
            inputs = outputs;
        }
        ensure!(!layers.is_empty(), "it has no layers");
        Ok(Self { layers, by_feature })
    }

    fn outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].outputs
    }

    #[simd]
    fn scores<S: Simd>(
        &self,
        simd: S,
        inputs: &Inputs,
        out: Output,
        [one, other, sums, ..]: &mut [Buffer; BUFFERS],
    ) -> Result<()> {
        let (outputs, widest) =
            (self.outputs(), self.layers.iter().map(|layer| GROUP * layer.biases.len()).max().unwrap_or(0));
        let (mut before, mut after) = (one.take::<Lanes>(widest)?, other.take::<Lanes>(widest)?);
        for (tile, (scores, slack)) in
            out.numbers.chunks_mut(TILE * outputs).zip(out.slack.chunks_mut(TILE)).enumerate()
        {
            for (at, layer) in self.layers.iter().enumerate() {
                let mut lengths = [0.0; TILE];
                if let Some(rows) = inputs.sparse(0).filter(|_| at == 0) {
                    let sums: &mut [f64] = sums.take(layer.outputs)?;
                    after.fill([0.0; TILE]);
                    for (lane, length) in lengths.iter_mut().enumerate().take(slack.len()) {
                        sums.copy_from_slice(&layer.biases.as_flattened()[..layer.outputs]);
                        for (column, x) in rows.entries(tile * TILE + lane) {
                            let weights = &self.by_feature[column * layer.outputs..];
                            sums.iter_mut().zip(weights).for_each(|(sum, w)| *sum += x * w);
                            *length += x * x;
                        }
                        after.iter_mut().zip(&*sums).for_each(|(lanes, &sum)| lanes[lane] = sum);
                    }
                    for first in lane_starts::<S, f64>(slack.len()) {
                        for group in after.as_chunks_mut::<GROUP>().0.iter_mut().take(layer.biases.len()) {
                            let mut values = [[S::f64s::splat(simd, 0.0); VECTORS]; GROUP];
                            for (values, lanes) in values.iter_mut().zip(&*group) {
                                *values = load(simd, lanes, first);
                            }
                            layer.activate(simd, values, group, first);
                        }
                    }
                } else {
                    let input = if at == 0 { inputs.tiles(0).tile(tile) } else { &before[..layer.inputs] };
                    lengths = matrix::squares(input);
                    for (group, out) in layer
                        .weights
                        .chunks_exact(layer.inputs)
                        .zip(&layer.biases)
                        .zip(after.as_chunks_mut::<GROUP>().0)
                    {
                        for first in lane_starts::<S, f64>(slack.len()) {
                            layer.activate(simd, matrix::products(simd, input, first, group), out, first);
                        }
                    }
                }
                for (slack, length) in slack.iter_mut().zip(lengths) {
                    *slack = layer.gain * (*slack + rounding(layer.inputs) * length.sqrt()) + layer.noise;
                }
                std::mem::swap(&mut before, &mut after);
            }
            (0..outputs).for_each(|output| scatter(&before[output], output, outputs, scores));
        }
        Ok(())
    }
}

impl Op for Network {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads_table(inputs, self.layers[0].inputs, true, self.outputs())
    }

    fn cost(&self) -> f64 {
        self.layers.iter().map(|layer| (layer.inputs.min(USUAL_FEATURES) + 8) * layer.outputs).sum::<usize>()
            as f64
            / 12.0
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.scores(simd, inputs, out, &mut scratch.buffers))
    }
}
