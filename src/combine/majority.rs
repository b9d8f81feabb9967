//! Weighted votes for classes.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::rows;
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, any_outside};
use crate::simd::with_small_width;

/// Counts each member's vote for its first largest class. Returns whether any value is suspect.
#[simd]
pub fn scores<S: Simd, T: Float, A: Float>(
    simd: S,
    members: &[&[T]],
    weights: &Weights,
    width: usize,
    spare: &mut Buffer,
    scores: &mut [A],
) -> Result<bool> {
    let votes = spare.take(scores.len() / width)?;
    let mut suspect = false;
    scores.fill(A::zero());
    for (member, &weight) in members.iter().zip(weights.scaled()) {
        // In this order, the slower pass is the one that waits for memory.
        rows::first_largest(simd, member, width, votes);
        suspect |= any_outside(member, T::max_value(), false);
        tally(simd, votes, A::narrow(weight), width, scores);
    }
    Ok(suspect)
}

/// Adds one member's votes. A vote outside the classes counts for none.
#[simd]
pub fn tally<S: Simd, A: Float>(_: S, votes: &[u32], weight: A, width: usize, scores: &mut [A]) {
    with_small_width!(width, WIDTH => {
        for (row, &vote) in scores.as_chunks_mut::<WIDTH>().0.iter_mut().zip(votes) {
            for (class, score) in row.iter_mut().enumerate() {
                *score += if vote == class as u32 { weight } else { A::zero() };
            }
        }
    }, _ => {
        for (row, &vote) in scores.chunks_exact_mut(width).zip(votes) {
            if let Some(score) = row.get_mut(vote as usize) {
                *score += weight;
            }
        }
    })
}

/// Raises a score that only rounding keeps from the lead, so that the members' order cannot pick the winner.
#[simd]
pub fn level_ties<S: Simd>(
    simd: S,
    weights: &Weights,
    width: usize,
    spare: &mut Buffer,
    scores: &mut [f64],
) -> Result<()> {
    if !weights.whole() {
        let tops = spare.take(scores.len() + rows::PADDING)?;
        rows::maxima(simd, scores, width, tops);
        let slack = Weights::slack(weights.total());
        for (score, &top) in scores.iter_mut().zip(&*tops) {
            *score = if *score > 0.0 && *score >= top - slack { top } else { *score };
        }
    }
    Ok(())
}
