//! Reads the Universal Binary JSON that XGBoost writes. Its typed arrays become NumPy's, without an object
//! for each number, which no general reader offers.

use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

const MAX_DEPTH: usize = 32;

fn damaged() -> PyErr {
    PyValueError::new_err("the model's bytes are not UBJSON as XGBoost writes it")
}

struct Reader<'a, 'py>(&'a [u8], Python<'py>);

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

    fn text(&mut self) -> PyResult<std::borrow::Cow<'a, str>> {
        let len = self.length()?;
        Ok(String::from_utf8_lossy(self.take(len)?))
    }

    fn array<T: numpy::Element, const N: usize>(
        &mut self,
        read: fn([u8; N]) -> T,
    ) -> PyResult<Bound<'py, PyAny>> {
        let len = self.length()?.saturating_mul(N);
        Ok(PyArray1::from_iter(self.1, self.take(len)?.as_chunks().0.iter().copied().map(read)).into_any())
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
                    map.set_item(self.text()?, self.value(depth + 1)?)?;
                }
                Ok(map.into_any())
            }
            b'[' if self.skip(b'$') => match self.bytes()? {
                [b'd', b'#'] => self.array(f32::from_be_bytes),
                [b'D', b'#'] => self.array(f64::from_be_bytes),
                [b'i', b'#'] => self.array(i8::from_be_bytes),
                [b'U', b'#'] => self.array(u8::from_be_bytes),
                [b'I', b'#'] => self.array(i16::from_be_bytes),
                [b'l', b'#'] => self.array(i32::from_be_bytes),
                [b'L', b'#'] => self.array(i64::from_be_bytes),
                _ => Err(damaged()),
            },
            b'[' => {
                let (list, count) = (PyList::empty(py), self.skip(b'#').then(|| self.length()).transpose()?);
                while count.map_or_else(|| !self.skip(b']'), |count| list.len() < count) {
                    list.append(self.value(depth + 1)?)?;
                }
                Ok(list.into_any())
            }
            _ => self.integer(marker)?.into_bound_py_any(py),
        }
    }
}

#[pyfunction]
pub fn read_ubjson<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    Reader(bytes, py).value(0)
}
