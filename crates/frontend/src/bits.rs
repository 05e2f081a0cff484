//! Bits, bit slices and the fields of a `Struct`. All are shifts and masks on a raw integer.

use std::sync::Arc;

use alluvion_ir::{Affine, BigInt, Binary, Element, FaultKind, Predicate, Record, Scalar, Value};

use crate::function::Lowering;
use crate::{Compiled, Term};

/// `length` bits from `offset` up, read as `element`.
#[derive(Clone)]
pub struct Field {
    offset: Affine,
    length: Affine,
    pub element: Element,
}

impl Lowering<'_, '_> {
    /// The part of `whole` that a subscript or an attribute names.
    pub fn field(&mut self, whole: &Element, key: Term) -> Compiled<Field> {
        if let (Some(record), Term::Text(name)) = (&whole.record, &key) {
            let found = record.layout().find(|(known, ..)| known == name);
            let (_, element, offset) = found.ok_or_else(|| {
                self.error("unknown-name", format!("the struct has no field `{name}`"))
                    .suggest(name, record.fields.iter().map(|(known, _)| known))
            })?;
            return Ok(Field {
                offset: i64::from(offset).into(),
                length: i64::from(element.scalar.width()).into(),
                element: element.clone(),
            });
        }
        if whole.scalar.is_float() {
            return Err(self
                .error("subscript", format!("this {} is not an array", whole.scalar))
                .help("to read its bits, call `.bitcast()` first"));
        }
        let width = i64::from(whole.scalar.width());
        let position = |lowering: &mut Self, term: Term, default: i64| match term {
            Term::None => Ok(default.into()),
            term => lowering.index_from_end(term, width.into()),
        };
        let (low, high) = match key {
            Term::Slice(parts) => match *parts {
                [low, high, Term::None] => (position(self, low, 0)?, position(self, high, width)?),
                _ => {
                    return Err(self
                        .error("subscript", "a slice of bits cannot have a step")
                        .help("`.reverse()` reverses the bits"));
                }
            },
            Term::Tuple(_) => {
                return Err(self.error("subscript", format!("too many subscripts for one {}", whole.scalar)));
            }
            bit => position(self, bit, 0).map(|bit| (bit.clone(), bit + 1))?,
        };
        let length = high.clone() - low.clone();
        if length.as_constant().is_some_and(|length| !(1..=width).contains(&length)) {
            return Err(self
                .error("index", format!("a slice of {} must have 1 to {width} bits", whole.scalar))
                .help("`x[low:high]` is bits `low` to `high - 1`"));
        }
        let message = format!("bits {{}}:{{}} are out of range for {}", whole.scalar);
        self.require_non_negative(
            &[low.clone(), length.clone(), Affine::from(width) - high.clone()],
            &message,
            &[low.clone(), high],
        )?;
        let element = Scalar::unsigned(length.as_constant().unwrap_or(width) as u32).into();
        Ok(Field { offset: low, length, element })
    }

    /// Raises `IndexError` unless every margin is at least zero: now, if that is certain.
    pub fn require_non_negative(
        &mut self,
        margins: &[Affine],
        message: &str,
        details: &[Affine],
    ) -> Compiled<()> {
        for margin in margins {
            if self.ranges.of_affine(margin).is_non_negative() {
                continue;
            }
            if let Some(worst) = self.certainly_negative(margin) {
                let fill = |text: String, detail: &Affine| {
                    text.replacen("{}", &detail.evaluate(&mut |counter| worst(counter)).to_string(), 1)
                };
                return Err(self.error("index", details.iter().fold(message.to_owned(), fill)));
            }
            let holds = self.builder.compare_affine(Predicate::GreaterEqual, margin.clone(), 0.into());
            let details: Vec<_> = details.iter().map(|detail| self.builder.apply(detail.clone())).collect();
            self.builder.check(holds, FaultKind::Index, message, &details);
        }
        Ok(())
    }

    fn shift_count(&mut self, count: &Affine, scalar: Scalar) -> Value {
        let count = self.builder.apply(count.clone());
        self.builder.cast(count, scalar)
    }

