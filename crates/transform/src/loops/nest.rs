//! The copy of some statements that a transformation works on.

use alluvion_ir::analysis::free_values;
use alluvion_ir::{Block, Loop, Operation, Substitution, Value, Values, clone_block, walk_mut};
use cranelift_entity::EntityRef;

use super::{Path, loop_mut, loop_of, normalize};

/// A copy of some statements with a small table of values of its own, so that the cost of a
/// transformation follows the size of the nest and not of its function.
///
/// To rename or retype a value, make a new one: [`Nest::into_block`] keeps what the function knew.
#[derive(Clone)]
pub struct Nest {
    pub values: Values,
    pub body: Block,
    /// Whether a loop that is made from `i` is called `i.outer`, `i.before` and so on, or `i` too.
    pub suffixes_names: bool,
    /// The function's value for each of the first values here.
    originals: Vec<Value>,
}

impl Nest {
    /// `outer` describes the statements' values.
    pub fn new(statements: &[Operation], outer: &Values) -> Self {
        let mut values = Values::default();
        let mut renamed = Substitution::default();
        for value in free_values(statements) {
            renamed.insert(value, values.add_like(outer[value].clone()));
        }
        let body = clone_block(statements, Some(outer), &mut values, &mut renamed);
        let mut originals = vec![Value::new(0); values.count()];
        for (original, local) in renamed {
            originals[local.index()] = original;
        }
        Self { values, body, suffixes_names: false, originals }
    }

    /// The statements, to stand in place of those that were copied. New values are added to `outer`.
    pub fn into_block(mut self, outer: &mut Values) -> Block {
        let mut renamed = Substitution::default();
        for local in (0..self.values.count()).map(Value::new) {
            let original = self.originals.get(local.index()).copied();
            renamed.insert(local, original.unwrap_or_else(|| outer.add_like(self.values[local].clone())));
        }
        walk_mut(&mut self.body, &mut |operation| {
            operation.substitute(&renamed);
            for result in &mut operation.results {
                *result = renamed[result];
            }
            if let Some(counted) = operation.as_loop_mut() {
                counted.counter = renamed[&counted.counter];
            }
        });
        self.body
    }

    /// What a value of the function is called here, if the statements mention it.
    pub fn local(&self, original: Value) -> Option<Value> {
        self.originals.iter().position(|known| *known == original).map(Value::new)
    }

    pub fn path(&self, counter: Value) -> Path {
        Path::to_loop(&self.body, counter)
    }

    pub fn statement(&self, counter: Value) -> &Operation {
        self.path(counter).operation(&self.body)
    }

    pub fn statement_mut(&mut self, counter: Value) -> &mut Operation {
        self.path(counter).operation_mut(&mut self.body)
    }

    pub fn counted(&self, counter: Value) -> &Loop {
        loop_of(self.statement(counter))
    }

    pub fn counted_mut(&mut self, counter: Value) -> &mut Loop {
        loop_mut(self.statement_mut(counter))
    }

    /// The counters of the loops around a loop, outermost first, and then its own.
    pub fn chain_to(&self, counter: Value) -> Vec<Value> {
        let ancestors = self.path(counter).ancestors(&self.body);
        let outer = ancestors.into_iter().filter_map(|(operation, _)| Some(operation.as_loop()?.counter));
        outer.chain([counter]).collect()
    }

    /// Takes a loop out, and gives the place for [`Nest::insert`] to put something else.
    pub fn remove(&mut self, counter: Value) -> (Path, Operation) {
        let path = self.path(counter);
        let operation = path.block_mut(&mut self.body).remove(path.position);
        (path, operation)
    }

    pub fn insert(&mut self, path: &Path, statements: Block) {
        path.block_mut(&mut self.body).splice(path.position..path.position, statements);
    }

    pub fn normalize(&mut self, counter: Value) {
        normalize(loop_mut(self.path(counter).operation_mut(&mut self.body)), &mut self.values);
    }

    /// A value's name. For a schedule, one that has none goes by its number in the function.
    pub(super) fn label(&self, value: Value) -> String {
        match (&self.values[value].name, self.originals.get(value.index())) {
            (None, Some(original)) if self.suffixes_names => format!("_{}", original.as_u32()),
            _ => self.values.name(value).to_owned(),
        }
    }

    /// The counter of a new loop that is made from the loop with counter `source`.
    pub(super) fn derived_counter(&mut self, source: Value, suffix: &str) -> Value {
        let mut data = self.values[source].clone();
        if self.suffixes_names {
            data.name = Some(format!("{}.{suffix}", self.label(source)));
        }
        self.values.add_like(data)
    }
}
