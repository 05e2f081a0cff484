//! The hardware as tables: its instances, their stream calls and its channels.

use std::collections::BTreeSet;
use std::ops::Range;

use alluvion_dataflow::depth_of;
use alluvion_ir::{
    BigInt, Diagnostic, Function, Key, Kind, Module, Operation, Span, StreamAction, Type, Value, walk_mut,
};
use alluvion_rtl::Design;
use alluvion_rtl::bus::{AGENT, Bus, Link, OUTLINED, functions_called_as};
use alluvion_rtl::timing::Step;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::script::MAX_SITES;

const MAX_INSTANCES: usize = 1 << 24;

/// The sites that every function begins with.
pub const REPEAT: usize = 0;
pub const END: usize = 1;
pub const FINISH: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Get,
    Put,
    /// A call that does not block, and whether it moves an item when it can.
    Poll {
        writes: bool,
        moves: bool,
    },
    /// At an interlock: the iteration leaves this many cycles after an earlier one has passed, or later.
    Conflict {
        span: u16,
    },
    /// It leaves the [last stage that can prolong its claims](alluvion_rtl::timing::Interlock::last_wait).
    Pass,
    Launch,
    Finish,
    Repeat,
    End,
}

impl Action {
    pub fn of(action: StreamAction) -> Self {
        use StreamAction::*;
        match action {
            Get => Self::Get,
            Put => Self::Put,
            _ => Self::Poll {
                writes: matches!(action, TryPut | Full),
                moves: matches!(action, TryPut | TryGet),
            },
        }
    }

    #[inline]
    pub fn writes(self) -> bool {
        matches!(self, Self::Put | Self::Poll { writes: true, .. })
    }
}

/// A place in the code at which an instance may wait: a stream call, an interlock, a launch, or its end.
#[derive(Clone, Copy)]
pub struct WaitSite {
    pub action: Action,
    /// Whether it is so many stages into its pipeline that the next iteration may make a call first.
    pub late: bool,
    pub stage: u32,
    /// A channel, which of its function's launches it is, or how many iterations back a conflict lies.
    /// In [`FunctionModel`], a parameter stands for the channel.
    pub target: u32,
}

impl WaitSite {
    fn is_late_get(&self) -> bool {
        self.late && self.action == Action::Get
    }
}

/// The timing of one step of a function.
#[derive(Clone, Copy)]
pub struct StepTiming {
    pub depth: i64,
    pub interval: Option<i64>,
    /// How many loops make up its pipeline.
    pub levels: usize,
    /// Whether a late `get` may wait for what the iterations after it send. See [`crate::runahead`].
    pub runs_ahead: bool,
}

/// The sites of a loop's interlock.
pub struct InterlockSites {
    /// For each storage, one for each distance at which two iterations may conflict, from 1 up.
    pub conflicts: Vec<Range<usize>>,
    pub pass: usize,
    pub stage: usize,
}

/// What the instances of one function share.
#[derive(Default)]
pub struct FunctionModel {
    pub sites: Vec<WaitSite>,
    pub spans: Vec<Span>,
    pub timings: Vec<StepTiming>,
    /// By step.
    pub interlocks: FxHashMap<usize, InterlockSites>,
    /// The children that each launch starts.
    pub launches: Vec<Range<usize>>,
    /// The step of each site.
    site_steps: Vec<usize>,
    /// For each child, how far its own children come after this instance's first.
    pub grandchildren: Vec<usize>,
    descendants: usize,
    pub takes_streams: bool,
    /// The parameters through which it makes requests of a port.
    pub requests: Vec<usize>,
}

pub struct Instance {
    pub name: String,
    /// The position of its function in the program.
    pub function: usize,
    pub parent: Option<usize>,
    /// The parameters that it is passed constants for.
    pub constants: Vec<(Value, BigInt)>,
    pub first_child: usize,
    pub first_site: usize,
    /// Those that it declares.
    pub channels: Range<usize>,
    /// Whether it is generated to serve another kernel, and whether it is a part of its parent's own code.
    pub is_agent: bool,
    pub is_outlined: bool,
}

