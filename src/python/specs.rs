//! Python's dicts, lists and arrays as the typed data of nodes. A new op needs nothing here.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyList, PyString, PyTuple};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::call::run;
use super::views::{Array, numbers};
use crate::model::tensors::Tensors;
use crate::model::value::Value;
use crate::model::{nodes, reader};
use crate::ops;

const MAX_DEPTH: usize = 16;

/// Each array goes into `arrays`, and its position takes its place. With `shares`, one that comes again has the same.
pub fn value_of<'py>(
    given: &Bound<'py, PyAny>,
    arrays: &mut Vec<Array<'py>>,
    shares: bool,
) -> PyResult<Value> {
    Reading { arrays, places: shares.then(FxHashMap::default) }.value(given, 0)
}

struct Reading<'a, 'py> {
    arrays: &'a mut Vec<Array<'py>>,
    /// By address.
    places: Option<FxHashMap<usize, usize>>,
}

impl<'py> Reading<'_, 'py> {
    fn value(&mut self, given: &Bound<'py, PyAny>, depth: usize) -> PyResult<Value> {
        if depth > MAX_DEPTH {
            return Err(PyValueError::new_err("a node's data is nested too deeply"));
        }
        Ok(if given.is_none() {
            Value::None
        } else if let Ok(array) = given.cast() {
            let next = self.arrays.len();
            let place =
                self.places.as_mut().map_or(next, |own| *own.entry(given.as_ptr() as usize).or_insert(next));
            self.arrays.extend((place == next).then(|| Bound::clone(array)));
            Value::tensor(place)
        } else if given.is_instance_of::<PyString>() {
            Value::Text(given.extract()?)
        } else if given.is_instance_of::<PyList>() || given.is_instance_of::<PyTuple>() {
            Value::List(given.try_iter()?.map(|item| self.value(&item?, depth + 1)).collect::<PyResult<_>>()?)
        } else if let Ok(dict) = given.cast::<PyDict>() {
            let entries = dict.iter().map(|(key, item)| Ok((key.extract()?, self.value(&item, depth + 1)?)));
            Value::Map(entries.collect::<PyResult<_>>()?)
        } else if let Ok(number) = given.cast::<PyFloat>() {
            Value::Float(number.value())
        } else if let Ok(bit) = given.cast::<PyBool>() {
            Value::Bool(bit.is_true())
        } else {
            // Python's integers, and NumPy's scalars.
            (given.extract().map(Value::Integer))
                .or_else(|_| given.extract().map(Value::Bool))
                .or_else(|_| given.extract().map(Value::Float))?
        })
    }
}

/// Calls `build` with the typed form of some data, and with the arrays that it refers to.
pub fn with_spec<S: DeserializeOwned, T>(
    data: &Bound<PyAny>,
    build: impl FnOnce(S, &Tensors) -> PyResult<T>,
) -> PyResult<T> {
    let mut arrays = Vec::new();
    let spec = value_of(data, &mut arrays, false)?.typed()?;
    build(spec, &Tensors(arrays.iter().map(numbers).collect::<PyResult<_>>()?))
}

/// A node's validated op, from `{tag: data}`. Any number of models can share it.
#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Op(pub Arc<dyn ops::Op>);

#[pymethods]
impl Op {
    #[new]
    fn new(data: &Bound<PyAny>, n_jobs: Option<i64>) -> PyResult<Self> {
        with_spec(data, |spec: nodes::Spec, tensors| {
            run(data.py(), n_jobs, tensors.size(), |workers| spec.build(tensors, workers)).map(Self)
        })
    }

    /// Roughly the cycles that a row takes.
    #[getter]
    fn cost(&self) -> f64 {
        self.0.cost()
    }
}

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Reader(pub Arc<reader::Reader>);

#[pymethods]
impl Reader {
    #[new]
    fn new(data: &Bound<PyAny>) -> PyResult<Self> {
        with_spec(data, |spec, tensors| Ok(Self(Arc::new(reader::Reader::new(spec, tensors)?))))
    }
}
