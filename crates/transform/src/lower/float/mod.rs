//! Any float format as integer and native float arithmetic.
//!
//! ```text
//! c: bfloat16 = a + b    =>    c: uint16 = rounded(float32(a) + float32(b))
//! ```

mod carrier;
mod circuits;
mod parts;
mod reuse;
mod soft;

use alluvion_ir::math::Spelling;
use alluvion_ir::{
    Binary, Builder, Formula, Function, Kind, Module, Operation, Predicate, Scalar, Term, Unary, Value, walk,
};
use alluvion_numeric::FloatFormat;
use rustc_hash::FxHashMap;

use super::retype::{mentions, retype, shown_values};
use super::{lower_fixed_operations, lower_math};
use carrier::Carrier;
pub(super) use parts::Parts;
pub use reuse::copy_reused_floats;
use soft::Soft;

/// Leaves no float type but float32, float64 and the formats that `keep` accepts: each other becomes
/// the unsigned integer of its width. No cast between a float and an integer of over 64 bits remains.
/// Arithmetic runs in float32 or float64 wherever that gives the same bits, which suits a processor.
pub fn lower_bfloat(module: &mut Module, keep: &dyn Fn(FloatFormat) -> bool) {
    lower(module, &|format| is_native(Scalar::Float(format)) || keep(format), true);
}

/// As [`lower_bfloat`], but with integer arithmetic alone, which suits hardware: a narrow format
/// gives a small circuit. Even float32 and float64 stay only if `keep` accepts them.
pub fn lower_floats_to_integers(module: &mut Module, keep: &dyn Fn(FloatFormat) -> bool) {
    lower(module, keep, false);
}

fn lower(module: &mut Module, keep: &dyn Fn(FloatFormat) -> bool, carries: bool) {
    let lowered = |scalar| matches!(scalar, Scalar::Float(format) if !keep(format));
    // These do nothing after the passes that usually come first, and let this one stand alone.
    lower_math(module, Spelling::Integers, &|scalar| !lowered(scalar));
    lower_fixed_operations(module, &|operation, values| {
        let touches_float = |value: &Value| lowered(values.scalar(*value));
        !matches!(operation.kind, Kind::Cast(operand) if [operand, operation.result()].iter().any(touches_float))
    });
    for function in module.functions.values_mut().filter(|function| mentions(function, Scalar::is_float)) {
        let first_new = function.values.count();
        let mut lowering = Lowering { lowered: &lowered, carries, carried: FxHashMap::default() };
        let arrays = lowering.carry_private_arrays(function);
        function.rewrite(|builder, operation| lowering.operation(builder, operation, &arrays));
        // None of the arithmetic that this pass added can fault.
        crate::scalar::remove_unused(&mut function.body, |operation| {
            operation.is_pure() && operation.result().as_u32() as usize >= first_new
        });
    }
    retype(module, &lowered);
}

fn is_native(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::FLOAT32 | Scalar::FLOAT64)
}

fn format_of(float: Term) -> FloatFormat {
    let Scalar::Float(format) = float.scalar() else { unreachable!("expected a float") };
    format
}

struct Lowering<'pass> {
    lowered: &'pass dyn Fn(Scalar) -> bool,
    carries: bool,
    /// The same number in its carrier, for each result that has one. A chain of operations reads
    /// these, so the packing between its links goes unused and is removed.
    carried: FxHashMap<Value, Value>,
}

