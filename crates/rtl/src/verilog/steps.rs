//! The stages of each step, under the stall rule of [`crate::timing`], and the control between steps.

use alluvion_ir::StreamAction;

use super::logic::Logic;
use super::names::{comment, source_line};
use super::text::{all, any, joined};
use super::{Request, Target, Writer};
use crate::CallProbe;
use crate::circuit::{Cell, Id, Operator, State};
use crate::lower::writes;

const ENDINGS: [&str; 4] = ["_enter", "_valid", "_advance", "_finish"];

/// A stream call's part in its stage's stall.
struct Call {
    stage: usize,
    /// That this iteration makes it, and has not done so yet.
    due: String,
    /// That its stream allows it, if it blocks.
    allowed: Option<String>,
    /// The signal that says its turn has come.
    turn: String,
    /// For a call that may happen before its stage can move, the register that remembers so.
    made: Option<String>,
}

/// The step being written.
struct Row<'step> {
    stem: &'step str,
    state: &'step State,
    logic: Logic<'step>,
    calls: Vec<Call>,
    clocked: Vec<String>,
}

impl Writer<'_, '_> {
    pub(super) fn write_steps(&mut self) {
        let states = &self.circuit.states;
        let stems: Vec<_> = (0..states.len())
            .map(|position| self.text.names.fresh_stem(&format!("step{position}"), &ENDINGS))
            .collect();
        // For each state, and then for the end, what leads there.
        let mut entries = vec![Vec::new(); states.len() + 1];
        entries[0].push(self.text.read("start"));
        for (state, stem) in states.iter().zip(&stems) {
            self.text.heading(&title(stem, state));
            self.text.declare(&format!("{stem}_enter"), 1);
            for (target, leaves) in state.next.iter().zip(self.write_step(state, stem)) {
                entries[target.unwrap_or(states.len())].push(leaves);
            }
        }
        self.text.heading("From step to step");
        let (finishes, reset) = (any(entries.pop().unwrap_or_default()), self.text.read("reset"));
        for (stem, entries) in stems.iter().zip(entries) {
            self.text.assign(&format!("{stem}_enter"), &any(entries));
        }
        self.text.clocked(&[format!("done <= ~{reset} & ({finishes});")]);
    }

    /// Gives the condition of each way out.
    fn write_step(&mut self, state: &State, stem: &str) -> Vec<String> {
        let (depth, [enter, valid, advance, finish]) =
            (state.step.depth, ENDINGS.map(|ending| format!("{stem}{ending}")));
        let interval = state.step.pipeline.as_ref().map_or(depth, |pipeline| pipeline.interval);
        self.text.declare(&valid, depth as u32);
        self.text.declare(&advance, depth as u32);
        self.text.probes.advances.push(advance.clone());
        let logic = Logic::new(&state.graph, &state.schedule, interval, &advance);
        let mut row = Row { stem, state, logic, calls: Vec::new(), clocked: Vec::new() };
        let mut quoted = None;
        for (id, node) in state.graph.nodes.iter().enumerate().filter(|(_, node)| node.is_built()) {
            if quoted.replace(node.span.range()) != Some(node.span.range()) {
                self.text.quote(source_line(&node.span));
            }
            self.write_node(&mut row, id);
        }
        self.text.quote(None);
        let stalls = if state.step.launches {
            let finished = self.write_launches(state, stem);
            self.text.assign(&advance, &format!("{valid} & {finished}"));
            true
        } else {
            self.write_stalls(&mut row, interval)
        };

        let choice = state.choice.map(|choice| {
            let signal = row.logic.at(&mut self.text, state.graph[choice].operands[0], interval - 1);
            self.text.bits(&signal, 0, 1)
        });
        let (mut begins, mut ends) = (self.text.read(&enter), self.text.part(&advance, depth as u32 - 1, 1));
        if let (Some(again), Some(_)) = (&choice, &state.step.pipeline) {
            begins = format!("{begins} | {} & {again}", self.text.part(&advance, interval as u32 - 1, 1));
            let follows = if depth > interval {
                format!("(|{})", self.text.part(&valid, 0, depth as u32 - 1))
            } else {
                again.clone()
            };
            ends = format!("{ends} & ~{follows}");
        }
        let shifted = if depth > 1 {
            format!("{{{}, {begins}}}", self.text.part(&advance, 0, depth as u32 - 1))
        } else {
            begins
        };
        let held = if stalls { format!(" | {valid} & ~{advance}") } else { String::new() };
        row.clocked.push(format!(
            "{} <= {} ? '0 : {shifted}{held};",
            self.text.read(&valid),
            self.text.read("reset")
        ));
        self.text.line(format!("wire {finish} = {ends};"));
        self.text.clocked(&row.clocked);
        row.logic.finish(&mut self.text);
        match choice.filter(|_| state.step.pipeline.is_none()) {
            Some(holds) => vec![format!("{finish} & {holds}"), format!("{finish} & ~{holds}")],
            None => vec![finish],
        }
    }

