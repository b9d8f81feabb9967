//! A floor and a temperature on combined probabilities. Neither changes the order of a row's classes.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::rows;
use crate::buffer::Buffer;
use crate::error::{Result, ensure};
use crate::float::{log2, scaled_exp2};

/// Each probability becomes proportional to `(p + smoothing)^(1 / temperature)`.
#[derive(Clone, Copy, PartialEq)]
pub struct Temper {
    pub smoothing: f64,
    /// The inverse of the temperature.
    pub power: f64,
}

impl Temper {
    pub const NONE: Self = Self { smoothing: 0.0, power: 1.0 };

    pub fn new(smoothing: f64, temperature: f64) -> Result<Self> {
        ensure!((0.0..=1e100).contains(&smoothing), "a smoothing of {smoothing}");
        ensure!((1e-100..=1e100).contains(&temperature), "a temperature of {temperature}");
        Ok(Self { smoothing, power: 1.0 / temperature })
    }

    /// Replaces each probability with the base-2 logarithm of its smoothed value, less the row's largest.
    #[inline(always)]
    pub fn logs<S: Simd>(&self, simd: S, values: &mut [f64], width: usize, spare: &mut Buffer) -> Result<()> {
        for value in values.iter_mut() {
            let smoothed = *value + self.smoothing;
            *value = if smoothed > 0.0 { log2(smoothed) } else { f64::NEG_INFINITY };
        }
        let tops = spare.take(values.len() + rows::PADDING)?;
        rows::maxima(simd, values, width, tops);
        values.iter_mut().zip(&*tops).for_each(|(value, top)| *value -= top);
        Ok(())
    }

    /// For rows that sum to 1.
    #[simd]
    pub fn apply<S: Simd>(
        &self,
        simd: S,
        values: &mut [f64],
        width: usize,
        spare: &mut Buffer,
    ) -> Result<()> {
        if *self == Self::NONE {
            return Ok(());
        }
        if self.power == 1.0 {
            values.iter_mut().for_each(|value| *value += self.smoothing);
        } else {
            self.logs(simd, values, width, spare)?;
            values.iter_mut().for_each(|value| *value = scaled_exp2(1.0, self.power * *value));
        }
        rows::normalize(simd, values, width, spare).map(drop)
    }
}
