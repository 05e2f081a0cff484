//! Locals start at zero. This clears `zeroed` where every element is written before it is read.
//!
//! ```text
//! B: int32[8] = 0                   =>    B: int32[8]    # not filled
//! for i in range(8): B[i] = A[i]          for i in range(8): B[i] = A[i]
//! ```

use alluvion_ir::analysis::jumps_out;
use alluvion_ir::{
    Affine, ArrayType, Atom, Function, Kind, Loop, Module, Operation, Value, Values, walk, walk_blocks_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::loops::{contains, perfect_nest, uses_any};

/// For each function, the positions of the parameters that it overwrites before it reads them.
type Overwritten = FxHashMap<String, FxHashSet<usize>>;

pub fn drop_needless_fills(module: &mut Module) {
    drop_fills(module);
}

/// The positions of the arrays that the top function overwrites before it reads them.
pub fn overwritten_parameters(module: &Module) -> FxHashSet<usize> {
    drop_fills(&mut module.clone()).remove(&module.top().name).unwrap_or_default()
}

fn drop_fills(module: &mut Module) -> Overwritten {
    let mut overwritten = Overwritten::default();
    for name in module.bottom_up() {
        let function = &mut module.functions[&name];
        let values = &function.values;
        walk_blocks_mut(&mut function.body, &mut |block| {
            if !block.iter().any(|operation| matches!(operation.kind, Kind::Allocate { zeroed: true })) {
                return;
            }
            let first_users = first_users(block);
            for position in 0..block.len() {
                if matches!(block[position].kind, Kind::Allocate { zeroed: true }) {
                    let array = block[position].result();
                    let search =
                        Search { array, shape: &values.array(array).shape, overwritten: &overwritten };
                    let zeroed = first_users
                        .get(&array)
                        .is_some_and(|user| !search.overwrites(&block[*user], &mut Vec::new()));
                    block[position].kind = Kind::Allocate { zeroed };
                }
            }
        });
        let first_users = first_users(&function.body);
        let is_overwritten = |array: Value| {
            values.is_array(array)
                && first_users.get(&array).is_some_and(|user| {
                    let search =
                        Search { array, shape: &values.array(array).shape, overwritten: &overwritten };
                    !jumps_out(&function.body[..*user])
                        && search.overwrites(&function.body[*user], &mut Vec::new())
                })
        };
        let positions = (0..function.parameters.len())
            .filter(|position| is_overwritten(function.parameters[*position]))
            .collect();
        overwritten.insert(name, positions);
    }
    overwritten
}

/// Whether a block without calls writes every element of an array before it reads that element.
pub fn is_overwritten(block: &[Operation], array: Value, shape: &[usize]) -> bool {
    !contains(block, |operation| matches!(operation.kind, Kind::Call { .. }))
        && Search { array, shape, overwritten: &Overwritten::default() }
            .block_overwrites(block, &mut Vec::new())
}

/// Visits the operations, at any depth, that touch the elements of some array.
fn for_each_use(operation: &Operation, visit: &mut impl FnMut(Value, &Operation)) {
    walk(std::slice::from_ref(operation), &mut |inner| {
        for_each_own_use(inner, &mut |operand| visit(operand, inner))
    });
}

fn for_each_own_use(operation: &Operation, visit: &mut impl FnMut(Value)) {
    if !matches!(operation.kind, Kind::Directive { .. } | Kind::Length(_)) {
        operation.for_each_input(&mut |operand| visit(*operand), &mut |_| {});
    }
}

fn first_users(block: &[Operation]) -> FxHashMap<Value, usize> {
    let mut users = FxHashMap::default();
    for (position, operation) in block.iter().enumerate() {
        for_each_use(operation, &mut |operand, _| _ = users.entry(operand).or_insert(position));
    }
    users
}

struct Search<'function> {
    array: Value,
    shape: &'function [usize],
    overwritten: &'function Overwritten,
}