/// The channels of a port's client, and the instance that declares them.
#[derive(Clone, Default)]
pub struct ClientChannels {
    pub region: usize,
    pub requests: usize,
    pub beats: usize,
    pub answers: usize,
}

/// One direction of a port, with the clients that take turns at it.
pub struct PortChannel {
    pub port: usize,
    pub writes: bool,
    pub clients: Vec<usize>,
}

pub struct Channel {
    /// What `depths=` calls it. The instances of one region share their names.
    pub name: String,
    pub depth: usize,
    /// Whether the compiler made it for `dataflow`. Then `depths=` does not know it.
    pub is_fixed: bool,
    pub width: usize,
    pub writer: Option<usize>,
    pub reader: Option<usize>,
    /// If it serves external memory.
    pub link: Option<Link>,
    pub span: Span,
}

pub struct TimingModel {
    /// The design's program, with its sites numbered and its streams under the user's names.
    pub program: Module,
    /// For each function of the program.
    pub codes: Vec<FunctionModel>,
    /// The top function is the first, and the children of an instance stand together.
    pub instances: Vec<Instance>,
    pub channels: Vec<Channel>,
    /// Those of every instance.
    pub sites: Vec<WaitSite>,
    pub bus: Bus,
    pub clients: Vec<ClientChannels>,
    pub port_channels: Vec<PortChannel>,
    /// The functions that stand for external memory. They have no instances and no sites.
    pub memories: FxHashSet<String>,
}

/// Whether it starts a kernel whose time is counted.
pub fn is_timed_call(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::Call { .. }) && !operation.attributes.has(Key::MEMORY_CLIENT)
}

pub fn site_of(operation: &Operation) -> Option<usize> {
    operation.attributes.get(Key::SITE).map(|site| site as usize)
}

fn port_channels(bus: &Bus) -> Vec<PortChannel> {
    let directions = (0..bus.ports.len()).flat_map(|port| [(port, false), (port, true)]);
    directions
        .map(|(port, writes)| PortChannel { port, writes, clients: bus.clients_of(port, writes) })
        .collect()
}

impl TimingModel {
    pub fn new(design: &Design) -> Result<Self, Diagnostic> {
        let mut declarations = design.program.functions.values().flat_map(|function| &function.body);
        if let Some((pipe, span)) =
            declarations.find_map(|each| Some((each.attributes.get(Key::HOST_PIPE)?, &each.span)))
        {
            let problem = format!("`{pipe}` is a host pipe, so the host decides the cycles");
            return Err(Diagnostic::new("unsupported", problem, span).help(
                "to time the design, let a kernel feed that stream from an array, or drain it into one",
            ));
        }
        let (mut program, mut codes) = (design.program.clone(), FxHashMap::default());
        let memories = functions_called_as(&program, Key::MEMORY_CLIENT);
        for name in program.bottom_up() {
            if memories.contains(&name) {
                codes.insert(name, FunctionModel::default());
                continue;
            }
            let code = FunctionModel::new(
                &mut program.functions[&name],
                &design.steps(&name).collect::<Vec<_>>(),
                &codes,
            );
            if code.sites.len() > MAX_SITES || code.descendants > MAX_INSTANCES {
                let problem = format!("`{name}` has too many kernels or stream calls to time");
                return Err(Diagnostic::new(
                    "too-large",
                    problem,
                    &program.functions[&name].span.first_line(),
                ));
            }
            codes.insert(name, code);
        }
        program.functions.retain(|name, _| codes.contains_key(name));
        let codes = program.functions.keys().filter_map(|name| codes.remove(name)).collect();
        let mut model = Self {
            program: Module::default(),
            codes,
            instances: Vec::new(),
            channels: Vec::new(),
            sites: Vec::new(),
            bus: design.bus.clone(),
            clients: vec![ClientChannels::default(); design.bus.clients.len()],
            port_channels: port_channels(&design.bus),
            memories,
        };
        model.add_instance(&program, &program.top().name, &program.top().name, None, &[]);
        model.add_children(&program, 0);
        if model.has_late_gets() {
            model.find_round_trips();
        }
        Ok(Self { program, ..model })
    }

