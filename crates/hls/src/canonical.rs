//! The form that synthesis tools ask of a region: only declarations and calls, with one process
//! writing each array and one reading it.
//!
//! An array that several processes use is divided. A first stage gives each its own copy of the
//! part that it uses, and a last stage collects the parts that were written.
//!
//! ```text
//! low(A)     # uses A[0:4]             load(A, A_low, A_high)
//! high(A)    # uses A[4:8]      =>     low(A_low); high(A_high)
//!                                      store(A_low, A_high, A)
//! ```

use std::mem;
use std::ops::Range;

use alluvion_dataflow::{is_region, launches, process_name};
use alluvion_ir::analysis::{Effects, Ranges, jumps_out};
use alluvion_ir::{
    Affine, ArrayType, Block, Builder, Function, Key, Kind, Module, Operation, Predicate, Scalar,
    Substitution, Value, Values, walk, walk_mut,
};
use alluvion_transform::instances::common_offsets;
use alluvion_transform::loops::substitute_all;
use indexmap::{IndexMap, IndexSet};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

/// On a call that runs before all of a region's kernels, or after them all.
pub const COPIES_ARRAYS: Key<()> = Key::internal("hls.copies_arrays");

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
    for mark in [Key::DATAFLOW, Key::REGION] {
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
    /// `bounds` has the first and the last subscript that each axis can have.
    fn of(function: &Function, array: Value, bounds: &[(i64, i64)], effects: &Effects) -> Self {
        let known = Ranges::new(function);
        let mut ranges: Vec<_> = bounds.iter().map(|(first, last)| *last..*first).collect();
        walk(&function.body, &mut |operation| {
            let indices = match &operation.kind {
                _ if !operation.operands().contains(&array) => return,
                Kind::Directive { .. } => return,
                Kind::Load { indices, .. } | Kind::Store { indices, .. } => Some(indices),
                _ => None,
            };
            for (axis, range) in ranges.iter_mut().enumerate() {
                let (first, last) = bounds[axis];
                let reach = indices.map(|indices| known.of_index(&indices[axis]));
                let (low, high) = reach.map_or((first, last), |reach| {
                    (reach.low.to_i64().unwrap_or(first), reach.high.to_i64().unwrap_or(last))
                });
                *range = range.start.min(low.clamp(first, last))..range.end.max(high.clamp(first, last) + 1);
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
        for declaration in body {
            builder.push(declaration);
        }
        let (mut first, mut last) = (Block::new(), Block::new());
        for (&array, users) in users {
            let mut parts = Vec::new();
            let groups = groups(&calls, users, array);
            for group in &groups {
                let position = own_function(module, &mut calls, group, array, &mut effects, &mut callers);
                let function = &mut module.functions[call_of(&calls[group[0]]).0];
                let (own, placed) = place_parts(function, position, &calls, group, builder, &effects);
                parts.push((own, position, placed));
            }
            let mut placed = Vec::new();
            for (group, (own, position, members)) in groups.iter().zip(&parts) {
                // Where boxes overlap, the elements are still divided, so only what changed may be copied back.
                let rivals =
                    || parts.iter().filter(|(rival, ..)| rival.written).flat_map(|(.., rivals)| rivals);
                let is_contested =
                    |part: &Part| rivals().any(|rival| !std::ptr::eq(rival, part) && rival.overlaps(part));
                let contested = own.written && own.needs_old && members.iter().any(is_contested);
                narrow(&mut module.functions[call_of(&calls[group[0]]).0], *position, own, contested);
                placed
                    .extend(group.iter().zip(members).map(|(user, part)| (user, part, position, contested)));
            }
            placed.sort_by_key(|(user, ..)| **user);
            let (mut before, mut after) = (Block::new(), Block::new());
            let (element, stem) = (builder.scalar(array), builder.values.name(array).to_owned());
            for (user, part, position, contested) in placed {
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
                let Kind::Call { arguments, .. } = &mut calls[*user].kind else { unreachable!("a call") };
                arguments.splice(*position..=*position, channels.into_iter().flatten());
            }
            for (stage, block, verb) in [(&mut first, before, "divide"), (&mut last, after, "collect")] {
                stage.extend(
                    (!block.is_empty())
                        .then(|| outline(module, &format!("{name}_{verb}_{stem}"), &builder.values, block)),
                );
            }
        }
        drop_unused_positions(module, &mut calls, &callers);
        for call in first.iter_mut().chain(&mut last) {
            call.attributes.set(COPIES_ARRAYS, ());
        }
        builder.block.extend([first, calls, last, vec![exit]].concat());
    });
}

fn call_of(call: &Operation) -> (&str, &[Value]) {
    let Kind::Call { callee, arguments } = &call.kind else { unreachable!("a call") };
    (callee, arguments)
}

/// The users of an array, by their function and where they pass the array to it.
fn groups(calls: &[Operation], users: &[usize], array: Value) -> Vec<Vec<usize>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for user in users {
        let (callee, arguments) = call_of(&calls[*user]);
        let places: Vec<_> = (0..arguments.len()).filter(|place| arguments[*place] == array).collect();
        groups.entry((callee, places)).or_default().push(*user);
    }
    groups.into_values().collect()
}

/// Gives a group of processes a function that nothing else calls and that takes the array once.
/// Gives the position of that parameter.
fn own_function(
    module: &mut Module,
    calls: &mut [Operation],
    group: &[usize],
    array: Value,
    effects: &mut Effects,
    callers: &mut FxHashMap<String, usize>,
) -> usize {
    let (mut name, given) = call_of(&calls[group[0]]);
    let copy_name = module.unused_name(process_name(&calls[group[0]]));
    if let Some(count) = callers.get_mut(name).filter(|count| **count > group.len()) {
        *count -= group.len();
        let copy = Function { name: copy_name.clone(), ..module.functions[name].clone() };
        for inner in copy.callees() {
            *callers.entry(inner.to_owned()).or_default() += 1;
        }
        callers.insert(copy_name.clone(), group.len());
        module.add_callee(copy);
        name = &copy_name;
    }
    let (name, places) = (name.to_owned(), (0..given.len()).filter(|place| given[*place] == array));
    let (function, places) = (&mut module.functions[&name], places.collect::<Vec<_>>());
    for twin in places[1..].iter().rev() {
        let merged =
            Substitution::from_iter([(function.parameters.remove(*twin), function.parameters[places[0]])]);
        substitute_all(&mut function.body, &merged);
    }
    for user in group {
        let Kind::Call { callee, arguments } = &mut calls[*user].kind else { unreachable!("a call") };
        callee.clone_from(&name);
        for twin in places[1..].iter().rev() {
            arguments.remove(*twin);
        }
    }
    for inner in module.functions[&name].callees() {
        effects.add(module, &module.functions[inner]);
    }
    places[0]
}

/// Takes the instances' offsets out of a parameter's subscripts. Gives the part that the function
/// then uses, and where in the array that lies for each instance.
fn place_parts(
    function: &mut Function,
    parameter: usize,
    calls: &[Operation],
    group: &[usize],
    builder: &Builder,
    effects: &Effects,
) -> (Part, Vec<Part>) {
    let (array, parameters) = (function.parameters[parameter], function.parameters.clone());
    let constant = |user: usize, number: usize| builder.known(call_of(&calls[user]).1[number])?.to_i64();
    let numbers =
        (0..parameters.len()).filter(|number| group.iter().all(|user| constant(*user, *number).is_some()));
    let position: Vec<_> = numbers.map(|number| parameters[number]).collect();
    let shape = function.values.array(array).shape.clone();
    let offsets = common_offsets(function, array, &position).unwrap_or(vec![Affine::default(); shape.len()]);
    walk_mut(&mut function.body, &mut |operation| match &mut operation.kind {
        Kind::Load { array: used, indices } | Kind::Store { array: used, indices, .. } if *used == array => {
            indices
                .iter_mut()
                .zip(&offsets)
                .for_each(|(index, offset)| *index = index.clone() - offset.clone())
        }
        _ => {}
    });
    let start = |user: usize, axis: usize| {
        offsets[axis].evaluate(&mut |value| {
            let number = parameters.iter().position(|parameter| *parameter == value);
            number.and_then(|number| constant(user, number)).expect("an offset is made of constants")
        })
    };
    // A template is taken only where every offset leaves room for every subscript.
    let bounds = shape.iter().enumerate().map(|(axis, extent)| {
        let starts = || group.iter().map(|user| start(*user, axis));
        (-starts().min().unwrap_or(0), *extent as i64 - 1 - starts().max().unwrap_or(0))
    });
    let own = Part::of(function, array, &bounds.collect::<Vec<_>>(), effects);
    let placed = |user: &usize| {
        let ranges = own.ranges.iter().enumerate();
        let ranges =
            ranges.map(|(axis, range)| range.start + start(*user, axis)..range.end + start(*user, axis));
        Part { ranges: ranges.collect(), ..own }
    };
    let placed = group.iter().map(placed).collect();
    (own, placed)
}

/// Once its arrays are divided, a shared function need not be told which instance it is.
fn drop_unused_positions(module: &mut Module, calls: &mut [Operation], callers: &FxHashMap<String, usize>) {
    let mut users = IndexMap::<String, Vec<usize>>::new();
    for (number, call) in calls.iter().enumerate() {
        users.entry(call_of(call).0.to_owned()).or_default().push(number);
    }
    for (name, users) in users.iter().filter(|(name, users)| callers[*name] == users.len()) {
        let (function, mut used) = (&mut module.functions[name], IndexSet::new());
        walk(&function.body, &mut |operation| used.extend(operation.operands()));
        for number in (0..function.parameters.len()).rev() {
            let parameter = function.parameters[number];
            if function.values[parameter].value_type == Scalar::Index.into() && !used.contains(&parameter) {
                function.parameters.remove(number);
                for user in users {
                    let Kind::Call { arguments, .. } = &mut calls[*user].kind else { unreachable!("a call") };
                    arguments.remove(number);
                }
            }
        }
    }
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

fn outline(module: &mut Module, name: &str, outer: &Values, body: Block) -> Operation {
    let span = body[body.len() - 1].span.clone();
    module.outline(name, outer, body, &[], &span)
}
