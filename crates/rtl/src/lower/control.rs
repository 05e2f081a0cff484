//! Divides a function into steps, joins them, and counts its loops.

use std::{mem, slice};

use alluvion_ir::analysis::{Interval, jumps_out};
use alluvion_ir::{Affine, Binary, Block, Key, Kind, Loop, Operation, Span, Type, Value, contains};
use alluvion_transform::loops::element_of;
use cranelift_entity::EntityRef;
use num_traits::ToPrimitive;

use super::datapath::OpenStep;
use super::{Location, Lowering};
use crate::circuit::{
    BankId, Binding, Buffers, Home, Launch, NodeId, Operator, PipelinedLoop, StepId, StepLogic,
};
use crate::prepared::{FLATTEN, LOOP_NAMES, REMEDIES, first_banks, is_fence, is_straight};
use crate::timing::Step;

/// What a loop is taken to run for, where its bounds do not say.
const TYPICAL_TRIPS: f64 = 32.0;

/// A step, and which of its two ways out.
type Exit = (StepId, usize);

pub struct Control {
    /// Whether the last step can take more operations.
    is_open: bool,
    /// The exits that lead to the next step.
    loose: Vec<Exit>,
    loops: Vec<Enclosing>,
    runs: f64,
}

struct Enclosing {
    head: StepId,
    counter: Option<Counter>,
    exits: Vec<Exit>,
}

#[derive(Clone, Copy)]
struct Counter {
    register: BankId,
    first: Location,
    end: Location,
    /// One step before the end. It is found before the loop, to keep it off the path that decides each trip.
    last: Location,
    step: i64,
}

impl Control {
    pub fn new() -> Self {
        Self { is_open: false, loose: Vec::new(), loops: Vec::new(), runs: 1.0 }
    }
}

