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

use alluvion_ir::analysis::{defined_values, jumps_out};
use alluvion_ir::{
    Affine, ArrayType, Binary, Block, Builder, DYNAMIC, Function, Key, Kind, Loop, Module, Operation,
    Predicate, Scalar, StreamAction, Substitution, Type, Value, Values, clone_block, walk,
};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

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
        let (mut burst, passed) = outline(counted, &ports, &builder.values, &definitions, &operation);
        burst.name = module.unused_name(&format!("{process}.burst"));
        let mut roomy = builder.constant(Scalar::BOOL, 1);
        for port in &ports {
            let this = builder.value(port.call(StreamAction::Roomy, None), Scalar::BOOL);
            roomy = builder.binary(Binary::And, roomy, this);
        }
        let then = builder.nested(|builder| drive(builder, counted, &ports, &burst.name, passed));
        module.add_callee(burst);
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

fn defined_in(counted: &Loop) -> FxHashSet<Value> {
    let mut defined = defined_values(&counted.body);
    defined.insert(counted.counter);
    defined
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
    let (defined, mut ports) = (defined_in(counted), Vec::<Port>::new());
    for operation in &counted.body {
        let Kind::Stream { action, stream, indices, .. } = &operation.kind else { continue };
        let writes = *action == StreamAction::Put;
        let mut varies = false;
        indices
            .iter()
            .for_each(|index| index.for_each_value(&mut |value| varies |= defined.contains(&value)));
        let differs = |(left, right): (&Affine, &Affine)| {
            (left.clone() - right.clone()).as_constant().is_some_and(|gap| gap != 0)
        };
        // A channel that one process both writes and reads is never roomy.
        let clashes = |port: &Port| {
            port.stream == *stream && port.writes == writes && !port.indices.iter().zip(indices).any(differs)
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

/// A function that runs the iterations `start..start + count` on a window for each port, and the
/// values that it must be given after those.
fn outline(
    counted: &Loop,
    ports: &[Port],
    outer: &Values,
    constants: &FxHashMap<Value, Operation>,
    whole: &Operation,
) -> (Function, Vec<Value>) {
    let (defined, mut free) = (defined_in(counted), IndexSet::new());
    walk(&counted.body, &mut |operation| match &operation.kind {
        Kind::Stream { item, .. } => free.extend(*item),
        _ => free.extend(operation.operands()),
    });
    free.retain(|value| !defined.contains(value));

    let mut builder = Builder::default();
    builder.span = whole.span.clone();
    let [start, count, taken, counter] = [(); 4].map(|()| builder.values.add(Scalar::Index));
    let windows: Vec<_> = ports.iter().map(|port| builder.values.add(port.window(outer))).collect();
    let mut parameters = [&[start, count], &windows[..]].concat();
    let (mut renamed, mut passed) = (Substitution::from_iter([(counted.counter, counter)]), Vec::new());
    for value in free {
        if let Some(constant) = constants.get(&value) {
            let copy =
                clone_block(std::slice::from_ref(constant), Some(outer), &mut builder.values, &mut renamed);
            builder.block.extend(copy);
        } else {
            parameters.push(builder.values.add_like(outer[value].clone()));
            renamed.insert(value, parameters[parameters.len() - 1]);
            passed.push(value);
        }
    }
    let mut body: Block = clone_block(&counted.body, Some(outer), &mut builder.values, &mut renamed);
    let calls = body.iter_mut().filter(|operation| matches!(operation.kind, Kind::Stream { .. }));
    for (operation, &array) in calls.zip(&windows) {
        let indices = vec![taken.into()];
        operation.kind = match operation.kind {
            Kind::Stream { item: Some(value), .. } => Kind::Store { value, array, indices },
            _ => Kind::Load { array, indices },
        };
    }
    body.insert(0, Operation::new(Kind::Apply(Affine::from(start) + taken), &[counter], &whole.span));
    builder.effect(Kind::For(Loop {
        counter: taken,
        lower: vec![0.into()],
        upper: vec![count.into(), LONGEST.into()],
        step: 1,
        body,
    }));
    builder.effect(Kind::Return(Vec::new()));
    let Builder { values, block, span, .. } = builder;
    (Function { parameters, body: block, values, span, ..Function::default() }, passed)
}

/// Runs the loop as a series of bursts, each as long as its streams allow.
fn drive(builder: &mut Builder, counted: &Loop, ports: &[Port], burst: &str, passed: Vec<Value>) {
    let mut extreme = |bounds: &[Affine], operator| {
        let bounds: Vec<_> = bounds.iter().map(|bound| builder.apply(bound.clone())).collect();
        bounds
            .into_iter()
            .reduce(|left, right| builder.binary(operator, left, right))
            .expect("a loop has bounds")
    };
    let (lower, upper) = (extreme(&counted.lower, Binary::Maximum), extreme(&counted.upper, Binary::Minimum));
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
            builder.effect(Kind::Call {
                callee: burst.to_owned(),
                arguments: [vec![start, count], windows, passed].concat(),
            });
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
