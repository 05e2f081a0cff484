//! Gives each kernel ports to only the banks that it reaches. Instances that then differ only in
//! where they are wired share one function, and so one module.
//!
//! ```text
//! def pe_0(A): f(A[0:4])           def pe(A, origin): f(A[origin : origin + 4])
//! def pe_1(A): f(A[4:8])     ->    pe(A, 0); pe(A, 4)    # each wired to its own bank
//! ```

use std::mem;

use alluvion_dataflow::redirect_call;
use alluvion_ir::storage::{Placement, Placements, Split};
use alluvion_ir::{
    Affine, Attribute, Builder, Function, Kind, Module, Operation, Scalar, Substitution, Value,
    walk_blocks_mut, walk_mut,
};
use alluvion_transform::instances::{self, SourceLines};
use rustc_hash::FxHashMap;

use super::banks::{ModulePlacements, used_ranges};
use crate::prepared::FIRST_BANKS;

pub fn share_instances(module: &mut Module, placements: &ModulePlacements) {
    let (none, top) = (FxHashMap::default(), module.top().name.clone());
    let (mut shared, mut originals) = (Shared::default(), FxHashMap::<String, Function>::default());
    shared.module.globals = mem::take(&mut module.globals);
    shared.top.clone_from(&top);
    for name in module.bottom_up() {
        let (mut function, own) =
            (mem::take(&mut module.functions[&name]), placements.get(&name).unwrap_or(&none));
        walk_blocks_mut(&mut function.body, &mut |block| {
            for operation in
                mem::take(block).into_iter().filter(|each| !matches!(each.kind, Kind::Directive { .. }))
            {
                let defined = operation.results.iter();
                let directives: Vec<_> =
                    defined.filter_map(|array| Some(own.get(array)?.clone().directive(*array))).collect();
                block.extend([operation].into_iter().chain(directives));
            }
        });
        function.rewrite(|builder, mut operation| {
            if let Kind::Call { callee, .. } = &operation.kind {
                let (original, placements) = (&originals[callee], placements.get(callee).unwrap_or(&none));
                let instance = wire(builder, &mut operation, original.clone(), placements);
                redirect_call(&mut operation, shared.name_for(instance));
            }
            builder.push(operation)
        });
        originals.insert(name, function);
    }
    let (mut function, own) =
        (originals.remove(&top).expect("it was visited"), placements.get(&top).unwrap_or(&none));
    let parameters = function.parameters.iter();
    function
        .body
        .splice(0..0, parameters.filter_map(|array| Some(own.get(array)?.clone().directive(*array))));
    shared.module.functions.insert(top, function);
    *module = shared.module;
}

/// Narrows a callee's arrays to the banks that it reaches, and tells the call where those are.
fn wire(
    builder: &mut Builder,
    call: &mut Operation,
    mut callee: Function,
    placements: &Placements,
) -> Function {
    let Kind::Call { arguments, .. } = &mut call.kind else { unreachable!("a call") };
    merge_repeated_streams(&mut callee, arguments);
    let reaches = if placements.is_empty() { FxHashMap::default() } else { used_ranges(&callee) };
    let mut shifts = FxHashMap::<Value, Vec<Affine>>::default();
    for (position, array) in callee.parameters.clone().into_iter().enumerate() {
        let Some(placement @ Placement { layout, .. }) = placements.get(&array) else { continue };
        let (mut window, mut first) = (placement.clone(), vec![0; layout.shape.len()]);
        let shift = shifts.entry(array).or_insert(vec![Affine::default(); first.len()]);
        for (axis, reach) in reaches.get(&array).into_iter().flatten().enumerate() {
            let Split::Block(size) = layout.splits[axis] else { continue };
            let (start, end) =
                (reach.low / size * size, (reach.high / size * size + size).min(layout.shape[axis]));
            if end - start < layout.shape[axis] {
                let origin = callee.values.add_named(Scalar::Index, "origin");
                callee.parameters.push(origin);
                arguments.push(builder.constant(Scalar::Index, start));
                (first[axis], window.layout.shape[axis], window.origins[axis]) =
                    (start / size, end - start, Some(callee.parameters.len() - 1));
                shift[axis] = Affine::from(origin) - start as i64;
            }
        }
        call.attributes.set(FIRST_BANKS.at(position), Attribute::numbers("banks", first));
        callee.body.insert(0, window.directive(array));
    }
    walk_mut(&mut callee.body, &mut |operation| {
        if let Kind::Load { array, indices } | Kind::Store { array, indices, .. } = &mut operation.kind {
            for (index, shift) in indices.iter_mut().zip(shifts.get(array).into_iter().flatten()) {
                *index = mem::take(index) + shift.clone();
            }
        }
    });
    callee
}

/// A stream has one port for each end, however many parameters name it.
fn merge_repeated_streams(callee: &mut Function, arguments: &mut Vec<Value>) {
    let (mut seen, mut merged) = (FxHashMap::default(), Substitution::default());
    let pairs = mem::take(arguments).into_iter().zip(mem::take(&mut callee.parameters));
    for (argument, parameter) in pairs {
        let first = *seen.entry(argument).or_insert(parameter);
        if first != parameter && callee.values.is_stream(parameter) {
            merged.insert(parameter, first);
        } else {
            arguments.push(argument);
            callee.parameters.push(parameter);
        }
    }
    walk_mut(&mut callee.body, &mut |operation| operation.substitute(&merged));
}

#[derive(Default)]
struct Shared {
    module: Module,
    top: String,
    names: FxHashMap<String, String>,
}

impl Shared {
    fn name_for(&mut self, function: Function) -> String {
        let mut function = function.renumbered();
        let entry = self.names.entry(fingerprint(&function)).or_insert_with(|| {
            function.name = self.module.unused_name(&function.name);
            while function.name == self.top {
                function.name = self.module.unused_name(&format!("{}_1", function.name));
            }
            self.module.functions.entry(function.name.clone()).or_insert(function).name.clone()
        });
        entry.clone()
    }
}

/// Equal for renumbered functions that can be one module. Reports give its lines, so those must match too.
pub fn fingerprint(function: &Function) -> String {
    let code = instances::fingerprint(function, SourceLines::MustMatch);
    format!("{}{code}", alluvion_dataflow::is_region(function))
}
