//! Keeps a copy of an element that a loop reads on every trip, where its stores *may* change that element. Each
//! store compares its subscripts, and updates the copy too. That frees a port.
//!
//! ```text
//! for v in neighbours:                  copy = level[u]
//!     if level[v] < 0:                  for v in neighbours:
//!         level[v] = level[u] + 1  ->       if level[v] < 0:
//!                                               level[v] = copy + 1
//!                                               if v == u: copy = copy + 1
//! ```
//!
//! The element that a row starts from, as in `u = queue[head]`, can so be loaded during the row before.

use std::{mem, slice};

use alluvion_ir::analysis::{Interval, Ranges, defined_values, may_divide_by_zero};
use alluvion_ir::{
    Affine, Binary, Block, Builder, Kind, Operation, Predicate, Scalar, Substitution, Value, contains,
    has_jump, walk, walk_blocks_mut,
};
use alluvion_transform::loops::{are_apart, uses_any};
use indexmap::IndexSet;

use super::statements::{Subscripts, add_remedy, stores_to, write};
use crate::prepare::shape::Shaper;
use crate::prepared::is_straight;

/// Each has a comparator for every store.
const MAX_COPIES: usize = 4;

type Element = (Value, Vec<Affine>);

impl Shaper<'_> {
    /// The loop with such copies, after what loads them.
    pub(super) fn with_copies(&mut self, mut pipeline: Operation) -> Option<Block> {
        let subscripts = self.hoist_subscripts(&mut pipeline);
        let elements = self.fixed_elements(&pipeline);
        if !(1..=MAX_COPIES).contains(&elements.len()) {
            return None;
        }
        self.builder.span = pipeline.span.clone();
        let ranges = &self.facts.ranges;
        Some(self.builder.nested(|builder| {
            builder.block = subscripts;
            for element in &elements {
                let copy = declare_copy(builder, element.0);
                load_copy(builder, element, copy, ranges);
                for block in pipeline.blocks_mut() {
                    walk_blocks_mut(block, &mut |block| use_copy(builder, block, element, copy));
                }
            }
            for array in IndexSet::<Value>::from_iter(elements.iter().map(|(array, _)| *array)) {
                let name = builder.values.name(array);
                add_remedy(
                    &mut pipeline,
                    format!("it keeps a copy of what it reads of `{name}` on every trip"),
                );
            }
            builder.push(pipeline);
        }))
    }

    /// Takes out of a loop the statements that give a load the same subscripts in every trip.
    fn hoist_subscripts(&self, pipeline: &mut Operation) -> Block {
        let nest = slice::from_ref(&*pipeline);
        let (mut varying, mut invariant, mut wanted) = (defined_values(nest), Block::new(), Vec::new());
        walk(nest, &mut |operation| {
            if operation.operands().iter().any(|operand| varying.contains(operand)) {
                return;
            }
            let is_invariant = match &operation.kind {
                Kind::Load { array, indices } if indices.is_empty() => !stores_to(nest, *array),
                Kind::Load { array, indices } if self.can_copy(*array) => {
                    wanted.extend(indices.iter().cloned());
                    false
                }
                _ => operation.is_pure() && may_divide_by_zero(operation, &self.builder.values).is_none(),
            };
            if is_invariant {
                varying.remove(&operation.result());
                invariant.push(operation.clone());
            }
        });
        let hoisted = Subscripts::found_in(&invariant, wanted).code;
        let moved = defined_values(&hoisted);
        for block in pipeline.blocks_mut() {
            walk_blocks_mut(block, &mut |block| {
                block.retain(|each| !each.results.iter().any(|result| moved.contains(result)))
            });
        }
        hoisted
    }

    /// The elements of memories that a loop loads at subscripts which it does not change, beside other loads.
    fn fixed_elements(&self, pipeline: &Operation) -> IndexSet<Element> {
        let (inner, mut fixed, mut others) =
            (defined_values(slice::from_ref(pipeline)), IndexSet::new(), Vec::new());
        walk(slice::from_ref(pipeline), &mut |operation| {
            let Kind::Load { array, indices } = &operation.kind else { return };
            if indices.iter().any(|index| uses_any(index, |used| inner.contains(&used))) {
                others.push(*array);
            } else if !inner.contains(array) && self.can_copy(*array) {
                fixed.insert((*array, indices.clone()));
            }
        });
        fixed.retain(|(array, _)| others.contains(array));
        fixed
    }

    /// A copy is loaded even if it is not needed, so no other kernel may be writing the array. In a design that
    /// polls, the program's own load must stay, to fault if it is out of range.
    fn can_copy(&self, array: Value) -> bool {
        self.is_memory(array) && !self.shared.contains(&array) && !self.facts.polls
    }

    /// A loop around one other loop, with the first load of each row made a row ahead.
    pub(super) fn with_head_start(&mut self, mut outer: Operation) -> Option<Block> {
        self.builder.span = outer.span.clone();
        let (load, array, subscripts) = self.first_load(&outer)?;
        let (counter, ranges) = (outer.as_loop().map(|own| (own.counter, own.step)), &self.facts.ranges);
        Some(self.builder.nested(|builder| {
            let copy = declare_copy(builder, array);
            let fetch = |builder: &mut Builder, row: Option<Value>| {
                let renamed = Substitution::from_iter(counter.map(|(counter, _)| counter).zip(row));
                let element = (array, subscripts.push_copy(builder, renamed));
                load_copy(builder, &element, copy, ranges);
                element
            };
            let first = outer.as_loop().map(|own| builder.extreme(Binary::Maximum, &own.lower));
            fetch(builder, first);
            let body = outer.blocks_mut().last().expect("a loop has a body");
            let inner =
                body.iter().position(|each| !is_straight(slice::from_ref(each))).expect("it was found");
            let mut rest = body.split_off(inner);
            let own = body.iter_mut().find(|each| each.results.contains(&load)).expect("it was found");
            own.kind = Kind::Load { array: copy, indices: Vec::new() };
            body.extend(builder.nested(|builder| {
                let next = counter.map(|(counter, step)| builder.apply(Affine::from(counter) + step));
                let element = fetch(builder, next);
                walk_blocks_mut(&mut rest, &mut |block| use_copy(builder, block, &element, copy));
            }));
            let name = builder.values.name(array);
            add_remedy(
                &mut rest[0],
                format!("what the next row reads first of `{name}` is loaded a row ahead"),
            );
            body.append(&mut rest);
            builder.push(outer);
        }))
    }

    /// Its result and its array, if its subscripts are known before the row ahead runs its inner loop.
    fn first_load(&self, outer: &Operation) -> Option<(Value, Value, Subscripts)> {
        let (statements, values) =
            (Block::from_iter(outer.blocks().flatten().cloned()), &self.builder.values);
        let first_in_body = statements.len() - outer.blocks().last()?.len();
        let inner = statements.iter().position(|each| !is_straight(slice::from_ref(each)))?;
        let is_load =
            |each: &Operation| matches!(each.kind, Kind::Load { array, .. } if self.is_memory(array));
        let position = statements[..inner].iter().position(is_load).filter(|own| *own >= first_in_body)?;
        let Kind::Load { array, indices } = &statements[position].kind else { unreachable!("a load") };
        let (before, rest, local) =
            (&statements[..position], &statements[inner..], defined_values(&statements));
        let subscripts = Subscripts::found_in(before, indices.clone());
        let is_known = |each: &Operation| match each.kind {
            Kind::Load { array, ref indices } => {
                indices.is_empty()
                    && !local.contains(&array)
                    && !stores_to(before, array)
                    && !stores_to(rest, array)
            }
            _ => each.is_pure() && may_divide_by_zero(each, values).is_none(),
        };
        let is_plain = is_straight(&rest[1..])
            && !contains(rest, |each| matches!(each.kind, Kind::Call { .. }))
            && !has_jump(&statements, |jump| matches!(jump.kind, Kind::Continue));
        let is_current = self.can_copy(*array) && !local.contains(array) && !stores_to(before, *array);
        (is_plain && is_current && subscripts.code.iter().all(is_known))
            .then(|| (statements[position].result(), *array, subscripts))
    }
}

