//! A validated graph of nodes under one vote, with the order in which they run and the memory that each gets.

pub mod array;
pub mod column;
pub mod doubt;
pub mod sparse;
mod stages;
pub mod table;
pub mod tiles;
pub mod values;
pub mod vocabulary;

use std::sync::Arc;

use self::tiles::Selection;
use self::values::{Holds, Shape};
use crate::engine::vote::Vote;
use crate::error::{Error, MAX_CLASSES, Result, ensure};
use crate::ops::{MAX_DENSE_FEATURES, MAX_FEATURES, Op};

/// Features from which it can pay to convert only some.
const WIDE: usize = 128;

#[derive(Clone)]
pub enum Node {
    /// The next of the values that the caller gives to each run.
    Given(Shape),
    /// An op, and the earlier nodes that it reads.
    Op(Arc<dyn Op>, Vec<usize>),
}

impl Node {
    pub fn given(holds: Holds, width: usize) -> Result<Self> {
        Ok(Self::Given(match (holds, width) {
            (Holds::Features, 1..=MAX_DENSE_FEATURES) => Shape::Features(width),
            (Holds::Sparse, 1..=MAX_FEATURES) => Shape::Sparse(width),
            (Holds::Numbers, 1..=MAX_CLASSES) => Shape::Numbers(width),
            (Holds::Labels, 1..=MAX_CLASSES) => Shape::Labels(width),
            _ => return Err(Error::Invalid(format!("a value cannot have {width} columns"))),
        }))
    }

    pub fn inputs(&self) -> &[usize] {
        if let Self::Op(_, inputs) = self { inputs } else { &[] }
    }
}

/// What a run writes to its one or two outputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    /// The combined probabilities or values.
    Combined,
    /// The labels. Members are spared the rows that they cannot change.
    Labels,
    /// The combined probabilities, and the labels.
    Both,
    /// The combined values, and the members' standard deviation.
    Spread,
    /// The members' values side by side, and likewise any probabilities that are given beside labels.
    Members,
}

impl Request {
    pub const COUNT: usize = Self::Members as usize + 1;

    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "combined" => Self::Combined,
            "labels" => Self::Labels,
            "both" => Self::Both,
            "spread" => Self::Spread,
            "members" => Self::Members,
            _ => return Err(Error::Invalid(format!("unknown request '{name}'"))),
        })
    }
}

pub enum Work {
    /// Reads the caller's value at this position, or of a wide table perhaps only some features.
    Load(usize, Option<Arc<Selection>>),
    /// Runs an op on the values in these slots.
    Run(Arc<dyn Op>, Vec<usize>),
}

/// One node, ready to run.
pub struct Step {
    pub node: usize,
    pub shape: Shape,
    pub slot: usize,
    pub work: Work,
}

/// Steps that run on the same rows. After all but a last stage, the rows whose label is certain are dropped.
#[derive(Default)]
pub struct Stage {
    pub steps: Vec<Step>,
    /// The members whose values it completes.
    pub members: Vec<usize>,
    /// The slots that are still needed after it.
    pub kept: Vec<usize>,
}

pub struct Program {
    pub vote: Arc<Vote>,
    pub request: Request,
    pub stages: Vec<Stage>,
    /// The nodes that the vote reads, and their slots.
    pub voters: (Vec<usize>, Vec<usize>),
    /// What each node reads.
    pub inputs: Vec<Vec<usize>>,
    pub slots: usize,
    /// For one row: roughly its cycles, and the bytes of its values.
    pub cost: f64,
    pub row_bytes: usize,
    pub wanted_rows: usize,
}

impl Program {
    /// `voters` has each member's node, then the node of each one's probabilities where the request needs both.
    pub fn new(nodes: &[Node], voters: Vec<usize>, vote: Arc<Vote>, request: Request) -> Result<Self> {
        let shapes = shapes(nodes)?;
        ensure!(voters.iter().all(|&node| node < nodes.len()), "a member that is no node");
        vote.check_request(&voters.iter().map(|&node| shapes[node]).collect::<Vec<_>>(), request)?;

        let nodes = &with_quicker_ops(nodes, &voters);
        let costs: Vec<f64> = nodes.iter().zip(&shapes).map(|(node, shape)| cost(node, *shape)).collect();
        let (stage_of, mut stages) = stages::plan(nodes, &shapes, &costs, &voters, &vote, request);
        let mut order: Vec<usize> = (0..nodes.len()).collect();
        order.sort_by_key(|&node| stage_of[node]);
        let (slot_of, last_read, slot_bytes) = assign_slots(nodes, &shapes, &order, &voters);

        let given: Vec<usize> =
            (0..nodes.len()).filter(|&node| matches!(nodes[node], Node::Given(_))).collect();
        let mut selections = selections(nodes, &shapes);
        for (turn, &node) in order.iter().enumerate() {
            let work = match &nodes[node] {
                Node::Given(_) => {
                    Work::Load(given.partition_point(|&other| other < node), selections[node].take())
                }
                Node::Op(op, inputs) => {
                    Work::Run(op.clone(), inputs.iter().map(|&input| slot_of[input]).collect())
                }
            };
            let stage = stage_of[node];
            stages[stage].steps.push(Step { node, shape: shapes[node], slot: slot_of[node], work });
            let last_stage =
                order.get(last_read[node].max(turn)).map_or(stages.len() - 1, |&last| stage_of[last]);
            stages[stage..last_stage].iter_mut().for_each(|stage| stage.kept.push(slot_of[node]));
        }
        let ops = nodes.iter().filter_map(|node| if let Node::Op(op, _) = node { Some(op) } else { None });
        let entries: usize = ops.clone().map(|op| op.entries()).sum();
        let widest = shapes
            .iter()
            .map(|shape| shape.row_bytes())
            .chain(ops.clone().map(|op| op.working_bytes()))
            .max()
            .unwrap_or(0);
        let slots = voters.iter().map(|&node| slot_of[node]).collect();
        Ok(Self {
            request,
            stages,
            voters: (voters, slots),
            inputs: nodes.iter().map(|node| node.inputs().to_vec()).collect(),
            slots: slot_bytes.len(),
            cost: costs.iter().sum::<f64>() + vote.cost(),
            // The ops' own working memory is about as large as the widest value, and a few outputs.
            row_bytes: slot_bytes.iter().sum::<usize>() + widest + 12 * entries + 48 * vote.width(),
            wanted_rows: ops.map(|op| op.wanted_rows()).max().unwrap_or(0),
            vote,
        })
    }
}

