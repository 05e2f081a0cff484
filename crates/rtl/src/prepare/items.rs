//! Keeps a stream's large items in a memory. The writer fills a buffer there and the reader uses it in place, so
//! only a token passes through the queue.
//!
//! ```text
//! def writer(s):                   def writer(s, s_items):
//!     X: int32[256]        ->          X: int32[256]    # lies in `s_items`
//!     ...                              ...
//!     s.put(X)                         s.put(X)         # a fence
//! ```
//!
//! The IR still copies each item, and never touches the new parameter. An array that outlives its buffer is
//! copied to or from one that does not.

use std::{mem, slice};

use alluvion_dataflow::depth_of;
use alluvion_ir::analysis::{free_values, use_counts};
use alluvion_ir::storage::{Memory, Partition, items_in_memory};
use alluvion_ir::{
    Affine, ArrayType, Block, Builder, DirectiveKind, Function, Key, Kind, Module, Operation, StreamAction,
    Type, Value, Values, contains, walk, walk_blocks_mut, walk_mut,
};
use alluvion_transform::links::{Links, Member, Through};
use alluvion_transform::loops::{
    build, declaration, declare_temporaries_inside, element_of, perfect_nest, substitute_all,
    unrolled_counters,
};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::limits::MAX_ITEM_BITS;

/// A smaller item is registers.
const LEAST_ELEMENTS: usize = 64;
const LEAST_BITS: usize = 2048;
/// So is one that a kernel can go through in this many cycles.
const FEW_CYCLES: usize = 8;

/// What is known of streams that share code, and so must be built alike.
#[derive(Default)]
struct Family {
    item: Option<ArrayType>,
    is_large: bool,
    /// It is polled, leads to the host, or has both ends in one kernel.
    needs_registers: bool,
    /// An item has a `Memory`, or was an array with addresses until `dataflow` made it an item.
    was_memory: bool,
    /// It is called in a loop that the user pipelined, which a fence would break.
    is_pipelined: bool,
    /// The most elements that one trip of a loop uses.
    lanes: usize,
    /// For each axis, the most banks that are asked for.
    banks: FxHashMap<usize, usize>,
}

impl Family {
    fn goes_to_memory(&self) -> bool {
        let Some(item) = self.item.as_ref().filter(|_| self.is_large && !self.needs_registers) else {
            return false;
        };
        let (count, banks) = (item.count(), self.banks.values().product::<usize>());
        let fits_wire = count * item.element.width() as usize <= MAX_ITEM_BITS;
        let is_parallel = self.is_pipelined || self.lanes.max(banks).saturating_mul(FEW_CYCLES) >= count;
        banks < count && (self.was_memory || !fits_wire || !is_parallel)
    }
}

pub fn place_large_items(module: &mut Module) {
    let mut large = Vec::new();
    for function in module.functions.values() {
        let declarations = function.body.iter().filter(|each| is_large(each, &function.values));
        large.extend(declarations.map(|declaration| (function.name.clone(), declaration.result())));
    }
    if large.is_empty() {
        return;
    }
    let (links, mut families) =
        (Links::new(module, Through::Arguments), FxHashMap::<Member, Family>::default());
    for (function, stream) in large {
        families.entry(links.representative(&function, stream)).or_default().is_large = true;
    }
    for function in module.functions.values() {
        note_ends(function, &links, &mut families);
    }
    for function in module.functions.values_mut() {
        let is_candidate = |family: &Family| family.is_large && !family.needs_registers;
        let candidates = streams_where(function, &links, &families, is_candidate);
        drop_copies_of_items(function, &candidates);
        note_accesses(function, &links, &mut families);
    }
    for function in module.functions.values_mut() {
        let streams = streams_where(function, &links, &families, Family::goes_to_memory);
        for declaration in &mut function.body {
            if !declaration.results.iter().any(|stream| streams.contains(stream)) {
                declaration.attributes.remove(Key::BUFFERS);
            }
        }
        if !streams.is_empty() {
            pass_memories(function, &streams);
            keep_items_in_place(function, &streams);
            // Reports speak of the user's array.
            for (item, memory) in items_in_memory(function) {
                if let Some(name) = function.values[item].name.clone() {
                    function.values[memory].name = Some(name);
                }
            }
        }
    }
}

fn item_type(stream: Value, values: &Values) -> Option<&ArrayType> {
    let Type::Stream(stream) = &values[stream].value_type else { return None };
    if let Type::Array(item) = &*stream.item { Some(item) } else { None }
}

