//! Chooses each array's banks. All the functions that see an array agree on them.
//!
//! ```text
//! A: int32[8], partitioned cyclically by 2        ->    banks A[0::2] and A[1::2]
//! B: int32[8], kernels use B[0:4] and B[4:8]      ->    banks B[0:4] and B[4:8]
//! ```

use alluvion_dataflow::{is_region, launches};
use alluvion_ir::analysis::Ranges;
use alluvion_ir::storage::{BankLayout, Partition, Placement, Placements, Split, items_in_memory};
use alluvion_ir::{ArrayType, DirectiveKind, Function, Key, Kind, Module, Operation, Value, contains, walk};
use alluvion_transform::links::{Links, Member, Through};
use indexmap::IndexMap;
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use super::limits::MAX_BANKS;
use crate::prepared::{common_stride, is_fence};

/// Whether an array has addresses, and is not made of registers.
pub fn is_memory(placements: &Placements, array: Value, array_type: &ArrayType) -> bool {
    match placements.get(&array) {
        Some(placement) => !placement.layout.is_registers(),
        None => array_type.is_dynamic() || array_type.count() > 1,
    }
}

/// The positions along one axis that a function may use.
#[derive(Clone, Copy)]
pub struct UsedRange {
    pub low: usize,
    pub high: usize,
    /// Every subscript is `phase` plus a multiple of `stride`.
    stride: i64,
    phase: i64,
    /// Whether the function may write the array.
    pub writes: bool,
}

impl UsedRange {
    /// Whether the two can never be in one bank.
    pub fn is_apart_from(&self, other: &Self, split: Split) -> bool {
        match split {
            Split::Whole => false,
            Split::Block(size) => self.high / size < other.low / size || other.high / size < self.low / size,
            Split::Cyclic(banks) => {
                self.phase.wrapping_sub(other.phase)
                    % shared_stride([self.stride, other.stride, banks as i64])
                    != 0
            }
        }
    }
}

/// For each array parameter that a function uses, the positions that it uses along each axis.
pub fn used_ranges(function: &Function) -> FxHashMap<Value, Vec<UsedRange>> {
    let (ranges, mut used) = (Ranges::new(function), FxHashMap::<Value, Vec<UsedRange>>::default());
    walk(&function.body, &mut |operation| {
        let indices = match &operation.kind {
            Kind::Directive { .. } => return,
            Kind::Load { indices, .. } | Kind::Store { indices, .. } => Some(indices),
            _ => None,
        };
        let writes = !matches!(operation.kind, Kind::Load { .. } | Kind::Length(_));
        for array in operation.operands().into_iter().filter(|operand| function.values.is_array(*operand)) {
            let along = |(axis, extent): (usize, &usize)| {
                let Some(index) = indices.map(|indices| &indices[axis]) else {
                    return UsedRange { low: 0, high: extent - 1, stride: 1, phase: 0, writes };
                };
                let range = ranges.of_affine(index);
                let [low, high] = [range.low, range.high]
                    .map(|end| end.clamp(0.into(), (extent - 1).into()).to_usize().unwrap_or(0));
                UsedRange { low, high, stride: common_stride(index, 0), phase: index.constant, writes }
            };
            let found: Vec<_> = function.values.array(array).shape.iter().enumerate().map(along).collect();
            for (known, new) in used.entry(array).or_insert(found.clone()).iter_mut().zip(found) {
                let stride = shared_stride([known.stride, new.stride, known.phase.wrapping_sub(new.phase)]);
                let (low, high) = (known.low.min(new.low), known.high.max(new.high));
                *known = UsedRange { low, high, stride, writes: known.writes || writes, ..new };
            }
        }
    });
    used
}

fn shared_stride(numbers: impl IntoIterator<Item = i64>) -> i64 {
    numbers.into_iter().fold(0, num_integer::gcd)
}

/// Banks along one axis that keep kernels apart, if any do.
fn separating(used: &[UsedRange], extent: usize) -> Split {
    let longest = used.iter().map(|range| range.high - range.low + 1).max().unwrap_or(1);
    let starts = shared_stride(used.iter().map(|range| range.low as i64)) as usize;
    let separates = |size: &usize| {
        *size > 0
            && used.iter().all(|range| range.low / size == range.high / size)
            && used.iter().any(|range| range.low / size != used[0].low / size)
    };
    let stride = shared_stride(used.iter().map(|range| range.stride));
    let interleaves = (2..extent as i64).contains(&stride)
        && used.iter().any(|range| (range.phase - used[0].phase) % stride != 0);
    let cyclic = if interleaves { Split::Cyclic(stride as usize) } else { Split::Whole };
    // Sparse use would make a great many banks that nobody touches.
    let mut sizes = [starts, longest].into_iter().filter(|size| extent / size.max(&1) <= 4 * used.len());
    sizes.find(separates).map_or(cyclic, Split::Block)
}

/// By the function's name and the array, for those that are not simply one bank.
pub type ModulePlacements = FxHashMap<String, Placements>;

/// Why an axis should be split. The first reason wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    /// A stream's items are registers, unless they lie in its memory.
    Item,
    Partition,
    /// It gives the kernels of a region ports of their own.
    Kernels,
}

