//! What the analyses know about a nest.

use alluvion_ir::analysis::{
    Access, Context, Effects, Guards, Ranges, Reductions, accesses, operation_count,
};
use alluvion_ir::{Block, Kind, Module, Operation, Scalar, Substitution, Value, Values, walk, walk_mut};
use rustc_hash::FxHashMap;

use super::{Nest, Path, Solver, build, contains, find, is_return, loop_of, substitute_all};
use crate::scalar::affine_form;

/// Calls past this many operations stay opaque, and may then touch any element of their arrays.
const MAX_EXPANDED: usize = 200_000;

/// A copy of some statements, arranged to show their subscripts. Every statement keeps its
/// position and every value its number, so a [`Path`] or a counter means the same in both.
pub struct Analysis {
    pub values: Values,
    pub body: Block,
    pub guards: Guards,
    pub ranges: Ranges,
    pub effects: Effects,
    pub reductions: Reductions,
    /// Whether a call that is not expanded keeps state, which expanded ones may share.
    hides_state: bool,
}

impl Analysis {
    /// The statements as they are.
    pub fn new(module: &Module, nest: &Nest) -> Self {
        Self::analyse(module, nest.values.clone(), nest.body.clone())
    }

    /// Sees through calls, and through variables that only name an affine expression.
    pub fn through_calls(module: &Module, values: &Values, body: &[Operation]) -> Self {
        let (mut values, mut body) = (values.clone(), body.to_vec());
        let mut expansion = Expansion {
            module,
            values: &mut values,
            budget: MAX_EXPANDED,
            replaced: Substitution::default(),
            globals: FxHashMap::default(),
        };
        expansion.expand(&mut body);
        forward_variables(&mut body, &values);
        raise_subscripts(&mut body, &values);
        Self::analyse(module, values, body)
    }

    fn analyse(module: &Module, values: Values, body: Block) -> Self {
        let (mut guards, mut ranges, mut effects) =
            (Guards::default(), Ranges::default(), Effects::default());
        let mut hides_state = false;
        walk(&body, &mut |operation| {
            guards.record(operation, &values);
            ranges.record(operation, &values);
            if let Kind::Call { callee, .. } = &operation.kind {
                effects.add(module, &module.functions[callee]);
                hides_state |= !effects.of(callee).states.is_empty();
            }
        });
        let reductions = Reductions::new(&body, &values, &effects, &ranges);
        Self { values, body, guards, ranges, effects, reductions, hides_state }
    }

    pub fn solver(&self) -> Solver<'_> {
        Solver::new(&self.ranges)
    }

    /// The loops and conditions around the block that a path leads to.
    pub fn context(&self, path: &Path) -> Context {
        let mut context = Context::default();
        for (operation, which) in path.ancestors(&self.body) {
            context.enter(operation, which, &self.guards);
        }
        context
    }

    /// The body of a loop, and the context inside it.
    pub fn inside(&self, counter: Value) -> (&[Operation], Context) {
        let path = Path::to_loop(&self.body, counter);
        let counted = loop_of(path.operation(&self.body));
        let mut context = self.context(&path);
        context.enter_loop(counted, &self.guards);
        (&counted.body, context)
    }

    pub fn accesses(&self, block: &[Operation], context: &Context) -> Vec<Access> {
        accesses(block, context, &self.values, &self.effects, &self.guards)
    }

    /// Whether an operation's order shows outside the arrays. A failed `assert` ends the run
    /// without a result whenever it comes, so its order does not.
    pub fn is_ordered(&self, operation: &Operation) -> bool {
        match operation.kind {
            Kind::Assert { .. } => false,
            Kind::Global(_) => self.hides_state,
            _ => self.effects.is_ordered(operation),
        }
    }

    pub fn ordered<'block>(&self, block: &'block [Operation]) -> Option<&'block Operation> {
        find(block, |operation| self.is_ordered(operation))
    }
}

/// Inlines calls, each as one statement.
struct Expansion<'pass> {
    module: &'pass Module,
    values: &'pass mut Values,
    budget: usize,
    replaced: Substitution,
    globals: FxHashMap<String, Value>,
}

