//! Assembling a program, and running it on a batch of rows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::run;
use super::nodes::{Held, Op};
use super::views::{Array, Output, bytes, bytes_mut, empty, numbers, slice};
use crate::engine::vote::Vote;
use crate::engine::{Given, Job};
use crate::error::MAX_CLASSES;
use crate::ops::{MAX_DENSE_FEATURES, MAX_FEATURES};
use crate::program::sparse::Csr;
use crate::program::table::{Column, Source, Table};
use crate::program::values::Shape;
use crate::program::{self, Node, Request};

/// Up to this many rows, a call that finds it must take the long way after all has lost little.
const SHORTCUT_ROWS: usize = 1024;

#[derive(FromPyObject)]
enum NodeSpec<'py> {
    Op(Bound<'py, Op>, Vec<usize>),
    /// What the caller's value holds, and its width.
    Given(String, usize),
}

#[derive(FromPyObject)]
enum SourceSpec<'py> {
    Matrix(Array<'py>),
    /// Each column, with the numbers of its categories if it holds their codes.
    Columns(Vec<(Array<'py>, Option<Array<'py>>)>),
}

#[derive(FromPyObject)]
enum GivenSpec<'py> {
    Array(Array<'py>),
    /// A table, and whether its integers are cast to float32.
    Table(SourceSpec<'py>, bool),
    /// A CSR matrix's `data`, `indices` and `indptr`.
    Sparse(Array<'py>, Array<'py>, Array<'py>),
}

impl GivenSpec<'_> {
    fn view(&self, shape: Shape) -> PyResult<Given<'_>> {
        let (source, integers_as_float32) = match (self, shape) {
            (Self::Array(array), Shape::Numbers(_)) => return Ok(Given::Numbers(slice(array)?)),
            (Self::Array(array), Shape::Labels(_)) => return Ok(Given::Labels(slice(array)?)),
            (Self::Sparse(values, columns, starts), _) => {
                return Ok(Given::Sparse(Csr {
                    values: numbers(values)?,
                    columns: numbers(columns)?,
                    starts: numbers(starts)?,
                }));
            }
            (Self::Array(matrix), _) => (Source::Matrix(numbers(matrix)?), false),
            (Self::Table(SourceSpec::Matrix(matrix), cast), _) => (Source::Matrix(numbers(matrix)?), *cast),
            (Self::Table(SourceSpec::Columns(columns), cast), _) => {
                let columns = columns.iter().map(|(values, lookup)| {
                    Ok(Column { values: numbers(values)?, lookup: lookup.as_ref().map(slice).transpose()? })
                });
                (Source::Columns(columns.collect::<PyResult<_>>()?), *cast)
            }
        };
        Ok(Given::Table(Table { source, integers_as_float32 }))
    }
}

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Program {
    program: program::Program,
    most_block_rows: usize,
    n_jobs: Option<i64>,
    spared: AtomicUsize,
}

#[pymethods]
impl Program {
    #[new]
    fn new(
        nodes: Vec<NodeSpec>,
        voters: Vec<Option<usize>>,
        vote: &Bound<PyAny>,
        request: &str,
        most_block_rows: Option<usize>,
        n_jobs: Option<i64>,
    ) -> PyResult<Self> {
        let node = |spec| match spec {
            NodeSpec::Op(op, inputs) => Ok(Node::Op(Bound::<Op>::get(&op).0.clone(), inputs)),
            NodeSpec::Given(holds, width) => match (holds.as_str(), width) {
                ("features", 1..=MAX_DENSE_FEATURES) => Ok(Node::Given(Shape::Features(width))),
                ("sparse", 1..=MAX_FEATURES) => Ok(Node::Given(Shape::Sparse(width))),
                ("numbers", 1..=MAX_CLASSES) => Ok(Node::Given(Shape::Numbers(width))),
                ("labels", 1..=MAX_CLASSES) => Ok(Node::Given(Shape::Labels(width))),
                _ => Err(PyValueError::new_err(format!("a value cannot hold {width} {holds}"))),
            },
        };
        let nodes: Vec<Node> = nodes.into_iter().map(node).collect::<PyResult<_>>()?;
        let vote = Vote::new(&Held::new(vote, 0)?.data()?)?;
        let program = program::Program::new(&nodes, voters, vote, Request::named(request)?)?;
        Ok(Self { program, most_block_rows: most_block_rows.unwrap_or(usize::MAX), n_jobs, spared: 0.into() })
    }