impl Search<'_> {
    /// It stops at the first use, so asking at each arm of an `elif` chain does not walk the rest.
    fn uses(&self, operation: &Operation) -> bool {
        let mut found = false;
        for_each_own_use(operation, &mut |operand| found |= operand == self.array);
        found || operation.blocks().flatten().any(|inner| self.uses(inner))
    }

    /// Whether the operation, run once for each iteration of `loops`, writes every element and
    /// reads none before it is written.
    fn overwrites<'block>(&self, operation: &'block Operation, loops: &mut Vec<&'block Loop>) -> bool {
        match &operation.kind {
            Kind::Store { indices, .. } => self.covers(indices, loops),
            Kind::Call { callee, arguments } => arguments.iter().enumerate().all(|(position, argument)| {
                *argument != self.array || self.overwritten[callee].contains(&position)
            }),
            Kind::If { .. } if loops.is_empty() => {
                !jumps_out(std::slice::from_ref(operation)) && self.every_branch_overwrites(operation)
            }
            Kind::If { .. } => {
                self.stored_on_both_paths(operation).is_some_and(|indices| self.covers(indices, loops))
            }
            Kind::For(counted) if counted.trip_count().is_some_and(|count| count > 0) => {
                loops.push(counted);
                let all = self.block_overwrites(&counted.body, loops);
                loops.pop();
                all
            }
            _ => false,
        }
    }

    /// For an `If` outside loops, which nothing jumps out of.
    fn every_branch_overwrites(&self, operation: &Operation) -> bool {
        operation.blocks().all(|branch| {
            branch.iter().find(|inner| self.uses(inner)).is_some_and(|first| match first.kind {
                Kind::If { .. } => self.every_branch_overwrites(first),
                _ => self.overwrites(first, &mut Vec::new()),
            })
        })
    }

    fn block_overwrites<'block>(&self, block: &'block [Operation], loops: &mut Vec<&'block Loop>) -> bool {
        let Some(first) = block.iter().position(|operation| self.uses(operation)) else { return false };
        // Inside loops, later uses must keep to what this iteration has written: the same leading
        // subscripts, for those that the enclosing counters choose.
        let written = self.first_subscripts(&block[first]);
        let chosen = |index: &Affine| loops.iter().any(|counted| index.uses(counted.counter));
        let is_settled =
            |index: &Affine| !uses_any(index, |value| loops.iter().all(|counted| counted.counter != value));
        let mut keeps_within = true;
        for later in &block[first + 1..] {
            for_each_use(later, &mut |operand, user| {
                keeps_within &= operand != self.array
                    || loops.is_empty()
                    || match (&user.kind, &written) {
                        (Kind::Store { .. }, _) => true,
                        (Kind::Load { indices, .. }, Some(written)) => written
                            .iter()
                            .zip(indices)
                            .all(|(own, other)| !chosen(own) || is_settled(own) && own == other),
                        _ => false,
                    };
            });
        }
        keeps_within && !jumps_out(block) && self.overwrites(&block[first], loops)
    }

    fn first_subscripts(&self, operation: &Operation) -> Option<Vec<Affine>> {
        let mut first = None;
        for_each_use(operation, &mut |operand, user| {
            if let (Kind::Store { indices, .. }, true) = (&user.kind, operand == self.array) {
                first.get_or_insert_with(|| indices.clone());
            }
        });
        first
    }

    /// The subscripts of a store that happens on every path, where that is the only use on each.
    fn stored_on_both_paths<'block>(&self, operation: &'block Operation) -> Option<&'block Vec<Affine>> {
        match &operation.kind {
            Kind::Store { indices, .. } => Some(indices),
            Kind::If { then, otherwise, .. } => {
                let [then, otherwise] = [then, otherwise].map(|branch| {
                    let mut users = branch.iter().filter(|inner| self.uses(inner));
                    users
                        .next()
                        .filter(|_| users.next().is_none())
                        .and_then(|only| self.stored_on_both_paths(only))
                });
                then.filter(|_| then == otherwise)
            }
            _ => None,
        }
    }

    /// Whether the subscripts take every position: each is a mixed-radix number whose digits are
    /// counters that no other subscript uses.
    fn covers(&self, indices: &[Affine], loops: &[&Loop]) -> bool {
        let mut taken = FxHashSet::default();
        indices.iter().zip(self.shape).all(|(index, extent)| {
            let (mut digits, mut least) = (Vec::new(), i128::from(index.constant));
            for (atom, coefficient) in index.terms() {
                let counted = loops
                    .iter()
                    .find(|counted| *atom == Atom::Value(counted.counter) && taken.insert(counted.counter));
                let Some((counted, (lower, _), count)) = counted
                    .and_then(|counted| Some((counted, counted.constant_bounds()?, counted.trip_count()?)))
                else {
                    return false;
                };
                let stride = i128::from(*coefficient) * i128::from(counted.step);
                least += i128::from(*coefficient) * i128::from(lower)
                    + stride.saturating_mul(i128::from(count) - 1).min(0);
                digits.push((stride.abs(), i128::from(count)));
            }
            digits.sort_unstable();
            let size = digits.into_iter().try_fold(1, |size: i128, (stride, count)| {
                (stride == size || count == 1).then(|| size.saturating_mul(count))
            });
            least == 0 && size == Some(*extent as i128)
        })
    }
}

