//! Activations, normalisations and other functions of each element.

use alluvion_ir::math::MathFunction;
use alluvion_ir::{Binary, Element, Kind, Scalar, Unary};
use alluvion_numeric::{FixedFormat, Overflow, Rounding};

use super::arguments::Arguments;
use super::reductions::Reduction;
use crate::function::Lowering;
use crate::syntax::Operator::{Add, Divide, Multiply, Subtract};
use crate::typing::common_type;
use crate::view::View;
use crate::{Compiled, Term};

/// The formats of an operation with several steps. A narrow float could not even hold the count
/// that a mean divides by, so the steps have at least float32 and only the result is rounded to it.
pub struct Precision {
    pub working: Scalar,
    result: Scalar,
}

impl Precision {
    pub fn of(lowering: &mut Lowering, call: &Arguments, operands: &[&Term]) -> Compiled<Self> {
        match call.dtype(lowering)? {
            Some(Element { scalar, .. }) if scalar.is_float() => {
                return Ok(Self { working: scalar, result: scalar });
            }
            Some(_) => return Err(call.refuse(lowering, "dtype", "a float type")),
            None => {}
        }
        let mut samples = Vec::new();
        for operand in operands {
            let Some(view) = lowering.as_view(operand)? else {
                samples.push((*operand).clone());
                continue;
            };
            let scalar = lowering
                .source_width(operand)
                .map_or(view.element.scalar, |width| Scalar::signed(width.max(1)));
            samples.push(Term::Typed(scalar, 0.into()));
        }
        let result = lowering.float_type(&samples)?;
        Ok(Self { working: common_type(result, Scalar::FLOAT32), result })
    }

    fn enter(&self, lowering: &mut Lowering, number: Term) -> Compiled<Term> {
        lowering.convert(number, self.working).map(Term::Scalar)
    }

    pub fn leave(&self, lowering: &mut Lowering, number: Term) -> Compiled<Term> {
        lowering.convert(number, self.result).map(Term::Scalar)
    }

    /// The last step of an operation.
    pub fn divide(
        &self,
        lowering: &mut Lowering,
        name: &str,
        dividend: Term,
        divisor: Term,
    ) -> Compiled<Term> {
        lowering.map(name, [dividend, divisor], |lowering, [dividend, divisor]| {
            let quotient = lowering.scalar_binary(Divide, dividend, divisor)?;
            self.leave(lowering, quotient)
        })
    }
}

fn array_of(term: Term) -> View {
    let Term::Array(view) = term else { unreachable!("its operand is an array") };
    view
}

/// The steps of a softmax in fixed point. The powers' errors together, and the reciprocal's, each come to a
/// quarter of the result's last place, which leaves half of it for the last rounding.
struct SoftmaxFormats {
    gap: Scalar,
    power: Scalar,
    total: Scalar,
    reciprocal: Scalar,
    result: FixedFormat,
}

impl SoftmaxFormats {
    /// `None` unless the input is fixed point, and all the steps are narrow enough.
    fn of(input: Scalar, count: usize, result: FixedFormat) -> Option<Self> {
        let unsigned = |whole: u32, fraction: i32| {
            Some(Scalar::Fixed(FixedFormat::new(whole + u32::try_from(fraction).ok()?, fraction, false)))
        };
        // The greatest element's power is exactly one.
        let fraction = result.fraction + 2 + count.saturating_sub(1).next_power_of_two().ilog2() as i32;
        let formats = Self {
            gap: Scalar::Fixed(FixedFormat::new(input.width() + 1, input.fraction(), true)),
            power: unsigned(1, fraction)?,
            total: unsigned(count.max(1).ilog2() + 1, fraction)?,
            reciprocal: unsigned(1, result.fraction + 2)?,
            result,
        };
        let is_defined = MathFunction::Exp.validate(formats.gap, formats.power).is_ok()
            && MathFunction::Reciprocal.validate(formats.total, formats.reciprocal).is_ok();
        (input.is_fixed() && is_defined).then_some(formats)
    }