    /// Fills the outputs, which must be new arrays. Returns any unfinished rows, each beside its doubters' bits.
    #[pyo3(signature = (given, classes, first, second=None))]
    fn run<'py>(
        &self,
        given: Vec<GivenSpec<'py>>,
        classes: Option<Array<'py>>,
        first: Array<'py>,
        second: Option<Array<'py>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let shapes = self.program.given.iter().chain(std::iter::repeat(&Shape::Nothing));
        let job = Job {
            given: given
                .iter()
                .zip(shapes)
                .map(|(given, &shape)| given.view(shape))
                .collect::<PyResult<_>>()?,
            rows: first.shape().first().copied().unwrap_or(0),
            classes: classes.as_ref().map_or(&[], bytes),
            most_block_rows: self.most_block_rows,
        };
        // SAFETY: the package passes distinct arrays that it has just made, and that no user has seen.
        let outputs =
            unsafe { [bytes_mut(&first)?, second.as_ref().map_or(Ok(&mut [][..]), |out| bytes_mut(out))?] };
        let work = (self.program.cost * job.rows as f64) as usize;
        let mut unfinished =
            run(first.py(), self.n_jobs, work, |workers| self.program.run(&job, workers, outputs))?;
        if unfinished.spared > 0 {
            self.spared.fetch_add(unfinished.spared, Relaxed);
        }
        if unfinished.rows.is_empty() {
            return Ok(None);
        }
        unfinished.rows.sort_unstable();
        let mut rows = Output::<u64>::new(first.py(), &[unfinished.rows.len(), 2])?;
        rows.slice()?.copy_from_slice(unfinished.rows.as_flattened());
        Ok(Some(rows.finish()))
    }

    /// The rows of all its runs that were decided without every native member.
    #[getter]
    fn spared(&self) -> usize {
        self.spared.load(Relaxed)
    }
}

/// A program that reads nothing but X, ready for small arrays like one that it has already run on.
#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Shortcut {
    program: Py<Program>,
    classes: Option<Py<PyUntypedArray>>,
    /// An array without rows, of the type and width of X; and one of the result's.
    input: Py<PyUntypedArray>,
    output: Py<PyUntypedArray>,
}

#[pymethods]
impl Shortcut {
    #[new]
    fn new(
        program: Py<Program>,
        classes: Option<Py<PyUntypedArray>>,
        input: Py<PyUntypedArray>,
        output: Py<PyUntypedArray>,
    ) -> Self {
        Self { program, classes, input, output }
    }

    /// `None` if X is of another kind, or if some row needs the long way, which also names any error.
    fn run<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Option<Array<'py>>> {
        let (py, input, output) = (x.py(), self.input.bind(x.py()), self.output.bind(x.py()));
        let Ok(x) = x.cast_exact::<PyUntypedArray>() else { return Ok(None) };
        let &[rows @ 1..=SHORTCUT_ROWS, features] = x.shape() else { return Ok(None) };
        if input.shape().get(1) != Some(&features) || !x.dtype().is(input.dtype()) {
            return Ok(None);
        }
        let shape = [rows, output.shape().get(1).copied().unwrap_or(0)];
        let out = empty(&output.dtype(), &shape[..output.ndim().clamp(1, 2)])?;
        let classes = self.classes.as_ref().map(|classes| classes.bind(py).clone());
        match self.program.get().run(vec![GivenSpec::Array(x.clone())], classes, out.clone(), None) {
            Ok(None) => Ok(Some(out)),
            Err(error) if !error.is_instance_of::<PyValueError>(py) => Err(error),
            _ => Ok(None),
        }
    }
}
