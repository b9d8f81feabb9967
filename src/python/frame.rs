//! A frame's columns, or a list of records, held where they lie; and the readers that make numbers of them.

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{Array as ArrowArray, ArrayReader, ArrayRef, new_empty_array};
use ndarray::Ix1;
use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::exceptions::{PyKeyError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyList, PyTuple};

use super::nodes::Held;
use super::objects::Objects;
use super::views::{Array, numbers, numbers_or_bools, view};
use crate::buffer::reserved;
use crate::program::column::{Chunk, Column, Nulls, Reading, arrow_numbers};
use crate::program::data::Data;
use crate::program::table::Table;
use crate::program::vocabulary::Vocabulary;

/// How a column is stored, as the package numbers it: the position in `_native/frames.py`'s `STORAGES`.
const MASKED: u8 = 1;
const CODED: u8 = 2;
const ARROW: u8 = 3;

enum Source {
    Plain(Py<PyUntypedArray>),
    /// Values, and where they are absent.
    Masked(Py<PyUntypedArray>, Py<PyUntypedArray>),
    /// Codes, and their categories.
    Coded(Py<PyUntypedArray>, Box<Source>),
    /// At least one chunk.
    Arrow(Vec<ArrayRef>),
}

/// A column's storage; NumPy's two letters for its values' type; and a mark. That is `d` for Arrow's codes, `e`
/// for ordered ones, and `g` for small integers and booleans with gaps, which change the type that they get.
type Kind = [u8; 4];

fn failed(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn arrow_chunks(exporter: &Bound<PyAny>) -> PyResult<Vec<ArrayRef>> {
    let capsule =
        exporter.call_method0(intern!(exporter.py(), "__arrow_c_stream__"))?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds an Arrow stream, which is moved out and marked as released.
    let reader = unsafe { ArrayStreamReader::from_raw(stream.as_ptr().cast()) }.map_err(failed)?;
    let field = reader.field().clone();
    let chunks: Vec<ArrayRef> = reader.collect::<Result<_, _>>().map_err(failed)?;
    Ok(if chunks.is_empty() { vec![new_empty_array(field.data_type())] } else { chunks })
}

fn arrow_type(array: &dyn ArrowArray) -> &'static [u8] {
    match (arrow_numbers(array), array.as_any_dictionary_opt()) {
        (Some((_, name)), _) => name.as_bytes(),
        (_, Some(coded)) => arrow_type(coded.values()),
        _ if array.as_boolean_opt().is_some() => b"b1",
        _ if array.data_type().is_string() => b"U0",
        _ => b"V0",
    }
}

impl Source {
    /// From an array, or from a storage with its two parts.
    fn new(given: &Bound<PyAny>) -> PyResult<(Self, Kind)> {
        let kind = |storage, array: &Array| {
            let dtype = array.dtype();
            [storage, dtype.kind(), b'0' + dtype.itemsize().min(9) as u8, b' ']
        };
        if let Ok(array) = given.cast::<PyUntypedArray>() {
            return Ok((Self::Plain(array.clone().unbind()), kind(0, array)));
        }
        let (storage, first, second): (u8, Bound<PyAny>, Bound<PyAny>) = given.extract()?;
        Ok(match storage {
            MASKED => {
                let kind = kind(MASKED, first.cast()?);
                (Self::Masked(first.cast_into()?.unbind(), second.cast_into()?.unbind()), kind)
            }
            CODED => {
                let (names, [_, letter, size, _]) = Self::new(&second)?;
                (Self::Coded(first.cast_into()?.unbind(), Box::new(names)), [CODED, letter, size, b' '])
            }
            _ => Self::of_arrow(storage, arrow_chunks(&first)?, false),
        })
    }

    fn of_arrow(storage: u8, chunks: Vec<ArrayRef>, ordered: bool) -> (Self, Kind) {
        let name = arrow_type(&chunks[0]);
        let mark = match name[1] {
            _ if chunks[0].as_any_dictionary_opt().is_some() => b'd' + u8::from(ordered),
            b'1' | b'2' if chunks.iter().any(|chunk| chunk.null_count() > 0) => b'g',
            _ => b' ',
        };
        (Self::Arrow(chunks), [storage, name[0], name[1], mark])
    }

    fn column<'a, 'py: 'a>(&'a self, py: Python<'py>, reading: Reading<'a>) -> PyResult<Column<'a>> {
        let chunk = match self {
            Self::Plain(array) => match Self::objects(array.bind(py))? {
                Some(objects) => {
                    let mut numbers = reserved(objects.len())?;
                    numbers.resize(objects.len(), 0.0);
                    Objects::new(py)?.read(|row| &objects[row], reading, &mut numbers);
                    Chunk::ready(numbers)
                }
                None => {
                    let (values, bools) = numbers_or_bools(array.bind(py))?;
                    Chunk::numbers(values, bools, Nulls::None)
                }
            },
            Self::Masked(array, mask) => {
                let ((values, bools), mask) =
                    (numbers_or_bools(array.bind(py))?, numbers_or_bools(mask.bind(py))?.0);
                match mask {
                    crate::program::data::Array::U8(mask) if mask.shape() == values.shape() => {
                        Chunk::numbers(values, bools, Nulls::Mask(mask))
                    }
                    _ => return Err(failed("a column's mask does not fit it")),
                }
            }
            Self::Coded(codes, names) => {
                let codes = numbers(codes.bind(py))?;
                // Of many categories, a few rows need only their own.
                if let Self::Plain(names) = &**names
                    && let Some(names) = Self::objects(names.bind(py))?
                {
                    let objects = Objects::new(py)?;
                    let read = |first, out: &mut [f64]| objects.read(|at| &names[first + at], reading, out);
                    Chunk::coded(codes, Nulls::None, names.len(), reading, read)
                } else {
                    let names = names.column(py, reading)?;
                    Chunk::coded(codes, Nulls::None, names.rows, reading, |first, out| names.read(first, out))
                }
            }
            Self::Arrow(chunks) => {
                let chunks: Option<Vec<_>> =
                    chunks.iter().map(|chunk| Chunk::of_arrow(chunk, reading)).collect();
                return Ok(Column::new(
                    chunks.ok_or_else(|| failed("a column of an unknown type"))?,
                    reading,
                ));
            }
        };
        Ok(Column::new([chunk], reading))
    }

    fn objects<'a>(array: &'a Array) -> PyResult<Option<ndarray::ArrayView<'a, Py<PyAny>, Ix1>>> {
        (array.dtype().kind() == b'O').then(|| view(array)).transpose()
    }
}