impl Expansion<'_> {
    fn expand(&mut self, block: &mut Block) {
        for operation in block {
            for inner in operation.blocks_mut() {
                self.expand(inner);
            }
            operation.substitute(&self.replaced);
            match &operation.kind {
                Kind::Global(name) => {
                    let first = *self.globals.entry(name.clone()).or_insert(operation.result());
                    self.replaced.insert(operation.result(), first);
                }
                Kind::Call { callee, arguments } => {
                    let callee = &self.module.functions[callee];
                    let rest = &callee.body[..callee.body.len() - 1];
                    let size = operation_count(rest);
                    if size > self.budget || contains(rest, is_return) {
                        continue;
                    }
                    self.budget -= size;
                    let mut returned = Vec::new();
                    let mut then = build(self.values, &operation.span, |builder| {
                        returned = builder.inline(callee, arguments)
                    });
                    self.expand(&mut then);
                    // An array comes back as a copy, so only scalars may stand for what was returned.
                    for (result, returned) in operation.results.iter().zip(returned) {
                        let returned = self.replaced.get(&returned).copied().unwrap_or(returned);
                        if self.values.is_array(*result) {
                            then.push(self.read_whole(returned, operation));
                        } else {
                            self.replaced.insert(*result, returned);
                        }
                    }
                    // A condition that nothing is known about keeps the call one statement.
                    let condition = self.values.add(Scalar::BOOL);
                    operation.kind = Kind::If { condition, then, otherwise: Vec::new() };
                }
                _ => {}
            }
        }
    }

    /// A load whose subscripts say nothing.
    fn read_whole(&mut self, array: Value, call: &Operation) -> Operation {
        let result = self.values.add(self.values.scalar(array));
        Operation::new(Kind::Load { array, indices: Vec::new() }, &[result], &call.span)
    }
}

/// Where a variable is declared and set once in the same block, later loads give that value.
fn forward_variables(body: &mut Block, values: &Values) {
    let mut writes = FxHashMap::<Value, usize>::default();
    walk(body, &mut |operation| match &operation.kind {
        Kind::Store { array, .. } => *writes.entry(*array).or_default() += 1,
        Kind::Call { arguments, .. } => {
            // A callee may write it any number of times.
            for array in arguments {
                *writes.entry(*array).or_default() += 2;
            }
        }
        _ => {}
    });
    fn visit(
        block: &[Operation],
        is_candidate: &impl Fn(Value) -> bool,
        held: &mut Substitution,
        loads: &mut Substitution,
    ) {
        let mut declared = Vec::new();
        for operation in block {
            match &operation.kind {
                Kind::Allocate { .. } if is_candidate(operation.result()) => {
                    declared.push(operation.result())
                }
                Kind::Store { value, array, .. } if declared.contains(array) => {
                    held.insert(*array, loads.get(value).copied().unwrap_or(*value));
                }
                Kind::Load { array, .. } => {
                    loads.extend(held.get(array).map(|value| (operation.result(), *value)))
                }
                _ => {
                    for inner in operation.blocks() {
                        visit(inner, is_candidate, held, loads);
                    }
                }
            }
        }
    }
    let is_candidate = |array| {
        writes.get(&array) == Some(&1)
            && values.array(array).shape.is_empty()
            && values.scalar(array).is_integer()
    };
    let mut loads = Substitution::default();
    visit(body, &is_candidate, &mut Substitution::default(), &mut loads);
    substitute_all(body, &loads);
}

/// Turns each index that is an affine function of counters into an `Apply`.
fn raise_subscripts(body: &mut Block, values: &Values) {
    let mut ranges = Ranges::default();
    let mut forms = FxHashMap::default();
    walk_mut(body, &mut |operation| {
        ranges.record(operation, values);
        if operation.is_pure()
            && let Some(form) = affine_form(operation, values, &ranges, &forms)
        {
            if values.scalar(operation.result()) == Scalar::Index {
                operation.kind = Kind::Apply(form.clone());
            }
            forms.insert(operation.result(), form);
        }
    });
}