    /// Ones in the low `length` bits.
    fn mask(&mut self, field: &Field, bits: Scalar) -> Value {
        let (ones, length) = (self.builder.constant(bits, -1), self.shift_count(&field.length, bits));
        let above = self.builder.binary(Binary::ShiftLeft, ones, length);
        self.builder.not(above)
    }

    pub fn extract(&mut self, whole: Value, field: &Field) -> Term {
        let bits = Scalar::unsigned(self.builder.scalar(whole).width());
        let (raw, offset) = (self.builder.bitcast(whole, bits), self.shift_count(&field.offset, bits));
        let mut part = self.builder.binary(Binary::ShiftRight, raw, offset);
        if field.length.as_constant().is_none() {
            let mask = self.mask(field, bits);
            part = self.builder.binary(Binary::And, part, mask);
        }
        let part = self.builder.cast(part, field.element.scalar.raw());
        let part = self.builder.bitcast(part, field.element.scalar);
        if field.length.as_constant().is_some() {
            self.inference.declare(part);
        }
        Self::element_term(part, &field.element)
    }

    /// `whole` with the field's bits replaced by `part`.
    pub fn insert(&mut self, whole: Value, field: &Field, part: Value) -> Value {
        let scalar = self.builder.scalar(whole);
        let bits = Scalar::unsigned(scalar.width());
        let (offset, mask) = (self.shift_count(&field.offset, bits), self.mask(field, bits));
        let builder = &mut self.builder;
        let part = builder.bitcast(part, Scalar::unsigned(field.element.scalar.width()));
        let mut part = builder.cast(part, bits);
        if field.length.as_constant().is_none() {
            part = builder.binary(Binary::And, part, mask);
        }
        let [part, mask] = [part, mask].map(|low| builder.binary(Binary::ShiftLeft, low, offset));
        let (raw, others) = (builder.bitcast(whole, bits), builder.not(mask));
        let kept = builder.binary(Binary::And, raw, others);
        let merged = builder.binary(Binary::Or, kept, part);
        builder.bitcast(merged, scalar)
    }

    /// Packs `{"x": 1, "y": 2.0}`. Fields left out are zero.
    pub fn pack(
        &mut self,
        entries: Vec<(Term, Term)>,
        record: &Arc<Record>,
        scalar: Scalar,
    ) -> Compiled<Value> {
        let whole = Element { record: Some(record.clone()), ..scalar.into() };
        let zero = self.builder.constant(scalar, BigInt::ZERO);
        entries.into_iter().try_fold(zero, |packed, (key, value)| {
            if !matches!(key, Term::Text(_)) {
                return Err(
                    self.error("type-mismatch", "the keys of a struct's value are the names of its fields")
                );
            }
            let field = self.field(&whole, key)?;
            let part = self.convert_element(value, &field.element)?;
            Ok(self.insert(packed, &field, part))
        })
    }

    /// `.bitcast()` and `.bitcast(T)`.
    pub fn bitcast(&mut self, term: Term, target: Option<Element>) -> Compiled<Term> {
        let value = if let Term::Record(value, _) = term { value } else { self.number(term)? };
        let source = self.builder.scalar(value);
        if target.is_none() {
            self.note_reinterpreted(value);
        }
        let target = match (target, source.width()) {
            (Some(target), _) => target,
            (None, width) if !source.is_integer() => Scalar::unsigned(width).into(),
            (None, 16) => Scalar::FLOAT16.into(),
            (None, 32) => Scalar::FLOAT32.into(),
            (None, 64) => Scalar::FLOAT64.into(),
            (None, width) => {
                return Err(self.error("bitcast", format!("this has the type {source}, and no standard float has {width} bits"))
                    .help("arithmetic widens integers: slice the bits first, as in `x[0:32].bitcast()`, or name the type, as in `x.bitcast(T)`"));
            }
        };
        if target.scalar.width() != source.width() {
            return Err(self.error(
                "bitcast",
                format!(
                    "{source} has {} bits, but {} has {}",
                    source.width(),
                    target.scalar,
                    target.scalar.width()
                ),
            ));
        }
        Ok(Self::element_term(self.builder.bitcast(value, target.scalar), &target))
    }
}
