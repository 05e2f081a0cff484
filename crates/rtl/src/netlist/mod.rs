//! The structure of the hardware: modules of wires, registers, memories and instances, on one clock.
//!
//! The text, the area estimate and the probes are all read from it. Each signal has one driver and each
//! expression an exact width. A module lists its items in the order in which data flows, as far as it can.

mod builder;
mod expression;
mod memory;
mod names;
mod probes;
mod verify;

use std::sync::Arc;

use alluvion_ir::Span;
pub use builder::ModuleBuilder;
use cranelift_entity::{PrimaryMap, entity_impl};
pub use expression::{Arithmetic, Bitwise, Expression, Form, Signal};
use indexmap::IndexMap;
pub use memory::{Memory, MemoryAccess, MemoryModules, MemoryShape};
pub use names::Names;
pub use probes::{CallProbe, FunctionProbes, Probes, WriteProbe};
pub use verify::verify;

use crate::circuit::{GraphId, NodeId};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SignalId(u32);
entity_impl!(SignalId, "signal");

pub struct Module {
    pub name: String,
    /// Lines of a comment.
    pub title: Vec<String>,
    pub signals: PrimaryMap<SignalId, Declaration>,
    pub ports: IndexMap<String, Signal>,
    pub body: Body,
    /// Each graph that it was made from, and the signals that hold its nodes.
    pub graphs: Vec<(GraphId, Vec<(NodeId, SignalId)>)>,
}

pub struct Declaration {
    pub name: String,
    pub width: u32,
    pub direction: Direction,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Input,
    Output,
    Internal,
}

pub enum Body {
    /// With the probes of the function that it was made from, if it is a function's.
    Logic(Vec<Item>, Option<FunctionProbes>),
    Memory(Memory),
    Template(Template),
}

/// A hand-written module, with its parameters. All its uses in a design have one name.
#[derive(Clone, Copy)]
pub enum Template {
    Queue {
        width: u32,
        depth: usize,
        is_in_block: bool,
    },
    Multiplier {
        left: u32,
        right: u32,
        is_signed: bool,
        stages: usize,
        enables: u32,
    },
    AxiControl {
        address_bits: u32,
        words: u32,
        phases: u32,
    },
    /// Its clients name only `named` of the arrays.
    AxiRequests {
        clients: u32,
        arrays: u32,
        named: u32,
        word_bits: u32,
        lane_bits: u32,
        in_flight: u32,
    },
    AxiAligner {
        lane_bits: u32,
        width: u32,
        client_bits: u32,
        may_turn: bool,
    },
    AxiOverlap {
        arrays: u32,
        size_bits: u32,
    },
}

pub enum Item {
    /// Begins a section.
    Heading(String),
    /// The place in the user's source that the next items come from.
    Source(Span),
    /// A signal that a later item drives.
    Declare(Signal),
    /// Declares a signal and drives it.
    Wire(Signal, Expression),
    Assign(Signal, Expression),
    /// Declares a signal, which shows the option that `index` numbers.
    Multiplexer {
        output: Signal,
        index: Signal,
        options: Vec<Expression>,
        options_name: String,
    },
    Register(Register),
    Instance(Instance),
}

pub struct Register {
    pub signal: Signal,
    /// Conditions and values. At each clock edge the first whose condition holds is loaded.
    pub loads: Vec<(Expression, Expression)>,
    /// Whether it holds a `Stateful` variable, which a test bench may restore after a reset.
    pub is_stateful: bool,
}

pub struct Instance {
    pub name: String,
    pub module: Arc<Module>,
    /// Each of that module's ports, and its value here. An output's is a whole signal.
    pub connections: Vec<(Signal, Expression)>,
}

impl Register {
    /// The one bit that alone decides when it loads, if there is such a bit.
    pub fn enable(&self) -> Option<Signal> {
        if let [(condition, _)] = &self.loads[..] { condition.as_signal() } else { None }
    }
}

impl Instance {
    /// Each input port, and its value.
    pub fn inputs(&self) -> impl Iterator<Item = &(Signal, Expression)> {
        self.connections.iter().filter(|(port, _)| !self.module.is_output(*port))
    }

    /// Each output port, and the signal that it drives.
    pub fn outputs(&self) -> impl Iterator<Item = (Signal, Signal)> {
        let outputs = self.connections.iter().filter(|(port, _)| self.module.is_output(*port));
        outputs.filter_map(|(port, value)| Some((*port, value.as_signal()?)))
    }
}

impl Module {
    pub fn name_of(&self, signal: Signal) -> &str {
        &self.signals[signal.id].name
    }

    /// Every module's first port.
    pub fn clock(&self) -> Signal {
        self.ports[0]
    }

    pub fn is_output(&self, signal: Signal) -> bool {
        self.signals[signal.id].direction == Direction::Output
    }

    pub fn items(&self) -> &[Item] {
        if let Body::Logic(items, _) = &self.body { items } else { &[] }
    }

    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.items()
            .iter()
            .filter_map(|item| if let Item::Instance(instance) = item { Some(instance) } else { None })
    }

    /// This module and all below it, once for each name, from the top down.
    pub fn hierarchy(&self) -> Vec<&Self> {
        let mut modules = IndexMap::from([(&self.name, self)]);
        let mut next = 0;
        while let Some((_, &module)) = modules.get_index(next) {
            for instance in module.instances() {
                modules.entry(&instance.module.name).or_insert(&instance.module);
            }
            next += 1;
        }
        modules.into_values().collect()
    }
}
