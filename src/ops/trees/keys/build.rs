//! From trees' splits to their columns, and to what each split tests.

use super::super::cuts::{Cuts, floor32};
use super::super::source::Source;
use super::super::tree::{Split, Tree};
use super::{Column, Keys, Sides, Test, ordered_bits};
use crate::error::{Result, ensure};
use crate::pool::Workers;
use crate::simd::{has_avx512, level};

const MAX_SET_WORDS: usize = 1 << 24;

/// What `Keys::tests` reads. Thresholds are ranked a column at a time, while its cuts are in cache.
pub struct Tests {
    /// For each column, those of its splits in the order of the trees.
    ranks: Vec<Vec<u32>>,
    /// For each tree's splits: how many of their column's have come so far.
    counts: Vec<Vec<u32>>,
    /// For each tree, those of its categorical splits.
    sets: Vec<Vec<Test>>,
}

/// A float64's bits in sort order, and back.
fn flipped(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

impl Keys {
    pub fn new(
        source: &Source,
        trees: &[Tree],
        features: usize,
        ranked: bool,
        workers: Workers,
    ) -> Result<(Self, Tests)> {
        // For numeric and for categorical splits: each feature's place, and the features with their cuts and sides.
        let mut places = [vec![u32::MAX; features], vec![u32::MAX; features]];
        let mut used: [Vec<(usize, Vec<f64>, Sides)>; 2] = Default::default();
        let usual = trees.iter().map(|tree| tree.splits.len()).sum::<usize>() / features;
        let mut note = |kind: usize, feature: usize, cuts: &[f64], missing_left: bool| {
            if places[kind][feature] == u32::MAX {
                places[kind][feature] = used[kind].len() as u32;
                used[kind].push((feature, Vec::with_capacity(usual), [false; 2]));
            }
            let (_, own, sides) = &mut used[kind][places[kind][feature] as usize];
            sides[usize::from(missing_left)] = true;
            cuts.iter().for_each(|&cut| own.push(cut));
            own.len() as u32
        };
        let (mut sets, mut counts) = (Vec::new(), Vec::new());
        for (at, tree) in trees.iter().enumerate() {
            let count = |split: &Split| match split.categorical {
                true => 0,
                false => note(
                    0,
                    split.feature as usize,
                    &[split.threshold][..usize::from(ranked)],
                    split.missing_left,
                ),
            };
            counts.push(tree.splits.iter().map(count).collect());
            for (place, &(split, listed)) in tree.categories.iter().enumerate() {
                let feature = tree.splits[split].feature as usize;
                note(
                    1,
                    feature,
                    if source.known_categories.contains_key(&feature) { &[] } else { listed },
                    false,
                );
                sets.push((feature, at, place));
            }
        }
        source.known_categories.iter().for_each(|(&feature, listed)| _ = note(1, feature, listed, false));
        let numeric = used[0].len();
        let pivoted = ranked && !source.sparse && has_avx512(level());
        let columns =
            workers.map(used.into_iter().flatten().enumerate(), |(at, (feature, mut given, sides))| {
                ensure!(given.len() < 1 << 26, "too many thresholds");
                let closed = source.known_categories.contains_key(&feature);
                let float32 = source.float32_input && at < numeric && !closed;
                if float32 {
                    given.iter_mut().for_each(|cut| *cut = floor32(*cut).into());
                }
                let mut sorted: Vec<i64> = given.iter().map(|cut| flipped(cut.to_bits() as i64)).collect();
                sorted.sort_unstable();
                let mut cuts =
                    Cuts::new(sorted.into_iter().map(|bits| f64::from_bits(flipped(bits) as u64)).collect());
                if pivoted && at < numeric {
                    cuts.add_pivots(float32);
                }
                let ranks = cuts.own_ranks(given);
                let column = Column {
                    feature,
                    cuts,
                    missing_within: source.missing_within.get(&feature).copied().unwrap_or(-1.0),
                    closed,
                    sides,
                };
                Ok((column, ranks))
            })?;
        let (columns, ranks) = columns.into_iter().unzip();
        let [column_of, categorical] = places;
        sets.sort_unstable();
        let mut keys = Self {
            columns,
            numeric,
            column_of,
            set_columns: sets.iter().map(|&(feature, ..)| numeric + categorical[feature] as usize).collect(),
            sets: Vec::new(),
            set_words: 0,
            ranked,
            float32_input: source.float32_input,
            has_missing_range: !source.missing_within.is_empty(),
            absent_is_missing: source.absent_is_missing,
            absent: Vec::new(),
        };
        let absent = if source.absent_is_missing { f64::NAN } else { 0.0 };
        keys.absent = (0..numeric).map(|column| keys.both(column, absent)).collect();
        keys.set_words = keys.most_categories().div_ceil(32);
        ensure!(sets.len().saturating_mul(keys.set_words) < MAX_SET_WORDS, "too many categories");
        let blank = |tree: &Tree| vec![Test::Among { column: 0, set: 0 }; tree.categories.len()];
        let mut tests: Vec<_> = trees.iter().map(blank).collect();
        keys.sets = vec![u32::MAX; sets.len() * keys.set_words];
        for (set, (&(_, at, place), &column)) in sets.iter().zip(&keys.set_columns).enumerate() {
            let ((split, listed), cuts) = (trees[at].categories[place], &keys.columns[column].cuts);
            let listed =
                listed.iter().filter(|&&x| cuts.get(cuts.rank(x)) == x).map(|&x| cuts.rank(x) as usize);
            for key in listed.chain(trees[at].splits[split].missing_left.then_some(cuts.len + 1)) {
                keys.sets[set * keys.set_words + key / 32] &= !(1 << (key % 32));
            }
            tests[at][place] = Test::Among { column: column as u32, set: set as u32 };
        }
        Ok((keys, Tests { ranks, counts, sets: tests }))
    }

    /// What each split tests, of the tree that is `at` this place.
    pub fn tests(&self, tree: &Tree, at: usize, all: &Tests) -> Vec<Test> {
        let mut sets = all.sets[at].iter().copied();
        let test =
            |(&Split { threshold: cut, feature, missing_left, categorical }, &count): (&Split, &u32)| {
                if categorical && let Some(test) = sets.next() {
                    return test;
                }
                let column = self.column_of[feature as usize];
                let threshold = if self.ranked {
                    all.ranks[column as usize][count as usize - 1]
                } else {
                    ordered_bits(floor32(cut))
                };
                Test::Above { column, threshold, missing_left }
            };
        tree.splits.iter().zip(&all.counts[at]).map(test).collect()
    }
}
