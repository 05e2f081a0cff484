//! Runs the sliced code. A loop goes in *periods* of some trips. One period shows by how much its variables move. The
//! next is then run for all those to come at once, and they count for as long as the variables move by that much
//! and every decision stays the same.

use std::mem;

use alluvion_dataflow::ScriptStep;
use alluvion_ir::{Binary, Scalar};

use super::Rehearsal;
use super::code::{Code, Count, Flow, Formula, Instruction, Loop, Sum, Term};
use super::items::Items;
use super::linear::{Level, Levels, Linear, MAX_LEVELS};
use super::repeats::repeat;
use crate::model::TimingModel;
use crate::script::{Event, events};

/// The instructions after which compiling the program would have been as quick.
const MAX_EFFORT: usize = 1 << 22;
/// A longer period is searched for shorter ones within it.
const SHORT_PERIOD: i128 = 64;
/// The wrong guesses in a row that a seam between two stretches of a loop may cause.
const PATIENCE: usize = 3;
/// A loop with more trips is taken never to end.
const MAX_TRIPS: i128 = 1 << 48;

struct Runner<'code> {
    model: &'code TimingModel,
    code: &'code Code,
    registers: Vec<Linear>,
    levels: Levels,
    effort: usize,
    /// Of the present instance.
    steps: Vec<ScriptStep>,
    /// By the client, the channel and the instance.
    requests: Vec<Vec<ScriptStep>>,
    items: Vec<Items>,
    events: Vec<Vec<Vec<Event>>>,
}

pub fn run(model: &TimingModel, code: &Code) -> Option<Rehearsal> {
    let mut runner = Runner {
        model,
        code,
        registers: code.registers.iter().copied().map(Linear::from).collect(),
        levels: Levels::default(),
        effort: 0,
        steps: Vec::new(),
        requests: vec![Vec::new(); model.clients.len()],
        items: code.channels.iter().map(|_| Items::default()).collect(),
        events: model.instances.iter().map(|_| Vec::new()).collect(),
    };
    runner.launch(&[0])?;
    let requests = runner.requests.into_iter().map(|steps| events(&mut steps.into_iter(), &|_| None));
    Some(Rehearsal { events: runner.events, requests: requests.collect() })
}

