//! Finding the words of a document.

use serde::Deserialize;

use super::letters::{Classes, LONG, short_point};
use super::pattern::Pattern;
use super::terms::ones;
use crate::buffer::Buffer;
use crate::error::Result;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Spec {
    /// A word is a run of characters of class 1, and perhaps never a single one.
    Runs { skips_single: bool },
    /// A word is a match, or its one group. The pattern reads a byte for each character, which is its class.
    Pattern(String),
}

pub enum Words {
    Runs { skips_single: bool },
    Pattern(Box<Pattern>),
}

impl Words {
    pub fn new(spec: Spec) -> Result<Self> {
        Ok(match spec {
            Spec::Runs { skips_single } => Self::Runs { skips_single },
            Spec::Pattern(text) => Self::Pattern(Box::new(Pattern::new(&text)?)),
        })
    }

    /// Calls `found` with where each starts and ends.
    #[inline(always)]
    pub fn find(
        &self,
        text: &str,
        classes: &Classes,
        marks: &mut Buffer,
        found: impl FnMut(usize, usize) -> Result<()>,
    ) -> Result<()> {
        // The spare byte ends a word that ends the text.
        let marks = marks.take((text.len() + 1).next_multiple_of(64))?;
        match self {
            Self::Runs { skips_single } => runs(text, classes, marks, *skips_single, found),
            Self::Pattern(pattern) => matches(text, classes, marks, pattern, found),
        }
    }
}

#[inline(never)]
fn mark_ascii(text: &str, classes: &Classes, marks: &mut [u8]) {
    marks.iter_mut().zip(text.bytes()).for_each(|(mark, byte)| *mark = classes.of(byte.into()));
}

/// Each byte gets the class of the character that it is part of.
#[inline(never)]
fn mark_bytes(text: &str, classes: &Classes, marks: &mut [u8]) {
    let (bytes, mut class) = (text.as_bytes(), 0);
    for (at, (mark, &[first, second])) in marks.iter_mut().zip(bytes.array_windows()).enumerate() {
        let own = match short_point(first, second) {
            LONG => classes.of(text[at..].chars().next().unwrap_or_default()),
            point => classes.of_short(point),
        };
        class = std::hint::select_unpredictable(first & 0xC0 == 0x80, class, own);
        *mark = class;
    }
    marks[bytes.len() - 1] = classes.of(text.chars().next_back().unwrap_or_default());
}

#[inline(always)]
fn runs(
    text: &str,
    classes: &Classes,
    marks: &mut [u8],
    skips_single: bool,
    mut found: impl FnMut(usize, usize) -> Result<()>,
) -> Result<()> {
    if text.is_ascii() {
        mark_ascii(text, classes, marks);
    } else {
        mark_bytes(text, classes, marks);
    }
    marks[text.len()..].fill(0);
    let (mut start, mut carry) = (0, 0);
    for (block, marks) in marks.as_chunks::<64>().0.iter().enumerate() {
        // The product gathers the lowest bits of eight bytes in its highest byte.
        let packed = |own| {
            ((u64::from_le_bytes(own) & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080) >> 56)
                as u8
        };
        let inside = u64::from_le_bytes(std::array::from_fn(|at| packed(marks.as_chunks().0[at])));
        let before = inside << 1 | carry;
        let mut starts = ones(inside & !before).map(|bit| 64 * block + bit);
        for end in ones(before & !inside).map(|bit| 64 * block + bit) {
            if std::mem::take(&mut carry) == 0 {
                start = starts.next().unwrap_or(end);
            }
            let first_len = text.as_bytes()[start].leading_ones().max(1) as usize;
            if !skips_single || end - start > first_len {
                found(start, end)?;
            }
        }
        (start, carry) = (starts.next().unwrap_or(start), inside >> 63);
    }
    Ok(())
}

#[inline(always)]
fn matches(
    text: &str,
    classes: &Classes,
    marks: &mut [u8],
    pattern: &Pattern,
    mut found: impl FnMut(usize, usize) -> Result<()>,
) -> Result<()> {
    let is_ascii = text.is_ascii();
    let count = if is_ascii {
        mark_ascii(text, classes, marks);
        text.len()
    } else {
        marks.iter_mut().zip(text.chars()).map(|(mark, letter)| *mark = classes.of(letter)).count()
    };
    // Matches come in order, so one walk finds the bytes at which their characters lie.
    let (marks, mut rest, mut passed) = (&marks[..count], text.chars(), 0);
    let mut byte_of = |letter: usize| {
        if is_ascii {
            return letter;
        }
        rest.by_ref().take(letter.saturating_sub(passed)).for_each(drop);
        passed = passed.max(letter);
        text.len() - rest.as_str().len()
    };
    pattern.find(marks, |start, end| found(byte_of(start), byte_of(end)))
}
