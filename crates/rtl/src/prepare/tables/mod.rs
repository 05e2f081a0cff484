//! Makes a table of a costly function of a few bits, whatever its types and however many steps it has. A math
//! function of a narrow float is one too, if that stays small. The interpreter fills the tables, so the bits
//! are the same.
//!
//! ```text
//! y = int8(tanh(x * 0.05) * 127)     ->     y = table[x]        # x is an int8
//! ```

mod cones;
mod contents;

use std::sync::Arc;

use alluvion_ir::analysis::{free_values, may_divide_by_zero};
use alluvion_ir::statics::Memo;
use alluvion_ir::{
    Affine, BigInt, Binary, Block, Builder, Function, Global, Kind, Module, Operation, Scalar, Span,
    Substitution, Value, Values, unused_name, walk_blocks_mut, walk_mut,
};
use alluvion_numeric::Named;
use alluvion_transform::loops::contains;
use alluvion_transform::scalar::remove_unused;
use indexmap::{IndexMap, IndexSet};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use crate::part::MathTables;
use cones::{Cone, find_cones, lone_function};
use contents::{Table, constant};

impl Cone {
    /// The inputs' bits side by side, the first lowest.
    fn position(&self, builder: &mut Builder) -> Value {
        let (address, mut place) = (Scalar::unsigned(self.bits().max(2)), 0);
        let mut position = builder.constant(address, 0);
        for input in &self.inputs {
            let mut value = builder.replacement(input.value);
            if let Some(range) = &input.range {
                let low = builder.cast(value, Scalar::unsigned(input.bits));
                value = builder.binary_with(Binary::Subtract, low, range.low.clone());
            }
            let bits = builder.bitcast(value, Scalar::unsigned(input.bits));
            let bits = builder.cast(bits, address);
            let field = builder.binary_with(Binary::ShiftLeft, bits, place);
            (position, place) = (builder.binary(Binary::Or, position, field), place + input.bits);
        }
        position
    }

    /// An input's raw value at a position.
    fn argument(&self, value: Value, position: u32, values: &Values) -> BigInt {
        let mut rest = position;
        for input in &self.inputs {
            let field = BigInt::from(rest % (1 << input.bits));
            match &input.range {
                _ if input.value != value => rest >>= input.bits,
                Some(range) => return (&range.low + field).min(range.high.clone()),
                None => return values.scalar(value).wrap(field),
            }
        }
        unreachable!("a cone reads only its inputs")
    }

    /// The same for cones that compute the same, and the module that computes it.
    fn outlined(&self, values: &Values) -> (String, Module) {
        let mut module = Module::default();
        let result = self.operations.last().expect("a cone computes something").result();
        module.outline("cone", values, self.operations.clone(), &[result], &Span::default());
        let (function, parameters) = (module.top(), free_values(&self.operations));
        let inputs = self.inputs.iter().map(|input| {
            let parameter = parameters.iter().position(|parameter| *parameter == input.value);
            format!("{parameter:?} {} {:?}", values.scalar(input.value), input.range)
        });
        let steps = function.body.iter().map(|step| {
            format!(
                "{:?} {:?}",
                step.kind,
                step.results.first().map(|result| function.values.scalar(*result))
            )
        });
        (inputs.chain(steps).collect::<Vec<_>>().join(";"), module)
    }

    /// The table, if it is small enough, with a text that identifies it.
    fn table(&self, values: &Values, limits: MathTables) -> Option<(String, Arc<Table>)> {
        static TABLES: Memo<(String, MathTables), Option<Arc<Table>>> = Memo::empty();
        let (key, module) = self.outlined(values);
        let make = || {
            let parameters = free_values(&self.operations);
            let arguments =
                |position| parameters.iter().map(|value| self.argument(*value, position, values)).collect();
            let results = alluvion_interpreter::evaluate(&module, (0..1 << self.bits()).map(arguments));
            let word = Scalar::unsigned(module.top().results[0].value_type.element().width());
            let results: Vec<_> =
                results.into_iter().map(|raw| word.wrap(raw).to_u128()).collect::<Option<_>>()?;
            if self.bits() <= limits.max_direct_bits {
                return Some(Arc::new(Table::whole(&results)));
            }
            Some(Arc::new(Table::smallest(&results))).filter(|table| table.bits() <= limits.max_bits)
        };
        let table = TABLES.get((key.clone(), limits), make)?;
        Some((key, table))
    }

