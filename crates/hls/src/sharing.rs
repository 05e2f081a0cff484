//! Gives kernels that came out alike one function again, so that a vendor synthesises it once.
//!
//! ```text
//! stage_1(a, b); stage_2(b, c)    =>    stage_1(a, b); stage_1(b, c)
//! ```

use std::mem;

use alluvion_dataflow::{is_region, launches};
use alluvion_ir::{Affine, BigInt, Function, Kind, Module, Scalar, Value, walk_mut};
use alluvion_transform::instances::{Family, Lifted, SourceLines, fingerprint, merge_families};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use crate::canonical::COPIES_ARRAYS;

/// Visits the subscripts of a function's own parameters.
fn for_each_subscript(function: &mut Function, mut visit: impl FnMut(&mut Affine)) {
    walk_mut(&mut function.body, &mut |operation| match &mut operation.kind {
        Kind::Load { array, indices } | Kind::Store { array, indices, .. }
            if function.parameters.contains(array) =>
        {
            indices.iter_mut().for_each(&mut visit)
        }
        _ => {}
    });
}

/// With `pass_offsets`, kernels that differ only in where they start in their arrays share too, and
/// are told where. That suits memory behind a bus; in a partitioned array it would hide the bank.
pub fn share_processes(module: &mut Module, pass_offsets: bool) {
    let regions = module.functions.values().filter(|function| is_region(function));
    let kernels = regions.flat_map(launches).filter(|(call, ..)| !call.attributes.has(COPIES_ARRAYS));
    let mut processes: FxHashSet<_> = kernels.map(|(_, callee, _)| callee.to_owned()).collect();
    for function in module.functions.values().filter(|function| !is_region(function)) {
        for callee in function.callees() {
            processes.remove(callee);
        }
    }
    let describe = |function: &Function| {
        if !processes.contains(&function.name) || is_region(function) {
            return None;
        }
        let (mut copy, mut offsets) = (function.renumbered(), Vec::new());
        if pass_offsets {
            for_each_subscript(&mut copy, |index| offsets.push(mem::take(&mut index.constant).into()));
        }
        Some((format!("{:?}{}", copy.attributes, fingerprint(&copy, SourceLines::Ignored)), offsets))
    };
    let lift = |function: &mut Function, family: &Family| {
        if pass_offsets { lift_offsets(function, family) } else { Lifted::new() }
    };
    merge_families(module, 2, describe, lift);
}

fn lift_offsets(function: &mut Function, family: &Family) -> Lifted {
    // Subscripts whose offsets agree in every kernel share one parameter.
    let mut columns = IndexMap::<Vec<BigInt>, Value>::new();
    let (mut values, mut position) = (mem::take(&mut function.values), 0);
    for_each_subscript(function, |index| {
        let column = family.column(position);
        position += 1;
        if column.iter().any(|offset| *offset != column[0]) {
            let offset = *columns.entry(column).or_insert_with(|| values.add_named(Scalar::Index, "offset"));
            index.constant = 0;
            *index = index.clone() + Affine::from(offset);
        }
    });
    function.values = values;
    function.parameters.extend(columns.values());
    columns.into_keys().map(|column| (column, Scalar::Index)).collect()
}
