//! The rows that a member's own code might refuse. It has no value, and early exit never spares it a row.

use super::prelude::*;
use crate::program::tiles::{Lanes, TILE, Tiles};

pub struct Check {
    features: usize,
    accepts_nan: bool,
    /// The largest size of a value that the member takes.
    limit: f64,
    /// A sparse row is refused if it stores a value other than zero of at most this size.
    tiny: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    accepts_nan: bool,
    accepts_huge: bool,
    #[serde(default)]
    tiny: f64,
}

impl Check {
    pub fn new(spec: Spec) -> Result<Self> {
        let limit = if spec.accepts_huge { f64::INFINITY } else { f32::MAX.into() };
        Ok(Self { features: features(spec.features)?, accepts_nan: spec.accepts_nan, limit, tiny: spec.tiny })
    }

    #[inline(always)]
    fn refuses(&self, x: f64) -> bool {
        (x.abs() > self.limit) | (x.is_nan() & !self.accepts_nan)
    }

    #[simd]
    fn doubt<S: Simd>(&self, _: S, tiles: &Tiles, doubts: &mut [u8]) {
        for (tile, doubts) in tiles.iter().zip(doubts.chunks_mut(TILE)) {
            let mut refused = [0u64; TILE];
            for lanes in tile {
                for (refused, x) in refused.iter_mut().zip(lanes) {
                    *refused |= u64::from(self.refuses(*x));
                }
            }
            doubts.iter_mut().zip(&refused).for_each(|(doubt, &refused)| *doubt = refuse_if(refused != 0));
        }
    }
}

impl Op for Check {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads_table(inputs, self.features, true, 0).map(|_| Shape::Nothing)
    }

    fn cost(&self) -> f64 {
        0.0
    }

    /// A block whose features were selected is ordinary in all of them.
    fn used_features(&self) -> Option<Vec<usize>> {
        Some(Vec::new())
    }

    fn culprit(&self, tile: &[Lanes], lane: usize) -> Option<usize> {
        tile.iter().position(|lanes| self.refuses(lanes[lane]))
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        match inputs.sparse(0) {
            // They were screened for the rest as they were loaded.
            Some(rows) => {
                for (row, doubt) in out.doubts.iter_mut().enumerate().filter(|_| self.tiny > 0.0) {
                    *doubt = rows
                        .row(row)
                        .1
                        .iter()
                        .fold(0, |any, x| any | refuse_if((x.abs() <= self.tiny) & (*x != 0.0)));
                }
            }
            None if inputs.tiles(0).ordinary => {}
            None => dispatch!(level(), simd => self.doubt(simd, &inputs.tiles(0), out.doubts)),
        }
        Ok(())
    }
}
