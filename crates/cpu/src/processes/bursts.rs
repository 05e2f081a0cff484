//! Lets a loop move many items for one check of its streams, in a plain loop that can be vectorised.
//!
//! A burst waits until every stream of the loop is ready before it uses any. That is safe on roomy
//! rings, provided that each iteration takes all that it needs before it gives anything.
//!
//! ```text
//! for i in range(n):               while iterations remain:
//!     b.put(a.get() + 1)    =>         items, room = await_items(a), await_room(b)
//!                                      for k in range(count): room[k] = items[k] + 1
//!                                      release(a, count); publish(b, count)
//! ```

use std::mem;

use alluvion_ir::analysis::{defined_values, free_values, jumps_out};
use alluvion_ir::{
    Affine, ArrayType, Binary, Builder, DYNAMIC, Key, Kind, Loop, Module, Operation, Predicate, Scalar,
    StreamAction, Type, Value, Values, walk,
};
use alluvion_transform::loops::are_apart;
use rustc_hash::FxHashMap;

/// Shorter loops gain nothing.
const SHORTEST: u64 = 8;
/// With a known bound, a burst need not poll for interruptions as it goes.
const LONGEST: i64 = 512;

struct Port {
    stream: Value,
    indices: Vec<Affine>,
    writes: bool,
}

/// Gives each suitable loop of a process a second form, which runs when its rings are roomy.
/// Subscripts must be checked already, because those of the windows need no check.
pub fn add_bursts(module: &mut Module) {
    for process in super::process_names(module) {
        add_bursts_to(module, &process);
    }
}

fn add_bursts_to(module: &mut Module, process: &str) {
    let mut function = mem::take(&mut module.functions[process]);
    let mut definitions = FxHashMap::default();
    function.rewrite(|builder, operation| {
        if matches!(operation.kind, Kind::Constant(_)) {
            definitions.insert(operation.result(), operation.clone());
        }
        let Some((counted, ports)) =
            operation.as_loop().and_then(|counted| Some((counted, ports(counted, &builder.values)?)))
        else {
            return builder.push(operation);
        };
        let mut roomy = builder.constant(Scalar::BOOL, 1);
        for port in &ports {
            let this = builder.value(port.call(StreamAction::Roomy, None), Scalar::BOOL);
            roomy = builder.binary(Binary::And, roomy, this);
        }
        let then = builder.nested(|builder| {
            drive(builder, counted, &ports, |builder, start, count, windows| {
                let mut burst =
                    builder.nested(|builder| push_burst(builder, counted, [start, count], windows));
                let constants =
                    free_values(&burst).into_iter().filter_map(|value| definitions.get(&value).cloned());
                burst.splice(0..0, constants);
                module.outline(&format!("{process}.burst"), &builder.values, burst, &[], &operation.span)
            })
        });
        builder.effect(Kind::If { condition: roomy, then, otherwise: vec![operation] });
    });
    module.functions[process] = function;
}

impl Port {
    fn call(&self, action: StreamAction, item: Option<Value>) -> Kind {
        Kind::Stream { action, stream: self.stream, indices: self.indices.clone(), item }
    }

    fn window(&self, values: &Values) -> ArrayType {
        ArrayType::new(values.scalar(self.stream), [DYNAMIC])
    }
}

/// The channels of a loop that gets one number from some, and then puts one into each of the others.
fn ports(counted: &Loop, values: &Values) -> Option<Vec<Port>> {
    let mut calls = 0;
    walk(&counted.body, &mut |operation| calls += usize::from(matches!(operation.kind, Kind::Stream { .. })));
    if calls == 0
        || counted.step != 1
        || counted.trip_count().is_some_and(|count| count < SHORTEST)
        || jumps_out(&counted.body)
    {
        return None;
    }
    let (defined, mut ports) = (defined_values(&counted.body), Vec::<Port>::new());
    for operation in &counted.body {
        let Kind::Stream { action, stream, indices, .. } = &operation.kind else { continue };
        let writes = *action == StreamAction::Put;
        let varies = indices
            .iter()
            .any(|index| index.uses_any(|value| value == counted.counter || defined.contains(&value)));
        // A channel that one process both writes and reads is never roomy.
        let clashes = |port: &Port| {
            port.stream == *stream && port.writes == writes && !are_apart(&port.indices, indices)
        };
        let carries_numbers = matches!(&values[*stream].value_type, Type::Stream(stream) if matches!(*stream.item, Type::Scalar(_)));
        let in_order = writes || *action == StreamAction::Get && ports.iter().all(|port| !port.writes);
        if varies
            || operation.attributes.has(Key::EXACT_DEPTH)
            || !carries_numbers
            || !in_order
            || ports.iter().any(clashes)
        {
            return None;
        }
        ports.push(Port { stream: *stream, indices: indices.clone(), writes });
    }
    (ports.len() == calls).then_some(ports)
}

/// Appends the iterations `start..start + count`, with a window in place of each port.
fn push_burst(builder: &mut Builder, counted: &Loop, [start, count]: [Value; 2], windows: &[Value]) {
    let taken = builder.values.add(Scalar::Index);
    let mut body = counted.body.clone();
    let calls = body.iter_mut().filter(|operation| matches!(operation.kind, Kind::Stream { .. }));
    for (operation, &array) in calls.zip(windows) {
        let indices = vec![taken.into()];
        operation.kind = match operation.kind {
            Kind::Stream { item: Some(value), .. } => Kind::Store { value, array, indices },
            _ => Kind::Load { array, indices },
        };
    }
    body.insert(
        0,
        Operation::new(Kind::Apply(Affine::from(start) + taken), &[counted.counter], &builder.span),
    );
    let upper = vec![count.into(), LONGEST.into()];
    builder.effect(Kind::For(Loop { counter: taken, lower: vec![0.into()], upper, step: 1, body }));
}

/// Runs the loop as a series of bursts, each as long as its streams allow.
/// `burst` takes the first iteration, their number and the windows, and gives the call that runs them.
fn drive(
    builder: &mut Builder,
    counted: &Loop,
    ports: &[Port],
    burst: impl FnOnce(&mut Builder, Value, Value, &[Value]) -> Operation,
) {
    let lower = builder.extreme(Binary::Maximum, &counted.lower);
    let upper = builder.extreme(Binary::Minimum, &counted.upper);
    let next = builder.variable(Scalar::Index, None);
    builder.store(lower, next, Vec::new());
    let mut condition = upper;
    let test = builder.nested(|builder| {
        let start = builder.load(next, Vec::new());
        condition = builder.compare(Predicate::Less, start, upper);
    });
    let body =
        builder.nested(|builder| {
            let start = builder.load(next, Vec::new());
            let (left, mut windows) = (builder.apply(Affine::from(upper) - start), Vec::new());
            let mut count = builder.binary_with(Binary::Minimum, left, LONGEST);
            for port in ports {
                let action = if port.writes { StreamAction::AwaitRoom } else { StreamAction::AwaitItems };
                windows.push(builder.value(port.call(action, None), port.window(&builder.values)));
                let length = builder.extent(windows[windows.len() - 1], 0);
                let length = builder.apply(length);
                count = builder.binary(Binary::Minimum, count, length);
            }
            let call = burst(builder, start, count, &windows);
            builder.push(call);
            let end = builder.apply(Affine::from(start) + count);
            for port in ports {
                builder.effect(port.call(
                    if port.writes { StreamAction::Publish } else { StreamAction::Release },
                    Some(count),
                ));
            }
            builder.store(end, next, Vec::new());
        });
    builder.effect(Kind::While { test, condition, body });
}
