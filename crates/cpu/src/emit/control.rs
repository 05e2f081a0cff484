//! Branches and loops, and the polls that let the host interrupt a long one.

use crate::optimize::{LANES, SHAPED, THREADS};
use alluvion_ir::{Affine, Diagnostic, Kind, Loop, Operation, Scalar, Value};
use alluvion_native::ContextField;

use super::cost::{POLLED_COST, most_iterations};
use super::function::Emitter;
use super::sweep::swept;
use super::{compute, instruction};

type Emitted = Result<(), Diagnostic>;

/// The most operations that a shaped loop may run and still be worth unrolling.
const MAX_UNROLLED: u64 = 160;

impl<'module> Emitter<'_, 'module> {
    pub fn start(&mut self, label: &str) {
        self.body.extend([label, ":\n"]);
    }

    /// Ends the current block by falling into a new one.
    pub fn enter(&mut self, label: &str) {
        instruction!(self, "br label %{label}");
        self.start(label);
    }

    /// Emits the rare path for when `condition` fails. That path must end its own block.
    pub fn unless_likely(&mut self, condition: &str, rare: impl FnOnce(&mut Self)) {
        let (unusual, usual) = (self.fresh("rare"), self.fresh("usual"));
        instruction!(
            self,
            "br i1 {condition}, label %{usual}, label %{unusual}, !prof !{{!\"branch_weights\", i32 2000, i32 1}}"
        );
        self.start(&unusual);
        rare(self);
        self.start(&usual);
    }

    pub fn return_if_failed(&mut self, status: &str) {
        let succeeded = compute!(self, "icmp eq i32 {status}, 0");
        self.unless_likely(&succeeded, |emitter| instruction!(emitter, "ret i32 {status}"));
    }

    /// Takes `cost` from the fuel, and polls the host when none is left.
    pub fn spend(&mut self, cost: &str) {
        self.unit.image.brief = false;
        let address = self.context_address(ContextField::Fuel);
        let fuel = compute!(self, "load i64, ptr {address}");
        let left = compute!(self, "sub i64 {fuel}, {cost}");
        instruction!(self, "store i64 {left}, ptr {address}");
        let (enough, resume) = (compute!(self, "icmp sgt i64 {left}, 0"), self.fresh("resume"));
        self.unless_likely(&enough, |emitter| {
            let poll = emitter.context_field(ContextField::Poll, "ptr");
            let status = compute!(emitter, "call i32 {poll}(ptr %context) cold");
            emitter.return_if_failed(&status);
            instruction!(emitter, "br label %{resume}");
        });
        self.enter(&resume);
    }

    fn cost(&self, block: &[Operation]) -> u64 {
        self.unit.costs.of_block(block, &self.function.values, &self.ranges).min(POLLED_COST + 1)
    }

    pub fn jump(&mut self, kind: &Kind) {
        match (kind, self.jump_targets.last()) {
            (Kind::Continue, Some((target, _))) | (Kind::Break, Some((_, target))) => {
                instruction!(self, "br label %{target}")
            }
            _ => instruction!(self, "ret i32 0"),
        }
        let unreached = self.fresh("unreached");
        self.start(&unreached);
    }

    pub fn branch(
        &mut self,
        condition: Value,
        then: &'module [Operation],
        otherwise: &'module [Operation],
    ) -> Emitted {
        let labels = ["then", "else", "merge"].map(|stem| self.fresh(stem));
        instruction!(self, "br i1 {}, label %{}, label %{}", self.operands[condition], labels[0], labels[1]);
        for (label, block) in labels.iter().zip([then, otherwise]) {
            self.start(label);
            self.block(block)?;
            instruction!(self, "br label %{}", labels[2]);
        }
        self.start(&labels[2]);
        Ok(())
    }

    fn loop_body(&mut self, body: &'module [Operation], next: &str, exit: &str) -> Emitted {
        self.jump_targets.push((next.to_owned(), exit.to_owned()));
        self.block(body)?;
        self.jump_targets.pop();
        Ok(())
    }

    pub fn while_loop(
        &mut self,
        test: &'module [Operation],
        condition: Value,
        body: &'module [Operation],
    ) -> Emitted {
        self.unit.has_plain_loops = true;
        let [head, inside, exit] = ["while", "do", "done"].map(|stem| self.fresh(stem));
        self.enter(&head);
        let cost = self.cost(test) + self.cost(body);
        if !self.suspends_soon(test, cost) && !self.suspends_soon(body, cost) {
            self.spend(&cost.to_string());
        }
        self.block(test)?;
        instruction!(self, "br i1 {}, label %{inside}, label %{exit}", self.operands[condition]);
        self.start(&inside);
        self.loop_body(body, &head, &exit)?;
        instruction!(self, "br label %{head}");
        self.start(&exit);
        Ok(())
    }

    /// `function` is LLVM's `smax` or `smin`.
    pub fn bound(&mut self, expressions: &[Affine], function: &str) -> String {
        let first = self.affine(&expressions[0]);
        expressions[1..].iter().fold(first, |bound, next| {
            let next = self.affine(next);
            self.intrinsic(function, Scalar::Index, &[&bound, &next])
        })
    }

    pub fn counted_loop(&mut self, operation: &'module Operation, counted: &'module Loop) -> Emitted {
        if let Some(width) = operation.attributes.get(LANES) {
            return self.lockstep_loop(operation, counted, width as usize);
        }
        if let Some(grain) = operation.attributes.get(THREADS) {
            return self.shared_loop(operation, counted, grain);
        }
        let (lower, upper) = (self.bound(&counted.lower, "smax"), self.bound(&counted.upper, "smin"));
        self.loop_between(operation, counted, &lower, &upper)
    }

    pub fn loop_between(
        &mut self,
        operation: &Operation,
        counted: &'module Loop,
        lower: &str,
        upper: &str,
    ) -> Emitted {
        let shaped = (self.lanes.is_some() || operation.attributes.has(SHAPED))
            && counted
                .trip_count()
                .is_none_or(|count| count.saturating_mul(self.cost(&counted.body)) > MAX_UNROLLED);
        let innermost = counted.body.iter().all(|inner| inner.as_loop().is_none());
        self.unit.has_plain_loops |= innermost && self.lanes.is_none() && !operation.attributes.has(SHAPED);
        self.shaped = shaped;
        let (counter, step, exit) = (format!("%{}", counted.counter), counted.step, self.fresh("done"));
        self.operands[counted.counter] = counter.clone();
        let may_overflow = |emitter: &Self, step: i64| {
            !Scalar::Index.holds_raw(&(emitter.ranges.of_affine(&counted.counter.into()).high + step))
        };
        let cost = self.cost(&counted.body);
        let polls = most_iterations(counted, &self.ranges).saturating_mul(cost) > POLLED_COST
            && !self.suspends_soon(&counted.body, cost);
        // A poll inside would keep the loop from vectorising, so it runs in stretches between polls.
        let stretch = (POLLED_COST / cost).max(1) as i64;
        let Some(span) = stretch.checked_mul(step).filter(|_| polls && cost < 1 << 12) else {
            if let Some(lanes) = swept(counted).filter(|_| !polls) {
                self.shaped = false;
                return self.sweep(counted, lanes, [lower, upper], &exit);
            }
            return self.count(
                &counter,
                (lower, upper, step, may_overflow(self, step)),
                &exit,
                |emitter, next| {
                    if polls {
                        emitter.spend(&cost.to_string());
                    }
                    emitter.loop_body(&counted.body, next, &exit)
                },
            );
        };
        let start = format!("{counter}.stretch");
        self.count(&start, (lower, upper, span, may_overflow(self, span)), &exit, |emitter, _| {
            let remaining = compute!(emitter, "sub i64 {upper}, {start}");
            let length = emitter.intrinsic("umin", Scalar::Index, &[&remaining, &span.to_string()]);
            let iterations = compute!(emitter, "udiv i64 {length}, {step}");
            let spent = compute!(emitter, "mul i64 {iterations}, {cost}");
            emitter.spend(&spent);
            let (end, stretch_exit) =
                (compute!(emitter, "add nsw i64 {start}, {length}"), emitter.fresh("stretched"));
            if let Some(lanes) = swept(counted) {
                return emitter.sweep(counted, lanes, [&start, &end], &stretch_exit);
            }
            let range = (start.as_str(), end.as_str(), step, may_overflow(emitter, step));
            emitter.shaped = shaped;
            emitter.count(&counter, range, &stretch_exit, |emitter, next| {
                emitter.loop_body(&counted.body, next, &exit)
            })
        })
    }

    /// A loop over `(lower, upper, step, may_overflow)`, the last saying whether a step past the
    /// end can wrap. `body` is given the label that ends an iteration.
    pub fn count(
        &mut self,
        counter: &str,
        (lower, upper, step, may_overflow): (&str, &str, i64, bool),
        exit: &str,
        body: impl FnOnce(&mut Self, &str) -> Emitted,
    ) -> Emitted {
        let [before, inside, next] = ["before", "loop", "next"].map(|stem| self.fresh(stem));
        let hints =
            if std::mem::take(&mut self.shaped) { self.unit.leave_loop_alone() } else { String::new() };
        let runs = compute!(self, "icmp slt i64 {lower}, {upper}");
        instruction!(self, "br i1 {runs}, label %{before}, label %{exit}");
        self.start(&before);
        self.enter(&inside);
        instruction!(self, "{counter} = phi i64 [{lower}, %{before}], [{counter}.next, %{next}]");
        body(self, &next)?;
        self.enter(&next);
        instruction!(self, "{counter}.next = add nsw i64 {counter}, {step}");
        let repeats = if may_overflow {
            let remaining = compute!(self, "sub i64 {upper}, {counter}");
            compute!(self, "icmp ugt i64 {remaining}, {step}")
        } else {
            compute!(self, "icmp slt i64 {counter}.next, {upper}")
        };
        instruction!(self, "br i1 {repeats}, label %{inside}, label %{exit}{hints}");
        self.start(exit);
        Ok(())
    }
}
