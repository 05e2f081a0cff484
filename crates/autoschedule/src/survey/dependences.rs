//! A band's dependences, as direction vectors.

use alluvion_ir::analysis::{Access, Direction, Pair};
use alluvion_ir::{Affine, Value};
use alluvion_transform::loops::{Analysis, are_always_apart, conflicts, subscripts};
use indexmap::IndexMap;

use super::AxisSet;

#[derive(Clone, Copy)]
pub struct Dependence {
    /// The axes along which its later end lies further on, and those along which it lies further back.
    pub forward: AxisSet,
    pub backward: AxisSet,
    /// Whether its ends are updates of one reduction, and whether that is of floats.
    pub commutes: bool,
    pub is_float: bool,
    /// If it closes a recurrence, the stages from the load to the store.
    pub stages: Option<f64>,
    /// Whether that goes through a variable, and not through a memory.
    pub is_variable: bool,
}

/// `stages_between` gives those from a loaded value to a stored one, if it leads there.
pub fn find(
    accesses: &[Access],
    counters: &[Value],
    analysis: &Analysis,
    mut stages_between: impl FnMut(Value, Value) -> Option<f64>,
) -> Vec<Dependence> {
    let mut found = IndexMap::<_, Dependence>::new();
    for conflict @ [first, second] in conflicts(accesses, accesses) {
        let outside = first.context.loops.len() - counters.len();
        let shared = first.private_depth.saturating_sub(outside);
        if shared == counters.len() || are_always_apart(subscripts(first), subscripts(second)) {
            continue;
        }
        let is_fixed = |counter: &Value| {
            let same = subscripts(first).iter().zip(subscripts(second)).filter(|(left, right)| left == right);
            same.map(|(index, _)| index.terms()).any(|terms| terms == Affine::from(*counter).terms())
        };
        let free = Vec::from_iter(
            counters.iter().copied().enumerate().skip(shared).filter(|(_, counter)| !is_fixed(counter)),
        );
        let mut vectors = Vec::new();
        if !free.is_empty() {
            refine(analysis.solver().meeting(conflict, outside), &free, [0, 0], &mut vectors);
        }
        let is_flow = first.writes && !second.writes && !vectors.is_empty();
        let mut path = |load: &Access, store: &Access| stages_between(load.value?, store.value?);
        let stages = if is_flow { path(second, first) } else { None }.map(|own| {
            // The other updates of that element in a trip are on the way round too.
            let same = Vec::from_iter(
                accesses.iter().filter(|each| each.array == first.array && each.indices == first.indices),
            );
            let updates = same.windows(2).filter(|pair| !pair[0].writes && pair[1].writes);
            updates.filter_map(|pair| path(pair[0], pair[1])).sum::<f64>().max(own)
        });
        let (commutes, is_float) =
            (analysis.reductions.commute(first, second), analysis.values.scalar(first.array).is_float());
        let is_variable = subscripts(first).is_empty();
        for [forward, backward] in vectors {
            let new = Dependence { forward, backward, commutes, is_float, stages, is_variable };
            let known = found.entry((forward, backward, commutes, is_float, is_variable)).or_insert(new);
            if stages > known.stages {
                known.stages = stages;
            }
        }
    }
    found.into_values().collect()
}

/// Adds each vector that is possible and leads forward, given the directions so far.
fn refine(
    pair: Pair,
    free: &[(usize, Value)],
    [forward, backward]: [AxisSet; 2],
    found: &mut Vec<[AxisSet; 2]>,
) {
    let Some((&(axis, counter), rest)) = free.split_first() else {
        return found.extend((forward != 0).then_some([forward, backward]));
    };
    let choices = [
        (Direction::Same, [forward, backward]),
        (Direction::Earlier, [forward | 1 << axis, backward]),
        (Direction::Later, [forward, backward | 1 << axis]),
    ];
    for (direction, vector) in choices.into_iter().take(if forward == 0 { 2 } else { 3 }) {
        let mut ordered = pair.clone();
        ordered.order(&counter.into(), direction, &counter.into());
        if ordered.clone().is_possible() {
            refine(ordered, rest, vector, found);
        }
    }
}
