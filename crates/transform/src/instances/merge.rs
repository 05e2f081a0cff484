//! Merges functions that differ only in some numbers, which the one that stays then takes as parameters.
//!
//! ```text
//! def f_0(A): A[0] = 1                 def f_0(A, offset): A[offset] = 1
//! def f_1(A): A[8] = 1         =>
//! f_0(A); f_1(A)                       f_0(A, 0); f_0(A, 8)
//! ```
//!
//! A back end says which numbers it can take so, and what their parameters are.

use std::fmt::Write;

use alluvion_ir::{BigInt, Function, Kind, Module, Scalar, Value, walk};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

/// Whether code from different lines of the source counts as the same.
#[derive(Clone, Copy, PartialEq)]
pub enum SourceLines {
    MustMatch,
    Ignored,
}

/// Equal for two renumbered functions whose parameters and bodies differ only in their names.
pub fn fingerprint(function: &Function, lines: SourceLines) -> String {
    let types = |values: &[Value]| -> Vec<_> {
        values.iter().map(|value| &function.values[*value].value_type).collect()
    };
    let mut text = format!("{:?}", types(&function.parameters));
    walk(&function.body, &mut |operation| {
        let lengths: Vec<_> = operation.blocks().map(Vec::len).collect();
        _ = write!(text, "\n{:?}{:?}{lengths:?}", types(&operation.results), operation.attributes);
        _ = match &operation.kind {
            Kind::For(counted) => write!(text, "for{:?}{:?}{}", counted.lower, counted.upper, counted.step),
            Kind::While { condition, .. } => write!(text, "while {condition}"),
            Kind::If { condition, .. } => write!(text, "if {condition}"),
            // A constant has the line of whatever was folded into it.
            kind @ (Kind::Constant(_) | Kind::StreamConstruct) => write!(text, "{kind:?}"),
            kind if lines == SourceLines::MustMatch => write!(text, "{kind:?}{:?}", operation.span.range()),
            kind => write!(text, "{kind:?}"),
        };
    });
    text
}

/// Functions that are alike, each with its own numbers.
#[derive(Default)]
pub struct Family {
    members: Vec<(String, Vec<BigInt>)>,
}

impl Family {
    /// What each member has as its number at this position.
    pub fn column(&self, position: usize) -> Vec<BigInt> {
        self.members.iter().map(|(_, numbers)| numbers[position].clone()).collect()
    }
}

/// For each new parameter: what each member of the family passes, and the type.
pub type Lifted = Vec<(Vec<BigInt>, Scalar)>;

/// `describe` gives a function's fingerprint without its numbers, and those numbers; or `None` to leave it
/// alone. For each family of at least `least_members`, `lift` adds the parameters to its first function.
pub fn merge_families(
    module: &mut Module,
    least_members: usize,
    describe: impl Fn(&Function) -> Option<(String, Vec<BigInt>)>,
    lift: impl Fn(&mut Function, &Family) -> Lifted,
) {
    let mut families = IndexMap::<String, Family>::new();
    for function in module.functions.values() {
        if let Some((fingerprint, numbers)) = describe(function) {
            families.entry(fingerprint).or_default().members.push((function.name.clone(), numbers));
        }
    }
    let mut calls = FxHashMap::default();
    for family in families.values().filter(|family| family.members.len() >= least_members) {
        let kept = &family.members[0].0;
        let lifted = lift(&mut module.functions[kept], family);
        for (member, (name, _)) in family.members.iter().enumerate() {
            let passed: Vec<_> =
                lifted.iter().map(|(column, scalar)| (*scalar, column[member].clone())).collect();
            calls.insert(name.as_str(), (kept, passed));
        }
    }
    for function in module.functions.values_mut() {
        if !function.callees().iter().any(|callee| calls.contains_key(callee)) {
            continue;
        }
        function.rewrite(|builder, mut operation| {
            if let Kind::Call { callee, arguments } = &mut operation.kind
                && let Some((kept, passed)) = calls.get(callee.as_str())
            {
                callee.clone_from(kept);
                arguments.extend(passed.iter().map(|(scalar, raw)| builder.constant(*scalar, raw.clone())));
            }
            builder.push(operation)
        });
    }
    module.remove_unreachable();
}
