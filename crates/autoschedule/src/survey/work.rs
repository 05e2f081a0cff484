//! A band's arithmetic, sorted by the axes along which it varies. Lanes along other axes share one copy of it.

use std::rc::Rc;

use alluvion_ir::analysis::operation_count;
use alluvion_ir::{Kind, Operation, Scalar, Value, walk};
use alluvion_transform::loops::{Analysis, slice_for, written_in};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::AxisSet;
use crate::prices::{Price, Prices};

#[derive(Clone)]
pub struct Work {
    pub varies: AxisSet,
    pub price: Rc<Price>,
    /// Operations of the IR, with their loads and stores.
    pub size: f64,
}

/// The body as one list of pure operations, with each loaded value that was just stored replaced by that.
pub struct Dataflow<'band> {
    analysis: &'band Analysis,
    counters: &'band [Value],
    operations: Vec<Operation>,
    varies: FxHashMap<Value, AxisSet>,
    /// What is stored or tested.
    outputs: IndexSet<Value>,
    size: usize,
}

impl<'band> Dataflow<'band> {
    pub fn new(body: &[Operation], counters: &'band [Value], analysis: &'band Analysis) -> Self {
        let varies = (0..).zip(counters).map(|(axis, counter)| (*counter, 1 << axis)).collect();
        let (operations, outputs) = Default::default();
        let mut dataflow =
            Self { analysis, counters, operations, varies, outputs, size: operation_count(body) };
        dataflow.add(body, dataflow.every_axis(), &written_in(body));
        dataflow
    }

    fn every_axis(&self) -> AxisSet {
        AxisSet::MAX >> (AxisSet::BITS as usize - self.counters.len())
    }

    pub fn varies(&self, value: Value) -> AxisSet {
        self.varies.get(&value).copied().unwrap_or(0)
    }

    /// The block runs in the lanes along `lanes`, and in just one along the other axes.
    fn add(&mut self, block: &[Operation], lanes: AxisSet, written: &FxHashSet<Value>) {
        let mut stored = FxHashMap::default();
        for operation in block {
            let mut varies = operation.operands().iter().fold(0, |all, operand| all | self.varies(*operand));
            match &operation.kind {
                Kind::Load { array, indices } if written.contains(array) => {
                    varies = lanes;
                    let copy = |value: &Value| {
                        Operation::new(Kind::Bitcast(*value), &operation.results, &operation.span)
                    };
                    self.operations.extend(
                        stored.get(array).filter(|(at, _)| *at == indices).map(|(_, value)| copy(value)),
                    );
                }
                Kind::Store { value, array, indices } => {
                    stored.insert(*array, (indices, *value));
                    self.outputs.insert(*value);
                }
                Kind::If { condition, then, otherwise } => {
                    self.outputs.insert(*condition);
                    self.add(then, lanes & !self.fixed_by(*condition), written);
                    self.add(otherwise, lanes, written);
                    stored.clear();
                }
                Kind::Length(_) => {}
                _ if operation.is_pure() && !self.is_of_indices(operation) => {
                    self.operations.push(operation.clone())
                }
                _ => {}
            }
            self.varies.extend(operation.results.iter().map(|result| (*result, varies & lanes)));
        }
    }

    /// Counters and subscripts cost little, and unrolling makes most of them constants.
    fn is_of_indices(&self, operation: &Operation) -> bool {
        let is_index = |value: &Value| self.analysis.values.scalar(*value) == Scalar::Index;
        is_index(&operation.result())
            || matches!(operation.kind, Kind::Compare(_, left, _) if is_index(&left))
    }

    /// The axes that have one position when the condition holds, as on a first or a last trip.
    fn fixed_by(&self, condition: Value) -> AxisSet {
        let facts = self.analysis.guards.facts(condition, true);
        let equations = facts.iter().filter(|fact| facts.contains(&-(*fact).clone()));
        let innermost =
            equations.filter_map(|fact| self.counters.iter().rposition(|counter| fact.uses(*counter)));
        innermost.fold(0, |all, axis| all | 1 << axis)
    }

    /// Constants and changes of width go with each of their users, whose size they decide.
    fn is_wiring(&self, operation: &Operation) -> bool {
        let is_integer = |value: Value| !self.analysis.values.scalar(value).is_float();
        match operation.kind {
            Kind::Cast(operand) => {
                let widens = self.analysis.values.scalar(operand).width()
                    <= self.analysis.values.scalar(operation.result()).width();
                is_integer(operand) && is_integer(operation.result()) && widens
            }
            _ => matches!(operation.kind, Kind::Constant(_)),
        }
    }

    /// The price of some of the operations, of which only `outputs` are used.
    fn price(
        &self,
        is_chosen: impl Fn(&Operation) -> bool,
        outputs: &[Value],
        prices: &mut Prices,
    ) -> Rc<Price> {
        let candidates = Vec::from_iter(
            self.operations.iter().filter(|each| is_chosen(each) || self.is_wiring(each)).cloned(),
        );
        prices.of(&slice_for(&candidates, outputs.iter().copied()), outputs, &self.analysis.values)
    }

    /// The work, and the stages of the longest path through all of it.
    pub fn priced(&self, prices: &mut Prices) -> (Vec<Work>, f64) {
        let mut sets = IndexMap::<AxisSet, IndexSet<Value>>::new();
        let varies = |operation: &Operation| self.varies(operation.result());
        let mut wanted = FxHashMap::<Value, Vec<Option<AxisSet>>>::default();
        for output in &self.outputs {
            wanted.entry(*output).or_default().push(None);
        }
        walk(&self.operations, &mut |operation| {
            let user = (!self.is_wiring(operation)).then(|| varies(operation));
            for operand in operation.operands() {
                let user =
                    user.or_else(|| (!self.outputs.contains(&operation.result())).then(|| varies(operation)));
                wanted.entry(operand).or_default().push(user);
            }
        });
        for operation in &self.operations {
            let (own, users) = (varies(operation), wanted.get(&operation.result()));
            let is_source = matches!(operation.kind, Kind::Constant(_) | Kind::Bitcast(_));
            let is_output = users.is_some_and(|users| users.iter().any(|user| *user != Some(own)));
            if is_output && !is_source {
                sets.entry(own).or_default().insert(operation.result());
            }
        }
        let mut work = vec![Work { varies: self.every_axis(), price: Rc::default(), size: self.size as f64 }];
        for (own, outputs) in &sets {
            let price =
                self.price(|operation| varies(operation) == *own, &Vec::from_iter(outputs.clone()), prices);
            work.push(Work { varies: *own, price, size: 0.0 });
        }
        let stages = work.iter().map(|each| each.price.stages).sum();
        (work, stages)
    }

    /// The stages from a loaded value to a stored one, if the second is computed from the first.
    pub fn stages_between(&self, loaded: Value, stored: Value, prices: &mut Prices) -> Option<f64> {
        let mut follow = FxHashSet::from_iter([loaded]);
        for operation in &self.operations {
            if operation.operands().iter().any(|operand| follow.contains(operand)) {
                follow.insert(operation.result());
            }
        }
        let is_on_path =
            |operation: &Operation| operation.result() != loaded && follow.contains(&operation.result());
        let price = follow.contains(&stored).then(|| self.price(is_on_path, &[stored], prices))?;
        // Logic that took a stage of its own after a memory takes none after a register.
        Some(if price.units.is_empty() { (price.stages - 1.0).max(0.0) } else { price.stages })
    }
}
