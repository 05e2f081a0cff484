//! Computes each integer in the fewest bits that give the same answer.
//!
//! Exact arithmetic widens: `c + a * b` on int32 is 65 bits. Two facts bring it back. A value
//! whose range is small needs only that range, and a value whose users read only its low bits
//! needs only those, which for sums, products and bitwise operators holds for their operands too.
//! Both hold for a local array as well, and for a variable of more than 32 bits, which then store
//! only the bits that they need.
//!
//! ```text
//! c = int32(int33(a) + int33(b))    =>    c = a + b    # in 32 bits
//! ```

use alluvion_ir::analysis::{Interval, Ranges, variable_ranges};
use alluvion_ir::{Binary, Builder, Function, Kind, Operation, Scalar, Type, Value, Values, walk};
use cranelift_entity::SecondaryMap;
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Widths {
    /// 8, 16, 32 and multiples of 64 bits.
    Machine,
    /// As `Machine`, from 32 bits up. That takes it for what is computed from a float's bits, because a
    /// vector that has as many lanes as the floats' gains nothing by narrowing, and pays for the conversions.
    Words,
    Any,
    /// Any for what is computed from values of odd widths, and C's own integers for the rest.
    LikeOperands,
}

/// The demand of a user that needs the exact value.
const EVERYTHING: u32 = u32::MAX;

pub fn narrow_widths(function: &mut Function, widths: Widths) {
    let mut plan = Narrowing {
        widths,
        ranges: Ranges::new(function),
        demands: SecondaryMap::new(),
        working: SecondaryMap::new(),
        stored: FxHashMap::default(),
    };
    let mut operations = Vec::new();
    walk(&function.body, &mut |operation| operations.push(operation));
    plan.stored = private_arrays(&operations, &function.values, widths);
    let contents = plan.bound_wide_variables(function, &operations);
    for operation in &operations {
        // Its condition is defined after it in this order, so it must be asked for first.
        if let Kind::While { condition, .. } = operation.kind {
            plan.demands[condition] = EVERYTHING;
        }
    }
    let (exceptions, theirs) = match widths {
        Widths::LikeOperands => (of_odd_widths(function), Widths::Any),
        Widths::Machine => (of_float_bits(function), Widths::Words),
        _ => (SecondaryMap::new(), widths),
    };
    // A load may come before the stores that it reads, so the walk repeats until the arrays' needs
    // settle. Where they keep growing, as with `x[i] >>= 1`, it gives up on that array, then on all.
    for round in 1.. {
        let before = plan.stored.clone();
        for operation in operations.iter().rev() {
            plan.widths =
                if operation.results.iter().any(|result| exceptions[*result]) { theirs } else { widths };
            plan.choose(operation, &function.values);
        }
        if plan.stored == before {
            break;
        }
        plan.stored.retain(|array, bits| round < 3 || round < 6 && before[array] == *bits);
    }
    plan.widths = widths;
    for (variable, range) in &contents {
        let element = function.values[*variable].value_type.element_mut();
        *element = plan.holding(&range.union(&Interval::new(0, 3)), *element);
    }
    for (array, bits) in plan.stored.clone() {
        let element = function.values[array].value_type.element_mut();
        *element = plan.truncated(*element, bits.max(2)).0;
    }
    let mut narrowed = SecondaryMap::<Value, Option<Value>>::new();
    function.rewrite(|builder, operation| plan.apply(builder, operation, &mut narrowed));
}

/// The local arrays of integers that are only loaded and stored, each with no bit read so far.
fn private_arrays(operations: &[&Operation], values: &Values, widths: Widths) -> FxHashMap<Value, u32> {
    let mut arrays = FxHashMap::default();
    for operation in operations {
        match operation.kind {
            Kind::Allocate { .. } => {
                let data = &values[operation.result()];
                let element = data.value_type.element();
                // In C++, an array of one of C's own types stays as it was declared.
                let is_declared = widths == Widths::LikeOperands && !is_odd_width(element);
                if matches!(element, Scalar::Integer { .. })
                    && (!data.value_type.shape().is_empty() || element.width() > 32)
                    && data.record.is_none()
                    && !is_declared
                {
                    arrays.insert(operation.result(), 0);
                }
            }
            Kind::Load { .. } | Kind::Store { .. } => {}
            _ => operation.operands().iter().for_each(|operand| _ = arrays.remove(operand)),
        }
    }
    arrays
}

fn is_odd_width(scalar: Scalar) -> bool {
    !matches!(scalar.width(), 1 | 8 | 16 | 32 | 64)
}

