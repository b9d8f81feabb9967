//! A compiled file: the models of one estimator, with no own code behind them. `docs/deploying.md` has the format.

mod container;
mod rows;

use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

pub use self::container::write;
use self::container::{Stored, damaged};
pub use self::rows::Row;
use super::reader::Reader;
use super::tensors::Tensors;
use super::value::Value;
use super::{Model, Source, nodes, schema};
use crate::engine::doubts::Part;
use crate::engine::vote::Vote;
use crate::error::{Error, Result, ensure};
use crate::ops::{MAX_FEATURES, Op};
use crate::pool::Workers;
use crate::program::values::Holds;
use crate::program::{Node, Request};

/// Nodes may share tensors. All together they may refer to so many numbers for each byte of the file, and so
/// many more. That bounds the time and the memory that a file can ask for.
const BUDGET: (usize, usize) = (16, 1 << 23);

/// A step's arithmetic and a model's view of an absent entry depend on this, so each has its own programs.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// Records, or a frame's columns.
    Columns,
    Float64,
    Float32,
    SparseFloat64,
    SparseFloat32,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Predict,
    PredictProba,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
enum NodeSpec {
    /// One of the file's ops, and the earlier nodes that it reads.
    Op(usize, Vec<usize>),
    /// X, through one of the file's readers if it has columns of their own.
    Input { holds: Holds, width: usize, reader: Option<usize> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProgramSpec {
    layout: Layout,
    method: Method,
    output: usize,
    nodes: Vec<NodeSpec>,
    voters: Vec<usize>,
    vote: Json,
    /// What it gives for the check rows, if they are of its layout: numbers, or the positions of labels.
    answers: Option<Vec<f64>>,
}

/// The classes of one output.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Classes {
    pub labels: Vec<Json>,
    /// What they were in Python.
    pub dtype: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    /// What was compiled, for people.
    summary: String,
    /// How many columns X had, and their names.
    features: usize,
    feature_names: Option<Vec<String>>,
    /// Those of them that the programs for `Layout::Columns` read, in the order in which their readers count.
    columns: Vec<schema::Spec>,
    /// Empty in regression.
    classes: Vec<Classes>,
    /// Whether an entry that a sparse row lacks means zero to every model.
    absent_is_zero: bool,
    ops: Vec<Json>,
    readers: Vec<Json>,
    /// The first has the layout of the check rows.
    programs: Vec<ProgramSpec>,
    check_rows: Vec<Vec<(usize, Json)>>,
    tolerance: f64,
}

pub struct Compiled {
    description: Description,
    columns: Vec<schema::Column>,
    tensors: Vec<Stored>,
    /// Each is built when a program first needs it.
    ops: Vec<OnceLock<Arc<dyn Op>>>,
    readers: Vec<OnceLock<Arc<Reader>>>,
}

impl Compiled {
    /// Checks the file, and that its check rows get their answers on this processor.
    pub fn open(bytes: &[u8], workers: Workers) -> Result<Self> {
        let (text, tensors) = container::read(bytes)?;
        let description: Description = serde_json::from_str(&text).map_err(damaged)?;
        let file = Self {
            columns: description.columns.iter().cloned().map(schema::Column::new).collect(),
            ops: description.ops.iter().map(|_| OnceLock::new()).collect(),
            readers: description.readers.iter().map(|_| OnceLock::new()).collect(),
            description,
            tensors,
        };
        file.check_sizes(bytes.len()).and_then(|()| file.check_answers(workers)).map_err(as_damage)?;
        Ok(file)
    }

    pub fn summary(&self) -> &str {
        &self.description.summary
    }

    pub fn features(&self) -> usize {
        self.description.features
    }

    pub fn feature_names(&self) -> Option<&[String]> {
        self.description.feature_names.as_deref()
    }

    pub fn columns(&self) -> &[schema::Spec] {
        &self.description.columns
    }

    pub fn classes(&self) -> &[Classes] {
        &self.description.classes
    }

    pub fn absent_is_zero(&self) -> bool {
        self.description.absent_is_zero
    }

    pub fn has(&self, layout: Layout, method: Method) -> bool {
        self.description.programs.iter().any(|own| (own.layout, own.method) == (layout, method))
    }

    pub fn request(&self, method: Method) -> Request {
        if method == Method::Predict && !self.classes().is_empty() {
            Request::Labels
        } else {
            Request::Combined
        }
    }

    /// The model of one output. It writes each label as its bytes among `classes`.
    pub fn model(
        &self,
        layout: Layout,
        method: Method,
        output: usize,
        classes: Vec<u8>,
        workers: Workers,
    ) -> Result<Model> {
        let is_it = |own: &&ProgramSpec| (own.layout, own.method, own.output) == (layout, method, output);
        let program =
            self.description.programs.iter().find(is_it).ok_or_else(|| damaged("a program is lacking"))?;
        self.build(program, classes, workers).map_err(as_damage)
    }

