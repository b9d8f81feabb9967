//! A `Model` for Python: it takes tables and arrays, and gives new arrays.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use numpy::prelude::*;
use numpy::{PyArray1, PyArrayDescr, dtype};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::call::run;
use super::specs::{Op, Reader, with_spec};
use super::table::Table;
use super::views::{Array, Blank, bytes, slice};
use crate::engine::doubts::{Doubted, Part, State};
use crate::engine::vote::Vote;
use crate::engine::{Answer, Given};
use crate::model::{self, Input, Item, Output, Source};
use crate::program::values::Shape;
use crate::program::{Node, Request};

#[derive(FromPyObject)]
enum Entry<'py> {
    /// An op, and the nodes that it reads.
    Op(Bound<'py, Op>, Vec<usize>),
    /// What a caller's value holds, its width, its position, and what reads it if it has columns of their own.
    Given(Bound<'py, PyAny>, usize, usize, Option<Bound<'py, Reader>>),
}

/// The rows that one part must answer in its own code.
#[pyclass(frozen, get_all, module = "fastvote._fastvote_core")]
pub struct Doubts {
    part: usize,
    rows: Py<PyArray1<i64>>,
    /// How many of them are refused. The others are too close to call.
    refused: usize,
    /// The first refused row, what it has, and where: in which of the values, and in which column of that.
    refusal: Option<(usize, &'static str, Option<Place>)>,
}

type Answered<'py> = Option<(Array<'py>, Bound<'py, PyAny>)>;
type Place = (usize, usize);
type Prediction<'py> = (Array<'py>, Option<Array<'py>>, Vec<Doubts>);

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Model {
    pub model: model::Model,
    class_type: Option<Py<PyArrayDescr>>,
    pub n_jobs: Option<i64>,
    spared: AtomicUsize,
}

/// What a member's own code gave.
fn of_own_code<'a>(array: &'a Bound<PyAny>, shape: Shape) -> PyResult<Given<'a>> {
    let array = array.cast()?;
    Ok(if let Shape::Labels(_) = shape {
        Given::Labels(slice(array)?)
    } else {
        Given::Numbers(slice(array)?)
    })
}

#[pymethods]
impl Model {
    /// Each of `parts` is a result and the nodes behind it. A label is written as its item of `classes`.
    #[new]
    #[pyo3(signature = (entries, parts, voters, vote, classes=None, most_block_rows=None, n_jobs=None))]
    fn new(
        entries: Vec<Entry>,
        parts: Vec<(usize, Vec<usize>)>,
        voters: Vec<usize>,
        vote: &Bound<PyAny>,
        classes: Option<Array>,
        most_block_rows: Option<usize>,
        n_jobs: Option<i64>,
    ) -> PyResult<Self> {
        let (mut nodes, mut sources) = (Vec::new(), Vec::new());
        for entry in entries {
            nodes.push(match entry {
                Entry::Op(op, inputs) => Node::Op(op.get().0.clone(), inputs),
                Entry::Given(holds, width, value, reader) => {
                    sources.push(Source { value, reader: reader.map(|own| own.get().0.clone()) });
                    with_spec(&holds, |holds, _| Ok(Node::given(holds, width)?))?
                }
            });
        }
        let parts: Vec<_> = parts.into_iter().map(|(result, nodes)| Part { result, nodes }).collect();
        let vote = with_spec(vote, |spec, tensors| Ok(Vote::new(spec, tensors)?))?;
        let written = classes.as_ref().map_or(&[][..], bytes).to_vec();
        let mut model = model::Model::new(nodes, sources, &parts, voters, vote, written)?;
        model.most_block_rows = most_block_rows.unwrap_or(usize::MAX);
        Ok(Self::of(model, classes, n_jobs))
    }

