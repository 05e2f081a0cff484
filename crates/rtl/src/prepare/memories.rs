//! Gives each array the `Memory` that the user asked for, in all the functions that see it, or says why not.

use alluvion_ir::analysis::Effects;
use alluvion_ir::storage::{BankLayout, Memory, Placement, PortKind, Resource};
use alluvion_ir::{Diagnostic, DirectiveKind, Function, Kind, Module, Span, Value, walk};
use alluvion_transform::links::{Links, Member, Through};

use super::banks::{ModulePlacements, UsedRange, kernel_ranges};
use crate::part::Part;

/// Each cycle of it is a register for every read.
const MAX_LATENCY: i64 = 64;

struct MemoryRequest<'module> {
    function: &'module Function,
    array: Value,
    memory: Memory,
    span: &'module Span,
}

impl MemoryRequest<'_> {
    fn refusal(&self, reason: &str) -> Diagnostic {
        let name = self.function.values.name(self.array);
        Diagnostic::new("memory", format!("`{name}` cannot have this `Memory`, because {reason}"), self.span)
    }
}

fn requests(module: &Module) -> Vec<MemoryRequest<'_>> {
    let mut requests = Vec::new();
    for function in module.functions.values() {
        walk(&function.body, &mut |operation| {
            let array = match operation.kind {
                Kind::Directive { kind: DirectiveKind::Memory, array } => array,
                Kind::StreamConstruct => operation.result(),
                _ => return,
            };
            let memory = Memory::of(&operation.attributes);
            requests.push(MemoryRequest { function, array, memory, span: &operation.span });
        });
    }
    requests.retain(|request| request.memory != Memory::default());
    requests
}

pub fn choose_memories(
    module: &Module,
    placements: &mut ModulePlacements,
    part: &Part,
    remarks: &mut Vec<Diagnostic>,
) -> Result<(), Diagnostic> {
    let requests = requests(module);
    if requests.is_empty() {
        return Ok(());
    }
    let (links, effects) = (Links::new(module, Through::Arguments), Effects::new(module));
    for request in requests {
        if request.function.values.is_stream(request.array) {
            return Err(request.refusal("`to` makes it a stream"));
        }
        let (memory, top) = (request.memory, module.top());
        for member in links.class(&request.function.name, &[request.array]) {
            let Member::Value(name, array) = member else { continue };
            let function = &module.functions[&name];
            let whole = || Placement::new(BankLayout::whole(function.values[array].value_type.shape()));
            let placement = placements.entry(name).or_default().entry(array).or_insert_with(whole);
            if placement.memory == memory {
                continue;
            }
            if placement.memory != Memory::default() {
                return Err(request.refusal("a function that it is passed to or from asks for another"));
            }
            placement.memory = memory;

            let is_outside = function.name == top.name && top.parameters.contains(&array);
            check_bank(&request, &placement.layout, is_outside, part)?;
            if is_outside && memory.resource != Resource::Any {
                let name = function.values.name(array);
                let note =
                    format!("`{name}` lies outside the design, so this does not make it {}", memory.resource);
                remarks.push(
                    Diagnostic::remark("memory", note, request.span)
                        .help("connect such a memory to its ports, or copy it to a local array"),
                );
            }
            let usage = effects.usage(&function.body, &function.values);
            if memory.ports.is_read_only() && usage.get(&array).is_some_and(|usage| usage.written) {
                return Err(request.refusal(&format!("it is written, and {} is read-only", memory.ports)));
            }
            if let Some(kernels) = kernel_ranges(module, function).get(&array) {
                check_kernels(&request, &placement.layout, kernels)?;
            }
        }
    }
    Ok(())
}

fn check_bank(
    request: &MemoryRequest,
    layout: &BankLayout,
    is_outside: bool,
    part: &Part,
) -> Result<(), Diagnostic> {
    let Memory { resource, ports, latency, depth } = request.memory;
    if layout.is_registers() {
        if (resource, ports) == (Resource::Any, PortKind::Any)
            && latency.unwrap_or(0) == 0
            && depth.unwrap_or(1) == 1
        {
            return Ok(());
        }
        return Err(request.refusal("each of its elements is a register"));
    }
    match latency.unwrap_or(1) {
        1 => {}
        ..=0 => {
            let refusal = request.refusal("a memory takes a cycle to read");
            return Err(refusal.help("a complete `partition` gives registers, which take none"));
        }
        _ if is_outside => {
            let refusal = request.refusal("the ports of an argument are read in one cycle");
            return Err(refusal.help("leave out `latency`, or copy it to a local array that has it"));
        }
        2..=MAX_LATENCY => {}
        _ => return Err(request.refusal(&format!("a read may take at most {MAX_LATENCY} cycles"))),
    }
    let words = layout.bank_size() as i64;
    if depth.is_some_and(|depth| layout.is_dynamic() || depth != words) {
        let reason = "the depth of a memory is the number of elements in its bank";
        let fix = if layout.is_dynamic() { String::new() } else { format!(", or make it {words}") };
        return Err(request.refusal(reason).help(format!("leave out `depth`{fix}")));
    }
    let reason = match resource {
        _ if is_outside => return Ok(()),
        Resource::UltraRam => "the SystemVerilog targets do not build UltraRAM",
        Resource::ShiftRegister => "a shift register cannot be written at an address",
        Resource::DistributedRam if part.distributed_ram.is_none() => {
            "this part has no RAM in its lookup tables"
        }
        _ => return Ok(()),
    };
    Err(request.refusal(reason).help("ask for BRAM, or leave out `resource`"))
}

/// Kernels that run at once each have ports of their own to a bank.
fn check_kernels(
    request: &MemoryRequest,
    layout: &BankLayout,
    kernels: &[Vec<UsedRange>],
) -> Result<(), Diagnostic> {
    let Memory { resource, ports, .. } = request.memory;
    let writes = |kernel: &[UsedRange]| kernel.iter().any(|range| range.writes);
    for (position, one) in kernels.iter().enumerate() {
        for other in &kernels[..position] {
            if (0..one.len()).any(|axis| one[axis].is_apart_from(&other[axis], layout.splits[axis])) {
                continue;
            }
            let reason = if ports.is_limited() {
                "two kernels use one of its banks at once, and each needs ports of its own"
            } else if writes(one) && writes(other) && (resource, ports) != (Resource::Any, PortKind::Any) {
                "two kernels write one of its banks at once, and such a memory takes one write a cycle"
            } else {
                continue;
            };
            return Err(request.refusal(reason).help("give each kernel its own banks with `partition`"));
        }
    }
    Ok(())
}
