//! Says what became of each of the user's loops, and what would make it faster.
//!
//! Advice is given as calls on a schedule `s`, with the names that primitives take. Those that could be refused
//! are first tried on a copy of the user's module.

mod ports;
mod recurrences;
mod source;

use std::ops::Range;
use std::slice;

use alluvion_ir::analysis::{Ranges, defined_values};
use alluvion_ir::{Affine, Diagnostic, Function, Key, Kind, Module, Operation, Span, contains, find, walk};
use alluvion_transform::loops::unrolled_extent;
use cranelift_entity::EntityRef;
use source::{Source, SourceLoop, are_same};

use crate::circuit::{Cause, StepId, StepLogic};
use crate::design::Design;
use crate::prepared::{FLATTEN, UNROLLS_INSIDE, is_fence, is_straight};
use crate::schedule::{Obstacle, StepSchedule};
use crate::timing::{Pipeline, Step};

/// Unrolling is advised only for inner loops that come to so many trips.
const MAX_ADVISED_TRIPS: usize = 256;
const ADVISED_COPIES: i64 = 4;

/// A loop of the hardware: a pipeline, or one that holds several steps.
pub struct LoopAdvice {
    /// The names that primitives take for it, or for the loops that were flattened into it.
    pub axes: Vec<String>,
    /// The same without the function's name, where that is the hardware's. It is empty for a copy or a fill.
    pub name: String,
    pub span: Span,
    /// Its positions in the function's timing table.
    pub steps: Range<usize>,
    pub is_pipelined: bool,
    /// Whether the compiler chose to unroll loops inside it.
    pub unrolls_inside: bool,
    /// Why it is not pipelined or misses its interval, and what helps.
    pub limit: Option<Diagnostic>,
}

pub struct Advisor<'design> {
    design: &'design Design,
    source: Source<'design>,
}

/// One pipeline, as each stage of the compiler has it.
struct PipelineAt<'design> {
    function: &'design Function,
    /// The innermost loop.
    operation: &'design Operation,
    levels: Vec<(&'design str, &'design Span)>,
    innermost: Option<&'design SourceLoop<'design>>,
    logic: &'design StepLogic,
    schedule: &'design StepSchedule,
    pipeline: &'design Pipeline,
}

/// Such as `` `s.unroll("i")` and `s.unroll("j")` ``.
fn calls(calls: &[String]) -> String {
    let quoted: Vec<_> = calls.iter().map(|call| format!("`{call}`")).collect();
    match quoted.split_last() {
        Some((last, before @ [_, ..])) => format!("{} and {last}", before.join(", ")),
        _ => quoted.concat(),
    }
}

fn is_loop(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::For(_) | Kind::While { .. }) && !is_straight(slice::from_ref(operation))
}

fn is_pipeline(operation: &Operation) -> bool {
    is_loop(operation)
        && (operation.attributes.has(FLATTEN) || operation.blocks().all(|body| is_straight(body)))
}

/// The outermost loops inside a statement.
fn loops_in(operation: &Operation) -> Vec<&Operation> {
    operation
        .blocks()
        .flatten()
        .flat_map(|inner| if is_loop(inner) { vec![inner] } else { loops_in(inner) })
        .collect()
}

/// The trips of the innermost loops inside a statement, or the loop that has no bound.
fn trips_inside<'block>(operation: &'block Operation, ranges: &Ranges) -> Result<usize, &'block Operation> {
    loops_in(operation).into_iter().try_fold(0usize, |total, inner| {
        let (_, copies) =
            inner.as_loop().and_then(|counted| unrolled_extent(counted, ranges)).ok_or(inner)?;
        Ok(total.saturating_add(copies.saturating_mul(trips_inside(inner, ranges)?.max(1))))
    })
}

fn steps_in(operation: &Operation) -> Option<Range<usize>> {
    let mut steps = Vec::new();
    walk(slice::from_ref(operation), &mut |inner| steps.extend(Step::begun_by(inner)));
    Some(*steps.first()?..steps.last()? + 1)
}

impl<'design> Advisor<'design> {
    /// `source` is the module as the user scheduled it.
    pub fn new(design: &'design Design, source: &'design Module) -> Self {
        Self { design, source: Source::new(source) }
    }