fn is_large(operation: &Operation, values: &Values) -> bool {
    let item = matches!(operation.kind, Kind::StreamConstruct).then(|| item_type(operation.result(), values));
    item.flatten().is_some_and(|item| {
        let bits = item.count() * item.element.width() as usize;
        operation.attributes.has(Key::BUFFERS) || item.count() >= LEAST_ELEMENTS && bits >= LEAST_BITS
    })
}

fn streams_where(
    function: &Function,
    links: &Links,
    families: &FxHashMap<Member, Family>,
    is_wanted: impl Fn(&Family) -> bool,
) -> FxHashSet<Value> {
    let declared = function.body.iter().flat_map(|operation| &operation.results);
    let streams =
        function.parameters.iter().chain(declared).filter(|value| function.values.is_stream(**value));
    let family = |stream: Value| families.get(&links.representative(&function.name, stream));
    streams.copied().filter(|stream| family(*stream).is_some_and(&is_wanted)).collect()
}

/// The stream and the array of a call that moves one.
fn item_of(operation: &Operation, values: &Values) -> Option<(Value, Value)> {
    let Kind::Stream { stream, item, .. } = operation.kind else { return None };
    Some((stream, item.or(operation.results.first().copied()).filter(|item| values.is_array(*item))?))
}

fn note_ends(function: &Function, links: &Links, families: &mut FxHashMap<Member, Family>) {
    let mut actions = FxHashMap::default();
    let mut note = |stream: Value, needs_registers: bool, was_memory: bool| {
        if let Some(family) = families.get_mut(&links.representative(&function.name, stream)) {
            family.item = item_type(stream, &function.values).cloned();
            family.needs_registers |= needs_registers;
            family.was_memory |= was_memory;
        }
    };
    walk(&function.body, &mut |operation| match &operation.kind {
        Kind::StreamConstruct => {
            let attributes = &operation.attributes;
            note(operation.result(), attributes.has(Key::HOST_PIPE), attributes.has(Key::BUFFERS))
        }
        Kind::Stream { stream, action, .. } => {
            note(*stream, action.is_poll() || *actions.entry(*stream).or_insert(*action) != *action, false)
        }
        Kind::Call { arguments, .. } => {
            let mut seen = FxHashSet::default();
            for stream in arguments.iter().filter(|argument| function.values.is_stream(**argument)) {
                note(*stream, !seen.insert(*stream), false);
            }
        }
        _ => {}
    });
}

fn note_accesses(function: &Function, links: &Links, families: &mut FxHashMap<Member, Family>) {
    let (values, unrolled) = (&function.values, unrolled_counters(&function.body));
    let mut banks = FxHashMap::<Value, Vec<(usize, usize)>>::default();
    let (mut with_memory, mut copies) = (FxHashSet::default(), Vec::new());
    let mut elements = FxHashMap::<Value, FxHashSet<&Vec<Affine>>>::default();
    let mut in_pipelines = FxHashSet::default();
    walk(&function.body, &mut |operation| {
        if operation.attributes.has(Key::PIPELINE) {
            in_pipelines.extend(free_values(slice::from_ref(operation)));
        }
        copies.extend(copied(operation, values));
        if let Some((array, indices)) = element_of(operation) {
            elements.entry(array).or_default().insert(indices);
        } else if let Kind::Directive { kind, array } = operation.kind {
            let shape = &values.array(array).shape;
            if let Some(partition) = Partition::of(&operation.attributes) {
                let axes = (0..shape.len()).filter(|axis| partition.covers(*axis));
                let own = axes.map(|axis| (axis, partition.split(shape[axis]).banks(shape[axis])));
                banks.entry(array).or_default().extend(own);
            } else if kind == DirectiveKind::Memory && Memory::of(&operation.attributes) != Memory::default()
            {
                with_memory.insert(array);
            }
        }
    });
    let lanes = |array: &Value| {
        let copies = |indices: &&Vec<Affine>| {
            let used =
                unrolled.iter().filter(|(counter, _)| indices.iter().any(|index| index.uses(**counter)));
            used.map(|(_, copies)| *copies as usize).fold(1, usize::saturating_mul)
        };
        let asked =
            banks.get(array).into_iter().flatten().map(|(_, banks)| *banks).fold(1, usize::saturating_mul);
        elements.get(array).into_iter().flatten().map(copies).fold(0, usize::saturating_add).max(asked)
    };
    walk(&function.body, &mut |operation| {
        let Some((stream, item)) = item_of(operation, values) else { return };
        let Some(family) = families.get_mut(&links.representative(&function.name, stream)) else { return };
        // A copy is as wide as its other side allows.
        let partners = copies.iter().filter(|pair| pair.contains(&item)).flatten();
        family.lanes = partners.chain([&item]).map(lanes).fold(family.lanes, usize::max);
        family.is_pipelined |= in_pipelines.contains(&stream);
        family.was_memory |= with_memory.contains(&item);
        for &(axis, count) in banks.get(&item).into_iter().flatten() {
            let most = family.banks.entry(axis).or_default();
            *most = count.max(*most);
        }
    });
}

