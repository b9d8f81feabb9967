//! A 128-bit digest of Python data by content, quick enough to take before a prediction of one row.

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use twox_hash::XxHash3_128;

use super::views::{Array, bytes, view};
use crate::pool::{Workers, thread_count};

/// Longer runs of bytes are hashed where they lie.
const INLINE_BYTES: usize = 64;
/// Arrays from this size are hashed last, and on all threads if together they have `PARALLEL_BYTES`.
const LARGE_BYTES: usize = 2048;
const PARALLEL_BYTES: usize = 1 << 20;
const FLUSH_BYTES: usize = 1 << 16;
const MAX_DEPTH: usize = 200;
/// Reading one object takes about as long as hashing this many bytes.
const OBJECT_BYTES: usize = 300;

struct Reader<'a, 'py> {
    stream: Vec<u8>,
    /// The containers that are being read, so that one which holds itself ends the descent.
    path: Vec<usize>,
    work: usize,
    describe: Option<&'a Bound<'py, PyAny>>,
    held: Option<&'a Bound<'py, PyList>>,
    readers: Option<&'a Bound<'py, PyDict>>,
    large: Vec<Array<'py>>,
    text_by_address: bool,
}

impl<'a, 'py> Reader<'a, 'py> {
    fn new(held: Option<&'a Bound<'py, PyList>>) -> Self {
        let (stream, path, large) = (Vec::with_capacity(1000), Vec::with_capacity(8), Vec::new());
        Self { stream, path, large, held, work: 0, describe: None, readers: None, text_by_address: false }
    }

    fn word(&mut self, tag: u8, word: u64) {
        self.stream.push(tag);
        self.stream.extend_from_slice(&word.to_le_bytes());
    }

    fn bytes(&mut self, tag: u8, bytes: &[u8]) {
        self.word(tag, bytes.len() as u64);
        self.work += bytes.len();
        match bytes.len() <= INLINE_BYTES {
            true => self.stream.extend_from_slice(bytes),
            false => self.stream.extend_from_slice(&XxHash3_128::oneshot(bytes).to_le_bytes()),
        }
    }

    fn identity(&mut self, value: &Bound<'py, PyAny>) -> PyResult<()> {
        self.word(b'@', value.as_ptr() as u64);
        self.held.map_or(Ok(()), |held| held.append(value))
    }

    fn read(&mut self, value: &Bound<'py, PyAny>) -> PyResult<()> {
        self.work += OBJECT_BYTES;
        if self.stream.len() > FLUSH_BYTES {
            self.stream = XxHash3_128::oneshot(&self.stream).to_le_bytes().into();
        }
        if let Ok(text) = value.cast_exact::<PyString>() {
            match (!self.text_by_address).then(|| text.to_str()) {
                Some(Ok(text)) => self.bytes(b's', text.as_bytes()),
                _ => self.identity(value)?,
            }
        } else if value.is_none() || value.is_exact_instance_of::<PyBool>() {
            self.word(b'@', value.as_ptr() as u64);
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            self.word(b'f', number.value().to_bits());
        } else if value.is_exact_instance_of::<PyInt>() {
            match value.extract::<i64>() {
                Ok(number) => self.word(b'i', number as u64),
                Err(_) => self.identity(value)?,
            }
        } else if self.path.len() > MAX_DEPTH || self.path.contains(&(value.as_ptr() as usize)) {
            self.identity(value)?;
        } else {
            self.path.push(value.as_ptr() as usize);
            self.compound(value)?;
            self.path.pop();
        }
        Ok(())
    }

    fn compound(&mut self, value: &Bound<'py, PyAny>) -> PyResult<()> {
        if let Ok(tuple) = value.cast::<PyTuple>() {
            self.word(b'(', tuple.len() as u64);
            tuple.iter_borrowed().try_for_each(|item| self.read(&item))?;
        } else if let Ok(list) = value.cast::<PyList>() {
            self.word(b'[', list.len() as u64);
            list.iter().try_for_each(|item| self.read(&item))?;
        } else if let Ok(dict) = value.cast::<PyDict>() {
            // `describe` lets other threads run, and they may add to the dict.
            let dict = if self.describe.is_some() { &dict.copy()? } else { dict };
            self.word(b'{', dict.len() as u64);
            dict.iter().try_for_each(|(key, item)| self.read(&key).and_then(|()| self.read(&item)))?;
        } else if let Ok(array) = value.cast::<PyUntypedArray>() {
            self.array(array)?;
        } else if let Ok(raw) = value.cast_exact::<PyBytes>() {
            self.bytes(b'b', raw.as_bytes());
        } else if let Ok(raw) = value.cast_exact::<PyByteArray>() {
            self.bytes(b'b', &raw.to_vec());
        } else if let Some(describe) = self.describe
            && let reader =
                self.readers.map(|readers| readers.get_item(value.get_type())).transpose()?.flatten()
            && reader.as_ref().is_none_or(|reader| !reader.is_none())
            && let content = reader.as_ref().unwrap_or(describe).call1((value,))?
            && !content.is_none()
        {
            self.work += 5 * OBJECT_BYTES;
            self.identity(&value.get_type())?;
            self.read(&content)?;
        } else {
            self.identity(value)?;
        }
        Ok(())
    }

