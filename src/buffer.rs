//! Working memory that is reused between blocks.

use std::collections::TryReserveError;

use bytemuck::{Pod, Zeroable};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Untyped storage, aligned so that no vector straddles two cache lines.
#[derive(Default)]
pub struct Buffer(Vec<CacheLine>);

impl Buffer {
    /// `len` items that hold whatever was last written. Running out of memory is an error, not an abort.
    pub fn take<T: Pod>(&mut self, len: usize) -> Result<&mut [T]> {
        let bytes = len.saturating_mul(size_of::<T>());
        let lines = bytes.div_ceil(size_of::<CacheLine>());
        if lines > self.0.len() {
            self.0.try_reserve_exact(lines - self.0.len()).map_err(|_| Error::Memory(bytes))?;
            self.0.resize(lines, CacheLine::zeroed());
        }
        Ok(bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u8>(&mut self.0)[..bytes]))
    }

    /// The first `len` of the items that `take` last gave out.
    pub fn get<T: Pod>(&self, len: usize) -> &[T] {
        bytemuck::cast_slice(&bytemuck::cast_slice::<_, u8>(&self.0)[..len * size_of::<T>()])
    }

    /// All the items that there is room for.
    pub fn all<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}

/// `Vec::with_capacity` for sizes that the caller's data decides.
pub fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    make_room(items.try_reserve_exact(len), len.saturating_mul(size_of::<T>()))?;
    Ok(items)
}

/// The outcome of a `try_reserve` for about so many bytes.
pub fn make_room(outcome: std::result::Result<(), TryReserveError>, bytes: usize) -> Result<()> {
    outcome.map_err(|_| Error::Memory(bytes))
}
