//! Gives instances code of their own, where sharing one function will not do.

use std::mem;

use alluvion_ir::{
    Affine, ArrayType, Binary, Block, Builder, Diagnostic, Function, Key, Kind, Module, Operation, Predicate,
    Scalar, StreamAction, StreamType, Type, Value, walk, walk_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::inline::{resolve_elements, with_callees_inlined};
use crate::network::{Network, elaborate};
use crate::region::{is_region, is_stream, launches, process_name, takes_streams};
use crate::template::{Passed, Template};

/// Gives the instance of this name, if it shares its function, a copy under its own name.
pub fn detach_instance(module: &mut Module, instance: &str) -> bool {
    let is_it = |operation: &Operation| operation.attributes.get(Key::INSTANCE) == Some(instance);
    let found = module.functions.values().filter(|function| is_region(function)).find_map(|region| {
        launches(region)
            .find(|(call, ..)| is_it(call))
            .map(|(_, callee, _)| (region.name.clone(), callee.to_owned()))
    });
    let Some((region, shared)) = found.filter(|_| !module.functions.contains_key(instance)) else {
        return false;
    };
    module.add_callee(Function { name: instance.to_owned(), ..module.functions[&shared].clone() });
    if let Some(Operation { kind: Kind::Call { callee, .. }, .. }) =
        module.functions[&region].body.iter_mut().find(|call| is_it(call))
    {
        *callee = instance.to_owned();
    }
    module.remove_unreachable();
    true
}

/// The form for hardware: each instance is a function with its position filled in, each channel is
/// a stream of its own, writers come before their readers, and what does nothing is gone.
pub fn expand_instances(module: &mut Module) -> Result<(), Diagnostic> {
    expand(module, false)
}

/// As [`expand_instances`], but instances that can take one [`Template`] do.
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
    let mut wanted = Vec::new();
    for network in networks.values() {
        let mut region = mem::take(&mut module.functions[&network.name]);
        let mut templates = Templates::default();
        for (_, callee, _) in launches(&region).filter(|_| shares) {
            templates.count(callee);
        }
        region.rebuild(|builder, body| {
            expand_region(module, builder, body, network, &whole, &mut wanted, templates)
        });
        module.functions[&network.name] = region;
    }
    module.remove_unreachable();
    // An instance can take its name only once the function that it was made from is gone.
    let mut taken: FxHashSet<_> = module.functions.keys().chain(module.globals.keys()).cloned().collect();
    let renamed: FxHashMap<_, _> =
        wanted.into_iter().filter(|(_, name)| taken.insert(String::clone(name))).collect();
    for (name, mut function) in mem::take(&mut module.functions) {
        walk_mut(&mut function.body, &mut |operation| {
            if let Kind::Call { callee, .. } = &mut operation.kind {
                renamed.get(callee).into_iter().for_each(|name| callee.clone_from(name));
            }
        });
        function.name = renamed.get(&name).cloned().unwrap_or(name);
        module.functions.insert(function.name.clone(), function);
    }
    Ok(())
}

