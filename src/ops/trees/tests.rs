use std::collections::HashMap;

use fastrand::Rng;
use ndarray::Array2;

use super::source::Tree;
use super::*;
use crate::program::data::Array;
use crate::program::table::{self, Table};
use crate::program::tiles::Layout;
use crate::program::values::Slot;

const FEATURES: usize = 4;
/// The feature that splits by category.
const CATEGORY: usize = 3;

#[derive(Default)]
struct Grown {
    feature: Vec<i32>,
    threshold: Vec<f64>,
    left: Vec<i32>,
    right: Vec<i32>,
    missing_left: Vec<u8>,
    values: Vec<f64>,
    categories: HashMap<usize, Vec<f64>>,
}

fn grid(rng: &mut Rng) -> f64 {
    f64::from(rng.i32(-400..400)) / 10.0
}

impl Grown {
    fn new(rng: &mut Rng, leaves: usize, width: usize) -> Self {
        let len = 2 * leaves - 1;
        let mut tree = Self {
            feature: (0..len).map(|_| rng.i32(0..FEATURES as i32)).collect(),
            threshold: (0..len).map(|_| grid(rng)).collect(),
            left: vec![-1; len],
            right: vec![-1; len],
            missing_left: (0..len).map(|_| rng.u8(0..2)).collect(),
            values: (0..len * width).map(|_| f64::from(rng.u8(0..3))).collect(),
            categories: HashMap::new(),
        };
        let mut open = vec![0];
        for child in (1..len).step_by(2) {
            let node = open.swap_remove(rng.usize(..open.len()));
            (tree.left[node], tree.right[node]) = (child as i32, child as i32 + 1);
            open.extend([child, child + 1]);
            if tree.feature[node] == CATEGORY as i32 {
                tree.categories.insert(node, (0..200).filter(|_| rng.bool()).map(f64::from).collect());
            }
        }
        tree
    }

    fn leaf(&self, row: &[f64], float32: bool) -> usize {
        let mut node = 0;
        while self.left[node] >= 0 {
            let x = row[self.feature[node] as usize];
            let left = match self.categories.get(&node) {
                _ if x.is_nan() => self.missing_left[node] == 1,
                Some(categories) => categories.contains(&x),
                None => (if float32 { f64::from(x as f32) } else { x }) <= self.threshold[node],
            };
            node = if left { self.left[node] } else { self.right[node] } as usize;
        }
        node
    }
}

fn build(trees: &[Grown], width: usize, float32_input: bool) -> Result<Forest> {
    let trees = trees.iter().map(|tree| Tree {
        feature: (&tree.feature).into(),
        threshold: (&tree.threshold).into(),
        left: (&tree.left).into(),
        right: (&tree.right).into(),
        missing_left: (&tree.missing_left).into(),
        values: (&tree.values).into(),
        categories: tree.categories.clone(),
        output: 0,
    });
    let source = Source {
        trees: trees.collect(),
        base: vec![0.0; width],
        leaf_width: width,
        divisor: 1.0,
        float32_input,
        float32_sums: false,
        probabilities: false,
        absent_is_missing: false,
        sparse: false,
        known_categories: HashMap::new(),
        missing_within: HashMap::new(),
    };
    Forest::build(source, FEATURES, Workers::SERIAL)
}

fn assert_matches_a_plain_walk(rng: &mut Rng, forest: &Forest, trees: &[Grown], width: usize, float32: bool) {
    let (rows, holes) = ([1, 7, 8, 33, 700][rng.usize(..5)], rng.bool());
    let table = Array2::from_shape_fn((rows, FEATURES), |(_, feature)| match feature {
        _ if holes && rng.u8(..10) == 0 => f64::NAN,
        CATEGORY => f64::from(rng.i32(-5..210)),
        _ => grid(rng),
    });
    let (mut scores, mut slots) = (vec![0.0; rows * width], [Slot::default()]);
    let given = Table { source: table::Source::Matrix(Array::F64(table.view())), integers_as_float32: false };
    let (Values::Float64(values), doubts) = (&forest.values, &mut vec![0; rows]) else { unreachable!() };
    dispatch!(level(), simd => {
        slots[0].layout = Layout::load(simd, &given, FEATURES, None, 0, &mut slots[0].data, doubts).unwrap();
        let inputs = Inputs { slots: &slots, places: &[0], rows };
        forest.sum(simd, values, &inputs, &mut Default::default(), &mut scores, doubts).unwrap();
    });
    for (row, scores) in table.rows().into_iter().zip(scores.chunks(width)) {
        let leaves: Vec<usize> =
            trees.iter().map(|tree| tree.leaf(row.as_slice().unwrap(), float32)).collect();
        for (at, &score) in scores.iter().enumerate() {
            assert_eq!(
                score,
                trees.iter().zip(&leaves).map(|(tree, leaf)| tree.values[leaf * width + at]).sum::<f64>()
            );
        }
    }
}

#[test]
fn both_traversals_match_a_plain_walk() {
    let mut rng = Rng::with_seed(0);
    for _ in 0..60 {
        let (width, float32) = ([1, 2, 3, 7, 13][rng.usize(..5)], rng.bool());
        let sizes: Vec<usize> =
            (0..rng.usize(1..14)).map(|_| [1, 2, 30, 256, 257, 700][rng.usize(..6)]).collect();
        let trees: Vec<Grown> = sizes.into_iter().map(|leaves| Grown::new(&mut rng, leaves, width)).collect();
        assert_matches_a_plain_walk(
            &mut rng,
            &build(&trees, width, float32).unwrap(),
            &trees,
            width,
            float32,
        );
    }
}

#[test]
fn a_damaged_tree_is_refused_or_still_a_tree() {
    let mut rng = Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..400 {
        let mut trees = [Grown::new(&mut rng, 12, 1)];
        let [tree] = &mut trees;
        let (node, junk) = (rng.usize(..23), [-1, 0, 1, 3, 22, 23, i32::MAX, i32::MIN][rng.usize(..8)]);
        [&mut tree.left, &mut tree.right][rng.usize(..2)][node] = junk;
        tree.feature[node] = if rng.u8(..8) == 0 { 4 } else { tree.feature[node] };
        match build(&trees, 1, false) {
            Ok(forest) => assert_matches_a_plain_walk(&mut rng, &forest, &trees, 1, false),
            Err(_) => refused += 1,
        }
    }
    assert!((100..400).contains(&refused));
}
