//! Chooses how each value, and each order, gets from one process to another.

use std::slice;

use alluvion_ir::analysis::{Access, free_values};
use alluvion_ir::storage::Memory;
use alluvion_ir::{Block, Kind, Operation, Value, walk};
use indexmap::IndexMap;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashSet;

use super::REQUEST;
use super::cost::hides_float_sum;
use super::processes::{Processes, last_writer, uses_of_numbers};
use super::rows::Lag;
use super::scope::Scope;
use crate::loops::{Conflict, conflicts, contains};
use crate::schedule::passes::streams::trace::{Known, Trace, evaluate, trace};

/// The depth of a stream that only has to smooth its ends' pace. Lookup tables hold this many for the price of two.
const SHALLOW: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Carrier {
    /// A stream of this many elements in each trip, which both ends take in the same order.
    Elements(usize),
    /// A stream of whole arrays, or of a variable's values. In hardware a large one is a double buffer.
    Whole,
    /// A stream of one operation's results.
    Number,
    /// The array stays where it is, and a token says when the reader may start. It holds the reason why
    /// [`Self::Rows`] will not do.
    Token(&'static str),
    /// The same, with a token for each trip of the writer's outer loop.
    Rows(Lag),
}

pub struct Link {
    /// For a token, one of the arrays that it guards.
    pub value: Value,
    pub carrier: Carrier,
    pub writer: usize,
    pub reader: usize,
    /// The statement after which the writer is done, and the reader's first and last that need it.
    pub after: usize,
    pub before: usize,
    pub until: usize,
    pub depth: usize,
}

impl Link {
    fn new(
        value: Value,
        carrier: Carrier,
        [after, before, until]: [usize; 3],
        processes: &Processes,
    ) -> Self {
        let [writer, reader] = [after, before].map(|statement| processes.process_of[&statement]);
        Self { value, carrier, writer, reader, after, before, until, depth: 1 }
    }

    /// Whether the reader waits for the end of a stage.
    pub fn is_barrier(&self, scope: &Scope, processes: &Processes) -> bool {
        !matches!(self.carrier, Carrier::Elements(_) | Carrier::Rows(_))
            && processes.stages(scope, self.writer)[0] <= self.after
    }
}

/// In the order of their readers.
pub fn choose(scope: &Scope, processes: &Processes) -> Vec<Link> {
    let process = |statement: usize| processes.process_of[&statement];
    let (mut links, mut sent) = (Vec::new(), FxHashSet::default());
    for (value, definition, user) in uses_of_numbers(scope) {
        if process(definition) != process(user) && sent.insert((value, process(user))) {
            links.push(Link::new(value, Carrier::Number, [definition, user, user], processes));
        }
    }
    // By the two processes, what a token must keep in order.
    let mut guarded = IndexMap::<[usize; 2], Vec<Conflict>>::new();
    for (&array, accesses) in &scope.accesses {
        // Every element of a local is written, if only with its first zero.
        let is_local = scope.locals.contains(&array);
        let own = if is_local { send_local(scope, processes, array) } else { Vec::new() };
        for conflict @ [first, second] in conflicts(accesses, accesses) {
            let ends = [process(first.statement), process(second.statement)];
            if first.statement < second.statement
                && ends[0] != ends[1]
                && own.iter().all(|link| link.reader != ends[1])
                && (is_local || scope.analysis.solver().may_meet(conflict, scope.depth))
            {
                guarded.entry(ends).or_default().push(conflict);
            }
        }
        links.extend(own);
    }
    for conflicts in guarded.values() {
        let after = conflicts.iter().map(|[first, _]| first.statement).fold(0, usize::max);
        let before = conflicts.iter().map(|[_, second]| second.statement).fold(usize::MAX, usize::min);
        let carrier =
            Lag::between(scope, [after, before], conflicts).map_or_else(Carrier::Token, Carrier::Rows);
        links.push(Link::new(conflicts[0][0].array, carrier, [after, before, before], processes));
    }
    links.sort_by_key(|link| link.reader);
    choose_depths(scope, processes, &mut links);
    links
}

/// The streams for a local. A reader that gets none shares the array itself.
fn send_local(scope: &Scope, processes: &Processes, array: Value) -> Vec<Link> {
    let mut users = IndexMap::<usize, Vec<&Access>>::new();
    for access in &scope.accesses[&array] {
        users.entry(processes.process_of[&access.statement]).or_default().push(access);
    }
    let owner = processes.process_of[&last_writer(&scope.accesses[&array])];
    let own = users.shift_remove(&owner).expect("the owner uses it");
    if users.is_empty() {
        return Vec::new();
    }
    let can_stream = !scope.is_small(array)
        && scope.memory(array) == Memory::default()
        && !scope.is_partitioned(array)
        && scope.implied_partitions(array).is_empty();
    let stores = Vec::from_iter(own.iter().copied().filter(|access| access.writes));
    let written = can_stream.then(|| order_of(scope, array, &stores)).flatten().map(|trace| trace.writes);
    let written =
        written.filter(|order| !order.is_empty() && FxHashSet::from_iter(order).len() == order.len());
    let link = |reads: &Vec<&Access>| {
        let is_in_order =
            |written: &&Vec<u32>| order_of(scope, array, reads).is_some_and(|trace| trace.reads == **written);
        let carrier = match written.as_ref().filter(is_in_order) {
            Some(written) => Carrier::Elements(written.len()),
            None if scope.is_handed_over(array) => Carrier::Whole,
            None => return None,
        };
        let places = [own[own.len() - 1], reads[0], reads[reads.len() - 1]].map(|access| access.statement);
        Some(Link::new(array, carrier, places, processes))
    };
    users.values().filter_map(link).collect()
}

/// What the statements of these accesses do to the array. `None` if data decides that, if an access plainly
/// comes more often than there are elements, or if a stream call in its place would do harm.
fn order_of(scope: &Scope, array: Value, accesses: &[&Access]) -> Option<Trace> {
    let mut statements = Vec::from_iter(accesses.iter().map(|access| access.statement));
    statements.dedup();
    let block: Block = statements.iter().map(|statement| scope.statements[*statement].clone()).collect();
    let count = scope.function.values.array(array).count() as u64;
    let is_frequent = |access: &&Access| {
        let trips = access.context.loops[scope.inner_depth()..].iter().map(|bounds| {
            let ([lower], [upper]) = (&bounds.lower[..], &bounds.upper[..]) else { return 0 };
            (upper.clone() - lower.clone())
                .as_constant()
                .map_or(0, |length| (length / bounds.step).max(0) as u64)
        });
        access.context.facts.is_empty() && trips.fold(1, u64::saturating_mul) > count
    };
    let is_unfit = |operation: &Operation| {
        let must_stay_free =
            operation.attributes.has(REQUEST) || hides_float_sum(operation, &scope.function.values);
        matches!(operation.kind, Kind::Call { .. })
            || must_stay_free && free_values(slice::from_ref(operation)).contains(&array)
    };
    if accesses.iter().any(is_frequent) || contains(&block, is_unfit) {
        return None;
    }
    let mut known = Known::new();
    walk(&scope.function.body, &mut |operation| evaluate(operation, scope.function, &mut known));
    trace(scope.module, scope.function, &block, array, &mut known)
}

/// For each process, the most barriers on a way to it. In the steady state it is that many trips behind.
pub fn levels(scope: &Scope, processes: &Processes, links: &[Link]) -> Vec<usize> {
    let mut levels = vec![0; processes.members.len()];
    for link in links {
        let reached = levels[link.writer] + usize::from(link.is_barrier(scope, processes));
        levels[link.reader] = levels[link.reader].max(reached);
    }
    levels
}

fn choose_depths(scope: &Scope, processes: &Processes, links: &mut [Link]) {
    debug_assert!(links.iter().all(|link| link.writer < link.reader));
    let levels = levels(scope, processes, links);
    for position in 0..links.len() {
        let mut joined = UnionFind::new(levels.len());
        for (_, other) in links.iter().enumerate().filter(|(other, _)| *other != position) {
            joined.union(other.writer, other.reader);
        }
        let link = &mut links[position];
        let trips = if scope.repeats { levels[link.reader] - levels[link.writer] + 1 } else { 1 };
        link.depth = match link.carrier {
            // Nothing else joins its two sides, so neither can wait for the other in a circle.
            Carrier::Elements(count) if !joined.equiv(link.writer, link.reader) => count.clamp(2, SHALLOW),
            Carrier::Elements(count) => (count * trips).max(2),
            Carrier::Rows(lag) => lag.rows as usize,
            Carrier::Number | Carrier::Token(_) if !scope.repeats => 1,
            _ => trips.max(2),
        };
    }
}
