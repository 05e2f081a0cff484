//! Gives kernels that came out alike one function again, so that a vendor synthesises it once.

use std::fmt::Write;

use alluvion_dataflow::{STAGE, is_region, launches};
use alluvion_ir::{Affine, Function, Kind, Module, Operation, Scalar, Value, walk, walk_mut};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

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

/// Equal for two renumbered functions that differ only in their names.
fn form(function: &Function) -> String {
    let types = |values: &[Value]| -> Vec<_> {
        values.iter().map(|value| &function.values[*value].value_type).collect()
    };
    let mut text = format!("{:?}{:?}", types(&function.parameters), function.attributes);
    walk(&function.body, &mut |operation| {
        let lengths: Vec<_> = operation.blocks().map(Vec::len).collect();
        _ = write!(text, "\n{:?}{:?}{lengths:?}", types(&operation.results), operation.attributes);
        _ = match &operation.kind {
            Kind::For(counted) => write!(text, "for{:?}{:?}{}", counted.lower, counted.upper, counted.step),
            Kind::While { condition, .. } => write!(text, "while {condition}"),
            Kind::If { condition, .. } => write!(text, "if {condition}"),
            other => write!(text, "{other:?}"),
        };
    });
    text
}

/// With `pass_offsets`, kernels that differ only in where they start in their arrays share too, and
/// are told where. That suits memory behind a bus; in a partitioned array it would hide the bank.
pub fn share_processes(module: &mut Module, pass_offsets: bool) {
    let regions = module.functions.values().filter(|function| is_region(function));
    let kernels = regions.flat_map(launches).filter(|(call, ..)| !call.attributes.has(STAGE));
    let mut processes: FxHashSet<_> = kernels.map(|(_, callee, _)| callee.to_owned()).collect();
    for function in module.functions.values().filter(|function| !is_region(function)) {
        function.callees().into_iter().for_each(|callee| _ = processes.remove(callee));
    }
    let mut groups = IndexMap::<String, Vec<(String, Vec<i64>)>>::new();
    for function in
        module.functions.values().filter(|each| processes.contains(&each.name) && !is_region(each))
    {
        let (mut copy, mut offsets) = (function.renumbered(), Vec::new());
        if pass_offsets {
            for_each_subscript(&mut copy, |index| offsets.push(std::mem::take(&mut index.constant)));
        }
        groups.entry(form(&copy)).or_default().push((function.name.clone(), offsets));
    }
    let mut shared = FxHashMap::default();
    for group in groups.values().filter(|group| group.len() > 1) {
        let (name, mut position) = (&group[0].0, 0);
        let function = &mut module.functions[name];
        // Subscripts whose offsets agree in every kernel share one parameter.
        let (mut columns, mut values) =
            (IndexMap::<Vec<i64>, Value>::new(), std::mem::take(&mut function.values));
        for_each_subscript(function, |index| {
            let column: Vec<_> =
                group.iter().filter_map(|(_, offsets)| offsets.get(position).copied()).collect();
            position += 1;
            if column.iter().any(|offset| *offset != column[0]) {
                let offset =
                    *columns.entry(column).or_insert_with(|| values.add_named(Scalar::Index, "offset"));
                index.constant = 0;
                *index = index.clone() + Affine::from(offset);
            }
        });
        function.values = values;
        function.parameters.extend(columns.values());
        for (number, (member, _)) in group.iter().enumerate() {
            shared.insert(member, (name, columns.keys().map(|column| column[number]).collect::<Vec<_>>()));
        }
    }
    for region in module.functions.values_mut().filter(|function| is_region(function)) {
        region.rewrite(|builder, mut operation: Operation| {
            if let Kind::Call { callee, arguments } = &mut operation.kind
                && let Some((name, offsets)) = shared.get(callee)
            {
                callee.clone_from(name);
                arguments.extend(offsets.iter().map(|offset| builder.constant(Scalar::Index, *offset)));
            }
            builder.push(operation);
        });
    }
    module.remove_unreachable();
}
