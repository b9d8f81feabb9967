//! Preprocessing steps on sparse rows, which stay sparse. Each rounds as scikit-learn's does.

use super::MAX_FEATURES;
use super::prelude::*;
use crate::float::any_outside;
use crate::program::sparse::SparseBlock;
use crate::program::vocabulary::EXACT_INTEGERS;

enum Action {
    /// Multiplies by the column's factor, and then keeps the value within this size.
    Scale(Vec<f64>, f64),
    /// Each column's new position, or `u32::MAX` if it is left out.
    Select(Vec<u32>),
    /// One more than the logarithm. These are the member's own for 1, 2 and so on; any other is too close to call.
    Logarithm(Vec<f64>),
    /// Divides by the sum of the row's sizes, by its length, or by its largest size.
    Sum,
    Length,
    Largest,
}

pub struct Entries {
    features: usize,
    /// Each with whether it computes in float32.
    actions: Vec<(Action, bool)>,
    width: usize,
    limit: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
enum ActionSpec {
    Scale { factors: Tensor, limit: f64 },
    Select(Tensor),
    Logarithm(Tensor),
    L1,
    L2,
    Max,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StepSpec {
    action: ActionSpec,
    #[serde(default)]
    float32: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: usize,
    steps: Vec<StepSpec>,
    /// A row that ends with a value above this size is refused.
    limit: Option<f64>,
}

impl Entries {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let (features, mut actions) = (features(spec.features)?, Vec::new());
        let mut width = features;
        for step in spec.steps {
            let action = match step.action {
                ActionSpec::Scale { factors, limit } => {
                    Action::Scale(tensors.finite(factors, Some(width))?, limit.abs())
                }
                ActionSpec::Select(kept) => {
                    let (kept, mut places) = (tensors.positions(kept, width)?, vec![u32::MAX; width]);
                    ensure!((1..=MAX_FEATURES).contains(&kept.len()), "it keeps {} features", kept.len());
                    (0..).zip(&kept).for_each(|(place, &column)| places[column] = place);
                    width = kept.len();
                    Action::Select(places)
                }
                ActionSpec::Logarithm(known) => Action::Logarithm(tensors.finite(known, None)?),
                ActionSpec::L1 => Action::Sum,
                ActionSpec::L2 => Action::Length,
                ActionSpec::Max => Action::Largest,
            };
            actions.push((action, step.float32));
        }
        Ok(Self { features, actions, width, limit: spec.limit.unwrap_or(f64::INFINITY) })
    }
}

impl Action {
    /// Returns how many entries are left.
    #[inline(always)]
    fn apply(
        &self,
        round: impl Fn(f64) -> f64,
        columns: &mut [u32],
        values: &mut [f64],
        doubt: &mut u8,
    ) -> usize {
        let norm = match self {
            Self::Scale(factors, limit) => {
                values.iter_mut().zip(&*columns).for_each(|(x, &at)| *x = round(*x * factors[at as usize]));
                if limit.is_finite() {
                    values.iter_mut().for_each(|x| *x = x.min(*limit).max(-limit));
                }
                return values.len();
            }
            Self::Select(places) => {
                let mut kept = 0;
                for at in 0..values.len() {
                    (columns[kept], values[kept]) = (places[columns[at] as usize], values[at]);
                    kept += usize::from(columns[kept] != u32::MAX);
                }
                return kept;
            }
            Self::Logarithm(known) => {
                for x in &mut *values {
                    let found = known.get((*x as usize).wrapping_sub(1)).filter(|_| *x as usize as f64 == *x);
                    *doubt |= close_if(found.is_none());
                    *x = found.copied().unwrap_or_else(|| round(round(x.ln()) + 1.0));
                }
                return values.len();
            }
            Self::Sum => values.iter().map(|x| x.abs()).sum(),
            Self::Length => values.iter().map(|x| round(x * x)).sum::<f64>().sqrt(),
            Self::Largest => values.iter().fold(0.0, |top: f64, x| top.max(x.abs())),
        };
        if norm != 0.0 {
            values.iter_mut().for_each(|x| *x = round(*x / norm));
        }
        values.len()
    }
}

impl Entries {
    #[simd]
    fn transform<S: Simd>(&self, _: S, rows: SparseRows, block: &mut SparseBlock, doubts: &mut [u8]) {
        let limit = self.limit.min(EXACT_INTEGERS - 1.0);
        for (row, doubt) in doubts.iter_mut().enumerate() {
            let (mut columns, mut values) = block.draft(rows.row(row));
            for (action, float32) in &self.actions {
                let left = match float32 {
                    true => action.apply(|x| f64::from(x as f32), columns, values, doubt),
                    false => action.apply(|x| x, columns, values, doubt),
                };
                (columns, values) = (&mut columns[..left], &mut values[..left]);
            }
            // Libraries differ on whether they keep a zero, and XGBoost tells it from what is absent.
            let (is_odd, count) = (
                any_outside(values, limit, true) | values.iter().fold(false, |any, &x| any | (x == 0.0)),
                values.len(),
            );
            *doubt |= refuse_if(is_odd);
            block.keep_row(row, if is_odd { 0 } else { count });
        }
    }
}

impl Op for Entries {
    fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        reads(inputs, Shape::Sparse(self.features), Shape::Sparse(self.width))
    }

    fn cost(&self) -> f64 {
        100.0 * self.actions.len() as f64
    }

    fn run(&self, inputs: &Inputs, out: Output, _: &mut Scratch) -> Result<()> {
        let (Some(rows), Some(block)) = (inputs.sparse(0), out.sparse) else { return Ok(()) };
        block.make_room(rows.count(), rows.stored())?;
        dispatch!(level(), simd => self.transform(simd, rows, block, out.doubts));
        Ok(())
    }
}