/// The source and the target of a nest that copies a whole array.
fn copied(nest: &Operation, values: &Values) -> Option<[Value; 2]> {
    let loops = perfect_nest(nest)?;
    let [load, store] = &loops[loops.len() - 1].body[..] else { return None };
    let (Kind::Load { array: source, indices: from }, Kind::Store { value, array: target, indices: to }) =
        (&load.kind, &store.kind)
    else {
        return None;
    };
    let sweeps =
        loops.iter().map(|counted| (counted.counter.into(), counted.constant_bounds(), counted.step));
    let axes = from.iter().zip(&values.array(*source).shape);
    let is_whole = sweeps.eq(axes.map(|(index, extent)| (index.clone(), Some((0, *extent as i64)), 1)));
    (is_whole && *value == load.result() && from == to && values.array(*source) == values.array(*target))
        .then_some([*source, *target])
}

/// `X: T[N] = s.get()` copies the item. This makes `X` the item itself, if nothing else writes it.
fn drop_copies_of_items(function: &mut Function, streams: &FxHashSet<Value>) {
    let (values, uses) = (&mut function.values, use_counts(&function.body));
    walk_blocks_mut(&mut function.body, &mut |block| {
        for position in (0..block.len()).rev() {
            let [get, allocation, rest @ ..] = &block[position..] else { continue };
            let Some((stream, item)) = item_of(get, values).filter(|_| !get.results.is_empty()) else {
                continue;
            };
            let Some(skipped) = rest.iter().position(|each| !matches!(each.kind, Kind::Directive { .. }))
            else {
                continue;
            };
            let Some([source, target]) = copied(&rest[skipped], values) else { continue };
            if streams.contains(&stream)
                && (source, uses.get(&item)) == (item, Some(&1))
                && matches!(allocation.kind, Kind::Allocate { .. })
                && allocation.result() == target
                && is_only_loaded(&rest[skipped + 1..], target)
            {
                block.remove(position + 2 + skipped);
                block.remove(position + 1);
                block[position].results[0] = target;
            }
        }
    });
}

fn is_only_loaded(block: &[Operation], array: Value) -> bool {
    !contains(block, |operation| {
        !matches!(operation.kind, Kind::Load { .. } | Kind::Directive { .. })
            && operation.operands().contains(&array)
    })
}

/// Declares a memory beside each stream, and passes it wherever the stream goes.
fn pass_memories(function: &mut Function, streams: &FxHashSet<Value>) {
    let mut memories = FxHashMap::default();
    let mut memory_of = |stream: Value, values: &mut Values| {
        *memories.entry(stream).or_insert_with(|| {
            let item = item_type(stream, values).expect("its items are arrays").clone();
            values.add_named(item, &format!("{}_items", values.name(stream)))
        })
    };
    let mut with_memories = |list: &mut Vec<Value>, values: &mut Values| {
        for value in mem::take(list) {
            list.push(value);
            list.extend(streams.contains(&value).then(|| memory_of(value, values)));
        }
    };
    with_memories(&mut function.parameters, &mut function.values);
    function.rewrite(|builder, mut operation| match &mut operation.kind {
        Kind::StreamConstruct if streams.contains(&operation.results[0]) => {
            let mut pair = vec![operation.result()];
            with_memories(&mut pair, &mut builder.values);
            if !operation.attributes.has(Key::BUFFERS) {
                // Each end holds one beside those in the queue.
                operation.attributes.set(Key::BUFFERS, depth_of(&operation, &builder.values) as i64 + 2);
            }
            builder.push(declaration(pair[1], &operation.span));
            builder.push(operation);
        }
        Kind::Call { arguments, .. } => {
            with_memories(arguments, &mut builder.values);
            builder.push(operation);
        }
        _ => builder.push(operation),
    });
}

