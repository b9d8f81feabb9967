//! The metrics of the weight search.

use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::run;
use super::views::{Array, Members, Output, slice};
use crate::combine::temper::Temper;
use crate::select::{self, Blend, Candidates, Loss, Tables};

/// The sum of the outputs chosen so far, and their number.
type Chosen<'py> = Option<(Array<'py>, usize)>;

/// The candidates, and how many values they hold.
fn candidates<'a>(members: &'a Members, chosen: &'a Chosen) -> PyResult<(Candidates<'a>, usize)> {
    let all: Vec<usize> = (0..members.count()).collect();
    if all.is_empty() {
        return Err(PyValueError::new_err("there are no members to score"));
    }
    let (sample, shape) = members.sample();
    let tables = match sample.dtype().itemsize() {
        4 => Tables::Float32(members.tables(&all)?),
        _ => Tables::Float64(members.tables(&all)?),
    };
    let chosen = chosen.as_ref().map(|(sum, count)| slice(sum).map(|sum| (sum, *count))).transpose()?;
    Ok((Candidates::new(tables, chosen)?, all.len() * shape.iter().product::<usize>()))
}

#[pyfunction]
pub fn against_rest<'py>(
    members: Members<'py>,
    classes: Array<'py>,
    n_jobs: Option<i64>,
) -> PyResult<Bound<'py, PyAny>> {
    let (candidates, work) = candidates(&members, &None)?;
    let mut output = Output::<f64>::new(classes.py(), &[members.count(), classes.len(), 2])?;
    let (own, out) = (slice(&classes)?, output.slice()?.as_chunks_mut().0);
    run(classes.py(), n_jobs, work, |workers| candidates.against_rest(own, workers, out))?;
    Ok(output.finish())
}

#[pyfunction]
pub fn total_losses<'py>(
    members: Members<'py>,
    chosen: Chosen<'py>,
    truth: Array<'py>,
    sample_weight: Option<Array<'py>>,
    loss: &str,
    classes: usize,
    n_jobs: Option<i64>,
) -> PyResult<Vec<f64>> {
    let ((candidates, work), loss) = (candidates(&members, &chosen)?, Loss::named(loss)?);
    let (py, truth, weights) = (truth.py(), slice(&truth)?, sample_weight.as_ref().map(slice).transpose()?);
    run(py, n_jobs, work, |workers| select::total_losses(&candidates, loss, truth, classes, weights, workers))
}

#[pyfunction]
pub fn total_mistakes<'py>(
    members: Members<'py>,
    chosen: Chosen<'py>,
    truth: Array<'py>,
    sample_weight: Option<Array<'py>>,
    reach: f64,
    n_jobs: Option<i64>,
) -> PyResult<Vec<f64>> {
    let (candidates, work) = candidates(&members, &chosen)?;
    let (py, truth, weights) = (truth.py(), slice(&truth)?, sample_weight.as_ref().map(slice).transpose()?);
    run(py, n_jobs, work, |workers| select::total_mistakes(candidates, truth, weights, reach, workers))
}

#[pyfunction]
pub fn ordered_pairs<'py>(
    members: Members<'py>,
    chosen: Chosen<'py>,
    truth: Array<'py>,
    sample_weight: Option<Array<'py>>,
    positive: usize,
    n_jobs: Option<i64>,
) -> PyResult<Vec<f64>> {
    let (candidates, work) = candidates(&members, &chosen)?;
    let (py, truth, weights) = (truth.py(), slice(&truth)?, sample_weight.as_ref().map(slice).transpose()?);
    run(py, n_jobs, work, |workers| select::ordered_pairs(&candidates, truth, positive, weights, workers))
}

#[pyfunction]
pub fn row_losses<'py>(
    members: Members<'py>,
    truth: Array<'py>,
    loss: &str,
    classes: usize,
    n_jobs: Option<i64>,
) -> PyResult<Bound<'py, PyAny>> {
    let ((candidates, work), loss) = (candidates(&members, &None)?, Loss::named(loss)?);
    let mut output = Output::<f64>::new(truth.py(), &members.sample().1[..1])?;
    let (own, out) = (slice(&truth)?, output.slice()?);
    run(truth.py(), n_jobs, work, |workers| {
        select::row_losses(&candidates, loss, own, classes, workers, out)
    })?;
    Ok(output.finish())
}

#[pyfunction]
pub fn blend_loss<'py>(
    members: Members<'py>,
    weights: Array<'py>,
    temper: (f64, f64),
    truth: Array<'py>,
    sample_weight: Option<Array<'py>>,
    n_jobs: Option<i64>,
) -> PyResult<Vec<f64>> {
    let ((candidates, work), temper) = (candidates(&members, &None)?, Temper::new(temper.0, temper.1)?);
    let row_weights = sample_weight.as_ref().map(slice).transpose()?;
    let blend = Blend { weights: slice(&weights)?, temper, truth: slice(&truth)?, row_weights };
    run(truth.py(), n_jobs, work, |workers| blend.loss(&candidates, workers))
}
