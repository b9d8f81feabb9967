//! From a decision value for each pair of classes to votes or probabilities, as libsvm gets them.

use fearless_simd::f64x8;

use super::prelude::*;
use crate::float::{exp, larger, smaller};

pub const MAX_PAIRED_CLASSES: usize = 256;
const LANES: usize = 8;
/// libsvm keeps each pair's probability this far from 0 and 1.
const LEAST: f64 = 1e-7;

enum Gives {
    /// Each class's wins.
    Votes,
    /// Those plus less than a third for its summed decision values: scikit-learn's one-versus-rest scores.
    Scores,
    /// With the slope and the offset of each pair's sigmoid.
    Probabilities(Vec<f64>, Vec<f64>),
}

pub struct Pairs {
    classes: usize,
    gives: Gives,
}

/// The place of two different classes' pair in the order (0, 1), (0, 2) ... (1, 2) ...
#[inline(always)]
pub fn pair_of(one: usize, other: usize, classes: usize) -> usize {
    let (low, high) = (one.min(other), one.max(other));
    (low * (2 * classes - low - 1) / 2 + high - low).wrapping_sub(1)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
enum GivesSpec {
    Votes,
    Scores,
    Probabilities { slopes: Tensor, offsets: Tensor },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    width: usize,
    gives: GivesSpec,
}

impl Pairs {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let classes = at_most(spec.width, MAX_PAIRED_CLASSES, "width")?;
        ensure!(classes > 1, "fewer than two classes");
        let pairs = Some(classes * (classes - 1) / 2);
        let gives = match spec.gives {
            GivesSpec::Votes => Gives::Votes,
            GivesSpec::Scores => Gives::Scores,
            GivesSpec::Probabilities { slopes, offsets } => {
                Gives::Probabilities(tensors.finite(slopes, pairs)?, tensors.finite(offsets, pairs)?)
            }
        };
        Ok(Self { classes, gives })
    }

    fn count(&self) -> usize {
        self.classes * (self.classes - 1) / 2
    }

    fn each(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.classes).flat_map(|low| (low + 1..self.classes).map(move |high| (low, high)))
    }

    fn vote(&self, decisions: Numbers, out: Output) {
        let (pairs, with_sums) = (self.each().collect::<Vec<_>>(), matches!(self.gives, Gives::Scores));
        let mut sums = vec![0.0; self.classes];
        out.numbers.fill(0.0);
        for (row, (values, votes)) in decisions
            .values
            .chunks_exact(pairs.len())
            .zip(out.numbers.chunks_exact_mut(self.classes))
            .enumerate()
        {
            for (&(low, high), &value) in pairs.iter().zip(values) {
                votes[std::hint::select_unpredictable(value > 0.0, low, high)] += 1.0;
                out.doubts[row] |= close_if(value.abs() <= 4.0 * decisions.slack[row]);
                if with_sums {
                    (sums[low], sums[high]) = (sums[low] + value, sums[high] - value);
                }
            }
            if with_sums {
                for (votes, sum) in votes.iter_mut().zip(&mut sums) {
                    *votes += *sum / (3.0 * (sum.abs() + 1.0));
                    *sum = 0.0;
                }
                out.slack[row] = self.classes as f64 * (decisions.slack[row] + f64::EPSILON);
            }
        }
    }

    /// The second method of Wu, Lin and Weng (2004). It follows libsvm's iteration, which stops far from
    /// the limit, for eight rows at once.
    #[simd]
    fn couple<S: Simd>(&self, simd: S, slopes: &[f64], offsets: &[f64], decisions: Numbers, out: Output) {
        let (classes, pairs, zero) = (self.classes, self.count(), f64x8::splat(simd, 0.0));
        let (mut matrix, mut chances, mut pulls) =
            (vec![zero; classes * classes], vec![zero; classes], vec![zero; classes]);
        let (steepest, enough) =
            (slopes.iter().fold(0.0, |top, slope| larger(top, slope.abs())), 0.005 / classes as f64);
        for (group, values) in decisions.values.chunks(LANES * pairs).enumerate() {
            let rows = group * LANES..group * LANES + values.len() / pairs;
            matrix.fill(zero);
            // How fast the pairs' probabilities move with their decision values, in all.
            let mut speeds = zero;
            for (pair, (low, high)) in self.each().enumerate() {
                let mut wins = [0.0; LANES];
                wins.iter_mut().zip(values.chunks_exact(pairs)).for_each(|(win, row)| *win = row[pair]);
                for win in &mut wins {
                    *win = smaller(
                        larger(LEAST, 1.0 / (1.0 + exp(*win * slopes[pair] + offsets[pair]))),
                        1.0 - LEAST,
                    );
                }
                let wins = f64x8::from_slice(simd, &wins);
                let losses = -wins + 1.0;
                speeds += wins * losses * slopes[pair].abs();
                matrix[low * classes + low] += losses * losses;
                matrix[high * classes + high] += wins * wins;
                (matrix[low * classes + high], matrix[high * classes + low]) =
                    (-wins * losses, -wins * losses);
            }
            chances.fill(zero + 1.0 / classes as f64);
            // How near each row came to stopping a round sooner or later.
            let mut closest = zero + 1.0;
            for _ in 0..classes.max(100) {
                let (mut mean, mut error) = (zero, zero);
                for (class, row) in matrix.chunks_exact(classes).enumerate() {
                    pulls[class] = zero;
                    for (&entry, &chance) in row.iter().zip(&chances) {
                        pulls[class] += entry * chance;
                    }
                    mean += chances[class] * pulls[class];
                }
                for &pull in &pulls {
                    error = error.max((pull - mean).abs());
                }
                closest = closest.min((error - enough).abs());
                let open = error.simd_ge(enough);
                if !open.any_true() {
                    break;
                }
                for (class, row) in matrix.chunks_exact(classes).enumerate() {
                    let step = open.select((mean - pulls[class]) / row[class], zero);
                    let shrink = (zero + 1.0) / (step + 1.0);
                    chances[class] += step;
                    mean = (mean + step * (step * row[class] + pulls[class] * 2.0)) * shrink * shrink;
                    for other in 0..classes {
                        pulls[other] = (pulls[other] + step * row[other]) * shrink;
                        chances[other] *= shrink;
                    }
                }
            }
            for (lane, row) in rows.enumerate() {
                // A class moves about as far as all the pairs together, and no pair moves faster than a quarter
                // of its slope. Both are doubled for safety.
                let slack = decisions.slack[row] * smaller(2.0 * speeds[lane], 0.5 * steepest);
                out.doubts[row] |= close_if(slack > 1e-9 || closest[lane] < 4.0 * slack + 1e-14);
                out.slack[row] = slack;
                out.numbers[row * classes..]
                    .iter_mut()
                    .zip(&chances)
                    .for_each(|(out, chance)| *out = chance[lane]);
            }
        }
    }
}

impl Op for Pairs {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Numbers(self.count()), Shape::Numbers(self.classes))
    }

    fn cost(&self) -> f64 {
        self.count() as f64 * if let Gives::Probabilities(..) = self.gives { 40.0 } else { 4.0 }
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        let decisions = inputs.numbers(0);
        refuse_infinite(decisions.values, self.count(), out.doubts);
        match &self.gives {
            Gives::Probabilities(slopes, offsets) => {
                dispatch!(level(), simd => self.couple(simd, slopes, offsets, decisions, out))
            }
            _ => self.vote(decisions, out),
        }
        Ok(())
    }
}