/// Makes every item an array that lives no longer than its end holds its buffer.
fn keep_items_in_place(function: &mut Function, streams: &FxHashSet<Value>) {
    let is_call = |operation: &Operation| matches!(operation.kind, Kind::Stream { stream, .. } if streams.contains(&stream));
    let mut senders = Vec::new();
    walk_mut(&mut function.body, &mut |operation| {
        if is_call(operation) {
            operation.attributes.set(Key::FENCE, ());
        }
        let sends = |inner: &Operation| is_call(inner) && inner.results.is_empty();
        senders.extend(
            operation.as_loop().filter(|counted| counted.body.iter().any(sends)).map(|each| each.counter),
        );
    });
    for counter in senders {
        declare_temporaries_inside(function, counter);
    }
    let values = &mut function.values;
    for action in [StreamAction::Put, StreamAction::Get] {
        let is_own = |each: &Operation| {
            is_call(each) && matches!(each.kind, Kind::Stream { action: own, .. } if own == action)
        };
        walk_blocks_mut(&mut function.body, &mut |block| {
            let items = block.iter().filter(|each| is_own(each)).filter_map(|call| item_of(call, values));
            for item in IndexSet::<Value>::from_iter(items.map(|(_, item)| item)) {
                match action {
                    StreamAction::Put => settle_sent(block, item, values, &is_own),
                    _ => settle_received(block, item, values),
                }
            }
        });
    }
}

fn uses(operation: &Operation, value: Value) -> bool {
    free_values(slice::from_ref(operation)).contains(&value)
}

fn needs_own_memory(block: &[Operation], array: Value) -> bool {
    contains(block, |operation| {
        matches!(operation.kind, Kind::Directive { kind: DirectiveKind::Memory, array: own } if own == array)
            && Memory::of(&operation.attributes).stands_alone()
    })
}

fn settle_sent(block: &mut Block, item: Value, values: &mut Values, is_put: &impl Fn(&Operation) -> bool) {
    let puts = Vec::from_iter((0..block.len()).filter(|at| is_put(&block[*at]) && uses(&block[*at], item)));
    let declared =
        block.iter().position(|each| matches!(each.kind, Kind::Allocate { .. }) && each.result() == item);
    let is_in_place = |declared: &usize| {
        let is_plain = |operation: &Operation| {
            element_of(operation).is_some() || matches!(operation.kind, Kind::Directive { .. })
        };
        let has_buffer = |put: &usize| {
            let stream = block[*put].operands()[0];
            !block[*declared..*put].iter().any(|operation| uses(operation, stream))
        };
        !contains(&block[..puts[0]], |operation| !is_plain(operation) && operation.operands().contains(&item))
            && (puts[0]..block.len()).all(|later| puts.contains(&later) || !uses(&block[later], item))
            && puts.iter().all(has_buffer)
            && !needs_own_memory(block, item)
    };
    let declared = declared.filter(is_in_place);
    // A second stream has buffers of its own, which take the same stores.
    let mut twins = Vec::new();
    for &position in puts[usize::from(declared.is_some())..].iter().rev() {
        let (twin, span) = (values.add_like(values[item].clone()), block[position].span.clone());
        block[position].substitute(&[(item, twin)].into_iter().collect());
        if declared.is_some() {
            twins.push(twin);
        } else {
            let copy = build(values, &span, |builder| copy_to_new(builder, item, twin));
            block.splice(position..position, copy);
        }
    }
    walk_blocks_mut(block, &mut |block| {
        for operation in mem::take(block) {
            let is_repeated = match operation.kind {
                Kind::Allocate { .. } => operation.result() == item,
                Kind::Store { array, .. } | Kind::Directive { array, .. } => array == item,
                _ => false,
            };
            for &twin in twins.iter().filter(|_| is_repeated) {
                let mut repeated = operation.clone();
                repeated.results.fill(twin);
                repeated.substitute(&[(item, twin)].into_iter().collect());
                block.push(repeated);
            }
            block.push(operation);
        }
    });
}

fn settle_received(block: &mut Block, item: Value, values: &mut Values) {
    let position =
        block.iter().position(|each| each.results.contains(&item)).expect("the block has its call");
    let (stream, later) = (block[position].operands()[0], &block[position + 1..]);
    let end = later.iter().rposition(|operation| uses(operation, item)).map_or(0, |last| last + 1);
    if is_only_loaded(later, item)
        && !later[..end].iter().any(|operation| uses(operation, stream))
        && !needs_own_memory(later, item)
    {
        return;
    }
    let (local, span) = (values.add_like(values[item].clone()), block[position].span.clone());
    substitute_all(&mut block[position + 1..], &[(item, local)].into_iter().collect());
    let copy = build(values, &span, |builder| copy_to_new(builder, item, local));
    block.splice(position + 1..position + 1, copy);
}

fn copy_to_new(builder: &mut Builder, source: Value, target: Value) {
    builder.push(declaration(target, &builder.span.clone()));
    builder.copy(source, target);
}
