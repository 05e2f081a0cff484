//! Operations, and the ways to walk over them.

use smallvec::SmallVec;

use crate::interrupt::checkpoint;
use crate::math::MathFunction;
use crate::{Affine, Attributes, BigInt, Binary, FaultKind, Predicate, Span, Unary, Value};

/// A value is visible to the operations after its definition, and inside them.
pub type Block = Vec<Operation>;

#[derive(Clone, Debug)]
pub struct Operation {
    pub kind: Kind,
    pub results: SmallVec<[Value; 1]>,
    pub attributes: Attributes,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// A raw value of the result's type.
    Constant(BigInt),
    Unary(Unary, Value),
    /// An integer or fixed-point division by zero is a fault.
    Binary(Binary, Value, Value),
    Compare(Predicate, Value, Value),
    /// The condition, the value if it holds, the value if not.
    Select(Value, Value, Value),
    /// Converts the value to the result's type. `index` converts only to and from integers.
    Cast(Value),
    /// Reads the same bits as another type of the same width.
    Bitcast(Value),
    /// `a * b + c` with one rounding.
    FusedMultiplyAdd(Value, Value, Value),
    Math(MathFunction, Vec<Value>),
    /// The `index` that an affine expression comes to.
    Apply(Affine),

    /// A new local array, all zeros. `zeroed` is cleared once no read can tell the difference.
    Allocate {
        zeroed: bool,
    },
    /// A global's array. A function names each global that it may write only once.
    Global(String),
    /// The first extent of an array.
    Length(Value),
    /// A subscript out of range is a fault.
    Load {
        array: Value,
        indices: Vec<Affine>,
    },
    Store {
        value: Value,
        array: Value,
        indices: Vec<Affine>,
    },
    /// Tells hardware something about an array, in its attributes. It does nothing.
    Directive {
        kind: DirectiveKind,
        array: Value,
    },

    For(Loop),
    /// Runs `test`, leaves unless `condition` holds, runs `body`, and repeats.
    While {
        test: Block,
        condition: Value,
        body: Block,
    },
    If {
        condition: Value,
        then: Block,
        otherwise: Block,
    },
    Break,
    Continue,
    Return(Vec<Value>),
    Call {
        callee: String,
        arguments: Vec<Value>,
    },

    /// A fault unless `condition` holds. The message has the details between its pieces.
    Assert {
        condition: Value,
        fault: FaultKind,
        message: Vec<String>,
        details: Vec<Value>,
    },
    /// Writes the pieces of text with the values between them.
    Print {
        pieces: Vec<String>,
        values: Vec<Value>,
    },

    StreamConstruct,
    /// `indices` choose one of an array of streams; `item` is what is put.
    Stream {
        action: StreamAction,
        stream: Value,
        indices: Vec<Affine>,
        item: Option<Value>,
    },

    // The compiler's own, which text may not hold.
    /// In scheduled hardware: an iteration of this step of the function's timing table begins.
    Step(usize),
    /// Hands some integers to whatever supervises the run.
    Signal(Vec<Value>),
}

/// Its name follows `allo.` in text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum DirectiveKind {
    Partition,
    Memory,
    Encoding,
    /// Asks for the array to become streams.
    Stream,
    /// The hardware back end's own: the array's [`Placement`](crate::storage::Placement).
    Banks,
}

/// `for counter in range(max(lower), min(upper), step)`, with a positive step. The loop's name is
/// its counter's. The first loop of a user's nest carries the nest's name.
#[derive(Clone, Debug)]
pub struct Loop {
    pub counter: Value,
    pub lower: Vec<Affine>,
    pub upper: Vec<Affine>,
    pub step: i64,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StreamAction {
    Get,
    Put,
    /// Gives the item, or zeros, and whether there was one.
    TryGet,
    /// Gives whether there was room.
    TryPut,
    Empty,
    Full,
    /// Gives one stream of an array of streams, to pass to a function.
    Element,

    // The simulator's own, for moving many items at once.
    /// Gives whether the stream may hold more than its depth.
    Roomy,
    /// Waits for an item, and gives an array of open size with the next items.
    AwaitItems,
    /// Waits for room, and gives an array of open size to write the next items to.
    AwaitRoom,
    /// Drops as many items as `item` says.
    Release,
    /// Puts as many of the written items as `item` says.
    Publish,
}

impl StreamAction {
    /// This call on a stream that is not one of an array.
    pub fn on(self, stream: Value, item: Option<Value>) -> Kind {
        Kind::Stream { action: self, stream, indices: Vec::new(), item }
    }

