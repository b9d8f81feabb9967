//! What Python makes of each character. The tables come with the model, so no version of Unicode is built in.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::buffer::make_room;
use crate::error::{Error, Result, ensure};
use crate::model::tensors::{Tensor, Tensors, Texts};

/// The characters below this are looked up in a table, and the rest are searched for.
const TABLED: usize = 1 << 16;
const FILTER: usize = 1 << 12;
/// The classes that decide whether a sigma ends a word.
const CASED: u8 = 1;
const IGNORABLE: u8 = 2;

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
    /// For the first characters, which are those of most alphabets: whether one is replaced or dropped.
    may_change: Box<[bool; FILTER]>,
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
        let mut may_change = Box::new([spec.drops_others; FILTER]);
        changed
            .iter()
            .filter(|&&point| (0..FILTER as i64).contains(&point))
            .for_each(|&point| may_change[point as usize] = true);
        may_change[..128].fill(false);
        Ok(Self {
            may_change,
            lowercase: spec.lowercase,
            replacements: replacements
                .ok_or_else(|| Error::Invalid("a replacement is no short text".into()))?,
            drops_others: spec.drops_others,
            casing: spec.casing.as_ref().map(|own| Classes::new(own, tensors)).transpose()?,
        })
    }

    pub fn prepare(&self, text: &str, out: &mut String) -> Result<()> {
        out.clear();
        let mut copied = 0;
        if !text.is_ascii() {
            for (at, letter) in
                text.char_indices().filter(|&(_, own)| self.may_change.get(own as usize) != Some(&false))
            {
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
