//! One column of a frame, held where it lies: in NumPy's arrays or in Arrow's.

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{Array as ArrowArray, ArrayReader, ArrayRef, new_empty_array};
use ndarray::Ix1;
use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyFloat};

use super::objects::{Objects, document, number};
use super::views::{Array, converted, is_readable, numbers, numbers_or_bools, view};
use crate::buffer::reserved;
use crate::program::array;
use crate::program::column::{Chunk, Column, Nulls, Reading, add_texts, arrow_numbers};
use crate::text::Counter;
use crate::text::documents::Documents;

/// The most classes of object in one column that get a witness.
const MOST_CLASSES: usize = 8;

pub enum Stored {
    Plain(Py<PyUntypedArray>),
    /// Values, and where they are absent.
    Masked(Py<PyUntypedArray>, Py<PyUntypedArray>),
    /// Codes, and their categories.
    Coded(Py<PyUntypedArray>, Box<Stored>),
    /// At least one chunk.
    Arrow(Vec<ArrayRef>),
    Unreadable,
}

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Plain,
    Masked,
    Coded,
    /// polars' and pyarrow's.
    Arrow,
    /// pandas', with either marker for a gap.
    ArrowWithNan,
    ArrowWithNa,
}

#[derive(Clone, Copy)]
pub struct Kind {
    storage: Storage,
    /// NumPy's for its values or its categories. `U` is Arrow's text, and `V` any type that is not read.
    letter: u8,
    size: u8,
    /// `d` for Arrow's codes, and `e` for ordered ones; `g` for small integers and booleans with gaps, which
    /// change the type that they get; `c` for numbers that must be converted to be read.
    mark: u8,
}

impl Kind {
    const UNREADABLE: Self = Self { storage: Storage::Plain, letter: b'V', size: 0, mark: b' ' };

    pub fn of_array(array: &Array) -> Self {
        match (array.dtype().kind(), array.dtype().itemsize() as u8) {
            (letter @ b'O', size) => Self { letter, size, ..Self::UNREADABLE },
            (letter @ (b'b' | b'i' | b'u' | b'f'), size @ ..=8) => {
                Self { letter, size, mark: if is_readable(array) { b' ' } else { b'c' }, ..Self::UNREADABLE }
            }
            _ => Self::UNREADABLE,
        }
    }

    /// int64 as float64. Rows of JSON have now one and now the other, and few steps can tell.
    pub fn widened(self) -> Self {
        let is_wide = matches!(self.storage, Storage::Plain | Storage::Arrow)
            && (self.letter, self.size, self.mark) == (b'i', 8, b' ');
        if is_wide { Self { letter: b'f', ..self } } else { self }
    }

    pub fn bytes(self) -> [u8; 4] {
        [self.storage as u8, self.letter, self.size, self.mark]
    }

    pub fn described(self) -> (&'static str, char, u8, char) {
        let storage = match self.storage {
            Storage::Plain => "plain",
            Storage::Masked => "masked",
            Storage::Coded => "coded",
            Storage::Arrow => "arrow",
            Storage::ArrowWithNan => "arrow with NaN",
            Storage::ArrowWithNa => "arrow with NA",
        };
        (storage, self.letter.into(), self.size, self.mark.into())
    }

    pub fn has_objects(self) -> bool {
        self.storage == Storage::Plain && self.letter == b'O'
    }

    pub fn needs_converting(self) -> bool {
        self.mark == b'c'
    }
}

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

/// The columns of anything that exports an Arrow stream of them.
pub fn of_arrow_table(
    exporter: &Bound<PyAny>,
    positions: Option<Vec<usize>>,
) -> PyResult<Vec<(Stored, Kind)>> {
    let batches = arrow_chunks(exporter)?;
    let batches: Option<Vec<_>> = batches.iter().map(|batch| batch.as_struct_opt()).collect();
    let batches = batches.ok_or_else(|| failed("the stream has no columns"))?;
    let chunks = |at| batches.iter().map(|batch| batch.column(at).clone()).collect();
    let fields = batches[0].fields();
    let column = |at| {
        let field = fields.get::<usize>(at).ok_or_else(|| failed("the stream lacks a column"))?;
        Ok(Stored::of_arrow(Storage::Arrow, chunks(at), field.dict_is_ordered() == Some(true)))
    };
    positions.unwrap_or_else(|| (0..fields.len()).collect()).into_iter().map(column).collect()
}

