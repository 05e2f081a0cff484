//! Finding one's way in a tree of loops, and small questions about its operations.

use alluvion_ir::analysis::{Ranges, is_harmless};
use alluvion_ir::{Affine, Block, Kind, Loop, Operation, Value, Values, contains, find, walk};
use rustc_hash::FxHashSet;

/// The way to an operation.
#[derive(Clone, Debug)]
pub struct Path {
    /// For each enclosing operation, its position and which of its blocks to enter.
    pub steps: Vec<(usize, usize)>,
    pub position: usize,
}

impl Path {
    pub fn find(block: &[Operation], wanted: &impl Fn(&Operation) -> bool) -> Option<Self> {
        block.iter().enumerate().find_map(|(position, operation)| {
            if wanted(operation) {
                return Some(Self { steps: Vec::new(), position });
            }
            operation.blocks().enumerate().find_map(|(which, inner)| {
                let mut path = Self::find(inner, wanted)?;
                path.steps.insert(0, (position, which));
                Some(path)
            })
        })
    }

    /// The way to a loop that is in the block.
    pub fn to_loop(block: &[Operation], counter: Value) -> Self {
        let has_counter =
            |operation: &Operation| operation.as_loop().is_some_and(|counted| counted.counter == counter);
        Self::find(block, &has_counter).expect("the loop is in the block")
    }

    /// The enclosing operations, outermost first, each with the number of the block entered.
    pub fn ancestors<'block>(&self, mut block: &'block [Operation]) -> Vec<(&'block Operation, usize)> {
        let enter = |&(position, which): &(usize, usize)| {
            let operation = &block[position];
            block = operation.blocks().nth(which).expect("the path is current");
            (operation, which)
        };
        self.steps.iter().map(enter).collect()
    }

    /// The block that holds the operation.
    pub fn block<'block>(&self, root: &'block [Operation]) -> &'block [Operation] {
        self.steps.iter().fold(root, |block, &(position, which)| {
            block[position].blocks().nth(which).expect("the path is current")
        })
    }

    pub fn block_mut<'block>(&self, root: &'block mut Block) -> &'block mut Block {
        self.steps.iter().fold(root, |block, &(position, which)| {
            block[position].blocks_mut().nth(which).expect("the path is current")
        })
    }

    pub fn operation<'block>(&self, root: &'block [Operation]) -> &'block Operation {
        &self.block(root)[self.position]
    }

    pub fn operation_mut<'block>(&self, root: &'block mut Block) -> &'block mut Operation {
        &mut self.block_mut(root)[self.position]
    }
}

pub fn loop_of(operation: &Operation) -> &Loop {
    operation.as_loop().expect("the operation is a loop")
}

pub fn loop_mut(operation: &mut Operation) -> &mut Loop {
    operation.as_loop_mut().expect("the operation is a loop")
}

/// A loop and those that are each the whole body of the last, outermost first.
pub fn perfect_nest(operation: &Operation) -> Option<Vec<&Loop>> {
    let mut nest = vec![operation.as_loop()?];
    while let [Operation { kind: Kind::For(inner), .. }] = &nest[nest.len() - 1].body[..] {
        nest.push(inner);
    }
    Some(nest)
}

pub fn bounds(counted: &Loop) -> impl Iterator<Item = &Affine> {
    counted.lower.iter().chain(&counted.upper)
}

/// The array and the subscripts of a load or a store.
pub fn element_of(operation: &Operation) -> Option<(Value, &Vec<Affine>)> {
    match &operation.kind {
        Kind::Load { array, indices } | Kind::Store { array, indices, .. } => Some((*array, indices)),
        _ => None,
    }
}

pub fn element_mut(operation: &mut Operation) -> Option<(&mut Value, &mut Vec<Affine>)> {
    match &mut operation.kind {
        Kind::Load { array, indices } | Kind::Store { array, indices, .. } => Some((array, indices)),
        _ => None,
    }
}

pub fn has_loops(block: &[Operation]) -> bool {
    contains(block, |operation| operation.as_loop().is_some())
}

pub fn is_return(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::Return(_))
}

/// A `break` of the loop that has this body, or a `return`: what skips later iterations.
pub fn early_exit(body: &[Operation]) -> Option<&Operation> {
    body.iter().find_map(|operation| match &operation.kind {
        Kind::Break | Kind::Return(_) => Some(operation),
        Kind::If { then, otherwise, .. } => early_exit(then).or_else(|| early_exit(otherwise)),
        _ => operation.blocks().find_map(|block| find(block, is_return)),
    })
}

/// Whether the operation is harmless whatever its operands are, and whatever is in memory.
pub fn can_run_anywhere(operation: &Operation, values: &Values) -> bool {
    operation.is_pure() && is_harmless(operation, values, &Ranges::default())
}

/// Whether the operation does nothing but give a value.
pub fn only_computes(operation: &Operation) -> bool {
    operation.is_pure() || matches!(operation.kind, Kind::Load { .. } | Kind::Allocate { .. })
}

pub fn uses_any(expression: &Affine, test: impl Fn(Value) -> bool) -> bool {
    expression.uses_any(test)
}

/// The arrays that a block stores to, leaving out what its calls write.
pub fn written_in(block: &[Operation]) -> FxHashSet<Value> {
    let mut written = FxHashSet::default();
    walk(block, &mut |operation| {
        if let Kind::Store { array, .. } = operation.kind {
            written.insert(array);
        }
    });
    written
}

/// The backward slice: those of `operations` that the `needed` values are computed from.
pub fn slice_for(operations: &[Operation], needed: impl IntoIterator<Item = Value>) -> Block {
    let mut needed = FxHashSet::from_iter(needed);
    let mut found = Vec::new();
    for operation in operations.iter().rev() {
        if operation.results.iter().any(|result| needed.contains(result)) {
            needed.extend(operation.operands());
            found.push(operation.clone());
        }
    }
    found.reverse();
    found
}
