//! Makes a nest that reads one stream in several places a state machine, which takes an item in every trip. The
//! state says at which `get` the nest stands, and a trip runs the code from there to the next one.
//!
//! ```text
//! while True:                           while True:
//!     header = source.get()                 item = source.get()
//!     while True:                   ->      if state == 0:
//!         beat = source.get()                   header, state = item, 1
//!         ...                               else:
//!         if beat.end: break                    ...
//!                                               state = 0 if item.end else 1
//! ```
//!
//! The code between two `get`s is copied for each way that leads through it.

use std::{mem, ptr, slice};

use alluvion_ir::analysis::{Interval, Ranges, defined_values, free_values, jumps_out, operation_count};
use alluvion_ir::{
    Affine, ArrayType, BigInt, Binary, Block, Builder, Key, Kind, Loop, Operation, Predicate, Scalar,
    StreamAction, Substitution, Value, clone_block, contains, walk, walk_blocks_mut,
};
use alluvion_transform::loops::declaration;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shape::Shaper;
use crate::prepared::{LOOP_NAMES, is_straight};
use alluvion_transform::loops::zero_registers;

const MAX_STATES: usize = 64;
/// The machine may have this many times the nest's operations, and some more for each state.
const MAX_GROWTH: usize = 3;
const OPERATIONS_PER_STATE: usize = 16;

fn gets_from(operation: &Operation) -> Option<Value> {
    match operation.kind {
        Kind::Stream { action: StreamAction::Get, stream, .. } => Some(stream),
        _ => None,
    }
}

/// The streams that a nest reads in several places, other than those that must keep it regular.
pub fn parsed_streams(nest: &Operation) -> Vec<Value> {
    let mut places = IndexMap::<Value, usize>::new();
    walk(slice::from_ref(nest), &mut |inner| {
        if let Some(stream) = gets_from(inner).filter(|_| !inner.attributes.has(Key::REGULAR)) {
            *places.entry(stream).or_default() += 1;
        }
    });
    places
        .into_iter()
        .filter(|(_, count)| (2..=MAX_STATES).contains(count))
        .map(|(stream, _)| stream)
        .collect()
}

/// How many items a block takes, unless data decides that.
pub fn items_taken(block: &[Operation], stream: Value) -> Option<f64> {
    let taken_by = |operation: &Operation| match &operation.kind {
        Kind::For(counted) => Some(counted.trip_count()? as f64 * items_taken(&counted.body, stream)?),
        _ if gets_from(operation) == Some(stream) => Some(1.0),
        _ => is_passive(operation, stream).then_some(0.0),
    };
    block.iter().map(taken_by).sum()
}

/// Whether a statement runs straight through, and takes no item.
fn is_passive(operation: &Operation, stream: Value) -> bool {
    let statement = slice::from_ref(operation);
    is_straight(statement)
        && !jumps_out(statement)
        && !contains(statement, |inner| gets_from(inner) == Some(stream))
}

/// Something that is left to do. A list of them, the last first, is a place in the nest.
#[derive(Clone, Copy)]
enum Task<'nest> {
    Run(&'nest [Operation]),
    /// Acts on the test of this `while`.
    Decide(&'nest Operation),
    /// Ends a trip of this loop.
    Repeat(&'nest Operation),
}

/// For the result of each `get`, what is left to do after it.
type States<'nest> = IndexMap<Value, Vec<Task<'nest>>>;

fn find_states<'nest>(
    block: &'nest [Operation],
    stream: Value,
    around: &[Task<'nest>],
    found: &mut States<'nest>,
) {
    for (position, operation) in block.iter().enumerate().filter(|(_, each)| !is_passive(each, stream)) {
        let after = [around, &[Task::Run(&block[position + 1..])]].concat();
        for (number, inner) in operation.blocks().enumerate() {
            let own = match operation.kind {
                Kind::If { .. } => None,
                Kind::While { .. } if number == 0 => Some(Task::Decide(operation)),
                _ => Some(Task::Repeat(operation)),
            };
            find_states(inner, stream, &[&after, own.as_slice()].concat(), found);
        }
        if gets_from(operation) == Some(stream) {
            found.insert(operation.result(), after);
        }
    }
}

/// One way through a trip, as far as it has been written.
#[derive(Clone, Default)]
struct Way<'nest> {
    tasks: Vec<Task<'nest>>,
    /// The nest's values that this trip has at hand.
    renamed: Substitution,
    /// The loops that have begun a trip of their own on this way.
    begun: Vec<&'nest Operation>,
}

struct Machine<'nest> {
    stream: Value,
    states: States<'nest>,
    /// The variable that has the state's number. The one after the last says that the nest is done.
    state: Value,
    ranges: &'nest Ranges,
    defined: FxHashSet<Value>,
    constants: FxHashMap<Value, BigInt>,
    /// The variables that take values from one trip to a later one.
    holders: IndexMap<Value, Value>,
    /// The operations that may still be copied.
    room: usize,
    has_started: bool,
    may_take_nothing: bool,
}

