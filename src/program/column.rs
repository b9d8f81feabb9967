//! One column of a frame, in NumPy's memory or in Arrow's, and how its values become numbers.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array as ArrowArray, BooleanArray, OffsetSizeTrait, StringViewArray};
use arrow_buffer::NullBuffer;
use ndarray::{ArrayView1, Ix1};
use num_traits::AsPrimitive;

use super::array::{Array, with_view};
use super::vocabulary::{REFUSED, Sort, Vocabulary, is_refused};

/// How a reader takes a column's values.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// Without one, a number is itself and text is refused.
    pub vocabulary: Option<&'a Vocabulary>,
    /// The number for a value that is absent.
    pub null: f64,
    /// Without a vocabulary, an integer of this size is refused: the member might round it otherwise.
    pub integer_limit: f64,
}

impl Reading<'_> {
    #[inline(always)]
    pub fn text(&self, text: &[u8]) -> f64 {
        self.vocabulary.map_or(REFUSED, |vocabulary| vocabulary.of_text(text))
    }

    #[inline(always)]
    pub fn number(&self, number: f64, sort: Sort) -> f64 {
        match self.vocabulary {
            Some(vocabulary) => vocabulary.of_number(number, sort),
            None if sort == Sort::Integer && number.abs() >= self.integer_limit => REFUSED,
            None => number,
        }
    }
}