fn expand_region(
    module: &mut Module,
    builder: &mut Builder,
    body: Block,
    network: &Network,
    whole: &FxHashMap<String, Function>,
    wanted: &mut Vec<(String, String)>,
    mut templates: Templates,
) {
    let mut ends = vec![Vec::new(); network.processes.len()];
    for (number, channel) in network.channels.iter().enumerate() {
        let reader = channel.reader.filter(|_| channel.reader != channel.writer);
        channel.writer.into_iter().chain(reader).for_each(|process| ends[process].push(number));
    }
    // The channels that each stream value stands for, and the new value of each channel.
    let (mut ranges, mut singles) =
        (FxHashMap::<Value, std::ops::Range<usize>>::default(), FxHashMap::default());
    let (mut streams, mut ends) = (network.streams.iter(), ends.into_iter().zip(network.ranks()));
    let (mut calls, mut states) = (Vec::new(), FxHashMap::default());
    for mut operation in body {
        if !matches!(operation.kind, Kind::Call { .. }) {
            calls.sort_by_key(|(rank, _)| *rank);
            builder.block.extend(calls.drain(..).map(|(_, call)| call));
        }
        match &operation.kind {
            Kind::StreamConstruct => {
                let stream = streams.next().expect("the network lists every stream");
                let range = stream.channels();
                operation.attributes.remove(Key::DEPTHS);
                for channel in range.clone().filter(|channel| {
                    network.channels[*channel].writer.or(network.channels[*channel].reader).is_some()
                }) {
                    let name = stream
                        .position(channel)
                        .iter()
                        .fold(stream.name.clone(), |name, index| format!("{name}_{index}"));
                    let single = builder.values.add_named(
                        Type::Stream(StreamType {
                            shape: Vec::new(),
                            depth: network.depth(channel),
                            ..stream.stream_type.clone()
                        }),
                        &name,
                    );
                    let mut declaration = Operation { results: [single].into(), ..operation.clone() };
                    declaration.attributes.set(Key::CHANNEL, stream.subscripted(&stream.key, channel));
                    builder.push(declaration);
                    singles.insert(channel, single);
                }
                ranges.insert(operation.result(), range);
            }
            Kind::Global(_) if operation.attributes.has(Key::INSTANCE) => {
                states.insert(operation.result(), operation.kind.clone());
                builder.push(operation);
            }
            Kind::Stream { stream, indices, .. } => {
                let shape = builder.values[*stream].value_type.shape();
                let offset = indices
                    .iter()
                    .zip(shape)
                    .fold(0, |offset, (index, extent)| offset * extent + index.constant as usize);
                ranges.insert(
                    operation.result(),
                    ranges[stream].start + offset..ranges[stream].start + offset + 1,
                );
            }
            Kind::Call { callee, arguments } => {
                let (channels, rank) = ends.next().expect("the network lists every process");
                let original = &module.functions[callee];
                let is_plain = |argument: &Value| match ranges.get(argument) {
                    Some(range) => singles.get(&range.start).is_some_and(|single| {
                        builder.values[*single].value_type == builder.values[*argument].value_type
                    }),
                    None => builder.known(*argument).is_none() && !states.contains_key(argument),
                };
                let mut idle = original.body.len() == 1;
                let is_special = !is_region(original) && !arguments.iter().all(is_plain);
                let has_state = arguments.iter().any(|argument| states.contains_key(argument));
                let shared = (is_special && !has_state).then(|| {
                    let channel = |stream, place| Some(ranges.get(&stream)?.start + place);
                    let kernel = whole.get(callee).unwrap_or(original);
                    templates.bind(kernel, builder, arguments, &channels, &channel, &singles)
                });
                // The first instance gives a template the depths of its streams.
                let fits = |(function, kept): &(&mut Function, Vec<Value>)| {
                    let agrees = |(parameter, argument): (&Value, &Value)| {
                        !is_stream(function, *parameter)
                            || function.values[*parameter].value_type == builder.values[*argument].value_type
                    };
                    function.name.is_empty() || function.parameters.iter().zip(kept).all(agrees)
                };
                if let Some((function, kept)) = shared.flatten().filter(fits) {
                    if function.name.is_empty() {
                        for (parameter, argument) in function.parameters.iter().zip(&kept) {
                            if is_stream(function, *parameter) {
                                function.values[*parameter].value_type =
                                    builder.values[*argument].value_type.clone();
                            }
                            function.values[*parameter]
                                .name
                                .get_or_insert_with(|| builder.values.name(*argument).into());
                        }
                        function.name = name_instance(module, network, &operation, wanted);
                        module.add_callee(function.clone());
                    }
                    operation.kind = Kind::Call { callee: function.name.clone(), arguments: kept };
                } else if is_special {
                    let (mut function, mut kept) =
                        (whole.get(callee).unwrap_or(original).clone(), Vec::new());
                    let (mut known, mut ports) = (Vec::new(), Ports::default());
                    for (parameter, argument) in
                        mem::take(&mut function.parameters).into_iter().zip(arguments)
                    {
                        if let Some(range) = ranges.get(argument) {
                            let own = ports.entry(parameter).or_default();
                            for channel in channels.iter().filter(|channel| range.contains(channel)) {
                                function
                                    .parameters
                                    .push(function.values.add_like(builder.values[singles[channel]].clone()));
                                let position = if range.len() == 1 {
                                    Vec::new()
                                } else {
                                    network.stream_of(*channel).position(*channel)
                                };
                                own.push((position, function.parameters[function.parameters.len() - 1]));
                                kept.push(singles[channel]);
                            }
                        } else if let Some(state) = states.get(argument) {
                            known.push((parameter, Kind::clone(state)));
                        } else if let Some(raw) = builder.known(*argument) {
                            known.push((parameter, Kind::Constant(raw.clone())));
                        } else {
                            function.parameters.push(parameter);
                            kept.push(*argument);
                        }
                    }
                    // Where kernels poll, the timed simulator has only this form to find faults in.
                    resolve_elements(&mut function, network.polls && !network.in_range);
                    specialise(&mut function, known, &ports);
                    idle = is_idle(&function);
                    function.name = name_instance(module, network, &operation, wanted);
                    operation.kind = Kind::Call { callee: function.name.clone(), arguments: kept };
                    module.add_callee(function);
                }
                operation.for_each_input_mut(
                    &mut |value| *value = ranges.get(value).map_or(*value, |range| singles[&range.start]),
                    &mut |_| {},
                );
                if !(idle && operation.results.is_empty()) {
                    calls.push((rank, operation));
                }
            }
            _ => builder.push(operation),
        }
    }
    let used: FxHashSet<_> = {
        let mut used = FxHashSet::default();
        walk(&builder.block, &mut |operation| used.extend(operation.operands()));
        used
    };
    builder.block.retain(|operation| {
        !matches!(operation.kind, Kind::Constant(_) | Kind::Global(_)) || used.contains(&operation.result())
    });
}

