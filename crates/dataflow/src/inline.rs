//! Makes each process one function, so that it can be suspended without a stack of its own.

use std::mem;

use alluvion_ir::{
    Affine, Binary, Block, Builder, Fault, FaultKind, Function, Key, Kind, Module, Operation, Predicate,
    Scalar, StreamAction, Substitution, Type, Value, walk, walk_blocks_mut, walk_mut,
};
use rustc_hash::FxHashMap;

use crate::network::{Network, Networks};
use crate::region::{is_region, network_name, takes_streams};

/// Gives the processes of every region functions that return nothing, that make all their stream
/// calls themselves, and that check the subscripts of those calls where there is doubt.
pub fn make_processes_whole(module: &mut Module, networks: &Networks) {
    let mut whole = FxHashMap::<String, Function>::default();
    for name in module.bottom_up() {
        let mut function = mem::take(&mut module.functions[&name]);
        if is_region(&function) && !takes_streams(&function) {
            let network = &networks[network_name(&function)];
            launch_whole(module, &mut function, &whole, network);
        } else if takes_streams(&function) {
            whole.insert(name.clone(), with_callees_inlined(function.clone(), &whole));
        }
        module.functions[&name] = function;
    }
    module.remove_unreachable();
}

/// The function with one exit, and with the bodies in `whole`, which have one too, in place of their calls.
pub fn with_callees_inlined(mut function: Function, whole: &FxHashMap<String, Function>) -> Function {
    function.rewrite(|builder, operation| match &operation.kind {
        Kind::Call { callee, arguments } if let Some(callee) = whole.get(callee) => {
            let results = builder.inline(callee, arguments);
            for (old, new) in operation.results.iter().zip(results) {
                // A result is a copy, and what was returned may be an argument or a global.
                let new = if builder.values.is_array(new) { copy_of(builder, new) } else { new };
                builder.replace(*old, new);
            }
        }
        _ => builder.push(operation),
    });
    name_globals_once(&mut function);
    give_one_exit(&mut function);
    function
}

fn copy_of(builder: &mut Builder, array: Value) -> Value {
    let copy = builder.allocate(builder.values.array(array).clone(), None);
    builder.copy(array, copy);
    copy
}

fn holder(builder: &mut Builder, value_type: &Type) -> Value {
    builder.allocate(alluvion_ir::ArrayType::new(value_type.element(), value_type.shape()), None)
}

pub(crate) fn put_in(builder: &mut Builder, value: Value, holder: Value) {
    if builder.values.is_array(value) {
        builder.copy(value, holder)
    } else {
        builder.store(value, holder, Vec::new())
    }
}

pub(crate) fn take_from(builder: &mut Builder, holder: Value, value_type: &Type) -> Value {
    if let Type::Array(_) = value_type { holder } else { builder.load(holder, Vec::new()) }
}

fn launch_whole(
    module: &mut Module,
    region: &mut Function,
    whole: &FxHashMap<String, Function>,
    network: &Network,
) {
    let mut made = FxHashMap::<String, String>::default();
    let (region_name, facts) = (region.name.clone(), argument_facts(region, network));
    region.rebuild(|builder, body| {
        let (mut calls, mut results) = (Block::new(), Vec::new());
        for mut operation in body {
            if let Kind::Call { callee, arguments } = &mut operation.kind {
                let name = made.entry(callee.clone()).or_insert_with(|| {
                    let name = module.unused_name(&format!("{region_name}.{callee}"));
                    module.add_callee(process(
                        &module.functions[&*callee],
                        whole.get(callee),
                        &facts[callee],
                        name.clone(),
                        !network.in_range,
                    ));
                    name
                });
                let original = mem::replace(callee, name.clone());
                for result in mem::take(&mut operation.results) {
                    arguments.push(holder(builder, &builder.values[result].value_type.clone()));
                    results.push((result, arguments[arguments.len() - 1]));
                }
                if !operation.attributes.has(Key::INSTANCE) {
                    operation.attributes.set(Key::INSTANCE, original.as_str());
                }
                calls.push(operation);
                continue;
            }
            builder.block.append(&mut calls);
            for (result, holder) in results.drain(..) {
                let value = take_from(builder, holder, &builder.values[result].value_type.clone());
                builder.replace(result, value);
            }
            builder.rewrite(vec![operation], &mut Builder::push);
        }
    });
}