    /// Marks each pipeline with a late `get` of something that its own instance's output may lead to.
    fn find_round_trips(&mut self) {
        // What is generated answers each call from earlier ones alone.
        let written = self.channels.iter().filter(|channel| channel.link.is_none());
        let links = written.filter_map(|channel| channel.writer.zip(channel.reader));
        let mut components = FxHashMap::default();
        for (number, members) in kosaraju_scc(&DiGraphMap::<usize, ()>::from_edges(links)).iter().enumerate()
        {
            components.extend(members.iter().map(|instance| (*instance, number)));
        }
        for (reader, instance) in self.instances.iter().enumerate() {
            let code = &mut self.codes[instance.function];
            for (site, step) in self.sites[instance.first_site..].iter().zip(&code.site_steps) {
                if site.is_late_get()
                    && let Channel { writer: Some(writer), link: None, .. } =
                        self.channels[site.target as usize]
                    && components[&writer] == components[&reader]
                {
                    code.timings[*step].runs_ahead = true;
                }
            }
        }
    }

    /// Only with one can the hardware finish where program order cannot at any depths.
    pub fn has_late_gets(&self) -> bool {
        self.codes.iter().flat_map(|code| &code.sites).any(WaitSite::is_late_get)
    }

    /// `channels` has an entry for each parameter.
    fn add_instance(
        &mut self,
        program: &Module,
        name: &str,
        function: &str,
        parent: Option<usize>,
        channels: &[u32],
    ) {
        let (function, own) =
            (program.functions.get_index_of(function).expect("a verified callee"), self.instances.len());
        let (first_site, mut requests) = (self.sites.len(), BTreeSet::new());
        for mut site in self.codes[function].sites.iter().copied() {
            if matches!(site.action, Action::Get | Action::Put | Action::Poll { .. }) {
                let parameter = site.target as usize;
                site.target = channels[parameter];
                if let Some(Link::Requests(_)) = self.channels[site.target as usize].link {
                    requests.insert(parameter);
                }
                let channel = &mut self.channels[site.target as usize];
                if site.action.writes() {
                    channel.writer = Some(own);
                } else {
                    channel.reader = Some(own);
                }
            }
            self.sites.push(site);
        }
        self.codes[function].requests = requests.into_iter().collect();
        self.instances.push(Instance {
            name: name.to_owned(),
            function,
            parent,
            constants: Vec::new(),
            first_child: 0,
            first_site,
            channels: 0..0,
            is_agent: false,
            is_outlined: false,
        });
    }

