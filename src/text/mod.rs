//! From documents to the counts of their terms, exactly as scikit-learn's `CountVectorizer` gives them.

pub mod documents;
mod letters;
mod pattern;
mod terms;
mod words;

use serde::Deserialize;

use self::letters::{Classes, ClassesSpec, Letters};
use self::terms::{KEY, Lookups, Tally, Terms};
use self::words::Words;
use crate::buffer::Buffer;
use crate::error::{Error, Result, ensure};
use crate::model::tensors::{Tensors, Texts};
use crate::ops::features;

/// The most words or characters in an n-gram.
pub const LONGEST_GRAM: usize = 64;

/// For either kind of characters, class 1 is white space.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
enum AnalyserSpec {
    Word { words: words::Spec, stop_words: Option<Texts> },
    Char,
    CharWb,
}

enum Analyser {
    Word(Words, Option<Terms>),
    Char,
    /// Characters within words, which are padded with spaces.
    CharWb,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// That of the table's column with the documents.
    position: usize,
    letters: letters::Spec,
    classes: ClassesSpec,
    analyser: AnalyserSpec,
    /// The least and the most words or characters in a term.
    sizes: (usize, usize),
    terms: Texts,
    binary: bool,
    /// Whether a document may be bytes, which are then UTF-8.
    reads_bytes: bool,
}

pub struct Counter {
    pub reads_bytes: bool,
    pub position: usize,
    pub width: usize,
    letters: Letters,
    classes: Classes,
    analyser: Analyser,
    sizes: (usize, usize),
    terms: Terms,
    binary: bool,
}

/// One thread's working memory for a document.
#[derive(Default)]
struct Scratch {
    text: String,
    marks: Buffer,
    joined: Buffer,
}

/// Counts the n-grams that end at each word or character of a text, as those come.
struct Grams<'a, 't> {
    sizes: (usize, usize),
    lookups: Lookups<'a, 't>,
    interrupted: &'a dyn Fn() -> bool,
    /// Where the latest ones start, in a ring; how many there have been; and how many since the last `restart`.
    starts: [usize; LONGEST_GRAM],
    total: usize,
    run: usize,
    /// Ctrl-C is looked for when these low bits of `total` wrap round.
    polls: usize,
}

impl Grams<'_, '_> {
    #[inline(always)]
    fn push(&mut self, text: &[u8], start: usize, end: usize) -> Result<()> {
        self.starts[self.total % LONGEST_GRAM] = start;
        self.run += 1;
        for size in self.sizes.0..self.sizes.1.min(self.run) + 1 {
            self.lookups.add(text, self.starts[(self.total + 1 - size) % LONGEST_GRAM], end);
        }
        self.passed(1)
    }

    #[inline(always)]
    fn passed(&mut self, units: usize) -> Result<()> {
        let is_due = (self.total & self.polls) + units > self.polls;
        self.total += units;
        if is_due && (self.interrupted)() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// The characters of `text[..len]`, which continue no earlier ones.
    #[inline(always)]
    fn push_letters(&mut self, text: &[u8], len: usize) -> Result<()> {
        let mut start = 0;
        self.run = 0;
        if len < 1 << 16 && text[..len].is_ascii() {
            // Each byte is a character, and Ctrl-C can wait for so few.
            for size in self.sizes.0..self.sizes.1.min(len) + 1 {
                (0..len + 1 - size).for_each(|start| self.lookups.add(text, start, start + size));
            }
            self.run = len;
            return self.passed(len);
        }
        while start < len {
            let end = start + text[start].leading_ones().max(1) as usize;
            self.push(text, start, end)?;
            start = end;
        }
        Ok(())
    }
}

impl Counter {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let (terms, (least, most)) = (tensors.texts(spec.terms)?, spec.sizes);
        ensure!(1 <= least && least <= most && most <= LONGEST_GRAM, "n-grams of {least} to {most}");
        Ok(Self {
            position: spec.position,
            width: features(terms.len())?,
            letters: Letters::new(&spec.letters, tensors)?,
            classes: Classes::new(&spec.classes, tensors)?,
            analyser: match spec.analyser {
                AnalyserSpec::Word { words, stop_words } => {
                    let stop_words = stop_words.map(|own| tensors.texts(own)).transpose()?;
                    Analyser::Word(Words::new(words)?, stop_words.map(Terms::new))
                }
                AnalyserSpec::Char => Analyser::Char,
                AnalyserSpec::CharWb => Analyser::CharWb,
            },
            sizes: spec.sizes,
            terms: Terms::new(terms),
            binary: spec.binary,
            reads_bytes: spec.reads_bytes,
        })
    }

