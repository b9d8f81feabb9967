//! Building native members from the importers' plain arrays.

use std::collections::HashMap;

use pyo3::prelude::*;

use super::views::{Array, slice};
use crate::models::gaussian::Gaussian;
use crate::models::linear::Linear;
use crate::models::link::Link;
use crate::models::trees::{Forest, source};
use crate::models::{self, Body};

// These mirror the dataclasses in `importers/forms.py`.

#[derive(FromPyObject)]
struct Behaviour {
    link: String,
    link_scale: f64,
    float32: bool,
    accepts_nan: bool,
    accepts_huge: bool,
    zero_is_positive: bool,
    tie_margin: f64,
}

#[derive(FromPyObject)]
struct Tree<'py> {
    feature: Array<'py>,
    threshold: Array<'py>,
    left: Array<'py>,
    right: Array<'py>,
    missing_left: Array<'py>,
    values: Array<'py>,
    categories: HashMap<usize, Vec<f64>>,
    output: usize,
}

#[derive(FromPyObject)]
enum Form<'py> {
    Trees {
        trees: Vec<Tree<'py>>,
        base: Vec<f64>,
        leaf_width: usize,
        divisor: f64,
        float32_input: bool,
        known_categories: HashMap<usize, Vec<f64>>,
        missing_within: HashMap<usize, f64>,
    },
    Linear {
        coefficients: Array<'py>,
        intercepts: Vec<f64>,
    },
    Gaussian {
        means: Array<'py>,
        variances: Array<'py>,
        constants: Vec<[f64; 2]>,
    },
}

#[pyclass(frozen, module = "fastvote._fastvote_core")]
pub struct Model(pub models::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(
        form: Form,
        behaviour: Behaviour,
        features: usize,
        columns: Vec<usize>,
        width: usize,
    ) -> PyResult<Self> {
        let Behaviour { link, link_scale, float32, accepts_nan, accepts_huge, zero_is_positive, tie_margin } =
            behaviour;
        let link = Link::parse(&link, link_scale)?;
        let behaviour = models::Behaviour {
            link,
            float32,
            accepts_nan,
            accepts_huge,
            zero_is_positive,
            tie_margin,
            columns,
            width,
        };
        Ok(Self(match form {
            Form::Trees {
                trees,
                base,
                leaf_width,
                divisor,
                float32_input,
                known_categories,
                missing_within,
            } => {
                let trees = trees.iter().map(borrow_tree).collect::<PyResult<_>>()?;
                let source = source::Source {
                    trees,
                    base,
                    leaf_width,
                    divisor,
                    float32_input,
                    float32_sums: float32,
                    known_categories,
                    missing_within,
                };
                models::Model::new(features, behaviour, || {
                    Ok(Body::Forest(Box::new(Forest::new(source, features)?)))
                })
            }
            Form::Linear { coefficients, intercepts } => {
                let coefficients = slice(&coefficients)?.to_vec();
                models::Model::new(features, behaviour, || {
                    Linear::new(coefficients, intercepts, features).map(Body::Linear)
                })
            }
            Form::Gaussian { means, variances, constants } => {
                let (means, variances) = (slice(&means)?, slice(&variances)?);
                models::Model::new(features, behaviour, || {
                    Gaussian::new(means, variances, constants, features, float32).map(Body::Gaussian)
                })
            }
        }?))
    }

    /// Roughly the cycles that a row takes.
    #[getter]
    fn cost(&self) -> f64 {
        self.0.cost()
    }
}

fn borrow_tree<'a>(tree: &'a Tree) -> PyResult<source::Tree<'a>> {
    Ok(source::Tree {
        feature: slice(&tree.feature)?,
        threshold: slice(&tree.threshold)?,
        left: slice(&tree.left)?,
        right: slice(&tree.right)?,
        missing_left: slice(&tree.missing_left)?,
        values: slice(&tree.values)?,
        categories: tree.categories.clone(),
        output: tree.output,
    })
}
