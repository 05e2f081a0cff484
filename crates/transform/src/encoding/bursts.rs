//! Loops that touch each packed word once, in order, which a tool can turn into bursts.
//!
//! ```text
//! for i in range(1024):      =>      for i.word in range(8):
//!     A[i] += 1                          word = A[i.word]
//!                                        for i in range(128): (lane i of word) += 1
//!                                        A[i.word] = word
//! ```

use alluvion_ir::analysis::Ranges;
use alluvion_ir::encoding::LayoutMap;
use alluvion_ir::{
    Affine, Function, Key, Kind, Loop, Scalar, TensorLoop, Value, Values, contains, substitute_counter, walk,
    walk_mut,
};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::loops::{element_mut, element_of, simplify};

type Maps = FxHashMap<Value, LayoutMap>;

/// Whether the loop has no loop inside it, and nothing that could leave it early or wait.
fn is_plain_innermost(counted: &Loop) -> bool {
    !contains(&counted.body, |operation| {
        use Kind::*;
        operation.is_jump()
            || matches!(operation.kind, For(_) | While { .. } | Call { .. } | Assert { .. } | Stream { .. })
    })
}

/// A loop's counter, and an array whose word the loop fills without reading it.
pub type Filled = FxHashSet<(Value, Value)>;

/// How a loop that counts from zero uses one packed array.
struct Sweep {
    lanes: i64,
    /// Whether it goes through the lanes of a word in step with the counter.
    in_step: bool,
    /// Whether it only stores, always, and leaves no element of a word out.
    fills: bool,
}

fn sweeps(counted: &Loop, end: i64, maps: &Maps, values: &Values, ranges: &Ranges) -> IndexMap<Value, Sweep> {
    let mut sweeps = IndexMap::new();
    for statement in &counted.body {
        walk(std::slice::from_ref(statement), &mut |operation| {
            let Some((array, indices)) = element_of(operation) else { return };
            let Some(map) = maps.get(&array).filter(|map| map.lanes > 1) else { return };
            let lanes = map.lanes as i64;
            let bit = Affine::from(counted.counter).modulo(lanes) * i64::from(map.element.width());
            let in_step = simplify(&map.locate(indices).bit, ranges) == simplify(&bit, ranges);
            // The lanes after a short last word are then padding.
            let covers_array =
                values.array(array).shape == [end as usize] && *indices == [counted.counter.into()];
            let fills =
                in_step && matches!(statement.kind, Kind::Store { .. }) && (end % lanes == 0 || covers_array);
            let known = sweeps.entry(array).or_insert(Sweep { lanes, in_step, fills });
            known.in_step |= in_step;
            known.fills &= fills;
        });
    }
    sweeps
}

/// Splits each innermost loop that walks along the lanes of words, so that the inner one stays in a word.
pub fn split_by_words(function: &mut Function, maps: &Maps) -> Filled {
    let (ranges, mut filled) = (Ranges::new(function), Filled::default());
    function.rewrite(|builder, mut operation| {
        let keeps_its_shape = operation.attributes.has(Key::UNROLL);
        let Some(counted) = operation.as_loop_mut().filter(|counted| is_plain_innermost(counted)) else {
            return builder.push(operation);
        };
        let (Some((0, end @ 1..)), 1, false) = (counted.constant_bounds(), counted.step, keeps_its_shape)
        else {
            return builder.push(operation);
        };
        let sweeps = sweeps(counted, end, maps, &builder.values, &ranges);
        let Some(lanes) = sweeps.values().filter(|sweep| sweep.in_step).map(|sweep| sweep.lanes).min() else {
            return builder.push(operation);
        };
        let counter = counted.counter;
        let lane =
            if end > lanes { builder.values.add_like(builder.values[counter].clone()) } else { counter };
        let full = sweeps.iter().filter(|(_, sweep)| sweep.fills && sweep.lanes == lanes);
        filled.extend(full.map(|(array, _)| (lane, *array)));
        if lane == counter {
            return builder.push(operation);
        }
        let (word, name) = (builder.values.add(Scalar::Index), builder.values.name(counter).to_owned());
        builder.values[word].name = (!name.is_empty()).then(|| format!("{name}.word"));
        substitute_counter(
            &mut counted.body,
            &mut builder.values,
            counter,
            &(Affine::from(word) * lanes + lane),
        );
        (counted.counter, counted.upper) = (lane, vec![lanes.into()]);
        counted.upper.extend((end % lanes != 0).then(|| Affine::from(word) * -lanes + end));
        let name = operation.attributes.remove(Key::NEST_NAME);
        let conversion = operation.attributes.remove(Key::CONVERT);
        let is_tensor_loop = operation.attributes.has(Key::TENSOR_LOOP);
        let upper = vec![Affine::from(end).ceiling_divide(lanes)];
        let words = Loop { counter: word, lower: vec![0.into()], upper, step: 1, body: vec![operation] };
        let attributes = &mut builder.effect(Kind::For(words)).attributes;
        if let Some(name) = name {
            attributes.set(Key::NEST_NAME, name);
        }
        if let Some(conversion) = conversion {
            attributes.set(Key::CONVERT, conversion);
        }
        if is_tensor_loop {
            attributes.set(Key::TENSOR_LOOP, TensorLoop::Reshaped);
        }
    });
    filled
}

/// Keeps a word in a variable for as long as an innermost loop stays within it.
pub fn hold_words(function: &mut Function, maps: &Maps, filled: &Filled) {
    let ranges = Ranges::new(function);
    function.rewrite(|builder, mut operation| {
        let Some(counted) = operation.as_loop_mut().filter(|counted| is_plain_innermost(counted)) else {
            return builder.push(operation);
        };
        // For each array: its one address, if it has only one, and whether it is written.
        let mut words = IndexMap::<Value, (Option<Vec<Affine>>, bool)>::new();
        let mut varying = FxHashSet::from_iter([counted.counter]);
        walk(&counted.body, &mut |inner| {
            varying.extend(&inner.results);
            let Some((array, indices)) = element_of(inner) else { return };
            if maps.get(&array).is_some_and(|map| map.lanes > 1) {
                let (address, written) = words.entry(array).or_insert((Some(indices.to_vec()), false));
                address.take_if(|address| address != indices);
                *written |= matches!(inner.kind, Kind::Store { .. });
            }
        });
        let mut held = IndexMap::new();
        for (array, (address, written)) in words {
            let Some(address) = address else { continue };
            let mut steady = !varying.contains(&array);
            for (index, extent) in address.iter().zip(&builder.values.array(array).shape) {
                index.for_each_value(&mut |value| steady &= !varying.contains(&value));
                steady &= ranges.of_affine(index).is_below(*extent);
            }
            if steady {
                let name = format!("{}_word", builder.values.name(array));
                let variable = builder.variable(builder.scalar(array), Some(&name));
                if !filled.contains(&(counted.counter, array)) {
                    let word = builder.load(array, address.clone());
                    builder.store(word, variable, Vec::new());
                }
                held.insert(array, (variable, address, written));
            }
        }
        walk_mut(&mut counted.body, &mut |inner| {
            if let Some((array, indices)) = element_mut(inner)
                && let Some((variable, ..)) = held.get(array)
            {
                (*array, *indices) = (*variable, Vec::new());
            }
        });
        builder.push(operation);
        for (array, (variable, address, _)) in held.into_iter().filter(|(_, (.., written))| *written) {
            let word = builder.load(variable, Vec::new());
            builder.store(word, array, address);
        }
    });
}