    fn add_children(&mut self, program: &Module, parent: usize) {
        let (first_child, first_channel) = (self.instances.len(), self.channels.len());
        let (function, mut declared) =
            (&program.functions[self.instances[parent].function], FxHashMap::default());
        if !self.code(parent).launches.is_empty() {
            let mut constants = FxHashMap::<Value, &BigInt>::default();
            alluvion_ir::walk(&function.body, &mut |operation| match &operation.kind {
                Kind::StreamConstruct => {
                    let stream = &function.values[operation.result()];
                    let Type::Stream(stream_type) = &stream.value_type else { unreachable!("a stream") };
                    let elements: usize = stream_type.item.shape().iter().product();
                    declared.insert(operation.result(), self.channels.len() as u32);
                    let (link, number) = (Link::of(operation), self.channels.len());
                    match link {
                        Some(Link::Requests(client)) => {
                            (self.clients[client].region, self.clients[client].requests) = (parent, number)
                        }
                        Some(Link::Read(client) | Link::Written(client)) => {
                            self.clients[client].beats = number
                        }
                        Some(Link::Answers(client)) => self.clients[client].answers = number,
                        Some(Link::Inner) | None => {}
                    }
                    self.channels.push(Channel {
                        link,
                        name: function.values.name(operation.result()).to_owned(),
                        depth: depth_of(operation, &function.values),
                        is_fixed: link.is_some() || !operation.attributes.has(Key::CHANNEL),
                        width: elements * stream_type.item.element().width() as usize,
                        writer: None,
                        reader: None,
                        span: operation.span.clone(),
                    });
                }
                Kind::Call { callee, arguments } if is_timed_call(operation) => {
                    let channels: Vec<_> =
                        arguments.iter().map(|each| declared.get(each).copied().unwrap_or(0)).collect();
                    let name = operation.attributes.get(Key::INSTANCE).unwrap_or(callee);
                    self.add_instance(program, name, callee, Some(parent), &channels);
                    let known = |(parameter, argument): (&Value, &Value)| {
                        Some((*parameter, BigInt::clone(constants.get(argument)?)))
                    };
                    let passed = program.functions[callee].parameters.iter().zip(arguments).filter_map(known);
                    let added = self.instances.last_mut().expect("just added");
                    added.constants = passed.collect();
                    [added.is_agent, added.is_outlined] =
                        [AGENT, OUTLINED].map(|mark| operation.attributes.has(mark));
                }
                Kind::Constant(raw) => _ = constants.insert(operation.result(), raw),
                _ => {}
            });
        }
        let children = first_child..self.instances.len();
        self.instances[parent].first_child = first_child;
        self.instances[parent].channels = first_channel..self.channels.len();
        for child in children {
            self.add_children(program, child);
        }
    }

    #[inline]
    pub fn code(&self, instance: usize) -> &FunctionModel {
        &self.codes[self.instances[instance].function]
    }

    /// The instances that one launch of a parent starts.
    pub fn children(&self, parent: usize, launch: usize) -> Range<usize> {
        let (first, own) = (self.instances[parent].first_child, &self.code(parent).launches[launch]);
        first + own.start..first + own.end
    }

    pub fn declared_depths(&self) -> Vec<usize> {
        self.channels.iter().map(|channel| channel.depth).collect()
    }

    /// The same, with at least `least` for each channel that the user can resize.
    pub fn deepened(&self, least: usize) -> Vec<usize> {
        let depth =
            |channel: &Channel| if channel.is_fixed { channel.depth } else { channel.depth.max(least) };
        self.channels.iter().map(depth).collect()
    }

    pub fn polls(&self) -> bool {
        self.codes.iter().flat_map(|code| &code.sites).any(|site| matches!(site.action, Action::Poll { .. }))
    }

    /// The most items that pipelines can hold for one stream, beyond its depth.
    pub fn slack(&self) -> usize {
        let late = self.codes.iter().flat_map(|code| &code.sites).filter(|site| site.late);
        let late = late.filter(|site| !matches!(site.action, Action::Conflict { .. } | Action::Pass));
        late.map(|site| 2 * site.stage as usize).max().unwrap_or(0)
    }
}

impl FunctionModel {
    pub fn step_of_launch(&self, site: usize) -> Option<usize> {
        (self.sites[site].action == Action::Launch).then(|| self.site_steps[site])
    }

    /// After the step's calls have their sites.
    fn add_interlock(&mut self, number: usize, step: &Step) {
        let (Some(interlock), Some(pipeline)) = (step.interlock(), &step.pipeline) else { return };
        let first_call = self.site_steps.iter().position(|own| *own == number).map(|site| self.sites[site]);
        let first = first_call.map_or(interlock.stage, |call| interlock.stage.min(call.stage as usize));
        let mut add = |action, stage: usize, distance: usize| {
            let late = stage > first + pipeline.interval;
            self.sites.push(WaitSite { action, late, stage: stage as u32, target: distance as u32 });
            self.site_steps.push(number);
            self.spans.push(step.span.clone());
            self.sites.len() - 1
        };
        let (pass, mut conflicts) = (add(Action::Pass, interlock.last_wait, 0), Vec::<Range<usize>>::new());
        for &span in &interlock.spans {
            let start = conflicts.last().map_or(pass + 1, |before| before.end);
            let farthest = span.saturating_sub(1) / pipeline.interval;
            for distance in 1..=farthest {
                let span = (interlock.stage + span - interlock.last_wait) as u16;
                add(Action::Conflict { span }, interlock.stage, distance);
            }
            conflicts.push(start..start + farthest);
        }
        self.interlocks.insert(number, InterlockSites { conflicts, pass, stage: interlock.stage });
    }

