//! Runs one process without its data, to learn which channels and shared elements it touches.

mod estimate;
mod loops;
mod slice;

use std::rc::Rc;

use alluvion_ir::{
    Affine, BigInt, Function, Global, Kind, Module, Operation, Scalar, Span, StreamAction, Type, Value,
};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::simulation::replay::ScriptStep;
use estimate::{DATA, Sources};
pub use estimate::{Estimate, for_each_position};
use slice::Slice;

/// Operations after which ranges are no longer halved to find the exact order of stream calls.
const ORDER_EFFORT: usize = 1 << 19;
const ORDER_EFFORT_PER_PROCESS: usize = 1 << 10;
const SCRIPT_EFFORT: usize = 1 << 16;
/// The same, to find which streams of an array are used.
const WIRING_EFFORT: usize = 1 << 25;

#[derive(Clone, Copy, Default)]
pub enum Known<'module> {
    #[default]
    Nothing,
    Number(Estimate),
    Variable(usize),
    Table(&'module Global),
    /// An array of the region that several processes use, and one writes.
    Shared(Value),
    /// The channels from this one on.
    Channels(usize),
    /// Some channel of the first `count` from `first`.
    AnyChannel {
        first: usize,
        count: usize,
        sources: Sources,
    },
}

pub struct Touch<'module> {
    pub channel: usize,
    pub writes: bool,
    /// Whether the subscripts name this channel and no other.
    pub named: bool,
    pub span: &'module Span,
}

pub struct Footprint<'module> {
    pub array: Value,
    pub writes: bool,
    /// `None` for the whole array.
    pub subscripts: Option<Vec<Estimate>>,
    /// Whether every run touches each of these elements.
    pub certain: bool,
    pub span: &'module Span,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
    Return,
}

pub struct Frame<'module> {
    function: &'module Function,
    slice: Rc<Slice>,
    pub known: SecondaryMap<Value, Known<'module>>,
    returned: Vec<Known<'module>>,
}

/// What is found so far, apart from the lists, which only grow.
#[derive(Clone, Default)]
struct Findings {
    /// Each scalar variable's value, and how many doubts stood at its declaration.
    variables: Vec<(Estimate, usize)>,
    /// Each reason why the current operation might not run.
    doubts: Vec<Sources>,
    /// What decides whether a `Break`, a `Continue` or a `Return` was taken on the way here.
    jumps: [Sources; 3],
    /// What decides the order of stream calls, and which channels they use.
    order: Sources,
    wiring: Sources,
    may_miss: bool,
}

type Label = fn(&Operation) -> Option<u32>;

/// The labelled operations of a function in the order in which they run, if no data decides that.
/// `constants` are the parameters that are known.
pub fn script_of(
    module: &Module,
    function: &Function,
    constants: &[(Value, BigInt)],
    label: Label,
) -> Option<Vec<ScriptStep>> {
    let mut survey = Survey { label: Some(label), order_effort: SCRIPT_EFFORT, ..Survey::new(module) };
    let mut frame = survey.frame(function);
    for (parameter, raw) in constants {
        frame.known[*parameter] = Known::Number(Estimate::of_raw(function.values.scalar(*parameter), raw));
    }
    survey.block(&mut frame, &function.body);
    (survey.state.order == 0).then_some(survey.steps)
}

pub struct Survey<'module> {
    module: &'module Module,
    slices: FxHashMap<&'module str, Rc<Slice>>,
    /// Numbers the operations that `steps` is to list, if those are not the stream calls.
    label: Option<Label>,
    state: Findings,
    level: u32,
    effort: usize,
    order_effort: usize,
    pub steps: Vec<ScriptStep>,
    pub touches: Vec<Touch<'module>>,
    /// Where in `touches` each end of a channel is first named, unless that touch has since been dropped.
    named_at: FxHashMap<(usize, bool), usize>,
    pub footprints: Vec<Footprint<'module>>,
    /// Whether any process makes a call that does not block.
    pub polls: bool,
    /// Whether `steps` is what every run does.
    pub regular: bool,
    /// Whether every subscript of an array of streams is in range.
    pub in_range: bool,
}

impl<'module> Frame<'module> {
    fn number(&self, value: Value) -> Estimate {
        match self.known[value] {
            Known::Number(estimate) => estimate,
            _ => Estimate::any(self.function.values.scalar(value), DATA),
        }
    }

