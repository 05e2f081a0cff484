//! The one string by which a schedule knows each loop and array, even one that the user did not name.

use std::slice;

use alluvion_ir::{Function, Key, Operation, Value, Values, walk};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::names::bands;

/// The user's name for a value, or else the number that a listing shows.
pub fn label(value: Value, values: &Values) -> String {
    values[value].name.clone().unwrap_or_else(|| format!("_{}", value.as_u32()))
}

/// What a loop is called within its function.
pub struct LoopSpelling {
    /// That of the top-level statement that holds it.
    pub position: usize,
    /// Empty for a loop with no name.
    pub band: String,
    /// Its name within the band: `k`, `k#1` or `_12`.
    pub name: String,
    /// `matmul_0.L_1` for a loop of a tensor operation.
    pub in_operation: Option<String>,
    /// Whether another band has a loop of this name.
    is_ambiguous: bool,
}

impl LoopSpelling {
    /// The form that reports use.
    pub fn usual(&self) -> String {
        match &self.in_operation {
            Some(name) => name.clone(),
            None if self.is_ambiguous => format!("{}.{}", self.band, self.name),
            None => self.name.clone(),
        }
    }

    pub fn answers_to(&self, text: &str) -> bool {
        let in_band = text.strip_prefix(&self.band).and_then(|rest| rest.strip_prefix('.'));
        self.usual() == text || !self.band.is_empty() && in_band == Some(&self.name)
    }
}

/// By each loop's counter, in program order.
pub fn loop_spellings(function: &Function) -> IndexMap<Value, LoopSpelling> {
    let (values, mut found, mut counts) =
        (&function.values, IndexMap::new(), FxHashMap::<_, usize>::default());
    for (position, statement) in function.body.iter().map(slice::from_ref).enumerate() {
        walk(statement, &mut |operation| {
            let Some(counted) = operation.as_loop() else { return };
            let (band, name) = (String::new(), label(counted.counter, values));
            found.insert(
                counted.counter,
                LoopSpelling { position, band, name, in_operation: None, is_ambiguous: false },
            );
        });
        for band in bands(statement, values) {
            for (name, counter) in band.loops {
                *counts.entry(name.clone()).or_default() += 1;
                (found[&counter].band, found[&counter].name) = (band.name.clone(), name);
            }
        }
        for_each_tensor_loop(statement, &mut |nest, counter| {
            found[&counter].in_operation = Some(format!("{nest}.{}", values.name(counter)))
        });
    }
    // An operation that stands in unrolled code has several nests of one name.
    for name in found.values().filter_map(|spelling| spelling.in_operation.clone()) {
        *counts.entry(name).or_default() += 1;
    }
    for spelling in found.values_mut() {
        spelling.is_ambiguous = counts.get(&spelling.name).is_some_and(|count| *count > 1);
        spelling.in_operation.take_if(|name| counts[name] > 1);
    }
    found
}

/// Visits the counter of each loop that a tensor operation made, with the name of its nest.
pub fn for_each_tensor_loop(block: &[Operation], visit: &mut impl FnMut(&str, Value)) {
    walk(block, &mut |first| {
        let Some(nest) =
            first.attributes.get(Key::NEST_NAME).filter(|_| first.attributes.has(Key::TENSOR_LOOP))
        else {
            return;
        };
        let mut next = Some(first);
        while let Some((level, counted)) = next.and_then(|level| Some((level, level.as_loop()?))) {
            if level.attributes.has(Key::TENSOR_LOOP) {
                visit(nest, counted.counter);
            }
            next = counted
                .body
                .iter()
                .find(|inner| inner.as_loop().is_some() && !inner.attributes.has(Key::NEST_NAME));
        }
    });
}