    /// That of its last math function.
    fn name(&self) -> &'static str {
        let function = self.operations.iter().rev().find_map(|operation| match operation.kind {
            Kind::Math(function, _) => Some(function),
            _ => None,
        });
        function.map_or("function", Named::name)
    }
}

/// Makes loads of one element, with nothing but arithmetic and loads between them, one load. Otherwise
/// `x[i] * tanh(x[i])` would seem to have two inputs.
fn share_loads(body: &mut Block) {
    let mut renamed = Substitution::default();
    walk_blocks_mut(body, &mut |block| {
        let mut loaded = FxHashMap::<(Value, Vec<Affine>), Value>::default();
        block.retain(|operation| match &operation.kind {
            Kind::Load { array, indices } => {
                let first = *loaded.entry((*array, indices.clone())).or_insert(operation.result());
                renamed.extend((first != operation.result()).then_some((operation.result(), first)));
                first == operation.result()
            }
            _ => {
                if !operation.is_pure() {
                    loaded.clear();
                }
                true
            }
        });
    });
    walk_mut(body, &mut |operation| operation.substitute(&renamed));
}

struct Tabulator {
    limits: MathTables,
    /// The names that the module has used.
    taken: IndexSet<String>,
    /// The global of each part of each table.
    parts: IndexMap<(String, &'static str), (String, Global)>,
}

impl Tabulator {
    fn function(&mut self, function: &mut Function) {
        let mut shared = function.clone();
        share_loads(&mut shared.body);
        let mut cones = find_cones(&shared, self.limits.max_direct_bits);
        if !cones.is_empty() {
            *function = shared;
            self.replace(function, |_, operation| cones.remove(operation.results.first()?));
            // Only the functions that are left outside the cones may be tables of their own.
            let values = &function.values;
            remove_unused(&mut function.body, |operation| {
                operation.is_pure() && may_divide_by_zero(operation, values).is_none()
            });
        }
        let max_bits = self.limits.max_argument_bits;
        self.replace(function, |values, operation| lone_function(operation, values, max_bits));
    }

    /// Each read names its table afresh, so unrolled copies do not compete for its ports.
    fn replace(
        &mut self,
        function: &mut Function,
        mut cone_of: impl FnMut(&Values, &Operation) -> Option<Cone>,
    ) {
        function.rewrite(|builder, operation| {
            let Some(cone) = cone_of(&builder.values, &operation) else { return builder.push(operation) };
            let Some((key, table)) = cone.table(&builder.values, self.limits) else {
                return builder.push(operation);
            };
            let (position, scalar) = (cone.position(builder), builder.scalar(operation.result()));
            let result = table.look_up(builder, position, scalar, |builder, part, entries, position| {
                let wanted = format!("{}_{part}_{}", cone.name(), self.parts.len());
                let (symbol, global) = self.parts.entry((key.clone(), part)).or_insert_with(|| {
                    (unused_name(&wanted, |name| self.taken.contains(name)), constant(entries))
                });
                let array = builder.value(Kind::Global(symbol.clone()), global.array.clone());
                let index = builder.index(position);
                builder.load(array, vec![index])
            });
            builder.replace(operation.result(), result);
        });
    }
}

pub fn tabulate_math(module: &mut Module, limits: MathTables) {
    let taken = module.functions.keys().chain(module.globals.keys()).cloned().collect();
    let mut tabulator = Tabulator { limits, taken, parts: IndexMap::new() };
    for function in module.functions.values_mut() {
        let values = &function.values;
        let is_costly = |operation: &Operation| {
            matches!(operation.kind, Kind::Math(..))
                || operation.is_pure() && values.scalar(operation.result()).is_float()
        };
        if contains(&function.body, is_costly) {
            tabulator.function(function);
        }
    }
    module.globals.extend(tabulator.parts.into_values());
}
