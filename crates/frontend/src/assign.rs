//! Declarations and assignments.

use std::sync::Arc;

use alluvion_ir::{Diagnostic, Element, Global, Kind, Operation, Scalar};

use crate::bits::Field;
use crate::function::Lowering;
use crate::scope::Binding;
use crate::syntax::{Expression, ExpressionKind, Operator};
use crate::view::View;
use crate::{Annotation, Compiled, Term};

/// Something that can be read and then assigned, with its subscripts evaluated once.
#[derive(Clone)]
enum Place {
    /// An array, a part of one, or a single element.
    View(View),
    /// Some bits, or a named field, of another place.
    Field(Box<Place>, Field),
}

impl Place {
    fn element(&self) -> &Element {
        match self {
            Self::View(view) => &view.element,
            Self::Field(_, field) => &field.element,
        }
    }
}

fn binding_for(view: View, guessed: bool) -> Binding {
    if view.rank() == 0 {
        Binding::Variable { cell: view.array, element: view.element, guessed }
    } else {
        Binding::Array(view)
    }
}

impl Lowering<'_, '_> {
    pub fn declare(
        &mut self,
        target: &Expression,
        annotation: &Expression,
        value: Option<&Expression>,
    ) -> Compiled<()> {
        let declared = self.annotation(annotation)?;
        let Some(name) = target.as_name() else {
            // Python ignores the annotation on an element.
            return value.map_or(Ok(()), |value| self.assign(std::slice::from_ref(target), value));
        };
        if declared.array().is_dynamic() {
            return Err(Diagnostic::new("array-size", "a local array needs a known size", &annotation.span));
        }
        let binding = if declared.stream.is_some() {
            self.declare_stream(name, &declared, value.is_some())?
        } else if declared.constant {
            let value = value.ok_or_else(|| {
                self.error("not-constant", format!("the `ConstExpr` `{name}` needs a value"))
            })?;
            Binding::Fixed(self.typed_constant(value, &declared)?, "a `ConstExpr`")
        } else if declared.stateful {
            binding_for(self.state(name, &declared, value)?, false)
        } else {
            let start = self.builder.block.len();
            let value = value.map(|value| self.evaluate_for(value, declared.element.scalar)).transpose()?;
            if let Some(outer) = self.redeclared(name, &declared) {
                self.scopes.mark_assigned(name);
                let value = self.convert_element(value.unwrap_or(Term::integer(0)), &declared.element)?;
                return self.write_view(&outer, Self::element_term(value, &declared.element));
            }
            match value {
                Some(Term::Array(view)) if self.can_adopt(&view, &declared, start) => {
                    self.inferred(name, Term::Array(view))?
                }
                value => binding_for(self.local(Some(name), &declared, value)?, false),
            }
        };
        if let Binding::Variable { cell, .. } | Binding::Array(View { array: cell, .. }) = binding {
            self.inference.declare(cell);
        }
        self.scopes.bind(name, binding, &target.span);
        Ok(())
    }

    /// Whether an array that was made since `start` can be the declared one, which saves a copy.
    fn can_adopt(&self, view: &View, declared: &Annotation, start: usize) -> bool {
        let makes_it = |operation: &Operation| {
            matches!(operation.kind, Kind::Allocate { .. }) && operation.result() == view.array
        };
        self.builder.block[start..].iter().any(makes_it)
            && self.is_whole(view)
            && (&view.element, &view.shape()) == (&declared.element, &declared.shape)
            && declared.markers.is_empty()
            && !self.chosen_arrays.contains(&view.array)
    }

    /// A scalar of an enclosing block that is declared again with its own type. In Python that
    /// is one variable, and so it is here.
    fn redeclared(&self, name: &str, declared: &Annotation) -> Option<View> {
        match self.scopes.get_outer(name)? {
            Binding::Variable { cell, element, .. }
                if declared.shape.is_empty()
                    && (*element == declared.element || self.starts_as(*cell, declared.element.scalar)) =>
            {
                Some(View::whole(*cell, element.clone(), &[]))
            }
            _ => None,
        }
    }

