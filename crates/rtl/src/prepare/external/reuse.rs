//! Changes a kernel's loops so that they go to memory less often, or for more at a time.

use std::{mem, slice};

use alluvion_ir::analysis::{Context, Effects, Guards, Ranges, accesses, defined_values, jumps_out};
use alluvion_ir::storage::{Partition, Split};
use alluvion_ir::{
    Affine, Binary, Block, Builder, DirectiveKind, Function, Key, Kind, Loop, Operation, Predicate, Unroll,
    Value, contains, walk, walk_mut,
};
use alluvion_transform::loops::{Promotion, Solver, element_of, has_loops};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::network::Externals;
use crate::prepared::is_fence;

/// Unrolls each loop that only copies between memory and banks, so that a trip moves as much as both allow.
pub fn widen_transfers(function: &mut Function, externals: &Externals, word_bytes: usize) {
    let (values, mut banks) = (&function.values, FxHashMap::<(Value, usize), usize>::default());
    walk(&function.body, &mut |operation| {
        let Kind::Directive { kind: DirectiveKind::Partition, array } = operation.kind else { return };
        let Some(partition) = Partition::of(&operation.attributes) else { return };
        for (axis, extent) in
            values.array(array).shape.iter().enumerate().filter(|(axis, _)| partition.covers(*axis))
        {
            match partition.split(*extent) {
                Split::Cyclic(count) => banks.insert((array, axis), count),
                Split::Block(1) => banks.insert((array, axis), *extent),
                _ => None,
            };
        }
    });
    let width = |counted: &Loop| {
        let (mut width, mut counts) = (0, [0; 2]);
        walk(&counted.body, &mut |inner| {
            let Some((array, indices)) = element_of(inner) else {
                let is_work = !inner.is_pure() && !matches!(inner.kind, Kind::If { .. })
                    || matches!(inner.kind, Kind::Binary(..) | Kind::Math(..) | Kind::FusedMultiplyAdd(..))
                        && values.scalar(inner.result()).width() > 1;
                return width = if is_work { 1 } else { width };
            };
            counts[usize::from(externals.contains_key(&array))] += 1;
            for (axis, index) in indices.iter().enumerate().filter(|(_, index)| index.uses(counted.counter)) {
                let lanes = match index.coefficient(counted.counter) {
                    Some(1) if !externals.contains_key(&array) => {
                        banks.get(&(array, axis)).copied().unwrap_or(1)
                    }
                    Some(1) if axis + 1 == indices.len() => {
                        (word_bytes / values.scalar(array).storage_bytes()).max(1)
                    }
                    _ => 1,
                };
                width = num_integer::gcd(width, lanes);
            }
        });
        if counts == [1, 1] && counted.step == 1 { width } else { 1 }
    };
    let mut widths = FxHashMap::default();
    walk(&function.body, &mut |operation| {
        widths.extend(
            operation
                .as_loop()
                .filter(|counted| !has_loops(&counted.body))
                .map(|counted| (counted.counter, width(counted))),
        )
    });
    walk_mut(&mut function.body, &mut |operation| {
        let width =
            operation.as_loop().and_then(|counted| widths.get(&counted.counter)).copied().unwrap_or(1);
        if width > 1 && !operation.attributes.has(Key::UNROLL) {
            operation.attributes.set(Key::UNROLL, Unroll::By(width as i64));
        }
    });
}

/// Keeps in a variable each element that every trip of a loop updates, from the innermost loop outwards.
pub fn promote_updates(function: &mut Function, externals: &Externals) {
    let (guards, ranges) = (Guards::new(function), Ranges::new(function));
    let mut promoter = Promoter { externals, guards, ranges, context: Context::default() };
    function.rebuild(|builder, body| promoter.block(builder, body));
}

struct Promoter<'pass> {
    externals: &'pass Externals,
    guards: Guards,
    ranges: Ranges,
    context: Context,
}

