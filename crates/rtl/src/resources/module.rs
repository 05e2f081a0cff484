//! One module as gates. Its units are taken in whole. A kernel's instance is summarised apart, once for each
//! set of constants that it is given, so that an array of a thousand cells costs no more than a few.

use std::rc::Rc;

use alluvion_ir::{BigInt, Span};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::cells::{self, Cell};
use super::gates::{Bit, Gates};
use super::words::{Word, choose, constant, evaluate, select};
use super::{Cost, Tally, memory, templates};
use crate::netlist::{
    Body, Expression, Instance, Item, Memory, MemoryAccess, MemoryShape, Module, Register, Signal, SignalId,
    Template,
};
use crate::part::{Element, MemoryStyle, MemoryUse, Part, Piece};

/// A register that proves constant may make others so, and then the gates are built again, this often at most.
const MAX_ROUNDS: usize = 6;

/// What an instance of a module takes.
pub struct Summary<'netlist> {
    pub function: Option<String>,
    pub origins: Vec<Origin<'netlist>>,
    /// For each origin.
    pub tallies: Vec<Tally>,
    pub cells: Vec<Cell>,
    pub kernels: Vec<Rc<Summary<'netlist>>>,
    /// For each input, the bits that matter. Synthesis flattens the design, so a caller keeps only those.
    needed: SecondaryMap<SignalId, Vec<bool>>,
}

/// One item of the netlist.
pub struct Origin<'netlist> {
    pub module: &'netlist Module,
    /// What it drives.
    pub signals: Vec<SignalId>,
    pub span: Option<&'netlist Span>,
    pub is_queue: bool,
}

/// Signals of which some bits are known before any gate is built. `None` is a bit that varies.
type Constants = Vec<(SignalId, Vec<Option<Bit>>)>;

/// What a module's inputs are driven by.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Surroundings {
    constants: Constants,
    /// The inputs that come later than a flip-flop's output.
    late: Vec<(SignalId, Cost)>,
    /// Whether its outputs lead to other logic. Those of the top module are taken to lead to flip-flops.
    is_inner: bool,
}

impl Surroundings {
    /// Those of a top module, of which these inputs come from block RAMs.
    pub fn outside(from_block_rams: &[Signal]) -> Self {
        let late = from_block_rams.iter().map(|port| (port.id, Cost::of(Element::MemoryOutput))).collect();
        Self { late, ..Self::default() }
    }
}

pub struct Summaries<'netlist> {
    pub part: &'netlist Part,
    pub known: FxHashMap<(&'netlist str, Surroundings), Rc<Summary<'netlist>>>,
}

