//! The arrays that nodes refer to. They stay where their library keeps them until an op has made its own copy.

use std::borrow::Cow;

use ndarray::{Array1, ArrayView, CowArray, Ix1};
use serde::Deserialize;

use crate::buffer::reserved;
use crate::error::{Error, Result, ensure};
use crate::program::array::{Array, Number, with_view};

/// A node's array, by its position among the `Tensors`.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tensor {
    pub tensor: usize,
}

/// Some texts: their bytes end to end, and the length of each.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Texts {
    bytes: Tensor,
    lengths: Tensor,
}

#[derive(Default)]
pub struct Tensors<'a>(pub Vec<Array<'a>>);

impl<'a> Tensors<'a> {
    fn get(&self, Tensor { tensor }: Tensor) -> Result<&Array<'a>> {
        self.0.get(tensor).ok_or_else(|| Error::Invalid(format!("there is no array {tensor}")))
    }

    /// Flat, and in row-major order.
    pub fn flat<T: Number>(&self, tensor: Tensor) -> Result<Cow<'a, [T]>> {
        let array = self.get(tensor)?;
        if let Some(values) = T::borrowed(array).and_then(ArrayView::to_slice) {
            return Ok(values.into());
        }
        let mut values = reserved(array.shape().iter().product())?;
        // Lanes are read with one stride, which is far quicker than an index of any length.
        with_view!(array, view => for lane in view.rows() {
            values.extend((0..lane.len()).map(|at| T::cast(lane[at])));
        });
        Ok(values.into())
    }

    /// `flat`, but an array that has a single stride stays where it is.
    pub fn vector<T: Number>(&self, tensor: Tensor) -> Result<CowArray<'a, T, Ix1>> {
        match T::borrowed(self.get(tensor)?).map(|view| view.clone().into_dimensionality()) {
            Some(Ok(view)) => Ok(view.into()),
            _ => Ok(Array1::from_vec(self.flat(tensor)?.into_owned()).into()),
        }
    }

    /// Numbers whose products cannot overflow; with `len`, exactly so many.
    pub fn finite(&self, tensor: Tensor, len: Option<usize>) -> Result<Vec<f64>> {
        let values = self.flat::<f64>(tensor)?.into_owned();
        ensure!(len.is_none_or(|len| len == values.len()), "an array of the wrong shape");
        ensure!(values.iter().all(|x| x.abs() < 1e200), "numbers that are not finite");
        Ok(values)
    }

    /// Positions, each of them below `of`.
    pub fn positions(&self, tensor: Tensor, of: usize) -> Result<Vec<usize>> {
        let within = |&at: &i64| usize::try_from(at).ok().filter(|&at| at < of);
        let positions: Option<_> = self.flat(tensor)?.iter().map(within).collect();
        positions.ok_or_else(|| Error::Invalid(format!("positions that are not below {of}")))
    }

    pub fn texts(&self, Texts { bytes, lengths }: Texts) -> Result<Vec<Box<[u8]>>> {
        let (bytes, lengths) = (self.flat::<u8>(bytes)?, self.positions(lengths, usize::MAX)?);
        let mut rest = &*bytes;
        let texts: Option<_> = lengths.into_iter().map(|len| rest.split_off(..len).map(Box::from)).collect();
        texts.ok_or_else(|| Error::Invalid("texts that are longer than their bytes".into()))
    }

    /// How many numbers they hold.
    pub fn size(&self) -> usize {
        self.0.iter().map(|array| array.shape().iter().product::<usize>()).sum()
    }
}
