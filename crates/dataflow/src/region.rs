//! The form of a region: declarations, then one call for each process, then its return.

use std::mem;

use alluvion_ir::{Affine, Block, Diagnostic, Function, Key, Kind, Module, Operation, Value, walk};
use rustc_hash::FxHashSet;

/// The name under which a region's network is listed.
pub fn network_name(region: &Function) -> &str {
    region.attributes.get(Key::COPY_OF).unwrap_or(&region.name)
}

/// Without streams, the `dataflow` attribute only asks to overlap calls that keep their order.
pub fn is_region(function: &Function) -> bool {
    function.attributes.has(Key::REGION)
        || function.attributes.has(Key::DATAFLOW)
            && function.body.iter().any(|operation| matches!(operation.kind, Kind::StreamConstruct))
}

/// Each process of a region: its call, its function's name and its arguments.
pub fn launches(region: &Function) -> impl Iterator<Item = (&Operation, &str, &[Value])> {
    region.body.iter().filter_map(|operation| match &operation.kind {
        Kind::Call { callee, arguments } => Some((operation, callee.as_str(), arguments.as_slice())),
        _ => None,
    })
}

pub fn process_name(call: &Operation) -> &str {
    match (&call.kind, call.attributes.get(Key::INSTANCE)) {
        (_, Some(instance)) => instance,
        (Kind::Call { callee, .. }, _) => callee,
        _ => unreachable!("a process is a call"),
    }
}

/// Makes a call run another function. Its process keeps its name.
pub fn redirect_call(call: &mut Operation, function: String) {
    call.attributes.set(Key::INSTANCE, process_name(call).to_owned());
    if let Kind::Call { callee, .. } = &mut call.kind {
        *callee = function;
    }
}

pub fn takes_streams(function: &Function) -> bool {
    function.parameters.iter().any(|parameter| function.values.is_stream(*parameter))
}

fn misplaced(problem: &str, operation: &Operation) -> Diagnostic {
    Diagnostic::new("region", problem, &operation.span.first_line())
}

/// Puts every region in its form. A region that shares streams with the one around it joins it.
pub fn normalise(module: &mut Module) -> Result<(), Diagnostic> {
    for name in module.bottom_up() {
        let mut function = mem::take(&mut module.functions[&name]);
        let outcome = if is_region(&function) {
            absorb_regions(module, &mut function, is_open_region);
            gather_launches(&mut function)
        } else {
            check_sequential(module, &function)
        };
        module.functions[&name] = function;
        outcome?;
    }
    Ok(())
}

fn is_open_region(function: &Function) -> bool {
    is_region(function) && takes_streams(function)
}

/// Makes the processes of the chosen inner regions the region's own.
pub fn absorb_regions(module: &Module, region: &mut Function, is_chosen: fn(&Function) -> bool) {
    if !launches(region).any(|(_, callee, _)| is_chosen(&module.functions[callee])) {
        return;
    }
    region.rewrite(|builder, operation| match &operation.kind {
        Kind::Call { callee, arguments } if is_chosen(&module.functions[callee]) => {
            let start = builder.block.len();
            let results = builder.inline(&module.functions[callee], arguments);
            for (old, new) in operation.results.iter().zip(results) {
                builder.replace(*old, new);
            }
            for inner in &mut builder.block[start..] {
                if let Kind::Call { .. } = inner.kind {
                    let name = format!("{}_{}", process_name(&operation), process_name(inner));
                    inner.attributes.set(Key::INSTANCE, name);
                }
            }
        }
        _ => builder.push(operation),
    });
    region.name_globals_once();
}

/// Moves the declarations that stand between the calls ahead of them.
fn gather_launches(region: &mut Function) -> Result<(), Diagnostic> {
    let is_call = |operation: &Operation| matches!(operation.kind, Kind::Call { .. });
    let first = region.body.iter().position(is_call).unwrap_or(0);
    let end = region.body.iter().rposition(is_call).map_or(0, |last| last + 1);
    let results: FxHashSet<_> = launches(region).flat_map(|(call, ..)| call.results.clone()).collect();
    for (position, operation) in region.body.iter().enumerate() {
        let mut problem = None;
        walk(std::slice::from_ref(operation), &mut |inner| {
            let nested = !std::ptr::eq(inner, operation);
            let uses_stream = inner.operands().iter().any(|operand| region.values.is_stream(*operand));
            match inner.kind {
                Kind::Stream { action: alluvion_ir::StreamAction::Element, stream, ref indices, .. }
                    if !nested =>
                {
                    let inside = |(index, extent): (&Affine, &usize)| {
                        index.as_constant().is_some_and(|index| (0..*extent as i64).contains(&index))
                    };
                    if !indices.iter().zip(region.values[stream].value_type.shape()).all(inside) {
                        problem =
                            Some("a region must choose the streams that it passes with constant subscripts");
                    }
                }
                Kind::Stream { .. } => problem = Some("only the kernels of a region can use its streams"),
                Kind::StreamConstruct if nested => problem = Some("a region's streams must always exist"),
                Kind::Call { .. } if nested && uses_stream => {
                    problem = Some("a region's kernels must always run, once each")
                }
                Kind::Load { ref indices, .. } if indices.is_empty() => {}
                Kind::Store { .. } | Kind::Load { .. } | Kind::Print { .. } | Kind::Return(_)
                    if (first..end).contains(&position) =>
                {
                    problem = Some("between the kernels of a region there can only be declarations")
                }
                _ => {}
            }
        });
        if position < end && operation.operands().iter().any(|operand| results.contains(operand)) {
            problem = Some("kernels run at once, so one cannot use what another returns");
        }
        problem.map_or(Ok(()), |problem| Err(misplaced(problem, operation)))?;
    }
    let rest = region.body.split_off(end);
    let (calls, declarations): (Block, Block) = mem::take(&mut region.body).into_iter().partition(is_call);
    region.body = declarations.into_iter().chain(calls).chain(rest).collect();
    Ok(())
}

fn check_sequential(module: &Module, function: &Function) -> Result<(), Diagnostic> {
    let mut verdict = Ok(());
    walk(&function.body, &mut |operation| match &operation.kind {
        Kind::StreamConstruct => {
            verdict = Err(misplaced("a stream must be declared in a dataflow region", operation));
        }
        Kind::Call { callee, .. } if is_open_region(&module.functions[callee]) => {
            verdict = Err(misplaced("a kernel cannot pass its streams to a region", operation)
                .help("call the region from the body of the region that declares the streams"));
        }
        _ => {}
    });
    verdict
}
