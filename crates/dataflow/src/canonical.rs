//! The form that synthesis tools ask of a region: only declarations and calls, with one process
//! writing each array and one reading it.
//!
//! An array that several processes use is divided. A first stage gives each its own copy of the
//! part that it uses, and a last stage collects the parts that were written.

use std::mem;
use std::ops::Range;

use alluvion_ir::analysis::{Effects, Ranges, jumps_out};
use alluvion_ir::{
    Affine, ArrayType, Block, Builder, Function, Kind, Module, Operation, Predicate, Scalar, Substitution,
    Value, walk, walk_mut,
};
use indexmap::{IndexMap, IndexSet};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use crate::outline::outline;
use crate::region::{is_region, launches, process_name};

/// On a call that runs before all of a region's kernels, or after them all.
pub const STAGE: &str = "stage";

/// Instances must be expanded, and results must be parameters.
pub fn make_canonical(module: &mut Module) {
    // Outer regions come first, because a process that is itself a region may be changed or copied.
    let mut done = IndexSet::new();
    let next = |module: &Module, done: &IndexSet<String>| {
        module
            .bottom_up()
            .into_iter()
            .rfind(|name| is_region(&module.functions[name]) && !done.contains(name))
    };
    while let Some(name) = next(module, &done) {
        let name = isolate(module, &name);
        done.insert(name.clone());
        let effects = Effects::new(module);
        let mut region = mem::take(&mut module.functions[&name]);
        let mut users = IndexMap::<Value, Vec<usize>>::new();
        for (number, (call, ..)) in launches(&region).enumerate() {
            effects.for_each_array(call, &region.values, &mut |array, usage| {
                users.entry(array).or_default().extend((usage.read || usage.written).then_some(number))
            });
        }
        users.retain(|array, users| {
            users.dedup();
            users.len() > 1 && !region.values.array(*array).is_dynamic()
        });
        if !users.is_empty() {
            divide(module, &mut region, &users, effects);
        }
        module.functions[&name] = region;
    }
    module.remove_unreachable();
}

/// Moves the streams and calls of a region that does other work too into a function of their own.
fn isolate(module: &mut Module, name: &str) -> String {
    let belongs = |operation: &Operation| matches!(operation.kind, Kind::StreamConstruct | Kind::Call { .. });
    let declares = |operation: &Operation| {
        matches!(
            operation.kind,
            Kind::Constant(_)
                | Kind::Allocate { zeroed: false }
                | Kind::Global(_)
                | Kind::Directive { .. }
                | Kind::Return(_)
        )
    };
    let body = &module.functions[name].body;
    let last = body
        .iter()
        .rposition(belongs)
        .filter(|_| !body.iter().all(|operation| belongs(operation) || declares(operation)));
    let Some(last) = last else { return name.to_owned() };
    let mut outer = mem::take(&mut module.functions[name]);
    let inner: Block = outer.body.extract_if(.., |operation| belongs(operation)).collect();
    let position = last + 1 - inner.len();
    let call = outline(module, &format!("{name}_region"), &outer.values, inner);
    let inner = process_name(&call).to_owned();
    for mark in ["dataflow", crate::REGION] {
        outer.attributes.remove(mark);
        module.functions[&inner].attributes.set(mark, ());
    }
    outer.body.insert(position, call);
    module.functions[name] = outer;
    inner
}

/// The box of an array that one process uses.
struct Part {
    ranges: Vec<Range<i64>>,
    written: bool,
    /// Whether the process may read an element, or leave one as it was.
    needs_old: bool,
}

impl Part {
    fn of(function: &Function, array: Value, effects: &Effects) -> Self {
        let (known, shape) = (Ranges::new(function), &function.values.array(array).shape);
        let mut ranges: Vec<_> = shape.iter().map(|extent| *extent as i64 - 1..0).collect();
        walk(&function.body, &mut |operation| {
            let indices = match &operation.kind {
                _ if !operation.operands().contains(&array) => return,
                Kind::Directive { .. } => return,
                Kind::Load { indices, .. } | Kind::Store { indices, .. } => Some(indices),
                _ => None,
            };
            for (axis, range) in ranges.iter_mut().enumerate() {
                let last = shape[axis] as i64 - 1;
                let reach = indices.map(|indices| known.of_index(&indices[axis]));
                let (low, high) = reach.map_or((0, last), |reach| {
                    (reach.low.to_i64().unwrap_or(0), reach.high.to_i64().unwrap_or(last))
                });
                *range = range.start.min(low.clamp(0, last))..range.end.max(high.clamp(0, last) + 1);
            }
        });
        let usage = effects.usage(&function.body, &function.values)[&array];
        let stores = |operation: &Operation| matches!(operation.kind, Kind::Store { array: stored, .. } if stored == array);
        let always_stores =
            function.body.iter().position(stores).is_some_and(|store| !jumps_out(&function.body[..store]));
        let overwrites = always_stores && ranges.iter().all(|range| range.end - range.start == 1);
        Self { ranges, written: usage.written, needs_old: usage.read || !overwrites }
    }

