//! The columns that an ensemble was fitted on, and how a record's values become values of their types.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::program::column::Reading;
use crate::program::vocabulary::{EXACT_INTEGERS, REFUSED, Sort};

/// One value of a record.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Gap,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Date,
    /// A list, or anything else that only a member can make sense of.
    Other,
}

impl Cell<'_> {
    /// What a model reads for it, once its column has read it.
    #[inline(always)]
    pub fn number(&self, reading: Reading) -> f64 {
        match self {
            Self::Gap => reading.null,
            Self::Bool(bit) => reading.number(f64::from(*bit), Sort::Bool),
            Self::Integer(number) => reading.number(*number as f64, Sort::Integer),
            Self::Float(number) => reading.number(*number, Sort::Float),
            Self::Text(text) => reading.text(text.as_bytes()),
            Self::Date | Self::Other => REFUSED,
        }
    }
}

/// A column of categories has the kind of those.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Float64,
    Float32,
    /// With its least and its largest value. A fraction is still read, and makes floats of the column.
    Integer(i64, i64),
    Boolean,
    /// Numbers or booleans, of a type that is not known.
    Number,
    /// The same, where a step needs them as floats.
    Float,
    Text,
    Date,
    Unknown,
}

/// The type that a frame needs for some records' values in one column.
#[derive(Clone, Copy, PartialEq)]
pub enum Held {
    AsFitted,
    Booleans,
    Integers,
    Floats,
    Objects,
}

impl Held {
    /// NumPy's name for it, unless it is the column's own.
    pub fn dtype(self) -> Option<&'static str> {
        [None, Some("bool"), Some("int64"), Some("float64"), Some("object")][self as usize]
    }
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub name: String,
    kind: Kind,
    /// As text, where they are known and a number may have to be looked up among them.
    categories: Vec<String>,
    /// Whether a number that spells none of them is refused, since they may belong to another column.
    is_closed: bool,
    /// Whether empty text is a gap, as it is in any column that is not text.
    blank_is_gap: bool,
    /// Whether its type holds any value of its kind, gaps too, as objects and categories do.
    holds_all: bool,
}

pub struct Column {
    pub kind: Kind,
    /// The categories that spell a number, by its bits.
    spellings: FxHashMap<u64, String>,
    is_closed: bool,
    blank_is_gap: bool,
    holds_all: bool,
}

/// What a column takes, to say when it refuses a value.
pub type Expected = &'static str;
const CATEGORIES: Expected = "one of its categories";

fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < EXACT_INTEGERS).then_some(number as i64)
}

fn bits(number: f64) -> u64 {
    (number + 0.0).to_bits()
}

impl Column {
    pub fn new(Spec { kind, mut categories, is_closed, blank_is_gap, holds_all, .. }: Spec) -> Self {
        // Of "2", "02" and "2.0", the shortest comes last and so stays.
        categories.sort_by_key(|name| std::cmp::Reverse(name.len()));
        let spelling = |name: String| Some((bits(name.trim().parse().ok()?), name));
        Self {
            kind,
            spellings: categories.into_iter().filter_map(spelling).collect(),
            is_closed,
            blank_is_gap,
            holds_all,
        }
    }

    /// The cell as a value of this column. In a column of dates, text is left for the caller to parse.
    #[inline(always)]
    pub fn read<'a>(&'a self, cell: Cell<'a>) -> Result<Cell<'a>, Expected> {
        let is_foreign = |number| self.is_closed && !self.spellings.contains_key(&bits(number));
        match self.typed(cell)? {
            Cell::Integer(number) if is_foreign(number as f64) => Err(CATEGORIES),
            Cell::Float(number) if is_foreign(number) => Err(CATEGORIES),
            cell => Ok(cell),
        }
    }

    #[inline(always)]
    fn typed<'a>(&'a self, cell: Cell<'a>) -> Result<Cell<'a>, Expected> {
        let cell = match (self.kind, cell) {
            (_, Cell::Text(text)) if self.blank_is_gap && text.is_empty() => Cell::Gap,
            (Kind::Text | Kind::Unknown, cell) => cell,
            (_, Cell::Text(text)) if text.trim().is_empty() => Cell::Gap,
            (kind, Cell::Text(text)) if kind != Kind::Date => self.parsed(text.trim()).ok_or("a number")?,
            (_, cell) => cell,
        };
        match (self.kind, cell) {
            (_, Cell::Float(number)) if number.is_nan() => Ok(Cell::Gap),
            (_, Cell::Gap) => Ok(Cell::Gap),
            (Kind::Text, Cell::Integer(number)) => self.spelt(number as f64, Some(number)),
            (Kind::Text, Cell::Float(number)) => self.spelt(number, whole(number)),
            (Kind::Text | Kind::Unknown, cell) => Ok(cell),
            (Kind::Date, cell @ (Cell::Date | Cell::Text(_))) => Ok(cell),
            (Kind::Date, _) => Err("a date"),
            (Kind::Boolean, Cell::Bool(bit)) => Ok(Cell::Bool(bit)),
            (_, Cell::Bool(bit)) => Ok(self.number(bit.into(), Some(bit.into()))),
            (_, Cell::Integer(number)) => Ok(self.number(number as f64, Some(number))),
            (Kind::Number | Kind::Float | Kind::Float64, Cell::Float(number)) => Ok(Cell::Float(number)),
            (_, Cell::Float(number)) => Ok(self.number(number, whole(number))),
            (_, Cell::Text(_) | Cell::Date | Cell::Other) => Err("a number"),
        }
    }

