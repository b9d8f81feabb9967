//! NumPy arrays as Rust views. Every `unsafe` use of NumPy's memory is here.

use ndarray::{ArrayView, ArrayView2, Axis, Dimension, Ix1, Ix2, Ix3};
use numpy::prelude::*;
use numpy::{Element, PyArray, PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::program::array;

pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// A view with any strides. It skips rust-numpy's borrow table, which is quadratic in the views of one base.
pub fn view<'a, T: Element, D: Dimension + 'a>(array: &'a Array) -> PyResult<ArrayView<'a, T, D>> {
    let array = array.cast::<PyArray<T, D>>()?;
    let mut steps = array.strides().iter().zip(array.shape());
    if !array.data().is_aligned()
        || steps.any(|(stride, &len)| len > 1 && stride % size_of::<T>() as isize != 0)
    {
        return Err(PyValueError::new_err("the array is not aligned"));
    }
    // SAFETY: the type and alignment are checked, and `array` keeps the memory alive. This crate writes
    // only to new arrays. As in NumPy itself, callers must not write to an input during a call.
    Ok(unsafe { array.as_array() })
}

pub fn slice<'a, T: Element>(array: &'a Array) -> PyResult<&'a [T]> {
    view::<T, ndarray::IxDyn>(array)?
        .to_slice()
        .ok_or_else(|| PyValueError::new_err("the array is not contiguous"))
}

/// The memory of an array of any type that is contiguous in either order; else nothing.
pub fn bytes<'a>(array: &'a Array) -> &'a [u8] {
    if array.is_empty() || !array.is_contiguous() {
        return &[];
    }
    // SAFETY: a contiguous array has this many bytes from its data pointer on, and `array` keeps them alive.
    unsafe {
        std::slice::from_raw_parts(
            (*array.as_array_ptr()).fields.data.cast(),
            array.len() * array.dtype().itemsize(),
        )
    }
}

/// Whether `numbers_or_bools` can read an array of numbers as it is.
pub fn is_readable(array: &Array) -> bool {
    let dtype = array.dtype();
    array.is_aligned()
        && dtype.is_native_byteorder() != Some(false)
        && (dtype.kind(), dtype.itemsize()) != (b'f', 2)
}

/// The array itself if it `is_readable`, and else a copy that is.
pub fn converted(array: &Array) -> PyResult<Py<PyUntypedArray>> {
    if is_readable(array) {
        return Ok(array.clone().unbind());
    }
    let (letter, size) = (char::from(array.dtype().kind()), array.dtype().itemsize());
    let name = format!("{letter}{}", if letter == 'f' { size.max(4) } else { size });
    Ok(array.call_method1("astype", (name,))?.cast_into()?.unbind())
}

