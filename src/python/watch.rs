//! Noticing that Python objects have changed, quickly enough to ask before every single-row prediction.

use numpy::prelude::*;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::views::{Array, bytes};

enum Sight {
    /// A dict or a list, and the objects in it.
    Contents(Py<PyAny>, Vec<Py<PyAny>>),
    /// One key of a dict, and its value.
    Entry(Py<PyDict>, Py<PyAny>, Py<PyAny>),
    Bytes(Py<numpy::PyUntypedArray>, Vec<u8>),
    /// A function, and what it returned.
    Result(Py<PyAny>, Py<PyAny>),
}

/// It keeps what it saw alive, so that no address is reused. Objects are compared by identity.
#[pyclass(module = "fastvote._fastvote_core")]
pub struct Watch {
    /// The values of a dict that is not kept, because it belongs to the watch's owner.
    root: Vec<Py<PyAny>>,
    sights: Vec<Sight>,
}

fn contents(container: &Bound<PyAny>) -> PyResult<Vec<Py<PyAny>>> {
    let items =
        container.cast::<PyDict>().map_or_else(|_| container.clone(), |dict| dict.values().into_any());
    items.try_iter()?.map(|item| Ok(item?.unbind())).collect()
}

fn same_contents(container: &Bound<PyAny>, seen: &[Py<PyAny>]) -> bool {
    match (container.cast::<PyDict>(), container.cast::<PyList>()) {
        (Ok(dict), _) => {
            dict.len() == seen.len() && dict.iter().zip(seen).all(|((_, now), seen)| now.is(seen))
        }
        (_, Ok(list)) => list.len() == seen.len() && list.iter().zip(seen).all(|(now, seen)| now.is(seen)),
        _ => false,
    }
}

#[pymethods]
impl Watch {
    #[new]
    fn new(root: &Bound<PyDict>) -> PyResult<Self> {
        Ok(Self { root: contents(root)?, sights: Vec::new() })
    }

    fn contents(&mut self, container: Bound<PyAny>) -> PyResult<()> {
        let seen = contents(&container)?;
        self.sights.push(Sight::Contents(container.unbind(), seen));
        Ok(())
    }

    fn entry(&mut self, dict: Bound<PyDict>, key: Bound<PyAny>) -> PyResult<()> {
        let value = dict.as_any().get_item(&key)?;
        self.sights.push(Sight::Entry(dict.unbind(), key.unbind(), value.unbind()));
        Ok(())
    }

    fn array(&mut self, array: Array) -> PyResult<()> {
        let seen = with_bytes(&array, <[u8]>::to_vec)?;
        self.sights.push(Sight::Bytes(array.unbind(), seen));
        Ok(())
    }

    fn result(&mut self, function: Bound<PyAny>) -> PyResult<()> {
        let seen = function.call0()?.unbind();
        self.sights.push(Sight::Result(function.unbind(), seen));
        Ok(())
    }

    fn unchanged(&self, root: &Bound<PyDict>) -> PyResult<bool> {
        let py = root.py();
        for sight in &self.sights {
            let same = match sight {
                Sight::Contents(container, seen) => same_contents(container.bind(py), seen),
                Sight::Entry(dict, key, seen) => dict.bind(py).get_item(key)?.is_some_and(|now| now.is(seen)),
                Sight::Bytes(array, seen) => with_bytes(array.bind(py), |now| now == seen)?,
                Sight::Result(function, seen) => function.bind(py).call0()?.eq(seen)?,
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
