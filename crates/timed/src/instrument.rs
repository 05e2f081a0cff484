//! Makes the hardware's program tell what it does, for [`crate::live`] to time.
//!
//! A function that takes streams puts a word into a *trace* before each call, and gets the answer to a
//! call that does not block from a second stream. Other functions never wait, and send signals.

use std::mem;

use alluvion_dataflow::is_region;
use alluvion_ir::{
    Affine, Binary, Block, Builder, Function, Key, Kind, Module, Operation, Scalar, StreamAction, StreamType,
    Type, Value,
};
use alluvion_rtl::bus::{LENGTH_BITS, Link};
use alluvion_rtl::timing::Step;
use rustc_hash::FxHashMap;

use crate::diagnosis::Totals;
use crate::interlock::Watch;
use crate::model::{Action, FINISH, FunctionModel, TimingModel, is_timed_call, site_of};
use crate::runahead::run_ahead;
use crate::script::SITE_BITS;

/// The first value of a signal. The second is the instance, and the third a word.
pub const WORD: i64 = 0;
pub const CHILDREN_START: i64 = 1;
pub const CHILDREN_FINISHED: i64 = 2;
/// Only for a diagnosis. A function that polls tells of each step, and then of -1, and of each call's site.
pub const STEP: i64 = 3;
pub const ALLOWED: i64 = 4;
pub const REFUSED: i64 = 5;
/// Any other gives each step with its runs and its trips, when it ends.
pub const TOTALS: i64 = 6;
/// A loop that runs ahead gives the site of each `get` that found nothing. It then says that it sleeps, and
/// waits for an answer.
pub const AWAITS: i64 = 7;
pub const SLEEPS: i64 = 8;
/// In place of an instance it names a client of a port, and then the upper bits of a request that is about to be put.
pub const REQUEST: i64 = 9;

/// A region's first channels are the trace and the answers of each child in turn.
pub fn taps(child: usize) -> [usize; 2] {
    [2 * child, 2 * child + 1]
}

fn tap_types() -> [Type; 2] {
    [Scalar::INT64, Scalar::BOOL]
        .map(|item| Type::Stream(StreamType { item: Box::new(item.into()), depth: 1, shape: Vec::new() }))
}

pub fn instrument(model: &TimingModel) -> Module {
    instrument_with(model, false)
}

/// With `details`, it also tells what a diagnosis needs.
pub fn instrument_with(model: &TimingModel, details: bool) -> Module {
    let mut module = model.program.clone();
    for (function, code) in module.functions.values_mut().zip(&model.codes) {
        if !model.memories.contains(&function.name) {
            instrument_function(model, function, code, details);
        }
    }
    module
}

/// Gives each kernel that makes requests the numbers of its clients. Kernels that are alike share a function.
fn client_arguments(
    builder: &mut Builder,
    model: &TimingModel,
    links: &FxHashMap<Value, Link>,
    call: &Operation,
) -> Vec<Value> {
    let Kind::Call { callee, arguments } = &call.kind else { unreachable!("a call") };
    let positions =
        &model.codes[model.program.functions.get_index_of(callee).expect("a verified callee")].requests;
    let client = |position: &usize| links[&arguments[*position]].client().expect("requests have a client");
    positions.iter().map(|position| builder.constant(Scalar::Index, client(position))).collect()
}

struct Instrumenter<'model> {
    model: &'model TimingModel,
    code: &'model FunctionModel,
    details: bool,
    totals: Option<Totals>,
    /// Inside a loop with an interlock.
    watch: Option<Watch>,
    /// The numbers of this instance and of its first child.
    own: Value,
    first_child: Value,
    taps: Option<[Value; 2]>,
    /// The trace and the answers of each child of the launch that shares the region's streams.
    child_taps: Vec<[Value; 2]>,
    children_seen: usize,
    /// The streams that it declares and that are generated.
    links: FxHashMap<Value, Link>,
    /// For each parameter that takes requests, the number of its client.
    clients: FxHashMap<Value, Value>,
    /// Variables: the cycles that no word has told of, and how many more there are before the next
    /// iteration of this step and before another step. None counts from the start, so a loop that
    /// polls forever comes back to the same state.
    gap: Value,
    interval: Value,
    depth: Value,
}