/// An array of open size is always one bank.
pub fn choose_layouts(module: &Module) -> ModulePlacements {
    // The function and array, the axis, the split, and the reason.
    let mut wishes = Vec::<(&str, Value, usize, Split, Reason)>::new();
    for function in module.functions.values() {
        let (name, shape) =
            (function.name.as_str(), |array: Value| function.values[array].value_type.shape());
        walk(&function.body, &mut |operation| match &operation.kind {
            Kind::Stream { item, .. } if !is_fence(operation) => {
                for &array in
                    item.iter().chain(&operation.results).filter(|item| function.values.is_array(**item))
                {
                    wishes.extend(
                        (0..shape(array).len())
                            .map(|axis| (name, array, axis, Split::Block(1), Reason::Item)),
                    );
                }
            }
            Kind::Directive { kind: DirectiveKind::Partition, array } => {
                let Some(partition) = Partition::of(&operation.attributes) else { return };
                for (axis, &extent) in
                    shape(*array).iter().enumerate().filter(|(axis, _)| partition.covers(*axis))
                {
                    wishes.push((name, *array, axis, partition.split(extent), Reason::Partition));
                }
            }
            _ => {}
        });
        for (array, users) in kernel_ranges(module, function) {
            for (axis, extent) in shape(array).iter().enumerate() {
                let along: Vec<_> = users.iter().map(|used| used[axis]).collect();
                wishes.push((name, array, axis, separating(&along, *extent), Reason::Kernels));
            }
        }
    }
    wishes.sort_by_key(|wish| wish.4);
    let links = Links::new(module, Through::Arguments);
    // By the representative of each class of arrays, with one of those arrays.
    let mut chosen = FxHashMap::<Member, (BankLayout, &str, Value)>::default();
    for (function, array, axis, split, reason) in wishes.into_iter().filter(|wish| wish.3 != Split::Whole) {
        let shape = module.functions[function].values[array].value_type.shape();
        let (layout, ..) = chosen
            .entry(links.representative(function, array))
            .or_insert_with(|| (BankLayout::whole(shape), function, array));
        if layout.splits[axis] == Split::Whole {
            layout.splits[axis] = split;
            if reason == Reason::Kernels && layout.banks() > MAX_BANKS {
                layout.splits[axis] = Split::Whole;
            }
        }
    }
    let mut layouts = ModulePlacements::default();
    for (layout, function, array) in chosen.into_values().filter(|(layout, ..)| !layout.is_dynamic()) {
        for member in links.class(function, &[array]) {
            if let Member::Value(function, array) = member {
                layouts.entry(function).or_default().insert(array, Placement::new(layout.clone()));
            }
        }
    }
    // Such an item must keep the layout of its memory, so no later pass may divide it.
    for function in module.functions.values() {
        for (item, _) in items_in_memory(function) {
            let whole = Placement::new(BankLayout::whole(&function.values.array(item).shape));
            layouts.entry(function.name.clone()).or_default().entry(item).or_insert(whole);
        }
    }
    for region in module.functions.values().filter(|function| is_region(function)) {
        mark_contention(module, region, &links, &mut layouts);
    }
    layouts
}

/// Marks the arrays of which one kernel writes a bank while another, which may load on a guess, reads it.
fn mark_contention(module: &Module, region: &Function, links: &Links, layouts: &mut ModulePlacements) {
    let decides =
        |each: &Operation| matches!(each.kind, Kind::If { .. } | Kind::While { .. } | Kind::Call { .. });
    // By the array: each kernel's ranges, and whether it may load on a guess.
    let mut users = IndexMap::<Value, Vec<_>>::new();
    // A port's clients only stand for external memory.
    for (_, callee, arguments) in
        launches(region).filter(|(call, ..)| !call.attributes.has(Key::MEMORY_CLIENT))
    {
        let callee = &module.functions[callee];
        let (mut used, may_guess) = (used_ranges(callee), contains(&callee.body, decides));
        for (argument, parameter) in arguments.iter().zip(&callee.parameters) {
            let loads = |each: &Operation| match &each.kind {
                Kind::Load { array, .. } => array == parameter,
                Kind::Call { arguments, .. } => arguments.contains(parameter),
                _ => false,
            };
            if let Some(ranges) = used.remove(parameter) {
                users
                    .entry(*argument)
                    .or_default()
                    .push((ranges, may_guess && contains(&callee.body, loads)));
            }
        }
    }
    for (array, users) in users {
        let whole = Placement::new(BankLayout::whole(&region.values.array(array).shape));
        let known = layouts.get(&region.name).and_then(|own| own.get(&array));
        let splits = &known.unwrap_or(&whole).layout.splits;
        let shares_bank = |one: &[UsedRange], other: &[UsedRange]| {
            (0..one.len()).all(|axis| !one[axis].is_apart_from(&other[axis], splits[axis]))
        };
        let mut writers =
            users.iter().enumerate().filter(|(_, (own, _))| own.iter().any(|range| range.writes));
        let readers = Vec::from_iter(users.iter().enumerate().filter(|(_, (_, guesses))| *guesses));
        if !writers.any(|(writer, (written, _))| {
            readers.iter().any(|(reader, (read, _))| *reader != writer && shares_bank(written, read))
        }) {
            continue;
        }
        for member in links.class(&region.name, &[array]) {
            if let Member::Value(function, array) = member {
                let whole =
                    Placement::new(BankLayout::whole(&module.functions[&function].values.array(array).shape));
                layouts.entry(function).or_default().entry(array).or_insert(whole).is_contended = true;
            }
        }
    }
}

/// For each array that a region passes to its kernels, the ranges that each of them uses.
pub fn kernel_ranges(module: &Module, region: &Function) -> IndexMap<Value, Vec<Vec<UsedRange>>> {
    let mut users = IndexMap::<Value, Vec<_>>::new();
    for (_, callee, arguments) in launches(region).filter(|_| is_region(region)) {
        let callee = &module.functions[callee];
        let mut used = used_ranges(callee);
        for (argument, parameter) in arguments.iter().zip(&callee.parameters) {
            if let Some(range) = used.remove(parameter) {
                users.entry(*argument).or_default().push(range);
            }
        }
    }
    users.retain(|array, _| !region.values.array(*array).is_dynamic());
    users
}
