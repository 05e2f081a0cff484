//! Every change to a module goes through here, so that it can be undone.

use std::ops::Range;
use std::sync::Arc;

use alluvion_ir::{Attributes, Block, Function, Kind, Module, Operation, Value, walk};
use indexmap::IndexSet;

use super::Schedule;
use crate::links::{Links, Member, Through};
use crate::loops;
use crate::loops::{Checker, Nest};

pub struct Editor<'edit> {
    /// Change it only after [`Editor::edit_module`].
    pub module: &'edit mut Module,
    pub schedule: &'edit mut Schedule,
    journal: Vec<Undo>,
}

enum Undo {
    Statements { function: String, range: Range<usize>, removed: Block },
    Attributes { function: String, old: Attributes },
    Module(Module),
}

/// A copy of some statements at the top level of a function, and where they came from.
pub struct Draft {
    pub function: String,
    pub nest: Nest,
    range: Range<usize>,
}

impl Draft {
    pub fn new(function: &Function, range: Range<usize>) -> Self {
        let mut nest = Nest::new(&function.body[range.clone()], &function.values);
        nest.suffixes_names = true;
        Self { function: function.name.clone(), nest, range }
    }
}

impl<'edit> Editor<'edit> {
    pub fn new(module: &'edit mut Module, schedule: &'edit mut Schedule) -> Self {
        Self { module, schedule, journal: Vec::new() }
    }

    /// Puts a draft's statements in the place of those that it was copied from.
    pub fn commit(&mut self, draft: Draft) {
        let body = draft.nest.into_block(&mut self.module.functions[&draft.function].values);
        self.splice(&draft.function, draft.range, body);
    }

    /// Runs a loop transformation under the schedule's policy for floats.
    pub fn checked<T>(&mut self, change: impl FnOnce(&mut Checker) -> loops::Result<T>) -> loops::Result<T> {
        let mut checker = Checker::new(self.module, self.schedule.floats);
        checker.has_reordered_floats = self.schedule.reassociated;
        let made = change(&mut checker)?;
        self.schedule.reassociated = checker.has_reordered_floats;
        Ok(made)
    }

    /// Some arrays of a function, and all that are the same memory elsewhere.
    pub fn linked(&mut self, function: &str, arrays: &[Value]) -> IndexSet<Member> {
        let links =
            self.schedule.links.get_or_insert_with(|| Arc::new(Links::new(self.module, Through::Anything)));
        links.class(function, arrays)
    }

    /// Replaces statements at the top level of a function.
    pub fn splice(&mut self, function: &str, range: Range<usize>, statements: Block) {
        let inserted = range.start..range.start + statements.len();
        let edited = &mut self.module.functions[function];
        let removed: Block = edited.body.splice(range, statements).collect();
        let added = &edited.body[inserted.clone()];
        self.schedule.directory.replace(edited, &removed, added);
        if linking_operands(&removed) != linking_operands(added) {
            self.schedule.links = None;
        }
        self.journal.push(Undo::Statements { function: function.to_owned(), range: inserted, removed });
    }

    pub fn function_attributes(&mut self, function: &str) -> &mut Attributes {
        let attributes = &mut self.module.functions[function].attributes;
        self.journal.push(Undo::Attributes { function: function.to_owned(), old: attributes.clone() });
        attributes
    }

    /// For the few primitives that change types or add functions. It costs a copy of the module.
    pub fn edit_module(&mut self) -> &mut Module {
        self.journal.push(Undo::Module(self.module.clone()));
        self.schedule.forget_positions();
        self.module
    }

    pub fn roll_back(self) {
        if !self.journal.is_empty() {
            self.schedule.forget_positions();
        }
        for undo in self.journal.into_iter().rev() {
            match undo {
                Undo::Statements { function, range, removed } => {
                    self.module.functions[&function].body.splice(range, removed);
                }
                Undo::Attributes { function, old } => self.module.functions[&function].attributes = old,
                Undo::Module(module) => *self.module = module,
            }
        }
    }
}

/// The values that tie statements to other functions.
fn linking_operands(statements: &[Operation]) -> Vec<Value> {
    let mut values = Vec::new();
    walk(statements, &mut |operation| {
        if matches!(operation.kind, Kind::Call { .. } | Kind::Return(_) | Kind::Global(_)) {
            values.extend(operation.operands().into_iter().chain(operation.results.iter().copied()));
        }
    });
    values
}
