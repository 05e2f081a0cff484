//! Makes a loop's checks ahead of it, where they look only at data that the loop does not change.
//!
//! If all pass, a copy without checks runs, which may be reshaped like any other nest. Otherwise the
//! loop runs as written, so a fault comes at the same iteration and leaves the same data behind.
//!
//! ```text
//! for i in range(N):                passed = all(0 <= P[i] < M for i in range(N))
//!     assert 0 <= P[i] < M    ->    if passed: for i in range(N): B[i] = A[P[i]]
//!     B[i] = A[P[i]]                else: the loop as written
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::Context;
use alluvion_ir::{
    ArrayType, Binary, Block, FaultKind, Key, Kind, Operation, Scalar, Value, walk_blocks_mut,
};
use alluvion_transform::loops::{
    contains, declaration, has_loops, loop_mut, only_computes, operation_of, strip_mine, written_in,
};
use alluvion_transform::scalar::remove_unused;

use super::optimizer::Optimizer;

/// An inspector that has found a fault stops within this many iterations.
const STRETCH: i64 = 4096;

fn is_check(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::Assert { .. })
}

/// Makes the test that chooses between a fast copy of a loop and a checked one a check like any other.
fn without_fallback(operation: Operation) -> Block {
    match operation.kind {
        Kind::If { condition, then, otherwise } if matches!(&otherwise[..], [only] if only.attributes.has(Key::FALLBACK)) =>
        {
            let check =
                Kind::Assert { condition, fault: FaultKind::Index, message: Vec::new(), details: Vec::new() };
            [Operation::new(check, &[], &operation.span)].into_iter().chain(then).collect()
        }
        _ => vec![operation],
    }
}

/// Leaves only the checks, and the loops, conditions and values that they need.
fn keep_checks(block: &mut Block) {
    block.retain_mut(|operation| {
        for inner in operation.blocks_mut() {
            keep_checks(inner);
        }
        if let Kind::Assert { details, .. } = &mut operation.kind {
            details.clear();
        }
        is_check(operation)
            || only_computes(operation)
            || operation.blocks().flatten().any(|inner| !only_computes(inner))
    });
}

impl Optimizer<'_> {
    /// The code that inspects a loop, the variable in which it leaves whether all is well, and a copy
    /// of the loop without its checks.
    pub fn inspect(&mut self, operation: &Operation) -> Option<(Block, Value, Operation)> {
        if operation.attributes.has(Key::FALLBACK) {
            return None;
        }
        let mut checks = vec![self.copy(operation)];
        walk_blocks_mut(&mut checks, &mut |block| {
            *block = block.drain(..).flat_map(without_fallback).collect()
        });
        let mut unchecked = self.copy_block(&checks);
        walk_blocks_mut(&mut unchecked, &mut |block| block.retain(|inner| !is_check(inner)));
        remove_unused(&mut unchecked, only_computes);
        self.learn(&unchecked);
        if self.fixed_order(&unchecked[0]).is_some() {
            return None;
        }
        let written = written_in(&checks);
        keep_checks(&mut checks);
        remove_unused(&mut checks, only_computes);
        if contains(&checks, |inner| inner.operands().iter().any(|used| written.contains(used))) {
            return None;
        }
        self.builder.span = operation.span.clone();
        let passed = self.builder.values.add(ArrayType::new(Scalar::BOOL, []));
        let mut inspector = vec![declaration(passed, &operation.span)];
        inspector.extend(self.builder.nested(|builder| builder.set(passed, 1)));
        self.learn(&checks);
        inspector.extend(self.record_checks(checks, passed));
        self.learn(&inspector);
        Some((inspector, passed, unchecked.remove(0)))
    }

    /// Makes each check of a block clear `passed` in place of faulting.
    fn record_checks(&mut self, block: Block, passed: Value) -> Block {
        let (mut recorded, mut rest) = (Vec::new(), block.into_iter());
        while let Some(mut operation) = rest.next() {
            if let Kind::Assert { condition, .. } = operation.kind {
                // What may rely on this check runs only if it holds.
                let computes = |later: &Operation| match later.kind {
                    Kind::Binary(operator, ..) => !operator.divides(),
                    _ => later.is_pure() || is_check(later),
                };
                let then = if rest.as_slice().iter().all(computes) {
                    Vec::new()
                } else {
                    self.record_checks(rest.by_ref().collect(), passed)
                };
                recorded.extend(self.builder.nested(|builder| {
                    let so_far = builder.load(passed, Vec::new());
                    let so_far = builder.binary(Binary::And, so_far, condition);
                    builder.store(so_far, passed, Vec::new());
                    if !then.is_empty() {
                        builder.effect(Kind::If { condition, then, otherwise: Vec::new() });
                    }
                }));
                continue;
            }
            for inner in operation.blocks_mut() {
                *inner = self.record_checks(mem::take(inner), passed);
            }
            recorded.push(if operation.as_loop().is_some() {
                self.shortened(operation, passed)
            } else {
                operation
            });
        }
        recorded
    }

    /// An inspector's loop that does not repeat itself, and is left soon after a check fails.
    fn shortened(&mut self, mut operation: Operation, passed: Value) -> Operation {
        let span = operation.span.clone();
        let counted = loop_mut(&mut operation);
        let uses_counter = contains(&counted.body, |inner| inner.operands().contains(&counted.counter));
        if !uses_counter && let [first] = &counted.lower[..] {
            counted.upper.push(first.clone() + 1);
            self.prune_bounds(counted, &Context::default());
            return operation;
        }
        if !has_loops(&counted.body) && counted.step == 1 {
            if counted.trip_count().is_some_and(|count| count <= STRETCH as u64) {
                return operation;
            }
            let mut stretches = strip_mine(counted, STRETCH, &mut self.builder.values);
            stretches.body = vec![operation];
            operation = operation_of(stretches, &span);
        }
        let leave = self.builder.nested(|builder| {
            let so_far = builder.load(passed, Vec::new());
            let failed = builder.not(so_far);
            builder.if_then(failed, |builder| {
                builder.effect(Kind::Break);
            });
        });
        loop_mut(&mut operation).body.extend(leave);
        operation
    }

    /// Runs `fast` if the inspector that comes before found nothing, and else the loop as written.
    pub fn unless_faulty(&mut self, passed: Value, fast: Block, operation: &Operation) -> Block {
        let mut checked = self.copy(operation);
        checked.attributes.set(Key::FALLBACK, ());
        self.learn(slice::from_ref(&checked));
        self.builder.span = operation.span.clone();
        self.builder.nested(|builder| {
            let condition = builder.load(passed, Vec::new());
            builder.effect(Kind::If { condition, then: fast, otherwise: vec![checked] });
        })
    }
}
