//! Pipelined operators that are worth sharing: float arithmetic, multipliers and dividers. Each is
//! built once, and the floats come from the one lowering that every back end uses.

use std::sync::Arc;

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Binary, Builder, Function, Kind, Module, Predicate, Scalar, Unary, Value, ValueData};
use alluvion_transform::lower::lower_floats_to_integers;
use alluvion_transform::scalar::{self, Widths};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::arithmetic::Arithmetic;
use crate::Options;
use crate::circuit::{EVERYTHING, Graph, Id, Operator};
use crate::schedule::{self, Delay, Schedule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    Unary(Unary),
    Binary(Binary),
    Compare(Predicate),
    FusedMultiplyAdd,
    Convert,
}

impl Task {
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

    fn applied_to(self, operands: &[Value]) -> Kind {
        match self {
            Self::Unary(unary) => Kind::Unary(unary, operands[0]),
            Self::Binary(binary) => Kind::Binary(binary, operands[0], operands[1]),
            Self::Compare(predicate) => Kind::Compare(predicate, operands[0], operands[1]),
            Self::FusedMultiplyAdd => Kind::FusedMultiplyAdd(operands[0], operands[1], operands[2]),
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
            Self::Convert => "convert",
        }
    }
}

/// What a unit does, to which types, and the type of its result.
pub type Purpose = (Task, Vec<Scalar>, Scalar);

/// It takes new operands in every cycle, and its result comes from a register.
#[derive(Clone)]
pub struct Unit {
    pub graph: Graph,
    pub result: Id,
    pub schedule: Schedule,
    pub latency: usize,
    /// The logic before its first registers.
    pub setup: Delay,
}

#[derive(Clone)]
pub struct Library {
    pub units: IndexMap<Purpose, Unit>,
    /// The logic that fits in one cycle.
    pub budget: Delay,
    latencies: Vec<(String, usize)>,
    lowered: FxHashMap<Purpose, Arc<Function>>,
}

impl Library {
    pub fn new(options: &Options) -> Self {
        Self {
            units: IndexMap::new(),
            budget: schedule::budget(options.megahertz),
            latencies: options.latencies.clone(),
            lowered: FxHashMap::default(),
        }
    }

    /// A float operation as a function of integers.
    pub fn on_integers(&mut self, task: Task, types: Vec<Scalar>, result: Scalar) -> Arc<Function> {
        let lower = |(task, types, result): &Purpose| {
            let mut builder = Builder::default();
            let parameters: Vec<_> = types.iter().map(|scalar| builder.values.add(*scalar)).collect();
            let value = builder.value(task.applied_to(&parameters), *result);
            builder.effect(Kind::Return(vec![value]));
            let results = vec![ValueData::clone(&builder.values[value])];
            let (body, values, mut module) = (builder.block, builder.values, Module::default());
            module.add_callee(Function { parameters, results, body, values, ..Function::default() });
            lower_floats_to_integers(&mut module, &|_| false);
            scalar::narrow_widths(module.top_mut(), Widths::Any);
            Arc::new(module.top().clone())
        };
        self.lowered.entry((task, types, result)).or_insert_with_key(lower).clone()
    }

    /// The position of a unit, which is built if it is new.
    pub fn unit(&mut self, task: Task, types: Vec<Scalar>, result: Scalar) -> usize {
        let purpose = (task, types.clone(), result);
        if let Some(known) = self.units.get_index_of(&purpose) {
            return known;
        }
        let mut graph = Graph::default();
        let input = |(position, scalar): (usize, &Scalar)| {
            graph.push(Operator::Input(position), Vec::new(), Interval::of(*scalar))
        };
        let inputs: Vec<_> = types.iter().enumerate().map(input).collect();
        let mut arithmetic = Arithmetic { graph: &mut graph, library: None };
        let (exact, stages) = match task {
            Task::Binary(binary) if !result.is_float() => {
                (arithmetic.binary(binary, inputs[0], inputs[1], result.width()), None)
            }
            _ => {
                let chosen = self.latencies.iter().find(|(name, _)| name == task.name());
                let stages = chosen.map(|(_, stages)| *stages);
                (arithmetic.inline(&self.on_integers(task, types, result), &inputs), stages)
            }
        };
        let result = graph.wrap(exact, result.raw());
        graph.trim(&[result], &|_, _| EVERYTHING);
        let (schedule, setup) = schedule::cut(&graph, self.budget, stages);
        let latency = stages.unwrap_or(schedule.depth);
        self.units.insert_full(purpose, Unit { graph, result, schedule, latency, setup }).0
    }
}
