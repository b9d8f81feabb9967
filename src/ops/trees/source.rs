//! The one description of trees that every importer produces.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use ndarray::{Array1, CowArray, Ix1, aview1, s};
use serde::Deserialize;

use super::tree::Tree;
use crate::buffer::reserved;
use crate::error::{Error, MAX_CLASSES, Result, ensure};
use crate::model::tensors::{Tensor, Tensors};
use crate::pool::Workers;
use crate::program::array::Number;

/// Parallel arrays over the nodes of some trees, end to end. They may be fields of a library's own records.
///
/// Children are counted within their tree, whose root is node 0. A leaf has a negative `left`.
pub struct TreeNodes<'a> {
    pub feature: CowArray<'a, i64, Ix1>,
    /// A row goes left if `x <= threshold`.
    pub threshold: CowArray<'a, f64, Ix1>,
    pub left: CowArray<'a, i64, Ix1>,
    pub right: CowArray<'a, i64, Ix1>,
    pub missing_left: CowArray<'a, u8, Ix1>,
    /// `[node][Source::leaf_width]`
    pub values: Cow<'a, [f64]>,
    /// Nodes that instead send these categories left, and others right.
    pub categories: BTreeMap<usize, Vec<f64>>,
    /// For each tree: its number of nodes, and the score that it adds to if it has one value in each leaf.
    pub trees: Vec<(usize, usize)>,
}

pub struct Source<'a> {
    pub nodes: Vec<TreeNodes<'a>>,
    /// Where each score starts.
    pub base: Vec<f64>,
    /// 1, or one value for each score.
    pub leaf_width: usize,
    /// What the sums are divided by.
    pub divisor: f64,
    /// Whether X is cast to float32.
    pub float32_input: bool,
    /// Whether leaves are summed in float32.
    pub float32_sums: bool,
    /// Whether leaves hold probabilities. Early exit relies on their being at most 1.
    pub probabilities: bool,
    /// Whether an entry that a sparse row lacks is missing, rather than zero.
    pub absent_is_missing: bool,
    /// Whether its rows will most likely be sparse.
    pub sparse: bool,
    /// For these features, a category that is not listed is missing.
    pub known_categories: BTreeMap<usize, Vec<f64>>,
    /// For these features, a value of at most this size is missing.
    pub missing_within: HashMap<usize, f64>,
}

/// Some numbers for the node or the feature `at`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listed {
    at: u32,
    values: Tensor,
}

/// The `feature`, `threshold`, `left`, `right` and `missing_left` of some nodes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
enum Fields {
    Arrays([Tensor; 5]),
    /// A library's own records as 64-bit words; the byte at which each field lies in one, and the size of one.
    Records {
        words: Tensor,
        starts: [usize; 5],
        size: usize,
    },
    /// As a file has them: a byte for each node, and the five fields of only the splits. There are then `values`
    /// for only the leaves.
    Packed {
        is_split: Tensor,
        splits: [Tensor; 5],
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodesSpec {
    fields: Fields,
    values: Tensor,
    #[serde(default)]
    categories: Vec<Listed>,
    /// If the nodes are those of several trees: the size of each, and its score.
    trees: Option<[Tensor; 2]>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub features: usize,
    trees: Vec<NodesSpec>,
    base: Vec<f64>,
    leaf_width: usize,
    divisor: f64,
    #[serde(default)]
    float32_input: bool,
    #[serde(default)]
    float32_sums: bool,
    #[serde(default)]
    probabilities: bool,
    #[serde(default)]
    absent_is_missing: bool,
    #[serde(default)]
    sparse: bool,
    #[serde(default)]
    known_categories: Vec<Listed>,
    #[serde(default)]
    missing_within: Vec<Listed>,
}

fn by_position(listed: &[Listed], tensors: &Tensors) -> Result<BTreeMap<usize, Vec<f64>>> {
    let entry = |entry: &Listed| {
        let values = tensors.flat::<f64>(entry.values)?.into_owned();
        ensure!(values.iter().all(|x| x.is_finite()), "a category that is not finite");
        Ok((entry.at as usize, values))
    };
    listed.iter().map(entry).collect()
}

/// The `items` go in turn to the nodes whose mark is `wanted`, in runs of one length. The others get `blank`.
fn spread<T: Copy>(items: &[T], marks: &[u8], wanted: u8, blank: T) -> Result<Vec<T>> {
    let count = marks.iter().filter(|&&mark| mark == wanted).count();
    let width = if wanted == 1 { 1 } else { items.len() / count.max(1) };
    // A tree has more leaves than splits, which bounds the result.
    ensure!(
        items.len() == count * width && (wanted == 1 || 2 * count > marks.len()),
        "node arrays of unequal length"
    );
    let (mut spread, mut rest) = (reserved(marks.len() * width)?, items);
    for &mark in marks {
        match (mark == wanted).then(|| rest.split_off(..width)).flatten() {
            Some(own) => spread.extend(own.iter().copied()),
            None => spread.extend(std::iter::repeat_n(blank, width)),
        }
    }
    Ok(spread)
}

impl Fields {
    fn get<'a, T: Number>(&self, at: usize, tensors: &Tensors<'a>) -> Result<CowArray<'a, T, Ix1>> {
        let (words, start, size) = match *self {
            Self::Arrays(arrays) => return tensors.vector(arrays[at]),
            Self::Packed { is_split, splits } => {
                let spread =
                    spread(&tensors.flat::<T>(splits[at])?, &tensors.flat(is_split)?, 1, T::cast(-1i64))?;
                return Ok(Array1::from_vec(spread).into());
            }
            Self::Records { words, starts, size } => (tensors.flat::<i64>(words)?, starts[at], size),
        };
        let item = size_of::<T>();
        match words {
            Cow::Borrowed(words)
                if start % item == 0 && size % item == 0 && start < size && size <= 8 * words.len() =>
            {
                Ok(aview1(bytemuck::cast_slice(words)).slice_move(s![start / item..;size / item]).into())
            }
            _ => Err(Error::Invalid("records that lack a field".into())),
        }
    }
}