    fn new(function: &mut Function, steps: &[&Step], callees: &FxHashMap<String, Self>) -> Self {
        let plain = |action, target: usize| WaitSite { action, late: false, stage: 0, target: target as u32 };
        let timing = |step: &&Step| StepTiming {
            depth: step.depth as i64,
            interval: step.pipeline.as_ref().map(|pipeline| pipeline.interval as i64),
            levels: step.pipeline.as_ref().map_or(0, |pipeline| pipeline.loops.len()),
            runs_ahead: false,
        };
        let mut code = Self {
            sites: [Action::Repeat, Action::End, Action::Finish].map(|action| plain(action, 0)).into(),
            spans: vec![function.span.clone(); 3],
            timings: steps.iter().map(timing).collect(),
            interlocks: FxHashMap::default(),
            launches: Vec::new(),
            site_steps: vec![0; 3],
            grandchildren: Vec::new(),
            descendants: 0,
            requests: Vec::new(),
            takes_streams: function.parameters.iter().any(|parameter| function.values.is_stream(*parameter)),
        };
        let positions: FxHashMap<_, _> = function.parameters.iter().copied().zip(0..).collect();
        // The open step, and its first stage that may wait.
        let (mut step, mut first) = (0, None);
        walk_mut(&mut function.body, &mut |operation| {
            let site = match &operation.kind {
                Kind::Stream { action, stream, .. } => {
                    let stage = Step::stage_of(operation).expect("every call has a stage") as i64;
                    let interlock = steps[step].interlock();
                    let first =
                        *first.get_or_insert(interlock.map_or(stage, |own| stage.min(own.stage as i64)));
                    // Its own iteration tells of its `Pass` afterwards, from an earlier stage.
                    let late = code.timings[step].interval.is_some_and(|interval| stage > first + interval)
                        || interlock.is_some_and(|own| stage > own.last_wait as i64);
                    WaitSite {
                        action: Action::of(*action),
                        late,
                        stage: stage as u32,
                        target: positions[stream],
                    }
                }
                Kind::Call { callee, .. } if is_timed_call(operation) => {
                    code.launches.last_mut().expect("a mark comes first").end += 1;
                    code.grandchildren.push(code.descendants);
                    code.descendants = code.descendants.saturating_add(callees[callee].descendants);
                    return;
                }
                Kind::StreamConstruct => {
                    if let Some(name) = operation.attributes.get(Key::CHANNEL) {
                        function.values[operation.result()].name = Some(name.to_owned());
                    }
                    return;
                }
                _ => {
                    let Some(begun) = Step::begun_by(operation) else { return };
                    (step, first) = (begun, None);
                    if !steps[step].launches {
                        return;
                    }
                    code.launches.push(code.grandchildren.len()..code.grandchildren.len());
                    plain(Action::Launch, code.launches.len() - 1)
                }
            };
            operation.attributes.set(Key::SITE, code.sites.len() as i64);
            code.sites.push(site);
            code.site_steps.push(step);
            code.spans.push(operation.span.clone());
        });
        for (number, step) in steps.iter().enumerate() {
            code.add_interlock(number, step);
        }
        let children = code.grandchildren.len();
        for offset in code.grandchildren.iter_mut() {
            *offset = offset.saturating_add(children);
        }
        code.descendants = code.descendants.saturating_add(children);
        code
    }
}
