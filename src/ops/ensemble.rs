//! An ensemble inside another: its members' outputs or labels under its own rule.
//!
//! The inputs are the members' values, then their probabilities if those are other nodes and break ties.

use super::prelude::*;
use crate::engine::vote::Vote;

pub struct Ensemble {
    vote: Vote,
    /// Whether its value is its label, rather than its probabilities or values.
    labels: bool,
}

impl Ensemble {
    pub fn new(data: &Data, _: Workers) -> Result<Self> {
        Ok(Self { vote: Vote::new(data)?, labels: data.flag("labels")? })
    }
}

impl Op for Ensemble {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let (members, probabilities) = inputs.split_at(self.vote.members().min(inputs.len()));
        self.vote.check(members, probabilities, self.labels)?;
        Ok(if self.labels { Shape::Labels(self.vote.width()) } else { Shape::Numbers(self.vote.width()) })
    }

    fn cost(&self) -> f64 {
        self.vote.cost()
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        let (combined, labels) =
            if self.labels { (None, Some(out.labels)) } else { (Some(out.numbers), None) };
        self.vote.decide(inputs, &mut scratch.vote, combined, labels)
    }
}