    /// Roughly the terms that are looked up in so many bytes.
    fn lookups(&self, bytes: usize) -> usize {
        let units = if let Analyser::Word(..) = self.analyser { bytes / 4 } else { bytes };
        units.saturating_mul(self.sizes.1 - self.sizes.0 + 1)
    }

    /// Whether a document of so many bytes may take long enough that Ctrl-C must be heard inside it.
    fn is_long(&self, bytes: usize) -> bool {
        // A pattern may read to the end of the text for each match.
        let has_pattern = matches!(self.analyser, Analyser::Word(Words::Pattern(_), _));
        self.lookups(bytes) >= 1 << 22 || (has_pattern && bytes >= 1 << 15)
    }

    fn count(
        &self,
        document: &str,
        scratch: &mut Scratch,
        tally: &mut Tally,
        interrupted: &dyn Fn() -> bool,
    ) -> Result<()> {
        let Scratch { text, marks, joined } = scratch;
        self.letters.prepare(document, text)?;
        let polls = if let Analyser::Word(Words::Pattern(_), _) = self.analyser { 15 } else { 0xFFFF };
        let (sizes, lookups) = (self.sizes, Lookups::new(&self.terms, tally));
        let mut grams =
            Grams { sizes, lookups, interrupted, starts: [0; LONGEST_GRAM], total: 0, run: 0, polls };
        self.analyse(text, marks, joined, &mut grams)?;
        grams.lookups.finish();
        Ok(())
    }

    #[inline(always)]
    fn analyse(&self, text: &str, marks: &mut Buffer, joined: &mut Buffer, grams: &mut Grams) -> Result<()> {
        let (bytes, is_space) = (text.as_bytes(), |letter| self.classes.of(letter) == 1);
        match &self.analyser {
            Analyser::Word(words, stop_words) => {
                let is_kept =
                    |start, end| stop_words.as_ref().is_none_or(|own| !own.contains(bytes, start, end));
                if self.sizes.1 == 1 {
                    return words.find(
                        text,
                        &self.classes,
                        marks,
                        #[inline(always)]
                        |start, end| {
                            if is_kept(start, end) { grams.push(bytes, start, end) } else { Ok(()) }
                        },
                    );
                }
                // The words are written out with one space between them, so that each n-gram is a slice.
                let (joined, mut len) = (joined.take::<u8>(2 * bytes.len() + 2 * KEY)?, 0);
                words.find(
                    text,
                    &self.classes,
                    marks,
                    #[inline(always)]
                    |start, end| {
                        if !is_kept(start, end) {
                            return Ok(());
                        }
                        let (first, last) = (len, len + end - start);
                        // A copy of a fixed length is far quicker.
                        match bytes[start..].first_chunk::<KEY>().filter(|_| end - start <= KEY) {
                            Some(own) => joined[first..][..KEY].copy_from_slice(own),
                            None => joined[first..last].copy_from_slice(&bytes[start..end]),
                        }
                        (joined[last], len) = (b' ', last + 1);
                        grams.push(joined, first, last)
                    },
                )
            }
            Analyser::Char => {
                let (joined, mut len, mut spaces) = (joined.take::<u8>(bytes.len() + KEY)?, 0, (0, 0));
                for letter in text.chars() {
                    // How many there have been in a row, and where the first is. Two or more become one.
                    spaces = if is_space(letter) {
                        (spaces.0 + 1, spaces.1)
                    } else {
                        (0, len + letter.len_utf8())
                    };
                    let (at, letter) = if spaces.0 > 1 { (spaces.1, ' ') } else { (len, letter) };
                    len = at + letter.encode_utf8(&mut joined[at..]).len();
                }
                grams.push_letters(joined, len)
            }
            Analyser::CharWb => {
                let padded = joined.take::<u8>(bytes.len() + 2 * KEY)?;
                for word in text.split(is_space).filter(|word| !word.is_empty()) {
                    let len = word.len() + 2;
                    padded[1..len - 1].copy_from_slice(word.as_bytes());
                    (padded[0], padded[len - 1]) = (b' ', b' ');
                    grams.push_letters(padded, len)?;
                    if grams.run < self.sizes.0 {
                        grams.lookups.add(padded, 0, len);
                    }
                }
                Ok(())
            }
        }
    }
}
