//! Several tables side by side: all dense, or all sparse.

use super::prelude::*;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    widths: Vec<usize>,
    /// Their sum.
    features: usize,
    sparse: bool,
}

pub struct Join(Spec);

impl Join {
    pub fn new(spec: Spec) -> Result<Self> {
        let sum = spec.widths.iter().try_fold(0, |sum, &width| features(width).map(|own| sum + own))?;
        ensure!(features(spec.features)? == sum, "tables that do not add up to {} features", spec.features);
        at_most(if spec.sparse { 0 } else { sum }, MAX_DENSE_FEATURES, "features").map(|_| Self(spec))
    }
}

impl Op for Join {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let shape = if self.0.sparse { Shape::Sparse } else { Shape::Features };
        ensure!(
            inputs.iter().copied().eq(self.0.widths.iter().copied().map(shape)),
            "cannot join {inputs:?}"
        );
        Ok(shape(self.0.features))
    }

    fn cost(&self) -> f64 {
        if self.0.sparse { 100.0 } else { self.0.features as f64 / 4.0 }
    }

    fn origin(&self, feature: usize) -> Option<usize> {
        (feature < self.0.widths[0]).then_some(feature)
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        let Some(block) = out.sparse else {
            for (at, mut tile) in out.tiles.chunks_exact_mut(self.0.features).enumerate() {
                for (input, &width) in self.0.widths.iter().enumerate() {
                    tile.split_off_mut(..width)
                        .unwrap_or_default()
                        .copy_from_slice(inputs.tiles(input).tile(at));
                }
            }
            return Ok(());
        };
        let (mut parts, mut first) = (Vec::new(), 0);
        for (input, width) in self.0.widths.iter().enumerate() {
            parts.extend(inputs.sparse(input).map(|rows| (rows, first)));
            first += *width as u32;
        }
        block.make_room(inputs.rows, parts.iter().map(|(rows, _)| rows.stored()).sum())?;
        (0..inputs.rows).for_each(|row| block.write_joined(row, &parts));
        Ok(())
    }
}