/// A view of an array of any number type.
pub fn numbers<'a, D: Dimension + 'a>(array: &'a Array) -> PyResult<array::Array<'a, D>> {
    use array::Array::*;
    let dtype = array.dtype();
    Ok(match (dtype.kind(), dtype.itemsize()) {
        (b'f', 8) => F64(view(array)?),
        (b'f', 4) => F32(view(array)?),
        (b'i', 8) => I64(view(array)?),
        (b'i', 4) => I32(view(array)?),
        (b'i', 2) => I16(view(array)?),
        (b'i', 1) => I8(view(array)?),
        (b'u', 8) => U64(view(array)?),
        (b'u', 4) => U32(view(array)?),
        (b'u', 2) => U16(view(array)?),
        (b'u', 1) => U8(view(array)?),
        _ => return Err(PyValueError::new_err(format!("cannot read an array of type {dtype}"))),
    })
}

/// `numbers`, with booleans as 0 and 1; and whether they were booleans.
pub fn numbers_or_bools<'a, D: Dimension + 'a>(array: &'a Array) -> PyResult<(array::Array<'a, D>, bool)> {
    if array.dtype().kind() != b'b' {
        return Ok((numbers(array)?, false));
    }
    let bools = array.cast::<PyArray<bool, D>>()?.as_raw_array();
    // SAFETY: as in `view`. A NumPy boolean is one byte, and every byte is a `u8`.
    Ok((array::Array::U8(unsafe { bools.cast::<u8>().deref_into_view() }), true))
}

/// The members' outputs: one array with the members along its first axis, or a list of arrays.
#[derive(FromPyObject)]
pub enum Members<'py> {
    Tensor(Array<'py>),
    List(Vec<Array<'py>>),
}

impl<'py> Members<'py> {
    pub fn count(&self) -> usize {
        match self {
            Self::Tensor(tensor) => tensor.shape().first().copied().unwrap_or(0),
            Self::List(list) => list.len(),
        }
    }

    /// An array that has the members' type, and the shape of one member. There must be a member.
    pub fn sample(&self) -> (&Array<'py>, &[usize]) {
        match self {
            Self::Tensor(tensor) => (tensor, &tensor.shape()[1..]),
            Self::List(list) => (&list[0], list[0].shape()),
        }
    }

    /// The chosen members as tables of one shape; a vector is one column.
    pub fn tables<T: Element>(&self, chosen: &[usize]) -> PyResult<Vec<ArrayView2<'_, T>>> {
        let tables: Vec<_> = match self {
            Self::Tensor(tensor) => {
                let tensor = match tensor.ndim() {
                    2 => view::<T, Ix2>(tensor)?.insert_axis(Axis(2)),
                    _ => view::<T, Ix3>(tensor)?,
                };
                chosen.iter().map(|&member| tensor.index_axis_move(Axis(0), member)).collect()
            }
            Self::List(list) => chosen.iter().map(|&member| table(&list[member])).collect::<PyResult<_>>()?,
        };
        let shape = self.sample().1;
        let expected = (shape.first().copied().unwrap_or(0), shape.get(1).copied().unwrap_or(1));
        match tables.iter().all(|table| table.dim() == expected) {
            true => Ok(tables),
            false => Err(PyValueError::new_err("the members' outputs differ in shape")),
        }
    }
}

pub fn table<'a, T: Element>(array: &'a Array) -> PyResult<ArrayView2<'a, T>> {
    Ok(if array.ndim() == 1 { view::<T, Ix1>(array)?.insert_axis(Axis(1)) } else { view(array)? })
}

/// NumPy allocates, because it asks for huge pages and raises `MemoryError` where Rust would abort.
fn empty<'py>(dtype: &Bound<'py, PyArrayDescr>, shape: &[usize]) -> PyResult<Array<'py>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let shape = pyo3::types::PyTuple::new(dtype.py(), shape)?;
    Ok(EMPTY.import(dtype.py(), "numpy", "empty")?.call1((shape, dtype))?.cast_into()?)
}

/// An `Output` whose type is known only as it runs.
pub struct Blank<'py>(Array<'py>);

impl<'py> Blank<'py> {
    pub fn new(dtype: &Bound<'py, PyArrayDescr>, shape: &[usize]) -> PyResult<Self> {
        if dtype.has_object() {
            return Err(PyValueError::new_err("an output cannot hold objects"));
        }
        empty(dtype, shape).map(Self)
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        let len = self.0.len() * self.0.dtype().itemsize();
        // SAFETY: the array is new and row-major, nothing else refers to it, and any bytes are items of its type.
        unsafe { std::slice::from_raw_parts_mut((*self.0.as_array_ptr()).fields.data.cast(), len) }
    }

    pub fn finish(self) -> Array<'py> {
        self.0
    }
}

/// A new row-major array that Python has not seen yet.
pub struct Output<'py, T>(Bound<'py, PyArray<T, ndarray::IxDyn>>);

impl<'py, T: Element + bytemuck::Pod> Output<'py, T> {
    pub fn new(py: Python<'py>, shape: &[usize]) -> PyResult<Self> {
        Ok(Self(empty(&numpy::dtype::<T>(py), shape)?.cast_into()?))
    }

    pub fn slice(&mut self) -> PyResult<&mut [T]> {
        // SAFETY: nothing else refers to the array, and every bit pattern is a `T`.
        Ok(unsafe { self.0.as_slice_mut() }?)
    }

    pub fn finish(self) -> Bound<'py, PyAny> {
        self.0.into_any()
    }
}
