//! What each instruction does to a tile's lanes, and where its result is kept.

use super::super::function::Function;
use super::super::prelude::*;
use super::distributions::{box_cox, share_below, yeo_johnson};
use super::projection::{self, Projection};
use crate::program::tiles::{Lanes, TILE};
use crate::program::vocabulary::{self, Sort, Vocabulary, is_refused};

/// `x` is the first register, `y` the second, and `c` and `d` are the constants.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    /// `c`
    Constant,
    /// `x + c`, `x * c`, `x / c`
    Shift,
    Scale,
    Divide,
    /// `x` within `c` and `d`.
    Clip,
    /// `d` where `x` is `c`, and else `x`. NaN is NaN.
    Replace,
    /// 1 where `x` is `c`, and else 0.
    Equals,
    /// `d` where `x` is below `c`, and else `x`.
    Floor,
    Absolute,
    Root,
    /// To float32.
    Round,
    Sum,
    Product,
    Quotient,
    Larger,
    /// The number for `x` in vocabulary `c`.
    Code,
    /// Item `x` of list `c`.
    Item,
    /// `x` becomes input `c` of the next projection; projection `c` is run; and its output `c` is read.
    Stage,
    Project,
    Component,
    /// These have no result. They refuse a row whose `x` is NaN, is above `c` in size, or is that small but not zero.
    Present,
    Within,
    Clear,
    /// These find a row too close to call if `x` might round to another float32 when it moves by `c`, or is within
    /// `d` of an item of list `c`.
    Steady,
    Apart,
    /// Too close to call if `x` is above `c` in size.
    Near,
    /// Function `c` of `x`.
    Apply,
    /// These two transforms, with the power `c`. The first refuses a row whose `x` is not positive.
    BoxCox,
    YeoJohnson,
    /// `share_below`, with list `c` and the margin `d`.
    Share,
    /// How many items of list `c` are at most `x`.
    Rank,
}

/// By the number that the package gives them.
pub const NAMES: &str = "constant shift scale divide clip replace equals floor absolute root round sum product \
    quotient larger code item stage project component present within clear steady apart near apply box_cox \
    yeo_johnson share rank";
const ACTIONS: [Action; 31] = {
    use Action::*;
    [
        Constant, Shift, Scale, Divide, Clip, Replace, Equals, Floor, Absolute, Root, Round, Sum, Product,
        Quotient, Larger, Code, Item, Stage, Project, Component, Present, Within, Clear, Steady, Apart, Near,
        Apply, BoxCox, YeoJohnson, Share, Rank,
    ]
};

/// Where a register's lanes are.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub enum Place {
    Feature(u32),
    Slot(u32),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    actions: Tensor,
    x: Tensor,
    y: Tensor,
    c: Tensor,
    d: Tensor,
    vocabularies: Vec<vocabulary::Spec>,
    lists: Vec<Tensor>,
    projections: Vec<projection::Spec>,
    functions: Vec<Function>,
}

pub struct Registers<'a> {
    pub tile: &'a [Lanes],
    pub slots: &'a mut [Lanes],
}

impl Registers<'_> {
    #[inline(always)]
    pub fn get(&self, place: Place) -> &Lanes {
        match place {
            Place::Feature(at) => &self.tile[at as usize],
            Place::Slot(at) => &self.slots[at as usize],
        }
    }
}

/// What instructions refer to by its position.
pub struct Tables {
    vocabularies: Vec<Vocabulary>,
    /// None is empty.
    lists: Vec<Vec<f64>>,
    projections: Vec<Projection>,
    functions: Vec<Function>,
    /// The most inputs and outputs of any projection.
    staging: (usize, usize),
}

impl Tables {
    pub fn new(spec: &Spec, tensors: &Tensors) -> Result<Self> {
        let list = |&list: &Tensor| {
            let items = tensors.flat::<f64>(list)?.into_owned();
            ensure!(!items.is_empty(), "an empty list");
            Ok(items)
        };
        let projections: Vec<_> =
            spec.projections.iter().map(|own| Projection::new(own, tensors)).collect::<Result<_>>()?;
        let most = |size: fn(&Projection) -> usize| projections.iter().map(size).max().unwrap_or(0);
        Ok(Self {
            vocabularies: spec
                .vocabularies
                .iter()
                .map(|own| Vocabulary::new(own, tensors))
                .collect::<Result<_>>()?,
            lists: spec.lists.iter().map(list).collect::<Result<_>>()?,
            staging: (most(Projection::inputs), most(Projection::outputs)),
            projections,
            functions: spec.functions.clone(),
        })
    }