/// Each node's. An error unless each reads earlier ones that suit it.
pub fn shapes(nodes: &[Node]) -> Result<Vec<Shape>> {
    let mut shapes: Vec<Shape> = Vec::with_capacity(nodes.len());
    for node in nodes {
        let inputs: Option<Vec<Shape>> =
            node.inputs().iter().map(|&input| shapes.get(input).copied()).collect();
        let inputs = inputs.ok_or_else(|| Error::Invalid("a node reads one that is not before it".into()))?;
        shapes.push(match node {
            Node::Given(shape) => *shape,
            Node::Op(op, _) => op.shape(&inputs)?,
        });
    }
    Ok(shapes)
}

/// The nodes, with `Op::for_a_label` wherever that is all that a value is for.
fn with_quicker_ops(nodes: &[Node], voters: &[usize]) -> Vec<Node> {
    let mut exact = vec![false; nodes.len()];
    voters.iter().for_each(|&node| exact[node] = true);
    for node in nodes {
        if matches!(node, Node::Op(op, _) if !op.reads_only_the_lead()) {
            node.inputs().iter().for_each(|&input| exact[input] = true);
        }
    }
    let quicker = |(node, exact): (&Node, bool)| match node {
        Node::Op(op, inputs) if !exact => {
            Node::Op(op.clone().for_a_label().unwrap_or(op.clone()), inputs.clone())
        }
        _ => node.clone(),
    };
    nodes.iter().zip(exact).map(quicker).collect()
}

fn cost(node: &Node, shape: Shape) -> f64 {
    match (node, shape) {
        (Node::Op(op, _), _) => op.cost(),
        (_, Shape::Sparse(_)) => 100.0,
        _ => shape.row_bytes() as f64 / 8.0,
    }
}

/// Each node's slot, the last turn in `order` that reads each node, and each slot's bytes for a row.
fn assign_slots(
    nodes: &[Node],
    shapes: &[Shape],
    order: &[usize],
    voters: &[usize],
) -> (Vec<usize>, Vec<usize>, Vec<usize>) {
    let mut last_read = vec![0; nodes.len()];
    for (turn, &node) in order.iter().enumerate() {
        nodes[node].inputs().iter().chain([&node]).for_each(|&read| last_read[read] = turn);
    }
    voters.iter().for_each(|&node| last_read[node] = usize::MAX);
    let (mut slot_of, mut bytes, mut freed) = (vec![0; nodes.len()], Vec::new(), vec![false; nodes.len()]);
    // Tables and outputs differ much in size, so a slot holds only one sort.
    let (mut free, sort) =
        ([Vec::new(), Vec::new()], |node: usize| usize::from(matches!(shapes[node], Shape::Features(_))));
    for (turn, &node) in order.iter().enumerate() {
        slot_of[node] = free[sort(node)].pop().unwrap_or_else(|| {
            bytes.push(0);
            bytes.len() - 1
        });
        bytes[slot_of[node]] = shapes[node].row_bytes().max(bytes[slot_of[node]]);
        for &read in nodes[node].inputs().iter().chain([&node]) {
            if last_read[read] == turn && !std::mem::replace(&mut freed[read], true) {
                free[sort(read)].push(slot_of[read]);
            }
        }
    }
    (slot_of, last_read, bytes)
}

/// For each wide table, the features to convert if its readers use few of them.
fn selections(nodes: &[Node], shapes: &[Shape]) -> Vec<Option<Arc<Selection>>> {
    let wide = |shape: &Shape| matches!(shape, Shape::Features(WIDE..)).then(Vec::new);
    let mut used: Vec<Option<Vec<usize>>> = shapes.iter().map(wide).collect();
    for node in nodes {
        let Node::Op(op, inputs) = node else { continue };
        for &input in inputs {
            used[input] = used[input].take().and_then(|mut all| {
                all.extend(op.used_features()?);
                Some(all)
            });
        }
    }
    let selection = |(used, shape): (Option<Vec<usize>>, &Shape)| {
        Selection::new(used?.into_iter(), shape.row_bytes() / 8).map(Arc::new)
    };
    used.into_iter().zip(shapes).map(selection).collect()
}
