//! Weighted sums of other nodes' columns. A label reads as a column for each class, with 1 in its own.

use super::prelude::*;

struct Term {
    input: usize,
    column: usize,
    output: usize,
    weight: f64,
}

pub struct Affine {
    /// They are added in this order.
    terms: Vec<Term>,
    intercepts: Vec<f64>,
    /// How far, beyond its slack, an input number may be from the member's own, relative to 1 plus its size.
    noise: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    inputs: Tensor,
    columns: Tensor,
    outputs: Tensor,
    weights: Tensor,
    intercepts: Tensor,
    noise: f64,
}

impl Affine {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let (intercepts, weights) =
            (tensors.finite(spec.intercepts, None)?, tensors.finite(spec.weights, None)?);
        let (inputs, columns) =
            (tensors.positions(spec.inputs, usize::MAX)?, tensors.positions(spec.columns, usize::MAX)?);
        let outputs = tensors.positions(spec.outputs, intercepts.len())?;
        ensure!(
            !weights.is_empty() && [inputs.len(), columns.len(), outputs.len()] == [weights.len(); 3],
            "terms of unequal length"
        );
        let term = |at: usize| Term {
            input: inputs[at],
            column: columns[at],
            output: outputs[at],
            weight: weights[at],
        };
        Ok(Self { terms: (0..weights.len()).map(term).collect(), intercepts, noise: spec.noise })
    }
}

impl Op for Affine {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let exists = |term: &Term| matches!(inputs.get(term.input), Some(Shape::Numbers(width) | Shape::Labels(width)) if term.column < *width);
        ensure!(self.terms.iter().all(exists), "a term of a column that does not exist");
        Ok(Shape::Numbers(self.intercepts.len()))
    }

    fn cost(&self) -> f64 {
        2.0 * self.terms.len() as f64
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        let width = self.intercepts.len();
        out.numbers.iter_mut().zip(self.intercepts.iter().cycle()).for_each(|(sum, &start)| *sum = start);
        for &Term { input, column, output, weight } in &self.terms {
            let sums = out.numbers[output..].iter_mut().step_by(width);
            let Shape::Numbers(columns) = inputs.shape(input) else {
                sums.zip(inputs.labels(input))
                    .for_each(|(sum, &label)| *sum += weight * f64::from(label as usize == column));
                continue;
            };
            let Numbers { values, slack } = inputs.numbers(input);
            for (((sum, total), row), slack) in
                sums.zip(&mut *out.slack).zip(values.chunks_exact(columns)).zip(slack)
            {
                *sum += weight * row[column];
                *total += weight.abs() * (slack + self.noise * (1.0 + row[column].abs()));
            }
        }
        Ok(())
    }
}
