//! Scalar promotion: an element stays in a variable for as long as a loop runs.
//!
//! ```text
//! for k in range(K):            total = C[i]
//!     C[i] += A[i, k]     ->    for k in range(K): total += A[i, k]
//!                               C[i] = total
//! ```

use std::slice;

use alluvion_ir::analysis::{Access, Context, Direction, Guards};
use alluvion_ir::{Affine, ArrayType, Block, Builder, Operation, Value, walk_mut};

use super::{Solver, are_apart, declaration, element_mut, subscripts, transfer};

/// An element whose subscripts a loop does not change. Each method takes all the loop's accesses.
///
/// The element is read, and perhaps written back, even in a run of the loop that never reaches it. The
/// client must know that it exists then, and that no other thread or kernel may be writing it.
pub struct Promotion {
    pub array: Value,
    pub indices: Vec<Affine>,
    pub is_written: bool,
}

impl Promotion {
    pub fn new(array: Value, indices: Vec<Affine>, accesses: &[Access]) -> Self {
        let mut promotion = Self { array, indices, is_written: false };
        promotion.is_written = accesses.iter().any(|access| access.writes && promotion.replaces(access));
        promotion
    }

    pub(super) fn replaces(&self, access: &Access) -> bool {
        access.array == self.array && access.indices.as_ref() == Some(&self.indices)
    }

    /// The accesses that would still go to the array.
    pub fn others<'found>(&self, accesses: &'found [Access]) -> impl Iterator<Item = &'found Access> {
        accesses.iter().filter(|access| access.array == self.array && !self.replaces(access))
    }

    /// Whether no other access, and no other lane, conflicts with the element. The loop stands in `context`.
    pub fn is_legal(&self, accesses: &[Access], context: &Context, solver: Solver) -> bool {
        let Some(own) = accesses.iter().find(|access| self.replaces(access)) else { return false };
        let held = Access { context: context.clone(), writes: self.is_written, ..own.clone() };
        let depth = context.loops.len();
        let meets = |other: &Access| {
            held.conflicts_with(other)
                && !are_apart(&self.indices, subscripts(other))
                && solver.may_meet([&held, other], depth)
        };
        if self.others(accesses).any(meets) {
            return false;
        }
        let lane = solver.lanes.and_then(|(level, _)| context.loops[level].counter);
        let Some(lane) = lane.filter(|_| self.is_written) else { return true };
        let mut pair = solver.meeting([&held, &held], depth);
        pair.order(&lane.into(), Direction::Earlier, &lane.into());
        !solver.is_possible(pair)
    }

    /// Makes the loop use another element in its place.
    pub(super) fn redirect(
        &self,
        guards: &Guards,
        operation: &mut Operation,
        other: Value,
        place: &[Affine],
    ) {
        walk_mut(slice::from_mut(operation), &mut |inner| {
            if let Some((array, indices)) = element_mut(inner)
                && *array == self.array
                && indices.iter().zip(&self.indices).all(|(index, own)| guards.expand(index) == *own)
            {
                (*array, *indices) = (other, place.to_vec());
            }
        });
    }

    /// Makes the loop use a new variable, which it gives. What sets that up is added to `before`, and
    /// what writes it back to `after`.
    pub fn apply(
        &self,
        builder: &mut Builder,
        guards: &Guards,
        operation: &mut Operation,
        [before, after]: [&mut Block; 2],
    ) -> Value {
        builder.span = operation.span.clone();
        let variable = builder.values.add(ArrayType::new(builder.scalar(self.array), []));
        self.redirect(guards, operation, variable, &[]);
        let element = (self.array, self.indices.clone());
        before.push(declaration(variable, &operation.span));
        before.extend(transfer(builder, element.clone(), (variable, Vec::new())));
        if self.is_written {
            after.extend(transfer(builder, (variable, Vec::new()), element));
        }
        variable
    }
}