    fn softmax(
        &self,
        lowering: &mut Lowering,
        call: &Arguments,
        input: View,
        axes: &[usize],
    ) -> Compiled<Term> {
        let apply = |lowering: &mut Lowering, function, operand: Term, [from, to]: [Scalar; 2]| {
            let operand = lowering.convert(operand, from)?;
            Ok(Term::Scalar(lowering.builder.value(Kind::Math(function, vec![operand]), to)))
        };
        let peak = Reduction::new(input.clone(), axes, true).extreme(
            lowering,
            &call.step("max"),
            Binary::Maximum,
        )?;
        let powers =
            lowering.map(&call.step("exp"), [Term::Array(input), peak], |lowering, [number, peak]| {
                let gap = lowering.scalar_binary(Subtract, number, peak)?;
                apply(lowering, MathFunction::Exp, gap, [self.gap, self.power])
            })?;
        let rows = Reduction::new(array_of(powers.clone()), axes, true);
        let total = rows.sum(lowering, &call.step("sum"), self.total.into())?;
        let reciprocal = lowering.map(&call.step("reciprocal"), [total], |lowering, [total]| {
            apply(lowering, MathFunction::Reciprocal, total, [self.total, self.reciprocal])
        })?;
        lowering.map(&call.nest, [powers, reciprocal], |lowering, [power, reciprocal]| {
            let nearest =
                FixedFormat { rounding: Rounding::NearestUp, overflow: Overflow::Saturate, ..self.result };
            let share = lowering.scalar_binary(Multiply, power, reciprocal)?;
            let share = lowering.convert(share, Scalar::Fixed(nearest))?;
            Ok(Term::Scalar(lowering.builder.bitcast(share, Scalar::Fixed(self.result))))
        })
    }
}

pub fn softmax(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let input = call.array(lowering, "x")?;
    let axes = call.axes(lowering, "axis", input.rank())?.unwrap_or(vec![input.rank() - 1]);
    if let Some(Scalar::Fixed(result)) = fixed_result(lowering, call)?
        && let count = Reduction::new(input.clone(), &axes, true).count()
        && let Some(formats) = SoftmaxFormats::of(input.element.scalar, count, result)
    {
        return formats.softmax(lowering, call, input, &axes);
    }
    let precision = Precision::of(lowering, call, &[&Term::Array(input.clone())])?;
    let peak =
        Reduction::new(input.clone(), &axes, true).extreme(lowering, &call.step("max"), Binary::Maximum)?;
    let powers =
        lowering.map(&call.step("exp"), [Term::Array(input), peak], |lowering, [number, peak]| {
            let (number, peak) = (precision.enter(lowering, number)?, precision.enter(lowering, peak)?);
            let below = lowering.scalar_binary(Subtract, number, peak)?;
            lowering.math(MathFunction::Exp, vec![below], precision.working)
        })?;
    let rows = Reduction::new(array_of(powers.clone()), &axes, true);
    let total = rows.sum(lowering, &call.step("sum"), precision.working.into())?;
    precision.divide(lowering, &call.nest, powers, total)
}

/// Over as many of the last axes as `gamma` or `beta` has.
pub fn layernorm(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let input = call.array(lowering, "x")?;
    let (mut operands, mut rank) = ([Term::Array(input.clone()), Term::integer(1), Term::integer(0)], 1);
    for (position, parameter) in [(1, "gamma"), (2, "beta")] {
        let Some(given) = call.get(parameter) else { continue };
        let view = lowering.as_view(given)?;
        if let Some(shape) = view.as_ref().map(View::shape) {
            if !input.shape().ends_with(&shape) {
                let problem = format!(
                    "needs `{parameter}` to match the last axes of {:?}, not {shape:?}",
                    input.shape()
                );
                return Err(call.shape_error(lowering, problem));
            }
            rank = rank.max(shape.len());
        }
        operands[position] = view.map_or(given.clone(), Term::Array);
    }
    let precision = Precision::of(lowering, call, &operands.each_ref())?;
    let (working, axes): (_, Vec<_>) = (precision.working, (input.rank() - rank..input.rank()).collect());
    let epsilon = precision.enter(lowering, call.get("eps").cloned().unwrap_or(Term::Float(1e-5)))?;
    let rows = Reduction::new(input, &axes, true);
    let count = Term::integer(rows.count());
    let total = rows.sum(lowering, &call.step("sum"), working.into())?;
    let mean = lowering.map(&call.step("mean"), [total], |lowering, [total]| {
        lowering.scalar_binary(Divide, total, count.clone())
    })?;
    let [input, gamma, beta] = operands;
    let centred = lowering.map(&call.step("centre"), [input, mean], |lowering, [number, mean]| {
        let number = precision.enter(lowering, number)?;
        lowering.scalar_binary(Subtract, number, mean)
    })?;
    let rows = Reduction::new(array_of(centred.clone()), &axes, true);
    let squares = rows.sum_of(lowering, &call.step("squares"), working.into(), |lowering, _, number| {
        lowering.scalar_binary(Multiply, number.clone(), number)
    })?;
    let deviation = lowering.map(&call.step("deviation"), [squares], |lowering, [squares]| {
        let variance = lowering.scalar_binary(Divide, squares, count)?;
        let variance = lowering.scalar_binary(Add, variance, epsilon).and_then(|sum| lowering.number(sum))?;
        Ok(Term::Scalar(lowering.builder.unary(Unary::SquareRoot, variance)))
    })?;
    lowering.map(
        &call.nest,
        [centred, deviation, gamma, beta],
        |lowering, [centred, deviation, gamma, beta]| {
            let (gamma, beta) = (precision.enter(lowering, gamma)?, precision.enter(lowering, beta)?);
            let standard = lowering.scalar_binary(Divide, centred, deviation)?;
            let result = lowering.add_product(beta, standard, gamma)?;
            precision.leave(lowering, result)
        },
    )
}

