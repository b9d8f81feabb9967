//! The one description of trees that every importer produces.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use ndarray::{CowArray, Ix1, aview1, s};

use super::tree::Tree;
use crate::error::{Error, MAX_CLASSES, Result, ensure};
use crate::pool::Workers;
use crate::program::data::{Data, Number};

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

/// A list of `{at, values}` as a map.
fn by_position(data: &Data, name: &str) -> Result<BTreeMap<usize, Vec<f64>>> {
    let entry = |entry: &Data| {
        let values = entry.array::<f64>("values")?.into_owned();
        ensure!(values.iter().all(|x| x.is_finite()), "a category that is not finite");
        Ok((entry.count("at", u32::MAX as usize)?, values))
    };
    data.list(name)?.iter().map(entry).collect()
}

/// One of the nodes' arrays. If it is not given, it is the field `at` this place in the `layout` of some records.
fn field<'a, T: Number>(data: &Data<'a>, name: &str, at: usize) -> Result<CowArray<'a, T, Ix1>> {
    if data.has(name) {
        return data.vector(name);
    }
    let in_records = |words: &'a [i64], layout: &[i64]| {
        let items = |bytes: &i64| {
            usize::try_from(*bytes)
                .ok()
                .filter(|bytes| bytes % size_of::<T>() == 0)
                .map(|bytes| bytes / size_of::<T>())
        };
        let (all, start, step) =
            (bytemuck::cast_slice(words), items(layout.get(at)?)?, items(layout.last()?)?);
        (start < step && step <= all.len()).then(|| aview1(all).slice_move(s![start..;step]).into())
    };
    let found = match data.array("words")? {
        Cow::Borrowed(words) => in_records(words, &data.array("layout")?),
        Cow::Owned(_) => None,
    };
    found.ok_or_else(|| Error::Invalid(format!("its records have no '{name}'")))
}

impl<'a> TreeNodes<'a> {
    fn read(data: &Data<'a>) -> Result<Self> {
        let left = field(data, "left", 2)?;
        let trees = match data.has("sizes") {
            true => {
                let (sizes, outputs) =
                    (data.positions("sizes", left.len() + 1)?, data.positions("outputs", MAX_CLASSES)?);
                ensure!(sizes.len() == outputs.len(), "node arrays of unequal length");
                sizes.into_iter().zip(outputs).collect()
            }
            false => vec![(left.len(), 0)],
        };
        Ok(Self {
            feature: field(data, "feature", 0)?,
            threshold: field(data, "threshold", 1)?,
            left,
            right: field(data, "right", 3)?,
            missing_left: field(data, "missing_left", 4)?,
            values: data.array("values")?,
            categories: by_position(data, "categories")?,
            trees,
        })
    }
}

impl<'a> Source<'a> {
    pub fn read(data: &Data<'a>) -> Result<Self> {
        let near_zero = by_position(data, "missing_within")?;
        Ok(Self {
            nodes: data.list("trees")?.iter().map(TreeNodes::read).collect::<Result<_>>()?,
            base: data.array("base")?.into_owned(),
            leaf_width: data.count("leaf_width", MAX_CLASSES)?,
            divisor: data.number_or("divisor", 1.0)?,
            float32_input: data.flag("float32_input")?,
            float32_sums: data.flag("float32_sums")?,
            probabilities: data.flag("probabilities")?,
            absent_is_missing: data.flag("absent_is_missing")?,
            sparse: data.flag("sparse")?,
            known_categories: by_position(data, "known_categories")?,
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
