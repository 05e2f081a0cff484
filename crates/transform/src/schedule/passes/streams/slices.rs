//! A call on `A[i, j]` works on a copy of that slice. To stream it, the callee must touch `A` itself.

use std::slice;

use alluvion_ir::analysis::{Context, free_values};
use alluvion_ir::{Affine, Function, Kind, Operation, Value, Values, walk_blocks_mut};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Callees;
use crate::loops::{Analysis, Nest, conflicts, element_mut, find, use_counts};

/// A nest that copies between a whole temporary and a part of a streamed array.
#[derive(Clone)]
struct SliceCopy {
    position: usize,
    temporary: Value,
    whole: Value,
    /// The subscripts in `whole`, in terms of `counters`, which are those in the temporary.
    place: Vec<Affine>,
    counters: Vec<Value>,
    inward: bool,
}

impl SliceCopy {
    fn of(position: usize, statement: &Operation, values: &Values, streamed: &[Value]) -> Option<Self> {
        let (mut block, mut counters, mut shape) = (slice::from_ref(statement), Vec::new(), Vec::new());
        while let [Operation { kind: Kind::For(counted), .. }] = block {
            let (0, size) = counted.constant_bounds().filter(|_| counted.step == 1)? else { return None };
            counters.push(counted.counter);
            shape.push(size as usize);
            block = &counted.body;
        }
        let [load, store] = block else { return None };
        let (Kind::Load { array: source, indices: from }, Kind::Store { value, array: target, indices: to }) =
            (&load.kind, &store.kind)
        else {
            return None;
        };
        let inward = streamed.contains(source);
        let [(whole, place), (temporary, positions)] =
            if inward { [(source, from), (target, to)] } else { [(target, to), (source, from)] };
        let is_copy = *value == load.result()
            && streamed.contains(whole)
            && values[*temporary].name.is_none()
            && values.array(*temporary).shape == shape
            && positions.iter().map(Affine::as_value).eq(counters.iter().copied().map(Some))
            && free_values(slice::from_ref(statement)).len() == 2;
        is_copy.then(|| Self {
            position,
            temporary: *temporary,
            whole: *whole,
            place: place.clone(),
            counters,
            inward,
        })
    }

    fn at(&self, indices: &[Affine]) -> Vec<Affine> {
        let mut index =
            |counter| indices[self.counters.iter().position(|own| *own == counter).unwrap_or(0)].clone();
        self.place.iter().map(|subscript| subscript.map(&mut index)).collect()
    }
}

/// Makes each top-level call on constant slices of the streamed arrays take those arrays instead.
pub fn pass_whole(callees: &mut Callees, function: &mut Function, streamed: &[Value]) {
    let mut copies = FxHashMap::<Value, Vec<SliceCopy>>::default();
    let uses = use_counts(&function.body);
    for (position, statement) in function.body.iter().enumerate() {
        if let Some(copy) = SliceCopy::of(position, statement, &function.values, streamed) {
            copies.entry(copy.temporary).or_default().push(copy);
        }
    }

    let (mut spent, mut gone) = (FxHashSet::default(), FxHashSet::default());
    for position in 0..function.body.len() {
        let Kind::Call { arguments, .. } = &function.body[position].kind else { continue };
        let only_copied =
            |argument: &Value| copies.get(argument).filter(|copies| uses[argument] == copies.len() + 1);
        let slices: Vec<_> = arguments.iter().filter_map(only_copied).collect();
        if slices.is_empty() || !can_share(callees, function, position, &slices) {
            continue;
        }
        let Kind::Call { callee, arguments } = &mut function.body[position].kind else { continue };
        callees.specialise(callee, |_, callee| {
            for copy in slices.iter().map(|copies| &copies[0]) {
                let place =
                    |arguments: &[Value], wanted| arguments.iter().position(|argument| *argument == wanted);
                let own = place(arguments, copy.temporary).expect("the slice is an argument");
                let part = callee.parameters[own];
                let whole = match place(arguments, copy.whole) {
                    Some(known) => {
                        let whole = callee.parameters[known];
                        arguments.remove(own);
                        callee.parameters.remove(own);
                        whole
                    }
                    None => {
                        arguments[own] = copy.whole;
                        callee.parameters[own] = callee.values.add_like(function.values[copy.whole].clone());
                        callee.parameters[own]
                    }
                };
                walk_blocks_mut(&mut callee.body, &mut |block| {
                    block.retain(
                        |operation| !matches!(operation.kind, Kind::Directive { array, .. } if array == part),
                    );
                    for operation in block {
                        if let Some((array, indices)) = element_mut(operation)
                            && *array == part
                        {
                            (*array, *indices) = (whole, copy.at(indices));
                        }
                    }
                });
            }
        });
        spent.extend(slices.iter().flat_map(|copies| copies.iter().map(|copy| copy.position)));
        gone.extend(slices.iter().map(|copies| copies[0].temporary));
    }
    let mut positions = 0..;
    function.body.retain(|statement| {
        !positions.next().is_some_and(|position| spent.contains(&position))
            && !statement.results.iter().any(|result| gone.contains(result))
    });
}

/// Whether the call at `position` gives the same result on the slices themselves as on their copies.
fn can_share(callees: &Callees, function: &Function, position: usize, slices: &[&Vec<SliceCopy>]) -> bool {
    let Kind::Call { callee, arguments } = &function.body[position].kind else { return false };
    let callee = &callees.module.functions[callee];
    let all = || slices.iter().copied().flatten();
    let is_simple = |copies: &&Vec<SliceCopy>| {
        let first = &copies[0];
        let parameter = callee.parameters
            [arguments.iter().position(|argument| *argument == first.temporary).unwrap_or(0)];
        let uses = |wanted: fn(&Kind) -> bool| {
            find(&callee.body, |operation| {
                wanted(&operation.kind) && operation.operands().contains(&parameter)
            })
            .is_some()
        };
        let counters: Vec<_> = first.counters.iter().copied().map(Affine::from).collect();
        !uses(|kind| !matches!(kind, Kind::Load { .. } | Kind::Store { .. } | Kind::Directive { .. }))
            && !arguments.contains(&first.whole)
            && uses(|kind| matches!(kind, Kind::Store { .. })) == copies.iter().any(|copy| !copy.inward)
            && copies.iter().any(|copy| copy.inward)
            && copies.iter().all(|copy| {
                copy.inward == (copy.position < position)
                    && copy.whole == first.whole
                    && copy.at(&counters) == first.place
            })
    };
    let first = all().map(|copy| copy.position).fold(position, usize::min);
    let last = all().map(|copy| copy.position).fold(position, usize::max);
    let is_bystander = |other: usize| {
        let used = free_values(&function.body[other..=other]);
        all().any(|copy| copy.position == other) || !all().any(|copy| used.contains(&copy.whole))
    };
    if !slices.iter().all(is_simple) || !(first..=last).all(is_bystander) {
        return false;
    }
    // A slice that is written must overlap no other.
    let nest = Nest::new(&function.body[first..=last], &function.values);
    let analysis = Analysis::new(callees.module, &nest);
    let accesses_of =
        |copy: &SliceCopy| analysis.accesses(&nest.body[copy.position - first..][..1], &Context::default());
    let touched: Vec<Vec<_>> =
        slices.iter().map(|copies| copies.iter().flat_map(accesses_of).collect()).collect();
    let overlap = |one: usize, other: usize| {
        conflicts(&touched[one], &touched[other]).any(|conflict| analysis.solver().may_meet(conflict, 0))
    };
    (0..touched.len()).all(|one| !(0..one).any(|other| overlap(one, other)))
}