fn is_idle(function: &Function) -> bool {
    let mut idle = true;
    walk(&function.body, &mut |inner| {
        idle &= inner.is_pure() || inner.is_jump() || inner.as_loop().is_some()
    });
    idle
}

/// A name for now. `wanted` notes the one that it should have in the end.
fn name_instance(
    module: &Module,
    network: &Network,
    call: &Operation,
    wanted: &mut Vec<(String, String)>,
) -> String {
    let name = module.unused_name(&format!("{}_{}", network.name, process_name(call)));
    wanted.push((name.clone(), process_name(call).to_owned()));
    name
}

/// For each kernel of a region: its number of instances, and its templates by which arguments are constants.
#[derive(Default)]
struct Templates(FxHashMap<String, (usize, Vec<Attempt>)>);

type Attempt = (Vec<bool>, Option<Template>);

impl Templates {
    fn count(&mut self, kernel: &str) {
        match self.0.get_mut(kernel) {
            Some((count, _)) => *count += 1,
            None => _ = self.0.insert(kernel.to_owned(), (1, Vec::new())),
        }
    }

    /// The shared function, nameless until its first use, and the arguments of one instance.
    /// `None` unless its ports are exactly the instance's `channels`, each once.
    fn bind(
        &mut self,
        kernel: &Function,
        builder: &Builder,
        arguments: &[Value],
        channels: &[usize],
        channel: &dyn Fn(Value, usize) -> Option<usize>,
        singles: &FxHashMap<usize, Value>,
    ) -> Option<(&mut Function, Vec<Value>)> {
        let (_, made) = self.0.get_mut(&kernel.name).filter(|(count, _)| *count > 1)?;
        let constant = |argument: &Value| builder.known(*argument).map(|raw| i64::try_from(raw).unwrap_or(0));
        let constants: Vec<_> = arguments.iter().map(constant).collect();
        let pattern = || constants.iter().map(Option::is_some);
        let number =
            made.iter().position(|(known, _)| known.iter().copied().eq(pattern())).unwrap_or_else(|| {
                let position =
                    kernel.parameters.iter().zip(pattern()).filter(|(_, is_constant)| *is_constant);
                let position: Vec<_> = position.map(|(parameter, _)| *parameter).collect();
                let mut function = Function { name: String::new(), ..kernel.clone() };
                resolve_elements(&mut function, false);
                let template =
                    Template::new(function, &position).filter(|template| !is_idle(&template.function));
                made.push((pattern().collect(), template));
                made.len() - 1
            });
        let (template, mut unused) = (made[number].1.as_mut()?, channels.to_vec());
        let kept = template.bind(arguments, &constants)?.into_iter().map(|passed| match passed {
            Passed::Value(value) => Some(value),
            Passed::Channel(stream, place) => {
                let channel = channel(stream, place)?;
                Some(singles[&unused.swap_remove(unused.iter().position(|own| *own == channel)?)])
            }
        });
        let kept = kept.collect::<Option<_>>()?;
        unused.is_empty().then_some((&mut template.function, kept))
    }
}