    fn typed_constant(&mut self, value: &Expression, declared: &Annotation) -> Compiled<Term> {
        let term = self.constant(value)?;
        if !declared.shape.is_empty() || !term.is_number() {
            return Ok(term);
        }
        let raw = self.at(&value.span, |lowering| lowering.constant_raw(term, &declared.element))?;
        Ok(if declared.element.scalar.is_integer() {
            Term::Integer(raw)
        } else {
            Term::Typed(declared.element.scalar, raw)
        })
    }

    fn state(&mut self, name: &str, declared: &Annotation, value: Option<&Expression>) -> Compiled<View> {
        let initial = match value {
            Some(value) => {
                let term = self.constant(value)?;
                self.at(&value.span, |lowering| lowering.table_bytes(&term, declared))?
            }
            None => None,
        };
        let count = self.compiler.module.globals.values().filter(|global| !global.constant).count();
        let global = Global { array: declared.array(), initial: initial.map(Arc::from), constant: false };
        // It is named at the top of the function, so that copies of a loop's body share it.
        std::mem::swap(&mut self.builder.block, &mut self.prologue);
        let view = self.global(
            &format!("__stateful_{}_{name}_{}", self.name, count + 1),
            Some(name),
            global,
            &declared.element,
        );
        std::mem::swap(&mut self.builder.block, &mut self.prologue);
        self.apply_markers(view.array, declared).map(|()| view)
    }

    /// Adds a global to the module, and names it here.
    pub fn global(&mut self, symbol: &str, name: Option<&str>, global: Global, element: &Element) -> View {
        let (symbol, array) = (self.compiler.unused_name(symbol), global.array.clone());
        self.compiler.module.globals.insert(symbol.clone(), global);
        let value = self.builder.value(Kind::Global(symbol), array.clone());
        self.builder.values[value].name = name.map(str::to_owned);
        View::whole(value, element.clone(), &array.shape)
    }

    /// A new variable or array that holds `value`, or zeros.
    pub fn local(
        &mut self,
        name: Option<&str>,
        declared: &Annotation,
        value: Option<Term>,
    ) -> Compiled<View> {
        declared.array().validate().map_err(|problem| self.error("array-size", problem))?;
        let view = match value {
            Some(table) if !declared.shape.is_empty() && self.is_table(&table) => {
                self.local_table(name, declared, &table)?
            }
            value => {
                let array = self.builder.allocate(declared.array(), name);
                self.builder.values[array].record = declared.element.record.clone();
                let view = View::whole(array, declared.element.clone(), &declared.shape);
                let is_zero = |value: &Term| match value {
                    Term::Float(float) => float.to_bits() == 0,
                    other => other.as_i64() == Some(0),
                };
                value
                    .filter(|value| !is_zero(value))
                    .map_or(Ok(()), |value| self.write_view(&view, value))?;
                view
            }
        };
        self.apply_markers(view.array, declared).map(|()| view)
    }

    pub fn assign(&mut self, targets: &[Expression], value: &Expression) -> Compiled<()> {
        let reads = self.position_reads();
        let mut term = self.evaluate_toward(&targets[0], value)?;
        if self.bind_known(targets, value, &term, reads)? {
            return Ok(());
        }
        if let Term::Tuple(items) = &mut term {
            // `A[0], A[1] = A[1], A[0]` must read both rows before it writes either.
            for item in
                items.iter_mut().filter(|_| !self.binds_only_new_names(&targets[0])).collect::<Vec<_>>()
            {
                if let Term::Array(view) = item {
                    *view = self.copied(view)?;
                }
            }
        }
        targets.iter().try_for_each(|target| self.assign_term(target, term.clone()))
    }

