//! Preprocessing steps, as a list of instructions that each do one thing to one column of a tile.
//!
//! An instruction rounds once, as the NumPy call that it stands for does, so the result has the same bits.
//! A *register* is a feature (`-1 - feature`) or an earlier instruction's result (its position).

mod instructions;
mod outputs;
mod projection;

pub use self::instructions::NAMES as INSTRUCTIONS;
use self::instructions::{Instruction, Registers, Tables};
use self::outputs::Outputs;
use super::prelude::*;
use crate::program::tiles::{TILE, Tiles};

pub struct Steps {
    features: usize,
    instructions: Vec<Instruction>,
    tables: Tables,
    /// The results that are needed at one time, at most.
    slots: usize,
    outputs: Outputs,
}

impl Steps {
    pub fn new(data: &Data, _: Workers) -> Result<Self> {
        let (features, tables) = (features(data)?, Tables::new(data)?);
        let (instructions, results, slots) = instructions::read(data, features, &tables)?;
        Ok(Self { features, instructions, tables, slots, outputs: Outputs::new(data, results)? })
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
            let (mut registers, mut refused) = (Registers { tile, slots }, [0u64; TILE]);
            let rows = TILE.min(tiles.rows - at * TILE);
            for instruction in &self.instructions {
                instruction.run(simd, &self.tables, &mut registers, staging, rows, &mut refused);
            }
            self.outputs.write(&registers, at, rows, &mut out, &mut refused);
            out.doubts[at * TILE..]
                .iter_mut()
                .zip(&refused)
                .for_each(|(doubt, &own)| *doubt = u8::from(own != 0));
        }
        Ok(())
    }
}

impl Op for Steps {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Features(self.features), self.outputs.shape())
    }

    fn cost(&self) -> f64 {
        self.instructions.len() as f64 / 2.0 + self.tables.cost() + self.outputs.cost()
    }

    fn entries(&self) -> usize {
        self.outputs.entries()
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.transform(simd, &inputs.tiles(0), out, &mut scratch.buffers))
    }
}
