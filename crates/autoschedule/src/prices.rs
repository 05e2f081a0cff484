//! What some arithmetic takes as hardware. It is built alone, in a loop between arrays, so that the hardware compiler
//! stays the one place that knows how each type and function is made.

use std::rc::Rc;

use alluvion_ir::analysis::free_values;
use alluvion_ir::{
    ArrayType, Builder, Function, Key, Kind, Module, Operation, Scalar, Substitution, Value, Values,
    clone_block,
};
use alluvion_rtl::{Design, Options};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::amounts::Amounts;

const TRIPS: usize = 16;

#[derive(Default)]
pub struct Price {
    /// The copies of each kind of unit, by its position in [`Prices::units`].
    pub units: Vec<(usize, f64)>,
    /// What it takes beside those.
    pub logic: Amounts,
    pub stages: f64,
}

pub struct Prices {
    pub options: Options,
    /// What one of each kind of unit takes.
    pub units: IndexMap<String, Amounts>,
    /// By the text of the probe.
    known: FxHashMap<String, Rc<Price>>,
    /// Of a loop that only copies.
    bare: Rc<Price>,
}

impl Prices {
    pub fn new(options: Options) -> Self {
        let (units, known, bare) = Default::default();
        let mut prices = Self { options: Options { axi: None, ..options }, units, known, bare };
        let mut values = Values::default();
        let bit = values.add(Scalar::BOOL);
        prices.bare = prices.of(&[], &[bit], &values);
        prices
    }

    /// The stages from a load to the store of what it gave.
    pub fn bare_stages(&self) -> f64 {
        self.bare.stages
    }

    /// `operations` must be pure. Only the bits of `outputs` matter.
    pub fn of(&mut self, operations: &[Operation], outputs: &[Value], values: &Values) -> Rc<Price> {
        let probe = probe(operations, outputs, values);
        let text = probe.to_string();
        if let Some(known) = self.known.get(&text) {
            return known.clone();
        }
        // What cannot be built here cannot be built in the design either, which then says why.
        let price = Rc::new(
            Design::new(&probe, &self.options).map_or_else(|_| Price::default(), |design| self.read(&design)),
        );
        self.known.insert(text, price.clone());
        price
    }

    fn read(&mut self, design: &Design) -> Price {
        let (mut units, mut apart) = (Vec::new(), self.bare.logic);
        for (name, copies, each) in design.unit_prices() {
            apart += Amounts::from(each) * copies as f64;
            let entry = self.units.entry(name);
            units.push((entry.index(), copies as f64));
            entry.or_insert(each.into());
        }
        let steps = design.steps(&design.program.top().name).filter(|step| step.pipeline.is_some());
        let depth = steps.map(|step| step.depth).max().unwrap_or(0) as f64;
        let logic = Amounts::from(design.resources().total()).beyond(apart);
        Price { units, logic, stages: (depth - self.bare.stages).max(0.0) }
    }
}

/// A pipelined loop that loads each input from an array, and stores each output to one.
fn probe(operations: &[Operation], outputs: &[Value], values: &Values) -> Module {
    let (mut builder, mut parameters) = (Builder::default(), Vec::new());
    let mut add_array = |builder: &mut Builder, value: Value| {
        let scalar = values.scalar(value);
        let element = if scalar == Scalar::Index { Scalar::INT32 } else { scalar };
        let name = format!("a{}", parameters.len());
        parameters.push(builder.values.add_named(ArrayType::new(element, [TRIPS]), &name));
        parameters[parameters.len() - 1]
    };
    let mut needed = operations.to_vec();
    needed.push(Operation::new(Kind::Return(outputs.to_vec()), &[], &Default::default()));
    let each = builder.for_range(Some("n"), 0.into(), (TRIPS as i64).into(), |builder, counter| {
        let mut renamed = Substitution::default();
        for input in free_values(&needed) {
            let array = add_array(builder, input);
            let element = builder.load(array, vec![counter.into()]);
            renamed.insert(input, builder.cast(element, values.scalar(input)));
        }
        for operation in clone_block(operations, Some(values), &mut builder.values, &mut renamed) {
            builder.values[operation.result()].name = None;
            builder.push(Operation::new(operation.kind, &operation.results, &Default::default()));
        }
        for output in outputs {
            let array = add_array(builder, *output);
            let element = builder.cast(renamed[output], builder.scalar(array));
            builder.store(element, array, vec![counter.into()]);
        }
    });
    each.attributes.set(Key::PIPELINE, 1);
    builder.effect(Kind::Return(Vec::new()));
    let (mut module, name) = (Module::default(), "probe".to_owned());
    module.add_callee(Function {
        name,
        parameters,
        body: builder.block,
        values: builder.values,
        ..Function::default()
    });
    module
}
