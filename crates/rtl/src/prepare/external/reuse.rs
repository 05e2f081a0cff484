//! Changes a kernel's loops so that they go to memory less often, or for more at a time.

use std::{mem, slice};

use alluvion_ir::analysis::{Context, Effects, Guards, Ranges, accesses, defined_values, jumps_out};
use alluvion_ir::storage::{Partition, Split};
use alluvion_ir::{
    Affine, Binary, Block, Builder, DirectiveKind, Function, Key, Kind, Loop, Module, Operation, Predicate,
    Span, Unroll, Value, contains, walk, walk_mut,
};
use alluvion_transform::loops::{Extent, Nest, Promotion, Solver, element_of, has_loops};
use alluvion_transform::schedule::reuse_window;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::code::Code;
use super::network::Externals;
use crate::prepared::is_fence;

/// The most lines of a line buffer, and the most elements of a window of registers.
const MAX_LINES: i64 = 16;
const MAX_WINDOW: i64 = 256;

pub struct Window {
    pub array: Value,
    /// Such as `5 line buffers`.
    pub holder: String,
    /// Of the loop that moves it.
    pub span: Span,
}

/// Gives each array over which a window slides line buffers or a shift register, so that each element is read once.
pub fn add_windows(module: &mut Module, name: &str, arrays: &[Value], most_bytes: i64) -> Vec<Window> {
    let (mut found, mut position) = (Vec::new(), 0);
    while let Some(statement) = module.functions[name].body.get(position) {
        let values = &module.functions[name].values;
        if !has_loops(slice::from_ref(statement))
            || contains(slice::from_ref(statement), |inner| matches!(inner.kind, Kind::Call { .. }))
        {
            position += 1;
            continue;
        }
        let (mut nest, before) = (Nest::new(slice::from_ref(statement), values), found.len());
        let usage = Effects::default().usage(slice::from_ref(statement), values);
        for array in arrays.iter().filter(|array| usage.get(array).is_some_and(|usage| !usage.written)) {
            let local = nest.local(*array).expect("it is used");
            found.extend(slide_over(module, &mut nest, local, most_bytes).map(|(span, holder)| Window {
                array: *array,
                holder,
                span,
            }));
        }
        let function = &mut module.functions[name];
        let statements = if found.len() > before {
            nest.into_block(&mut function.values)
        } else {
            vec![function.body[position].clone()]
        };
        let count = statements.len();
        function.body.splice(position..=position, statements);
        position += count;
    }
    found
}

/// The counters of a nest's loops, outer ones first.
fn counters(nest: &Nest) -> Vec<Value> {
    let mut counters = Vec::new();
    walk(&nest.body, &mut |operation| counters.extend(operation.as_loop().map(|counted| counted.counter)));
    counters
}

