//! Works out which process is at each end of each channel, and refuses wiring that hardware cannot have.

use alluvion_ir::analysis::Effects;
use alluvion_ir::{
    Attribute, Diagnostic, Function, Key, Kind, Module, Operation, Span, StreamType, Value, subscripts_at,
    walk,
};
use indexmap::IndexMap;
use petgraph::graph::DiGraph;
use petgraph::visit::DfsPostOrder;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::region::{is_region, launches, normalise, process_name, takes_streams};
use crate::sharing::{Claims, shared_arrays};
use crate::simulation::replay::Scripts;
use crate::survey::{Known, Survey, Touch};

const MAX_CHANNELS: usize = 1 << 24;
pub const MAX_DEPTH: usize = 1 << 30;

/// One declaration, which may be of an array of streams.
#[derive(Serialize, Deserialize)]
pub struct Stream {
    pub name: String,
    /// A name that no other stream of the module has, such as `link`, `inner:link` or `link#2`.
    pub key: String,
    pub stream_type: StreamType,
    /// For each channel, or empty if all have the type's.
    pub depths: Vec<usize>,
    pub first_channel: usize,
    pub span: Span,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Channel {
    pub stream: usize,
    pub writer: Option<usize>,
    pub reader: Option<usize>,
}

/// Processes are numbered in the order of their calls, and streams in that of their declarations.
#[derive(Serialize, Deserialize)]
pub struct Network {
    pub name: String,
    pub processes: Vec<String>,
    pub streams: Vec<Stream>,
    pub channels: Vec<Channel>,
    /// The channels whose other end is the host.
    pub host_pipes: Vec<(usize, alluvion_ir::HostPipe)>,
    /// Whether a process can tell when the others run, because it makes calls that do not block.
    pub polls: bool,
    pub prints: bool,
    pub supervised: bool,
    /// Whether a process has `Stateful` variables.
    pub stateful: bool,
    /// Whether every subscript of an array of streams is sure to be in range.
    pub in_range: bool,
    /// Whether some process knows one stream by two names.
    pub(crate) aliased: bool,
    /// The stream calls of every process, if data does not decide them.
    pub(crate) scripts: Option<Scripts>,
    /// The arrays that the processes may or may not divide between them.
    #[serde(skip)]
    pub(crate) unproven: Vec<Value>,
}

/// By the name of the region's function.
pub type Networks = IndexMap<String, Network>;

/// Puts the module's regions in their form, and checks each.
pub fn elaborate(module: &mut Module) -> Result<Networks, Diagnostic> {
    normalise(module)?;
    if !module.functions.values().any(is_region) {
        return Ok(Networks::default());
    }
    module.remove_unreachable();
    let effects = Effects::new(module);
    let mut printers = FxHashSet::default();
    for function in module.functions.values() {
        walk(&function.body, &mut |operation| match &operation.kind {
            Kind::Call { callee, .. } if !printers.contains(callee) => {}
            Kind::Call { .. } | Kind::Print { .. } | Kind::Signal(_) => _ = printers.insert(&function.name),
            _ => {}
        });
    }
    let regions =
        module.functions.values().filter(|function| is_region(function) && !takes_streams(function));
    let network = |region| Network::new(module, region, &effects, printers.contains(&region.name));
    regions.map(network).map(|network| network.map(|network| (network.name.clone(), network))).collect()
}

impl Network {
    /// One with nothing in it yet.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            processes: Vec::new(),
            streams: Vec::new(),
            channels: Vec::new(),
            host_pipes: Vec::new(),
            polls: false,
            prints: false,
            supervised: false,
            stateful: false,
            in_range: true,
            aliased: false,
            scripts: None,
            unproven: Vec::new(),
        }
    }

    fn new(module: &Module, region: &Function, effects: &Effects, prints: bool) -> Result<Self, Diagnostic> {
        let mut network = Self {
            processes: launches(region).map(|(call, ..)| process_name(call).to_owned()).collect(),
            prints,
            stateful: !effects.of(&region.name).states.is_empty(),
            ..Self::named(&region.name)
        };
        let mut survey = Survey::new(module);
        let mut frame = survey.frame(region);
        if !region.attributes.has(Key::SYNCHRONISED) {
            for array in shared_arrays(region, effects) {
                frame.known[array] = Known::Shared(array);
            }
        }
        let (mut claims, mut starts) = (Claims::default(), Vec::new());
        // For each channel, where its writer and its reader use it, and whether one names it.
        let mut uses: Vec<([Option<&Span>; 2], bool)> = Vec::new();
        for operation in &region.body {
            if let Kind::StreamConstruct = operation.kind {
                frame.known[operation.result()] = Known::Channels(network.channels.len());
                network.declare(region, operation)?;
                uses.resize(network.channels.len(), Default::default());
                continue;
            }
            let start = survey.steps.len();
            survey.follow(&mut frame, operation);
            let Kind::Call { arguments, .. } = &operation.kind else {
                survey.footprints.clear();
                continue;
            };
            let process = starts.len();
            starts.push(start);
            let streams = arguments.iter().filter_map(|argument| match frame.known[*argument] {
                Known::Channels(first) if region.values.is_stream(*argument) => {
                    Some((network.channels[first].stream, first, *argument))
                }
                _ => None,
            });
            let streams: Vec<_> = streams.collect();
            let whole = |value: Value| !region.values[value].value_type.shape().is_empty();
            network.aliased |= streams.iter().enumerate().any(|(position, (stream, first, value))| {
                streams[..position]
                    .iter()
                    .any(|other| other.0 == *stream && (other.1 == *first || whole(other.2) || whole(*value)))
            });
            for touch in survey.touches.drain(..) {
                network.connect(process, &touch, &mut uses[touch.channel].0)?;
                uses[touch.channel].1 |= touch.named;
            }
            for footprint in survey.footprints.drain(..) {
                claims.add(region, &network.processes, process, footprint)?;
            }
        }
        network.supervised = region.attributes.has(Key::SUPERVISED);
        network.choose_keys(region.name == module.top().name);
        network.find_host_pipes(module, region)?;
        for (channel, ([writer, reader], named)) in
            uses.into_iter().enumerate().filter(|_| !network.supervised)
        {
            if let (Some(span), true) = (writer.xor(reader), named && !network.is_host_pipe(channel)) {
                return Err(network.loose_end(channel, span));
            }
        }
        (network.polls, network.in_range, network.unproven) =
            (survey.polls, survey.in_range, claims.unproven());
        network.scripts =
            (survey.regular && network.host_pipes.is_empty()).then(|| Scripts::new(survey.steps, starts));
        Ok(network)
    }

    fn declare(&mut self, region: &Function, declaration: &Operation) -> Result<(), Diagnostic> {
        let (value, span) = (declaration.result(), &declaration.span);
        let stream_type = region.values.stream(value).clone();
        let count = stream_type.shape.iter().fold(1usize, |count, extent| count.saturating_mul(*extent));
        if count > MAX_CHANNELS - self.channels.len() || stream_type.depth > MAX_DEPTH {
            let problem = format!("a region may have {MAX_CHANNELS} streams, each at most {MAX_DEPTH} deep");
            return Err(Diagnostic::new("too-large", problem, span));
        }
        let (stream, first_channel) = (self.streams.len(), self.channels.len());
        let name = region.values[value].name.clone().unwrap_or_else(|| format!("stream{stream}"));
        self.channels.resize(first_channel + count, Channel { stream, writer: None, reader: None });
        let depths = match declaration.attributes.get(Key::DEPTHS).map(Attribute::as_numbers) {
            None => Vec::new(),
            Some(Some((_, depths)))
                if depths.len() == count && depths.iter().all(|depth| (1..=MAX_DEPTH).contains(depth)) =>
            {
                depths
            }
            _ => {
                return Err(Diagnostic::new(
                    "invalid-ir",
                    format!("`{name}` needs a depth for each stream"),
                    span,
                ));
            }
        };
        self.streams.push(Stream {
            key: name.clone(),
            name,
            stream_type,
            depths,
            first_channel,
            span: span.clone(),
        });
        Ok(())
    }

    /// A region that joins another twice brings its streams' names twice.
    fn choose_keys(&mut self, is_top: bool) {
        let mut counts = FxHashMap::<&str, usize>::default();
        for Stream { name, key, .. } in &mut self.streams {
            let count = counts.entry(name).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                *key += &format!("#{count}");
            }
            if !is_top {
                *key = format!("{}:{key}", self.name);
            }
        }
    }

    fn connect<'module>(
        &mut self,
        process: usize,
        touch: &Touch<'module>,
        uses: &mut [Option<&'module Span>; 2],
    ) -> Result<(), Diagnostic> {
        let channel = &mut self.channels[touch.channel];
        let (end, role) =
            if touch.writes { (&mut channel.writer, "writer") } else { (&mut channel.reader, "reader") };
        let (holder, place) =
            (*end.get_or_insert(process), *uses[usize::from(!touch.writes)].get_or_insert(touch.span));
        if holder == process {
            return Ok(());
        }
        let (first, second) = (&self.processes[holder], &self.processes[process]);
        let problem = format!(
            "the stream `{}` has two {role}s, `{first}` and `{second}`",
            self.channel_name(touch.channel)
        );
        Err(Diagnostic::new("stream-ends", problem, touch.span)
            .note(place, format!("`{first}` uses it here"))
            .help(format!("a stream joins one writer to one reader: give each {role} a stream of its own")))
    }

    fn loose_end(&self, channel: usize, span: &Span) -> Diagnostic {
        let Channel { stream, writer, reader } = self.channels[channel];
        let (process, name) =
            (&self.processes[writer.or(reader).expect("it has one end")], self.channel_name(channel));
        let (does, missing) = if writer.is_some() { ("writes", "reads") } else { ("reads", "writes") };
        Diagnostic::new(
            "stream-ends",
            format!("`{process}` {does} the stream `{name}`, but no kernel {missing} it"),
            span,
        )
        .note(&self.streams[stream].span, "declared here")
    }

    /// Each process's place in an order that has writers before their readers, as far as cycles
    /// allow. Processes that poll keep their order, because their results depend on it.
    pub fn ranks(&self) -> Vec<usize> {
        // A post-order search from readers to writers. It follows the edge that was added first.
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: Vec<_> = self.processes.iter().map(|_| graph.add_node(())).collect();
        for channel in self.channels.iter().filter(|_| !self.polls) {
            if let (Some(reader), Some(writer)) = (channel.reader, channel.writer) {
                graph.add_edge(nodes[reader], nodes[writer], ());
            }
        }
        let mut ranks = vec![0; nodes.len()];
        let (mut search, mut next) = (DfsPostOrder::empty(&graph), 0);
        for root in nodes {
            search.move_to(root);
            while let Some(node) = search.next(&graph) {
                ranks[node.index()] = next;
                next += 1;
            }
        }
        ranks
    }

    pub fn stream_of(&self, channel: usize) -> &Stream {
        &self.streams[self.channels[channel].stream]
    }

    pub fn depth(&self, channel: usize) -> usize {
        let stream = self.stream_of(channel);
        stream.depths.get(channel - stream.first_channel).copied().unwrap_or(stream.stream_type.depth)
    }

    /// Such as `fifo[1, 2]`.
    pub fn channel_name(&self, channel: usize) -> String {
        let stream = self.stream_of(channel);
        stream.subscripted(&stream.name, channel)
    }
}

impl Stream {
    pub fn channels(&self) -> std::ops::Range<usize> {
        self.first_channel..self.first_channel + self.stream_type.shape.iter().product::<usize>()
    }

    pub fn subscripted(&self, name: &str, channel: usize) -> String {
        match self.position(channel) {
            position if position.is_empty() => name.to_owned(),
            position => format!("{name}{position:?}"),
        }
    }

    /// The subscripts of one of its channels.
    pub fn position(&self, channel: usize) -> Vec<usize> {
        subscripts_at(channel - self.first_channel, &self.stream_type.shape)
    }
}
