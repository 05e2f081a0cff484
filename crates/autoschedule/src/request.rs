//! What is asked of the scheduler, and what it answers.

use std::sync::Arc;

use alluvion_cpu::Native;
use alluvion_ir::{Diagnostic, Module, Span};
use alluvion_rtl::part::Part;
use alluvion_rtl::{Options, Resources};
use alluvion_transform::schedule::Primitive;

use crate::amounts::{FLIP_FLOPS, KINDS, LOOKUP_TABLES};

/// The share of a chip's logic that can be filled with room left to route.
const ROUTABLE: f64 = 0.75;

/// Compiles a module for this processor, if it can.
pub type Linker<'host> = &'host dyn Fn(&Module) -> Option<Native>;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Fastest,
    /// The smallest design that takes at most this many cycles a call.
    Cycles(u64),
    /// The same, for the cycles between two trips of the top function's one loop.
    Interval(u64),
}

/// The most of each resource, in the order of [`Resources::NAMES`].
#[derive(Clone, Copy, Default)]
pub struct Limits(pub(crate) [Option<u64>; KINDS]);

impl Limits {
    /// Those that are named, and no more than the part has if it is a chip.
    pub fn new(budget: &[(String, u64)], part: &Part) -> Result<Self, Diagnostic> {
        let (mut limits, capacity) =
            (Self::default(), part.chip.iter().flat_map(|chip| chip.capacity.named()));
        let named = budget.iter().map(|(name, amount)| (name.as_str(), *amount, false));
        for (name, mut amount, is_chip) in named.chain(capacity.map(|(name, amount)| (name, amount, true))) {
            let Some(kind) = Resources::NAMES.iter().position(|known| *known == name) else {
                let problem =
                    format!("a budget has no field `{name}`; it takes {}", Resources::NAMES.join(", "));
                return Err(
                    Diagnostic::new("option", problem, &Span::default()).suggest(name, Resources::NAMES)
                );
            };
            if is_chip && [LOOKUP_TABLES, FLIP_FLOPS].contains(&kind) {
                amount = (amount as f64 * ROUTABLE) as u64;
            }
            limits.0[kind] = Some(limits.0[kind].map_or(amount, |known| known.min(amount)));
        }
        Ok(limits)
    }

    /// Each kind that is limited, with its limit.
    pub(crate) fn each(&self) -> impl Iterator<Item = (usize, u64)> {
        self.0.into_iter().enumerate().filter_map(|(kind, limit)| Some((kind, limit?)))
    }
}

#[derive(Clone)]
pub struct Request {
    pub limits: Limits,
    pub goal: Goal,
    /// Whether float sums may change their order.
    pub reassociates: bool,
    pub options: Options,
}

impl Request {
    /// The options with no chip, which spares a build the closing of its clock.
    pub(crate) fn unplaced(&self) -> Options {
        Options {
            part: Arc::new(Part { chip: None, ..Part::clone(&self.options.part) }),
            ..self.options.clone()
        }
    }
}

pub struct Plan {
    pub primitives: Vec<Primitive>,
    /// Exact. `None` if data decides them.
    pub cycles: Option<u64>,
    pub estimated_cycles: u64,
    /// If one was asked for.
    pub interval: Option<u64>,
    /// The cycles that the budget's units would need if none were ever idle.
    pub bound: Option<u64>,
    /// What stands in the way of a better design, for people to read.
    pub limit: String,
    pub nests: Vec<NestPlan>,
}

pub struct NestPlan {
    pub function: String,
    pub span: Span,
    pub lanes: u64,
    /// Estimated, over all its runs.
    pub cycles: u64,
}
