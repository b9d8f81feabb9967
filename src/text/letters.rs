//! What Python makes of each character. The tables come with the model, so no version of Unicode is built in.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::buffer::make_room;
use crate::error::{Error, Result, ensure};
use crate::model::tensors::{Tensor, Tensors, Texts};

/// The characters below this are looked up in a table, and the rest are searched for.
const TABLED: usize = 1 << 16;
/// What `short_point` gives for a character of over two bytes.
pub const LONG: usize = 0x800;
/// The classes that decide whether a sigma ends a word.
const CASED: u8 = 1;
const IGNORABLE: u8 = 2;

/// The code point that starts with these two bytes; 0 in the middle of a character. It has no branch, since
/// most alphabets take two bytes and a space takes one.
#[inline(always)]
pub fn short_point(first: u8, second: u8) -> usize {
    const PARTS: [(u16, u8); 256] = {
        let (mut parts, mut byte) = ([(0, 0); 256], 0);
        while byte < 256 {
            parts[byte as usize] = match byte {
                ..0x80 => (byte, 0),
                0x80..0xC0 => (0, 0),
                0xC0..0xE0 => ((byte & 31) << 6, 63),
                _ => (LONG as u16, 0),
            };
            byte += 1;
        }
        parts
    };
    let (high, mask) = PARTS[first as usize];
    (high | u16::from(second & mask)) as usize
}

/// A class for every character: each of `starts` begins a range with the class beside it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClassesSpec {
    starts: Tensor,
    classes: Tensor,
}

pub struct Classes {
    table: Box<[u8; TABLED]>,
    starts: Vec<usize>,
    classes: Vec<u8>,
}

impl Classes {
    pub fn new(spec: &ClassesSpec, tensors: &Tensors) -> Result<Self> {
        let starts = tensors.positions(spec.starts, char::MAX as usize + 1)?;
        let classes = tensors.flat::<u8>(spec.classes)?.into_owned();
        let are_ranges = starts.first() == Some(&0) && starts.is_sorted() && starts.len() == classes.len();
        ensure!(are_ranges, "classes that do not cover the characters");
        let mut table = Box::new([0; TABLED]);
        for (at, &class) in classes.iter().enumerate() {
            let end = starts.get(at + 1).map_or(TABLED, |&next| next.min(TABLED));
            table[starts[at].min(end)..end].fill(class);
        }
        Ok(Self { table, starts, classes })
    }

    #[inline(always)]
    pub fn of_short(&self, point: usize) -> u8 {
        self.table[point % TABLED]
    }

    #[inline(always)]
    pub fn of(&self, letter: char) -> u8 {
        let rare = || self.classes[self.starts.partition_point(|&start| start <= letter as usize) - 1];
        self.table.get(letter as usize).copied().unwrap_or_else(rare)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// Whether ASCII's capitals are lowered.
    lowercase: bool,
    /// The other characters that change, and what each becomes.
    changed: Tensor,
    replacements: Texts,
    /// Whether any character that is neither ASCII nor among those is dropped.
    drops_others: bool,
    /// Given if a capital sigma at the end of a word becomes the final form.
    casing: Option<ClassesSpec>,
}

/// Lowering and stripping accents.
pub struct Letters {
    lowercase: bool,
    replacements: FxHashMap<char, Box<str>>,
    /// By `short_point`: whether the character may be replaced or dropped.
    may_change: Box<[bool; LONG + 1]>,
    drops_others: bool,
    casing: Option<Classes>,
}

impl Letters {
    pub fn new(spec: &Spec, tensors: &Tensors) -> Result<Self> {
        let (changed, texts) = (tensors.flat::<i64>(spec.changed)?, tensors.texts(spec.replacements)?);
        let pair = |(&point, text): (&i64, Box<[u8]>)| {
            Some((
                char::from_u32(point.try_into().ok()?)?,
                str::from_utf8(&text).ok().filter(|own| own.len() <= 64)?.into(),
            ))
        };
        let replacements: Option<_> = changed.iter().zip(texts).map(pair).collect();
        let mut may_change = Box::new([spec.drops_others; LONG + 1]);
        changed
            .iter()
            .filter(|&&point| (0..LONG as i64).contains(&point))
            .for_each(|&point| may_change[point as usize] = true);
        may_change[..128].fill(false);
        may_change[LONG] = true;
        Ok(Self {
            may_change,
            lowercase: spec.lowercase,
            replacements: replacements
                .ok_or_else(|| Error::Invalid("a replacement is no short text".into()))?,
            drops_others: spec.drops_others,
            casing: spec.casing.as_ref().map(|own| Classes::new(own, tensors)).transpose()?,
        })
    }

    #[inline(never)]
    pub fn prepare(&self, text: &str, out: &mut String) -> Result<()> {
        out.clear();
        let mut copied = 0;
        if !text.is_ascii() {
            let pairs = text.as_bytes().array_windows().enumerate();
            for (at, _) in pairs.filter(|&(_, &[first, second])| self.may_change[short_point(first, second)])
            {
                let letter = text[at..].chars().next().unwrap_or_default();
                let new = match self.replacements.get(&letter) {
                    Some(_) if letter == 'Σ' && self.ends_a_word(text, at) => "ς",
                    Some(new) => new,
                    None if self.drops_others => "",
                    None => continue,
                };
                self.copy(&text[copied..at], out)?;
                // Stripping accents can bring capitals back, and these stay.
                out.push_str(new);
                copied = at + letter.len_utf8();
            }
        }
        self.copy(&text[copied..], out)
    }

    /// It leaves room for a replacement.
    fn copy(&self, text: &str, out: &mut String) -> Result<()> {
        let start = out.len();
        make_room(out.try_reserve(text.len() + 64), start + text.len())?;
        out.push_str(text);
        if self.lowercase {
            out[start..].make_ascii_lowercase();
        }
        Ok(())
    }

    fn ends_a_word(&self, text: &str, sigma: usize) -> bool {
        let Some(casing) = &self.casing else { return false };
        let is_cased = |letters: &mut dyn Iterator<Item = char>| {
            letters.map(|own| casing.of(own)).find(|&class| class != IGNORABLE) == Some(CASED)
        };
        is_cased(&mut text[..sigma].chars().rev()) && !is_cased(&mut text[sigma..].chars().skip(1))
    }
}