    fn binds_only_new_names(&self, target: &Expression) -> bool {
        let mut all_new = true;
        target.for_each_name(&mut |name| all_new &= self.is_free(name));
        all_new
    }

    /// Whether assigning to the name starts something new. `row = M[1]` must not overwrite `M[0]`.
    fn is_free(&self, name: &str) -> bool {
        self.scopes.get(name).is_none()
            || self.scopes.is_borrowed(name) && self.scopes.get_outer(name).is_none()
    }

    /// `x = A @ B` followed by `x = softmax(x)` must not squeeze the second result into the first.
    fn outgrows(&self, name: &str, term: &Term) -> bool {
        matches!((self.scopes.inferred_array(name), term), (Some(old), Term::Array(new))
            if (old.element.scalar, old.shape()) != (new.element.scalar, new.shape()))
    }

    fn start_name(&mut self, name: &str, mut term: Term) -> Compiled<()> {
        let span = self.builder.span.clone();
        if let Term::Array(view) = &term
            && let Some(owner) = self.builder.values[view.array].name.clone()
        {
            // Assigning to an array's name overwrites its elements, which the other name must not see.
            if !self.is_whole(view) || !(self.rebound.contains(name) || self.rebound.contains(&owner)) {
                self.scopes.bind_borrowed(name, view.clone(), &span);
                return Ok(());
            }
            term = Term::Array(self.copied(view)?);
        }
        let binding = match self.derived_variable(name, &term)? {
            Some(view) => binding_for(view, false),
            None => self.inferred(name, term)?,
        };
        self.scopes.bind_inferred(name, binding, &span);
        Ok(())
    }

    /// Evaluates `value` with the type that `target` will give it as its destination.
    fn evaluate_toward(&mut self, target: &Expression, value: &Expression) -> Compiled<Term> {
        match (&target.kind, &value.kind) {
            (ExpressionKind::Tuple(targets), ExpressionKind::Tuple(values))
                if targets.len() == values.len()
                    && !values.iter().any(|value| matches!(value.kind, ExpressionKind::Starred(_))) =>
            {
                targets
                    .iter()
                    .zip(values)
                    .map(|(target, value)| self.evaluate_toward(target, value))
                    .collect::<Compiled<_>>()
                    .map(Term::Tuple)
            }
            // An array that the user gave no type may be replaced by one of another.
            (ExpressionKind::Name(name), _) if self.scopes.inferred_array(name).is_some() => {
                let destination = self.declared_element(target).map(|element| element.scalar);
                self.with_destination(destination, |lowering| lowering.evaluate(value))
            }
            _ => match self.declared_element(target) {
                Some(element) => self.evaluate_for(value, element.scalar),
                None => self.evaluate(value),
            },
        }
    }

    /// The element type of the variable that a target lies in, without evaluating anything.
    fn declared_element(&self, target: &Expression) -> Option<Element> {
        let field = |base: &Expression, name: Option<&str>| {
            let element = self.declared_element(base)?;
            let field = element
                .record
                .as_ref()
                .zip(name)
                .and_then(|(record, name)| record.fields.iter().find(|(known, _)| known == name));
            Some(field.map_or(element.clone(), |(_, field)| field.clone()))
        };
        match &target.kind {
            ExpressionKind::Name(name) => match self.scopes.get(name)? {
                Binding::Variable { cell, element, .. }
                | Binding::Array(View { array: cell, element, .. }) => {
                    Some(Element { scalar: self.destination_in(*cell, element.scalar), ..element.clone() })
                }
                Binding::Fixed(..) => None,
            },
            ExpressionKind::Attribute(base, name) => field(base, Some(name)),
            ExpressionKind::Subscript(base, key) => field(
                base,
                if let ExpressionKind::Literal(Term::Text(name)) = &key.kind { Some(name) } else { None },
            ),
            _ => None,
        }
    }

