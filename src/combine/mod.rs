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
mod network;
mod product;
pub mod rank;
pub mod rows;
mod suspects;
pub mod temper;
mod weights;

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use self::median::{Input, Median};
use self::product::Product;
pub use self::suspects::{Range, refuse};
pub use self::weights::Weights;
use crate::buffer::Buffer;
use crate::error::{Error, MAX_CLASSES, Result, ensure};
use crate::float::{Float, convert};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Average,
    Product,
    Majority,
    Median,
    Max,
    Min,
    Geometric,
}

/// Each rule that works row by row: its name, and whether it applies to probabilities, and to values.
pub const RULES: [(Rule, &str, bool, bool); 7] = [
    (Rule::Average, "average", true, true),
    (Rule::Product, "product", true, false),
    (Rule::Majority, "majority", true, false),
    (Rule::Median, "median", true, true),
    (Rule::Max, "max", true, true),
    (Rule::Min, "min", true, true),
    (Rule::Geometric, "geometric", false, true),
];

/// What goes in and what comes out.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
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
    pub mode: Mode,
    pub range: Range,
    /// Whether a NaN abstains instead of being an error.
    pub omit: bool,
    median: Median,
    product: Option<Product>,
}

/// One thread's working memory for `Combiner::block`.
#[derive(Default)]
pub struct Scratch {
    kernel: KernelScratch,
    copies: Buffer,
    present: Buffer,
    abstained: bool,
}

#[derive(Default)]
struct KernelScratch {
    scores: Buffer,
    totals: Buffer,
    spare: Buffer,
}

impl Combiner {
    pub fn new(rule: &str, weights: Weights, width: usize, mode: Mode, omit: bool) -> Result<Self> {
        let known = RULES.iter().find(|&&(_, name, classes, values)| {
            name == rule && if mode == Mode::Values { values } else { classes }
        });
        let &(rule, ..) = known.ok_or_else(|| Error::Invalid(format!("unknown rule '{rule}'")))?;
        ensure!(width > 0, "the members have no columns to combine");
        ensure!(width <= MAX_CLASSES, "{width} columns are more than the limit of {MAX_CLASSES}");
        let multiplies = matches!(rule, Rule::Product | Rule::Geometric);
        let product = multiplies.then(|| Product::new(&weights, width, mode == Mode::Probabilities));
        let range = match mode {
            Mode::Values if multiplies => Range::NotNegative,
            Mode::Values => Range::Finite,
            _ => Range::Probability,
        };
        Ok(Self { rule, weights, width, mode, range, omit, median: Median::default(), product })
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
        // Abstentions come in numbers, so after a block with some, the attempt without is skipped.
        if !scratch.abstained && !self.kernel(simd, members, None, &mut scratch.kernel, out)? {
            return Ok(());
        }
        if !self.omit {
            return suspects::refuse(members, self.width, self.range, false);
        }
        let (copies, present) =
            (scratch.copies.take(members.len() * out.len())?, scratch.present.take(out.len())?);
        let refused = suspects::blank_rows(
            simd,
            members,
            &self.weights,
            self.width,
            self.range,
            &mut scratch.kernel.totals,
            copies,
            present,
        )?;
        let members: Vec<&[T]> = copies.chunks_exact(out.len()).collect();
        if refused {
            suspects::refuse(&members, self.width, self.range, true)?;
        }
        scratch.abstained = self.kernel(simd, &members, Some(present), &mut scratch.kernel, out)?;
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
        let Self { weights, width, .. } = self;
        // A product's range, and the sums of fractional weights, need f64.
        if self.product.is_some() || (self.rule == Rule::Majority && !weights.whole()) {
            if size_of::<T>() == size_of::<f64>() {
                return self.wide_kernel(
                    simd,
                    members,
                    present,
                    totals,
                    spare,
                    bytemuck::cast_slice_mut(out),
                );
            }
            let scores = scores.take(out.len())?;
            let suspect = self.wide_kernel(simd, members, present, totals, spare, scores)?;
            convert(scores, out);
            return Ok(suspect);
        }
        let screen = self.range.screen();
        let suspect = match self.rule {
            Rule::Max => extremes::max(simd, members, weights.scaled(), screen, out),
            Rule::Min => extremes::min(simd, members, weights.scaled(), screen, out),
            Rule::Majority => majority::scores(simd, members, weights, *width, spare, out)?,
            Rule::Median => {
                let input = Input { members, weights: weights.scaled(), screen };
                self.median.scores(simd, input, weights.equal(), present.is_some(), spare, out)?
            }
            _ => average::sums(simd, members, weights.scaled(), screen, spare, out)?,
        };
        if self.mode != Mode::Probabilities && self.rule == Rule::Average {
            average::means(simd, members, weights, present, out);
        } else if self.finish(simd, out, totals)? {
            self.repair(simd, members, totals, spare, out)?;
        }
        Ok(suspect)
    }

