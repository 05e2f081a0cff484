//! Units: the pipelined operators that are worth sharing, which are float arithmetic, multipliers and dividers.

use std::fmt;

use alluvion_ir::{Binary, Kind, Predicate, Scalar, Unary, Value};
use cranelift_entity::{PrimaryMap, entity_impl};

use super::{Graph, NodeId};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UnitId(u32);
entity_impl!(UnitId, "unit");

/// All the circuits of a design draw on one list.
pub type Units = PrimaryMap<UnitId, Unit>;

/// Pure logic, from its graph's inputs to `result`.
#[derive(Clone)]
pub struct Unit {
    pub signature: UnitSignature,
    pub graph: Graph,
    pub result: NodeId,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct UnitSignature {
    pub operation: UnitOperation,
    pub operands: Vec<Scalar>,
    pub result: Scalar,
}

impl UnitSignature {
    /// Whether a user may set its stages: integer multipliers and dividers follow the clock alone.
    pub fn is_adjustable(&self) -> bool {
        self.result.is_float()
            || !matches!(self.operation, UnitOperation::Binary(_) | UnitOperation::MultiplyInLogic)
    }
}

/// Such as `add_float32`, or `multiply_int8_int16_to_int24`.
impl fmt::Display for UnitSignature {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}_", self.operation.name())?;
        if self.operands.iter().any(|operand| *operand != self.result) {
            for operand in &self.operands {
                write!(formatter, "{operand}_")?;
            }
            write!(formatter, "to_")?;
        }
        write!(formatter, "{}", self.result)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnitOperation {
    Unary(Unary),
    Binary(Binary),
    Compare(Predicate),
    FusedMultiplyAdd,
    Convert,
    /// A product of integers that takes no multiplier block.
    MultiplyInLogic,
}

impl UnitOperation {
    /// The float operators whose stages a user may set.
    pub const ADJUSTABLE: [&str; 7] = ["add", "multiply", "divide", "fma", "sqrt", "round", "convert"];

    pub fn of(kind: &Kind) -> Self {
        match *kind {
            Kind::Unary(unary, _) => Self::Unary(unary),
            Kind::Binary(binary, ..) => Self::Binary(binary),
            Kind::Compare(predicate, ..) => Self::Compare(predicate),
            Kind::FusedMultiplyAdd(..) => Self::FusedMultiplyAdd,
            _ => Self::Convert,
        }
    }

    pub fn applied_to(self, operands: &[Value]) -> Kind {
        match self {
            Self::Unary(unary) => Kind::Unary(unary, operands[0]),
            Self::Binary(binary) => Kind::Binary(binary, operands[0], operands[1]),
            Self::Compare(predicate) => Kind::Compare(predicate, operands[0], operands[1]),
            Self::FusedMultiplyAdd => Kind::FusedMultiplyAdd(operands[0], operands[1], operands[2]),
            Self::MultiplyInLogic => Kind::Binary(Binary::Multiply, operands[0], operands[1]),
            Self::Convert => Kind::Cast(operands[0]),
        }
    }

    /// Whether, on floats, it is smaller than the multiplexers that sharing it would take.
    pub fn is_light(self) -> bool {
        matches!(
            self,
            Self::Compare(_)
                | Self::Unary(Unary::Negate | Unary::Absolute)
                | Self::Binary(Binary::Minimum | Binary::Maximum)
        )
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Binary(Binary::Add) => "add",
            Self::Binary(Binary::Multiply) => "multiply",
            Self::Binary(Binary::Remainder | Binary::Modulo) => "remainder",
            Self::Binary(_) => "divide",
            Self::Unary(Unary::SquareRoot) => "sqrt",
            Self::Unary(_) => "round",
            Self::Compare(_) => "compare",
            Self::FusedMultiplyAdd => "fma",
            Self::MultiplyInLogic => "multiply_in_logic",
            Self::Convert => "convert",
        }
    }
}