    /// The request's one or two arrays, and the doubts of each part that has any.
    ///
    /// `answers` has for each part None, or a byte for each row that says whether the array beside it answers
    /// that row. The nanoseconds that each node took are appended to `times`.
    #[pyo3(signature = (request, rows, values, answers=None, times=None))]
    fn predict<'py>(
        &self,
        py: Python<'py>,
        request: &str,
        rows: usize,
        mut values: Vec<Bound<'py, PyAny>>,
        answers: Option<Vec<Answered<'py>>>,
        times: Option<Bound<'py, PyList>>,
    ) -> PyResult<Prediction<'py>> {
        let (model, answers) = (&self.model, answers.unwrap_or_default());
        for value in &mut values {
            if let Some(copy) =
                value.cast::<Table>().ok().map(|own| own.get().converted(py)).transpose()?.flatten()
            {
                *value = Bound::new(py, copy)?.into_any();
            }
        }
        let mut given = Vec::new();
        for (source, shape) in model.sources() {
            let value =
                values.get(source.value).ok_or_else(|| PyValueError::new_err("a value is lacking"))?;
            given.push(match value.cast::<Table>() {
                Ok(table) => table.get().given(py, source.reader.as_deref())?,
                Err(_) => of_own_code(value, shape)?,
            });
        }
        let mut answered = Vec::new();
        for (answer, shape) in answers.iter().zip(model.answer_shapes()) {
            answered.push(match answer {
                Some((rows, values)) => {
                    Some(Answer { rows: slice(rows)?, values: of_own_code(values, shape)? })
                }
                None => None,
            });
        }
        let nodes = times.as_ref().map_or(0, |_| model.node_count());
        let clocks: Vec<AtomicU64> = std::iter::repeat_with(AtomicU64::default).take(nodes).collect();
        let input = Input { rows, given, answers: answered, clocks: &clocks };

        let prediction = self.run(py, request, input)?;
        if let Some(times) = times {
            clocks.into_iter().try_for_each(|clock| times.append(clock.into_inner()))?;
        }
        Ok(prediction)
    }

    /// The request's first array, for no rows.
    fn empty<'py>(&self, py: Python<'py>, request: &str) -> PyResult<Array<'py>> {
        let [first, _] = self.model.outputs(Request::named(request)?);
        Ok(self.blank(py, first.expect("every request writes an array"), 0)?.finish())
    }

    /// The rows of all its runs that were decided without every native member.
    #[getter]
    fn spared(&self) -> usize {
        self.spared.load(Relaxed)
    }
}

impl Model {
    pub fn of(model: model::Model, classes: Option<Array>, n_jobs: Option<i64>) -> Self {
        Self { model, class_type: classes.map(|own| own.dtype().unbind()), n_jobs, spared: 0.into() }
    }

    /// For a model that reads nothing else.
    pub fn predict_table<'py>(
        &self,
        py: Python<'py>,
        request: &str,
        table: &Table,
    ) -> PyResult<Prediction<'py>> {
        let converted = table.converted(py)?;
        let (table, sources) = (converted.as_ref().unwrap_or(table), self.model.sources());
        let given =
            sources.map(|(own, _)| table.given(py, own.reader.as_deref())).collect::<PyResult<_>>()?;
        self.run(py, request, Input { rows: table.rows, given, answers: Vec::new(), clocks: &[] })
    }

    fn run<'a, 'py>(&'a self, py: Python<'py>, request: &str, input: Input<'a>) -> PyResult<Prediction<'py>> {
        let (request, model, rows) = (Request::named(request)?, &self.model, input.rows);
        let [first, second] = model.outputs(request).map(|own| own.map(|own| self.blank(py, own, rows)));
        let (mut first, mut second) = (first.expect("every request writes an array")?, second.transpose()?);
        let out = [first.bytes(), second.as_mut().map_or(&mut [][..], Blank::bytes)];
        let work = (model.cost(request)? * rows as f64 + input.given.iter().map(Given::cycles).sum::<f64>())
            as usize;
        let outcome = run(py, self.n_jobs, work, |workers| model.predict(request, input, workers, out))?;

        if outcome.spared > 0 {
            self.spared.fetch_add(outcome.spared, Relaxed);
        }
        let doubts = outcome.doubted.into_iter().map(|(part, own)| self.doubts(py, part, own)).collect();
        Ok((first.finish(), second.map(Blank::finish), doubts))
    }

    fn blank<'py>(
        &self,
        py: Python<'py>,
        Output { item, columns }: Output,
        rows: usize,
    ) -> PyResult<Blank<'py>> {
        let dtype = match (item, &self.class_type) {
            (Item::Float64, _) => dtype::<f64>(py),
            (Item::Class, Some(own)) => own.bind(py).clone(),
            _ => dtype::<i64>(py),
        };
        Blank::new(&dtype, &[rows, columns.unwrap_or(0)][..1 + usize::from(columns.is_some())])
    }

    fn doubts(&self, py: Python, part: usize, Doubted { mut rows, first_refusal }: Doubted) -> Doubts {
        rows.sort_unstable();
        Doubts {
            part,
            refused: rows.iter().filter(|(_, state)| *state == State::Refused).count(),
            rows: PyArray1::from_iter(py, rows.into_iter().map(|(row, _)| row as i64)).unbind(),
            refusal: first_refusal.map(|own| (own.row, own.what, self.model.column_of(&own))),
        }
    }
}
