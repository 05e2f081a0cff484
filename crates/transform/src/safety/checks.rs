//! Makes every possible fault an explicit `Assert`, so that loads, stores and divisions need none.
//!
//! A subscript that the dependence analysis proves in range gets no check. Where it is affine in
//! a loop's counters, the loop is versioned on one test of its extremes:
//!
//! ```text
//! for i in range(n):        =>      if n <= len(A):  for i in range(n): A[i] = 0
//!     A[i] = 0                      else:            for i in range(n): assert i < len(A); A[i] = 0
//! ```
//!
//! The test is an ordinary guard, so the same proof then clears the fast copy.

use alluvion_ir::analysis::{Context, Guards, Ranges, may_divide_by_zero};
use alluvion_ir::{
    Affine, Atom, Binary, Block, Builder, DYNAMIC, Fault, FaultKind, Function, Key, Kind, Loop, Module,
    Operation, Predicate, Scalar, Value, clone_block,
};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

/// The most tests in front of one loop.
const MAX_TESTS: usize = 16;

pub fn insert_checks(module: &mut Module) {
    for function in module.functions.values_mut() {
        let parameters = function.parameters.clone();
        let mut checker =
            Checker { ranges: Ranges::new(function), guards: Guards::new(function), ..Checker::default() };
        function.rebuild(|builder, body| {
            for array in parameters {
                if builder.values.is_array(array) && builder.values.array(array).is_dynamic() {
                    let length = checker
                        .emit_known(builder, |builder| builder.value(Kind::Length(array), Scalar::Index));
                    checker.lengths.insert(array, length);
                }
            }
            checker.block(builder, body, true);
        });
    }
}

/// Checks only the subscripts of some arrays of known size, and leaves every loop as it is.
pub fn check_subscripts(function: &mut Function, arrays: FxHashSet<Value>) {
    let (ranges, guards) = (Ranges::new(function), Guards::new(function));
    let mut checker = Checker { ranges, guards, only: Some(arrays), ..Checker::default() };
    function.rebuild(|builder, body| checker.block(builder, body, false));
}

#[derive(Default)]
struct Checker {
    only: Option<FxHashSet<Value>>,
    ranges: Ranges,
    guards: Guards,
    context: Context,
    lengths: FxHashMap<Value, Value>,
}

impl Checker {
    /// Appends operations and tells the analyses about them.
    fn emit_known<T>(&mut self, builder: &mut Builder, build: impl FnOnce(&mut Builder) -> T) -> T {
        let start = builder.block.len();
        let built = build(builder);
        alluvion_ir::walk(&builder.block[start..], &mut |operation| {
            self.ranges.record(operation, &builder.values);
            self.guards.record(operation, &builder.values);
        });
        built
    }

    fn extent(&self, builder: &Builder, array: Value, axis: usize) -> Affine {
        match builder.values[array].value_type.shape()[axis] {
            DYNAMIC => self.lengths[&array].into(),
            extent => (extent as i64).into(),
        }
    }

    /// The expressions that must not be negative for one subscript, less those already proven.
    fn unproven(&self, builder: &Builder, array: Value, axis: usize, index: &Affine) -> Vec<Affine> {
        let index = self.guards.expand(index);
        let margins = [self.extent(builder, array, axis) - index.clone() - 1, index];
        margins.into_iter().filter(|margin| !self.context.proves_non_negative(margin, &self.ranges)).collect()
    }

    fn block(&mut self, builder: &mut Builder, block: Block, may_version: bool) {
        for mut operation in block {
            builder.span = operation.span.clone();
            match &operation.kind {
                // One value for each length lets `range(len(A))` prove `A[i]`.
                Kind::Length(array) if self.lengths.contains_key(array) => {
                    operation.kind = Kind::Apply(self.lengths[array].into());
                    self.guards.record(&operation, &builder.values);
                }
                Kind::Stream { .. } if operation.attributes.has(Key::IN_RANGE) => {}
                Kind::Load { array, indices }
                | Kind::Store { array, indices, .. }
                | Kind::Stream { stream: array, indices, .. } => {
                    indices
                        .iter()
                        .enumerate()
                        .for_each(|(axis, index)| self.check_subscript(builder, *array, axis, index));
                }
                Kind::For(_)
                    if may_version && let Some(condition) = self.test_extremes(builder, &operation) =>
                {
                    let mut otherwise = clone_block(
                        std::slice::from_ref(&operation),
                        None,
                        &mut builder.values,
                        &mut FxHashMap::default(),
                    );
                    otherwise[0].attributes.set(Key::FALLBACK, ());
                    let otherwise = builder.nested(|builder| {
                        self.emit_known(builder, |builder| builder.block.extend(otherwise))
                    });
                    let mut versions = Operation::new(
                        Kind::If { condition, then: Vec::new(), otherwise },
                        &[],
                        &operation.span,
                    );
                    self.inner_blocks(builder, &mut versions, false);
                    let mark = self.context.enter(&versions, 0, &self.guards);
                    self.inner_blocks(builder, &mut operation, true);
                    self.context.leave(mark);
                    versions.blocks_mut().next().expect("an `If` has two blocks").push(operation);
                    builder.push(versions);
                    continue;
                }
                _ if self.only.is_some() => {}
                _ => self.check_divisor(builder, &operation),
            }
            self.inner_blocks(builder, &mut operation, may_version);
            builder.push(operation);
        }
    }

