//! The per-row work of fastvote. Only `python` knows about the interpreter.

pub mod buffer;
pub mod combine;
pub mod engine;
pub mod error;
pub mod explain;
pub mod float;
pub mod model;
pub mod ops;
pub mod pool;
pub mod program;
pub mod select;
pub mod simd;
pub mod text;

#[cfg(feature = "python")]
mod python;
