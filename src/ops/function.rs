//! Functions of one number, by NumPy's names. Their last bits may differ from NumPy's.

use serde::Deserialize;
use statrs::function::erf::erfc_inv;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Cbrt,
    Cos,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log10,
    Log1p,
    Log2,
    Negative,
    /// The inverse of the normal distribution function.
    Probit,
    Reciprocal,
    Sin,
    Sinh,
    Sqrt,
    Square,
    Tanh,
}

impl Function {
    pub fn of(self, x: f64) -> f64 {
        match self {
            Self::Cbrt => x.cbrt(),
            Self::Cos => x.cos(),
            Self::Exp => x.exp(),
            Self::Exp2 => x.exp2(),
            Self::Expm1 => x.exp_m1(),
            Self::Log => x.ln(),
            Self::Log10 => x.log10(),
            Self::Log1p => x.ln_1p(),
            Self::Log2 => x.log2(),
            Self::Negative => -x,
            Self::Probit if x.is_nan() => x,
            Self::Probit => -std::f64::consts::SQRT_2 * erfc_inv(2.0 * x),
            Self::Reciprocal => x.recip(),
            Self::Sin => x.sin(),
            Self::Sinh => x.sinh(),
            Self::Sqrt => x.sqrt(),
            Self::Square => x * x,
            Self::Tanh => x.tanh(),
        }
    }
}
