//! The IR's pure operations as nodes. Floats and quotients go to the library's units, or are written out
//! where a unit itself is being built.

mod division;
mod product;
mod sum;
mod tiles;

use std::sync::Arc;

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Affine, Atom, Binary, Function, Kind, Operation, Predicate, Scalar, Unary, Value, Values};
use num_traits::ToPrimitive;
pub use product::ProductForm;
use rustc_hash::FxHashMap;
pub use sum::Addend;
pub use tiles::{count_blocks, cut_into_tiles};

use crate::circuit::{Graph, NodeId, Operator, UnitId, UnitOperation, UnitSignature};
use crate::lower::Library;
use crate::part::Part;

pub struct Arithmetic<'build> {
    pub graph: &'build mut Graph,
    pub part: Arc<Part>,
    /// `None` while a unit itself is being built.
    pub library: Option<&'build mut Library>,
}

impl<'build> Arithmetic<'build> {
    pub fn in_step(graph: &'build mut Graph, library: &'build mut Library) -> Self {
        Self { graph, part: library.part.clone(), library: Some(library) }
    }

    /// `operands` are the nodes of [`Operation::operands`].
    pub fn compute(&mut self, operation: &Operation, values: &Values, operands: &[NodeId]) -> NodeId {
        let result = values.scalar(operation.result());
        let types: Vec<_> = operation.operands().iter().map(|operand| values.scalar(*operand)).collect();
        let on_floats = result.is_float() || types.iter().any(|scalar| scalar.is_float());
        let exact = match (&operation.kind, operands) {
            (Kind::Constant(raw), _) => self.graph.constant(raw.clone()),
            (Kind::Select(..), &[condition, x, y]) => self.graph.select(condition, x, y),
            (Kind::Bitcast(_), &[operand]) => operand,
            (kind, _) if on_floats => self.float(UnitOperation::of(kind), types, result, operands),
            (Kind::Cast(_), &[operand]) => operand,
            (Kind::Unary(Unary::ReverseBits, _), &[operand]) => {
                let bit = |place| self.graph.field(operand, place, Scalar::BOOL);
                let bits: Vec<_> = (0..result.width()).rev().map(bit).collect();
                self.graph.join(&bits, 1)
            }
            (Kind::Binary(binary, ..), &[left, right]) => self.binary(*binary, left, right, result.width()),
            (Kind::Compare(predicate, ..), &[left, right]) => self.compare(*predicate, left, right),
            (kind, _) => unreachable!("{kind:?} is not arithmetic"),
        };
        self.graph.wrap(exact, result.raw())
    }

    /// What a function of integer arithmetic returns.
    pub fn inline(&mut self, function: &Function, arguments: &[NodeId]) -> NodeId {
        let mut nodes: FxHashMap<_, _> =
            function.parameters.iter().copied().zip(arguments.to_vec()).collect();
        for operation in &function.body {
            let operands: Vec<_> = operation.operands().iter().map(|operand| nodes[operand]).collect();
            if let Kind::Return(_) = operation.kind {
                return operands[0];
            }
            nodes.insert(operation.result(), self.compute(operation, &function.values, &operands));
        }
        unreachable!("a body ends by returning")
    }

    fn float(
        &mut self,
        operation: UnitOperation,
        types: Vec<Scalar>,
        result: Scalar,
        operands: &[NodeId],
    ) -> NodeId {
        // One adder then serves both.
        if let (UnitOperation::Binary(Binary::Subtract), &[left, right]) = (operation, operands) {
            let negated = self.float(UnitOperation::Unary(Unary::Negate), vec![result], result, &[right]);
            return self.float(UnitOperation::Binary(Binary::Add), types, result, &[left, negated]);
        }
        if operation.is_light() {
            let library = self.library.as_mut().expect("a unit's floats are lowered");
            let function = library.on_integers(UnitSignature { operation, operands: types, result });
            return self.inline(&function, operands);
        }
        self.unit(operation, types, result, operands)
    }

    pub fn unit(
        &mut self,
        operation: UnitOperation,
        types: Vec<Scalar>,
        result: Scalar,
        operands: &[NodeId],
    ) -> NodeId {
        let unit = self.unit_for(operation, types, result);
        self.graph.pure(Operator::Unit(unit), operands, Interval::of(result))
    }

    pub fn unit_for(&mut self, operation: UnitOperation, operands: Vec<Scalar>, result: Scalar) -> UnitId {
        self.library.as_mut().expect("units do not nest").unit(UnitSignature { operation, operands, result })
    }

