//! The fields of the structs that a function takes and gives, which callers need and MLIR lacks.
//!
//! `structs` has a list for each parameter and then each result, empty for a plain number. A field
//! is `[name, type, detail]`, the detail being `"signed"`, `"unsigned"`, `"bool"` or its own fields.

use std::sync::Arc;

use super::node::Literal;
use crate::{Element, Record, Scalar, Type};

pub fn export(record: Option<&Arc<Record>>) -> Literal {
    let field = |(name, element): &(String, Element)| {
        let detail = match element {
            Element { record: Some(inner), .. } => export(Some(inner)),
            Element { truth: true, .. } => Literal::Text("bool".into()),
            _ => Literal::Text(if element.scalar.is_signed() { "signed" } else { "unsigned" }.into()),
        };
        Literal::List(vec![Literal::Text(name.clone()), Literal::Type(element.scalar.into()), detail])
    };
    Literal::List(record.iter().flat_map(|record| &record.fields).map(field).collect())
}

/// `None` unless the literal lists fields that fill `whole` exactly.
pub fn import(literal: &Literal, whole: Scalar) -> Option<Arc<Record>> {
    let field = |field: &Literal| {
        let Literal::List(parts) = field else { return None };
        let [Literal::Text(name), Literal::Type(Type::Scalar(scalar)), detail] = &parts[..] else {
            return None;
        };
        let is = |word: &str| matches!(detail, Literal::Text(text) if text == word);
        let scalar =
            if scalar.is_integer() { Scalar::integer(scalar.width(), is("signed")) } else { *scalar };
        let record = if let Literal::List(_) = detail { Some(import(detail, scalar)?) } else { None };
        Some((name.clone(), Element { scalar, record, truth: is("bool") }))
    };
    let Literal::List(fields) = literal else { return None };
    let fields = fields.iter().map(field).collect::<Option<Vec<_>>>()?;
    let width: u64 = fields.iter().map(|(_, element)| u64::from(element.scalar.width())).sum();
    (whole == Scalar::unsigned(width.try_into().ok()?)).then(|| Arc::new(Record { fields }))
}
