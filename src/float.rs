//! Branch-free float arithmetic that the compiler turns into vector code, with the same bits everywhere.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::ops::BitOr;

use bytemuck::Pod;
use fearless_simd::{SimdFloatElement, prelude::*};
use seq_macro::seq;

pub trait Float: num_traits::Float + SimdFloatElement + Pod + Send + Sync {
    type Word: Copy + Default + BitOr<Output = Self::Word>;

    fn as_f64(self) -> f64;
    fn from_f64(value: f64) -> Self;
    /// A word whose top bit is set unless `+0 <= self <= limit`; with `signed`, unless `|self| <= limit`.
    /// Or-ing these words screens a whole block for three integer operations a vector.
    fn outside(self, limit: Self, signed: bool) -> Self::Word;
    fn flagged(word: Self::Word) -> bool;
    /// A vector's mask as those of the float64 vectors that hold its lanes. Float64 itself needs only the first.
    fn widen_mask<S: Simd>(mask: Mask<S, Self>) -> [S::mask64s; 2];
    fn narrow_masks<S: Simd>(masks: [S::mask64s; 2]) -> Mask<S, Self>;
}

pub type Mask<S, T> = <<T as SimdFloatElement>::Native<S> as SimdBase<S>>::Mask;

macro_rules! float {
    ($float:ty, $word:ty, $widen:expr, $narrow:expr) => {
        impl Float for $float {
            type Word = $word;

            #[inline(always)]
            fn as_f64(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn outside(self, limit: Self, signed: bool) -> $word {
                let bits = self.to_bits() as $word & if signed { <$word>::MAX } else { -1 };
                bits | (limit.to_bits() as $word).wrapping_sub(bits)
            }
            #[inline(always)]
            fn flagged(word: $word) -> bool {
                word < 0
            }
            #[inline(always)]
            fn widen_mask<S: Simd>(mask: Mask<S, Self>) -> [S::mask64s; 2] {
                $widen(mask)
            }
            #[inline(always)]
            fn narrow_masks<S: Simd>(masks: [S::mask64s; 2]) -> Mask<S, Self> {
                $narrow(masks[0], masks[1])
            }
        }
    };
}
float!(f32, i32, |mask: S::mask32s| mask.widen().into(), MaskNarrow::narrow);
float!(f64, i64, |mask| [mask; 2], |first, _| first);

/// Whether `Float::outside` holds for any of the values.
#[inline(always)]
pub fn any_outside<T: Float>(values: &[T], limit: T, signed: bool) -> bool {
    let mut word = T::Word::default();
    for value in values {
        word = word | value.outside(limit, signed);
    }
    T::flagged(word)
}

/// A vector of `A` from as many values of `T`.
#[inline(always)]
pub fn load<S: Simd, T: Float, A: Float>(simd: S, values: &[T]) -> A::Native<S> {
    let mut vector = A::Native::<S>::splat(simd, A::zero());
    convert(values, vector.as_mut_slice());
    vector
}

/// Hands `visit` each column of a square of as many rows and columns as a vector has lanes.
/// Rounds of perfect shuffles transpose it.
#[inline(always)]
pub fn for_columns<S: Simd, T: Float, A: Float>(
    simd: S,
    rows: &[T],
    stride: usize,
    mut visit: impl FnMut(usize, A::Native<S>),
) {
    let lanes = A::Native::<S>::LEN;
    let mut square = [A::Native::<S>::splat(simd, A::zero()); 16];
    seq!(ROW in 0..16 {
        let row: usize = ROW;
        if row < lanes {
            square[row] = load::<S, T, A>(simd, &rows[row * stride..][..lanes]);
        }
    });
    seq!(ROUND in 0..4 {
        if lanes.ilog2() > ROUND {
            let before = square;
            for pair in 0..lanes / 2 {
                (square[2 * pair], square[2 * pair + 1]) = before[pair].interleave(before[pair + lanes / 2]);
            }
        }
    });
    seq!(COLUMN in 0..16 {
        if lanes > COLUMN {
            visit(COLUMN, square[COLUMN]);
        }
    });
}

#[inline(always)]
pub fn convert<A: Float, T: Float>(values: &[A], out: &mut [T]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out = T::from_f64(value.as_f64());
    }
}

/// One instruction, unlike `f64::max`. Keeps `kept` when `other` is NaN.
#[inline(always)]
pub fn larger<T: PartialOrd>(kept: T, other: T) -> T {
    if other > kept { other } else { kept }
}

#[inline(always)]
pub fn smaller<T: PartialOrd>(kept: T, other: T) -> T {
    if other < kept { other } else { kept }
}

const TWO_52: f64 = (1u64 << 52) as f64;
/// Adding this rounds to an integer, which is left in the low bits.
pub const ROUNDER: f64 = 1.5 * TWO_52;

/// `(m, e)` with `x = m * 2^e` and `1 <= m < 2`, for positive finite `x`.
#[inline(always)]
pub fn split(x: f64) -> (f64, f64) {
    split_from(x, 1.0)
}