    fn shape(&self) -> Vec<usize> {
        self.ranges.iter().map(|range| (range.end - range.start) as usize).collect()
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.ranges
            .iter()
            .zip(&other.ranges)
            .all(|(own, other)| own.start < other.end && other.start < own.end)
    }

    /// Visits each element with its position in the part and in the whole.
    fn for_each(&self, builder: &mut Builder, body: impl FnOnce(&mut Builder, Vec<Affine>, Vec<Affine>)) {
        let long: Vec<_> = self.shape().into_iter().filter(|extent| *extent > 1).collect();
        builder.for_each_position(&long, |builder, counters| {
            let mut counters = counters.into_iter();
            let own: Vec<_> = self
                .shape()
                .iter()
                .map(|extent| if *extent > 1 { counters.next() } else { None }.unwrap_or_default())
                .collect();
            let whole =
                own.iter().zip(&self.ranges).map(|(index, range)| index.clone() + range.start).collect();
            body(builder, own, whole)
        });
    }
}

fn divide(
    module: &mut Module,
    region: &mut Function,
    users: &IndexMap<Value, Vec<usize>>,
    mut effects: Effects,
) {
    let (name, mut callers) = (region.name.clone(), FxHashMap::<String, usize>::default());
    for function in module.functions.values().chain([&*region]) {
        walk(&function.body, &mut |operation| {
            if let Kind::Call { callee, .. } = &operation.kind {
                *callers.entry(callee.clone()).or_default() += 1;
            }
        });
    }
    region.rebuild(|builder, mut body| {
        let exit = body.pop().expect("a body ends by returning");
        let mut calls: Block =
            body.extract_if(.., |operation| matches!(operation.kind, Kind::Call { .. })).collect();
        builder.block = body;
        let (mut first, mut last) = (Block::new(), Block::new());
        for (&array, users) in users {
            let parts: Vec<_> = users
                .iter()
                .map(|user| own_function(module, &mut calls[*user], array, &mut effects, &mut callers))
                .collect();
            let (mut before, mut after) = (Block::new(), Block::new());
            let (element, stem) = (builder.scalar(array), builder.values.name(array).to_owned());
            for (number, ((part, position), user)) in parts.iter().zip(users).enumerate() {
                // Where boxes overlap, the elements are still divided, so only what changed may be copied back.
                let contested = part.written
                    && part.needs_old
                    && parts
                        .iter()
                        .enumerate()
                        .any(|(other, (rival, _))| other != number && rival.written && rival.overlaps(part));
                let process = process_name(&calls[*user]).to_owned();
                let mut channel = |wanted: bool, element, role: &str| {
                    let channel = wanted.then(|| {
                        builder.value(Kind::Allocate { zeroed: false }, ArrayType::new(element, part.shape()))
                    })?;
                    builder.values[channel].name = Some(format!("{stem}_{role}_{process}"));
                    Some(channel)
                };
                let channels = [
                    channel(part.needs_old, element, "to"),
                    channel(part.written, element, "from"),
                    channel(contested, Scalar::BOOL, "changed_by"),
                ];
                let [old, new, changed] = channels;
                before.extend(builder.nested(|builder| {
                    let Some(old) = old else { return };
                    part.for_each(builder, |builder, own, whole| {
                        let value = builder.load(array, whole);
                        builder.store(value, old, own)
                    })
                }));
                let collect = builder.nested(|builder| {
                    let Some(new) = new else { return };
                    part.for_each(builder, |builder, own, whole| {
                        let value = builder.load(new, own.clone());
                        match changed.map(|changed| builder.load(changed, own)) {
                            Some(changed) => {
                                builder.if_then(changed, |builder| builder.store(value, array, whole))
                            }
                            None => builder.store(value, array, whole),
                        }
                    })
                });
                after.extend(collect);
                let Kind::Call { callee, arguments } = &mut calls[*user].kind else { unreachable!("a call") };
                arguments.splice(*position..=*position, channels.into_iter().flatten());
                narrow(&mut module.functions[&*callee], *position, part, contested);
            }
            for (stage, block, verb) in [(&mut first, before, "divide"), (&mut last, after, "collect")] {
                stage.extend(
                    (!block.is_empty())
                        .then(|| outline(module, &format!("{name}_{verb}_{stem}"), &builder.values, block)),
                );
            }
        }
        first.iter_mut().chain(&mut last).for_each(|call| call.attributes.set(STAGE, ()));
        builder.block.extend([first, calls, last, vec![exit]].concat());
    });
}

