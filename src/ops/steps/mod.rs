//! Preprocessing steps, as a list of instructions that each do one thing to one column of a tile.
//!
//! An instruction rounds once, as the NumPy call that it stands for does, so the result has the same bits.
//! A *register* is a feature (`-1 - feature`) or an earlier instruction's result (its position).

mod distributions;
mod instructions;
mod outputs;
mod projection;

pub use self::instructions::NAMES as INSTRUCTIONS;
use self::instructions::{Instruction, Registers, Tables};
use self::outputs::Outputs;
use super::prelude::*;
use crate::program::tiles::{Lanes, TILE, Tiles};

pub struct Steps {
    features: usize,
    instructions: Vec<Instruction>,
    tables: Tables,
    /// The results that are needed at one time, at most.
    slots: usize,
    outputs: Outputs,
    /// The feature that each output is made from.
    origins: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    instructions: instructions::Spec,
    outputs: outputs::Spec,
}

impl Steps {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let (features, tables) = (features(spec.features)?, Tables::new(&spec.instructions, tensors)?);
        let results = tensors.flat(spec.outputs.results)?;
        let (instructions, results, slots) =
            instructions::read(&spec.instructions, tensors, &results, features, &tables)?;
        let (places, origins) = results.into_iter().unzip();
        Ok(Self {
            features,
            instructions,
            tables,
            slots,
            origins,
            outputs: Outputs::new(spec.outputs, tensors, places)?,
        })
    }

    #[simd]
    fn transform<S: Simd>(
        &self,
        simd: S,
        tiles: &Tiles,
        mut out: Output,
        [slots, spare, ..]: &mut [Buffer; BUFFERS],
    ) -> Result<()> {
        let (slots, staging) = (slots.take(self.slots)?, spare.take(self.tables.staged())?);
        self.outputs.start(&mut out)?;
        for (at, tile) in tiles.iter().enumerate() {
            let (mut registers, mut doubts) = (Registers { tile, slots }, [0u64; TILE]);
            let rows = TILE.min(tiles.rows - at * TILE);
            for instruction in &self.instructions {
                instruction.run(simd, &self.tables, &mut registers, staging, rows, &mut doubts);
            }
            self.outputs.write(&registers, at, rows, &mut out, &mut doubts);
            out.doubts[at * TILE..].iter_mut().zip(&doubts).for_each(|(doubt, &own)| *doubt = own as u8);
        }
        Ok(())
    }
}

impl Op for Steps {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Features(self.features), self.outputs.shape())
    }

    fn cost(&self) -> f64 {
        self.instructions.iter().map(Instruction::cost).sum::<f64>()
            + self.tables.cost()
            + self.outputs.cost()
    }

    fn entries(&self) -> usize {
        self.outputs.entries()
    }

    fn origin(&self, feature: usize) -> Option<usize> {
        Some(self.origins[feature])
    }

    fn culprit(&self, tile: &[Lanes], lane: usize) -> Option<usize> {
        let (mut slots, mut staging) =
            (vec![[0.0; TILE]; self.slots], vec![[0.0; TILE]; self.tables.staged()]);
        let (mut registers, mut doubts) = (Registers { tile, slots: &mut slots }, [0; TILE]);
        let refuses = |own: &&Instruction| {
            dispatch!(level(), simd => own.run(simd, &self.tables, &mut registers, &mut staging, TILE, &mut doubts));
            doubts[lane] as u8 & REFUSAL != 0
        };
        self.instructions.iter().find(refuses).map(|own| own.origin)
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.transform(simd, &inputs.tiles(0), out, &mut scratch.buffers))
    }
}
