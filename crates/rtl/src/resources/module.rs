//! One module as gates. Its units are taken in whole. A kernel's instance is summarised apart, once for each
//! set of constants that it is given, so that an array of a thousand cells costs no more than a few.

use std::rc::Rc;

use alluvion_ir::BigInt;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::gates::{Bit, Gates, Uses};
use super::memory::MemoryUse;
use super::words::{Word, evaluate, select};
use super::{Resources, templates};
use crate::netlist::{
    Body, Expression, Instance, Item, Memory, Module, Register, Signal, SignalId, Template,
};
use crate::part::Part;

/// A register that proves constant may make others so, and then the gates are built again, this often at most.
const MAX_ROUNDS: usize = 6;

/// What an instance of a module takes.
pub struct Summary {
    pub function: Option<String>,
    /// Without its kernels and its queues.
    pub own: Resources,
    pub queues: Resources,
    pub kernels: Vec<Rc<Summary>>,
    /// For each input, the bits that matter. Synthesis flattens the design, so a caller keeps only those.
    needed: SecondaryMap<SignalId, Vec<bool>>,
}

/// Signals of which some bits are known before any gate is built. `None` is a bit that varies.
type Constants = Vec<(SignalId, Vec<Option<Bit>>)>;

pub struct Summaries<'netlist> {
    pub part: &'netlist Part,
    pub known: FxHashMap<(&'netlist str, Constants), Rc<Summary>>,
}

impl<'netlist> Summaries<'netlist> {
    pub fn of(&mut self, module: &'netlist Module, inputs: Constants) -> Rc<Summary> {
        let key = (module.name.as_str(), inputs);
        if let Some(summary) = self.known.get(&key) {
            return summary.clone();
        }
        let mut constants: FxHashMap<_, _> = key.1.iter().cloned().chain(table_constants(module)).collect();
        let mut round = 1;
        loop {
            let mut sketch =
                Sketch { summaries: self, gates: Gates::default(), kernels: Vec::new(), blocks: Vec::new() };
            let mut scope = Scope { words: SecondaryMap::new(), constants: &constants, proved: Vec::new() };
            sketch.add_items(module, &mut scope);
            if scope.proved.is_empty() || round == MAX_ROUNDS {
                let summary = Rc::new(sketch.count(module, &mut scope));
                self.known.insert(key, summary.clone());
                return summary;
            }
            let proved = scope.proved;
            constants.extend(proved);
            round += 1;
        }
    }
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
    /// The signals that were read before their drivers showed them to be constant.
    proved: Constants,
}

