//! An ensemble inside another: its members' outputs or labels under its own rule.
//!
//! The inputs are the members' values, then their probabilities if those are other nodes and break ties.

use super::prelude::*;
use crate::engine::vote::{self, Vote};

pub struct Ensemble {
    vote: Vote,
    /// Whether its value is its label, rather than its probabilities or values.
    labels: bool,
    /// Whether its value must be one of its members' own. A median between two is then too close to call.
    picks_one: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    vote: vote::Spec,
    #[serde(default)]
    labels: bool,
    #[serde(default)]
    picks_one: bool,
}

impl Ensemble {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        Ok(Self { vote: Vote::new(spec.vote, tensors)?, labels: spec.labels, picks_one: spec.picks_one })
    }
}

impl Op for Ensemble {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let (members, probabilities) = inputs.split_at(self.vote.members().min(inputs.len()));
        ensure!(!self.picks_one || matches!(members, [Shape::Numbers(1), ..]), "only a value can be picked");
        self.vote.check(members, probabilities, self.labels)?;
        Ok(if self.labels { Shape::Labels(self.vote.width()) } else { Shape::Numbers(self.vote.width()) })
    }

    fn cost(&self) -> f64 {
        self.vote.cost()
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        if self.labels {
            return self.vote.decide(inputs, &mut scratch.vote, None, Some(out.labels), out.doubts);
        }
        self.vote.decide(inputs, &mut scratch.vote, Some(out.numbers), None, &mut [])?;
        self.vote.carry_slack(inputs, out.slack);
        if self.picks_one {
            let members = (0..self.vote.members()).map(|member| inputs.numbers(member).values);
            doubt_unless_among(members, out.numbers, out.doubts);
        }
        Ok(())
    }
}

/// Doubts the rows whose value is that of no member.
#[inline(always)]
pub fn doubt_unless_among<'a>(members: impl Iterator<Item = &'a [f64]>, values: &[f64], doubts: &mut [u8]) {
    const FOUND: u8 = 128;
    for own in members {
        for (doubt, (value, own)) in doubts.iter_mut().zip(values.iter().zip(own)) {
            *doubt |= FOUND * u8::from(value == own);
        }
    }
    doubts.iter_mut().for_each(|doubt| *doubt = *doubt & !FOUND | close_if(*doubt & FOUND == 0));
}
