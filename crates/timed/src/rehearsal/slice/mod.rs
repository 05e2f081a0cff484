//! Follows each mark and site back to what decides it, through variables, streams and arguments. It goes by fields of
//! bits, because an address and its data travel in one item.

mod assemble;

use std::cmp::Reverse;

use alluvion_ir::{Affine, Atom, BigInt, Binary, Kind, Operation, Scalar, Value, Values};
use alluvion_rtl::bus::{LENGTH_BITS, Link};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{ChannelRegisters, Code, Count, Field, Formula, Instruction, Register, Sum, Term};
use super::linear::WIDEST;
use super::outline::Outline;
use crate::model::{Action, TimingModel, site_of};
use crate::script::label;

const ZERO: Register = 0;

/// An instance, and one of its operations.
type Place = (usize, usize);

/// What a register is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Need {
    /// Of an instance. For a variable it is the contents.
    Whole(usize, Value),
    Bits(usize, Value, Field),
}

/// A field of the item that a get gives.
struct Reading {
    place: Place,
    field: Field,
    /// The same, from the bit at which its reader first cuts the item. An address is linear, where its upper bits alone
    /// are not.
    around: Field,
    register: Register,
}

struct Slicer<'model> {
    model: &'model TimingModel,
    /// By the function.
    outlines: &'model [Outline<'model>],
    known: FxHashMap<Need, Register>,
    unmet: Vec<(Need, Register)>,
    /// They wait until all else is met, so that those which overlap can share one field.
    readings: Vec<Reading>,
    kept: FxHashSet<Place>,
    /// By the instance and the operation, or `None` for its start.
    formulas: FxHashMap<(usize, Option<usize>), Vec<Instruction>>,
    /// By the get: what comes before those.
    extractions: FxHashMap<Place, Vec<Instruction>>,
    channels: Vec<ChannelRegisters>,
    /// By the channel, in the order of its registers.
    fields: Vec<Vec<Field>>,
    registers: Vec<i128>,
    /// For the register of each variable, the operation that declares it.
    variables: FxHashMap<Register, usize>,
}

/// `None` if data decides some control.
pub fn slice(model: &TimingModel) -> Option<Code> {
    let outlines = Vec::from_iter(model.program.functions.values().map(Outline::new));
    let channel = |number| ChannelRegisters { position: ZERO + 1 + number, fields: Vec::new() };
    let fields = vec![Vec::new(); model.channels.len()];
    let (known, unmet, readings, kept, formulas, extractions, variables) = Default::default();
    let (channels, registers) =
        ((0..model.channels.len()).map(channel).collect(), vec![0; 1 + model.channels.len()]);
    let mut slicer = Slicer {
        model,
        outlines: &outlines,
        known,
        unmet,
        readings,
        kept,
        formulas,
        extractions,
        channels,
        fields,
        registers,
        variables,
    };
    for instance in 0..model.instances.len() {
        for (number, node) in slicer.outline(instance).nodes.iter().enumerate() {
            if label(node.operation).is_some() || matches!(node.operation.kind, Kind::Return(_)) {
                slicer.keep((instance, number));
            }
        }
    }
    while !slicer.unmet.is_empty() || !slicer.readings.is_empty() {
        while let Some((need, register)) = slicer.unmet.pop() {
            slicer.meet(need, register)?;
        }
        let mut readings = std::mem::take(&mut slicer.readings);
        readings.sort_by_key(|reading| Reverse(reading.around.width));
        readings.into_iter().try_for_each(|reading| slicer.read(reading))?;
    }
    let bodies = (0..model.instances.len()).map(|instance| slicer.body(instance)).collect::<Option<_>>()?;
    Some(Code { bodies, channels: slicer.channels, registers: slicer.registers })
}

impl<'model> Slicer<'model> {
    fn outline(&self, instance: usize) -> &'model Outline<'model> {
        &self.outlines[self.model.instances[instance].function]
    }

