//! The sampler and the mixer of explanations.

use numpy::PyArray1;
use numpy::prelude::*;
use pyo3::prelude::*;

use super::call::run;
use super::model::Model;
use super::table::Table;
use super::views::{Array, Output, slice, table};
use crate::explain::mixer::{self, MixesView};
use crate::explain::sampler::{self, Settings};
use crate::program::Request;

type Flat<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(module = "fastvote._fastvote_core")]
pub struct Sampler(sampler::Sampler);

#[pymethods]
impl Sampler {
    #[new]
    fn new(
        codes: Array,
        ends: Array,
        backgrounds: usize,
        tolerance: f64,
        most_mixes: usize,
        seed: u64,
    ) -> PyResult<Self> {
        let settings = Settings { tolerance, most_mixes, seed };
        Ok(Self(sampler::Sampler::new(table(&codes)?, table(&ends)?, backgrounds, settings)?))
    }

    fn next_mixes<'py>(
        &mut self,
        py: Python<'py>,
    ) -> Option<(Flat<'py, i64>, Flat<'py, i64>, Flat<'py, u8>)> {
        let mixes = self.0.next_mixes()?;
        Some((
            mixes.explained.into_pyarray(py),
            mixes.background.into_pyarray(py),
            mixes.taken.into_pyarray(py),
        ))
    }

    fn add(&mut self, outputs: Array) -> PyResult<()> {
        Ok(self.0.add(slice(&outputs)?)?)
    }

    /// The values, their standard errors, and how many rows fell short of the tolerance.
    fn results<'py>(&self, py: Python<'py>) -> (Flat<'py, f64>, Flat<'py, f64>, usize) {
        let rows = self.0.rows.iter();
        (
            PyArray1::from_iter(py, rows.clone().flat_map(|row| &row.values).copied()),
            PyArray1::from_iter(py, rows.clone().flat_map(|row| &row.errors).copied()),
            rows.filter(|row| row.missed_tolerance).count(),
        )
    }
}

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Mixer {
    mixer: mixer::Mixer,
    model: Py<Model>,
}

#[pymethods]
impl Mixer {
    /// For a model that reads nothing but this table. `columns` has the column of X for each of its own.
    #[new]
    fn new(py: Python, model: Py<Model>, rows: &Table, columns: Vec<usize>) -> PyResult<Self> {
        let converted = rows.converted(py)?;
        let (rows, own) = (converted.as_ref().unwrap_or(rows), &model.get().model);
        let given = own
            .sources()
            .map(|(source, _)| rows.given(py, source.reader.as_deref()))
            .collect::<PyResult<_>>()?;
        Ok(Self { mixer: mixer::Mixer::new(own, given, rows.rows, &columns)?, model })
    }

    #[getter]
    fn columns(&self) -> Vec<usize> {
        self.mixer.columns()
    }

    /// A row of outputs for each mix, and the mixes that are doubted.
    fn predict<'py>(
        &self,
        explained: Array<'py>,
        background: Array<'py>,
        taken: Array<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, Vec<usize>)> {
        let (py, Model { model, n_jobs, .. }) = (taken.py(), self.model.get());
        let asked = MixesView {
            explained: slice(&explained)?,
            background: slice(&background)?,
            taken: table(&taken)?,
        };
        let width = model.outputs(Request::Combined)[0].and_then(|own| own.columns).unwrap_or(1);
        let mut output = Output::<f64>::new(py, &[explained.len(), width])?;
        let (out, work) = (output.slice()?, model.cost(Request::Combined)? as usize * explained.len());
        let doubted = run(py, *n_jobs, work, |workers| self.mixer.predict(model, asked, workers, out))?;
        Ok((output.finish(), doubted))
    }
}