/// What holds for one argument in every call that a region makes to a function.
#[derive(Clone, Copy)]
enum Fact {
    Unknown,
    Between(i64, i64),
    /// Streams that never get more room than they declare.
    Exact,
}

fn argument_facts(region: &Function, network: &Network) -> FxHashMap<String, Vec<Fact>> {
    let (mut varies, mut streams) = (network.may_be_roomy(), network.streams.iter());
    // The host's side may give a pipe less room than it declares.
    network.host_pipes.iter().for_each(|(channel, _)| varies[*channel] = true);
    let (mut values, mut facts) = (FxHashMap::default(), FxHashMap::<String, Vec<Fact>>::default());
    for operation in &region.body {
        let fact_of = |value: &Value| values.get(value).copied().unwrap_or(Fact::Unknown);
        let fact = match &operation.kind {
            Kind::Constant(raw) if region.values.scalar(operation.result()) == Scalar::Index => {
                i64::try_from(raw).map_or(Fact::Unknown, |index| Fact::Between(index, index))
            }
            Kind::StreamConstruct
                if streams.next().is_some_and(|stream| {
                    !network.supervised
                        && stream.depths.is_empty()
                        && !varies[stream.channels()].contains(&true)
                }) =>
            {
                Fact::Exact
            }
            Kind::Stream { stream, .. } => fact_of(stream),
            Kind::Call { callee, arguments } => {
                let known =
                    facts.entry(callee.clone()).or_insert_with(|| arguments.iter().map(fact_of).collect());
                for (known, argument) in known.iter_mut().zip(arguments) {
                    *known = match (*known, fact_of(argument)) {
                        (Fact::Between(low, high), Fact::Between(index, _)) => {
                            Fact::Between(low.min(index), high.max(index))
                        }
                        (Fact::Exact, Fact::Exact) => Fact::Exact,
                        _ => Fact::Unknown,
                    };
                }
                continue;
            }
            _ => continue,
        };
        values.insert(operation.result(), fact);
    }
    facts
}

/// The function that the simulator starts for a call to `original`. Its results become parameters.
fn process(
    original: &Function,
    whole: Option<&Function>,
    facts: &[Fact],
    name: String,
    checked: bool,
) -> Function {
    let mut builder = Builder::default();
    builder.span = original.span.clone();
    let mut parameters: Vec<_> = original
        .parameters
        .iter()
        .map(|parameter| builder.values.add_like(original.values[*parameter].clone()))
        .collect();
    let results = match whole {
        Some(whole) => {
            // Clamping changes nothing, but lets the analyses prove subscripts in range.
            let clamp = |(&parameter, fact): (&Value, &Fact)| match *fact {
                Fact::Between(low, high) if low == high => builder.constant(Scalar::Index, low),
                Fact::Between(low, high) => {
                    let raised = builder.binary_with(Binary::Maximum, parameter, low);
                    builder.binary_with(Binary::Minimum, raised, high)
                }
                _ => parameter,
            };
            let arguments: Vec<_> = parameters.iter().zip(facts).map(clamp).collect();
            builder.inline(whole, &arguments)
        }
        None => {
            let results: Vec<_> =
                original.results.iter().map(|result| builder.values.add_like(result.clone())).collect();
            let call = Kind::Call { callee: original.name.clone(), arguments: parameters.clone() };
            builder.push(Operation::new(call, &results, &original.span));
            results
        }
    };
    for result in results {
        let value_type = &builder.values[result].value_type;
        let holder =
            builder.values.add(alluvion_ir::ArrayType::new(value_type.element(), value_type.shape()));
        put_in(&mut builder, result, holder);
        parameters.push(holder);
    }
    builder.effect(Kind::Return(Vec::new()));
    let Builder { values, block, span, .. } = builder;
    let mut function = Function { name, parameters, body: block, values, span, ..Function::default() };
    function.attributes.set(Key::PROCESS, ());
    if whole.is_none() {
        // The call must stay a call, so that its arrays are still known not to overlap.
        function.attributes.set(Key::KEEPS_CALLS, ());
    }
    resolve_elements(&mut function, checked);
    walk_mut(&mut function.body, &mut |operation| {
        let Kind::Stream { stream, .. } = operation.kind else { return };
        operation.attributes.set(Key::IN_RANGE, ());
        let position = function.parameters.iter().position(|parameter| *parameter == stream);
        if let (Some(Fact::Exact), Type::Stream(stream)) =
            (position.map(|position| facts[position]), &function.values[stream].value_type)
        {
            operation.attributes.set(Key::EXACT_DEPTH, stream.depth as i64);
        }
    });
    function
}

