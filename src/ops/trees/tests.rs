use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use ndarray::{Array2, aview1};

use super::build::Traversal;
use super::source::TreeNodes;
use super::*;
use crate::combine::Mode;
use crate::engine::vote::Vote;
use crate::ops::label::{self, Label};
use crate::program::array::Array;
use crate::program::table::Table;
use crate::program::tiles::Layout;
use crate::program::values::Slot;
use crate::program::{Node, Program, Request, Work};

const FEATURES: usize = 4;
/// The feature that splits by category.
const CATEGORY: usize = 3;

#[derive(Default)]
struct Grown {
    feature: Vec<i64>,
    threshold: Vec<f64>,
    left: Vec<i64>,
    right: Vec<i64>,
    missing_left: Vec<u8>,
    values: Vec<f64>,
    categories: BTreeMap<usize, Vec<f64>>,
}

fn grid(rng: &mut Rng) -> f64 {
    f64::from(rng.i32(-400..400)) / 10.0
}

impl Grown {
    fn new(rng: &mut Rng, leaves: usize, width: usize, features: usize) -> Self {
        let len = 2 * leaves - 1;
        let mut tree = Self {
            feature: (0..len).map(|_| rng.i64(0..features as i64)).collect(),
            threshold: (0..len).map(|_| grid(rng)).collect(),
            left: vec![-1; len],
            right: vec![-1; len],
            missing_left: (0..len).map(|_| rng.u8(0..2)).collect(),
            values: (0..len * width).map(|_| f64::from(rng.u8(0..3))).collect(),
            categories: BTreeMap::new(),
        };
        let mut open = vec![0];
        for child in (1..len).step_by(2) {
            let node = open.swap_remove(rng.usize(..open.len()));
            (tree.left[node], tree.right[node]) = (child as i64, child as i64 + 1);
            open.extend([child, child + 1]);
            if tree.feature[node] == CATEGORY as i64 {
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

fn build(trees: &[Grown], width: usize, float32_input: bool, traversal: Option<Traversal>) -> Result<Forest> {
    let (count, probabilities) = (trees.len(), trees.len() > 20);
    let trees = trees.iter().map(|tree| TreeNodes {
        feature: aview1(&tree.feature).into(),
        threshold: aview1(&tree.threshold).into(),
        left: aview1(&tree.left).into(),
        right: aview1(&tree.right).into(),
        missing_left: aview1(&tree.missing_left).into(),
        values: (&tree.values).into(),
        categories: tree.categories.clone(),
        trees: vec![(tree.left.len(), 0)],
    });
    let source = Source {
        nodes: trees.collect(),
        base: vec![0.0; width],
        leaf_width: width,
        divisor: if probabilities { count as f64 } else { 1.0 },
        float32_input,
        float32_sums: false,
        probabilities,
        absent_is_missing: false,
        sparse: false,
        known_categories: BTreeMap::new(),
        missing_within: HashMap::new(),
    };
    Forest::build(&source, FEATURES, traversal, Workers::SERIAL)
}

fn assert_matches_a_plain_walk(rng: &mut Rng, forest: &Forest, trees: &[Grown], width: usize, float32: bool) {
    let (rows, holes) = ([1, 7, 8, 33, 130, 700][rng.usize(..6)], rng.bool());
    let table = Array2::from_shape_fn((rows, FEATURES), |(_, feature)| match feature {
        _ if holes && rng.u8(..10) == 0 => f64::NAN,
        CATEGORY => f64::from(rng.i32(-5..210)),
        _ => grid(rng),
    });
    let (mut scores, mut slots) = (vec![0.0; rows * width], [Slot::default()]);
    let given = Table::Matrix(Array::F64(table.view()));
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
fn each_traversal_matches_a_plain_walk() {
    let mut rng = Rng::with_seed(0);
    for traversal in [Traversal::Walk, Traversal::Masks, Traversal::Levels].repeat(40) {
        let (width, float32) = ([1, 2, 3, 7, 13][rng.usize(..5)], rng.bool());
        let features = if traversal == Traversal::Levels { CATEGORY } else { FEATURES };
        let sizes: Vec<usize> =
            (0..rng.usize(1..14)).map(|_| [1, 2, 30, 256, 257, 700][rng.usize(..6)]).chain([9]).collect();
        let trees: Vec<Grown> =
            sizes.into_iter().map(|leaves| Grown::new(&mut rng, leaves, width, features)).collect();
        let forest = build(&trees, width, float32, Some(traversal)).unwrap();
        assert_eq!(forest.layered.is_some(), traversal == Traversal::Levels);
        assert_eq!(forest.trees[0].masks.is_some(), traversal == Traversal::Masks);
        assert_matches_a_plain_walk(&mut rng, &forest, &trees, width, float32);
    }
}

#[test]
fn levels_take_the_widest_trees_and_more_thresholds_than_16_bits_hold() {
    let mut rng = Rng::with_seed(3);
    let mut trees: Vec<Grown> = (0..10).map(|_| Grown::new(&mut rng, levels::MAX_LEAVES, 1, 2)).collect();
    for (node, left) in trees[0].left.iter_mut().enumerate() {
        *left = if node + 1 < levels::MAX_LEAVES { 2 * node as i64 + 1 } else { -1 };
    }
    trees[0].right = trees[0].left.iter().map(|left| left + 1).collect();
    for tree in &mut trees {
        tree.threshold.fill_with(|| rng.f64() * 80.0 - 40.0);
        tree.values.fill_with(|| f64::from(rng.u32(..)));
    }
    let forest = build(&trees, 1, true, Some(Traversal::Levels)).unwrap();
    assert_eq!(forest.levels(true).unwrap().0.columns(false), 4);
    for _ in 0..30 {
        assert_matches_a_plain_walk(&mut rng, &forest, &trees, 1, true);
    }
}

#[test]
fn large_trees_go_by_levels_where_the_processor_can_and_small_ones_by_masks() {
    let mut rng = Rng::with_seed(4);
    let [small, large] = [20, 3000].map(|leaves| {
        let trees: Vec<Grown> = (0..20).map(|_| Grown::new(&mut rng, leaves, 1, CATEGORY)).collect();
        build(&trees, 1, true, None).unwrap()
    });
    assert!(small.trees[0].masks.is_some() && large.trees[0].masks.is_none());
    assert_eq!(large.layered.is_some(), has_avx512(level()));
}

#[test]
fn a_damaged_tree_is_refused_or_still_a_tree() {
    let mut rng = Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..400 {
        let mut trees = [Grown::new(&mut rng, 12, 1, FEATURES)];
        let [tree] = &mut trees;
        let (node, junk) = (rng.usize(..23), [-1, 0, 1, 3, 22, 23, 1 << 32, i64::MIN][rng.usize(..8)]);
        [&mut tree.left, &mut tree.right][rng.usize(..2)][node] = junk;
        tree.feature[node] = if rng.u8(..8) == 0 { 4 } else { tree.feature[node] };
        match build(&trees, 1, false, None) {
            Ok(forest) => assert_matches_a_plain_walk(&mut rng, &forest, &trees, 1, false),
            Err(_) => refused += 1,
        }
    }
    assert!((100..400).contains(&refused));
}

#[test]
fn a_forest_that_only_gives_a_label_spares_settled_rows_its_last_trees() {
    let (mut rng, rows) = (Rng::with_seed(2), 1500);
    let mut trees: Vec<Grown> = (0..32).map(|_| Grown::new(&mut rng, 4000, 2, CATEGORY)).collect();
    for leaf in trees.iter_mut().flat_map(|tree| tree.values.chunks_mut(2)) {
        leaf.copy_from_slice(if rng.u8(..6) == 0 { &[1.0, 0.0] } else { &[0.0, 1.0] });
    }
    let forest: Arc<dyn Op> = Arc::new(build(&trees, 2, true, None).unwrap());
    let label =
        Arc::new(Label::new(label::Spec { width: 2, zero_is_positive: false, tie_margin: 0.0 }).unwrap());
    let vote = Vote::plain("majority", &[1.0], &[], 2, Mode::Probabilities).unwrap();
    let nodes =
        [Node::Given(Shape::Features(FEATURES)), Node::Op(forest.clone(), vec![0]), Node::Op(label, vec![1])];
    let program = Program::new(&nodes, vec![2], Arc::new(vote), Request::Labels).unwrap();
    let Work::Run(planned, _) = &program.stages[0].steps[1].work else { unreachable!() };

    let table = Array2::from_shape_fn((rows, FEATURES), |(row, _)| {
        if row % 99 == 0 { f64::NAN } else { grid(&mut rng).round() }
    });
    let given = Table::Matrix(Array::F64(table.view()));
    let (mut slots, doubts) = ([Slot::default()], &mut vec![0; rows]);
    slots[0].layout =
        dispatch!(level(), simd => Layout::load(simd, &given, FEATURES, None, 0, &mut slots[0].data, doubts))
            .unwrap();
    let [all, some] = [&forest, planned].map(|op| {
        let mut numbers = vec![0.0; 2 * rows];
        let out = Output { numbers: &mut numbers, doubts, ..Output::default() };
        op.run(&Inputs { slots: &slots, places: &[0], rows }, out, &mut Scratch::default()).unwrap();
        numbers
    });
    let spared = some.chunks(2).filter(|row| row[0] + row[1] < 1.0).count();
    assert!((rows / 2..rows).contains(&spared), "{spared}");
    for (all, some) in all.chunks(2).zip(some.chunks(2)) {
        assert!(
            all[0].total_cmp(&all[1]) == some[0].total_cmp(&some[1])
                && (some[0] + some[1] < 1.0 || all == some)
        );
    }
}
