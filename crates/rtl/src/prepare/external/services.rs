//! Gives each group of a kernel its reader, its writer or its cache. Those that never run at once share them.

use std::collections::BTreeMap;

use alluvion_ir::{Builder, Value};
use indexmap::IndexMap;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use super::caches::Cache;
use super::groups::Group;
use super::logs::Log;
use super::memory::piece_bytes;
use super::network::{DEEPEST, Network};
use super::plan::{Chain, KernelPlan};
use super::readers::{Demand, Reader};
use super::rows::{Feed, Rows};
use super::writers::{Supply, Writer};

/// Within one statement, an array with more kinds of stores that never meet has one writer for them all.
const MAX_WRITERS: usize = 8;

/// A generated kernel that runs slices: the number of loops around its scopes, and its stage. Scopes at one depth
/// follow each other.
pub type StageId = (usize, usize);

#[derive(Default)]
pub struct Services {
    /// Each with the stage that asks of it.
    pub readers: Vec<(StageId, Reader)>,
    pub writers: Vec<Writer>,
    /// By the array.
    pub caches: IndexMap<Value, Cache>,
    pub logs: IndexMap<Value, Log>,
    /// By the array and the scope of the loads that are checked against a log. Scopes may differ in the stage that asks.
    pub permits: FxHashMap<(Value, usize), Value>,
    /// For each group, its position in `readers` or in `writers`.
    pub served_by: FxHashMap<usize, usize>,
    /// By a group and a stage that is passed its value.
    pub forwards: FxHashMap<(usize, usize), Value>,
    /// Each with the stage that passes it the bounds.
    pub feeds: Vec<(StageId, Feed)>,
}

impl Services {
    pub fn new(
        builder: &mut Builder,
        network: &mut Network,
        plan: &KernelPlan,
        chains: &BTreeMap<usize, Chain>,
        cache_bytes: i64,
    ) -> Self {
        let mut services = Self::default();
        services.add_readers(builder, network, plan, chains);
        services.add_writers(builder, network, plan);
        for (array, _) in &plan.scopes.cached {
            let mut own = plan.groups().iter().filter(|group| group.array == *array && plan.is_cached(group));
            builder.span =
                plan.tree().operation(own.clone().next().expect("it has a load").leader()).span.clone();
            let is_written = own.any(|group| group.writes);
            services
                .caches
                .entry(*array)
                .or_insert_with(|| network.cache(builder, *array, is_written, cache_bytes));
        }
        for (array, statement) in &plan.scopes.logged {
            builder.span = plan.tree().operation(*statement).span.first_line();
            services.logs.entry(*array).or_insert_with(|| network.log(builder, *array, cache_bytes));
        }
        services.add_permits(builder, network, plan);
        services
    }

    /// The position in `writers` of the one whose stores a group of loads is checked against.
    pub fn logged_writer(&self, plan: &KernelPlan, loads: &Group) -> usize {
        let is_own = |other: &Group| other.writes && plan.place(other) == plan.place(loads);
        self.served_by[&plan.groups().iter().position(is_own).expect("a store is why it is checked")]
    }

    fn add_permits(&mut self, builder: &mut Builder, network: &mut Network, plan: &KernelPlan) {
        let mut by_writer = IndexMap::<usize, Vec<Value>>::new();
        for (group, fetch) in plan.scopes.fetches.iter().filter(|(_, fetch)| fetch.is_checked) {
            let (group, writer) = (&plan.groups()[*group], self.logged_writer(plan, &plan.groups()[*group]));
            self.permits.entry((group.array, fetch.scope)).or_insert_with(|| {
                let name = format!("{}_permits", builder.values.name(group.array));
                let permits = network.stream(builder, &name, 1, 2);
                by_writer.entry(writer).or_default().push(permits);
                permits
            });
        }
        for (writer, permits) in by_writer {
            network.add_courier(builder, &mut self.writers[writer], permits);
        }
    }

    fn add_readers(
        &mut self,
        builder: &mut Builder,
        network: &mut Network,
        plan: &KernelPlan,
        chains: &BTreeMap<usize, Chain>,
    ) {
        let mut demands = IndexMap::<_, (Demand, usize)>::new();
        for (&scope, chain) in chains {
            let (depth, mut taken) =
                (plan.tree().loops_around(scope).len(), FxHashMap::<_, usize>::default());
            for (&group, users) in &chain.users {
                let (load, stage) = (plan.load(group), plan.scopes.fetches[&group].stage);
                let picker = Some(users[0]).filter(|user| *user != chain.kernel());
                let kind = ((depth, stage), picker, network.port_of(load.group.array), load.has_runs());
                let count = *taken.entry(kind).and_modify(|count| *count += 1).or_default();
                let entry = demands.entry((kind, count));
                self.served_by.insert(group, entry.index());
                let (demand, _) =
                    entry.or_insert((Demand { has_runs: load.has_runs(), ..Demand::default() }, group));
                if !demand.arrays.contains(&load.group.array) {
                    demand.arrays.push(load.group.array);
                }
                // A load that is its own scope has one request under way.
                demand.rate = demand.rate.max(if scope == load.group.leader() { 0.0 } else { load.rate() });
                demand.waits = demand.waits.max(users[0] - stage);
                self.add_forwards(builder, network, plan, chain, (group, depth));
            }
        }
        for (((stage, ..), _), (demand, group)) in demands {
            builder.span = plan.tree().operation(plan.groups()[group].leader()).span.clone();
            self.readers.push((stage, network.reader(builder, &demand)));
        }
    }