    fn array(&mut self, array: &Array<'py>) -> PyResult<()> {
        let (dtype, py) = (array.dtype(), array.py());
        let form = [dtype.kind(), dtype.byteorder(), array.ndim() as u8, u8::from(array.is_c_contiguous())];
        self.word(b'a', u64::from(u32::from_le_bytes(form)) << 32 | dtype.itemsize() as u64);
        array.shape().iter().for_each(|&len| self.word(b'x', len as u64));
        if matches!(dtype.kind(), b'm' | b'M') {
            self.read(&dtype.getattr(intern!(py, "str"))?)?;
        }
        // Without `describe` no Python runs, so nothing can replace an item while it is read.
        if dtype.kind() == b'O' && array.ndim() == 1 && self.describe.is_none() {
            return view::<Py<PyAny>, ndarray::Ix1>(array)?
                .iter()
                .try_for_each(|item| self.read(item.bind(py)));
        }
        if dtype.has_object() {
            return self.read(&array.call_method0(intern!(py, "tolist"))?);
        }
        match array.is_contiguous() {
            true if bytes(array).len() >= LARGE_BYTES => self.large.push(array.clone()),
            true => self.bytes(b'd', bytes(array)),
            false => self.read(&array.call_method0(intern!(py, "tobytes"))?)?,
        }
        Ok(())
    }
}

/// Numbers, text, containers and arrays count by their content. So does any other object for which `describe`
/// returns data, or that of the `readers` which is for its type, unless that is None. The rest count by their
/// address, and go into `held`: keep that for as long as the digest is compared with later ones,
/// so that no other object gets one of those addresses.
///
/// Returns the digest, and the work that it took, in bytes hashed.
#[pyfunction]
#[pyo3(signature = (value, describe=None, held=None, readers=None, n_jobs=Some(1)))]
pub fn digest<'py>(
    value: &Bound<'py, PyAny>,
    describe: Option<&Bound<'py, PyAny>>,
    held: Option<&Bound<'py, PyList>>,
    readers: Option<&Bound<'py, PyDict>>,
    n_jobs: Option<i64>,
) -> PyResult<(Bound<'py, PyBytes>, usize)> {
    finish(Reader { describe, readers, ..Reader::new(held) }, value, n_jobs)
}

/// A quicker `digest`, to compare with a later one of the same value. Text counts by its address too.
#[pyfunction]
#[pyo3(signature = (value, held=None))]
pub fn fingerprint<'py>(
    value: &Bound<'py, PyAny>,
    held: Option<&Bound<'py, PyList>>,
) -> PyResult<Bound<'py, PyBytes>> {
    Ok(finish(Reader { text_by_address: true, ..Reader::new(held) }, value, Some(1))?.0)
}

fn finish<'py>(
    mut reader: Reader<'_, 'py>,
    value: &Bound<'py, PyAny>,
    n_jobs: Option<i64>,
) -> PyResult<(Bound<'py, PyBytes>, usize)> {
    reader.read(value)?;
    if !reader.large.is_empty() {
        let total: usize = reader.large.iter().map(|array| bytes(array).len()).sum();
        // The GIL stays held, so that no array is resized meanwhile.
        let workers = Workers {
            threads: if total < PARALLEL_BYTES { 1 } else { thread_count(n_jobs)? },
            ..Workers::SERIAL
        };
        let hashes = workers.map(reader.large.iter().map(bytes), |bytes| Ok(XxHash3_128::oneshot(bytes)))?;
        reader.stream.extend(hashes.into_iter().flat_map(u128::to_le_bytes));
        reader.work += total;
    }
    Ok((PyBytes::new(value.py(), &XxHash3_128::oneshot(&reader.stream).to_le_bytes()), reader.work))
}
