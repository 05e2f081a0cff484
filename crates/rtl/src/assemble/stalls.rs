//! Stream calls, and how they hold up their stages: the stall rule of [`crate::timing`] as logic.

use alluvion_ir::StreamAction;
use cranelift_entity::EntityRef;

use super::steps::Stages;
use super::{FunctionAssembler, SharedPort};
use crate::circuit::{NodeId, Operator, StreamId, is_writers};
use crate::netlist::{CallProbe, Expression, ModuleBuilder, Signal};

/// A stream call's part in its stage's stall.
pub(super) struct PendingCall {
    stage: usize,
    /// That this iteration makes it, and has not done so yet.
    due: Expression,
    /// That its stream allows it, if it blocks.
    allowed: Option<Signal>,
    /// That the stage's earlier calls are done, and nothing else holds the stage.
    turn: Signal,
    /// For a call that may happen before its stage can move, the register that remembers so.
    made: Option<Signal>,
}

/// The stages, one interval apart, from a stage up to the next that can wait for a reason of its own. An
/// iteration moves if one of them is empty, or if the one at the front moves.
#[derive(Clone, Default)]
struct StagesAhead {
    /// That the stage at the front moves.
    front: Option<Signal>,
    /// From the front backwards.
    valid: Vec<Signal>,
    /// That the first one, the first two and so on all hold an iteration.
    full: Vec<Signal>,
}

impl StagesAhead {
    /// Each answer builds on an earlier one as in a Fenwick tree. A plain chain would limit the clock of a deep
    /// pipeline.
    fn are_full(&mut self, builder: &mut ModuleBuilder, name: &str) -> Signal {
        let count = self.valid.len();
        let known = count & (count - 1);
        let terms = self.valid[known..].iter().chain(self.full[..known].last());
        let full = Expression::all(terms.copied());
        self.full.push(full.as_signal().unwrap_or_else(|| builder.wire(name, full)));
        self.full[count - 1]
    }
}

impl FunctionAssembler<'_, '_> {
    pub(super) fn add_stream_call(
        &mut self,
        stages: &mut Stages,
        id: NodeId,
        stream: StreamId,
        action: StreamAction,
    ) {
        use StreamAction::*;
        let (graph, slots) = (stages.datapath.graph, stages.datapath.slots);
        let (ends, stage) = (&self.streams[stream], slots[id].stage);
        let (verb, end) = if is_writers(action) { ("put", ends.put) } else { ("get", ends.get) };
        let (end, name) = (end.expect("an end that is used has signals"), ends.stem.clone());
        let mut later = (id.index() + 1..graph.nodes.len()).map(NodeId::new);
        let next_call = later.find(|node| matches!(graph[*node].operator, Operator::StreamCall(..)));
        let is_followed = next_call.is_some_and(|next| slots[next].stage == stage);
        let made = is_followed.then(|| self.builder.declare(&format!("{name}_{verb}_made"), 1));
        let turn = self.builder.declare(&format!("{name}_{verb}_turn"), 1);
        let mut due = stages.datapath.operand(&mut self.builder, id, 0, 1);
        if let Some(made) = made {
            due = due & !made;
        }
        let tries = self.builder.wire(&format!("{name}_{verb}_tries"), turn & due.clone());
        self.probes.calls.push(CallProbe {
            stream,
            action,
            tries: self.builder.name_of(tries).to_owned(),
            allowed: self.builder.name_of(end.allows).to_owned(),
            span: graph[id].span.clone(),
        });

        if matches!(action, Get | TryGet | Put | TryPut) {
            let mut request =
                self.guarded_request(stages, id, &[end.item.width][..graph[id].operands.len() - 1]);
            request.happens = tries.into();
            self.request(
                if is_writers(action) { SharedPort::Put(stream) } else { SharedPort::Get(stream) },
                request,
            );
        }
        if action != Put {
            let answer = match action {
                Get => end.item.into(),
                TryGet => Expression::concatenate([end.allows.into(), end.item.into()]),
                TryPut => end.allows.into(),
                _ => !end.allows,
            };
            // While a get waits, this takes whatever the stream shows. No iteration is there to see it.
            let wanted = graph[id].name.clone().unwrap_or_else(|| format!("{name}_item"));
            stages.datapath.define_held(id, self.builder.delayed(&wanted, tries, answer));
        }
        let allowed = matches!(action, Get | Put).then_some(end.allows);
        stages.calls.push(PendingCall { stage, due, allowed, turn, made });
    }

    /// Drives `advance`, and gives whether a stage can ever hold. Those after the last call and the
    /// interlock never wait.
    pub(super) fn add_stall_logic(
        &mut self,
        Stages { id, valid, datapath, calls, exit, conflict }: &Stages,
    ) -> bool {
        let interlock = conflict.map(|(stage, _)| stage);
        let waiting = interlock.max(calls.last().map(|last| last.stage)).map_or(0, |last| last + 1);
        // From the last stage that waits back to the first.
        let mut moves: Vec<Signal> = Vec::new();
        let mut queues = vec![StagesAhead::default(); datapath.interval];
        for stage in (0..waiting).rev() {
            let mut ready = valid.bit(stage) & self.running();
            let ahead = &mut queues[stage % datapath.interval];
            if let Some(front) = ahead.front {
                ready = ready & (!ahead.are_full(&mut self.builder, &format!("{id}_blocked{stage}")) | front);
            }
            let makes_calls = calls.iter().any(|call| call.stage == stage);
            // This is the only stage with calls that a guessed iteration can reach.
            if let Some(exit) =
                exit.as_ref().filter(|exit| makes_calls && exit.stage == stage + datapath.interval)
            {
                ready = ready & !exit.ends;
            }
            if let Some((_, conflict)) = conflict.filter(|(own, _)| *own == stage) {
                ready = ready & !conflict;
            }
            let mut remembered = Vec::new();
            for call in calls.iter().filter(|call| call.stage == stage) {
                self.builder.assign(call.turn, ready);
                ready = match call.allowed {
                    Some(allowed) if call.due.is_always() => call.turn & allowed,
                    Some(allowed) => call.turn & (!call.due.clone() | allowed),
                    None => call.turn.into(),
                };
                remembered.extend(call.made.map(|made| (made, ready.clone())));
            }
            let leaves = self.builder.wire(&format!("{id}_moves{stage}"), ready);
            for (made, is_done) in remembered {
                self.builder
                    .register(made, [(Expression::always(), !self.reset & !leaves & (made | is_done))]);
            }
            if ahead.front.is_none() || makes_calls || interlock == Some(stage) {
                *ahead = StagesAhead { front: Some(leaves), ..StagesAhead::default() };
            }
            ahead.valid.push(valid.bit(stage));
            moves.push(leaves);
        }
        let free = valid.slice(waiting as u32, valid.width - waiting as u32);
        let free = match self.stall {
            Some(stall) => Expression::select(stall, Expression::constant(0, free.width), free),
            None => free.into(),
        };
        let advance = Expression::concatenate([free].into_iter().chain(moves.into_iter().map(Into::into)));
        self.builder.assign(datapath.advance, advance);
        waiting > 0 || self.stall.is_some()
    }
}
