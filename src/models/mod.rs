//! Native members: fitted models, evaluated a block at a time.
//!
//! A native member never guesses. It marks a row *doubtful* where its own code might refuse the row, or
//! where rounding might change its vote or move its output past the tolerance. The caller then asks the
//! member's own code about that row.

pub mod gaussian;
pub mod linear;
pub mod link;
pub mod tiles;
pub mod trees;

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use self::gaussian::Gaussian;
use self::linear::Linear;
use self::link::Link;
use self::tiles::{TILE, Tiles};
use self::trees::Forest;
use crate::buffer::Buffer;
use crate::combine::rows;
use crate::error::{MAX_CLASSES, Result, ensure};
use crate::float::any_outside;

pub const MAX_FEATURES: usize = 50_000;
/// How far an output may be from the member's own.
const TOLERANCE: f64 = 1e-9;

/// How far two orders of summing `terms` numbers can drift apart, as a share of the sum of their sizes.
fn rounding(terms: usize) -> f64 {
    (2.0 + (terms as f64).sqrt()) * f64::EPSILON
}

pub enum Body {
    Linear(Linear),
    Gaussian(Gaussian),
    Forest(Box<Forest>),
}

/// What a member does around its raw scores.
pub struct Behaviour {
    pub link: Link,
    /// Whether the member's link computes in float32.
    pub float32: bool,
    pub accepts_nan: bool,
    /// Whether it takes infinity, and numbers past float32's range.
    pub accepts_huge: bool,
    /// Whether a binary score of exactly zero votes for the second class.
    pub zero_is_positive: bool,
    /// A lead so small that the member, voting on rounded probabilities, might not see it.
    pub tie_margin: f64,
    /// The ensemble's column for each of the member's.
    pub columns: Vec<usize>,
    /// The ensemble's number of columns.
    pub width: usize,
}

pub struct Model {
    body: Body,
    behaviour: Behaviour,
    features: usize,
    outputs: usize,
    /// Whether the member's columns are the ensemble's.
    aligned: bool,
}

/// A block's raw scores, row-major, and how far each row's may be from those of the member's own code.
pub struct Raw<'a> {
    scores: &'a mut [f64],
    slack: &'a mut [f64],
}

#[derive(Default)]
pub struct Scratch {
    scores: Buffer,
    slack: Buffer,
    spare: Buffer,
    unaligned: Buffer,
    trees: trees::Scratch,
}

impl Scratch {
    pub fn bytes(&self) -> usize {
        self.scores.bytes() + self.spare.bytes() + self.unaligned.bytes() + self.trees.bytes()
    }
}