    /// Those of one function of the hardware, each before the loops inside it.
    pub fn loops(&self, function: &str) -> Vec<LoopAdvice> {
        let function = &self.design.program.functions[function];
        let (ranges, mut found) = (Ranges::new(function), Vec::new());
        let mut open: Vec<_> = function.body.iter().rev().collect();
        while let Some(operation) = open.pop() {
            if is_pipeline(operation) {
                found.extend(self.pipelined(function, operation));
                continue;
            } else if is_loop(operation) {
                found.extend(self.not_pipelined(function, operation, &ranges));
            }
            open.extend(Vec::from_iter(operation.blocks().flatten()).into_iter().rev());
        }
        found
    }

    /// A loop with no limit yet. Each level is a name in the hardware, and a span in its nest.
    fn named(
        &self,
        function: &Function,
        levels: &[(&str, &Span)],
        operation: &Operation,
    ) -> Option<LoopAdvice> {
        let (mut axes, mut names) = (Vec::new(), Vec::new());
        for &(name, span) in levels {
            let found = self.source.find_loop(&function.name, name, span);
            axes.extend(found.map(|found| self.source.axis(found)));
            names.extend(match found {
                _ if name.is_empty() => None,
                Some(found) if function.name.starts_with(&found.function.name) => Some(found.name.clone()),
                Some(found) => Some(self.source.axis(found)),
                None => Some(name.to_owned()),
            });
        }
        Some(LoopAdvice {
            axes,
            name: names.join(", "),
            span: operation.span.clone(),
            steps: steps_in(operation)?,
            is_pipelined: false,
            unrolls_inside: false,
            limit: None,
        })
    }

    fn not_pipelined(
        &self,
        function: &Function,
        operation: &Operation,
        ranges: &Ranges,
    ) -> Option<LoopAdvice> {
        let own = operation.as_loop().map_or("while", |counted| function.values.name(counted.counter));
        let mut advice = self.named(function, &[(own, &operation.span)], operation)?;
        let (inner, subject) = (loops_in(operation), subject(&advice.name));
        // A pass made it, as to start a pipeline again after a wrong guess.
        let is_added =
            operation.as_loop().is_none() && inner.iter().any(|each| are_same(&each.span, &operation.span));
        if is_added || advice.name.is_empty() {
            return None;
        }
        let hands_over = |each: &Operation| matches!(each.kind, Kind::Call { .. }) || is_fence(each);
        let reason = match inner[..] {
            _ if contains(slice::from_ref(operation), hands_over) => {
                return Some(advice);
            }
            [_] => "the loop inside it drains in every trip".into(),
            _ => format!("the {} loops inside it take turns", inner.len()),
        };
        let remark = Diagnostic::remark(
            "interval",
            format!("{subject} is not pipelined, because {reason}"),
            &operation.span,
        );
        let unrolling = match (&operation.kind, &advice.axes[..]) {
            (Kind::For(_), [axis]) if !operation.attributes.has(Key::PIPELINE) => {
                vec![format!("s.pipeline({axis:?})")]
            }
            (Kind::While { .. }, _) => {
                let inside = self.source.loops_in_while(&function.name, &operation.span);
                inside.into_iter().map(|each| format!("s.unroll({:?})", self.source.axis(each))).collect()
            }
            _ => Vec::new(),
        };
        advice.limit = Some(match trips_inside(operation, ranges) {
            Ok(trips) if trips <= MAX_ADVISED_TRIPS && !unrolling.is_empty() => remark.help(format!(
                "unroll the {trips} trips inside it with {}, which takes more area",
                calls(&unrolling)
            )),
            Ok(_) => remark,
            Err(open) => remark.note(&open.span, "this has no bound, so it cannot be unrolled"),
        });
        Some(advice)
    }

