//! Python's dicts, lists and arrays as the typed data of nodes. A new op needs nothing here.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyList, PyString, PyTuple};
use serde::de::value::{self, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::call::run;
use super::views::{Array, numbers};
use crate::model::tensors::Tensors;
use crate::model::{nodes, reader};
use crate::ops;

const MAX_DEPTH: usize = 16;

/// As JSON's values, but a float keeps all its bits, also those of a NaN.
enum Value {
    None,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

impl Value {
    /// Each array goes into `arrays`, and its position takes its place.
    fn new<'py>(given: &Bound<'py, PyAny>, arrays: &mut Vec<Array<'py>>, depth: usize) -> PyResult<Self> {
        if depth > MAX_DEPTH {
            return Err(PyValueError::new_err("a node's data is nested too deeply"));
        }
        Ok(if given.is_none() {
            Self::None
        } else if let Ok(array) = given.cast() {
            arrays.push(Bound::clone(array));
            Self::Map(vec![("tensor".into(), Self::Integer(arrays.len() as i64 - 1))])
        } else if given.is_instance_of::<PyString>() {
            Self::Text(given.extract()?)
        } else if given.is_instance_of::<PyList>() || given.is_instance_of::<PyTuple>() {
            let items = given.try_iter()?.map(|item| Self::new(&item?, arrays, depth + 1));
            Self::List(items.collect::<PyResult<_>>()?)
        } else if let Ok(dict) = given.cast::<PyDict>() {
            let entries =
                dict.iter().map(|(key, item)| Ok((key.extract()?, Self::new(&item, arrays, depth + 1)?)));
            Self::Map(entries.collect::<PyResult<_>>()?)
        } else if let Ok(number) = given.cast::<PyFloat>() {
            Self::Float(number.value())
        } else if let Ok(bit) = given.cast::<PyBool>() {
            Self::Bool(bit.is_true())
        } else {
            // Python's integers, and NumPy's scalars.
            (given.extract().map(Self::Integer))
                .or_else(|_| given.extract().map(Self::Bool))
                .or_else(|_| given.extract().map(Self::Float))?
        })
    }
}

impl IntoDeserializer<'_> for Value {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Value {
    type Error = value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, value::Error> {
        match self {
            Self::None => visitor.visit_unit(),
            Self::Bool(bit) => visitor.visit_bool(bit),
            Self::Integer(number) => visitor.visit_i64(number),
            Self::Float(number) => visitor.visit_f64(number),
            Self::Text(text) => visitor.visit_string(text),
            Self::List(items) => SeqDeserializer::new(items.into_iter()).deserialize_any(visitor),
            Self::Map(entries) => MapDeserializer::new(entries.into_iter()).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, value::Error> {
        if let Self::None = self { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, value::Error> {
        match self {
            Self::Text(tag) => visitor.visit_enum(tag.into_deserializer()),
            Self::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(entries.into_iter())))
            }
            other => other.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// Calls `build` with the typed form of some data, and with the arrays that it refers to.
pub fn with_spec<S: DeserializeOwned, T>(
    data: &Bound<PyAny>,
    build: impl FnOnce(S, &Tensors) -> PyResult<T>,
) -> PyResult<T> {
    let mut arrays = Vec::new();
    let spec = S::deserialize(Value::new(data, &mut arrays, 0)?);
    let spec = spec.map_err(|error| PyValueError::new_err(error.to_string()))?;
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
