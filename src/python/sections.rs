//! Reads text in sections of `name=numbers` lines, as LightGBM writes its trees, without an object for each line.

use std::collections::BTreeSet;

use numpy::PyArray1;
use pyo3::prelude::*;

use super::call::run;
use crate::error::Error;

type Column<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<i64>>);

/// For each of the `wanted` names: all its numbers, end to end, and how many each section has. Beside those, the
/// names of all lines.
#[pyfunction]
pub fn read_sections<'py>(
    py: Python<'py>,
    text: &str,
    start: &str,
    wanted: Vec<String>,
    n_jobs: Option<i64>,
) -> PyResult<(Vec<Column<'py>>, BTreeSet<String>)> {
    let (mut names, mut lines) = (BTreeSet::new(), vec![Vec::new(); wanted.len()]);
    for (name, values) in
        text.lines().filter(|line| !line.is_empty()).map(|line| line.split_once('=').unwrap_or((line, "")))
    {
        if name == start {
            lines.iter_mut().for_each(|own| own.push(""));
        } else if let Some(line) =
            wanted.iter().position(|own| own == name).and_then(|at| lines[at].last_mut())
        {
            *line = values;
        }
        names.insert(name);
    }
    let column = |lines: &Vec<&str>| {
        let (mut numbers, mut counts) = (Vec::new(), Vec::with_capacity(lines.len()));
        for line in lines {
            let before = numbers.len();
            for word in line.split_ascii_whitespace() {
                numbers.push(word.parse().map_err(|_| Error::Invalid(format!("'{word}' is no number")))?);
            }
            counts.push((numbers.len() - before) as i64);
        }
        Ok((numbers, counts))
    };
    let columns = run(py, n_jobs, text.len() / 8, |workers| workers.map(lines.iter(), column))?;
    let arrays = |(numbers, counts)| (PyArray1::from_vec(py, numbers), PyArray1::from_vec(py, counts));
    Ok((columns.into_iter().map(arrays).collect(), names.into_iter().map(String::from).collect()))
}
