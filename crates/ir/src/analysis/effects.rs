//! What operations and whole functions read, write and otherwise do.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Ranges;
use crate::{DYNAMIC, Function, Kind, Module, Operation, Value, Values, contains, walk};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub read: bool,
    pub written: bool,
}

impl Usage {
    pub const READ: Self = Self { read: true, written: false };
    pub const WRITTEN: Self = Self { read: false, written: true };
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub parameters: Vec<Usage>,
    /// The mutable globals that it, or anything it calls, names.
    pub states: BTreeSet<String>,
    /// Whether it prints, asserts or uses a stream, so that the order of its calls shows.
    pub ordered: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Effects(FxHashMap<String, Summary>);

impl Effects {
    pub fn new(module: &Module) -> Self {
        let mut effects = Self::default();
        for function in module.functions.values() {
            effects.add(module, function);
        }
        effects
    }

    /// Summarises a function, and those of its callees that are not summarised yet.
    pub fn add(&mut self, module: &Module, function: &Function) {
        if self.0.contains_key(&function.name) {
            return;
        }
        for callee in function.callees() {
            self.add(module, &module.functions[callee]);
        }
        let usage = self.usage(&function.body, &function.values);
        let parameters = function
            .parameters
            .iter()
            .map(|parameter| usage.get(parameter).copied().unwrap_or_default())
            .collect();
        let mut summary = Summary { parameters, ..Summary::default() };
        walk(&function.body, &mut |operation| {
            summary.ordered |= self.is_ordered(operation);
            match &operation.kind {
                Kind::Global(name) if !module.globals[name].constant => {
                    _ = summary.states.insert(name.clone())
                }
                Kind::Call { callee, .. } => summary.states.extend(self.of(callee).states.iter().cloned()),
                _ => {}
            }
        });
        self.0.insert(function.name.clone(), summary);
    }

    pub fn forget(&mut self, function: &str) {
        self.0.remove(function);
    }

    pub fn of(&self, function: &str) -> &Summary {
        &self.0[function]
    }

    /// Whether the operation itself does something that no array in its function records.
    pub fn is_ordered(&self, operation: &Operation) -> bool {
        match &operation.kind {
            Kind::Assert { .. } | Kind::Print { .. } | Kind::Signal(_) | Kind::Stream { .. } => true,
            Kind::Call { callee, .. } => self.of(callee).ordered || !self.of(callee).states.is_empty(),
            _ => false,
        }
    }

    /// Visits the arrays whose elements the operation itself touches.
    pub fn for_each_array(
        &self,
        operation: &Operation,
        values: &Values,
        visit: &mut impl FnMut(Value, Usage),
    ) {
        let mut report = |value: Value, usage| {
            if values.is_array(value) {
                visit(value, usage);
            }
        };
        match &operation.kind {
            Kind::Load { array, .. } => report(*array, Usage::READ),
            Kind::Store { array, .. } => report(*array, Usage::WRITTEN),
            Kind::Stream { item: Some(item), .. } => report(*item, Usage::READ),
            Kind::Return(results) => results.iter().for_each(|result| report(*result, Usage::READ)),
            Kind::Call { callee, arguments } => {
                arguments
                    .iter()
                    .zip(&self.of(callee).parameters)
                    .for_each(|(argument, usage)| report(*argument, *usage));
            }
            _ => {}
        }
    }

    /// How a block, at any depth, uses each array.
    pub fn usage(&self, block: &[Operation], values: &Values) -> FxHashMap<Value, Usage> {
        let mut usages = FxHashMap::<Value, Usage>::default();
        walk(block, &mut |operation| {
            self.for_each_array(operation, values, &mut |array, usage| {
                let known = usages.entry(array).or_default();
                known.read |= usage.read;
                known.written |= usage.written;
            });
        });
        usages
    }
}

/// Whether a `Break`, `Continue` or `Return` can leave the block before its end.
pub fn jumps_out(block: &[Operation]) -> bool {
    block.iter().any(|operation| match &operation.kind {
        Kind::If { then, otherwise, .. } => jumps_out(then) || jumps_out(otherwise),
        _ => {
            operation.is_jump()
                || operation
                    .blocks()
                    .any(|body| contains(body, |inner| matches!(inner.kind, Kind::Return(_))))
        }
    })
}

/// Whether an operation can be skipped, or run when it need not be, without anyone noticing.
pub fn is_harmless(operation: &Operation, values: &Values, ranges: &Ranges) -> bool {
    match &operation.kind {
        Kind::Load { array, indices } => indices
            .iter()
            .zip(&values.array(*array).shape)
            .all(|(index, extent)| *extent != DYNAMIC && ranges.of_affine(index).is_below(*extent)),
        _ => {
            operation.is_pure()
                && may_divide_by_zero(operation, values)
                    .is_none_or(|divisor| !ranges.of(divisor, values).contains_zero())
        }
    }
}

/// The divisor of an operation that faults when that is zero.
pub fn may_divide_by_zero(operation: &Operation, values: &Values) -> Option<Value> {
    match operation.kind {
        Kind::Binary(operator, _, divisor) if operator.divides() && !values.scalar(divisor).is_float() => {
            Some(divisor)
        }
        _ => None,
    }
}
