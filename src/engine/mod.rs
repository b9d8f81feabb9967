//! Prediction: a program's rows are cut into blocks, spread over the cores, and written to the output.

mod block;
pub mod doubts;
mod hand_back;
pub mod vote;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, PoisonError};

use self::block::{Block, Memory};
use self::doubts::{Doubted, Parts};
use crate::error::Result;
use crate::pool::Workers;
use crate::program::Program;
use crate::program::sparse::Csr;
use crate::program::table::Table;
use crate::program::tiles::TILE;
use crate::program::values::Shape;
use crate::text::documents::Documents;

/// Working memory for all threads together, and the most for one.
const BUDGET: (usize, usize) = (48 << 20, 16 << 20);
const TEXT_BYTES: usize = 1 << 17;
/// Cycles in a task: enough to repay waking a thread, and few enough to keep Ctrl-C prompt.
const TASK_CYCLES: (f64, f64) = (1e5, 2e8);

/// The value of a `Node::Given`, for all the rows.
pub enum Given<'a> {
    Table(Table<'a>),
    Sparse(Csr<'a>),
    Documents(Documents<'a>),
    Numbers(&'a [f64]),
    Labels(&'a [u32]),
}

impl Given<'_> {
    /// Roughly the cycles that reading it all takes, beyond what its shape shows.
    pub fn cycles(&self) -> f64 {
        if let Self::Documents(documents) = self { documents.cycles() } else { 0.0 }
    }

    fn entries(&self) -> usize {
        match self {
            Self::Sparse(matrix) => matrix.values.shape()[0],
            Self::Documents(documents) => documents.entries(),
            _ => 0,
        }
    }

    pub fn fits(&self, rows: usize, shape: Shape) -> bool {
        match (self, shape) {
            (Self::Table(table), Shape::Features(features)) => table.has_shape(rows, features),
            (Self::Sparse(matrix), Shape::Sparse(_)) => matrix.starts.shape() == [rows + 1],
            (Self::Documents(own), Shape::Sparse(width)) => (own.rows, own.counter.width) == (rows, width),
            (Self::Numbers(numbers), Shape::Numbers(width)) => numbers.len() == rows * width,
            (Self::Labels(labels), Shape::Labels(classes)) => {
                labels.len() == rows && labels.iter().max().is_none_or(|&top| (top as usize) < classes)
            }
            _ => false,
        }
    }
}

/// What a part's own code gave for some rows. It takes the place of the part's native result.
pub struct Answer<'a> {
    /// Not zero where a row is answered.
    pub rows: &'a [u8],
    pub values: Given<'a>,
}

/// One run. `Model::predict` has checked that all of it fits the program.
pub struct Job<'a> {
    pub given: Vec<Given<'a>>,
    pub answers: Vec<Option<Answer<'a>>>,
    pub parts: &'a Parts,
    pub rows: usize,
    /// The classes' bytes, end to end. A label is written as those of its class.
    pub classes: &'a [u8],
    pub most_block_rows: usize,
    /// For each node, if any: the nanoseconds that it has taken on all threads.
    pub clocks: &'a [AtomicU64],
}

/// The row-major bytes of the outputs. One that the request does not write is empty.
pub type Outputs<'a> = [&'a mut [u8]; 2];

#[derive(Default)]
pub struct Outcome {
    /// By part, the rows whose result is not to be trusted until its own code has answered.
    pub doubted: BTreeMap<usize, Doubted>,
    /// How many rows were decided before the last stage.
    pub spared: usize,
}

thread_local! {
    /// Kept between calls: for a small batch, fresh memory costs more than the work.
    static KEPT: Cell<Option<Box<Memory>>> = const { Cell::new(None) };
}

struct Lease(Option<Box<Memory>>);

impl Default for Lease {
    fn default() -> Self {
        Self(KEPT.take())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        KEPT.set(self.0.take().filter(|memory| memory.bytes() < 4 << 20));
    }
}

/// Parts of `step` rows, each with its first row and its length. The last `tapered` of them are each cut in four.
fn parts(
    mut outputs: Outputs,
    rows: usize,
    step: usize,
    tapered: usize,
) -> impl ExactSizeIterator<Item = (usize, usize, Outputs)> {
    let row_bytes = outputs.each_ref().map(|out| out.len() / rows.max(1));
    let (whole, small) = (rows.div_ceil(step) - tapered, step.div_ceil(4).next_multiple_of(TILE));
    let (count, mut end) = (whole + rows.saturating_sub(whole * step).div_ceil(small), 0);
    (0..count).map(move |at| {
        let (start, len) = (end, if at < whole { step } else { small }.min(rows - end));
        end += len;
        (start, len, [0, 1].map(|at| outputs[at].split_off_mut(..len * row_bytes[at]).unwrap_or_default()))
    })
}

impl Program {
    /// The rows in a block and in a task.
    fn sizes(&self, job: &Job, threads: usize) -> (usize, usize) {
        // A later stage gets only the rows that are left, which must still be enough for it.
        let wanted = self.wanted_rows.max(128) * if self.stages.len() > 1 { 4 } else { 1 };
        let row_bytes =
            self.row_bytes + 12 * job.given.iter().map(Given::entries).sum::<usize>() / job.rows.max(1);
        // Where no op wants many rows, the counts of a block of documents had better stay in cache.
        let is_text = self.wanted_rows == 0 && job.given.iter().any(|own| matches!(own, Given::Documents(_)));
        let most_rows =
            if is_text { job.most_block_rows.min(TEXT_BYTES / row_bytes) } else { job.most_block_rows };
        let affordable = ((BUDGET.0 / threads).min(BUDGET.1) / row_bytes).min(most_rows);
        let cost = self.cost + job.given.iter().map(Given::cycles).sum::<f64>() / job.rows.max(1) as f64;
        let (least, most) = ((TASK_CYCLES.0 / cost) as usize, (TASK_CYCLES.1 / cost) as usize);
        // Each thread gets the same number of blocks.
        let largest = wanted.min(affordable).min(most).max(1);
        let even = job.rows.div_ceil(job.rows.div_ceil(largest * threads).max(1) * threads);
        let block =
            even.max(least).min(largest).max(1).next_multiple_of(if affordable < TILE { 1 } else { TILE });
        (block, (job.rows / (16 * threads)).clamp(least, most).max(block) / block * block)
    }

    /// An `Error::Output` names a node, not a member.
    pub(crate) fn run(&self, job: &Job, workers: Workers, outputs: Outputs) -> Result<Outcome> {
        let (block_rows, task_rows) = if job.rows == 1 { (1, 1) } else { self.sizes(job, workers.threads) };
        let outcome = Mutex::default();
        // Small tasks at the end let the threads finish together, though they did not start so.
        let threads = workers.threads;
        let tapered =
            if threads > 1 && task_rows >= 2000 && job.rows >= 3 * threads * task_rows { threads } else { 0 };
        workers.run(
            parts(outputs, job.rows, task_rows, tapered),
            |lease: &mut Lease, (first, rows, outputs)| {
                let memory = lease.0.get_or_insert_default();
                parts(outputs, rows, block_rows, 0).try_for_each(|(start, rows, outputs)| {
                    Block { program: self, job, start: first + start, rows }.run(memory, outputs, &outcome)
                })
            },
        )?;
        Ok(outcome.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}
