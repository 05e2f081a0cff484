//! From requests for layouts to plain arrays of words.
//!
//! [`specialize()`] asks the devices for layouts, copies functions and converts arrays where layouts
//! differ. [`materialize()`] then writes out the addressing, so that no back end knows of encodings.
//! Devices are reached only through [`AffinityAnalysis`]: their crate depends on this one.

mod bursts;
mod conversions;
mod materialize;
mod specialize;

use alluvion_ir::encoding::{Encoding, ImageType, Layout, Request};
use alluvion_ir::storage::Partition;
use alluvion_ir::{
    ArrayType, Attribute, Diagnostic, DirectiveKind, Function, Key, Kind, Module, Operation, Span, Value,
    contains, walk,
};

pub use materialize::{Words, materialize};
pub use specialize::specialize;

/// What one target makes of requests.
pub trait LayoutResolver {
    /// For messages.
    fn name(&self) -> &str;
    /// `banks` are what the schedule's partitions ask for. The error says why there is no layout.
    fn layout(&self, request: Request, array: &ArrayType, banks: &[Partition]) -> Result<Layout, String>;
}

/// The device layer, as this crate sees it.
pub trait AffinityAnalysis {
    /// A resolver for each target that an affinity can mean, or `None` if it is malformed.
    fn resolvers(&self, affinity: &Attribute) -> Option<Vec<Box<dyn LayoutResolver>>>;
}

/// Whether the passes here have anything to do.
pub fn has_encodings(module: &Module) -> bool {
    module.functions.values().any(|function| {
        function.attributes.has(Key::SIZEOF)
            || (0..function.results.len())
                .any(|position| function.attributes.has(Key::RESULT_ENCODING.at(position)))
            || contains(&function.body, |operation| subject(operation, DirectiveKind::Encoding).is_some())
    })
}

/// The array of a directive of this kind.
fn subject(operation: &Operation, directive: DirectiveKind) -> Option<Value> {
    match &operation.kind {
        Kind::Directive { kind, array } if *kind == directive => Some(*array),
        _ => None,
    }
}

fn problem(message: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::new("encoding", message, &span.first_line())
}

fn read_encoding(attribute: Option<&Attribute>, span: &Span) -> Result<Encoding, Diagnostic> {
    attribute.and_then(Encoding::from_attribute).ok_or_else(|| {
        problem("this encoding is malformed", span)
            .help(r#"write `["any"]`, `["matmul", 0]` or, once resolved, `["layouts", [["tiles", 4, 16]]]`"#)
    })
}

/// Each array of a function that has an encoding, with its directive.
fn encoded_arrays(function: &Function) -> Result<Vec<(Value, Encoding, Span)>, Diagnostic> {
    let mut found = Vec::new();
    walk(&function.body, &mut |operation| {
        found.extend(subject(operation, DirectiveKind::Encoding).map(|array| {
            let encoding = read_encoding(operation.attributes.get(Key::ENCODING), &operation.span)?;
            Ok((array, encoding, operation.span.clone()))
        }));
    });
    found.into_iter().collect()
}

/// `name: int8[4]` for an array with a name, and just its type otherwise.
fn describe(name: &str, array: &ArrayType) -> String {
    if name.is_empty() { format!("`{array}`") } else { format!("`{name}: {array}`") }
}

fn image_type(
    name: &str,
    array: &ArrayType,
    layouts: &[Layout],
    span: &Span,
) -> Result<ImageType, Diagnostic> {
    ImageType::new(array, layouts)
        .map_err(|reason| problem(format!("{} has no layout: {reason}", describe(name, array)), span))
}