impl Stored {
    /// From one of NumPy's or pandas' arrays. This is the only place that reads pandas' private attributes.
    pub fn new(given: &Bound<PyAny>) -> PyResult<(Self, Kind)> {
        let py = given.py();
        if let Ok(array) = given.cast_exact::<PyUntypedArray>() {
            let kind = Kind::of_array(array);
            return Ok((
                if kind.letter == b'V' { Self::Unreadable } else { Self::Plain(array.clone().unbind()) },
                kind,
            ));
        }
        let part = |name| PyResult::<Array>::Ok(given.getattr(name)?.cast_into()?);
        Ok(match given.get_type().name()?.to_str()? {
            "Categorical" => {
                let (names, kind) =
                    Self::new(&given.getattr(intern!(py, "categories"))?.getattr(intern!(py, "values"))?)?;
                let stored =
                    Self::Coded(part(intern!(py, "codes"))?.unbind(), Box::new(names.converted(py)?));
                (stored, Kind { storage: Storage::Coded, mark: b' ', ..kind })
            }
            "ArrowStringArray" | "ArrowStringArrayNumpySemantics" | "ArrowExtensionArray" => {
                let gap = given.getattr(intern!(py, "dtype"))?.getattr(intern!(py, "na_value"))?;
                let storage = if gap.is_instance_of::<PyFloat>() {
                    Storage::ArrowWithNan
                } else {
                    Storage::ArrowWithNa
                };
                Self::of_arrow(
                    storage,
                    arrow_chunks(&given.call_method0(intern!(py, "__arrow_array__"))?)?,
                    false,
                )
            }
            "IntegerArray" | "FloatingArray" | "BooleanArray" => {
                let (values, mask) = (part(intern!(py, "_data"))?, part(intern!(py, "_mask"))?);
                let kind = Kind { storage: Storage::Masked, ..Kind::of_array(&values) };
                (Self::Masked(values.unbind(), mask.unbind()), kind)
            }
            "StringArray" | "StringArrayNumpySemantics" => {
                Self::new(&given.call_method0(intern!(py, "__array__"))?)?
            }
            // One column of polars' or pyarrow's.
            "Series" | "ChunkedArray" => Self::of_arrow(Storage::Arrow, arrow_chunks(given)?, false),
            _ => (Self::Unreadable, Kind::UNREADABLE),
        })
    }

    fn of_arrow(storage: Storage, chunks: Vec<ArrayRef>, ordered: bool) -> (Self, Kind) {
        let name = arrow_type(&chunks[0]);
        let mark = match name[1] {
            _ if chunks[0].as_any_dictionary_opt().is_some() => b'd' + u8::from(ordered),
            b'1' | b'2' if chunks.iter().any(|chunk| chunk.null_count() > 0) => b'g',
            _ => b' ',
        };
        (Self::Arrow(chunks), Kind { storage, letter: name[0], size: name[1] - b'0', mark })
    }

    pub fn converted(&self, py: Python) -> PyResult<Self> {
        Ok(match self {
            Self::Plain(values) => Self::Plain(converted(values.bind(py))?),
            Self::Masked(values, mask) => Self::Masked(converted(values.bind(py))?, mask.clone_ref(py)),
            Self::Coded(codes, names) => Self::Coded(codes.clone_ref(py), Box::new(names.converted(py)?)),
            Self::Arrow(chunks) => Self::Arrow(chunks.clone()),
            Self::Unreadable => Self::Unreadable,
        })
    }

    /// Whether it may be a column of a row-major matrix.
    pub fn is_strided(&self, py: Python) -> bool {
        matches!(self, Self::Plain(array) if !array.bind(py).is_contiguous())
    }

