//! Giving terms types: what a literal becomes, and what storing or passing does to a value.

use alluvion_ir::limits::MAX_WIDTH;
use alluvion_ir::{BigInt, Element, Predicate, Scalar, Value};
use alluvion_numeric::Exact;

use crate::function::Lowering;
use crate::{Annotation, Compiled, Meaning, Term};

/// int32 where that holds it, then the other usual types, then the narrowest.
pub fn literal_type(integer: &BigInt) -> Scalar {
    let usual = [Scalar::INT32, Scalar::INT64, Scalar::unsigned(64)];
    usual
        .into_iter()
        .find(|scalar| scalar.holds_raw(integer))
        .unwrap_or_else(|| Scalar::holding(integer, integer))
}

/// The raw value of a constant number in `target`, rounded once.
pub fn encode(term: &Term, target: Scalar) -> Option<BigInt> {
    Some(match term {
        Term::Bool(truth) => target.convert(Scalar::BOOL, &(*truth).into()),
        Term::Integer(integer) => target.encode(&Exact::scaled(integer, 0)),
        Term::Float(float) => target.encode_f64(*float),
        Term::Typed(source, raw) => target.convert(*source, raw),
        _ => return None,
    })
}

impl Lowering<'_, '_> {
    pub fn element_term(value: Value, element: &Element) -> Term {
        element.record.clone().map_or(Term::Scalar(value), |record| Term::Record(value, record))
    }

    pub fn with_destination<T>(
        &mut self,
        destination: Option<Scalar>,
        build: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = std::mem::replace(&mut self.destination, destination);
        let built = build(self);
        self.destination = outer;
        built
    }

    /// The type of a number that has one.
    pub fn type_of(&self, term: &Term) -> Option<Scalar> {
        match term {
            Term::Scalar(value) => Some(self.builder.scalar(*value)),
            Term::Index(_, scalar) | Term::Typed(scalar, _) => Some(*scalar),
            _ => None,
        }
    }

    /// The format that a float takes when no operand gives it one.
    pub fn default_float(&self) -> Scalar {
        self.destination.filter(|scalar| scalar.is_float()).unwrap_or(Scalar::FLOAT32)
    }

    /// The type of a number, or the one that a literal takes alone.
    pub fn natural_type(&mut self, term: &Term) -> Compiled<Scalar> {
        match (term, self.type_of(term)) {
            (_, Some(scalar)) => Ok(scalar),
            (Term::Bool(_), _) => Ok(Scalar::BOOL),
            (Term::Integer(integer), _) => self.checked_width(literal_type(integer)),
            (Term::Float(_), _) => Ok(self.default_float()),
            _ => Err(self.mismatch("a number", term)),
        }
    }

    pub fn checked_width(&self, scalar: Scalar) -> Compiled<Scalar> {
        scalar.validate().map_err(|_| {
            self.error(
                "too-wide",
                format!("this needs {} bits, and the limit is {MAX_WIDTH}", scalar.width()),
            )
            .help("arithmetic widens to stay exact: store a partial result in a variable of a narrower type")
        })
    }

    pub fn mismatch(&mut self, wanted: &str, found: &Term) -> alluvion_ir::Diagnostic {
        let problem = format!("expected {wanted}, found {}", self.describe(found));
        self.error("type-mismatch", problem)
    }

    /// A number in its natural type.
    pub fn number(&mut self, term: Term) -> Compiled<Value> {
        let scalar = self.natural_type(&term)?;
        self.convert(term, scalar)
    }

    pub fn convert(&mut self, term: Term, target: Scalar) -> Compiled<Value> {
        match term {
            Term::Scalar(value) => Ok(self.builder.cast(value, target)),
            Term::Index(expression, scalar) => {
                let index = self.builder.apply(expression);
                let integer = if target.is_integer() { index } else { self.builder.cast(index, scalar) };
                Ok(self.builder.cast(integer, target))
            }
            other => match encode(&other, target) {
                Some(raw) => Ok(self.builder.constant(target, raw)),
                None => Err(self.mismatch(&format!("one {target}"), &other)),
            },
        }
    }

