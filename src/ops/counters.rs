//! CatBoost's features from categories, after the table's own: for some combination of categories and splits,
//! numbers that are looked up by its hash. A categorical feature holds its category's 32-bit hash.

use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::program::tiles::{Lanes, TILE, Tiles};

/// CatBoost's multiplier for joining hashes.
const JOIN: u64 = 0x4906_BA49_4954_CB65;

enum Part {
    Category,
    Equal(f64),
    Above { border: f32, nan: bool },
}

struct Combination {
    parts: Vec<(usize, Part)>,
    /// Each key's place in `values`. Any other key has the first.
    places: FxHashMap<u64, u32>,
    /// `[place][width]`
    values: Vec<f64>,
    width: usize,
}

pub struct Counters {
    features: usize,
    categorical: Vec<usize>,
    combinations: Vec<Combination>,
    width: usize,
}

impl Counters {
    pub fn new(data: &Data, _: Workers) -> Result<Self> {
        let features = features(data)?;
        let part = |part: &Data| {
            let kind = match (part.has("border"), part.has("value")) {
                (true, _) => Part::Above { border: part.number("border")? as f32, nan: part.flag("nan")? },
                (_, true) => Part::Equal(part.number("value")?),
                _ => Part::Category,
            };
            Ok((part.count("feature", features - 1)?, kind))
        };
        let combination = |own: &Data| {
            // Without keys it is one test, and has the key that a 1 gives.
            let of_one = vec![JOIN.wrapping_mul(JOIN) as i64];
            let (keys, width) =
                (if own.has("keys") { own.array::<i64>("keys")? } else { of_one.into() }, width(own)?);
            // With room to spare, a lookup seldom probes twice.
            let mut places = FxHashMap::with_capacity_and_hasher(2 * keys.len(), Default::default());
            places.extend(keys.iter().map(|&key| key as u64).zip(1..));
            Ok(Combination {
                parts: own.list("parts")?.iter().map(part).collect::<Result<_>>()?,
                places,
                values: own.finite("values", Some((keys.len() + 1) * width))?,
                width,
            })
        };
        let combinations: Vec<Combination> =
            data.list("combinations")?.iter().map(combination).collect::<Result<_>>()?;
        let width = features + combinations.iter().map(|own| own.width).sum::<usize>();
        ensure!(width <= MAX_DENSE_FEATURES, "it makes {width} features");
        Ok(Self { features, categorical: data.positions("categorical", features)?, combinations, width })
    }

    #[simd]
    fn extend<S: Simd>(&self, _: S, tiles: &Tiles, out: Output) {
        for ((tile, mut rest), doubts) in
            tiles.iter().zip(out.tiles.chunks_exact_mut(self.width)).zip(out.doubts.chunks_mut(TILE))
        {
            rest.split_off_mut(..self.features).unwrap_or_default().copy_from_slice(tile);
            for &feature in &self.categorical {
                doubts.iter_mut().zip(&tile[feature]).for_each(|(doubt, x)| *doubt |= u8::from(x.is_nan()));
            }
            for combination in &self.combinations {
                let mut keys = [0u64; TILE];
                for (feature, part) in &combination.parts {
                    let lanes = &tile[*feature];
                    match *part {
                        // Adding this leaves a whole number in the low bits.
                        Part::Category => {
                            join(&mut keys, lanes, |x| (x + crate::float::ROUNDER).to_bits() as i32 as u64)
                        }
                        Part::Equal(value) => join(&mut keys, lanes, |x| u64::from(x == value)),
                        Part::Above { border, nan } => {
                            join(&mut keys, lanes, |x| u64::from((x as f32 > border) | (nan & x.is_nan())))
                        }
                    }
                }
                combination.look_up(&keys, rest.split_off_mut(..combination.width).unwrap_or_default());
            }
        }
    }
}

#[inline(always)]
fn join(keys: &mut [u64; TILE], lanes: &Lanes, read: impl Fn(f64) -> u64) {
    for (key, &x) in keys.iter_mut().zip(lanes) {
        *key = JOIN.wrapping_mul(key.wrapping_add(JOIN.wrapping_mul(read(x))));
    }
}

impl Combination {
    #[inline(never)]
    fn look_up(&self, keys: &[u64; TILE], out: &mut [Lanes]) {
        let starts = keys.each_ref().map(|key| *self.places.get(key).unwrap_or(&0) as usize * self.width);
        for (at, lanes) in out.iter_mut().enumerate() {
            let values = &self.values[at..];
            lanes.iter_mut().zip(&starts).for_each(|(lane, &start)| *lane = values[start]);
        }
    }
}

impl Op for Counters {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Features(self.features), Shape::Features(self.width))
    }

    fn cost(&self) -> f64 {
        (10 * self.combinations.len() + self.width) as f64
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.extend(simd, &inputs.tiles(0), out));
        Ok(())
    }
}
