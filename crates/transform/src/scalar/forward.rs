//! Store-to-load forwarding and dead-store elimination, for the elements of arrays in straight-line code.
//!
//! ```text
//! C[i] = C[i] + a
//! C[i] = C[i] + b     ->     C[i] = C[i] + a + b
//! ```

use std::slice;

use alluvion_ir::{Affine, Block, Kind, Substitution, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::loops::{are_apart, element_of, only_computes, substitute_all};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Forwarding {
    /// From a store to the next access to its array.
    Consecutive,
    /// From loads too, and past accesses that are plainly to other elements.
    Full,
}

/// An element whose value is at hand.
struct Known {
    indices: Vec<Affine>,
    value: Value,
    /// The position of its store, as long as nothing may have read that.
    unread_store: Option<usize>,
}

/// Gives how many accesses went. A forwarded load is left as a dead copy, for dead-code removal to drop.
pub fn forward_elements(block: &mut Block, forwarding: Forwarding) -> usize {
    let mut arrays = FxHashMap::<Value, Vec<Known>>::default();
    let mut forwarded = Substitution::default();
    let mut dead_stores = FxHashSet::default();
    for (position, operation) in block.iter_mut().enumerate() {
        if !forwarded.is_empty() {
            substitute_all(slice::from_mut(operation), &forwarded);
        }
        let Some((array, indices)) = element_of(operation) else {
            match operation.kind {
                Kind::Stream { item: Some(item), .. } => {
                    arrays.remove(&item);
                }
                Kind::Stream { .. } => {}
                _ if only_computes(operation) => {}
                _ => arrays.clear(),
            }
            continue;
        };
        let known = arrays.entry(array).or_default();
        let same = known.iter().find(|other| other.indices == *indices);
        if let Kind::Store { value, .. } = operation.kind {
            dead_stores.extend(same.and_then(|same| same.unread_store));
            known.retain(|other| forwarding == Forwarding::Full && are_apart(&other.indices, indices));
            known.push(Known { indices: indices.clone(), value, unread_store: Some(position) });
        } else if let Some(same) = same {
            forwarded.insert(operation.result(), same.value);
            operation.kind = Kind::Bitcast(same.value);
        } else if forwarding == Forwarding::Full {
            for other in known.iter_mut().filter(|other| !are_apart(&other.indices, indices)) {
                other.unread_store = None;
            }
            known.push(Known { indices: indices.clone(), value: operation.result(), unread_store: None });
        } else {
            known.clear();
        }
    }
    let mut positions = 0..;
    block.retain(|_| positions.next().is_some_and(|position| !dead_stores.contains(&position)));
    forwarded.len() + dead_stores.len()
}