    fn parsed(&self, text: &str) -> Option<Cell<'static>> {
        let bit = ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word));
        match bit.filter(|_| matches!(self.kind, Kind::Boolean | Kind::Number | Kind::Float)) {
            Some(bit) => Some(Cell::Bool(bit == 1)),
            None => text.parse().map(Cell::Integer).or_else(|_| text.parse().map(Cell::Float)).ok(),
        }
    }

    #[inline(always)]
    fn number(&self, number: f64, whole: Option<i64>) -> Cell<'static> {
        match (self.kind, whole) {
            (Kind::Float32, _) => Cell::Float((number as f32).into()),
            (Kind::Float64 | Kind::Float, _) | (_, None) => Cell::Float(number),
            (Kind::Boolean, Some(bit @ (0 | 1))) => Cell::Bool(bit == 1),
            (_, Some(whole)) => Cell::Integer(whole),
        }
    }

    fn spelt(&self, number: f64, whole: Option<i64>) -> Result<Cell<'_>, Expected> {
        // Past this, several integers have the bits of one float.
        let known =
            self.spellings.get(&bits(number)).filter(|_| whole.is_none() || number.abs() < EXACT_INTEGERS);
        match known {
            Some(name) => Ok(Cell::Text(name.into())),
            None if self.is_closed => Err(CATEGORIES),
            None => {
                Ok(Cell::Text(whole.map_or_else(|| number.to_string(), |whole| whole.to_string()).into()))
            }
        }
    }

    /// The type that holds a cell that `read` gave, and those before it.
    #[inline(always)]
    pub fn held(&self, before: Option<Held>, cell: &Cell) -> Held {
        let own = match (self.kind, cell) {
            _ if self.holds_all => Held::AsFitted,
            (Kind::Float64 | Kind::Float32 | Kind::Float | Kind::Text | Kind::Date, _) => Held::AsFitted,
            (Kind::Boolean, Cell::Bool(_)) => Held::AsFitted,
            (Kind::Integer(least, most), Cell::Integer(own)) if (least..=most).contains(own) => {
                Held::AsFitted
            }
            (_, Cell::Bool(_)) => Held::Booleans,
            (_, Cell::Integer(_)) => Held::Integers,
            (_, Cell::Float(_) | Cell::Gap) => Held::Floats,
            _ => Held::Objects,
        };
        match (before.unwrap_or(own), own) {
            (before, own) if before == own => own,
            (Held::Objects, _) | (_, Held::Objects) => Held::Objects,
            (Held::Floats, _) | (_, Held::Floats) => Held::Floats,
            _ => Held::Integers,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(kind: Kind, categories: &[&str]) -> Column {
        let categories = categories.iter().map(|name| name.to_string()).collect();
        Column::new(Spec {
            name: String::new(),
            kind,
            categories,
            is_closed: false,
            blank_is_gap: false,
            holds_all: false,
        })
    }

    #[test]
    fn a_number_is_the_same_however_it_is_spelt() {
        let mut rng = fastrand::Rng::with_seed(0);
        let (floats, integers) = (column(Kind::Float64, &[]), column(Kind::Integer(i64::MIN, i64::MAX), &[]));
        for _ in 0..1000 {
            let (whole, fraction) = (rng.i64(-1 << 40..1 << 40), rng.f64() * 1e6);
            for cell in
                [Cell::Integer(whole), Cell::Float(whole as f64), Cell::Text(format!(" {whole}.0").into())]
            {
                assert_eq!(integers.read(cell.clone()), Ok(Cell::Integer(whole)));
                assert_eq!(floats.read(cell), Ok(Cell::Float(whole as f64)));
            }
            assert_eq!(floats.read(Cell::Text(format!("{fraction:e}").into())), Ok(Cell::Float(fraction)));
        }
        for text in ["N/A", "1,5", "true", "1 2"] {
            assert!(floats.read(Cell::Text(text.into())).is_err(), "{text}");
        }
    }

    #[test]
    fn a_number_finds_the_category_that_spells_it() {
        let codes = column(Kind::Text, &["02134", "2.0", "2", "1.50"]);
        for (number, name) in [(2134.0, "02134"), (2.0, "2"), (1.5, "1.50"), (7.0, "7")] {
            assert_eq!(codes.read(Cell::Float(number)), Ok(Cell::Text(name.into())));
        }
    }
}
