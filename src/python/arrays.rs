//! The array functions.

use numpy::Element;
use numpy::prelude::*;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::call::run;
use super::views::{Members, Output};
use crate::combine::{Combiner, Mode, Range, Weights, arrays, labels, rank};
use crate::error::Result;
use crate::float::Float;
use crate::pool::Workers;

#[pyfunction]
pub fn check_weights(weights: Option<Vec<f64>>, members: usize) -> PyResult<()> {
    Weights::new(weights.as_deref(), members)?;
    Ok(())
}

/// Fills an array that has one member's shape and type.
fn reduce<'py, T: Element + bytemuck::Pod>(
    members: &Members<'py>,
    weights: &Weights,
    n_jobs: Option<i64>,
    kernel: impl FnOnce(&[ndarray::ArrayView2<T>], Workers, &mut [T]) -> Result<()> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let (sample, shape) = members.sample();
    let mut output = Output::<T>::new(sample.py(), shape)?;
    if !sample.is_empty() {
        let (tables, out) = (members.tables(weights.kept())?, output.slice()?);
        run(sample.py(), n_jobs, tables.len() * out.len(), |workers| kernel(&tables, workers, out))?;
    }
    Ok(output.finish())
}

/// `normalize` is `None` for regression values. One probability a row is that of the second of two classes.
#[pyfunction]
pub fn combine<'py>(
    members: Members<'py>,
    rule: &str,
    weights: Option<Vec<f64>>,
    normalize: Option<bool>,
    omit: bool,
    n_jobs: Option<i64>,
) -> PyResult<Bound<'py, PyAny>> {
    let weights = Weights::new(weights.as_deref(), members.count())?;
    let (sample, shape) = members.sample();
    let width = shape.get(1).copied().unwrap_or(1);
    let job = match (rule, normalize) {
        ("rank", None) => Job::Ranks(weights, omit),
        (_, None) => Job::Rows(Combiner::new(rule, weights, width, Mode::Values, omit)?),
        // For two classes these need only the second's probability.
        ("average" | "median", Some(_)) if width == 1 => {
            let mut combiner = Combiner::new(rule, weights, 1, Mode::Values, omit)?;
            combiner.range = Range::Chance;
            Job::Rows(combiner)
        }
        (_, Some(normalize)) => {
            let mode = if normalize { Mode::Probabilities } else { Mode::Scores };
            let combiner = Combiner::new(rule, weights, if width == 1 { 2 } else { width }, mode, omit)?;
            if width == 1 { Job::Chances(combiner) } else { Job::Rows(combiner) }
        }
    };
    if sample.dtype().itemsize() == 4 {
        job.run::<f32>(&members, n_jobs)
    } else {
        job.run::<f64>(&members, n_jobs)
    }
}

enum Job {
    Rows(Combiner),
    Chances(Combiner),
    Ranks(Weights, bool),
}

impl Job {
    fn run<'py, T: Float + Element>(
        &self,
        members: &Members<'py>,
        n_jobs: Option<i64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (Self::Rows(Combiner { weights, .. })
        | Self::Chances(Combiner { weights, .. })
        | Self::Ranks(weights, _)) = self;
        reduce::<T>(members, weights, n_jobs, |all, workers, out| match self {
            Self::Rows(combiner) => arrays::combine(combiner, all, workers, out),
            Self::Chances(combiner) => arrays::combine_chances(combiner, all, workers, out),
            Self::Ranks(weights, omit) => rank::combine(all, weights, *omit, workers, out),
        })
    }
}

/// Members are vectors of numbers, or tables with one text's code units in each row.
#[pyfunction]
pub fn vote<'py>(
    members: Members<'py>,
    weights: Option<Vec<f64>>,
    n_jobs: Option<i64>,
) -> PyResult<Bound<'py, PyAny>> {
    let weights = &Weights::new(weights.as_deref(), members.count())?;
    let (sample, shape) = members.sample();
    let dtype = sample.dtype();
    macro_rules! by_type {
        ($($kind:pat => $kernel:ident::<$label:ty>),+) => {
            match (shape.len(), dtype.kind(), dtype.itemsize()) {
                $($kind => reduce::<$label>(&members, weights, n_jobs, |all, workers, out| {
                    labels::$kernel(all, weights, workers, out)
                }),)+
                _ => Err(PyTypeError::new_err(format!("cannot vote on labels of type {dtype}"))),
            }
        };
    }
    by_type!(
        (1, b'i', 1) => vote::<i8>, (1, b'i', 2) => vote::<i16>, (1, b'i', 4) => vote::<i32>, (1, b'i', 8) => vote::<i64>,
        (1, b'u', 1) => vote::<u8>, (1, b'u', 2) => vote::<u16>, (1, b'u', 4) => vote::<u32>, (1, b'u', 8) => vote::<u64>,
        (1, b'f', 4) => vote::<f32>, (1, b'f', 8) => vote::<f64>,
        (2, b'u', 1) => vote_text::<u8>, (2, b'u', 4) => vote_text::<u32>
    )
}