fn slide_over(module: &Module, nest: &mut Nest, array: Value, most_bytes: i64) -> Option<(Span, String)> {
    let (name, slot) = (nest.values.name(array).to_owned(), nest.values.scalar(array).storage_bytes() as i64);
    let size =
        |extents: &[Extent]| extents.iter().fold(1i64, |size, extent| size.saturating_mul(extent.size));
    let slide = |nest: &mut Nest, array: Value, name: &str, accepts: &dyn Fn(usize, &[Extent]) -> bool| {
        counters(nest).into_iter().find_map(|counter| {
            let (counted, place) = (nest.counted(counter), nest.statement(counter).span.first_line());
            let trips = counted.trip_count().map_or(i64::MAX, |trips| trips as i64);
            // A loop that is shorter than the window is the one that goes over it.
            let overlaps = |axis: usize, stride: i64, extents: &[Extent]| {
                stride > 0 && (stride + 1..trips).contains(&extents[axis].size) && accepts(axis, extents)
            };
            let (buffer, axis, extents) = reuse_window(module, nest, counter, array, name, overlaps)?;
            Some((buffer, axis, extents, place))
        })
    };
    let spread = |nest: &mut Nest, buffer: Value, axis: Option<usize>| {
        let place = nest
            .body
            .iter()
            .position(|operation| operation.results.contains(&buffer))
            .map_or(0, |place| place + 1);
        let span = nest.body[0].span.clone();
        let directive =
            alluvion_transform::loops::build(&mut nest.values, &span, |builder| builder.spread(buffer, axis));
        nest.body.splice(place..place, directive);
    };
    // Constant offsets along a row need no window: they are one group.
    let is_window =
        |axis: usize, extents: &[Extent]| size(extents) <= MAX_WINDOW && extents[axis].driver.is_some();
    let is_lines = |axis: usize, extents: &[Extent]| {
        extents[axis].size <= MAX_LINES
            && size(&extents[axis + 1..]) > MAX_LINES
            && size(extents).saturating_mul(slot) <= most_bytes
    };
    let Some((lines, axis, extents, place)) = slide(nest, array, &format!("{name}_lines"), &is_lines) else {
        let (window, axis, extents, place) = slide(nest, array, &format!("{name}_window"), &is_window)?;
        spread(nest, window, None);
        return Some((place, format!("a shift register of {}", extents[axis].size)));
    };
    spread(nest, lines, Some(extents[..axis].iter().filter(|extent| extent.size > 1).count()));
    if let Some((window, ..)) =
        slide(nest, lines, &format!("{name}_window"), &|_, extents| size(extents) <= MAX_WINDOW)
    {
        spread(nest, window, None);
    }
    Some((place, format!("{} line buffers", extents[axis].size)))
}

/// Unrolls each loop that only copies between memory and banks, so that a trip moves as much as both allow.
pub fn widen_transfers(function: &mut Function, externals: &Externals, word_bytes: usize) {
    let (values, mut banks) = (&function.values, FxHashMap::<(Value, usize), usize>::default());
    walk(&function.body, &mut |operation| {
        let Kind::Directive { kind: DirectiveKind::Partition, array } = operation.kind else { return };
        let Some(partition) = Partition::of(&operation.attributes) else { return };
        for (axis, extent) in
            values.array(array).shape.iter().enumerate().filter(|(axis, _)| partition.covers(*axis))
        {
            match partition.split(*extent) {
                Split::Cyclic(count) => banks.insert((array, axis), count),
                Split::Block(1) => banks.insert((array, axis), *extent),
                _ => None,
            };
        }
    });
    let width = |counted: &Loop| {
        let (mut width, mut counts) = (0, [0; 2]);
        walk(&counted.body, &mut |inner| {
            let Some((array, indices)) = element_of(inner) else {
                let is_work = !inner.is_pure() && !matches!(inner.kind, Kind::If { .. })
                    || matches!(inner.kind, Kind::Binary(..) | Kind::Math(..) | Kind::FusedMultiplyAdd(..))
                        && values.scalar(inner.result()).width() > 1;
                return width = if is_work { 1 } else { width };
            };
            counts[usize::from(externals.contains_key(&array))] += 1;
            for (axis, index) in indices.iter().enumerate().filter(|(_, index)| index.uses(counted.counter)) {
                let lanes = match index.coefficient(counted.counter) {
                    Some(1) if !externals.contains_key(&array) => {
                        banks.get(&(array, axis)).copied().unwrap_or(1)
                    }
                    Some(1) if axis + 1 == indices.len() => {
                        (word_bytes / values.scalar(array).storage_bytes()).max(1)
                    }
                    _ => 1,
                };
                width = num_integer::gcd(width, lanes);
            }
        });
        if counts == [1, 1] && counted.step == 1 { width } else { 1 }
    };
    let mut widths = FxHashMap::default();
    walk(&function.body, &mut |operation| {
        widths.extend(
            operation
                .as_loop()
                .filter(|counted| !has_loops(&counted.body))
                .map(|counted| (counted.counter, width(counted))),
        )
    });
    walk_mut(&mut function.body, &mut |operation| {
        let width =
            operation.as_loop().and_then(|counted| widths.get(&counted.counter)).copied().unwrap_or(1);
        if width > 1 && !operation.attributes.has(Key::UNROLL) {
            operation.attributes.set(Key::UNROLL, Unroll::By(width as i64));
        }
    });
}