    fn stage_bit(&mut self, row: &Row, ending: &str, stage: usize) -> String {
        self.text.part(&format!("{}{ending}", row.stem), stage as u32, 1)
    }

    /// A use in a node's stage, of its operands from the second on, in these widths.
    fn guarded(&mut self, row: &mut Row, id: Id, widths: &[u32]) -> Request {
        let (stage, guard) = (row.state.schedule.stages[id], row.logic.operand(&mut self.text, id, 0, 1));
        let [happens, selects] =
            ["_advance", "_valid"].map(|ending| all([self.stage_bit(row, ending, stage), guard.clone()]));
        let operand =
            |(position, width): (usize, &u32)| row.logic.operand(&mut self.text, id, position + 1, *width);
        Request { happens, selects, operands: widths.iter().enumerate().map(operand).collect() }
    }

    fn write_node(&mut self, row: &mut Row, id: Id) {
        alluvion_ir::interrupt::checkpoint();
        let (stage, port) = (row.state.schedule.stages[id], row.state.schedule.resources[id]);
        let widths = |cell: Cell| {
            let storage = &self.circuit.storages[cell.storage];
            [storage.layout.address_width(), storage.width()]
        };
        match row.state.graph[id].operator {
            Operator::Read(cell) => {
                row.logic.define(id, self.bank(cell).value.as_ref().expect("it is read"), stage)
            }
            Operator::Write(cell) => {
                let request = self.guarded(row, id, &widths(cell)[1..]);
                self.request(Target::Write(cell, 0), request);
            }
            Operator::Load(cell) => {
                let request = self.guarded(row, id, &widths(cell)[..1]);
                self.request(Target::Read(cell, port), request);
                row.logic.define(id, &self.bank(cell).reads[port].data, stage + 1);
            }
            Operator::Store(cell) => {
                let request = self.guarded(row, id, &widths(cell));
                self.request(Target::Write(cell, port), request);
            }
            Operator::Unit(unit) => {
                let ((_, types, _), built) =
                    self.project.library.units.get_index(unit).expect("it was built");
                let operand = |(position, scalar): (usize, &alluvion_ir::Scalar)| {
                    row.logic.operand(&mut self.text, id, position, scalar.width())
                };
                let operands = types.iter().enumerate().map(operand).collect();
                let happens =
                    self.text.part(&format!("{}_advance", row.stem), stage as u32, built.latency as u32);
                let request = Request { happens, selects: self.stage_bit(row, "_valid", stage), operands };
                row.logic.define(id, &self.use_unit(unit, port, request), stage + built.latency);
            }
            Operator::Call(stream, action) => self.write_call(row, id, stream, action),
            Operator::Choice => {}
            _ => row.logic.compute(&mut self.text, id),
        }
    }