    /// `depth` is the number of loops around the group's scope.
    fn add_forwards(
        &mut self,
        builder: &mut Builder,
        network: &mut Network,
        plan: &KernelPlan,
        chain: &Chain,
        (group, depth): (usize, usize),
    ) {
        let (own, users) = (&plan.groups()[group], &chain.users[&group]);
        let rows = (users.len() > 1).then(|| Rows::find(plan, group)).flatten();
        for &user in &users[1..] {
            let needs_bounds = |rows: &Rows| {
                chain.users.iter().any(|(other, pickers)| {
                    let (fetch, load) = (&plan.scopes.fetches[other], plan.load(*other));
                    load.run.is_some_and(|run| run.outermost() == rows.inner)
                        && (fetch.stage == user || pickers[0] == user && load.is_primed())
                })
            };
            let room = (network.latency() * (user - users[0])).next_power_of_two().min(DEEPEST);
            if let Some(rows) = rows.clone().filter(|rows| !needs_bounds(rows)) {
                self.feeds.push(((depth, users[0]), network.feed(builder, plan.tree(), rows, user, room)));
            } else {
                let name = format!("{}_values", builder.values.name(own.array));
                self.forwards
                    .insert((group, user), network.stream(builder, &name, 8 * own.bytes as u32, room));
            }
        }
    }

    fn add_writers(&mut self, builder: &mut Builder, network: &mut Network, plan: &KernelPlan) {
        let (tree, groups) = (plan.tree(), plan.groups());
        let mut places = IndexMap::<_, Vec<usize>>::new();
        for (number, group) in
            groups.iter().enumerate().filter(|(_, group)| group.writes && !plan.is_cached(group))
        {
            places.entry((tree.statement(group.leader()), group.array)).or_default().push(number);
        }
        let (mut supplies, mut taken) =
            (IndexMap::<_, (Supply, usize)>::new(), FxHashMap::<_, usize>::default());
        for ((statement, array), stores) in places {
            let piece = piece_bytes(builder, array, plan.word_bytes);
            let is_logged = plan.scopes.logged.contains(&(array, statement));
            for class in if is_logged { vec![stores] } else { store_classes(plan, &stores) } {
                let sizes = class
                    .iter()
                    .map(|group| &groups[*group])
                    .map(|group| if group.slot > piece { piece } else { group.bytes });
                let kind = (network.port_of(array), sizes.max().unwrap_or(piece), piece);
                let count = *taken.entry((statement, kind)).and_modify(|count| *count += 1).or_default();
                let entry = supplies.entry((kind, count));
                self.served_by.extend(class.iter().map(|group| (*group, entry.index())));
                let (supply, _) =
                    entry.or_insert((Supply { item: kind.1, piece, ..Supply::default() }, class[0]));
                if !supply.arrays.contains(&array) {
                    supply.arrays.push(array);
                }
                for group in class.iter().map(|group| &groups[*group]).filter(|group| plan.is_in_order(group))
                {
                    let bytes = plan.stride(group).unwrap_or(0).clamp(kind.1, plan.word_bytes);
                    supply.rate = supply.rate.max(bytes as f64 / plan.word_bytes as f64);
                }
            }
        }
        for (supply, group) in supplies.into_values() {
            builder.span = tree.operation(groups[group].leader()).span.clone();
            self.writers.push(network.writer(builder, &supply));
        }
    }
}

/// Stores that may meet must keep their order, and neighbours should fill the same words. Each class gets a writer.
fn store_classes(plan: &KernelPlan, stores: &[usize]) -> Vec<Vec<usize>> {
    let (groups, mut classes) = (plan.groups(), UnionFind::<usize>::new(stores.len()));
    let mut count = 0;
    for (position, group) in stores.iter().map(|group| &groups[*group]).enumerate() {
        count += 1;
        for (earlier, other) in stores[..position].iter().map(|group| &groups[*group]).enumerate().rev() {
            let is_near = group.start.terms() == other.start.terms()
                && group.start.constant.abs_diff(other.start.constant)
                    <= plan.word_bytes.max(group.bytes) as u64;
            if !classes.equiv(position, earlier) && (is_near || plan.conflicts.may_meet(group, other)) {
                classes.union(position, earlier);
                count -= 1;
            }
        }
        if count > MAX_WRITERS {
            return vec![stores.to_vec()];
        }
    }
    let mut members = IndexMap::<usize, Vec<usize>>::new();
    for (position, group) in stores.iter().enumerate() {
        members.entry(classes.find(position)).or_default().push(*group);
    }
    members.into_values().collect()
}
