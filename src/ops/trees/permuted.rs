//! Adds a tree's leaves from registers, with AVX-512's permutes, if they have at most `MOST` values.

#![cfg_attr(not(target_arch = "x86_64"), allow(unused, clippy::extra_unused_type_parameters))]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::Level;

use crate::float::Float;
#[cfg(target_arch = "x86_64")]
use crate::simd::each;
use crate::simd::has_avx512;

const MOST: usize = 64;
/// It takes whole groups of this many rows.
pub const ROWS: usize = 32;

/// Whether `add` takes a table of this many values.
#[inline(always)]
pub fn takes<A: Float>(level: Level, values: usize, stride: usize) -> bool {
    has_avx512(level) && values <= MOST && (stride == 1 || size_of::<A>() == 8 && stride <= 4)
}

/// `table` has `used` values, and can be read up to `MOST`.
#[inline(always)]
pub fn add<A: Float>(level: Level, table: &[A], used: usize, stride: usize, leaves: &[u16], sums: &mut [A]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = level.as_avx512() {
        let table = &table[..MOST];
        match (size_of::<A>(), stride) {
            (4, _) => singles(simd, bytemuck::cast_slice(table), leaves, bytemuck::cast_slice_mut(sums)),
            (_, 1) if used > 16 => {
                quarters(simd, bytemuck::cast_slice(table), leaves, bytemuck::cast_slice_mut(sums))
            }
            (_, 1) => {
                doubles::<1>(simd, bytemuck::cast_slice(table), used, leaves, bytemuck::cast_slice_mut(sums))
            }
            (_, 2) => {
                doubles::<2>(simd, bytemuck::cast_slice(table), used, leaves, bytemuck::cast_slice_mut(sums))
            }
            _ => {
                doubles::<4>(simd, bytemuck::cast_slice(table), used, leaves, bytemuck::cast_slice_mut(sums))
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn singles(simd: Avx512, table: &[f32], leaves: &[u16], sums: &mut [f32]) {
        let table: [__m512; 4] = bytemuck::pod_read_unaligned(bytemuck::cast_slice(table));
        for (sums, &leaves) in sums.as_chunks_mut::<16>().0.iter_mut().zip(leaves.as_chunks::<16>().0) {
            let at = _mm512_cvtepu16_epi32(bytemuck::cast(leaves));
            let (low, high) = (
                _mm512_permutex2var_ps(table[0], at, table[1]),
                _mm512_permutex2var_ps(table[2], at, table[3]),
            );
            let values = _mm512_mask_blend_ps(_mm512_test_epi32_mask(at, _mm512_set1_epi32(32)), low, high);
            *sums = bytemuck::cast(_mm512_add_ps(bytemuck::cast(*sums), values));
        }
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn doubles<const STRIDE: usize>(
        simd: Avx512,
        table: &[f64],
        used: usize,
        leaves: &[u16],
        sums: &mut [f64],
    ) {
        let table: [__m512d; 8] = bytemuck::pod_read_unaligned(bytemuck::cast_slice(table));
        let lanes = |value: &dyn Fn(usize) -> usize| {
            bytemuck::cast::<[u64; 8], __m512i>(std::array::from_fn(|lane| value(lane) as u64))
        };
        // For each vector of eight rows' sums: the row of each lane. And the value that a lane takes from a leaf.
        let rows: [__m512i; STRIDE] = std::array::from_fn(|part| lanes(&|lane| (8 * part + lane) / STRIDE));
        let offsets = lanes(&|lane| lane % STRIDE);
        for (sums, &leaves) in
            sums.as_chunks_mut::<8>().0.as_chunks_mut::<STRIDE>().0.iter_mut().zip(leaves.as_chunks::<8>().0)
        {
            let starts = _mm512_sll_epi64(
                _mm512_cvtepu16_epi64(bytemuck::cast(leaves)),
                _mm_cvtsi32_si128(STRIDE.ilog2() as i32),
            );
            for (sums, rows) in sums.iter_mut().zip(rows) {
                let at = if STRIDE == 1 {
                    starts
                } else {
                    _mm512_or_si512(_mm512_permutexvar_epi64(rows, starts), offsets)
                };
                let sixteen = |first: usize| _mm512_permutex2var_pd(table[first], at, table[first + 1]);
                let either = |bit, low, high| {
                    _mm512_mask_blend_pd(_mm512_test_epi64_mask(at, _mm512_set1_epi64(bit)), low, high)
                };
                let values = match used {
                    ..=16 => sixteen(0),
                    17..=32 => either(16, sixteen(0), sixteen(2)),
                    _ => either(32, either(16, sixteen(0), sixteen(2)), either(16, sixteen(4), sixteen(6))),
                };
                *sums = bytemuck::cast(_mm512_add_pd(bytemuck::cast(*sums), values));
            }
        }
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// One permute fetches a quarter of each of 32 float64s, which is less work than fetching 8 whole.
    fn quarters(simd: Avx512, table: &[f64], leaves: &[u16], sums: &mut [f64]) {
        let lanes = |value: fn(u16) -> u16| {
            bytemuck::cast::<[u16; 32], __m512i>(std::array::from_fn(|lane| value(lane as u16)))
        };
        let table: [[__m512i; 4]; 2] = bytemuck::pod_read_unaligned(bytemuck::cast_slice(table));
        let fourths = lanes(|lane| 4 * lane);
        let quarter = |[a, b, c, d]: [__m512i; 4], quarter: i16| {
            let at = _mm512_add_epi16(fourths, _mm512_set1_epi16(quarter));
            _mm512_mask_blend_epi16(
                0xFFFF << 16,
                _mm512_permutex2var_epi16(a, at, b),
                _mm512_permutex2var_epi16(c, at, d),
            )
        };
        let planes = each!(at in 4 => [quarter(table[0], at), quarter(table[1], at)]);
        // Unpacking keeps to groups of eight lanes, so the rows start in the order that it undoes.
        let order = lanes(|lane| lane % 8 / 2 * 8 + lane / 8 * 2 + lane % 2);
        for (sums, &leaves) in sums.as_chunks_mut::<32>().0.iter_mut().zip(leaves.as_chunks::<32>().0) {
            let at = _mm512_permutexvar_epi16(order, bytemuck::cast(leaves));
            let [a, b, c, d] = each!(q in 4 => _mm512_permutex2var_epi16(planes[q][0], at, planes[q][1]));
            let (lows, highs) = (
                [_mm512_unpacklo_epi16(a, b), _mm512_unpackhi_epi16(a, b)],
                [_mm512_unpacklo_epi16(c, d), _mm512_unpackhi_epi16(c, d)],
            );
            for (half, sums) in sums.as_chunks_mut::<8>().0.as_chunks_mut::<2>().0.iter_mut().enumerate() {
                let values = [
                    _mm512_unpacklo_epi32(lows[half], highs[half]),
                    _mm512_unpackhi_epi32(lows[half], highs[half]),
                ];
                for (sums, values) in sums.iter_mut().zip(values) {
                    *sums = bytemuck::cast(_mm512_add_pd(bytemuck::cast(*sums), _mm512_castsi512_pd(values)));
                }
            }
        }
    }
);
