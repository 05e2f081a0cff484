//! An index of the names in each function, which primitives keep up to date.

use std::slice;

use alluvion_ir::{Function, Kind, Operation, Value, Values};
use rustc_hash::FxHashMap;

use super::names::{ArrayName, bands, named_arrays};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Band(String),
    Loop(String),
    Array(String),
}

/// For each function, the top-level statements in which a name is defined. It saves searching a
/// long function for every primitive.
#[derive(Clone, Default)]
pub struct Directory {
    functions: FxHashMap<String, FxHashMap<Key, Vec<Value>>>,
    /// The last number that was added to a name to make it new.
    pub numbers: FxHashMap<ArrayName, usize>,
    cursor: usize,
}

/// A value that tells a statement from its neighbours, wherever it moves.
fn landmark(statement: &Operation) -> Option<Value> {
    match &statement.kind {
        Kind::For(counted) => Some(counted.counter),
        Kind::If { condition, .. } | Kind::While { condition, .. } => Some(*condition),
        _ => statement.results.first().copied(),
    }
}

fn entries(statements: &[Operation], values: &Values) -> Vec<(Key, Value)> {
    let mut entries = Vec::new();
    for statement in statements {
        let Some(landmark) = landmark(statement) else { continue };
        let statement = slice::from_ref(statement);
        for band in bands(statement, values) {
            entries.push((Key::Band(band.name), landmark));
            entries.extend(band.loops.into_iter().map(|(name, _)| (Key::Loop(name), landmark)));
        }
        let arrays = named_arrays(statement, values).into_iter();
        entries.extend(arrays.map(|(name, _)| (Key::Array(name.to_owned()), landmark)));
    }
    entries
}

impl Directory {
    pub fn replace(&mut self, function: &Function, removed: &[Operation], added: &[Operation]) {
        let Some(known) = self.functions.get_mut(&function.name) else { return };
        for (key, landmark) in entries(removed, &function.values) {
            let landmarks = known.entry(key).or_default();
            if let Some(position) = landmarks.iter().position(|other| *other == landmark) {
                landmarks.swap_remove(position);
            }
        }
        for (key, landmark) in entries(added, &function.values) {
            known.entry(key).or_default().push(landmark);
        }
    }

    /// The positions of the top-level statements that define a name.
    pub fn positions(&mut self, function: &Function, key: &Key) -> Vec<usize> {
        if !self.functions.contains_key(&function.name) {
            self.functions.insert(function.name.clone(), FxHashMap::default());
            self.replace(function, &[], &function.body);
        }
        let Some(wanted) = self.functions[&function.name].get(key) else { return Vec::new() };
        // Schedules tend to go through a function in order, so the search starts near the last find.
        let start = self.cursor.saturating_sub(2).min(function.body.len());
        let (mut positions, mut missing) = (Vec::new(), wanted.len());
        for position in (start..function.body.len()).chain((0..start).rev()) {
            if missing == 0 {
                break;
            }
            let statement = &function.body[position];
            let count = landmark(statement)
                .map_or(0, |landmark| wanted.iter().filter(|other| **other == landmark).count());
            if count > 0 {
                positions.push(position);
                self.cursor = position;
                // Two branches may share a condition, so finding one proves nothing.
                missing -=
                    if matches!(statement.kind, Kind::If { .. } | Kind::While { .. }) { 0 } else { count };
            }
        }
        positions.sort_unstable();
        positions
    }
}
