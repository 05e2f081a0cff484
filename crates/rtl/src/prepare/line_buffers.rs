//! Spares a line buffer its fill. It is declared for the longest line, and clearing that may take longer than a
//! small frame does. Each line starts at the first column, so one number says which columns are still untouched.
//!
//! ```text
//! line: uint8[1920] = 0                 reached = 0
//! for y in range(h):                    for y in range(h):
//!     for x in range(w):        ->          for x in range(w):
//!         above = line[x]                       above = 0 if x == reached else line[x]
//!         line[x] = pixel                       line[x] = pixel
//!                                               if x == reached: reached += 1
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::{Interval, jumps_out};
use alluvion_ir::storage::{BankLayout, Placement, placements};
use alluvion_ir::{Affine, Binary, Builder, Function, Kind, Loop, Operation, Predicate, Scalar, Value, walk};
use alluvion_transform::loops::element_of;
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::banks::is_memory;
use crate::options::Options;
use crate::part::{Delay, Element};
use crate::prepared::is_straight;

/// How many times its typical delay a path between block RAMs may take.
const LONG_ROUTES: f64 = 1.4;

struct LineBuffer {
    /// The counter of the one loop that uses it.
    column: Value,
    /// The results of the loads that are a trip's first use of their element.
    first_loads: Vec<Value>,
    columns: usize,
}

fn for_each_use<'block>(block: &'block [Operation], visit: &mut impl FnMut(Value, &'block Operation)) {
    walk(block, &mut |operation| {
        if !matches!(operation.kind, Kind::Directive { .. }) {
            operation.for_each_input(&mut |operand| visit(*operand, operation), &mut |_| {});
        }
    });
}

/// Whether each trip uses only its own column, and is sure to reach the first use of each element there.
fn as_line_buffer(counted: &Loop, uses: &[&Operation], shape: &[usize]) -> Option<LineBuffer> {
    let column = Affine::from(counted.counter);
    let axis = element_of(uses[0])?.1.iter().position(|index| *index == column)?;
    let certain = counted.body.iter().take_while(|each| !jumps_out(slice::from_ref(each)));
    let certain: FxHashSet<_> = certain.map(std::ptr::from_ref).collect();
    let (mut seen, mut first_loads) = (FxHashSet::default(), Vec::new());
    for &access in uses {
        let (_, indices) = element_of(access)?;
        let is_own = |(position, index): (usize, &Affine)| {
            if position == axis { *index == column } else { index.as_constant().is_some() }
        };
        let is_first = seen.insert(indices);
        if !indices.iter().enumerate().all(is_own)
            || is_first && !certain.contains(&std::ptr::from_ref(access))
        {
            return None;
        }
        first_loads.extend(access.results.iter().filter(|_| is_first));
    }
    Some(LineBuffer { column: counted.counter, first_loads, columns: shape[axis] })
}

fn find_line_buffers(function: &Function) -> FxHashMap<Value, LineBuffer> {
    let (placements, values) = (placements(function), &function.values);
    let (mut all_uses, mut found) = (FxHashMap::<Value, usize>::default(), FxHashMap::default());
    walk(&function.body, &mut |operation| {
        if matches!(operation.kind, Kind::Allocate { zeroed: true })
            && is_memory(&placements, operation.result(), values.array(operation.result()))
        {
            all_uses.insert(operation.result(), 0);
        }
    });
    for_each_use(&function.body, &mut |array, _| {
        all_uses.get_mut(&array).into_iter().for_each(|count| *count += 1)
    });
    walk(&function.body, &mut |operation| {
        // Where the length is a constant, the fill is as short as one line.
        let Some(counted) = operation.as_loop().filter(|counted| counted.trip_count().is_none()) else {
            return;
        };
        if counted.step != 1 || counted.lower != [Affine::default()] || !is_straight(&counted.body) {
            return;
        }
        let mut own_uses = IndexMap::<Value, Vec<_>>::new();
        for_each_use(&counted.body, &mut |array, user| {
            if all_uses.contains_key(&array) {
                own_uses.entry(array).or_default().push(user);
            }
        });
        for (array, uses) in own_uses.into_iter().filter(|(array, uses)| all_uses[array] == uses.len()) {
            let is_inside = counted.body.iter().any(|each| each.results.contains(&array));
            let buffer = as_line_buffer(counted, &uses, &values.array(array).shape).filter(|_| !is_inside);
            found.extend(buffer.map(|buffer| (array, buffer)));
        }
    });
    found
}

/// Whether a read needs a stage of its own. The mask lies between a block RAM's output and its input, but is placed
/// with the logic that uses the line, so both of its routes may be long.
fn needs_register(layout: &BankLayout, Options { part, megahertz, .. }: &Options) -> bool {
    let elements = [Element::Register, Element::MemoryOutput, Element::LookupTable, Element::MemoryInput];
    let typical: Delay = elements.map(|element| part.delays.of(element)).iter().sum();
    part.chip.is_some()
        && layout.bank_size() >= part.block_ram.min_words
        && f64::from(typical) * LONG_ROUTES > 1e6 / megahertz
}

pub fn clear_line_buffers_in_passing(function: &mut Function, options: &Options) {
    let buffers = find_line_buffers(function);
    if buffers.is_empty() {
        return;
    }
    let mut known = placements(function);
    // For each array, the variable with the first column that no trip has reached.
    let mut marks = IndexMap::<Value, Value>::new();
    function.rewrite(|builder, mut operation| {
        match &mut operation.kind {
            Kind::Allocate { zeroed } if let Some(buffer) = buffers.get(&operation.results[0]) => {
                *zeroed = false;
                let name = format!("{}_reached", builder.values.name(operation.results[0]));
                let mark = builder.variable(Interval::new(0, buffer.columns).scalar(), Some(&name));
                marks.insert(operation.results[0], mark);
                let array = operation.result();
                let whole = || Placement::new(BankLayout::whole(&builder.values.array(array).shape));
                let mut placement = known.remove(&array).unwrap_or_else(whole);
                if needs_register(&placement.layout, options) {
                    placement.memory.latency.get_or_insert(2);
                }
                builder.push(operation);
                return builder.push(placement.directive(array));
            }
            Kind::Directive { array, .. } if buffers.contains_key(array) => return,
            Kind::For(counted) => {
                for (array, mark) in &marks {
                    if buffers[array].column == counted.counter {
                        mask_first_loads(builder, counted, *mark, &buffers[array].first_loads);
                    }
                }
            }
            _ => {}
        }
        builder.push(operation)
    });
}

fn mask_first_loads(builder: &mut Builder, counted: &mut Loop, mark: Value, first_loads: &[Value]) {
    counted.body = builder.nested(|builder| {
        let reached = builder.load(mark, Vec::new());
        let index = builder.cast(reached, Scalar::Index);
        let is_new = builder.compare(Predicate::Equal, counted.counter, index);
        let next = builder.binary_with(Binary::Add, reached, 1);
        builder.if_then(is_new, |builder| builder.store(next, mark, Vec::new()));
        for operation in mem::take(&mut counted.body) {
            match &operation.kind {
                Kind::Load { array, indices } if first_loads.contains(&operation.result()) => {
                    builder.span = operation.span.clone();
                    let (stale, zero) =
                        (builder.load(*array, indices.clone()), builder.constant(builder.scalar(*array), 0));
                    builder.push(Operation::new(
                        Kind::Select(is_new, zero, stale),
                        &operation.results,
                        &operation.span,
                    ));
                    // A later store of the element takes this one's place.
                    builder.store(operation.result(), *array, indices.clone());
                }
                _ => builder.push(operation),
            }
        }
    });
}
