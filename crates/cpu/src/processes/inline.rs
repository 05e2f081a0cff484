//! Makes each process one function, so that it can be suspended without a stack of its own.
//!
//! ```text
//! def send(s, x): s.put(x)                def region.kernel(s, A):
//! def kernel(s, A):               =>          s.put(A[0])
//!     send(s, A[0])
//! ```

use std::mem;

use alluvion_dataflow::{Network, Networks, is_region, network_name, redirect_call, takes_streams};
use alluvion_ir::{
    Binary, Block, Builder, Function, Key, Kind, Module, Operation, Scalar, Type, Value, walk_mut,
};
use alluvion_transform::inline::{holder, put_in, take_from, with_callees_inlined};
use alluvion_transform::instances::resolve_elements;
use rustc_hash::FxHashMap;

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
                for result in mem::take(&mut operation.results) {
                    arguments.push(holder(builder, &builder.values[result].value_type.clone()));
                    results.push((result, arguments[arguments.len() - 1]));
                }
                redirect_call(&mut operation, name.clone());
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
    for (channel, _) in network.host_pipes.iter() {
        varies[*channel] = true;
    }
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
