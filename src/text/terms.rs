//! A vocabulary of words or n-grams, and the counts of one document's.

use rustc_hash::FxHashMap;

use crate::buffer::Buffer;
use crate::error::Result;
use crate::simd::prefetch;

/// The bytes of a key. A shorter term is its own key, with one more than its length in the last byte.
pub const KEY: usize = 16;
/// So many terms are fetched from memory at a time.
const AHEAD: usize = 64;
/// A term that finds so many slots taken goes among the long ones, so that no vocabulary is slow.
const MOST_TRIES: usize = 32;

/// An empty one has the key 0.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Slot {
    key: u128,
    term: u32,
}

/// A large vocabulary is not in cache. The standard map cannot say where a key will lie, and this table can.
pub struct Terms {
    slots: Vec<Slot>,
    shift: u32,
    long: FxHashMap<Box<[u8]>, u32>,
    longest: usize,
}

/// That of the first `len` bytes of `text`. Reading past them saves a copy.
#[inline(always)]
fn key(text: &[u8], len: usize) -> u128 {
    // For each length: the bits that are kept, and the last byte.
    const MASKS: [(u128, u128); KEY] = {
        let (mut masks, mut len) = ([(0, 0); KEY], 0);
        while len < KEY {
            masks[len] = ((1 << (8 * len)) - 1, (len as u128 + 1) << 120);
            len += 1;
        }
        masks
    };
    let bytes = text.first_chunk().copied().unwrap_or_else(|| padded(&text[..len]));
    u128::from_le_bytes(bytes) & MASKS[len].0 | MASKS[len].1
}

#[cold]
fn padded(text: &[u8]) -> [u8; KEY] {
    std::array::from_fn(|at| text.get(at).copied().unwrap_or(0))
}

impl Terms {
    /// Each term's number is its position.
    pub fn new(listed: Vec<Box<[u8]>>) -> Self {
        let size =
            (2 * listed.len() + 2).next_power_of_two().max(4 * listed.len().min(1 << 12).next_power_of_two());
        let mut terms = Self {
            slots: vec![Slot::default(); size + MOST_TRIES],
            shift: 64 - size.ilog2(),
            long: FxHashMap::default(),
            longest: listed.iter().map(|own| own.len()).max().unwrap_or(0),
        };
        for (text, term) in listed.into_iter().zip(0..) {
            let key = (text.len() < KEY).then(|| key(&text, text.len()));
            let free =
                key.and_then(|key| (terms.home(key)..).take(MOST_TRIES).find(|&at| terms.slots[at].key == 0));
            match key.zip(free) {
                Some((key, at)) => terms.slots[at] = Slot { key, term },
                None => drop(terms.long.insert(text, term)),
            }
        }
        terms
    }

    /// The first slot that a key may be in.
    #[inline(always)]
    fn home(&self, key: u128) -> usize {
        let mixed = (key as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29) ^ (key >> 64) as u64;
        (mixed.wrapping_mul(0xD6E8_FEB8_6659_FD93) >> self.shift) as usize
    }

    #[inline(always)]
    fn find_short(&self, key: u128, home: usize) -> Option<u32> {
        for &Slot { key: own, term } in &self.slots[home..][..MOST_TRIES] {
            if own == key || own == 0 {
                return (own == key).then_some(term);
            }
        }
        self.find_long(&key.to_le_bytes()[..(key >> 120) as usize - 1])
    }

    #[inline(never)]
    fn find_long(&self, text: &[u8]) -> Option<u32> {
        (text.len() <= self.longest).then(|| self.long.get(text).copied()).flatten()
    }

    #[inline(always)]
    pub fn contains(&self, text: &[u8], start: usize, end: usize) -> bool {
        if end - start >= KEY {
            return self.find_long(&text[start..end]).is_some();
        }
        let key = key(&text[start..], end - start);
        self.find_short(key, self.home(key)).is_some()
    }
}

/// Adds terms to a tally, a little later than they come: by then their slots have been fetched.
pub struct Lookups<'a, 't> {
    terms: &'a Terms,
    tally: &'a mut Tally<'t>,
    waiting: [(u128, usize); AHEAD],
    count: usize,
}

impl<'a, 't> Lookups<'a, 't> {
    pub fn new(terms: &'a Terms, tally: &'a mut Tally<'t>) -> Self {
        Self { terms, tally, waiting: [(0, 0); AHEAD], count: 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, text: &[u8], start: usize, end: usize) {
        if end - start >= KEY {
            return self.terms.find_long(&text[start..end]).into_iter().for_each(|term| self.tally.add(term));
        }
        let key = key(&text[start..], end - start);
        let home = self.terms.home(key);
        prefetch(self.terms.slots.as_ptr().wrapping_add(home));
        (self.waiting[self.count % AHEAD], self.count) = ((key, home), self.count + 1);
        if self.count == AHEAD {
            self.finish();
        }
    }

    #[inline(never)]
    pub fn finish(&mut self) {
        for &(key, home) in &self.waiting[..std::mem::take(&mut self.count)] {
            if let Some(term) = self.terms.find_short(key, home) {
                self.tally.add(term);
            }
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
    fn add(&mut self, term: u32) {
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
