//! A `Model` is the whole of a native prediction: how input is read, the nodes, the vote and the classes.

pub mod file;
pub mod nodes;
pub mod reader;
pub mod schema;
pub mod tensors;
pub mod value;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use self::reader::Reader;
use crate::engine::doubts::{Part, Parts, Refusal};
use crate::engine::vote::Vote;
use crate::engine::{Answer, Given, Job, Outcome, Outputs};
use crate::error::{Result, ensure};
use crate::pool::Workers;
use crate::program::values::Shape;
use crate::program::{Node, Program, Request, shapes};

/// Where a `Node::Given` gets its value.
pub struct Source {
    /// The position among the caller's values: X, and whatever own code has computed.
    pub value: usize,
    /// For a frame or records.
    pub reader: Option<Arc<Reader>>,
}

/// What an output's items are.
#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Float64,
    /// An `i64` position among the classes.
    Position,
    /// The bytes of a class.
    Class,
}

/// One array that a request writes. Without `columns`, it has one item for each row, and one dimension.
#[derive(Clone, Copy)]
pub struct Output {
    pub item: Item,
    pub columns: Option<usize>,
}

/// The rows to predict.
pub struct Input<'a> {
    pub rows: usize,
    /// One for each of `Model::sources`.
    pub given: Vec<Given<'a>>,
    /// By part, what its own code says of the rows that it doubted before. Empty on a first run.
    pub answers: Vec<Option<Answer<'a>>>,
    /// For each node, if any: where to add the nanoseconds that it takes on all threads.
    pub clocks: &'a [AtomicU64],
}

pub struct Model {
    nodes: Vec<Node>,
    shapes: Vec<Shape>,
    /// One for each `Node::Given`, in order, with its node.
    sources: Vec<(usize, Source)>,
    parts: Parts,
    results: Vec<usize>,
    voters: Vec<usize>,
    vote: Arc<Vote>,
    /// The classes' bytes, end to end.
    classes: Vec<u8>,
    pub most_block_rows: usize,
    /// By request, once it has been made.
    programs: [OnceLock<Program>; Request::COUNT],
}

impl Model {
    /// `voters` has each member's node, and then, beside labels, perhaps the node of each one's probabilities.
    pub fn new(
        nodes: Vec<Node>,
        sources: Vec<Source>,
        parts: &[Part],
        voters: Vec<usize>,
        vote: Vote,
        classes: Vec<u8>,
    ) -> Result<Self> {
        let shapes = shapes(&nodes)?;
        let given: Vec<usize> = (0..nodes.len()).filter(|&at| matches!(nodes[at], Node::Given(_))).collect();
        ensure!(given.len() == sources.len(), "got {} sources for {}", sources.len(), given.len());
        ensure!(classes.len().is_multiple_of(vote.width()), "there are not {} classes", vote.width());
        Ok(Self {
            parts: Parts::new(&nodes, parts)?,
            results: parts.iter().map(|part| part.result).collect(),
            sources: given.into_iter().zip(sources).collect(),
            vote: Arc::new(vote),
            most_block_rows: usize::MAX,
            programs: Default::default(),
            nodes,
            shapes,
            voters,
            classes,
        })
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn sources(&self) -> impl Iterator<Item = (&Source, Shape)> {
        self.sources.iter().map(|(node, source)| (source, self.shapes[*node]))
    }

    /// What each part's own code must give.
    pub fn answer_shapes(&self) -> impl Iterator<Item = Shape> {
        self.results.iter().map(|&node| self.shapes[node])
    }

    /// The one or two arrays that a request writes.
    pub fn outputs(&self, request: Request) -> [Option<Output>; 2] {
        let (members, width) = (self.vote.members(), self.vote.width());
        let output = |item, columns| Some(Output { item, columns });
        let combined = output(Item::Float64, (width > 1 || self.vote.classifies()).then_some(width));
        let each = output(Item::Float64, Some(members * width));
        match request {
            Request::Combined => [combined, None],
            Request::Labels => [output(Item::Class, None), None],
            Request::Both => [combined, output(Item::Position, None)],
            Request::Spread => [combined, combined],
            Request::Members if self.vote.reads_labels() => {
                [output(Item::Position, Some(members)), each.filter(|_| self.voters.len() > members)]
            }
            Request::Members => [each, None],
        }
    }

    fn program(&self, request: Request) -> Result<&Program> {
        let planned = &self.programs[request as usize];
        if let Some(program) = planned.get() {
            return Ok(program);
        }
        let program = Program::new(&self.nodes, self.voters.clone(), self.vote.clone(), request)?;
        Ok(planned.get_or_init(|| program))
    }

    /// Roughly the cycles that a row takes.
    pub fn cost(&self, request: Request) -> Result<f64> {
        Ok(self.program(request)?.cost)
    }

    /// Fills the row-major bytes of its `outputs`. An `Error::Output` names a node, not a member.
    pub fn predict<'a>(
        &'a self,
        request: Request,
        input: Input<'a>,
        workers: Workers,
        out: Outputs,
    ) -> Result<Outcome> {
        let Input { rows, mut given, answers, clocks } = input;
        let class_bytes = self.classes.len() / self.vote.width();
        ensure!(request != Request::Labels || class_bytes > 0, "it has no classes");
        let bytes = |Output { item, columns }| {
            rows * columns.unwrap_or(1) * if item == Item::Class { class_bytes } else { 8 }
        };
        let sizes = self.outputs(request).map(|output| output.map_or(0, bytes));
        ensure!(out.each_ref().map(|out| out.len()) == sizes, "the output has the wrong size");
        ensure!(given.len() == self.sources.len(), "got {} values for {}", given.len(), self.sources.len());
        for (at, (given, (_, shape))) in given.iter().zip(self.sources()).enumerate() {
            ensure!(given.fits(rows, shape), "value {at} is not {rows} rows of {shape:?}");
        }
        for (answer, shape) in answers.iter().zip(self.answer_shapes()) {
            let fits = |own: &Answer| own.rows.len() == rows && own.values.fits(rows, shape);
            ensure!(answer.as_ref().is_none_or(fits), "an answer is not {rows} rows of {shape:?}");
        }
        for own in &mut given {
            if let Given::Documents(documents) = own {
                documents.count_long_ones(workers)?;
            }
        }
        let (classes, parts, most_block_rows) = (&self.classes[..], &self.parts, self.most_block_rows);
        let job = Job { given, answers, parts, rows, classes, most_block_rows, clocks };
        self.program(request)?.run(&job, workers, out)
    }

    /// The caller's value, and the position of its column, that a refusal goes back to.
    pub fn column_of(&self, refusal: &Refusal) -> Option<(usize, usize)> {
        let (mut node, mut feature) = refusal.feature?;
        while let Node::Op(op, inputs) = &self.nodes[node] {
            (node, feature) = (*inputs.first()?, op.origin(feature)?);
        }
        let (_, source) = self.sources.iter().find(|(own, _)| *own == node)?;
        let position = match &source.reader {
            Some(reader) if let Some(counter) = &reader.counter => counter.position,
            Some(reader) => reader.features().nth(feature)?.0,
            None => feature,
        };
        Some((source.value, position))
    }
}
