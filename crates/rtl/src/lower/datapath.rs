//! If-conversion: straight code, with its branches and jumps, as the graph of the open step.

use std::mem;

use alluvion_ir::analysis::{Access, Context, Interval};
use alluvion_ir::{Affine, Kind, Loop, Operation, Scalar, StreamAction, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::arithmetic::Arithmetic;
use super::memory::RecordedAccess;
use super::registers::Pending;
use super::{Location, Lowering};
use crate::circuit::{BankId, Graph, Home, Literal, NodeId, Operator, StorageId};
use crate::prepared::UNDEFINED;
use crate::prepared::{AWAITS_LOADS, LANES, WRONG_GUESS};

/// Each jump adds a literal to the guard of all that follows it, and an unrolled loop may have thousands.
const MAX_GUARD: usize = 32;

/// What is known while one step is built.
#[derive(Default)]
pub struct OpenStep {
    /// The conditions under which the present operation runs.
    pub guard: Vec<Literal>,
    pub pending: Pending,
    /// By storage, in program order.
    pub accesses: FxHashMap<StorageId, Vec<RecordedAccess>>,
    /// The same for arrays of registers. `None` is a constant subscript, or a use of the whole array.
    pub register_accesses: FxHashMap<StorageId, Vec<Option<Access>>>,
    /// The storage and subscripts of each access, which spares a search for an element that is new.
    pub accessed: FxHashSet<(StorageId, Vec<Affine>)>,
    /// For each node in a subscript, the first value that stood for it.
    pub subscripts: FxHashMap<NodeId, Value>,
    /// The loops and conditions inside the step.
    pub context: Context,
    /// How many of those loops are the step's own.
    pub levels: usize,
    /// How many independent rows take turns in it, if any do.
    pub lanes: Option<usize>,
    /// How many loads and stores of its text have been lowered.
    pub accesses_seen: usize,
    /// The same for stream calls.
    pub calls_seen: usize,
    /// Whether one of them has [`AWAITS_LOADS`].
    pub awaits_loads: bool,
    /// Straight code holds fences, or loads and stores, but never both.
    pub has_fence: bool,
    pub has_access: bool,
}

/// Whether a block was left early, and whether by a `break`.
#[derive(Clone, Copy)]
struct Jumps {
    left: NodeId,
    broke: NodeId,
}

impl Lowering<'_> {
    pub(super) fn graph(&mut self) -> &mut Graph {
        &mut self.step().graph
    }

    fn arithmetic(&mut self) -> Arithmetic<'_> {
        let step = self.circuit.steps.last_mut().expect("a step is open").1;
        Arithmetic::in_step(&mut step.graph, self.library)
    }

    /// A scalar's node in the open step.
    pub(super) fn node(&mut self, value: Value) -> NodeId {
        let range = self.facts.ranges.of(value, self.values);
        let place = match self.locations.get(&value) {
            Some(place) => *place,
            None if range.as_point().is_some() => return self.graph().constant(range.low),
            None if self.is_origin(value) => return self.graph().constant(0),
            None => Location::Register(self.register(self.values.name(value), range, Home::Outside)),
        };
        self.locations.insert(value, place);
        self.fetch(place)
    }

    pub(super) fn fetch(&mut self, place: Location) -> NodeId {
        let register = match place {
            Location::Register(register) => register,
            Location::Node(step, node) if step == self.current_step() => return node,
            Location::Node(step, node) => {
                let source = self.circuit.steps[step].graph[node].clone();
                if source.operator == Operator::Constant {
                    return self.graph().constant(source.range.low);
                }
                self.kept.get(&(step, node)).copied().unwrap_or_else(|| {
                    let register =
                        self.register(source.name.as_deref().unwrap_or(""), source.range, Home::Local);
                    let graph = &mut self.circuit.steps[step].graph;
                    let always = graph.constant(1);
                    graph.push(Operator::Write(register), vec![always, node], Interval::new(0, 1));
                    self.kept.insert((step, node), register);
                    register
                })
            }
        };
        self.stored(register)
    }

    /// What a register holds before the open step writes it.
    pub(super) fn stored(&mut self, register: BankId) -> NodeId {
        let range = self.circuit.storages[register.storage].range.clone();
        self.graph().pure(Operator::Read(register), &[], range)
    }

    pub(super) fn affine(&mut self, expression: &Affine) -> NodeId {
        let mut nodes = FxHashMap::default();
        expression.for_each_value(&mut |value| _ = nodes.insert(value, self.node(value)));
        self.arithmetic().affine(expression, &nodes)
    }

    fn define(&mut self, value: Value, node: NodeId) {
        let name = self.values[value].name.clone();
        let known = &mut self.graph().nodes[node].name;
        *known = known.take().or(name);
        self.locations.insert(value, Location::Node(self.current_step(), node));
    }

    /// A node that happens only under the present guard and some further literals.
    pub(super) fn guarded(
        &mut self,
        operator: Operator,
        further: &[Literal],
        operands: &[NodeId],
        range: Interval,
    ) -> NodeId {
        let guard = [&self.open.guard, further].concat();
        let graph = self.graph();
        let happens = graph.all(&guard);
        let node = graph.push(operator, [&[happens], operands].concat(), range);
        graph.nodes[node].guard = guard;
        node
    }

    pub(super) fn takes_no_step(&self, operation: &Operation) -> bool {
        use Kind::*;
        matches!(
            operation.kind,
            Constant(_)
                | Allocate { zeroed: false }
                | Global(_)
                | Directive { .. }
                | StreamConstruct
                | Return(_)
                | Assert { .. }
                | Print { .. }
        )
    }

    pub(super) fn declaration(&mut self, operation: &Operation) {
        let storage = match &operation.kind {
            Kind::Allocate { .. } if self.facts.items_in_memory.contains_key(&operation.result()) => return,
            Kind::Allocate { .. } => self.declare(operation.result(), Home::Local),
            Kind::Global(name) => self.declare_global(operation.result(), name),
            Kind::StreamConstruct => return self.declare_stream(operation),
            _ => return,
        };
        self.circuit.storages[storage].span = operation.span.clone();
    }

    /// Builds one trip of a pipelined nest, and gives whether nothing in it ends the loop.
    pub(super) fn iteration(&mut self, levels: &[&Operation]) -> NodeId {
        for level in levels {
            self.open.context.enter(level, 0, &self.facts.guards);
        }
        self.open.levels = levels.len();
        self.open.lanes = levels[0].attributes.get(LANES).map(|lanes| lanes as usize);
        let stops = match &levels[levels.len() - 1].kind {
            Kind::While { test, condition, body } => {
                self.block(test);
                let holds = self.node(*condition);
                let stop = |this: &mut Self| Some(this.jump(true));
                self.alternatives(holds, |this| this.block(body), stop)
            }
            Kind::For(counted) => self.block(&counted.body),
            _ => unreachable!("a loop"),
        };
        let broke = stops.unwrap_or_else(|| self.no_jump()).broke;
        self.graph().not(broke)
    }

    fn jump(&mut self, breaks: bool) -> Jumps {
        Jumps { left: self.graph().constant(1), broke: self.graph().constant(breaks) }
    }

    fn no_jump(&mut self) -> Jumps {
        let never = self.graph().constant(0);
        Jumps { left: never, broke: never }
    }

    /// What follows a jump is the other arm of that jump's condition.
    fn block(&mut self, block: &[Operation]) -> Option<Jumps> {
        for (position, operation) in block.iter().enumerate() {
            if let Some(Jumps { left, broke }) = self.operation(operation) {
                let jumped = |this: &mut Self| Some(Jumps { broke, ..this.jump(true) });
                let outer = self.shorten_guard();
                let jumps = self.alternatives(left, jumped, |this| this.block(&block[position + 1..]));
                if let Some(guard) = outer {
                    self.open.guard = guard;
                }
                return jumps;
            }
        }
        None
    }

    /// Makes a long guard one literal, and gives what it was.
    fn shorten_guard(&mut self) -> Option<Vec<Literal>> {
        let long = (self.open.guard.len() > MAX_GUARD).then(|| mem::take(&mut self.open.guard))?;
        let graph = self.graph();
        let holds = graph.all(&long);
        self.open.guard = vec![graph.literal(holds, true)];
        Some(long)
    }

    fn alternatives(
        &mut self,
        condition: NodeId,
        then: impl FnOnce(&mut Self) -> Option<Jumps>,
        otherwise: impl FnOnce(&mut Self) -> Option<Jumps>,
    ) -> Option<Jumps> {
        let (literal, start) = (self.graph().literal(condition, true), self.open.pending.mark());
        self.open.guard.push(literal);
        let first = then(self);
        let first_changes = self.open.pending.roll_back(start);
        self.open.guard.pop();
        self.open.guard.push((literal.0, !literal.1));
        let second = otherwise(self);
        let second_changes = self.open.pending.roll_back(start);
        self.open.guard.pop();
        self.merge(condition, [first_changes, second_changes]);
        first.or(second)?;
        let [first, second] = [first, second].map(|jumps| jumps.unwrap_or_else(|| self.no_jump()));
        let graph = self.graph();
        Some(Jumps {
            left: graph.select(condition, first.left, second.left),
            broke: graph.select(condition, first.broke, second.broke),
        })
    }

    /// A statement that no jump leaves.
    pub(super) fn statement(&mut self, operation: &Operation) {
        self.operation(operation);
    }

    fn inside(&mut self, operation: &Operation, position: usize) -> Option<Jumps> {
        let mark = self.open.context.enter(operation, position, &self.facts.guards);
        let jumps = self.block(operation.blocks().nth(position).expect("it has that block"));
        self.open.context.leave(mark);
        jumps
    }

    fn operation(&mut self, operation: &Operation) -> Option<Jumps> {
        self.graph().span = operation.span.clone();
        self.open.context.define(operation, self.values);
        match &operation.kind {
            Kind::If { condition, .. } => {
                let condition = self.node(*condition);
                return self.alternatives(
                    condition,
                    |this| this.inside(operation, 0),
                    |this| this.inside(operation, 1),
                );
            }
            Kind::Break | Kind::Continue => return Some(self.jump(matches!(operation.kind, Kind::Break))),
            Kind::For(once @ Loop { counter, .. }) => {
                let first = self.first_value(once);
                self.define(*counter, first);
                self.inside(operation, 0);
            }
            Kind::Allocate { zeroed } => {
                self.declaration(operation);
                let storage = self.storage(operation.result());
                assert!(
                    !zeroed || self.circuit.storages[storage].layout.is_registers(),
                    "a memory lacks its fill"
                );
                if operation.attributes.has(UNDEFINED) {
                    self.open.pending.undefine(storage);
                } else {
                    self.clear_registers(storage);
                }
            }
            _ if self.takes_no_step(operation) => self.declaration(operation),
            Kind::Load { array, indices } => {
                let element = self.load(*array, indices);
                self.open.accesses_seen += 1;
                self.define(operation.result(), element);
            }
            Kind::Store { value, array, indices } => {
                let (element, name) = (self.node(*value), self.values[*array].name.clone());
                // The plain name belongs to the register or the memory.
                let known = &mut self.graph().nodes[element].name;
                if known.is_none() || *known == name {
                    *known = name.map(|name| format!("{name}_next"));
                }
                self.store(*array, indices, element);
                self.open.accesses_seen += 1;
            }
            Kind::Stream { action, stream, item, .. } => {
                self.call(*action, *stream, *item, &operation.results);
                self.open.calls_seen += 1;
                self.open.awaits_loads |= operation.attributes.has(AWAITS_LOADS);
            }
            // It has a node of its own, because the same test may be true elsewhere in a trip that goes on.
            Kind::Bitcast(flag) if operation.attributes.has(WRONG_GUESS) => {
                let flag = self.node(*flag);
                let own = self.graph().push(Operator::Wrap, vec![flag], Interval::new(0, 1));
                self.graph().nodes[own].is_wrong_guess = true;
                self.define(operation.result(), own);
            }
            Kind::Apply(expression) => {
                let exact = self.affine(expression);
                let index = self.graph().wrap(exact, Scalar::INT64);
                self.define(operation.result(), index);
            }
            Kind::Length(array) => {
                let storage = self.storage(*array);
                let length = match self.circuit.storages[storage].length {
                    Some(storage) => self.stored(BankId { storage, bank: 0 }),
                    None => self.affine(&(self.values.array(*array).shape[0] as i64).into()),
                };
                self.define(operation.result(), length);
            }
            _ => {
                let operands: Vec<_> =
                    operation.operands().iter().map(|operand| self.node(*operand)).collect();
                let values = self.values;
                let result = self.arithmetic().compute(operation, values, &operands);
                self.define(operation.result(), result);
            }
        }
        None
    }

    fn call(&mut self, action: StreamAction, stream: Value, item: Option<Value>, results: &[Value]) {
        let (position, element) = (self.stream(stream), self.values.scalar(stream).raw());
        if item.iter().chain(results).any(|item| self.facts.items_in_memory.contains_key(item)) {
            // The item stays where it is, and the queue only counts.
            self.circuit.streams[position].width = 1;
            let token = item.map(|_| self.graph().constant(0));
            self.guarded(Operator::StreamCall(position, action), &[], token.as_slice(), Interval::new(0, 1));
            return;
        }
        let item = item.map(|item| {
            if !self.values.is_array(item) {
                return self.node(item);
            }
            let storage = self.storage(item);
            self.note_whole_use(storage);
            let banks = 0..self.circuit.storages[storage].layout.banks();
            let elements: Vec<_> = banks.map(|bank| self.read(BankId { storage, bank })).collect();
            self.graph().join(&elements, element.width())
        });
        let width = self.circuit.streams[position].width;
        let answer = match action {
            StreamAction::Get => width,
            StreamAction::TryGet => width + 1,
            _ => 1,
        };
        let range = Interval::of(Scalar::unsigned(answer));
        let call = self.guarded(Operator::StreamCall(position, action), &[], item.as_slice(), range);
        let (received, flag) = match (action, results) {
            (StreamAction::Get, &[item]) => (Some((item, call)), None),
            (StreamAction::TryGet, &[item, success]) => {
                let (got, nothing) =
                    (self.graph().field(call, width, Scalar::BOOL), self.graph().constant(0));
                (Some((item, self.graph().select(got, call, nothing))), Some((success, got)))
            }
            _ => (None, results.first().map(|flag| (*flag, call))),
        };
        if let Some((result, node)) = flag {
            self.define(result, node);
        }
        let Some((result, bits)) = received else { return };
        if !self.values.is_array(result) {
            let scalar = self.graph().wrap(bits, element);
            return self.define(result, scalar);
        }
        let storage = self.declare(result, Home::Local);
        self.note_whole_use(storage);
        for bank in 0..self.circuit.storages[storage].layout.banks() {
            let part = self.graph().field(bits, bank as u32 * element.width(), element);
            self.write(BankId { storage, bank }, part);
        }
    }
}
