//! From the members' values to the ensemble's: the rule, the label and its ties, and the spread.

use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use serde::Deserialize;

use crate::buffer::Buffer;
use crate::combine::temper::Temper;
use crate::combine::{self, Combiner, Mode, Rule, Weights, majority, rows};
use crate::error::{Error, Result, ensure};
use crate::float::any_outside;
use crate::model::tensors::{Tensor, Tensors};
use crate::program::Request;
use crate::program::doubt::close_if;
use crate::program::values::{Inputs, Numbers, Shape};
use crate::simd::{level, with_small_width};

/// What `Vote::settle` gives a row whose label can still change.
pub const OPEN: u32 = u32::MAX;
/// A probability with more slack than this is too close to call in the op that makes it.
const MOST_SLACK: f64 = 1e-6;
/// Slack below this cannot show in a sum with a probability of 1.
const LEAST_SLACK: f64 = 1e-22;

#[derive(Default)]
pub struct Scratch {
    combine: combine::Scratch,
    combined: Buffer,
    averages: Buffer,
    sorted: Buffer,
    spare: Buffer,
    firsts: Buffer,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    rule: String,
    weights: Tensor,
    width: usize,
    classifies: bool,
    #[serde(default)]
    average_breaks_ties: bool,
    /// The smoothing and the temperature.
    temper: Option<[f64; 2]>,
    /// See `Vote::noise`. Without it, all are zero.
    #[serde(default)]
    noise: Vec<f64>,
}

/// A rule with its weights. Under the majority rule it reads the members' labels, and else their outputs.
pub struct Vote {
    combiner: Combiner,
    /// The members by ascending weight, and the rule for that order.
    by_weight: (Vec<usize>, Combiner),
    /// The average that separates tied classes. Without it, the first of them wins.
    tie_break: Option<Box<Vote>>,
    /// Applied to the probabilities that are written, after the label has been chosen.
    temper: Temper,
    /// How far each member's probabilities may be from those of its own code, beyond their slack.
    noise: Vec<f64>,
    /// A lead above this is clear, whatever the slack.
    clear_lead: f64,
}

