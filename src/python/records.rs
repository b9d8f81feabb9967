//! The one reader of records: dicts become columns of the schema's types, for native code and own code alike.

use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyMapping, PyString};
use pyo3::{IntoPyObjectExt, intern};
use rustc_hash::FxHashMap;

use super::objects::{Objects, cell_of, document, is_float};
use super::specs::with_spec;
use super::table::Table;
use crate::buffer::reserved;
use crate::model::schema::{self, Cell, Held, Kind};
use crate::program::column::{Chunk, Column, Reading};
use crate::text::Counter;
use crate::text::documents::Documents;

/// Ctrl-C is looked for after so many records.
const POLL_ROWS: usize = 1 << 14;
const FEW_ROWS: usize = 16;

/// A `Cell` that has been read. Text stays in Python's own string.
enum Value {
    Gap,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Object(Py<PyAny>),
}

pub struct Records {
    pub rows: usize,
    /// `[row][column]`
    values: Vec<Value>,
    /// For each column: the type that holds it, and whether that is one of integers or booleans.
    held: Vec<(Held, bool)>,
}

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Schema {
    columns: Vec<(Py<PyString>, schema::Column)>,
    /// What to add to a refusal.
    advice: String,
}

#[pymethods]
impl Schema {
    #[new]
    fn new(columns: &Bound<PyAny>, advice: String) -> PyResult<Self> {
        let specs: Vec<schema::Spec> = with_spec(columns, |specs, _| Ok(specs))?;
        if specs.is_empty() {
            return Err(PyValueError::new_err("a schema needs a column"));
        }
        Ok(Self::of(columns.py(), specs, advice))
    }

    /// From one mapping, or from a list of them.
    pub fn read(&self, given: &Bound<PyAny>) -> PyResult<Table> {
        let (py, listed) = (given.py(), given.cast::<PyList>().ok());
        let rows = listed.map_or(1, |listed| listed.len());
        let (mut values, mut held) = (reserved(rows * self.columns.len())?, vec![None; self.columns.len()]);
        let keys = self.keys_in(listed.filter(|_| rows >= FEW_ROWS).and_then(|listed| listed.iter().next()));
        for row in 0..rows {
            if row % POLL_ROWS == POLL_ROWS - 1 {
                py.check_signals()?;
            }
            let record = listed.map_or_else(|| Ok(given.clone()), |listed| listed.get_item(row))?;
            for (at, ((name, column), held)) in self.columns.iter().zip(&mut held).enumerate() {
                let Some(found) = look_up(&record, keys.get(at).unwrap_or(name.bind(py)), row)? else {
                    return Err(self.lacking(&record, row)?);
                };
                let refuse = |expected| {
                    let (found, name) = (found.repr()?.to_string(), name.bind(py).repr()?);
                    let found: String = found.chars().take(60).collect();
                    let text = format!(
                        "record {row} has {found} for {name}, which must be {expected}{}",
                        self.advice
                    );
                    PyResult::Ok(PyValueError::new_err(text))
                };
                values.push(match read(column, &found, held)? {
                    Ok(value) => value,
                    Err(expected) => return Err(refuse(expected)?),
                });
            }
        }
        let mut described = Vec::with_capacity(held.len());
        // Longer than an array's signature, so that the two never meet.
        let signature = PyBytes::new_with(py, held.len() + 17, |bytes| {
            for (((_, column), held), byte) in self.columns.iter().zip(held).zip(bytes) {
                let own;
                (own, *byte) = describe(column.kind, held.unwrap_or(Held::AsFitted));
                described.push(own);
            }
            Ok(())
        })?;
        Ok(Table::of_records(Records { rows, values, held: described }, signature.into_any().unbind()))
    }
}

/// A column's entry in `Records::held`, and its byte in the signature, where int64 and float64 are one.
fn describe(kind: Kind, held: Held) -> ((Held, bool), u8) {
    let as_fitted = held == Held::AsFitted;
    let is_wide = held == Held::Integers || as_fitted && kind == Kind::Integer(i64::MIN, i64::MAX);
    let is_whole =
        is_wide || held == Held::Booleans || as_fitted && matches!(kind, Kind::Integer(..) | Kind::Boolean);
    ((held, is_whole), if is_wide { Held::Floats } else { held } as u8)
}

