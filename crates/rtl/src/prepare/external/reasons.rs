//! Says how each group of a kernel reaches memory, and why.

use alluvion_ir::{Kind, Span};

use super::network::Externals;
use super::plan::KernelPlan;
use super::scopes::Obstacle;
use super::services::Services;
use crate::bus::{Choice, Way};

fn line(span: &Span) -> String {
    span.position().map_or(String::new(), |(_, line, _)| format!(" at line {line}"))
}

fn obstacle(plan: &KernelPlan, group: usize) -> Option<String> {
    let operation = |node: usize| plan.tree().operation(node);
    Some(match *plan.scopes.obstacles.get(&group)? {
        Obstacle::Store(node) => format!("it may need what is stored{}", line(&operation(node).span)),
        Obstacle::Itself => "its own value decides where the next load goes, or whether there is one".into(),
        Obstacle::Other => "it serves with other loads that must wait".into(),
        Obstacle::Input(node) => {
            let input = match operation(node).kind {
                Kind::Stream { .. } => "the stream call",
                Kind::Call { .. } => "the call",
                _ => "the load",
            };
            format!("it depends on {input}{}", line(&operation(node).span))
        }
    })
}

fn describe(plan: &KernelPlan, services: &Services, number: usize) -> (Way, String) {
    let (tree, group) = (plan.tree(), &plan.groups()[number]);
    if plan.is_cached(group) {
        let cache = &services.caches[&group.array];
        let size = format!("{} lines of {} bytes", cache.lines, cache.line_bytes);
        return match obstacle(plan, number).filter(|_| !group.writes) {
            Some(obstacle) => {
                (Way::Cache, format!("read through a cache of {size}, a load at a time, because {obstacle}"))
            }
            None => (
                Way::Cache,
                format!("{} through a cache of {size}", if group.writes { "written" } else { "read" }),
            ),
        };
    }
    if group.writes {
        let burst = services.writers[services.served_by[&number]].burst;
        return match plan.is_in_order(group) {
            true => (
                Way::Bursts,
                format!("written in bursts of up to {burst} beats, as far as its stores are in order"),
            ),
            false => (Way::Scatter, "written a word at a time, because its stores are not in order".into()),
        };
    }
    let (fetch, (_, reader)) =
        (&plan.scopes.fetches[&number], &services.readers[services.served_by[&number]]);
    let (way, how) = match &fetch.run {
        _ if fetch.scope == group.leader() => (Way::Gather, "read when it is needed".into()),
        _ if fetch.is_checked => {
            let size = services.logs[&group.array].size;
            (
                Way::Log,
                format!(
                    "read ahead and checked against a log of {size} stores, because the loop may store what it reads"
                ),
            )
        }
        Some(_) => (
            Way::Bursts,
            format!("read ahead in bursts of up to {} beats, because its loads are in order", reader.burst),
        ),
        None => {
            let cause = if fetch.support.is_empty() {
                "its loads are not in order"
            } else {
                "data decides its loads"
            };
            (Way::Gather, format!("read ahead with up to {} words in flight, because {cause}", reader.depth))
        }
    };
    let outer = tree
        .loops_around(fetch.scope)
        .pop()
        .map(|outer| tree.counted(outer).map_or("while", |counted| tree.values.name(counted.counter)));
    match outer.zip(obstacle(plan, number)) {
        Some((outer, obstacle)) => {
            (way, format!("{how}; it waits for memory in each trip of `{outer}`, because {obstacle}"))
        }
        None => (way, how),
    }
}

pub fn choices(plan: &KernelPlan, services: &Services, externals: &Externals) -> Vec<Choice> {
    let choice = |number: usize| {
        let (group, (way, reason)) = (&plan.groups()[number], describe(plan, services, number));
        Choice {
            array: externals[&group.array],
            way,
            reason,
            span: plan.tree().operation(group.leader()).span.first_line(),
        }
    };
    (0..plan.groups().len()).map(choice).collect()
}
