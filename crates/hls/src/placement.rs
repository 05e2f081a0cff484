//! Which arrays are on an AMD chip, and which in the board's memory.

use std::cmp::Reverse;

use alluvion_ir::analysis::{Access, Context};
use alluvion_ir::{
    Affine, ArrayType, Diagnostic, Function, Key, Kind, Module, Operation, Type, Value, ValueData, contains,
    walk, walk_blocks_mut,
};
use alluvion_transform::loops::Analysis;
use alluvion_transform::schedule;
use alluvion_transform::windows::add_windows;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::amd_parts::{AmdPart, block_ram_bits};
use crate::options::Options;

/// Half a block RAM is the least that an array takes, unless it is small enough for lookup tables.
const HALF_BLOCK_BITS: u64 = 18 << 10;
const LOOKUP_TABLE_BITS: u64 = 1024;

/// Up to this size a copy costs little, whatever the accesses are.
const SMALL_COPY_BITS: u64 = 128 << 13;

fn bits(array: &ArrayType) -> u64 {
    array.count() as u64 * u64::from(array.element.width())
}

fn rounded_to_blocks(bits: u64) -> u64 {
    if bits <= LOOKUP_TABLE_BITS { 0 } else { bits.next_multiple_of(HALF_BLOCK_BITS) }
}

/// Each array that a function declares, tables and state included.
fn own_arrays(module: &Module) -> Vec<(&Function, &Operation, u64)> {
    let (mut arrays, mut globals) = (Vec::new(), FxHashSet::default());
    for function in module.functions.values() {
        walk(&function.body, &mut |operation| {
            let is_new = match &operation.kind {
                Kind::Global(name) => globals.insert(name),
                kind => matches!(kind, Kind::Allocate { .. }),
            };
            if is_new {
                arrays.push((function, operation, bits(function.values.array(operation.result()))));
            }
        });
    }
    arrays
}

fn own_bits(module: &Module) -> u64 {
    own_arrays(module).iter().map(|(.., bits)| bits).sum()
}

/// Whether its loops go through the array once and in order, which the tool makes a burst.
fn is_one_pass(access: &Access, array: &ArrayType) -> bool {
    let Some(indices) = &access.indices else { return false };
    let terms = indices.iter().zip(array.strides());
    let address = terms.fold(Affine::default(), |sum, (index, stride)| sum + index.clone() * stride as i64);
    // The elements that the loops so far cover, from the innermost.
    let mut covered = 1;
    for (level, bounds) in access.context.loops.iter().rev().enumerate() {
        let ([lower], [upper], Some(counter)) = (&bounds.lower[..], &bounds.upper[..], bounds.counter) else {
            return false;
        };
        match (address.coefficient(counter), (upper.clone() - lower.clone()).as_constant()) {
            (Some(stride), Some(extent)) if stride == covered || level > 0 && stride > covered => {
                covered = stride.saturating_mul(extent)
            }
            _ => return false,
        }
    }
    address.terms().len() == access.context.loops.len()
}

/// Whether two accesses to one array leave each other's bursts alone.
fn go_together(first: &Access, second: &Access) -> bool {
    let innermost = |access: &Access| access.context.loops.last().and_then(|bounds| bounds.counter);
    innermost(first) != innermost(second) || first.writes != second.writes && first.indices == second.indices
}

pub fn is_large(port: &ValueData) -> bool {
    matches!(&port.value_type, Type::Array(array) if !array.is_dynamic() && bits(array) > SMALL_COPY_BITS)
}

/// The positions, among the top function's parameters and then its results, of the large arrays that gain nothing from
/// a copy, because each of their accesses is a burst as it stands.
fn streamed_ports(module: &Module) -> FxHashSet<usize> {
    let top = module.top();
    if !top.parameters.iter().map(|parameter| &top.values[*parameter]).chain(&top.results).any(is_large) {
        return FxHashSet::default();
    }
    let analysis = Analysis::through_calls(module, &top.values, &top.body);
    let Some((Operation { kind: Kind::Return(results), .. }, work)) = analysis.body.split_last() else {
        return FxHashSet::default();
    };
    let mut by_array = FxHashMap::<_, Vec<_>>::default();
    for access in analysis.accesses(work, &Context::default()) {
        by_array.entry(access.array).or_default().push(access);
    }
    let streams = |array: &Value| {
        let own = by_array.get(array).map_or(&[][..], Vec::as_slice);
        is_large(&analysis.values[*array])
            && own.iter().all(|access| is_one_pass(access, analysis.values.array(*array)))
            && (0..own.len())
                .all(|later| own[..later].iter().all(|earlier| go_together(earlier, &own[later])))
    };
    let ports = top.parameters.iter().chain(results).enumerate();
    ports.filter(|(_, array)| streams(array)).map(|(position, _)| position).collect()
}

fn has_directive(top: &Function, position: usize) -> bool {
    let parameter = top.parameters.get(position);
    top.body
        .iter()
        .any(|each| matches!(&each.kind, Kind::Directive { array, .. } if Some(array) == parameter))
}

/// Gives line buffers to each large parameter of the top function that then streams. Gives all the ports that do.
fn buffer_windows(module: &mut Module) -> FxHashSet<usize> {
    // Line buffers put a nest's other accesses under conditions, which hide that they are still in order.
    let (name, mut streamed) = (module.top().name.clone(), streamed_ports(module));
    for (position, parameter) in module.top().parameters.clone().into_iter().enumerate() {
        if is_large(&module.top().values[parameter]) && !has_directive(module.top(), position) {
            let before = module.top().clone();
            let windows = add_windows(module, &name, &[parameter], SMALL_COPY_BITS as i64 / 8);
            if !windows.is_empty() && streamed_ports(module).contains(&position) {
                streamed.insert(position);
            } else {
                *module.top_mut() = before;
            }
        }
    }
    streamed
}