    pub fn staged(&self) -> usize {
        self.staging.0 + self.staging.1
    }

    pub fn cost(&self) -> f64 {
        let products: usize = self.projections.iter().map(|own| own.inputs() * own.outputs()).sum();
        (10 * self.vocabularies.len() + self.lists.len() + products / 8) as f64
    }
}

pub struct Instruction {
    action: Action,
    x: Place,
    y: Place,
    c: f64,
    d: f64,
    slot: usize,
    /// The feature that `x` is made from.
    pub origin: usize,
}

/// Where a register is, and the feature that it is made from.
type Traced = (Place, usize);

/// The instructions, each of the `results`, and the number of slots. A slot is used again once
/// nothing needs its value, which keeps them in the first cache.
pub fn read(
    spec: &Spec,
    tensors: &Tensors,
    results: &[i64],
    features: usize,
    tables: &Tables,
) -> Result<(Vec<Instruction>, Vec<Traced>, usize)> {
    let actions = tensors.positions(spec.actions, ACTIONS.len())?;
    let (xs, ys) = (tensors.flat::<i64>(spec.x)?, tensors.flat::<i64>(spec.y)?);
    let (cs, ds, count) = (tensors.flat::<f64>(spec.c)?, tensors.flat::<f64>(spec.d)?, actions.len());
    ensure!([xs.len(), ys.len(), cs.len(), ds.len()] == [count; 4], "instructions of unequal length");
    let mut last_read: Vec<usize> = (0..count).collect();
    let reads = (0..count).flat_map(|at| [(at, xs[at]), (at, ys[at])]);
    for (at, register) in reads.chain(results.iter().map(|&register| (count, register))) {
        ensure!((-(features as i64)..at as i64).contains(&register), "a register that does not exist yet");
        if let Ok(register) = usize::try_from(register) {
            last_read[register] = at;
        }
    }
    let (mut instructions, mut free, mut slots) = (Vec::<Instruction>::new(), Vec::new(), 0);
    let place = |done: &[Instruction], register: i64| match usize::try_from(register) {
        Ok(at) => (Place::Slot(done[at].slot as u32), done[at].origin),
        Err(_) => (Place::Feature(!register as u32), !register as usize),
    };
    for (at, &action) in actions.iter().enumerate() {
        let (action, c) = (ACTIONS[action], cs[at]);
        let choices = match action {
            Action::Code => Some(tables.vocabularies.len()),
            Action::Apply => Some(tables.functions.len()),
            Action::Item | Action::Apart | Action::Share | Action::Rank => Some(tables.lists.len()),
            Action::Stage => Some(tables.staging.0),
            Action::Project => Some(tables.projections.len()),
            Action::Component => Some(tables.staging.1),
            _ => None,
        };
        ensure!(choices.is_none_or(|count| (0.0..count as f64).contains(&c)), "a table that does not exist");
        let ((x, origin), (y, _)) = (place(&instructions, xs[at]), place(&instructions, ys[at]));
        for register in [xs[at], ys[at]].into_iter().filter_map(|register| usize::try_from(register).ok()) {
            if last_read[register] == at {
                last_read[register] = count;
                free.push(instructions[register].slot);
            }
        }
        let slot = free.pop().unwrap_or(slots);
        slots = slots.max(slot + 1);
        free.extend((last_read[at] == at).then_some(slot));
        instructions.push(Instruction { action, x, y, c, d: ds[at], slot, origin });
    }
    let results = results.iter().map(|&register| place(&instructions, register)).collect();
    Ok((instructions, results, slots))
}

#[inline(always)]
fn each(x: &Lanes, of: impl Fn(f64) -> f64) -> Lanes {
    let mut out = [0.0; TILE];
    out.iter_mut().zip(x).for_each(|(out, &x)| *out = of(x));
    out
}

#[inline(always)]
fn pairs(x: &Lanes, y: &Lanes, of: impl Fn(f64, f64) -> f64) -> Lanes {
    let mut out = [0.0; TILE];
    out.iter_mut().zip(x).zip(y).for_each(|((out, &x), &y)| *out = of(x, y));
    out
}

#[inline(always)]
pub fn doubt(x: &[f64], doubts: &mut [u64; TILE], of: impl Fn(f64) -> u8) {
    doubts.iter_mut().zip(x).for_each(|(doubt, &x)| *doubt |= u64::from(of(x)));
}

