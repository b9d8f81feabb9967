//! X, or a step's output, held where it lies: an array, a sparse matrix, a frame's columns or records.

use numpy::prelude::*;
use numpy::{PyArray1, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use super::columns::{Kind, Stored, of_arrow_table};
use super::records::Records;
use super::views::{Array, converted, is_readable, numbers, numbers_or_bools};
use crate::buffer::reserved;
use crate::engine::Given;
use crate::model::reader::Reader;
use crate::program::sparse::Csr;
use crate::program::table;

/// A copy of so many values is small.
const FEW_VALUES: usize = 1 << 18;

enum Content {
    Matrix(Py<PyUntypedArray>),
    /// A CSR matrix's `data`, `indices` and `indptr`.
    Sparse([Py<PyUntypedArray>; 3]),
    Columns(Vec<(Stored, Kind)>),
    Records(Records),
}

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Table {
    content: Content,
    #[pyo3(get)]
    pub rows: usize,
    /// Equal for tables that a model and its steps treat alike, but for what `are_integers` and `layout` say.
    #[pyo3(get)]
    pub signature: Py<PyAny>,
}

fn is_numeric(array: &Array) -> bool {
    matches!(array.dtype().kind(), b'b' | b'i' | b'u' | b'f') && array.dtype().itemsize() <= 8
}

#[pymethods]
impl Table {
    /// None unless it is a matrix of numbers, with rows and columns.
    #[staticmethod]
    pub fn of_array(array: Array) -> Option<Self> {
        let &[rows @ (1..), width @ (1..)] = array.shape() else { return None };
        let signature = [u32::from_le_bytes(Kind::of_array(&array).bytes()).into(), width as u64];
        let signature = PyBytes::new(array.py(), bytemuck::bytes_of(&signature)).into_any().unbind();
        is_numeric(&array).then(|| Self { content: Content::Matrix(array.unbind()), rows, signature })
    }

    #[staticmethod]
    fn of_sparse(arrays: [Array; 3], rows: usize, signature: Py<PyAny>) -> Option<Self> {
        is_numeric(&arrays[0]).then(|| Self {
            content: Content::Sparse(arrays.map(Bound::unbind)),
            rows,
            signature,
        })
    }

    /// From a list of NumPy's or pandas' arrays, or from anything that exports an Arrow stream of columns.
    /// `label` has what else must be equal for two tables to be treated alike, such as the names.
    /// With `positions`, it has only those columns.
    #[staticmethod]
    #[pyo3(signature = (columns, rows, label, positions=None))]
    fn of_columns(
        columns: &Bound<PyAny>,
        rows: usize,
        label: Bound<PyAny>,
        positions: Option<Vec<usize>>,
    ) -> PyResult<Self> {
        let columns: Vec<(Stored, Kind)> = match (columns.cast::<PyList>(), positions) {
            (Ok(listed), None) => {
                listed.iter().map(|column| Stored::new(&column)).collect::<PyResult<_>>()?
            }
            (Ok(listed), Some(positions)) => {
                positions.into_iter().map(|at| Stored::new(&listed.get_item(at)?)).collect::<PyResult<_>>()?
            }
            (Err(_), positions) => of_arrow_table(columns, positions)?,
        };
        let kinds: Vec<u8> = columns.iter().flat_map(|(_, kind)| kind.widened().bytes()).collect();
        let signature =
            (&label, PyBytes::new(label.py(), &kinds)).into_pyobject(label.py())?.into_any().unbind();
        Ok(Self { content: Content::Columns(columns), rows, signature })
    }

    /// One column of documents. None unless the list starts with text or bytes.
    #[staticmethod]
    pub fn of_documents(list: &Bound<PyList>) -> PyResult<Option<Self>> {
        if !list
            .iter()
            .next()
            .is_some_and(|own| own.is_instance_of::<PyString>() || own.is_instance_of::<PyBytes>())
        {
            return Ok(None);
        }
        let (py, objects) = (list.py(), list.iter().map(Bound::unbind));
        let array = PyArray1::<Py<PyAny>>::from_iter(py, objects);
        let (content, signature) = (Content::Columns(vec![Stored::new(&array)?]), intern!(py, "documents"));
        Ok(Some(Self { content, rows: array.len(), signature: signature.clone().into_any().unbind() }))
    }

    /// For each column of a frame: its storage, NumPy's letter and size for its values, and a mark.
    #[getter]
    fn kinds(&self) -> Vec<(&'static str, char, u8, char)> {
        self.columns().map(|(_, kind)| kind.described()).collect()
    }

    /// Whether reading all of it at once would take much memory, in proportion to its size.
    #[getter]
    pub fn needs_copying(&self, py: Python) -> bool {
        let has_objects = self.columns().any(|(_, kind)| kind.has_objects());
        let values = match &self.content {
            Content::Matrix(array) | Content::Sparse([array, ..]) => array.bind(py).len(),
            _ => self.rows * self.columns().count(),
        };
        values > FEW_VALUES && (has_objects || self.needs_converting(py))
    }

    /// Some rows that show every sort of value that decides a column's type: gaps, other values, and each class
    /// of object. A part of the table that has them gets the types that the whole gets.
    fn witnesses(&self, py: Python) -> PyResult<Vec<usize>> {
        let mut rows = Vec::new();
        match &self.content {
            Content::Records(records) => records.add_witnesses(&mut rows),
            _ => self.columns().try_for_each(|(own, _)| own.add_witnesses(py, &mut rows))?,
        }
        rows.sort_unstable();
        rows.dedup();
        Ok(rows)
    }

    /// Some rows of records, whose columns keep the types of the whole.
    fn take(&self, py: Python, rows: Vec<usize>) -> PyResult<Self> {
        let content = Content::Records(self.records()?.take(py, &rows)?);
        Ok(Self { content, rows: rows.len(), signature: self.signature.clone_ref(py) })
    }

    /// For each column of records: the type that a frame needs, if not its own, and its values, with None for a gap.
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Option<&'static str>, Bound<'py, PyList>)>> {
        self.records()?.values(py)
    }
}

