//! Builds one module, and gives each of its signals a name of its own.

use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use indexmap::IndexMap;

use super::{
    Body, Declaration, Direction, Expression, Instance, Item, Module, Names, Register, Signal, SignalId,
    Template,
};
use crate::circuit::{GraphId, NodeId};

#[derive(Default)]
pub struct ModuleBuilder {
    pub names: Names,
    pub items: Vec<Item>,
    pub graphs: Vec<(GraphId, Vec<(NodeId, SignalId)>)>,
    signals: PrimaryMap<SignalId, Declaration>,
    ports: IndexMap<String, Signal>,
}

impl ModuleBuilder {
    /// Verilator refuses a signal with the name of the design's top module.
    pub fn under(top: &str) -> Self {
        let mut builder = Self::default();
        builder.names.fresh(top);
        builder
    }

    fn add(&mut self, name: String, width: u32, direction: Direction) -> Signal {
        alluvion_ir::interrupt::checkpoint();
        Signal { id: self.signals.push(Declaration { name, width, direction }), low: 0, width }
    }

    /// A port, or a signal that a later item drives, whose name is taken from [`Self::names`] already.
    pub fn signal(&mut self, name: impl Into<String>, width: u32, direction: Direction) -> Signal {
        let signal = self.add(name.into(), width, direction);
        if direction == Direction::Internal {
            self.items.push(Item::Declare(signal));
        } else {
            self.ports.insert(self.name_of(signal).to_owned(), signal);
        }
        signal
    }

    pub fn is_input(&self, signal: Signal) -> bool {
        self.signals[signal.id].direction == Direction::Input
    }

    /// The first port.
    pub fn clock(&self) -> Signal {
        self.ports[0]
    }

    pub fn name_of(&self, signal: Signal) -> &str {
        &self.signals[signal.id].name
    }

    /// A signal that a later item drives.
    pub fn declare(&mut self, wanted: &str, width: u32) -> Signal {
        let name = self.names.fresh(wanted);
        self.signal(name, width, Direction::Internal)
    }

    pub fn wire(&mut self, wanted: &str, value: impl Into<Expression>) -> Signal {
        let (name, value) = (self.names.fresh(wanted), value.into());
        let signal = self.add(name, value.width, Direction::Internal);
        self.items.push(Item::Wire(signal, value));
        signal
    }

    pub fn multiplexer(&mut self, wanted: &str, index: Signal, options: Vec<Expression>) -> Signal {
        let name = self.names.fresh_stem(wanted, &["", "_options"]);
        let options_name = format!("{name}_options");
        let output = self.add(name, options[0].width, Direction::Internal);
        self.items.push(Item::Multiplexer { output, index, options, options_name });
        output
    }

    pub fn assign(&mut self, signal: Signal, value: impl Into<Expression>) {
        self.items.push(Item::Assign(signal, value.into()));
    }

    /// Makes a declared signal a register.
    pub fn register(&mut self, signal: Signal, loads: impl Into<Vec<(Expression, Expression)>>) {
        self.items.push(Item::Register(Register { signal, loads: loads.into(), is_stateful: false }));
    }

    /// A new register that takes a value whenever it is enabled.
    pub fn delayed(
        &mut self,
        wanted: &str,
        enable: impl Into<Expression>,
        value: impl Into<Expression>,
    ) -> Signal {
        let value = value.into();
        let signal = self.declare(wanted, value.width);
        self.register(signal, [(enable.into(), value)]);
        signal
    }

    pub fn heading(&mut self, title: impl Into<String>) {
        self.items.push(Item::Heading(title.into()));
    }

    pub fn instance(&mut self, wanted: &str, module: Arc<Module>, connections: Vec<(Signal, Expression)>) {
        let name = self.names.fresh(&format!("{wanted}_instance"));
        self.items.push(Item::Instance(Instance { name, module, connections }));
    }

    /// An instance of a hand-written module. Its ports are given by name, each with its direction and value.
    pub fn template_instance<Port: Into<String>>(
        &mut self,
        wanted: &str,
        module: &str,
        template: Template,
        ports: impl IntoIterator<Item = (Port, Direction, Expression)>,
    ) {
        let (mut inner, mut connections) = (Self::default(), Vec::new());
        for (port, direction, value) in ports {
            connections.push((inner.signal(port, value.width, direction), value));
        }
        self.instance(wanted, inner.finish(module, Vec::new(), |_| Body::Template(template)), connections);
    }

    pub fn finish(self, name: &str, title: Vec<String>, body: impl FnOnce(Vec<Item>) -> Body) -> Arc<Module> {
        let Self { signals, ports, items, graphs, .. } = self;
        Arc::new(Module { name: name.to_owned(), title, signals, ports, body: body(items), graphs })
    }
}
