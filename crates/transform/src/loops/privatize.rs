//! Privatisation: a temporary is declared inside the loop that uses it, and no longer ties its
//! iterations together.
//!
//! ```text
//! t: int32 = 0                  for i, j in grid(M, N):
//! for i, j in grid(M, N):   ->      t: int32 = A[i, j]
//!     t = A[i, j]                   B[i, j] = t * t
//!     B[i, j] = t * t
//! ```

use alluvion_ir::analysis::free_values;
use alluvion_ir::{Block, Function, Kind, Operation, Span, Value, Values, walk, walk_blocks_mut};
use rustc_hash::FxHashMap;

use super::{Extent, Nest, Path, contains, declaration, loop_mut, loop_of, overwrites, substitute_all};
use crate::safety::is_overwritten;

/// Privatises the temporaries that the nest declares and that its statements at `positions` use.
/// Says whether any moved.
pub fn privatize(nest: &mut Nest, positions: &[usize]) -> bool {
    let mut moved = false;
    let is_concerned = |body: &Block, array: Value| {
        positions.iter().any(|position| uses(&body[*position..=*position], array))
    };
    let mut declared = Vec::new();
    walk(&nest.body, &mut |operation| {
        if matches!(operation.kind, Kind::Allocate { .. }) && is_concerned(&nest.body, operation.result()) {
            declared.push((operation.result(), operation.span.clone()));
        }
    });
    for (array, span) in declared {
        walk_blocks_mut(&mut nest.body, &mut |block| {
            let Some(position) = block.iter().position(|operation| operation.results.contains(&array)) else {
                return;
            };
            let scope = &mut block[position + 1..];
            let is_nested = scope.iter().flat_map(Operation::blocks).any(|inner| uses(inner, array));
            if is_nested && passes_down(scope, array, &nest.values) {
                declare_inside(scope, array, &span, &mut nest.values);
                block.retain(|operation| {
                    !operation.results.contains(&array) && !operation.operands().contains(&array)
                });
                moved = true;
            }
        });
    }
    moved
}

/// Moves into one loop the declaration of each array that only it uses, and that each trip writes before it
/// reads. Their directives go with them.
pub fn declare_temporaries_inside(function: &mut Function, counter: Value) {
    let body = &loop_of(Path::to_loop(&function.body, counter).operation(&function.body)).body;
    let count_uses = |block: &[Operation]| {
        let mut counts = FxHashMap::<Value, usize>::default();
        walk(block, &mut |operation| {
            if !matches!(operation.kind, Kind::Directive { .. }) {
                for operand in operation.operands() {
                    *counts.entry(operand).or_default() += 1;
                }
            }
        });
        counts
    };
    let (inside, everywhere) = (count_uses(body), count_uses(&function.body));
    let (free, mut temporaries) = (free_values(body), Vec::new());
    walk(&function.body, &mut |operation| {
        if let (Kind::Allocate { .. }, &[array]) = (&operation.kind, &operation.results[..])
            && free.contains(&array)
            && everywhere.get(&array) == inside.get(&array)
            && is_overwritten(body, array, &function.values.array(array).shape)
        {
            temporaries.push(array);
        }
    });
    let (mut declarations, mut directives) = (Block::new(), Block::new());
    walk_blocks_mut(&mut function.body, &mut |block| {
        block.retain(|operation| {
            match operation.kind {
                Kind::Allocate { .. } if temporaries.contains(&operation.result()) => {
                    declarations.push(declaration(operation.result(), &operation.span))
                }
                Kind::Directive { array, .. } if temporaries.contains(&array) => {
                    directives.push(operation.clone())
                }
                _ => return true,
            }
            false
        })
    });
    let marked = Path::to_loop(&function.body, counter).operation_mut(&mut function.body);
    loop_mut(marked).body.splice(0..0, declarations.into_iter().chain(directives));
}

fn uses(block: &[Operation], array: Value) -> bool {
    contains(block, |operation| operation.operands().contains(&array))
}

/// Whether only nested blocks read the array, and each of them only what it has written itself.
fn passes_down(block: &[Operation], array: Value, values: &Values) -> bool {
    let is_closed = |inner: &Block| {
        !free_values(inner).contains(&array)
            || overwrites(inner, array, &Extent::whole(values.array(array)))
            || passes_down(inner, array, values)
    };
    block.iter().all(|operation| {
        let is_dead_store = matches!(&operation.kind, Kind::Store { indices, .. } if indices.is_empty());
        (is_dead_store || !operation.operands().contains(&array)) && operation.blocks().all(is_closed)
    })
}

/// Gives each nested block that uses the array one of its own, as deep down as it can go.
fn declare_inside(block: &mut [Operation], array: Value, span: &Span, values: &mut Values) {
    for inner in block.iter_mut().flat_map(Operation::blocks_mut) {
        if !uses(inner, array) {
            continue;
        }
        if passes_down(inner, array, values) {
            declare_inside(inner, array, span, values);
            inner.retain(|operation| !operation.operands().contains(&array));
        } else {
            let own = values.add_like(values[array].clone());
            substitute_all(inner, &[(array, own)].into_iter().collect());
            inner.insert(0, Operation::new(Kind::Allocate { zeroed: true }, &[own], span));
        }
    }
}
