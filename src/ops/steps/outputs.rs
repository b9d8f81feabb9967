//! The columns that steps give. One of a one-hot code has its value where a register holds its category.

use rustc_hash::FxHashMap;

use super::super::MAX_FEATURES;
use super::super::prelude::*;
use super::instructions::{Place, Registers};
use crate::float::any_outside;
use crate::program::tiles::{Lanes, TILE, scatter};
use crate::program::values::Holds;

struct Column {
    place: Place,
    /// The category and the value, in a one-hot code.
    hot: Option<(f64, f64)>,
}

/// At most one entry of a sparse row.
enum Entry {
    Plain(Place, u32),
    /// Each category's column and value. The last is for any other, and its value is zero.
    Hot(Place, Vec<(u32, f64)>),
}

enum Form {
    /// With whether NumPy would hold it row by row.
    Tiles(Vec<Column>, bool),
    Numbers(Vec<Column>),
    Sparse(Vec<Entry>),
    Nothing,
}

pub struct Outputs {
    form: Form,
    width: usize,
    /// What a one-hot column holds for the other categories.
    off: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The register of each column.
    pub results: Tensor,
    categories: Tensor,
    values: Tensor,
    holds: Holds,
    #[serde(default)]
    row_major: bool,
    #[serde(default)]
    off: f64,
}

impl Outputs {
    pub fn new(spec: Spec, tensors: &Tensors, places: Vec<Place>) -> Result<Self> {
        let (categories, values, width) =
            (tensors.flat::<i64>(spec.categories)?, tensors.flat::<f64>(spec.values)?, places.len());
        let most = if spec.holds == Holds::Features { MAX_DENSE_FEATURES } else { MAX_FEATURES };
        ensure!(width <= most && (width > 0 || spec.holds == Holds::Nothing), "it makes {width} features");
        ensure!([categories.len(), values.len()] == [width; 2], "columns of unequal length");
        ensure!(categories.iter().all(|&category| category < MAX_FEATURES as i64), "too many categories");
        let hot = |at: usize| (categories[at] >= 0).then(|| (categories[at] as f64, values[at]));
        let columns: Vec<_> = (0..width).map(|at| Column { place: places[at], hot: hot(at) }).collect();
        let form = match spec.holds {
            Holds::Features => Form::Tiles(columns, spec.row_major),
            Holds::Numbers => Form::Numbers(columns),
            Holds::Sparse => Form::Sparse(entries(&columns)),
            Holds::Nothing => Form::Nothing,
            Holds::Labels => return Err(Error::Invalid("steps give no labels".into())),
        };
        Ok(Self { form, width, off: spec.off })
    }

    pub fn shape(&self) -> Shape {
        match self.form {
            Form::Tiles(..) => Shape::Features(self.width),
            Form::Numbers(_) => Shape::Numbers(self.width),
            Form::Sparse(_) => Shape::Sparse(self.width),
            Form::Nothing => Shape::Nothing,
        }
    }

    pub fn entries(&self) -> usize {
        if let Form::Sparse(entries) = &self.form { entries.len() } else { 0 }
    }

    pub fn cost(&self) -> f64 {
        if let Form::Sparse(entries) = &self.form {
            3.0 * entries.len() as f64
        } else {
            self.width as f64 / 3.0
        }
    }

    pub fn start(&self, out: &mut Output) -> Result<()> {
        if let (Form::Tiles(_, row_major), Some(layout)) = (&self.form, &mut out.layout) {
            (layout.row_major, layout.ordinary) = (*row_major, true);
        }
        out.sparse
            .as_mut()
            .map_or(Ok(()), |block| block.make_room(out.doubts.len(), out.doubts.len() * self.entries()))
    }

    #[inline(always)]
    fn lanes(&self, column: &Column, registers: &Registers, out: &mut Lanes) {
        let x = registers.get(column.place);
        match column.hot {
            None => *out = *x,
            Some((category, on)) => {
                out.iter_mut().zip(x).for_each(|(out, &x)| *out = if x == category { on } else { self.off })
            }
        }
    }

    /// Writes the `rows` rows of tile `at`.
    #[inline(always)]
    pub fn write(
        &self,
        registers: &Registers,
        at: usize,
        rows: usize,
        out: &mut Output,
        doubts: &mut [u64; TILE],
    ) {
        match (&self.form, &mut out.layout, &mut out.sparse) {
            (Form::Tiles(columns, _), Some(layout), _) => {
                let tile = &mut out.tiles[at * self.width..][..self.width];
                for (column, lanes) in columns.iter().zip(tile) {
                    self.lanes(column, registers, lanes);
                    let is_odd = |x: f64| x.is_nan() || x.abs() > f32::MAX.into();
                    layout.ordinary &= match column.hot {
                        None => !any_outside(lanes, f32::MAX.into(), true),
                        Some((_, on)) => !is_odd(on) & !is_odd(self.off),
                    };
                }
            }
            (Form::Numbers(columns), ..) => {
                let (numbers, mut lanes) = (&mut out.numbers[at * TILE * self.width..], [0.0; TILE]);
                for (position, column) in columns.iter().enumerate() {
                    self.lanes(column, registers, &mut lanes);
                    scatter(&lanes[..rows], position, self.width, numbers);
                }
            }
            (Form::Sparse(entries), _, Some(block)) => {
                for (lane, doubt) in doubts.iter_mut().enumerate().take(rows) {
                    let entry = |entry: &Entry| match entry {
                        Entry::Plain(place, column) => (*column, registers.get(*place)[lane]),
                        Entry::Hot(place, all) => {
                            all[(registers.get(*place)[lane] as u32 as usize).min(all.len() - 1)]
                        }
                    };
                    *doubt |=
                        u64::from(refuse_if(!block.write_row(at * TILE + lane, entries.iter().map(entry))));
                }
            }
            _ => {}
        }
    }
}

fn entries(columns: &[Column]) -> Vec<Entry> {
    let (mut entries, mut latest) = (Vec::new(), FxHashMap::default());
    for (at, &Column { place, hot }) in (0..).zip(columns) {
        let Some((category, on)) = hot.map(|(category, on)| (category as usize, on)) else {
            entries.push(Entry::Plain(place, at));
            continue;
        };
        // A code can be among the columns twice, and then has two entries.
        let has_room = |entry: &Entry| matches!(entry, Entry::Hot(_, all) if category + 1 >= all.len());
        if !latest.get(&place).is_some_and(|&position: &usize| has_room(&entries[position])) {
            latest.insert(place, entries.len());
            entries.push(Entry::Hot(place, Vec::new()));
        }
        if let Entry::Hot(_, all) = &mut entries[latest[&place]] {
            all.resize(category + 2, (0, 0.0));
            all[category] = (at, on);
        }
    }
    entries
}
