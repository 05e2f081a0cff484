//! What XLS needs around a function: a block whose ports are channels and memories.

use alluvion_ir::storage::PortKind;
use alluvion_ir::{Diagnostic, Key, Kind, Module, Type, Value, walk};

use crate::dialect::XLS;
use crate::function::Unit;
use crate::interface::Port;

/// Refuses, by name, what XLS has no hardware for.
pub fn check(module: &Module) -> Result<(), Diagnostic> {
    let mut refused = None;
    for function in module.functions.values() {
        let mut check = |value: &Value, span| {
            let what = match &function.values[*value].value_type {
                Type::Stream(_) => "streams",
                Type::Array(array) if array.is_dynamic() => "an array of open size",
                other if other.element().is_float() => "floating point; use fixed point",
                _ => return,
            };
            refused.get_or_insert_with(|| XLS.refusal(what, span));
        };
        for parameter in function.parameters.iter() {
            check(parameter, &function.span);
        }
        walk(&function.body, &mut |operation| {
            operation.results.iter().for_each(|result| check(result, &operation.span))
        });
    }
    refused.map_or(Ok(()), Err)
}

pub fn is_memory(unit: &Unit, port: &Port) -> bool {
    unit.options.has_memories() && !port.value_type.shape().is_empty()
}

/// Whether the block is sent the port's elements. A result only goes out.
pub fn is_input(unit: &Unit, position: usize) -> bool {
    position + unit.result_count < unit.interface.ports.len()
}

/// Pipelined loops over an array. `statement` is given one element.
fn for_each_element(port: &Port, statement: impl Fn(&str) -> String) -> String {
    let (mut text, mut element) = (String::new(), format!("{}_value", port.name));
    for (axis, extent) in port.value_type.shape().iter().enumerate() {
        text += "    #pragma hls_pipeline_init_interval 1\n";
        text += &format!("    for (int n{axis} = 0; n{axis} < {extent}; n{axis}++)\n");
        element += &format!("[n{axis}]");
    }
    format!("{text}    {}{}\n", if text.is_empty() { "" } else { "  " }, statement(&element))
}

pub fn block(unit: &Unit) -> String {
    let (mut members, mut before, mut after, mut arguments) =
        (String::new(), String::new(), String::new(), Vec::new());
    for (position, port) in unit.interface.ports.iter().enumerate() {
        let Port { name, element, .. } = port;
        if is_memory(unit, port) {
            members += &format!("  __xls_memory<{element}, {}> {name}_memory;\n", port.value_type.shape()[0]);
            arguments.push(format!("{name}_memory"));
            continue;
        }
        let sizes: String = port.value_type.shape().iter().map(|extent| format!("[{extent}]")).collect();
        before += &format!("    {element} {name}_value{sizes};\n");
        arguments.push(format!("{name}_value"));
        if is_input(unit, position) {
            members += &format!("  __xls_channel<{element}, __xls_channel_dir_In> {name}_in;\n");
            before += &for_each_element(port, |each| format!("{each} = {name}_in.read();"));
        }
        if port.written {
            members += &format!("  __xls_channel<{element}, __xls_channel_dir_Out> {name}_out;\n");
            after += &for_each_element(port, |each| format!("{name}_out.write({each});"));
        }
    }
    let call = format!("    ::{}({});\n", unit.interface.name, arguments.join(", "));
    format!(
        "class TestBlock {{\npublic:\n{members}\n  #pragma hls_top\n  void run() {{\n{before}{call}{after}  }}\n}};\n"
    )
}

/// One of the block's memories.
pub struct Ram {
    name: String,
    depth: usize,
    is_single_port: bool,
}

pub fn rams(unit: &Unit) -> Result<Vec<Ram>, Diagnostic> {
    let top = unit.module.top();
    let ram = |(port, parameter): (&Port, &Value)| {
        let about = top
            .body
            .iter()
            .filter(|each| matches!(each.kind, Kind::Directive { array, .. } if array == *parameter));
        let storage = about.filter_map(|directive| directive.attributes.get(Key::MEMORY_STORAGE)).next_back();
        let is_single_port = match storage {
            Some(PortKind::Single | PortKind::SingleRom) => true,
            None | Some(PortKind::Any | PortKind::Dual | PortKind::SimpleDual) => false,
            Some(other) => {
                let refusal = XLS.refusal(&format!("the storage_type {other} of `{}`", port.name), &top.span);
                return Err(refusal.help("it has RAM_1P, ROM_1P, RAM_2P and RAM_S2P"));
            }
        };
        Ok(Ram { name: format!("{}_memory", port.name), depth: port.value_type.shape()[0], is_single_port })
    };
    unit.interface
        .ports
        .iter()
        .zip(&top.parameters)
        .filter(|(port, _)| is_memory(unit, port))
        .map(ram)
        .collect()
}

impl Ram {
    fn kind(&self) -> &'static str {
        if self.is_single_port { "1RW" } else { "1R1W" }
    }

    /// Tells XLS's optimiser which kind of RAM it is. xlscc gives every kind the same four channels.
    pub fn rewrite(&self) -> String {
        let Self { name, depth, .. } = self;
        let mut text = format!("rewrites {{\n  from_config {{ kind: RAM_ABSTRACT depth: {depth} }}\n");
        text += &format!("  to_config {{ kind: RAM_{} depth: {depth} }}\n", self.kind());
        for (logical, physical) in [
            ("abstract_read_req", "read_request"),
            ("abstract_read_resp", "read_response"),
            ("abstract_write_req", "write_request"),
            ("write_completion", "write_response"),
        ] {
            text += &format!(
                "  from_channels_logical_to_physical {{ key: \"{logical}\" value: \"{name}_{physical}\" }}\n"
            );
        }
        text + &format!("  to_name_prefix: \"{name}_\"\n}}\n")
    }

    /// Tells XLS's code generator to give the rewritten channels a RAM's ports.
    pub fn configuration(&self) -> String {
        let channels: &[_] = match self.is_single_port {
            true => &["req", "resp", "write_completion"],
            false => &["read_req", "read_resp", "write_req", "write_completion"],
        };
        let name = &self.name;
        channels
            .iter()
            .fold(format!("{name}:{}", self.kind()), |text, channel| format!("{text}:{name}__{channel}"))
    }
}
