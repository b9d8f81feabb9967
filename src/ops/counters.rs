//! CatBoost's features from categories, after the table's own: for some combination of categories and splits,
//! numbers that are looked up by its hash. A categorical feature holds its category's 32-bit hash.
//!
//! Most combinations can take far fewer values in a block than it has rows. Those are each looked up once.

use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::program::tiles::{Lanes, TILE, Tiles};

/// CatBoost's multiplier for joining hashes.
const JOIN: u64 = 0x4906_BA49_4954_CB65;

#[derive(Clone, Copy)]
enum Part {
    Category,
    Equal(f64),
    Above { border: f32, nan: bool },
}

impl Part {
    fn identity(self) -> (u8, u64) {
        match self {
            Self::Category => (0, 0),
            Self::Equal(value) => (1, value.to_bits()),
            Self::Above { border, nan } => (2 + u8::from(nan), border.to_bits().into()),
        }
    }

    /// Writes each row's digit, and returns what each digit adds to a key.
    #[inline(always)]
    fn read(self, tiles: &Tiles, feature: usize, digits: &mut [Digits]) -> Vec<u64> {
        let (mut found, mut values) = (FxHashMap::default(), Vec::new());
        for (tile, digits) in tiles.iter().zip(digits) {
            let pairs = digits.iter_mut().zip(&tile[feature]);
            match self {
                Self::Category => pairs.for_each(|(digit, &x)| {
                    *digit = *found.entry(x as i32).or_insert_with(|| {
                        values.push(x as i32 as u64);
                        values.len() as u32 - 1
                    })
                }),
                Self::Equal(value) => pairs.for_each(|(digit, &x)| *digit = u32::from(x == value)),
                Self::Above { border, nan } => {
                    pairs.for_each(|(digit, &x)| *digit = u32::from((x as f32 > border) | (nan & x.is_nan())))
                }
            }
        }
        if matches!(self, Self::Category) { values } else { vec![0, 1] }
    }
}

/// For a tile's rows: which of its values a part has.
type Digits = [u32; TILE];

struct Combination {
    /// Places in `Counters::parts`.
    parts: Vec<usize>,
    /// Each key's place in `values`. Any other key has the first.
    places: FxHashMap<u64, u32>,
    /// `[place][width]`
    values: Vec<f64>,
    width: usize,
}