#[inline]
fn look_up<'py>(
    record: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    row: usize,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    if let Some(found) = record.cast::<PyDict>().ok().map(|dict| dict.get_item(name)).transpose()?.flatten() {
        return Ok(Some(found));
    }
    look_further(record, name, row)
}

/// Failing the name itself, a key that LightGBM would spell so: it writes each space as an underscore.
#[cold]
fn look_further<'py>(
    record: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    row: usize,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Ok(mapping) = record.cast::<PyMapping>() else {
        let found = record.get_type().name()?;
        return Err(PyTypeError::new_err(format!("X is a list of dicts, but its item {row} is a {found}")));
    };
    if mapping.contains(name)? {
        return mapping.get_item(name).map(Some);
    }
    let name = name.to_str()?;
    let is_alike = |key: &Bound<PyAny>| {
        key.extract::<&str>().is_ok_and(|key| key.contains(' ') && key.replace(' ', "_") == name)
    };
    mapping.keys()?.iter().find(is_alike).map(|key| mapping.get_item(key)).transpose()
}

#[inline(always)]
fn read(
    column: &schema::Column,
    found: &Bound<PyAny>,
    held: &mut Option<Held>,
) -> PyResult<Result<Value, schema::Expected>> {
    let (py, as_it_is) = (found.py(), || Value::Object(found.clone().unbind()));
    // The commonest case needs no look at the text.
    if column.kind == Kind::Text
        && found.cast_exact::<PyString>().is_ok_and(|text| text.is_truthy().unwrap_or(false))
    {
        *held = Some(Held::AsFitted);
        return Ok(Ok(as_it_is()));
    }
    let cell = match (column.kind, cell_of(found)?) {
        // A Decimal or a huge integer is no float where a member may tell them apart.
        (Kind::Unknown, Cell::Float(number)) if !number.is_nan() && !is_float(found) => Cell::Other,
        (Kind::Integer(0, i64::MAX), Cell::Float(_)) if found.extract::<u64>().is_ok() => {
            held.get_or_insert(Held::AsFitted);
            return Ok(Ok(as_it_is()));
        }
        (_, cell) => cell,
    };
    let cell = match column.read(cell) {
        Ok(cell) => cell,
        Err(expected) => return Ok(Err(expected)),
    };
    *held = Some(column.held(*held, &cell));
    Ok(Ok(match cell {
        Cell::Gap => Value::Gap,
        Cell::Bool(bit) => Value::Bool(bit),
        Cell::Integer(number) => Value::Integer(number),
        Cell::Float(number) => Value::Float(number),
        Cell::Text(text) if column.kind == Kind::Date => {
            let moments = py.import(intern!(py, "datetime"))?.getattr(intern!(py, "datetime"))?;
            match moments.call_method1(intern!(py, "fromisoformat"), (text.trim(),)) {
                Ok(moment) => Value::Object(moment.unbind()),
                Err(_) => return Ok(Err("a date, or ISO text such as '2024-01-31'")),
            }
        }
        Cell::Text(_) if found.is_exact_instance_of::<PyString>() => as_it_is(),
        Cell::Text(text) => Value::Object(text.into_py_any(py)?),
        Cell::Date | Cell::Other => as_it_is(),
    }))
}

impl Schema {
    /// There must be a column.
    pub fn of(py: Python, specs: Vec<schema::Spec>, advice: String) -> Self {
        let column =
            |spec: schema::Spec| (PyString::intern(py, &spec.name).unbind(), schema::Column::new(spec));
        Self { columns: specs.into_iter().map(column).collect(), advice }
    }

    /// The columns' names as the very strings that a record has. The next records mostly have the same ones, and
    /// Python then finds them without comparing text.
    fn keys_in<'py>(&self, record: Option<Bound<'py, PyAny>>) -> Vec<Bound<'py, PyString>> {
        let Some(record) = record.and_then(|own| own.cast_into::<PyDict>().ok()) else { return Vec::new() };
        let keys: Vec<_> =
            record.keys().into_iter().filter_map(|key| key.cast_into_exact::<PyString>().ok()).collect();
        let by_text: FxHashMap<_, _> =
            keys.iter().filter_map(|key| Some((key.to_str().ok()?, key))).collect();
        let own = |name: &Bound<'py, PyString>| {
            name.to_str().ok().and_then(|text| by_text.get(text)).map_or(name, |key| key).clone()
        };
        self.columns.iter().map(|(name, _)| own(name.bind(record.py()))).collect()
    }

    fn lacking(&self, record: &Bound<PyAny>, row: usize) -> PyResult<PyErr> {
        let names = PyList::empty(record.py());
        for (name, _) in &self.columns {
            if look_up(record, name.bind(record.py()), row)?.is_none() {
                names.append(name)?;
            }
        }
        let names = names.repr()?;
        Ok(PyValueError::new_err(format!(
            "record {row} lacks the keys {names}; pass None for a value that is missing"
        )))
    }
}

