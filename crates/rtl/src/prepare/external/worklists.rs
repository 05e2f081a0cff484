//! Makes a loop over a worklist run in rounds, each over the entries that were there at its start. Within a round,
//! nothing that the loop adds can change which entries it reads, so they can be fetched ahead.
//!
//! ```text
//! while head < tail:                   while head < tail:
//!     visit(queue[head])        ->         for head in range(head, end := tail):
//!     head += 1                                visit(queue[head])
//!     queue[tail] = v; tail += 1               if tail >= end: queue[tail] = v; tail += 1
//! ```

use std::mem;

use alluvion_ir::{
    Affine, Binary, Builder, Function, Kind, Operation, Predicate, Scalar, Substitution, Value, clone_block,
    walk_blocks_mut, walk_mut,
};
use alluvion_transform::loops::{element_mut, element_of};
use num_traits::ToPrimitive;
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Code;
use super::network::Externals;
use super::tree::Tree;

const LONGEST_ROUND: u32 = 1 << 24;

struct Worklist {
    head: Value,
    tail: Value,
    /// The subscripts that are at or past the tail.
    appended: FxHashSet<Affine>,
    /// Those that lie at a constant distance from the head, with that distance.
    visited: FxHashMap<Affine, i64>,
}

/// A narrower variable could wrap round while its subscript is still in range.
pub fn is_wide_counter(scalar: Scalar) -> bool {
    (32..=64).contains(&scalar.width()) && scalar.is_signed()
}

/// The variable whose contents a value is, and the constant that is added to them.
pub fn origin(tree: &Tree, value: Value) -> Option<(Value, i64)> {
    let constant = |value: Value| tree.ranges.of(value, tree.values).as_point().and_then(ToPrimitive::to_i32);
    let scalar = tree.values.scalar(value);
    let (variable, offset) = match &tree.operation(*tree.definitions.get(&value)?).kind {
        Kind::Load { array, indices } if indices.is_empty() => (*array, 0),
        Kind::Cast(operand) => origin(tree, *operand)?,
        Kind::Apply(expression) => origin_of_index(tree, expression)?,
        &Kind::Binary(operator @ (Binary::Add | Binary::Subtract), left, right) => {
            let is_turned = operator == Binary::Add && constant(left).is_some();
            let (moved, step) = if is_turned { (right, left) } else { (left, right) };
            let ((variable, offset), step) = (origin(tree, moved)?, i64::from(constant(step)?));
            (variable, if operator == Binary::Add { offset + step } else { offset - step })
        }
        _ => return None,
    };
    let own = tree.values.scalar(variable);
    let holds_all = scalar == own
        || scalar.width() > own.width() && scalar.is_signed()
        || scalar == Scalar::Index && own == Scalar::INT64;
    (scalar.is_integer() && holds_all).then_some((variable, offset))
}

fn origin_of_index(tree: &Tree, index: &Affine) -> Option<(Value, i64)> {
    let (variable, offset) = origin(tree, (index.clone() - index.constant).as_value()?)?;
    Some((variable, offset.checked_add(index.constant)?))
}

fn recognise(tree: &Tree, node: usize, externals: &Externals) -> Option<(Value, Worklist)> {
    let Kind::While { test, condition, .. } = &tree.operation(node).kind else { return None };
    let Kind::Compare(Predicate::Less, left, right) = tree.operation(*tree.definitions.get(condition)?).kind
    else {
        return None;
    };
    let ((head, 0), (tail, 0)) = origin(tree, left).zip(origin(tree, right))? else { return None };
    let is_plain = |each: &Operation| {
        each.is_pure() || matches!(&each.kind, Kind::Load { indices, .. } if indices.is_empty())
    };
    let is_local = |value: Value| tree.is_defined_in(value, node);
    let stores = |variable: Value| {
        tree.stores
            .get(&variable)
            .into_iter()
            .flatten()
            .copied()
            .filter(|store| tree.within(node).contains(store))
    };
    // Every load of the two lies in the loop, so it has this trip's value or a later one.
    let step = |store: usize| match tree.operation(store).kind {
        Kind::Store { value, array, .. } => origin(tree, value)
            .filter(|(own, _)| *own == array && is_loaded_in(tree, value, node))
            .map(|(_, step)| step),
        _ => None,
    };
    let appended = |store: usize| {
        let (array, indices) = element_of(tree.operation(store))
            .filter(|_| matches!(tree.operation(store).kind, Kind::Store { .. }))?;
        let index = indices.first().filter(|index| {
            externals.contains_key(&array) && !index.uses_any(|value| !is_loaded_in(tree, value, node))
        })?;
        origin_of_index(tree, index)
            .filter(|(own, offset)| *own == tail && *offset >= 0)
            .map(|_| index.clone())
    };
    let grows = |store: usize| {
        step(store).is_some_and(|step| step > 0)
            && tree.block(tree.nodes[store].place).into_iter().any(|each| appended(each).is_some())
    };
    let advances = matches!(Vec::from_iter(stores(head))[..], [only] if tree.parent(only) == Some(node) && step(only) == Some(1));
    let is_worklist = advances
        && head != tail
        && [left, right].into_iter().all(|end| is_loaded_in(tree, end, node))
        && [head, tail]
            .into_iter()
            .all(|variable| !is_local(variable) && is_wide_counter(tree.values.scalar(variable)))
        && test.iter().all(is_plain)
        && !tree.jumps.contains_key(&node)
        && !tree.within(node).any(|each| matches!(tree.operation(each).kind, Kind::Call { .. }))
        && stores(tail).all(grows);
    let increment = stores(head).next().filter(|_| is_worklist)?;
    let visited = |load: usize| {
        let index = element_of(tree.operation(load))?.1.first()?;
        let (_, offset) = origin_of_index(tree, index).filter(|(own, _)| *own == head)?;
        let is_early =
            |value: Value| source(tree, value).is_some_and(|load| (node..increment).contains(&load));
        index.uses_any(is_early).then(|| (index.clone(), offset))
    };
    let (appended, visited) =
        (tree.within(node).filter_map(appended).collect(), tree.within(node).filter_map(visited).collect());
    Some((*condition, Worklist { head, tail, appended, visited }))
}