impl Shaper<'_> {
    /// The nest as one loop, after what leads up to its first `get`. Every trip of each of its loops must take
    /// an item.
    pub fn as_state_machine(&mut self, nest: &Operation, stream: Value) -> Option<Block> {
        let is_unfit = |inner: &Operation| match inner.kind {
            Kind::Stream { .. } => inner.results.iter().any(|item| self.builder.values.is_array(*item)),
            Kind::Return(_) | Kind::StreamConstruct => true,
            _ => inner.attributes.get(Key::PIPELINE).is_some_and(|interval| interval > 1),
        };
        if contains(slice::from_ref(nest), is_unfit) {
            return None;
        }
        self.builder.span = nest.span.clone();
        let mut body = vec![nest.clone()];
        let mut declarations = hoist_declarations(self.builder, &mut body);
        let (mut states, mut constants, mut names) = (States::new(), FxHashMap::default(), IndexSet::new());
        find_states(&body, stream, &[], &mut states);
        walk(&body, &mut |operation| match &operation.kind {
            Kind::Constant(raw) => _ = constants.insert(operation.result(), raw.clone()),
            Kind::For(counted) => names.extend(self.builder.values[counted.counter].name.clone()),
            Kind::While { .. } => _ = names.insert("while".into()),
            _ => {}
        });
        let number = ArrayType::new(Interval::new(0, states.len()).scalar(), []);
        let mut machine = Machine {
            stream,
            states,
            state: self.builder.values.add_named(number, "parser_state"),
            ranges: &self.facts.ranges,
            defined: defined_values(&body),
            constants,
            holders: IndexMap::new(),
            room: 0,
            has_started: false,
            may_take_nothing: false,
        };
        // The first writing only shows which values need a holder.
        let names = Vec::from_iter(names).join(", ");
        machine.write(self.builder, &body, &names)?;
        let code = machine.write(self.builder, &body, &names)?;
        let variables = machine.holders.values().chain([&machine.state]);
        declarations.extend(variables.map(|variable| declaration(*variable, &nest.span)));
        Some([declarations, code].concat())
    }
}

/// Takes the declarations out of a nest, and leaves stores of the zeros that they stood for.
fn hoist_declarations(builder: &mut Builder, nest: &mut Block) -> Block {
    let mut declarations = Block::new();
    walk_blocks_mut(nest, &mut |block| {
        for operation in mem::take(block) {
            match operation.kind {
                Kind::Allocate { zeroed } => {
                    declarations.push(declaration(operation.result(), &operation.span));
                    if zeroed {
                        block.extend(builder.nested(|builder| zero_registers(builder, operation.result())));
                    }
                }
                Kind::Global(_) | Kind::Directive { .. } => declarations.push(operation),
                _ => block.push(operation),
            }
        }
    });
    declarations.sort_by_key(|operation| operation.results.is_empty());
    declarations
}

/// The block that `build` appends, unless it gives up.
fn attempt(builder: &mut Builder, build: impl FnOnce(&mut Builder) -> Option<()>) -> Option<Block> {
    let mut outcome = None;
    let block = builder.nested(|builder| outcome = build(builder));
    outcome.map(|()| block)
}

