//! The bytes of a compiled file: safetensors, with a format, a checksum and a description in its metadata.

use std::borrow::Cow;
use std::collections::HashMap;

use ndarray::ArrayView;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result, ensure};
use crate::program::array::{Array, with_view};

/// Raise this when a file could no longer be read by the release before, and go on reading the earlier ones.
pub const FORMAT: u32 = 1;
const FORMAT_KEY: &str = "fastvote_format";
/// What the 64 digits of the checksum follow. Quotes in other text are escaped, so it occurs nowhere else.
const CHECKSUM: &[u8] = br#""checksum":""#;
const DIGITS: usize = 64;

// Tensors are read and written as they lie in memory.
const _: () = assert!(cfg!(target_endian = "little"));

/// A tensor's bytes, copied so that they are aligned.
pub struct Stored {
    dtype: Dtype,
    shape: Vec<usize>,
    words: Vec<u64>,
    pub len: usize,
}

macro_rules! dtypes {
    ($($kind:ident)+) => {
        impl Stored {
            pub fn view(&self) -> Result<Array<'_>> {
                let misfit = |_| damaged("a tensor does not have its shape");
                Ok(match self.dtype {
                    $(Dtype::$kind => {
                        Array::$kind(ArrayView::from_shape(&*self.shape, bytemuck::cast_slice(&self.words)).map_err(misfit)?)
                    })+
                    other => return Err(damaged(format!("a tensor has the type {other}"))),
                })
            }
        }

        fn dtype_of(array: &Array) -> Dtype {
            match array {
                $(Array::$kind(_) => Dtype::$kind,)+
            }
        }
    };
}
dtypes!(F64 F32 I64 I32 I16 I8 U64 U32 U16 U8);

pub fn damaged(what: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the compiled model is damaged: {what}"))
}

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|own| own == part)
}

/// Where the checksum lies, and what it should be: SHA-256 of the file with the digit 0 in its place.
fn checksum(bytes: &[u8]) -> Option<(usize, String)> {
    let start = find(bytes, CHECKSUM)? + CHECKSUM.len();
    let sum = Sha256::new().chain_update(&bytes[..start]).chain_update([b'0'; DIGITS]);
    let sum = sum.chain_update(bytes.get(start + DIGITS..)?).finalize();
    Some((start, sum.iter().map(|byte| format!("{byte:02x}")).collect()))
}

pub fn write(description: String, tensors: &[Array]) -> Result<Vec<u8>> {
    let failed = |error: SafeTensorError| Error::Invalid(format!("the model cannot be written: {error}"));
    let data: Vec<Cow<[u8]>> = (tensors.iter())
        .map(|own| with_view!(own, view => view.iter().flat_map(|item| item.to_le_bytes()).collect()))
        .collect();
    let view = |(at, (own, data)): (usize, (&Array, _))| {
        Ok((at.to_string(), TensorView::new(dtype_of(own), own.shape().to_vec(), data).map_err(failed)?))
    };
    let views = tensors.iter().zip(data.iter().map(|own| &**own)).enumerate().map(view);
    let metadata =
        [(FORMAT_KEY, FORMAT.to_string()), ("checksum", "0".repeat(DIGITS)), ("model", description)];
    let metadata: HashMap<_, _> = metadata.into_iter().map(|(key, own)| (key.to_string(), own)).collect();
    let mut bytes =
        safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata)).map_err(failed)?;
    let (start, sum) = checksum(&bytes).expect("it was written with room for one");
    bytes[start..][..DIGITS].copy_from_slice(sum.as_bytes());
    Ok(bytes)
}

/// The description and the tensors.
pub fn read(bytes: &[u8]) -> Result<(String, Vec<Stored>)> {
    let foreign = || Error::Invalid("this is not a compiled fastvote model".into());
    let truncated =
        || Error::Invalid(format!("the compiled model is truncated: it has only {} bytes", bytes.len()));
    let altered = |why: &str| Error::Invalid(format!("the compiled model has been altered: {why}"));
    let (start, layout) = SafeTensors::read_metadata(bytes).map_err(|error| {
        let head = &bytes[bytes.len().min(8)..];
        let is_ours = find(head, FORMAT_KEY.as_bytes()).is_some() || find(head, CHECKSUM).is_some();
        let length = bytes.first_chunk().map_or(u64::MAX, |own| u64::from_le_bytes(*own));
        match error {
            _ if length > head.len() as u64
                && br#"{"__metadata__""#.starts_with(&head[..head.len().min(15)])
                && (bytes.is_empty() || !head.is_empty()) =>
            {
                truncated()
            }
            _ if !is_ours => foreign(),
            SafeTensorError::MetadataIncompleteBuffer => {
                Error::Invalid("the compiled model is truncated, or has other bytes after it".into())
            }
            other => altered(&other.to_string()),
        }
    })?;
    let entry = |key| layout.metadata().as_ref().and_then(|own| own.get(key));
    let is_intact = checksum(bytes).is_some_and(|(at, sum)| bytes[at..].starts_with(sum.as_bytes()));
    match entry(FORMAT_KEY).map(|own| own.parse::<u32>()) {
        None if entry("checksum").is_none() || entry("model").is_none() => return Err(foreign()),
        Some(Ok(format)) if format > FORMAT => {
            return Err(Error::Invalid(format!(
                "the model was compiled in format {format} by a newer fastvote; this one reads up to format {FORMAT}. \
                 Upgrade fastvote to open it"
            )));
        }
        Some(Ok(FORMAT)) if is_intact => {}
        _ => return Err(altered("it does not match its checksum")),
    }
    let stored = |at: usize| {
        let info = layout.info(&at.to_string()).ok_or_else(|| damaged(format!("it lacks tensor {at}")))?;
        // safetensors has checked that the offsets lie in the file, and suit the shape.
        let data = &bytes[8 + start..][info.data_offsets.0..info.data_offsets.1];
        ensure!(info.shape.len() <= 4, "{}", damaged("a tensor has too many axes"));
        let mut words = vec![0; data.len().div_ceil(8)];
        bytemuck::cast_slice_mut(&mut words)[..data.len()].copy_from_slice(data);
        let len = data.len() * 8 / info.dtype.bitsize();
        Ok(Stored { dtype: info.dtype, shape: info.shape.clone(), words, len })
    };
    let tensors = (0..layout.offset_keys().len()).map(stored).collect::<Result<_>>()?;
    Ok((entry("model").ok_or_else(|| damaged("it has no description"))?.clone(), tensors))
}