fn instrument_function(model: &TimingModel, function: &mut Function, code: &FunctionModel, details: bool) {
    let (is_top, mut parameters) = (function.name == model.program.top().name, Vec::new());
    let is_declaration = |operation: &Operation| matches!(operation.kind, Kind::StreamConstruct);
    let joined = match function.body.iter().any(is_declaration) {
        true => function.body.iter().filter(|operation| is_timed_call(operation)).count(),
        false => 0,
    };
    // The engine keeps the depths, and the rings grow as it needs.
    for operation in function.body.iter_mut() {
        operation.attributes.remove(Key::DEPTHS);
    }
    if is_region(function) {
        function.attributes.set(Key::SUPERVISED, ());
    }
    let links =
        function.body.iter().filter_map(|each| Link::of(each).map(|link| (each.result(), link))).collect();
    let requests = Vec::from_iter(code.requests.iter().map(|position| function.parameters[*position]));
    function.rebuild(|builder, body| {
        let mut parameter = |builder: &mut Builder, value_type: Type| {
            parameters.push(builder.values.add(value_type));
            parameters[parameters.len() - 1]
        };
        let [own, first_child] = [0, 1].map(|number| match is_top {
            true => builder.constant(Scalar::Index, number),
            false => parameter(builder, Scalar::Index.into()),
        });
        let taps = code.takes_streams.then(|| tap_types().map(|tap| parameter(builder, tap)));
        let clients =
            requests.into_iter().map(|stream| (stream, parameter(builder, Scalar::Index.into()))).collect();
        let child_taps =
            (0..joined).map(|_| tap_types().map(|tap| builder.value(Kind::StreamConstruct, tap))).collect();
        let [gap, interval, depth] = [(); 3].map(|()| builder.variable(Scalar::INT64, None));
        let polls = code.sites.iter().any(|site| matches!(site.action, Action::Poll { .. }));
        let totals = (details && !polls).then(|| Totals::new(builder, code.timings.len()));
        Instrumenter {
            model,
            code,
            details: details && polls,
            totals,
            watch: None,
            own,
            first_child,
            taps,
            child_taps,
            children_seen: 0,
            links,
            clients,
            gap,
            interval,
            depth,
        }
        .block(builder, body);
    });
    function.parameters.extend(parameters);
}

pub fn signal(builder: &mut Builder, kind: i64, instance: Value, more: impl IntoIterator<Item = Value>) {
    let values = [builder.constant(Scalar::INT64, kind), instance].into_iter().chain(more).collect();
    builder.effect(Kind::Signal(values));
}