pub enum Values<'a> {
    Numbers(Array<'a, Ix1>, Sort),
    Bits(&'a BooleanArray),
    /// Where each text starts and ends, and their bytes.
    Text(&'a [i32], &'a [u8]),
    LongText(&'a [i64], &'a [u8]),
    TextViews(&'a StringViewArray),
    /// Positions in a list of numbers. The last of those is for any other position.
    Coded(Array<'a, Ix1>, Vec<f64>),
    /// Those that have been read already.
    Ready(Vec<f64>),
}

pub enum Nulls<'a> {
    None,
    /// Not zero where a value is absent.
    Mask(ArrayView1<'a, u8>),
    Bits(&'a NullBuffer),
}

/// Consecutive rows of a column.
pub struct Chunk<'a> {
    pub values: Values<'a>,
    pub nulls: Nulls<'a>,
    pub rows: usize,
}

pub struct Column<'a> {
    /// Each with its first row.
    chunks: Vec<(usize, Chunk<'a>)>,
    reading: Reading<'a>,
    pub rows: usize,
}

/// The numbers of an Arrow array, and the name that NumPy has for their type.
pub fn arrow_numbers(array: &dyn ArrowArray) -> Option<(Array<'_, Ix1>, &'static str)> {
    macro_rules! first_of {
        ($($kind:ident $arrow:ident $name:literal),+) => {$(
            if let Some(array) = array.as_primitive_opt::<$arrow>() {
                return Some((Array::$kind(ArrayView1::from(&array.values()[..])), $name));
            }
        )+};
    }
    first_of!(
        F64 Float64Type "f8", I64 Int64Type "i8", F32 Float32Type "f4", I32 Int32Type "i4", U32 UInt32Type "u4",
        I8 Int8Type "i1", U8 UInt8Type "u1", I16 Int16Type "i2", U16 UInt16Type "u2", U64 UInt64Type "u8"
    );
    None
}

impl<'a> Chunk<'a> {
    pub fn numbers(values: Array<'a, Ix1>, bools: bool, nulls: Nulls<'a>) -> Self {
        let sort = match values {
            Array::F64(_) | Array::F32(_) => Sort::Float,
            _ if bools => Sort::Bool,
            _ => Sort::Integer,
        };
        Self { rows: values.shape()[0], values: Values::Numbers(values, sort), nulls }
    }

    pub fn ready(numbers: Vec<f64>) -> Self {
        Self { rows: numbers.len(), values: Values::Ready(numbers), nulls: Nulls::None }
    }

    /// Positions among `count` categories, of which `read(first, out)` reads some.
    pub fn coded(
        codes: Array<'a, Ix1>,
        nulls: Nulls<'a>,
        count: usize,
        reading: Reading,
        read: impl Fn(usize, &mut [f64]),
    ) -> Self {
        let (rows, null) = (codes.shape()[0], reading.null);
        let judges_all = reading.vocabulary.is_some_and(|vocabulary| vocabulary.judges_all);
        if rows >= count || judges_all {
            let mut numbers = vec![null; count + 1];
            read(0, &mut numbers[..count]);
            if judges_all && numbers.iter().any(|&number| is_refused(number)) {
                return Self::ready(vec![REFUSED; rows]);
            }
            return Self { values: Values::Coded(codes, numbers), nulls, rows };
        }
        let mut numbers = vec![null; rows];
        with_view!(&codes, codes => for (number, code) in numbers.chunks_mut(1).zip(codes) {
            if let Some(code) = Some(AsPrimitive::<usize>::as_(*code)).filter(|&code| code < count) {
                read(code, number);
            }
        });
        Self { values: Values::Ready(numbers), nulls, rows }
    }

    /// None if the array holds neither numbers nor text.
    pub fn of_arrow(array: &'a dyn ArrowArray, reading: Reading) -> Option<Self> {
        let nulls = array.nulls().map_or(Nulls::None, Nulls::Bits);
        let values = if let Some(text) = array.as_string_opt::<i64>() {
            Values::LongText(text.value_offsets(), text.value_data())
        } else if let Some(text) = array.as_string_view_opt() {
            Values::TextViews(text)
        } else if let Some((numbers, _)) = arrow_numbers(array) {
            return Some(Self::numbers(numbers, false, nulls));
        } else if let Some(text) = array.as_string_opt::<i32>() {
            Values::Text(text.value_offsets(), text.value_data())
        } else if let Some(bits) = array.as_boolean_opt() {
            Values::Bits(bits)
        } else {
            let coded = array.as_any_dictionary_opt()?;
            let names = Chunk::of_arrow(coded.values(), reading)?;
            let read = |first, out: &mut [f64]| names.read(reading, first, out);
            return Some(Self::coded(arrow_numbers(coded.keys())?.0, nulls, names.rows, reading, read));
        };
        Some(Self { values, nulls, rows: array.len() })
    }

    fn read(&self, reading: Reading, first: usize, out: &mut [f64]) {
        let rows = first..first + out.len();
        match &self.values {
            Values::Numbers(array, sort) => with_view!(array, view => match (reading.vocabulary, sort) {
                (None, Sort::Float) => each(view, first, out, |x| x.as_()),
                (None, _) => each(view, first, out, |x| Reading { vocabulary: None, ..reading }.number(x.as_(), Sort::Integer)),
                (Some(vocabulary), _) => each(view, first, out, |x| vocabulary.of_number(x.as_(), *sort)),
            }),
            Values::Bits(bits) => {
                let numbers = [0.0, 1.0].map(|bit| reading.number(bit, Sort::Bool));
                out.iter_mut()
                    .zip(rows.clone())
                    .for_each(|(out, row)| *out = numbers[usize::from(bits.value(row))]);
            }
            Values::Text(ends, bytes) => read_texts(texts(&ends[first..], bytes), reading, out),
            Values::LongText(ends, bytes) => read_texts(texts(&ends[first..], bytes), reading, out),
            Values::TextViews(texts) => read_texts(text_views(texts, first), reading, out),
            Values::Coded(codes, numbers) => with_view!(codes, view => {
                each(view, first, out, |code| numbers[AsPrimitive::<usize>::as_(code).min(numbers.len() - 1)])
            }),
            Values::Ready(numbers) => out.copy_from_slice(&numbers[rows.clone()]),
        }
        let mut fill = |absent: &dyn Fn(usize) -> bool| {
            for (out, row) in out.iter_mut().zip(rows.clone()) {
                *out = std::hint::select_unpredictable(absent(row), reading.null, *out);
            }
        };
        match &self.nulls {
            Nulls::Mask(mask) => fill(&|row| mask[row] != 0),
            Nulls::Bits(valid) if valid.null_count() > 0 => fill(&|row| valid.is_null(row)),
            _ => {}
        }
    }
}

#[inline(always)]
fn each<T: Copy>(view: &ArrayView1<T>, first: usize, out: &mut [f64], read: impl Fn(T) -> f64) {
    match view.as_slice() {
        Some(all) => out.iter_mut().zip(&all[first..]).for_each(|(out, &value)| *out = read(value)),
        None => out.iter_mut().zip(first..).for_each(|(out, row)| *out = read(view[row])),
    }
}

fn texts<'a, T: OffsetSizeTrait>(ends: &'a [T], bytes: &'a [u8]) -> impl Iterator<Item = Option<&'a [u8]>> {
    ends.windows(2).map(|ends| bytes.get(ends[0].as_usize()..ends[1].as_usize()))
}

/// Nothing has validated the views, and that of an absent value may point anywhere.
fn text_views(texts: &StringViewArray, first: usize) -> impl Iterator<Item = Option<&[u8]>> {
    texts.views()[first..].iter().map(|view| {
        // A length; then the text if it fits, or else its first bytes, its buffer and its start there.
        let [len, _, buffer, start] = [0, 32, 64, 96].map(|shift| (view >> shift) as u32 as usize);
        bytemuck::bytes_of(view)[4..]
            .get(..len)
            .or_else(|| texts.data_buffers().get(buffer)?.get(start..)?.get(..len))
    })
}

#[inline(always)]
fn read_texts<'a>(texts: impl Iterator<Item = Option<&'a [u8]>>, reading: Reading, out: &mut [f64]) {
    out.iter_mut().zip(texts).for_each(|(out, text)| *out = text.map_or(REFUSED, |text| reading.text(text)));
}

/// Adds each row's text to `out`, or None if it has none.
pub fn add_texts<'a>(array: &'a dyn ArrowArray, out: &mut Vec<Option<&'a [u8]>>) {
    let first = out.len();
    if let Some(own) = array.as_string_opt::<i64>() {
        out.extend(texts(own.value_offsets(), own.value_data()));
    } else if let Some(own) = array.as_string_opt::<i32>() {
        out.extend(texts(own.value_offsets(), own.value_data()));
    } else if let Some(own) = array.as_string_view_opt() {
        out.extend(text_views(own, 0));
    }
    out.resize(first + array.len(), None);
    (0..array.len()).filter(|&row| array.is_null(row)).for_each(|row| out[first + row] = None);
}

impl<'a> Column<'a> {
    pub fn new(chunks: impl IntoIterator<Item = Chunk<'a>>, reading: Reading<'a>) -> Self {
        let mut rows = 0;

        let mut chunks: Vec<_> = chunks.into_iter().map(|chunk| (0, chunk)).collect();
        for (first, chunk) in &mut chunks {
            (*first, rows) = (rows, rows + chunk.rows);
        }
        Self { chunks, reading, rows }
    }

    /// Fills `out` with the rows from `first` on, which must exist.
    pub fn read(&self, mut first: usize, mut out: &mut [f64]) {
        let from = self.chunks.partition_point(|(start, chunk)| start + chunk.rows <= first);
        for (start, chunk) in &self.chunks[from..] {
            let count = out.len().min(start + chunk.rows - first);
            chunk.read(self.reading, first - start, out.split_off_mut(..count).unwrap_or_default());
            first += count;
            if out.is_empty() {
                break;
            }
        }
    }
}
