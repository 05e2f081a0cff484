//! From a prepared function to its circuit. Loops that hold loops become control between steps;
//! everything else is if-converted into the graph of one step.

mod arithmetic;
mod control;
mod datapath;
mod library;
mod memory;
mod operators;
mod order;
mod registers;

use std::mem;

use alluvion_ir::analysis::{Guards, Interval, Ranges};
use alluvion_ir::storage::{BankLayout, Placement, Placements, items_in_memory, placements};
use alluvion_ir::{
    ArrayType, BigInt, Block, Function, Global, HostPipe, Key, Operation, Scalar, Span, Type, Value, Values,
    walk,
};
use indexmap::IndexMap;
pub use library::Library;
use rustc_hash::FxHashMap;

use crate::bus::Link;
use crate::circuit::{BankId, Binding, Circuit, Home, NodeId, StepId, Storage, StorageId, Stream, StreamId};

/// What is known about a function's values.
pub struct Facts {
    pub ranges: Ranges,
    pub guards: Guards,
    pub placements: Placements,
    /// For each item that lies in its stream's memory, the parameter for that memory.
    items_in_memory: FxHashMap<Value, Value>,
    /// The parameters that say where a window starts.
    origins: Vec<Value>,
    pub is_region: bool,
    /// Whether any kernel of the design makes stream calls that do not block.
    pub polls: bool,
}

impl Facts {
    pub fn new(function: &Function, polls: bool) -> Self {
        let placements = placements(function);
        let origins = placements.values().flat_map(|placement| placement.origins.iter().flatten());
        Self {
            origins: origins.map(|position| function.parameters[*position]).collect(),
            ranges: Ranges::new(function),
            guards: Guards::new(function),
            placements,
            items_in_memory: items_in_memory(function).into_iter().collect(),
            is_region: alluvion_dataflow::is_region(function),
            polls,
        }
    }

    /// Learns about operations that were added to the function.
    pub fn learn(&mut self, block: &[Operation], values: &Values) {
        walk(block, &mut |operation| {
            self.ranges.record(operation, values);
            self.guards.record(operation, values);
            self.placements.extend(Placement::of(operation));
        });
    }
}

/// Where the value of a scalar is found.
#[derive(Clone, Copy)]
enum Location {
    /// In the graph of a step.
    Node(StepId, NodeId),
    Register(BankId),
}

struct Lowering<'function> {
    values: &'function Values,
    facts: &'function Facts,
    globals: &'function IndexMap<String, Global>,
    library: &'function mut Library,
    circuit: Circuit,
    locations: FxHashMap<Value, Location>,
    /// The register that takes a node past the end of its step.
    kept: FxHashMap<(StepId, NodeId), BankId>,
    storages: FxHashMap<Value, StorageId>,
    /// The constant tables that are logic, with the entries of each bank.
    logic_tables: FxHashMap<StorageId, Vec<Vec<BigInt>>>,
    streams: FxHashMap<Value, StreamId>,
    control: control::Control,
    open: datapath::OpenStep,
}

/// Builds a function's circuit, and marks its steps in the function. `written` is the top function as the
/// user wrote it, which alone knows the fields of a host pipe's packets.
pub fn lower_function(
    function: &mut Function,
    polls: bool,
    globals: &IndexMap<String, Global>,
    written: &Function,
    library: &mut Library,
) -> Circuit {
    let facts = Facts::new(function, polls);
    let mut lowering = Lowering::new(&function.values, &facts, globals, library);
    lowering.circuit.parameters =
        function.parameters.iter().map(|parameter| lowering.parameter(*parameter)).collect();
    let (mut circuit, marked) = lowering.run(mem::take(&mut function.body));
    function.body = marked;
    for stream in circuit.streams.values_mut() {
        stream.packet_data_width =
            stream.host_pipe.as_ref().and_then(|name| HostPipe::packet_width(written, name));
    }
    Circuit { name: function.name.clone(), span: function.span.clone(), ..circuit }
}

/// The circuit of some statements on their own. What they do not declare lies outside.
pub fn lower_block(
    block: Block,
    values: &Values,
    facts: &Facts,
    globals: &IndexMap<String, Global>,
    library: &mut Library,
) -> Circuit {
    Lowering::new(values, facts, globals, library).run(block).0
}

impl<'function> Lowering<'function> {
    fn new(
        values: &'function Values,
        facts: &'function Facts,
        globals: &'function IndexMap<String, Global>,
        library: &'function mut Library,
    ) -> Self {
        Self {
            values,
            facts,
            globals,
            library,
            circuit: Circuit::default(),
            locations: FxHashMap::default(),
            kept: FxHashMap::default(),
            storages: FxHashMap::default(),
            logic_tables: FxHashMap::default(),
            streams: FxHashMap::default(),
            control: control::Control::new(),
            open: datapath::OpenStep::default(),
        }
    }