impl Vote {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let (weights, width) = (tensors.flat(spec.weights)?, crate::ops::width(spec.width)?);
        let mode = if spec.classifies { Mode::Probabilities } else { Mode::Values };
        ensure!([0, weights.len()].contains(&spec.noise.len()), "the noise is not one for each member");
        let mut vote = Self::plain(&spec.rule, &weights, &spec.noise, width, mode)?;
        if spec.average_breaks_ties && vote.combiner.rule != Rule::Average {
            vote.tie_break = Some(Box::new(Self::plain("average", &weights, &spec.noise, width, mode)?));
        }
        if let Some([smoothing, temperature]) = spec.temper.filter(|_| spec.classifies) {
            vote.temper = Temper::new(smoothing, temperature)?;
        }
        Ok(vote)
    }

    /// With no tie-break and no temper.
    pub fn plain(rule: &str, weights: &[f64], noise: &[f64], width: usize, mode: Mode) -> Result<Self> {
        ensure!(!weights.contains(&0.0), "a member of weight 0 has no vote");
        let combiner = |weights: &[f64]| {
            Combiner::new(rule, Weights::new(Some(weights), weights.len())?, width, mode, false)
        };
        let mut order: Vec<usize> = (0..weights.len()).collect();
        order.sort_by(|&a, &b| weights[a].total_cmp(&weights[b]));
        let sorted = combiner(&order.iter().map(|&member| weights[member]).collect::<Vec<_>>());
        let mut vote = Self {
            combiner: combiner(weights)?,
            by_weight: (order, sorted?),
            tie_break: None,
            temper: Temper::NONE,
            noise: if noise.is_empty() { vec![0.0; weights.len()] } else { noise.to_vec() },
            clear_lead: 0.0,
        };
        vote.clear_lead = vote.reach(|member| vote.noise[member] + MOST_SLACK);
        Ok(vote)
    }

    pub fn members(&self) -> usize {
        self.by_weight.0.len()
    }

    pub fn width(&self) -> usize {
        self.combiner.width
    }

    pub fn weight(&self, member: usize) -> f64 {
        self.combiner.weights.scaled()[member]
    }

    pub fn classifies(&self) -> bool {
        self.combiner.mode == Mode::Probabilities
    }

    pub fn reads_labels(&self) -> bool {
        self.combiner.rule == Rule::Majority
    }

    /// Roughly the cycles that a row takes.
    pub fn cost(&self) -> f64 {
        (2 * self.members() * self.width()) as f64
    }

    fn member_shape(&self) -> Shape {
        if self.reads_labels() { Shape::Labels(self.width()) } else { Shape::Numbers(self.width()) }
    }

    /// Whether it can read these values of its members, and beside them their probabilities, if `labels` needs those.
    pub fn check(&self, members: &[Shape], probabilities: &[Shape], labels: bool) -> Result<()> {
        ensure!(
            members.len() == self.members(),
            "got {} members for {} weights",
            members.len(),
            self.members()
        );
        ensure!(!labels || self.classifies(), "values have no labels");
        let needed = labels && self.reads_labels() && self.tie_break.is_some();
        ensure!(
            members.iter().all(|&shape| shape == self.member_shape())
                && probabilities.iter().all(|&shape| shape == Shape::Numbers(self.width()))
                && (probabilities.len() == members.len() && self.reads_labels()
                    || probabilities.is_empty() && !needed),
            "the members' values do not have {} columns",
            self.width()
        );
        Ok(())
    }

    /// `check`, for a program's voters.
    pub fn check_request(&self, voters: &[Shape], request: Request) -> Result<()> {
        let (members, probabilities) = voters.split_at(self.members().min(voters.len()));
        ensure!(request != Request::Spread || !self.reads_labels(), "labels have no spread");
        self.check(members, probabilities, matches!(request, Request::Labels | Request::Both))
    }

    /// Writes the combined probabilities or values, the labels, or both. Unless `doubts` is empty, it marks the rows
    /// whose label the members' rounding could change.
    pub fn decide(
        &self,
        inputs: &Inputs,
        scratch: &mut Scratch,
        mut combined: Option<&mut [f64]>,
        mut labels: Option<&mut [u32]>,
        doubts: &mut [u8],
    ) -> Result<()> {
        let (width, step) = (self.width(), self.combiner.block_rows::<f64>(8 << 10));
        let mut buffer = std::mem::take(&mut scratch.combined);
        for start in (0..inputs.rows).step_by(step) {
            let rows = start..inputs.rows.min(start + step);
            let temper = if combined.is_some() { self.temper } else { Temper::NONE };
            let scores = match &mut combined {
                Some(out) => &mut out[start * width..rows.end * width],
                None => buffer.take(rows.len() * width)?,
            };
            let labels = labels.as_mut().map(|labels| &mut labels[rows.clone()]);
            let doubts = doubts.get_mut(rows.clone()).unwrap_or_default();
            dispatch!(level(), simd => self.decide_rows(simd, inputs, rows, scratch, scores, (labels, doubts)))?;
            dispatch!(level(), simd => temper.apply(simd, scores, width, &mut scratch.spare))?;
        }
        scratch.combined = buffer;
        Ok(())
    }

    #[simd]
    fn decide_rows<S: Simd>(
        &self,
        simd: S,
        inputs: &Inputs,
        rows: Range<usize>,
        scratch: &mut Scratch,
        scores: &mut [f64],
        (labels, doubts): (Option<&mut [u32]>, &mut [u8]),
    ) -> Result<()> {
        let (width, start) = (self.width(), rows.start);
        self.combine(simd, inputs, 0, rows.clone(), scratch, scores)?;
        if self.classifies() && !self.reads_labels() {
            self.look_at_close_rows(simd, inputs, (0, start), scratch, scores, doubts)?;
        }
        let Some(labels) = labels else { return Ok(()) };
        let Some(average) = &self.tie_break else {
            rows::first_largest(simd, scores, width, labels);
            return Ok(());
        };
        let leads = scratch.spare.take(labels.len())?;
        rows::leads(simd, scores, width, labels, leads);
        if leads.contains(&0.0) {
            let mut buffer = std::mem::take(&mut scratch.averages);
            let (averages, first) = (buffer.take(scores.len())?, inputs.places.len() - self.members());
            average.combine(simd, inputs, first, rows, scratch, averages)?;
            average.look_at_close_rows(simd, inputs, (first, start), scratch, averages, &mut [])?;
            for (row, (scores, averages)) in scores.chunks(width).zip(averages.chunks_mut(width)).enumerate()
            {
                let top = scores[labels[row] as usize];
                averages
                    .iter_mut()
                    .zip(scores)
                    .filter(|(_, score)| **score != top)
                    .for_each(|(own, _)| *own = -1.0);
                let lead;
                (labels[row], lead) = rows::lead(averages);
                if let Some(doubt) = doubts.get_mut(row) {
                    *doubt |= close_if(average.is_close(lead, inputs, first, start + row));
                }
            }
            scratch.averages = buffer;
        }
        Ok(())
    }

    /// Combines some rows of the members' values, which start at input `first`. An error names an input.
    #[simd]
    fn combine<S: Simd>(
        &self,
        simd: S,
        inputs: &Inputs,
        first: usize,
        rows: Range<usize>,
        scratch: &mut Scratch,
        out: &mut [f64],
    ) -> Result<()> {
        let Combiner { weights, width, .. } = &self.combiner;
        if self.reads_labels() {
            out.fill(0.0);
            for (member, &weight) in weights.scaled().iter().enumerate() {
                majority::tally(simd, &inputs.labels(member)[rows.clone()], weight, *width, out);
            }
            majority::level_ties(simd, weights, *width, &mut scratch.spare, out)?;
            // Every member votes, so no row is empty.
            return self.combiner.finish(simd, out, &mut scratch.spare).map(drop);
        }
        let members = inputs.parts(first..first + self.members(), rows.clone(), *width);
        self.combiner
            .block(simd, &members, &mut scratch.combine, out)
            .map_err(|error| error.moved(|member| first + member, |row| rows.start + row))
    }

    /// How far a member's probabilities for a row may be from those of its own code. They are its input `input`.
    pub fn uncertainty(&self, inputs: &Inputs, input: usize, row: usize) -> f64 {
        let Numbers { values, slack } = inputs.numbers(input);
        // A member that saturates gives exactly 1 in its own code too.
        let is_exact =
            slack[row] < LEAST_SLACK && values[row * self.width()..][..self.width()].contains(&1.0);
        if is_exact { 0.0 } else { slack[row] + self.noise[input % self.members()] }
    }

    /// The most that a lead can move, if each member's probabilities move by `moved(member)`.
    fn reach(&self, moved: impl Fn(usize) -> f64) -> f64 {
        // The weights of a product are exponents.
        let Combiner { rule, weights, .. } = &self.combiner;
        let gain = |member| if *rule == Rule::Product { self.weight(member) * weights.scale() } else { 1.0 };
        4.0 * (0..self.members()).map(|member| gain(member) * moved(member)).sum::<f64>()
    }

    fn is_close(&self, lead: f64, inputs: &Inputs, first: usize, row: usize) -> bool {
        lead <= self.clear_lead && lead < self.reach(|member| self.uncertainty(inputs, first + member, row))
    }

    /// For a vote inside another: the slack of its combined numbers.
    pub fn carry_slack(&self, inputs: &Inputs, slack: &mut [f64]) {
        for member in (0..self.members()).filter(|_| !self.reads_labels()) {
            slack
                .iter_mut()
                .zip(inputs.numbers(member).slack)
                .for_each(|(slack, own)| *slack = slack.max(*own));
        }
    }

    /// Marks the rows of `out` whose lead is within the members' uncertainty. Those start at input `first` and
    /// at row `start`.
    ///
    /// Where its own rounding could pick the label, it combines each class's values in ascending order instead of
    /// the members' order. Classes with the same values then tie exactly, however the members are listed.
    #[inline(always)]
    fn look_at_close_rows<S: Simd>(
        &self,
        simd: S,
        inputs: &Inputs,
        (first, start): (usize, usize),
        scratch: &mut Scratch,
        out: &mut [f64],
        doubts: &mut [u8],
    ) -> Result<()> {
        let members = self.members();
        let (width, (order, sorted)) = (self.combiner.width, &self.by_weight);
        let leads = scratch.spare.take(out.len() / width)?;
        rows::leads(simd, out, width, scratch.firsts.take(leads.len())?, leads);
        let close = 64.0 * members as f64 * f64::EPSILON;
        let clear = self.clear_lead.max(close);
        if leads.iter().fold(true, |all, &lead| all & (lead > clear)) {
            return Ok(());
        }
        for row in (0..leads.len()).filter(|&row| leads[row] <= clear) {
            if let Some(doubt) = doubts.get_mut(row) {
                *doubt = close_if(self.is_close(leads[row], inputs, first, start + row));
            }
            // Two numbers add and multiply to the same bits in either order.
            if leads[row] > close || members <= 2 || self.combiner.rule == Rule::Max {
                continue;
            }
            let (column, values) = scratch.sorted.take((width + 1) * members)?.split_at_mut(members);
            for class in 0..width {
                column.iter_mut().zip(order).for_each(|(slot, &member)| {
                    *slot = inputs.numbers(first + member).values[(start + row) * width + class]
                });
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

    /// Refuses a value of one input that no rule can take. An error names the input.
    #[inline(always)]
    pub fn screen(&self, inputs: &Inputs, input: usize) -> Result<()> {
        let (values, range) = (inputs.numbers(input).values, self.combiner.range);
        match any_outside(values, f64::MAX, range == combine::Range::Finite) {
            true => combine::refuse(&[values], self.width(), range, false)
                .map_err(|error: Error| error.moved(|_| input, |row| row)),
            false => Ok(()),
        }
    }

    fn is_a_sum(&self) -> bool {
        matches!(self.combiner.rule, Rule::Average | Rule::Majority)
    }

    fn counts_exactly(&self) -> bool {
        self.reads_labels() && self.combiner.weights.whole()
    }

    /// Whether members of this much weight can decide a row without the others.
    pub fn can_settle(&self, heard: f64) -> bool {
        let rest = self.combiner.weights.total() - heard;
        self.is_a_sum()
            && (heard > rest || heard == rest && self.counts_exactly() && self.tie_break.is_none())
    }

    /// Adds these members to the running `tally`. Gives each row its label if the members that are not among
    /// those `heard` so far cannot change it, and else `OPEN`. Their probabilities must be at most 1.
    #[simd]
    pub fn settle<S: Simd>(
        &self,
        simd: S,
        inputs: &Inputs,
        members: &[usize],
        heard: &mut f64,
        tally: &mut [f64],
        labels: &mut [u32],
    ) -> Result<()> {
        let (width, total) = (self.width(), self.combiner.weights.total());
        for &member in members {
            let weight = self.weight(member);
            *heard += weight;
            if self.reads_labels() {
                majority::tally(simd, inputs.labels(member), weight, width, tally);
            } else {
                self.screen(inputs, member)?;
                tally.iter_mut().zip(inputs.numbers(member).values).for_each(|(sum, x)| *sum += weight * x);
            }
        }
        // The margin covers rounding, also of probabilities in float32.
        let (rest, margin) = (total - *heard, if self.counts_exactly() { 0.0 } else { 1e-6 });
        let first_wins = self.counts_exactly() && self.tie_break.is_none();
        let settled = |row: &[f64]| {
            let (first, lead) = rows::lead(row);
            let top = row[first as usize];
            let reach = rest + margin * (total + top);
            // A rival that can only draw level loses, if it comes later.
            let wins_ties = || first_wins && row[..first as usize].iter().all(|score| top - score > reach);
            if lead > reach || (first_wins && lead == reach && wins_ties()) { first } else { OPEN }
        };
        with_small_width!(up to 4: width, WIDTH => {
            tally.as_chunks::<WIDTH>().0.iter().zip(labels).for_each(|(row, label)| *label = settled(row));
        }, _ => tally.chunks_exact(width).zip(labels).for_each(|(row, label)| *label = settled(row)));
        Ok(())
    }

    /// The members' weighted standard deviation around their weighted mean.
    #[simd]
    pub fn spread<S: Simd>(
        &self,
        _: S,
        inputs: &Inputs,
        scratch: &mut Scratch,
        out: &mut [f64],
    ) -> Result<()> {
        let (members, means) = (
            inputs.parts(0..self.members(), 0..inputs.rows, self.width()),
            scratch.spare.take::<f64>(out.len())?,
        );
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
        Ok(())
    }
}
