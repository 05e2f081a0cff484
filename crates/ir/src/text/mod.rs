//! MLIR text, in and out.
//!
//! Both directions pass through `Node`, an operation as MLIR sees it. `export` and
//! `import` relate nodes to our IR; `print` and `parse` relate them to characters.
//!
//! MLIR's integers have no sign, so an `unsigned` attribute on the defining operation carries it,
//! and `itypes` and `otypes` do for a function's parameters and results.

mod export;
mod import;
mod lexer;
mod literal;
mod node;
mod parse;
mod print;
mod record;
mod sources;
mod spelling;

pub use sources::sources;
pub use spelling::type_name;

use std::fmt;
use std::sync::Arc;

use crate::limits::with_deep_stack;
use crate::{Affine, Diagnostic, Module, Scalar, Source, Value};

#[derive(Clone, Copy, Default)]
pub struct Style {
    /// MLIR's generic form, which `mlir-opt --allow-unregistered-dialect` reads.
    pub generic: bool,
    /// Follows each operation with its place in the user's source.
    pub locations: bool,
}

pub fn print(module: &Module, style: Style) -> String {
    with_deep_stack(|| print::print(&export::export(module, style), style))
}

/// Reads either form, and verifies the result. `path` is for diagnostics.
pub fn parse(text: &str, path: &str) -> Result<Module, Diagnostic> {
    read(&Source::whole(path, text), Vec::new())
}

/// Reads text that was printed with locations, and points each operation back into [`sources()`].
pub fn parse_located(text: &str, sources: &str) -> Result<Module, Diagnostic> {
    read(&Source::whole("<saved>", text), sources::read(sources))
}

/// Reads subscripts such as `d0 * 4 + d1, d2`, in which `d0`, `d1`... stand for `counters`.
pub fn parse_subscripts(text: &str, counters: &[Value]) -> Result<Vec<Affine>, Diagnostic> {
    let source = Source::whole("<subscripts>", text);
    let mut cursor = lexer::Cursor::new(&source);
    let subscripts = cursor.separated(|cursor| {
        cursor.affine(&mut |cursor| {
            let name = cursor.word()?;
            let number = (0..counters.len()).find(|number| name == format!("d{number}"));
            let counter = number.map(|number| counters[number].as_u32() as usize);
            counter.ok_or_else(|| cursor.error(format!("there is no loop `{name}`")))
        })
    })?;
    if cursor.rest().is_empty() { Ok(subscripts) } else { Err(cursor.expected("a comma")) }
}

fn read(source: &Arc<Source>, originals: Vec<Arc<Source>>) -> Result<Module, Diagnostic> {
    with_deep_stack(|| {
        let module = import::import(parse::parse(source, originals)?)?;
        crate::verify(&module)?;
        Ok(module)
    })
}

/// A scalar type's name with its sign, which MLIR's operations otherwise carry.
pub(crate) fn signed_scalar_name(scalar: Scalar) -> String {
    match scalar {
        Scalar::Integer { width, signed } => format!("{}i{width}", if signed { 's' } else { 'u' }),
        other => spelling::scalar_name(other),
    }
}

pub(crate) fn parse_scalar(text: &str) -> Option<Scalar> {
    let source = Source::whole("", text);
    lexer::Cursor::new(&source).scalar_type().ok()
}

impl fmt::Display for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&print(self, Style::default()))
    }
}
