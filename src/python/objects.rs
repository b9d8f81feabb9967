//! Python's own strings and numbers as a column's values.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyString, PyType};

use crate::model::schema::Cell;
use crate::program::column::Reading;
use crate::program::vocabulary::{REFUSED, Sort};
use crate::text::Counter;

/// A column of text mostly repeats a few objects, so this many are remembered by their address.
const REMEMBERED: usize = 256;

/// The classes beside Python's own whose instances can be read.
struct Classes {
    /// NumPy's scalars that a frame would hold as it holds Python's.
    plain: [(Py<PyType>, Sort); 4],
    integer: Py<PyType>,
    floats: [Py<PyType>; 3],
    dates: [Py<PyType>; 2],
}

static CLASSES: PyOnceLock<Classes> = PyOnceLock::new();

/// When the extension is imported, so that reading a frame's objects runs no Python code.
pub fn find_classes(py: Python) -> PyResult<()> {
    let class =
        |module: &str, name: &str| PyResult::Ok(py.import(module)?.getattr(name)?.cast_into()?.unbind());
    let numpy = |name| class("numpy", name);
    let classes = Classes {
        plain: [
            (numpy("float64")?, Sort::Float),
            (numpy("int64")?, Sort::Integer),
            (numpy("str_")?, Sort::Text),
            (numpy("bool_")?, Sort::Bool),
        ],
        integer: numpy("integer")?,
        floats: [numpy("floating")?, class("decimal", "Decimal")?, class("numbers", "Rational")?],
        dates: [class("datetime", "date")?, numpy("datetime64")?],
    };
    CLASSES.get_or_init(py, || classes);
    Ok(())
}

fn classes(py: Python) -> &'static Classes {
    CLASSES.get(py).expect("the extension has been imported")
}

/// What a record's value is.
#[inline]
pub fn cell_of<'a>(value: &'a Bound<PyAny>) -> PyResult<Cell<'a>> {
    Ok(if let Ok(number) = value.cast::<PyFloat>() {
        Cell::Float(number.value())
    } else if let Ok(bit) = value.cast::<PyBool>() {
        Cell::Bool(bit.is_true())
    } else if value.is_instance_of::<PyInt>() {
        whole_number(value)
    } else if let Ok(text) = value.cast::<PyString>() {
        text.to_str().map_or(Cell::Other, |text| Cell::Text(Cow::Borrowed(text)))
    } else if value.is_none() {
        Cell::Gap
    } else {
        rare_cell(value)?
    })
}

/// Python's or NumPy's.
pub fn is_float(value: &Bound<PyAny>) -> bool {
    value.is_instance_of::<PyFloat>()
        || value.is_instance(classes(value.py()).floats[0].bind(value.py())).unwrap_or(false)
}

fn whole_number(value: &Bound<PyAny>) -> Cell<'static> {
    value.extract().map(Cell::Integer).or_else(|_| value.extract().map(Cell::Float)).unwrap_or(Cell::Other)
}

fn rare_cell(value: &Bound<PyAny>) -> PyResult<Cell<'static>> {
    let (py, classes) = (value.py(), classes(value.py()));
    let is_one_of =
        |own: &[Py<PyType>]| own.iter().any(|class| value.is_instance(class.bind(py)).unwrap_or(false));
    Ok(match value.get_type().name()?.to_str()? {
        "NAType" | "NaTType" => Cell::Gap,
        "datetime64" | "timedelta64" if value.ne(value)? => Cell::Gap,
        "timedelta64" => Cell::Other,
        _ if value.is_instance(classes.integer.bind(py))? => whole_number(value),
        _ if value.is_instance(classes.plain[3].0.bind(py))? => Cell::Bool(value.is_truthy()?),
        _ if is_one_of(&classes.floats) => value.extract().map_or(Cell::Other, Cell::Float),
        _ if is_one_of(&classes.dates) => Cell::Date,
        _ => Cell::Other,
    })
}

/// Reads a frame's objects as its members would. Any class that they might read otherwise is refused.
pub struct Objects<'a, 'py> {
    py: Python<'py>,
    reading: Reading<'a>,
    /// Empty for a few rows.
    seen: Vec<(u64, f64)>,
}

impl<'a, 'py> Objects<'a, 'py> {
    pub fn new(py: Python<'py>, reading: Reading<'a>, rows: usize) -> Self {
        Self { py, reading, seen: vec![(0, 0.0); if rows < REMEMBERED / 8 { 0 } else { REMEMBERED }] }
    }

    /// The objects must all live as long as this does.
    #[inline]
    pub fn number(&mut self, object: &Py<PyAny>) -> f64 {
        let address = object.as_ptr() as u64;
        match self.seen.get_mut((address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize) {
            Some(known) if known.0 == address => known.1,
            Some(known) => {
                *known = (address, number(object.bind(self.py), self.reading));
                known.1
            }
            None => number(object.bind(self.py), self.reading),
        }
    }
}

/// It is held, since another thread may take it out of its column while it is counted.
pub enum Document {
    Text(PyBackedStr),
    Bytes(PyBackedBytes),
}

impl AsRef<[u8]> for Document {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

pub fn document(cell: &Bound<PyAny>, counter: &Counter) -> Option<Document> {
    if cell.is_exact_instance_of::<PyString>() || cell.get_type().is(&classes(cell.py()).plain[2].0) {
        return cell.extract().ok().map(Document::Text);
    }
    cell.cast_exact::<PyBytes>()
        .ok()
        .filter(|_| counter.reads_bytes)
        .map(|own| Document::Bytes(own.clone().into()))
}

pub fn number(cell: &Bound<PyAny>, reading: Reading) -> f64 {
    let sort = if cell.is_exact_instance_of::<PyString>() {
        Sort::Text
    } else if cell.is_exact_instance_of::<PyFloat>() {
        Sort::Float
    } else if cell.is_exact_instance_of::<PyInt>() {
        Sort::Integer
    } else if cell.is_none() {
        return reading.null;
    } else if cell.is_exact_instance_of::<PyBool>() {
        Sort::Bool
    } else {
        let Some((_, sort)) = classes(cell.py()).plain.iter().find(|(class, _)| cell.get_type().is(class))
        else {
            return REFUSED;
        };
        *sort
    };
    let read = match (sort, cell.cast::<PyString>()) {
        (Sort::Text, Ok(text)) => text.to_str().map(|text| reading.text(text.as_bytes())),
        _ => cell.extract().map(|number| reading.number(number, sort)),
    };
    read.unwrap_or(REFUSED)
}
