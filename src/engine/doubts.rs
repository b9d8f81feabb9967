//! Whose own code must answer a row that a node doubts, and what comes back to the caller about such rows.

use crate::error::{Error, Result, ensure};
use crate::program::Node;
use crate::program::doubt::REFUSAL;

/// Native nodes that stand for one call of an estimator's own code.
pub struct Part {
    /// The node whose value that code would give.
    pub result: usize,
    /// The nodes whose doubts are its own.
    pub nodes: Vec<usize>,
}

/// For each node, the parts that it concerns.
#[derive(Default)]
pub struct Parts {
    /// Those whose result it is.
    pub results: Vec<Vec<usize>>,
    /// Those that must answer a row that it doubts. For a vote that no part has, they are its members.
    pub owners: Vec<Vec<usize>>,
    /// Those whose results it is, or is computed from with no other part's result in between.
    pub below: Vec<Vec<usize>>,
    /// Whether it reads some part's result, which means nothing for a row that the part has yet to answer.
    pub follows: Vec<bool>,
}

impl Parts {
    /// Each node must read only earlier ones.
    pub fn new(nodes: &[Node], parts: &[Part]) -> Result<Self> {
        let (mut results, mut owners) = (vec![Vec::new(); nodes.len()], vec![Vec::new(); nodes.len()]);
        for (at, part) in parts.iter().enumerate() {
            ensure!(
                part.nodes.iter().chain([&part.result]).all(|&node| node < nodes.len()),
                "a part that is no node"
            );
            results[part.result].push(at);
            part.nodes.iter().for_each(|&node| owners[node].push(at));
        }
        let (mut below, mut follows) = (Vec::<Vec<usize>>::new(), Vec::new());
        for (at, node) in nodes.iter().enumerate() {
            let mut read: Vec<usize> =
                node.inputs().iter().flat_map(|&input| &below[input]).copied().collect();
            read.sort_unstable();
            read.dedup();
            follows.push(!read.is_empty());
            if owners[at].is_empty() {
                owners[at].clone_from(&read);
            }
            below.push(if results[at].is_empty() { read } else { results[at].clone() });
        }
        Ok(Self { results, owners, below, follows })
    }
}

/// Ordered so that a refusal comes before a close call on the same row.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum State {
    Refused,
    /// The row has its native numbers.
    TooClose,
}

impl State {
    pub fn of(doubt: u8) -> Self {
        if doubt & REFUSAL != 0 { Self::Refused } else { Self::TooClose }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Refusal {
    pub row: usize,
    /// The node and the feature of it that is to blame, if one is.
    pub feature: Option<(usize, usize)>,
    /// What the row has there.
    pub what: &'static str,
}

/// The rows that one part has to answer in its own code.
#[derive(Default)]
pub struct Doubted {
    pub rows: Vec<(usize, State)>,
    pub first_refusal: Option<Refusal>,
}

impl Doubted {
    /// Takes in the rows of another block.
    pub fn add(&mut self, mut other: Self) -> Result<()> {
        other.rows.sort_unstable();
        other.rows.dedup_by_key(|(row, _)| *row);
        self.rows.try_reserve(other.rows.len()).map_err(|_| Error::Memory(size_of_val(&self.rows[..])))?;
        self.rows.append(&mut other.rows);
        other.first_refusal.into_iter().for_each(|refusal| self.note(refusal));
        Ok(())
    }

    /// Of several nodes that refuse one row, the first has the cause.
    pub fn note(&mut self, refusal: Refusal) {
        if self.first_refusal.is_none_or(|first| refusal.row < first.row) {
            self.first_refusal = Some(refusal);
        }
    }
}