impl<'nest> Machine<'nest> {
    fn write(&mut self, builder: &mut Builder, nest: &'nest [Operation], names: &str) -> Option<Block> {
        self.room = MAX_GROWTH * operation_count(nest) + OPERATIONS_PER_STATE * self.states.len();
        self.has_started = false;
        attempt(builder, |builder| {
            self.follow(builder, Way { tasks: vec![Task::Run(nest)], ..Way::default() })?;
            self.has_started = true;
            builder.span = nest[0].span.clone();
            let body = attempt(builder, |builder| {
                let item = builder.values.add_like(builder.values[*self.states.first()?.0].clone());
                let (action, stream) = (StreamAction::Get, self.stream);
                let get = Kind::Stream { action, stream, indices: Vec::new(), item: None };
                builder.push(Operation::new(get, &[item], &builder.span));
                let state = builder.load(self.state, Vec::new());
                self.dispatch(builder, [state, item], 0)
            })?;
            builder.span = nest[0].span.clone();
            let mut condition = self.state;
            let test = builder.nested(|builder| condition = builder.constant(Scalar::BOOL, 1));
            let mut flat = Operation::new(Kind::While { test, condition, body }, &[], &builder.span);
            flat.attributes.set(LOOP_NAMES, names);
            if self.may_take_nothing {
                let state = builder.load(self.state, Vec::new());
                let waits = builder.compare_with(Predicate::NotEqual, state, self.states.len());
                builder.if_then(waits, |builder| builder.push(flat));
            } else {
                builder.push(flat);
            }
            Some(())
        })
    }

    /// Appends the code of the states from `number` on.
    fn dispatch(&mut self, builder: &mut Builder, [state, item]: [Value; 2], number: usize) -> Option<()> {
        let (&result, tasks) = self.states.get_index(number)?;
        let mut way = Way { tasks: tasks.clone(), ..Way::default() };
        let then = attempt(builder, |builder| {
            self.define(builder, &mut way, result, item);
            self.follow(builder, way)
        })?;
        let condition = if number + 1 < self.states.len() {
            builder.compare_with(Predicate::Equal, state, number)
        } else {
            builder.block.extend(then);
            return Some(());
        };
        let otherwise = attempt(builder, |builder| self.dispatch(builder, [state, item], number + 1))?;
        builder.effect(Kind::If { condition, then, otherwise });
        Some(())
    }

    /// Appends all the ways from here to a `get`, or to the end of the nest.
    fn follow(&mut self, builder: &mut Builder, mut way: Way<'nest>) -> Option<()> {
        while let Some(task) = way.tasks.pop() {
            let operation = match task {
                Task::Run([]) => continue,
                Task::Run([first, rest @ ..]) => {
                    way.tasks.push(Task::Run(rest));
                    first
                }
                Task::Decide(operation) | Task::Repeat(operation) => operation,
            };
            builder.span = operation.span.clone();
            self.room = self.room.checked_sub(1)?;
            match (task, &operation.kind) {
                (Task::Decide(_), Kind::While { condition, body, .. }) => {
                    let holds = self.fetch(builder, &mut way, *condition);
                    let mut inside = way.clone();
                    inside.tasks.extend([Task::Repeat(operation), Task::Run(body)]);
                    return self.branch(builder, holds, (inside, None), way);
                }
                (Task::Repeat(_), Kind::For(counted)) if counted.trip_count() == Some(1) => {}
                (Task::Repeat(_), _) if way.begun.iter().any(|begun| ptr::eq(*begun, operation)) => {
                    return None;
                }
                (Task::Run(_), _) if is_passive(operation, self.stream) => {
                    self.copy(builder, &mut way, operation)?
                }
                (_, Kind::For(counted)) => {
                    let (holds, counter) =
                        self.count(builder, &mut way, counted, matches!(task, Task::Run(_)));
                    let mut inside = way.clone();
                    inside.tasks.extend([Task::Repeat(operation), Task::Run(&counted.body)]);
                    inside.begun.push(operation);
                    return self.branch(builder, holds, (inside, Some([counted.counter, counter])), way);
                }
                (_, Kind::While { test, .. }) => {
                    way.tasks.extend([Task::Decide(operation), Task::Run(test)]);
                    way.begun.push(operation);
                }
                (_, Kind::If { condition, then, otherwise }) => {
                    let holds = self.fetch(builder, &mut way, *condition);
                    let mut inside = way.clone();
                    inside.tasks.push(Task::Run(then));
                    way.tasks.push(Task::Run(otherwise));
                    return self.branch(builder, holds, (inside, None), way);
                }
                (_, Kind::Break | Kind::Continue) => {
                    let own = way.tasks.iter().rposition(|task| !matches!(task, Task::Run(_)))?;
                    let Task::Repeat(_) = way.tasks[own] else { return None };
                    way.tasks.truncate(own + usize::from(matches!(operation.kind, Kind::Continue)));
                }
                _ => {
                    builder.set(self.state, self.states.get_index_of(operation.results.first()?)?);
                    return Some(());
                }
            }
        }
        if self.has_started {
            builder.effect(Kind::Break);
        } else {
            self.may_take_nothing = true;
            builder.set(self.state, self.states.len());
        }
        Some(())
    }

