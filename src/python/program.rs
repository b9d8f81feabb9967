//! Assembling a program, and running it on a batch of rows.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::call::run;
use super::frame::{Frame, Reader};
use super::nodes::{Held, Op};
use super::views::{Array, Output, bytes, bytes_mut, numbers, numbers_or_bools, slice};
use crate::engine::vote::Vote;
use crate::engine::{Given, Job};
use crate::error::MAX_CLASSES;
use crate::ops::{MAX_DENSE_FEATURES, MAX_FEATURES};
use crate::program::sparse::Csr;
use crate::program::table::Table;
use crate::program::values::Shape;
use crate::program::{self, Node, Request};

#[derive(FromPyObject)]
enum NodeSpec<'py> {
    Op(Bound<'py, Op>, Vec<usize>),
    /// What the caller's value holds, and its width.
    Given(String, usize),
}

pub enum GivenSpec<'py> {
    Array(Array<'py>),
    Frame(Bound<'py, Frame>, Bound<'py, Reader>),
    /// A CSR matrix's `data`, `indices` and `indptr`.
    Sparse(Array<'py>, Array<'py>, Array<'py>),
}

impl<'py> GivenSpec<'py> {
    fn new(given: &Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(match given.cast::<PyTuple>().map(|parts| parts.len()) {
            Ok(2) => given.extract().map(|(frame, reader)| Self::Frame(frame, reader))?,
            Ok(_) => {
                given.extract().map(|(values, columns, starts)| Self::Sparse(values, columns, starts))?
            }
            Err(_) => Self::Array(given.cast()?.clone()),
        })
    }

    fn view(&self, shape: Shape) -> PyResult<Given<'_>> {
        Ok(match (self, shape) {
            (Self::Array(array), Shape::Numbers(_)) => Given::Numbers(slice(array)?),
            (Self::Array(array), Shape::Labels(_)) => Given::Labels(slice(array)?),
            (Self::Array(matrix), _) => Given::Table(Table::Matrix(numbers_or_bools(matrix)?.0)),
            (Self::Frame(frame, reader), _) => Given::Table(reader.get().table(frame.py(), frame.get())?),
            (Self::Sparse(values, columns, starts), _) => Given::Sparse(Csr {
                values: numbers_or_bools(values)?.0,
                columns: numbers(columns)?,
                starts: numbers(starts)?,
            }),
        })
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
        voters: Vec<usize>,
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
    /// Appends the nanoseconds that each node took to `times`, if given.
    #[pyo3(signature = (given, classes, first, second=None, *, times=None))]
    fn run<'py>(
        &self,
        given: Vec<Bound<'py, PyAny>>,
        classes: Option<Array<'py>>,
        first: Array<'py>,
        second: Option<Array<'py>>,
        times: Option<Bound<'py, PyList>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let given: Vec<_> = given.iter().map(GivenSpec::new).collect::<PyResult<_>>()?;
        let nodes = times.as_ref().map_or(0, |_| self.program.inputs.len());
        let clocks: Vec<AtomicU64> = std::iter::repeat_with(AtomicU64::default).take(nodes).collect();
        let unfinished = self.fill(&given, classes.as_ref(), &first, second.as_ref(), &clocks)?;
        if let Some(times) = times {
            clocks.into_iter().try_for_each(|clock| times.append(clock.into_inner()))?;
        }
        Ok(unfinished)
    }

    /// The rows of all its runs that were decided without every native member.
    #[getter]
    fn spared(&self) -> usize {
        self.spared.load(Relaxed)
    }
}

impl Program {
    pub fn fill<'py>(
        &self,
        given: &[GivenSpec<'py>],
        classes: Option<&Array<'py>>,
        first: &Array<'py>,
        second: Option<&Array<'py>>,
        clocks: &[AtomicU64],
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let shapes = self.program.given.iter().chain(std::iter::repeat(&Shape::Nothing));
        let job = Job {
            given: given
                .iter()
                .zip(shapes)
                .map(|(given, &shape)| given.view(shape))
                .collect::<PyResult<_>>()?,
            rows: first.shape().first().copied().unwrap_or(0),
            classes: classes.map_or(&[], bytes),
            clocks,
            most_block_rows: self.most_block_rows,
        };
        // SAFETY: the package passes distinct arrays that it has just made, and that no user has seen.
        let outputs = unsafe { [bytes_mut(first)?, second.map_or(Ok(&mut [][..]), |out| bytes_mut(out))?] };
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
}