    fn pipeline_at<'own>(
        &'own self,
        function: &'own Function,
        nest: &'own Operation,
    ) -> Option<PipelineAt<'own>> {
        let (mut operation, mut spans) = (nest, vec![&nest.span]);
        while operation.attributes.has(FLATTEN) {
            operation = &operation.as_loop()?.body[0];
            spans.push(&operation.span);
        }
        let (scheduled, step) = (&self.design.circuits()[&function.name], StepId::new(steps_in(nest)?.start));
        let (logic, schedule) = (&scheduled.circuit.steps[step], &scheduled.schedules[step]);
        let pipeline = schedule.timing.pipeline.as_ref()?;
        // A `while` may stand for several loops.
        let levels = pipeline
            .loops
            .iter()
            .zip(spans)
            .flat_map(|(names, span)| names.split(", ").map(move |name| (name, span)));
        let levels: Vec<_> = levels.collect();
        let innermost =
            levels.last().and_then(|(name, span)| self.source.find_loop(&function.name, name, span));
        Some(PipelineAt { function, operation, levels, innermost, logic, schedule, pipeline })
    }

    fn pipelined(&self, function: &Function, nest: &Operation) -> Option<LoopAdvice> {
        let at = self.pipeline_at(function, nest)?;
        let mut advice = self.named(function, &at.levels, at.operation)?;
        advice.is_pipelined = true;
        advice.unrolls_inside = contains(slice::from_ref(nest), |each| each.attributes.has(UNROLLS_INSIDE));
        advice.limit = at.pipeline.limit.as_ref().map(|limit| {
            // The scheduler knows a loop only by its counter.
            let own = advice.name.rsplit(", ").next().unwrap_or_default();
            let rest = limit.message().find(" starts every ").map(|start| &limit.message()[start..]);
            let message = rest.map_or(limit.message().into(), |rest| subject(own) + rest);
            let remark = Diagnostic::remark("interval", message, limit.span());
            self.shorten(&at).or(limit.advice().map(Into::into)).into_iter().fold(remark, Diagnostic::help)
        });
        Some(advice)
    }

    /// What is more to the point than the scheduler's own help.
    fn shorten(&self, at: &PipelineAt) -> Option<String> {
        match at.schedule.obstacle? {
            Obstacle::Port(_) => {
                let arrays = ports::traffic(slice::from_ref(at.operation));
                let partitions = self
                    .partitions(at.function, &arrays, at.pipeline.wanted)
                    .filter(|all| !all.is_empty())?;
                Some(format!("give it more banks with {}", calls(&partitions)))
            }
            Obstacle::Order(dependence) => {
                let (Cause::Storage(storage) | Cause::Conflict(storage, _)) = dependence.cause else {
                    return None;
                };
                let storage = &self.design.circuits()[&at.function.name].circuit.storages[storage];
                Some(self.shorten_recurrence(at, &dependence, storage))
            }
            Obstacle::Exit => None,
        }
    }

    /// The calls that make the pipeline in this step do several trips at once, each with ports of its own.
    pub fn widening(&self, function: &str, step: usize) -> Option<String> {
        let function = &self.design.program.functions[function];
        let is_it =
            |each: &Operation| is_pipeline(each) && steps_in(each).is_some_and(|steps| steps.start == step);
        let at = self.pipeline_at(function, find(&function.body, is_it)?)?;
        let (counted, own) = (at.operation.as_loop()?, at.innermost?);
        let is_serial = |each: &Operation| each.is_jump() || matches!(each.kind, Kind::Stream { .. });
        let is_short = counted.trip_count().is_some_and(|trips| trips < ADVISED_COPIES as u64);
        if is_short
            || own.operation.attributes.has(Key::UNROLL)
            || contains(&counted.body, is_serial)
            || recurrences::limits_unrolling(&at, ADVISED_COPIES as usize)
        {
            return None;
        }
        let mut arrays = ports::traffic(&counted.body);
        for traffic in arrays.values_mut() {
            let copies = (0..ADVISED_COPIES).flat_map(|copy| {
                let position = Affine::from(counted.counter) * ADVISED_COPIES + copy;
                let moved = move |index: &Affine| index.substitute(counted.counter, &position);
                traffic
                    .accesses
                    .iter()
                    .map(move |(writes, indices)| (*writes, indices.iter().map(&moved).collect()))
            });
            traffic.accesses = copies.collect();
        }
        // A subscript that comes from data differs from copy to copy, which the above does not show.
        let inner = defined_values(&counted.body);
        let mut subscripts =
            arrays.values().flat_map(|traffic| &traffic.accesses).flat_map(|(_, indices)| indices);
        if subscripts.any(|index| index.uses_any(|value| inner.contains(&value))) {
            return None;
        }
        let unroll = format!("s.unroll({:?}, {ADVISED_COPIES})", self.source.axis(own));
        Some(calls(&[vec![unroll], self.partitions(at.function, &arrays, 1)?].concat()))
    }
}

/// Such as ``loop `i, j` ``.
pub fn subject(name: &str) -> String {
    if name.is_empty() { "the loop".into() } else { format!("loop `{name}`") }
}
