//! A program that reads nothing but X, ready for small input like some that it has already run on.

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::frame::{Frame, Reader};
use super::program::{GivenSpec, Program};
use super::views::{Array, empty};

/// Up to this many rows, a call that finds it must take the long way after all has lost little.
const MOST_ROWS: usize = 1024;

/// What the input must be like.
#[derive(FromPyObject)]
enum Input {
    /// An array without rows, of its type and width.
    Array(Py<PyUntypedArray>),
    /// The names that records must have.
    Records(Py<PyTuple>),
    /// The kinds of a frame's columns. The caller has compared their names.
    Frame(Vec<u8>),
}

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Shortcut {
    program: Py<Program>,
    classes: Option<Py<PyUntypedArray>>,
    input: Input,
    /// For each value that the program is given, unless that is the array itself.
    readers: Vec<Py<Reader>>,
    /// An array without rows, of the result's type and width.
    output: Py<PyUntypedArray>,
}

#[pymethods]
impl Shortcut {
    #[new]
    fn new(
        program: Py<Program>,
        classes: Option<Py<PyUntypedArray>>,
        input: Input,
        readers: Vec<Py<Reader>>,
        output: Py<PyUntypedArray>,
    ) -> Self {
        Self { program, classes, input, readers, output }
    }

    /// `None` if X is of another kind, or if some row needs the long way, which also names any error.
    fn run<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Option<Array<'py>>> {
        let (py, output) = (x.py(), self.output.bind(x.py()));
        let Some((rows @ 1..=MOST_ROWS, given)) = self.given(x) else { return Ok(None) };
        let shape = [rows, output.shape().get(1).copied().unwrap_or(0)];
        let out = empty(&output.dtype(), &shape[..output.ndim().clamp(1, 2)])?;
        match self.program.get().fill(&given, self.classes.as_ref().map(|own| own.bind(py)), &out, None, &[])
        {
            Ok(None) => Ok(Some(out)),
            Err(error) if !error.is_instance_of::<PyValueError>(py) => Err(error),
            _ => Ok(None),
        }
    }
}

impl Shortcut {
    /// The rows of X, and what the program is given.
    fn given<'py>(&self, x: &Bound<'py, PyAny>) -> Option<(usize, Vec<GivenSpec<'py>>)> {
        let py = x.py();
        let frame = match &self.input {
            Input::Array(like) => {
                let (x, like) = (x.cast_exact::<PyUntypedArray>().ok()?, like.bind(py));
                let alike =
                    x.ndim() == 2 && like.shape().get(1) == x.shape().get(1) && x.dtype().is(like.dtype());
                return alike.then(|| (x.shape()[0], vec![GivenSpec::Array(x.clone())]));
            }
            Input::Records(_) if x.is_instance_of::<pyo3::types::PyList>() && x.len().ok()? > MOST_ROWS => {
                return None;
            }
            Input::Records(names) => Bound::new(py, Frame::of_records(x, names.bind(py)).ok()?).ok()?,
            Input::Frame(kinds) => {
                x.cast::<Frame>().ok().filter(|frame| frame.get().kinds == *kinds)?.clone()
            }
        };
        let given =
            self.readers.iter().map(|reader| GivenSpec::Frame(frame.clone(), reader.bind(py).clone()));
        Some((frame.get().rows, given.collect()))
    }
}