/// The values computed from a parameter or an element whose width C does not have.
fn of_odd_widths(function: &Function) -> SecondaryMap<Value, bool> {
    let is_odd = |value: Value| is_odd_width(function.values.scalar(value));
    let mut odd = SecondaryMap::new();
    for parameter in function.parameters.iter() {
        odd[*parameter] = is_odd(*parameter);
    }
    walk(&function.body, &mut |operation| {
        for result in &operation.results {
            odd[*result] = match operation.is_pure() {
                true => {
                    !function.values.scalar(*result).is_float()
                        && operation.operands().iter().any(|operand| odd[*operand])
                }
                false => is_odd(*result),
            };
        }
    });
    odd
}

/// The values computed from the bits of a float.
fn of_float_bits(function: &Function) -> SecondaryMap<Value, bool> {
    let mut found = SecondaryMap::new();
    walk(&function.body, &mut |operation| match operation.kind {
        Kind::Bitcast(operand) if function.values.scalar(operand).is_float() => {
            found[operation.result()] = true
        }
        _ if operation.is_pure() => {
            found[operation.result()] = operation.operands().iter().any(|operand| found[*operand])
        }
        _ => {}
    });
    found
}

struct Narrowing {
    widths: Widths,
    ranges: Ranges,
    /// How many low bits of each value its users read.
    demands: SecondaryMap<Value, u32>,
    /// The type in which the operation that defines a value will work.
    working: SecondaryMap<Value, Option<Scalar>>,
    /// How many low bits are read of each array that may be narrowed.
    stored: FxHashMap<Value, u32>,
}

fn is_plain_integer(value: Value, values: &Values) -> bool {
    matches!(values[value].value_type, Type::Scalar(Scalar::Integer { .. }))
}

impl Narrowing {
    /// Finds the ranges of the private variables of more than 32 bits, and of what is computed from them.
    fn bound_wide_variables(
        &mut self,
        function: &Function,
        operations: &[&Operation],
    ) -> FxHashMap<Value, Interval> {
        let values = &function.values;
        let is_scalar = |cell: &&Value| values[**cell].value_type.shape().is_empty();
        let starts: Vec<_> =
            self.stored.keys().filter(is_scalar).map(|cell| (*cell, Interval::point(0))).collect();
        if starts.is_empty() {
            return FxHashMap::default();
        }
        let mut contents = variable_ranges(function, &self.ranges, starts);
        contents.retain(|cell, range| range.fits(values.scalar(*cell)));
        for operation in operations {
            match operation.kind {
                Kind::Load { array, .. } if let Some(range) = contents.get(&array) => {
                    self.ranges.set(operation.result(), range.clone());
                }
                _ => self.ranges.record(operation, values),
            }
        }
        contents
    }

    fn round(&self, width: u32) -> u32 {
        match self.widths {
            Widths::Machine | Widths::LikeOperands if width <= 64 => width.next_power_of_two().max(8),
            Widths::Words if width <= 64 => width.next_power_of_two().max(32),
            Widths::Machine | Widths::Words => width.next_multiple_of(64),
            Widths::Any | Widths::LikeOperands => width.max(1),
        }
    }

    /// A type that holds the range, with the sign of `original` where that costs nothing.
    /// `original` itself if the range does not fit it, because then its wrapping matters.
    fn holding(&self, range: &Interval, original: Scalar) -> Scalar {
        let least = range.scalar();
        let [same_sign, other] =
            [original, least].map(|signed| Scalar::integer(self.round(least.width()), signed.is_signed()));
        if !range.fits(original) {
            original
        } else if range.fits(same_sign) {
            same_sign
        } else {
            other
        }
    }

    /// The type for an operation of which `demand` bits are read, and the bits that it reads.
    fn truncated(&self, exact: Scalar, demand: u32) -> (Scalar, u32) {
        let width = if demand < exact.width() { self.round(demand) } else { exact.width() };
        (Scalar::integer(width.min(exact.width()), exact.is_signed()), demand.min(exact.width()))
    }

    fn choose(&mut self, operation: &Operation, values: &Values) {
        match operation.kind {
            Kind::Load { array, .. } if let Some(bits) = self.stored.get_mut(&array) => {
                *bits = self.demands[operation.result()].max(*bits)
            }
            Kind::Store { value, array, .. } if let Some(&bits) = self.stored.get(&array) => {
                self.demands[value] = self.demands[value].max(bits);
                return;
            }
            _ => {}
        }
        let (working, demand) = self.working_type(operation, values).unzip();
        if let Some(&result) = operation.results.first() {
            self.working[result] = working;
        }
        for (position, operand) in operation.operands().into_iter().enumerate() {
            let is_count = position == 1
                && matches!(operation.kind, Kind::Binary(Binary::ShiftLeft | Binary::ShiftRight, ..));
            let demand = demand
                .filter(|demand| !is_count && *demand < values.scalar(operand).width())
                .unwrap_or(EVERYTHING);
            self.demands[operand] = self.demands[operand].max(demand);
        }
    }

