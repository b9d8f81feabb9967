//! A kernel machine's decision values: one for each pair of classes, in libsvm's order.

use std::f64::consts::LOG2_E;

use super::matrix::{self, GROUP, Products, VECTORS, lane_starts, load, store};
use super::pairs::{MAX_PAIRED_CLASSES, pair_of};
use super::prelude::*;
use crate::float::{larger, smaller};
use crate::program::tiles::{Lanes, TILE, scatter};

/// Past this argument, `tanh` is 1 to the last bit.
const SATURATED: f64 = 20.0;

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Radial,
    Polynomial(usize),
    Sigmoid,
}

/// The support vectors, scaled so that a product is the function's argument.
enum Vectors {
    /// `[group][feature]`, less the centre, which keeps a distance from cancelling.
    Dense(Vec<[f64; GROUP]>, Vec<f64>),
    /// For each feature, the vectors that have it and their values.
    Sparse(Vec<Vec<(u32, f64)>>),
}

pub struct Kernel {
    function: Function,
    features: usize,
    classes: usize,
    vectors: Vectors,
    /// For each group, which holds vectors of one class: that class, and what its products start from.
    groups: Vec<(usize, [f64; GROUP])>,
    /// `[group][classes]`: the coefficient against each other class, and then the largest size of those.
    coefficients: Vec<[f64; GROUP]>,
    intercepts: Vec<f64>,
    gamma: f64,
    offset: f64,
    /// The `typical_square` of the vectors, and the Euclidean norm of the coefficients.
    square: f64,
    norm: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum FunctionName {
    Rbf,
    Poly,
    Sigmoid,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    function: FunctionName,
    gamma: f64,
    offset: f64,
    degree: usize,
    /// Of the vectors of each class.
    counts: Tensor,
    coefficients: Tensor,
    intercepts: Tensor,
    vectors: Tensor,
    /// If the vectors are a CSR matrix: its columns, and where its rows start.
    sparse: Option<[Tensor; 2]>,
}

/// A squared length that can stand for every vector's in a bound on the errors: the largest or, for a
/// polynomial, their power mean under the squared coefficients, by Minkowski's inequality.
fn typical_square(function: Function, squares: &[f64], coefficient: impl Fn(usize) -> f64) -> f64 {
    let longest = squares.iter().copied().fold(0.0, f64::max);
    let Function::Polynomial(degree @ 1..) = function else { return longest };
    let sum = |power: usize| -> f64 {
        let term = |(place, square): (usize, &f64)| {
            coefficient(place).powi(2) * (square / longest).powi(power as i32)
        };
        squares.iter().enumerate().map(term).sum()
    };
    // `min` passes over the NaN of a model that is all zeros.
    longest * (sum(degree) / sum(0)).powf(1.0 / degree as f64).min(1.0)
}

impl Kernel {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let (features, gamma, offset) = (features(spec.features)?, spec.gamma, spec.offset);
        let (function, scale) = match spec.function {
            FunctionName::Rbf => (Function::Radial, 2.0 * gamma * LOG2_E),
            FunctionName::Poly => (Function::Polynomial(at_most(spec.degree, 1000, "degree")?), gamma),
            FunctionName::Sigmoid => (Function::Sigmoid, gamma),
        };
        ensure!((0.0..1e100).contains(&gamma) && offset.abs() < 1e100, "a kernel's parameter out of range");
        let counts = tensors.positions(spec.counts, tensors.size())?;
        let (classes, count) = (counts.len(), counts.iter().sum::<usize>());
        ensure!(
            (2..=MAX_PAIRED_CLASSES).contains(&classes) && count > 0,
            "{classes} classes with {count} vectors"
        );
        let given = tensors.finite(spec.coefficients, Some((classes - 1) * count))?;
        let intercepts = tensors.finite(spec.intercepts, Some(classes * (classes - 1) / 2))?;
        // The vector in each place. Each class starts a new group.
        let (mut places, mut owners, mut next) = (Vec::new(), Vec::new(), 0);
        for (class, &own) in counts.iter().enumerate() {
            places.extend((next..next + own).map(Some));
            places.resize(places.len().next_multiple_of(GROUP), None);
            owners.resize(places.len() / GROUP, class);
            next += own;
        }
        let mut lengths = vec![0.0; places.len()];
        let vectors = if let Some([columns, starts]) = spec.sparse {
            let (values, columns) =
                (tensors.finite(spec.vectors, None)?, tensors.positions(columns, features)?);
            let starts = tensors.positions(starts, values.len().min(columns.len()) + 1)?;
            ensure!(starts.len() == count + 1 && starts.is_sorted(), "damaged sparse vectors");
            let mut lists = vec![Vec::new(); features];
            for (place, vector) in places.iter().enumerate() {
                for at in vector.map_or(0..0, |vector| starts[vector]..starts[vector + 1]) {
                    lists[columns[at]].push((place as u32, values[at] * scale));
                    lengths[place] += values[at] * values[at];
                }
            }
            Vectors::Sparse(lists)
        } else {
            let values = tensors.finite(spec.vectors, Some(count * features))?;
            let mean = |feature| values[feature..].iter().step_by(features).sum::<f64>() / count as f64;
            let centre: Vec<f64> =
                (0..features).map(|at| if function == Function::Radial { mean(at) } else { 0.0 }).collect();
            let value = |place: usize, at: usize| {
                places[place].map_or(0.0, |vector| values[vector * features + at] - centre[at])
            };
            lengths = (0..places.len())
                .map(|place| (0..features).map(|at| value(place, at).powi(2)).sum())
                .collect();
            Vectors::Dense(
                matrix::grouped(places.len(), features, |place, at| value(place, at) * scale),
                centre,
            )
        };
        let start = |place: usize, _| {
            if function == Function::Radial { -0.5 * scale * lengths[place] } else { offset }
        };
        let coefficient =
            |place: usize, other: usize| places[place].map_or(0.0, |vector| given[other * count + vector]);
        let largest =
            |place| (0..classes - 1).fold(0.0, |top: f64, other| top.max(coefficient(place, other).abs()));
        Ok(Self {
            groups: owners.into_iter().zip(matrix::grouped(places.len(), 1, start)).collect(),
            coefficients: matrix::grouped(places.len(), classes, |place, at| {
                if at + 1 < classes { coefficient(place, at) } else { largest(place) }
            }),
            square: typical_square(function, &lengths, largest),
            norm: (0..places.len()).map(|place| largest(place).powi(2)).sum::<f64>().sqrt(),
            function,
            features,
            classes,
            vectors,
            intercepts,
            gamma,
            offset,
        })
    }

