//! The combination rules.
//!
//! A block is a few rows of every member, row-major and flat. A rule's kernel reads each value once,
//! passes over NaN, and reports whether it saw anything suspect. Only then is the block looked at again.

pub mod arrays;
mod average;
mod extremes;
mod fold;
pub mod labels;
pub mod majority;
mod median;
mod product;
pub mod rows;
mod suspects;
mod weights;

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use self::fold::Screen;
use self::median::Median;
use self::product::Product;
pub use self::suspects::refuse;
pub use self::weights::Weights;
use crate::buffer::Buffer;
use crate::error::{Error, MAX_CLASSES, Result, ensure};
use crate::float::{Float, any_outside};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Average,
    Product,
    Majority,
    Median,
    Max,
    Min,
}

/// Each rule, its name, and whether it applies to regression.
pub const RULES: [(Rule, &str, bool); 6] = [
    (Rule::Average, "average", true),
    (Rule::Product, "product", false),
    (Rule::Majority, "majority", false),
    (Rule::Median, "median", true),
    (Rule::Max, "max", true),
    (Rule::Min, "min", true),
];

/// What goes in and what comes out.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Probabilities in; rows that sum to 1 out.
    Probabilities,
    /// Probabilities in; the rule's raw scores out.
    Scores,
    /// Numbers of any sign.
    Values,
}

/// A rule with its weights, ready for blocks of `width` columns.
pub struct Combiner {
    pub rule: Rule,
    pub weights: Weights,
    pub width: usize,
    pub form: Form,
    /// Whether a NaN abstains instead of being an error.
    omit: bool,
    median: Median,
    product: Option<Product>,
}

/// One thread's working memory for `Combiner::block`.
#[derive(Default)]
pub struct Scratch {
    kernel: KernelScratch,
    copies: Buffer,
    present: Buffer,
}

#[derive(Default)]
struct KernelScratch {
    scores: Buffer,
    totals: Buffer,
    spare: Buffer,
}

impl Combiner {
    pub fn new(rule: &str, weights: Weights, width: usize, form: Form, omit: bool) -> Result<Self> {
        let known = RULES.iter().find(|(_, name, values)| *name == rule && (*values || form != Form::Values));
        let &(rule, ..) = known.ok_or_else(|| Error::Invalid(format!("unknown rule '{rule}'")))?;
        ensure!(width > 0, "the members have no columns to combine");
        ensure!(width <= MAX_CLASSES, "{width} columns are more than the limit of {MAX_CLASSES}");
        let product =
            (rule == Rule::Product).then(|| Product::new(&weights, width, form == Form::Probabilities));
        Ok(Self { rule, weights, width, form, omit, median: Median::default(), product })
    }

    /// Rows in a block of about `bytes` bytes from each member; if there are several, whole vectors of them.
    pub fn block_rows<T>(&self, bytes: usize) -> usize {
        let rows = bytes / size_of::<T>() / self.width;
        if rows > 8 { rows.next_multiple_of(16) } else { rows.max(1) }
    }

    /// Combines one block of the members that count. An error's member and row are within the block.
    #[simd]
    pub fn block<S: Simd, T: Float>(
        &self,
        simd: S,
        members: &[&[T]],
        scratch: &mut Scratch,
        out: &mut [T],
    ) -> Result<()> {
        if !self.kernel(simd, members, None, &mut scratch.kernel, out)? {
            return Ok(());
        }
        let signed = self.form == Form::Values;
        if !self.omit {
            return suspects::refuse(members, self.width, signed, false);
        }
        let (copies, present) =
            (scratch.copies.take(members.len() * out.len())?, scratch.present.take(out.len())?);
        suspects::blank_rows(
            simd,
            members,
            &self.weights,
            self.width,
            &mut scratch.kernel.totals,
            copies,
            present,
        )?;
        let members: Vec<&[T]> = copies.chunks_exact(out.len()).collect();
        if suspects::any_refused(simd, copies, signed) {
            suspects::refuse(&members, self.width, signed, true)?;
        }
        self.kernel(simd, &members, Some(present), &mut scratch.kernel, out)?;
        for (out, &present) in out.iter_mut().zip(&*present) {
            *out = if present > 0.0 { *out } else { T::nan() };
        }
        Ok(())
    }

