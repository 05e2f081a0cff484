//! Removes what nothing uses. An operation that could fault stays, because Python would raise.

use alluvion_ir::analysis::{Ranges, is_harmless};
use alluvion_ir::{Block, Function, Kind, Module, Value, Values, walk};
use cranelift_entity::SecondaryMap;

pub fn remove_dead_code(module: &mut Module) {
    module.functions.values_mut().for_each(|function| while sweep_function(function, true) {});
}

/// For hardware, which has no faults to keep.
pub fn remove_unchecked_dead_code(module: &mut Module) {
    module.functions.values_mut().for_each(|function| while sweep_function(function, false) {});
}

/// True if a variable lost its last reader, so that another sweep will drop its stores.
fn sweep_function(function: &mut Function, keeps_faults: bool) -> bool {
    let mut sweep = Sweep {
        ranges: keeps_faults.then(|| Ranges::new(function)),
        values: &function.values,
        used: SecondaryMap::new(),
        unread: SecondaryMap::new(),
    };
    walk(&function.body, &mut |operation| match &operation.kind {
        Kind::Allocate { .. } => {
            sweep.unread[operation.result()] = function.values.array(operation.result()).shape.is_empty()
        }
        Kind::Store { .. } => {}
        _ => operation.operands().into_iter().for_each(|operand| sweep.unread[operand] = false),
    });
    sweep.block(&mut function.body)
}

struct Sweep<'function> {
    /// `None` if faults need not be kept.
    ranges: Option<Ranges>,
    values: &'function Values,
    used: SecondaryMap<Value, bool>,
    /// Local scalar variables that are only stored to.
    unread: SecondaryMap<Value, bool>,
}

impl Sweep<'_> {
    fn block(&mut self, block: &mut Block) -> bool {
        let mut dropped_load = false;
        block.reverse();
        block.retain_mut(|operation| {
            if let Kind::While { condition, .. } = operation.kind {
                self.used[condition] = true;
            }
            operation.blocks_mut().for_each(|inner| dropped_load |= self.block(inner));
            let dead = match &operation.kind {
                _ if operation.results.iter().any(|result| self.used[*result]) => false,
                Kind::Store { array, .. } => self.unread[*array],
                Kind::For(_) | Kind::If { .. } => operation.blocks().all(Vec::is_empty),
                Kind::Allocate { .. } | Kind::Global(_) => true,
                _ => match &self.ranges {
                    Some(ranges) => is_harmless(operation, self.values, ranges),
                    None => operation.is_pure() || matches!(operation.kind, Kind::Load { .. }),
                },
            };
            dropped_load |=
                dead && matches!(&operation.kind, Kind::Load { indices, .. } if indices.is_empty());
            if !dead {
                operation.operands().into_iter().for_each(|operand| self.used[operand] = true);
            }
            !dead
        });
        block.reverse();
        dropped_load
    }
}
