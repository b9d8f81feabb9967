//! The extension module: convert, release the GIL, call, map errors.

mod arrays;
mod call;
mod columns;
mod digest;
mod direct;
mod explain;
mod file;
mod model;
mod objects;
mod records;
mod sections;
mod select;
mod specs;
mod table;
mod ubjson;
mod views;

use std::ffi::c_int;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;

use crate::combine::RULES;
use crate::program::vocabulary;
use crate::{error, pool, simd};

#[pyfunction]
fn instruction_sets() -> Vec<&'static str> {
    simd::names()
}

#[pyfunction]
fn force_instruction_set(name: &str) -> PyResult<()> {
    Ok(simd::force(name)?)
}

#[pyfunction]
fn thread_count(n_jobs: Option<i64>) -> PyResult<usize> {
    Ok(pool::thread_count(n_jobs)?)
}

/// CatBoost's hash of each category's name.
#[pyfunction]
fn category_hashes(names: Vec<pyo3::pybacked::PyBackedStr>) -> Vec<f64> {
    names.iter().map(|name| vocabulary::category_hash(name.as_bytes())).collect()
}

/// threadpoolctl recognises the library by this symbol, and calls it through ctypes.
#[unsafe(no_mangle)]
extern "C" fn fastvote_limit_threads(limit: c_int) {
    pool::THREAD_LIMIT.store(limit.max(0) as usize, Relaxed);
}

#[pymodule(gil_used = true)]
fn _fastvote_core(module: &Bound<PyModule>) -> PyResult<()> {
    // Now, also so that no fork can catch another thread halfway through them.
    simd::level();
    LazyLock::force(&pool::OMP_NUM_THREADS);
    objects::find_classes(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("RULES", RULES.map(|(_, name, classes, values)| (name, classes, values)))?;
    module.add("MAX_MEMBERS", error::MAX_MEMBERS)?;
    module.add("MAX_DENSE_FEATURES", crate::ops::MAX_DENSE_FEATURES)?;
    module.add("LONGEST_GRAM", crate::text::LONGEST_GRAM)?;
    module.add("INSTRUCTIONS", crate::ops::INSTRUCTIONS.split_whitespace().collect::<Vec<_>>())?;
    module.add("HAS_DEBUG_ASSERTIONS", cfg!(debug_assertions))?;
    module.add("REFUSED", vocabulary::REFUSED)?;
    module.add_class::<model::Doubts>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<direct::Condition>()?;
    module.add_class::<direct::Direct>()?;
    module.add_class::<explain::Mixer>()?;
    module.add_class::<explain::Sampler>()?;
    module.add_class::<file::File>()?;
    module.add_function(wrap_pyfunction!(file::write_file, module)?)?;
    module.add_class::<records::Schema>()?;
    module.add_class::<specs::Op>()?;
    module.add_class::<specs::Reader>()?;
    module.add_class::<table::Table>()?;
    module.add_function(wrap_pyfunction!(digest::digest, module)?)?;
    module.add_function(wrap_pyfunction!(digest::fingerprint, module)?)?;
    module.add_function(wrap_pyfunction!(sections::read_sections, module)?)?;
    module.add_function(wrap_pyfunction!(ubjson::read_ubjson, module)?)?;
    module.add_function(wrap_pyfunction!(category_hashes, module)?)?;
    module.add_function(wrap_pyfunction!(instruction_sets, module)?)?;
    module.add_function(wrap_pyfunction!(force_instruction_set, module)?)?;
    module.add_function(wrap_pyfunction!(thread_count, module)?)?;
    module.add_function(wrap_pyfunction!(arrays::check_weights, module)?)?;
    module.add_function(wrap_pyfunction!(arrays::combine, module)?)?;
    module.add_function(wrap_pyfunction!(arrays::vote, module)?)?;
    module.add_function(wrap_pyfunction!(select::against_rest, module)?)?;
    module.add_function(wrap_pyfunction!(select::total_losses, module)?)?;
    module.add_function(wrap_pyfunction!(select::total_mistakes, module)?)?;
    module.add_function(wrap_pyfunction!(select::ordered_pairs, module)?)?;
    module.add_function(wrap_pyfunction!(select::row_losses, module)?)?;
    module.add_function(wrap_pyfunction!(select::blend_loss, module)?)?;
    Ok(())
}
