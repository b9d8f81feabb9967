//! Large trees, with AVX-512: 32 rows in a vector go down a level at a time, and nothing is gathered.
//!
//! A lane holds a row's position within the level. Permutes fetch that node from the level's nodes, 64 at a
//! time, and blends fetch its key from the few columns that the level reads. So keys have 16 bits.

#![cfg_attr(not(target_arch = "x86_64"), allow(unused))]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level as InstructionSet, Simd};
use fearless_simd_macros::simd;

use super::keys::{Block, Keys};
use super::masks::CHUNK;
use super::tree::Tree;
use super::walk::{Index, Node, Steps};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::program::tiles::TILE;
#[cfg(target_arch = "x86_64")]
use crate::simd::each;

/// No level of such a tree has more runs than a vector has lanes.
pub const MAX_LEAVES: usize = TILE * RUN;
/// The vectors that go down together.
const VECTORS: usize = 4;
const GROUP: usize = VECTORS * TILE;
/// Fewer rows would leave most of a group idle.
pub const LEAST_ROWS: usize = GROUP / 2;
const PAGE: usize = 64;
/// A split's code is its column's place in the level's list, and above that its number among the splits of its run
/// of nodes. The last place is never given out, so that no split has the code of a leaf.
const COLUMN_BITS: u32 = 7;
const RUN: usize = 1 << (16 - COLUMN_BITS);
const LEAF: u16 = u16::MAX;
/// The thresholds that one narrow column has room for.
const SPAN: u32 = u16::MAX as u32;

/// One narrow column's keys for a group of rows.
pub type Column = [[u16; TILE]; VECTORS];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Page {
    /// A leaf has its number here.
    thresholds: [u16; PAGE],
    codes: [u16; PAGE],
}

struct Level {
    pages: Range<usize>,
    pairs: Range<usize>,
    /// For each run, the position in the next level of its first split's left child.
    firsts: [u16; TILE],
}

/// One tree.
#[derive(Default)]
pub struct Levels {
    levels: Vec<Level>,
    pages: Vec<Page>,
    /// The narrow columns that the levels read, in twos.
    pairs: Vec<[u16; 2]>,
    /// One more than the last of them.
    columns: usize,
}

/// Keys of 16 bits. A column with more thresholds than those can tell apart becomes several.
pub struct Narrowing {
    /// The first narrow column of each column in both halves, and then the number of those.
    starts: Vec<usize>,
}

/// Roughly the cycles that a row takes in a tree, of a forest that splits on so many columns.
pub fn cost(tree: &Tree, columns: usize) -> f64 {
    let read = |splits: usize| (splits * columns) as f64 / (splits + columns) as f64;
    let level =
        |&splits: &usize| if read(splits) < 100.0 { 0.2 + 0.02 * read(splits) } else { f64::INFINITY };
    (tree.levels.iter().map(level).sum::<f64>() + 0.001 * tree.nodes() as f64) * vector_time() + 2.0
}

/// Zen 5 has twice the vector units of other processors with AVX-512, and is all but alone in having this feature.
fn vector_time() -> f64 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vp2intersect") {
        return 1.0;
    }
    1.4
}

impl Narrowing {
    /// For ranked keys. None if these trees cannot go by levels.
    pub fn new(keys: &Keys, trees: &[Tree]) -> Option<Self> {
        let mut starts = vec![0];
        for column in 0..2 * keys.numeric_columns() {
            starts.push(
                starts[column] + keys.thresholds(column % keys.numeric_columns()).div_ceil(SPAN as usize),
            );
        }
        let (narrowing, small) = (Self { starts }, trees.iter().all(|tree| tree.leaves.len() <= MAX_LEAVES));
        (small && keys.most_categories() == 0 && (1..1 << 15).contains(&narrowing.half()))
            .then_some(narrowing)
    }

    fn half(&self) -> usize {
        self.starts[self.starts.len() / 2]
    }

    /// The narrow columns of a group of rows. As with keys, there is a second half if values may be missing.
    pub fn columns(&self, missing: bool) -> usize {
        self.half() << usize::from(missing)
    }

