//! Which mixes some rows need, and the credit that each column gets from their outputs.

use fastrand::Rng;
use ndarray::ArrayView2;

use super::Mixes;
use super::row::Row;
use crate::error::{Result, ensure};

/// About so many mixes are asked for at a time, unless they and their outputs take more bytes.
const BATCH_MIXES: usize = 1 << 16;
const BATCH_BYTES: usize = 1 << 22;

pub struct Settings {
    /// The root mean square of a row's standard errors, over that of its values.
    pub tolerance: f64,
    pub most_mixes: usize,
    pub seed: u64,
}

/// The mixes of one explained row with one background row.
struct Task {
    row: usize,
    background: usize,
    /// That of a pair. Without it, the mixes are those of every subset of the columns that differ.
    order: Option<Vec<usize>>,
}

/// Rows are counted from the first of the background, which the explained ones follow.
pub struct Sampler {
    settings: Settings,
    backgrounds: usize,
    columns: usize,
    outputs: usize,
    /// `[row][output]`: the outputs for the rows themselves.
    ends: Vec<f64>,
    pub rows: Vec<Row>,
    tasks: Vec<Task>,
    asked: usize,
}

impl Sampler {
    /// Two rows agree in a column where they have the same code.
    pub fn new(
        codes: ArrayView2<i64>,
        ends: ArrayView2<f64>,
        backgrounds: usize,
        settings: Settings,
    ) -> Result<Self> {
        let ((count, columns), outputs) = (codes.dim(), ends.ncols());
        ensure!(
            0 < backgrounds && backgrounds <= count && ends.nrows() == count && outputs > 0,
            "rows that do not fit"
        );
        let row = |row: usize| {
            let differing =
                |other| (0..columns).filter(|&at| codes[[row, at]] != codes[[other, at]]).collect();
            Row::new((0..backgrounds).map(differing).collect(), columns * outputs, &settings)
        };
        let (rows, ends) = ((backgrounds..count).map(row).collect(), ends.iter().copied().collect());
        Ok(Self { settings, backgrounds, columns, outputs, ends, rows, tasks: Vec::new(), asked: 0 })
    }

    /// Consecutive pairs take the rows of a random Latin square, so a column has each place equally often.
    fn order(&self, row: usize, pair: usize) -> Vec<usize> {
        // The row's output tells it from others, whose errors are then unrelated to its own.
        let output = self.ends[(self.backgrounds + row) * self.outputs] as f32;
        let square = (pair / self.columns) as u64 ^ u64::from(output.to_bits()) << 32;
        let mut rng = Rng::with_seed(
            Rng::with_seed(self.settings.seed).u64(..) ^ square.wrapping_mul(0xD6E8_FEB8_6659_FD93),
        );
        let [places, names] = [(); 2].map(|()| {
            let mut all: Vec<usize> = (0..self.columns).collect();
            rng.shuffle(&mut all);
            all
        });
        places.iter().map(|place| names[(place + pair) % self.columns]).collect()
    }

    /// None once every row is done. A mix that is one of its two rows is never among them.
    pub fn next_mixes(&mut self) -> Option<Mixes> {
        let (mut mixes, mut taken) = (Mixes::default(), vec![0; self.columns]);
        let most = BATCH_MIXES.min(BATCH_BYTES / (self.columns + 8 * self.outputs)).max(1);
        self.tasks.clear();
        for at in 0..self.rows.len() {
            while let row = &self.rows[at]
                && row.asked < row.wanted
                && mixes.explained.len() < most
            {
                let background = row.asked % self.backgrounds;
                let (differing, both) = (&row.differing[background], (self.backgrounds + at, background));
                let mut order = (!row.enumerates).then(|| self.order(at, row.asked));
                taken.fill(0);
                if let Some(order) = &mut order {
                    differing.iter().for_each(|&column| taken[column] = 1);
                    order.retain(|&column| taken[column] == 1);
                    let between = order.len().saturating_sub(1);
                    for steps in [&mut order.iter() as &mut dyn Iterator<Item = _>, &mut order.iter().rev()] {
                        taken.fill(0);
                        for &column in steps.take(between) {
                            taken[column] = 1;
                            mixes.push(both, &taken);
                        }
                    }
                } else {
                    for subset in 1..(1usize << differing.len()) - 1 {
                        differing
                            .iter()
                            .enumerate()
                            .for_each(|(bit, &column)| taken[column] = (subset >> bit & 1) as u8);
                        mixes.push(both, &taken);
                    }
                }
                self.tasks.push(Task { row: at, background, order });
                self.rows[at].asked += 1;
            }
        }
        self.asked = mixes.explained.len();
        (!self.tasks.is_empty()).then_some(mixes)
    }

    /// `[mix][output]`, for the last mixes.
    pub fn add(&mut self, mut outputs: &[f64]) -> Result<()> {
        let width = self.outputs;
        ensure!(outputs.len() == self.asked * width, "outputs that do not fit the mixes");
        let mut credits = [(); 2].map(|()| vec![0.0; self.columns * width]);
        for Task { row, background, order } in self.tasks.drain(..) {
            let [first, last] =
                [background, self.backgrounds + row].map(|at| &self.ends[at * width..][..width]);
            let row = &mut self.rows[row];
            let differing = &row.differing[background];
            // The outputs from the background row to the explained one, which is so many `steps` on.
            let mut path = |steps: usize| {
                let between = outputs.split_off(..steps.saturating_sub(1) * width).unwrap_or_default();
                move |at: usize| {
                    if at == 0 {
                        first
                    } else if at == steps {
                        last
                    } else {
                        &between[(at - 1) * width..][..width]
                    }
                }
            };
            credits.iter_mut().for_each(|own| own.fill(0.0));
            if let Some(order) = order {
                let (count, [forward, backward]) = (order.len(), [(); 2].map(|()| path(order.len())));
                for (at, &column) in order.iter().enumerate() {
                    credit(&mut credits[0][column * width..], forward(at), forward(at + 1), 1.0);
                    credit(
                        &mut credits[1][column * width..],
                        backward(count - at - 1),
                        backward(count - at),
                        1.0,
                    );
                }
                row.add_pair(&credits[0], &credits[1], &self.settings);
                continue;
            }
            let (count, of) = (differing.len(), path((1 << differing.len()) - 1));
            // By a subset's size: the share of the orders in which just it comes before a given column.
            let mut shares = vec![1.0 / count as f64; count];
            (1..count).for_each(|size| shares[size] = shares[size - 1] * size as f64 / (count - size) as f64);
            for (bit, &column) in differing.iter().enumerate() {
                for subset in (0..1usize << count).filter(|subset| subset >> bit & 1 == 0) {
                    let share = shares[subset.count_ones() as usize];
                    credit(&mut credits[0][column * width..], of(subset), of(subset | 1 << bit), share);
                }
            }
            row.add_exact(&credits[0]);
        }
        Ok(())
    }
}

#[inline(always)]
fn credit(credits: &mut [f64], before: &[f64], after: &[f64], share: f64) {
    credits
        .iter_mut()
        .zip(before.iter().zip(after))
        .for_each(|(own, (before, after))| *own += share * (after - before));
}
