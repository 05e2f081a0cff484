//! A variable that starts as a bare literal takes a type that holds what flows into it. So does one
//! that starts as a copy of such a variable, as a choice among literals, or as fixed point scaled by a
//! float literal.

use alluvion_ir::analysis::{Interval, Ranges, variable_ranges};
use alluvion_ir::{
    BigInt, Binary, Diagnostic, Element, Function, Kind, Operation, Scalar, Span, Value, walk,
};
use alluvion_numeric::FixedFormat;
use petgraph::algo::{has_path_connecting, kosaraju_scc};
use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashMap;

use super::{Choices, Inference, Occurrence, exact_literal};
use crate::function::Lowering;
use crate::typing::common_type;
use crate::view::View;
use crate::{Annotation, Compiled, Term};

/// A running total that nothing bounds has room for 2^31 of its terms.
const HEADROOM: u32 = 31;
/// Only a type that is computed from the variable's own, through `.bits`, comes near this.
const MOST_REVISIONS: u32 = 32;
/// A range that leaves an `index` room for arithmetic.
pub const AFFINE: Scalar = Scalar::signed(50);

pub struct Choice {
    scalar: Scalar,
    /// For an int64, the range that it stays in. Subscripts in such a variable are still affine.
    range: Option<Interval>,
    revisions: u32,
}

pub struct Variable {
    occurrence: Occurrence,
    span: Span,
    first: Scalar,
    range: Option<Interval>,
    /// The type of a parameter through which a function writes it.
    passed_as: Option<Scalar>,
    /// Each number that is assigned to it, before conversion.
    inflows: Vec<Term>,
}

/// Says whether the term holds nothing else.
fn gather_literals(term: &Term, literals: &mut Vec<Term>) -> bool {
    match term {
        Term::List(items) | Term::Tuple(items) => items.iter().all(|item| gather_literals(item, literals)),
        _ => {
            literals.push(term.clone());
            term.is_literal()
        }
    }
}

impl Lowering<'_, '_> {
    /// A new variable or array, if `start` is a bare literal or a list of them.
    pub fn literal_variable(&mut self, name: &str, start: &Term) -> Compiled<Option<View>> {
        let mut literals = Vec::new();
        if matches!(start, Term::Tuple(_)) || !gather_literals(start, &mut literals) {
            return Ok(None);
        }
        let types =
            literals.iter().map(|literal| self.natural_type(literal)).collect::<Compiled<Vec<_>>>()?;
        let Some(first) = types.into_iter().reduce(common_type) else { return Ok(None) };
        let shape = self.table_shape(start)?;
        self.open_variable(name, first, shape, Some(start.clone()), literals).map(Some)
    }

    /// A new variable or array, if the type of `start` comes from a literal and the name is assigned again.
    pub fn derived_variable(&mut self, name: &str, start: &Term) -> Compiled<Option<View>> {
        let is_derived = self.source_width(start).is_some() || self.is_untyped(start);
        if !is_derived || !self.inference.reassigned.contains(name) {
            return Ok(None);
        }
        let (first, shape) = match start {
            Term::Array(view) => (view.element.scalar, view.shape()),
            number => (self.natural_type(number)?, Vec::new()),
        };
        let view = self.open_variable(name, first, shape, None, Vec::new())?;
        self.write_view(&view, start.clone())?;
        Ok(Some(view))
    }

    /// A variable of the type `first`, unless an earlier attempt found a better one.
    fn open_variable(
        &mut self,
        name: &str,
        first: Scalar,
        shape: Vec<usize>,
        start: Option<Term>,
        literals: Vec<Term>,
    ) -> Compiled<View> {
        let (occurrence, span) = (self.occurrence(), self.builder.span.clone());
        let chosen = self.compiler.choices.variables.get(&occurrence);
        let (scalar, range) = chosen.map_or((first, None), |chosen| (chosen.scalar, chosen.range.clone()));
        let element = Element { truth: scalar == Scalar::BOOL, ..scalar.into() };
        let view = self.local(Some(name), &Annotation::new(element, shape), start)?;
        self.inference.variables.insert(
            view.array,
            Variable { occurrence, span, first, range, passed_as: None, inflows: literals },
        );
        Ok(view)
    }