impl Runner<'_> {
    fn launch(&mut self, instances: &[usize]) -> Option<()> {
        // Each run of an instance has events of its own.
        self.levels.0.iter_mut().for_each(|level| level.periods = 1);
        let outer = (mem::take(&mut self.levels), mem::take(&mut self.steps));
        for &instance in instances {
            self.block(&self.code.bodies[instance])?;
            let code = self.model.code(instance);
            self.events[instance].push(events(&mut self.steps.drain(..), &|site| code.step_of_launch(site)));
        }
        let parent = instances.first().and_then(|instance| self.model.instances[*instance].parent);
        for channel in parent.into_iter().flat_map(|parent| self.model.instances[parent].channels.clone()) {
            self.items[channel] = Items::default();
            self.registers[self.code.channels[channel].position] = Linear::default();
        }
        (self.levels, self.steps) = outer;
        Some(())
    }

    fn block(&mut self, block: &[Instruction]) -> Option<Flow> {
        self.effort = Some(self.effort + 1 + block.len()).filter(|effort| *effort < MAX_EFFORT)?;
        for instruction in block {
            match self.instruction(instruction)? {
                Flow::Next => {}
                flow => return Some(flow),
            }
        }
        Some(Flow::Next)
    }

    fn instruction(&mut self, instruction: &Instruction) -> Option<Flow> {
        match instruction {
            Instruction::Set(register, formula) => self.registers[*register] = self.evaluate(formula)?,
            Instruction::Label(label) => self.steps.push(ScriptStep::Labelled(*label)),
            Instruction::Get(channel) => {
                let own = &self.code.channels[*channel];
                let fields = self.items[*channel].get(self.registers[own.position], &mut self.levels)?;
                for (register, field) in own.fields.iter().zip(fields) {
                    self.registers[*register] = field;
                }
                self.registers[own.position].base += 1;
            }
            Instruction::Put(channel) => {
                let fields = self.code.channels[*channel].fields.iter();
                self.items[*channel].put(fields.map(|register| self.registers[*register]).collect());
            }
            Instruction::Request { client, bits } => {
                let bits = self.levels.constant(self.registers[*bits]) as u32;
                self.requests[*client].push(ScriptStep::Labelled(2 * bits + 1));
            }
            Instruction::If(condition, then, otherwise) => {
                let holds = self.levels.constant(self.registers[*condition]) != 0;
                return self.block(if holds { then } else { otherwise });
            }
            Instruction::Loop(own) => return self.whole_loop(own),
            Instruction::Jump(flow) => return Some(*flow),
            Instruction::Launch(instances) => self.launch(instances)?,
        }
        Some(Flow::Next)
    }

    fn evaluate(&mut self, formula: &Formula) -> Option<Linear> {
        let (registers, levels) = (&self.registers, &mut self.levels);
        Some(match *formula {
            Formula::Copy(source) => registers[source],
            Formula::Argument(source) => levels.constant(registers[source]).into(),
            Formula::Wrap(source, scalar) => levels.wrap(registers[source], scalar),
            Formula::Bits(source, field) => {
                let (shifted, _) = levels.divide(registers[source], 1 << field.low);
                levels.low_bits(shifted, field.width)
            }
            Formula::Sum(ref sum) => self.sum(sum),
            Formula::Binary(operator, left, right, scalar) => {
                levels.binary(operator, registers[left], registers[right], scalar)?
            }
            Formula::Compare(predicate, left, right) => {
                i128::from(levels.compare(predicate, registers[left], registers[right])).into()
            }
            Formula::Select(condition, chosen, otherwise) => {
                registers[if levels.constant(registers[condition]) != 0 { chosen } else { otherwise }]
            }
        })
    }

    fn sum(&mut self, sum: &Sum) -> Linear {
        let mut total = Linear::from(i128::from(sum.constant));
        for (term, coefficient) in &sum.terms {
            let value = match term {
                Term::Register(register) => self.registers[*register],
                Term::Quotient(inner, divisor) | Term::Remainder(inner, divisor) => {
                    let inner = self.sum(inner);
                    let (quotient, remainder) = self.levels.divide(inner, i128::from(*divisor));
                    if matches!(term, Term::Quotient(..)) { quotient } else { remainder }
                }
            };
            total = total + value * i128::from(*coefficient);
        }
        self.levels.wrap(total, Scalar::Index)
    }

    /// Sets the counter, and gives the trips.
    fn enter(&mut self, Count { counter, lower, upper, step }: &Count) -> Option<i128> {
        let [first, end] = [(lower, Binary::Maximum), (upper, Binary::Minimum)].map(|(bounds, operator)| {
            let start = self.sum(&bounds[0]);
            bounds[1..].iter().try_fold(start, |extreme, bound| {
                let bound = self.sum(bound);
                self.levels.binary(operator, extreme, bound, Scalar::Index)
            })
        });
        self.registers[*counter] = first?;
        let distance = self.levels.binary(Binary::Maximum, end? - first?, 0.into(), Scalar::signed(66))?;
        Some((self.levels.constant(distance) as u128).div_ceil(*step as u128) as i128)
    }

    fn whole_loop(&mut self, own: &Loop) -> Option<Flow> {
        let trips = own.count.as_ref().map_or(Some(i128::MAX), |count| self.enter(count))?;
        match self.trips(own, trips.min(MAX_TRIPS))? {
            Flow::Next if trips > MAX_TRIPS => None,
            Flow::Return => Some(Flow::Return),
            _ => Some(Flow::Next),
        }
    }

    /// Makes so many trips, unless one leaves the loop.
    fn trips(&mut self, own: &Loop, trips: i128) -> Option<Flow> {
        let (mut period, mut done, mut misjudged, mut moves) = (1, 0, 0, None::<Vec<i128>>);
        while trips - done >= 2 * period {
            let before = Vec::from_iter(own.carried.iter().map(|register| self.registers[*register]));
            let (flow, periods, factor) = match moves.as_ref().filter(|_| self.levels.0.len() < MAX_LEVELS) {
                Some(moves) => {
                    let (flow, level) = self.jump(own, period, (trips - done) / period, &before, moves)?;
                    misjudged = if level.was_misjudged { misjudged + 1 } else { 0 };
                    // A wrong guess says little about the period, unless none is ever right.
                    let is_telling = misjudged == 0 || misjudged > PATIENCE;
                    (flow, level.periods, level.wanted_factor.filter(|_| is_telling))
                }
                None => (self.period(own, period)?, 1, None),
            };
            if flow != Flow::Next {
                return Some(flow);
            }
            done += periods * period;
            // A longer period is tried once the short one has cost as much as that will.
            let longer = factor.map(|factor| factor.saturating_mul(period));
            if let Some(longer) = longer.filter(|longer| *longer <= done.min((trips - done) / 2)) {
                (period, misjudged, moves) = (longer, 0, None);
            } else if periods == 1 {
                let pairs = own.carried.iter().zip(before);
                moves =
                    Some(pairs.map(|(register, then)| self.registers[*register].base - then.base).collect());
            }
        }
        self.period(own, trips - done)
    }

    fn period(&mut self, own: &Loop, trips: i128) -> Option<Flow> {
        if trips > SHORT_PERIOD {
            return self.trips(own, trips);
        }
        for _ in 0..trips {
            if let flow @ (Flow::Break | Flow::Return) = self.block(&own.body)? {
                return Some(flow);
            }
            if let Some(count) = &own.count {
                self.registers[count.counter].base += i128::from(count.step);
            }
        }
        Some(Flow::Next)
    }

    /// Makes one period, and of the `room` after it those that are like it. The guess is that each `moves` what the
    /// loop carries by so much.
    fn jump(
        &mut self,
        own: &Loop,
        period: i128,
        room: i128,
        before: &[Linear],
        moves: &[i128],
    ) -> Option<(Flow, Level)> {
        let number = self.levels.open(room);
        for (register, slope) in own.carried.iter().zip(moves) {
            self.registers[*register].slopes[number] = *slope;
        }
        let first_step = self.steps.len();
        let first_requests = Vec::from_iter(own.clients.iter().map(|client| self.requests[*client].len()));
        let earlier = Vec::from_iter(own.channels.iter().map(|channel| mem::take(&mut self.items[*channel])));

        let flow = self.period(own, period)?;
        let mut level = self.levels.0.pop().expect("it was opened");
        let moved_so = |((register, then), by): ((&usize, &Linear), &i128)| {
            let mut expected = *then + Linear::from(*by);
            expected.slopes[number] = *by;
            self.registers[*register] == expected
        };
        if flow != Flow::Next || !own.carried.iter().zip(before).zip(moves).all(moved_so) {
            (level.periods, level.was_misjudged) = (1, true);
        }

        for register in &own.carried {
            self.registers[*register] = self.registers[*register].at(number, level.periods - 1);
        }
        repeat(&mut self.steps, first_step, level.periods as u64);
        for (client, first) in own.clients.iter().zip(first_requests) {
            repeat(&mut self.requests[*client], first, level.periods as u64);
        }
        for (channel, earlier) in own.channels.iter().zip(earlier) {
            let body = mem::replace(&mut self.items[*channel], earlier);
            self.items[*channel].put_periods(body, number, level.periods);
        }
        Some((flow, level))
    }
}
