//! The plain data that describes a node: numbers, text, arrays, and lists and maps of them.

use std::borrow::Cow;

use bytemuck::Pod;
use ndarray::{Array1, ArrayView, CowArray, Dimension, Ix1, IxDyn};
use num_traits::AsPrimitive;

use crate::buffer::reserved;
use crate::error::{Error, Result, ensure};

/// An array of any of NumPy's usual number types, with any strides.
#[derive(Clone)]
pub enum Array<'a, D: Dimension = IxDyn> {
    F64(ArrayView<'a, f64, D>),
    F32(ArrayView<'a, f32, D>),
    I64(ArrayView<'a, i64, D>),
    I32(ArrayView<'a, i32, D>),
    I16(ArrayView<'a, i16, D>),
    I8(ArrayView<'a, i8, D>),
    U64(ArrayView<'a, u64, D>),
    U32(ArrayView<'a, u32, D>),
    U16(ArrayView<'a, u16, D>),
    U8(ArrayView<'a, u8, D>),
}

/// Evaluates the body with the array's view, whatever its type.
macro_rules! with_view {
    ($array:expr, $view:ident => $body:expr) => {
        $crate::program::data::with_view!(@arms $array, $view, $body, F64 F32 I64 I32 I16 I8 U64 U32 U16 U8)
    };
    (@arms $array:expr, $view:ident, $body:expr, $($kind:ident)+) => {
        match $array {
            $($crate::program::data::Array::$kind($view) => $body,)+
        }
    };
}
pub(crate) use with_view;

/// A type that any array can be read as.
pub trait Number: Pod {
    fn cast<T: AsPrimitive<f64> + AsPrimitive<i64>>(value: T) -> Self;
    /// The array's own memory, if it has this type.
    fn borrowed<'a, 'b>(array: &'b Array<'a>) -> Option<&'b ArrayView<'a, Self, IxDyn>>;
}

macro_rules! numbers {
    ($($number:ty: $kind:ident through $wide:ty),+) => {$(
        impl Number for $number {
            #[inline(always)]
            fn cast<T: AsPrimitive<f64> + AsPrimitive<i64>>(value: T) -> Self {
                // Out of range, an index must not wrap around to one that is valid.
                let value = AsPrimitive::<$wide>::as_(value);
                if size_of::<Self>() < 8 { value.clamp(Self::MIN as $wide, Self::MAX as $wide) as Self } else { value as Self }
            }
            fn borrowed<'a, 'b>(array: &'b Array<'a>) -> Option<&'b ArrayView<'a, Self, IxDyn>> {
                if let Array::$kind(view) = array { Some(view) } else { None }
            }
        }
    )+};
}
numbers!(f64: F64 through f64, i64: I64 through i64, i32: I32 through i64, u8: U8 through i64);

impl<D: Dimension> Array<'_, D> {
    pub fn shape(&self) -> &[usize] {
        with_view!(self, view => view.shape())
    }
}

pub enum Data<'a> {
    None,
    Number(f64),
    Text(&'a str),
    Array(Array<'a>),
    List(Vec<Data<'a>>),
    Map(Vec<(&'a str, Data<'a>)>),
}

fn wrong(name: &str, expected: &str) -> Error {
    Error::Invalid(format!("'{name}' must be {expected}"))
}

impl<'a> Data<'a> {
    /// A map's entry. One that is absent reads as `None`.
    pub fn get(&self, name: &str) -> &Self {
        let entries = if let Self::Map(entries) = self { &entries[..] } else { &[] };
        entries.iter().find(|(key, _)| *key == name).map_or(&Self::None, |(_, value)| value)
    }

    pub fn has(&self, name: &str) -> bool {
        !matches!(self.get(name), Self::None)
    }

    pub fn number(&self, name: &str) -> Result<f64> {
        if let Self::Number(number) = self.get(name) { Ok(*number) } else { Err(wrong(name, "a number")) }
    }

    pub fn number_or(&self, name: &str, default: f64) -> Result<f64> {
        if self.has(name) { self.number(name) } else { Ok(default) }
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.number_or(name, 0.0)? != 0.0)
    }

    /// A whole number of at most `most`.
    pub fn count(&self, name: &str, most: usize) -> Result<usize> {
        let number = self.number(name)?;
        match number.fract() == 0.0 && (0.0..=most as f64).contains(&number) {
            true => Ok(number as usize),
            false => Err(Error::Invalid(format!("{number} {name}; the limit is {most}"))),
        }
    }

    pub fn text(&self, name: &str) -> Result<&'a str> {
        if let Self::Text(text) = self.get(name) { Ok(text) } else { Err(wrong(name, "text")) }
    }

    /// A list's items. One that is absent is empty.
    pub fn list(&self, name: &str) -> Result<&[Self]> {
        match self.get(name) {
            Self::List(items) => Ok(items),
            Self::None => Ok(&[]),
            _ => Err(wrong(name, "a list")),
        }
    }

    /// An array or a list of numbers, flat and in row-major order.
    pub fn array<T: Number>(&self, name: &str) -> Result<Cow<'a, [T]>> {
        let mut values = Vec::new();
        match self.get(name) {
            Self::Array(array) => {
                if let Some(values) = T::borrowed(array).and_then(ArrayView::to_slice) {
                    return Ok(values.into());
                }
                values = reserved(array.shape().iter().product())?;
                // Lanes are read with one stride, which is far quicker than an index of any length.
                with_view!(array, view => for lane in view.rows() {
                    values.extend((0..lane.len()).map(|at| T::cast(lane[at])));
                });
            }
            Self::List(items) => {
                for item in items {
                    let Self::Number(number) = item else { return Err(wrong(name, "numbers")) };
                    values.push(T::cast(*number));
                }
            }
            _ => return Err(wrong(name, "an array")),
        }
        Ok(values.into())
    }

    /// `array`, but one that has a single stride stays where it is.
    pub fn vector<T: Number>(&self, name: &str) -> Result<CowArray<'a, T, Ix1>> {
        if let Self::Array(array) = self.get(name)
            && let Some(Ok(view)) = T::borrowed(array).map(|view| view.clone().into_dimensionality())
        {
            return Ok(view.into());
        }
        Ok(Array1::from_vec(self.array(name)?.into_owned()).into())
    }

    /// Numbers whose products cannot overflow; with `len`, exactly so many.
    pub fn finite(&self, name: &str, len: Option<usize>) -> Result<Vec<f64>> {
        let values = self.array::<f64>(name)?.into_owned();
        ensure!(len.is_none_or(|len| len == values.len()), "{name} of the wrong shape");
        ensure!(values.iter().all(|x| x.abs() < 1e200), "{name} that are not finite");
        Ok(values)
    }

    /// Positions, each of them below `of`.
    pub fn positions(&self, name: &str, of: usize) -> Result<Vec<usize>> {
        let within = |&at: &i64| usize::try_from(at).ok().filter(|&at| at < of);
        let positions: Option<_> = self.array(name)?.iter().map(within).collect();
        positions.ok_or_else(|| wrong(name, &format!("positions below {of}")))
    }

    /// How many numbers or bytes of text it holds.
    pub fn size(&self) -> usize {
        match self {
            Self::None | Self::Number(_) => 1,
            Self::Text(text) => text.len(),
            Self::Array(array) => array.shape().iter().product(),
            Self::List(items) => items.iter().map(Self::size).sum(),
            Self::Map(entries) => entries.iter().map(|(_, value)| value.size()).sum(),
        }
    }
}
