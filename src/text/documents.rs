//! A column of documents, which is counted a block at a time into sparse rows.

use rustc_hash::FxHashMap;

use super::terms::Tally;
use super::{Counter, Scratch};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::pool::Workers;
use crate::program::doubt::REFUSAL;
use crate::program::sparse::SparseBlock;

const LOOKUP_CYCLES: f64 = 50.0;

/// Each row's bytes, unless it holds something else.
pub trait Column: Send + Sync {
    fn text(&self, row: usize) -> Option<&[u8]>;
}

impl<T: AsRef<[u8]> + Send + Sync> Column for Vec<Option<T>> {
    fn text(&self, row: usize) -> Option<&[u8]> {
        self[row].as_ref().map(T::as_ref)
    }
}

pub struct Documents<'a> {
    column: Box<dyn Column + 'a>,
    pub counter: &'a Counter,
    pub rows: usize,
    bytes: usize,
    /// The terms and counts of the long ones, by row.
    long: FxHashMap<usize, Vec<(u32, u32)>>,
}

/// One thread's working memory.
#[derive(Default)]
pub struct Memory {
    scratch: Scratch,
    counts: Buffer,
    bits: Buffer,
    found: Vec<(u32, u32)>,
}

impl Memory {
    pub fn bytes(&self) -> usize {
        let Scratch { text, marks, joined } = &self.scratch;
        text.capacity() + marks.bytes() + joined.bytes() + self.counts.bytes() + 8 * self.found.capacity()
    }
}

impl<'a> Documents<'a> {
    pub fn new<T: AsRef<[u8]> + Send + Sync + 'a>(texts: Vec<Option<T>>, counter: &'a Counter) -> Self {
        let bytes = texts.iter().flatten().map(|own| own.as_ref().len()).sum();
        Self { rows: texts.len(), column: Box::new(texts), counter, bytes, long: FxHashMap::default() }
    }

    /// Roughly the cycles that counting them all takes.
    pub fn cycles(&self) -> f64 {
        LOOKUP_CYCLES * self.counter.lookups(self.bytes) as f64
    }

    /// Roughly the most entries that all their rows have.
    pub fn entries(&self) -> usize {
        self.counter.lookups(self.bytes).min(self.rows.saturating_mul(self.counter.width))
    }

    fn document(&self, row: usize) -> Option<&str> {
        simdutf8::basic::from_utf8(self.column.text(row)?).ok()
    }

    /// Counts the long ones now, since only the caller's thread hears Ctrl-C.
    pub fn count_long_ones(&mut self, workers: Workers) -> Result<()> {
        for row in 0..if self.counter.is_long(self.bytes) { self.rows } else { 0 } {
            let is_long = self.column.text(row).is_some_and(|own| self.counter.is_long(own.len()));
            if let Some(document) = is_long.then(|| self.document(row)).flatten() {
                let Memory { mut scratch, mut counts, mut bits, mut found } = Memory::default();
                let mut tally = Tally::new(self.counter.width, &mut counts, &mut bits)?;
                self.counter.count(document, &mut scratch, &mut tally, workers.interrupted)?;
                tally.drain(&mut found);
                self.long.insert(row, found);
            }
        }
        Ok(())
    }

    /// Counts as many rows as there are `doubts`, from `start` on. One that is no text is refused.
    pub fn load(
        &self,
        start: usize,
        memory: &mut Memory,
        block: &mut SparseBlock,
        doubts: &mut [u8],
    ) -> Result<()> {
        let Memory { scratch, counts, bits, found } = memory;
        let mut tally = Tally::new(self.counter.width, counts, bits)?;
        let most = if self.counter.binary { 1 } else { u32::MAX };
        block.make_room(doubts.len(), 0)?;
        for (at, doubt) in doubts.iter_mut().enumerate() {
            let counted = match self.long.get(&(start + at)) {
                Some(counted) => counted,
                None => {
                    match self.document(start + at) {
                        Some(document) => self.counter.count(document, scratch, &mut tally, &|| false)?,
                        None => *doubt = REFUSAL,
                    }
                    tally.drain(found);
                    &*found
                }
            };
            block.make_more_room(counted.len())?;
            block.write_row(at, counted.iter().map(|&(term, count)| (term, count.min(most).into())));
        }
        Ok(())
    }
}