    fn inner_blocks(&mut self, builder: &mut Builder, operation: &mut Operation, may_version: bool) {
        for position in 0..operation.blocks().count() {
            let mark = self.context.enter(operation, position, &self.guards);
            let block = operation.blocks_mut().nth(position).expect("counted above");
            *block = builder.nested(|builder| self.block(builder, std::mem::take(block), may_version));
            self.context.leave(mark);
        }
    }

    fn check_divisor(&self, builder: &mut Builder, operation: &Operation) {
        if let Some(divisor) = may_divide_by_zero(operation, &builder.values)
            && self.ranges.of(divisor, &builder.values).contains_zero()
        {
            let valid = builder.compare_with(Predicate::NotEqual, divisor, 0);
            builder.check(valid, FaultKind::ZeroDivision, Fault::DIVISION_BY_ZERO, &[]);
        }
    }

    fn check_subscript(&self, builder: &mut Builder, array: Value, axis: usize, index: &Affine) {
        if self.only.as_ref().is_some_and(|only| !only.contains(&array))
            || self.unproven(builder, array, axis, index).is_empty()
        {
            return;
        }
        let details = [index.clone(), self.extent(builder, array, axis)].map(|detail| builder.apply(detail));
        // Read as unsigned, a negative subscript is too large as well.
        let [index, extent] = details.map(|detail| builder.cast(detail, Scalar::unsigned(64)));
        let condition = builder.compare(Predicate::Less, index, extent);
        let message = Fault::out_of_range(builder.values.name(array), axis);
        builder.effect(Kind::Assert {
            condition,
            fault: FaultKind::Index,
            message,
            details: details.to_vec(),
        });
    }

    /// Emits the condition under which the loop needs fewer checks, if there is a useful one.
    fn test_extremes(&mut self, builder: &mut Builder, nest: &Operation) -> Option<Value> {
        let mut margins = IndexSet::new();
        self.gather(builder, nest, &mut Vec::new(), &mut FxHashSet::default(), &mut margins);
        margins.into_iter().take(MAX_TESTS).fold(None, |all, margin| {
            Some(self.emit_known(builder, |builder| {
                let constant = margin.constant;
                let holds = match margin.terms() {
                    [(_, ..0)] => {
                        builder.compare_affine(Predicate::LessEqual, -(margin - constant), constant.into())
                    }
                    _ => {
                        builder.compare_affine(Predicate::GreaterEqual, margin - constant, (-constant).into())
                    }
                };
                all.map_or(holds, |all| builder.binary(Binary::And, all, holds))
            }))
        })
    }

    /// Collects the least value of each unproven margin that is not under a branch.
    fn gather<'nest>(
        &mut self,
        builder: &Builder,
        operation: &'nest Operation,
        loops: &mut Vec<&'nest Loop>,
        inside: &mut FxHashSet<Value>,
        margins: &mut IndexSet<Affine>,
    ) {
        inside.extend(&operation.results);
        match &operation.kind {
            Kind::For(counted) => {
                let mark = self.context.enter(operation, 0, &self.guards);
                loops.push(counted);
                for inner in counted.body.iter() {
                    self.gather(builder, inner, loops, inside, margins);
                }
                loops.pop();
                self.context.leave(mark);
            }
            Kind::Load { array, indices } | Kind::Store { array, indices, .. } => {
                for margin in indices
                    .iter()
                    .enumerate()
                    .flat_map(|(axis, index)| self.unproven(builder, *array, axis, index))
                {
                    let least = loops
                        .iter()
                        .rev()
                        .fold(margin, |margin, counted| self.extreme(&margin, counted, false));
                    let mut usable = least.as_constant().is_none() && least.constant != i64::MIN;
                    least.for_each_value(&mut |value| usable &= !inside.contains(&value));
                    let is_one_value = matches!(least.terms(), [(Atom::Value(_), 1 | -1)]);
                    if usable && (is_one_value || self.ranges.of_affine(&least).fits(Scalar::signed(62))) {
                        margins.insert(least);
                    }
                }
            }
            _ => {}
        }
    }

    /// A bound on the expression over all iterations of a loop.
    fn extreme(&self, expression: &Affine, counted: &Loop, greatest: bool) -> Affine {
        expression.terms().iter().fold(expression.constant.into(), |sum: Affine, (atom, coefficient)| {
            let greatest = greatest == (*coefficient > 0);
            sum + match atom {
                Atom::Value(value) if *value == counted.counter && greatest => {
                    self.guards.expand(&counted.upper[0]) - 1
                }
                Atom::Value(value) if *value == counted.counter => self.guards.expand(&counted.lower[0]),
                Atom::FloorDivide(inner, divisor) => {
                    self.extreme(inner, counted, greatest).floor_divide(*divisor)
                }
                Atom::Modulo(inner, divisor) if inner.uses(counted.counter) => {
                    Affine::from(if greatest { divisor - 1 } else { 0 })
                }
                other => other.clone().into(),
            } * *coefficient
        })
    }
}

/// Drops every assertion and print, as hardware does.
pub fn drop_checks(module: &mut Module) {
    for function in module.functions.values_mut() {
        alluvion_ir::walk_blocks_mut(&mut function.body, &mut |block| {
            block.retain(|operation| !matches!(operation.kind, Kind::Assert { .. } | Kind::Print { .. }))
        });
    }
}
