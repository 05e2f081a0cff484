//! Every change to a module goes through here, so that it can be undone.

use std::mem;
use std::ops::Range;

use alluvion_ir::analysis::free_values;
use alluvion_ir::{
    Attributes, Block, Builder, Function, Kind, Module, Operation, Span, Substitution, Value, Values,
    clone_block, walk, walk_mut,
};
use cranelift_entity::EntityRef;

use super::Schedule;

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

/// A copy of some statements at the top level of a function, with a small table of values of its
/// own. To rename or retype a value, make a new one: a commit keeps what the function knew.
pub struct Draft {
    pub function: String,
    pub values: Values,
    pub body: Block,
    range: Range<usize>,
    /// The function's value for each of the first values here.
    originals: Vec<Value>,
}

impl Draft {
    pub fn new(function: &Function, range: Range<usize>) -> Self {
        let statements = &function.body[range.clone()];
        let mut values = Values::default();
        let mut renamed: Substitution = free_values(statements)
            .into_iter()
            .map(|outer| (outer, values.add_like(function.values[outer].clone())))
            .collect();
        let body = clone_block(statements, Some(&function.values), &mut values, &mut renamed);
        let mut originals = vec![Value::new(0); values.count()];
        renamed.into_iter().for_each(|(original, local)| originals[local.index()] = original);
        Self { function: function.name.clone(), values, body, range, originals }
    }

    /// What a value of the function is called here, if the statements mention it.
    pub fn local(&self, original: Value) -> Option<Value> {
        self.originals.iter().position(|known| *known == original).map(Value::new)
    }
}

/// The operations that `append` builds, with their values in `values`.
pub fn build(values: &mut Values, span: &Span, append: impl FnOnce(&mut Builder)) -> Block {
    let mut builder = Builder::new(mem::take(values));
    builder.span = span.clone();
    append(&mut builder);
    *values = builder.values;
    builder.block
}

impl<'edit> Editor<'edit> {
    pub fn new(module: &'edit mut Module, schedule: &'edit mut Schedule) -> Self {
        Self { module, schedule, journal: Vec::new() }
    }

    /// Puts a draft's statements in the place of those that it was copied from.
    pub fn commit(&mut self, draft: Draft) {
        let Draft { function, values, mut body, range, originals } = draft;
        let target = &mut self.module.functions[&function].values;
        let mut renamed = Substitution::default();
        for local in (0..values.count()).map(Value::new) {
            let original = originals.get(local.index()).copied();
            renamed.insert(local, original.unwrap_or_else(|| target.add_like(values[local].clone())));
        }
        walk_mut(&mut body, &mut |operation| {
            operation.substitute(&renamed);
            operation.results.iter_mut().for_each(|result| *result = renamed[result]);
            if let Some(counted) = operation.as_loop_mut() {
                counted.counter = renamed[&counted.counter];
            }
        });
        self.splice(&function, range, body);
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
