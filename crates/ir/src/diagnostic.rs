//! Places in a user's source, and messages that point at them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::{Deserialize, Serialize};

/// Whole lines of a file or a notebook cell.
#[derive(Debug, Serialize, Deserialize)]
pub struct Source {
    pub path: String,
    pub first_line: usize,
    pub text: String,
}

impl Source {
    /// Text that starts at line 1.
    pub fn whole(path: &str, text: &str) -> Arc<Self> {
        Arc::new(Self { path: path.to_owned(), first_line: 1, text: text.to_owned() })
    }
}

/// A range of bytes in a source. The default is nowhere.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Span {
    #[serde(with = "crate::tables::shared_source")]
    source: Option<Arc<Source>>,
    start: u32,
    end: u32,
}

impl Span {
    pub fn new(source: &Arc<Source>, range: Range<usize>) -> Self {
        let boundary = |offset| source.text.floor_char_boundary(offset) as u32;
        Self {
            source: Some(source.clone()),
            start: boundary(range.start),
            end: boundary(range.end.max(range.start)),
        }
    }

    pub fn source(&self) -> Option<&Source> {
        self.source.as_deref()
    }

    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn text(&self) -> &str {
        self.source().map_or("", |source| &source.text[self.range()])
    }

    /// The path, line and column (from 1) of the start.
    pub fn position(&self) -> Option<(&str, usize, usize)> {
        let source = self.source()?;
        let before = &source.text[..self.start as usize];
        let column = before.chars().rev().take_while(|character| *character != '\n').count();
        Some((&source.path, source.first_line + before.matches('\n').count(), column + 1))
    }

    /// Only as much as lies on the first line: the header of a loop or a definition.
    pub fn first_line(&self) -> Self {
        let length = self.text().lines().next().map_or(0, str::len);
        Self { end: self.start + length as u32, ..self.clone() }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}", self.position())
    }
}

/// What went wrong, where, and what to do about it. Boxed, so that a `Result` stays small.
#[derive(Clone, Debug)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: &'static str,
    message: String,
    span: Span,
    notes: Vec<(Span, String)>,
    help: Option<String>,
    is_remark: bool,
    attainable: Option<f64>,
}

impl Diagnostic {
    /// `code` is a stable word for the kind of mistake, such as `unknown-name`.
    pub fn new(code: &'static str, message: impl Into<String>, span: &Span) -> Self {
        Self(Box::new(Details {
            code,
            message: message.into(),
            span: span.clone(),
            notes: Vec::new(),
            help: None,
            is_remark: false,
            attainable: None,
        }))
    }

    /// Something to know about a program that has nothing wrong with it.
    pub fn remark(code: &'static str, message: impl Into<String>, span: &Span) -> Self {
        let mut remark = Self::new(code, message, span);
        remark.0.is_remark = true;
        remark
    }

    /// Marks another place that bears on the mistake.
    pub fn note(mut self, span: &Span, label: impl Into<String>) -> Self {
        self.0.notes.push((span.clone(), label.into()));
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Where too much was asked for, such as a clock, the nearest figure that can be had.
    pub fn attainable(mut self, figure: f64) -> Self {
        self.0.attainable = Some(figure);
        self
    }

    /// What [`Self::attainable`] gave it.
    pub fn attainable_figure(&self) -> Option<f64> {
        self.0.attainable
    }

    /// Suggests the candidate that `name` most resembles, if any does.
    pub fn suggest<Name: AsRef<str>>(self, name: &str, candidates: impl IntoIterator<Item = Name>) -> Self {
        match closest_name(name, candidates) {
            Some(closest) => self.help(format!("did you mean `{}`?", closest.as_ref())),
            None => self,
        }
    }

    pub fn code(&self) -> &'static str {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What [`Self::help`] gave it.
    pub fn advice(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    pub fn span(&self) -> &Span {
        &self.0.span
    }
}

pub fn closest_name<Name: AsRef<str>>(
    name: &str,
    candidates: impl IntoIterator<Item = Name>,
) -> Option<Name> {
    let distance = |candidate: &Name| {
        strsim::damerau_levenshtein(&name.to_lowercase(), &candidate.as_ref().to_lowercase())
    };
    let tolerance = (name.chars().count() + 1) / 3;
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref() != name && distance(candidate) <= tolerance)
        .min_by_key(distance)
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let details = &self.0;
        let level = if details.is_remark { Level::NOTE } else { Level::ERROR };
        let mut group =
            annotate_snippets::Group::with_title(level.primary_title(&details.message).id(details.code));
        let notes = details.notes.iter().map(|(span, label)| (span, AnnotationKind::Context, label.as_str()));
        for (span, kind, label) in [(&details.span, AnnotationKind::Primary, "")].into_iter().chain(notes) {
            group = match span.source() {
                Some(source) => {
                    let mark = kind.span(span.range()).label(Some(label).filter(|label| !label.is_empty()));
                    group.element(
                        Snippet::source(&source.text)
                            .line_start(source.first_line)
                            .path(&source.path)
                            .annotation(mark),
                    )
                }
                None if label.is_empty() => group,
                None => group.element(Level::NOTE.message(label)),
            };
        }
        if let Some(help) = &details.help {
            group = group.element(Level::HELP.message(help));
        }
        formatter.write_str(&Renderer::plain().render(&[group]))
    }
}

impl std::error::Error for Diagnostic {}