impl Value {
    fn object(&self, py: Python) -> PyResult<Py<PyAny>> {
        match self {
            Self::Gap => Ok(py.None()),
            Self::Bool(bit) => bit.into_py_any(py),
            Self::Integer(number) => number.into_py_any(py),
            Self::Float(number) => number.into_py_any(py),
            Self::Object(object) => Ok(object.clone_ref(py)),
        }
    }

    fn copy(&self, py: Python) -> Self {
        match *self {
            Self::Gap => Self::Gap,
            Self::Bool(bit) => Self::Bool(bit),
            Self::Integer(number) => Self::Integer(number),
            Self::Float(number) => Self::Float(number),
            Self::Object(ref object) => Self::Object(object.clone_ref(py)),
        }
    }
}

impl Records {
    fn of_column(&self, position: usize) -> impl ExactSizeIterator<Item = &Value> {
        self.values.chunks_exact(self.held.len()).map(move |row| &row[position])
    }

    pub fn has_integers(&self, position: usize) -> bool {
        self.held.get(position).is_some_and(|(_, is_whole)| *is_whole)
    }

    /// For each column with gaps, the first gap and the first value.
    pub fn add_witnesses(&self, rows: &mut Vec<usize>) {
        for position in 0..self.held.len() {
            let first = |gap: bool| self.of_column(position).position(|own| matches!(own, Value::Gap) == gap);
            rows.extend(first(true).and_then(|gap| Some([gap, first(false)?])).into_iter().flatten());
        }
    }

    pub fn take(&self, py: Python, rows: &[usize]) -> PyResult<Self> {
        let (width, mut values) = (self.held.len(), reserved(rows.len() * self.held.len())?);
        for &row in rows {
            let own = self.values.chunks_exact(width).nth(row).ok_or_else(|| PyIndexError::new_err(row))?;
            values.extend(own.iter().map(|value| value.copy(py)));
        }
        Ok(Self { rows: rows.len(), values, held: self.held.clone() })
    }

    pub fn values<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Option<&'static str>, Bound<'py, PyList>)>> {
        let column = |(position, (held, _)): (usize, (Held, bool))| {
            let values: Vec<_> =
                self.of_column(position).map(|own| own.object(py)).collect::<PyResult<_>>()?;
            Ok((held.dtype(), PyList::new(py, values)?))
        };
        self.held.iter().copied().enumerate().map(column).collect()
    }

    /// None if there is no such column.
    pub fn documents<'a>(&self, py: Python, position: usize, counter: &'a Counter) -> Option<Documents<'a>> {
        let text = |value: &Value| {
            if let Value::Object(own) = value { document(own.bind(py), counter) } else { None }
        };
        (position < self.held.len())
            .then(|| Documents::new(self.of_column(position).map(text).collect(), counter))
    }

    /// None if there is no such column.
    pub fn column<'a>(
        &self,
        py: Python,
        position: usize,
        reading: Reading<'a>,
    ) -> PyResult<Option<Column<'a>>> {
        if position >= self.held.len() {
            return Ok(None);
        }
        let (mut objects, mut numbers) = (Objects::new(py, reading, self.rows), reserved(self.rows)?);
        numbers.extend(self.of_column(position).map(|value| match value {
            Value::Gap => Cell::Gap.number(reading),
            Value::Bool(bit) => Cell::Bool(*bit).number(reading),
            Value::Integer(number) => Cell::Integer(*number).number(reading),
            Value::Float(number) => Cell::Float(*number).number(reading),
            Value::Object(object) => objects.number(object),
        }));
        Ok(Some(Column::new([Chunk::ready(numbers)], reading)))
    }
}
