//! Prediction for a batch of rows.

use numpy::prelude::*;
use numpy::{PyArray1, PyReadwriteArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::run;
use super::models::Model;
use super::views::{Array, slice, view};
use crate::engine::{self, Job, Member, Out};
use crate::models::tiles::Table;

type Doubts<'py> = Option<(Bound<'py, PyArray1<usize>>, Vec<usize>)>;

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Engine(engine::Engine);

#[pymethods]
impl Engine {
    #[new]
    fn new(
        rule: &str,
        weights: Vec<f64>,
        width: usize,
        classify: bool,
        remaining: f64,
        first_wins: bool,
    ) -> PyResult<Self> {
        Ok(Self(engine::Engine::new(rule, &weights, width, classify, remaining, first_wins)?))
    }

    /// Each member has a model and its X, or no model and its own answers. Fills `out`, and returns any doubts.
    fn run<'py>(
        &self,
        request: &str,
        models: Vec<Option<Bound<'py, Model>>>,
        inputs: Vec<Array<'py>>,
        out: Vec<Array<'py>>,
        n_jobs: Option<i64>,
    ) -> PyResult<Doubts<'py>> {
        let Some(first) = out.first() else { return Err(PyValueError::new_err("there is no output")) };
        let job = &self.job(&models, &inputs, first.shape().first().copied().unwrap_or(0))?;
        let work = (self.0.cost(job) * job.rows as f64) as usize;
        let fill = |out: Out| run(first.py(), n_jobs, work, |workers| self.0.run(job, workers, out));
        let doubts = match (request, &out[..]) {
            ("combined", [out]) => fill(Out::Combined(writable(out)?.as_slice_mut()?)),
            ("labels", [out]) => fill(Out::Labels(writable(out)?.as_slice_mut()?)),
            ("spread", [out, spread]) => {
                fill(Out::Spread(writable(out)?.as_slice_mut()?, writable(spread)?.as_slice_mut()?))
            }
            ("members", [out]) if self.0.takes_votes() => fill(Out::Votes(writable(out)?.as_slice_mut()?)),
            ("members", [out]) => fill(Out::Outputs(writable(out)?.as_slice_mut()?)),
            _ => Err(PyValueError::new_err(format!("unknown request '{request}'"))),
        }?;
        Ok((!doubts.rows.is_empty())
            .then(|| (doubts.rows.into_pyarray(first.py()), doubts.members.into_iter().collect())))
    }
}

impl Engine {
    fn job<'a>(
        &self,
        models: &'a [Option<Bound<Model>>],
        inputs: &'a [Array],
        rows: usize,
    ) -> PyResult<Job<'a>> {
        let mut job = Job { voters: Vec::with_capacity(models.len()), tables: Vec::new(), rows };
        let mut sources: Vec<&Array> = Vec::new();
        for (model, input) in models.iter().zip(inputs) {
            job.voters.push(match model {
                None if self.0.takes_votes() => Member::Votes(slice(input)?),
                None => Member::Outputs(slice(input)?),
                Some(model) => {
                    let table = sources.iter().position(|source| source.is(input)).unwrap_or(sources.len());
                    if table == sources.len() {
                        sources.push(input);
                        let float32 = input.dtype().itemsize() == 4;
                        job.tables.push(if float32 {
                            Table::Float32(view(input)?)
                        } else {
                            Table::Float64(view(input)?)
                        });
                    }
                    Member::Native(&model.get().0, table)
                }
            });
        }
        Ok(job)
    }
}

fn writable<'py, T: numpy::Element>(array: &Array<'py>) -> PyResult<PyReadwriteArrayDyn<'py, T>> {
    Ok(array.cast::<numpy::PyArrayDyn<T>>()?.try_readwrite()?)
}
