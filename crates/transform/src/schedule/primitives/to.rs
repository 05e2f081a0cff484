//! `to`: asks for an array to travel as streams. It only leaves a directive, so that later
//! primitives still see an array; [`make_streams`](crate::schedule::make_streams) carries it out.

use std::slice;

use alluvion_ir::analysis::Effects;
use alluvion_ir::{Attribute, DirectiveKind, Key, Kind, Operation, Values, walk};

use super::directives::definition;
use crate::loops::{find, is_return};
use crate::schedule::edit::Editor;
use crate::schedule::names::{ArrayName, unknown};
use crate::schedule::{Result, refusal, within};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    /// A band, a called function, or an array that the reader writes.
    Reader(String),
    /// These dimensions choose one of an array of streams, as between the copies that `unfold` makes.
    Lanes(Vec<usize>),
}

/// The names by which `to` knows a statement. The first is the best.
pub fn statement_names(statement: &Operation, values: &Values) -> Vec<String> {
    let mut names: Vec<_> = statement.attributes.get(Key::NEST_NAME).map(str::to_owned).into_iter().collect();
    walk(slice::from_ref(statement), &mut |operation| match &operation.kind {
        Kind::Call { callee, .. } => names.push(callee.clone()),
        Kind::Store { array, indices, .. } if !indices.is_empty() => {
            names.extend(values[*array].name.clone())
        }
        _ => {}
    });
    names
}

impl Editor<'_> {
    pub fn to(&mut self, target: &ArrayName, destination: &Destination, depth: Option<i64>) -> Result {
        depth.map(|depth| within("the depth of a stream", depth, 1)).transpose()?;
        for array in self.find_arrays(target)? {
            let function = &self.module.functions[&target.function];
            let (name, values) = (&target.name, &function.values);
            let blocked = |reason: &str, span| {
                Err(refusal(format!("`{name}` cannot become a stream, because {reason}"), span))
            };
            if alluvion_dataflow::is_region(function) {
                return blocked(
                    "the kernels of a region run at once already; declare a `Stream`",
                    &function.span,
                );
            }
            let Some(path) = definition(&function.body, array) else {
                return blocked(
                    "it is a parameter; stream it in the function that declares it",
                    &function.span,
                );
            };
            let declaration = &path.block(&function.body)[path.position];
            if matches!(declaration.kind, Kind::Global(_)) {
                return blocked("it outlives the call", &declaration.span);
            }
            if !path.steps.is_empty() {
                return blocked("it is declared inside a loop or a branch", &declaration.span);
            }
            let later = &function.body[path.position + 1..];
            if let Some(exit) =
                find(later, |operation| is_return(operation) && operation.operands().contains(&array))
            {
                return blocked("it is returned", &exit.span);
            }
            if let Some(exit) = find(&function.body[..function.body.len() - 1], is_return) {
                return blocked("the function can return early", &exit.span);
            }

            // The readers are the statements after the last one that writes.
            let (mut effects, mut readers) = (Effects::default(), Vec::new());
            let mut written = !matches!(declaration.kind, Kind::Allocate { .. });
            for statement in later
                .chunks(1)
                .filter(|statement| find(statement, |inner| inner.operands().contains(&array)).is_some())
            {
                walk(statement, &mut |operation| {
                    if let Kind::Call { callee, .. } = &operation.kind {
                        effects.add(self.module, &self.module.functions[callee]);
                    }
                });
                let usage = effects.usage(statement, values).get(&array).copied().unwrap_or_default();
                if usage.written && matches!(destination, Destination::Reader(_)) {
                    readers.clear();
                } else if usage.read && written {
                    readers.push(statement_names(&statement[0], values));
                }
                written |= usage.written;
            }
            if !written || readers.is_empty() {
                return blocked(
                    "no statement reads it after another has finished writing it",
                    &declaration.span,
                );
            }

            let mut directive = Operation::new(
                Kind::Directive { kind: DirectiveKind::Stream, array },
                &[],
                &declaration.span,
            );
            match destination {
                Destination::Reader(reader) if readers.iter().flatten().any(|known| known == reader) => {
                    directive.attributes.set(Key::STREAM_READER, reader.as_str())
                }
                Destination::Reader(reader) => {
                    return Err(unknown("reader", reader, name, &declaration.span, readers.iter().flatten()));
                }
                Destination::Lanes(dimensions) => {
                    // The last dimension is time, whatever was unfolded.
                    let rank = values.array(array).shape.len();
                    let lanes =
                        (0..rank.saturating_sub(1)).filter(|dimension| dimensions.contains(dimension));
                    directive.attributes.set(
                        Key::STREAM_LANES,
                        Attribute::List(lanes.map(|lane| (lane as i64).into()).collect()),
                    );
                }
            }
            if let Some(depth) = depth {
                directive.attributes.set(Key::DEPTH, depth);
            }
            self.add_directive(&target.function, array, directive);
        }
        self.function_attributes(&target.function).set(Key::DATAFLOW, ());
        Ok(())
    }
}
