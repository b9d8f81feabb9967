//! Validated member weights.

use crate::error::{MAX_MEMBERS, Result, ensure};
use crate::float::{scaled_exp2, split};

/// Sums of weights that differ by less than this share of the total are equal: 0.1 + 0.2 ties with 0.3.
const TOLERANCE: f64 = 1e-12;

/// The weights of the members that count. Kernels never see a member of weight 0.
#[derive(Clone)]
pub struct Weights {
    kept: Vec<usize>,
    scaled: Vec<f64>,
    scale: f64,
    total: f64,
    whole: bool,
    equal: bool,
}

impl Weights {
    pub fn new(given: Option<&[f64]>, members: usize) -> Result<Self> {
        ensure!(members > 0, "there are no members to combine");
        ensure!(members <= MAX_MEMBERS, "{members} members are more than the limit of {MAX_MEMBERS}");
        let Some(given) = given else {
            let (kept, scaled) = ((0..members).collect(), vec![1.0; members]);
            return Ok(Self { kept, scaled, scale: 1.0, total: members as f64, whole: true, equal: true });
        };
        ensure!(given.len() == members, "got {} weights for {members} members", given.len());
        for (member, weight) in given.iter().enumerate() {
            ensure!(
                weight.is_finite() && *weight >= 0.0,
                "weights must be finite and not negative, but member {member} has {weight}"
            );
        }
        let kept: Vec<usize> = (0..members).filter(|&member| given[member] > 0.0).collect();
        ensure!(!kept.is_empty(), "all weights are zero; at least one member must count");
        // Dividing by a power of two changes no result, and keeps sums in range.
        let scale = scaled_exp2(1.0, split(given.iter().copied().fold(0.0, f64::max)).1);
        let scaled: Vec<f64> =
            kept.iter().map(|&member| (given[member] / scale).max(f64::MIN_POSITIVE)).collect();
        let total = scaled.iter().sum::<f64>();
        let whole = total * scale < f64::from(1 << f32::MANTISSA_DIGITS)
            && given.iter().all(|weight| weight.fract() == 0.0);
        let equal = scaled.iter().all(|&weight| weight == scaled[0]);
        Ok(Self { kept, scaled, scale, total, whole, equal })
    }

    /// Where each member that counts stood in the caller's list.
    pub fn kept(&self) -> &[usize] {
        &self.kept
    }

    /// The weights over `scale()`; the largest is in [1, 2).
    pub fn scaled(&self) -> &[f64] {
        &self.scaled
    }

    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The sum of `scaled()`.
    pub fn total(&self) -> f64 {
        self.total
    }

    /// Whether all are integers, whose sums are exact even in float32.
    pub fn whole(&self) -> bool {
        self.whole
    }

    pub fn equal(&self) -> bool {
        self.equal
    }

    #[inline(always)]
    pub fn slack(total: f64) -> f64 {
        total * TOLERANCE
    }

    /// Whole numbers in the weights' proportions, if they are plain to see and their sum fits in a byte.
    pub fn small_counts(&self) -> Option<Vec<u64>> {
        let count = |&weight: &f64| if self.equal { 1 } else { (weight * self.scale) as u64 };
        let counts: Vec<u64> = (self.equal || self.whole).then(|| self.scaled.iter().map(count).collect())?;
        (counts.iter().sum::<u64>() < 256).then_some(counts)
    }

    /// Each member as many times as its weight says, if that makes a list of at most `most`.
    pub fn repeats(&self, most: usize) -> Option<Vec<usize>> {
        let times = self.scaled.iter().map(|weight| (weight * self.scale) as usize);
        (self.whole && self.total * self.scale <= most as f64).then(|| {
            times.enumerate().flat_map(|(member, times)| std::iter::repeat_n(member, times)).collect()
        })
    }
}
