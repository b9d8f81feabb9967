//! Ranks among thresholds with AVX-512: a binary search in registers, and then a comparison with a few lines of them.
//!
//! It compares float32s, and takes the same time however unevenly the thresholds are spread.

#![cfg_attr(not(target_arch = "x86_64"), allow(unused))]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use bytemuck::{Pod, Zeroable};
use fearless_simd::Level;

use super::keys::KeyLanes;
use crate::program::tiles::{Lanes, TILE};
#[cfg(target_arch = "x86_64")]
use crate::simd::each;

/// The tiles that are searched in step.
pub const TILES: usize = 4;
const LINE: usize = 16;
const MOST_LEVELS: u32 = 8;
const MOST_LINES: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LINE]);

pub struct Pivots {
    /// The search tree's levels, in whole lines.
    levels: Vec<Line>,
    depth: u32,
    /// All thresholds and then infinities, with `lines` for each end of the search. None if it ends at the rank.
    all: Vec<Line>,
    lines: usize,
}

impl Pivots {
    /// `cuts` must not descend. None if there are too many.
    pub fn new(cuts: impl ExactSizeIterator<Item = f32>) -> Option<Self> {
        let (ranks, bits) = (cuts.len() + 1, |count: usize| count.next_power_of_two().ilog2());
        let searched = bits(ranks) <= MOST_LEVELS;
        let depth = bits(if searched { ranks } else { ranks.div_ceil(LINE) }).min(MOST_LEVELS);
        let lines = if searched { 0 } else { ranks.div_ceil(LINE << depth) };
        if lines > MOST_LINES {
            return None;
        }
        let blank = Line([f32::INFINITY; LINE]);
        let width = (lines * LINE).max(1);
        let (mut all, mut levels) = (vec![blank; (width << depth).div_ceil(LINE)], Vec::new());
        let sorted: &mut [f32] = bytemuck::cast_slice_mut(&mut all);
        sorted.iter_mut().zip(cuts).for_each(|(place, cut)| *place = cut);
        for level in 0..depth {
            let (first, half) = (levels.len(), width << (depth - level - 1));
            levels.resize(first + (1usize << level).div_ceil(LINE), blank);
            for node in 0..1 << level {
                levels[first + node / LINE].0[node % LINE] = sorted[(2 * node + 1) * half - 1];
            }
        }
        all.truncate(lines << depth);
        Some(Self { levels, depth, all, lines })
    }

    /// For each value, as a float32: the number of cuts below it. The processor must have AVX-512.
    #[inline(always)]
    pub fn ranks(&self, set: Level, tiles: [&Lanes; TILES], out: &mut [KeyLanes; TILES]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = set.as_avx512() {
            search(simd, self, tiles, out);
        }
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn search(simd: Avx512, pivots: &Pivots, tiles: [&Lanes; TILES], out: &mut [KeyLanes; TILES]) {
        let vector = |at: usize| {
            let [low, high] = bytemuck::cast::<Lanes, [[__m512d; 2]; 2]>(*tiles[at / 2])[at % 2];
            _mm512_insertf32x8::<1>(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high))
        };
        let (values, load) =
            (each!(v in 8 => vector(v)), |line: &Line| bytemuck::cast::<Line, __m512>(*line));
        let (mut at, mut rest) = ([_mm512_setzero_si512(); TILES * TILE / LINE], &pivots.levels[..]);
        for level in 0..pivots.depth {
            let lines = rest.split_off(..(1usize << level).div_ceil(LINE)).unwrap_or_default();
            let (first, second) = (load(&lines[0]), load(&lines[1.min(lines.len() - 1)]));
            let mut cuts = each!(v in 8 => _mm512_permutex2var_ps(first, at[v], second));
            for (number, [low, high]) in lines.as_chunks::<2>().0.iter().enumerate().skip(1) {
                let (start, low, high) =
                    (_mm512_set1_epi32((2 * LINE * number) as i32), load(low), load(high));
                cuts = each!(v in 8 => {
                    let own = _mm512_permutex2var_ps(low, at[v], high);
                    _mm512_mask_mov_ps(cuts[v], _mm512_cmpge_epi32_mask(at[v], start), own)
                });
            }
            at = each!(v in 8 => {
                let (left, right) = (_mm512_add_epi32(at[v], at[v]), _mm512_cmplt_ps_mask(cuts[v], values[v]));
                _mm512_mask_or_epi32(left, right, left, _mm512_set1_epi32(1))
            });
        }
        *out = bytemuck::cast(at);
        let values: &[f32] = bytemuck::cast_slice(&values);
        let ends = out.as_flattened_mut().iter_mut().zip(values);
        crate::simd::with_small_width!(up to 4: pivots.lines, LINES => {
            let all = pivots.all.as_chunks::<LINES>().0;
            for (end, &value) in ends {
                let below = |line| _mm512_cmplt_ps_mask(load(line), _mm512_set1_ps(value)).count_ones();
                *end = *end * (LINES * LINE) as u32 + all[*end as usize].iter().map(below).sum::<u32>();
            }
        }, _ => ());
    }
);
