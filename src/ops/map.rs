//! One of NumPy's functions on each number, as a regressor of a transformed target applies to its predictions.

use super::function::Function;
use super::prelude::*;

/// How far a result may be from the member's own, relative to its size.
const TOLERANCE: f64 = 1e-9;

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
            *y = self.0.function.of(x);
            // Less slack could matter only beside a pole.
            if slack[row] > 1e-3 * TOLERANCE * x.abs().min(1.0) {
                out.doubts[row] |=
                    close_if((self.0.function.of(x + slack[row]) - *y).abs() > TOLERANCE * y.abs().max(0.5));
            }
        }
        Ok(())
    }
}
