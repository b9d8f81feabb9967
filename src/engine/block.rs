//! One block of rows through a program's stages and its vote.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use fearless_simd::dispatch;

use super::vote::OPEN;
use super::{Given, Job, Outputs, Unfinished};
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
    /// For each row of the block: the nodes that doubted it, and its label.
    doubters: Buffer,
    labels: Buffer,
    /// For each row that is still open: its place in the block, its tally, and its label so far.
    places: Buffer,
    tally: Buffer,
    decided: Buffer,
}

impl Memory {
    pub fn bytes(&self) -> usize {
        let buffers = self.scratch.buffers.iter().chain([&self.tally]).map(Buffer::bytes);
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
    pub fn run(
        &self,
        memory: &mut Memory,
        [first, second]: Outputs,
        unfinished: &Mutex<Unfinished>,
    ) -> Result<()> {
        let Program { vote, request, stages, voters, .. } = self.program;
        let Memory { slots, scratch, doubts, doubters, labels, places, tally, decided } = memory;
        if slots.len() < self.program.slots {
            slots.resize_with(self.program.slots, Slot::default);
        }
        let (width, stops) = (vote.width(), stages.len() - 1);
        let (doubters, labels) = (doubters.take::<u64>(self.rows)?, labels.take::<u32>(self.rows)?);
        let mut places: &mut [u32] = places.take(self.rows)?;
        let tally: &mut [f64] = tally.take(if stops > 0 { self.rows * width } else { 0 })?;
        doubters.fill(0);
        tally.fill(0.0);
        places.iter_mut().zip(0..).for_each(|(place, row)| *place = row);
        let (mut heard, mut doubted) = (0.0, false);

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
                if doubts.iter().fold(0, |any, doubt| any | doubt) != 0 {
                    doubted = true;
                    slots[step.slot].blank(doubts)?;
                    for (&place, &doubt) in places.iter().zip(&*doubts) {
                        doubters[place as usize] |= u64::from(doubt) << (step.node % 64);
                    }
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
        let result = match request {
            Request::Combined => vote.decide(&inputs, &mut scratch.vote, Some(numbers(first)?), None),
            Request::Spread => vote
                .decide(&inputs, &mut scratch.vote, Some(numbers(first)?), None)
                .and_then(|()| dispatch!(level(), simd => vote.spread(simd, &inputs, &mut scratch.vote, numbers(second)?))),
            Request::Both => vote
                .decide(&inputs, &mut scratch.vote, Some(numbers(first)?), Some(labels))
                .map(|()| self.write_labels(labels, 0, 1, second)),
            Request::Members => self.write_members(&inputs, first, second),
            Request::Labels => {
                let decided = decided.take(places.len())?;
                let result = vote.decide(&inputs, &mut scratch.vote, None, Some(decided));
                places.iter().zip(&*decided).for_each(|(&place, &label)| labels[place as usize] = label);
                result.map(|()| self.write_labels(labels, 0, 1, first))
            }
        };
        result.map_err(|error| self.of_voter(error, places))?;

        if doubted || stops > 0 {
            let mut all = unfinished.lock().unwrap_or_else(PoisonError::into_inner);
            all.spared += self.rows - places.len();
            if doubted {
                all.rows.try_reserve(self.rows).map_err(|_| Error::Memory(16 * self.rows))?;
                let left = (0..self.rows).filter(|&row| doubters[row] != 0);
                all.rows.extend(left.map(|row| [(self.start + row) as u64, doubters[row]]));
            }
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
                    (Given::Numbers(all), Shape::Numbers(width)) => {
                        slot.output(doubts)?
                            .numbers
                            .copy_from_slice(&all[self.start * width..][..rows * width]);
                    }
                    (Given::Labels(all), _) => {
                        slot.output(doubts)?.labels.copy_from_slice(&all[self.start..][..rows])
                    }
                    _ => unreachable!("`Program::check` pairs each value with its shape"),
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
                    .for_each(|member| self.write_labels(inputs.labels(member), member, members, first));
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

    /// Writes labels as their classes, into one of `columns` columns.
    fn write_labels(&self, labels: &[u32], column: usize, columns: usize, out: &mut [u8]) {
        let (classes, size) = (self.job.classes, self.job.classes.len() / self.program.vote.width());
        with_small_width!(size, SIZE => look_up(labels, classes, SIZE, column, columns, out), _ => look_up(labels, classes, size, column, columns, out))
    }
}

#[inline(always)]
fn look_up(labels: &[u32], classes: &[u8], size: usize, column: usize, columns: usize, out: &mut [u8]) {
    for (row, &label) in out.chunks_exact_mut(columns * size).zip(labels) {
        let label = label as usize;
        row[column * size..][..size].copy_from_slice(&classes[label * size..][..size]);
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