    /// The type to work in and the low bits needed of the operands, for an operation that can change.
    fn working_type(&self, operation: &Operation, values: &Values) -> Option<(Scalar, u32)> {
        let result = *operation.results.first()?;
        let range = |value: Value| self.ranges.of(value, values);
        match operation.kind {
            Kind::Compare(_, left, right)
                if is_plain_integer(left, values) && values.scalar(left) != Scalar::BOOL =>
            {
                return Some((
                    self.holding(&range(left).union(&range(right)), values.scalar(left)),
                    EVERYTHING,
                ));
            }
            Kind::Cast(operand) if is_plain_integer(operand, values) && !is_plain_integer(result, values) => {
                return Some((self.holding(&range(operand), values.scalar(operand)), EVERYTHING));
            }
            _ if !is_plain_integer(result, values) => return None,
            _ => {}
        }
        let (original, demand) = (values.scalar(result), self.demands[result]);
        let unwrapped = self.ranges.unwrapped(operation, values)?;
        let exact = if original.width() == 1 { original } else { self.holding(&unwrapped, original) };
        let greatest_count =
            |count: Value| Some(range(count)).filter(Interval::is_non_negative)?.high.to_u32();
        // A count must stay below the new width, and the type must hold it.
        let allows = |(working, _): &(Scalar, u32), count: u32| {
            count < working.width() && working.holds_raw(&count.into())
        };
        match operation.kind {
            Kind::Bitcast(_) => None,
            Kind::Binary(Binary::ShiftLeft, _, count) => {
                let count = greatest_count(count)?;
                Some(self.truncated(exact, demand.max(count.saturating_add(2))))
                    .filter(|plan| allows(plan, count))
            }
            Kind::Binary(Binary::ShiftRight, shifted, count) => {
                let count = greatest_count(count)?;
                Some(self.truncated(self.holding(&range(shifted), original), demand.saturating_add(count)))
                    .filter(|plan| allows(plan, count))
            }
            Kind::Binary(operator, left, right)
                if operator.divides() || matches!(operator, Binary::Minimum | Binary::Maximum) =>
            {
                // A remainder is found by dividing, so the quotient must fit as well.
                let quotient = if operator.divides() {
                    range(left).combine(Binary::Divide, &range(right), 0)
                } else {
                    unwrapped.clone()
                };
                Some((
                    self.holding(
                        &range(left).union(&range(right)).union(&unwrapped).union(&quotient),
                        original,
                    ),
                    EVERYTHING,
                ))
            }
            _ => Some(self.truncated(exact, demand)),
        }
    }

    fn apply(
        &self,
        builder: &mut Builder,
        mut operation: Operation,
        narrowed: &mut SecondaryMap<Value, Option<Value>>,
    ) {
        let result = operation.results.first().copied();
        match operation.kind {
            Kind::Load { array, indices }
                if builder.scalar(array) != builder.scalar(operation.results[0]) =>
            {
                let element = builder.load(array, indices);
                builder.values.pass_name(operation.results[0], element);
                narrowed[operation.results[0]] = Some(element);
                return;
            }
            Kind::Store { value, array, indices } if builder.scalar(array) != builder.scalar(value) => {
                let value = builder.cast(narrowed[value].unwrap_or(value), builder.scalar(array));
                return builder.store(value, array, indices);
            }
            _ => {}
        }
        let Some((result, working)) = result.and_then(|result| Some((result, self.working[result]?))) else {
            operation.for_each_input_mut(
                &mut |operand| {
                    *operand = narrowed[*operand]
                        .map_or(*operand, |narrow| builder.cast(narrow, builder.scalar(*operand)))
                },
                &mut |_| {},
            );
            return builder.push(operation);
        };
        let operand = |builder: &mut Builder, value: Value, scalar| {
            builder.cast(narrowed[value].unwrap_or(value), scalar)
        };
        let original = builder.scalar(result);
        let value = match operation.kind {
            Kind::Constant(raw) => builder.constant(working, raw),
            Kind::Cast(source) => operand(builder, source, working),
            Kind::Binary(operator, left, right) => {
                let (left, right) = (operand(builder, left, working), operand(builder, right, working));
                builder.binary(operator, left, right)
            }
            Kind::Compare(predicate, left, right) => {
                let (left, right) = (operand(builder, left, working), operand(builder, right, working));
                builder.compare(predicate, left, right)
            }
            Kind::Select(condition, chosen, otherwise) => {
                let (chosen, otherwise) =
                    (operand(builder, chosen, working), operand(builder, otherwise, working));
                let condition = operand(builder, condition, Scalar::BOOL);
                builder.select(condition, chosen, otherwise)
            }
            _ => unreachable!("only these have a working type"),
        };
        // A condition keeps its type, because a `While` has no place to convert it back.
        if is_plain_integer(result, &builder.values) && original != Scalar::BOOL {
            builder.values.pass_name(result, value);
            narrowed[result] = Some(value);
        } else {
            let converted = builder.cast(value, original);
            builder.replace(result, converted);
        }
    }
}