/// The fixed-point type that an operation is to give: its `dtype`, or else the one that stores its result.
fn fixed_result(lowering: &mut Lowering, call: &Arguments) -> Compiled<Option<Scalar>> {
    let given = call.dtype(lowering)?.map(|element| element.scalar);
    Ok(given.or(lowering.stored_fixed_type()).filter(|scalar| scalar.is_fixed()))
}

fn activation(lowering: &mut Lowering, call: &Arguments, function: MathFunction) -> Compiled<Term> {
    let (fixed, is_given) = (fixed_result(lowering, call)?, call.dtype(lowering)?.is_some());
    lowering.map(&call.nest, [call.term("x")], |lowering, [number]| {
        if (fixed.is_some() || !is_given)
            && let Some(result) = lowering.fixed_math(function, std::slice::from_ref(&number), fixed)?
        {
            return Ok(result);
        }
        let precision = Precision::of(lowering, call, &[&number])?;
        lowering.math(function, vec![number], precision.result)
    })
}

pub fn gelu(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let function = match call.get("approximate") {
        None => MathFunction::GeluTanh,
        Some(Term::Text(form)) if form == "tanh" => MathFunction::GeluTanh,
        Some(Term::Text(form)) if form == "none" => MathFunction::Gelu,
        Some(_) => return Err(call.refuse(lowering, "approximate", "\"tanh\" or \"none\"")),
    };
    activation(lowering, call, function)
}

pub fn sigmoid(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    activation(lowering, call, MathFunction::Sigmoid)
}

pub fn relu(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    lowering.map(&call.nest, [call.term("x")], |lowering, [number]| {
        let zero = Term::Typed(lowering.natural_type(&number)?, 0.into());
        lowering.extreme(Binary::Maximum, number, zero)
    })
}

pub fn clip(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    lowering.map(
        &call.nest,
        ["x", "min", "max"].map(|name| call.term(name)),
        |lowering, [number, low, high]| {
            let mut limits = [(Binary::Maximum, low), (Binary::Minimum, high)].into_iter();
            limits.try_fold(number, |number, (operator, limit)| match limit {
                Term::None => Ok(number),
                limit => lowering.extreme_or_nan(operator, number, limit),
            })
        },
    )
}

/// `where(condition, x, y)`
pub fn choose(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let operands = ["condition", "x", "y"].map(|name| call.term(name));
    lowering.map(&call.nest, operands, |lowering, [condition, chosen, other]| {
        lowering.either(condition, chosen, other)
    })
}

/// `x.astype(dtype)`
pub fn convert(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let element = call.dtype(lowering)?.expect("the type is a required argument");
    lowering.map(&call.nest, [call.term("x")], |lowering, [number]| {
        lowering.convert_element(number, &element).map(Term::Scalar)
    })
}

impl Lowering<'_, '_> {
    /// One of two numbers that are both computed already.
    pub(super) fn either(&mut self, condition: Term, chosen: Term, other: Term) -> Compiled<Term> {
        let (chosen, other) = self.with_fixed_literal(chosen, other)?;
        let scalar = self.either_type(&chosen, &other)?;
        let truth = self.truth(condition).and_then(|truth| self.convert(truth, Scalar::BOOL))?;
        let operands = [chosen.clone(), other.clone()];
        let (chosen, other) = (self.convert(chosen, scalar)?, self.convert(other, scalar)?);
        let result = self.builder.select(truth, chosen, other);
        self.pass_on_origin(&operands, result);
        Ok(Term::Scalar(result))
    }
}