    fn values(&self, instance: usize) -> &'model Values {
        &self.model.program.functions[self.model.instances[instance].function].values
    }

    fn operation(&self, (instance, node): Place) -> &'model Operation {
        self.outline(instance).nodes[node].operation
    }

    fn definition(&self, instance: usize, value: Value) -> Option<&'model Kind> {
        self.outline(instance).definitions.get(&value).map(|node| &self.operation((instance, *node)).kind)
    }

    /// Of a get or a put.
    fn channel(&self, place: Place) -> Option<usize> {
        let site =
            self.model.sites[self.model.instances[place.0].first_site + site_of(self.operation(place))?];
        matches!(site.action, Action::Get | Action::Put).then_some(site.target as usize)
    }

    /// A new one that holds a number at first.
    fn register(&mut self, number: i128) -> Register {
        self.registers.push(number);
        self.registers.len() - 1
    }

    fn need(&mut self, need: Need) -> Register {
        *self.known.entry(need).or_insert_with(|| {
            self.unmet.push((need, self.registers.len()));
            self.registers.push(0);
            self.registers.len() - 1
        })
    }

    fn whole(&mut self, instance: usize, value: Value) -> Register {
        self.need(Need::Whole(instance, value))
    }

    /// The count of a shift, if it is a constant.
    fn shift_count(&self, instance: usize, count: Value) -> Option<u32> {
        let Kind::Constant(raw) = self.definition(instance, count)? else { return None };
        u16::try_from(raw).ok().map(u32::from)
    }

    /// It looks through the casts and shifts that only move the field.
    fn bits(&mut self, instance: usize, mut value: Value, Field { mut low, mut width }: Field) -> Register {
        let mut cut = low;
        loop {
            let scalar = self.values(instance).scalar(value);
            if !scalar.is_signed() {
                width = width.min(scalar.width().saturating_sub(low));
            }
            if width == 0 {
                return ZERO;
            }
            let is_inside = scalar.is_integer() && low + width <= scalar.width();
            (value, low) = match self.definition(instance, value).filter(|_| is_inside) {
                Some(Kind::Cast(source) | Kind::Bitcast(source))
                    if self.values(instance).scalar(*source).is_integer() =>
                {
                    (*source, low)
                }
                Some(&Kind::Binary(operator, source, count)) => {
                    match (operator, self.shift_count(instance, count)) {
                        (Binary::ShiftRight, Some(count)) => {
                            cut = count;
                            (source, low + count)
                        }
                        (Binary::ShiftLeft, Some(count)) if count <= low => (source, low - count),
                        (Binary::ShiftLeft, Some(count)) if count >= low + width => return ZERO,
                        _ => break,
                    }
                }
                Some(Kind::Stream { .. }) => {
                    let (place, low_end) =
                        ((instance, self.outline(instance).definitions[&value]), cut.min(low));
                    let (field, around) =
                        (Field { low, width }, Field { low: low_end, width: low + width - low_end });
                    return *self.known.entry(Need::Bits(instance, value, field)).or_insert_with(|| {
                        self.readings.push(Reading { place, field, around, register: self.registers.len() });
                        self.registers.push(0);
                        self.registers.len() - 1
                    });
                }
                _ => break,
            };
        }
        self.need(Need::Bits(instance, value, Field { low, width }))
    }

    fn sum(&mut self, instance: usize, expression: &Affine) -> Sum {
        let terms = expression.terms().iter().map(|(atom, coefficient)| {
            let term = match atom {
                Atom::Value(value) => Term::Register(self.whole(instance, *value)),
                Atom::FloorDivide(inner, divisor) => Term::Quotient(self.sum(instance, inner), *divisor),
                Atom::Modulo(inner, divisor) => Term::Remainder(self.sum(instance, inner), *divisor),
            };
            (term, *coefficient)
        });
        Sum { constant: expression.constant, terms: terms.collect() }
    }

    /// For a put of a request: its client, and the register with all but its address.
    fn request(&mut self, place: Place) -> Option<Instruction> {
        let Kind::Stream { item: Some(item), .. } = self.operation(place).kind else { return None };
        let Link::Requests(client) = self.model.channels[self.channel(place)?].link? else { return None };
        let width = LENGTH_BITS + 2;
        let low = self.values(place.0).scalar(item).width() - width;
        Some(Instruction::Request { client, bits: self.bits(place.0, item, Field { low, width }) })
    }

    /// Also keeps all that decides whether the operation runs.
    fn keep(&mut self, place @ (instance, node): Place) {
        if !self.kept.insert(place) {
            return;
        }
        match &self.operation(place).kind {
            Kind::If { condition, .. } | Kind::While { condition, .. } => {
                _ = self.whole(instance, *condition)
            }
            Kind::For(counted) => _ = self.count(instance, counted),
            _ => _ = self.request(place),
        }
        let outline = self.outline(instance);
        for other in outline.jumps.get(&node).into_iter().flatten().chain(&outline.nodes[node].parent) {
            self.keep((instance, *other));
        }
    }

    fn count(&mut self, instance: usize, counted: &alluvion_ir::Loop) -> Count {
        let [lower, upper] = [&counted.lower, &counted.upper]
            .map(|bounds| bounds.iter().map(|bound| self.sum(instance, bound)).collect());
        Count { counter: self.whole(instance, counted.counter), lower, upper, step: counted.step }
    }

    fn attach(&mut self, instance: usize, node: Option<usize>, register: Register, formula: Formula) {
        if let Some(node) = node {
            self.keep((instance, node));
        }
        let formulas = self.formulas.entry((instance, node)).or_default();
        // Only a field is computed from another register of the same operation.
        let position = if matches!(formula, Formula::Bits(..)) { formulas.len() } else { 0 };
        formulas.insert(position, Instruction::Set(register, formula));
    }

    /// `None` if it is data.
    fn meet(&mut self, need: Need, register: Register) -> Option<()> {
        match need {
            Need::Whole(instance, value) => self.meet_whole(instance, value, register),
            Need::Bits(instance, value, field) => self.meet_bits(instance, value, field, register),
        }
    }

    /// Has each put of the channel supply the field, unless they supply one that holds it.
    fn read(&mut self, Reading { place, field, around, register }: Reading) -> Option<()> {
        let channel = self.channel(place).filter(|_| around.width <= WIDEST)?;
        let holds = |own: &Field| own.low <= field.low && field.low + field.width <= own.low + own.width;
        if !self.fields[channel].iter().any(holds) {
            let (writer, shared) = (self.model.channels[channel].writer?, self.register(0));
            self.fields[channel].push(around);
            self.channels[channel].fields.push(shared);
            for &node in &self.outline(writer).sites {
                if let Kind::Stream { item: Some(item), .. } = self.operation((writer, node)).kind
                    && self.channel((writer, node)) == Some(channel)
                {
                    let bits = self.bits(writer, item, around);
                    self.attach(writer, Some(node), shared, Formula::Copy(bits));
                }
            }
        }
        let position = self.fields[channel].iter().position(holds)?;
        let within = Field { low: field.low - self.fields[channel][position].low, ..field };
        let formula = Formula::Bits(self.channels[channel].fields[position], within);
        self.extractions.entry(place).or_default().push(Instruction::Set(register, formula));
        Some(())
    }

    fn meet_bits(&mut self, instance: usize, value: Value, field: Field, register: Register) -> Option<()> {
        let (scalar, Field { low, width }) = (self.values(instance).scalar(value), field);
        if !scalar.is_integer() || width > WIDEST {
            return None;
        }
        let (node, own) = (self.outline(instance).definitions.get(&value).copied(), Scalar::unsigned(width));
        let formula = match self.definition(instance, value).filter(|_| low + width <= scalar.width()) {
            Some(Kind::Constant(raw)) => return self.hold(register, &own.wrap(raw >> low)),
            Some(&Kind::Binary(operator @ (Binary::And | Binary::Or | Binary::Xor), left, right)) => {
                let [left, right] = [left, right].map(|operand| self.bits(instance, operand, field));
                Formula::Binary(operator, left, right, own)
            }
            Some(&Kind::Binary(Binary::ShiftLeft, source, count))
                if self.shift_count(instance, count).is_some() =>
            {
                let count = self.shift_count(instance, count)? - low;
                let source = self.bits(instance, source, Field { low: 0, width: width - count });
                Formula::Binary(Binary::Multiply, source, self.register(1 << count), own)
            }
            Some(&Kind::Select(condition, chosen, otherwise)) => {
                let [chosen, otherwise] =
                    [chosen, otherwise].map(|operand| self.bits(instance, operand, field));
                Formula::Select(self.whole(instance, condition), chosen, otherwise)
            }
            _ => Formula::Bits(self.whole(instance, value), Field { low: low.min(WIDEST), width }),
        };
        self.attach(instance, node, register, formula);
        Some(())
    }

    fn hold(&mut self, register: Register, raw: &BigInt) -> Option<()> {
        self.registers[register] = raw.try_into().ok()?;
        Some(())
    }

    fn meet_whole(&mut self, instance: usize, value: Value, register: Register) -> Option<()> {
        let (values, outline) = (self.values(instance), self.outline(instance));
        let scalar = Some(values.scalar(value)).filter(|own| own.is_integer() && own.width() <= WIDEST)?;
        let Some(&node) = outline.definitions.get(&value) else {
            return self.meet_parameter(instance, value, register).filter(|()| !values.is_array(value));
        };
        let all = Field { low: 0, width: scalar.width() };
        let formula = match &self.operation((instance, node)).kind {
            Kind::Allocate { .. } if values.array(value).shape.is_empty() => {
                for &change in outline.changes.get(&value).into_iter().flatten() {
                    let Kind::Store { value, .. } = self.operation((instance, change)).kind else {
                        return None;
                    };
                    let stored = self.whole(instance, value);
                    self.attach(instance, Some(change), register, Formula::Copy(stored));
                }
                self.variables.insert(register, node);
                Formula::Copy(ZERO)
            }
            _ if values.is_array(value) => return None,
            Kind::For(_) => return Some(()),
            Kind::Constant(raw) => return self.hold(register, raw),
            Kind::Load { array, .. } => Formula::Copy(self.whole(instance, *array)),
            Kind::Apply(expression) => Formula::Sum(self.sum(instance, expression)),
            Kind::Cast(source) | Kind::Bitcast(source)
                if values.scalar(*source).width() <= scalar.width() =>
            {
                Formula::Wrap(self.whole(instance, *source), scalar)
            }
            Kind::Cast(source) => Formula::Wrap(self.bits(instance, *source, all), scalar),
            Kind::Binary(Binary::ShiftRight, _, count)
                if !scalar.is_signed() && self.shift_count(instance, *count).is_some() =>
            {
                Formula::Copy(self.bits(instance, value, all))
            }
            &Kind::Binary(operator, left, right) => {
                Formula::Binary(operator, self.whole(instance, left), self.whole(instance, right), scalar)
            }
            &Kind::Compare(predicate, left, right) => {
                Formula::Compare(predicate, self.whole(instance, left), self.whole(instance, right))
            }
            &Kind::Select(condition, chosen, otherwise) => {
                let [condition, chosen, otherwise] =
                    [condition, chosen, otherwise].map(|each| self.whole(instance, each));
                Formula::Select(condition, chosen, otherwise)
            }
            Kind::Stream { .. } => Formula::Wrap(self.bits(instance, value, all), scalar),
            _ => return None,
        };
        self.attach(instance, Some(node), register, formula);
        Some(())
    }

    fn meet_parameter(&mut self, instance: usize, parameter: Value, register: Register) -> Option<()> {
        let own = &self.model.instances[instance];
        let (parent, parameters) = (own.parent?, &self.model.program.functions[own.function].parameters);
        let (mark, call) = self.outline(parent).children[instance - self.model.instances[parent].first_child];
        let Kind::Call { arguments, .. } = &self.operation((parent, call)).kind else {
            unreachable!("a call")
        };
        let argument = self.whole(parent, arguments[parameters.iter().position(|each| *each == parameter)?]);
        self.attach(parent, Some(mark), register, Formula::Argument(argument));
        Some(())
    }
}
