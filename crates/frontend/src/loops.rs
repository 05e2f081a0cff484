//! `for`, `while` and `meta_for`.

use alluvion_ir::limits::MAX_OPERATIONS;
use alluvion_ir::{Affine, Attributes, Binary, FaultKind, Key, Kind, Loop, Predicate, Scalar, Unroll, Value};

use crate::function::Lowering;
use crate::scope::Binding;
use crate::syntax::{self, Expression, ExpressionKind, Statement};
use crate::view::View;
use crate::{Compiled, Meaning, Term};

/// A function's name, its arguments and its keywords.
type IteratorCall<'syntax> = (String, &'syntax [Expression], &'syntax [(String, Expression)]);

/// The bounds of one IR loop, and what the user's variable is in each iteration.
struct Iteration {
    lower: Affine,
    upper: Vec<Affine>,
    step: i64,
    item: Item,
}

enum Item {
    /// `start + step * counter`
    Linear {
        start: Affine,
        step: i64,
    },
    /// The same, with a step that is known only at run time.
    Strided {
        start: Value,
        step: Value,
        scalar: Scalar,
    },
    /// The sub-array at `start + step * counter`.
    Row {
        view: View,
        start: Affine,
        step: i64,
    },
    Tuple(Vec<Item>),
}

impl Item {
    const COUNTER: fn() -> Self = || Self::Linear { start: 0.into(), step: 1 };

    /// The item that is at `origin + stride * counter` in this one.
    fn resampled(self, origin: &Affine, stride: i64) -> Option<Self> {
        Some(match self {
            Self::Linear { start, step } => {
                Self::Linear { start: start + origin.clone() * step, step: step * stride }
            }
            Self::Row { view, start, step } => {
                Self::Row { view, start: start + origin.clone() * step, step: step * stride }
            }
            Self::Tuple(items) => Self::Tuple(
                items.into_iter().map(|item| item.resampled(origin, stride)).collect::<Option<_>>()?,
            ),
            Self::Strided { .. } => return None,
        })
    }
}

impl Iteration {
    fn counting(count: Affine, item: Item) -> Self {
        Self { lower: 0.into(), upper: vec![count], step: 1, item }
    }

    /// The same items, with a counter that goes up by one from zero.
    fn numbered(self) -> Option<Self> {
        let upper = self
            .upper
            .into_iter()
            .map(|upper| (upper - self.lower.clone()).ceiling_divide(self.step))
            .collect();
        let plain = self.step == 1 && self.lower.as_constant() == Some(0);
        Some(Self {
            lower: 0.into(),
            upper,
            step: 1,
            item: if plain { self.item } else { self.item.resampled(&self.lower, self.step)? },
        })
    }
}

/// The loops of one `for` statement, outermost first.
struct Nest<'syntax> {
    levels: Vec<(&'syntax Expression, Iteration, Attributes)>,
    name: Option<String>,
}

impl Lowering<'_, '_> {
    pub fn for_loop(
        &mut self,
        target: &Expression,
        iterable: &Expression,
        body: &[Statement],
        otherwise: &[Statement],
    ) -> Compiled<bool> {
        let mut nest = self.at(&iterable.span, |lowering| lowering.nest(target, iterable))?;
        let names: Vec<_> =
            nest.levels.iter().map(|(target, ..)| target.as_name().unwrap_or("item")).collect();
        let name = nest.name.unwrap_or_else(|| format!("S_{}_{}", names.join("_"), self.finished_loops));
        nest.levels[0].2.set(Key::NEST_NAME, name.as_str());
        let flag = self.break_flag(body, nest.levels.len() > 1 || !otherwise.is_empty());
        let certain = self.certain;
        self.certain = certain && !syntax::may_stop_early(body);
        self.loops.push(flag);
        self.in_block(|lowering| lowering.levels(&mut nest.levels.into_iter(), body, flag))?;
        self.loops.pop();
        self.certain = certain;
        self.finished_loops += 1;
        self.after_loop(flag, otherwise)
    }

    /// A variable that records a `break`, for when more than the innermost loop must know of it.
    fn break_flag(&mut self, body: &[Statement], needed: bool) -> Option<Value> {
        (needed && syntax::breaks(body)).then(|| self.builder.variable(Scalar::BOOL, Some("stopped")))
    }

    fn after_loop(&mut self, flag: Option<Value>, otherwise: &[Statement]) -> Compiled<bool> {
        let Some(flag) = flag.filter(|_| !otherwise.is_empty()) else { return self.block(otherwise) };
        let stopped = self.builder.load(flag, Vec::new());
        let condition = self.builder.not(stopped);
        let (then, _) = self.conditionally(|lowering| lowering.block(otherwise))?;
        self.builder.effect(Kind::If { condition, then, otherwise: Vec::new() });
        Ok(false)
    }

