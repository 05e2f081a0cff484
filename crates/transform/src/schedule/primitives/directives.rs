//! Directives: the statements in which primitives record what they ask of an array.

use std::slice;

use alluvion_ir::{DirectiveKind, Kind, Operation, Value};

use crate::loops::Path;
use crate::schedule::edit::Editor;

/// The way to the operation that makes an array. A parameter has none.
pub fn definition(body: &[Operation], array: Value) -> Option<Path> {
    let defines = |operation: &Operation| operation.results.contains(&array);
    let top_level = body.iter().position(defines).map(|position| Path { steps: Vec::new(), position });
    top_level.or_else(|| Path::find(body, &defines))
}

impl Editor<'_> {
    fn definition(&self, function: &str, array: Value) -> Option<Path> {
        let function = &self.module.functions[function];
        if function.parameters.contains(&array) { None } else { definition(&function.body, array) }
    }

    /// The directives of one kind about an array.
    pub fn directives(&self, function: &str, array: Value, kind: DirectiveKind) -> Vec<&Operation> {
        let body = &self.module.functions[function].body;
        let block = self.definition(function, array).map_or(&body[..], |path| path.block(body));
        let concerns = |operation: &&Operation| matches!(&operation.kind, Kind::Directive { kind: own, array: subject } if *subject == array && *own == kind);
        block.iter().filter(concerns).collect()
    }

    /// Puts a directive after its array's declaration and the directives that are there already.
    pub fn add_directive(&mut self, function: &str, array: Value, directive: Operation) {
        let place = |block: &[Operation], start: usize| {
            start
                + block[start..]
                    .iter()
                    .take_while(|operation| matches!(operation.kind, Kind::Directive { .. }))
                    .count()
        };
        let body = &self.module.functions[function].body;
        match self.definition(function, array) {
            Some(mut path) if !path.steps.is_empty() => {
                let top = std::mem::take(&mut path.steps[0].0);
                let mut statement = slice::from_ref(&body[top]).to_vec();
                let block = path.block_mut(&mut statement);
                block.insert(place(block, path.position + 1), directive);
                self.splice(function, top..top + 1, statement);
            }
            path => {
                let position = place(body, path.map_or(0, |path| path.position + 1));
                self.splice(function, position..position, vec![directive]);
            }
        }
    }
}
