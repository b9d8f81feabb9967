//! Noticing that Python objects have changed, quickly enough to ask before every single-row prediction.

use std::ptr::null_mut;

use numpy::prelude::*;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::views::{Array, bytes};

enum Record {
    /// A dict or a list, and the objects in it.
    Contents(Py<PyAny>, Vec<Py<PyAny>>),
    /// A dict, where one key's value was found in it, and that value.
    Entry(Py<PyDict>, isize, [Py<PyAny>; 1]),
    Bytes(Py<numpy::PyUntypedArray>, Vec<u8>),
    /// A function, and what it returned.
    Result(Py<PyAny>, Py<PyAny>),
}

/// It keeps what it saw alive, so that no address is reused. Objects are compared by identity.
#[pyclass(module = "fastvote._fastvote_core")]
pub struct Watch {
    /// The values of a dict that is not kept, because it belongs to the watch's owner.
    root: Vec<Py<PyAny>>,
    sights: Vec<Record>,
}

fn contents(container: &Bound<PyAny>) -> PyResult<Vec<Py<PyAny>>> {
    let items =
        container.cast::<PyDict>().map_or_else(|_| container.clone(), |dict| dict.values().into_any());
    items.try_iter()?.map(|item| Ok(item?.unbind())).collect()
}

/// Whether the dict's values from `position` on begin with these. It makes no references, which would triple the time.
fn values_at(dict: &Bound<PyDict>, mut position: isize, seen: &[Py<PyAny>]) -> bool {
    seen.iter().all(|seen| {
        let mut value = null_mut();
        // SAFETY: the GIL is held, any position is allowed, and the borrowed value is only compared.
        let found = unsafe { ffi::PyDict_Next(dict.as_ptr(), &mut position, null_mut(), &mut value) };
        found != 0 && value == seen.as_ptr()
    })
}

fn same_contents(container: &Bound<PyAny>, seen: &[Py<PyAny>]) -> bool {
    if let Ok(dict) = container.cast::<PyDict>() {
        return dict.len() == seen.len() && values_at(dict, 0, seen);
    }
    // SAFETY: the GIL is held, the index is within the list, and the borrowed item is only compared.
    let same = |(at, seen): (isize, &Py<PyAny>)| unsafe { ffi::PyList_GetItem(container.as_ptr(), at) } == seen.as_ptr();
    container.cast::<PyList>().is_ok_and(|list| list.len() == seen.len() && (0..).zip(seen).all(same))
}

#[pymethods]
impl Watch {
    #[new]
    fn new(root: &Bound<PyDict>) -> PyResult<Self> {
        Ok(Self { root: contents(root)?, sights: Vec::new() })
    }

    fn contents(&mut self, container: Bound<PyAny>) -> PyResult<()> {
        let seen = contents(&container)?;
        self.sights.push(Record::Contents(container.unbind(), seen));
        Ok(())
    }

    fn entry(&mut self, dict: Bound<PyDict>, key: Bound<PyAny>) -> PyResult<()> {
        let value = [dict.as_any().get_item(key)?.unbind()];
        // Deleted keys leave gaps, so a position can be past the length. An unfound one reads as a change.
        let position = (0..4 * dict.len() as isize).find(|&at| values_at(&dict, at, &value)).unwrap_or(0);
        self.sights.push(Record::Entry(dict.unbind(), position, value));
        Ok(())
    }

    fn array(&mut self, array: Array) -> PyResult<()> {
        let seen = with_bytes(&array, <[u8]>::to_vec)?;
        self.sights.push(Record::Bytes(array.unbind(), seen));
        Ok(())
    }

    fn result(&mut self, function: Bound<PyAny>) -> PyResult<()> {
        let seen = function.call0()?.unbind();
        self.sights.push(Record::Result(function.unbind(), seen));
        Ok(())
    }

    fn unchanged(&self, root: &Bound<PyDict>) -> PyResult<bool> {
        let py = root.py();
        for sight in &self.sights {
            let same = match sight {
                Record::Contents(container, seen) => same_contents(container.bind(py), seen),
                Record::Entry(dict, position, seen) => values_at(dict.bind(py), *position, seen),
                Record::Bytes(array, seen) => with_bytes(array.bind(py), |now| now == seen)?,
                Record::Result(function, seen) => function.bind(py).call0()?.eq(seen)?,
            };
            if !same {
                return Ok(false);
            }
        }
        Ok(same_contents(root, &self.root))
    }
}

fn with_bytes<T>(array: &Array, read: impl FnOnce(&[u8]) -> T) -> PyResult<T> {
    Ok(match array.is_contiguous() {
        true => read(bytes(array)),
        false => read(array.call_method0("tobytes")?.extract()?),
    })
}