    fn levels(
        &mut self,
        levels: &mut std::vec::IntoIter<(&Expression, Iteration, Attributes)>,
        body: &[Statement],
        flag: Option<Value>,
    ) -> Compiled<()> {
        let Some((target, Iteration { lower, upper, step, item }, attributes)) = levels.next() else {
            return self.statements(body).map(drop);
        };
        let counter = self.builder.values.add_named(Scalar::Index, target.as_name().unwrap_or("item"));
        let mut counted = Loop { counter, lower: vec![lower], upper, step, body: Vec::new() };
        self.ranges.record_counter(counter, &counted.lower, &counted.upper, step);
        self.certain &= counted.constant_bounds().is_some_and(|(lower, upper)| lower < upper);
        let innermost = levels.len() == 0;
        (counted.body, ()) = self.nested(|lowering| {
            let item = lowering.item(item, counter)?;
            lowering.bind_target(target, item, "a loop variable")?;
            lowering.levels(levels, body, flag)?;
            if let (Some(flag), false) = (flag, innermost) {
                let stopped = lowering.builder.load(flag, Vec::new());
                lowering.builder.if_then(stopped, |builder| _ = builder.effect(Kind::Break));
            }
            Ok(())
        })?;
        self.builder.effect(Kind::For(counted)).attributes = attributes;
        Ok(())
    }

    fn item(&mut self, item: Item, counter: Value) -> Compiled<Term> {
        Ok(match item {
            Item::Linear { start, step } => self.index_term(start + Affine::from(counter) * step),
            Item::Strided { start, step, scalar } => {
                let count = self.builder.cast(counter, Scalar::INT64);
                let travelled = self.builder.binary(Binary::Multiply, count, step);
                let position = self.builder.binary(Binary::Add, start, travelled);
                Term::Scalar(self.builder.cast(position, scalar))
            }
            Item::Row { view, start, step } => self.read_view(view.at(start + Affine::from(counter) * step)),
            Item::Tuple(items) => {
                Term::Tuple(items.into_iter().map(|item| self.item(item, counter)).collect::<Compiled<_>>()?)
            }
        })
    }

    /// Starts new names that cannot be assigned.
    pub fn bind_target(&mut self, target: &Expression, term: Term, what: &'static str) -> Compiled<()> {
        self.at(&target.span, |lowering| match (&target.kind, term) {
            (ExpressionKind::Name(name), Term::Array(view)) => {
                lowering.scopes.bind_borrowed(name, view, &target.span);
                Ok(())
            }
            (ExpressionKind::Name(name), term) => {
                lowering.scopes.bind(name, Binding::Fixed(term, what), &target.span);
                Ok(())
            }
            (ExpressionKind::Tuple(targets) | ExpressionKind::List(targets), term) => {
                let items = lowering.unpack(term, targets.len())?;
                targets
                    .iter()
                    .zip(items)
                    .try_for_each(|(target, item)| lowering.bind_target(target, item, what))
            }
            _ => Err(lowering.error("unsupported", format!("{what} must be a plain name"))),
        })
    }

