//! Finds windows that slide over arrays in external memory, and keeps them on the chip as `reuse_at` would.
//!
//! ```text
//! for y, x in grid(H - 2, W):            for y, x in grid(H, W):
//!     B[y, x] = A[y, x] + A[y + 2, x]  ->    lines[:, x] = lines[1, x], lines[2, x], A[y, x]
//!                                            if y >= 2: B[y - 2, x] = lines[0, x] + lines[2, x]
//! ```

use std::slice;

use alluvion_ir::analysis::Effects;
use alluvion_ir::storage::{Partition, PartitionKind};
use alluvion_ir::{Builder, DirectiveKind, Kind, Module, Span, Value, contains, walk};

use crate::loops::{Extent, Nest, build, has_loops};
use crate::schedule::reuse_window;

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
    let add_banks = |nest: &mut Nest, buffer: Value, axis: Option<usize>| {
        let place = nest
            .body
            .iter()
            .position(|operation| operation.results.contains(&buffer))
            .map_or(0, |place| place + 1);
        let span = nest.body[0].span.clone();
        let directive = build(&mut nest.values, &span, |builder| spread(builder, buffer, axis));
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
        add_banks(nest, window, None);
        return Some((place, format!("a shift register of {}", extents[axis].size)));
    };
    add_banks(nest, lines, Some(extents[..axis].iter().filter(|extent| extent.size > 1).count()));
    if let Some((window, ..)) =
        slide(nest, lines, &format!("{name}_window"), &|_, extents| size(extents) <= MAX_WINDOW)
    {
        add_banks(nest, window, None);
    }
    Some((place, format!("{} line buffers", extents[axis].size)))
}

/// Makes one axis of an array registers or banks, or all of them with `None`.
pub fn spread(builder: &mut Builder, array: Value, axis: Option<usize>) {
    let dimension = axis.map_or(0, |axis| axis as i64 + 1);
    let partition = Partition { kind: PartitionKind::Complete, dimension, factor: 0 };
    let attributes = partition.attributes(&builder.values.array(array).shape);
    builder.effect(Kind::Directive { kind: DirectiveKind::Partition, array }).attributes = attributes;
}