    #[simd]
    fn decide<S: Simd>(
        &self,
        simd: S,
        inputs: &Inputs,
        out: Output,
        [copy, sums, ..]: &mut [Buffer; BUFFERS],
    ) -> Result<()> {
        let (pairs, width) = (self.intercepts.len(), VECTORS * S::f64s::LEN);
        // After the pairs: the sum of the sizes of each class's terms, and the row of `add_unsaturated`.
        let sums: &mut [Lanes] = sums.take(pairs + self.classes + 1)?;
        for (tile, (scores, slack)) in
            out.numbers.chunks_mut(TILE * pairs).zip(out.slack.chunks_mut(TILE)).enumerate()
        {
            sums.fill([0.0; TILE]);
            let mut reaches = [0.0; TILE];
            match (&self.vectors, inputs.sparse(0)) {
                (Vectors::Sparse(lists), Some(rows)) => {
                    let products: &mut [f64] = copy.take(self.groups.len() * GROUP * width)?;
                    for first in lane_starts::<S, f64>(slack.len()) {
                        products.fill(0.0);
                        for lane in first..slack.len().min(first + width) {
                            reaches[lane] = self.reach(add_products(
                                lists,
                                rows,
                                tile * TILE + lane,
                                &mut products[lane - first..],
                                width,
                            ));
                        }
                        for (group, products) in products.chunks_exact(GROUP * width).enumerate() {
                            let mut values = [[S::f64s::splat(simd, 0.0); VECTORS]; GROUP];
                            for (row, values) in values.iter_mut().enumerate() {
                                let ([low, high], start) =
                                    (load(simd, products, row * width), self.groups[group].1[row]);
                                *values = [low + start, high + start];
                            }
                            self.add(simd, group, values, &reaches, first, sums);
                        }
                    }
                }
                (Vectors::Dense(vectors, centre), _) => {
                    let centred: &mut [Lanes] = copy.take(self.features)?;
                    matrix::centre(inputs.tiles(0).tile(tile), centre, centred);
                    reaches = matrix::squares(centred);
                    reaches.iter_mut().for_each(|square| *square = self.reach(*square));
                    for first in lane_starts::<S, f64>(slack.len()) {
                        for (group, vectors) in vectors.chunks_exact(self.features).enumerate() {
                            let values =
                                matrix::products(simd, centred, first, (vectors, &self.groups[group].1));
                            self.add(simd, group, values, &reaches, first, sums);
                        }
                    }
                }
                _ => unreachable!("`shape` pairs sparse vectors with sparse rows"),
            }
            for (pair, (sums, intercept)) in sums.iter().zip(&self.intercepts).enumerate() {
                scatter(&sums.map(|sum| sum + intercept), pair, pairs, scores);
            }
            // A pair sums the terms of only two classes.
            let (mut largest, mut second) = ([0.0; TILE], [0.0; TILE]);
            for sizes in &sums[pairs..][..self.classes] {
                for lane in 0..TILE {
                    second[lane] = larger(second[lane], smaller(largest[lane], sizes[lane]));
                    largest[lane] = larger(largest[lane], sizes[lane]);
                }
            }
            for (lane, slack) in slack.iter_mut().enumerate() {
                *slack = 0.25 * (largest[lane] + second[lane]) * rounding(GROUP * self.groups.len())
                    + self.kernel_errors(reaches[lane], sums[pairs + self.classes][lane]);
            }
        }
        Ok(())
    }

