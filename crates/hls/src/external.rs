//! A user's own C++ in a design: its text goes before ours, and our function for it calls it.

use alluvion_ir::{Diagnostic, External, Type};

use crate::dialect::Model;
use crate::function::Writer;

impl Writer<'_, '_> {
    /// The body of a function that stands for C++.
    pub fn external(&mut self, external: &External) -> Result<(), Diagnostic> {
        let (function, path) = (self.function, external.path);
        if self.dialect().model == Model::Tapa || self.unit.options.has_memories() {
            return Err(self
                .dialect()
                .refusal(&format!("the C++ function `{}`", external.name), &function.span));
        }
        let source = std::fs::read(path).map_err(|error| {
            Diagnostic::new("no-source", format!("cannot read {path}: {error}"), &function.span)
        })?;
        let source = String::from_utf8_lossy(&source);
        if !self.unit.prelude.contains(&*source) {
            self.unit.prelude += &format!("{source}\n");
            self.unit.include_directories.extend(external.includes.iter().map(|each| each.to_string()));
        }
        let mut arguments: Vec<_> = function.parameters.iter().map(|each| self.spelling(*each)).collect();
        let is_result = |last: &&_| matches!(&function.values[**last].value_type, Type::Array(array) if array.shape.is_empty());
        let result = function.parameters.last().filter(is_result).map_or(String::new(), |result| {
            arguments.pop();
            format!("{} = ", self.arrays[*result])
        });
        self.line(&format!("  {result}::{}({});", external.name, arguments.join(", ")));
        Ok(())
    }
}
