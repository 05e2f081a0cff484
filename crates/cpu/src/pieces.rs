//! Cuts very long code, such as an unrolled body or an `elif` chain, into functions of its own.
//!
//! Many of LLVM's passes take time that grows with the square of a function's length. With pieces of
//! a bounded length, the whole takes time in proportion to its size.

use std::{mem, slice};

use alluvion_dataflow::is_region;
use alluvion_ir::analysis::{free_values, operation_count};
use alluvion_ir::{
    ArrayType, BigInt, Block, Builder, Key, Kind, Loop, Module, Operation, Predicate, Scalar, Substitution,
    Value, contains, walk, walk_mut,
};
use alluvion_native::wide::is_in_memory;
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::optimize::{LANES, THREADS};

/// On a function that LLVM must not put back into its caller.
pub const PIECE: Key<()> = Key::internal("cpu.piece");

/// A block with more operations than this is cut into pieces of about `PIECE_LENGTH`.
const LONGEST_BLOCK: usize = 1500;
const PIECE_LENGTH: usize = 600;
const SHORTEST_PIECE: usize = 100;
/// What a loop counts for. Its body is cut on its own, and a few nests in a row stay together.
const LOOP_LENGTH: usize = 8;

pub fn cut_long_code(module: &mut Module) {
    for name in module.bottom_up() {
        let function = &mut module.functions[&name];
        if is_region(function) || operation_count(&function.body) <= LONGEST_BLOCK {
            continue;
        }
        let (mut body, builder) =
            (mem::take(&mut function.body), Builder::new(mem::take(&mut function.values)));
        let mut constants = FxHashMap::default();
        walk(&body, &mut |operation| {
            if let Kind::Constant(raw) = &operation.kind {
                constants.insert(operation.result(), raw.clone());
            }
        });
        let mut cutter = Cutter { module, name: format!("{name}.piece"), builder, constants };
        cutter.cut(&mut body, false);
        let values = cutter.builder.values;
        let function = &mut module.functions[&name];
        (function.body, function.values) = (body, values);
    }
}

struct Cutter<'module> {
    module: &'module mut Module,
    name: String,
    builder: Builder,
    constants: FxHashMap<Value, BigInt>,
}

/// Neighbouring operations, which either all move to one function or all stay.
#[derive(Default)]
struct Stretch {
    operations: Block,
    length: usize,
    stays: bool,
}

impl Stretch {
    fn moves(&self) -> bool {
        !self.stays && self.length >= SHORTEST_PIECE
    }
}

/// For each number that a piece computes and later code uses, an array and a position in it.
type Handovers = FxHashMap<Value, (Value, i64)>;

