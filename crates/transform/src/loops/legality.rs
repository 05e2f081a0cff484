//! What a transformation may reorder, and how it explains what stands in its way.

use alluvion_ir::{Diagnostic, Kind, Module, Operation, Span, Values};

use super::text::describe;
use super::{Analysis, Conflict};

pub type Result<T = ()> = std::result::Result<T, Obstacle>;

/// Whether the terms of a floating-point reduction may change places, which changes its rounding.
/// Those of an integer reduction always may.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Floats {
    KeepOrder,
    #[default]
    MayReorder,
}

/// Holds transformations to a policy for floats.
pub struct Checker<'module> {
    /// It has the functions that the nest calls.
    pub module: &'module Module,
    floats: Floats,
    /// Whether a transformation has made use of [`Floats::MayReorder`].
    pub has_reordered_floats: bool,
}

impl<'module> Checker<'module> {
    pub fn new(module: &'module Module, floats: Floats) -> Self {
        Self { module, floats, has_reordered_floats: false }
    }

    /// For a change that is sure to reorder a float reduction.
    pub(super) fn reorder_floats(&mut self, span: &Span) -> Result {
        if self.floats == Floats::KeepOrder {
            return Err(Obstacle::because("it would change the rounding of a float reduction", span));
        }
        self.has_reordered_floats = true;
        Ok(())
    }

    /// `search` looks for a dependence that the change would reverse, among the conflicts that its
    /// argument picks. Two updates of one reduction may swap, as far as the policy allows.
    pub(super) fn keep_dependences(
        &mut self,
        analysis: &Analysis,
        search: impl Fn(&dyn Fn(Conflict) -> bool) -> Option<Obstacle>,
    ) -> Result {
        let commutes = |[first, second]: Conflict| analysis.reductions.commute(first, second);
        if let Some(obstacle) = search(&|conflict| !commutes(conflict)) {
            return Err(obstacle);
        }
        let is_float = |conflict: Conflict| analysis.values.scalar(conflict[0].array).is_float();
        if !self.has_reordered_floats
            && let Some(obstacle) = search(&|conflict| is_float(conflict) && commutes(conflict))
        {
            if self.floats == Floats::KeepOrder {
                return Err(obstacle);
            }
            self.has_reordered_floats = true;
        }
        Ok(())
    }
}

/// Why a transformation was not made.
#[derive(Debug)]
pub struct Obstacle {
    /// Whether it would change what the program does. Otherwise the code has the wrong shape for it.
    pub is_dependence: bool,
    /// A sentence that lacks its subject, the transformation.
    predicate: String,
    span: Span,
    note: Option<(Span, String)>,
    help: Option<&'static str>,
}

impl Obstacle {
    pub fn new(predicate: impl Into<String>, span: &Span) -> Self {
        Self {
            is_dependence: false,
            predicate: predicate.into(),
            span: span.first_line(),
            note: None,
            help: None,
        }
    }

    pub fn because(reason: &str, span: &Span) -> Self {
        Self::new(format!("is not possible, because {reason}"), span)
    }

    /// For a `break`, `continue` or `return`.
    pub fn jump(operation: &Operation) -> Self {
        Self::because("the loop can be left early", &operation.span)
    }

    /// For an operation whose order the outside world sees.
    pub(super) fn observed(operation: &Operation) -> Self {
        let what = match &operation.kind {
            Kind::Print { .. } => "what is printed".to_owned(),
            Kind::Call { callee, .. } => format!("what `{callee}` prints, streams or keeps as state"),
            Kind::Global(_) => "updates to state".to_owned(),
            _ => "the items of a stream".to_owned(),
        };
        Self {
            is_dependence: true,
            ..Self::new(format!("would change the order of {what}"), &operation.span)
        }
    }

    /// For a conflict whose second access would come first. `when` places that access.
    pub(super) fn reversed(conflict: Conflict, values: &Values, when: &str) -> Self {
        let [earlier, later] = conflict.map(|access| if access.writes { "write" } else { "read" });
        let predicate = format!(
            "could change the result: {} {when} ({later} after {earlier})",
            describe(conflict, values)
        );
        let note = (conflict[1].span.first_line(), format!("this {later} would come before the {earlier}"));
        Self { is_dependence: true, note: Some(note), ..Self::new(predicate, &conflict[0].span) }
    }

    pub fn help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    /// The error for a user who asked for `action`, such as "`reorder(j, i)`".
    pub fn refusing(self, action: &str) -> Diagnostic {
        let code = if self.is_dependence { "dependence" } else { "cannot-schedule" };
        let mut diagnostic = Diagnostic::new(code, format!("{action} {}", self.predicate), &self.span);
        if let Some((span, label)) = self.note {
            diagnostic = diagnostic.note(&span, label);
        }
        match self.help {
            Some(help) => diagnostic.help(help),
            None => diagnostic,
        }
    }
}
