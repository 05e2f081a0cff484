//! Finding one's way in a tree of loops. A loop is known by its counter, which outlives edits.

use std::mem;

use alluvion_ir::analysis::{Ranges, is_harmless};
use alluvion_ir::{
    Affine, Binary, Block, Builder, Kind, Loop, Operation, Predicate, Scalar, Span, Substitution, Value,
    Values, substitute_counter, walk, walk_mut,
};
use rustc_hash::FxHashSet;

/// The way to an operation.
#[derive(Clone, Debug)]
pub struct Path {
    /// For each enclosing operation, its position and which of its blocks to enter.
    pub steps: Vec<(usize, usize)>,
    pub position: usize,
}

impl Path {
    pub fn find(block: &[Operation], wanted: &impl Fn(&Operation) -> bool) -> Option<Self> {
        block.iter().enumerate().find_map(|(position, operation)| {
            if wanted(operation) {
                return Some(Self { steps: Vec::new(), position });
            }
            operation.blocks().enumerate().find_map(|(which, inner)| {
                let mut path = Self::find(inner, wanted)?;
                path.steps.insert(0, (position, which));
                Some(path)
            })
        })
    }

    /// The way to a loop that is in the block.
    pub fn to_loop(block: &[Operation], counter: Value) -> Self {
        Self::find(block, &|operation| counts_with(operation, counter)).expect("the loop is in the block")
    }

    /// The enclosing operations, outermost first, each with the number of the block entered.
    pub fn ancestors<'block>(&self, mut block: &'block [Operation]) -> Vec<(&'block Operation, usize)> {
        let enter = |&(position, which): &(usize, usize)| {
            let operation = &block[position];
            block = operation.blocks().nth(which).expect("the path is current");
            (operation, which)
        };
        self.steps.iter().map(enter).collect()
    }

    /// The block that holds the operation.
    pub fn block<'block>(&self, root: &'block [Operation]) -> &'block [Operation] {
        self.steps.iter().fold(root, |block, &(position, which)| {
            block[position].blocks().nth(which).expect("the path is current")
        })
    }

    pub fn block_mut<'block>(&self, root: &'block mut Block) -> &'block mut Block {
        self.steps.iter().fold(root, |block, &(position, which)| {
            block[position].blocks_mut().nth(which).expect("the path is current")
        })
    }
}

pub fn counts_with(operation: &Operation, counter: Value) -> bool {
    operation.as_loop().is_some_and(|counted| counted.counter == counter)
}

pub fn statement(block: &[Operation], counter: Value) -> &Operation {
    let path = Path::to_loop(block, counter);
    &path.block(block)[path.position]
}

pub fn statement_mut(block: &mut Block, counter: Value) -> &mut Operation {
    let path = Path::to_loop(block, counter);
    &mut path.block_mut(block)[path.position]
}

pub fn loop_of(block: &[Operation], counter: Value) -> &Loop {
    statement(block, counter).as_loop().expect("a counter belongs to a loop")
}

pub fn loop_of_mut(block: &mut Block, counter: Value) -> &mut Loop {
    statement_mut(block, counter).as_loop_mut().expect("a counter belongs to a loop")
}

/// The counters of the loops around a loop, outermost first, and then its own.
pub fn chain_to(block: &[Operation], counter: Value) -> Vec<Value> {
    let ancestors = Path::to_loop(block, counter).ancestors(block);
    let outer = ancestors.into_iter().filter_map(|(operation, _)| Some(operation.as_loop()?.counter));
    outer.chain([counter]).collect()
}

/// The first operation, at any depth, that is `wanted`.
pub fn find(block: &[Operation], wanted: impl Fn(&Operation) -> bool) -> Option<&Operation> {
    Path::find(block, &wanted).map(|path| &path.block(block)[path.position])
}

/// A `break` of the loop that has this body, or a `return`: what skips later iterations.
pub fn early_exit(body: &[Operation]) -> Option<&Operation> {
    body.iter().find_map(|operation| match &operation.kind {
        Kind::Break | Kind::Return(_) => Some(operation),
        Kind::If { then, otherwise, .. } => early_exit(then).or_else(|| early_exit(otherwise)),
        _ => operation.blocks().find_map(|block| find(block, |inner| matches!(inner.kind, Kind::Return(_)))),
    })
}

/// Whether the operation is harmless whatever its operands are, and whatever is in memory.
pub fn can_run_anywhere(operation: &Operation, values: &Values) -> bool {
    operation.is_pure() && is_harmless(operation, values, &Ranges::default())
}

pub fn substitute_all(block: &mut [Operation], substitution: &Substitution) {
    walk_mut(block, &mut |operation| operation.substitute(substitution));
}

/// A loop over `0..extent`.
pub fn counting(counter: Value, extent: impl Into<Affine>, body: Block, span: &Span) -> Operation {
    let counted = Loop { counter, lower: vec![0.into()], upper: vec![extent.into()], step: 1, body };
    Operation::new(Kind::For(counted), &[], span)
}

/// Appends `body`, to run only where every fact is at least zero.
pub fn push_guarded(builder: &mut Builder, facts: &[Affine], body: Block) {
    let mut condition = None;
    for fact in facts {
        // `i >= 2` reads better than `i - 2 >= 0`.
        let variable = fact.clone() - fact.constant;
        let holds = match variable.terms().iter().all(|(_, coefficient)| *coefficient < 0) {
            true => builder.compare_affine(Predicate::LessEqual, -variable, fact.constant.into()),
            false => builder.compare_affine(Predicate::GreaterEqual, variable, (-fact.constant).into()),
        };
        condition = Some(condition.map_or(holds, |others| builder.binary(Binary::And, others, holds)));
    }
    match condition {
        Some(condition) => _ = builder.effect(Kind::If { condition, then: body, otherwise: Vec::new() }),
        None => builder.block.extend(body),
    }
}

/// Makes a loop with one lower bound count its iterations from zero.
pub fn normalize(counted: &mut Loop, values: &mut Values) {
    let [lower] = &counted.lower[..] else { return };
    let lower = lower.clone();
    let position = Affine::from(counted.counter) * counted.step + lower.clone();
    substitute_counter(&mut counted.body, values, counted.counter, &position);
    for upper in &mut counted.upper {
        *upper = (mem::take(upper) - lower.clone()).ceiling_divide(counted.step);
    }
    (counted.lower, counted.step) = (vec![0.into()], 1);
}

pub fn new_counter(values: &mut Values, name: &str) -> Value {
    values.add_named(Scalar::Index, name)
}

/// Drops the pure operations and loads of a block, at its own level, that nothing uses.
pub fn drop_unused(block: &mut Block) {
    let mut used = FxHashSet::default();
    for operation in mem::take(block).into_iter().rev() {
        let removable = operation.is_pure() || matches!(operation.kind, Kind::Load { .. });
        if !removable || used.contains(&operation.result()) {
            walk(std::slice::from_ref(&operation), &mut |inner| used.extend(inner.operands()));
            block.push(operation);
        }
    }
    block.reverse();
}
