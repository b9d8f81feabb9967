//! One row's estimate, and what it needs next.
//!
//! A *pair* is one order of the columns and its reverse, from one background row. A *round* is a pair for each.

use super::sampler::Settings;

/// With more columns in which two rows differ, they are never enumerated.
const MOST_ENUMERATED: usize = 16;
/// So few mixes are enumerated in any case. A small sample of them could miss a rare interaction.
const FEW_MIXES: usize = 2048;
/// The first estimate of the error rests on at least so many repeated pairs.
const LEAST_REPEATS: usize = 32;
const PRIOR_REPEATS: f64 = 3.0;

/// All arrays are `[column][output]`, some of them for each background row.
pub struct Row {
    /// For each background row, the columns in which it differs.
    pub differing: Vec<Vec<usize>>,
    /// Of the pairs or, if it `enumerates`, of the background rows: how many are wanted, are asked for and are in.
    pub wanted: usize,
    pub asked: usize,
    done: usize,
    pub enumerates: bool,
    /// For each background row, the mean of its pairs; and the squares of the pairs' distances from those.
    means: Vec<f64>,
    squares: Vec<f64>,
    /// The squares of how far an order is from its pair: in the first round, and in all that have been repeated.
    spread: Vec<f64>,
    repeated_spread: Vec<f64>,
    pub values: Vec<f64>,
    pub errors: Vec<f64>,
    pub missed_tolerance: bool,
}

impl Row {
    pub fn new(differing: Vec<Vec<usize>>, size: usize, settings: &Settings) -> Self {
        let (count, zeros) = (differing.len(), vec![0.0; size]);
        let mut row = Self {
            differing,
            wanted: 0,
            asked: 0,
            done: 0,
            enumerates: false,
            means: vec![0.0; count * size],
            squares: zeros.clone(),
            spread: zeros.clone(),
            repeated_spread: zeros.clone(),
            values: zeros.clone(),
            errors: zeros,
            missed_tolerance: false,
        };
        // A large background needs only one round, and a few more pairs to show its error.
        let first = if count > LEAST_REPEATS {
            count + LEAST_REPEATS
        } else {
            count * (LEAST_REPEATS.div_ceil(count) + 1)
        };
        row.plan(first, if settings.tolerance == 0.0 { row.most_pairs(settings) } else { first });
        row
    }

    /// Roughly the mixes that a pair takes.
    fn pair_cost(&self) -> f64 {
        let mixes: usize = self.differing.iter().map(|own| 2 * own.len().saturating_sub(1)).sum();
        mixes as f64 / self.differing.len() as f64
    }

    /// In whole rounds.
    fn most_pairs(&self, settings: &Settings) -> usize {
        (settings.most_mixes as f64 / self.pair_cost()) as usize / self.differing.len() * self.differing.len()
    }

    /// Goes on to so many `pairs` in all, unless enumerating is cheaper than the number that is `expected`.
    fn plan(&mut self, pairs: usize, expected: usize) {
        let subsets = |own: &Vec<usize>| {
            (own.len() <= MOST_ENUMERATED).then(|| (1usize << own.len()).saturating_sub(2))
        };
        let all: Option<usize> = self.differing.iter().map(subsets).sum();
        self.enumerates = all.is_some_and(|all| {
            all <= FEW_MIXES || all as f64 <= (expected.max(pairs) - self.done) as f64 * self.pair_cost()
        });
        self.wanted = if self.enumerates { self.differing.len() } else { pairs };
        if self.enumerates {
            (self.asked, self.done) = (0, 0);
            self.values.fill(0.0);
            self.errors.fill(0.0);
        }
    }

    /// The exact values against the next background row.
    pub fn add_exact(&mut self, values: &[f64]) {
        let count = self.differing.len() as f64;
        self.values.iter_mut().zip(values).for_each(|(mean, own)| *mean += own / count);
    }

    /// What the next pair's two orders credit to each column.
    pub fn add_pair(&mut self, forward: &[f64], backward: &[f64], settings: &Settings) {
        let (count, size) = (self.differing.len(), self.values.len());
        let (round, background) = (self.done / count, self.done % count);
        for (at, mean) in self.means[background * size..][..size].iter_mut().enumerate() {
            let (pair, spread) =
                ((forward[at] + backward[at]) / 2.0, (forward[at] - backward[at]).powi(2) / 4.0);
            let before = pair - *mean;
            *mean += before / (round + 1) as f64;
            self.squares[at] += before * (pair - *mean);
            self.spread[at] += if round == 0 { spread } else { 0.0 };
            self.repeated_spread[at] += if background < LEAST_REPEATS { spread / 2.0 } else { 0.0 };
        }
        self.done += 1;
        if self.done.is_multiple_of(count) {
            for (at, value) in self.values.iter_mut().enumerate() {
                *value = self.means[at..].iter().step_by(size).sum::<f64>() / count as f64;
            }
        }
        if self.done == self.wanted {
            self.judge(settings);
        }
    }

    fn judge(&mut self, settings: &Settings) {
        let (count, rounds) = (self.differing.len(), self.done / self.differing.len());
        // The background rows' differences are no error, so only repeats of one row show it. With few repeats,
        // it is taken to be in proportion to the spread. A column's ratio leans a little on that of them all.
        let ratio = |squares: f64, spread: f64| Some(squares / spread).filter(|own| own.is_finite());
        let common = ratio(self.squares.iter().sum(), self.repeated_spread.iter().sum()).unwrap_or(1.0);
        for (at, error) in self.errors.iter_mut().enumerate() {
            let prior = PRIOR_REPEATS * self.spread[at] / count as f64;
            let own =
                ratio(self.squares[at] + common * prior, self.repeated_spread[at] + prior).unwrap_or(0.0);
            let within =
                if rounds == 1 { self.spread[at] * own } else { self.squares[at] / (rounds - 1) as f64 };
            *error = (within / rounds as f64).sqrt() / count as f64;
        }
        let squared = |all: &[f64]| all.iter().map(|own| own * own).sum::<f64>();
        // An error of the size of rounding meets any tolerance.
        let excess = squared(&self.errors) / (squared(&self.values) * settings.tolerance.max(1e-12).powi(2));
        let (most, needed) = (self.most_pairs(settings), (rounds as f64 * excess).ceil() as usize);
        self.missed_tolerance = excess > 1.0 && most <= self.done;
        if excess > 1.0 && !self.missed_tolerance {
            let expected = needed.max(rounds + 1).saturating_mul(count).min(most);
            self.plan(expected.min(4 * rounds * count), expected);
        }
    }
}
