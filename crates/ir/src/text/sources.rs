//! The user's source, kept beside IR text so that a saved program's faults still show their lines.

use std::sync::Arc;

use indexmap::IndexMap;

use super::lexer::Cursor;
use super::print::quoted;
use crate::{Module, Source, Span, walk};

/// Each source that the module points into: a line with its first line's number, its length in
/// bytes and its quoted path, and then its text.
pub fn sources(module: &Module) -> String {
    let mut found = IndexMap::new();
    for function in module.functions.values() {
        let mut add = |span: &Span| {
            if let Some(source @ Source { path, first_line, text }) = span.source() {
                found
                    .entry(std::ptr::from_ref(source))
                    .or_insert_with(|| format!("{first_line} {} {}\n{text}", text.len(), quoted(path)));
            }
        };
        add(&function.span);
        walk(&function.body, &mut |operation| add(&operation.span));
    }
    found.into_values().collect()
}

fn unquoted(text: &str) -> Option<String> {
    Cursor::new(&Source::whole("", text)).string().ok()
}

pub fn read(mut rest: &str) -> Vec<Arc<Source>> {
    let next = || {
        let (header, body) = rest.split_once('\n')?;
        let [first_line, length, path] = header.splitn(3, ' ').collect::<Vec<_>>().try_into().ok()?;
        let (text, after) = body.split_at_checked(length.parse().ok()?)?;
        rest = after;
        Some(Arc::new(Source {
            path: unquoted(path)?,
            first_line: first_line.parse::<u32>().ok()? as usize,
            text: text.into(),
        }))
    };
    std::iter::from_fn(next).collect()
}

/// From the place that `loc("path":line:column)` names to the end of its line.
pub fn locate(sources: &[Arc<Source>], location: &str) -> Option<Span> {
    let place = location.trim().strip_prefix("loc(")?.strip_suffix(')')?;
    let [column, line, path] = place.rsplitn(3, ':').collect::<Vec<_>>().try_into().ok()?;
    let (line, column) = (line.parse::<usize>().ok()?, column.parse::<usize>().ok()?);
    let path = unquoted(path)?;
    sources.iter().filter(|source| source.path == path).find_map(|source| {
        let text = source.text.lines().nth(line.checked_sub(source.first_line)?)?;
        let start = text.as_ptr().addr() - source.text.as_ptr().addr();
        let indent = text.char_indices().nth(column.checked_sub(1)?)?.0;
        Some(Span::new(source, start + indent..start + text.len()))
    })
}
