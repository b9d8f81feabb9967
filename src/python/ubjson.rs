//! Reads the Universal Binary JSON that XGBoost writes. Its typed arrays become NumPy's, without an object
//! for each number, which no general reader offers.

use std::collections::BTreeMap;

use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

const MAX_DEPTH: usize = 32;

fn damaged() -> PyErr {
    PyValueError::new_err("the model's bytes are not UBJSON as XGBoost writes it")
}

/// What is left to read, and the key of the list that is read by column.
struct Reader<'a, 'py>(&'a [u8], Python<'py>, &'a str);

/// One key of a list's maps.
enum Column<'py> {
    /// The type of its arrays, their bytes end to end, and each one's length.
    Arrays(u8, Vec<u8>, Vec<i64>),
    Values(Vec<Bound<'py, PyAny>>),
}

fn item_bytes(marker: u8) -> PyResult<usize> {
    Ok(match marker {
        b'i' | b'U' => 1,
        b'I' => 2,
        b'l' | b'd' => 4,
        b'L' | b'D' => 8,
        _ => return Err(damaged()),
    })
}

fn array<'py>(py: Python<'py>, marker: u8, bytes: &[u8]) -> Bound<'py, PyAny> {
    fn of<'py, T: numpy::Element, const N: usize>(
        py: Python<'py>,
        bytes: &[u8],
        read: impl Fn([u8; N]) -> T,
    ) -> Bound<'py, PyAny> {
        PyArray1::from_iter(py, bytes.as_chunks().0.iter().copied().map(read)).into_any()
    }
    match marker {
        b'd' => of(py, bytes, f32::from_be_bytes),
        b'D' => of(py, bytes, f64::from_be_bytes),
        b'i' => of(py, bytes, i8::from_be_bytes),
        b'I' => of(py, bytes, i16::from_be_bytes),
        b'l' => of(py, bytes, i32::from_be_bytes),
        b'L' => of(py, bytes, i64::from_be_bytes),
        _ => of(py, bytes, u8::from_be_bytes),
    }
}

impl<'a, 'py> Reader<'a, 'py> {
    fn take(&mut self, len: usize) -> PyResult<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(damaged)
    }

    fn bytes<const N: usize>(&mut self) -> PyResult<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| damaged())
    }

    fn skip(&mut self, marker: u8) -> bool {
        self.0.first() == Some(&marker) && self.take(1).is_ok()
    }

    fn integer(&mut self, marker: u8) -> PyResult<i64> {
        Ok(match marker {
            b'i' => i8::from_be_bytes(self.bytes()?).into(),
            b'U' => u8::from_be_bytes(self.bytes()?).into(),
            b'I' => i16::from_be_bytes(self.bytes()?).into(),
            b'l' => i32::from_be_bytes(self.bytes()?).into(),
            b'L' => i64::from_be_bytes(self.bytes()?),
            _ => return Err(damaged()),
        })
    }

    fn length(&mut self) -> PyResult<usize> {
        let [marker] = self.bytes()?;
        self.integer(marker)?.try_into().map_err(|_| damaged())
    }

    fn raw_text(&mut self) -> PyResult<&'a [u8]> {
        let len = self.length()?;
        self.take(len)
    }

    fn text(&mut self) -> PyResult<std::borrow::Cow<'a, str>> {
        self.raw_text().map(String::from_utf8_lossy)
    }

    /// The type, the bytes and the length of a typed array, after its `[$`.
    fn typed(&mut self) -> PyResult<(u8, &'a [u8], usize)> {
        let [marker, b'#'] = self.bytes()? else { return Err(damaged()) };
        let len = self.length()?;
        Ok((marker, self.take(len.saturating_mul(item_bytes(marker)?))?, len))
    }

    /// Calls `read` for each item of a list, after its `[`.
    fn items(&mut self, mut read: impl FnMut(&mut Self) -> PyResult<()>) -> PyResult<()> {
        let (count, mut done) = (self.skip(b'#').then(|| self.length()).transpose()?, 0);
        while count.map_or_else(|| !self.skip(b']'), |count| done < count) {
            read(self)?;
            done += 1;
        }
        Ok(())
    }

    /// A list of maps as one map. Under each key are its values or, for arrays, all their numbers and their lengths.
    fn columns(&mut self, depth: usize) -> PyResult<Bound<'py, PyAny>> {
        let (mut columns, py) = (BTreeMap::new(), self.1);
        let [b'['] = self.bytes()? else { return Err(damaged()) };
        self.items(|reader| {
            let [b'{'] = reader.bytes()? else { return Err(damaged()) };
            while !reader.skip(b'}') {
                let column = columns.entry(reader.raw_text()?);
                if let Some(rest) = reader.0.strip_prefix(b"[$") {
                    reader.0 = rest;
                    let (marker, bytes, len) = reader.typed()?;
                    match column.or_insert_with(|| Column::Arrays(marker, Vec::new(), Vec::new())) {
                        Column::Arrays(first, all, lens) if *first == marker => {
                            all.extend_from_slice(bytes);
                            lens.push(len as i64);
                        }
                        _ => return Err(damaged()),
                    }
                } else if let Column::Values(all) = column.or_insert_with(|| Column::Values(Vec::new())) {
                    all.push(reader.value(depth + 2)?);
                } else {
                    return Err(damaged());
                }
            }
            Ok(())
        })?;
        let map = PyDict::new(py);
        for (key, column) in columns {
            let value = match column {
                Column::Arrays(marker, bytes, lens) => {
                    (array(py, marker, &bytes), PyArray1::from_vec(py, lens)).into_bound_py_any(py)
                }
                Column::Values(all) => all.into_bound_py_any(py),
            };
            map.set_item(String::from_utf8_lossy(key), value?)?;
        }
        Ok(map.into_any())
    }

    fn value(&mut self, depth: usize) -> PyResult<Bound<'py, PyAny>> {
        let ([marker], py) = (self.bytes()?, self.1);
        match marker {
            _ if depth > MAX_DEPTH => Err(damaged()),
            b'Z' => Ok(py.None().into_bound(py)),
            b'T' | b'F' => (marker == b'T').into_bound_py_any(py),
            b'd' => f32::from_be_bytes(self.bytes()?).into_bound_py_any(py),
            b'D' => f64::from_be_bytes(self.bytes()?).into_bound_py_any(py),
            b'S' => self.text()?.into_bound_py_any(py),
            b'{' => {
                let map = PyDict::new(py);
                while !self.skip(b'}') {
                    let key = self.text()?;
                    let value = if key == self.2 { self.columns(depth + 1) } else { self.value(depth + 1) };
                    map.set_item(key, value?)?;
                }
                Ok(map.into_any())
            }
            b'[' if self.skip(b'$') => self.typed().map(|(marker, bytes, _)| array(py, marker, bytes)),
            b'[' => {
                let list = PyList::empty(py);
                self.items(|reader| list.append(reader.value(depth + 1)?))?;
                Ok(list.into_any())
            }
            _ => self.integer(marker)?.into_bound_py_any(py),
        }
    }
}

/// Any list under the key `by_column` is read as `Reader::columns` says.
#[pyfunction]
pub fn read_ubjson<'py>(py: Python<'py>, bytes: &[u8], by_column: &str) -> PyResult<Bound<'py, PyAny>> {
    Reader(bytes, py, by_column).value(0)
}
