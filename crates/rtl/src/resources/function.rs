//! One function's module as gates: its steps, and the registers, memories and units that they share.

use std::collections::BTreeMap;
use std::rc::Rc;

use alluvion_ir::{BigInt, StreamAction};

use super::logic::{Logic, constant, select};
use super::netlist::{Bit, Netlist, Uses};
use super::summary::{Summary, include};
use super::{Memory, Resources};
use crate::Design;
use crate::circuit::{Cell, Circuit, Home, Id, Operator, State, Storage};

/// The lookup tables that a stream call adds to its step's stall logic.
const CALL_TABLES: u64 = 3;
const MAX_ROUNDS: usize = 6;

/// Something that stages take turns at, with the number of its port or its copy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shared {
    Read(Cell, usize),
    Write(Cell, usize),
    Put(usize),
    Get(usize),
    Unit(usize, usize),
}

struct Sketch<'design> {
    design: &'design Design,
    circuit: &'design Circuit,
    /// For each storage, its [`common_bits`].
    tables: &'design [Vec<(BigInt, BigInt)>],
    netlist: Netlist,
    /// What is counted without gates.
    extra: Resources,
    /// For each use, when it happens and its operands side by side.
    requests: BTreeMap<Shared, Vec<(Bit, Vec<Bit>)>>,
    answers: BTreeMap<Shared, Vec<Bit>>,
    /// The answers that are known to be constants.
    constants: BTreeMap<Shared, Vec<Bit>>,
}

/// `fixed` gives the parameters that are constants, by their storage. `callees` has one for each launch.
pub fn summarize(
    design: &Design,
    circuit: &Circuit,
    fixed: &[(usize, BigInt)],
    callees: Vec<Rc<Summary>>,
) -> Summary {
    let fixed = fixed.iter().map(|&(storage, ref value)| {
        (Shared::Read(Cell { storage, bank: 0 }, 0), constant(value, circuit.storages[storage].width()))
    });
    let (mut known, tables): (BTreeMap<_, _>, Vec<_>) =
        (fixed.collect(), circuit.storages.iter().map(common_bits).collect());
    // A register or a unit that proves constant may make others so, and then the sketch is drawn again.
    let mut rounds = 0;
    let sketch = loop {
        let (netlist, extra, requests) = (Netlist::default(), Resources::logic(1, 1), BTreeMap::new());
        let (answers, constants) = (known.clone(), known.clone());
        let mut sketch =
            Sketch { design, circuit, tables: &tables, netlist, extra, requests, answers, constants };
        sketch.draw(&callees);
        rounds += 1;
        if sketch.constants.len() == known.len() || rounds == MAX_ROUNDS {
            break sketch;
        }
        known = sketch.constants;
    };
    let uses = sketch.netlist.uses();
    let mut summary = Summary::new(circuit, callees);
    summary.own = sketch.extra + sketch.netlist.count(&uses) + sketch.memories(&uses);
    for (shared, bits) in &sketch.answers {
        let needed = bits.iter().map(|bit| uses.has(*bit));
        match *shared {
            Shared::Read(cell, _) => include(&mut summary.read[cell.storage], needed),
            Shared::Get(stream) => include(&mut summary.taken[stream], needed),
            _ => {}
        }
    }
    summary
}

/// For each bank of a table, the bits that are set in every element and those that are set in any.
fn common_bits(storage: &Storage) -> Vec<(BigInt, BigInt)> {
    let Home::Global { constant: true, .. } = storage.home else { return Vec::new() };
    let mut banks = vec![(BigInt::from(-1), BigInt::ZERO); storage.ports.len()];
    for number in 0..storage.layout.shape.iter().product() {
        let (element, (every, any)) = (storage.initial(number), &mut banks[storage.layout.locate(number).0]);
        *every &= &element;
        *any |= element;
    }
    banks
}

