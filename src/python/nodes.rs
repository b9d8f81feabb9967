//! Reads any node's plain data. A new op needs nothing here.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use pyo3::{exceptions::PyValueError, intern};

use super::call::run;
use super::views::{Array, numbers};
use crate::ops;
use crate::program::data::Data;

const MAX_DEPTH: usize = 16;

/// `Data`, holding on to the Python objects whose memory it will borrow.
pub enum Held<'py> {
    None,
    Number(f64),
    Text(PyBackedStr),
    Array(Array<'py>),
    List(Vec<Held<'py>>),
    Map(Vec<(PyBackedStr, Held<'py>)>),
}

impl<'py> Held<'py> {
    /// An instance, such as a dataclass's, reads as the map of its attributes.
    pub fn new(value: &Bound<'py, PyAny>, depth: usize) -> PyResult<Self> {
        if depth > MAX_DEPTH {
            return Err(PyValueError::new_err("a node's data is nested too deeply"));
        }
        Ok(if value.is_none() {
            Self::None
        } else if let Ok(array) = value.cast() {
            Self::Array(Bound::clone(array))
        } else if value.is_instance_of::<PyString>() {
            Self::Text(value.extract()?)
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            Self::List(value.try_iter()?.map(|item| Self::new(&item?, depth + 1)).collect::<PyResult<_>>()?)
        } else if let Ok(dict) = value.cast::<PyDict>() {
            let entries = dict.iter().map(|(key, value)| Ok((key.extract()?, Self::new(&value, depth + 1)?)));
            Self::Map(entries.collect::<PyResult<_>>()?)
        } else if let Ok(number) = value.extract() {
            Self::Number(number)
        } else {
            Self::new(&value.getattr(intern!(value.py(), "__dict__"))?, depth + 1)?
        })
    }

    pub fn data(&self) -> PyResult<Data<'_>> {
        Ok(match self {
            Self::None => Data::None,
            Self::Number(number) => Data::Number(*number),
            Self::Text(text) => Data::Text(text),
            Self::Array(array) => Data::Array(numbers(array)?),
            Self::List(items) => Data::List(items.iter().map(Self::data).collect::<PyResult<_>>()?),
            Self::Map(entries) => Data::Map(
                entries.iter().map(|(key, value)| Ok((&**key, value.data()?))).collect::<PyResult<_>>()?,
            ),
        })
    }
}

/// A node's validated op. It has its own copy of the data, and any number of programs can share it.
#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Op(pub Arc<dyn ops::Op>);

#[pymethods]
impl Op {
    #[new]
    fn new(tag: &str, data: &Bound<PyAny>, n_jobs: Option<i64>) -> PyResult<Self> {
        let (py, held) = (data.py(), Held::new(data, 0)?);
        let data = held.data()?;
        run(py, n_jobs, data.size(), |workers| ops::build(tag, &data, workers)).map(Self)
    }

    /// Roughly the cycles that a row takes.
    #[getter]
    fn cost(&self) -> f64 {
        self.0.cost()
    }
}
