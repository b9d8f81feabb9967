//! A forest whose scores only pick a label. A row leaves once the remaining trees cannot change its lead.

use std::sync::Arc;

use super::super::prelude::*;
use super::{Forest, Values};
use crate::combine::rows;
use crate::program::values::keep_rows;

/// The sixteenths of the trees after which rows are looked at. None can leave before half.
const STOPS: [usize; 3] = [10, 12, 16];

/// Its leaves must be probabilities, and its sums float64 from zero.
pub struct UntilSettled(pub Arc<Forest>);

impl UntilSettled {
    #[simd]
    fn scores<S: Simd>(
        &self,
        simd: S,
        values: &[f64],
        inputs: &Inputs,
        out: Output,
        [keys, sums, work @ ..]: &mut [Buffer; BUFFERS],
    ) -> Result<()> {
        let (forest, mut first) = (&*self.0, 0);
        let (trees, width, stride) = (forest.trees.len(), forest.leaf_width, forest.stride);
        let mut block = forest.keys.fill(simd, &inputs.tiles(0), keys, out.doubts)?;
        let sums: &mut [f64] = sums.take(inputs.rows * stride)?;
        sums.fill(0.0);
        let (mut places, mut open): (Vec<u32>, _) = ((0..inputs.rows as u32).collect(), vec![0; inputs.rows]);
        for end in STOPS.map(|stop| (trees * stop).div_ceil(16)) {
            forest.add_dense(simd, values, first..end, block, places.len(), work, sums)?;
            first = end;
            // The margin is far more than rounding, or than any margin of the label's.
            let (reach, mut count) = ((trees - end) as f64 + 1e-5 * trees as f64, 0);
            for (row, (&place, sums)) in places.iter().zip(sums.chunks_exact(stride)).enumerate() {
                let scores = &mut out.numbers[place as usize * width..][..width];
                scores.iter_mut().zip(sums).for_each(|(score, sum)| *score = sum / forest.divisor);
                open[count] = row as u32;
                count += usize::from(rows::lead(&sums[..width]).1 <= reach);
            }
            if count == 0 || end == trees {
                break;
            } else if 4 * count <= 3 * places.len() {
                keep_rows(sums, stride, &open[..count]);
                keep_rows(&mut places, 1, &open[..count]);
                let (rows, missing) = (places.len(), block.missing());
                block = forest.keys.keep(keys, rows, &open[..count], missing)?;
                places.truncate(count);
            }
        }
        Ok(())
    }
}

impl Op for UntilSettled {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        self.0.shape(inputs)
    }

    fn cost(&self) -> f64 {
        self.0.cost()
    }

    fn used_features(&self) -> Option<Vec<usize>> {
        self.0.used_features()
    }

    fn wanted_rows(&self) -> usize {
        self.0.wanted_rows()
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        match &self.0.values {
            Values::Float64(values) if inputs.rows > 64 && inputs.sparse(0).is_none() => {
                dispatch!(level(), simd => self.scores(simd, values, inputs, out, &mut scratch.buffers))
            }
            _ => self.0.run(inputs, out, scratch),
        }
    }
}
