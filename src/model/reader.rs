//! Which columns of a frame or of records a model reads, and how their values become numbers.

use serde::Deserialize;

use super::tensors::Tensors;
use crate::error::Result;
use crate::program::column::Reading;
use crate::program::vocabulary::{self, Vocabulary};
use crate::text::{self, Counter};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FeatureSpec {
    position: usize,
    null: f64,
    vocabulary: Option<vocabulary::Spec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    features: Vec<FeatureSpec>,
    /// See `Reading::integer_limit`.
    integer_limit: f64,
    /// With this it has no features, and reads one column of documents.
    text: Option<text::Spec>,
}

pub struct Reader {
    /// Each one's column, the number for a gap, and any vocabulary.
    features: Vec<(usize, f64, Option<Vocabulary>)>,
    integer_limit: f64,
    pub counter: Option<Counter>,
}

impl Reader {
    pub fn new(spec: Spec, tensors: &Tensors) -> Result<Self> {
        let feature = |FeatureSpec { position, null, vocabulary }| {
            Ok((position, null, vocabulary.map(|own| Vocabulary::new(&own, tensors)).transpose()?))
        };
        let features = spec.features.into_iter().map(feature).collect::<Result<_>>()?;
        let counter = spec.text.map(|own| Counter::new(own, tensors)).transpose()?;
        Ok(Self { features, integer_limit: spec.integer_limit, counter })
    }

    /// For each feature, the position of its column and how to read that.
    pub fn features(&self) -> impl ExactSizeIterator<Item = (usize, Reading<'_>)> {
        self.features.iter().map(|(position, null, vocabulary)| {
            (
                *position,
                Reading { vocabulary: vocabulary.as_ref(), null: *null, integer_limit: self.integer_limit },
            )
        })
    }
}