/// Where the first nest to use a zeroed array updates each element in one trip, zeroes it in that trip.
pub fn sink_fills(function: &mut Function, is_wanted: impl Fn(Value, &ArrayType) -> bool) {
    let values = &mut function.values;
    walk_blocks_mut(&mut function.body, &mut |block| {
        if !block.iter().any(|operation| matches!(operation.kind, Kind::Allocate { zeroed: true })) {
            return;
        }
        let first_users = first_users(block);
        for position in 0..block.len() {
            let Kind::Allocate { zeroed: true } = block[position].kind else { continue };
            let array = block[position].result();
            if let Some(&user) = first_users.get(&array).filter(|_| is_wanted(array, values.array(array)))
                && let Some(nest) = zeroing_as_it_goes(&block[user], array, values)
            {
                (block[position].kind, block[user]) = (Kind::Allocate { zeroed: false }, nest);
            }
        }
    });
}

fn zeroing_as_it_goes(nest: &Operation, array: Value, values: &mut Values) -> Option<Operation> {
    let loops = perfect_nest(nest)?;
    let (array_type, body) = (values.array(array).clone(), &loops[loops.len() - 1].body);
    let search = Search { array, shape: &array_type.shape, overwritten: &Overwritten::default() };
    let element = search.first_subscripts(nest)?;
    let mut is_plain = !jumps_out(body);
    walk(body, &mut |inner| {
        is_plain &= match &inner.kind {
            Kind::Load { indices, .. } | Kind::Store { indices, .. } => {
                !search.uses(inner) || *indices == element
            }
            Kind::If { .. } => true,
            Kind::For(_) | Kind::While { .. } | Kind::Return(_) => false,
            _ => !search.uses(inner),
        }
    });
    let trips = loops.iter().try_fold(1u64, |trips, counted| trips.checked_mul(counted.trip_count()?))?;
    if !is_plain || trips != array_type.count() as u64 || !search.covers(&element, &loops) {
        return None;
    }
    let (mut zeroing, zero) = (nest.clone(), values.add(array_type.element));
    let innermost =
        (1..loops.len()).try_fold(zeroing.as_loop_mut()?, |outer, _| outer.body[0].as_loop_mut())?;
    let store = Kind::Store { value: zero, array, indices: element };
    let head = [
        Operation::new(Kind::Constant(0.into()), &[zero], &nest.span),
        Operation::new(store, &[], &nest.span),
    ];
    innermost.body.splice(0..0, head);
    Some(zeroing)
}

/// Gives a loop to each local array that needs its zeros and that `needs_loop` accepts.
pub fn write_out_fills(function: &mut Function, needs_loop: impl Fn(Value, &ArrayType) -> bool) {
    function.rewrite(|builder, mut operation| match operation.kind {
        Kind::Allocate { zeroed: true }
            if needs_loop(operation.result(), builder.values.array(operation.result())) =>
        {
            let array = operation.result();
            operation.kind = Kind::Allocate { zeroed: false };
            builder.push(operation);
            let zero = builder.constant(builder.scalar(array), 0);
            builder.fill(array, zero);
        }
        _ => builder.push(operation),
    });
}
