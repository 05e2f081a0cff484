//! The contract between `prepare` and `lower`: the marks that the first leaves in the IR for the second, and
//! the tests on which they must agree.

use alluvion_ir::{Affine, Attribute, DirectiveKind, Function, Key, Kind, Operation, Span, Value, walk};
use rustc_hash::FxHashMap;

use crate::layout::{Layout, Split};

/// On a loop that holds only a pipelined loop, which starts at a constant and is never empty: the two are
/// one pipeline.
pub const FLATTEN: Key<()> = Key::internal("rtl.flatten");
/// On a `while` that stands for a nest: the names of those loops.
pub const LOOP_NAMES: Key<String> = Key::internal("rtl.loop_names");
/// On a call: see [`first_banks`].
pub const FIRST_BANKS: Key<Attribute> = Key::internal("rtl.first_banks.#");
const BANKS: Key<Attribute> = Key::internal("rtl.banks");

/// The part of an array that one function has ports to.
#[derive(Clone)]
pub struct Window {
    pub layout: Layout,
    /// For each axis on which the part starts elsewhere for each caller, the parameter that says where.
    /// Subscripts include it, so the IR still runs; hardware takes it for zero and is wired to those banks.
    pub origins: Vec<Option<Value>>,
}

impl Window {
    pub fn whole(layout: Layout) -> Self {
        Self { origins: vec![None; layout.shape.len()], layout }
    }

    /// The directive that records it. `parameters` are those of its function.
    pub fn directive(&self, array: Value, parameters: &[Value]) -> Operation {
        let axis = |axis: usize| {
            let (kind, size) = match self.layout.splits[axis] {
                Split::Whole => ("whole", 0),
                Split::Block(size) => ("block", size),
                Split::Cyclic(banks) => ("cyclic", banks),
            };
            let origin = parameters.iter().position(|parameter| Some(*parameter) == self.origins[axis]);
            Attribute::numbers(kind, [self.layout.shape[axis], size].into_iter().chain(origin))
        };
        let mut directive =
            Operation::new(Kind::Directive { kind: DirectiveKind::Banks, array }, &[], &Span::default());
        directive.attributes.set(BANKS, Attribute::List((0..self.origins.len()).map(axis).collect()));
        directive
    }

    /// Reads such a directive.
    pub fn of(operation: &Operation, parameters: &[Value]) -> Option<(Value, Self)> {
        let (Kind::Directive { array, .. }, Some(Attribute::List(axes))) =
            (&operation.kind, operation.attributes.get(BANKS))
        else {
            return None;
        };
        let mut window = Self::whole(Layout::whole(&[]));
        for (kind, numbers) in axes.iter().filter_map(Attribute::as_numbers) {
            window.layout.shape.push(numbers[0]);
            window.layout.splits.push(match kind {
                "block" => Split::Block(numbers[1]),
                "cyclic" => Split::Cyclic(numbers[1]),
                _ => Split::Whole,
            });
            window.origins.push(numbers.get(2).map(|position| parameters[*position]));
        }
        Some((*array, window))
    }
}

/// The arrays of a function that are not simply one bank.
pub fn windows(function: &Function) -> FxHashMap<Value, Window> {
    let mut windows = FxHashMap::default();
    walk(&function.body, &mut |operation| windows.extend(Window::of(operation, &function.parameters)));
    windows
}

/// For an array that a call passes, the bank along each axis at which the callee's part starts.
pub fn first_banks(call: &Operation, position: usize) -> Vec<usize> {
    let banks = call.attributes.get(FIRST_BANKS.at(position)).and_then(Attribute::as_numbers);
    banks.map(|(_, banks)| banks).unwrap_or_default()
}

/// Whether the block can be one step. A loop that runs once is only something to break out of.
pub fn is_straight(block: &[Operation]) -> bool {
    block.iter().all(|operation| match &operation.kind {
        Kind::For(counted) => counted.trip_count() == Some(1) && is_straight(&counted.body),
        Kind::While { .. } | Kind::Call { .. } => false,
        _ => operation.blocks().all(|inner| is_straight(inner)),
    })
}

/// The greatest number that divides `start` and every coefficient.
pub fn common_stride(index: &Affine, start: i64) -> i64 {
    // The least coefficient has no magnitude in 64 bits, but half of that divides it too.
    let magnitudes =
        index.terms().iter().map(|(_, coefficient)| coefficient.checked_abs().unwrap_or(1 << 62));
    magnitudes.fold(start, num_integer::gcd)
}