    /// An error may come from a first choice alone, as when `mean = total / n` is taken for an integer.
    /// Without a finished body, only the variables that plainly need another type get it.
    pub(super) fn widen_after_error(&mut self) {
        for variable in self.inference.variables.values() {
            let types = variable.inflows.iter().filter_map(|number| self.type_of(number));
            let wanted = types
                .filter(|scalar| !scalar.is_integer() || scalar.width() >= 64)
                .fold(variable.first, |all, scalar| common_type(all, at_least_float32(scalar)));
            let choices = &mut *self.compiler.choices;
            if wanted != variable.first
                && wanted.validate().is_ok()
                && !choices.variables.contains_key(&variable.occurrence)
            {
                let choice = Choice { scalar: wanted, range: None, revisions: 1 };
                choices.variables.insert(variable.occurrence.clone(), choice);
                choices.revised = true;
            }
        }
    }

    /// Whether `cell` is such a variable, and its literal alone has this type.
    pub fn starts_as(&self, cell: Value, scalar: Scalar) -> bool {
        self.inference.variables.get(&cell).is_some_and(|variable| variable.first == scalar)
    }

    pub fn is_literal_variable(&self, cell: Value) -> bool {
        self.inference.variables.contains_key(&cell)
    }

    fn is_untyped(&self, term: &Term) -> bool {
        matches!(term, Term::Scalar(value) if self.inference.untyped.contains(value))
    }

    /// `result` is one of the `options`.
    pub fn note_choice(&mut self, options: &[Term], result: Value) {
        if options.iter().all(|option| option.is_literal() || self.is_untyped(option)) {
            self.inference.untyped.insert(result);
        }
    }

    pub fn note_load(&mut self, cell: Value, loaded: Value) {
        if self.is_literal_variable(cell) {
            self.inference.untyped.insert(loaded);
        }
        if let Some(range) = self.inference.variables.get(&cell).and_then(|variable| variable.range.clone()) {
            self.ranges.set(loaded, range);
        }
    }

    pub fn note_inflow(&mut self, cell: Value, number: &Term) {
        if let Some(variable) = self.inference.variables.get_mut(&cell) {
            variable.inflows.push(match number {
                Term::Float(float) if variable.first.is_fixed() && float.is_finite() => exact_literal(*float),
                _ => number.clone(),
            });
        }
    }

    pub fn note_reinterpreted(&mut self, number: Value) {
        self.inference.reinterpreted.push((number, self.builder.span.clone()));
    }

    pub fn note_written_as(&mut self, cell: Value, parameter: Scalar) {
        if let Some(variable) = self.inference.variables.get_mut(&cell) {
            variable.passed_as = Some(parameter);
        }
    }

    /// The type toward which a value for this variable is computed. One that may yet widen must
    /// not make a shift or a power lose bits first.
    pub fn destination_in(&self, cell: Value, scalar: Scalar) -> Scalar {
        if self.is_literal_variable(cell) && !scalar.is_float() { Scalar::INT64 } else { scalar }
    }
}

fn at_least_float32(scalar: Scalar) -> Scalar {
    if scalar.is_float() { common_type(scalar, Scalar::FLOAT32) } else { scalar }
}

/// Integer or fixed-point values: raw values in a range, over `2^fraction`.
#[derive(Clone, PartialEq)]
struct Values {
    range: Interval,
    fraction: i32,
    is_fixed: bool,
}

impl Values {
    fn new(range: Interval, scalar: Scalar) -> Self {
        Self { range, fraction: scalar.fraction(), is_fixed: scalar.is_fixed() }
    }

    fn of_type(scalar: Scalar) -> Self {
        Self::new(Interval::of(scalar), scalar)
    }

    fn union(self, other: Self) -> Self {
        let fraction = self.fraction.max(other.fraction);
        let [left, right] = [&self, &other].map(|values| {
            let count = fraction.abs_diff(values.fraction);
            Interval::new(&values.range.low << count, &values.range.high << count)
        });
        Self { range: left.union(&right), fraction, is_fixed: self.is_fixed || other.is_fixed }
    }

    fn fit(&self, scalar: Scalar) -> bool {
        Self::of_type(scalar).union(self.clone()) == Self::of_type(scalar)
    }

