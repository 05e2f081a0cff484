//! Folds constants, shares equal subexpressions, forwards scalar variables, and raises integer
//! arithmetic on loop counters to affine form.
//!
//! ```text
//! k: int32 = 2 * i + 1          =>      A[2 * i + 1] = 0
//! A[k] = 0
//! ```

use alluvion_ir::analysis::{Effects, Ranges};
use alluvion_ir::{
    Affine, BigInt, Binary, Block, Builder, Kind, Module, Operation, Predicate, Scalar, Unary, Value,
};
use indexmap::IndexMap;
use num_traits::Zero;
use rustc_hash::{FxBuildHasher, FxHashMap};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variables {
    /// A load of a scalar variable becomes the value last stored, where that is known.
    Forward,
    /// The user's variables stay, for code that people will read.
    KeepNamed,
}

pub fn simplify(module: &mut Module, variables: Variables) {
    let effects = Effects::new(module);
    for function in module.functions.values_mut() {
        let mut simplifier = Simplifier {
            effects: &effects,
            variables,
            ranges: Ranges::default(),
            available: IndexMap::default(),
            affine: FxHashMap::default(),
            contents: FxHashMap::default(),
        };
        function.rebuild(|builder, body| simplifier.operations(builder, body));
    }
    super::remove_dead_code(module);
}

/// What makes two pure operations equal.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Constant(BigInt),
    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    Compare(Predicate, Value, Value),
    Select(Value, Value, Value),
    Cast(Value),
    Bitcast(Value),
    Apply(Affine),
    Length(Value),
}

struct Simplifier<'module> {
    effects: &'module Effects,
    variables: Variables,
    ranges: Ranges,
    /// In order of definition, so that leaving a block is a truncation.
    available: IndexMap<(Key, Scalar), Value, FxBuildHasher>,
    /// The integers that equal an affine expression.
    affine: FxHashMap<Value, Affine>,
    /// What each scalar variable holds. `None` is its first zero.
    contents: FxHashMap<Value, Option<Value>>,
}

