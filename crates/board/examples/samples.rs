//! `samples FILE`: checks the parser against strings from Intel's runtime. The file is JSON, with a
//! list `samples` of objects that have a `name`, a `string`, whether it is `valid`, and `expected` fields.

use std::process::ExitCode;

use alluvion_board::discovery::*;
use serde_json::{Map, Value, json};

fn each<T>(items: &[T], fields: impl Fn(&T) -> Value) -> Value {
    items.iter().map(fields).collect()
}

fn memory(memory: &Memory) -> Value {
    json!({
        "name": memory.name, "type": memory.kind, "id": memory.id, "bank_count": memory.banks.len(),
        "start_address": memory.range().start, "end_address": memory.range().end,
        "burst_interleaved": memory.interleaved, "configuration_address": memory.configuration_address,
        "allocation_type": memory.allocation, "primary_interface": memory.primary_interface,
        "can_access": memory.can_access, "can_access_count": memory.can_access.len(),
    })
}

fn argument(argument: &Argument) -> Value {
    json!({
        "address_space": argument.address_space, "category": argument.category, "size": argument.bytes,
        "local_address_space_id": argument.local.0, "local_memory_bytes": argument.local.1,
        "name": argument.name, "type_name": argument.type_name, "access_qualifier": argument.access,
        "is_streaming": argument.streaming.is_some(),
        "streaming_interface_name": argument.streaming.clone().unwrap_or_default(),
    })
}

fn kernel(kernel: &Kernel) -> Value {
    let (start, done) = kernel.streaming.clone().unwrap_or_default();
    json!({
        "name": kernel.name, "csr_address": kernel.register_address, "csr_bytes": kernel.register_bytes,
        "performance_monitor_address": kernel.monitor_address, "performance_monitor_bytes": kernel.monitor_bytes,
        "local_address_space_count": kernel.local_spaces.len(),
        "local_address_spaces": each(&kernel.local_spaces, |(id, bytes)| json!({"id": id, "static_demand": bytes})),
        "is_workgroup_invariant": kernel.workgroup_invariant, "is_workitem_invariant": kernel.workitem_invariant,
        "max_global_work_dim": kernel.work_dimensions, "profiling_words_to_readback": kernel.profiling_words,
        "argument_count": kernel.arguments.len(), "arguments": each(&kernel.arguments, argument),
        "required_work_group_size": kernel.required_work_group,
        "max_work_group_size": kernel.largest_work_group.iter().product::<u64>(),
        "max_work_group_size_per_dimension": kernel.largest_work_group, "is_sycl_compile": kernel.is_sycl,
        "has_streaming_control": kernel.streaming.is_some(), "streaming_start": start, "streaming_done": done,
    })
}

fn fields(found: &Description) -> Value {
    let dynamic = |pipe: &DynamicPipe| {
        json!({
            "name": pipe.name, "is_host_to_device": pipe.to_device, "is_device_to_host": pipe.to_host,
            "data_width": pipe.item_bytes, "max_buffer_depth": pipe.depth,
        })
    };
    let global = |global: &Global| {
        json!({
            "name": global.name, "address": global.address, "size": global.bytes, "host_access": global.host_access,
            "can_skip_programming": global.can_skip_programming, "implement_in_csr": global.in_register,
            "reset_on_reuse": global.reset_on_reuse,
        })
    };
    let named = |pipe: &ProgramPipe| {
        json!({
            "logical_name": pipe.name, "physical_name": pipe.channel, "implement_in_csr": pipe.in_register,
            "csr_address": pipe.register_address, "is_read": pipe.to_device, "is_write": pipe.to_host,
            "pipe_width": pipe.item_bytes, "pipe_depth": pipe.depth, "protocol": pipe.protocol, "is_stall_free": pipe.stall_free,
        })
    };
    let signals = found.sidebands.iter().flat_map(|group| group.signals.iter().map(|signal| json!({
        "logical_name": group.pipe, "port_identifier": signal.port, "port_offset": signal.offset_bits, "sideband_size": signal.bits,
    })));
    let signals: Vec<_> = signals.collect();
    json!({
        "hash": found.hash, "board_name": found.board, "is_big_endian": found.big_endian,
        "cra_ring_root_exist": found.has_register_ring,
        "global_memory_count": found.memories.len(), "global_memories": each(&found.memories, memory),
        "kernel_count": found.kernels.len(), "kernels": each(&found.kernels, kernel),
        "legacy_host_pipe_count": found.dynamic_pipes.len(), "legacy_host_pipes": each(&found.dynamic_pipes, dynamic),
        "device_global_count": found.globals.len(), "device_globals": each(&found.globals, global),
        "host_pipe_mapping_count": found.program_pipes.len(), "host_pipe_mappings": each(&found.program_pipes, named),
        "sideband_signal_count": signals.len(), "sideband_signals": signals,
    })
}

fn refusal(error: ParseError) -> Value {
    let name = match error.problem {
        Problem::Version => "unsupported_version",
        Problem::Invariance => "workitem_invariant_but_workgroup_variant",
        _ => "other",
    };
    json!({"kernel_count": 0, "error": name, "error_byte_offset": error.offset})
}

/// Where `found` lacks something of `expected`.
fn differences(path: &str, expected: &Value, found: &Value) -> Vec<String> {
    match expected {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, field)| differences(&format!("{path}.{name}"), field, &found[name]))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(at, item)| differences(&format!("{path}[{at}]"), item, &found[at]))
            .collect(),
        _ => (expected != found).then(|| format!("{path} is {found}, not {expected}")).into_iter().collect(),
    }
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let file: Map<_, _> =
        serde_json::from_slice(&std::fs::read(std::env::args().nth(1).ok_or("name the file of samples")?)?)?;
    let samples = file.get("samples").and_then(Value::as_array).ok_or("the file has no list `samples`")?;
    let mut agreeing = 0;
    for sample in samples {
        let (name, parsed) = (
            sample["name"].to_string(),
            sample["string"].as_str().ok_or("a sample has no string")?.parse::<Description>(),
        );
        let mut problems = differences(&format!("{name} valid"), &sample["valid"], &json!(parsed.is_ok()));
        problems.extend(differences(
            &name,
            &sample["expected"],
            &parsed.as_ref().map_or_else(|error| refusal(error.clone()), fields),
        ));
        if parsed.as_ref().is_ok_and(|description| description.to_string().parse() != parsed) {
            problems.push(format!("{name} changes when it is written and read again"));
        }
        for problem in problems.iter() {
            println!("{problem}");
        }
        agreeing += usize::from(problems.is_empty());
    }
    println!("{agreeing} of {} samples agree", samples.len());
    Ok(if agreeing == samples.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
