//! The timing table and the stall rule. The SystemVerilog is written from them, and the timed
//! simulator reads them, so the two agree to the cycle.
//!
//! A function runs one [`Step`] after another. A step is a row of *stages*, through which
//! *iterations* move: one for straight code, and one for each trip of a pipelined loop. Choosing the
//! next step takes no time.
//!
//! With `enter(n, s)` and `leave(n, s)` the first and last cycle that iteration `n` spends in stage
//! `s`, the whole rule is:
//!
//! ```text
//! enter(0, 0) = 1 + the cycle in which the step before was left; 0 for the top function's first step
//! enter(n, 0) = 1 + leave(n - 1, interval - 1)
//! enter(n, s) = 1 + leave(n, s - 1)
//! free(n, s)  = max(enter(n, s), leave(n - 1, s + interval))      the second only if that stage exists
//! call        = max(free(n, s), the stage's call before it, the cycle from which its stream allows it)
//! leave(n, s) = max(free(n, s), the stage's calls)
//! ```
//!
//! So a stage that waits holds up only the iterations behind it, and those ahead drain. Only the
//! stream calls that an iteration really makes count. A step is left when its last iteration leaves
//! its last stage, and a run takes one cycle more than the number of the cycle in which that last happens.
//!
//! A stream shows what was done to it from the next cycle on: get number `k` can happen one cycle after
//! put number `k`, and put number `k` one cycle after get number `k - depth`. A call that does not block
//! never waits for its stream, and sees the calls of earlier cycles only. The streams of a region are
//! emptied when it starts, except for host pipes.
//!
//! A loop may start iterations before it knows that it goes on. Those that it drops are not counted here: they
//! make no call, and hold up no other. In a loop with an [`Interlock`], that stage has one more bound:
//!
//! ```text
//! leave(n, stage) > leave(m, stage + span - 1)      if m < n, and m claims an element that n checks
//! ```
//!
//! A step that [launches](Step::launches) enters the first step of each of its calls in the cycle in
//! which it is entered itself, and is left one cycle after the last of them leaves its last step.

use alluvion_ir::{Diagnostic, Key, Kind, Operation, Span};

#[derive(Clone, Debug, Default)]
pub struct Step {
    /// The number of stages; at least 1, and at least the interval.
    pub depth: usize,
    /// Whether it runs the `Call`s that follow its mark, all at once. It does nothing else.
    pub launches: bool,
    pub pipeline: Option<Pipeline>,
    pub span: Span,
}

/// A step whose iterations overlap. Another step always comes between two runs of it.
#[derive(Clone, Debug)]
pub struct Pipeline {
    /// The loops that were flattened into it, outermost first.
    pub loops: Vec<String>,
    /// The least number of stages between one iteration and the next.
    pub interval: usize,
    /// What the schedule asked for, or 1.
    pub wanted: usize,
    /// The iterations of one run, if that is a constant.
    pub trips: Option<u64>,
    /// Why the interval is longer than wanted, on the user's line.
    pub limit: Option<Diagnostic>,
    pub interlock: Option<Interlock>,
    /// What it does about hazards, for people to read.
    pub remedies: Vec<String>,
}

/// Where an iteration waits for the updates that it needs. The loop's stream calls all block. None is in this
/// stage, and only puts come after it.
#[derive(Clone, Debug)]
pub struct Interlock {
    pub stage: usize,
    /// The last stage within the spans in which an iteration can be held: this one, unless a `put` comes later.
    pub last_wait: usize,
    /// For each array or variable that it watches, the stages from this one to the one after its last write
    /// and after `last_wait`.
    pub spans: Vec<usize>,
}

impl Interlock {
    /// A comparator for each stage makes a longer one too large.
    pub const MAX_SPAN: usize = 256;
    /// On a load: the iteration checks its element. It gives the position in [`Self::spans`].
    pub const CHECKS: Key<i64> = Key::internal("rtl.checks");
    /// On a store, or on a load that speaks for one: the iteration claims its element.
    pub const CLAIMS: Key<i64> = Key::internal("rtl.claims");
}

impl Pipeline {
    /// Such as `i, j` or `matmul_0.L_0, L_1`. It is empty for a loop that only copies or fills an array.
    pub fn name(&self) -> String {
        let mut names = self.loops.iter().filter(|name| !name.is_empty());
        let Some(first) = names.next() else { return String::new() };
        let nest = first.find(".L_").map_or("", |end| &first[..=end]);
        names.fold(first.clone(), |all, name| format!("{all}, {}", name.strip_prefix(nest).unwrap_or(name)))
    }
}

impl Step {
    pub fn interlock(&self) -> Option<&Interlock> {
        self.pipeline.as_ref()?.interlock.as_ref()
    }

    /// In [`crate::Design::program`], each iteration of a step begins with a mark that gives the step's
    /// position in its function's table.
    pub fn begun_by(operation: &Operation) -> Option<usize> {
        if let Kind::Step(position) = operation.kind { Some(position) } else { None }
    }

    /// The stage of a stream call. Within an iteration, stages never fall from one call to the next.
    pub fn stage_of(call: &Operation) -> Option<usize> {
        call.attributes.get(Key::STAGE).map(|stage| stage as usize)
    }

    pub fn mark(position: usize, span: &Span) -> Operation {
        Operation::new(Kind::Step(position), &[], span)
    }

    pub fn set_stage(call: &mut Operation, stage: usize) {
        call.attributes.set(Key::STAGE, stage as i64);
    }
}