    #[inline(always)]
    fn wide_kernel<S: Simd, T: Float>(
        &self,
        simd: S,
        members: &[&[T]],
        present: Option<&[f64]>,
        totals: &mut Buffer,
        spare: &mut Buffer,
        out: &mut [f64],
    ) -> Result<bool> {
        let suspect = match &self.product {
            Some(product) if self.rule == Rule::Geometric => {
                return product.roots(simd, members, &self.weights, present, spare, out);
            }
            Some(product) => product.scores(simd, members, &self.weights, spare, out)?,
            None => {
                let suspect = majority::scores(simd, members, &self.weights, self.width, spare, out)?;
                majority::level_ties(simd, &self.weights, self.width, spare, out)?;
                suspect
            }
        };
        if self.finish(simd, out, totals)? {
            self.repair::<S, f64>(simd, &[], totals, spare, out)?;
        }
        Ok(suspect)
    }

    /// Brings scores into the form asked for. Returns whether some row could not be normalised.
    #[inline(always)]
    pub fn finish<S: Simd, T: Float>(&self, simd: S, scores: &mut [T], spare: &mut Buffer) -> Result<bool> {
        if self.mode == Mode::Probabilities {
            return rows::normalize(simd, scores, self.width, spare);
        }
        let scale = T::from_f64(if self.rule == Rule::Majority { self.weights.scale() } else { 1.0 });
        // Instruction sets disagree on whether 0 or -0 is the larger; adding zero makes both 0.
        for score in scores {
            *score = *score * scale + T::zero();
        }
        Ok(false)
    }

    /// Normalises the rows whose sum is zero or overflows.
    #[simd]
    fn repair<S: Simd, T: Float>(
        &self,
        simd: S,
        members: &[&[T]],
        totals: &mut Buffer,
        spare: &mut Buffer,
        out: &mut [T],
    ) -> Result<()> {
        let (weights, width) = (self.weights.scaled(), self.width);
        if matches!(self.rule, Rule::Min | Rule::Median) {
            let means = spare.take(out.len())?;
            average::sums(simd, members, weights, self.range.screen(), totals, means)?;
            rows::normalize(simd, means, width, totals)?;
            let sums = totals.take(out.len() + rows::PADDING)?;
            rows::sums(simd, out, width, sums);
            for ((score, &mean), &sum) in out.iter_mut().zip(&*means).zip(&*sums) {
                *score = if sum == T::zero() { mean } else { *score };
            }
        }
        let sums = totals.take(out.len() + rows::PADDING)?;
        rows::sums(simd, out, width, sums);
        for (row, start) in out.chunks_exact_mut(width).zip((0..).step_by(width)) {
            if sums[start] == T::zero() {
                row.fill(T::one() / T::from_f64(width as f64));
            } else if sums[start].is_infinite() && !members.is_empty() {
                let overflowed = row.iter().any(|score| score.is_infinite());
                for (class, score) in row.iter_mut().enumerate() {
                    let finite =
                        if overflowed { average::huge_mean(members, weights, start + class) } else { *score };
                    *score = finite / T::from_f64(2.0 * width as f64);
                }
                rows::normalize(simd, row, width, spare)?;
            }
        }
        Ok(())
    }
}
