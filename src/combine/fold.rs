//! The loop under the rules that take one member after another.

use crate::float::Float;

/// The range of values that a kernel can take without a second look.
#[derive(Clone, Copy)]
pub struct Screen<T> {
    pub limit: T,
    pub signed: bool,
}

/// Sets `scores[i]` to `start`, stepped through `(members[l][i], weights[l])` in the members' order.
/// Returns whether any value fell outside the screen.
#[inline(always)]
pub fn fold<T: Float, A: Float>(
    members: &[&[T]],
    weights: &[f64],
    screen: Screen<T>,
    scores: &mut [A],
    start: A,
    step: impl Fn(A, T, A) -> A + Copy,
) -> bool {
    let mut suspect = false;
    // Four streams at a time keep the memory bus busy and the scores in registers.
    for (index, (members, weights)) in members.chunks(4).zip(weights.chunks(4)).enumerate() {
        let start = (index == 0).then_some(start);
        suspect |= match members.len() {
            1 => group::<T, A, 1>(members, weights, screen, scores, start, step),
            2 => group::<T, A, 2>(members, weights, screen, scores, start, step),
            3 => group::<T, A, 3>(members, weights, screen, scores, start, step),
            _ => group::<T, A, 4>(members, weights, screen, scores, start, step),
        };
    }
    suspect
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn group<T: Float, A: Float, const N: usize>(
    members: &[&[T]],
    weights: &[f64],
    screen: Screen<T>,
    scores: &mut [A],
    start: Option<A>,
    step: impl Fn(A, T, A) -> A,
) -> bool {
    let len = scores.len();
    let (mut streams, mut factors) = ([&members[0][..len]; N], [A::zero(); N]);
    for member in 0..N {
        (streams[member], factors[member]) = (&members[member][..len], A::from_f64(weights[member]));
    }
    let mut word = T::Word::default();
    for at in 0..len {
        let mut score = start.unwrap_or(scores[at]);
        for member in 0..N {
            let value = streams[member][at];
            word = word | value.outside(screen.limit, screen.signed);
            score = step(score, value, factors[member]);
        }
        scores[at] = score;
    }
    T::flagged(word)
}
