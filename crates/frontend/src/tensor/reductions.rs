//! Sums, extremes and truth over some axes of an array, or all.

use alluvion_ir::{Affine, Binary, Element, Predicate, Scalar, Unary};

use super::arguments::Arguments;
use super::layers::Precision;
use crate::function::Lowering;
use crate::syntax::Operator;
use crate::typing::common_type;
use crate::view::View;
use crate::{Annotation, Compiled, Term};

/// An array whose axes are divided into those that stay and those that are folded away.
pub struct Reduction {
    /// With the folded axes last.
    source: View,
    folded: Vec<usize>,
    /// The result's shape, with or without an axis of 1 in place of each folded one.
    shape: Vec<usize>,
    /// The axes of the result that are not such stand-ins.
    kept: Vec<usize>,
    /// Whether the array's last axis is folded.
    along_rows: bool,
}

impl Reduction {
    pub fn new(source: View, axes: &[usize], keep_dimensions: bool) -> Self {
        let whole = source.shape();
        let (folded, stay): (Vec<_>, Vec<_>) = (0..whole.len()).partition(|axis| axes.contains(axis));
        let (shape, kept) = match keep_dimensions {
            true => (
                (0..whole.len()).map(|axis| if axes.contains(&axis) { 1 } else { whole[axis] }).collect(),
                stay.clone(),
            ),
            false => (stay.iter().map(|axis| whole[*axis]).collect(), (0..stay.len()).collect()),
        };
        let source = source.permuted(stay.iter().chain(&folded).copied());
        let along_rows = folded.last().is_some_and(|axis| axis + 1 == whole.len());
        Self { source, folded: folded.iter().map(|axis| whole[*axis]).collect(), shape, kept, along_rows }
    }

    pub fn count(&self) -> usize {
        self.folded.iter().product()
    }

    /// A result that starts as `start`, and the same without its stand-in axes.
    fn result(&self, lowering: &mut Lowering, element: Element, start: Term) -> Compiled<(View, View)> {
        let whole = lowering.zeros(element, self.shape.clone())?;
        let stand_ins = (0..whole.rank()).filter(|axis| !self.kept.contains(axis));
        let ordered = whole.clone().permuted(stand_ins.chain(self.kept.iter().copied()));
        let cells = (self.kept.len()..whole.rank()).fold(ordered, |view, _| view.at(0.into()));
        if start.as_i64() != Some(0) {
            lowering.write_view(&cells, start)?;
        }
        Ok((whole, cells))
    }

    /// The first of the elements that go into each result.
    fn first(&self, lowering: &mut Lowering) -> Term {
        let stay = self.kept.len();
        let folded_first = self.source.clone().permuted((stay..self.source.rank()).chain(0..stay));
        lowering.read_view(self.folded.iter().fold(folded_first, |view, _| view.at(0.into())))
    }

    /// `step` takes the value so far and the next element.
    fn fold(
        &self,
        lowering: &mut Lowering,
        name: &str,
        (element, start): (Element, Term),
        step: impl FnOnce(&mut Lowering, Term, Term) -> Compiled<Term>,
    ) -> Compiled<Term> {
        let (whole, cells) = self.result(lowering, element, start)?;
        lowering.accumulate(name, &cells, &self.folded, |lowering, outer, inner, so_far| {
            let next = lowering.element_at(&self.source, &[outer, inner].concat());
            step(lowering, so_far, next)
        })?;
        Ok(lowering.read_view(whole))
    }

    pub fn sum(&self, lowering: &mut Lowering, name: &str, element: Element) -> Compiled<Term> {
        self.sum_of(lowering, name, element, |_, _, number| Ok(number))
    }

    /// The sum of a function of each element, which is also given its result's position.
    pub fn sum_of(
        &self,
        lowering: &mut Lowering,
        name: &str,
        element: Element,
        function: impl Fn(&mut Lowering, &[Affine], Term) -> Compiled<Term>,
    ) -> Compiled<Term> {
        let (whole, cells) = self.result(lowering, element, Term::integer(0))?;
        lowering.add_up(name, &cells, &self.folded, self.along_rows, &|lowering, outer, inner| {
            let number = lowering.element_at(&self.source, &[outer, inner].concat());
            function(lowering, outer, number)
        })?;
        Ok(lowering.read_view(whole))
    }

