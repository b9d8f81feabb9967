//! The plan of early exit: cheap members first, and a stop wherever the later ones could be outvoted.

use super::values::Shape;
use super::{Node, Request, Stage};
use crate::engine::vote::Vote;

/// Each node's stage, and the stages with their members. A node's stage is never before its inputs'.
pub fn plan(
    nodes: &[Node],
    shapes: &[Shape],
    costs: &[f64],
    voters: &[usize],
    vote: &Vote,
    request: Request,
) -> (Vec<usize>, Vec<Stage>) {
    let mut stages = vec![Stage::default()];
    if request != Request::Labels {
        return (vec![0; nodes.len()], stages);
    }
    // What the caller gives is loaded for all rows, so only ops can be spared.
    let mut totals: Vec<f64> = Vec::with_capacity(nodes.len());
    for (node, cost) in nodes.iter().zip(costs) {
        let own = if let Node::Op(..) = node { *cost } else { 0.0 };
        totals.push(own + node.inputs().iter().map(|&input| totals[input]).sum::<f64>());
    }
    let (members, probabilities) = voters.split_at(vote.members());
    let mut order: Vec<(usize, usize)> = members.iter().copied().enumerate().collect();
    order.sort_by(|a, b| totals[a.1].total_cmp(&totals[b.1]));

    // A stop tallies the members so far, and moves the open rows of every value.
    let tables = shapes.iter().filter(|shape| matches!(shape, Shape::Features(_)));
    let stop = 20.0 + tables.map(|shape| shape.row_bytes() as f64 / 8.0).sum::<f64>() + vote.cost();
    let mut stage_of = vec![usize::MAX; nodes.len()];
    let (mut heard, mut since, mut ahead) =
        (0.0, f64::INFINITY, order.iter().map(|own| totals[own.1]).sum::<f64>());
    for (member, node) in order {
        if vote.can_settle(heard) && ahead > 4.0 * stop && since > stop {
            stages.push(Stage::default());
            since = 0.0;
        }
        let last = stages.len() - 1;
        stages[last].members.push(member);
        stage_of[node] = stage_of[node].min(last);
        (heard, since, ahead) = (heard + vote.weight(member), since + totals[node], ahead - totals[node]);
    }
    if probabilities.iter().any(|&node| totals[node] > 0.0) {
        stages.push(Stage::default());
    }
    for (at, node) in nodes.iter().enumerate().rev() {
        let everyone = matches!(node, Node::Given(_)) || shapes[at] == Shape::Nothing;
        stage_of[at] = if everyone { 0 } else { stage_of[at].min(stages.len() - 1) };
        node.inputs().iter().for_each(|&input| stage_of[input] = stage_of[input].min(stage_of[at]));
    }
    (stage_of, stages)
}
