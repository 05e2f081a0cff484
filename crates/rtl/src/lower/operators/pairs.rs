//! Two narrow products that share a factor share a multiplier block, where they fit it side by side.
//!
//! ```text
//! a * c, b * c    ->    both = ((b << 16) + a) * c;  both[0:16], (both >> 16) + both[15]
//! ```

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Binary, Scalar};
use rustc_hash::FxHashMap;

use super::{Product, flow, product_nodes, wanted_interval};
use crate::circuit::{NodeId, StepLogic};
use crate::lower::Library;
use crate::lower::arithmetic::{Addend, Arithmetic, ProductForm, cut_into_tiles};

/// Straight code, and a loop that asks for a longer interval, share their multipliers in time instead.
pub fn pair_products(step: &mut StepLogic, library: &mut Library) -> bool {
    let nodes = product_nodes(&step.graph);
    if wanted_interval(step) != Some(1) || nodes.len() < 2 {
        return false;
    }
    let positions = flow::positions(step);
    let mut arithmetic = Arithmetic::in_step(&mut step.graph, library);
    // By its level and each of its factors, the latest product that is still alone.
    let mut alone = FxHashMap::<(usize, NodeId), Product>::default();
    let mut has_paired = false;
    for node in nodes.into_iter().filter(|node| positions[*node].recurrence.is_none()) {
        let product = Product::at(&mut arithmetic, node);
        if product.form != ProductForm::Blocks {
            continue;
        }
        let level = positions[node].level;
        let partner = product.factors.into_iter().find_map(|shared| {
            let partner = *alone.get(&(level, shared))?;
            pair(&mut arithmetic, partner, product, shared).then_some(partner)
        });
        if let Some(partner) = partner {
            for factor in partner.factors {
                if alone.get(&(level, factor)).is_some_and(|waiting| waiting.node == partner.node) {
                    alone.remove(&(level, factor));
                }
            }
            has_paired = true;
        } else {
            alone.extend(product.factors.map(|factor| ((level, factor), product)));
        }
    }
    has_paired
}

/// Replaces both products, if they fit one block.
fn pair(arithmetic: &mut Arithmetic, low: Product, high: Product, shared: NodeId) -> bool {
    let [low_factor, high_factor] =
        [low, high].map(|product| product.factors[usize::from(product.factors[0] == shared)]);
    let low_type = arithmetic.product_range(low.factors).scalar();
    let gap = low_type.width();
    let range = |node: NodeId| &arithmetic.graph[node].range;
    let raised = Interval::new(&range(high_factor).low << gap, &range(high_factor).high << gap);
    let packed_range = raised.combine(Binary::Add, range(low_factor), 0);
    let types = [packed_range.scalar(), range(shared).scalar()];
    if cut_into_tiles(&arithmetic.part.multiplier, types, u32::MAX).len() > 1 {
        return false;
    }
    let terms = vec![Addend::plain(low_factor), Addend { place: gap, ..Addend::plain(high_factor) }];
    let packed = arithmetic.sum_of(terms, u32::MAX);
    let graph = &mut *arithmetic.graph;
    let packed = graph.assume(packed, &packed_range);
    let both = graph.product(packed, shared);
    let (lower, mut upper) = (graph.wrap(both, low_type), graph.shift_down(both, gap));
    if low_type.is_signed() {
        // A negative lower product has borrowed one from the upper.
        let borrowed = graph.field(both, gap - 1, Scalar::BOOL);
        upper = graph.add(upper, borrowed);
    }
    graph.replace(low.node, lower);
    graph.replace(high.node, upper);
    true
}
