//! The number that each category stands for.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::error::{Result, ensure};
use crate::model::tensors::{Tensor, Tensors};

/// Stands for a value that only the member's own code can judge. No arithmetic makes this NaN.
pub const REFUSED: f64 = f64::from_bits(0x7FFC_0000_5EF5_ED00);

#[inline(always)]
pub fn is_refused(value: f64) -> bool {
    value.to_bits() == REFUSED.to_bits()
}

/// Past this, float64 does not hold every integer, and libraries differ on how they round one.
pub const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// The type of a value. Python takes `True`, `1` and `1.0` for one key, and the boosters do not.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Sort {
    Text,
    Bool,
    Integer,
    Float,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    texts: Vec<String>,
    numbers: Tensor,
    /// The number for each of `texts`, and then for each of `numbers`.
    values: Tensor,
    unknown: f64,
    nan: f64,
    only: Option<Sort>,
    #[serde(default)]
    hashes: bool,
    #[serde(default)]
    judges_all: bool,
}

pub struct Vocabulary {
    texts: FxHashMap<Box<[u8]>, f64>,
    /// By `key`.
    numbers: FxHashMap<u64, f64>,
    unknown: f64,
    nan: f64,
    /// A value of any other sort is refused.
    only: Option<Sort>,
    /// Whether it has no list, and a name stands for CatBoost's hash of it.
    hashes: bool,
    /// Whether a column is refused for a category that it lists, even if no row has it.
    pub judges_all: bool,
}

/// The low bits of a whole float64 are all zero, which hashes badly.
fn key(number: f64) -> u64 {
    (number + 0.0).to_bits().swap_bytes()
}

/// CatBoost's hash of a category's name.
pub fn category_hash(name: &[u8]) -> f64 {
    f64::from(naive_cityhash::cityhash64(name) as i32)
}

impl Vocabulary {
    pub fn new(spec: &Spec, tensors: &Tensors) -> Result<Self> {
        let (texts, numbers) = (&spec.texts, tensors.flat::<f64>(spec.numbers)?);
        let values = tensors.flat::<f64>(spec.values)?;
        ensure!(values.len() == texts.len() + numbers.len(), "categories without values");
        Ok(Self {
            numbers: roomy(numbers.iter().map(|&number| key(number)), &values[texts.len()..]),
            texts: roomy(texts.iter().map(|text| text.as_bytes().into()), &values),
            unknown: spec.unknown,
            nan: spec.nan,
            only: spec.only,
            hashes: spec.hashes,
            judges_all: spec.judges_all,
        })
    }

    #[inline]
    pub fn of_text(&self, name: &[u8]) -> f64 {
        match self.only {
            Some(Sort::Text) | None if self.hashes => category_hash(name),
            Some(Sort::Text) | None => self.texts.get(name).copied().unwrap_or(self.unknown),
            _ => REFUSED,
        }
    }

    #[inline]
    pub fn of_number(&self, number: f64, sort: Sort) -> f64 {
        if number.is_nan() {
            self.nan
        } else if number.abs() >= EXACT_INTEGERS || self.only.is_some_and(|only| only != sort) {
            REFUSED
        } else if !self.hashes {
            self.numbers.get(&key(number)).copied().unwrap_or(self.unknown)
        } else if sort == Sort::Integer {
            category_hash(itoa::Buffer::new().format(number as i64).as_bytes())
        } else {
            REFUSED
        }
    }
}

/// With room to spare, a lookup seldom probes twice.
fn roomy<K: Eq + std::hash::Hash>(
    keys: impl ExactSizeIterator<Item = K>,
    values: &[f64],
) -> FxHashMap<K, f64> {
    let mut map = FxHashMap::with_capacity_and_hasher(2 * keys.len(), Default::default());
    map.extend(keys.zip(values.iter().copied()));
    map
}
