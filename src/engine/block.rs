//! One block of rows through a program's stages and its vote.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use fearless_simd::dispatch;

use super::hand_back::Found;
use super::vote::OPEN;
use super::{Given, Job, Outcome, Outputs};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::ops::Scratch;
use crate::program::tiles::Layout;
use crate::program::values::{Inputs, Shape, Slot, keep_rows};
use crate::program::{Program, Request, Step, Work};
use crate::simd::{level, with_small_width};

/// One thread's working memory.
#[derive(Default)]
pub struct Memory {
    slots: Vec<Slot>,
    scratch: Scratch,
    doubts: Buffer,
    /// For each row of the block: whether some part must answer it, and its label.
    pending: Buffer,
    labels: Buffer,
    /// For each row that is still open: its place in the block, its tally, and its label so far.
    places: Buffer,
    tally: Buffer,
    decided: Buffer,
}

impl Memory {
    pub fn bytes(&self) -> usize {
        let buffers = self
            .scratch
            .buffers
            .iter()
            .chain([&self.tally])
            .map(Buffer::bytes)
            .chain([self.scratch.text.bytes()]);
        self.slots.iter().map(|slot| slot.bytes() + size_of::<Slot>()).chain(buffers).sum()
    }
}

pub struct Block<'a, 'j> {
    pub program: &'a Program,
    pub job: &'a Job<'j>,
    pub start: usize,
    pub rows: usize,
}

impl Block<'_, '_> {
    pub fn run(&self, memory: &mut Memory, [first, second]: Outputs, outcome: &Mutex<Outcome>) -> Result<()> {
        let Program { vote, request, stages, voters, .. } = self.program;
        let Memory { slots, scratch, doubts, pending, labels, places, tally, decided } = memory;
        if slots.len() < self.program.slots {
            slots.resize_with(self.program.slots, Slot::default);
        }
        let (width, stops) = (vote.width(), stages.len() - 1);
        let (pending, labels) = (pending.take::<u8>(self.rows)?, labels.take::<u32>(self.rows)?);
        let mut places: &mut [u32] = places.take(self.rows)?;
        let tally: &mut [f64] = tally.take(if stops > 0 { self.rows * width } else { 0 })?;
        pending.fill(0);
        tally.fill(0.0);
        places.iter_mut().zip(0..).for_each(|(place, row)| *place = row);
        let (mut heard, mut found) = (0.0, Found { doubted: BTreeMap::new(), pending });

        for (number, stage) in stages.iter().enumerate() {
            let rows = places.len();
            for step in &stage.steps {
                let doubts = doubts.take(rows)?;
                let clock = self.job.clocks.get(step.node).map(|clock| (clock, Instant::now()));
                self.step(step, slots, scratch, doubts).map_err(|error| {
                    self.located(error, |input| self.program.inputs[step.node][input], places)
                })?;
                if let Some((clock, began)) = clock {
                    clock.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
                }
                if any(doubts) {
                    self.note_doubts(step, slots, doubts, places, &mut found);
                    slots[step.slot].blank(doubts)?;
                }
                if !self.job.answers.is_empty() {
                    self.put_answers(step, &mut slots[step.slot], places);
                }
            }
            if number == stops {
                break;
            }
            let (inputs, tally, decided) =
                (Inputs { slots, places: &voters.1, rows }, &mut tally[..rows * width], decided.take(rows)?);
            dispatch!(level(), simd => vote.settle(simd, &inputs, &stage.members, &mut heard, tally, decided))
                .map_err(|error| self.of_voter(error, places))?;
            let mut open = 0;
            for row in 0..rows {
                let label = decided[row];
                (labels[places[row] as usize], decided[open]) = (label, row as u32);
                open += usize::from(label == OPEN);
            }
            // Moving nearly all the rows would cost more than the few that it spares.
            if open <= rows - rows / 16 {
                let kept = &decided[..open];
                stage.kept.iter().try_for_each(|&slot| slots[slot].keep(rows, kept))?;
                keep_rows(tally, width, kept);
                keep_rows(places, 1, kept);
                places = &mut places[..open];
            }
            if open == 0 {
                places = &mut [];
                break;
            }
        }

        let inputs = Inputs { slots, places: &voters.1, rows: places.len() };
        let close = doubts.take(places.len())?;
        close.fill(0);
        let result = match request {
            Request::Combined => vote.decide(&inputs, &mut scratch.vote, Some(numbers(first)?), None, close),
            Request::Spread => vote
                .decide(&inputs, &mut scratch.vote, Some(numbers(first)?), None, close)
                .and_then(|()| dispatch!(level(), simd => vote.spread(simd, &inputs, &mut scratch.vote, numbers(second)?))),
            Request::Both => vote
                .decide(&inputs, &mut scratch.vote, Some(numbers(first)?), Some(labels), close)
                .map(|()| write_positions(labels, 0, 1, second)),
            Request::Members => self.write_members(&inputs, first, second),
            Request::Labels => {
                let decided = decided.take(places.len())?;
                let result = vote.decide(&inputs, &mut scratch.vote, None, Some(decided), close);
                places.iter().zip(&*decided).for_each(|(&place, &label)| labels[place as usize] = label);
                result.map(|()| self.write_classes(labels, first))
            }
        };
        result.map_err(|error| self.of_voter(error, places))?;
        if any(close) {
            self.note_close_votes(&inputs, close, places, &mut found);
        }
        if !found.doubted.is_empty() || stops > 0 {
            let mut all = outcome.lock().unwrap_or_else(PoisonError::into_inner);
            all.spared += self.rows - places.len();
            found
                .doubted
                .into_iter()
                .try_for_each(|(part, own)| all.doubted.entry(part).or_default().add(own))?;
        }
        Ok(())
    }