    /// Also gives the body back, with the marks of its steps.
    fn run(mut self, body: Block) -> (Circuit, Block) {
        let marked = self.sequence(body, true);
        self.close();
        self.circuit.trim();
        operators::choose_operators(&mut self.circuit, self.library);
        (self.circuit, marked)
    }

    fn parameter(&mut self, parameter: Value) -> Binding {
        match self.values[parameter].value_type {
            Type::Stream(_) => Binding::Stream(self.stream(parameter)),
            Type::Array(_) => Binding::Storage(self.storage(parameter), Vec::new()),
            Type::Scalar(_) if self.is_origin(parameter) => Binding::Constant(0.into()),
            Type::Scalar(scalar) => {
                let register =
                    self.register(self.values.name(parameter), Interval::of(scalar), Home::Outside);
                self.locations.insert(parameter, Location::Register(register));
                Binding::Storage(register.storage, Vec::new())
            }
        }
    }

    fn is_origin(&self, value: Value) -> bool {
        self.facts.origins.contains(&value)
    }

    fn add_storage(&mut self, name: &str, range: Interval, placement: Placement, home: Home) -> StorageId {
        let Placement { layout, memory, is_contended, .. } = placement;
        let length = layout.is_dynamic().then(|| {
            self.register(&format!("{name}_length"), Interval::of(Scalar::unsigned(32)), Home::Outside)
                .storage
        });
        let ports = memory.ports.bank_ports().unwrap_or(self.library.part.bank_ports);
        let (name, span) = (name.to_owned(), Span::default());
        self.circuit.storages.push(Storage {
            name,
            span,
            range,
            layout,
            memory,
            home,
            length,
            ports,
            is_contended,
            max_copies: 1,
            buffers: None,
        })
    }

    fn register(&mut self, name: &str, range: Interval, home: Home) -> BankId {
        BankId {
            storage: self.add_storage(name, range, Placement::new(BankLayout::whole(&[])), home),
            bank: 0,
        }
    }

    /// An array's storage. One that this code does not declare is outside.
    fn storage(&mut self, array: Value) -> StorageId {
        let array = self.facts.items_in_memory.get(&array).copied().unwrap_or(array);
        self.storages.get(&array).copied().unwrap_or_else(|| self.declare(array, Home::Outside))
    }

    fn declare(&mut self, array: Value, home: Home) -> StorageId {
        let ArrayType { element, shape } = self.values.array(array);
        let known = self.facts.placements.get(&array).cloned();
        let placement = known.unwrap_or_else(|| Placement::new(BankLayout::whole(shape)));
        let storage = self.add_storage(self.values.name(array), Interval::of(*element), placement, home);
        self.storages.insert(array, storage);
        storage
    }

    fn declare_global(&mut self, array: Value, name: &str) -> StorageId {
        let home = self.globals.get(name).map_or(Home::Outside, |global| Home::Global {
            element: global.array.element,
            initial: global.initial.clone(),
            constant: global.constant,
        });
        let storage = self.declare(array, home);
        if self.circuit.storages[storage].name.is_empty() {
            self.circuit.storages[storage].name = name.to_owned();
        }
        if self.circuit.storages[storage].is_constant() {
            self.plan_table(storage);
        }
        storage
    }

    fn stream(&mut self, stream: Value) -> StreamId {
        *self.streams.entry(stream).or_insert_with(|| {
            let data = &self.values[stream];
            let Type::Stream(stream_type) = &data.value_type else { unreachable!("a stream") };
            let item = ArrayType::new(stream_type.item.element(), stream_type.item.shape());
            self.circuit.streams.push(Stream {
                name: self.values.name(stream).to_owned(),
                width: item.element.width().saturating_mul(item.count() as u32),
                depth: None,
                buffers: None,
                host_pipe: None,
                packet_data_width: None,
                link: None,
                span: Span::default(),
            })
        })
    }

    fn declare_stream(&mut self, operation: &Operation) {
        let position = self.stream(operation.result());
        let stream = &mut self.circuit.streams[position];
        stream.span = operation.span.clone();
        stream.depth = Some(alluvion_dataflow::depth_of(operation, self.values));
        stream.buffers = operation.attributes.get(Key::BUFFERS).map(|count| count as usize);
        if stream.buffers.is_some() {
            stream.width = 1;
        }
        stream.link = Link::of(operation);
        stream.host_pipe = operation.attributes.get(Key::HOST_PIPE).map(str::to_owned);
    }
}
