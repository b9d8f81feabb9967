//! A vocabulary of words or n-grams, and the counts of one document's.

use rustc_hash::FxHashMap;

use crate::buffer::Buffer;
use crate::error::Result;

/// The bytes of a key. A shorter term is its own key, with its length in the last byte.
pub const KEY: usize = 16;

pub struct Terms {
    short: FxHashMap<(u64, u64), u32>,
    long: FxHashMap<Box<[u8]>, u32>,
    longest: usize,
}

/// That of the first `len` bytes of `text`. Reading past them saves a copy.
#[inline(always)]
fn key(text: &[u8], len: usize) -> (u64, u64) {
    let bytes = text.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; KEY];
        padded[..len].copy_from_slice(&text[..len]);
        padded
    });
    let key = u128::from_le_bytes(bytes) & ((1 << (8 * len)) - 1) | (len as u128) << 120;
    (key as u64, (key >> 64) as u64)
}

impl Terms {
    /// Each term's number is its position.
    pub fn new(terms: Vec<Box<[u8]>>) -> Self {
        let count = terms.iter().filter(|own| own.len() < KEY).count();
        let mut short = FxHashMap::with_capacity_and_hasher(count, Default::default());
        let (mut long, longest) =
            (FxHashMap::default(), terms.iter().map(|own| own.len()).max().unwrap_or(0));
        for (term, number) in terms.into_iter().zip(0..) {
            if term.len() < KEY {
                short.insert(key(&term, term.len()), number)
            } else {
                long.insert(term, number)
            };
        }
        Self { short, long, longest }
    }

    #[inline(always)]
    pub fn find(&self, text: &[u8], start: usize, end: usize) -> Option<u32> {
        match end - start {
            len @ ..KEY => self.short.get(&key(&text[start..], len)).copied(),
            len if len > self.longest => None,
            _ => self.long.get(&text[start..end]).copied(),
        }
    }
}

/// Bits say which terms have been seen, so the counts are never cleared, and come out in order with no sort.
pub struct Tally<'a> {
    counts: &'a mut [u32],
    seen: &'a mut [u64],
    /// A bit for each word of `seen` that is not zero.
    groups: &'a mut [u64],
}

impl<'a> Tally<'a> {
    pub fn new(terms: usize, counts: &'a mut Buffer, bits: &'a mut Buffer) -> Result<Self> {
        let words = terms.div_ceil(64);
        let bits = bits.take(words + words.div_ceil(64))?;
        bits.fill(0);
        let (seen, groups) = bits.split_at_mut(words);
        Ok(Self { counts: counts.take(terms)?, seen, groups })
    }

    #[inline(always)]
    pub fn add(&mut self, term: u32) {
        let (term, word) = (term as usize, term as usize / 64);
        let kept = (self.seen[word] >> (term % 64) & 1) as u32;
        self.counts[term] = (self.counts[term] * kept).saturating_add(1);
        self.seen[word] |= 1 << (term % 64);
        self.groups[word / 64] |= 1 << (word % 64);
    }

    /// Moves each term and its count to `out`, in ascending order.
    pub fn drain(&mut self, out: &mut Vec<(u32, u32)>) {
        out.clear();
        for (group, bits) in self.groups.iter_mut().enumerate() {
            for word in ones(std::mem::take(bits)).map(|bit| 64 * group + bit) {
                for term in ones(std::mem::take(&mut self.seen[word])).map(|bit| 64 * word + bit) {
                    out.push((term as u32, self.counts[term]));
                }
            }
        }
    }
}

/// The positions of the bits that are set, from the lowest.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