enum Content {
    Columns(Vec<Source>),
    /// The records' values, `[row][column]`.
    Records(Vec<Py<PyAny>>),
}

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Frame {
    content: Content,
    width: usize,
    #[pyo3(get)]
    pub rows: usize,
    /// Four bytes for each column; see `Kind`.
    #[pyo3(get)]
    pub kinds: Vec<u8>,
    /// Whether its columns are those of one row-major matrix.
    #[pyo3(get)]
    row_major: bool,
}

#[pymethods]
impl Frame {
    /// From a list of columns, or from anything that exports an Arrow stream of them.
    #[new]
    fn new(columns: &Bound<PyAny>, rows: usize) -> PyResult<Self> {
        let py = columns.py();
        let columns: Vec<(Source, Kind)> = match columns.cast::<PyList>() {
            Ok(listed) => listed.iter().map(|column| Source::new(&column)).collect::<PyResult<_>>()?,
            Err(_) => {
                let batches = arrow_chunks(columns)?;
                let batches: Option<Vec<_>> = batches.iter().map(|batch| batch.as_struct_opt()).collect();
                let batches = batches.ok_or_else(|| failed("the stream has no columns"))?;
                let chunks = |at| batches.iter().map(|batch| batch.column(at).clone()).collect();
                let ordered = batches[0].fields().iter().map(|field| field.dict_is_ordered() == Some(true));
                ordered
                    .enumerate()
                    .map(|(at, ordered)| Source::of_arrow(ARROW, chunks(at), ordered))
                    .collect()
            }
        };
        let strided = |(source, _): &(Source, Kind)| matches!(source, Source::Plain(array) if !array.bind(py).is_contiguous());
        Ok(Self {
            width: columns.len(),
            rows,
            kinds: columns.iter().flat_map(|(_, kind)| *kind).collect(),
            row_major: rows == 1 || columns.iter().all(strided),
            content: Content::Columns(columns.into_iter().map(|(source, _)| source).collect()),
        })
    }

    /// From one dict or a list of them. Raises KeyError for a name that one lacks.
    #[staticmethod]
    pub fn of_records(records: &Bound<PyAny>, names: &Bound<PyTuple>) -> PyResult<Self> {
        let listed = records.cast::<PyList>().ok();
        let (rows, width) = (listed.map_or(1, |listed| listed.len()), names.len());
        let mut cells = reserved(rows * width)?;
        for row in 0..rows {
            let record = listed.map_or_else(|| Ok(records.clone()), |listed| listed.get_item(row))?;
            let record = record.cast::<PyDict>()?;
            for name in names.iter_borrowed() {
                cells.push(
                    record
                        .get_item(name)?
                        .ok_or_else(|| PyKeyError::new_err(name.to_owned().unbind()))?
                        .unbind(),
                );
            }
        }
        Ok(Self { content: Content::Records(cells), width, rows, kinds: Vec::new(), row_major: rows == 1 })
    }
}

struct Input {
    position: usize,
    null: f64,
    vocabulary: Option<Vocabulary>,
}

/// Which columns of a frame are read, and how.
#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Reader(Vec<Input>);

#[pymethods]
impl Reader {
    #[new]
    fn new(inputs: &Bound<PyAny>) -> PyResult<Self> {
        let held = Held::new(inputs, 0)?;
        let Data::List(inputs) = held.data()? else { return Err(failed("a reader needs a list of inputs")) };
        let input = |input: &Data| {
            let vocabulary =
                input.has("vocabulary").then(|| Vocabulary::new(input.get("vocabulary"))).transpose()?;
            Ok(Input { position: input.count("position", 1 << 40)?, null: input.number("null")?, vocabulary })
        };
        Ok(Self(inputs.iter().map(input).collect::<PyResult<_>>()?))
    }
}

impl Reader {
    /// Python's own objects are read here, under the GIL. All else is read later, a block at a time.
    pub fn table<'a, 'py: 'a>(&'a self, py: Python<'py>, frame: &'a Frame) -> PyResult<Table<'a>> {
        let (mut columns, objects) = (reserved(self.0.len())?, Objects::new(py)?);
        for &Input { position, null, ref vocabulary } in &self.0 {
            let reading = Reading { vocabulary: vocabulary.as_ref(), null };
            columns.push(match &frame.content {
                _ if position >= frame.width => {
                    return Err(failed(format!("the frame has no column {position}")));
                }
                Content::Columns(sources) => sources[position].column(py, reading)?,
                Content::Records(cells) => {
                    let mut numbers = vec![0.0; frame.rows];
                    objects.read(|row| &cells[row * frame.width + position], reading, &mut numbers);
                    Column::new([Chunk::ready(numbers)], reading)
                }
            });
        }
        Ok(Table::Columns(columns, frame.row_major))
    }
}