impl Scope<'_> {
    /// A signal that has no driver so far is made of free wires, which its driver connects later.
    fn read(&mut self, gates: &mut Gates, module: &Module, Signal { id, low, width }: Signal) -> Word {
        let word = self.words[id].get_or_insert_with(|| {
            Word::plain(match self.constants.get(&id) {
                Some(bits) => bits.iter().map(|bit| bit.unwrap_or_else(|| gates.wire())).collect(),
                None => gates.wires(module.signals[id].width),
            })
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
        if word.is_constant() && !early.is_constant() {
            self.proved.push((signal.id, word.bits.iter().copied().map(Some).collect()));
        }
        for (wire, bit) in early.bits.iter().zip(word.bits) {
            gates.connect(*wire, &[bit]);
        }
    }
}

/// What is counted by a formula, once it is known which of its bits matter.
enum Block<'netlist> {
    /// With the data of each read port.
    Memory(&'netlist Memory, Vec<Vec<Bit>>),
    /// With the data that it gives.
    Template(Template, Vec<Bit>),
}

struct Sketch<'own, 'netlist> {
    summaries: &'own mut Summaries<'netlist>,
    gates: Gates,
    kernels: Vec<Rc<Summary>>,
    blocks: Vec<Block<'netlist>>,
}

impl<'netlist> Sketch<'_, 'netlist> {
    fn add_items(&mut self, module: &'netlist Module, scope: &mut Scope) {
        for item in module.items() {
            alluvion_ir::interrupt::checkpoint();
            let (signal, word) = match item {
                Item::Heading(_) | Item::Source(_) | Item::Declare(_) => continue,
                Item::Wire(signal, value) | Item::Assign(signal, value) => {
                    (*signal, scope.value(&mut self.gates, module, value))
                }
                Item::Multiplexer { output, index, options, .. } => {
                    (*output, self.multiplexer(module, scope, *index, options))
                }
                Item::Register(register) => (register.signal, self.register(module, scope, register)),
                Item::Instance(instance) => {
                    self.add_instance(module, scope, instance);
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
        let mut level: Vec<_> =
            options.iter().map(|option| scope.value(gates, module, option).bits).collect();
        for bit in scope.read(gates, module, index).bits {
            level = level.chunks(2).map(|pair| select(gates, bit, &pair[pair.len() - 1], &pair[0])).collect();
        }
        Word { bits: level.remove(0), is_computed: true }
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

    fn add_instance(&mut self, module: &Module, scope: &mut Scope, instance: &'netlist Instance) {
        let inner = &*instance.module;
        let mut words = SecondaryMap::<SignalId, Option<Word>>::new();
        for (port, value) in instance.inputs() {
            words[port.id] = Some(Word::plain(scope.value(&mut self.gates, module, value).bits));
        }
        if let Body::Logic(_, None) = inner.body {
            let mut own = Scope { words, constants: &FxHashMap::default(), proved: Vec::new() };
            self.add_items(inner, &mut own);
            for (port, signal) in instance.outputs() {
                let word = own.read(&mut self.gates, inner, port);
                scope.drive(&mut self.gates, signal, word);
            }
            return;
        }
        for (port, signal) in instance.outputs() {
            words[port.id] = Some(scope.read(&mut self.gates, module, signal));
        }
        let bits = |port: Signal| &words[port.id].as_ref().expect("every port is connected").bits[..];
        match &inner.body {
            Body::Logic(..) => {
                let inputs = || instance.inputs().map(|(port, _)| (port.id, bits(*port)));
                let fixed = inputs().filter(|(_, bits)| bits.iter().all(|bit| bit.is_constant()));
                let constants = fixed.map(|(port, bits)| (port, bits.iter().copied().map(Some).collect()));
                let summary = self.summaries.of(inner, constants.collect());
                for (port, bits) in inputs() {
                    let needed = bits.iter().zip(&summary.needed[port]).filter(|(_, is_needed)| **is_needed);
                    self.gates.outputs.extend(needed.map(|(bit, _)| *bit));
                }
                self.kernels.push(summary);
            }
            Body::Memory(memory) => {
                for read in &memory.reads {
                    let controls = self.gates.wire();
                    for port in memory.writes.iter().chain([read]) {
                        self.gates.connect(controls, &[bits(port.enable), bits(port.address)].concat());
                    }
                    for (place, bit) in bits(read.data).iter().enumerate() {
                        let written = memory.writes.iter().map(|write| bits(write.data)[place]);
                        self.gates.connect(*bit, &Vec::from_iter(written.chain([controls])));
                    }
                }
                let reads = memory.reads.iter().map(|read| bits(read.data).to_vec());
                self.blocks.push(Block::Memory(memory, reads.collect()));
            }
            Body::Template(template) => {
                let (taken, given) = templates::data_ports(*template);
                for (port, _) in instance.inputs().filter(|(port, _)| Some(inner.name_of(*port)) != taken) {
                    self.gates.outputs.extend(bits(*port));
                }
                let given = bits(inner.ports[given]);
                for (output, input) in
                    given.iter().zip(taken.map_or(&[][..], |taken| bits(inner.ports[taken])))
                {
                    self.gates.connect(*output, &[*input]);
                }
                self.blocks.push(Block::Template(*template, given.to_vec()));
            }
        }
    }

    fn count(mut self, module: &Module, scope: &mut Scope) -> Summary {
        let (outputs, inputs): (Vec<Signal>, Vec<_>) =
            module.ports.values().partition(|port| module.is_output(**port));
        for port in outputs {
            let word = scope.read(&mut self.gates, module, port);
            self.gates.outputs.extend(word.bits);
        }
        let (part, uses) = (self.summaries.part, self.gates.uses());
        let (mut own, mut queues) =
            (self.gates.count(&uses, part.table_inputs as usize), Resources::default());
        for block in &self.blocks {
            match block {
                Block::Memory(memory, reads) => own += used_memory(memory, reads, &uses).resources(part),
                Block::Template(template, bits) => {
                    let total = if let Template::Queue { .. } = template { &mut queues } else { &mut own };
                    *total += templates::resources(
                        *template,
                        bits.iter().filter(|bit| uses.has(**bit)).count() as u64,
                        part,
                    );
                }
            }
        }
        let mut needed = SecondaryMap::new();
        for port in inputs {
            if let Some(word) = &scope.words[port.id] {
                needed[port.id] = word.bits.iter().map(|bit| uses.has(*bit)).collect();
            }
        }
        let function = if let Body::Logic(_, Some(probes)) = &module.body {
            Some(probes.function.clone())
        } else {
            None
        };
        Summary { function, own, queues, kernels: self.kernels, needed }
    }
}

/// Without the read ports and the bits that nothing needs.
fn used_memory(memory: &Memory, reads: &[Vec<Bit>], uses: &Uses) -> MemoryUse {
    let is_stored = |place: &usize| reads.iter().any(|bits| uses.has(bits[*place]));
    MemoryUse {
        width: (0..memory.shape.width as usize).filter(is_stored).count() as u64,
        size: memory.shape.size as u64,
        reads: reads.iter().filter(|bits| bits.iter().any(|bit| uses.has(*bit))).count() as u64,
        writes: memory.writes.len() as u64,
        fields: memory.writes.first().map_or(1, |write| write.enable.width.into()),
        shares_port: memory.has_shared_port(),
        shows_writes: false,
    }
}