    fn write_call(&mut self, row: &mut Row, id: Id, stream: usize, action: StreamAction) {
        use StreamAction::*;
        let (graph, stages) = (&row.state.graph, &row.state.schedule.stages);
        let (stem, width, stage) =
            (self.face.streams[stream].clone(), self.circuit.streams[stream].width, stages[id]);
        let mut request = self.guarded(row, id, &[width][..graph[id].operands.len() - 1]);
        let verb = if writes(action) { "put" } else { "get" };
        let allowed =
            self.text.read(&format!("{stem}_{}", if writes(action) { "put_ready" } else { "get_valid" }));
        let next_call =
            (id + 1..graph.nodes.len()).find(|later| matches!(graph[*later].operator, Operator::Call(..)));
        let made = next_call
            .filter(|later| stages[*later] == stage)
            .map(|_| self.text.names.fresh(&format!("{stem}_{verb}_made")));
        let turn = self.text.names.fresh(&format!("{stem}_{verb}_turn"));
        made.iter().chain([&turn]).for_each(|name| self.text.declare(name, 1));
        let guard = row.logic.operand(&mut self.text, id, 0, 1);
        let due =
            all([guard].into_iter().chain(made.iter().map(|made| format!("~{}", self.text.read(made)))));
        request.happens = all([self.text.read(&turn), due.clone()]);

        let (tries, span) = (request.happens.clone(), graph[id].span.clone());
        self.text.probes.calls.push(CallProbe { stream, action, tries, allowed: allowed.clone(), span });

        if action != Put {
            let data = format!("{stem}_get_data");
            let (answer, bits) = match action {
                Get => (self.text.read(&data), width),
                TryGet => (format!("{{{allowed}, {}}}", self.text.read(&data)), width + 1),
                TryPut => (allowed.clone(), 1),
                _ => (format!("~{allowed}"), 1),
            };
            let register =
                self.text.names.fresh(&format!("{stem}_{}", if bits == 1 { "answer" } else { "item" }));
            self.text.declare(&register, bits);
            // While a get waits, this takes whatever the stream shows. No iteration is there to see it.
            row.clocked.push(format!("if ({}) {register} <= {answer};", request.happens));
            row.logic.define_held(id, &register);
        }
        match action {
            Get | TryGet => self.request(Target::Get(stream), request),
            Put | TryPut => self.request(Target::Put(stream), request),
            _ => {}
        }
        row.calls.push(Call {
            stage,
            due,
            allowed: matches!(action, Get | Put).then_some(allowed),
            turn,
            made,
        });
    }

    /// Drives `advance`, and gives whether a stage can ever hold.
    fn write_stalls(&mut self, row: &mut Row, interval: usize) -> bool {
        let (depth, stem) = (row.state.step.depth, row.stem);
        let running = self.project.stallable.then(|| format!("~{}", self.text.read("stall")));
        let waiting = row.calls.last().map_or(0, |last| last.stage + 1);
        let mut moves = vec![String::new(); waiting];
        for stage in (0..waiting).rev() {
            let ahead = moves
                .get(stage + interval)
                .map(|moves| format!("(~{} | {moves})", self.stage_bit(row, "_valid", stage + interval)));
            let mut turn =
                all([self.stage_bit(row, "_valid", stage)].into_iter().chain(running.clone()).chain(ahead));
            let (name, calls) = (
                self.text.names.fresh(&format!("{stem}_moves{stage}")),
                row.calls.iter().filter(|call| call.stage == stage),
            );
            for Call { due, allowed, turn: own, made, .. } in calls {
                self.text.assign(own, &turn);
                turn = match allowed {
                    Some(allowed) if due == "1'b1" => format!("{own} & {allowed}"),
                    Some(allowed) => format!("{own} & (~({due}) | {allowed})"),
                    None => own.clone(),
                };
                row.clocked.extend(
                    made.iter().map(|made| format!("{made} <= ~reset & ~{name} & ({made} | {turn});")),
                );
            }
            self.text.line(format!("wire {name} = {turn};"));
            moves[stage] = name;
        }
        if waiting < depth {
            let free = self.text.part(&format!("{stem}_valid"), waiting as u32, (depth - waiting) as u32);
            moves.push(if running.is_some() {
                format!("stall ? {}'d0 : {free}", depth - waiting)
            } else {
                free
            });
        }
        let value = if let [only] = &moves[..] {
            only.clone()
        } else {
            format!("{{{}}}", joined(moves.into_iter().rev(), ", ", ""))
        };
        self.text.assign(&format!("{stem}_advance"), &value);
        waiting > 0 || running.is_some()
    }
}

fn title(stem: &str, State { step, .. }: &State) -> String {
    let place = step.span.position().map(|(_, line, _)| format!(" from line {line}")).unwrap_or_default();
    match &step.pipeline {
        Some(pipeline) => format!(
            "{stem}: the loop over {}{place}; interval {}, {} stages",
            Some(comment(&pipeline.name())).filter(|name| !name.is_empty()).unwrap_or("an array".into()),
            pipeline.interval,
            step.depth
        ),
        None if step.launches => format!("{stem}: the kernels{place}, all at once"),
        None => format!("{stem}: straight code{place}"),
    }
}