    /// `present` is the weight at each position, where members abstain. Returns whether any value is suspect.
    #[simd]
    fn kernel<S: Simd, T: Float>(
        &self,
        simd: S,
        members: &[&[T]],
        present: Option<&[f64]>,
        KernelScratch { scores, totals, spare }: &mut KernelScratch,
        out: &mut [T],
    ) -> Result<bool> {
        if let Some(product) = &self.product {
            let scores = scores.take(out.len())?;
            let suspect = product.scores(simd, members, &self.weights, spare, scores)?;
            return self.finish(simd, scores, 1.0, totals, out).map(|()| suspect);
        }
        if self.rule == Rule::Majority {
            let Self { weights, width, .. } = self;
            // Whole weights add up exactly in either type.
            if weights.whole() {
                let scores: &mut [T] = scores.take(out.len())?;
                let suspect = majority::scores(simd, members, weights, *width, spare, scores)?;
                return self.finish(simd, scores, weights.scale(), totals, out).map(|()| suspect);
            }
            let scores = scores.take(out.len())?;
            let suspect = majority::scores(simd, members, weights, *width, spare, scores)?;
            majority::level_ties(simd, weights, *width, spare, scores)?;
            return self.finish(simd, scores, weights.scale(), totals, out).map(|()| suspect);
        }
        let (scores, weights) = (scores.take(out.len())?, self.weights.scaled());
        let screen = Screen { limit: T::max_value(), signed: self.form == Form::Values };
        let suspect = match self.rule {
            Rule::Max => extremes::max(simd, members, weights, screen, scores),
            Rule::Min => extremes::min(simd, members, weights, screen, scores),
            Rule::Median => {
                self.median.scores(simd, members, &self.weights, screen, present.is_some(), spare, scores)?
            }
            _ => average::sums(simd, members, weights, screen, scores),
        };
        if self.form == Form::Probabilities {
            self.probabilities(simd, members, scores, totals.take(out.len() + rows::PADDING)?, spare, out)?;
        } else if self.rule == Rule::Average {
            self.means(members, scores, present, out);
        } else {
            // Instruction sets disagree on whether 0 or -0 is the larger; adding zero makes both 0.
            for (out, &score) in out.iter_mut().zip(&*scores) {
                *out = score + T::zero();
            }
        }
        Ok(suspect)
    }

    /// Normalises scores that are always in range, or else restores their `scale`.
    #[inline(always)]
    pub fn finish<S: Simd, A: Float, T: Float>(
        &self,
        simd: S,
        scores: &[A],
        scale: f64,
        spare: &mut Buffer,
        out: &mut [T],
    ) -> Result<()> {
        if self.form == Form::Probabilities {
            rows::normalize(simd, scores, self.width, spare.take(out.len() + rows::PADDING)?, out);
        } else {
            for (out, score) in out.iter_mut().zip(scores) {
                *out = T::narrow(score.widen() * scale);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn means<T: Float>(&self, members: &[&[T]], sums: &[T], present: Option<&[f64]>, out: &mut [T]) {
        let total = self.weights.total();
        for (at, (out, &sum)) in out.iter_mut().zip(sums).enumerate() {
            *out = sum / T::narrow(present.map_or(total, |present| present[at]));
        }
        if any_outside(sums, T::max_value(), true) {
            for at in (0..out.len()).filter(|&at| !sums[at].is_finite()) {
                out[at] = average::huge_mean(members, self.weights.scaled(), at);
            }
        }
    }

    #[inline(always)]
    fn probabilities<S: Simd, T: Float>(
        &self,
        simd: S,
        members: &[&[T]],
        scores: &mut [T],
        totals: &mut [T],
        spare: &mut Buffer,
        out: &mut [T],
    ) -> Result<()> {
        if !rows::normalize(simd, scores, self.width, totals, out) {
            return Ok(());
        }
        let weights = self.weights.scaled();
        if matches!(self.rule, Rule::Min | Rule::Median) {
            let sums = spare.take(out.len())?;
            average::sums(simd, members, weights, Screen { limit: T::max_value(), signed: false }, sums);
            for ((score, &sum), &total) in scores.iter_mut().zip(&*sums).zip(&*totals) {
                *score = if total == T::zero() { sum } else { *score };
            }
            rows::normalize(simd, scores, self.width, totals, out);
        }
        if any_outside(&totals[..out.len()], T::max_value(), true) {
            for start in (0..out.len()).step_by(self.width).filter(|&start| totals[start].is_infinite()) {
                let row = &mut scores[start..start + self.width];
                let overflowed = row.iter().any(|score| score.is_infinite());
                for (class, score) in row.iter_mut().enumerate() {
                    let finite =
                        if overflowed { average::huge_mean(members, weights, start + class) } else { *score };
                    *score = finite / T::narrow(2.0 * self.width as f64);
                }
            }
            rows::normalize(simd, scores, self.width, totals, out);
        }
        Ok(())
    }
}