    /// Fills `[group][columns(block.missing())]`.
    #[simd]
    pub fn fill<'a, S: Simd>(&self, _: S, block: Block, buffer: &'a mut Buffer) -> Result<&'a [Column]> {
        let (tiles, narrow) =
            (block.keys().chunks_exact(self.starts.len() - 1), self.columns(block.missing()));
        let groups: &mut [Column] = buffer.take(tiles.len().div_ceil(VECTORS) * narrow)?;
        for (number, tile) in tiles.enumerate() {
            let mut columns = groups[number / VECTORS * narrow..][..narrow].iter_mut();
            for (keys, ends) in tile.iter().zip(self.starts.windows(2)) {
                for (part, column) in (0..(ends[1] - ends[0]) as u32).zip(&mut columns) {
                    for (narrow, &key) in column[number % VECTORS].iter_mut().zip(keys) {
                        *narrow = key.saturating_sub(part * SPAN).min(SPAN) as u16;
                    }
                }
            }
        }
        Ok(groups)
    }

    /// A tree's levels, from its nodes. None if one of them reads too many columns.
    pub fn levels(&self, steps: Steps) -> Option<Levels> {
        match steps {
            Steps::Short(nodes) => Levels::new(nodes, self),
            Steps::Long(nodes) => Levels::new(nodes, self),
        }
    }
}

impl Levels {
    fn new<I: Index>(nodes: &[Node<I>], narrowing: &Narrowing) -> Option<Self> {
        let (mut tree, mut level) = (Self::default(), 0..1);
        tree.levels.reserve(32);
        tree.pages.reserve(nodes.len() / PAGE + 32);
        tree.pairs.reserve(256);
        // Each narrow column's place in the level's list. A leaf counts as reading one more, which is never listed.
        let none = narrowing.columns(true);
        let (mut places, mut listed) = (vec![LEAF; none + 1], [0; 1 << COLUMN_BITS]);
        places[none] = 0;
        while !level.is_empty() {
            let (mut splits, mut first, mut firsts, mut count) = (0, 0, [0; TILE], 0);
            let (pages, pairs) = (tree.pages.len(), tree.pairs.len());
            for (number, start) in level.clone().step_by(PAGE).enumerate() {
                if (number * PAGE).is_multiple_of(RUN) {
                    (first, firsts[number * PAGE / RUN]) = (splits, 2 * splits as u16);
                }
                let mut page = Page::zeroed();
                for (slot, node) in (0..PAGE).zip(&nodes[start..level.end]) {
                    let (leaf, column, threshold) =
                        (node.is_leaf(), node.column(), node.threshold_or_number());
                    let narrow = narrowing.starts[column] + (threshold / SPAN) as usize;
                    let narrow = std::hint::select_unpredictable(leaf, none, narrow);
                    // Whether it is new is too hard to foresee for a branch.
                    let place = places[narrow].min(count);
                    listed[count as usize % (1 << COLUMN_BITS)] = narrow as u16;
                    (count, places[narrow]) = (count + u16::from(places[narrow] == LEAF), place);
                    page.thresholds[slot] = (threshold % SPAN) as u16;
                    page.codes[slot] =
                        ((splits - first) << COLUMN_BITS) as u16 | place | (LEAF * u16::from(leaf));
                    splits += usize::from(!leaf);
                }
                tree.pages.push(page);
            }
            let listed = listed[..(1 << COLUMN_BITS) - 1].get(..count as usize)?;
            tree.pairs.extend(listed.chunks(2).map(|pair| [pair[0], pair[pair.len() - 1]]));
            tree.levels.push(Level {
                pages: pages..tree.pages.len(),
                pairs: pairs..tree.pairs.len(),
                firsts,
            });
            listed.iter().for_each(|&narrow| places[narrow as usize] = LEAF);
            level = level.end..level.end + 2 * splits;
        }
        tree.columns = tree.pairs.as_flattened().iter().max().map_or(0, |&last| last as usize + 1);
        Some(tree)
    }

    /// The leaf that each of a chunk's rows reaches. `keys` has `columns` for each of the chunk's groups.
    #[inline(always)]
    pub fn leaves(&self, set: InstructionSet, keys: &[Column], columns: usize, out: &mut [u16; CHUNK]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = set.as_avx512() {
            descend(simd, self, keys, columns, out);
        }
    }
}

/// A chunk's part of what `Narrowing::fill` wrote.
pub fn chunk(keys: &[Column], columns: usize, chunk: usize) -> &[Column] {
    keys.chunks(CHUNK / GROUP * columns).nth(chunk).unwrap_or_default()
}