pub struct Counters {
    features: usize,
    categorical: Vec<usize>,
    /// What any combination reads of a feature.
    parts: Vec<(usize, Part)>,
    combinations: Vec<Combination>,
    width: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PartSpec {
    feature: usize,
    value: Option<f64>,
    border: Option<f64>,
    #[serde(default)]
    nan: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CombinationSpec {
    parts: Vec<PartSpec>,
    keys: Option<Tensor>,
    values: Tensor,
    width: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    categorical: Tensor,
    combinations: Vec<CombinationSpec>,
}

impl Counters {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let features = features(spec.features)?;
        let (mut parts, mut places) = (Vec::new(), FxHashMap::default());
        let mut part = |&PartSpec { feature, value, border, nan }: &PartSpec| {
            let kind = match (border, value) {
                (Some(border), _) => Part::Above { border: border as f32, nan },
                (_, Some(value)) => Part::Equal(value),
                _ => Part::Category,
            };
            at_most(feature, features - 1, "feature")?;
            Ok(*places.entry((feature, kind.identity())).or_insert_with(|| {
                parts.push((feature, kind));
                parts.len() - 1
            }))
        };
        let combination = |own: &CombinationSpec| {
            // Without keys it is one test, and has the key that a 1 gives.
            let of_one = vec![JOIN.wrapping_mul(JOIN) as i64];
            let (keys, width) =
                (own.keys.map_or(Ok(of_one.into()), |keys| tensors.flat::<i64>(keys))?, width(own.width)?);
            // With room to spare, a lookup seldom probes twice.
            let mut places = FxHashMap::with_capacity_and_hasher(2 * keys.len(), Default::default());
            places.extend(keys.iter().map(|&key| key as u64).zip(1..));
            Ok(Combination {
                parts: own.parts.iter().map(&mut part).collect::<Result<_>>()?,
                places,
                values: tensors.finite(own.values, Some((keys.len() + 1) * width))?,
                width,
            })
        };
        let combinations: Vec<Combination> =
            spec.combinations.iter().map(combination).collect::<Result<_>>()?;
        let width = features + combinations.iter().map(|own| own.width).sum::<usize>();
        ensure!(width <= MAX_DENSE_FEATURES, "it makes {width} features");
        Ok(Self {
            features,
            categorical: tensors.positions(spec.categorical, features)?,
            parts,
            combinations,
            width,
        })
    }

    #[simd]
    fn extend<S: Simd>(&self, simd: S, tiles: &Tiles, out: Output, spare: &mut Buffer) -> Result<()> {
        for ((tile, own), doubts) in
            tiles.iter().zip(out.tiles.chunks_exact_mut(self.width)).zip(out.doubts.chunks_mut(TILE))
        {
            own[..self.features].copy_from_slice(tile);
            for &feature in &self.categorical {
                doubts.iter_mut().zip(&tile[feature]).for_each(|(doubt, x)| *doubt |= refuse_if(x.is_nan()));
            }
        }
        let count = tiles.padded_rows() / TILE;
        let (digits, mut values) = (spare.take::<Digits>(self.parts.len() * count)?, Vec::new());
        for (&(feature, part), digits) in self.parts.iter().zip(digits.chunks_exact_mut(count)) {
            values.push(part.read(tiles, feature, digits));
        }
        let (mut first, mut keys, mut starts) = (self.features, Vec::new(), Vec::new());
        for combination in &self.combinations {
            let parts: Vec<_> =
                combination.parts.iter().map(|&part| (&values[part], &digits[part * count..])).collect();
            let few = parts.iter().fold(1, |all: usize, (values, _)| all.saturating_mul(values.len()))
                <= tiles.rows;
            if few {
                keys.clear();
                keys.push(0);
                for (values, _) in &parts {
                    let before = keys.len();
                    for &value in *values {
                        (0..before).for_each(|at| keys.push(join(keys[at], value)));
                    }
                    keys.drain(..before);
                }
                starts.clear();
                starts.extend(keys.iter().map(|&key| combination.start(key)));
            }
            for (tile, own) in out.tiles.chunks_exact_mut(self.width).enumerate().take(count) {
                let own = &mut own[first..first + combination.width];
                if few {
                    let mut places = [0; TILE];
                    for (at, places) in places.chunks_exact_mut(S::u32s::LEN).enumerate() {
                        let mut place = S::u32s::splat(simd, 0);
                        for &(base, digits) in parts.iter().rev() {
                            let digit =
                                S::u32s::from_slice(simd, &digits[tile][at * S::u32s::LEN..][..S::u32s::LEN]);
                            place = place * base.len() as u32 + digit;
                        }
                        place.store_slice(places);
                    }
                    combination.write(|lane| starts[places[lane] as usize], own);
                } else {
                    let key = |lane: usize| {
                        parts
                            .iter()
                            .fold(0, |key, (values, digits)| join(key, values[digits[tile][lane] as usize]))
                    };
                    let starts: [usize; TILE] = std::array::from_fn(|lane| combination.start(key(lane)));
                    combination.write(|lane| starts[lane], own);
                }
            }
            first += combination.width;
        }
        Ok(())
    }
}

#[inline(always)]
fn join(key: u64, value: u64) -> u64 {
    JOIN.wrapping_mul(key.wrapping_add(JOIN.wrapping_mul(value)))
}

impl Combination {
    /// Where a key's values are.
    fn start(&self, key: u64) -> usize {
        *self.places.get(&key).unwrap_or(&0) as usize * self.width
    }

    /// Not inlined, so that it stays scalar: gathers are slower.
    #[inline(never)]
    fn write(&self, start: impl Fn(usize) -> usize, out: &mut [Lanes]) {
        for (at, lanes) in out.iter_mut().enumerate() {
            let values = &self.values[at..];
            lanes.iter_mut().enumerate().for_each(|(lane, value)| *value = values[start(lane)]);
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

    fn working_bytes(&self) -> usize {
        4 * self.parts.len()
    }

    fn run(&self, inputs: &Inputs, out: Output, scratch: &mut Scratch) -> Result<()> {
        dispatch!(level(), simd => self.extend(simd, &inputs.tiles(0), out, &mut scratch.buffers[0]))
    }
}