    /// Whether it answers at once, so that time may decide its answer.
    pub fn is_poll(self) -> bool {
        matches!(self, Self::TryGet | Self::TryPut | Self::Empty | Self::Full)
    }
}

impl Loop {
    pub fn constant_bounds(&self) -> Option<(i64, i64)> {
        match (&self.lower[..], &self.upper[..]) {
            ([lower], [upper]) => lower.as_constant().zip(upper.as_constant()),
            _ => None,
        }
    }

    /// The number of iterations, if it is the same every time.
    pub fn trip_count(&self) -> Option<u64> {
        let ([lower], [upper]) = (&self.lower[..], &self.upper[..]) else { return None };
        let distance = match self.constant_bounds() {
            Some((lower, upper)) => upper.saturating_sub(lower),
            None => (upper.clone() - lower.clone()).as_constant()?,
        };
        Some((distance.max(0) as u64).div_ceil(self.step as u64))
    }
}

/// Lists an operation's parts once, for both shared and mutable access.
macro_rules! accessors {
    ($inputs:ident, $blocks:ident, $iter:ident $(, $mutable:tt)?) => {
        /// Visits the direct operands and the affine expressions, but not what nested blocks use.
        pub fn $inputs(
            &$($mutable)? self,
            value: &mut impl FnMut(&$($mutable)? Value),
            affine: &mut impl FnMut(&$($mutable)? Affine),
        ) {
            match &$($mutable)? self.kind {
                Kind::Constant(_) | Kind::Allocate { .. } | Kind::Global(_) | Kind::StreamConstruct => {}
                Kind::Break | Kind::Continue | Kind::Step(_) => {}
                Kind::Unary(_, operand) | Kind::Cast(operand) | Kind::Bitcast(operand) | Kind::Length(operand) => value(operand),
                Kind::Directive { array, .. } => value(array),
                Kind::While { condition, .. } | Kind::If { condition, .. } => value(condition),
                Kind::Binary(_, left, right) | Kind::Compare(_, left, right) => [left, right].into_iter().for_each(value),
                Kind::Select(first, second, third) | Kind::FusedMultiplyAdd(first, second, third) => {
                    [first, second, third].into_iter().for_each(value)
                }
                Kind::Math(_, values) | Kind::Return(values) | Kind::Call { arguments: values, .. } | Kind::Print { values, .. } | Kind::Signal(values) => {
                    values.$iter().for_each(value)
                }
                Kind::Assert { condition, details, .. } => [condition].into_iter().chain(details).for_each(value),
                Kind::Apply(expression) => affine(expression),
                Kind::For(Loop { lower, upper, .. }) => lower.$iter().chain(upper).for_each(affine),
                Kind::Load { array, indices } => {
                    value(array);
                    indices.$iter().for_each(affine)
                }
                Kind::Store { value: stored, array, indices } => {
                    [stored, array].into_iter().for_each(value);
                    indices.$iter().for_each(affine)
                }
                Kind::Stream { stream, indices, item, .. } => {
                    [stream].into_iter().chain(item).for_each(value);
                    indices.$iter().for_each(affine)
                }
            }
        }

        pub fn $blocks(&$($mutable)? self) -> impl Iterator<Item = &$($mutable)? Block> {
            match &$($mutable)? self.kind {
                Kind::For(Loop { body, .. }) => [Some(body), None],
                Kind::While { test: first, body: second, .. } | Kind::If { then: first, otherwise: second, .. } => {
                    [Some(first), Some(second)]
                }
                _ => [None, None],
            }
            .into_iter()
            .flatten()
        }
    };
}

impl Operation {
    accessors!(for_each_input, blocks, iter);
    accessors!(for_each_input_mut, blocks_mut, iter_mut, mut);

    pub fn new(kind: Kind, results: &[Value], span: &Span) -> Self {
        Self { kind, results: results.into(), attributes: Attributes::default(), span: span.clone() }
    }

    /// The result of an operation that has exactly one.
    pub fn result(&self) -> Value {
        self.results[0]
    }

