//! Batcher's odd-even merge sort, as pairs to put in order.

use std::ops::RangeInclusive;

use fearless_simd::prelude::*;
use seq_macro::seq;

/// Members that are sorted in registers, before any merging in memory.
pub const GROUP: usize = 16;

pub type Pair = (u16, u16);

/// Writes the pairs that merge sorted runs of `run` into one of `len`, as far as `pairs` has room, and counts them.
const fn write_pairs(len: usize, mut run: usize, pairs: &mut [Pair]) -> usize {
    let mut count = 0;
    while run < len {
        let mut gap = run;
        while gap > 0 {
            let mut low = gap % run;
            while low + gap < len {
                if ((low - gap % run) / gap).is_multiple_of(2) && low ^ (low + gap) < 2 * run {
                    if count < pairs.len() {
                        pairs[count] = (low as u16, (low + gap) as u16);
                    }
                    count += 1;
                }
                low += 1;
            }
            gap /= 2;
        }
        run *= 2;
    }
    count
}

/// The pairs that finish sorting `len` items whose groups are sorted: of those, only the ones that the `wanted` places depend on.
pub fn merges(len: usize, wanted: RangeInclusive<usize>) -> Vec<Pair> {
    let mut pairs = vec![(0, 0); write_pairs(len, GROUP, &mut [])];
    write_pairs(len, GROUP, &mut pairs);
    if !pairs.is_empty() {
        let mut needed = vec![false; len];
        needed[wanted].fill(true);
        pairs.reverse();
        pairs.retain(|&(low, high)| {
            let keep = needed[low as usize] || needed[high as usize];
            (needed[low as usize], needed[high as usize]) = (keep, keep);
            keep
        });
        pairs.reverse();
    }
    pairs
}

struct Group<const N: usize>;

impl<const N: usize> Group<N> {
    const PAIRS: ([Pair; 63], usize) = {
        let mut pairs = [(0, 0); 63];
        let count = write_pairs(N, 1, &mut pairs);
        (pairs, count)
    };
}

/// Sorts up to `GROUP` items with straight-line code.
#[inline(always)]
pub fn sort_group<S: Simd, V: SimdFloat<S>, const N: usize>(items: &mut [V; N]) {
    seq!(STEP in 0..63 {
        if const { Group::<N>::PAIRS.1 > STEP } {
            let (low, high) = const { Group::<N>::PAIRS.0[STEP] };
            let (a, b) = (items[low as usize], items[high as usize]);
            (items[low as usize], items[high as usize]) = (a.min(b), a.max(b));
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_finish_the_sort_at_every_length() {
        let mut rng = fastrand::Rng::with_seed(0);
        for len in (1..70).chain([101, 257, 2048]) {
            let (full, middle) = (merges(len, 0..=len - 1), merges(len, (len - 1) / 2..=len / 2));
            for _ in 0..20 {
                let mut values: Vec<u16> = (0..len).map(|_| rng.u16(..)).collect();
                values.chunks_mut(GROUP).for_each(<[u16]>::sort_unstable);
                let apply = |pairs: &[Pair]| {
                    let mut values = values.clone();
                    for &(low, high) in pairs {
                        if values[low as usize] > values[high as usize] {
                            values.swap(low as usize, high as usize);
                        }
                    }
                    values
                };
                let mut sorted = values.clone();
                sorted.sort_unstable();
                assert_eq!(apply(&full), sorted);
                assert_eq!(apply(&middle)[(len - 1) / 2..=len / 2], sorted[(len - 1) / 2..=len / 2]);
            }
        }
    }
}
