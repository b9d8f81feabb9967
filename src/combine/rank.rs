//! The weighted mean of each member's `(rank - 0.5) / N`, where equal values share their mean rank.
//!
//! A value's leading bits and its row are packed into one word, so that a plain sort of words orders the
//! rows. Only values that share those bits are then compared in full.
//!
//! Another thread may be writing the values, so no index and no sort relies on two reads of one being alike.

use ndarray::{ArrayView1, ArrayView2};

use super::weights::Weights;
use crate::buffer::reserved;
use crate::error::{Error, Result, ensure};
use crate::float::{Float, larger, smaller};
use crate::pool::Workers;

/// Twice a rank must fit in 32 bits.
const MAX_ROWS: usize = 1 << 31;
/// Rows in a bucket, on average. Sorting one stays in the first-level cache, and is soon done.
const BUCKET_ROWS: usize = 256;
const MAX_BUCKET_BITS: u32 = 11;
/// The most rows sorted in one go, which cannot be interrupted.
const MAX_SORT: usize = 1 << 22;

/// One member's ranks of one column.
#[derive(Default)]
struct Ranking {
    words: Vec<u64>,
    /// For each row, twice its rank less one; 0 where the member abstains. Before that, its bucket.
    doubled: Vec<u32>,
}

/// Bits that order as the numbers do, with both zeros alike.
#[inline(always)]
fn ordered(x: f64) -> u64 {
    let bits = (x + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

fn filled<T: Clone>(items: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    if items.capacity() < len {
        *items = reserved(len)?;
    }
    items.resize(len, value);
    Ok(())
}

impl Ranking {
    /// Packs the rows that count, in buckets of ascending values. Returns where each bucket starts.
    fn pack<T: Float>(
        &mut self,
        values: ArrayView1<T>,
        counts: impl Fn(usize) -> bool,
    ) -> Result<Vec<usize>> {
        let row_bits = values.len().next_power_of_two().ilog2();
        let rows = || (0..values.len()).filter(|&row| counts(row)).map(|row| (row, values[row].as_f64()));
        let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
        rows().for_each(|(_, x)| (low, high) = (smaller(low, x), larger(high, x)));
        let buckets = 1usize << (values.len() / BUCKET_ROWS).max(1).ilog2().min(MAX_BUCKET_BITS);
        // Halves, so that the range cannot overflow. Rounding keeps the order, and NaN goes to the first.
        let scale = buckets as f64 / (0.5 * high - 0.5 * low);
        let bucket = |x: f64| (((0.5 * x - 0.5 * low) * scale) as usize).min(buckets - 1);
        let mut starts = vec![0; buckets + 1];
        filled(&mut self.doubled, values.len(), 0)?;
        for (row, x) in rows() {
            self.doubled[row] = bucket(x) as u32;
            starts[self.doubled[row] as usize + 1] += 1;
        }
        (1..=buckets).for_each(|at| starts[at] += starts[at - 1]);
        filled(&mut self.words, starts[buckets], 0)?;
        let (mut next, least) = (starts.clone(), ordered(low));
        let spare_bits = ordered(high).wrapping_sub(least).leading_zeros().min(63);
        for (row, x) in rows() {
            let at = &mut next[self.doubled[row] as usize];
            self.words[*at] =
                ordered(x).wrapping_sub(least) << spare_bits >> row_bits << row_bits | row as u64;
            *at += 1;
        }
        Ok(starts)
    }

    /// The words are sorted, but for values that share their leading bits.
    fn rank<T: Float>(&mut self, values: ArrayView1<T>) {
        let row_bits = values.len().next_power_of_two().ilog2();
        let row = |word: u64| (word & ((1 << row_bits) - 1)) as usize;
        let bits = |word: u64| ordered(values[row(word)].as_f64());
        if self.words.len() < values.len() {
            self.doubled.fill(0);
        }
        let mut below = 0;
        for close in self.words.chunk_by_mut(|a, b| (a ^ b) >> row_bits == 0) {
            if let [word] = close {
                self.doubled[row(*word)] = 2 * below + 1;
                below += 1;
                continue;
            }
            // They differ by less than `1 << row_bits`, so the differences fit where the shared bits were.
            let base = bits(close[0]).wrapping_sub(1 << row_bits);
            close
                .iter_mut()
                .for_each(|word| *word = bits(*word).wrapping_sub(base) << row_bits | row(*word) as u64);
            close.sort_unstable();
            for equal in close.chunk_by(|a, b| (a ^ b) >> row_bits == 0) {
                equal.iter().for_each(|&word| self.doubled[row(word)] = 2 * below + equal.len() as u32);
                below += equal.len() as u32;
            }
        }
    }
}

/// Sorts every piece. A long one is first split about its middle, so that no step takes long.
fn sort(mut pieces: Vec<&mut [u64]>, workers: Workers) -> Result<()> {
    while pieces.iter().any(|piece| piece.len() > MAX_SORT) {
        workers.run(pieces.iter_mut(), |(): &mut (), piece| {
            if piece.len() > MAX_SORT {
                piece.select_nth_unstable(piece.len() / 2);
            }
            Ok(())
        })?;
        for piece in std::mem::take(&mut pieces) {
            let (low, high) = piece.split_at_mut(if piece.len() > MAX_SORT { piece.len() / 2 } else { 0 });
            pieces.extend([low, high].into_iter().filter(|half| !half.is_empty()));
        }
    }
    let short = pieces.iter().all(|piece| piece.len() < MAX_SORT / 16);
    workers.run(pieces.chunks_mut(if short { 16 } else { 1 }), |(): &mut (), pieces| {
        pieces.iter_mut().for_each(|piece| piece.sort_unstable());
        Ok(())
    })
}

/// Which rows the member answers, if not all. Refuses infinity, and NaN unless members may abstain.
fn answered<T: Float>(member: usize, table: &ArrayView2<T>, omit: bool) -> Result<Option<Vec<bool>>> {
    if table.fold(true, |all, x| all & x.is_finite()) {
        return Ok(None);
    }
    let mut rows = reserved(table.nrows())?;
    for (row, values) in table.rows().into_iter().enumerate() {
        let has_nan = values.iter().any(|x| x.is_nan());
        match (has_nan, values.iter().any(|x| x.is_infinite())) {
            (true, _) if !omit => return Err(Error::Output { member, row, what: "NaN" }),
            (false, true) => return Err(Error::Output { member, row, what: "infinity" }),
            _ => rows.push(!has_nan),
        }
    }
    Ok(Some(rows))
}

/// `members` are those that count. Each column is ranked on its own.
pub fn combine<T: Float>(
    members: &[ArrayView2<T>],
    weights: &Weights,
    omit: bool,
    workers: Workers,
    out: &mut [T],
) -> Result<()> {
    let (rows, width) = members[0].dim();
    ensure!(rows < MAX_ROWS, "{rows} rows are more than the limit of {MAX_ROWS} for ranks");
    let mut present: Vec<Option<Vec<bool>>> = vec![None; members.len()];
    workers.run(present.iter_mut().enumerate(), |(): &mut (), (at, present)| {
        answered(weights.kept()[at], &members[at], omit).map(|rows| *present = rows)
    })?;
    let (mut sums, everyone) = (Vec::new(), present.iter().all(Option::is_none));
    let mut rankings: Vec<Ranking> = Vec::new();
    rankings.resize_with(workers.threads.max((1 << 18) / rows).min(members.len()), Ranking::default);
    for column in 0..width {
        filled(&mut sums, rows, 0.0)?;
        sums.fill(0.0);
        // A few members are ranked at once, and added up in their order, so threads change no bit.
        for first in (0..members.len()).step_by(rankings.len()) {
            let count = rankings.len().min(members.len() - first);
            let wave = &mut rankings[..count];
            let mut starts = vec![Vec::new(); wave.len()];
            workers.run(
                wave.iter_mut().zip(&mut starts).enumerate(),
                |(): &mut (), (at, (ranking, starts))| {
                    let values = members[first + at].column(column);
                    *starts = match &present[first + at] {
                        Some(present) => ranking.pack(values, |row| present[row])?,
                        None => ranking.pack(values, |_| true)?,
                    };
                    Ok(())
                },
            )?;
            let mut pieces = Vec::new();
            for (ranking, starts) in wave.iter_mut().zip(&starts) {
                let mut rest = &mut ranking.words[..];
                pieces.extend(starts.windows(2).filter_map(|ends| rest.split_off_mut(..ends[1] - ends[0])));
            }
            sort(pieces, workers)?;
            workers.run(wave.iter_mut().enumerate(), |(): &mut (), (at, ranking)| {
                ranking.rank(members[first + at].column(column));
                Ok(())
            })?;
            for (ranking, &weight) in wave.iter().zip(&weights.scaled()[first..]) {
                // In units of half a rank among all the rows, whose sums are exact under whole weights.
                let unit = weight * (rows as f64 / ranking.words.len().max(1) as f64);
                sums.iter_mut()
                    .zip(&ranking.doubled)
                    .for_each(|(sum, &doubled)| *sum += unit * f64::from(doubled));
            }
        }
        for (row, (out, sum)) in out[column..].iter_mut().step_by(width).zip(&sums).enumerate() {
            let counted =
                |(present, _): &(&Option<Vec<bool>>, &f64)| present.as_ref().is_none_or(|rows| rows[row]);
            let total = match everyone {
                true => weights.total(),
                false => present.iter().zip(weights.scaled()).filter(counted).map(|(_, weight)| weight).sum(),
            };
            *out = T::from_f64(sum / (total * (2 * rows) as f64));
        }
    }
    Ok(())
}