    fn build(&self, program: &ProgramSpec, classes: Vec<u8>, workers: Workers) -> Result<Model> {
        let (mut built, mut sources) = (Vec::new(), Vec::new());
        for node in &program.nodes {
            built.push(match node {
                NodeSpec::Op(op, inputs) => {
                    let build = |spec: nodes::Spec, tensors: &Tensors| spec.build(tensors, workers);
                    Node::Op(self.shared(&self.ops, &self.description.ops, *op, build)?, inputs.clone())
                }
                &NodeSpec::Input { holds, width, reader } => {
                    let build = |spec, tensors: &Tensors| Reader::new(spec, tensors).map(Arc::new);
                    let reader =
                        reader.map(|at| self.shared(&self.readers, &self.description.readers, at, build));
                    ensure!(matches!(holds, Holds::Features | Holds::Sparse), "an input is not X");
                    ensure!(reader.is_some() || width == self.features(), "an input has not the width of X");
                    sources.push(Source { value: 0, reader: reader.transpose()? });
                    Node::given(holds, width)?
                }
            });
        }
        let vote = self.typed(&program.vote, Vote::new)?;
        let width = self.classes().get(program.output).map(|own| own.labels.len());
        ensure!(width == vote.classifies().then_some(vote.width()), "a vote does not suit the classes");
        // One part has every node, so that each doubt is reported.
        let everything = Part { result: built.len().saturating_sub(1), nodes: (0..built.len()).collect() };
        Model::new(built, sources, &[everything], program.voters.clone(), vote, classes)
    }

    fn shared<S: DeserializeOwned, T: Clone>(
        &self,
        built: &[OnceLock<T>],
        specs: &[Json],
        at: usize,
        build: impl FnOnce(S, &Tensors) -> Result<T>,
    ) -> Result<T> {
        // `check_sizes` has seen that it exists.
        if let Some(found) = built[at].get() {
            return Ok(found.clone());
        }
        let new = self.typed(&specs[at], build)?;
        Ok(built[at].get_or_init(|| new).clone())
    }

    fn typed<S: DeserializeOwned, T>(
        &self,
        json: &Json,
        build: impl FnOnce(S, &Tensors) -> Result<T>,
    ) -> Result<T> {
        let mut numbers = Vec::new();
        let spec = Value::of_json(json, &mut numbers).typed()?;
        build(spec, &Tensors(numbers.into_iter().map(|at| self.tensor(at)?.view()).collect::<Result<_>>()?))
    }

    fn tensor(&self, at: usize) -> Result<&Stored> {
        self.tensors.get(at).ok_or_else(|| Error::Invalid(format!("there is no tensor {at}")))
    }

    /// How many numbers something has or refers to. A size that it states counts too, since it is allocated.
    fn size(&self, json: &Json) -> Result<usize> {
        let entry = |(key, own): (&String, &Json)| match (key.as_str(), own.as_u64().map(|own| own as usize))
        {
            ("tensor", Some(at)) => Ok(self.tensor(at)?.len),
            ("width", Some(width)) => Ok(width),
            ("features", Some(features)) => Ok(features / 8),
            // The tables of its characters, and its pattern.
            ("text", _) => Ok(self.size(own)?.saturating_add(1 << 16)),
            _ => self.size(own),
        };
        let add = |total: usize, own: Result<usize>| Ok(total.saturating_add(own?));
        match json {
            Json::Array(items) => items.iter().map(|own| self.size(own)).try_fold(1, add),
            Json::Object(entries) => entries.iter().map(entry).try_fold(1, add),
            _ => Ok(1),
        }
    }

    fn check_sizes(&self, bytes: usize) -> Result<()> {
        let Description { ops, readers, programs, features, feature_names, columns, .. } = &self.description;
        ensure!((1..=MAX_FEATURES).contains(features), "it has {features} features");
        ensure!(feature_names.as_ref().is_none_or(|own| own.len() == *features), "its features lack names");
        ensure!(columns.len() <= *features, "it has more columns than features");
        let sizes = |all: &[Json]| all.iter().map(|own| self.size(own)).collect::<Result<Vec<_>>>();
        let (ops, readers, mut total) = (sizes(ops)?, sizes(readers)?, 0usize);
        for program in programs {
            total = total.saturating_add(self.size(&program.vote)?).saturating_add(features / 8);
            for node in &program.nodes {
                let size = match node {
                    NodeSpec::Op(at, _) => ops.get(*at),
                    NodeSpec::Input { reader: Some(at), .. } => readers.get(*at),
                    NodeSpec::Input { .. } => Some(&(features / 8)),
                };
                total = total.saturating_add(*size.ok_or_else(|| Error::Invalid("a node has no op".into()))?);
            }
        }
        ensure!(total <= BUDGET.0 * bytes + BUDGET.1, "its nodes are too large for a file of its size");
        Ok(())
    }
}

fn as_damage(error: Error) -> Error {
    match error {
        Error::Memory(_) | Error::Interrupted => error,
        other => damaged(other),
    }
}