impl Sketch<'_> {
    fn draw(&mut self, callees: &[Rc<Summary>]) {
        let mut callees = callees.iter();
        for state in &self.circuit.states {
            self.step(state);
            self.launches(state, &mut callees);
        }
        for (shared, requests) in std::mem::take(&mut self.requests) {
            self.serve(shared, requests);
        }
    }

    fn note_if_constant(&mut self, shared: Shared, bits: &[Bit]) {
        if bits.iter().all(|bit| bit.is_constant()) {
            self.constants.insert(shared, bits.to_vec());
        }
    }

    fn answer(&mut self, shared: Shared, width: u32) -> Vec<Bit> {
        let table =
            if let Shared::Read(cell, _) = shared { self.tables[cell.storage].get(cell.bank) } else { None };
        let bit = |place: u64| match table {
            Some((every, any)) if every.bit(place) == any.bit(place) => Bit::constant(any.bit(place)),
            _ => self.netlist.wire(),
        };
        self.answers.entry(shared).or_insert_with(|| (0..width.into()).map(bit).collect()).clone()
    }

    /// The bits of a bank's address and of its element.
    fn widths(&self, cell: Cell) -> [u32; 2] {
        let storage = &self.circuit.storages[cell.storage];
        [if storage.layout.is_registers() { 0 } else { storage.layout.address_width() }, storage.width()]
    }

    fn step(&mut self, state: &State) {
        let (graph, depth) = (&state.graph, state.step.depth);
        let interval = state.step.pipeline.as_ref().map_or(depth, |pipeline| pipeline.interval);
        let mut logic = Logic::new(graph, &state.schedule, interval, self.netlist.wires(depth as u32));
        let mut waiting = if self.design.stallable { depth } else { 0 };
        for id in (0..graph.nodes.len()).filter(|id| graph[*id].is_built()) {
            let (stage, port) = (state.schedule.stages[id], state.schedule.resources[id]);
            match graph[id].operator {
                Operator::Read(cell) => {
                    logic.define(id, stage, vec![self.answer(Shared::Read(cell, 0), self.widths(cell)[1])]);
                }
                Operator::Write(cell) => {
                    self.request(&mut logic, state, id, Shared::Write(cell, 0), &self.widths(cell)[1..]);
                }
                Operator::Load(cell) => {
                    self.request(&mut logic, state, id, Shared::Read(cell, port), &self.widths(cell)[..1]);
                    logic.define(
                        id,
                        stage + 1,
                        vec![self.answer(Shared::Read(cell, port), self.widths(cell)[1])],
                    );
                }
                Operator::Store(cell) => {
                    self.request(&mut logic, state, id, Shared::Write(cell, port), &self.widths(cell));
                }
                Operator::Unit(unit) => {
                    let ((_, types, result), built) =
                        self.design.library.units.get_index(unit).expect("it was built");
                    let operands = types.iter().enumerate();
                    let operands = operands.flat_map(|(position, scalar)| {
                        logic.operand(&mut self.netlist, id, position, scalar.width())
                    });
                    let (shared, request) = (Shared::Unit(unit, port), operands.collect());
                    self.requests.entry(shared).or_default().push((logic.advance[stage], request));
                    logic.define(id, stage + built.latency, vec![self.answer(shared, result.width())]);
                }
                Operator::Call(stream, action) => {
                    let widths = &[self.circuit.streams[stream].width][..graph[id].operands.len() - 1];
                    let guard = logic.operand(&mut self.netlist, id, 0, 1)[0];
                    self.netlist.outputs.push(guard);
                    if !widths.is_empty() {
                        self.request(&mut logic, state, id, Shared::Put(stream), widths);
                    }
                    if action != StreamAction::Put {
                        let mut answer = match action {
                            StreamAction::Get | StreamAction::TryGet => {
                                self.answer(Shared::Get(stream), self.circuit.streams[stream].width)
                            }
                            _ => Vec::new(),
                        };
                        answer.push(self.netlist.wire());
                        let enable = self.netlist.wire();
                        let held: Vec<_> =
                            answer.iter().map(|bit| self.netlist.register(*bit, enable)).collect();
                        logic.define(id, stage, vec![held.clone(), held]);
                    }
                    waiting = waiting.max(stage + 1);
                    self.extra += Resources::logic(CALL_TABLES, 0);
                }
                Operator::Choice => {
                    let choice = logic.at(&mut self.netlist, graph[id].operands[0], interval - 1, 1);
                    self.netlist.outputs.extend(choice);
                }
                _ => logic.compute(&mut self.netlist, id),
            }
        }
        let ending = if state.step.pipeline.is_some() { 1 + depth / 3 } else { 0 };
        self.extra += Resources::logic((1 + ending + 2 * waiting) as u64, depth as u64);
    }

    /// A use of a node's operands from the second on, in these widths.
    fn request(&mut self, logic: &mut Logic, state: &State, id: Id, shared: Shared, widths: &[u32]) {
        let guard = logic.operand(&mut self.netlist, id, 0, 1)[0];
        let happens = self.netlist.and(guard, logic.advance[state.schedule.stages[id]]);
        let operands = widths.iter().zip(1..);
        let operands =
            operands.flat_map(|(width, position)| logic.operand(&mut self.netlist, id, position, *width));
        let request = (happens, operands.collect());
        self.requests.entry(shared).or_default().push(request);
    }

    /// Launched calls use ports like any stage.
    fn launches(&mut self, state: &State, callees: &mut std::slice::Iter<Rc<Summary>>) {
        let connections = self.circuit.connections(&state.launches, &self.design.circuits);
        for (connections, callee) in connections.into_iter().zip(callees) {
            self.extra += Resources::logic(2, u64::from(state.launches.len() > 1));
            for connection in connections {
                let own = self.design.circuits[&callee.function].ports(connection.inner);
                let (cell, first, [address, width]) =
                    (connection.outer, connection.first, self.widths(connection.outer));
                let reads = (first.reads..).take(own.reads).map(|port| (Shared::Read(cell, port), address));
                let writes = (first.writes..)
                    .take(own.writes)
                    .map(|port| (Shared::Write(cell, port), address + width));
                for (shared, bits) in reads.chain(writes) {
                    let request = (self.netlist.wire(), self.netlist.wires(bits));
                    self.requests.entry(shared).or_default().push(request);
                    if let Shared::Read(..) = shared {
                        let answer = self
                            .answer(shared, width)
                            .into_iter()
                            .zip(&callee.read[connection.inner.storage]);
                        self.netlist
                            .outputs
                            .extend(answer.filter(|(_, is_read)| **is_read).map(|(bit, _)| bit));
                    }
                }
            }
        }
    }

    /// Chooses among the users of one thing, and builds it.
    fn serve(&mut self, shared: Shared, mut requests: Vec<(Bit, Vec<Bit>)>) {
        let idle: Vec<_> = requests.iter().map(|(happens, _)| !*happens).collect();
        let enable = !self.netlist.all(&idle);
        let last = requests.pop().expect("it has a user").1;
        let mut operands = (requests.iter().rev().filter(|(_, operands)| *operands != last))
            .fold(last.clone(), |rest, (happens, operands)| {
                select(&mut self.netlist, *happens, operands, &rest)
            });
        match shared {
            Shared::Unit(unit, _) => {
                let result = self.unit(unit, &operands, idle.len());
                self.note_if_constant(shared, &result);
                self.answers[&shared]
                    .iter()
                    .zip(result)
                    .for_each(|(wire, bit)| self.netlist.connect(*wire, &[bit]));
            }
            Shared::Read(cell, _) | Shared::Write(cell, _)
                if self.circuit.storages[cell.storage].home != Home::Outside =>
            {
                let element = operands.split_off(self.widths(cell)[0] as usize);
                operands.push(enable);
                let controls = self.netlist.wire();
                self.netlist.connect(controls, &operands);
                self.feed_readers(shared, cell, controls, &element);
            }
            _ => self.netlist.outputs.extend(operands.iter().chain([&enable])),
        }
    }

    fn memories(&self, uses: &Uses) -> Resources {
        let sharing = self.circuit.banks_with_a_shared_port();
        let bank = |storage: &Storage, cell: Cell| {
            let answers = self.answers.range(Shared::Read(cell, 0)..=Shared::Read(cell, usize::MAX));
            let answers: Vec<_> =
                answers.map(|(_, bits)| bits).filter(|bits| bits.iter().any(|bit| uses.has(*bit))).collect();
            let is_stored = |place: &usize| answers.iter().any(|bits| uses.has(bits[*place]));
            let memory = Memory {
                width: (0..storage.width() as usize).filter(is_stored).count() as u64,
                size: storage.layout.bank_size() as u64,
                reads: answers.len() as u64,
                writes: self.circuit.ports(cell).writes as u64,
                shares_port: sharing.contains(&cell),
                shows_writes: false,
            };
            memory.resources()
        };
        let storages = self.circuit.storages.iter().enumerate();
        let own =
            storages.filter(|(_, storage)| storage.home != Home::Outside && !storage.layout.is_registers());
        own.flat_map(|(position, storage)| {
            (0..storage.ports.len())
                .map(move |number| bank(storage, Cell { storage: position, bank: number }))
        })
        .sum()
    }

    /// Makes what a local bank gives depend on a port's signals.
    fn feed_readers(&mut self, port: Shared, cell: Cell, controls: Bit, element: &[Bit]) {
        let is_register = self.widths(cell)[0] == 0;
        if is_register && !element.is_empty() && self.circuit.storages[cell.storage].home == Home::Local {
            self.note_if_constant(Shared::Read(cell, 0), element);
        }
        let readers = match port {
            Shared::Read(..) => port..=port,
            _ => Shared::Read(cell, 0)..=Shared::Read(cell, usize::MAX),
        };
        for (place, wire) in self.answers.range(readers).flat_map(|(_, bits)| bits.iter().enumerate()) {
            match element.get(place) {
                Some(bit) if is_register => {
                    let held = self.netlist.register(*bit, controls);
                    self.netlist.connect(*wire, &[held]);
                }
                bit => self.netlist.connect(*wire, &[controls, *bit.unwrap_or(&controls)]),
            }
        }
    }

    fn unit(&mut self, position: usize, operands: &[Bit], users: usize) -> Vec<Bit> {
        let ((_, types, result), unit) = self.design.library.units.get_index(position).expect("it was built");
        let mut logic = Logic::new(&unit.graph, &unit.schedule, 1, self.netlist.wires(unit.latency as u32));
        for (id, node) in unit.graph.nodes.iter().enumerate().filter(|(_, node)| node.is_built()) {
            if let Operator::Input(position) = node.operator {
                let first: u32 = types[..position].iter().map(|scalar| scalar.width()).sum();
                logic.define(id, 0, vec![operands[first as usize..].to_vec()]);
            } else {
                logic.compute(&mut self.netlist, id);
            }
        }
        self.extra += Resources::logic((unit.latency * (users - 1).div_ceil(3)) as u64, 0);
        logic.at(&mut self.netlist, unit.result, unit.latency, result.width())
    }
}
