//! Appends operations to a block, folding constants on the way.

use std::mem;

use num_traits::{One, ToPrimitive, Zero};
use rustc_hash::FxHashMap;

use crate::math::MathFunction;
use crate::{
    Affine, ArrayType, BigInt, Binary, Block, Fault, FaultKind, Kind, Loop, Operation, Predicate, Scalar,
    Span, Substitution, Type, Unary, Value, Values,
};

#[derive(Default)]
pub struct Builder {
    pub values: Values,
    /// The block being built.
    pub block: Block,
    /// The place that new operations are attributed to.
    pub span: Span,
    constants: FxHashMap<Value, BigInt>,
    pub(crate) replaced: Substitution,
}

impl Builder {
    pub fn new(values: Values) -> Self {
        Self { values, ..Self::default() }
    }

    pub fn push(&mut self, operation: Operation) {
        crate::interrupt::checkpoint();
        if let Kind::Constant(raw) = &operation.kind {
            self.constants.insert(operation.result(), raw.clone());
        }
        self.block.push(operation);
    }

    /// Appends an operation with one new result.
    pub fn value(&mut self, kind: Kind, result_type: impl Into<Type>) -> Value {
        let result = self.values.add(result_type);
        self.push(Operation::new(kind, &[result], &self.span));
        result
    }

    /// Appends an operation with no result.
    pub fn effect(&mut self, kind: Kind) -> &mut Operation {
        self.block.push(Operation::new(kind, &[], &self.span));
        self.block.last_mut().expect("just pushed")
    }

    /// The operations that `build` appends, as a block of their own.
    pub fn nested(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        let outer = mem::take(&mut self.block);
        build(self);
        mem::replace(&mut self.block, outer)
    }

    pub fn scalar(&self, value: Value) -> Scalar {
        self.values.scalar(value)
    }

    /// The raw value of a constant that went through this builder.
    pub fn known(&self, value: Value) -> Option<&BigInt> {
        self.constants.get(&value)
    }

    /// The constant with the low bits of `raw`.
    pub fn constant(&mut self, scalar: Scalar, raw: impl Into<BigInt>) -> Value {
        self.value(Kind::Constant(scalar.wrap(raw.into())), scalar)
    }

    /// `number` converted to `scalar`.
    pub fn number(&mut self, scalar: Scalar, number: f64) -> Value {
        self.constant(scalar, scalar.encode_f64(number))
    }

    pub fn unary(&mut self, operator: Unary, operand: Value) -> Value {
        let scalar = self.scalar(operand);
        match self.known(operand) {
            Some(raw) => self.constant(scalar, operator.evaluate(scalar, raw)),
            None => self.value(Kind::Unary(operator, operand), scalar),
        }
    }

    /// The result has the left operand's type.
    pub fn binary(&mut self, operator: Binary, left: Value, right: Value) -> Value {
        self.binary_to(self.scalar(left), operator, left, right)
    }

    /// With a raw constant of the left operand's type on the right.
    pub fn binary_with(&mut self, operator: Binary, left: Value, raw: impl Into<BigInt>) -> Value {
        let right = self.constant(self.scalar(left), raw);
        self.binary(operator, left, right)
    }

    /// With a result type of its own, which only fixed point may have.
    pub fn binary_to(&mut self, result: Scalar, operator: Binary, left: Value, right: Value) -> Value {
        if let (Some(x), Some(y)) = (self.known(left), self.known(right))
            && let Some(raw) = operator.evaluate(result, (self.scalar(left), x), (self.scalar(right), y))
        {
            return self.constant(result, raw);
        }
        if result.is_integer() {
            use Binary::*;
            let is = |value, test: fn(&BigInt) -> bool| self.known(value).is_some_and(test);
            match operator {
                Add | Subtract | Or | Xor | ShiftLeft | ShiftRight if is(right, BigInt::is_zero) => {
                    return left;
                }
                Add | Or | Xor if is(left, BigInt::is_zero) => return right,
                Multiply | Divide | FloorDivide if is(right, BigInt::is_one) => return left,
                Multiply if is(left, BigInt::is_one) => return right,
                Multiply | And if is(left, BigInt::is_zero) => return left,
                Multiply | And if is(right, BigInt::is_zero) => return right,
                And if result == Scalar::BOOL && is(left, BigInt::is_one) => return right,
                And if result == Scalar::BOOL && is(right, BigInt::is_one) => return left,
                _ => {}
            }
        }
        self.value(Kind::Binary(operator, left, right), result)
    }