    /// The name and arguments of a call to one of the functions that `for` understands.
    fn iterator_call<'syntax>(
        &mut self,
        iterable: &'syntax Expression,
    ) -> Compiled<Option<IteratorCall<'syntax>>> {
        let ExpressionKind::Call { callee, arguments, keywords } = &iterable.kind else { return Ok(None) };
        if !matches!(callee.kind, ExpressionKind::Name(_) | ExpressionKind::Attribute(..))
            || self.is_method(callee)
        {
            return Ok(None);
        }
        let callee = self.evaluate(callee)?;
        Ok(match self.meaning(&callee) {
            Some(Meaning::Library { name, .. })
                if ["grid", "reduction", "range", "reversed", "enumerate", "zip"]
                    .contains(&name.as_str()) =>
            {
                Some((name, arguments, keywords))
            }
            _ => None,
        })
    }

    fn nest<'syntax>(
        &mut self,
        target: &'syntax Expression,
        iterable: &Expression,
    ) -> Compiled<Nest<'syntax>> {
        let (function, arguments, keywords) = self.iterator_call(iterable)?.unwrap_or_default();
        let mut levels = Vec::new();
        if function == "grid" || function == "reduction" {
            let targets = if let ExpressionKind::Tuple(targets) = &target.kind {
                targets
            } else {
                std::slice::from_ref(target)
            };
            let extents = self.in_subscript(|lowering| lowering.evaluate_all(arguments))?;
            if targets.len() != extents.len() || targets.is_empty() {
                return Err(self.error(
                    "arguments",
                    format!(
                        "`{function}` has {} sizes, but the loop has {} variables",
                        extents.len(),
                        targets.len()
                    ),
                ));
            }
            for (target, extent) in targets.iter().zip(extents) {
                let mut attributes = Attributes::default();
                if function == "reduction" {
                    attributes.set(Key::REDUCTION, ());
                }
                levels.push((target, Iteration::counting(self.index(extent)?, Item::COUNTER()), attributes));
            }
        } else {
            levels.push((target, self.iteration(iterable)?, Attributes::default()));
        }
        let mut nest = Nest { levels, name: None };
        keywords.iter().try_for_each(|(keyword, value)| {
            self.at(&value.span, |lowering| lowering.loop_option(&mut nest, keyword, value))
        })?;
        Ok(nest)
    }

    /// `name=`, or `pipeline=` or `unroll=` for the innermost loop or, as a list, for each.
    fn loop_option(&mut self, nest: &mut Nest, keyword: &str, value: &Expression) -> Compiled<()> {
        let (request, when_true, value): (fn(&mut Attributes, i64), _, _) = match (
            keyword,
            self.constant(value)?,
        ) {
            ("name", Term::Text(name)) => {
                nest.name = Some(name);
                return Ok(());
            }
            ("name", Term::None) => return Ok(()),
            ("pipeline", value) => (|attributes, interval| attributes.set(Key::PIPELINE, interval), 1, value),
            ("unroll", value) => {
                (|attributes, factor| attributes.set(Key::UNROLL, Unroll::from_factor(factor)), 0, value)
            }
            _ => return Err(self.error(
                "arguments",
                format!(
                    "a loop takes `name=` with a string, `pipeline=` and `unroll=`, but not this `{keyword}=`"
                ),
            )),
        };
        let (skipped, settings) =
            self.sequence(&value)?.map_or((nest.levels.len() - 1, vec![value]), |settings| (0, settings));
        for ((.., attributes), setting) in nest.levels.iter_mut().skip(skipped).zip(settings) {
            match (setting.as_i64(), setting) {
                (_, Term::Bool(true)) => request(attributes, when_true),
                (Some(0), _) | (_, Term::None) => {}
                (Some(number @ 1..), _) => request(attributes, number),
                _ => {
                    return Err(self.error(
                        "arguments",
                        format!("`{keyword}=` takes True, False or a positive integer"),
                    ));
                }
            }
        }
        Ok(())
    }

    fn iteration(&mut self, iterable: &Expression) -> Compiled<Iteration> {
        let Some((function, arguments, _)) = self.iterator_call(iterable)? else {
            let term = self.evaluate(iterable)?;
            let Some(view) = self.as_view(&term)? else {
                let problem = format!("cannot loop over {}", self.describe(&term));
                return Err(self
                    .error("not-iterable", problem)
                    .help("loop over `range(...)`, `allo.grid(...)` or an array"));
            };
            return Ok(Iteration::counting(
                self.extent(&view, 0),
                Item::Row { view, start: 0.into(), step: 1 },
            ));
        };
        if function == "range" {
            let bounds = self.in_subscript(|lowering| lowering.evaluate_all(arguments))?;
            return self.range(bounds);
        }
        let (arguments, first) = match (function.as_str(), arguments) {
            ("enumerate", [_, first]) => {
                (&arguments[..1], self.evaluate(first).and_then(|first| self.index(first))?)
            }
            _ => (arguments, 0.into()),
        };
        let parts = arguments
            .iter()
            .map(|argument| self.at(&argument.span, |lowering| lowering.iteration(argument)))
            .collect::<Compiled<Vec<_>>>()?;
        let combined =
            parts.into_iter().map(Iteration::numbered).collect::<Option<Vec<_>>>().and_then(|parts| {
                let upper: Vec<_> = parts.iter().flat_map(|part| part.upper.clone()).collect();
                let mut items: Vec<_> = parts.into_iter().map(|part| part.item).collect();
                let item = match (function.as_str(), items.len(), &upper[..]) {
                    ("reversed", 1, [count]) => items.pop()?.resampled(&(count.clone() - 1), -1)?,
                    ("enumerate", 1, _) => {
                        Item::Tuple(vec![Item::Linear { start: first, step: 1 }, items.pop()?])
                    }
                    ("zip", 1.., _) => Item::Tuple(items),
                    _ => return None,
                };
                Some(Iteration { lower: 0.into(), upper, step: 1, item })
            });
        combined.ok_or_else(|| {
            self.error("not-iterable", format!("this use of `{function}` is not supported in a kernel"))
                .help("loop over a `range`, and use subscripts")
        })
    }

    fn range(&mut self, bounds: Vec<Term>) -> Compiled<Iteration> {
        let [start, stop, step] = match &bounds[..] {
            [stop] => [Term::integer(0), stop.clone(), Term::integer(1)],
            [start, stop] => [start.clone(), stop.clone(), Term::integer(1)],
            [start, stop, step] => [start.clone(), stop.clone(), step.clone()],
            _ => return Err(self.error("arguments", "`range` takes one to three arguments")),
        };
        let (start, stop, step) = (self.index(start)?, self.index(stop)?, self.index(step)?);
        // A bound beyond 64 bits was clamped, which is harmless only for the end of a rising loop.
        let rises = step.as_constant().is_some_and(|step| step > 0);
        for bound in [&start].into_iter().chain((!rises).then_some(&stop)) {
            if !self.ranges.of_affine(bound).fits(Scalar::signed(62)) {
                let index = self.builder.apply(bound.clone());
                let narrow = self.builder.cast(index, Scalar::signed(62));
                let kept = self.builder.cast(narrow, Scalar::Index);
                let fits = self.builder.compare(Predicate::Equal, index, kept);
                self.builder.check(fits, FaultKind::Value, "the bounds of a `range` must fit 62 bits", &[]);
            }
        }
        match step.as_constant() {
            Some(0) => Err(self.error("arguments", "the step of a `range` must not be zero")),
            Some(step @ 1..) => {
                Ok(Iteration { lower: start, upper: vec![stop], step, item: Item::COUNTER() })
            }
            Some(step) => Ok(Iteration::counting(
                (start.clone() - stop).ceiling_divide(step.saturating_neg()),
                Item::Linear { start, step },
            )),
            None => {
                let narrow =
                    [&start, &stop].iter().all(|bound| self.ranges.of_affine(bound).fits(Scalar::INT32));
                let builder = &mut self.builder;
                let [start, stop, step] = [start, stop, step].map(|bound| {
                    let index = builder.apply(bound);
                    builder.cast(index, Scalar::INT64)
                });
                let moves = builder.compare_with(Predicate::NotEqual, step, 0);
                builder.check(moves, FaultKind::Value, "the step of a `range` must not be zero", &[]);
                // The count is ceil((stop - start) / step), for a step of either sign.
                let [wide_start, wide_stop, wide_step] =
                    [start, stop, step].map(|bound| builder.cast(bound, Scalar::signed(66)));
                let behind = builder.binary(Binary::Subtract, wide_start, wide_stop);
                let negated_count = builder.binary(Binary::FloorDivide, behind, wide_step);
                let negated_count = builder.binary_with(Binary::Minimum, negated_count, 0);
                let negated_count = builder.binary_with(Binary::Maximum, negated_count, -i64::MAX);
                let scalar = if narrow { Scalar::INT32 } else { Scalar::INT64 };
                Ok(Iteration::counting(-builder.index(negated_count), Item::Strided { start, step, scalar }))
            }
        }
    }

    pub fn while_loop(
        &mut self,
        test: &Expression,
        body: &[Statement],
        otherwise: &[Statement],
    ) -> Compiled<bool> {
        let flag = self.break_flag(body, !otherwise.is_empty());
        let (test, (condition, known)) = self.nested(|lowering| {
            let condition = lowering.condition(test)?;
            let known = if let Term::Bool(known) = condition { Some(known) } else { None };
            Ok((lowering.convert(condition, Scalar::BOOL)?, known))
        })?;
        let endless = known == Some(true) && !syntax::breaks(body);
        self.loops.push(flag);
        let (body, _) = self
            .conditionally(|lowering| if known == Some(false) { Ok(false) } else { lowering.block(body) })?;
        self.loops.pop();
        self.builder.effect(Kind::While { test, condition, body });
        Ok(endless || self.after_loop(flag, otherwise)?)
    }

    /// `with meta_for(...) as target`
    pub fn unrolled_loop(
        &mut self,
        arguments: &[Expression],
        target: Option<&Expression>,
        body: &[Statement],
    ) -> Compiled<bool> {
        let bounds = arguments.iter().map(|argument| self.constant(argument)).collect::<Compiled<_>>()?;
        let constant = |Iteration { upper, item, .. }| match item {
            Item::Linear { start, step } => Some((upper[0].as_constant()?, start.as_constant()?, step)),
            _ => None,
        };
        let (count, start, step) = self
            .range(bounds)?
            .numbered()
            .and_then(constant)
            .ok_or_else(|| self.error("not-constant", "`meta_for` needs constant bounds"))?;
        if count > MAX_OPERATIONS as i64 {
            return Err(self
                .error("too-large", format!("`meta_for` may make at most {MAX_OPERATIONS} copies"))
                .help("use `range`"));
        }
        for copy in 0..count {
            // Each copy costs one value, so that the limit on size also ends nests of empty copies.
            self.builder.values.add(Scalar::Index);
            self.check_size()?;
            let exits = self.in_block(|lowering| {
                if let Some(target) = target {
                    lowering.bind_target(
                        target,
                        Term::integer(start + copy * step),
                        "a compile-time loop variable",
                    )?;
                }
                lowering.statements(body)
            })?;
            if exits {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
