//! Gives instances code of their own, where sharing one function will not do.
//!
//! ```text
//! link: Stream[int32][2]               link_0, link_1: Stream[int32]
//! stage(0, link)                =>     stage_0(link_0)
//! stage(1, link)                       stage_1(link_0, link_1)
//! ```

use std::mem;
use std::ops::Range;

use alluvion_dataflow::{Network, elaborate, is_region, launches, process_name, takes_streams};
use alluvion_ir::{
    Block, Builder, Diagnostic, Function, Key, Kind, Module, Operation, StreamType, Type, Value, contains,
    walk,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::specialize::{Ports, resolve_elements, specialize};
use super::template::{Passed, Template};
use crate::inline::with_callees_inlined;

/// The form for hardware: each instance is a function with its position filled in, each channel is
/// a stream of its own, writers come before their readers, and what does nothing is gone.
pub fn expand_instances(module: &mut Module) -> Result<(), Diagnostic> {
    expand(module, false)
}

/// As [`expand_instances`], but instances that can take one `Template` do.
pub fn share_instances(module: &mut Module) -> Result<(), Diagnostic> {
    expand(module, true)
}

fn expand(module: &mut Module, shares: bool) -> Result<(), Diagnostic> {
    let networks = elaborate(module)?;
    let mut whole = FxHashMap::default();
    for function in
        module.functions.values().filter(|function| takes_streams(function) && !networks.is_empty())
    {
        whole.insert(function.name.clone(), with_callees_inlined(function.clone(), &whole));
    }
    let mut wanted_names = Vec::new();
    for network in networks.values() {
        let mut region = mem::take(&mut module.functions[&network.name]);
        let mut instance_counts = FxHashMap::default();
        for (_, callee, _) in launches(&region).filter(|_| shares) {
            *instance_counts.entry(callee.to_owned()).or_default() += 1;
        }
        let mut expansion = Expansion {
            module,
            network,
            whole: &whole,
            wanted_names: &mut wanted_names,
            instance_counts,
            templates: FxHashMap::default(),
            ranges: FxHashMap::default(),
            singles: FxHashMap::default(),
            states: FxHashMap::default(),
        };
        region.rebuild(|builder, body| expansion.region(builder, body));
        module.functions[&network.name] = region;
    }
    module.remove_unreachable();
    // An instance can take its name only once the function that it was made from is gone.
    let mut taken: FxHashSet<_> = module.functions.keys().chain(module.globals.keys()).cloned().collect();
    wanted_names.retain(|(_, name)| taken.insert(name.clone()));
    module.rename_functions(&wanted_names.into_iter().collect());
    Ok(())
}

/// The expansion of one region.
struct Expansion<'pass> {
    module: &'pass mut Module,
    network: &'pass Network,
    /// Each function that takes streams, with those that it calls inlined.
    whole: &'pass FxHashMap<String, Function>,
    /// For each new function: its name for now, and the one that it should have in the end.
    wanted_names: &'pass mut Vec<(String, String)>,
    /// How many instances each kernel has. It is empty if none may share.
    instance_counts: FxHashMap<String, usize>,
    /// By the kernel, and by which of its arguments are constants. `None` if it can have none.
    templates: FxHashMap<(String, Vec<bool>), Option<Shared>>,
    /// The channels that each stream value stands for, and the new value of each channel.
    ranges: FxHashMap<Value, Range<usize>>,
    singles: FxHashMap<usize, Value>,
    /// The globals that are one instance's own state.
    states: FxHashMap<Value, Kind>,
}

struct Shared {
    template: Template,
    /// Whether an instance has taken it, and so given it a name and a place in the module.
    is_added: bool,
}

/// One call of the region, and the channels that it is an end of.
struct Instance<'call> {
    name: &'call str,
    kernel: &'call str,
    arguments: &'call [Value],
    channels: &'call [usize],
}

