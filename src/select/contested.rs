//! Accuracy, on only the rows whose label one more member can change.
//!
//! The lead of a row's top class grows with each round, so after a few rounds most rows are settled.

use super::Candidates;
use super::losses::{Loss, total_losses};
use crate::buffer::reserved;
use crate::error::Result;
use crate::float::larger;
use crate::pool::Workers;

/// `total_losses` under `Loss::ZeroOne`, for members that have no value above `reach`.
pub fn total_mistakes(
    mut candidates: Candidates,
    truth: &[f64],
    weights: Option<&[f64]>,
    reach: f64,
    workers: Workers,
) -> Result<Vec<f64>> {
    let &Candidates { members, rows, width, .. } = &candidates;
    candidates.check_classes(truth)?;
    candidates.check_weights(weights)?;
    // The margin covers the rounding of a sum.
    let reach = reach * (1.0 + 1e-6);
    let (mut open, mut lost) = (reserved(rows)?, 0.0);
    for (at, row) in candidates.sum.unwrap_or_default().chunks_exact(width).enumerate() {
        let class = truth[at] as usize;
        let other = |(column, &value): (usize, &f64)| if column == class { 0.0 } else { value };
        let lead = row[class] - row.iter().enumerate().map(other).fold(0.0, larger);
        if lead < -reach {
            lost += weights.map_or(1.0, |weights| weights[at]);
        } else if lead <= reach {
            open.push(at);
        }
    }
    // A row that is picked out costs about twice one that is read in order.
    if candidates.sum.is_none() || open.len() > rows / 2 {
        return total_losses(&candidates, Loss::ZeroOne, truth, width, weights, workers);
    }
    if open.is_empty() {
        return Ok(vec![lost; members]);
    }
    let picked = |values: &[f64]| {
        let mut picked = reserved(open.len())?;
        picked.extend(open.iter().map(|&at| values[at]));
        Ok(picked)
    };
    let (truth, weights) = (picked(truth)?, weights.map(picked).transpose()?);
    (candidates.rows, candidates.only) = (open.len(), Some(open));
    let totals = total_losses(&candidates, Loss::ZeroOne, &truth, width, weights.as_deref(), workers)?;
    Ok(totals.into_iter().map(|total| total + lost).collect())
}