    /// Whether a number is not zero, as a constant where that is known.
    pub fn truth(&mut self, term: Term) -> Compiled<Term> {
        Ok(match term {
            Term::Scalar(value) if self.builder.scalar(value) == Scalar::BOOL => term,
            Term::Scalar(value) => Term::Scalar(self.builder.compare_with(Predicate::NotEqual, value, 0)),
            Term::Index(expression, _) => {
                Term::Scalar(self.builder.compare_affine(Predicate::NotEqual, expression, 0.into()))
            }
            constant if constant.is_constant() => Term::Bool(self.constant_truth(constant)?),
            other => return Err(self.mismatch("a condition", &other)),
        })
    }

    pub fn constant_truth(&mut self, term: Term) -> Compiled<bool> {
        Ok(matches!(
            if let Term::Bool(_) = term { term } else { self.python("truth", &[term])? },
            Term::Bool(true)
        ))
    }

    /// What is stored when `term` is assigned to an element.
    pub fn convert_element(&mut self, term: Term, element: &Element) -> Compiled<Value> {
        match (term, &element.record) {
            (Term::Record(value, record), Some(wanted)) if record == *wanted => Ok(value),
            (Term::Dictionary(entries), Some(record)) => self.pack(entries, record, element.scalar),
            (term, Some(_)) if term.as_i64() != Some(0) => {
                Err(self.mismatch("this struct, or a dictionary of its fields", &term))
            }
            (term, _) if element.truth && term.is_number() => {
                self.truth(term).and_then(|truth| self.convert(truth, Scalar::BOOL))
            }
            (term, _) => self.convert(term, element.scalar),
        }
    }

    pub fn constant_raw(&mut self, term: Term, element: &Element) -> Compiled<BigInt> {
        if let Some(raw) =
            encode(&term, element.scalar).filter(|_| !element.truth && element.record.is_none())
        {
            return Ok(raw);
        }
        let (_, value) = self.nested(|lowering| lowering.convert_element(term, element))?;
        self.builder
            .known(value)
            .cloned()
            .ok_or_else(|| self.error("not-constant", "this must be known at compile time"))
    }

    /// A scalar or a whole array of exactly this type: the term's own array if that fits, or a copy.
    pub fn convert_to(&mut self, term: Term, wanted: &Annotation) -> Compiled<Value> {
        if wanted.stream.is_some() {
            return self.pass_stream(term, wanted);
        }
        if wanted.shape.is_empty() {
            return self.convert_element(term, &wanted.element);
        }
        let mut plain = Annotation::new(wanted.element.clone(), wanted.shape.clone());
        let shape = match &term {
            Term::Array(view) => view.shape(),
            _ if self.any_array(&[&term]) => self.table_shape(&term)?,
            _ => return Err(self.mismatch(&format!("a `{}`", wanted.array()), &term)),
        };
        if plain.array().is_dynamic() {
            plain.shape[0] = shape[0];
        }
        match term {
            _ if shape != plain.shape => Err(self.mismatch(&format!("a `{}`", wanted.array()), &term)),
            Term::Array(view)
                if self.is_whole(&view)
                    && (view.element.scalar, &view.element.record)
                        == (plain.element.scalar, &plain.element.record) =>
            {
                Ok(view.array)
            }
            _ if plain.array().is_dynamic() => Err(self.mismatch(&format!("a `{}`", wanted.array()), &term)),
            term => self.local(None, &plain, Some(term)).map(|copy| copy.array),
        }
    }

    pub fn meaning(&mut self, term: &Term) -> Option<Meaning> {
        if let Term::Object(object) = term { Some(self.compiler.host.meaning(*object)) } else { None }
    }

    /// A term in words, for a message.
    pub fn describe(&mut self, term: &Term) -> String {
        match term {
            Term::Scalar(value) => format!("a run-time {}", self.builder.scalar(*value)),
            Term::Index(..) => "a run-time integer".into(),
            Term::Record(..) => "a struct".into(),
            Term::Stream(view) => {
                format!("a `{}`", Self::value_data(&self.stream_annotation(view), None).value_type)
            }
            Term::Array(view) => {
                format!("a `{}`", alluvion_ir::ArrayType::new(view.element.scalar, view.shape()))
            }
            Term::Function(_) | Term::Template(..) => "a function".into(),
            Term::Format(_) => "a string".into(),
            constant if constant.is_constant() => {
                match self.compiler.host.apply("repr", std::slice::from_ref(constant)) {
                    Ok(Term::Text(text)) if text.len() <= 80 && !text.contains('\n') => format!("`{text}`"),
                    _ => "a Python object".into(),
                }
            }
            _ => "a collection of run-time values".into(),
        }
    }
}