/// For each old parameter that held streams, the position and new parameter of each that is used.
type Ports = FxHashMap<Value, Vec<(Vec<usize>, Value)>>;

fn specialise(function: &mut Function, known: Vec<(Value, Kind)>, ports: &Ports) {
    function.rebuild(|builder, body| {
        known.into_iter().for_each(|(parameter, kind)| {
            builder.push(Operation::new(kind, &[parameter], &builder.span.clone()))
        });
        builder.rewrite(body, &mut |builder, mut operation| {
            operation.for_each_input_mut(&mut |_| {}, &mut |index| {
                let constant = |value| builder.known(value).and_then(|raw| i64::try_from(raw).ok());
                *index = index.map(&mut |value| constant(value).map_or(value.into(), Affine::from));
            });
            let scalar = operation.results.first().map(|result| builder.scalar(*result));
            let folded = match (&operation.kind, scalar) {
                (Kind::Stream { .. }, _) => return route(builder, operation, ports),
                (Kind::Apply(expression), _) => builder.apply(expression.clone()),
                (Kind::Cast(operand), Some(scalar)) => builder.cast(*operand, scalar),
                (Kind::Compare(predicate, left, right), _) => builder.compare(*predicate, *left, *right),
                (Kind::Binary(operator, left, right), Some(scalar)) => {
                    builder.binary_to(scalar, *operator, *left, *right)
                }
                _ => return builder.push(operation),
            };
            builder.replace(operation.result(), folded);
        });
    });
}

/// Makes a stream call on the one port that its subscripts name, or a choice among those they may.
fn route(builder: &mut Builder, mut operation: Operation, ports: &Ports) {
    let Kind::Stream { action, stream, indices, item } = operation.kind.clone() else {
        unreachable!("a stream call")
    };
    debug_assert_ne!(action, StreamAction::Element);
    let may_be = |position: &[usize]| {
        indices
            .iter()
            .zip(position)
            .all(|(index, at)| index.as_constant().is_none_or(|index| index == *at as i64))
    };
    let candidates: Vec<_> = ports[&stream].iter().filter(|(position, _)| may_be(position)).collect();
    let on = |stream| Kind::Stream { action, stream, indices: Vec::new(), item };
    if let [(_, only)] = candidates[..] {
        operation.kind = on(*only);
        return builder.push(operation);
    }
    let types: Vec<_> =
        operation.results.iter().map(|result| builder.values[*result].value_type.clone()).collect();
    let holders: Vec<_> = types
        .iter()
        .map(|held| builder.allocate(ArrayType::new(held.element(), held.shape()), None))
        .collect();
    for (position, port) in candidates {
        let mut chosen = builder.constant(Scalar::BOOL, 1);
        for (index, at) in indices.iter().zip(position) {
            let matches = builder.compare_affine(Predicate::Equal, index.clone(), (*at as i64).into());
            chosen = builder.binary(Binary::And, chosen, matches);
        }
        builder.if_then(chosen, |builder| {
            let results: Vec<_> = types.iter().map(|held| builder.values.add(held.clone())).collect();
            builder.push(Operation::new(on(*port), &results, &operation.span));
            results
                .iter()
                .zip(&holders)
                .for_each(|(result, holder)| crate::inline::put_in(builder, *result, *holder));
        });
    }
    for ((result, holder), held) in operation.results.iter().zip(holders).zip(&types) {
        let value = crate::inline::take_from(builder, holder, held);
        builder.replace(*result, value);
    }
}
