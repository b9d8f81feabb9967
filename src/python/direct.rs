//! What a model assumes of its input, and the models of one vote that need nothing but X.

use std::sync::{Arc, Mutex, PoisonError};

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::model::{Doubts, Model};
use super::records::Schema;
use super::table::Table;
use super::views::Array;

/// Another table meets it if it has the signature of this one, and is like it in what some step depends on.
#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Condition {
    signature: Py<PyAny>,
    layout: Option<(bool, bool)>,
    /// Sets of columns, each with whether they are all integers.
    integers: Vec<(Vec<usize>, bool)>,
}

#[pymethods]
impl Condition {
    #[new]
    fn new(py: Python, table: &Table, depends_on_layout: bool, integer_sets: Vec<Vec<usize>>) -> Self {
        let with_answer = |columns: Vec<usize>| (columns.clone(), table.are_integers(py, &columns));
        Self {
            signature: table.signature.clone_ref(py),
            layout: depends_on_layout.then(|| table.layout(py)),
            integers: integer_sets.into_iter().map(with_answer).collect(),
        }
    }

    fn holds(&self, py: Python, table: &Table) -> PyResult<bool> {
        Ok(self.signature.bind(py).eq(&table.signature)?
            && self.layout.is_none_or(|layout| layout == table.layout(py))
            && self.integers.iter().all(|(columns, own)| table.are_integers(py, columns) == *own))
    }
}

/// A model, what it assumes, and what the caller knows it by.
type Entry = (Py<Condition>, Py<Model>, Py<PyAny>);
/// The rows that were doubted, the caller's object for the model, and the table that was made of X.
type HandedBack = (Vec<Doubts>, Py<PyAny>, Option<Table>);
type Prediction<'py> = (Array<'py>, Option<Array<'py>>, Option<HandedBack>);
/// What reads records, and the models.
type Known = (Option<Py<Schema>>, Vec<Entry>);

#[pyclass(frozen, module = "fastvote._fastvote_core")]
#[derive(Default)]
pub struct Direct {
    /// A call works on the models that there were when it began.
    known: Mutex<Arc<Known>>,
}

#[pymethods]
impl Direct {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn set(&self, schema: Option<Py<Schema>>, entries: Vec<Entry>) {
        let new = Arc::new((schema, entries));
        // The old ones are dropped once the lock is free, since that may run Python.
        let _old = std::mem::replace(&mut *self.known.lock().unwrap_or_else(PoisonError::into_inner), new);
    }

    /// X is an array, records, a list of documents or a `Table`. None if no model serves it, or if it should be cut into batches.
    fn predict<'py>(&self, request: &str, x: &Bound<'py, PyAny>) -> PyResult<Option<Prediction<'py>>> {
        let (py, known) = (x.py(), self.known.lock().unwrap_or_else(PoisonError::into_inner).clone());
        let starts_with_dict =
            |list: &Bound<PyList>| list.iter().next().is_some_and(|own| own.is_instance_of::<PyDict>());
        let made = match (x.cast_exact::<PyUntypedArray>(), &known.0) {
            (Ok(array), _) => Table::of_array(array.clone()),
            (_, Some(schema)) if x.is_instance_of::<PyDict>() || x.cast().is_ok_and(starts_with_dict) => {
                Some(schema.get().read(x)?)
            }
            _ => x.cast_exact().ok().map(Table::of_documents).transpose()?.flatten(),
        };
        let table = made.as_ref().or_else(|| x.cast::<Table>().ok().map(Bound::get));
        let Some(table) = table.filter(|own| !own.needs_copying(py)) else { return Ok(None) };
        for (condition, model, name) in &known.1 {
            if condition.get().holds(py, table)? {
                let (first, second, doubts) = model.get().predict_table(py, request, table)?;
                return Ok(Some((
                    first,
                    second,
                    (!doubts.is_empty()).then(|| (doubts, name.clone_ref(py), made)),
                )));
            }
        }
        Ok(None)
    }
}