impl Table {
    pub fn of_records(records: Records, signature: Py<PyAny>) -> Self {
        Self { rows: records.rows, content: Content::Records(records), signature }
    }

    /// What decides the order of NumPy's sums along a row: whether it has one row, and is row-major.
    pub fn layout(&self, py: Python) -> (bool, bool) {
        let row_major = match &self.content {
            Content::Matrix(matrix) => matrix.bind(py).strides().is_sorted_by(|a, b| a.abs() >= b.abs()),
            Content::Columns(columns) => columns.iter().all(|(own, _)| own.is_strided(py)),
            _ => false,
        };
        (self.rows == 1, self.rows == 1 || row_major)
    }

    /// Whether NumPy would get integers, and no floats, for these columns of a frame or of records.
    pub fn are_integers(&self, py: Python, positions: &[usize]) -> bool {
        positions.iter().all(|&at| match &self.content {
            Content::Columns(columns) => {
                columns.get(at).is_some_and(|(own, kind)| own.has_integers(py, *kind))
            }
            Content::Records(records) => records.has_integers(at),
            _ => false,
        })
    }

    fn columns(&self) -> impl Iterator<Item = &(Stored, Kind)> {
        if let Content::Columns(columns) = &self.content { &columns[..] } else { &[] }.iter()
    }

    fn records(&self) -> PyResult<&Records> {
        match &self.content {
            Content::Records(records) => Ok(records),
            _ => Err(PyValueError::new_err("the table is not one of records")),
        }
    }

    fn needs_converting(&self, py: Python) -> bool {
        match &self.content {
            Content::Matrix(matrix) => !is_readable(matrix.bind(py)),
            Content::Sparse(arrays) => !arrays.iter().all(|own| is_readable(own.bind(py))),
            _ => self.columns().any(|(_, kind)| kind.needs_converting()),
        }
    }

    /// A copy without float16, swapped bytes or unaligned memory; None if it has none of those.
    pub fn converted(&self, py: Python) -> PyResult<Option<Self>> {
        let content = match &self.content {
            _ if !self.needs_converting(py) => return Ok(None),
            Content::Matrix(matrix) => Content::Matrix(converted(matrix.bind(py))?),
            Content::Sparse(arrays) => {
                let [values, columns, starts] = arrays.each_ref().map(|own| converted(own.bind(py)));
                Content::Sparse([values?, columns?, starts?])
            }
            _ => Content::Columns(
                self.columns().map(|(own, kind)| Ok((own.converted(py)?, *kind))).collect::<PyResult<_>>()?,
            ),
        };
        Ok(Some(Self { content, rows: self.rows, signature: self.signature.clone_ref(py) }))
    }

    /// Python's own objects are read here, under the GIL. All else is read later, a block at a time.
    pub fn given<'a, 'py: 'a>(&'a self, py: Python<'py>, reader: Option<&'a Reader>) -> PyResult<Given<'a>> {
        let lacking = || PyValueError::new_err("the table lacks a column that the model reads");
        match &self.content {
            Content::Matrix(matrix) => {
                Ok(Given::Table(table::Table::Matrix(numbers_or_bools(matrix.bind(py))?.0)))
            }
            Content::Sparse([values, columns, starts]) => Ok(Given::Sparse(Csr {
                values: numbers_or_bools(values.bind(py))?.0,
                columns: numbers(columns.bind(py))?,
                starts: numbers(starts.bind(py))?,
            })),
            content if let Some(counter) = reader.and_then(|own| own.counter.as_ref()) => {
                Ok(Given::Documents(match content {
                    Content::Columns(all) => {
                        all.get(counter.position).ok_or_else(lacking)?.0.documents(py, self.rows, counter)?
                    }
                    _ => self.records()?.documents(py, counter.position, counter).ok_or_else(lacking)?,
                }))
            }
            content => {
                let features = reader.ok_or_else(lacking)?.features();
                let mut read = reserved(features.len())?;
                for (position, reading) in features {
                    read.push(match content {
                        Content::Columns(columns) => {
                            columns.get(position).ok_or_else(lacking)?.0.column(py, reading)?
                        }
                        _ => self.records()?.column(py, position, reading)?.ok_or_else(lacking)?,
                    });
                }
                Ok(Given::Table(table::Table::Columns(read, self.layout(py).1)))
            }
        }
    }
}