impl Promoter<'_> {
    /// Removes the block's last use of the array if that stores the element, and gives what it stored.
    fn take_last_store(&self, block: &mut Block, promotion: &Promotion) -> Option<Value> {
        let is_apart = |each: &Operation| {
            each.is_pure()
                || matches!(each.kind, Kind::Allocate { .. })
                || element_of(each).is_some_and(|(array, _)| array != promotion.array)
        };
        let position = block.iter().rposition(|each| !is_apart(each))?;
        let Kind::Store { value, indices, .. } = &block[position].kind else { return None };
        let value = indices
            .iter()
            .map(|index| self.guards.expand(index))
            .eq(promotion.indices.iter().cloned())
            .then_some(*value)?;
        block.remove(position);
        Some(value)
    }

    fn block(&mut self, builder: &mut Builder, block: Block) {
        for mut operation in block {
            self.context.define(&operation, &builder.values);
            for which in 0..operation.blocks().count() {
                let mark = self.context.enter(&operation, which, &self.guards);
                let inner = operation.blocks_mut().nth(which).expect("it was counted");
                *inner = builder.nested(|builder| self.block(builder, mem::take(inner)));
                self.context.leave(mark);
            }
            let (mut before, mut after) = (Block::new(), Block::new());
            for promotion in self.promotions(builder, &operation) {
                let variable =
                    promotion.apply(builder, &self.guards, &mut operation, [&mut before, &mut after]);
                builder.values[variable].name = builder.values[promotion.array].name.clone();
                if operation.as_loop().and_then(Loop::trip_count).is_some_and(|trips| trips > 0)
                    && promotion.is_written
                    && let Some(value) = self.take_last_store(&mut builder.block, &promotion)
                {
                    // The variable starts from that value, and the element is neither stored nor fetched for it.
                    let fetch = before.split_off(before.len() - 2);
                    before.push(Operation::new(
                        Kind::Store { value, array: variable, indices: Vec::new() },
                        &[],
                        &fetch[0].span,
                    ));
                }
            }
            // A loop with no trips must not touch the element, which may not exist.
            let uncertain =
                operation.as_loop().filter(|counted| !after.is_empty() && counted.trip_count().is_none());
            if let Some(counted) = uncertain {
                builder
                    .block
                    .extend(before.extract_if(.., |each| matches!(each.kind, Kind::Allocate { .. })));
                let [first, end] = [(Binary::Maximum, &counted.lower), (Binary::Minimum, &counted.upper)]
                    .map(|(operator, bounds)| builder.extreme(operator, bounds));
                let condition = builder.compare(Predicate::Less, first, end);
                for part in [&mut before, &mut after] {
                    let then = mem::take(part);
                    part.push(Operation::new(
                        Kind::If { condition, then, otherwise: Vec::new() },
                        &[],
                        &operation.span,
                    ));
                }
            }
            builder.block.extend(before.into_iter().chain([operation]).chain(after));
        }
    }

    fn promotions(&self, builder: &Builder, operation: &Operation) -> Vec<Promotion> {
        let statement = slice::from_ref(operation);
        let Some(counted) = operation.as_loop().filter(|counted| counted.trip_count() != Some(0)) else {
            return Vec::new();
        };
        let always = counted.body.iter().take_while(|each| !jumps_out(slice::from_ref(each)));
        let stores = always.filter(|each| matches!(each.kind, Kind::Store { .. })).filter_map(element_of);
        let expanded =
            |indices: &[Affine]| Vec::from_iter(indices.iter().map(|index| self.guards.expand(index)));
        let mut elements: IndexSet<_> = stores
            .filter(|(array, _)| self.externals.contains_key(array))
            .map(|(array, indices)| (array, expanded(indices)))
            .filter(|(_, indices)| !indices.iter().any(|index| index.uses(counted.counter)))
            .collect();
        if elements.is_empty()
            || contains(statement, |inner| is_fence(inner) || matches!(inner.kind, Kind::Call { .. }))
        {
            return Vec::new();
        }
        let inner = defined_values(statement);
        elements.retain(|(_, indices)| {
            !indices.iter().any(|index| index.uses_any(|value| inner.contains(&value)))
        });
        let all = accesses(statement, &self.context, &builder.values, &Effects::default(), &self.guards);
        let promotions = elements.into_iter().map(|(array, indices)| Promotion::new(array, indices, &all));
        promotions
            .filter(|promotion| promotion.is_legal(&all, &self.context, Solver::new(&self.ranges)))
            .collect()
    }
}