/// Keeps in a variable each element that every trip of a loop updates, from the innermost loop outwards.
pub fn promote_updates(function: &mut Function, externals: &Externals) {
    let (guards, ranges) = (Guards::new(function), Ranges::new(function));
    let mut promoter = Promoter { externals, guards, ranges, context: Context::default() };
    function.rebuild(|builder, body| promoter.block(builder, body));
}

struct Promoter<'pass> {
    externals: &'pass Externals,
    guards: Guards,
    ranges: Ranges,
    context: Context,
}

impl Promoter<'_> {
    fn block(&mut self, builder: &mut Builder, block: Block) {
        for mut operation in block {
            self.context.define(&operation, &builder.values);
            for which in 0..operation.blocks().count() {
                let mark = self.context.enter(&operation, which, &self.guards);
                let inner = operation.blocks_mut().nth(which).expect("it was counted");
                *inner = builder.nested(|builder| self.block(builder, mem::take(inner)));
                self.context.leave(mark);
            }
            let (mut before, mut after) = (Block::new(), Block::new());
            for promotion in self.promotions(builder, &operation) {
                let variable =
                    promotion.apply(builder, &self.guards, &mut operation, [&mut before, &mut after]);
                builder.values[variable].name = builder.values[promotion.array].name.clone();
            }
            // A loop with no trips must not touch the element, which may not exist.
            let uncertain =
                operation.as_loop().filter(|counted| !after.is_empty() && counted.trip_count().is_none());
            if let Some(counted) = uncertain {
                builder
                    .block
                    .extend(before.extract_if(.., |each| matches!(each.kind, Kind::Allocate { .. })));
                let [first, end] = [(Binary::Maximum, &counted.lower), (Binary::Minimum, &counted.upper)]
                    .map(|(operator, bounds)| builder.extreme(operator, bounds));
                let condition = builder.compare(Predicate::Less, first, end);
                for part in [&mut before, &mut after] {
                    let then = mem::take(part);
                    part.push(Operation::new(
                        Kind::If { condition, then, otherwise: Vec::new() },
                        &[],
                        &operation.span,
                    ));
                }
            }
            builder.block.extend(before.into_iter().chain([operation]).chain(after));
        }
    }

    fn promotions(&self, builder: &Builder, operation: &Operation) -> Vec<Promotion> {
        let statement = slice::from_ref(operation);
        let Some(counted) = operation.as_loop().filter(|counted| counted.trip_count() != Some(0)) else {
            return Vec::new();
        };
        let always = counted.body.iter().take_while(|each| !jumps_out(slice::from_ref(each)));
        let stores = always.filter(|each| matches!(each.kind, Kind::Store { .. })).filter_map(element_of);
        let expanded =
            |indices: &[Affine]| Vec::from_iter(indices.iter().map(|index| self.guards.expand(index)));
        let mut elements: IndexSet<_> = stores
            .filter(|(array, _)| self.externals.contains_key(array))
            .map(|(array, indices)| (array, expanded(indices)))
            .filter(|(_, indices)| !indices.iter().any(|index| index.uses(counted.counter)))
            .collect();
        if elements.is_empty()
            || contains(statement, |inner| is_fence(inner) || matches!(inner.kind, Kind::Call { .. }))
        {
            return Vec::new();
        }
        let inner = defined_values(statement);
        elements.retain(|(_, indices)| {
            !indices.iter().any(|index| index.uses_any(|value| inner.contains(&value)))
        });
        let all = accesses(statement, &self.context, &builder.values, &Effects::default(), &self.guards);
        let promotions = elements.into_iter().map(|(array, indices)| Promotion::new(array, indices, &all));
        promotions
            .filter(|promotion| promotion.is_legal(&all, &self.context, Solver::new(&self.ranges)))
            .collect()
    }
}