impl<'a> TreeNodes<'a> {
    fn read(spec: &NodesSpec, tensors: &Tensors<'a>) -> Result<Self> {
        let left = spec.fields.get(2, tensors)?;
        let trees = match spec.trees {
            Some([sizes, outputs]) => {
                let (sizes, outputs) =
                    (tensors.positions(sizes, left.len() + 1)?, tensors.positions(outputs, MAX_CLASSES)?);
                ensure!(sizes.len() == outputs.len(), "node arrays of unequal length");
                sizes.into_iter().zip(outputs).collect()
            }
            None => vec![(left.len(), 0)],
        };
        Ok(Self {
            feature: spec.fields.get(0, tensors)?,
            threshold: spec.fields.get(1, tensors)?,
            left,
            right: spec.fields.get(3, tensors)?,
            missing_left: spec.fields.get(4, tensors)?,
            values: match spec.fields {
                Fields::Packed { is_split, .. } => {
                    spread(&tensors.flat(spec.values)?, &tensors.flat(is_split)?, 0, 0.0)?.into()
                }
                _ => tensors.flat(spec.values)?,
            },
            categories: by_position(&spec.categories, tensors)?,
            trees,
        })
    }
}

impl<'a> Source<'a> {
    pub fn read(spec: Spec, tensors: &Tensors<'a>) -> Result<Self> {
        let near_zero = by_position(&spec.missing_within, tensors)?;
        Ok(Self {
            nodes: spec.trees.iter().map(|own| TreeNodes::read(own, tensors)).collect::<Result<_>>()?,
            base: spec.base,
            leaf_width: spec.leaf_width,
            divisor: spec.divisor,
            float32_input: spec.float32_input,
            float32_sums: spec.float32_sums,
            probabilities: spec.probabilities,
            absent_is_missing: spec.absent_is_missing,
            sparse: spec.sparse,
            known_categories: by_position(&spec.known_categories, tensors)?,
            missing_within: near_zero.into_iter().map(|(at, size)| (at, size.iter().sum())).collect(),
        })
    }

    /// Its trees, validated: by output, and within one in their own order.
    pub fn trees(&self, features: usize, workers: Workers) -> Result<Vec<Tree<'_>>> {
        let (outputs, width) = (self.base.len(), self.leaf_width);
        ensure!(outputs > 0 && [1, outputs].contains(&width), "leaves of the wrong width");
        ensure!(self.known_categories.keys().all(|&feature| feature < features), "categories of no feature");
        ensure!(self.divisor > 0.0, "a divisor that is not positive");
        let mut spans = Vec::new();
        for nodes in &self.nodes {
            let mut end = 0;
            for &(size, output) in &nodes.trees {
                ensure!(output < outputs / width, "a tree for a score that does not exist");
                spans.push((nodes, end..end + size, output));
                end += size;
            }
            let lens = [&nodes.feature, &nodes.left, &nodes.right].map(|array| array.len());
            ensure!(
                lens == [end; 3]
                    && [nodes.threshold.len(), nodes.missing_left.len()] == [end; 2]
                    && nodes.values.len() == end * width,
                "node arrays of unequal length"
            );
        }
        spans.sort_by_key(|&(.., output)| output);
        workers
            .map(spans.into_iter(), |(nodes, span, output)| Tree::new(nodes, span, output, width, features))
    }
}
