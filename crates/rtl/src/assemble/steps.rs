//! The stages of each step, and the control between steps.
//!
//! A step has a bit of `valid` for each stage that holds an iteration, and a bit of `advance` for each
//! stage that its iteration leaves in this cycle.

use cranelift_entity::EntityRef;

use super::datapath::Datapath;
use super::hazards::LateExit;
use super::stalls::PendingCall;
use super::{FunctionAssembler, Request, SharedPort};
use crate::circuit::{BankId, GraphId, NodeId, Operator, StepId};
use crate::netlist::{Expression, Form, Item, Signal};
use crate::timing::Step;

/// The step being built.
pub(super) struct Stages<'step> {
    pub id: StepId,
    pub valid: Signal,
    pub datapath: Datapath<'step>,
    pub calls: Vec<PendingCall>,
    pub exit: Option<LateExit>,
    /// The stage of the interlock, and whether it holds its iteration.
    pub conflict: Option<(usize, Signal)>,
}

impl FunctionAssembler<'_, '_> {
    pub(super) fn add_steps(&mut self) {
        let steps = &self.circuit.steps;
        // For each step, and then for the end, what leads there.
        let mut entries = vec![Vec::<Expression>::new(); steps.len() + 1];
        entries[0].push(self.start.into());
        let mut enters = Vec::new();
        for (id, step) in steps {
            self.builder.heading(title(id, &self.scheduled.schedules[id].timing));
            self.builder.items.push(Item::Source(step.span.clone()));
            let enter = self.builder.declare(&format!("{id}_enter"), 1);
            for (next, leaves) in step.next.iter().zip(self.add_step(id, enter)) {
                entries[next.map_or(steps.len(), StepId::index)].push(leaves);
            }
            enters.push(enter);
        }
        self.builder.heading("From step to step");
        let finishes = Expression::any(entries.pop().unwrap_or_default());
        for (enter, entries) in enters.into_iter().zip(entries) {
            self.builder.assign(enter, Expression::any(entries));
        }
        self.builder.register(self.done, [(Expression::always(), !self.reset & finishes)]);
    }

    /// Gives the condition of each way out.
    fn add_step(&mut self, id: StepId, enter: Signal) -> Vec<Expression> {
        let (step, schedule) = (&self.circuit.steps[id], &self.scheduled.schedules[id]);
        let (depth, interval) = (schedule.timing.depth, schedule.interval());
        let valid = self.builder.declare(&format!("{id}_valid"), depth as u32);
        let advance = self.builder.declare(&format!("{id}_advance"), depth as u32);
        self.probes.advances.push(self.builder.name_of(advance).to_owned());
        let mut datapath = Datapath::new(&step.graph, &schedule.slots, interval, advance, self.design.part);
        // Stages after the last stream call or the interlock never wait. Registers with one enable, or none,
        // pack more tightly, and can be shift registers.
        let calls = step.graph.built().filter(|(_, node)| matches!(node.operator, Operator::StreamCall(..)));
        let holds = calls.map(|(call, _)| schedule.slots[call].stage);
        let holds = holds.chain(schedule.timing.interlock().map(|interlock| interlock.stage));
        let waiting = holds.max().map_or(0, |last| last + 1);
        datapath.free_running = Some((waiting, self.running()));
        let mut stages =
            Stages { id, valid, datapath, calls: Vec::new(), exit: self.declare_exit(id), conflict: None };
        let mut source = step.span.range();
        for (node_id, node) in step.graph.built().filter(|(_, node)| node.operator != Operator::Constant) {
            if source != node.span.range() {
                source = node.span.range();
                self.builder.items.push(Item::Source(node.span.clone()));
            }
            self.add_node(&mut stages, node_id);
        }
        let mut choice = step.choice.map(|choice| {
            stages.datapath.bits_at(&mut self.builder, step.graph[choice].operands[0], interval - 1, 0, 1)
        });
        self.add_exit(&mut stages, &mut choice);

        self.builder.graphs.push((GraphId::Step(self.circuit.name.clone(), id), stages.datapath.signals()));
        self.builder.heading(format!("The control of {id}"));
        self.builder.items.push(Item::Source(step.span.clone()));
        let can_hold = if step.launches.is_empty() {
            self.add_stall_logic(&stages)
        } else {
            let finished = self.add_launches(id, enter);
            self.builder.assign(advance, valid & finished);
            true
        };
        let (mut begins, mut ends) = (Expression::from(enter), Expression::from(advance.bit(depth - 1)));
        if let (Some(again), Some(_)) = (&choice, &step.pipelined) {
            begins = begins | advance.bit(interval - 1) & again.clone();
            let earlier_stages =
                Expression { width: 1, form: Form::AnyBit(valid.slice(0, depth as u32 - 1)) };
            let mut is_last = !if depth > interval { earlier_stages } else { again.clone() };
            if let Some(exit) = stages.exit.as_ref().filter(|exit| exit.stage == depth - 1) {
                is_last = is_last | exit.ends;
            }
            ends = ends & is_last;
        }
        let mut next_valid = Expression::concatenate([advance.slice(0, depth as u32 - 1).into(), begins]);
        if can_hold {
            next_valid = next_valid | valid & !advance;
        }
        if let Some(LateExit { stage, ends }) = stages.exit {
            // As the last iteration leaves its exit, all that came after it vanish.
            let kept = self.builder.wire(&format!("{id}_kept"), !(ends & advance.bit(stage)));
            let (guessed, ahead) = (stage as u32 + 1, (depth - stage - 1) as u32);
            next_valid = next_valid
                & Expression::concatenate([Expression::constant(-1, ahead), kept.field(0, guessed, true)]);
        }
        let next_valid = Expression::select(self.reset, Expression::constant(0, depth as u32), next_valid);
        self.builder.register(valid, [(Expression::always(), next_valid)]);
        let finish = self.builder.wire(&format!("{id}_finish"), ends);
        match choice.filter(|_| step.pipelined.is_none()) {
            Some(holds) => vec![finish & holds.clone(), finish & !holds],
            None => vec![finish.into()],
        }
    }