/// Where a member's answer goes.
pub enum Answer<'a> {
    Outputs(&'a mut [f64]),
    Votes(&'a mut [u32]),
}

impl Model {
    pub fn new(features: usize, behaviour: Behaviour, body: impl FnOnce() -> Result<Body>) -> Result<Self> {
        ensure!((1..=MAX_FEATURES).contains(&features), "{features} features; the limit is {MAX_FEATURES}");
        let body = body()?;
        let outputs = match &body {
            Body::Linear(linear) => linear.outputs(),
            Body::Gaussian(gaussian) => gaussian.outputs(),
            Body::Forest(forest) => forest.outputs(),
        };
        let Behaviour { link, columns, width, .. } = &behaviour;
        let fits = if let Link::Logistic(_) = link {
            outputs == 1 && columns.len() == 2
        } else {
            outputs == columns.len()
        };
        ensure!(fits, "{outputs} scores for {} columns", columns.len());
        ensure!(
            *width <= MAX_CLASSES && columns.iter().all(|column| column < width),
            "a column out of range"
        );
        let aligned = columns.iter().copied().eq(0..*width);
        Ok(Self { body, behaviour, features, outputs, aligned })
    }

    pub fn features(&self) -> usize {
        self.features
    }

    pub fn width(&self) -> usize {
        self.behaviour.width
    }

    /// Roughly the cycles that a row takes.
    pub fn cost(&self) -> f64 {
        (self.features + 8 * self.outputs) as f64
            + match &self.body {
                Body::Linear(linear) => linear.cost(),
                Body::Gaussian(gaussian) => gaussian.cost(),
                Body::Forest(forest) => forest.cost(),
            }
    }

    /// The features that it reads, unless that is all of them.
    pub fn used_features(&self) -> Option<impl Iterator<Item = usize>> {
        if let Body::Forest(forest) = &self.body { Some(forest.used_features()) } else { None }
    }

    /// The rows in a block that repay bringing the model into cache.
    pub fn wanted_rows(&self) -> usize {
        if let Body::Forest(forest) = &self.body { forest.wanted_rows() } else { 0 }
    }

    /// Answers for every row, and sets `doubts` for those that need the member's own code.
    /// `tiles` is from a table of `features()` features.
    #[simd]
    pub fn evaluate<S: Simd>(
        &self,
        simd: S,
        tiles: &Tiles,
        scratch: &mut Scratch,
        answer: Answer,
        doubts: &mut [u8],
    ) -> Result<()> {
        let mut raw = Raw {
            scores: scratch.scores.take(tiles.rows * self.outputs)?,
            slack: scratch.slack.take(tiles.rows)?,
        };
        match &self.body {
            Body::Linear(linear) => linear.scores(simd, tiles, &mut raw),
            Body::Gaussian(gaussian) => gaussian.scores(simd, tiles, &mut raw),
            Body::Forest(forest) => {
                raw.slack.fill(0.0);
                forest.scores(simd, tiles, &mut scratch.trees, raw.scores, doubts)?;
            }
        }
        if !tiles.ordinary {
            self.doubt_input(tiles, doubts);
        }
        if any_outside(raw.scores, f64::MAX, true) {
            for (row, doubt) in raw.scores.chunks_exact(self.outputs).zip(&mut *doubts) {
                *doubt |= u8::from(row.iter().any(|score| !score.is_finite()));
            }
        }
        let Behaviour { link, float32, columns, width, .. } = &self.behaviour;
        let out = match answer {
            Answer::Votes(votes) => return self.vote(simd, &raw, &mut scratch.spare, votes, doubts),
            Answer::Outputs(out) => out,
        };
        if any_outside(raw.slack, TOLERANCE / 2.0, false) {
            self.doubt_outputs(&raw, doubts);
        }
        if self.aligned {
            return link.apply(simd, raw.scores, self.outputs, *float32, &mut scratch.spare, out);
        }
        let own = scratch.unaligned.take(tiles.rows * columns.len())?;
        link.apply(simd, raw.scores, self.outputs, *float32, &mut scratch.spare, own)?;
        out.fill(0.0);
        for (own, out) in own.chunks_exact(columns.len()).zip(out.chunks_exact_mut(*width)) {
            own.iter().zip(columns).for_each(|(&value, &column)| out[column] = value);
        }
        Ok(())
    }

    #[inline(always)]
    fn doubt_input(&self, tiles: &Tiles, doubts: &mut [u8]) {
        let Behaviour { accepts_nan, accepts_huge, .. } = self.behaviour;
        let limit = if accepts_huge { f64::INFINITY } else { f32::MAX.into() };
        for (tile, doubts) in tiles.iter().zip(doubts.chunks_mut(TILE)) {
            let mut refused = [0u64; TILE];
            for lanes in tile {
                for (refused, x) in refused.iter_mut().zip(lanes) {
                    *refused |= u64::from((x.abs() > limit) | (x.is_nan() & !accepts_nan));
                }
            }
            doubts.iter_mut().zip(&refused).for_each(|(doubt, &refused)| *doubt |= refused as u8);
        }
    }

    #[cold]
    fn doubt_outputs(&self, raw: &Raw, doubts: &mut [u8]) {
        for ((row, &slack), doubt) in raw.scores.chunks_exact(self.outputs).zip(&*raw.slack).zip(doubts) {
            let lead = match self.behaviour.link {
                Link::Identity => {
                    *doubt |= u8::from(row.iter().any(|value| slack > TOLERANCE * value.abs().max(0.5)));
                    continue;
                }
                Link::Exp => 0.0,
                Link::Logistic(_) => row[0].abs(),
                Link::Softmax | Link::LogSoftmax => rows::lead(row).1,
            };
            // Only the probability that the leader leaves to the others can move.
            let contested = (row.len() as f64 * (2.0 * slack - lead).exp()).min(1.0);
            *doubt |= u8::from(slack * contested > TOLERANCE / 2.0);
        }
    }

    #[inline(always)]
    fn vote<S: Simd>(
        &self,
        simd: S,
        raw: &Raw,
        spare: &mut Buffer,
        votes: &mut [u32],
        doubts: &mut [u8],
    ) -> Result<()> {
        let Behaviour { link, zero_is_positive, tie_margin, columns, .. } = &self.behaviour;
        let leads = spare.take(votes.len())?;
        if let Link::Logistic(scale) = link {
            for ((vote, lead), &score) in votes.iter_mut().zip(&mut *leads).zip(&*raw.scores) {
                (*vote, *lead) =
                    (u32::from((score > 0.0) | (score == 0.0) & zero_is_positive), score.abs() * scale);
            }
        } else {
            rows::leads(simd, raw.scores, self.outputs, votes, leads);
        }
        for ((doubt, &lead), &slack) in doubts.iter_mut().zip(&*leads).zip(&*raw.slack) {
            *doubt |= u8::from(lead < 4.0 * slack + tie_margin);
        }
        if !self.aligned {
            votes.iter_mut().for_each(|vote| *vote = columns[*vote as usize] as u32);
        }
        Ok(())
    }
}