    pub fn compare(&mut self, predicate: Predicate, left: Value, right: Value) -> Value {
        match (self.known(left), self.known(right)) {
            (Some(x), Some(y)) => self.constant(Scalar::BOOL, predicate.evaluate(self.scalar(left), x, y)),
            _ => self.value(Kind::Compare(predicate, left, right), Scalar::BOOL),
        }
    }

    /// With a raw constant of the left operand's type on the right.
    pub fn compare_with(&mut self, predicate: Predicate, left: Value, raw: impl Into<BigInt>) -> Value {
        let right = self.constant(self.scalar(left), raw);
        self.compare(predicate, left, right)
    }

    /// Compares two affine expressions, in the form that the analyses read as a guard.
    pub fn compare_affine(&mut self, predicate: Predicate, left: Affine, right: Affine) -> Value {
        let (left, right) = (self.apply(left), self.apply(right));
        self.compare(predicate, left, right)
    }

    /// Flips every bit of an integer; for a `bool`, its opposite.
    pub fn not(&mut self, operand: Value) -> Value {
        self.binary_with(Binary::Xor, operand, -1)
    }

    pub fn select(&mut self, condition: Value, chosen: Value, otherwise: Value) -> Value {
        match self.known(condition) {
            Some(raw) if raw.is_zero() => otherwise,
            Some(_) => chosen,
            None if chosen == otherwise => chosen,
            None => self.value(Kind::Select(condition, chosen, otherwise), self.scalar(chosen)),
        }
    }

    pub fn cast(&mut self, operand: Value, target: Scalar) -> Value {
        let source = self.scalar(operand);
        if source == target {
            operand
        } else if let Some(raw) = self.known(operand) {
            self.constant(target, target.convert(source, raw))
        } else if [source, target].contains(&Scalar::Index) && !(source.is_integer() && target.is_integer()) {
            let integer = self.cast(operand, Scalar::INT64);
            self.cast(integer, target)
        } else {
            self.value(Kind::Cast(operand), target)
        }
    }

    pub fn bitcast(&mut self, operand: Value, target: Scalar) -> Value {
        let source = self.scalar(operand);
        if source == target || source.is_integer() && target.is_integer() {
            self.cast(operand, target)
        } else if let Some(raw) = self.known(operand) {
            self.constant(target, raw.clone())
        } else {
            self.value(Kind::Bitcast(operand), target)
        }
    }

    pub fn fused_multiply_add(&mut self, left: Value, right: Value, addend: Value) -> Value {
        self.value(Kind::FusedMultiplyAdd(left, right, addend), self.scalar(left))
    }

    pub fn math(&mut self, function: MathFunction, arguments: &[Value]) -> Value {
        self.value(Kind::Math(function, arguments.to_vec()), self.scalar(arguments[0]))
    }

    pub fn apply(&mut self, expression: Affine) -> Value {
        let expression = self.fold(&expression);
        match (expression.as_value(), expression.as_constant()) {
            (Some(value), _) => value,
            (_, Some(constant)) => self.constant(Scalar::Index, constant),
            _ => self.value(Kind::Apply(expression), Scalar::Index),
        }
    }

    /// The minimum or the maximum of a loop's bounds.
    pub fn extreme(&mut self, operator: Binary, bounds: &[Affine]) -> Value {
        let bounds: Vec<_> = bounds.iter().map(|bound| self.apply(bound.clone())).collect();
        bounds
            .into_iter()
            .reduce(|left, right| self.binary(operator, left, right))
            .expect("a loop has bounds")
    }

    /// An integer as a subscript or a bound.
    pub fn index(&mut self, integer: Value) -> Affine {
        let index = self.cast(integer, Scalar::Index);
        self.fold(&index.into())
    }

    fn fold(&self, expression: &Affine) -> Affine {
        expression
            .map(&mut |value| self.known(value).and_then(BigInt::to_i64).map_or(value.into(), Affine::from))
    }

    pub fn allocate(&mut self, array: ArrayType, name: Option<&str>) -> Value {
        let result = self.value(Kind::Allocate { zeroed: true }, array);
        self.values[result].name = name.map(str::to_owned);
        result
    }

    /// A scalar variable: an array with no dimensions.
    pub fn variable(&mut self, scalar: Scalar, name: Option<&str>) -> Value {
        self.allocate(ArrayType::new(scalar, []), name)
    }

