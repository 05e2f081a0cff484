//! The forms that vendors' tools need of the top function and of the arrays that it is passed.

use alluvion_ir::{
    Affine, ArrayType, Binary, Builder, DirectiveKind, Function, Kind, Module, Operation, Scalar, Value,
    walk, walk_blocks_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The widest data bus of AXI, and that of AMD's memory controllers.
const WIDEST_BUS: u32 = 1024;
const CONTROLLER_BUS: u32 = 512;

/// An array, by the position of its function and its value there.
type Place = (usize, Value);

/// Puts the top function's work in a new function, named with `suffix`, which it calls.
///
/// ```text
/// def top(A):    =>    def top_task(A): work(A)
///     work(A)          def top(A): top_task(A)
/// ```
pub fn push_top_down(module: &mut Module, suffix: &str) {
    let top = module.top();
    let (name, span) = (module.unused_name(&format!("{}_{suffix}", top.name)), top.span.clone());
    let mut outer = Function {
        name: top.name.clone(),
        span: span.clone(),
        results: top.results.clone(),
        ..Function::default()
    };
    outer.parameters =
        top.parameters.iter().map(|each| outer.values.add_like(top.values[*each].clone())).collect();
    let results: Vec<_> = top.results.iter().map(|result| outer.values.add_like(result.clone())).collect();
    let call = Kind::Call { callee: name.clone(), arguments: outer.parameters.clone() };
    outer.body =
        vec![Operation::new(call, &results, &span), Operation::new(Kind::Return(results), &[], &span)];
    let inner = std::mem::replace(module.top_mut(), outer);
    module.add_callee(Function { name, ..inner });
}

/// Each argument of each call, with the parameter that takes it.
fn passings(module: &Module) -> Vec<[Place; 2]> {
    let mut pairs = Vec::new();
    for (caller, function) in module.functions.values().enumerate() {
        walk(&function.body, &mut |operation| {
            let Kind::Call { callee, arguments } = &operation.kind else { return };
            let (number, _, callee) = module.functions.get_full(callee).expect("a verified callee");
            let passed = arguments.iter().zip(&callee.parameters);
            pairs.extend(passed.map(|(argument, parameter)| [(caller, *argument), (number, *parameter)]));
        });
    }
    pairs
}

/// The top function's chosen arrays, and all that `links` lead to from them.
fn reached(
    module: &Module,
    links: &[[Place; 2]],
    is_chosen: impl Fn(&ArrayType) -> bool,
) -> FxHashSet<Place> {
    let mut next = FxHashMap::<Place, Vec<Place>>::default();
    for [from, to] in links.iter() {
        next.entry(*from).or_default().push(*to);
    }
    let (top, values) = (module.functions.len() - 1, &module.top().values);
    let ports = module
        .top()
        .parameters
        .iter()
        .filter(|port| values.is_array(**port) && is_chosen(values.array(**port)));
    let (mut waiting, mut found): (Vec<_>, _) =
        (ports.map(|port| (top, *port)).collect(), FxHashSet::default());
    while let Some(place) = waiting.pop() {
        if found.insert(place) {
            waiting.extend(next.get(&place).into_iter().flatten());
        }
    }
    found
}

/// For each function, its arrays that must have the same type as one of the top function's chosen ones.
fn tied_to_ports(module: &Module, is_chosen: impl Fn(&ArrayType) -> bool) -> Vec<FxHashSet<Value>> {
    let links: Vec<_> =
        passings(module).into_iter().flat_map(|[from, to]| [[from, to], [to, from]]).collect();
    let mut arrays = vec![FxHashSet::default(); module.functions.len()];
    for (function, array) in reached(module, &links, is_chosen) {
        arrays[function].insert(array);
    }
    arrays
}

/// Memory outside the chip has no banks to choose, and a partition would split its port.
pub fn drop_port_directives(module: &mut Module) {
    let outside = reached(module, &passings(module), |_| true);
    for (number, function) in module.functions.values_mut().enumerate() {
        walk_blocks_mut(&mut function.body, &mut |block| {
            block.retain(|each| !matches!(each.kind, Kind::Directive { array, .. } if outside.contains(&(number, array))))
        });
    }
}

/// Gives one dimension to the top function's arrays, and to all that they meet in calls.
pub fn flatten_ports(module: &mut Module) {
    let tied = tied_to_ports(module, |array| array.shape.len() > 1);
    for (Function { body, values, .. }, arrays) in module.functions.values_mut().zip(tied) {
        walk_blocks_mut(body, &mut |block| {
            block.retain_mut(|operation| match &mut operation.kind {
                Kind::Directive { kind: DirectiveKind::Partition, array } => !arrays.contains(array),
                Kind::Load { array, indices } | Kind::Store { array, indices, .. }
                    if arrays.contains(array) =>
                {
                    let terms = indices.drain(..).zip(values.array(*array).strides());
                    let sum =
                        terms.fold(Affine::default(), |sum, (index, stride)| sum + index * stride as i64);
                    indices.push(sum);
                    true
                }
                _ => true,
            })
        });
        for array in arrays {
            let old = values.array(array);
            values[array].value_type = ArrayType::new(old.element, [old.count()]).into();
        }
    }
}

/// The words that an element's slot divides into, and their number.
fn words_of(element: Scalar) -> (Scalar, usize) {
    let slot_bits = 8 * element.storage_bytes() as u32;
    let width = CONTROLLER_BUS.min(1 << slot_bits.trailing_zeros());
    (Scalar::unsigned(width), (slot_bits / width) as usize)
}

/// Makes each element that is wider than any AXI bus a last dimension of words, lowest first.
pub fn split_wide_ports(module: &mut Module) {
    let tied = tied_to_ports(module, |array| array.element.width() > WIDEST_BUS);
    for (function, arrays) in module.functions.values_mut().zip(tied).filter(|(_, arrays)| !arrays.is_empty())
    {
        let mut old_types = FxHashMap::default();
        for array in arrays {
            let old = function.values.array(array).clone();
            let (word, count) = words_of(old.element);
            let shape: Vec<_> = old.shape.iter().copied().chain([count]).collect();
            function.values[array].value_type = ArrayType::new(word, shape).into();
            old_types.insert(array, old);
        }
        function.rewrite(|builder, operation| use_words(builder, operation, &old_types));
        // A table's slots are the same bytes in either form.
        walk(&function.body, &mut |operation| {
            if let Kind::Global(name) = &operation.kind {
                module.globals[name].array = function.values.array(operation.result()).clone();
            }
        });
    }
}

fn use_words(builder: &mut Builder, mut operation: Operation, old_types: &FxHashMap<Value, ArrayType>) {
    let copy = |builder: &mut Builder, old: &ArrayType, to_words: bool, [whole, words]: [Value; 2]| {
        builder.for_each_position(&old.shape, |builder, position| {
            if to_words {
                let element = builder.load(whole, position.clone());
                store_words(builder, element, words, &position);
            } else {
                let element = load_words(builder, old.element, words, &position);
                builder.store(element, whole, position);
            }
        })
    };
    match &mut operation.kind {
        Kind::Load { array, indices } if old_types.contains_key(array) => {
            let element = load_words(builder, old_types[array].element, *array, indices);
            builder.replace(operation.result(), element);
        }
        Kind::Store { value, array, indices } if old_types.contains_key(array) => {
            store_words(builder, *value, *array, indices)
        }
        // A stream's item keeps its type, so it goes by way of a copy.
        Kind::Stream { item: Some(item), .. } if old_types.contains_key(item) => {
            let (old, words) = (&old_types[item], *item);
            *item = builder.value(Kind::Allocate { zeroed: false }, old.clone());
            copy(builder, old, false, [*item, words]);
            builder.push(operation);
        }
        Kind::Stream { .. } if operation.results.first().is_some_and(|got| old_types.contains_key(got)) => {
            let (old, words) = (&old_types[&operation.results[0]], operation.results[0]);
            let whole = builder.values.add_named(old.clone(), "item");
            operation.results[0] = whole;
            let declaration = Operation::new(Kind::Allocate { zeroed: false }, &[words], &operation.span);
            builder.push(operation);
            builder.push(declaration);
            copy(builder, old, true, [whole, words]);
        }
        _ => builder.push(operation),
    }
}

fn word_at(indices: &[Affine], number: usize) -> Vec<Affine> {
    indices.iter().cloned().chain([Affine::default() + number as i64]).collect()
}

fn load_words(builder: &mut Builder, element: Scalar, array: Value, indices: &[Affine]) -> Value {
    let ((word, count), raw) = (words_of(element), Scalar::unsigned(element.width()));
    let mut joined = builder.constant(raw, 0);
    for number in 0..count {
        let part = builder.load(array, word_at(indices, number));
        let part = builder.cast(part, raw);
        let part = builder.binary_with(Binary::ShiftLeft, part, number as u32 * word.width());
        joined = builder.binary(Binary::Or, joined, part);
    }
    builder.bitcast(joined, element)
}

fn store_words(builder: &mut Builder, element: Value, array: Value, indices: &[Affine]) {
    let scalar = builder.scalar(element);
    // A signed number's shift fills the top of its slot with its sign.
    let ((word, count), raw) = (words_of(scalar), builder.bitcast(element, scalar.raw()));
    for number in 0..count {
        let part = builder.binary_with(Binary::ShiftRight, raw, number as u32 * word.width());
        let part = builder.cast(part, word);
        builder.store(part, array, word_at(indices, number));
    }
}