    /// Computes one node for as many rows as there are `doubts`.
    fn step(&self, step: &Step, slots: &mut [Slot], scratch: &mut Scratch, doubts: &mut [u8]) -> Result<()> {
        let rows = doubts.len();
        doubts.fill(0);
        slots[step.slot].shape = step.shape;
        match &step.work {
            Work::Run(op, places) => {
                let mut slot = std::mem::take(&mut slots[step.slot]);
                op.run(&Inputs { slots, places, rows }, slot.output(doubts)?, scratch)?;
                slots[step.slot] = slot;
            }
            Work::Load(given, selection) => {
                let slot = &mut slots[step.slot];
                match (&self.job.given[*given], step.shape) {
                    (Given::Table(table), Shape::Features(features)) => {
                        slot.layout = dispatch!(level(), simd => {
                            Layout::load(simd, table, features, selection.as_ref(), self.start, &mut slot.data, doubts)
                        })?;
                    }
                    (Given::Sparse(matrix), Shape::Sparse(features)) => {
                        dispatch!(level(), simd => slot.sparse.load(simd, matrix, features, self.start, doubts))?;
                    }
                    (Given::Documents(documents), _) => {
                        documents.load(self.start, &mut scratch.text, &mut slot.sparse, doubts)?
                    }
                    (Given::Numbers(all), Shape::Numbers(width)) => {
                        slot.output(doubts)?
                            .numbers
                            .copy_from_slice(&all[self.start * width..][..rows * width]);
                    }
                    (Given::Labels(all), _) => {
                        slot.output(doubts)?.labels.copy_from_slice(&all[self.start..][..rows])
                    }
                    _ => unreachable!("`Model::predict` pairs each value with its shape"),
                }
            }
        }
        Ok(())
    }

    fn located(&self, error: Error, node_of: impl FnOnce(usize) -> usize, places: &[u32]) -> Error {
        error.moved(node_of, |row| self.start + places[row] as usize)
    }

    fn of_voter(&self, error: Error, places: &[u32]) -> Error {
        self.located(error, |voter| self.program.voters.0[voter], places)
    }

    fn write_members(&self, inputs: &Inputs, first: &mut [u8], second: &mut [u8]) -> Result<()> {
        let vote = &self.program.vote;
        let (members, width) = (vote.members(), vote.width());
        let (skipped, out) = match vote.reads_labels() {
            true => {
                (0..members)
                    .for_each(|member| write_positions(inputs.labels(member), member, members, first));
                (members, numbers(second)?)
            }
            false => (0, numbers(first)?),
        };
        for input in skipped..inputs.places.len() {
            vote.screen(inputs, input)?;
            let (values, member) = (inputs.numbers(input).values, input - skipped);
            with_small_width!(width, WIDTH => place(values, member, WIDTH, members, out), _ => place(values, member, width, members, out));
        }
        Ok(())
    }

    fn write_classes(&self, labels: &[u32], out: &mut [u8]) {
        let (classes, size) = (self.job.classes, self.job.classes.len() / self.program.vote.width());
        with_small_width!(size, SIZE => look_up(labels, classes, SIZE, out), _ => look_up(labels, classes, size, out))
    }
}

#[inline(always)]
fn any(doubts: &[u8]) -> bool {
    doubts.iter().fold(0, |any, doubt| any | doubt) != 0
}

#[inline(always)]
fn look_up(labels: &[u32], classes: &[u8], size: usize, out: &mut [u8]) {
    for (row, &label) in out.chunks_exact_mut(size).zip(labels) {
        row.copy_from_slice(&classes[label as usize * size..][..size]);
    }
}

/// Into one of `columns` columns of `i64`.
fn write_positions(labels: &[u32], column: usize, columns: usize, out: &mut [u8]) {
    for (out, &label) in out.as_chunks_mut().0[column..].iter_mut().step_by(columns).zip(labels) {
        *out = i64::from(label).to_ne_bytes();
    }
}

fn numbers(bytes: &mut [u8]) -> Result<&mut [f64]> {
    if bytes.is_empty() {
        return Ok(&mut []);
    }
    bytemuck::try_cast_slice_mut(bytes).map_err(|_| Error::Invalid("the output is not aligned".into()))
}

#[inline(always)]
fn place(values: &[f64], member: usize, width: usize, members: usize, out: &mut [f64]) {
    for (row, values) in out.chunks_exact_mut(members * width).zip(values.chunks_exact(width)) {
        row[member * width..][..width].copy_from_slice(values);
    }
}
