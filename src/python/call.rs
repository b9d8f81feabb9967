//! Running the core on Python's behalf.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::pool::{Workers, thread_count};

/// Below this much work, in values read, giving up the GIL costs more than it frees.
const SMALL: usize = 1 << 15;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        match error {
            Error::Invalid(_) => PyValueError::new_err(text),
            Error::Memory(_) => PyMemoryError::new_err(text),
            Error::Interrupted => PyKeyboardInterrupt::new_err(text),
            // The parts let Python restate it with the member's name and the caller's row.
            Error::Output { member, row, what } => Python::attach(|py| {
                let error = PyValueError::new_err(text);
                error.value(py).setattr("fault", (member, row, what)).err().unwrap_or(error)
            }),
        }
    }
}

/// Runs a job without the GIL, on the threads that `n_jobs` allows, until a signal handler raises.
pub fn run<T: Send>(
    py: Python,
    n_jobs: Option<i64>,
    work: usize,
    job: impl FnOnce(Workers) -> Result<T> + Send,
) -> PyResult<T> {
    let raised = OnceLock::new();
    let result = if work < SMALL && n_jobs != Some(0) {
        job(Workers::SERIAL)
    } else {
        let threads = thread_count(n_jobs)?;
        py.detach(|| {
            let polled = Cell::new(Instant::now());
            let interrupted = || {
                if polled.get().elapsed() < POLL_INTERVAL {
                    return false;
                }
                let outcome = Python::attach(|py| py.check_signals());
                polled.set(Instant::now());
                outcome.map_err(|error| raised.set(error)).is_err()
            };
            job(Workers { threads, interrupted: &interrupted })
        })
    };
    raised.into_inner().map_or(Ok(()), Err)?;
    Ok(result?)
}