    fn assign_term(&mut self, target: &Expression, term: Term) -> Compiled<()> {
        self.at(&target.span, |lowering| match &target.kind {
            ExpressionKind::Tuple(targets) | ExpressionKind::List(targets) => {
                if targets.iter().any(|target| matches!(target.kind, ExpressionKind::Starred(_))) {
                    return Err(lowering.error("unsupported", "a kernel cannot assign to a name with `*`").help("use a slice"));
                }
                let items = lowering.unpack(term, targets.len())?;
                targets.iter().zip(items).try_for_each(|(target, item)| lowering.assign_term(target, item))
            }
            ExpressionKind::Name(name) if name == "_" => Ok(()),
            ExpressionKind::Name(name) if lowering.is_free(name) || lowering.outgrows(name, &term) => lowering.start_name(name, term),
            ExpressionKind::Name(name) if lowering.scopes.is_borrowed(name) => Err(lowering
                .error("immutable", format!("`{name}` names part of another array, and an inner block cannot make it name something else"))
                .help(format!("write `{name}[:] = ...` to change the elements, or start `{name}` as a `.copy()`"))),
            _ => {
                if let Some(name) = target.as_name() {
                    lowering.scopes.mark_assigned(name);
                }
                let place = lowering.place(target)?;
                lowering.check_guess(target, &term)?;
                lowering.write(&place, term)
            }
        })
    }

    /// `total = count` followed by `total += 0.5` would silently drop the fraction.
    fn check_guess(&self, target: &Expression, term: &Term) -> Compiled<()> {
        let fractional =
            self.type_of(term).map_or(matches!(term, Term::Float(_)), |scalar| !scalar.is_integer());
        match target.as_name().map(|name| (name, self.scopes.get(name))) {
            Some((name, Some(Binding::Variable { guessed: true, .. }))) if fractional => {
                Err(Diagnostic::new("type-mismatch", format!("`{name}` is an integer, because its first value was one, so it would lose this fraction"), &target.span)
                    .help(format!("declare its type, as in `{name}: float32 = 0`")))
            }
            _ => Ok(()),
        }
    }

    /// What a name without an annotation becomes on its first assignment.
    fn inferred(&mut self, name: &str, term: Term) -> Compiled<Binding> {
        if let Some(view) = self.literal_variable(name, &term)? {
            return Ok(binding_for(view, false));
        }
        let element = match &term {
            Term::Array(view) => {
                self.builder.values[view.array].name.get_or_insert_with(|| name.to_owned());
                return Ok(Binding::Array(view.clone()));
            }
            Term::Record(value, record) => {
                Element { record: Some(record.clone()), ..self.builder.scalar(*value).into() }
            }
            number if number.is_number() => {
                let scalar = self.natural_type(number)?;
                Element { truth: scalar == Scalar::BOOL, ..scalar.into() }
            }
            Term::List(items)
                if !items.is_empty()
                    && let Some(view) = self.list_as_array(Some(name), &term)? =>
            {
                return Ok(Binding::Array(view));
            }
            _ => return Ok(Binding::Fixed(term, "a compile-time value")),
        };
        let guessed = element.scalar.is_integer() && element.record.is_none();
        Ok(binding_for(self.local(Some(name), &Annotation::new(element, Vec::new()), Some(term))?, guessed))
    }

    pub fn unpack(&mut self, term: Term, count: usize) -> Compiled<Vec<Term>> {
        let items = match &term {
            Term::Array(view) if view.shape()[0] == count => {
                (0..count as i64).map(|row| self.read_view(view.clone().at(row.into()))).collect()
            }
            _ => self.sequence(&term)?.unwrap_or_else(|| vec![term]),
        };
        if items.len() == count {
            Ok(items)
        } else {
            Err(self.error("unpack", format!("{count} names are given {} values", items.len())))
        }
    }