/// The same with `least <= m < 2 * least`, for `least` in (0.5, 1].
#[inline(always)]
fn split_from(x: f64, least: f64) -> (f64, f64) {
    let (x, bias) = if x < f64::MIN_POSITIVE { (x * TWO_52, 1075.0) } else { (x, 1023.0) };
    let bits = x.to_bits().wrapping_add(1f64.to_bits() - least.to_bits());
    let mantissa = f64::from_bits((bits & ((1 << 52) - 1)) + least.to_bits());
    (mantissa, f64::from_bits(bits >> 52 | TWO_52.to_bits()) - (TWO_52 + bias))
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    // Even and odd terms as two chains, which halves the latency.
    let (square, mut even, mut odd) = (x * x, coefficients[N - 2], coefficients[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        even = even * square + coefficients[2 * pair];
        odd = odd * square + coefficients[2 * pair + 1];
    }
    even + odd * x
}

/// For positive finite `x`, as an odd polynomial in `(m - 1) / (m + 1)` of its mantissa.
#[inline(always)]
pub fn log2(x: f64) -> f64 {
    // The series of `atanh`, economised with Chebyshev polynomials over the mantissa's range.
    const FIRST: f64 = 2.0 * LOG2_E;
    const REST: [f64; 6] = [
        0.9617966939243257,
        0.5770780172499355,
        0.4121984015172855,
        0.3206164234501471,
        0.2614431670338671,
        0.2429285193223121,
    ];
    let (m, e) = split_from(x, FRAC_1_SQRT_2);
    let ratio = (m - 1.0) / (m + 1.0);
    e + ratio * (FIRST + ratio * ratio * polynomial(ratio * ratio, REST))
}

/// `log2` in float32, as a whole number and a rest of at most a half.
#[inline(always)]
pub fn log2_parts(x: f32) -> (f32, f32) {
    const LEAST: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let (x, bias) = if x < f32::MIN_POSITIVE { (x * (1 << 23) as f32, 150) } else { (x, 127) };
    let bits = x.to_bits().wrapping_add(1f32.to_bits() - LEAST);
    let m = f32::from_bits((bits & ((1 << 23) - 1)) + LEAST);
    let ratio = (m - 1.0) / (m + 1.0);
    let square = ratio * ratio;
    (
        ((bits >> 23) as i32 - bias) as f32,
        ratio * (2.885_390_5 + square * (0.961_588_4 + square * 0.595_779_84)),
    )
}

/// `factor * 2^x` for `1 <= factor < 2`, exact when `x` is an integer and the result is normal.
#[inline(always)]
pub fn scaled_exp2(factor: f64, x: f64) -> f64 {
    rough_exp2::<14>(factor, x)
}

/// `scaled_exp2` from an even number of terms. Eight pass float32's precision.
#[inline(always)]
pub fn rough_exp2<const TERMS: usize>(factor: f64, x: f64) -> f64 {
    let series = const {
        let (mut terms, mut n) = ([1.0; TERMS], 1);
        while n < TERMS {
            terms[n] = terms[n - 1] * LN_2 / n as f64;
            n += 1;
        }
        terms
    };
    let x = smaller(larger(x, -1100.0), 1100.0);
    let whole = x + ROUNDER - ROUNDER;
    // Two powers of two, since one alone cannot reach the subnormals or infinity.
    let half = whole * 0.5 + ROUNDER - ROUNDER;
    factor * polynomial(x - whole, series) * power_of_two(half) * power_of_two(whole - half)
}

#[inline(always)]
fn power_of_two(exponent: f64) -> f64 {
    f64::from_bits((exponent + (ROUNDER + 1023.0)).to_bits() << 52)
}

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    scaled_exp2(1.0, x * LOG2_E)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logarithms_and_powers_match_the_standard_library() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..20_000 {
            let bits = rng.u64(1..f64::INFINITY.to_bits());
            for x in [f64::from_bits(bits), f64::from_bits(bits >> 12 | 1), 2.0 - 2.0 * rng.f64()] {
                assert!((log2(x) - x.log2()).abs() <= 1e-15 * x.log2().abs(), "{x}");
                let (whole, fraction) = log2_parts((x as f32).clamp(1e-45, f32::MAX));
                let expected = f64::from((x as f32).clamp(1e-45, f32::MAX)).log2();
                assert!((f64::from(whole) + f64::from(fraction) - expected).abs() < 2e-7, "{x}");
                let (mantissa, exponent) = split(x);
                assert_eq!(scaled_exp2(mantissa, exponent), x);
            }
            let x = (rng.f64() - 0.5) * 1400.0;
            assert!((exp(x) / x.exp() - 1.0).abs() < 2e-13, "{x}");
        }
        assert_eq!([exp(f64::NEG_INFINITY), exp(0.0), exp(710.0)], [0.0, 1.0, f64::INFINITY]);
    }
}