    /// The width of the signed type that holds the raw values.
    fn signed_width(&self) -> u32 {
        self.range.union(&Interval::point(-1)).scalar().width()
    }

    /// The type that holds these and, unless it is the first that has a fraction, all of `old`.
    fn type_after(self, old: Scalar) -> Scalar {
        let all = if self.is_fixed == old.is_fixed() { self.union(Self::of_type(old)) } else { self };
        let least = all.range.scalar();
        if all.is_fixed {
            return Scalar::Fixed(FixedFormat::new(least.width(), all.fraction, least.is_signed()));
        }
        [Scalar::INT32, Scalar::INT64].into_iter().find(|usual| all.range.fits(*usual)).unwrap_or(least)
    }

    /// float32 if that holds them all.
    fn float_format(&self) -> Scalar {
        let holds = self.signed_width() <= 25 && self.fraction.abs() < 100;
        if holds { Scalar::FLOAT32 } else { Scalar::FLOAT64 }
    }
}

/// The operations through which some variables' own values come back to them.
#[derive(Default)]
struct Recurrence {
    /// The values that enter it from outside, each with whether it is added or chosen as it is.
    inputs: Vec<(Value, bool)>,
    /// Whether a value can come back larger than any input.
    grows: bool,
}

struct Study<'function> {
    function: &'function Function,
    ranges: &'function Ranges,
    inference: &'function Inference,
    /// An edge leads from a value or an array to each whose type depends on its type.
    graph: DiGraphMap<Value, ()>,
    /// The source of each conversion that the user did not write.
    conversions: FxHashMap<Value, Value>,
    recurrence_of: FxHashMap<Value, usize>,
    recurrences: Vec<Recurrence>,
    bounds: FxHashMap<Value, Interval>,
}

pub fn revise(
    inference: &Inference,
    function: &Function,
    ranges: &Ranges,
    choices: &mut Choices,
) -> Compiled<()> {
    let study = Study::new(inference, function, ranges);
    for (&cell, variable) in &inference.variables {
        let name = function.values.name(cell);
        let refuse = |problem: &str| {
            Diagnostic::new("type-mismatch", format!("no type holds `{name}`: {problem}"), &variable.span)
                .help(format!("declare the type that it is rounded to, as in `{name}: Fixed(32, 16) = 0`"))
        };
        let mut wanted = study.wanted_type(cell, variable).map_err(refuse)?;
        if let Some(parameter) = variable.passed_as {
            if parameter.is_integer() && !wanted.is_integer() {
                return Err(refuse("it is given fractions, and a function writes it as integers"));
            }
            wanted = parameter;
        }
        let old = function.values.scalar(cell);
        let range = study.bounds.get(&cell).filter(|range| wanted == Scalar::INT64 && range.fits(AFFINE));
        let stays_in_range = variable
            .range
            .as_ref()
            .is_none_or(|assumed| range.is_some_and(|range| range.union(assumed) == *assumed));
        if wanted == old && stays_in_range {
            study.check_reinterpretations(cell, variable)?;
            continue;
        }
        let revisions = choices.variables.get(&variable.occurrence).map_or(1, |chosen| chosen.revisions + 1);
        if revisions > MOST_REVISIONS || wanted.validate().is_err() {
            choices.revised = false;
            return Err(refuse("its values keep needing more bits"));
        }
        // The next attempt checks the range, which may have been found with too narrow a type.
        let range = range.filter(|_| wanted != old).cloned();
        choices.variables.insert(variable.occurrence.clone(), Choice { scalar: wanted, range, revisions });
        choices.revised = true;
    }
    Ok(())
}

/// The operands on whose types the type of the operation's result, or of its array, depends.
fn type_dependence(operation: &Operation) -> Option<(Vec<Value>, Value)> {
    let operands = match operation.kind {
        Kind::Store { value, array, .. } => return Some((vec![value], array)),
        Kind::Load { array, .. } => vec![array],
        Kind::Binary(Binary::ShiftLeft | Binary::ShiftRight, shifted, _) => vec![shifted],
        Kind::Select(_, chosen, otherwise) => vec![chosen, otherwise],
        Kind::Compare(..) | Kind::Apply(_) | Kind::Length(_) => return None,
        _ if operation.is_pure() => operation.operands().to_vec(),
        _ => return None,
    };
    Some((operands, operation.result()))
}

