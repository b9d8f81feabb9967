//! The nodes' values for one block of rows.

use std::ops::Range;

use serde::Deserialize;

use super::doubt::REFUSAL;
use super::sparse::{SparseBlock, SparseRows};
use super::tiles::{Lanes, Layout, TILE, Tiles};
use crate::buffer::Buffer;
use crate::error::Result;

/// A `Shape` without its width.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Holds {
    Features,
    Sparse,
    Numbers,
    Labels,
    Nothing,
}

/// What a node holds for each row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Shape {
    /// This many features, as tiles.
    Features(usize),
    /// This many features, as sparse rows.
    Sparse(usize),
    /// This many scores, probabilities or predicted values.
    Numbers(usize),
    /// A position among this many classes.
    Labels(usize),
    #[default]
    Nothing,
}

impl Shape {
    pub fn row_bytes(self) -> usize {
        match self {
            Self::Features(width) => 8 * width,
            Self::Numbers(width) => 8 * width + 8,
            // Without its entries, which only a job can count.
            Self::Sparse(_) => 16,
            Self::Labels(_) => 4,
            Self::Nothing => 0,
        }
    }
}

/// Row-major numbers, and how far each row's may be from those of the member's own code.
#[derive(Clone, Copy)]
pub struct Numbers<'a> {
    pub values: &'a [f64],
    pub slack: &'a [f64],
}

/// Where an op writes. What its shape does not have is empty; `slack` and `doubts` start at zero.
#[derive(Default)]
pub struct Output<'a> {
    pub tiles: &'a mut [Lanes],
    /// What is known about the tiles. It starts with nothing.
    pub layout: Option<&'a mut Layout>,
    pub sparse: Option<&'a mut SparseBlock>,
    pub numbers: &'a mut [f64],
    pub slack: &'a mut [f64],
    pub labels: &'a mut [u32],
    pub doubts: &'a mut [u8],
}

/// The memory of one value. Nodes take turns with it, once nothing needs the value before.
#[derive(Default)]
pub struct Slot {
    pub shape: Shape,
    pub layout: Layout,
    pub data: Buffer,
    pub sparse: SparseBlock,
    slack: Buffer,
}

impl Slot {
    /// Makes room for a row for each of `doubts`.
    #[inline]
    pub fn output<'a>(&'a mut self, doubts: &'a mut [u8]) -> Result<Output<'a>> {
        let rows = doubts.len();
        let mut out = Output { doubts, ..Output::default() };
        match self.shape {
            Shape::Numbers(width) => {
                (out.numbers, out.slack) = (self.data.take(rows * width)?, self.slack.take(rows)?);
                out.slack.fill(0.0);
            }
            Shape::Labels(_) => out.labels = self.data.take(rows)?,
            Shape::Features(features) => {
                self.layout = Layout { features, ..Layout::default() };
                out.tiles = self.data.take(rows.div_ceil(TILE) * features)?;
                out.layout = Some(&mut self.layout);
            }
            Shape::Sparse(_) => out.sparse = Some(&mut self.sparse),
            Shape::Nothing => {}
        }
        Ok(out)
    }

    /// Gives the refused rows harmless numbers, so that whatever reads them raises no error of its own.
    pub fn blank(&mut self, doubts: &[u8]) -> Result<()> {
        if let Shape::Numbers(width) = self.shape {
            let rows = self.data.take::<f64>(doubts.len() * width)?.chunks_exact_mut(width);
            rows.zip(doubts).filter(|(_, doubt)| **doubt & REFUSAL != 0).for_each(|(row, _)| row.fill(0.0));
        }
        Ok(())
    }

    /// Replaces one of its rows by what the member's own code gives, which has no slack.
    pub fn set_numbers(&mut self, row: usize, numbers: &[f64]) {
        self.data.all()[row * numbers.len()..][..numbers.len()].copy_from_slice(numbers);
        self.slack.all()[row] = 0.0f64;
    }

    /// Moves the `kept` of its `rows` rows, which ascend, to the front.
    pub fn keep(&mut self, rows: usize, kept: &[u32]) -> Result<()> {
        match self.shape {
            Shape::Features(_) => {
                let features = self.layout.features;
                let tiles: &mut [Lanes] = self.data.take(rows.div_ceil(TILE) * features)?;
                let (values, start) =
                    (tiles.as_flattened_mut(), |row: usize| row / TILE * features * TILE + row % TILE);
                for (to, &from) in kept.iter().enumerate() {
                    let (to, from) = (start(to), start(from as usize));
                    (0..features)
                        .for_each(|feature| values[to + feature * TILE] = values[from + feature * TILE]);
                }
            }
            Shape::Numbers(width) => {
                keep_rows::<f64>(self.data.take(rows * width)?, width, kept);
                keep_rows::<f64>(self.slack.take(rows)?, 1, kept);
            }
            Shape::Labels(_) => keep_rows::<u32>(self.data.take(rows)?, 1, kept),
            Shape::Sparse(_) => keep_rows::<[usize; 2]>(self.sparse.spans.take(rows)?, 1, kept),
            Shape::Nothing => {}
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.data.bytes() + self.slack.bytes() + self.sparse.bytes()
    }
}

/// Moves the `kept` rows, which ascend, to the front.
pub fn keep_rows<T: Copy>(values: &mut [T], width: usize, kept: &[u32]) {
    for (to, &from) in kept.iter().enumerate() {
        (0..width).for_each(|at| values[to * width + at] = values[from as usize * width + at]);
    }
}

/// The values that a node reads, by their place in its list of inputs.
pub struct Inputs<'a> {
    pub slots: &'a [Slot],
    pub places: &'a [usize],
    pub rows: usize,
}

impl<'a> Inputs<'a> {
    #[inline]
    pub fn shape(&self, input: usize) -> Shape {
        self.slots[self.places[input]].shape
    }

    /// None if the input is not sparse.
    #[inline]
    pub fn sparse(&self, input: usize) -> Option<SparseRows<'a>> {
        let slot = &self.slots[self.places[input]];
        matches!(slot.shape, Shape::Sparse(_)).then(|| slot.sparse.rows(self.rows))
    }

    #[inline]
    pub fn tiles(&self, input: usize) -> Tiles<'a> {
        let slot = &self.slots[self.places[input]];
        Tiles::new(&slot.data, &slot.layout, self.rows)
    }

    #[inline]
    pub fn numbers(&self, input: usize) -> Numbers<'a> {
        let slot = &self.slots[self.places[input]];
        let width = if let Shape::Numbers(width) = slot.shape { width } else { 0 };
        Numbers { values: slot.data.get(self.rows * width), slack: slot.slack.get(self.rows) }
    }

    #[inline]
    pub fn labels(&self, input: usize) -> &'a [u32] {
        self.slots[self.places[input]].data.get(self.rows)
    }

    /// Some rows of each of several inputs that are `width` numbers wide.
    pub fn parts(&self, inputs: Range<usize>, rows: Range<usize>, width: usize) -> Vec<&'a [f64]> {
        inputs.map(|input| &self.numbers(input).values[rows.start * width..rows.end * width]).collect()
    }
}