    /// The first row that is a gap or, without `gap`, that is none. NaN and None among plain values do not count.
    fn first(&self, py: Python, gap: bool) -> Option<usize> {
        match self {
            Self::Masked(_, mask) => {
                view::<bool, Ix1>(mask.bind(py)).ok()?.iter().position(|&absent| absent == gap)
            }
            Self::Coded(codes, _) => array::with_view!(numbers::<Ix1>(codes.bind(py)).ok()?, codes => {
                codes.iter().position(|&code| (num_traits::AsPrimitive::<i64>::as_(code) < 0) == gap)
            }),
            Self::Arrow(chunks) if gap && chunks.iter().all(|chunk| chunk.null_count() == 0) => None,
            Self::Arrow(chunks) => chunks
                .iter()
                .flat_map(|chunk| (0..chunk.len()).map(|row| chunk.is_null(row)))
                .position(|absent| absent == gap),
            _ => None,
        }
    }

    pub fn has_integers(&self, py: Python, kind: Kind) -> bool {
        matches!(kind.letter, b'b' | b'i' | b'u') && self.first(py, true).is_none()
    }

    /// See `Table::witnesses`.
    pub fn add_witnesses(&self, py: Python, rows: &mut Vec<usize>) -> PyResult<()> {
        rows.extend(
            self.first(py, true).and_then(|gap| Some([gap, self.first(py, false)?])).into_iter().flatten(),
        );
        let Self::Plain(array) = self else { return Ok(()) };
        let mut firsts = Vec::new();
        for (row, object) in Self::objects(array.bind(py))?.iter().flatten().enumerate() {
            let class = object.bind(py).get_type_ptr();
            if firsts.len() < MOST_CLASSES && firsts.iter().all(|&(known, _)| known != class) {
                firsts.push((class, row));
            }
        }
        rows.extend(firsts.iter().filter(|_| firsts.len() > 1).map(|(_, row)| row));
        Ok(())
    }

    pub fn column<'a, 'py: 'a>(&'a self, py: Python<'py>, reading: Reading<'a>) -> PyResult<Column<'a>> {
        let chunk = match self {
            Self::Plain(array) => match Self::objects(array.bind(py))? {
                Some(objects) => {
                    let (mut read, mut numbers) =
                        (Objects::new(py, reading, objects.len()), reserved(objects.len())?);
                    numbers.extend(objects.iter().map(|object| read.number(object)));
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
                    array::Array::U8(mask) if mask.shape() == values.shape() => {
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
                    let read = |first: usize, out: &mut [f64]| {
                        out.iter_mut()
                            .zip(first..)
                            .for_each(|(out, at)| *out = number(names[at].bind(py), reading));
                    };
                    Chunk::coded(codes, Nulls::None, names.len(), reading, read)
                } else {
                    let names = names.column(py, reading)?;
                    Chunk::coded(codes, Nulls::None, names.rows, reading, |first, out| names.read(first, out))
                }
            }
            Self::Unreadable => return Err(failed("a column of an unknown type")),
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

    /// Any row that is not plain text will be refused.
    pub fn documents<'a>(&'a self, py: Python, rows: usize, counter: &'a Counter) -> PyResult<Documents<'a>> {
        match self {
            Self::Arrow(chunks) => {
                let mut texts = reserved(rows)?;
                chunks.iter().for_each(|chunk| add_texts(chunk, &mut texts));
                Ok(Documents::new(texts, counter))
            }
            Self::Plain(array) if let Some(objects) = Self::objects(array.bind(py))? => {
                let mut texts = reserved(rows)?;
                texts.extend(objects.iter().map(|own| document(own.bind(py), counter)));
                Ok(Documents::new(texts, counter))
            }
            _ => Err(failed("a column of documents holds no text")),
        }
    }

    fn objects<'a>(array: &'a Array) -> PyResult<Option<ndarray::ArrayView<'a, Py<PyAny>, Ix1>>> {
        (array.dtype().kind() == b'O').then(|| view(array)).transpose()
    }
}
