//! The control of a loop that speculates, or that has an interlock.

use super::FunctionAssembler;
use super::steps::Stages;
use crate::circuit::{NodeId, Operator};
use crate::netlist::{Arithmetic, Expression, Signal};

/// Where a loop that starts trips on a guess learns whether it goes on.
pub(super) struct LateExit {
    pub stage: usize,
    /// That the stage holds the loop's last trip.
    pub ends: Signal,
}

impl FunctionAssembler<'_, '_> {
    /// An exit within the first interval needs no guess, and joins the choice of whether to start a trip.
    pub(super) fn add_exit(&mut self, stages: &mut Stages, choice: &mut Option<Expression>) {
        let datapath = &mut stages.datapath;
        let Some((exit, node)) = datapath.graph.find(Operator::Exit) else { return };
        let stage = datapath.slots[exit].stage.max(datapath.interval - 1);
        let continues = datapath.bits_at(&mut self.builder, node.operands[0], stage, 0, 1);
        if stage < datapath.interval {
            *choice = choice.take().map(|remains| remains & continues);
        } else {
            let ends =
                self.builder.wire(&format!("{}_ends", stages.id), stages.valid.bit(stage) & !continues);
            datapath.define(&mut self.builder, exit, ends);
            stages.exit = Some(LateExit { stage, ends });
        }
    }

    /// Finds whether the trip at the interlock reads what one ahead of it has yet to write.
    pub(super) fn add_interlock(&mut self, stages: &mut Stages, id: NodeId) {
        let timing = &self.scheduled.schedules[stages.id].timing;
        let interlock = timing.interlock().expect("the schedule has seen it");
        let (datapath, builder) = (&mut stages.datapath, &mut self.builder);
        let (operands, interval) = (&datapath.graph[id].operands, datapath.interval);
        let mut conflicts = Vec::new();
        for (own, span) in self.circuit.steps[stages.id].interlocked.iter().zip(&interlock.spans) {
            let layout = &self.circuit.storages[own.storage].layout;
            let mut access_at = |position: usize, stage: usize| {
                let happens = datapath.bits_at(builder, operands[position], stage, 0, 1);
                (happens, datapath.bits_at(builder, operands[position + 1], stage, 0, layout.address_width()))
            };
            for &(_, check) in &own.checks {
                let ((reads, wanted), mut matches) = (access_at(check, interlock.stage), Vec::new());
                // The trip before is at least an interval ahead.
                for stage in interlock.stage + interval..interlock.stage + span {
                    for &(_, claim) in &own.claims {
                        let (writes, address) = access_at(claim, stage);
                        let mut meets = stages.valid.bit(stage) & writes;
                        if !layout.is_registers() {
                            meets = meets
                                & Expression::arithmetic(Arithmetic::Equal, false, wanted.clone(), address);
                        }
                        matches.push(meets);
                    }
                }
                conflicts.push(reads & Expression::any(matches));
            }
        }
        let conflict = builder.wire(&format!("{}_conflict", stages.id), Expression::any(conflicts));
        datapath.define(builder, id, conflict);
        stages.conflict = Some((interlock.stage, conflict));
    }
}