impl Simplifier<'_> {
    fn operations(&mut self, builder: &mut Builder, block: Block) {
        for mut operation in block {
            builder.span = operation.span.clone();
            builder.update(&mut operation);
            operation
                .for_each_input_mut(&mut |_| {}, &mut |expression| *expression = self.expand(expression));
            if operation.is_pure() {
                let (old, new) = (operation.result(), self.pure(builder, operation));
                builder.replace(old, new);
            } else if operation.blocks().next().is_some() {
                self.structured(builder, operation);
            } else {
                self.statement(builder, operation);
            }
        }
    }

    /// Writes out the values that are themselves affine, and drops divisions that do nothing.
    fn expand(&self, expression: &Affine) -> Affine {
        if expression.depth() > 8 {
            return expression.clone();
        }
        let expanded = expression.map(&mut |value| self.affine.get(&value).cloned().unwrap_or(value.into()));
        expanded.terms().iter().fold(expanded.constant.into(), |sum: Affine, (atom, coefficient)| {
            use alluvion_ir::Atom::{FloorDivide, Modulo};
            sum + match atom {
                FloorDivide(inner, divisor) if self.ranges.of_affine(inner).is_below(*divisor) => 0.into(),
                Modulo(inner, divisor) if self.ranges.of_affine(inner).is_below(*divisor) => {
                    (**inner).clone()
                }
                other => Affine::from(other.clone()),
            } * *coefficient
        })
    }

    fn pure(&mut self, builder: &mut Builder, operation: Operation) -> Value {
        let scalar = builder.scalar(operation.result());
        let folded = builder.nested(|builder| {
            let value = self.fold(builder, &operation, scalar);
            builder.replace(operation.result(), value);
        });
        for step in folded {
            self.share(builder, step);
        }
        // The folded value may in turn have been shared with an earlier one.
        builder.replacement(builder.replacement(operation.result()))
    }

    fn fold(&mut self, builder: &mut Builder, operation: &Operation, scalar: Scalar) -> Value {
        let range = |value: Value| self.ranges.of(value, &builder.values);
        match operation.kind {
            Kind::Unary(operator, operand) => builder.unary(operator, operand),
            Kind::Binary(operator, left, right) => builder.binary_to(scalar, operator, left, right),
            Kind::Select(condition, chosen, otherwise) => builder.select(condition, chosen, otherwise),
            Kind::Compare(predicate, left, right) if builder.scalar(left).is_integer() => {
                let difference = range(left).combine(Binary::Subtract, &range(right), 0);
                let signs = [&difference.low, &difference.high].map(|end| end.cmp(&BigInt::ZERO));
                let outcomes =
                    signs.into_iter().chain(difference.contains_zero().then_some(std::cmp::Ordering::Equal));
                let outcomes: Vec<_> = outcomes.map(|order| predicate.holds(Some(order))).collect();
                match (self.affine.get(&left), self.affine.get(&right)) {
                    _ if outcomes.iter().all(|outcome| *outcome == outcomes[0]) => {
                        builder.constant(scalar, outcomes[0])
                    }
                    (Some(left), Some(right)) => {
                        builder.compare_affine(predicate, left.clone(), right.clone())
                    }
                    _ => builder.compare(predicate, left, right),
                }
            }
            Kind::Compare(predicate, left, right) => builder.compare(predicate, left, right),
            Kind::Cast(operand) if scalar == Scalar::Index && self.affine.contains_key(&operand) => {
                builder.apply(self.affine[&operand].clone())
            }
            Kind::Cast(operand) => builder.cast(operand, scalar),
            Kind::Bitcast(operand) => builder.bitcast(operand, scalar),
            Kind::Apply(ref expression) => builder.apply(expression.clone()),
            Kind::Length(array) if !builder.values.array(array).is_dynamic() => {
                builder.constant(scalar, builder.values.array(array).shape[0])
            }
            _ => builder.value(operation.kind.clone(), scalar),
        }
    }

    /// Appends a pure operation, unless an equal one is visible.
    fn share(&mut self, builder: &mut Builder, mut operation: Operation) {
        builder.update(&mut operation);
        let result = operation.result();
        let key = match operation.kind.clone() {
            Kind::Constant(raw) => Key::Constant(raw),
            Kind::Unary(operator, operand) => Key::Unary(operator, operand),
            Kind::Binary(operator, left, right) => Key::Binary(operator, left, right),
            Kind::Compare(predicate, left, right) => Key::Compare(predicate, left, right),
            Kind::Select(condition, chosen, otherwise) => Key::Select(condition, chosen, otherwise),
            Kind::Cast(operand) => Key::Cast(operand),
            Kind::Bitcast(operand) => Key::Bitcast(operand),
            Kind::Apply(expression) => Key::Apply(expression),
            Kind::Length(array) => Key::Length(array),
            _ => return builder.push(operation),
        };
        let shared = *self.available.entry((key, builder.scalar(result))).or_insert(result);
        builder.replace(result, shared);
        if shared == result {
            self.ranges.record(&operation, &builder.values);
            if let Some(form) = super::affine_form(&operation, &builder.values, &self.ranges, &self.affine) {
                self.affine.insert(result, form);
            }
            builder.push(operation);
        }
    }

    fn is_forwarded(&self, builder: &Builder, array: Value) -> bool {
        builder.values.array(array).shape.is_empty()
            && (self.variables == Variables::Forward || builder.values[array].name.is_none())
    }

    fn statement(&mut self, builder: &mut Builder, operation: Operation) {
        match operation.kind {
            Kind::Allocate { .. } if self.is_forwarded(builder, operation.result()) => {
                _ = self.contents.insert(operation.result(), None)
            }
            Kind::Store { value, array, .. } if self.is_forwarded(builder, array) => {
                _ = self.contents.insert(array, Some(value))
            }
            Kind::Load { array, .. } if self.is_forwarded(builder, array) => {
                match self.contents.get(&array).copied() {
                    Some(Some(value)) => return builder.replace(operation.result(), value),
                    Some(None) => {
                        return self
                            .share(builder, Operation { kind: Kind::Constant(BigInt::ZERO), ..operation });
                    }
                    None => _ = self.contents.insert(array, Some(operation.result())),
                }
            }
            Kind::Assert { condition, .. } if builder.known(condition).is_some_and(|raw| !raw.is_zero()) => {
                return;
            }
            _ => self.forget_written(builder, &operation),
        }
        builder.push(operation);
    }

    fn forget_written(&mut self, builder: &Builder, operation: &Operation) {
        if !self.contents.is_empty() && !matches!(operation.kind, Kind::Load { .. } | Kind::Store { .. }) {
            let usage = self.effects.usage(std::slice::from_ref(operation), &builder.values);
            usage
                .iter()
                .filter(|(_, usage)| usage.written)
                .for_each(|(array, _)| _ = self.contents.remove(array));
        }
    }

    fn structured(&mut self, builder: &mut Builder, mut operation: Operation) {
        match &mut operation.kind {
            Kind::If { condition, then, otherwise } => {
                let taken = builder.known(*condition).map(|raw| if raw.is_zero() { otherwise } else { then });
                // A jump must stay the last operation of a block of its own.
                if let Some(taken) = taken.filter(|taken| !taken.last().is_some_and(Operation::is_jump)) {
                    return self.operations(builder, std::mem::take(taken));
                }
            }
            Kind::For(counted) if counted.trip_count() == Some(0) => return,
            _ => {}
        }
        self.ranges.record(&operation, &builder.values);
        let repeats = !matches!(operation.kind, Kind::If { .. });
        let before = (!repeats).then(|| self.contents.clone());
        self.forget_written(builder, &operation);
        let after = self.contents.clone();
        for block in operation.blocks_mut() {
            let visible = self.available.len();
            self.contents = before.as_ref().unwrap_or(&after).clone();
            *block = builder.nested(|builder| self.operations(builder, std::mem::take(block)));
            self.available.truncate(visible);
        }
        self.contents = after;
        // A `While` reads its condition from inside its test.
        builder.update(&mut operation);
        builder.push(operation);
    }
}
