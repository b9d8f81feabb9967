//! One of NumPy's functions on each number, as a regressor of a transformed target applies to its predictions.

use super::prelude::*;

/// How far a result may be from the member's own, relative to its size.
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Function {
    Cbrt,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log10,
    Log1p,
    Log2,
    Negative,
    Reciprocal,
    Sinh,
    Sqrt,
    Square,
    Tanh,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    function: Function,
    width: usize,
}

pub struct Map(Spec);

impl Map {
    pub fn new(spec: Spec) -> Result<Self> {
        width(spec.width).map(|_| Self(spec))
    }

    fn apply(&self, x: f64) -> f64 {
        match self.0.function {
            Function::Cbrt => x.cbrt(),
            Function::Exp => x.exp(),
            Function::Exp2 => x.exp2(),
            Function::Expm1 => x.exp_m1(),
            Function::Log => x.ln(),
            Function::Log10 => x.log10(),
            Function::Log1p => x.ln_1p(),
            Function::Log2 => x.log2(),
            Function::Negative => -x,
            Function::Reciprocal => x.recip(),
            Function::Sinh => x.sinh(),
            Function::Sqrt => x.sqrt(),
            Function::Square => x * x,
            Function::Tanh => x.tanh(),
        }
    }
}

impl Op for Map {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Numbers(self.0.width), Shape::Numbers(self.0.width))
    }

    fn cost(&self) -> f64 {
        30.0 * self.0.width as f64
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        let Numbers { values, slack } = inputs.numbers(0);
        for (at, (&x, y)) in values.iter().zip(out.numbers).enumerate() {
            let row = at / self.0.width;
            *y = self.apply(x);
            // Less slack could matter only beside a pole.
            if slack[row] > 1e-3 * TOLERANCE * x.abs().min(1.0) {
                out.doubts[row] |=
                    close_if((self.apply(x + slack[row]) - *y).abs() > TOLERANCE * y.abs().max(0.5));
            }
        }
        Ok(())
    }
}
