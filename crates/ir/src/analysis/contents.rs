//! What a block holds, at any depth.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Operation, Value, walk};

/// Results and loop counters.
pub fn defined_values(block: &[Operation]) -> FxHashSet<Value> {
    let mut defined = FxHashSet::default();
    walk(block, &mut |operation| {
        defined
            .extend(operation.results.iter().copied().chain(operation.as_loop().map(|inner| inner.counter)))
    });
    defined
}

/// The values that a block uses and does not define, in order of first use.
pub fn free_values(block: &[Operation]) -> IndexSet<Value> {
    let (defined, mut free) = (defined_values(block), IndexSet::new());
    walk(block, &mut |operation| {
        free.extend(operation.operands().into_iter().filter(|operand| !defined.contains(operand)))
    });
    free
}

pub fn operation_count(block: &[Operation]) -> usize {
    let mut count = 0;
    walk(block, &mut |_| count += 1);
    count
}

/// How often a block uses each value.
pub fn use_counts(block: &[Operation]) -> FxHashMap<Value, usize> {
    let mut counts = FxHashMap::default();
    walk(block, &mut |operation| {
        for operand in operation.operands() {
            *counts.entry(operand).or_default() += 1;
        }
    });
    counts
}
