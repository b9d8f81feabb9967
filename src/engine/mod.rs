//! Prediction: each block of rows goes through the members and the rule into its slice of the output.

mod decide;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;

use self::decide::Answers;
use crate::buffer::{Buffer, reserved};
use crate::combine::{Combiner, Mode, Rule, Weights};
use crate::error::{Result, ensure};
use crate::models::tiles::{Selection, TILE, Table, Tiles};
use crate::models::{self, Answer, Model};
use crate::pool::Workers;
use crate::simd::level;

/// Working memory for all threads together, and the most for one.
const BUDGET: (usize, usize) = (48 << 20, 16 << 20);
/// Cycles in a task: enough to repay waking a thread, and few enough to keep Ctrl-C prompt.
const TASK_CYCLES: (f64, f64) = (1e5, 2e8);

/// Features from which it can pay to convert only some.
const WIDE: usize = 128;

/// Where one member's answers come from.
pub enum Member<'a> {
    /// A model, and the position of its input among the tables.
    Native(&'a Model, usize),
    Outputs(&'a [f64]),
    Votes(&'a [u32]),
}

/// What is asked for, as the row-major memory that takes it.
pub enum Out<'a> {
    /// Probabilities or values.
    Combined(&'a mut [f64]),
    /// Positions among the classes.
    Labels(&'a mut [i64]),
    /// Values, and the members' standard deviation.
    Spread(&'a mut [f64], &'a mut [f64]),
    /// The members' outputs side by side.
    Outputs(&'a mut [f64]),
    /// The members' votes side by side.
    Votes(&'a mut [i64]),
}

impl<'a> Out<'a> {
    /// Splits off the first `rows` of `of` rows.
    fn take(&mut self, rows: usize, of: usize) -> Self {
        fn front<'a, T>(items: &mut &'a mut [T], rows: usize, of: usize) -> &'a mut [T] {
            let len = items.len() / of * rows;
            items.split_off_mut(..len).unwrap_or_default()
        }
        match self {
            Self::Combined(out) => Self::Combined(front(out, rows, of)),
            Self::Labels(out) => Self::Labels(front(out, rows, of)),
            Self::Spread(out, spread) => Self::Spread(front(out, rows, of), front(spread, rows, of)),
            Self::Outputs(out) => Self::Outputs(front(out, rows, of)),
            Self::Votes(out) => Self::Votes(front(out, rows, of)),
        }
    }

    /// Parts of `step` rows, each with its first row and its length.
    fn parts(mut self, rows: usize, step: usize) -> impl ExactSizeIterator<Item = (usize, usize, Self)> {
        (0..rows).step_by(step).map(move |start| {
            let len = step.min(rows - start);
            (start, len, self.take(len, rows - start))
        })
    }
}

/// Rows whose result is not to be trusted, and the members whose own code must answer for them.
#[derive(Default)]
pub struct Doubts {
    pub rows: Vec<usize>,
    pub members: BTreeSet<usize>,
}

pub struct Engine {
    combiner: Combiner,
    /// The members by ascending weight, and the rule for that order.
    by_weight: (Vec<usize>, Combiner),
    /// The weight of members still to come. If any, a label is given only where they cannot change it.
    remaining: f64,
    first_wins: bool,
}

pub struct Job<'a> {
    pub voters: Vec<Member<'a>>,
    pub tables: Vec<Table<'a>>,
    pub rows: usize,
}

impl Job<'_> {
    /// For each table, the features to convert if only trees read it, and few of them.
    fn selections(&self) -> Vec<Option<Selection>> {
        let selection = |(index, table): (usize, &Table)| {
            let features = Some(table.dim().1).filter(|&features| features >= WIDE)?;
            let readers = self.voters.iter().filter_map(|voter| match voter {
                Member::Native(model, input) if *input == index => Some(model.used_features()),
                _ => None,
            });
            Selection::new(readers.collect::<Option<Vec<_>>>()?.into_iter().flatten(), features)
        };
        self.tables.iter().enumerate().map(selection).collect()
    }
}

#[derive(Default)]
struct Scratch {
    tiles: Buffer,
    answers: Buffer,
    doubts: Buffer,
    model: models::Scratch,
    decide: decide::Scratch,
}

thread_local! {
    /// Kept between calls: for a small batch, fresh memory costs more than the work.
    static KEPT: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

struct Lease(Option<Box<Scratch>>);

impl Default for Lease {
    fn default() -> Self {
        Self(KEPT.take())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        KEPT.set(
            self.0.take().filter(|all| all.tiles.bytes() + all.answers.bytes() + all.model.bytes() < 4 << 20),
        );
    }
}

impl Engine {
    /// Every weight must be positive.
    pub fn new(
        rule: &str,
        weights: &[f64],
        width: usize,
        classify: bool,
        remaining: f64,
        first_wins: bool,
    ) -> Result<Self> {
        ensure!(!weights.contains(&0.0), "a member of weight 0 has no voter");
        let mode = if !classify {
            Mode::Values
        } else if remaining > 0.0 {
            Mode::Scores
        } else {
            Mode::Probabilities
        };
        let combiner = |weights: &[f64]| {
            Combiner::new(rule, Weights::new(Some(weights), weights.len())?, width, mode, false)
        };
        let mut order: Vec<usize> = (0..weights.len()).collect();
        order.sort_by(|&a, &b| weights[a].total_cmp(&weights[b]));
        let sorted = combiner(&order.iter().map(|&member| weights[member]).collect::<Vec<_>>());
        Ok(Self { combiner: combiner(weights)?, by_weight: (order, sorted?), remaining, first_wins })
    }

    pub fn width(&self) -> usize {
        self.combiner.width
    }

    pub fn takes_votes(&self) -> bool {
        self.combiner.rule == Rule::Majority
    }

    /// Roughly the cycles that a row takes.
    pub fn cost(&self, job: &Job) -> f64 {
        let native = job
            .voters
            .iter()
            .map(|voter| if let Member::Native(model, _) = voter { model.cost() } else { 0.0 });
        native.sum::<f64>() + (2 * job.voters.len() * self.width()) as f64
    }

    fn check(&self, job: &Job, out: &Out) -> Result<()> {
        let (rows, width, members, votes) = (job.rows, self.width(), job.voters.len(), self.takes_votes());
        ensure!(
            members == self.by_weight.0.len(),
            "got {members} members for {} weights",
            self.by_weight.0.len()
        );
        for (index, voter) in job.voters.iter().enumerate() {
            let fits = match voter {
                Member::Native(model, table) => {
                    model.width() == width && job.tables[*table].dim() == (rows, model.features())
                }
                Member::Outputs(outputs) => !votes && outputs.len() == rows * width,
                Member::Votes(given) => votes && given.len() == rows,
            };
            ensure!(fits, "member {index} does not have {rows} rows of the right width");
        }
        let fits = match out {
            Out::Combined(out) => out.len() == rows * width,
            Out::Labels(out) => out.len() == rows,
            Out::Spread(out, spread) => !votes && out.len() == rows * width && spread.len() == out.len(),
            Out::Outputs(out) => !votes && out.len() == rows * members * width,
            Out::Votes(out) => votes && out.len() == rows * members,
        };
        ensure!(fits, "the output has the wrong size");
        Ok(())
    }

    /// The rows in a block and in a task.
    fn sizes(&self, job: &Job, threads: usize) -> (usize, usize) {
        let wanted = job
            .voters
            .iter()
            .map(|voter| if let Member::Native(model, _) = voter { model.wanted_rows() } else { 0 });
        let features = job.tables.iter().map(|table| table.dim().1).max().unwrap_or(0);
        let row_bytes = 16 * features + 8 * self.width() * (job.voters.len() + 6);
        let affordable = (BUDGET.0 / threads).min(BUDGET.1) / row_bytes;
        let (least, most) =
            ((TASK_CYCLES.0 / self.cost(job)) as usize, (TASK_CYCLES.1 / self.cost(job)) as usize);
        let block =
            wanted.fold(128, usize::max).min(affordable).min(most).min(job.rows.div_ceil(threads).max(least));
        let block = block.max(1).next_multiple_of(if affordable < TILE { 1 } else { TILE });
        (block, (job.rows / (16 * threads)).clamp(least, most).max(block) / block * block)
    }

    pub fn run(&self, job: &Job, workers: Workers, out: Out) -> Result<Doubts> {
        self.check(job, &out)?;
        let (block_rows, task_rows) = self.sizes(job, workers.threads);
        let (doubts, selections) = (Mutex::default(), job.selections());
        workers.run(out.parts(job.rows, task_rows), |lease: &mut Lease, (first, rows, out)| {
            let scratch = lease.0.get_or_insert_default();
            out.parts(rows, block_rows).try_for_each(|(start, rows, out)| {
                dispatch!(level(), simd => self.block(simd, job, &selections, first + start..first + start + rows, scratch, &doubts, out))
            })
        })?;
        Ok(doubts.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    #[simd]
    #[allow(clippy::too_many_arguments)]
    fn block<S: Simd>(
        &self,
        simd: S,
        job: &Job,
        selections: &[Option<Selection>],
        block: std::ops::Range<usize>,
        scratch: &mut Scratch,
        doubts: &Mutex<Doubts>,
        out: Out,
    ) -> Result<()> {
        let (rows, votes) = (block.len(), self.takes_votes());
        // Each member's share of `answers`: its outputs, or room for its votes.
        let width = if votes { 1 } else { self.width() };
        let share = (rows * width).next_multiple_of(8);
        let answers: &mut [f64] = scratch.answers.take(job.voters.len() * share)?;
        let (own_doubts, any_doubts) = scratch.doubts.take::<u8>(2 * rows)?.split_at_mut(rows);
        any_doubts.fill(0);
        let mut doubted = Vec::new();
        for (index, table) in job.tables.iter().enumerate() {
            let tiles =
                Tiles::load(simd, table, selections[index].as_ref(), block.start, rows, &mut scratch.tiles)?;
            for (member, (voter, answer)) in
                job.voters.iter().zip(answers.chunks_exact_mut(share)).enumerate()
            {
                let &Member::Native(model, input) = voter else { continue };
                if input != index {
                    continue;
                }
                own_doubts.fill(0);
                let to = match votes {
                    true => Answer::Votes(&mut bytemuck::cast_slice_mut(answer)[..rows]),
                    false => Answer::Outputs(&mut answer[..rows * width]),
                };
                model.evaluate(simd, &tiles, &mut scratch.model, to, own_doubts)?;
                if own_doubts.contains(&1) {
                    doubted.push(member);
                    for row in (0..rows).filter(|&row| own_doubts[row] == 1) {
                        any_doubts[row] = 1;
                        if !votes {
                            answer[row * width..][..width].fill(0.0);
                        }
                    }
                }
            }
        }
        if !doubted.is_empty() {
            let mut doubts = doubts.lock().unwrap_or_else(PoisonError::into_inner);
            if doubts.rows.capacity() == 0 {
                doubts.rows = reserved(job.rows)?;
            }
            doubts.rows.extend(block.clone().filter(|row| any_doubts[row - block.start] == 1));
            doubts.members.extend(doubted);
        }
        for (start, rows, out) in out.parts(rows, self.combiner.block_rows::<f64>(8 << 10)) {
            let first = block.start + start;
            let voters = job.voters.iter().zip(answers.chunks_exact(share));
            let answers = if votes {
                Answers::Votes(
                    voters
                        .map(|(voter, own)| match voter {
                            Member::Votes(given) => &given[first..][..rows],
                            _ => &bytemuck::cast_slice(own)[start..][..rows],
                        })
                        .collect(),
                )
            } else {
                Answers::Outputs(
                    voters
                        .map(|(voter, own)| match voter {
                            Member::Outputs(given) => &given[first * width..][..rows * width],
                            _ => &own[start * width..][..rows * width],
                        })
                        .collect(),
                )
            };
            self.decide(simd, &answers, &mut scratch.decide, out)
                .map_err(|error| error.located(first, self.combiner.weights.kept()))?;
        }
        Ok(())
    }
}
