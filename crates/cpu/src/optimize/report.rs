//! What was done to each nest, and what stood in the way.

use std::fmt;

use alluvion_ir::{Operation, Span, Values};
use alluvion_transform::loops::has_loops;
use indexmap::IndexSet;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Note {
    Done(String),
    Obstacle(String),
}

#[derive(Clone, Debug)]
pub struct NestReport {
    pub function: String,
    /// The outermost loop's counter, if it has a name.
    pub counter: String,
    pub span: Span,
    pub done: Vec<String>,
    pub obstacles: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub nests: Vec<NestReport>,
}

impl NestReport {
    /// An empty entry for an operation that is or holds a loop.
    pub(super) fn of(function: &str, operation: &Operation, values: &Values) -> Option<Self> {
        has_loops(std::slice::from_ref(operation)).then(|| Self {
            function: function.to_owned(),
            counter: operation.as_loop().map_or("", |counted| values.name(counted.counter)).to_owned(),
            span: operation.span.clone(),
            done: Vec::new(),
            obstacles: Vec::new(),
        })
    }
}

impl Report {
    pub(super) fn add(&mut self, mut nest: NestReport, notes: Vec<Note>) {
        for note in notes.into_iter().collect::<IndexSet<_>>() {
            match note {
                Note::Done(text) => nest.done.push(text),
                Note::Obstacle(text) => nest.obstacles.push(text),
            }
        }
        self.nests.push(nest);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for nest in &self.nests {
            write!(formatter, "{}", nest.function)?;
            if let Some((_, line, _)) = nest.span.position() {
                write!(formatter, ", line {line}")?;
            }
            if !nest.counter.is_empty() {
                write!(formatter, ", loop `{}`", nest.counter)?;
            }
            writeln!(formatter, ":{}", if nest.done.is_empty() { " left as written" } else { "" })?;
            for text in &nest.done {
                writeln!(formatter, "  + {text}")?;
            }
            for text in &nest.obstacles {
                writeln!(formatter, "  - {text}")?;
            }
        }
        Ok(())
    }
}