/// Gives a process a function that nothing else calls and that takes the array once. Finds the
/// part that it uses, and the position of that parameter.
fn own_function(
    module: &mut Module,
    call: &mut Operation,
    array: Value,
    effects: &mut Effects,
    callers: &mut FxHashMap<String, usize>,
) -> (Part, usize) {
    let instance = process_name(call).to_owned();
    let Kind::Call { callee, arguments } = &mut call.kind else { unreachable!("a call") };
    if let Some(count @ 2..) = callers.get_mut(callee) {
        *count -= 1;
        let copy = Function { name: module.unused_name(&instance), ..module.functions[&*callee].clone() };
        copy.callees().into_iter().for_each(|inner| *callers.entry(inner.to_owned()).or_default() += 1);
        callee.clone_from(&copy.name);
        module.add_callee(copy);
    }
    let function = &mut module.functions[&*callee];
    let position = arguments.iter().position(|argument| *argument == array).expect("it uses the array");
    while let Some(twin) =
        arguments.iter().rposition(|argument| *argument == array).filter(|twin| *twin != position)
    {
        arguments.remove(twin);
        let merged =
            Substitution::from_iter([(function.parameters.remove(twin), function.parameters[position])]);
        walk_mut(&mut function.body, &mut |operation| operation.substitute(&merged));
    }
    let function = &module.functions[&*callee];
    function.callees().into_iter().for_each(|inner| effects.add(module, &module.functions[inner]));
    (Part::of(function, function.parameters[position], effects), position)
}

/// Replaces a parameter with the channels for its part: old contents, new contents and what changed.
fn narrow(function: &mut Function, position: usize, part: &Part, contested: bool) {
    let array = function.parameters[position];
    let own_type = ArrayType::new(function.values.scalar(array), part.shape());
    function.values[array].value_type = own_type.clone().into();
    walk_mut(&mut function.body, &mut |operation| match &mut operation.kind {
        Kind::Load { array: used, indices } | Kind::Store { array: used, indices, .. } if *used == array => {
            indices.iter_mut().zip(&part.ranges).for_each(|(index, range)| index.constant -= range.start)
        }
        _ => {}
    });
    if !(part.needs_old && part.written) {
        return;
    }
    let name = function.values.name(array).to_owned();
    let old = function.values.add_named(own_type.clone(), &format!("{name}_before"));
    let changed = contested.then(|| {
        function.values.add_named(ArrayType::new(Scalar::BOOL, part.shape()), &format!("{name}_changed"))
    });
    function.parameters.splice(position..=position, [old, array].into_iter().chain(changed));
    function.rebuild(|builder, body| {
        part.for_each(builder, |builder, own, _| {
            let value = builder.load(old, own.clone());
            builder.store(value, array, own)
        });
        builder.rewrite(body, &mut |builder, operation| {
            if let (Kind::Return(_), Some(changed)) = (&operation.kind, changed) {
                part.for_each(builder, |builder, own, _| {
                    let [before, after] = [old, array].map(|array| {
                        let value = builder.load(array, own.clone());
                        if own_type.element.is_float() {
                            builder.bitcast(value, own_type.element.raw())
                        } else {
                            value
                        }
                    });
                    let differs = builder.compare(Predicate::NotEqual, before, after);
                    builder.store(differs, changed, own)
                });
            }
            builder.push(operation)
        });
    });
}