    /// The first way may begin by giving a loop's counter a value.
    fn branch(
        &mut self,
        builder: &mut Builder,
        condition: Value,
        (mut first, counter): (Way<'nest>, Option<[Value; 2]>),
        second: Way<'nest>,
    ) -> Option<()> {
        let known = builder.known(condition).map(|raw| raw.bit(0));
        if known == Some(false) {
            return self.follow(builder, second);
        }
        let then = attempt(builder, |builder| {
            counter.inspect(|&[own, value]| self.define(builder, &mut first, own, value));
            self.follow(builder, first)
        })?;
        if known.is_some() {
            builder.block.extend(then);
        } else {
            let otherwise = attempt(builder, |builder| self.follow(builder, second))?;
            builder.effect(Kind::If { condition, then, otherwise });
        }
        Some(())
    }

    /// Whether a loop has a first trip, or a next one, and its counter then.
    fn count(
        &mut self,
        builder: &mut Builder,
        way: &mut Way,
        counted: &Loop,
        starts: bool,
    ) -> (Value, Value) {
        let (from, step) = if starts {
            (self.bound(builder, way, Binary::Maximum, &counted.lower), 0)
        } else {
            (self.fetch(builder, way, counted.counter), counted.step)
        };
        let has_room = |end: &Affine| {
            let spare = |first: &Affine| self.ranges.of_affine(&(end.clone() - first.clone() - 1));
            counted.lower.iter().all(|first| spare(first).is_non_negative())
        };
        let holds = if starts && counted.upper.iter().all(has_room) {
            builder.constant(Scalar::BOOL, 1)
        } else {
            let end = self.bound(builder, way, Binary::Minimum, &counted.upper);
            builder.compare_affine(Predicate::Less, from.into(), Affine::from(end) - step)
        };
        (holds, builder.apply(Affine::from(from) + step))
    }

    fn bound(&mut self, builder: &mut Builder, way: &mut Way, extreme: Binary, bounds: &[Affine]) -> Value {
        let mut rename = |bound: &Affine| bound.map(&mut |value| self.fetch(builder, way, value).into());
        let renamed: Vec<_> = bounds.iter().map(&mut rename).collect();
        builder.extreme(extreme, &renamed)
    }

    fn copy(&mut self, builder: &mut Builder, way: &mut Way, operation: &Operation) -> Option<()> {
        let statement = slice::from_ref(operation);
        self.room = self.room.checked_sub(operation_count(statement) - 1)?;
        let mut renamed = Substitution::default();
        for value in free_values(statement) {
            renamed.insert(value, self.fetch(builder, way, value));
        }
        let copy = clone_block(statement, None, &mut builder.values, &mut renamed);
        for each in copy {
            builder.push(each);
        }
        for result in operation.results.iter() {
            self.define(builder, way, *result, renamed[result]);
        }
        Some(())
    }

    fn define(&self, builder: &mut Builder, way: &mut Way, own: Value, value: Value) {
        way.renamed.insert(own, value);
        if let Some(&holder) = self.holders.get(&own) {
            let narrow = builder.cast(value, builder.scalar(holder));
            builder.store(narrow, holder, Vec::new());
        }
    }

    /// What stands for one of the nest's values on this way.
    fn fetch(&mut self, builder: &mut Builder, way: &mut Way, own: Value) -> Value {
        if let Some(known) = way.renamed.get(&own) {
            return *known;
        } else if builder.values.is_array(own) || builder.values.is_stream(own) {
            return own;
        }
        let scalar = builder.scalar(own);
        let range = scalar.is_integer().then(|| self.ranges.of(own, &builder.values));
        let value =
            if let Some(raw) = self.constants.get(&own).or(range.as_ref().and_then(Interval::as_point)) {
                builder.constant(scalar, raw.clone())
            } else if self.defined.contains(&own) {
                let holder = *self.holders.entry(own).or_insert_with(|| {
                    let narrow = range.map(|range| range.union(&Interval::new(0, 1)).scalar());
                    let element = narrow.filter(|narrow| narrow.width() < scalar.width()).unwrap_or(scalar);
                    let holder = builder.values.add(ArrayType::new(element, []));
                    builder.values[holder].name = builder.values[own].name.clone();
                    holder
                });
                let held = builder.load(holder, Vec::new());
                builder.cast(held, scalar)
            } else {
                own
            };
        way.renamed.insert(own, value);
        value
    }
}
