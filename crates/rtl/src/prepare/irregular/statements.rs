//! The pieces from which the rewrites of irregular loops are built.

use std::mem;

use alluvion_ir::{
    Affine, Block, Builder, Kind, Operation, Scalar, Substitution, Value, clone_block, contains,
    for_each_jump,
};

use crate::prepared::{LANES, REMEDIES, is_straight};

/// Whether it is a loop of straight code that runs its trips in the program's order.
pub fn is_plain_pipeline(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::For(_) | Kind::While { .. })
        && !is_straight(std::slice::from_ref(operation))
        && !operation.attributes.has(LANES)
        && operation.blocks().all(|block| is_straight(block))
}

/// Takes a loop's statements as one block, which a `while` leaves by a `break`.
pub fn statements_of(builder: &mut Builder, operation: &mut Operation) -> Block {
    match &mut operation.kind {
        Kind::While { test, condition, body } => builder.nested(|builder| {
            builder.block = mem::take(test);
            if builder.known(*condition).is_none_or(|holds| !holds.bit(0)) {
                let ends = builder.not(*condition);
                builder.break_if(ends);
            }
            builder.block.append(body);
        }),
        Kind::For(counted) => mem::take(&mut counted.body),
        _ => unreachable!("a loop"),
    }
}

/// `while True`, with the attributes and the place of another loop.
pub fn endless_loop(builder: &mut Builder, body: Block, like: Operation) -> Operation {
    let around = mem::take(&mut builder.block);
    let condition = builder.constant(Scalar::BOOL, 1);
    let test = mem::replace(&mut builder.block, around);
    Operation { kind: Kind::While { test, condition, body }, ..like }
}

pub fn read(builder: &mut Builder, variable: Value) -> Value {
    builder.load(variable, Vec::new())
}

pub fn write(builder: &mut Builder, variable: Value, value: Value) {
    builder.store(value, variable, Vec::new());
}

pub fn read_index(builder: &mut Builder, variable: Value) -> Value {
    let narrow = read(builder, variable);
    builder.cast(narrow, Scalar::Index)
}

pub fn write_index(builder: &mut Builder, variable: Value, index: Affine) {
    let index = builder.apply(index);
    let narrow = builder.cast(index, builder.scalar(variable));
    write(builder, variable, narrow);
}

/// Adds to what `loop_report` says of a loop.
pub fn add_remedy(pipeline: &mut Operation, remedy: String) {
    let earlier = pipeline.attributes.get(REMEDIES).unwrap_or("");
    let all = format!("{earlier}{remedy}\n");
    pipeline.attributes.set(REMEDIES, all);
}

pub fn stores_to(block: &[Operation], target: Value) -> bool {
    contains(block, |each| matches!(each.kind, Kind::Store { array, .. } if array == target))
}

/// Some subscripts or bounds, with the statements that they come from.
#[derive(Clone)]
pub struct Subscripts {
    pub code: Block,
    expressions: Vec<Affine>,
}

impl Subscripts {
    pub fn found_in(before: &[Operation], expressions: Vec<Affine>) -> Self {
        let (mut wanted, mut code) = (Vec::new(), Block::new());
        for each in expressions.iter() {
            each.for_each_value(&mut |value| wanted.push(value));
        }
        for operation in before.iter().rev() {
            if operation.results.iter().any(|result| wanted.contains(result)) {
                wanted.extend(operation.operands());
                code.insert(0, operation.clone());
            }
        }
        Self { code, expressions }
    }

    /// Computes them anew, with stand-ins for some values.
    pub fn push_copy(&self, builder: &mut Builder, mut renamed: Substitution) -> Vec<Affine> {
        let copy = clone_block(&self.code, None, &mut builder.values, &mut renamed);
        builder.block.extend(copy);
        let rename = |each: &Affine| each.map(&mut |value| (*renamed.get(&value).unwrap_or(&value)).into());
        self.expressions.iter().map(rename).collect()
    }
}

/// Puts statements wherever a trip ends and the loop goes on.
pub fn at_each_end(builder: &mut Builder, trip: &mut Block, push: impl Fn(&mut Builder)) {
    for_each_jump(trip, &mut |block| {
        if let Some(jump) = block.pop_if(|last| matches!(last.kind, Kind::Continue)) {
            block.extend(builder.nested(&push));
            block.push(jump);
        }
    });
    if !trip.last().is_some_and(Operation::is_jump) {
        trip.extend(builder.nested(&push));
    }
}