impl<'function> Study<'function> {
    fn new(
        inference: &'function Inference,
        function: &'function Function,
        ranges: &'function Ranges,
    ) -> Self {
        let mut dependences = Vec::new();
        walk(&function.body, &mut |operation| {
            let found = type_dependence(operation).filter(|(_, result)| !inference.declared.contains(result));
            dependences.extend(found.map(|(operands, result)| (&operation.kind, operands, result)));
        });
        let edges = dependences
            .iter()
            .flat_map(|(_, operands, result)| operands.iter().map(|operand| (*operand, *result)));
        let graph = DiGraphMap::from_edges(edges);
        let mut cycles = kosaraju_scc(&graph);
        cycles.retain(|cycle| cycle.len() > 1);
        let numbered = cycles.iter().enumerate();
        let mut study = Self {
            function,
            ranges,
            inference,
            graph,
            conversions: FxHashMap::default(),
            recurrence_of: numbered
                .flat_map(|(number, cycle)| cycle.iter().map(move |value| (*value, number)))
                .collect(),
            recurrences: cycles.iter().map(|_| Recurrence::default()).collect(),
            bounds: FxHashMap::default(),
        };
        for (kind, operands, result) in dependences {
            if let Kind::Cast(source) = kind {
                study.conversions.insert(result, *source);
            }
            study.join_recurrence(kind, operands, result);
        }
        let integers =
            inference.variables.iter().filter(|(cell, _)| function.values.scalar(**cell).is_integer());
        let starts = integers.map(|(cell, variable)| {
            let literals = variable.inflows.iter().filter_map(Term::as_integer).map(Interval::point);
            (*cell, literals.fold(Interval::point(0), |all, literal| all.union(&literal)))
        });
        study.bounds = variable_ranges(function, ranges, starts);
        study
    }

    fn join_recurrence(&mut self, kind: &Kind, operands: Vec<Value>, result: Value) {
        use Binary::*;
        let Some(&number) = self.recurrence_of.get(&result) else { return };
        let recurrence = &mut self.recurrences[number];
        let chooses = matches!(
            kind,
            Kind::Binary(Minimum | Maximum, ..)
                | Kind::Select(..)
                | Kind::Cast(_)
                | Kind::Load { .. }
                | Kind::Store { .. }
        );
        recurrence.grows |= !chooses;
        let as_it_is = chooses || matches!(kind, Kind::Binary(Add | Subtract, ..));
        let outside = operands.into_iter().filter(|operand| self.recurrence_of.get(operand) != Some(&number));
        recurrence.inputs.extend(outside.map(|input| (input, as_it_is)));
    }

    /// `None` for a float.
    fn values_of(&self, value: Value) -> Option<Values> {
        let scalar = self.function.values.scalar(value);
        (!scalar.is_float()).then(|| Values::new(self.ranges.of(value, &self.function.values), scalar))
    }

    /// Nothing shows whether `.bitcast()` or `.reverse()` meant the literal's type or the final one.
    fn check_reinterpretations(&self, cell: Value, variable: &Variable) -> Compiled<()> {
        let (name, scalar) = (self.function.values.name(cell), self.function.values.scalar(cell));
        if scalar == variable.first {
            return Ok(());
        }
        for (operand, span) in &self.inference.reinterpreted {
            if self.graph.contains_node(cell) && has_path_connecting(&self.graph, cell, *operand, None) {
                let problem = format!("this depends on the width of `{name}`, which has no declared type");
                return Err(Diagnostic::new("bitcast", problem, span)
                    .note(&variable.span, format!("it starts as {}, and grows to {scalar}", variable.first))
                    .help(format!("declare its type, as in `{name}: {} = ...`", variable.first)));
            }
        }
        Ok(())
    }

    /// The float format for an integer or fixed-point value. `None` for a float.
    fn float_for(&self, value: Value) -> Option<Scalar> {
        let source = self.inference.from_literals.get(&value).map(|width| Scalar::signed((*width).max(1)));
        source.map(Values::of_type).or_else(|| self.values_of(value)).map(|values| values.float_format())
    }

