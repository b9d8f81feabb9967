//! A compiled file for Python.

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::call::run;
use super::model::Model;
use super::records::Schema;
use super::specs::{value_of, with_spec};
use super::views::{Array, bytes, numbers};
use crate::model::file::{self, Compiled};

/// The bytes of the file with this description, whose arrays become its tensors.
#[pyfunction]
pub fn write_file<'py>(description: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    let mut arrays = Vec::new();
    let text = value_of(description, &mut arrays, true)?.into_json().to_string();
    let tensors = arrays.iter().map(numbers).collect::<PyResult<Vec<_>>>()?;
    Ok(PyBytes::new(description.py(), &file::write(text, &tensors)?))
}

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct File {
    compiled: Compiled,
    n_jobs: Option<i64>,
}

#[pymethods]
impl File {
    #[new]
    fn new(py: Python, bytes: &[u8], n_jobs: Option<i64>) -> PyResult<Self> {
        Ok(Self { compiled: run(py, n_jobs, bytes.len(), |workers| Compiled::open(bytes, workers))?, n_jobs })
    }

    /// As JSON: all of its description that is for Python to show or to act on.
    fn about(&self) -> String {
        let file = &self.compiled;
        let classes: Vec<_> = file.classes().iter().map(|own| (&own.labels, &own.dtype)).collect();
        let about = (
            file.summary(),
            file.features(),
            file.feature_names(),
            file.columns(),
            classes,
            file.absent_is_zero(),
        );
        serde_json::to_string(&about).expect("it was read from JSON")
    }

    /// What reads its records. None if its columns have no names.
    fn schema(&self, py: Python) -> Option<Schema> {
        let columns = self.compiled.columns();
        (self.compiled.feature_names().is_some() && !columns.is_empty())
            .then(|| Schema::of(py, columns.to_vec(), String::new()))
    }

    fn has(&self, layout: &Bound<PyAny>, method: &Bound<PyAny>) -> PyResult<bool> {
        Ok(self.compiled.has(named(layout)?, named(method)?))
    }

    /// It writes each label as its item of `classes`.
    fn model(
        &self,
        layout: &Bound<PyAny>,
        method: &Bound<PyAny>,
        output: usize,
        classes: Option<Array>,
    ) -> PyResult<Model> {
        let (py, layout, method) = (layout.py(), named(layout)?, named(method)?);
        let written = classes.as_ref().map_or(&[][..], bytes).to_vec();
        let build =
            |workers: crate::pool::Workers| self.compiled.model(layout, method, output, written, workers);
        Ok(Model::of(run(py, self.n_jobs, usize::MAX, build)?, classes, self.n_jobs))
    }
}

fn named<T: serde::de::DeserializeOwned>(name: &Bound<PyAny>) -> PyResult<T> {
    with_spec(name, |found, _| Ok(found))
}