impl<'netlist> Summaries<'netlist> {
    pub fn of(&mut self, module: &'netlist Module, surroundings: Surroundings) -> Rc<Summary<'netlist>> {
        let key = (module.name.as_str(), surroundings);
        if let Some(summary) = self.known.get(&key) {
            return summary.clone();
        }
        let Surroundings { constants, late, is_inner } = key.1.clone();
        let mut constants: FxHashMap<_, _> = constants.into_iter().chain(table_constants(module)).collect();
        let late: FxHashMap<_, _> = late.into_iter().chain(block_outputs(module, self.part)).collect();
        let mut round = 1;
        loop {
            let gates = Gates::new(self.part.logic);
            let (origins, kernels, blocks, constant_tables) = Default::default();
            let mut sketch = Sketch { summaries: self, gates, origins, kernels, blocks, constant_tables };
            sketch.begin(Origin { module, signals: Vec::new(), span: None, is_queue: false });
            let (words, proved) = Default::default();
            let mut scope = Scope { words, constants: &constants, late: late.clone(), proved };
            for port in module.ports.values().filter(|port| !module.is_output(**port)) {
                sketch.begin(Origin { module, signals: vec![port.id], span: None, is_queue: false });
                scope.read(&mut sketch.gates, module, *port);
            }
            sketch.add_items(module, &mut scope, None);
            if scope.proved.is_empty() || round == MAX_ROUNDS {
                let summary = Rc::new(sketch.finish(module, &mut scope, is_inner));
                self.known.insert(key, summary.clone());
                return summary;
            }
            let proved = scope.proved;
            constants.extend(proved);
            round += 1;
        }
    }
}

/// The signals that a module's memories and hand-written modules drive with data, and when those come.
fn block_outputs(module: &Module, part: &Part) -> Vec<(SignalId, Cost)> {
    let mut outputs = Vec::new();
    for instance in module.instances() {
        for (port, signal) in instance.outputs() {
            match &instance.module.body {
                Body::Memory(memory) => outputs.push((signal.id, memory::costs(memory.usage(), part).output)),
                Body::Template(template)
                    if instance.module.name_of(port) == templates::data_ports(*template).1 =>
                {
                    outputs.push((signal.id, templates::output_cost(*template, part)))
                }
                _ => {}
            }
        }
    }
    outputs.retain(|(_, cost)| *cost != Cost::default());
    outputs
}

/// The outputs of constant memories: a bit that is the same in every element is that constant.
fn table_constants(module: &Module) -> Constants {
    let mut constants = Constants::new();
    for instance in module.instances() {
        let Body::Memory(Memory { shape, writes, .. }) = &instance.module.body else { continue };
        let Some(contents) = shape.contents.as_ref().filter(|_| writes.is_empty()) else { continue };
        let (mut every, mut any) =
            (BigInt::from(if contents.len() < shape.size { 0 } else { -1 }), BigInt::ZERO);
        for (_, element) in contents {
            every &= element;
            any |= element;
        }
        let bit = |place: u64| (every.bit(place) == any.bit(place)).then(|| Bit::constant(any.bit(place)));
        let bits: Vec<_> = (0..shape.width.into()).map(bit).collect();
        constants.extend(instance.outputs().map(|(_, signal)| (signal.id, bits.clone())));
    }
    constants
}

/// The signals of one instance.
struct Scope<'round> {
    words: SecondaryMap<SignalId, Option<Word>>,
    constants: &'round FxHashMap<SignalId, Vec<Option<Bit>>>,
    late: FxHashMap<SignalId, Cost>,
    /// The signals that were read before their drivers showed them to be constant.
    proved: Constants,
}

impl Scope<'_> {
    /// A signal that has no driver so far is made of free wires, which its driver connects later.
    fn read(&mut self, gates: &mut Gates, module: &Module, Signal { id, low, width }: Signal) -> Word {
        let word = self.words[id].get_or_insert_with(|| {
            let (known, cost) = (self.constants.get(&id), self.late.get(&id).copied().unwrap_or_default());
            let bit = |place| known.and_then(|bits| bits[place]).unwrap_or_else(|| gates.source(cost));
            Word::plain((0..module.signals[id].width as usize).map(bit).collect())
        });
        Word { bits: word.bits[low as usize..][..width as usize].to_vec(), is_computed: word.is_computed }
    }

    fn value(&mut self, gates: &mut Gates, module: &Module, expression: &Expression) -> Word {
        evaluate(gates, expression, &mut |gates, signal| self.read(gates, module, signal))
    }

    fn drive(&mut self, gates: &mut Gates, signal: Signal, word: Word) {
        let Some(early) = &self.words[signal.id] else {
            self.words[signal.id] = Some(word);
            return;
        };
        if word.bits.iter().zip(&early.bits).any(|(bit, early)| bit.is_constant() && !early.is_constant()) {
            self.proved.push((signal.id, known_bits(&word.bits)));
        }
        for (wire, bit) in early.bits.iter().zip(word.bits) {
            gates.alias(*wire, bit);
        }
    }
}

fn known_bits(bits: &[Bit]) -> Vec<Option<Bit>> {
    bits.iter().map(|bit| bit.is_constant().then_some(*bit)).collect()
}

/// What is counted by a formula, once it is known which of its bits matter.
enum Block<'netlist> {
    /// With the data of each read port, and how many of the first addresses a read can have.
    Memory(&'netlist Memory, Vec<Vec<Bit>>, u64),
    /// With the data that it gives.
    Template(Template, Vec<Bit>),
}

struct Sketch<'own, 'netlist> {
    summaries: &'own mut Summaries<'netlist>,
    gates: Gates,
    origins: Vec<Origin<'netlist>>,
    kernels: Vec<Rc<Summary<'netlist>>>,
    /// Each with its origin.
    blocks: Vec<(Block<'netlist>, u32)>,
    /// The origins that are tables of constants.
    constant_tables: Vec<u32>,
}

impl<'netlist> Sketch<'_, 'netlist> {
    fn begin(&mut self, origin: Origin<'netlist>) {
        self.gates.origin = self.origins.len() as u32;
        self.origins.push(origin);
    }