    pub fn update(&mut self, target: &Expression, operator: Operator, value: &Expression) -> Compiled<()> {
        let (place, current) = self.at(&target.span, |lowering| {
            let place = lowering.place(target)?;
            Ok((place.clone(), lowering.read(&place)))
        })?;
        let destination = match &place {
            Place::View(view) => self.destination_in(view.array, view.element.scalar),
            Place::Field(_, field) => field.element.scalar,
        };
        let operand = self.with_destination(Some(destination), |lowering| lowering.evaluate(value))?;
        let result =
            self.with_destination(Some(destination), |lowering| lowering.binary(operator, current, operand))?;
        self.check_guess(target, &result)?;
        if let (Some(name), Operator::Add | Operator::Subtract) = (target.as_name(), operator)
            && let Some(Binding::Variable { guessed: true, element: Element { truth: true, .. }, .. }) =
                self.scopes.get(name)
        {
            return Err(self
                .error(
                    "type-mismatch",
                    format!("`{name}` is a bool, because its first value was one, so it cannot count"),
                )
                .help(format!("declare its type, as in `{name}: int32 = ...`")));
        }
        self.at(&target.span, |lowering| lowering.write(&place, result))
    }

    fn place(&mut self, target: &Expression) -> Compiled<Place> {
        let (base, key) = match &target.kind {
            ExpressionKind::Name(name) => {
                return match self.binding(name, &target.span)? {
                    Some(Binding::Variable { cell, element, .. }) => {
                        Ok(Place::View(View::whole(cell, element, &[])))
                    }
                    Some(Binding::Array(view))
                        if self.outer_tables.values().all(|table| table.array != view.array) =>
                    {
                        Ok(Place::View(view))
                    }
                    Some(Binding::Fixed(Term::Object(_), what @ "a compile-time value")) => Err(self
                        .error("immutable", format!("`{name}` is {what}, so it cannot be assigned"))
                        .help(format!("to make it an array, declare it, as in `{name}: int32[4] = ...`"))),
                    Some(Binding::Fixed(_, what)) => Err(self
                        .error("immutable", format!("`{name}` is {what}, so it cannot be assigned"))
                        .help("copy it into a new variable first")),
                    _ => self.read_name(name, &target.span).and_then(|_| {
                        Err(self
                            .error(
                                "immutable",
                                format!("`{name}` belongs to Python, so a kernel cannot change it"),
                            )
                            .help("pass it as an argument, or declare a local copy"))
                    }),
                };
            }
            ExpressionKind::Attribute(base, name) => (self.place(base)?, Term::Text(name.clone())),
            ExpressionKind::Subscript(base, key) => (
                self.at(&base.span, |lowering| lowering.place(base))?,
                self.in_subscript(|lowering| lowering.evaluate(key))?,
            ),
            _ => {
                return Err(
                    self.error("unsupported", "only a name, an element, a slice or a field can be assigned")
                );
            }
        };
        match base {
            Place::View(view) if view.rank() > 0 => self.select(view, key).map(Place::View),
            whole => {
                self.field(&whole.element().clone(), key).map(|field| Place::Field(Box::new(whole), field))
            }
        }
    }

    fn read(&mut self, place: &Place) -> Term {
        match place {
            Place::View(view) => self.read_view(view.clone()),
            Place::Field(whole, field) => {
                let (Term::Scalar(whole) | Term::Record(whole, _)) = self.read(whole) else {
                    unreachable!("a field lies in one element")
                };
                self.extract(whole, field)
            }
        }
    }

    fn write(&mut self, place: &Place, term: Term) -> Compiled<()> {
        match place {
            Place::View(view) => self.write_view(view, term),
            Place::Field(whole, field) => {
                let part = self.convert_element(term, &field.element)?;
                let (Term::Scalar(old) | Term::Record(old, _)) = self.read(whole) else {
                    unreachable!("a field lies in one element")
                };
                let new = self.insert(old, field, part);
                self.write(whole, Self::element_term(new, whole.element()))
            }
        }
    }
}