impl Lowering<'_> {
    /// Lowers a block, and gives it back with the marks of its steps.
    pub(super) fn sequence(&mut self, block: Block, begins_with_step: bool) -> Block {
        let mut marked = Block::new();
        if begins_with_step {
            self.open(&mut marked, &block.first().map(|first| first.span.clone()).unwrap_or_default());
        }
        let mut operations = block.into_iter().peekable();
        while let Some(mut operation) = operations.next() {
            let span = operation.span.clone();
            let statement = slice::from_ref(&operation);
            if self.takes_no_step(&operation) {
                self.declaration(&operation);
            } else if is_fence(&operation) || is_straight(statement) && !jumps_out(statement) {
                self.keep_fences_apart(&operation);
                self.open(&mut marked, &span);
                self.statement(&operation);
            } else if let Kind::Call { .. } = operation.kind {
                self.close();
                self.open(&mut marked, &span);
                let is_region = self.facts.is_region;
                while let Some(next) =
                    operations.next_if(|next| is_region && matches!(next.kind, Kind::Call { .. }))
                {
                    self.launch(&operation);
                    marked.push(mem::replace(&mut operation, next));
                }
                self.launch(&operation);
                self.close();
            } else {
                self.structure(&mut operation, &mut marked, &span);
            }
            marked.push(operation);
        }
        marked
    }

    /// Ends the open step if this statement would put a fence and an access into it together.
    fn keep_fences_apart(&mut self, statement: &Operation) {
        let fences = is_fence(statement);
        let accesses = contains(slice::from_ref(statement), |operation| element_of(operation).is_some());
        if fences && self.open.has_access || accesses && self.open.has_fence {
            self.close();
        }
        self.open.has_fence |= fences;
        self.open.has_access |= accesses;
    }

    fn structure(&mut self, operation: &mut Operation, marked: &mut Block, span: &Span) {
        let overlaps =
            operation.attributes.has(FLATTEN) || operation.blocks().all(|inner| is_straight(inner));
        match &mut operation.kind {
            Kind::For(_) | Kind::While { .. } if overlaps => self.pipeline(operation, marked),
            Kind::For(counted) => {
                self.open(marked, span);
                let counter = self.start_counter(counted);
                let exits = self.enter_unless_empty(counter);
                self.repeat(Some(counter), exits, self.typical_trips(counted), |this| {
                    counted.body = this.sequence(mem::take(&mut counted.body), true);
                    this.next_trip(&mut counted.body, span);
                });
            }
            Kind::While { test, condition, body } => {
                self.close();
                self.repeat(None, Vec::new(), TYPICAL_TRIPS, |this| {
                    *test = this.sequence(mem::take(test), true);
                    this.open(test, span);
                    let holds = this.node(*condition);
                    let exit = this.branch(holds);
                    this.innermost().exits.push(exit);
                    *body = this.sequence(mem::take(body), false);
                    this.next_trip(body, span);
                });
            }
            Kind::If { condition, then, otherwise } => {
                self.open(marked, span);
                let holds = self.node(*condition);
                let other = self.branch(holds);
                *then = self.sequence(mem::take(then), false);
                self.close();
                let after = mem::replace(&mut self.control.loose, vec![other]);
                *otherwise = self.sequence(mem::take(otherwise), false);
                self.close();
                self.control.loose.extend(after);
            }
            Kind::Break => {
                self.close();
                let loose = mem::take(&mut self.control.loose);
                self.innermost().exits.extend(loose);
            }
            Kind::Continue => self.next_trip(marked, span),
            // A prepared function returns only at its end.
            _ => {}
        }
    }

    pub(super) fn step(&mut self) -> &mut StepLogic {
        self.circuit.steps.last_mut().expect("a function begins with a step").1
    }

    pub(super) fn current_step(&self) -> StepId {
        self.circuit.steps.last().expect("a function begins with a step").0
    }

    fn innermost(&mut self) -> &mut Enclosing {
        self.control.loops.last_mut().expect("a jump is inside a loop")
    }

    /// Begins a step here, unless one is open.
    fn open(&mut self, marked: &mut Block, span: &Span) {
        if !mem::replace(&mut self.control.is_open, true) {
            let (runs, empty) = (self.control.runs, StepLogic::default());
            let step =
                self.circuit.steps.push(StepLogic { runs, iterations: 1.0, span: span.clone(), ..empty });
            self.lead_to(step);
            marked.push(Step::mark(step.index(), span));
        }
        self.step().graph.span = span.clone();
    }

    fn lead_to(&mut self, target: StepId) {
        for (step, way) in self.control.loose.drain(..) {
            self.circuit.steps[step].next[way] = Some(target);
        }
    }

    pub(super) fn close(&mut self) {
        if mem::take(&mut self.control.is_open) {
            self.write_registers();
            self.order_accesses();
            self.order_calls();
            self.open = OpenStep::default();
            self.control.loose.push((self.current_step(), 0));
        }
    }

    fn choose(&mut self, condition: NodeId) {
        let choice = self.graph().push(Operator::Choice, vec![condition], Interval::new(0, 1));
        self.step().choice = Some(choice);
    }

    /// Ends the step with a choice. What follows runs if the condition holds; the other exit is given.
    fn branch(&mut self, condition: NodeId) -> Exit {
        self.choose(condition);
        self.close();
        (self.current_step(), 1)
    }

    fn repeat(
        &mut self,
        counter: Option<Counter>,
        exits: Vec<Exit>,
        trips: f64,
        body: impl FnOnce(&mut Self),
    ) {
        let runs = self.control.runs;
        self.control.loops.push(Enclosing { head: self.circuit.steps.next_key(), counter, exits });
        self.control.runs *= trips;
        body(self);
        self.control.runs = runs;
        self.control.loose = self.control.loops.pop().expect("just pushed").exits;
    }

    fn next_trip(&mut self, marked: &mut Block, span: &Span) {
        if !self.control.is_open && self.control.loose.is_empty() {
            return;
        }
        if let Some(counter) = self.innermost().counter {
            self.open(marked, span);
            let always = self.graph().constant(1);
            let more = self.count(counter, always, false);
            let exit = self.branch(more);
            self.innermost().exits.push(exit);
        }
        self.close();
        let head = self.innermost().head;
        self.lead_to(head);
    }

    fn bound(&mut self, bounds: &[Affine], extreme: Binary) -> NodeId {
        let nodes: Vec<_> = bounds.iter().map(|bound| self.affine(bound)).collect();
        nodes.into_iter().reduce(|x, y| self.graph().extreme(extreme, x, y)).expect("a loop has bounds")
    }

    pub(super) fn first_value(&mut self, counted: &Loop) -> NodeId {
        self.bound(&counted.lower, Binary::Maximum)
    }

    fn start_counter(&mut self, counted: &Loop) -> Counter {
        let range = self.facts.ranges.of(counted.counter, self.values);
        let register = self.register(self.values.name(counted.counter), range, Home::Local);
        let (first, end) = (self.first_value(counted), self.bound(&counted.upper, Binary::Minimum));
        let always = self.graph().constant(1);
        self.graph().push(Operator::Write(register), vec![always, first], Interval::new(0, 1));
        self.locations.insert(counted.counter, Location::Register(register));
        let (step, stride) = (self.current_step(), self.graph().constant(counted.step));
        let last = self.graph().subtract(end, stride);
        Counter {
            register,
            first: Location::Node(step, first),
            end: Location::Node(step, end),
            last: Location::Node(step, last),
            step: counted.step,
        }
    }

    /// Ends the step before a loop, and gives the exits that skip the loop.
    fn enter_unless_empty(&mut self, counter: Counter) -> Vec<Exit> {
        let (first, end) = (self.fetch(counter.first), self.fetch(counter.end));
        let enters = self.graph().less(first, end);
        if self.graph().known(enters).is_some_and(|known| known.bit(0)) {
            self.close();
            return Vec::new();
        }
        vec![self.branch(enters)]
    }

    /// Steps a counter if `moves` holds, and gives whether its loop has another trip.
    fn count(&mut self, counter: Counter, moves: NodeId, restarts: bool) -> NodeId {
        let (current, last) = (self.fetch(Location::Register(counter.register)), self.fetch(counter.last));
        let step = self.graph().constant(counter.step);
        let mut next = self.graph().add(current, step);
        let more = self.graph().less(current, last);
        if restarts {
            let first = self.fetch(counter.first);
            next = self.graph().select(more, next, first);
        }
        self.graph().push(Operator::Write(counter.register), vec![moves, next], Interval::new(0, 1));
        more
    }

    fn typical_trips(&self, counted: &Loop) -> f64 {
        let middle = |(upper, lower): (&Affine, &Affine)| {
            let Interval { low, high } = self.facts.ranges.of_affine(&(upper.clone() - lower.clone()));
            (low.to_i32().zip(high.to_i32()))
                .map(|(low, high)| (f64::from(low.max(0)) + f64::from(high)) / 2.0)
        };
        let pairs =
            counted.upper.iter().flat_map(|upper| counted.lower.iter().map(move |lower| (upper, lower)));
        let bounded = pairs.filter_map(middle).filter(|middle| *middle < 1e6).reduce(f64::min);
        let trips = counted.trip_count().map(|trips| trips as f64);
        trips.or(bounded.map(|middle| middle / counted.step as f64)).unwrap_or(TYPICAL_TRIPS).max(1.0)
    }

    fn pipeline(&mut self, nest: &mut Operation, marked: &mut Block) {
        let mut levels = vec![&*nest];
        while let Some(outer) = levels.last().filter(|outer| outer.attributes.has(FLATTEN)) {
            levels.push(&outer.as_loop().expect("only counted loops flatten").body[0]);
        }
        let (innermost, depth) = (levels[levels.len() - 1], levels.len());
        let loops: Vec<_> = levels.iter().filter_map(|level| level.as_loop()).collect();
        if !loops.is_empty() {
            self.open(marked, &nest.span);
        }
        let counters: Vec<_> = loops.iter().map(|counted| self.start_counter(counted)).collect();
        let skips = counters.first().map(|outermost| self.enter_unless_empty(*outermost));
        self.close();

        let mut mark = Block::new();
        self.open(&mut mark, &innermost.span);
        let wanted = innermost.attributes.get(Key::PIPELINE).unwrap_or(1).max(1) as usize;
        let names = loops.iter().map(|counted| self.values.name(counted.counter).to_owned());
        let trips = loops.iter().try_fold(1u64, |trips, counted| trips.checked_mul(counted.trip_count()?));
        self.step().pipelined = Some(PipelinedLoop {
            loops: if loops.is_empty() {
                vec![innermost.attributes.get(LOOP_NAMES).unwrap_or("while").into()]
            } else {
                names.collect()
            },
            wanted_interval: wanted,
            remedies: innermost.attributes.get(REMEDIES).unwrap_or("").lines().map(str::to_owned).collect(),
            trips: trips.filter(|_| !loops.is_empty() && !innermost.blocks().any(|body| jumps_out(body))),
        });
        let typical = loops.iter().map(|counted| self.typical_trips(counted)).reduce(|x, y| x * y);
        self.step().iterations = typical.unwrap_or(TYPICAL_TRIPS);

        let mut carry = self.graph().constant(1);
        for (level, mut counter) in counters.iter().copied().enumerate().rev() {
            // A row's length may follow the counters around it.
            let follows = |bound: &Affine| loops[..level].iter().any(|outer| bound.uses(outer.counter));
            if loops[level].upper.iter().any(follows) {
                let lasts: Vec<_> = loops[level].upper.iter().map(|end| end.clone() - counter.step).collect();
                counter.last = Location::Node(self.current_step(), self.bound(&lasts, Binary::Minimum));
            }
            let more = self.count(counter, carry, level > 0);
            let last = self.graph().not(more);
            carry = self.graph().and(carry, last);
        }
        let remains = if counters.is_empty() { carry } else { self.graph().not(carry) };
        for node in self.graph().nodes.values_mut() {
            node.is_counter_logic = true;
        }
        let continues = self.iteration(&levels);
        let again = self.graph().and(remains, continues);
        self.choose(again);
        self.close();
        self.control.loose.extend(skips.into_iter().flatten());

        let body =
            (1..depth).fold(nest, |outer, _| &mut outer.as_loop_mut().expect("a flattened loop").body[0]);
        body.blocks_mut().next().expect("a loop has a block").splice(0..0, mark);
    }

    fn launch(&mut self, call: &Operation) {
        let Kind::Call { callee, arguments } = &call.kind else { unreachable!("a call") };
        if call.attributes.has(Key::MEMORY_CLIENT) {
            return;
        }
        let mut bind = |(position, argument): (usize, &Value)| match self.values[*argument].value_type {
            Type::Stream(_) => Binding::Stream(self.stream(*argument)),
            Type::Array(_) => Binding::Storage(self.storage(*argument), first_banks(call, position)),
            Type::Scalar(_) => {
                let node = self.node(*argument);
                match self.graph()[node].operator {
                    Operator::Read(register) => Binding::Storage(register.storage, Vec::new()),
                    _ => Binding::Constant(self.graph()[node].range.low.clone()),
                }
            }
        };
        let arguments: Vec<_> = arguments.iter().enumerate().map(&mut bind).collect();
        for pair in arguments.windows(2) {
            if let &[Binding::Stream(stream), Binding::Storage(memory, _)] = pair
                && let Some(count) = self.circuit.streams[stream].buffers
            {
                self.circuit.storages[memory].buffers = Some(Buffers { stream, count });
            }
        }
        let name = call.attributes.get(Key::INSTANCE).unwrap_or(callee).to_owned();
        self.step().launches.push(Launch { name, callee: callee.clone(), arguments });
    }
}
