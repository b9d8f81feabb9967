//! Within a block: noting the rows that go back to own code, and putting in that code's answers.

use std::collections::BTreeMap;

use super::Given;
use super::block::Block;
use super::doubts::{Doubted, Refusal, State};
use crate::program::tiles::TILE;
use crate::program::values::{Inputs, Shape, Slot};
use crate::program::{Program, Step, Work};

/// The doubts of one block.
pub struct Found<'a> {
    pub doubted: BTreeMap<usize, Doubted>,
    /// For each row, whether some part must answer it.
    pub pending: &'a mut [u8],
}

impl Block<'_, '_> {
    /// Asks those of these parts about a row of the block that have not answered it yet.
    fn hand_back(
        &self,
        parts: &[usize],
        place: usize,
        state: State,
        refusal: Option<Refusal>,
        found: &mut Found,
    ) {
        let row = self.start + place;
        for &part in parts {
            if !matches!(self.job.answers.get(part), Some(Some(answer)) if answer.rows[row] != 0) {
                let doubted = found.doubted.entry(part).or_default();
                doubted.rows.push((row, state));
                refusal.into_iter().for_each(|own| doubted.note(own));
                found.pending[place] = 1;
            }
        }
    }

    #[cold]
    pub(super) fn note_doubts(
        &self,
        step: &Step,
        slots: &[Slot],
        doubts: &[u8],
        places: &[u32],
        found: &mut Found,
    ) {
        let (parts, mut is_explained) = (self.job.parts, false);
        for (row, (&place, &doubt)) in places.iter().zip(doubts).enumerate() {
            // A row that goes back is run again, so what follows a doubt can wait for the answer.
            let (place, state) = (place as usize, State::of(doubt));
            if doubt != 0 && !(parts.follows[step.node] && found.pending[place] != 0) {
                let explains = state == State::Refused && !std::mem::replace(&mut is_explained, true);
                let refusal =
                    explains.then(|| self.refusal(step, slots, (row, doubts.len()), self.start + place));
                self.hand_back(&parts.owners[step.node], place, state, refusal, found);
            }
        }
    }

    /// Why a step refused row `at` of the `rows` that it had, which is the caller's `row`.
    fn refusal(&self, step: &Step, slots: &[Slot], (at, rows): (usize, usize), row: usize) -> Refusal {
        let (feature, value) = match (&step.work, step.shape) {
            (Work::Load(given, _), _) if matches!(self.job.given[*given], Given::Documents(_)) => {
                return Refusal {
                    row,
                    feature: Some((step.node, 0)),
                    what: "something other than valid text",
                };
            }
            (Work::Load(given, _), Shape::Features(features)) => match &self.job.given[*given] {
                Given::Table(table) => (table.culprit(row, features).map(|own| (step.node, own)), 0.0),
                _ => (None, 0.0),
            },
            (Work::Run(op, places), _) if matches!(slots[places[0]].shape, Shape::Features(_)) => {
                let tile = Inputs { slots, places, rows }.tiles(0).tile(at / TILE);
                let feature = op.culprit(tile, at % TILE);
                (
                    feature.map(|own| (self.program.inputs[step.node][0], own)),
                    feature.map_or(0.0, |own| tile[own][at % TILE]),
                )
            }
            _ => (None, 0.0),
        };
        let what = match value {
            _ if value.is_nan() => "a gap",
            _ if value.abs() > f32::MAX.into() => "a number that is infinite or too large",
            _ => "a value that is unknown or of another type",
        };
        Refusal { row, feature, what }
    }

    /// Hands a row back to the members whose rounding could change the vote.
    #[cold]
    pub(super) fn note_close_votes(&self, inputs: &Inputs, close: &[u8], places: &[u32], found: &mut Found) {
        let Program { vote, voters, .. } = self.program;
        for (row, (&place, _)) in places.iter().zip(close).enumerate().filter(|(_, (_, close))| **close != 0)
        {
            if found.pending[place as usize] == 0 {
                // The probabilities come last, after any labels.
                for input in voters.0.len() - vote.members()..voters.0.len() {
                    if vote.uncertainty(inputs, input, row) > 0.0 {
                        self.hand_back(
                            &self.job.parts.below[voters.0[input]],
                            place as usize,
                            State::TooClose,
                            None,
                            found,
                        );
                    }
                }
            }
        }
    }

    /// Where a step gives a part's result, writes what the part's own code has answered over it.
    pub(super) fn put_answers(&self, step: &Step, slot: &mut Slot, places: &[u32]) {
        for answer in
            self.job.parts.results[step.node].iter().filter_map(|&part| self.job.answers.get(part)?.as_ref())
        {
            let rows = places.iter().map(|&place| self.start + place as usize).enumerate();
            for (at, row) in rows.filter(|&(_, row)| answer.rows[row] != 0) {
                match (&answer.values, step.shape) {
                    (Given::Numbers(all), Shape::Numbers(width)) => {
                        slot.set_numbers(at, &all[row * width..][..width])
                    }
                    (Given::Labels(all), _) => slot.data.all()[at] = all[row],
                    _ => unreachable!("`Model::predict` pairs each answer with its shape"),
                }
            }
        }
    }
}
