//! Host pipes, as AXI4-Stream ports of the top function.

use alluvion_ir::{Function, HostPipe, Key, Kind, Module, Operation, Value};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Ports {
    /// The top function's parameters that are host pipes.
    pub pipes: Vec<Value>,
    /// The width of the data of each pipe with sidebands, by each function and parameter that holds it.
    pub packets: FxHashMap<(String, Value), u32>,
}

/// Turns each host pipe's declaration into a parameter. A dynamic pipe gets its own place back.
pub fn expose_host_pipes(module: &mut Module, written: &Function) -> Ports {
    let (name, mut ports) = (module.top().name.clone(), Ports::default());
    let (top, mut holders) = (&mut module.functions[&name], Vec::new());
    let is_pipe = |operation: &mut Operation| {
        matches!(operation.kind, Kind::StreamConstruct) && operation.attributes.has(Key::HOST_PIPE)
    };
    for pipe in top.body.extract_if(.., is_pipe) {
        let position =
            pipe.attributes.get(Key::HOST_ARGUMENT).map_or(usize::MAX, |position| position as usize);
        top.parameters.insert(position.min(top.parameters.len()), pipe.result());
        ports.pipes.push(pipe.result());
        let width =
            pipe.attributes.get(Key::HOST_PIPE).and_then(|name| HostPipe::packet_width(written, name));
        holders.extend(width.map(|width| (name.as_str(), pipe.result(), width)));
    }
    while let Some((function, value, width)) = holders.pop() {
        ports.packets.insert((function.to_owned(), value), width);
        alluvion_ir::walk(&module.functions[function].body, &mut |operation| {
            if let Kind::Call { callee, arguments } = &operation.kind {
                let passed = arguments
                    .iter()
                    .zip(&module.functions[callee].parameters)
                    .filter(|(argument, _)| **argument == value);
                holders.extend(passed.map(|(_, parameter)| (callee.as_str(), *parameter, width)));
            }
        });
    }
    ports
}
