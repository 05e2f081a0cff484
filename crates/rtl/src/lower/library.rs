//! Builds each unit once. Floats come from the one lowering that every back end uses.

use std::sync::Arc;

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Binary, Builder, Function, Kind, Module, ValueData};
use alluvion_transform::lower::lower_floats_to_integers;
use alluvion_transform::scalar::{self, Widths};
use rustc_hash::FxHashMap;

use super::arithmetic::Arithmetic;
use crate::circuit::{EVERYTHING, Graph, Operator, Unit, UnitId, UnitOperation, UnitSignature, Units};
use crate::part::Part;

#[derive(Clone)]
pub struct Library {
    pub part: Arc<Part>,
    pub units: Units,
    known: FxHashMap<UnitSignature, UnitId>,
    lowered: FxHashMap<UnitSignature, Arc<Function>>,
}

impl Library {
    pub fn new(part: Arc<Part>) -> Self {
        Self { part, units: Units::new(), known: FxHashMap::default(), lowered: FxHashMap::default() }
    }

    /// A float operation as a function of integers.
    pub(super) fn on_integers(&mut self, signature: UnitSignature) -> Arc<Function> {
        let lower = |signature: &UnitSignature| {
            let mut builder = Builder::default();
            let parameters: Vec<_> =
                signature.operands.iter().map(|scalar| builder.values.add(*scalar)).collect();
            let value = builder.value(signature.operation.applied_to(&parameters), signature.result);
            builder.effect(Kind::Return(vec![value]));
            let results = vec![ValueData::clone(&builder.values[value])];
            let (body, values, mut module) = (builder.block, builder.values, Module::default());
            module.add_callee(Function { parameters, results, body, values, ..Function::default() });
            lower_floats_to_integers(&mut module, &|_| false);
            scalar::narrow_widths(module.top_mut(), Widths::Any);
            Arc::new(module.top().clone())
        };
        self.lowered.entry(signature).or_insert_with_key(lower).clone()
    }

    pub(super) fn unit(&mut self, signature: UnitSignature) -> UnitId {
        if let Some(known) = self.known.get(&signature) {
            return *known;
        }
        let mut graph = Graph::default();
        let mut inputs = Vec::new();
        for (position, scalar) in signature.operands.iter().enumerate() {
            inputs.push(graph.push(Operator::Input(position), Vec::new(), Interval::of(*scalar)));
        }
        let mut arithmetic = Arithmetic { graph: &mut graph, part: self.part.clone(), library: None };
        let exact = match signature.operation {
            UnitOperation::MultiplyInLogic => {
                arithmetic.product_in_logic([inputs[0], inputs[1]], signature.result.width())
            }
            UnitOperation::Binary(Binary::Multiply) if !signature.result.is_float() => {
                arithmetic.product_in_blocks([inputs[0], inputs[1]], signature.result.width())
            }
            UnitOperation::Binary(binary) if !signature.result.is_float() => {
                arithmetic.binary(binary, inputs[0], inputs[1], signature.result.width())
            }
            _ => arithmetic.inline(&self.on_integers(signature.clone()), &inputs),
        };
        let result = graph.wrap(exact, signature.result.raw());
        graph.trim(&[result], &|_, _| EVERYTHING);
        let unit = self.units.push(Unit { signature: signature.clone(), graph, result });
        self.known.insert(signature, unit);
        unit
    }
}