impl Expansion<'_> {
    fn region(&mut self, builder: &mut Builder, body: Block) {
        let network = self.network;
        let mut ends = vec![Vec::new(); network.processes.len()];
        for (number, channel) in network.channels.iter().enumerate() {
            let reader = channel.reader.filter(|_| channel.reader != channel.writer);
            for process in channel.writer.into_iter().chain(reader) {
                ends[process].push(number);
            }
        }
        let mut processes = ends.into_iter().zip(network.ranks());
        let mut streams = network.streams.iter();
        let mut calls = Vec::new();
        for operation in body {
            if let Kind::Call { .. } = operation.kind {
                let (channels, rank) = processes.next().expect("the network lists every process");
                calls.extend(self.call(builder, operation, &channels).map(|call| (rank, call)));
                continue;
            }
            calls.sort_by_key(|(rank, _)| *rank);
            builder.block.extend(calls.drain(..).map(|(_, call)| call));
            match &operation.kind {
                Kind::StreamConstruct => {
                    self.declare(builder, operation, streams.next().expect("the network lists every stream"))
                }
                Kind::Stream { stream, indices, .. } => {
                    let mut offset = 0;
                    for (index, extent) in indices.iter().zip(builder.values[*stream].value_type.shape()) {
                        offset = offset * extent + index.constant as usize;
                    }
                    let channel = self.ranges[stream].start + offset;
                    self.ranges.insert(operation.result(), channel..channel + 1);
                }
                Kind::Global(_) if operation.attributes.has(Key::INSTANCE) => {
                    self.states.insert(operation.result(), operation.kind.clone());
                    builder.push(operation);
                }
                _ => builder.push(operation),
            }
        }
        let mut used = FxHashSet::default();
        walk(&builder.block, &mut |operation| used.extend(operation.operands()));
        builder.block.retain(|operation| {
            !matches!(operation.kind, Kind::Constant(_) | Kind::Global(_))
                || used.contains(&operation.result())
        });
    }

    /// Declares a single stream for each channel of `stream` that is in use.
    fn declare(
        &mut self,
        builder: &mut Builder,
        mut declaration: Operation,
        stream: &alluvion_dataflow::Stream,
    ) {
        declaration.attributes.remove(Key::DEPTHS);
        self.ranges.insert(declaration.result(), stream.channels());
        for channel in stream.channels() {
            let ends = self.network.channels[channel];
            if ends.writer.is_none() && ends.reader.is_none() {
                continue;
            }
            let mut name = stream.name.clone();
            for index in stream.position(channel) {
                name += &format!("_{index}");
            }
            let depth = self.network.depth(channel);
            let stream_type = StreamType { shape: Vec::new(), depth, ..stream.stream_type.clone() };
            let single = builder.values.add_named(Type::Stream(stream_type), &name);
            let mut own = Operation { results: [single].into(), ..declaration.clone() };
            own.attributes.set(Key::CHANNEL, stream.subscripted(&stream.key, channel));
            builder.push(own);
            self.singles.insert(channel, single);
        }
    }

    /// The call that takes the place of one. `None` if the instance does nothing.
    fn call(&mut self, builder: &Builder, mut call: Operation, channels: &[usize]) -> Option<Operation> {
        let Kind::Call { callee, arguments } = &call.kind else { unreachable!("a call") };
        let instance = Instance { name: process_name(&call), kernel: callee, arguments, channels };
        let kernel = &self.module.functions[callee];
        let mut does_nothing = kernel.body.len() == 1;
        if !is_region(kernel) && !arguments.iter().all(|argument| self.is_plain(builder, *argument)) {
            let (callee, arguments) = self.share(builder, &instance).unwrap_or_else(|| {
                let (function, arguments) = self.own_copy(builder, &instance);
                does_nothing = is_idle(&function);
                (self.add(function, &instance), arguments)
            });
            call.kind = Kind::Call { callee, arguments };
        }
        call.for_each_input_mut(
            &mut |value| *value = self.ranges.get(value).map_or(*value, |range| self.singles[&range.start]),
            &mut |_| {},
        );
        (!does_nothing || !call.results.is_empty()).then_some(call)
    }

    /// Whether the kernel can take this argument as it is.
    fn is_plain(&self, builder: &Builder, argument: Value) -> bool {
        let Some(range) = self.ranges.get(&argument) else {
            return builder.known(argument).is_none() && !self.states.contains_key(&argument);
        };
        let single = self.singles.get(&range.start);
        single.is_some_and(|single| builder.values[*single].value_type == builder.values[argument].value_type)
    }

    fn copy_of_kernel(&self, kernel: &str) -> Function {
        self.whole.get(kernel).unwrap_or(&self.module.functions[kernel]).clone()
    }

    /// Gives the name that the function has for now.
    fn add(&mut self, function: Function, instance: &Instance) -> String {
        let name = self.module.unused_name(&format!("{}_{}", self.network.name, instance.name));
        self.wanted_names.push((name.clone(), instance.name.to_owned()));
        self.module.add_callee(Function { name: name.clone(), ..function });
        name
    }

    /// The function that the instance shares with others, and its arguments. `None` unless that function's
    /// ports are exactly the instance's channels, each once and at its own depth.
    fn share(&mut self, builder: &Builder, instance: &Instance) -> Option<(String, Vec<Value>)> {
        let has_state = instance.arguments.iter().any(|argument| self.states.contains_key(argument));
        if has_state || *self.instance_counts.get(instance.kernel)? == 1 {
            return None;
        }
        let constant = |argument: &Value| builder.known(*argument).map(|raw| i64::try_from(raw).unwrap_or(0));
        let constants: Vec<_> = instance.arguments.iter().map(constant).collect();
        let key = (instance.kernel.to_owned(), constants.iter().map(Option::is_some).collect::<Vec<_>>());
        if !self.templates.contains_key(&key) {
            let made = make_template(self.copy_of_kernel(instance.kernel), &key.1);
            self.templates.insert(key.clone(), made.map(|template| Shared { template, is_added: false }));
        }
        let Shared { template, is_added } = self.templates.get_mut(&key)?.as_mut()?;

        let mut unused = instance.channels.to_vec();
        let mut arguments = Vec::new();
        for passed in template.bind(instance.arguments, &constants)? {
            arguments.push(match passed {
                Passed::Value(value) => value,
                Passed::Channel(stream, place) => {
                    let channel = self.ranges.get(&stream)?.start + place;
                    self.singles[&unused.swap_remove(unused.iter().position(|own| *own == channel)?)]
                }
            });
        }
        if !unused.is_empty() {
            return None;
        }
        let Function { parameters, values, .. } = &mut template.function;
        if *is_added {
            let fits = parameters.iter().zip(&arguments).all(|(parameter, argument)| {
                !values.is_stream(*parameter)
                    || values[*parameter].value_type == builder.values[*argument].value_type
            });
            return fits.then(|| (template.function.name.clone(), arguments));
        }
        // The first instance gives the template the depths and names of its streams.
        for (parameter, argument) in parameters.iter().zip(&arguments) {
            if values.is_stream(*parameter) {
                values[*parameter].value_type = builder.values[*argument].value_type.clone();
            }
            values[*parameter].name.get_or_insert_with(|| builder.values.name(*argument).into());
        }
        *is_added = true;
        let function = template.function.clone();
        let name = self.add(function, instance);
        self.templates.get_mut(&key)?.as_mut()?.template.function.name.clone_from(&name);
        Some((name, arguments))
    }

    /// A function for this instance alone, and its arguments.
    fn own_copy(&self, builder: &Builder, instance: &Instance) -> (Function, Vec<Value>) {
        let mut function = self.copy_of_kernel(instance.kernel);
        let (mut arguments, mut known, mut ports) = (Vec::new(), Vec::new(), Ports::default());
        for (parameter, argument) in mem::take(&mut function.parameters).into_iter().zip(instance.arguments) {
            if let Some(range) = self.ranges.get(argument) {
                let own = ports.entry(parameter).or_default();
                for &channel in instance.channels.iter().filter(|channel| range.contains(channel)) {
                    let port = function.values.add_like(builder.values[self.singles[&channel]].clone());
                    let position = match range.len() {
                        1 => Vec::new(),
                        _ => self.network.stream_of(channel).position(channel),
                    };
                    own.push((position, port));
                    function.parameters.push(port);
                    arguments.push(self.singles[&channel]);
                }
            } else if let Some(state) = self.states.get(argument) {
                known.push((parameter, state.clone()));
            } else if let Some(raw) = builder.known(*argument) {
                known.push((parameter, Kind::Constant(raw.clone())));
            } else {
                function.parameters.push(parameter);
                arguments.push(*argument);
            }
        }
        // Where kernels poll, the timed simulator has only this form to find faults in.
        resolve_elements(&mut function, self.network.polls && !self.network.in_range);
        specialize(&mut function, known, &ports);
        (function, arguments)
    }
}

fn make_template(mut kernel: Function, are_constants: &[bool]) -> Option<Template> {
    let position = kernel.parameters.iter().zip(are_constants).filter(|(_, is_constant)| **is_constant);
    let position: Vec<_> = position.map(|(parameter, _)| *parameter).collect();
    resolve_elements(&mut kernel, false);
    Template::new(kernel, &position).filter(|template| !is_idle(&template.function))
}

fn is_idle(function: &Function) -> bool {
    !contains(&function.body, |inner| !inner.is_pure() && !inner.is_jump() && inner.as_loop().is_none())
}