    /// `span` is the user's line, until an item gives another.
    fn add_items(&mut self, module: &'netlist Module, scope: &mut Scope, mut span: Option<&'netlist Span>) {
        for item in module.items() {
            alluvion_ir::interrupt::checkpoint();
            let origin = |signals| Origin { module, signals, span, is_queue: false };
            let (signal, word) = match item {
                Item::Declare(_) => continue,
                Item::Heading(_) => {
                    span = None;
                    continue;
                }
                Item::Source(source) => {
                    span = Some(source);
                    continue;
                }
                Item::Wire(signal, value) | Item::Assign(signal, value) => {
                    self.begin(origin(vec![signal.id]));
                    (*signal, scope.value(&mut self.gates, module, value))
                }
                Item::Multiplexer { output, index, options, .. } => {
                    self.begin(origin(vec![output.id]));
                    (*output, self.multiplexer(module, scope, *index, options))
                }
                Item::Register(register) => {
                    self.begin(origin(Vec::new()));
                    (register.signal, self.register(module, scope, register))
                }
                Item::Instance(instance) => {
                    let is_queue = matches!(instance.module.body, Body::Template(Template::Queue { .. }));
                    let signals = instance.outputs().map(|(_, signal)| signal.id).collect();
                    self.begin(Origin { is_queue, ..origin(signals) });
                    self.add_instance(module, scope, instance, span);
                    continue;
                }
            };
            scope.drive(&mut self.gates, signal, word);
        }
    }

    fn multiplexer(
        &mut self,
        module: &Module,
        scope: &mut Scope,
        index: Signal,
        options: &[Expression],
    ) -> Word {
        let gates = &mut self.gates;
        let options: Vec<_> = options.iter().map(|option| scope.value(gates, module, option).bits).collect();
        if options.iter().flatten().all(|bit| bit.is_constant()) {
            self.constant_tables.push(gates.origin);
        }
        let index = scope.read(gates, module, index).bits;
        Word { bits: choose(gates, &index, options), is_computed: true }
    }

    fn register(&mut self, module: &Module, scope: &mut Scope, register: &Register) -> Word {
        let gates = &mut self.gates;
        let ((condition, value), earlier) = register.loads.split_last().expect("something loads it");
        let (mut enable, mut data) =
            (scope.value(gates, module, condition).bits[0], scope.value(gates, module, value));
        for (condition, value) in earlier.iter().rev() {
            let (condition, value) =
                (scope.value(gates, module, condition).bits[0], scope.value(gates, module, value));
            data.bits = select(gates, condition, &value.bits, &data.bits);
            enable = gates.or(condition, enable);
        }
        for bit in &mut data.bits {
            *bit = gates.register(*bit, enable);
        }
        data
    }

    fn add_instance(
        &mut self,
        module: &Module,
        scope: &mut Scope,
        instance: &'netlist Instance,
        span: Option<&'netlist Span>,
    ) {
        let (inner, part) = (&*instance.module, self.summaries.part);
        let mut words = SecondaryMap::<SignalId, Option<Word>>::new();
        let is_unit = matches!(inner.body, Body::Logic(_, None));
        for (port, value) in instance.inputs() {
            // The multiplexer before a unit counts as its input, so that a register can be put between the two.
            if is_unit {
                self.begin(Origin { module: inner, signals: vec![port.id], span, is_queue: false });
            }
            words[port.id] = Some(Word::plain(scope.value(&mut self.gates, module, value).bits));
        }
        if is_unit {
            let late = block_outputs(inner, part).into_iter().collect();
            let mut own = Scope { words, constants: &FxHashMap::default(), late, proved: Vec::new() };
            self.add_items(inner, &mut own, span);
            for (port, signal) in instance.outputs() {
                let word = own.read(&mut self.gates, inner, port);
                scope.drive(&mut self.gates, signal, word);
            }
            return;
        }
        if let Body::Memory(memory) = &inner.body
            && memory.writes.is_empty()
            && memory.usage().form(part).style == MemoryStyle::Logic
        {
            let bits = |port: Signal| &words[port.id].as_ref().expect("every port is connected").bits[..];
            for (read, (_, signal)) in memory.reads.iter().zip(instance.outputs()) {
                let word = self.logic_table(&memory.shape, bits(read.address), bits(read.enable)[0]);
                scope.drive(&mut self.gates, signal, word);
            }
            return;
        }
        for (port, signal) in instance.outputs() {
            words[port.id] = Some(scope.read(&mut self.gates, module, signal));
        }
        let bits = |port: Signal| &words[port.id].as_ref().expect("every port is connected").bits[..];
        match &inner.body {
            Body::Logic(..) => self.add_kernel(instance, &scope.late, bits),
            Body::Memory(memory) => self.add_memory(memory, bits),
            Body::Template(template) => self.add_template(instance, *template, bits),
        }
    }