/// Gives the top function on-chip copies of as many of its arrays as fit in half the block RAM, but
/// for those that stream. Those that the schedule partitions come first, and then the smallest.
pub fn copy_arguments(module: &mut Module, options: &Options) -> Result<(), Diagnostic> {
    let streamed = buffer_windows(module);
    let (top, number) = (module.top(), options.part()?);
    let mut room = block_ram_bits(number) / 2;
    if let Some(part) = AmdPart::find(number) {
        room = room.min(part.memory_bits().saturating_sub(own_bits(module)));
    }
    let ports = top.parameters.iter().map(|parameter| &top.values[*parameter]).chain(&top.results);
    let mut candidates = Vec::new();
    for (position, port) in ports.enumerate() {
        if let Type::Array(array) = &port.value_type
            && !array.is_dynamic()
            && (has_directive(top, position) || !streamed.contains(&position))
        {
            candidates.push((!has_directive(top, position), rounded_to_blocks(bits(array)), position));
        }
    }
    candidates.sort_unstable();
    let mut chosen = FxHashSet::default();
    for (_, size, position) in candidates {
        if size <= room {
            room -= size;
            chosen.insert(position);
        }
    }
    let name = top.name.clone();
    schedule::buffer_chosen_arguments(module, &name, false, &[], &|position| chosen.contains(&position))?;
    Ok(())
}

/// Whether the design's own arrays, copies included, take more than copies may.
pub fn is_crowded(module: &Module, options: &Options) -> Result<bool, Diagnostic> {
    Ok(own_bits(module) > block_ram_bits(options.part()?) / 2)
}

/// If the design's own arrays are more than the chip holds, moves the largest to the board's memory
/// until half the chip is free. They become the top function's last parameters. Gives their number.
///
/// A dataflow design stays as it is, because an array in memory does not order the processes that share it.
pub fn spill_locals(module: &mut Module, options: &Options) -> Result<usize, Diagnostic> {
    let Some(part) = AmdPart::find(options.part()?) else { return Ok(0) };
    let mut total = own_bits(module);
    if total <= part.memory_bits() || module.functions.values().any(has_dataflow) {
        return Ok(0);
    }
    let mut locals = own_arrays(module);
    locals.retain(|(_, operation, bits)| {
        matches!(operation.kind, Kind::Allocate { zeroed: false }) && *bits > HALF_BLOCK_BITS
    });
    locals.sort_by_key(|(.., bits)| Reverse(*bits));
    let mut spilled = Vec::new();
    for (function, operation, bits) in locals {
        if total > part.memory_bits() / 2 {
            total -= bits;
            let array = operation.result();
            spilled.push((function.name.clone(), array, function.values[array].clone()));
        }
    }
    make_parameters(module, &spilled);
    Ok(spilled.len())
}

fn has_dataflow(function: &Function) -> bool {
    crate::masters::is_dataflow(function)
        || contains(&function.body, |operation| operation.attributes.has(Key::DATAFLOW))
}

/// Each array is given by its function and its value there. Callers pass it on, up to the top function.
fn make_parameters(module: &mut Module, arrays: &[(String, Value, ValueData)]) {
    // For each function so far, the positions in `arrays` of its new parameters.
    let mut added = FxHashMap::<String, Vec<usize>>::default();
    for Function { name, parameters, body, values, .. } in module.functions.values_mut() {
        let mut own = indexmap::IndexMap::new();
        for (number, (owner, array, _)) in arrays.iter().enumerate() {
            if owner == name {
                own.insert(number, *array);
            }
        }
        walk_blocks_mut(body, &mut |block| {
            block.retain(|operation| !own.values().any(|array| operation.results.contains(array)));
            for operation in block {
                let Kind::Call { callee, arguments } = &mut operation.kind else { continue };
                for number in &added[callee] {
                    let array =
                        own.entry(*number).or_insert_with(|| values.add_like(arrays[*number].2.clone()));
                    arguments.push(*array);
                }
            }
        });
        parameters.extend(own.values());
        added.insert(name.clone(), own.into_keys().collect());
    }
}

/// Refuses a design whose arrays cannot be placed, which AMD's tools would find only after hours.
pub fn check_fit(module: &Module, options: &Options) -> Result<(), Diagnostic> {
    let Some(part) = AmdPart::find(options.part()?) else { return Ok(()) };
    let largest = own_arrays(module).into_iter().max_by_key(|(.., bits)| *bits);
    let total = own_bits(module);
    let Some((function, declaration, bits)) = largest.filter(|_| total > part.memory_bits()) else {
        return Ok(());
    };
    let [total, held, largest] = [total, part.memory_bits(), bits].map(|bits| bits.div_ceil(8 << 10));
    let problem =
        format!("the design's arrays need {total} KiB on the chip, and `{}` has {held}", part.number);
    let name = function.values.name(declaration.result());
    Err(Diagnostic::new("too-large", problem, &declaration.span).help(format!(
        "the largest is `{name}`, with {largest} KiB. An argument that only one kernel uses stays in the \
         board's memory; or choose a larger `device`"
    )))
}
