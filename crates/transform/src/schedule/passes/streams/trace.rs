//! The order in which a statement touches the elements of an array, found by running its control flow.

use std::slice;

use alluvion_ir::analysis::jumps_out;
use alluvion_ir::{Function, Kind, Module, Operation, Value};
use cranelift_entity::SecondaryMap;
use num_traits::ToPrimitive;

use crate::loops::contains;
use crate::schedule::control::KnownIntegers;

/// Past this many operations the order counts as unknown, which only costs a local copy.
const MAX_STEPS: usize = 200_000_000;

/// Row-major positions, in order of access.
#[derive(Default)]
pub struct Trace {
    pub reads: Vec<u32>,
    pub writes: Vec<u32>,
}

/// The indices and conditions that do not depend on data.
pub type Known = SecondaryMap<Value, Option<i64>>;

impl KnownIntegers for Known {
    fn integer(&self, value: Value) -> Option<i64> {
        self[value]
    }
}

/// `None` if the order depends on data. `known` holds what earlier statements defined.
pub fn trace(
    module: &Module,
    function: &Function,
    statement: &[Operation],
    array: Value,
    known: &mut Known,
) -> Option<Trace> {
    let mut tracer = Tracer { module, trace: Trace::default(), steps: 0 };
    let relevant = relevant(statement, &[array]).filter(|block| least_steps(block) <= MAX_STEPS)?;
    u32::try_from(function.values.array(array).count()).ok()?;
    tracer.run(function, &relevant, &[array], known)?;
    Some(tracer.trace)
}

/// Learns the result of an operation on indices and conditions.
pub fn evaluate(operation: &Operation, function: &Function, known: &mut Known) {
    let scalar = || function.values.scalar(operation.result());
    let result = match &operation.kind {
        Kind::Constant(raw) if scalar().is_integer() => raw.to_i64(),
        Kind::Apply(expression) => known.affine(expression),
        Kind::Compare(predicate, left, right) => known[*left]
            .zip(known[*right])
            .map(|(left, right)| predicate.holds(Some(left.cmp(&right))).into()),
        Kind::Cast(operand) => known[*operand]
            .filter(|_| scalar().is_integer())
            .and_then(|integer| scalar().wrap(integer.into()).to_i64()),
        Kind::Binary(operator, left, right) => known[*left].zip(known[*right]).and_then(|(left, right)| {
            operator.evaluate(scalar(), (scalar(), &left.into()), (scalar(), &right.into()))?.to_i64()
        }),
        _ => return,
    };
    known[operation.result()] = result;
}

/// The operations that bear on the order. `None` if a jump does.
fn relevant(block: &[Operation], arrays: &[Value]) -> Option<Vec<Operation>> {
    if jumps_out(block) {
        return None;
    }
    let mut kept = Vec::new();
    for operation in block {
        let touches = |inner: &Operation| inner.operands().iter().any(|used| arrays.contains(used));
        if contains(slice::from_ref(operation), touches) && !matches!(operation.kind, Kind::Directive { .. })
        {
            let mut copy = operation.clone();
            for inner in copy.blocks_mut() {
                *inner = relevant(inner, arrays)?;
            }
            kept.push(copy);
        } else if operation.is_pure() {
            kept.push(operation.clone());
        }
    }
    Some(kept)
}

/// What a run of the block is sure to cost, so that a hopeless one need not start.
fn least_steps(block: &[Operation]) -> usize {
    let loops = block.iter().filter_map(Operation::as_loop);
    let steps = loops
        .map(|counted| least_steps(&counted.body).saturating_mul(counted.trip_count().unwrap_or(0) as usize));
    steps.fold(1 + block.len(), usize::saturating_add)
}

struct Tracer<'module> {
    module: &'module Module,
    trace: Trace,
    steps: usize,
}

impl Tracer<'_> {
    fn run(
        &mut self,
        function: &Function,
        block: &[Operation],
        arrays: &[Value],
        known: &mut Known,
    ) -> Option<()> {
        self.steps += 1 + block.len();
        if self.steps > MAX_STEPS {
            return None;
        }
        for operation in block {
            match &operation.kind {
                Kind::Load { array, indices } | Kind::Store { array, indices, .. } => {
                    let position = known.position(function.values.array(*array), indices)? as u32;
                    match operation.kind {
                        Kind::Load { .. } => self.trace.reads.push(position),
                        _ => self.trace.writes.push(position),
                    }
                }
                Kind::For(counted) => {
                    for iteration in known.iterations(counted)? {
                        known[counted.counter] = Some(iteration);
                        self.run(function, &counted.body, arrays, known)?;
                    }
                }
                Kind::If { condition, then, otherwise } => {
                    self.run(function, if known[*condition]? != 0 { then } else { otherwise }, arrays, known)?
                }
                Kind::Call { callee, arguments } => {
                    let callee = &self.module.functions[callee];
                    let (mut inner, mut passed) = (Known::new(), Vec::new());
                    for (argument, parameter) in arguments.iter().zip(&callee.parameters) {
                        inner[*parameter] = known[*argument];
                        if arrays.contains(argument) {
                            passed.push(*parameter);
                        }
                    }
                    let (last, body) = callee.body.split_last()?;
                    if passed.iter().any(|array| {
                        last.operands().contains(array) || callee.values.array(*array).is_dynamic()
                    }) {
                        return None;
                    }
                    // Preparing the callee costs far more than a step.
                    self.steps += 100 * body.len();
                    self.run(callee, &relevant(body, &passed)?, &passed, &mut inner)?;
                }
                Kind::Length(array) if arrays.contains(array) => return None,
                _ if operation.is_pure() => evaluate(operation, function, known),
                _ => return None,
            }
        }
        Some(())
    }
}
