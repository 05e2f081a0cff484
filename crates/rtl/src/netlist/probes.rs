//! The signals inside a module by which a test bench can tell whether it makes progress.

use alluvion_ir::{Span, StreamAction};

use super::{Body, Item, Memory, Module, Signal};
use crate::circuit::StreamId;

/// What a function's module has beside its structure. Each string is the name of one of its signals.
#[derive(Clone, Debug, Default)]
pub struct FunctionProbes {
    pub function: String,
    /// For each step, the bits that say which stages move.
    pub advances: Vec<String>,
    pub calls: Vec<CallProbe>,
}

#[derive(Clone, Debug)]
pub struct CallProbe {
    pub stream: StreamId,
    pub action: StreamAction,
    /// High while the call is being made, and while its stream allows it.
    pub tries: String,
    pub allowed: String,
    pub span: Span,
}

/// A write port, and the array that it writes.
#[derive(Clone, Debug)]
pub struct WriteProbe {
    pub elements: String,
    pub enable: String,
    pub address: String,
    pub data: String,
    /// The subscript of the bits that the enable covers. It is empty if that is all of them.
    pub field: String,
}

#[derive(Clone, Debug, Default)]
pub struct Probes {
    pub function: Option<FunctionProbes>,
    /// Each register, with its width.
    pub registers: Vec<(String, u32)>,
    /// Those that hold a `Stateful` variable.
    pub stateful: Vec<(String, u32)>,
    pub writes: Vec<WriteProbe>,
    /// Each instance's module and name. Those of functions are in the order of the circuit's launches.
    pub instances: Vec<(String, String)>,
}

impl Probes {
    pub(crate) fn of(module: &Module) -> Self {
        let mut probes = Self::default();
        let name = |signal: Signal| module.name_of(signal).to_owned();
        match &module.body {
            Body::Logic(_, function) => probes.function = function.clone(),
            Body::Memory(memory) => {
                probes.registers.extend(memory.reads.iter().map(|read| (name(read.data), read.data.width)));
                for write in &memory.writes {
                    let [enable, address, data] = [write.enable, write.address, write.data].map(name);
                    for (bit, field) in write.fields() {
                        probes.writes.push(WriteProbe {
                            enable: format!("{enable}{bit}"),
                            elements: Memory::ELEMENTS.into(),
                            address: address.clone(),
                            data: data.clone(),
                            field,
                        });
                    }
                }
            }
            Body::Template(_) => {}
        }
        for item in module.items() {
            match item {
                Item::Register(register) => {
                    let probe = (name(register.signal), register.signal.width);
                    if register.is_stateful {
                        probes.stateful.push(probe.clone());
                    }
                    probes.registers.push(probe);
                }
                Item::Instance(instance) => {
                    probes.instances.push((instance.module.name.clone(), instance.name.clone()))
                }
                _ => {}
            }
        }
        probes
    }
}
