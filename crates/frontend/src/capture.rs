//! What an inner function takes from the function around it.

use std::rc::Rc;

use alluvion_ir::Element;
use indexmap::IndexSet;

use crate::function::{Capture, Lowering};
use crate::scope::Binding;
use crate::syntax::{self, Definition, Expression, ExpressionKind, StatementKind};
use crate::{Annotation, Compiled, Term};

type Captures = Vec<(String, Capture)>;

/// The names that a function reads from around it.
fn free_names(definition: &Definition) -> IndexSet<&str> {
    let mut used = IndexSet::new();
    let mut local: IndexSet<_> =
        definition.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
    syntax::walk(&definition.body, &mut |statement| {
        for part in statement.parts().0 {
            part.for_each_name(&mut |name| _ = used.insert(name));
        }
        for target in statement.targets() {
            let items = if let ExpressionKind::Tuple(items) = &target.kind {
                items
            } else {
                std::slice::from_ref(target)
            };
            local.extend(items.iter().filter_map(Expression::as_name));
        }
        if let StatementKind::Define(inner) = &statement.kind {
            local.insert(&inner.name);
        }
    });
    used.retain(|name| !local.contains(name));
    for part in definition.header() {
        part.for_each_name(&mut |name| _ = used.insert(name));
    }
    used
}

impl Lowering<'_, '_> {
    /// What an inner function, and the inner functions that it calls, read from this one.
    pub fn captures(&mut self, definition: &Rc<Definition>) -> Compiled<(Captures, Vec<Term>)> {
        let mut names: IndexSet<String> = free_names(definition).into_iter().map(str::to_owned).collect();
        let (mut captures, mut passed, mut next) = (Vec::new(), Vec::new(), 0);
        while let Some(name) = names.get_index(next).cloned() {
            next += 1;
            let Some(binding) = self.binding(&name, &self.builder.span.clone())? else { continue };
            if let Binding::Fixed(Term::Function(inner), _) = &binding {
                names.extend(free_names(inner).into_iter().map(str::to_owned));
            }
            let term = self.read_binding(binding);
            let annotation = match &term {
                Term::Array(view) => Annotation::new(view.element.clone(), view.shape()),
                Term::Stream(view) => self.stream_annotation(view),
                Term::Record(value, record) => Annotation::new(
                    Element { record: Some(record.clone()), ..self.builder.scalar(*value).into() },
                    Vec::new(),
                ),
                _ if term.is_constant() || matches!(term, Term::Function(_)) => {
                    captures.push((name, Capture::Constant(term)));
                    continue;
                }
                number => Annotation::new(self.natural_type(number)?.into(), Vec::new()),
            };
            captures.push((name, Capture::Passed(annotation)));
            passed.push(term);
        }
        Ok((captures, passed))
    }
}