    /// The request of a node whose first operand is its guard. The others are passed on in these widths.
    pub(super) fn guarded_request(&mut self, stages: &mut Stages, id: NodeId, widths: &[u32]) -> Request {
        let datapath = &mut stages.datapath;
        let (stage, guard) = (datapath.slots[id].stage, datapath.operand(&mut self.builder, id, 0, 1));
        let operand =
            |(width, position): (&u32, usize)| datapath.operand(&mut self.builder, id, position, *width);
        let operands = widths.iter().zip(1..).map(operand).collect();
        Request {
            happens: datapath.advance.bit(stage) & guard.clone(),
            selects: stages.valid.bit(stage) & guard,
            operands,
        }
    }

    fn add_node(&mut self, stages: &mut Stages, id: NodeId) {
        alluvion_ir::interrupt::checkpoint();
        let copy = stages.datapath.slots[id].copy;
        let widths = |bank: BankId| {
            let storage = &self.circuit.storages[bank.storage];
            [storage.layout.address_width(), storage.width()]
        };
        match stages.datapath.graph[id].operator {
            Operator::Read(register) => {
                let value = self.bank(register).value.expect("a register that is read has a value");
                stages.datapath.define(&mut self.builder, id, value);
            }
            Operator::Write(register) => {
                let mut request = self.guarded_request(stages, id, &widths(register)[1..]);
                if let Some(overruled) = stages.overrules(id) {
                    request.selects = request.selects & !overruled;
                }
                self.request(SharedPort::Write(register, 0), request);
            }
            Operator::Load(bank) => {
                let request = self.guarded_request(stages, id, &widths(bank)[..1]);
                self.request(SharedPort::Read(bank, copy), request);
                let data = self.bank(bank).reads[copy].data;
                stages.datapath.define_after(&mut self.builder, id, data, 1);
            }
            Operator::Store(bank) => {
                let request = self.guarded_request(stages, id, &widths(bank));
                self.request(SharedPort::Write(bank, copy), request);
            }
            Operator::Unit(unit) => self.use_unit(stages, id, unit),
            Operator::StreamCall(stream, action) => self.add_stream_call(stages, id, stream, action),
            Operator::Interlock(lead) => self.add_interlock(stages, id, lead),
            Operator::Choice | Operator::Exit => {}
            _ => stages.datapath.compute(&mut self.builder, id),
        }
    }
}

fn title(id: StepId, step: &Step) -> String {
    match &step.pipeline {
        Some(pipeline) => {
            let name = Some(pipeline.name()).filter(|name| !name.is_empty()).unwrap_or("an array".into());
            format!(
                "{id}: depth {}, initiation interval {}, for the loop over {name}",
                step.depth, pipeline.interval
            )
        }
        None if step.launches => format!("{id}: kernels, all at once"),
        None => format!("{id}: straight code"),
    }
}
