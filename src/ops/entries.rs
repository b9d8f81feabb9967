//! Preprocessing steps on sparse rows, which stay sparse. Each rounds as scikit-learn's does.

use super::MAX_FEATURES;
use super::prelude::*;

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
    fn apply(&self, float32: bool, entries: &mut Vec<(u32, f64)>, doubt: &mut u8) {
        let round = |x: f64| if float32 { f64::from(x as f32) } else { x };
        let values = entries.iter().map(|entry| entry.1);
        let norm = match self {
            Self::Scale(factors, limit) => {
                return entries
                    .iter_mut()
                    .for_each(|(at, x)| *x = round(*x * factors[*at as usize]).min(*limit).max(-limit));
            }
            Self::Select(places) => {
                entries.iter_mut().for_each(|(at, _)| *at = places[*at as usize]);
                return entries.retain(|(at, _)| *at != u32::MAX);
            }
            Self::Logarithm(known) => {
                return entries.iter_mut().for_each(|(_, x)| {
                    let found = known.get((*x as usize).wrapping_sub(1)).filter(|_| *x as usize as f64 == *x);
                    *doubt |= close_if(found.is_none());
                    *x = found.copied().unwrap_or_else(|| round(round(x.ln()) + 1.0));
                });
            }
            Self::Sum => values.map(f64::abs).sum(),
            Self::Length => values.map(|x| round(x * x)).sum::<f64>().sqrt(),
            Self::Largest => values.fold(0.0, |top: f64, x| top.max(x.abs())),
        };
        if norm != 0.0 {
            entries.iter_mut().for_each(|(_, x)| *x = round(*x / norm));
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
        let mut entries = Vec::new();
        for (row, doubt) in out.doubts.iter_mut().enumerate() {
            entries.clear();
            entries.extend(rows.entries(row).map(|(column, value)| (column as u32, value)));
            self.actions.iter().for_each(|(action, float32)| action.apply(*float32, &mut entries, doubt));
            // A zero that is stored would be lost, and XGBoost tells it from one that is not.
            let is_odd = entries.iter().any(|entry| entry.1 == 0.0 || entry.1.abs() > self.limit);
            *doubt |= refuse_if(!block.write_row(row, entries.iter().copied()) | is_odd);
        }
        Ok(())
    }
}
