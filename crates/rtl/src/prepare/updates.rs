//! Unrolling leaves a row of updates to one element. This keeps only their first load and their last store,
//! so that the arithmetic between is one chain, which can become a tree.
//!
//! ```text
//! C[i] += a
//! C[i] += b     ->     C[i] = C[i] + a + b
//! ```

use alluvion_ir::{Function, walk_blocks_mut};
use alluvion_transform::scalar::{Forwarding, forward_elements};

pub fn join_updates(function: &mut Function) {
    walk_blocks_mut(&mut function.body, &mut |block| {
        forward_elements(block, Forwarding::Consecutive);
    });
}
