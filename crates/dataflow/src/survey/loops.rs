//! A loop is surveyed once, with a range for its counter. Where that leaves the counter deciding
//! about a stream, the range is halved until it no longer does.

use alluvion_ir::{Affine, Kind, Loop, Operation, Scalar, Value};

use super::estimate::{DATA, Estimate, Sources};
use super::slice::LoopFacts;
use super::{Findings, Flow, Frame, Known, Survey, WIRING_EFFORT};
use crate::simulation::replay::ScriptStep;

/// A loop this short is followed step by step if it computes a variable that matters.
const SHORT_LOOP: i128 = 64;

impl<'module> Survey<'module> {
    fn forget(&mut self, frame: &Frame, facts: &LoopFacts, sources: Sources) {
        for variable in &facts.variables {
            if let Known::Variable(number) = frame.known[*variable] {
                let old = &mut self.state.variables[number].0;
                *old = Estimate::any(frame.function.values.scalar(*variable), sources | old.sources);
            }
        }
    }

    pub(super) fn any_loop(&mut self, frame: &mut Frame<'module>, operation: &'module Operation) -> Flow {
        let slice = frame.slice.clone();
        let facts = slice.of_loop(operation);
        if !facts.returns
            && self.label.is_none()
            && facts.variables.is_empty()
            && !facts.operands.iter().any(|operand| frame.is_watched(operand))
        {
            return Flow::Next;
        }
        let (outer, depth) = (self.state.jumps, self.state.doubts.len());
        self.state.jumps[..2].fill(0);
        self.level += 1;
        let mut flow = Flow::Next;
        match &operation.kind {
            Kind::For(counted) => flow = self.counted_loop(frame, counted, facts),
            _ => {
                self.forget(frame, facts, DATA);
                for block in operation.blocks() {
                    self.doubtful_block(frame, block, DATA);
                }
                self.forget(frame, facts, DATA);
            }
        }
        self.level -= 1;
        // A return that is certain only if the loop was not left before it is not certain.
        if flow == Flow::Return && self.state.jumps[0] != 0 {
            (self.state.jumps[2], flow) = (self.state.jumps[2] | self.state.jumps[0], Flow::Next);
        }
        self.state.jumps[..2].copy_from_slice(&outer[..2]);
        self.settle(depth);
        if flow == Flow::Return { flow } else { Flow::Next }
    }

    fn counted_loop(
        &mut self,
        frame: &mut Frame<'module>,
        counted: &'module Loop,
        facts: &LoopFacts,
    ) -> Flow {
        let bound = |bounds: &[Affine], operator| {
            let combine = |left: Estimate, right| left.binary(operator, right, Scalar::Index);
            frame.indices(bounds).into_iter().reduce(combine).expect("a loop has bounds")
        };
        let lower = bound(&counted.lower, alluvion_ir::Binary::Maximum);
        let upper = bound(&counted.upper, alluvion_ir::Binary::Minimum);
        let step = i128::from(counted.step);
        match lower.sources | upper.sources {
            _ if lower.low >= upper.high => Flow::Next,
            0 => self.cover(frame, counted, facts, lower.low, (upper.low - lower.low + step - 1) / step),
            sources => {
                frame.known[counted.counter] =
                    Known::Number(Estimate::between(lower.low, upper.high - 1, sources));
                self.forget(frame, facts, sources);
                self.doubtful_block(frame, &counted.body, sources);
                self.forget(frame, facts, sources);
                Flow::Next
            }
        }
    }

    /// Surveys one iteration, or several that are alike.
    fn iteration(&mut self, frame: &mut Frame<'module>, counted: &'module Loop, counter: Estimate) -> Flow {
        let (depth, count) = (self.state.doubts.len(), self.state.variables.len());
        frame.known[counted.counter] = Known::Number(counter);
        let mut flow = self.block(frame, &counted.body);
        let skipped = std::mem::take(&mut self.state.jumps[1]);
        if skipped != 0 && matches!(flow, Flow::Break | Flow::Return) {
            self.state.jumps[flow as usize - 1] |= skipped;
            flow = Flow::Next;
        }
        self.settle(depth);
        self.state.variables.truncate(count);
        if flow == Flow::Continue { Flow::Next } else { flow }
    }

    /// Surveys `count` iterations from `first`.
    fn cover(
        &mut self,
        frame: &mut Frame<'module>,
        counted: &'module Loop,
        facts: &LoopFacts,
        first: i128,
        count: i128,
    ) -> Flow {
        if count == 1 {
            return self.iteration(frame, counted, Estimate::point(first));
        }
        let (own, stride) = (1 << self.level.min(62), i128::from(counted.step));
        let is_known = |variable: &Value| matches!(frame.known[*variable], Known::Variable(number) if self.state.variables[number].0.sources == 0);
        if count > SHORT_LOOP || self.effort > self.order_effort || !facts.variables.iter().any(is_known) {
            let before = (self.state.clone(), self.steps.len(), self.touches.len(), self.footprints.len());
            (self.state.order, self.state.wiring) = (self.state.order & !own, 0);
            self.steps.push(ScriptStep::Repeat(count as u64));
            self.forget(frame, facts, own);
            self.state.doubts.extend(facts.leaves.then_some(own));
            let counter = Estimate {
                low: first,
                high: first + (count - 1) * stride,
                stride,
                sources: own,
                exact: true,
            };
            let flow = self.iteration(frame, counted, counter);
            if flow != Flow::Next {
                self.state.jumps[flow as usize - 1] |= own;
            }
            self.settle(before.0.doubts.len());
            let Findings { order, wiring, .. } = self.state;
            // A loop that goes round and round the same streams shows them all in its first turn.
            let may_teach = || {
                self.effort < self.order_effort
                    || !self.touches[before.2..].iter().all(|touch| self.was_named(touch, before.2))
            };
            let halve = wiring & own != 0
                && self.effort < WIRING_EFFORT
                && (wiring & DATA == 0 || count <= SHORT_LOOP)
                && may_teach()
                || order & (own | DATA) == own && self.regular && self.effort < self.order_effort;
            if !halve {
                self.forget(frame, facts, DATA);
                match self.steps.len() - before.1 {
                    1 => drop(self.steps.pop()),
                    length => self.steps.push(ScriptStep::End(length as u32)),
                }
                self.state.order |= before.0.order;
                self.state.wiring |= before.0.wiring;
                return Flow::Next;
            }
            self.state = before.0;
            self.steps.truncate(before.1);
            self.touches.truncate(before.2);
            self.footprints.truncate(before.3);
        }
        match self.cover(frame, counted, facts, first, count / 2) {
            Flow::Next => self.cover(frame, counted, facts, first + count / 2 * stride, count - count / 2),
            flow => flow,
        }
    }
}
