//! From the members' outputs for a few rows to what the caller asked for.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::{Engine, Out};
use crate::buffer::Buffer;
use crate::combine::{self, Mode, Rule, majority, rows};
use crate::error::Result;
use crate::float::any_outside;

#[derive(Default)]
pub struct Scratch {
    combine: combine::Scratch,
    combined: Buffer,
    sorted: Buffer,
    spare: Buffer,
    firsts: Buffer,
}

/// What each member answered.
pub enum Answers<'a> {
    Outputs(Vec<&'a [f64]>),
    Votes(Vec<&'a [u32]>),
}

impl Engine {
    #[simd]
    pub(super) fn decide<S: Simd>(
        &self,
        simd: S,
        answers: &Answers,
        scratch: &mut Scratch,
        out: Out,
    ) -> Result<()> {
        let width = self.combiner.width;
        match (out, answers) {
            (Out::Combined(out), _) => self.combine(simd, answers, scratch, out)?,
            (Out::Labels(labels), _) => {
                let mut buffer = std::mem::take(&mut scratch.combined);
                let scores = buffer.take(labels.len() * width)?;
                self.combine(simd, answers, scratch, scores)?;
                if self.remaining > 0.0 {
                    self.settle(scores, labels);
                } else {
                    let firsts = scratch.firsts.take(labels.len())?;
                    rows::first_largest(simd, scores, width, firsts);
                    labels.iter_mut().zip(firsts).for_each(|(label, first)| *label = i64::from(*first));
                }
                scratch.combined = buffer;
            }
            (Out::Spread(out, spread), Answers::Outputs(members)) => {
                self.combine(simd, answers, scratch, out)?;
                self.spread(members, scratch.spare.take(out.len())?, spread);
            }
            (Out::Outputs(out), Answers::Outputs(members)) => {
                let signed = self.combiner.mode == Mode::Values;
                for (index, member) in members.iter().enumerate() {
                    if any_outside(member, f64::MAX, signed) {
                        combine::refuse(members, width, signed, false)?;
                    }
                    crate::simd::with_small_width!(width, WIDTH => place(member, index, WIDTH, members.len(), out),
                        _ => place(member, index, width, members.len(), out));
                }
            }
            (Out::Votes(out), Answers::Votes(members)) => {
                for (index, votes) in members.iter().enumerate() {
                    out.chunks_exact_mut(members.len())
                        .zip(*votes)
                        .for_each(|(row, &vote)| row[index] = vote.into());
                }
            }
            _ => unreachable!("`Engine::check` pairs each request with its answers"),
        }
        Ok(())
    }

    #[simd]
    fn combine<S: Simd>(
        &self,
        simd: S,
        answers: &Answers,
        scratch: &mut Scratch,
        out: &mut [f64],
    ) -> Result<()> {
        let combine::Combiner { weights, width, mode, rule, .. } = &self.combiner;
        match answers {
            Answers::Votes(members) => {
                out.fill(0.0);
                for (votes, &weight) in members.iter().zip(weights.scaled()) {
                    majority::tally(simd, votes, weight, *width, out);
                }
                majority::level_ties(simd, weights, *width, &mut scratch.spare, out)?;
                // Every member votes, so no row is empty.
                self.combiner.finish(simd, out, &mut scratch.spare).map(drop)
            }
            Answers::Outputs(members) => {
                self.combiner.block(simd, members, &mut scratch.combine, out)?;
                // Two numbers add and multiply to the same bits in either order.
                if *mode == Mode::Probabilities && *rule != Rule::Max && members.len() > 2 {
                    self.redo_close_rows(simd, members, scratch, out)?;
                }
                Ok(())
            }
        }
    }

    /// Where rounding could pick the label, combines each class's values in ascending order instead of the
    /// members' order. Classes with the same values then tie exactly, however the members are listed.
    #[inline(always)]
    fn redo_close_rows<S: Simd>(
        &self,
        simd: S,
        members: &[&[f64]],
        scratch: &mut Scratch,
        out: &mut [f64],
    ) -> Result<()> {
        let (width, (order, sorted)) = (self.combiner.width, &self.by_weight);
        let leads = scratch.spare.take(out.len() / width)?;
        rows::leads(simd, out, width, scratch.firsts.take(leads.len())?, leads);
        let close = 64.0 * members.len() as f64 * f64::EPSILON;
        for row in (0..leads.len()).filter(|&row| leads[row] <= close) {
            let (column, values) =
                scratch.sorted.take((width + 1) * members.len())?.split_at_mut(members.len());
            for class in 0..width {
                column
                    .iter_mut()
                    .zip(order)
                    .for_each(|(slot, &member)| *slot = members[member][row * width + class]);
                let mut start = 0;
                for equal in sorted.weights.scaled().chunk_by(f64::eq) {
                    column[start..start + equal.len()].sort_unstable_by(f64::total_cmp);
                    start += equal.len();
                }
                values
                    .chunks_exact_mut(width)
                    .zip(&*column)
                    .for_each(|(member, &value)| member[class] = value);
            }
            let values: Vec<&[f64]> = values.chunks_exact(width).collect();
            sorted.block(simd, &values, &mut scratch.combine, &mut out[row * width..][..width])?;
        }
        Ok(())
    }

    /// Each row's label if members of weight `remaining` cannot change it, else -1. `scores` are raw.
    #[inline(always)]
    fn settle(&self, scores: &[f64], labels: &mut [i64]) {
        let combine::Combiner { weights, width, rule, .. } = &self.combiner;
        let so_far = weights.total() * weights.scale();
        let exact = *rule == Rule::Majority
            && weights.whole()
            && self.remaining.fract() == 0.0
            && self.remaining < 1e9;
        // The margin covers probabilities that were rounded in float32.
        let reach = self.remaining + if exact { 0.0 } else { 1e-6 * (so_far + self.remaining) };
        let reach = if *rule == Rule::Majority { reach } else { reach / so_far };
        for (row, label) in scores.chunks_exact(*width).zip(labels) {
            let (first, lead) = rows::lead(row);
            let (first, top) = (first as usize, row[first as usize]);
            // A rival that can only draw level loses, if it comes later.
            let wins_ties =
                || exact && self.first_wins && row[..first].iter().all(|score| top - score > reach);
            *label = if lead > reach || (lead == reach && wins_ties()) { first as i64 } else { -1 };
        }
    }

    /// The members' weighted standard deviation around their weighted mean.
    #[inline(always)]
    fn spread(&self, members: &[&[f64]], means: &mut [f64], out: &mut [f64]) {
        let weights = &self.combiner.weights;
        let shares = || members.iter().zip(weights.scaled().iter().map(|weight| weight / weights.total()));
        // Offsets from the first member, so that members who agree have a spread of exactly zero.
        means.fill(0.0);
        for (member, share) in shares() {
            for ((mean, x), first) in means.iter_mut().zip(*member).zip(members[0]) {
                *mean += share * (x - first);
            }
        }
        out.fill(0.0);
        for (member, share) in shares() {
            for (((out, x), first), mean) in out.iter_mut().zip(*member).zip(members[0]).zip(&*means) {
                *out += share * (x - first - mean) * (x - first - mean);
            }
        }
        for out in out {
            *out = out.sqrt();
        }
    }
}

#[inline(always)]
fn place(member: &[f64], index: usize, width: usize, members: usize, out: &mut [f64]) {
    for (row, values) in out.chunks_exact_mut(members * width).zip(member.chunks_exact(width)) {
        row[index * width..][..width].copy_from_slice(values);
    }
}
