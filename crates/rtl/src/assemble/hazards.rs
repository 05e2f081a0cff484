//! The control of a loop that speculates, or that has an interlock.

use super::FunctionAssembler;
use super::steps::Stages;
use crate::circuit::{NodeId, Operator, StepId};
use crate::netlist::{Arithmetic, Expression, Form, Signal};
use crate::timing::Interlock;

/// Where a loop that starts trips on a guess learns whether it goes on.
pub(super) struct LateExit {
    pub stage: usize,
    /// That the stage holds the loop's last trip.
    pub ends: Signal,
}

impl Stages<'_> {
    /// That the last trip is putting a register right, if it can do so in the cycle of this write on a guess.
    pub(super) fn overrules(&self, write: NodeId) -> Option<Signal> {
        let (exit, graph, slots) = (self.exit.as_ref()?, self.datapath.graph, self.datapath.slots);
        let mut rivals =
            graph.built().filter(|(id, node)| *id != write && node.operator == graph[write].operator);
        (slots[write].stage < exit.stage && rivals.any(|(id, _)| slots[id].stage == exit.stage))
            .then_some(exit.ends)
    }
}

impl FunctionAssembler<'_, '_> {
    /// An exit within the first interval needs no guess.
    pub(super) fn declare_exit(&mut self, id: StepId) -> Option<LateExit> {
        let schedule = &self.scheduled.schedules[id];
        let stage = schedule.slots[self.circuit.steps[id].graph.find(Operator::Exit)?.0].stage;
        (stage >= schedule.interval())
            .then(|| LateExit { stage, ends: self.builder.declare(&format!("{id}_ends"), 1) })
    }

    /// An exit that is not late joins the choice of whether to start a trip.
    pub(super) fn add_exit(&mut self, stages: &mut Stages, choice: &mut Option<Expression>) {
        let datapath = &mut stages.datapath;
        let Some((exit, node)) = datapath.graph.find(Operator::Exit) else { return };
        let stage = datapath.slots[exit].stage.max(datapath.interval - 1);
        let continues = datapath.bits_at(&mut self.builder, node.operands[0], stage, 0, 1);
        if let Some(LateExit { ends, .. }) = stages.exit {
            self.builder.assign(ends, stages.valid.bit(stage) & !continues);
            datapath.define(&mut self.builder, exit, ends);
        } else {
            *choice = choice.take().map(|remains| remains & continues);
        }
    }

    /// Finds whether the trip at the interlock reads what one ahead of it has yet to write.
    pub(super) fn add_interlock(&mut self, stages: &mut Stages, id: NodeId, lead: usize) {
        let timing = &self.scheduled.schedules[stages.id].timing;
        let interlock = timing.interlock().expect("the schedule has seen it");
        let (name, running) = (format!("{}_conflict", stages.id), self.running());
        let matches = self.conflicts_by_wait(stages, id, interlock, lead).into_iter().map(Expression::any);
        let (builder, datapath) = (&mut self.builder, &mut stages.datapath);
        let matches = builder.wire(&format!("{name}s"), Expression::concatenate(matches.rev()));
        let mut conflict = builder.wire(&name, any_bit(matches));
        datapath.define(builder, id, conflict);
        if lead > 0 {
            // The trips ahead never wait, so each match is a cycle nearer its end with every cycle.
            let (arrives, longer) = (datapath.advance.bit(interlock.stage - 1), matches.width - 1);
            let mut remains = Expression::constant(0, 1);
            if longer > 0 {
                let pending = builder.declare(&format!("{name}_pending"), longer);
                let loads = [
                    (arrives.into(), matches.slice(1, longer).into()),
                    (running.clone(), pending.field(1, longer, false)),
                ];
                builder.register(pending, loads);
                remains = any_bit(pending);
            }
            let held = builder.declare(&format!("{name}_held"), 1);
            builder.register(held, [(arrives.into(), conflict.into()), (running, remains)]);
            conflict = held;
        }
        stages.conflict = Some((interlock.stage, conflict));
    }

    /// The conflicts that hold a trip for one cycle, those that hold it for two, and so on. They are found `lead`
    /// stages before it comes to the interlock.
    fn conflicts_by_wait(
        &mut self,
        stages: &mut Stages,
        id: NodeId,
        interlock: &Interlock,
        lead: usize,
    ) -> Vec<Vec<Expression>> {
        let (datapath, builder) = (&mut stages.datapath, &mut self.builder);
        let (operands, interval) = (&datapath.graph[id].operands, datapath.interval);
        let longest = interlock.spans.iter().max().map_or(0, |span| span.saturating_sub(interval));
        let (own_stage, mut conflicts) = (interlock.stage - lead, vec![Vec::new(); longest.max(1)]);
        for (own, span) in self.circuit.steps[stages.id].interlocked.iter().zip(&interlock.spans) {
            let layout = &self.circuit.storages[own.storage].layout;
            let mut access_at = |position: usize, stage: usize| {
                let happens = datapath.bits_at(builder, operands[position], stage, 0, 1);
                (happens, datapath.bits_at(builder, operands[position + 1], stage, 0, layout.address_width()))
            };
            // The trip before is at least an interval ahead.
            for ahead in interval..*span {
                for &(_, check) in &own.checks {
                    for &(_, claim) in &own.claims {
                        let (reads, wanted) = access_at(check, own_stage);
                        let (writes, address) = access_at(claim, own_stage + ahead);
                        let mut meets = stages.valid.bit(own_stage + ahead) & writes & reads;
                        if !layout.is_registers() {
                            meets = meets & Expression::arithmetic(Arithmetic::Equal, false, wanted, address);
                        }
                        conflicts[span - 1 - ahead].push(meets);
                    }
                }
            }
        }
        conflicts
    }
}

fn any_bit(signal: Signal) -> Expression {
    Expression { width: 1, form: Form::AnyBit(signal) }
}