    /// An input before it was converted to meet the variable.
    fn unconverted(&self, mut input: Value) -> Value {
        let is_float = |value: &Value| self.function.values.scalar(*value).is_float();
        while let Some(source) = self.conversions.get(&input).filter(|source| !is_float(source)) {
            input = *source;
        }
        input
    }

    /// Integer or fixed-point values, or else a float's format.
    fn inflow(&self, number: &Term) -> Result<Values, Scalar> {
        match number {
            Term::Scalar(value) => self.values_of(*value).ok_or(self.function.values.scalar(*value)),
            Term::Index(expression, scalar) => Ok(Values::new(self.ranges.of_affine(expression), *scalar)),
            Term::Typed(scalar, _) if scalar.is_float() => Err(*scalar),
            Term::Typed(scalar, raw) => Ok(Values::new(Interval::point(raw.clone()), *scalar)),
            Term::Float(float) if float.is_normal() && !(*float as f32).is_normal() => Err(Scalar::FLOAT64),
            Term::Float(_) => Err(Scalar::FLOAT32),
            other => Ok(Values::new(Interval::point(other.as_integer().unwrap_or_default()), Scalar::INT32)),
        }
    }

    fn wanted_type(&self, cell: Value, variable: &Variable) -> Result<Scalar, &'static str> {
        let old = self.function.values.scalar(cell);
        let recurrence = self.recurrence_of.get(&cell).map(|number| &self.recurrences[*number]);
        let inputs = recurrence.map_or(&[][..], |recurrence| &recurrence.inputs);
        let inflows = || variable.inflows.iter().map(|number| (number, self.inflow(number)));
        let formats = inflows().filter_map(|(_, inflow)| inflow.err());
        if old.is_float() {
            let assigned = inflows().filter_map(|(number, inflow)| match number {
                Term::Scalar(value) => self.float_for(*value),
                _ if number.is_constant() => None,
                _ => inflow.ok().map(|values| values.float_format()),
            });
            let added = inputs
                .iter()
                .filter(|(_, as_it_is)| *as_it_is)
                .filter_map(|(input, _)| self.float_for(self.unconverted(*input)));
            return Ok(assigned.chain(added).chain(formats).fold(old, common_type));
        }
        if let Some(format) = formats.reduce(common_type) {
            return Ok(at_least_float32(format));
        }

        let assigned = inflows().filter_map(|(_, inflow)| inflow.ok()).reduce(Values::union);
        let assigned = assigned.expect("it starts as a literal");
        if old == Scalar::BOOL && !assigned.fit(old) {
            return Ok(Scalar::INT32);
        }
        let bound = self.bounds.get(&cell).filter(|_| !assigned.is_fixed);
        let bound = bound.map(|bound| Values::new(bound.clone(), old));
        if assigned.fit(old) || bound.as_ref().is_some_and(|bound| bound.fit(old)) {
            return Ok(old);
        }
        let Some(recurrence) = recurrence else { return Ok(assigned.type_after(old)) };

        // The range of what is assigned follows the variable's own type, so the inputs decide.
        let constants =
            inflows().filter(|(number, _)| number.is_constant()).filter_map(|(_, inflow)| inflow.ok());
        let entering = inputs.iter().filter_map(|(input, _)| self.values_of(self.unconverted(*input)));
        let mut needed = constants.chain(entering).reduce(Values::union).expect("it starts as a literal");
        if assigned.fraction > needed.fraction.max(old.fraction()) {
            if variable.first.is_fixed() {
                return Ok(Scalar::FLOAT32);
            }
            return Err("each update gives it more bits after the point");
        }
        if recurrence.grows {
            let least = if needed.is_fixed { 0 } else { Scalar::INT64.width() };
            let limit = BigInt::from(1) << ((needed.signed_width() + HEADROOM).max(least) - 1);
            needed.range = Interval::new(-&limit, limit - 1);
        }
        let needed = bound.filter(|bound| bound.signed_width() < needed.signed_width()).unwrap_or(needed);
        Ok(if needed.fit(old) { old } else { needed.type_after(old) })
    }
}