    /// The sum of the squared distances from the mean.
    fn squared_deviations(
        &self,
        lowering: &mut Lowering,
        call: &Arguments,
        working: Scalar,
    ) -> Compiled<Term> {
        let rank = self.source.rank();
        let rows = Self::new(self.source.clone(), &Vec::from_iter(self.kept.len()..rank), false);
        let totals =
            Self { along_rows: self.along_rows, ..rows }.sum(lowering, &call.step("sum"), working.into())?;
        let means = lowering.map(&call.step("mean"), [totals], |lowering, [total]| {
            lowering.scalar_binary(Operator::Divide, total, Term::integer(self.count()))
        })?;
        self.sum_of(lowering, &call.nest, working.into(), |lowering, position, number| {
            let mean = if let Term::Array(means) = &means {
                lowering.element_at(means, position)
            } else {
                means.clone()
            };
            let number = Term::Scalar(lowering.convert(number, working)?);
            let distance = lowering.scalar_binary(Operator::Subtract, number, mean)?;
            lowering.scalar_binary(Operator::Multiply, distance.clone(), distance)
        })
    }

    /// As NumPy's, where any NaN wins.
    pub fn extreme(&self, lowering: &mut Lowering, name: &str, operator: Binary) -> Compiled<Term> {
        let start = (self.source.element.clone(), self.first(lowering));
        self.fold(lowering, name, start, |lowering, best, next| lowering.extreme_or_nan(operator, best, next))
    }

    fn truth(&self, lowering: &mut Lowering, name: &str, all: bool) -> Compiled<Term> {
        let start = (Element { truth: true, ..Scalar::BOOL.into() }, Term::Bool(all));
        self.fold(lowering, name, start, |lowering, so_far, next| {
            let next = lowering.truth(next)?;
            lowering.scalar_binary(if all { Operator::And } else { Operator::Or }, so_far, next)
        })
    }

    /// The place of the first extreme, or of the first NaN.
    fn place_of_extreme(&self, lowering: &mut Lowering, name: &str, no_better: Predicate) -> Compiled<Term> {
        let first = self.first(lowering);
        let declared =
            Annotation::new(self.source.element.clone(), self.source.shape()[..self.kept.len()].to_vec());
        let bests = lowering.local(None, &declared, Some(first))?;
        let scalar = if i32::try_from(self.count()).is_ok() { Scalar::INT32 } else { Scalar::INT64 };
        let (whole, cells) = self.result(lowering, scalar.into(), Term::integer(0))?;
        lowering.accumulate(name, &cells, &self.folded, |lowering, outer, inner, place| {
            let next = lowering.element_at(&self.source, &[outer, inner].concat());
            let best = lowering.element_at(&bests, outer);
            let stays = lowering.compare(no_better, next.clone(), best.clone())?;
            let is_nan = lowering.compare(Predicate::NotEqual, best.clone(), best.clone())?;
            let stays = lowering.scalar_binary(Operator::Or, stays, is_nan)?;
            let best = lowering.either(stays.clone(), best, next)?;
            lowering.write_view(&bests.broadcast_at(outer), best)?;
            let here = inner
                .iter()
                .zip(&self.folded)
                .fold(Affine::from(0), |flat, (index, extent)| flat * *extent as i64 + index.clone());
            lowering.either(stays, place, Term::Index(here, scalar))
        })?;
        Ok(lowering.read_view(whole))
    }
}

/// Sums of `count` terms, which `add` makes in the type that it is given. A narrow float's are
/// made in float32 and rounded once, unless the call names a `dtype`.
pub fn total(
    lowering: &mut Lowering,
    call: &Arguments,
    term: Scalar,
    count: usize,
    add: impl FnOnce(&mut Lowering, Element) -> Compiled<Term>,
) -> Compiled<Term> {
    if let Some(element) = call.dtype(lowering)? {
        return add(lowering, element);
    }
    let result = lowering.sum_type(term, count, None)?;
    let working = common_type(term, Scalar::FLOAT32);
    if !term.is_float() || working == term {
        return add(lowering, result);
    }
    let sums = add(lowering, working.into())?;
    lowering.map(&call.step("round"), [sums], |lowering, [sum]| lowering.convert(sum, term).map(Term::Scalar))
}

/// A float's running total is kept in the next wider standard format, as PyTorch keeps it.
pub fn cumulative_sum(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let source = call.array(lowering, "x")?;
    let shape = source.shape();
    let axis = call.get("axis").map(|_| call.integer(lowering, "axis", 0)).transpose()?;
    let axes = match axis {
        Some(axis) => vec![call.axis(lowering, axis, shape.len())?],
        None => (0..shape.len()).collect(),
    };
    let terms = Reduction::new(source.clone(), &axes, false);
    let exact = lowering.sum_type(source.element.scalar, terms.count(), None);
    let element = call.dtype(lowering)?.map_or(exact, Ok)?;
    let running = match element.scalar {
        Scalar::Float(format) if format.width() < 32 => common_type(element.scalar, Scalar::FLOAT32).into(),
        Scalar::Float(_) => common_type(element.scalar, Scalar::FLOAT64).into(),
        _ => element.clone(),
    };
    let result = lowering.zeros(element, if axis.is_some() { shape.clone() } else { vec![terms.count()] })?;
    let like_source = lowering.reshaped(&result, &shape).expect("a whole array takes any shape");
    let sums = Reduction::new(like_source, &axes, false).source;
    let totals = lowering.zeros(running, terms.shape.clone())?;
    lowering.accumulate(&call.nest, &totals, &terms.folded, |lowering, outer, inner, total| {
        let position = [outer, inner].concat();
        let term = lowering.element_at(&terms.source, &position);
        let total = lowering.scalar_binary(Operator::Add, total, term)?;
        lowering.write_view(&sums.broadcast_at(&position), total.clone()).map(|()| total)
    })?;
    Ok(Term::Array(result))
}