    fn index(&self, expression: &Affine) -> Estimate {
        Estimate::of_affine(expression, &|value| self.number(value))
    }

    fn indices(&self, expressions: &[Affine]) -> Vec<Estimate> {
        expressions.iter().map(|expression| self.index(expression)).collect()
    }

    fn is_watched(&self, value: &Value) -> bool {
        matches!(self.known[*value], Known::Shared(_) | Known::Channels(_) | Known::AnyChannel { .. })
    }
}

impl<'module> Survey<'module> {
    pub fn new(module: &'module Module) -> Self {
        Self {
            module,
            slices: FxHashMap::default(),
            label: None,
            state: Findings::default(),
            level: 0,
            effort: 0,
            order_effort: ORDER_EFFORT,
            steps: Vec::new(),
            touches: Vec::new(),
            named_at: FxHashMap::default(),
            footprints: Vec::new(),
            polls: false,
            regular: true,
            in_range: true,
        }
    }

    pub fn frame(&mut self, function: &'module Function) -> Frame<'module> {
        let slice =
            self.slices.entry(&function.name).or_insert_with(|| Rc::new(Slice::new(function))).clone();
        Frame {
            function,
            slice,
            known: SecondaryMap::with_capacity(function.values.count()),
            returned: Vec::new(),
        }
    }

    /// Surveys one operation of a region's body.
    pub fn follow(&mut self, region: &mut Frame<'module>, operation: &'module Operation) {
        // A variable of the region may be changed by any process.
        if operation.blocks().next().is_none() && !matches!(operation.kind, Kind::Allocate { .. }) {
            self.order_effort += ORDER_EFFORT_PER_PROCESS;
            self.state = Findings::default();
            self.operation(region, operation);
            self.regular &= self.state.order == 0;
            self.in_range &= !self.state.may_miss;
        }
    }

    fn doubt(&self) -> Sources {
        self.state.doubts.iter().fold(0, |all, sources| all | sources)
    }

    /// Ends the doubts raised since `depth`, but for those about jumps that are still under way.
    fn settle(&mut self, depth: usize) {
        self.state.doubts.truncate(depth);
        let pending = self.state.jumps.iter().fold(0, |all, sources| all | sources);
        self.state.doubts.extend(Some(pending).filter(|pending| *pending != 0));
    }

    fn block(&mut self, frame: &mut Frame<'module>, block: &'module [Operation]) -> Flow {
        self.effort += 1 + block.len();
        let mut flows = block.iter().map(|operation| self.operation(frame, operation));
        flows.find(|flow| *flow != Flow::Next).unwrap_or(Flow::Next)
    }

    /// Surveys a block that `sources` may keep from running.
    fn doubtful_block(&mut self, frame: &mut Frame<'module>, block: &'module [Operation], sources: Sources) {
        let depth = self.state.doubts.len();
        self.state.doubts.push(sources);
        let flow = self.block(frame, block);
        if flow != Flow::Next {
            self.state.jumps[flow as usize - 1] |= self.doubt();
        }
        self.settle(depth);
    }

    fn operation(&mut self, frame: &mut Frame<'module>, operation: &'module Operation) -> Flow {
        let values = &frame.function.values;
        if let Some(label) = self.label.and_then(|label| label(operation)) {
            self.steps.push(ScriptStep::Labelled(label));
            self.state.order |= self.doubt();
        }
        match &operation.kind {
            Kind::If { condition, then, otherwise } => match frame.number(*condition) {
                known if known.low == known.high => {
                    return self.block(frame, if known.low == 0 { otherwise } else { then });
                }
                unknown => {
                    self.doubtful_block(frame, then, unknown.sources);
                    self.doubtful_block(frame, otherwise, unknown.sources);
                }
            },
            Kind::For(_) | Kind::While { .. } => return self.any_loop(frame, operation),
            Kind::Break => return Flow::Break,
            Kind::Continue => return Flow::Continue,
            Kind::Return(results) => {
                let number = |result: &Value| {
                    Some(frame.known[*result]).filter(|known| matches!(known, Known::Number(_)))
                };
                frame.returned = results.iter().map(|result| number(result).unwrap_or_default()).collect();
                for result in results.iter() {
                    self.access(frame, *result, None, false, operation);
                }
                return Flow::Return;
            }
            Kind::Call { callee, arguments } => self.call(frame, operation, callee, arguments),
            Kind::Stream { action, stream, indices, item } => {
                if let Some(item) = item {
                    self.access(frame, *item, None, false, operation);
                }
                self.stream(frame, operation, *action, *stream, indices)
            }
            Kind::Allocate { .. } => {
                let variable = operation.result();
                if frame.slice.needed[variable] && values.array(variable).shape.is_empty() {
                    frame.known[variable] = Known::Variable(self.state.variables.len());
                    let zero = Estimate::point(0).wrapped(values.scalar(variable));
                    self.state.variables.push((zero, self.state.doubts.len()));
                }
            }
            Kind::Global(name) if self.module.globals[name].constant => {
                frame.known[operation.result()] = Known::Table(&self.module.globals[name])
            }
            Kind::Store { value, array, indices } => {
                self.access(frame, *array, Some(indices), true, operation);
                if let Known::Variable(number) = frame.known[*array] {
                    let (stored, (old, depth)) = (frame.number(*value), self.state.variables[number]);
                    let sure = depth >= self.state.doubts.len();
                    self.state.variables[number].0 =
                        if sure { stored } else { old.union(stored, self.doubt()) };
                }
            }
            kind => {
                if let Kind::Load { array, indices } = kind {
                    self.access(frame, *array, Some(indices), false, operation);
                }
                if let [result] = operation.results[..]
                    && frame.slice.needed[result]
                    && let Type::Scalar(scalar) = values[result].value_type
                {
                    frame.known[result] = Known::Number(self.estimate(frame, operation, scalar));
                }
            }
        }
        Flow::Next
    }

    fn estimate(&self, frame: &Frame, operation: &Operation, scalar: Scalar) -> Estimate {
        let sources =
            || operation.operands().iter().fold(0, |all, operand| all | frame.number(*operand).sources);
        match &operation.kind {
            Kind::Constant(raw) => Estimate::of_raw(scalar, raw),
            Kind::Apply(expression) => frame.index(expression),
            Kind::Cast(operand) => frame.number(*operand).wrapped(scalar),
            Kind::Binary(operator, left, right) => {
                frame.number(*left).binary(*operator, frame.number(*right), scalar)
            }
            Kind::Compare(predicate, left, right) => {
                frame.number(*left).compare(*predicate, frame.number(*right))
            }
            Kind::Select(condition, chosen, otherwise) => match frame.number(*condition).as_point() {
                Some(holds) => frame.number(if holds == 0 { *otherwise } else { *chosen }),
                None => frame.number(*chosen).union(frame.number(*otherwise), sources()),
            },
            Kind::Unary(operator, operand) => match frame.number(*operand).as_point() {
                Some(point) => Estimate::of_raw(scalar, &operator.evaluate(scalar, &point.into())),
                None => Estimate::any(scalar, sources()),
            },
            Kind::Load { array, indices } => match frame.known[*array] {
                Known::Variable(number) => self.state.variables[number].0,
                Known::Table(table) => Self::look_up(table, &frame.indices(indices)),
                _ => Estimate::any(scalar, DATA),
            },
            _ => Estimate::any(scalar, DATA),
        }
    }

    fn look_up(table: &Global, subscripts: &[Estimate]) -> Estimate {
        let (scalar, size) = (table.array.element, table.array.element.storage_bytes());
        let sources = subscripts.iter().fold(0, |all, subscript| all | subscript.sources);
        let mut found = Estimate::any(scalar, if sources == 0 { DATA } else { sources });
        if sources == 0 {
            for_each_position(subscripts, &table.array.shape, 0, &mut |position| {
                let raw = table.initial.as_ref().map(|bytes| scalar.read(&bytes[position * size..][..size]));
                found = Estimate::of_raw(scalar, &raw.unwrap_or_default());
            });
        }
        found
    }

    fn access(
        &mut self,
        frame: &Frame,
        array: Value,
        indices: Option<&[Affine]>,
        writes: bool,
        operation: &'module Operation,
    ) {
        let Known::Shared(array) = frame.known[array] else { return };
        let subscripts = indices.map(|indices| frame.indices(indices));
        // Subscripts that move together, as in `A[k, k]`, do not reach every combination.
        let independent = subscripts.iter().flatten().try_fold(0, |seen, subscript| {
            (subscript.exact && seen & subscript.sources == 0).then_some(seen | subscript.sources)
        });
        let certain = independent.is_some() && self.state.doubts.is_empty();
        self.footprints.push(Footprint { array, writes, subscripts, certain, span: &operation.span });
    }

    fn stream(
        &mut self,
        frame: &mut Frame<'module>,
        operation: &'module Operation,
        action: StreamAction,
        stream: Value,
        indices: &[Affine],
    ) {
        let (shape, subscripts) = (frame.function.values[stream].value_type.shape(), frame.indices(indices));
        let mut channels = Vec::new();
        let mut sources = subscripts.iter().fold(0, |all, subscript| all | subscript.sources);
        match frame.known[stream] {
            Known::Channels(first) => {
                for_each_position(&subscripts, shape, 0, &mut |offset| channels.push(first + offset))
            }
            Known::AnyChannel { first, count, sources: chosen_by } => {
                sources |= chosen_by;
                channels.extend(first..first + count)
            }
            _ => return,
        }
        self.effort += channels.len();
        let misses =
            |(subscript, extent): (&Estimate, &usize)| subscript.low < 0 || subscript.high >= *extent as i128;
        self.state.may_miss |= subscripts.iter().zip(shape).any(misses);
        self.state.wiring |= sources;
        self.state.order |= sources | self.doubt() | if channels.is_empty() { DATA } else { 0 };
        if action == StreamAction::Element {
            frame.known[operation.result()] = match (channels.first(), channels.last()) {
                (Some(&first), _) if sources == 0 => Known::Channels(first),
                (Some(&first), Some(last)) => Known::AnyChannel { first, count: last + 1 - first, sources },
                _ => Known::Nothing,
            };
            return;
        }
        let writes = matches!(action, StreamAction::Put | StreamAction::TryPut | StreamAction::Full);
        match (action, channels.first()) {
            (StreamAction::Get, Some(&channel)) => self.steps.push(ScriptStep::Get(channel as u32)),
            (StreamAction::Put, Some(&channel)) => self.steps.push(ScriptStep::Put(channel as u32)),
            (StreamAction::Get | StreamAction::Put, None) => {}
            _ => (self.polls, self.state.order) = (true, DATA),
        }
        for channel in channels {
            let touch = Touch { channel, writes, named: sources == 0, span: &operation.span };
            if touch.named && !self.was_named(&touch, self.touches.len()) {
                self.named_at.insert((channel, writes), self.touches.len());
            }
            self.touches.push(touch);
        }
    }

    /// Whether one of the first `count` touches names the same end of the same channel.
    fn was_named(&self, touch: &Touch, count: usize) -> bool {
        let end = (touch.channel, touch.writes);
        let first = self.named_at.get(&end).and_then(|position| self.touches[..count].get(*position));
        first.is_some_and(|first| first.named && (first.channel, first.writes) == end)
    }

    fn call(&mut self, frame: &mut Frame<'module>, operation: &Operation, callee: &str, arguments: &[Value]) {
        let wanted = |result: &Value| {
            frame.slice.needed[*result] && frame.function.values.scalar(*result).is_integer()
        };
        let matters = arguments.iter().any(|argument| frame.is_watched(argument))
            || operation.results.iter().any(wanted) && self.effort < WIRING_EFFORT;
        // A variable that is passed may be changed, so its value is forgotten.
        for argument in arguments {
            if let Known::Variable(number) = frame.known[*argument] {
                self.state.variables[number].0 = Estimate::any(frame.function.values.scalar(*argument), DATA);
            }
        }
        let mut results = Vec::new();
        if matters {
            let mut inner = self.frame(&self.module.functions[callee]);
            let function = inner.function;
            for (parameter, argument) in function.parameters.iter().zip(arguments) {
                inner.known[*parameter] = match frame.known[*argument] {
                    Known::Variable(_) => Known::Nothing,
                    known => known,
                }
            }
            let (jumps, depth, count) =
                (std::mem::take(&mut self.state.jumps), self.state.doubts.len(), self.state.variables.len());
            self.block(&mut inner, &function.body);
            if std::mem::replace(&mut self.state.jumps, jumps) == [0; 3] {
                results = inner.returned;
            }
            self.state.doubts.truncate(depth);
            self.state.variables.truncate(count);
        }
        for (position, result) in operation.results.iter().enumerate() {
            frame.known[*result] = results.get(position).copied().unwrap_or_default();
        }
    }
}