impl Cutter<'_> {
    /// Cuts a block if it is too long, and gives the length that is left. `shared` says whether
    /// threads share a loop around it.
    fn cut(&mut self, block: &mut Block, shared: bool) -> usize {
        let lengths: Vec<_> = block.iter_mut().map(|operation| self.cut_inside(operation, shared)).collect();
        let length = lengths.iter().sum();
        if length <= LONGEST_BLOCK {
            return length;
        }
        let mut stretches = Vec::<Stretch>::new();
        for (operation, length) in mem::take(block).into_iter().zip(lengths) {
            let stays = self.must_stay(&operation, shared);
            if stretches.last().is_none_or(|stretch| stretch.stays != stays || stretch.length >= PIECE_LENGTH)
            {
                stretches.push(Stretch { stays, ..Stretch::default() });
            }
            let stretch = stretches.last_mut().expect("one was just added");
            stretch.operations.push(operation);
            stretch.length += length;
        }
        let left = stretches.iter().map(|stretch| if stretch.moves() { 1 } else { stretch.length }).sum();
        let handovers = self.declare_handovers(&mut stretches, block);
        for stretch in stretches {
            let moves = stretch.moves();
            let operations = self.with_handovers(stretch.operations, &handovers);
            block.extend(if moves { self.call_instead(operations) } else { operations });
        }
        left
    }

    fn cut_inside(&mut self, operation: &mut Operation, shared: bool) -> usize {
        let (in_lanes, shared) =
            (operation.attributes.has(LANES), shared || operation.attributes.has(THREADS));
        match &mut operation.kind {
            Kind::Constant(_) => 0,
            Kind::If { then, otherwise, .. } => 1 + self.cut(then, shared) + self.cut(otherwise, shared),
            // No call can be made in lanes, and the optimiser bounds the length of such a loop.
            Kind::For(_) if in_lanes => LOOP_LENGTH,
            // The test of a `while` gives values to its body, so it stays whole.
            Kind::For(Loop { body, .. }) | Kind::While { body, .. } => {
                self.cut(body, shared);
                LOOP_LENGTH
            }
            _ => 1,
        }
    }

    /// Only a process can wait for a stream, and only a shared loop itself has each thread's memory.
    fn must_stay(&self, operation: &Operation, shared: bool) -> bool {
        let values = &self.builder.values;
        let takes_memory = |result: &Value| {
            !values[*result].value_type.shape().is_empty() || is_in_memory(values.scalar(*result))
        };
        operation.is_jump()
            || contains(slice::from_ref(operation), |inner| {
                matches!(inner.kind, Kind::Stream { .. } | Kind::StreamConstruct)
                    || shared && inner.results.iter().any(takes_memory)
            })
    }

    /// Adds to `block` one array for each type of number that is handed over, and the declarations of
    /// the arrays that outlive their piece.
    fn declare_handovers(&mut self, stretches: &mut [Stretch], block: &mut Block) -> Handovers {
        let used: FxHashSet<_> =
            stretches.iter().flat_map(|stretch| free_values(&stretch.operations)).collect();
        let mut by_type = IndexMap::<Scalar, Vec<Value>>::new();
        for stretch in stretches.iter_mut().filter(|stretch| stretch.moves()) {
            self.builder.span = stretch.operations[0].span.clone();
            let values = &self.builder.values;
            block.extend(stretch.operations.extract_if(.., |operation| {
                operation.results.iter().any(|result| used.contains(result) && values.is_array(*result))
            }));
            for result in stretch.operations.iter().flat_map(|operation| &operation.results) {
                if used.contains(result) && !self.constants.contains_key(result) {
                    by_type.entry(values.scalar(*result)).or_default().push(*result);
                }
            }
        }
        let mut handovers = Handovers::default();
        block.extend(self.builder.nested(|builder| {
            for (scalar, numbers) in by_type {
                let array =
                    builder.value(Kind::Allocate { zeroed: false }, ArrayType::new(scalar, [numbers.len()]));
                handovers.extend(
                    numbers.into_iter().zip(0..).map(|(number, position)| (number, (array, position))),
                );
            }
        }));
        handovers
    }

    /// Makes a stretch store the numbers that it hands over, load those it takes, and have its own constants.
    fn with_handovers(&mut self, operations: Block, handovers: &Handovers) -> Block {
        let (free, mut renamed) = (free_values(&operations), Substitution::default());
        self.builder.nested(|builder| {
            for mut operation in operations {
                builder.span = operation.span.clone();
                for value in free_values(slice::from_ref(&operation)) {
                    if !free.contains(&value) || renamed.contains_key(&value) {
                        continue;
                    }
                    if let Some(raw) = self.constants.get(&value).cloned() {
                        let own = builder.value(Kind::Constant(raw.clone()), builder.scalar(value));
                        self.constants.insert(own, raw);
                        renamed.insert(value, own);
                    } else if let Some(&(array, position)) = handovers.get(&value) {
                        renamed.insert(value, builder.load(array, vec![position.into()]));
                    }
                }
                walk_mut(slice::from_mut(&mut operation), &mut |inner| inner.substitute(&renamed));
                let results = operation.results.clone();
                builder.push(operation);
                for result in results {
                    if let Some(&(array, position)) = handovers.get(&result) {
                        builder.store(result, array, vec![position.into()]);
                    }
                }
            }
        })
    }

    /// Moves operations to a function. Where they jump out, it leaves a number that says where to,
    /// and the caller makes the jump.
    fn call_instead(&mut self, mut operations: Block) -> Block {
        if operations.is_empty() {
            return operations;
        }
        self.builder.nested(|builder| {
            let (exit, mut jumps) = (builder.variable(Scalar::INT32, None), Vec::new());
            return_at_jumps(builder, &mut operations, false, exit, &mut jumps);
            let span = operations[operations.len() - 1].span.clone();
            let call = self.module.outline(&self.name, &builder.values, operations, &[], &span);
            if let Kind::Call { callee, .. } = &call.kind {
                self.module.functions[callee].attributes.set(PIECE, ());
            }
            builder.push(call);
            for (jump, number) in jumps.into_iter().zip(1..) {
                let taken = builder.load(exit, Vec::new());
                let taken = builder.compare_with(Predicate::Equal, taken, number);
                builder.if_then(taken, |builder| _ = builder.effect(jump));
            }
        })
    }
}

/// Replaces each jump out of a block: `exit` gets its position in `jumps` plus one, and the function returns.
fn return_at_jumps(
    builder: &mut Builder,
    block: &mut Block,
    in_loop: bool,
    exit: Value,
    jumps: &mut Vec<Kind>,
) {
    for operation in block.iter_mut() {
        let in_loop = in_loop || !matches!(operation.kind, Kind::If { .. });
        operation.blocks_mut().for_each(|inner| return_at_jumps(builder, inner, in_loop, exit, jumps));
    }
    let leaves = |last: &mut Operation| matches!(last.kind, Kind::Return(_)) || last.is_jump() && !in_loop;
    let Some(jump) = block.pop_if(leaves) else { return };
    let same = jumps.iter().position(|known| mem::discriminant(known) == mem::discriminant(&jump.kind));
    let position = same.unwrap_or(jumps.len());
    if same.is_none() {
        jumps.push(jump.kind);
    }
    block.extend(builder.nested(|builder| {
        builder.set(exit, position + 1);
        builder.effect(Kind::Return(Vec::new()));
    }));
}
