//! What the analyses know about a draft.

use alluvion_ir::analysis::{
    Access, Context, Effects, Guards, Ranges, Reductions, accesses, operation_count,
};
use alluvion_ir::{
    Affine, Binary, Block, Kind, Module, Operation, Scalar, Substitution, Value, Values, clone_block, walk,
    walk_mut,
};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use super::nest::{Path, find, substitute_all};

/// Calls past this many operations stay opaque, and may then touch any element of their arrays.
const MAX_EXPANDED: usize = 200_000;

/// A copy of some statements, arranged to show their subscripts. Every statement keeps its
/// position and every value its number, so a [`Path`] or a counter means the same in both.
pub struct Study {
    pub values: Values,
    pub body: Block,
    pub guards: Guards,
    pub ranges: Ranges,
    pub effects: Effects,
    pub reductions: Reductions,
    /// Whether a call that is not expanded keeps state, which expanded ones may share.
    hides_state: bool,
}

impl Study {
    /// The statements as they are.
    pub fn plain(module: &Module, values: &Values, body: &[Operation]) -> Self {
        Self::analyse(module, values.clone(), body.to_vec())
    }

    /// Sees through calls, and through variables that only name an affine expression.
    pub fn deep(module: &Module, values: &Values, body: &[Operation]) -> Self {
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
        recover_subscripts(&mut body, &values);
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
        let counted = path.block(&self.body)[path.position].as_loop().expect("a counter belongs to a loop");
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

struct Expansion<'study> {
    module: &'study Module,
    values: &'study mut Values,
    budget: usize,
    replaced: Substitution,
    globals: FxHashMap<String, Value>,
}

impl Expansion<'_> {
    fn expand(&mut self, block: &mut Block) {
        for operation in block {
            operation.blocks_mut().for_each(|inner| self.expand(inner));
            operation.substitute(&self.replaced);
            match &operation.kind {
                Kind::Global(name) => {
                    let first = *self.globals.entry(name.clone()).or_insert(operation.result());
                    self.replaced.insert(operation.result(), first);
                }
                Kind::Call { callee, arguments } => {
                    let callee = &self.module.functions[callee];
                    let (last, rest) = callee.body.split_last().expect("a body ends by returning");
                    let size = operation_count(rest);
                    if size > self.budget || find(rest, is_return).is_some() {
                        continue;
                    }
                    self.budget -= size;
                    let mut renamed =
                        callee.parameters.iter().copied().zip(arguments.iter().copied()).collect();
                    let mut then = clone_block(rest, Some(&callee.values), self.values, &mut renamed);
                    self.expand(&mut then);
                    // An array comes back as a copy, so only scalars may stand for what was returned.
                    let mut copies = Vec::new();
                    for (result, returned) in operation.results.iter().zip(last.operands()) {
                        let returned =
                            self.replaced.get(&renamed[&returned]).copied().unwrap_or(renamed[&returned]);
                        if self.values.is_array(*result) {
                            copies.push(returned);
                        } else {
                            self.replaced.insert(*result, returned);
                        }
                    }
                    then.extend(copies.into_iter().map(|array| self.read_whole(array, operation)));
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

pub fn is_return(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::Return(_))
}

/// Where a variable is declared and set once in the same block, later loads give that value.
fn forward_variables(body: &mut Block, values: &Values) {
    let mut writes = FxHashMap::<Value, usize>::default();
    walk(body, &mut |operation| match &operation.kind {
        Kind::Store { array, .. } => *writes.entry(*array).or_default() += 1,
        Kind::Call { arguments, .. } => {
            arguments.iter().for_each(|array| *writes.entry(*array).or_default() += 2)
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
                _ => operation.blocks().for_each(|inner| visit(inner, is_candidate, held, loads)),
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

/// Turns integer arithmetic on counters that cannot wrap back into affine expressions.
fn recover_subscripts(body: &mut Block, values: &Values) {
    let mut ranges = Ranges::default();
    let mut forms = FxHashMap::<Value, Affine>::default();
    walk_mut(body, &mut |operation| {
        ranges.record(operation, values);
        if !ranges
            .unwrapped(operation, values)
            .is_some_and(|range| range.fits(values.scalar(operation.result())) && range.fits(Scalar::Index))
            || !values.scalar(operation.result()).is_integer()
        {
            return;
        }
        let form = |value: &Value| match values.scalar(*value) {
            Scalar::Index => Some(forms.get(value).cloned().unwrap_or((*value).into())),
            _ => forms.get(value).cloned(),
        };
        let found = match &operation.kind {
            Kind::Constant(raw) => raw.to_i64().map(Affine::from),
            Kind::Cast(operand) => form(operand),
            Kind::Binary(operator, left, right) => {
                form(left).zip(form(right)).and_then(|(left, right)| {
                    match (operator, left.as_constant(), right.as_constant()) {
                        (Binary::Add, ..) => Some(left + right),
                        (Binary::Subtract, ..) => Some(left - right),
                        (Binary::Multiply, Some(factor), _) => Some(right * factor),
                        (Binary::Multiply, _, Some(factor)) => Some(left * factor),
                        (Binary::FloorDivide, _, Some(divisor @ 1..)) => Some(left.floor_divide(divisor)),
                        (Binary::Modulo, _, Some(divisor @ 1..)) => Some(left.modulo(divisor)),
                        _ => None,
                    }
                })
            }
            _ => None,
        };
        let Some(found) = found else { return };
        if values.scalar(operation.result()) == Scalar::Index {
            operation.kind = Kind::Apply(found.clone());
        }
        forms.insert(operation.result(), found);
    });
}