/// Makes each stream call name its channel in the whole array, and checks the subscripts if asked.
pub(crate) fn resolve_elements(function: &mut Function, checked: bool) {
    let mut elements = FxHashMap::<Value, (Value, Vec<Affine>)>::default();
    function.rewrite(|builder, mut operation| {
        if let Kind::Stream { action, stream, indices, .. } = &mut operation.kind {
            let (name, shape) = (
                builder.values.name(*stream).to_owned(),
                builder.values[*stream].value_type.shape().to_vec(),
            );
            for (axis, (index, extent)) in indices.iter().zip(shape).enumerate().filter(|_| checked) {
                let (index, extent) = (builder.apply(index.clone()), builder.constant(Scalar::Index, extent));
                let (above, below) = (
                    builder.compare_with(Predicate::GreaterEqual, index, 0),
                    builder.compare(Predicate::Less, index, extent),
                );
                let inside = builder.binary(Binary::And, above, below);
                builder.check(
                    inside,
                    FaultKind::Index,
                    &Fault::out_of_range(&name, axis).join("{}"),
                    &[index, extent],
                );
            }
            if let Some(element) = elements.get(stream) {
                (*stream, *indices) = element.clone();
            }
            if *action == StreamAction::Element {
                return drop(elements.insert(operation.results[0], (*stream, indices.clone())));
            }
        }
        builder.push(operation);
    });
}

/// A function may name a mutable global only once, which inlining does not respect.
pub(crate) fn name_globals_once(function: &mut Function) {
    let (mut first, mut renamed, mut kept) = (FxHashMap::default(), Substitution::default(), Block::new());
    walk_blocks_mut(&mut function.body, &mut |block| {
        for operation in block.extract_if(.., |operation| matches!(operation.kind, Kind::Global(_))) {
            let Kind::Global(name) = &operation.kind else { continue };
            match *first.entry(name.clone()).or_insert(operation.result()) {
                known if known == operation.result() => kept.push(operation),
                known => _ = renamed.insert(operation.result(), known),
            }
        }
    });
    walk_mut(&mut function.body, &mut |operation| operation.substitute(&renamed));
    function.body.splice(0..0, kept);
}

/// Turns each early `Return` into breaks out of a loop that runs once.
fn give_one_exit(function: &mut Function) {
    if function.returns().len() == 1 {
        return;
    }
    let types: Vec<_> = function.results.iter().map(|result| result.value_type.clone()).collect();
    function.rebuild(|builder, body| {
        let done = builder.variable(Scalar::BOOL, None);
        let holders: Vec<_> = types.iter().map(|value_type| holder(builder, value_type)).collect();
        let sets_done = |operation: &Operation| {
            let mut found = false;
            walk(std::slice::from_ref(operation), &mut |inner| {
                found |= matches!(inner.kind, Kind::Store { array, .. } if array == done)
            });
            found
        };
        let body = builder.nested(|builder| {
            builder.rewrite(body, &mut |builder, operation| match &operation.kind {
                Kind::Return(results) => {
                    results
                        .iter()
                        .zip(&holders)
                        .for_each(|(result, holder)| put_in(builder, *result, *holder));
                    let truth = builder.constant(Scalar::BOOL, 1);
                    builder.store(truth, done, Vec::new());
                    builder.effect(Kind::Break);
                }
                Kind::For(_) | Kind::While { .. } if sets_done(&operation) => {
                    builder.push(operation);
                    let leaves = builder.load(done, Vec::new());
                    builder.if_then(leaves, |builder| _ = builder.effect(Kind::Break));
                }
                _ => builder.push(operation),
            })
        });
        builder.for_range(None, 0.into(), 1.into(), |builder, _| builder.block = body);
        let results = holders
            .iter()
            .zip(&types)
            .map(|(holder, value_type)| take_from(builder, *holder, value_type))
            .collect();
        builder.effect(Kind::Return(results));
    });
}
