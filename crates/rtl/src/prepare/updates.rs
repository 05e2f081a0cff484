//! Unrolling leaves a row of updates to one element. This keeps only their first load and their last store,
//! so that the arithmetic between is one chain, which can become a tree.

use alluvion_ir::{Function, Kind, Value, walk_blocks_mut};
use rustc_hash::{FxHashMap, FxHashSet};

pub fn join_updates(function: &mut Function) {
    walk_blocks_mut(&mut function.body, &mut |block| {
        // The position of the store that was the last use of each array.
        let (mut latest, mut overwritten) = (FxHashMap::<Value, usize>::default(), FxHashSet::default());
        for position in 0..block.len() {
            let stored_at = |array, wanted| match &block[*latest.get(array)?].kind {
                Kind::Store { value, indices, .. } if indices == wanted => Some(*value),
                _ => None,
            };
            let operation = &block[position];
            match &operation.kind {
                Kind::Load { array, indices } => match stored_at(array, indices) {
                    Some(value) => block[position].kind = Kind::Bitcast(value),
                    None => _ = latest.remove(array),
                },
                Kind::Store { array, indices, .. } => {
                    let is_same = stored_at(array, indices).is_some();
                    overwritten.extend(latest.insert(*array, position).filter(|_| is_same));
                }
                Kind::Stream { item, .. } => _ = item.map(|item| latest.remove(&item)),
                _ if operation.is_pure() => {}
                _ => latest.clear(),
            }
        }
        let mut positions = 0..;
        block.retain(|_| positions.next().is_some_and(|position| !overwritten.contains(&position)));
    });
}
