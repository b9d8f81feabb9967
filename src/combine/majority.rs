//! Weighted votes for classes.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::rows;
use super::weights::Weights;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::float::{Float, any_outside};
use crate::simd::{prefetch, with_small_width};

const PIECE_BYTES: usize = 2048;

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
    let rows = (PIECE_BYTES / size_of::<T>() / width).max(1);
    let rows = if rows > 8 { rows.next_multiple_of(32) } else { rows };
    let votes: &mut [u32] = spare.take(rows)?;
    let mut suspect = false;
    scores.fill(A::zero());
    for (member, &weight) in members.iter().zip(weights.scaled()) {
        for (scores, start) in scores.chunks_mut(rows * width).zip((0..).step_by(rows * width)) {
            let (piece, votes) = (&member[start..start + scores.len()], &mut votes[..scores.len() / width]);
            // There is enough work in a piece to hide the wait for a later one.
            for line in 0..size_of_val(piece).min(2 * PIECE_BYTES) / 64 {
                prefetch(
                    piece.as_ptr().wrapping_byte_add(size_of_val(piece).max(2 * PIECE_BYTES) + 64 * line),
                );
            }
            rows::first_largest(simd, &member[start..], width, votes);
            suspect |= any_outside(piece, T::max_value(), false);
            tally(simd, votes, A::from_f64(weight), width, scores);
        }
    }
    Ok(suspect)
}

/// Adds one member's votes. A vote outside the classes counts for none.
#[simd]
pub fn tally<S: Simd, A: Float>(_: S, votes: &[u32], weight: A, width: usize, scores: &mut [A]) {
    with_small_width!(up to 4: width, WIDTH => {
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