#[cfg(target_arch = "x86_64")]
type Vectors = [__m512i; VECTORS];

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn descend(simd: Avx512, tree: &Levels, keys: &[Column], columns: usize, out: &mut [u16; CHUNK]) {
        let mut reached = [[_mm512_setzero_si512(); VECTORS]; CHUNK / GROUP];
        let (all, zero) = (|value: usize| _mm512_set1_epi16(value as i16), _mm512_setzero_si512());
        // A row that has reached its leaf has the position -1.
        let (done, groups) = (all(LEAF.into()), (keys.len() / columns).min(CHUNK / GROUP));
        let (mut positions, mut open) = ([[zero; VECTORS]; CHUNK / GROUP], (1u32 << groups) - 1);
        assert!(tree.columns <= columns);
        for level in &tree.levels {
            let (pages, pairs) = (&tree.pages[level.pages.clone()], &tree.pairs[level.pairs.clone()]);
            // The groups take turns, so that one's work fills another's waits.
            let mut waiting = open;
            while waiting != 0 {
                let group = waiting.trailing_zeros() as usize % (CHUNK / GROUP);
                waiting &= waiting - 1;
                let at = positions[group];
                let fetch = |page: &Page| {
                    let [low, high, low_codes, high_codes]: [__m512i; 4] = bytemuck::cast(*page);
                    (
                        each!(v in 4 => _mm512_permutex2var_epi16(low, at[v], high)),
                        each!(v in 4 => _mm512_permutex2var_epi16(low_codes, at[v], high_codes)),
                    )
                };
                let ((mut thresholds, mut codes), mut last) = (fetch(&pages[0]), all(PAGE - 1));
                for page in &pages[1..] {
                    let (own, within) = (fetch(page), each!(v in 4 => _mm512_cmpgt_epi16_mask(at[v], last)));
                    thresholds = each!(v in 4 => _mm512_mask_mov_epi16(thresholds[v], within[v], own.0[v]));
                    codes = each!(v in 4 => _mm512_mask_mov_epi16(codes[v], within[v], own.1[v]));
                    last = _mm512_add_epi16(last, all(PAGE));
                }
                // The last threshold that a row fetches is its leaf's number.
                let (live, before) = (each!(v in 4 => _mm512_cmpneq_epi16_mask(at[v], done)), reached[group]);
                reached[group] = each!(v in 4 => _mm512_mask_mov_epi16(before[v], live[v], thresholds[v]));
                let goes_on = each!(v in 4 => _mm512_mask_cmpneq_epi16_mask(live[v], codes[v], done));
                let Some((first, others)) = pairs.split_first() else { continue };
                open ^= u32::from(goes_on[0] | goes_on[1] | goes_on[2] | goes_on[3] == 0) << group;
                let runs = each!(v in 4 => _mm512_srli_epi16::<{ RUN.ilog2() }>(at[v]));
                let left = each!(v in 4 => {
                    let split = _mm512_srli_epi16::<COLUMN_BITS>(codes[v]);
                    let first = _mm512_permutexvar_epi16(runs[v], bytemuck::cast(level.firsts));
                    _mm512_mask_add_epi16(done, goes_on[v], _mm512_add_epi16(split, split), first)
                });
                // No key is above this, so a row that is done stays so.
                let thresholds = each!(v in 4 => _mm512_mask_mov_epi16(done, goes_on[v], thresholds[v]));

                let (keys, odd) = (
                    &keys[group * columns..][..columns],
                    each!(v in 4 => _mm512_test_epi16_mask(codes[v], all(1))),
                );
                let either = |pair: &[u16; 2]| {
                    // SAFETY: each of the tree's columns is below `tree.columns`, and `keys` has at least that many.
                    let [one, other]: [Vectors; 2] = unsafe {
                        [
                            bytemuck::cast(*keys.get_unchecked(pair[0] as usize)),
                            bytemuck::cast(*keys.get_unchecked(pair[1] as usize)),
                        ]
                    };
                    each!(v in 4 => _mm512_mask_blend_epi16(odd[v], one[v], other[v]))
                };
                let places = each!(v in 4 => _mm512_and_si512(codes[v], all((1 << COLUMN_BITS) - 2)));
                let (mut found, mut place) = (either(first), zero);
                for pair in others {
                    place = _mm512_add_epi16(place, all(2));
                    let own = either(pair);
                    found = each!(v in 4 => _mm512_mask_mov_epi16(found[v], _mm512_cmpeq_epi16_mask(places[v], place), own[v]));
                }
                let right = each!(v in 4 => _mm512_cmpgt_epu16_mask(found[v], thresholds[v]));
                positions[group] = each!(v in 4 => _mm512_mask_sub_epi16(left[v], right[v], left[v], done));
            }
            if open == 0 {
                break;
            }
        }
        *out = bytemuck::cast(reached);
    }
);