    /// Turns a group's products into kernel values, and adds them to the sums of the pairs that it is in.
    #[inline(always)]
    fn add<S: Simd>(
        &self,
        simd: S,
        group: usize,
        mut values: Products<S, f64>,
        reaches: &Lanes,
        first: usize,
        sums: &mut [Lanes],
    ) {
        match self.function {
            Function::Radial => {
                let lengths = load(simd, reaches, first);
                for values in &mut values {
                    for (value, length) in values.iter_mut().zip(lengths) {
                        *value = length.mul_add(-self.gamma * LOG2_E, *value);
                    }
                }
                matrix::exp2(simd, &mut values);
            }
            Function::Polynomial(degree) => {
                let bases = std::mem::replace(&mut values, [[S::f64s::splat(simd, 1.0); VECTORS]; GROUP]);
                for _ in 0..degree {
                    for (value, &base) in values.as_flattened_mut().iter_mut().zip(bases.as_flattened()) {
                        *value *= base;
                    }
                }
            }
            Function::Sigmoid => {
                self.add_unsaturated(simd, group, &values, reaches, first, sums);
                matrix::tanh(simd, &mut values);
            }
        }
        let (class, coefficients) =
            (self.groups[group].0, &self.coefficients[group * self.classes..][..self.classes]);
        for (other, coefficients) in coefficients.iter().enumerate() {
            let mut pair = pair_of(class, other + usize::from(other >= class), self.classes);
            if other + 1 == self.classes {
                pair = self.intercepts.len() + class;
                values.as_flattened_mut().iter_mut().for_each(
                    #[inline(always)]
                    |value| *value = value.abs(),
                );
            }
            let mut totals = load(simd, &sums[pair], first);
            for (values, &coefficient) in values.iter().zip(coefficients) {
                totals =
                    [values[0].mul_add(coefficient, totals[0]), values[1].mul_add(coefficient, totals[1])];
            }
            store::<S, f64>(totals, &mut sums[pair], first);
        }
    }

    /// Sums the squared coefficients of the vectors whose sigmoid the rounding of its argument could move.
    #[inline(always)]
    fn add_unsaturated<S: Simd>(
        &self,
        simd: S,
        group: usize,
        arguments: &Products<S, f64>,
        reaches: &Lanes,
        first: usize,
        sums: &mut [Lanes],
    ) {
        let (sums, reaches) = (&mut sums[self.intercepts.len() + self.classes], load(simd, reaches, first));
        let (mut totals, most) = (load(simd, sums, first), rounding(USUAL_FEATURES));
        for (arguments, coefficient) in
            arguments.iter().zip(self.coefficients[(group + 1) * self.classes - 1])
        {
            for at in 0..VECTORS {
                let flat = arguments[at].abs().simd_gt(reaches[at].mul_add(most, SATURATED));
                totals[at] = flat.select(totals[at], totals[at] + coefficient * coefficient);
            }
        }
        store::<S, f64>(totals, sums, first);
    }

    /// From a row's squared length to the size of the terms of its products, whatever cancels among them.
    /// The radial function reads the square itself.
    #[inline(always)]
    fn reach(&self, square: f64) -> f64 {
        match self.function {
            Function::Radial => square,
            _ => self.gamma * (square * self.square).sqrt() + self.offset.abs(),
        }
    }

    /// How far the rounding of its kernel values can move a row's sum.
    #[inline(always)]
    fn kernel_errors(&self, reach: f64, unsaturated: f64) -> f64 {
        rounding(self.features.min(USUAL_FEATURES))
            * match self.function {
                // Only vectors about as long as the row are near enough to count.
                Function::Radial => self.norm * (1.0 + 2.0 * self.gamma * reach),
                Function::Polynomial(degree) => self.norm * degree as f64 * reach.powi(degree as i32),
                Function::Sigmoid => self.norm + unsaturated.sqrt() * reach,
            }
    }
}

/// Adds a row's product with each vector to every `stride`th number. Returns its squared length.
#[inline(never)]
fn add_products(
    lists: &[Vec<(u32, f64)>],
    rows: SparseRows,
    row: usize,
    products: &mut [f64],
    stride: usize,
) -> f64 {
    for (column, x) in rows.entries(row) {
        lists[column].iter().for_each(|&(place, value)| products[place as usize * stride] += x * value);
    }
    rows.entries(row).map(|(_, x)| x * x).sum()
}

impl Op for Kernel {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let sparse = matches!(self.vectors, Vectors::Sparse(_));
        let input = if sparse { Shape::Sparse(self.features) } else { Shape::Features(self.features) };
        reads(inputs, input, Shape::Numbers(self.intercepts.len()))
    }

    fn cost(&self) -> f64 {
        let terms = if let Vectors::Sparse(_) = self.vectors { 200 } else { self.features };
        (GROUP * self.groups.len() * (terms + self.classes + 20)) as f64 / 12.0
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.decide(simd, inputs, out, &mut scratch.buffers))
    }
}