/// NumPy's functions, and the methods of the same names.
pub fn reduce(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let source = call.array(lowering, "x")?;
    let axes = call.axes(lowering, "axis", source.rank())?.unwrap_or_else(|| (0..source.rank()).collect());
    let reduction = Reduction::new(source.clone(), &axes, call.flag(lowering, "keepdims")?);
    let name = &call.nest;
    match call.function {
        "sum" => total(lowering, call, source.element.scalar, reduction.count(), |lowering, element| {
            reduction.sum(lowering, name, element)
        }),
        "var" | "std" => {
            let precision = Precision::of(lowering, call, &[&Term::Array(source)])?;
            let correction = match call.get("ddof") {
                None => 0.0,
                Some(Term::Float(float)) => *float,
                Some(_) => call.integer(lowering, "ddof", 0)? as f64,
            };
            let divisor = Term::Float((reduction.count() as f64 - correction).max(0.0));
            let squares = reduction.squared_deviations(lowering, call, precision.working)?;
            lowering.map(&call.step("divide"), [squares], |lowering, [squares]| {
                let variance = lowering.scalar_binary(Operator::Divide, squares, divisor)?;
                let mut result = lowering.number(variance)?;
                if call.function == "std" {
                    result = lowering.builder.unary(Unary::SquareRoot, result);
                }
                precision.leave(lowering, Term::Scalar(result))
            })
        }
        "mean" => {
            let precision = Precision::of(lowering, call, &[&Term::Array(source)])?;
            let total = reduction.sum(lowering, name, precision.working.into())?;
            precision.divide(lowering, &call.step("divide"), total, Term::integer(reduction.count()))
        }
        "max" => reduction.extreme(lowering, name, Binary::Maximum),
        "min" => reduction.extreme(lowering, name, Binary::Minimum),
        "argmax" => reduction.place_of_extreme(lowering, name, Predicate::LessEqual),
        "argmin" => reduction.place_of_extreme(lowering, name, Predicate::GreaterEqual),
        function => reduction.truth(lowering, name, function == "all"),
    }
}

/// Python's `sum`, `max`, `min`, `any` and `all`, which go over the first axis.
pub fn builtin(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let start = call.get("start").cloned();
    if let Term::Tuple(items) | Term::List(items) = call.term("x") {
        return fold_items(lowering, call.function, items, start);
    }
    let source = call.array(lowering, "x")?;
    let (function, name, element) = (call.function, &call.nest, source.element.clone());
    if function != "sum" && source.rank() > 1 {
        let problem = format!("would take whole rows of an array of shape {:?}", source.shape());
        return Err(call.shape_error(lowering, problem).help(format!("write `array.{function}()`")));
    }
    let reduction = Reduction::new(source, &[0], false);
    match (function, start) {
        ("sum", start) => {
            let sum = total(lowering, call, element.scalar, reduction.count(), |lowering, element| {
                reduction.sum(lowering, name, element)
            })?;
            let Some(start) = start else { return Ok(sum) };
            lowering.map(&call.step("start"), [start, sum], |lowering, [start, sum]| {
                lowering.scalar_binary(Operator::Add, start, sum)
            })
        }
        ("max" | "min", _) => {
            let operator = if function == "max" { Binary::Maximum } else { Binary::Minimum };
            let start = (element, reduction.first(lowering));
            reduction
                .fold(lowering, name, start, |lowering, best, next| lowering.extreme(operator, best, next))
        }
        _ => reduction.truth(lowering, name, function == "all"),
    }
}

/// Items that are written out need no loop, and each keeps its own type.
fn fold_items(
    lowering: &mut Lowering,
    function: &str,
    items: Vec<Term>,
    start: Option<Term>,
) -> Compiled<Term> {
    let (operator, start) = match function {
        "sum" => (Operator::Add, start.unwrap_or(Term::integer(0))),
        "any" => (Operator::Or, Term::Bool(false)),
        _ => (Operator::And, Term::Bool(true)),
    };
    items.into_iter().try_fold(start, |so_far, item| {
        let item = if operator == Operator::Add { item } else { lowering.truth(item)? };
        lowering.binary(operator, so_far, item)
    })
}
