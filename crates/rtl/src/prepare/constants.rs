//! Instances that differ only in some numbers, such as their position, take those as inputs. A large
//! array is then one module. Synthesis flattens it and folds the numbers in again.
//!
//! ```text
//! def pe_0(): put(10); def pe_1(): put(11); ...     ->     def pe(constant): put(constant)
//! ```

use std::mem;

use alluvion_ir::analysis::Interval;
use alluvion_ir::storage::{Placements, Split, placements};
use alluvion_ir::{
    Affine, BigInt, Binary, Block, Builder, Function, Key, Kind, Module, Operation, Scalar, Value, walk,
};
use alluvion_transform::instances::{Family, Lifted, merge_families};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::instances::fingerprint;

/// Up to this many variants keep their own modules, in which constants may shorten the schedule.
const MAX_SEPARATE: usize = 4;

enum Slot<'operation> {
    /// A `Constant`.
    Whole(&'operation mut Operation),
    /// The constant term.
    Term(&'operation mut Affine),
}

/// Visits the numbers that hardware of the same shape can take as inputs.
struct Slots<'visit> {
    placements: Placements,
    /// Counts and divisors, which are mere wiring while they are constant, and what kernels are passed.
    structural: FxHashSet<Value>,
    visit: &'visit mut dyn FnMut(Slot),
}

impl Slots<'_> {
    fn visit(function: &mut Function, visit: &mut dyn FnMut(Slot)) {
        let mut structural = FxHashSet::default();
        walk(&function.body, &mut |operation| match &operation.kind {
            Kind::Binary(binary, _, right)
                if binary.divides() || matches!(binary, Binary::ShiftLeft | Binary::ShiftRight) =>
            {
                structural.insert(*right);
            }
            Kind::Call { arguments, .. } => structural.extend(arguments),
            _ => {}
        });
        Slots { placements: placements(function), structural, visit }.block(&mut function.body, false);
    }

    fn block(&mut self, block: &mut Block, is_unrolled: bool) {
        for operation in block {
            let unrolls = is_unrolled || operation.attributes.has(Key::UNROLL);
            match &mut operation.kind {
                Kind::Constant(_) if !self.structural.contains(&operation.results[0]) => {
                    (self.visit)(Slot::Whole(operation))
                }
                Kind::Apply(expression) => (self.visit)(Slot::Term(expression)),
                Kind::For(counted) if !unrolls && counted.trip_count() != Some(1) => counted
                    .lower
                    .iter_mut()
                    .chain(&mut counted.upper)
                    .for_each(|bound| (self.visit)(Slot::Term(bound))),
                Kind::Load { array, indices } | Kind::Store { array, indices, .. } => {
                    let is_whole = |axis: usize| {
                        self.placements
                            .get(array)
                            .is_none_or(|placement| placement.layout.splits[axis] == Split::Whole)
                    };
                    for (_, index) in indices.iter_mut().enumerate().filter(|(axis, _)| is_whole(*axis)) {
                        (self.visit)(Slot::Term(index));
                    }
                }
                _ => {}
            }
            let is_opened = is_unrolled || operation.attributes.has(Key::PIPELINE);
            for inner in operation.blocks_mut() {
                self.block(inner, is_opened);
            }
        }
    }
}

pub fn share_across_constants(module: &mut Module) {
    let top = module.top().name.clone();
    let describe = |function: &Function| {
        (function.name != top).then(|| {
            let mut shape = function.clone();
            let numbers = extract(&mut shape);
            (fingerprint(&shape), numbers)
        })
    };
    merge_families(module, MAX_SEPARATE + 1, describe, lift);
}

/// Takes a function's numbers out, and leaves zeros.
fn extract(function: &mut Function) -> Vec<BigInt> {
    let mut numbers = Vec::new();
    Slots::visit(function, &mut |slot| match slot {
        Slot::Whole(Operation { kind: Kind::Constant(raw), .. }) => numbers.push(mem::take(raw)),
        Slot::Whole(_) => unreachable!("a constant"),
        Slot::Term(expression) => numbers.push(mem::take(&mut expression.constant).into()),
    });
    numbers
}

/// Gives a family's first function a parameter for each number that differs among its members. For each
/// parameter it gives what the members pass, and the type.
fn lift(function: &mut Function, family: &Family) -> Lifted {
    let mut prologue = Builder::new(mem::take(&mut function.values));
    let (mut inputs, mut positions) =
        (IndexMap::<(Vec<BigInt>, Scalar), (Value, Option<Affine>)>::new(), 0..);
    Slots::visit(function, &mut |slot| {
        let position = positions.next().expect("it never ends");
        let mut column = family.column(position);
        let [Some(least), Some(most)] = [column.iter().min().cloned(), column.iter().max().cloned()] else {
            return;
        };
        let scalar = match &slot {
            _ if least == most => return,
            Slot::Whole(constant) if !prologue.scalar(constant.result()).is_integer() => {
                prologue.scalar(constant.result())
            }
            Slot::Whole(_) => Interval::new(least.clone(), most).scalar(),
            Slot::Term(_) => {
                // Terms that keep their distance, such as a loop's two bounds, then share an input.
                for number in column.iter_mut() {
                    *number -= &least;
                }
                Interval::new(0, most - &least).scalar()
            }
        };
        let (input, index) = inputs
            .entry((column, scalar))
            .or_insert_with(|| (prologue.values.add_named(scalar, "constant"), None));
        match slot {
            Slot::Whole(constant) if scalar.is_integer() => constant.kind = Kind::Cast(*input),
            Slot::Whole(constant) => constant.kind = Kind::Bitcast(*input),
            Slot::Term(expression) => {
                expression.constant = least.try_into().expect("it was a constant term");
                *expression =
                    mem::take(expression) + index.get_or_insert_with(|| prologue.index(*input)).clone();
            }
        }
    });
    function.parameters.extend(inputs.values().map(|(input, _)| *input));
    function.body.splice(0..0, prologue.block);
    function.values = prologue.values;
    inputs.into_keys().collect()
}