/// It stays scalar, since gathers are slower, and leaves the spare lanes at zero.
#[inline(never)]
fn looked_up(x: &[f64], of: impl Fn(f64) -> f64) -> Lanes {
    let mut out = [0.0; TILE];
    out.iter_mut().zip(x).for_each(|(out, &x)| *out = of(x));
    out
}

impl Instruction {
    /// Roughly the cycles that it takes for a row.
    pub fn cost(&self) -> f64 {
        use Action::*;
        if matches!(self.action, Apply | BoxCox | YeoJohnson | Share | Rank | Apart) { 40.0 } else { 0.5 }
    }

    #[inline(always)]
    pub fn run<S: Simd>(
        &self,
        simd: S,
        tables: &Tables,
        registers: &mut Registers,
        staging: &mut [Lanes],
        rows: usize,
        doubts: &mut [u64; TILE],
    ) {
        let (x, y, c, d) = (registers.get(self.x), registers.get(self.y), self.c, self.d);
        let is_c = |x: f64| (x == c) | (x.is_nan() & c.is_nan());
        registers.slots[self.slot] = match self.action {
            Action::Constant => [c; TILE],
            Action::Shift => each(x, |x| x + c),
            Action::Scale => each(x, |x| x * c),
            Action::Divide => each(x, |x| x / c),
            Action::Clip => each(&each(x, |x| if x < c { c } else { x }), |x| if x > d { d } else { x }),
            Action::Replace => each(x, |x| if is_c(x) { d } else { x }),
            Action::Equals => each(x, |x| if is_c(x) { 1.0 } else { 0.0 }),
            Action::Floor => each(x, |x| if x < c { d } else { x }),
            Action::Absolute => each(x, f64::abs),
            Action::Root => each(x, f64::sqrt),
            Action::Round => each(x, |x| f64::from(x as f32)),
            Action::Sum => pairs(x, y, |x, y| x + y),
            Action::Product => pairs(x, y, |x, y| x * y),
            Action::Quotient => pairs(x, y, |x, y| x / y),
            Action::Larger => pairs(x, y, |x, y| if y > x { y } else { x }),
            Action::Code => {
                let vocabulary = &tables.vocabularies[c as usize];
                let codes = looked_up(&x[..rows], |x| vocabulary.of_number(x, Sort::Float));
                doubt(&codes, doubts, |code| refuse_if(is_refused(code)));
                codes
            }
            Action::Item => {
                let list = &tables.lists[c as usize];
                looked_up(&x[..rows], |x| list[(x as u32 as usize).min(list.len() - 1)])
            }
            Action::Stage => return staging[c as usize] = *x,
            Action::Project => {
                let (inputs, outputs) = staging.split_at_mut(tables.staging.0);
                return tables.projections[c as usize].run(simd, inputs, outputs, doubts);
            }
            Action::Component => staging[tables.staging.0 + c as usize],
            Action::Present => return doubt(x, doubts, |x| refuse_if(x.is_nan())),
            Action::Within => return doubt(x, doubts, |x| refuse_if(x.abs() > c)),
            Action::Clear => return doubt(x, doubts, |x| refuse_if((x.abs() <= c) & (x != 0.0))),
            Action::Steady => return doubt(x, doubts, |x| close_if(((x - c) as f32) < (x + c) as f32)),
            Action::Near => return doubt(x, doubts, |x| close_if(x.abs() > c)),
            Action::Apply => looked_up(&x[..rows], |x| tables.functions[c as usize].of(x)),
            Action::BoxCox => {
                doubt(x, doubts, |x| refuse_if(x <= 0.0));
                looked_up(&x[..rows], |x| box_cox(x, c))
            }
            Action::YeoJohnson => looked_up(&x[..rows], |x| yeo_johnson(x, c)),
            Action::Share => looked_up(&x[..rows], |x| share_below(x, &tables.lists[c as usize], d)),
            Action::Rank => {
                looked_up(&x[..rows], |x| tables.lists[c as usize].partition_point(|&own| own <= x) as f64)
            }
            Action::Apart => {
                let cuts = &tables.lists[c as usize];
                let next = |x: f64| cuts.get(cuts.partition_point(|&cut| cut < x - d));
                return doubt(&x[..rows], doubts, |x| close_if(next(x).is_some_and(|&cut| cut <= x + d)));
            }
        };
    }
}