impl Instrumenter<'_> {
    fn block(&mut self, builder: &mut Builder, block: Block) {
        let mut operations = block.into_iter().peekable();
        while let Some(mut operation) = operations.next() {
            builder.span = operation.span.clone();
            match (&operation.kind, Step::begun_by(&operation), site_of(&operation)) {
                (_, Some(step), site) => {
                    self.end_trip(builder);
                    self.mark(builder, step);
                    let is_call = |next: &Operation| matches!(next.kind, Kind::Call { .. });
                    if let Some(site) = site {
                        let count = self.code.launches[self.code.sites[site].target as usize].len();
                        let mut calls: Block =
                            std::iter::from_fn(|| operations.next_if(is_call)).take(count).collect();
                        let is_memory = |next: &Operation| next.attributes.has(Key::MEMORY_CLIENT);
                        calls.extend(std::iter::from_fn(|| operations.next_if(is_memory)));
                        self.launch(builder, site, calls);
                    }
                }
                (Kind::Stream { .. }, _, Some(site)) => self.call(builder, operation, site),
                (Kind::Return(_), ..) => {
                    self.pass(builder, self.depth);
                    self.detail(builder, STEP, -1);
                    for values in self.totals.as_ref().map(|totals| totals.read(builder)).unwrap_or_default()
                    {
                        signal(builder, TOTALS, self.own, values);
                    }
                    self.tell(builder, FINISH);
                    builder.push(operation);
                }
                _ => {
                    let pipeline = self.pipeline_of(&operation, 1);
                    if pipeline.is_some() {
                        let depth = builder.load(self.depth, Vec::new());
                        builder.store(depth, self.interval, Vec::new());
                    }
                    if let Some(sites) = pipeline.and_then(|step| self.code.interlocks.get(&step)) {
                        self.watch = Some(Watch::new(builder, &operation, sites));
                    } else if let Some(watch) = &self.watch {
                        watch.access(builder, &operation);
                    }
                    for inner in operation.blocks_mut() {
                        *inner = builder.nested(|builder| self.block(builder, mem::take(inner)));
                    }
                    match (pipeline.map(|step| self.code.timings[step]), self.taps) {
                        (Some(timing), Some([_, answers])) if timing.runs_ahead => {
                            run_ahead(builder, operation, timing, self.own, answers)
                        }
                        _ => builder.push(operation),
                    }
                    if pipeline.is_some() {
                        self.end_trip(builder);
                        self.watch = None;
                    }
                }
            }
        }
    }

    /// The pipelined step whose outermost loop is `level - 1` loops further out than this one, if there is one.
    fn pipeline_of(&self, operation: &Operation, level: usize) -> Option<usize> {
        let is_loop = matches!(operation.kind, Kind::For(_) | Kind::While { .. });
        let first = operation.blocks().next().filter(|_| is_loop)?.first()?;
        match Step::begun_by(first) {
            Some(step) => (self.code.timings[step].levels == level).then_some(step),
            None => self.pipeline_of(first, level + 1),
        }
    }

    fn pass(&self, builder: &mut Builder, variable: Value) {
        let [gap, more] = [self.gap, variable].map(|variable| builder.load(variable, Vec::new()));
        let sum = builder.binary(Binary::Add, gap, more);
        builder.store(sum, self.gap, Vec::new());
    }

    fn mark(&self, builder: &mut Builder, step: usize) {
        let timing = self.code.timings[step];
        self.pass(builder, if timing.interval.is_some() { self.interval } else { self.depth });
        if let Some(interval) = timing.interval {
            builder.set(self.interval, interval);
        }
        builder.set(self.depth, timing.depth);
        self.detail(builder, STEP, step as i64);
        if let Some(totals) = &self.totals {
            totals.count(builder, step);
        }
    }

    fn detail(&self, builder: &mut Builder, kind: i64, number: i64) {
        if self.details {
            let number = builder.constant(Scalar::INT64, number);
            signal(builder, kind, self.own, Some(number));
        }
    }

    fn end_trip(&self, builder: &mut Builder) {
        if let Some(watch) = &self.watch {
            watch.end_trip(builder, &|builder, site| self.tell_computed(builder, site));
        }
    }

    fn tell_computed(&self, builder: &mut Builder, site: Affine) {
        let site = builder.apply(site);
        let site = builder.cast(site, Scalar::INT64);
        self.send_word(builder, site);
    }

    fn tell(&self, builder: &mut Builder, site: usize) {
        let site = builder.constant(Scalar::INT64, site);
        self.send_word(builder, site);
    }

    fn send_word(&self, builder: &mut Builder, site: Value) {
        let gap = builder.load(self.gap, Vec::new());
        let shifted = builder.binary_with(Binary::ShiftLeft, gap, SITE_BITS);
        let word = builder.binary(Binary::Or, shifted, site);
        builder.set(self.gap, 0);
        match self.taps {
            Some([trace, _]) => _ = builder.effect(StreamAction::Put.on(trace, Some(word))),
            None => signal(builder, WORD, self.own, Some(word)),
        }
    }

    fn answer(&self, builder: &mut Builder) -> Option<Value> {
        self.taps.map(|[_, answers]| builder.value(StreamAction::Get.on(answers, None), Scalar::BOOL))
    }

    fn call(&self, builder: &mut Builder, call: Operation, site: usize) {
        use StreamAction::*;
        let Kind::Stream { action, stream, item, .. } = call.kind else { unreachable!("a stream call") };
        if let Some(watch) = self.watch.as_ref().filter(|watch| Step::stage_of(&call) > Some(watch.stage)) {
            watch.tell_conflicts(builder, &|builder, site| self.tell_computed(builder, site));
        }
        if let Some((client, item)) = self.clients.get(&stream).zip(item) {
            let address_bits = builder.scalar(item).width() - LENGTH_BITS - 2;
            let upper = builder.binary_with(Binary::ShiftRight, item, address_bits);
            let upper = builder.cast(upper, Scalar::INT64);
            signal(builder, REQUEST, *client, Some(upper));
        }
        self.tell(builder, site);
        if matches!(action, Get | Put) {
            self.detail(builder, ALLOWED, site as i64);
            return builder.push(call);
        }
        let allowed = self.answer(builder).expect("it takes streams");
        if self.details {
            let refused = builder.not(allowed);
            builder.if_then(allowed, |builder| self.detail(builder, ALLOWED, site as i64));
            builder.if_then(refused, |builder| self.detail(builder, REFUSED, site as i64));
        }
        let flag = if matches!(action, Empty | Full) { builder.not(allowed) } else { allowed };
        builder.push(Operation::new(
            Kind::Bitcast(flag),
            &call.results[call.results.len() - 1..],
            &call.span,
        ));
        match action {
            TryPut => builder.if_then(allowed, |builder| _ = builder.effect(Put.on(stream, item))),
            TryGet => {
                let (result, span) = (call.results[0], &call.span);
                let (item_type, is_block) =
                    (builder.values[result].value_type.clone(), builder.values.is_array(result));
                let holder = match is_block {
                    true => {
                        builder.push(Operation::new(Kind::Allocate { zeroed: true }, &[result], span));
                        result
                    }
                    false => builder.variable(item_type.element(), None),
                };
                builder.if_then(allowed, |builder| {
                    let item = builder.value(Get.on(stream, None), item_type);
                    if is_block {
                        builder.copy(item, holder)
                    } else {
                        builder.store(item, holder, Vec::new())
                    }
                });
                if !is_block {
                    builder.push(Operation::new(
                        Kind::Load { array: holder, indices: Vec::new() },
                        &[result],
                        span,
                    ));
                }
            }
            _ => {}
        }
    }

    /// An instance with streams waits for an answer first, by which its children's start is known.
    fn launch(&mut self, builder: &mut Builder, site: usize, mut calls: Block) {
        self.tell(builder, site);
        self.answer(builder);
        for (position, call) in calls.iter_mut().filter(|call| is_timed_call(call)).enumerate() {
            let clients = client_arguments(builder, self.model, &self.links, call);
            let Kind::Call { callee, arguments } = &mut call.kind else { unreachable!("a call") };
            let callee = &self.model.codes
                [self.model.program.functions.get_index_of(callee).expect("a verified callee")];
            let child = self.children_seen;
            self.children_seen += 1;
            // Only an instance that launches needs the second.
            let grandchildren = if callee.launches.is_empty() { 0 } else { self.code.grandchildren[child] };
            arguments.extend(
                [child, grandchildren]
                    .map(|offset| builder.apply(Affine::from(self.first_child) + offset as i64)),
            );
            if callee.takes_streams {
                arguments.extend(self.child_taps[position]);
            }
            arguments.extend(clients);
        }
        signal(builder, CHILDREN_START, self.own, None);
        builder.block.extend(calls);
        signal(builder, CHILDREN_FINISHED, self.own, None);
    }
}
