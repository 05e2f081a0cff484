//! Where an operation stands, and the accesses to arrays that a block makes.

use rustc_hash::FxHashMap;

use super::{Effects, Guards};
use crate::{Affine, Kind, Loop, Operation, Span, Value, Values};

/// One enclosing loop. A `While` has no counter and no bounds.
#[derive(Clone, Debug)]
pub struct Bounds {
    pub counter: Option<Value>,
    pub lower: Vec<Affine>,
    pub upper: Vec<Affine>,
    pub step: i64,
}

/// The loops around an operation, outermost first, and what its enclosing conditions establish.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub loops: Vec<Bounds>,
    /// Expressions that are at least zero here.
    pub facts: Vec<Affine>,
    /// For each index value defined inside a loop, how many loops enclose its definition.
    /// It may differ between iterations of those loops. Values not listed never change.
    pub depths: FxHashMap<Value, usize>,
}

impl Context {
    /// Records the values that an operation at this place defines.
    pub fn define(&mut self, operation: &Operation, values: &Values) {
        let indices =
            operation.results.iter().filter(|result| values.scalar(**result) == crate::Scalar::Index);
        if !self.loops.is_empty() {
            self.depths.extend(indices.map(|result| (*result, self.loops.len())));
        }
    }

    pub fn enter_loop(&mut self, counted: &Loop, guards: &Guards) {
        let expand = |bounds: &[Affine]| bounds.iter().map(|bound| guards.expand(bound)).collect();
        self.loops.push(Bounds {
            counter: Some(counted.counter),
            lower: expand(&counted.lower),
            upper: expand(&counted.upper),
            step: counted.step,
        });
        self.depths.insert(counted.counter, self.loops.len());
    }

    /// Steps into block number `position` of `operation`. [`Context::leave`] takes the result.
    pub fn enter(&mut self, operation: &Operation, position: usize, guards: &Guards) -> (usize, usize) {
        let mark = (self.loops.len(), self.facts.len());
        match &operation.kind {
            Kind::For(counted) => self.enter_loop(counted, guards),
            Kind::If { condition, .. } => {
                self.facts.extend_from_slice(guards.facts(*condition, position == 0))
            }
            _ => self.loops.push(Bounds { counter: None, lower: Vec::new(), upper: Vec::new(), step: 1 }),
        }
        mark
    }

    pub fn leave(&mut self, (loops, facts): (usize, usize)) {
        self.loops.truncate(loops);
        self.facts.truncate(facts);
        self.depths.retain(|_, depth| *depth <= loops);
    }
}

#[derive(Clone, Debug)]
pub struct Access {
    pub array: Value,
    pub writes: bool,
    /// `None` when any element may be touched, as by a call.
    pub indices: Option<Vec<Affine>>,
    /// What a load gives or a store is given.
    pub value: Option<Value>,
    pub context: Context,
    /// How many loops enclose the array's definition. Each of their iterations has its own array.
    pub private_depth: usize,
    /// Which operation of the searched block holds the access.
    pub statement: usize,
    pub span: Span,
}

/// The accesses in a block that stands in `context`, in program order.
pub fn accesses(
    block: &[Operation],
    context: &Context,
    values: &Values,
    effects: &Effects,
    guards: &Guards,
) -> Vec<Access> {
    let mut search = Search {
        context: context.clone(),
        values,
        effects,
        guards,
        private: FxHashMap::default(),
        found: Vec::new(),
    };
    for (statement, operation) in block.iter().enumerate() {
        search.visit(operation, statement);
    }
    search.found
}

struct Search<'function> {
    context: Context,
    values: &'function Values,
    effects: &'function Effects,
    guards: &'function Guards,
    private: FxHashMap<Value, usize>,
    found: Vec<Access>,
}

impl Search<'_> {
    fn visit(&mut self, operation: &Operation, statement: usize) {
        self.context.define(operation, self.values);
        if !matches!(operation.kind, Kind::Global(_)) {
            let arrays = operation.results.iter().filter(|result| self.values.is_array(**result));
            self.private.extend(arrays.map(|array| (*array, self.context.loops.len())));
        }
        self.effects.for_each_array(operation, self.values, &mut |array, usage| {
            let indices = match &operation.kind {
                Kind::Load { indices, .. } | Kind::Store { indices, .. } => {
                    Some(indices.iter().map(|index| self.guards.expand(index)).collect())
                }
                _ => None,
            };
            let value = match operation.kind {
                Kind::Load { .. } => Some(operation.result()),
                Kind::Store { value, .. } => Some(value),
                _ => None,
            };
            let private_depth = self.private.get(&array).copied().unwrap_or(0);
            let kinds =
                [(false, usage.read), (true, usage.written)].into_iter().filter(|(_, happens)| *happens);
            self.found.extend(kinds.map(|(writes, _)| Access {
                array,
                writes,
                indices: indices.clone(),
                value,
                context: self.context.clone(),
                private_depth,
                statement,
                span: operation.span.clone(),
            }));
        });
        for (position, block) in operation.blocks().enumerate() {
            let mark = self.context.enter(operation, position, self.guards);
            for inner in block.iter() {
                self.visit(inner, statement);
            }
            self.context.leave(mark);
        }
    }
}
