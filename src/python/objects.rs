//! Python's own strings and numbers as a column's values. No Python code runs while they are read.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString, PyType};

use crate::program::column::Reading;
use crate::program::vocabulary::{REFUSED, Sort};

/// A column of text mostly repeats a few objects, so this many are remembered by their address.
const REMEMBERED: usize = 256;

pub struct Objects<'py> {
    py: Python<'py>,
    /// NumPy's scalars that a frame would hold as it holds Python's.
    scalars: &'static [(Py<PyType>, Sort)],
}

impl<'py> Objects<'py> {
    pub fn new(py: Python<'py>) -> PyResult<Self> {
        static SCALARS: PyOnceLock<Vec<(Py<PyType>, Sort)>> = PyOnceLock::new();
        let names =
            [("float64", Sort::Float), ("int64", Sort::Integer), ("str_", Sort::Text), ("bool_", Sort::Bool)];
        let scalar = |&(name, sort): &(&str, Sort)| {
            PyResult::Ok((py.import("numpy")?.getattr(name)?.cast_into()?.unbind(), sort))
        };
        Ok(Self { py, scalars: SCALARS.get_or_try_init(py, || names.iter().map(scalar).collect())? })
    }

    pub fn read<'a>(&self, cell: impl Fn(usize) -> &'a Py<PyAny>, reading: Reading, out: &mut [f64]) {
        if out.len() < REMEMBERED / 8 {
            return out.iter_mut().enumerate().for_each(|(row, out)| *out = self.number(cell(row), reading));
        }
        let mut seen = [(0, 0.0); REMEMBERED];
        for (row, out) in out.iter_mut().enumerate() {
            let address = cell(row).as_ptr() as u64;
            let known = &mut seen[(address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize];
            if known.0 != address {
                *known = (address, self.number(cell(row), reading));
            }
            *out = known.1;
        }
    }

    fn number(&self, cell: &Py<PyAny>, reading: Reading) -> f64 {
        let cell = cell.bind(self.py);
        let sort = if cell.is_exact_instance_of::<PyString>() {
            Sort::Text
        } else if cell.is_exact_instance_of::<PyFloat>() {
            Sort::Float
        } else if cell.is_exact_instance_of::<PyInt>() {
            Sort::Integer
        } else if cell.is_none() {
            return reading.null;
        } else if cell.is_exact_instance_of::<PyBool>() {
            Sort::Bool
        } else {
            let Some((_, sort)) = self.scalars.iter().find(|(class, _)| cell.get_type().is(class)) else {
                return REFUSED;
            };
            *sort
        };
        let read = match (sort, cell.cast::<PyString>()) {
            (Sort::Text, Ok(text)) => text.to_str().map(|text| reading.text(text.as_bytes())),
            _ => cell.extract().map(|number| reading.number(number, sort)),
        };
        read.unwrap_or(REFUSED)
    }
}