/// The load that a value with an [`origin`] comes from.
pub fn source(tree: &Tree, value: Value) -> Option<usize> {
    let node = *tree.definitions.get(&value)?;
    match tree.operation(node).kind {
        Kind::Load { .. } => Some(node),
        _ => source(tree, *tree.operation(node).operands().first()?),
    }
}

fn is_loaded_in(tree: &Tree, value: Value, node: usize) -> bool {
    source(tree, value).is_some_and(|load| tree.within(node).contains(&load))
}

pub fn run_in_rounds(function: &mut Function, externals: &Externals) {
    let tree = Tree::new(function);
    let found: FxHashMap<_, _> =
        (0..tree.nodes.len()).filter_map(|node| recognise(&tree, node, externals)).collect();
    if found.is_empty() {
        return;
    }
    function.rewrite(|builder, mut operation| {
        if let Kind::While { test, condition, body } = &mut operation.kind
            && let Some(worklist) = found.get(condition)
        {
            let mut renamed = Substitution::default();
            let outer_test = clone_block(test, None, &mut builder.values, &mut renamed);
            let trip = [mem::replace(test, outer_test), mem::take(body)].concat();
            *condition = renamed[condition];
            *body = builder.nested(|builder| worklist.round(builder, trip, externals));
        }
        builder.push(operation)
    });
}

impl Worklist {
    fn round(&self, builder: &mut Builder, mut trip: Vec<Operation>, externals: &Externals) {
        let name = builder.values.name(self.head).to_owned();
        let [first, tail] = [self.head, self.tail].map(|variable| {
            let value = builder.read(variable);
            builder.index(value)
        });
        // Any part of the entries makes a round, and a narrow count lets its rows be joined.
        let waiting = builder.low_bits(tail - first.clone(), 64);
        let count = builder.binary_with(Binary::Minimum, waiting, LONGEST_ROUND);
        let count = builder.index(count);
        let end = first.clone() + count.clone();
        // The condition always holds. It shows the dependence analysis that the round never reads the element.
        walk_blocks_mut(&mut trip, &mut |block| {
            *block = builder.nested(|builder| {
                for operation in mem::take(block) {
                    match &operation.kind {
                        Kind::Store { array, indices, .. }
                            if externals.contains_key(array) && self.appended.contains(&indices[0]) =>
                        {
                            let is_past = builder.compare_affine(
                                Predicate::GreaterEqual,
                                indices[0].clone(),
                                end.clone(),
                            );
                            builder.if_then(is_past, |builder| builder.push(operation));
                        }
                        _ => builder.push(operation),
                    }
                }
            })
        });
        builder.for_range(Some(&name), 0.into(), count, |builder, number| {
            let entry = first + Affine::from(number);
            walk_mut(&mut trip, &mut |operation| {
                if let Some(index) = element_mut(operation).and_then(|(_, indices)| indices.first_mut())
                    && let Some(offset) = self.visited.get(index)
                {
                    *index = entry.clone() + *offset;
                }
            });
            let entry = builder.apply(entry);
            builder.write(self.head, entry);
            builder.block.extend(trip);
        });
    }
}
