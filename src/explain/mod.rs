//! Shapley values of a model's output on the columns of X.
//!
//! A *mix* is a row that takes some columns from the row that is explained, and the rest from a background row.
//! The `Sampler` says which mixes it needs and credits their outputs to columns. The `Mixer` predicts them.

pub mod mixer;
mod row;
pub mod sampler;

/// Some mixes.
#[derive(Default)]
pub struct Mixes {
    pub explained: Vec<i64>,
    pub background: Vec<i64>,
    /// `[mix][column]`: 1 where it has the explained row's value.
    pub taken: Vec<u8>,
}

impl Mixes {
    fn push(&mut self, (explained, background): (usize, usize), taken: &[u8]) {
        self.explained.push(explained as i64);
        self.background.push(background as i64);
        self.taken.extend_from_slice(taken);
    }
}