    /// Every value that this operation itself reads, those in affine expressions last.
    pub fn operands(&self) -> SmallVec<[Value; 4]> {
        let (mut direct, mut affine) = (SmallVec::new(), SmallVec::<[Value; 4]>::new());
        self.for_each_input(&mut |value| direct.push(*value), &mut |expression| {
            expression.for_each_value(&mut |value| affine.push(value))
        });
        direct.extend(affine);
        direct
    }

    pub fn as_loop(&self) -> Option<&Loop> {
        if let Kind::For(counted) = &self.kind { Some(counted) } else { None }
    }

    pub fn as_loop_mut(&mut self) -> Option<&mut Loop> {
        if let Kind::For(counted) = &mut self.kind { Some(counted) } else { None }
    }

    /// Whether the result depends on the operands alone. Such a division may still fault.
    pub fn is_pure(&self) -> bool {
        use Kind::*;
        matches!(
            self.kind,
            Constant(_)
                | Unary(..)
                | Binary(..)
                | Compare(..)
                | Select(..)
                | Cast(_)
                | Bitcast(_)
                | FusedMultiplyAdd(..)
                | Math(..)
                | Apply(_)
                | Length(_)
        )
    }

    /// Whether it holds something that only a back end's passes may say, and text may not.
    pub fn is_internal(&self) -> bool {
        use StreamAction::*;
        let is_internal_kind = matches!(
            self.kind,
            Kind::Step(_)
                | Kind::Signal(_)
                | Kind::Directive { kind: DirectiveKind::Banks, .. }
                | Kind::Stream { action: Roomy | AwaitItems | AwaitRoom | Release | Publish, .. }
        );
        is_internal_kind || self.attributes.has_internal()
    }

    pub fn is_jump(&self) -> bool {
        matches!(self.kind, Kind::Break | Kind::Continue | Kind::Return(_))
    }
}

/// Visits every operation, each before those inside it.
pub fn walk<'block>(block: &'block [Operation], visit: &mut impl FnMut(&'block Operation)) {
    checkpoint();
    for operation in block {
        visit(operation);
        for inner in operation.blocks() {
            walk(inner, visit);
        }
    }
}

pub fn walk_mut(block: &mut [Operation], visit: &mut impl FnMut(&mut Operation)) {
    checkpoint();
    for operation in block {
        visit(operation);
        for inner in operation.blocks_mut() {
            walk_mut(inner, visit);
        }
    }
}

/// The first operation, at any depth, that is `wanted`.
pub fn find(block: &[Operation], wanted: impl Fn(&Operation) -> bool) -> Option<&Operation> {
    fn search<'block>(
        block: &'block [Operation],
        wanted: &impl Fn(&Operation) -> bool,
    ) -> Option<&'block Operation> {
        checkpoint();
        block.iter().find_map(|operation| {
            if wanted(operation) {
                Some(operation)
            } else {
                operation.blocks().find_map(|inner| search(inner, wanted))
            }
        })
    }
    search(block, &wanted)
}

pub fn contains(block: &[Operation], wanted: impl Fn(&Operation) -> bool) -> bool {
    find(block, wanted).is_some()
}

/// Visits every block, each after those inside it.
pub fn walk_blocks_mut(block: &mut Block, visit: &mut impl FnMut(&mut Block)) {
    checkpoint();
    for operation in block.iter_mut() {
        for inner in operation.blocks_mut() {
            walk_blocks_mut(inner, visit);
        }
    }
    visit(block);
}

/// Visits the blocks of a loop's body that end by jumping, but not those of its inner loops.
pub fn for_each_jump(body: &mut Block, visit: &mut impl FnMut(&mut Block)) {
    for operation in body.iter_mut().filter(|operation| matches!(operation.kind, Kind::If { .. })) {
        for branch in operation.blocks_mut() {
            for_each_jump(branch, visit);
        }
    }
    if body.last().is_some_and(Operation::is_jump) {
        visit(body);
    }
}

/// Whether a loop's body has such a jump outside its inner loops.
pub fn has_jump(body: &[Operation], is_wanted: fn(&Operation) -> bool) -> bool {
    body.iter().any(|operation| match operation.kind {
        Kind::If { .. } => operation.blocks().any(|branch| has_jump(branch, is_wanted)),
        _ => is_wanted(operation),
    })
}