    pub fn load(&mut self, array: Value, indices: Vec<Affine>) -> Value {
        self.value(Kind::Load { array, indices }, self.scalar(array))
    }

    pub fn store(&mut self, value: Value, array: Value, indices: Vec<Affine>) {
        self.effect(Kind::Store { value, array, indices });
    }

    /// Stores a raw constant in a scalar variable.
    pub fn set(&mut self, variable: Value, raw: impl Into<BigInt>) {
        let value = self.constant(self.scalar(variable), raw);
        self.store(value, variable, Vec::new());
    }

    /// The extent of one dimension of an array, known or not.
    pub fn extent(&mut self, array: Value, axis: usize) -> Affine {
        match self.values[array].value_type.shape()[axis] {
            crate::DYNAMIC => self.value(Kind::Length(array), Scalar::Index).into(),
            extent => (extent as i64).into(),
        }
    }

    pub fn for_range(
        &mut self,
        name: Option<&str>,
        lower: Affine,
        upper: Affine,
        body: impl FnOnce(&mut Self, Value),
    ) -> &mut Operation {
        let counter = self.values.add(Scalar::Index);
        self.values[counter].name = name.map(str::to_owned);
        let body = self.nested(|builder| body(builder, counter));
        self.effect(Kind::For(Loop { counter, lower: vec![lower], upper: vec![upper], step: 1, body }))
    }

    /// A nest of unnamed loops over every position in `shape`.
    pub fn for_each_position(&mut self, shape: &[usize], body: impl FnOnce(&mut Self, Vec<Affine>)) {
        let counters = self.counters_for(shape);
        let block =
            self.nested(|builder| body(builder, counters.iter().copied().map(Affine::from).collect()));
        self.push_nest(&counters, shape, block);
    }

    pub fn counters_for(&mut self, shape: &[usize]) -> Vec<Value> {
        shape.iter().map(|_| self.values.add(Scalar::Index)).collect()
    }

    /// Appends `body` inside one loop from zero for each counter.
    pub fn push_nest(&mut self, counters: &[Value], shape: &[usize], body: Block) {
        let nest = counters.iter().zip(shape).rev().fold(body, |body, (&counter, &extent)| {
            let bounds =
                Loop { counter, lower: vec![0.into()], upper: vec![(extent as i64).into()], step: 1, body };
            vec![Operation::new(Kind::For(bounds), &[], &self.span)]
        });
        self.block.extend(nest);
    }

    /// Copies every element between two arrays of one type.
    pub fn copy(&mut self, source: Value, target: Value) {
        self.for_each_position(&self.values.array(target).shape.clone(), |builder, position| {
            let element = builder.load(source, position.clone());
            builder.store(element, target, position);
        });
    }

    pub fn fill(&mut self, target: Value, element: Value) {
        self.for_each_position(&self.values.array(target).shape.clone(), |builder, position| {
            builder.store(element, target, position)
        });
    }

    pub fn if_then(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let then = self.nested(then);
        self.effect(Kind::If { condition, then, otherwise: Vec::new() });
    }

    pub fn break_if(&mut self, condition: Value) {
        self.if_then(condition, |builder| {
            builder.effect(Kind::Break);
        });
    }

    /// A fault unless `index` lies along this axis of an array, or of an array of streams.
    pub fn check_subscript(&mut self, array: Value, axis: usize, index: &Affine) {
        let extent = self.extent(array, axis);
        let [index, extent] = [index.clone(), extent].map(|expression| self.apply(expression));
        let above = self.compare_with(Predicate::GreaterEqual, index, 0);
        let below = self.compare(Predicate::Less, index, extent);
        let inside = self.binary(Binary::And, above, below);
        let message = Fault::out_of_range(self.values.name(array), axis).join("{}");
        self.check(inside, FaultKind::Index, &message, &[index, extent]);
    }

    /// A fault unless `condition` holds. Each `{}` in the message stands for one detail.
    pub fn check(&mut self, condition: Value, fault: FaultKind, message: &str, details: &[Value]) {
        if !self.known(condition).is_some_and(BigInt::is_one) {
            let message = message.splitn(details.len() + 1, "{}").map(str::to_owned).collect();
            self.effect(Kind::Assert { condition, fault, message, details: details.to_vec() });
        }
    }
}