impl Lowering<'_> {
    fn carrier(&self, scalar: Scalar) -> Option<Carrier> {
        match scalar {
            Scalar::Float(format) if self.carries && !is_native(scalar) => Carrier::of(format),
            _ => None,
        }
    }

    /// Makes local arrays that are only loaded and stored, such as accumulators, hold carried values.
    fn carry_private_arrays(&self, function: &mut Function) -> FxHashMap<Value, Carrier> {
        let mut arrays = FxHashMap::default();
        walk(&function.body, &mut |operation| match operation.kind {
            Kind::Allocate { .. } => {
                let scalar = function.values.scalar(operation.result());
                if let Scalar::Float(format) = scalar
                    && self.carries
                    && (self.lowered)(scalar)
                {
                    arrays.extend(Carrier::for_arrays(format).map(|carrier| (operation.result(), carrier)));
                }
            }
            Kind::Load { .. } | Kind::Store { .. } => {}
            _ => operation.operands().iter().for_each(|operand| _ = arrays.remove(operand)),
        });
        for (array, carrier) in &arrays {
            *function.values[*array].value_type.element_mut() = carrier.scalar();
        }
        arrays
    }

    fn operation(
        &mut self,
        builder: &mut Builder,
        mut operation: Operation,
        arrays: &FxHashMap<Value, Carrier>,
    ) {
        for value in shown_values(&mut operation) {
            if (self.lowered)(builder.scalar(*value)) && builder.scalar(*value) != Scalar::FLOAT64 {
                *value = builder.formula(|formula| self.cast(formula.term(*value), Scalar::FLOAT64).value);
            }
        }
        let needs_lowering = self.needs_lowering(builder, &operation);
        match &mut operation.kind {
            Kind::Store { value, array, .. } if arrays.contains_key(array) => {
                *value = builder.formula(|formula| self.unpack(arrays[array], formula.term(*value)).value);
                builder.push(operation);
            }
            Kind::Load { array, indices } if arrays.contains_key(array) => {
                let (carrier, loaded) = (arrays[array], builder.load(*array, indices.clone()));
                let packed = builder.formula(|formula| self.pack(carrier, formula.term(loaded)).value);
                builder.replace(operation.result(), packed);
            }
            _ if needs_lowering => {
                let target = builder.scalar(operation.result());
                let lowered = builder.formula(|formula| self.compute(formula, &operation.kind, target).value);
                builder.replace(operation.result(), lowered);
            }
            _ => builder.push(operation),
        }
    }

    fn needs_lowering(&self, builder: &Builder, operation: &Operation) -> bool {
        let lowered = |value| (self.lowered)(builder.scalar(value));
        match operation.kind {
            Kind::Unary(_, operand)
            | Kind::Binary(_, operand, _)
            | Kind::Compare(_, operand, _)
            | Kind::Select(_, operand, _)
            | Kind::FusedMultiplyAdd(operand, ..) => lowered(operand),
            Kind::Cast(operand) => {
                let pair = [operand, operation.result()];
                let any = |test: fn(Scalar) -> bool| pair.iter().any(|value| test(builder.scalar(*value)));
                pair.into_iter().any(lowered)
                    || any(Scalar::is_float) && any(|scalar| scalar.is_integer() && scalar.width() > 64)
            }
            _ => false,
        }
    }

    fn unpack<'f>(&self, carrier: Carrier, float: Term<'f>) -> Term<'f> {
        self.carried
            .get(&float.value)
            .map_or_else(|| carrier.unpack(float), |value| float.formula.term(*value))
    }

    fn pack<'f>(&mut self, carrier: Carrier, carried: Term<'f>) -> Term<'f> {
        let float = carrier.pack(carried);
        self.carried.insert(float.value, carried.value);
        float
    }

    fn compute<'f>(&mut self, formula: &'f Formula, kind: &Kind, target: Scalar) -> Term<'f> {
        let term = |value| formula.term(value);
        let (carrier, soft) = (self.carrier(target), Soft { has_floats: self.carries });
        let carried = carrier.and_then(|carrier| {
            let unpack = |value| self.unpack(carrier, term(value));
            match *kind {
                Kind::Unary(operator, operand) => carrier.unary(operator, unpack(operand)),
                Kind::Binary(operator, left, right) => carrier.binary(operator, unpack(left), unpack(right)),
                Kind::FusedMultiplyAdd(x, y, z) => carrier.fused_multiply_add([x, y, z].map(unpack)),
                Kind::Select(condition, x, y) => Some(term(condition).select(unpack(x), unpack(y))),
                _ => None,
            }
        });
        // The first three only move bits, so they do that to the packed form as well.
        let float = match (kind, carrier.zip(carried)) {
            (&Kind::Select(condition, x, y), _) => term(condition).select(term(x), term(y)),
            (&Kind::Unary(operator @ (Unary::Negate | Unary::Absolute), x), _) => {
                soft.unary(operator, term(x))
            }
            (&Kind::Binary(operator @ (Binary::Minimum | Binary::Maximum), x, y), _) => {
                let predicate =
                    if operator == Binary::Minimum { Predicate::Less } else { Predicate::Greater };
                self.compare(predicate, term(y), term(x)).select(term(y), term(x))
            }
            (_, Some((carrier, carried))) => return self.pack(carrier, carried),
            (&Kind::Unary(operator, x), _) => soft.unary(operator, term(x)),
            (&Kind::Binary(operator, x, y), _) => soft.binary(operator, term(x), term(y)),
            (&Kind::FusedMultiplyAdd(x, y, z), _) => soft.fused_multiply_add(term(x), term(y), term(z)),
            (&Kind::Compare(predicate, x, y), _) => self.compare(predicate, term(x), term(y)),
            (&Kind::Cast(x), _) => self.cast(term(x), target),
            _ => unreachable!("{kind:?} does not compute"),
        };
        // A result that folded to an operand may be visible where `carried` is not.
        let is_new = carried.is_some_and(|carried| carried.value < float.value);
        self.carried.extend(carried.filter(|_| is_new).map(|carried| (float.value, carried.value)));
        float
    }

    fn compare<'f>(&self, predicate: Predicate, left: Term<'f>, right: Term<'f>) -> Term<'f> {
        match self.carrier(left.scalar()) {
            Some(carrier) => self.unpack(carrier, left).compare(predicate, self.unpack(carrier, right)),
            None => soft::compare(predicate, left, right),
        }
    }

    fn cast<'f>(&mut self, operand: Term<'f>, target: Scalar) -> Term<'f> {
        self.cast_natively(operand, target)
            .unwrap_or_else(|| Soft { has_floats: self.carries }.cast(operand, target))
    }

    fn cast_natively<'f>(&mut self, operand: Term<'f>, target: Scalar) -> Option<Term<'f>> {
        let source = operand.scalar();
        let exact = match source {
            _ if !self.carries => return None,
            _ if is_native(source) => operand,
            Scalar::Float(_) => self.unpack(self.carrier(source)?, operand),
            _ if source.width() <= FloatFormat::SINGLE.precision() => operand.cast(Scalar::FLOAT32),
            _ if source.width() <= FloatFormat::DOUBLE.precision() => operand.cast(Scalar::FLOAT64),
            _ => return None,
        };
        if is_native(target) || target.is_integer() && target.width() <= 64 {
            return Some(exact.cast(target));
        }
        let carrier = self.carrier(target)?;
        Some(self.pack(carrier, carrier.convert(exact)?))
    }
}
