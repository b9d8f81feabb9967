//! The product of a tile and a matrix, for the ops that need it a few columns at a time, while those are
//! still in registers. A general matrix product would write all of it to memory first.

use fearless_simd::SimdFloatElement;

use super::prelude::*;
use crate::float::{Float, ROUNDER};
use crate::program::tiles::TILE;

/// The matrix's rows that are multiplied together.
pub const GROUP: usize = 4;
/// The vectors of a tile's rows that are. With `GROUP`, it fills AVX2's registers and hides all latency.
pub const VECTORS: usize = 2;

pub type Vector<S, T> = <T as SimdFloatElement>::Native<S>;
pub type Products<S, T> = [[Vector<S, T>; VECTORS]; GROUP];

/// Rows as `[group][feature]`. The last group is filled up with zeros.
pub fn grouped<T: Float>(
    rows: usize,
    features: usize,
    value: impl Fn(usize, usize) -> f64,
) -> Vec<[T; GROUP]> {
    let entry = |row: usize, feature| T::from_f64(if row < rows { value(row, feature) } else { 0.0 });
    (0..rows.div_ceil(GROUP) * features)
        .map(|at| std::array::from_fn(|row| entry(at / features * GROUP + row, at % features)))
        .collect()
}

/// Where each set of `VECTORS` vectors starts among the first `rows` lanes of a tile.
#[inline(always)]
pub fn lane_starts<S: Simd, T: Float>(rows: usize) -> impl Iterator<Item = usize> {
    (0..rows.min(TILE)).step_by(VECTORS * Vector::<S, T>::LEN)
}

#[inline(always)]
pub fn load<S: Simd, T: Float>(simd: S, lanes: &[T], first: usize) -> [Vector<S, T>; VECTORS] {
    let len = Vector::<S, T>::LEN;
    let (low, high) = lanes[first..first + VECTORS * len].split_at(len);
    [Vector::<S, T>::from_slice(simd, low), Vector::<S, T>::from_slice(simd, high)]
}

#[inline(always)]
pub fn store<S: Simd, T: Float>(vectors: [Vector<S, T>; VECTORS], lanes: &mut [T], first: usize) {
    let len = Vector::<S, T>::LEN;
    let (low, high) = lanes[first..first + VECTORS * len].split_at_mut(len);
    vectors[0].store_slice(low);
    vectors[1].store_slice(high);
}

/// Folds `term(sum, value, entry)` over the features, for a group's rows and the lanes from `first` on.
#[inline(always)]
pub fn fold<S: Simd, T: Float>(
    simd: S,
    tile: &[[T; TILE]],
    first: usize,
    (group, starts): (&[[T; GROUP]], &[T; GROUP]),
    term: impl Fn(Vector<S, T>, Vector<S, T>, Vector<S, T>) -> Vector<S, T>,
) -> Products<S, T> {
    let mut sums = [[Vector::<S, T>::splat(simd, T::zero()); VECTORS]; GROUP];
    for row in 0..GROUP {
        sums[row] = [Vector::<S, T>::splat(simd, starts[row]); VECTORS];
    }
    assert!(first <= TILE - VECTORS * Vector::<S, T>::LEN);
    for (lanes, entries) in tile.iter().zip(group) {
        let values = load(simd, lanes, first);
        for row in 0..GROUP {
            let entry = Vector::<S, T>::splat(simd, entries[row]);
            for at in 0..VECTORS {
                sums[row][at] = term(sums[row][at], values[at], entry);
            }
        }
    }
    sums
}

#[inline(always)]
pub fn products<S: Simd, T: Float>(
    simd: S,
    tile: &[[T; TILE]],
    first: usize,
    group: (&[[T; GROUP]], &[T; GROUP]),
) -> Products<S, T> {
    fold(
        simd,
        tile,
        first,
        group,
        #[inline(always)]
        |sum, x, entry| x.mul_add(entry, sum),
    )
}

/// The sum of each lane's squares.
#[inline(always)]
pub fn squares(tile: &[[f64; TILE]]) -> [f64; TILE] {
    let mut sums = [0.0; TILE];
    for lanes in tile {
        sums.iter_mut().zip(lanes).for_each(|(sum, x)| *sum += x * x);
    }
    sums
}

/// Copies a tile, less a centre.
#[inline(always)]
pub fn centre(tile: &[[f64; TILE]], centre: &[f64], out: &mut [[f64; TILE]]) {
    for ((out, lanes), centre) in out.iter_mut().zip(tile).zip(centre) {
        out.iter_mut().zip(lanes).for_each(|(out, x)| *out = x - centre);
    }
}

/// Replaces each `x`, which must be at most 1000, with `2^x`. It stops at `2^-700`, far from the subnormals.
#[inline(always)]
pub fn exp2<S: Simd>(simd: S, values: &mut Products<S, f64>) {
    // Interpolated at Chebyshev's nodes between -1/2 and 1/2.
    #[allow(clippy::approx_constant)]
    const TERMS: [f64; 11] = [
        1.0,
        0.69314718055995,
        0.24022650695910097,
        0.05550410866444772,
        0.009618129107606888,
        0.0013333558230164974,
        0.0001540353044173605,
        1.5252657260200837e-05,
        1.321544258792169e-06,
        1.0208690299958306e-07,
        7.072585949269224e-09,
    ];
    for value in values.as_flattened_mut() {
        let x = value.max(-700.0);
        let whole = x + ROUNDER;
        let (fraction, mut power) = (x - (whole - ROUNDER), S::f64s::splat(simd, TERMS[10]));
        for term in TERMS[..10].iter().rev() {
            power = power.mul_add(fraction, *term);
        }
        *value = (power.to_bits() + (whole.to_bits() << 52)).bitcast();
    }
}

/// Replaces each `x` with `1 / (1 + 2^x)`.
#[inline(always)]
pub fn falling_sigmoid<S: Simd>(simd: S, values: &mut Products<S, f64>) {
    for value in values.as_flattened_mut() {
        *value = value.min(700.0);
    }
    exp2(simd, values);
    for value in values.as_flattened_mut() {
        *value = S::f64s::splat(simd, 1.0) / (*value + 1.0);
    }
}

/// Replaces each `x` with `tanh(x)`.
#[inline(always)]
pub fn tanh<S: Simd>(simd: S, values: &mut Products<S, f64>) {
    for value in values.as_flattened_mut() {
        *value *= 2.0 * std::f64::consts::LOG2_E;
    }
    falling_sigmoid(simd, values);
    for value in values.as_flattened_mut() {
        *value = value.mul_add(-2.0, 1.0);
    }
}