fn all(builder: &mut Builder, flags: Vec<Value>) -> Value {
    let always = builder.constant(Scalar::BOOL, 1);
    flags.into_iter().fold(always, |all, flag| builder.binary(Binary::And, all, flag))
}

fn declare_copy(builder: &mut Builder, array: Value) -> Value {
    let name = format!("{}_copy", builder.values.name(array));
    builder.variable(builder.scalar(array), Some(&name))
}

/// An element that is never read may be out of range. Without their signs, subscripts take one comparison each.
fn load_copy(builder: &mut Builder, (array, indices): &Element, copy: Value, ranges: &Ranges) {
    let (mut unsigned, mut limits) = (Vec::new(), Vec::new());
    for (axis, index) in indices.iter().enumerate() {
        let extent = builder.extent(*array, axis);
        let most = extent.as_constant().unwrap_or(u32::MAX.into());
        let width =
            Interval::new(0, ranges.of_index(index).high.clamp(1.into(), most.into())).scalar().width();
        let whole = builder.apply(index.clone());
        let low_bits = builder.cast(whole, Scalar::unsigned(width));
        unsigned.push(builder.index(low_bits));
        limits.push(builder.compare_affine(Predicate::Less, unsigned[axis].clone(), extent));
    }
    let exists = all(builder, limits);
    builder.if_then(exists, |builder| {
        let element = builder.load(*array, unsigned);
        write(builder, copy, element);
    });
}

fn use_copy(builder: &mut Builder, block: &mut Block, (own, place): &Element, copy: Value) {
    for mut operation in mem::take(block) {
        match &operation.kind {
            Kind::Load { array, indices } if array == own && indices == place => {
                operation.kind = Kind::Load { array: copy, indices: Vec::new() }
            }
            Kind::Store { value, array, indices } if array == own && !are_apart(indices, place) => {
                block.extend(builder.nested(|builder| {
                    let pairs = indices.iter().cloned().zip(place.iter().cloned());
                    let matches =
                        pairs.map(|(left, right)| builder.compare_affine(Predicate::Equal, left, right));
                    let matches = matches.collect();
                    let is_same = all(builder, matches);
                    builder.if_then(is_same, |builder| write(builder, copy, *value));
                }));
            }
            _ => {}
        }
        block.push(operation);
    }
}
