//! The part of a function that decides which streams and elements it touches.

use alluvion_ir::{Function, Kind, Operation, Value, has_jump, walk};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

pub struct Slice {
    /// The values and scalar variables that reach a subscript, a bound, a condition or a call.
    pub needed: SecondaryMap<Value, bool>,
    loops: FxHashMap<*const Operation, LoopFacts>,
}

#[derive(Default)]
pub struct LoopFacts {
    /// The needed variables from outside the loop that it changes.
    pub variables: Vec<Value>,
    /// Whether it may end before its last iteration.
    pub leaves: bool,
    pub returns: bool,
    /// The streams and arrays that it uses.
    pub operands: Vec<Value>,
}

impl Slice {
    pub fn new(function: &Function) -> Self {
        let (mut inputs, mut pending) = (FxHashMap::<Value, Vec<Value>>::default(), Vec::new());
        walk(&function.body, &mut |operation| {
            operation.for_each_input(&mut |_| {}, &mut |index| {
                index.for_each_value(&mut |value| pending.push(value))
            });
            match &operation.kind {
                Kind::If { .. } | Kind::While { .. } | Kind::Call { .. } | Kind::Return(_) => {
                    pending.extend(operation.operands())
                }
                Kind::Store { value, array, indices } if indices.is_empty() => {
                    inputs.entry(*array).or_default().push(*value)
                }
                _ => inputs
                    .extend(operation.results.iter().map(|result| (*result, operation.operands().to_vec()))),
            }
        });
        let mut needed = SecondaryMap::<Value, bool>::new();
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut needed[value], true) {
                pending.extend(inputs.get(&value).into_iter().flatten());
            }
        }
        let mut loops = FxHashMap::default();
        walk(&function.body, &mut |operation| {
            if matches!(operation.kind, Kind::For(_) | Kind::While { .. }) {
                loops.insert(std::ptr::from_ref(operation), LoopFacts::new(operation, function, &needed));
            }
        });
        Self { needed, loops }
    }

    pub fn of_loop(&self, operation: &Operation) -> &LoopFacts {
        &self.loops[&std::ptr::from_ref(operation)]
    }
}

impl LoopFacts {
    fn new(whole: &Operation, function: &Function, needed: &SecondaryMap<Value, bool>) -> Self {
        let (mut facts, mut inner) = (Self::default(), rustc_hash::FxHashSet::default());
        walk(std::slice::from_ref(whole), &mut |operation| {
            facts.returns |= matches!(operation.kind, Kind::Return(_));
            for operand in operation.operands().into_iter().filter(|operand| !inner.contains(operand)) {
                match &function.values[operand].value_type {
                    alluvion_ir::Type::Scalar(_) => continue,
                    alluvion_ir::Type::Array(array)
                        if array.shape.is_empty()
                            && needed[operand]
                            && !matches!(operation.kind, Kind::Load { .. }) =>
                    {
                        facts.variables.push(operand)
                    }
                    _ => {}
                }
                facts.operands.push(operand);
            }
            inner.extend(operation.results.iter().copied());
        });
        for list in [&mut facts.variables, &mut facts.operands] {
            list.sort_unstable();
            list.dedup();
        }
        facts.leaves = facts.returns
            || whole.blocks().any(|block| has_jump(block, |jump| matches!(jump.kind, Kind::Break)));
        facts
    }
}
