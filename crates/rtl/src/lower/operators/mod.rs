//! Chooses the form of each step's gates, products and sums, once the whole step is known: which bits are needed,
//! what lies on a recurrence, and which operations could share a multiplier.

mod classes;
mod flow;
mod lanes;
mod linear;
mod pairs;
mod sums;
mod trees;

use alluvion_ir::{Binary, Scalar};

use crate::circuit::{Circuit, Graph, NodeId, Operator, StepLogic, UnitOperation};
use crate::lower::Library;
use crate::lower::arithmetic::{Arithmetic, ProductForm};
use classes::Classes;

/// It replaces nodes of a trimmed step, and says whether it did.
type Rewrite = fn(&mut StepLogic, &mut Library) -> bool;

/// Afterwards no step has a `Multiply`.
pub fn choose_operators(circuit: &mut Circuit, library: &mut Library) {
    let rewrites: [Rewrite; 6] = [
        linear::flatten_recurrences,
        trees::balance_gates,
        lanes::form_lanes,
        sums::rebuild_sums,
        pairs::pair_products,
        build_products,
    ];
    for rewrite in rewrites {
        let mut has_changed = false;
        for step in circuit.steps.values_mut() {
            step.graph.forget_equal_nodes();
            if rewrite(step, library) {
                step.sort();
                has_changed = true;
            }
        }
        if has_changed {
            circuit.trim();
        }
    }
}

/// A `Multiply` node.
#[derive(Clone, Copy)]
struct Product {
    node: NodeId,
    /// From [`Arithmetic::needed_factors`].
    factors: [NodeId; 2],
    /// How many low bits are needed.
    width: u32,
    form: ProductForm,
}

impl Product {
    fn new(arithmetic: &mut Arithmetic, node: NodeId, factors: [NodeId; 2], width: u32) -> Self {
        arithmetic.graph.span = arithmetic.graph[node].span.clone();
        let factors = arithmetic.needed_factors(factors, width);
        Self { node, factors, width, form: arithmetic.product_form(factors, width) }
    }

    fn at(arithmetic: &mut Arithmetic, node: NodeId) -> Self {
        Self::new(arithmetic, node, factors_of(arithmetic.graph, node), arithmetic.graph[node].width)
    }
}

fn factors_of(graph: &Graph, product: NodeId) -> [NodeId; 2] {
    [graph[product].operands[0], graph[product].operands[1]]
}

fn product_nodes(graph: &Graph) -> Vec<NodeId> {
    graph.built().filter(|(_, node)| node.operator == Operator::Multiply).map(|(id, _)| id).collect()
}

/// The interval that the user asked for. Straight code has none.
fn wanted_interval(step: &StepLogic) -> Option<usize> {
    step.pipelined.as_ref().map(|pipelined| pipelined.wanted_interval)
}

/// Gives each product that is left its logic, or a multiplier unit.
fn build_products(step: &mut StepLogic, library: &mut Library) -> bool {
    // Only uses of one unit can share, so a longer interval widens multipliers as far as that is free.
    let widens = wanted_interval(step).is_some_and(|interval| interval > 1);
    let nodes = product_nodes(&step.graph);
    let mut arithmetic = Arithmetic::in_step(&mut step.graph, library);
    let mut in_blocks = Vec::new();
    for &node in &nodes {
        let product = Product::at(&mut arithmetic, node);
        if product.form == ProductForm::Blocks {
            in_blocks.push(product);
        } else {
            let logic = arithmetic.product_in_logic(product.factors, product.width);
            arithmetic.graph.replace(node, logic);
        }
    }
    for together in in_blocks.chunks(if widens { usize::MAX } else { 1 }) {
        let classes = Classes::of(&arithmetic, together);
        for (product, class) in together.iter().zip(classes.members) {
            arithmetic.graph.span = arithmetic.graph[product.node].span.clone();
            let class = &classes.classes[class];
            let (types, result) = (class.types().to_vec(), class.result());
            let unit = arithmetic.unit(MULTIPLY, types, result, &product.factors);
            arithmetic.graph.replace(product.node, unit);
        }
    }
    !nodes.is_empty()
}

const MULTIPLY: UnitOperation = UnitOperation::Binary(Binary::Multiply);

/// The type itself, or its low `width` bits if it has more.
fn at_most(exact: Scalar, width: u32) -> Scalar {
    if exact.width() <= width { exact } else { Scalar::unsigned(width) }
}
