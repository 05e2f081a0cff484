//! Makes a math function of a narrow float a table. Computing one takes a hundred stages of float32
//! operators. The interpreter fills the table, so the bits are the same.
//!
//! The argument's high bits choose a row and its low bits a column. Rows are kept less their least entry,
//! and those that are then alike are kept once: over most exponents a function is a constant or its argument.
//!
//! ```text
//! y = exp(x)     ->     y = least[high(x)] + rises[row[high(x)], low(x)]
//! ```

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use alluvion_ir::math::{Instance, MathFunction, Spelling};
use alluvion_ir::{ArrayType, Binary, Builder, Global, Kind, Module, Scalar, Value};
use indexmap::{IndexMap, IndexSet};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use crate::part::MathTables;

/// The function's value is `least[high] + rises[row[high]][low]`.
struct Table {
    low_bits: u32,
    least: Vec<u32>,
    row: Vec<u32>,
    rises: Vec<u32>,
}

fn width_of(entries: &[u32]) -> u32 {
    entries.iter().max().map_or(0, |most| u32::BITS - most.leading_zeros()).max(1)
}

impl Table {
    fn of(function: MathFunction, scalar: Scalar, limits: MathTables) -> Option<Arc<Self>> {
        type Tables = FxHashMap<(MathFunction, Scalar, MathTables), Option<Arc<Table>>>;
        static TABLES: LazyLock<Mutex<Tables>> = LazyLock::new(Mutex::default);
        if function.arity() > 1 || scalar.width() > limits.max_argument_bits {
            return None;
        }
        let make = || {
            let arguments = (0..1u32 << scalar.width()).map(Into::into);
            let results = alluvion_interpreter::evaluate(
                &Instance { function, operand: scalar, result: scalar }.definition(Spelling::Integers),
                arguments,
            );
            let results: Vec<_> = results.iter().map(ToPrimitive::to_u32).collect::<Option<_>>()?;
            let splits = if scalar.width() <= limits.max_direct_bits { 0..1 } else { 0..scalar.width() };
            let best = splits.map(|low_bits| Self::split(&results, low_bits)).min_by_key(Self::bits)?;
            (best.bits() <= limits.max_bits).then(|| Arc::new(best))
        };
        let mut tables = TABLES.lock().unwrap_or_else(PoisonError::into_inner);
        tables.entry((function, scalar, limits)).or_insert_with(make).clone()
    }

    fn split(results: &[u32], low_bits: u32) -> Self {
        let (mut distinct, mut least, mut row) = (IndexSet::<Vec<u32>>::new(), Vec::new(), Vec::new());
        for entries in results.chunks(1 << low_bits) {
            let floor = entries.iter().copied().min().unwrap_or(0);
            least.push(floor);
            row.push(distinct.insert_full(entries.iter().map(|entry| entry - floor).collect()).0 as u32);
        }
        Self { low_bits, least, row, rises: distinct.into_iter().flatten().collect() }
    }

    fn bits(&self) -> usize {
        [&self.least, &self.row, &self.rises].iter().map(|part| part.len() * width_of(part) as usize).sum()
    }

    /// `read` gives the entry of a part, which has a name, at a position.
    fn look_up(
        &self,
        builder: &mut Builder,
        argument: Value,
        mut read: impl FnMut(&mut Builder, &str, &[u32], Value) -> Value,
    ) -> Value {
        let scalar = builder.scalar(argument);
        let word = Scalar::unsigned(scalar.width());
        let mut read = |builder: &mut Builder, name, entries: &[u32], position| {
            let entry = read(builder, name, entries, position);
            builder.cast(entry, word)
        };
        let bits = builder.bitcast(argument, word);
        let high = builder.binary_with(Binary::ShiftRight, bits, self.low_bits);
        let mut result = read(builder, "table", &self.least, high);
        if self.low_bits > 0 {
            let row = read(builder, "rows", &self.row, high);
            let start = builder.binary_with(Binary::ShiftLeft, row, self.low_bits);
            let low = builder.binary_with(Binary::And, bits, (1 << self.low_bits) - 1);
            let position = builder.binary(Binary::Or, start, low);
            let rise = read(builder, "rises", &self.rises, position);
            result = builder.binary(Binary::Add, result, rise);
        }
        builder.bitcast(result, scalar)
    }
}

fn constant(entries: &[u32]) -> Global {
    let array = ArrayType::new(Scalar::unsigned(width_of(entries)), [entries.len()]);
    let mut slots = vec![0; array.bytes()];
    for (entry, slot) in entries.iter().zip(slots.chunks_mut(array.bytes() / entries.len())) {
        array.element.write(&(*entry).into(), slot);
    }
    Global { array, initial: Some(slots.into()), constant: true }
}

/// Each call names the table afresh, so unrolled copies do not compete for its ports.
pub fn tabulate_math(module: &mut Module, limits: MathTables) {
    let taken: IndexSet<_> = module.functions.keys().chain(module.globals.keys()).cloned().collect();
    let mut parts = IndexMap::<(MathFunction, Scalar, String), (String, Global)>::new();
    for function in module.functions.values_mut() {
        function.rewrite(|builder, operation| {
            let Kind::Math(math, arguments) = &operation.kind else { return builder.push(operation) };
            let scalar = builder.scalar(operation.result());
            let Some(table) = Table::of(*math, scalar, limits) else { return builder.push(operation) };
            let result = table.look_up(builder, arguments[0], |builder, part, entries, position| {
                let wanted = format!("{}_{part}_{}", alluvion_numeric::Named::name(*math), parts.len());
                let (symbol, global) = parts.entry((*math, scalar, part.to_owned())).or_insert_with(|| {
                    (alluvion_ir::unused_name(&wanted, |name| taken.contains(name)), constant(entries))
                });
                let array = builder.value(Kind::Global(symbol.clone()), global.array.clone());
                let index = builder.index(position);
                builder.load(array, vec![index])
            });
            builder.replace(operation.result(), result);
        });
    }
    module.globals.extend(parts.into_values());
}
