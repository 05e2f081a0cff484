//! Keeps a copy of an array on the chip where it is small, and where that saves time.
//!
//! ```text
//! def top(A): f(A)     ->     def top(A): B = A.copy(); f(B); A[:] = B
//! ```

use std::collections::BTreeMap;

use alluvion_dataflow::is_region;
use alluvion_ir::analysis::Usage;
use alluvion_ir::{Kind, Module, Span, Value, find};
use alluvion_transform::loops::substitute_all;

use super::groups::Group;
use super::network::Externals;
use super::plan::KernelPlan;
use super::regions::Holders;
use crate::bus::{Bus, ExternalArray};

/// A copy pays if each element is used more often than this.
const REUSE: f64 = 2.0;
/// About what these cost, in cycles: the start of a scope, an access through a cache, and a store on its own.
const SCOPE_CYCLES: f64 = 150.0;
const CACHED_CYCLES: f64 = 8.0;
const SCATTERED_CYCLES: f64 = 4.0;
/// With more groups in one loop, an array is better off in banks.
const MAX_GROUPS: usize = 4;

/// What leaving an array in memory would take, over all kernels.
#[derive(Clone, Default)]
pub struct Traffic {
    /// Elements, or words where each access takes one of its own.
    moved: f64,
    waits: f64,
    most_groups: usize,
    /// The arrays whose addresses it decides.
    pub steers: Vec<usize>,
    pub span: Span,
}

fn executions(plan: &KernelPlan, node: usize, group: &Group, elements: f64) -> f64 {
    let tree = plan.tree();
    let trips = |outer: usize| match tree.counted(outer) {
        // A loop that walks through the array cannot be longer than that.
        Some(counted) if group.start.uses(counted.counter) => tree.trips(outer).min(elements),
        _ => tree.trips(outer),
    };
    tree.loops_around(node).into_iter().map(trips).product()
}

impl Traffic {
    pub fn add(traffic: &mut [Self], plan: &KernelPlan, externals: &Externals, bus: &Bus) {
        let (tree, mut crowds) = (plan.tree(), BTreeMap::<_, usize>::new());
        for (number, group) in plan.groups().iter().enumerate() {
            let array = externals[&group.array];
            let elements = bus.arrays[array].most_bytes() as f64 / group.slot as f64;
            let (own, times) = (&mut traffic[array], executions(plan, group.leader(), group, elements));
            let around = tree.loops_around(group.leader()).pop();
            let crowd = *crowds.entry((array, around)).and_modify(|count| *count += 1).or_insert(1);
            own.most_groups = own.most_groups.max(crowd);
            if own.span.source().is_none() {
                own.span = tree.operation(group.leader()).span.first_line();
            }
            let fetch = plan.scopes.fetches.get(&number);
            let each = match fetch.and_then(|fetch| fetch.run.as_ref()) {
                Some(run) => group.bytes.min(run.most_step.max(group.slot)),
                None => group.bytes,
            };
            // A load that stays where it is in the innermost loop is held.
            let held = around
                .filter(|_| !group.writes && plan.stride(group) == Some(0))
                .map_or(1.0, |outer| tree.trips(outer));
            own.moved += times / held.max(1.0) * each as f64 / group.slot as f64
                * if group.writes { 0.5 } else { 1.0 };
            own.waits += match fetch {
                _ if plan.is_cached(group) => CACHED_CYCLES * times * group.members.len() as f64,
                Some(fetch) if fetch.is_checked => SCATTERED_CYCLES * times,
                Some(fetch) => SCOPE_CYCLES * executions(plan, fetch.scope, group, elements),
                None if plan.is_in_order(group) => 0.0,
                None => SCATTERED_CYCLES * times,
            };
            for other in fetch.into_iter().flat_map(|fetch| &fetch.support) {
                traffic[externals[&plan.groups()[*other].array]].steers.push(array);
            }
        }
    }

    /// Why a copy would be better, if it would.
    pub fn reason_to_copy(&self, elements: usize, is_written: bool) -> Option<&'static str> {
        let copying = SCOPE_CYCLES + elements as f64 * if is_written { 2.0 } else { 1.0 };
        if self.moved > REUSE * elements as f64 {
            Some("it is small and its elements are used many times")
        } else if self.most_groups > MAX_GROUPS {
            Some("it is small and one trip uses it in many places")
        } else {
            (self.waits > copying).then_some("it is small and its accesses would wait for memory")
        }
    }
}

/// The arrays that are used in a way that only a copy allows, each with the cause and its place.
pub fn needed_copies(module: &Module, holders: &Holders) -> BTreeMap<usize, (&'static str, Span)> {
    let mut needed = BTreeMap::new();
    for (name, externals) in holders {
        let function = &module.functions[name];
        // The timed simulator runs an inner region alone, so it must have the ports to itself.
        let has_neighbours = is_region(function) || *name != module.top().name;
        for (value, array) in externals {
            let cause = |kind: &Kind| match kind {
                Kind::Stream { item, .. } if *item == Some(*value) => Some("it is put into a stream whole"),
                Kind::Call { callee, arguments }
                    if has_neighbours
                        && arguments.contains(value)
                        && is_region(&module.functions[callee]) =>
                {
                    Some("it goes to a region that runs beside other kernels")
                }
                _ => None,
            };
            let user = find(&function.body, |operation| cause(&operation.kind).is_some());
            needed.extend(user.and_then(|user| Some((*array, (cause(&user.kind)?, user.span.first_line())))));
        }
    }
    needed
}

/// The top function, which is no region, works on a copy from now on.
pub fn copy_array(module: &mut Module, array: &ExternalArray, usage: Usage, span: &Span) {
    let top = module.top_mut();
    let parameter: Value = top.parameters[array.position];
    top.rebuild(|builder, mut body| {
        builder.span = span.clone();
        let copy = builder.values.add_like(builder.values[parameter].clone());
        builder.effect(Kind::Allocate { zeroed: false }).results.push(copy);
        if usage.read {
            builder.copy(parameter, copy);
        }
        substitute_all(&mut body, &[(parameter, copy)].into_iter().collect());
        let end = body.pop();
        builder.block.extend(body);
        if usage.written {
            builder.copy(copy, parameter);
        }
        builder.block.extend(end);
    });
}