    /// The result, of which only the low `width` bits are sure to be right.
    pub fn binary(&mut self, binary: Binary, left: NodeId, right: NodeId, width: u32) -> NodeId {
        match binary {
            Binary::Add => self.graph.add(left, right),
            Binary::Subtract => self.graph.subtract(left, right),
            Binary::Multiply => self.multiply(left, right, width),
            Binary::And | Binary::Or | Binary::Xor => self.graph.bitwise(binary, left, right),
            Binary::Minimum | Binary::Maximum => self.graph.extreme(binary, left, right),
            Binary::ShiftLeft | Binary::ShiftRight => self.shift(binary, left, right, width),
            Binary::Divide | Binary::Remainder | Binary::FloorDivide | Binary::Modulo => {
                self.divide(binary, left, right)
            }
        }
    }

    fn shift(&mut self, binary: Binary, operand: NodeId, count: NodeId, width: u32) -> NodeId {
        let graph = &mut *self.graph;
        let count = graph.wrap(count, Scalar::unsigned(width));
        let by = |graph: &mut Graph, count: u32| match binary {
            Binary::ShiftLeft => graph.shift_up(operand, count.min(width)),
            _ => graph.shift_down(operand, count.min(width)),
        };
        if let Some(fixed) = graph.known(count) {
            let fixed = fixed.to_u32().unwrap_or(width);
            return by(graph, fixed);
        }
        let (digit, place) = match graph[count].operator {
            Operator::ShiftUp(place) if place < 16 => (graph[count].operands[0], place),
            _ => (count, 0),
        };
        // Four ways to shift fit one table for each bit. Given `<<`, Yosys takes half as many again for a float's
        // normalizer. It does better with `>>` as it stands.
        if binary == Binary::ShiftLeft
            && graph[digit].scalar() == Scalar::unsigned(2)
            && self.part.table_inputs >= 6
        {
            let options = [0, 1, 2, 3].map(|digit| by(graph, digit << place));
            return graph.multiplex(digit, &options);
        }
        let range = graph[operand].range.combine(binary, &graph[count].range, width);
        let operator = if binary == Binary::ShiftLeft { Operator::ShiftLeft } else { Operator::ShiftRight };
        // For a chip of small tables, each two bits of the count shift apart, so that stages can lie between them.
        // The last step takes the highest bits, which may shift everything out.
        let (mut value, mut count, mut place) = (operand, count, place);
        let is_cut = self.part.chip.is_some() && self.part.table_inputs < 6;
        while is_cut && place + 2 < width.next_power_of_two().ilog2().min(graph[count].scalar().width()) {
            let (digit, rest) =
                (graph.field(count, place, Scalar::unsigned(2)), graph.shift_down(count, place + 2));
            let step = graph.shift_up(digit, place);
            let reach = graph[value].range.combine(binary, &graph[step].range, width);
            value = graph.pure(operator, &[value, step], reach);
            place += 2;
            count = graph.shift_up(rest, place);
        }
        graph.pure(operator, &[value, count], range)
    }

    fn compare(&mut self, predicate: Predicate, left: NodeId, right: NodeId) -> NodeId {
        let base = match predicate {
            Predicate::Equal | Predicate::NotEqual => self.graph.equal(left, right),
            Predicate::Less | Predicate::GreaterEqual => self.graph.less(left, right),
            Predicate::Greater | Predicate::LessEqual => self.graph.less(right, left),
        };
        let is_base = matches!(predicate, Predicate::Equal | Predicate::Less | Predicate::Greater);
        if is_base { base } else { self.graph.not(base) }
    }

    pub fn affine(&mut self, expression: &Affine, nodes: &FxHashMap<Value, NodeId>) -> NodeId {
        let mut terms = Vec::new();
        for (atom, coefficient) in expression.terms() {
            let atom = match atom {
                Atom::Value(value) => nodes[value],
                Atom::FloorDivide(inner, divisor) | Atom::Modulo(inner, divisor) => {
                    let (inner, divisor) = (self.affine(inner, nodes), self.graph.constant(*divisor));
                    let binary =
                        if let Atom::Modulo(..) = atom { Binary::Modulo } else { Binary::FloorDivide };
                    self.divide(binary, inner, divisor)
                }
            };
            terms.push(self.scale(atom, &(*coefficient).into()));
        }
        let (sum, constant) = (self.graph.sum(&terms), self.graph.constant(expression.constant));
        self.graph.add(sum, constant)
    }
}
