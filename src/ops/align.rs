//! A member's probabilities or labels, restated for a list of classes that is not its own.

use super::prelude::*;

pub struct Align {
    /// The new position of each of the member's classes.
    columns: Vec<usize>,
    width: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    columns: Tensor,
    width: usize,
}

impl Align {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let width = width(spec.width)?;
        Ok(Self { columns: tensors.positions(spec.columns, width)?, width })
    }
}

impl Op for Align {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Labels(self.columns.len()), Shape::Labels(self.width))
            .or_else(|_| reads(inputs, Shape::Numbers(self.columns.len()), Shape::Numbers(self.width)))
    }

    fn cost(&self) -> f64 {
        self.width as f64
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        if out.numbers.is_empty() {
            let labels = out.labels.iter_mut().zip(inputs.labels(0));
            labels.for_each(|(out, &own)| *out = self.columns[own as usize] as u32);
            return Ok(());
        }
        let own = inputs.numbers(0);
        out.slack.copy_from_slice(own.slack);
        out.numbers.fill(0.0);
        for (own, out) in
            own.values.chunks_exact(self.columns.len()).zip(out.numbers.chunks_exact_mut(self.width))
        {
            own.iter().zip(&self.columns).for_each(|(&value, &column)| out[column] = value);
        }
        Ok(())
    }
}
