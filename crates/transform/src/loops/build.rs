//! Making and rewriting statements.

use std::mem;

use alluvion_ir::{
    Affine, Binary, Block, Builder, Kind, Loop, Operation, Predicate, Span, Substitution, Value, Values,
    walk_blocks_mut, walk_mut,
};

/// The operations that `append` builds, with their values in `values`.
pub fn build(values: &mut Values, span: &Span, append: impl FnOnce(&mut Builder)) -> Block {
    let mut builder = Builder::new(mem::take(values));
    builder.span = span.clone();
    append(&mut builder);
    *values = builder.values;
    builder.block
}

pub fn substitute_all(block: &mut [Operation], substitution: &Substitution) {
    walk_mut(block, &mut |operation| operation.substitute(substitution));
}

pub fn operation_of(counted: Loop, span: &Span) -> Operation {
    Operation::new(Kind::For(counted), &[], span)
}

/// Declares a local array that is written before it is read.
pub fn declaration(array: Value, span: &Span) -> Operation {
    Operation::new(Kind::Allocate { zeroed: false }, &[array], span)
}

/// A loop over `0..extent`.
pub fn counting(counter: Value, extent: impl Into<Affine>, body: Block, span: &Span) -> Operation {
    operation_of(Loop { counter, lower: vec![0.into()], upper: vec![extent.into()], step: 1, body }, span)
}

/// A load of one element, and a store of it to another.
pub fn transfer(builder: &mut Builder, source: (Value, Vec<Affine>), target: (Value, Vec<Affine>)) -> Block {
    builder.nested(|builder| {
        let element = builder.load(source.0, source.1);
        builder.store(element, target.0, target.1);
    })
}

/// Appends `body`, to run only where every fact is at least zero.
pub fn push_guarded(builder: &mut Builder, facts: &[Affine], body: Block) {
    let mut condition = None;
    for fact in facts {
        // `i >= 2` reads better than `i - 2 >= 0`.
        let variable = fact.clone() - fact.constant;
        let holds = if variable.terms().iter().all(|(_, coefficient)| *coefficient < 0) {
            builder.compare_affine(Predicate::LessEqual, -variable, fact.constant.into())
        } else {
            builder.compare_affine(Predicate::GreaterEqual, variable, (-fact.constant).into())
        };
        condition = Some(condition.map_or(holds, |others| builder.binary(Binary::And, others, holds)));
    }
    match condition {
        Some(condition) => builder.if_then(condition, |builder| builder.block = body),
        None => builder.block.extend(body),
    }
}

/// Moves every mention of a global to the top, so that copies of a loop's body share it.
pub fn hoist_globals(body: &mut Block) {
    let mut globals = Vec::new();
    walk_blocks_mut(body, &mut |block| {
        globals.extend(block.extract_if(.., |operation| matches!(operation.kind, Kind::Global(_))))
    });
    body.splice(0..0, globals);
}
