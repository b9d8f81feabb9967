//! A view of an array of any number type.

use bytemuck::Pod;
use ndarray::{ArrayView, Dimension, IxDyn};
use num_traits::AsPrimitive;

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
        $crate::program::array::with_view!(@arms $array, $view, $body, F64 F32 I64 I32 I16 I8 U64 U32 U16 U8)
    };
    (@arms $array:expr, $view:ident, $body:expr, $($kind:ident)+) => {
        match $array {
            $($crate::program::array::Array::$kind($view) => $body,)+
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
