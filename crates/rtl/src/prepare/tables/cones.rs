//! Finds the costly values that are functions of only a few bits.

use alluvion_ir::analysis::{Interval, Ranges, may_divide_by_zero};
use alluvion_ir::{Block, Function, Kind, Operation, Scalar, Unary, Value, Values, walk};
use rustc_hash::{FxHashMap, FxHashSet};

/// A value that a table's position is made from.
#[derive(Clone)]
pub struct Input {
    pub value: Value,
    pub bits: u32,
    /// For an integer that takes few of its type's values, those that it takes.
    pub range: Option<Interval>,
}

/// All the arithmetic that leads from some inputs to one value, whose operation is the last.
pub struct Cone {
    pub inputs: Vec<Input>,
    pub operations: Block,
}

impl Cone {
    pub fn bits(&self) -> u32 {
        self.inputs.iter().map(|input| input.bits).sum()
    }
}

/// A cone is worth a table from this cost up: that of a math function, or of two wide float operators.
const COSTLY: u32 = 2;

fn cost(operation: &Operation, values: &Values, inputs: &[Input]) -> u32 {
    let scalar = values.scalar(operation.result());
    // Plain arithmetic on a counter is usually a loop that fills an array once.
    let is_data = inputs.iter().all(|input| input.range.is_none());
    match operation.kind {
        Kind::Math(..) | Kind::Unary(Unary::SquareRoot, _) => COSTLY,
        Kind::Binary(..) | Kind::FusedMultiplyAdd(..) if scalar.is_float() && scalar.width() >= 16 => {
            is_data.into()
        }
        _ => 0,
    }
}

struct Member<'function> {
    operation: &'function Operation,
    /// Its place among the function's operations.
    order: usize,
    inputs: Vec<Input>,
    cost: u32,
}

struct Search<'function> {
    values: &'function Values,
    ranges: Ranges,
    max_bits: u32,
    /// The values that depend on at most that many bits.
    members: FxHashMap<Value, Member<'function>>,
}

impl<'function> Search<'function> {
    fn input(&self, value: Value) -> Input {
        let scalar = self.values.scalar(value);
        if scalar.is_integer() && scalar.width() > self.max_bits {
            let range = self.ranges.of(value, self.values);
            return Input {
                value,
                bits: (&range.high - &range.low).bits().max(1) as u32,
                range: Some(range),
            };
        }
        Input { value, bits: scalar.width(), range: None }
    }

    fn member(&self, operation: &'function Operation, order: usize) -> Option<Member<'function>> {
        let is_arithmetic = operation.is_pure() && !matches!(operation.kind, Kind::Length(_));
        if !is_arithmetic
            || may_divide_by_zero(operation, self.values).is_some_and(|divisor| self.may_be_zero(divisor))
        {
            return None;
        }
        let (mut inputs, mut inherited, mut costly_inputs) = (Vec::<Input>::new(), 0, None);
        for operand in operation.operands() {
            let own = match self.members.get(&operand) {
                Some(member) => {
                    inherited = member.cost.max(inherited);
                    costly_inputs = costly_inputs.or((member.cost >= COSTLY).then_some(member.inputs.len()));
                    member.inputs.clone()
                }
                None => vec![self.input(operand)],
            };
            for input in own {
                if !inputs.iter().any(|known| known.value == input.value) {
                    inputs.push(input);
                }
            }
        }
        // Another input would multiply the size of a table that is needed anyway, to save one operator.
        let grows = costly_inputs.is_some_and(|count| count < inputs.len());
        let fits = inputs.iter().map(|input| input.bits).sum::<u32>() <= self.max_bits;
        let cost = inherited + cost(operation, self.values, &inputs);
        (fits && !grows && self.values.scalar(operation.result()).width() <= u128::BITS).then_some(Member {
            operation,
            order,
            inputs,
            cost,
        })
    }

    fn may_be_zero(&self, divisor: Value) -> bool {
        match self.members.get(&divisor).map(|member| &member.operation.kind) {
            Some(Kind::Constant(raw)) => raw.bits() == 0,
            _ => true,
        }
    }

    fn cone(&self, value: Value) -> Cone {
        let (mut pending, mut seen, mut members) = (vec![value], FxHashSet::default(), Vec::new());
        while let Some(next) = pending.pop() {
            if let Some(member) = self.members.get(&next).filter(|_| seen.insert(next)) {
                pending.extend(member.operation.operands());
                members.push(member);
            }
        }
        members.sort_by_key(|member| member.order);
        let operations = members.iter().map(|member| member.operation.clone()).collect();
        Cone { inputs: self.members[&value].inputs.clone(), operations }
    }
}

/// The cone of each costly value that depends on at most `max_bits` bits, and that something else reads.
pub fn find_cones(function: &Function, max_bits: u32) -> FxHashMap<Value, Cone> {
    let mut search = Search {
        values: &function.values,
        ranges: Ranges::new(function),
        max_bits,
        members: FxHashMap::default(),
    };
    let (mut read, mut order) = (FxHashSet::default(), 0);
    walk(&function.body, &mut |operation| {
        order += 1;
        match search.member(operation, order) {
            Some(member) => _ = search.members.insert(operation.result(), member),
            None => read.extend(operation.operands()),
        }
    });
    let is_costly = |value: &Value| search.members.get(value).is_some_and(|member| member.cost >= COSTLY);
    read.into_iter().filter(is_costly).map(|value| (value, search.cone(value))).collect()
}

/// A math function of one float of at most `max_bits` bits, by itself.
pub fn lone_function(operation: &Operation, values: &Values, max_bits: u32) -> Option<Cone> {
    let Kind::Math(_, operands) = &operation.kind else { return None };
    let (&[value], Scalar::Float(format)) = (&operands[..], values.scalar(operation.result())) else {
        return None;
    };
    let input = Input { value, bits: format.width(), range: None };
    (input.bits <= max_bits).then(|| Cone { inputs: vec![input], operations: vec![operation.clone()] })
}