    /// One read of a constant memory that is too small for a RAM. Its size depends on what it holds.
    fn logic_table(&mut self, shape: &MemoryShape, address: &[Bit], enable: Bit) -> Word {
        let mut entries = vec![vec![Bit::ZERO; shape.width as usize]; shape.size];
        for (position, element) in shape.contents.iter().flatten() {
            entries[*position] = constant(element, shape.width as usize);
        }
        self.constant_tables.push(self.gates.origin);
        let entry = choose(&mut self.gates, address, entries);
        Word {
            bits: entry.into_iter().map(|bit| self.gates.register(bit, enable)).collect(),
            is_computed: true,
        }
    }

    fn add_kernel<'bits>(
        &mut self,
        instance: &'netlist Instance,
        late: &FxHashMap<SignalId, Cost>,
        bits: impl Fn(Signal) -> &'bits [Bit],
    ) {
        let mut surroundings = Surroundings { is_inner: true, ..Surroundings::default() };
        for (port, value) in instance.inputs() {
            if bits(*port).iter().any(|bit| bit.is_constant()) {
                surroundings.constants.push((port.id, known_bits(bits(*port))));
            }
            let cost = value.as_signal().and_then(|signal| late.get(&signal.id));
            surroundings.late.extend(cost.map(|cost| (port.id, *cost)));
        }
        let summary = self.summaries.of(&instance.module, surroundings);
        for (port, _) in instance.inputs() {
            let needed =
                bits(*port).iter().zip(&summary.needed[port.id]).filter(|(_, is_needed)| **is_needed);
            let end = self.gates.end(Cost::default(), &Vec::from_iter(needed.map(|(bit, _)| *bit)));
            self.gates.outputs.push(end);
        }
        self.kernels.push(summary);
    }

    fn add_memory<'bits>(&mut self, memory: &'netlist Memory, bits: impl Fn(Signal) -> &'bits [Bit]) {
        let (gates, costs) = (&mut self.gates, memory::costs(memory.usage(), self.summaries.part));
        let controls = |port: &MemoryAccess<Signal>| [bits(port.enable), bits(port.address)].concat();
        let writing = gates.end(costs.write, &memory.writes.iter().flat_map(controls).collect::<Vec<_>>());
        let mut written = Vec::new();
        for place in 0..memory.shape.width as usize {
            let data: Vec<_> = memory.writes.iter().map(|write| bits(write.data)[place]).collect();
            written.push(gates.end(costs.write_data, &data));
        }
        for read in &memory.reads {
            let reading = gates.end(costs.read, bits(read.address));
            let enabled = gates.end(Cost { tables: 0, ..costs.write }, bits(read.enable));
            for (bit, data) in bits(read.data).iter().zip(&written) {
                gates.feed(*bit, &[reading, enabled, writing, *data]);
            }
        }
        let reads = memory.reads.iter().map(|read| bits(read.data).to_vec());
        let highest = |read: &MemoryAccess<Signal>| {
            let address = bits(read.address).iter().rev();
            address.fold(0, |high: u64, bit| 2 * high + u64::from(gates.resolved(*bit) != Bit::ZERO))
        };
        let reached = 1 + memory.reads.iter().map(highest).max().unwrap_or(0);
        self.blocks.push((Block::Memory(memory, reads.collect(), reached), gates.origin));
    }

    fn add_template<'bits>(
        &mut self,
        instance: &Instance,
        template: Template,
        bits: impl Fn(Signal) -> &'bits [Bit],
    ) {
        let (gates, inner) = (&mut self.gates, &instance.module);
        let part = self.summaries.part;
        let cost = |port: &str| templates::input_cost(template, port, part);
        let (taken, given) = templates::data_ports(template);
        let inside = gates.source(templates::inner_cost(template, part));
        let mut controls = vec![inside];
        for (port, _) in instance.inputs().skip(1).filter(|(port, _)| Some(inner.name_of(*port)) != taken) {
            controls.push(gates.end(cost(inner.name_of(*port)), bits(*port)));
        }
        let given = bits(inner.ports[given]);
        for (place, output) in given.iter().enumerate() {
            let data = taken.map(|taken| gates.end(cost(taken), &bits(inner.ports[taken])[place..=place]));
            gates.feed(*output, data.as_slice());
            gates.feed(*output, &controls);
        }
        // A multiplier whose product nothing reads is left out. The others have handshakes that still matter.
        if !matches!(template, Template::Multiplier { .. }) {
            gates.outputs.extend(controls);
        }
        self.blocks.push((Block::Template(template, given.to_vec()), gates.origin));
    }

    fn finish(mut self, module: &Module, scope: &mut Scope, is_inner: bool) -> Summary<'netlist> {
        let (outputs, inputs): (Vec<Signal>, Vec<_>) =
            module.ports.values().partition(|port| module.is_output(**port));
        self.gates.origin = 0;
        for port in outputs {
            // A single bit is a handshake or an enable, which goes on to the registers that it controls.
            let cost = Cost { loads: if port.width == 1 { 16 } else { 1 }, ..Cost::of(Element::Port) };
            let word = scope.read(&mut self.gates, module, port);
            let end = self.gates.end(if is_inner { cost } else { Cost::default() }, &word.bits);
            self.gates.outputs.push(end);
        }
        self.gates.resolve_aliases();
        let (part, uses) = (self.summaries.part, self.gates.uses());
        let is_used = |bit: &Bit| uses.has(self.gates.resolved(*bit));
        let mut tallies = vec![Tally::default(); self.origins.len()];
        for (block, origin) in &self.blocks {
            tallies[*origin as usize] = match block {
                Block::Memory(memory, reads, reached) => {
                    memory::tally(used_memory(memory, reads, is_used), *reached, part)
                }
                Block::Template(Template::Multiplier { .. }, bits) if !bits.iter().any(is_used) => continue,
                Block::Template(template, bits) => {
                    templates::tally(*template, bits.iter().filter(|bit| is_used(bit)).count() as u64, part)
                }
            };
        }
        let early = |(block, _): &(Block, u32)| match block {
            Block::Template(Template::Multiplier { stages: 2, .. }, bits) if bits.iter().all(is_used) => {
                Some(bits[0])
            }
            _ => None,
        };
        let early_products = self.blocks.iter().filter_map(early).collect();
        let mut needed = SecondaryMap::new();
        for port in inputs {
            if let Some(word) = &scope.words[port.id] {
                needed[port.id] = word.bits.iter().map(is_used).collect();
            }
        }
        let function = match &module.body {
            Body::Logic(_, Some(probes)) => Some(probes.function.clone()),
            _ => None,
        };
        self.gates.early_products = early_products;
        let cells = cells::pack(self.gates, &uses, part, &mut tallies);
        for origin in self.constant_tables {
            let pieces = &mut tallies[origin as usize].pieces;
            let tables = std::mem::take(&mut pieces[Piece::Table]);
            pieces[Piece::ConstantTable] += tables;
        }
        Summary { function, origins: self.origins, tallies, cells, kernels: self.kernels, needed }
    }
}

/// Without the read ports and the bits that nothing needs.
fn used_memory(memory: &Memory, reads: &[Vec<Bit>], is_used: impl Fn(&Bit) -> bool) -> MemoryUse {
    let is_stored = |place: &usize| reads.iter().any(|bits| is_used(&bits[*place]));
    MemoryUse {
        width: (0..memory.shape.width as usize).filter(is_stored).count() as u64,
        reads: reads.iter().filter(|bits| bits.iter().any(&is_used)).count() as u64,
        ..memory.usage()
    }
}
