//! Decides how far ahead each group of loads can be fetched.
//!
//! A *scope* is a loop, or failing that the load itself. When the kernel reaches it, *stages* start to run slices of
//! it that make the requests. A load whose address needs another's value belongs to a later stage.
//!
//! ```text
//! for k in range(first[i], first[i + 1]):      stage 1 asks for `first`, stage 2 for `column`,
//!     total += x[column[k]]                    and stage 3 for `x`
//! ```

use std::collections::{BTreeMap, BTreeSet};

use alluvion_ir::Value;
use rustc_hash::FxHashMap;

use super::conflicts::Conflicts;
use super::groups::Group;
use super::runs::Run;
use super::slices::{Accesses, Slice};

/// Memory's latency is paid at the start of each scope. Where a loop has less work between two, a cache is quicker.
const LEAST_WORK: f64 = 16.0;

/// Each load that is checked against a log takes a cycle of its trip.
const MAX_CHECKED: usize = 4;

/// Why a load cannot be fetched ahead through a loop.
#[derive(Clone, Copy)]
pub enum Obstacle {
    /// It may need what this operation stores.
    Store(usize),
    /// Its address, or whether it happens, depends on this operation.
    Input(usize),
    /// Those depend on its own value.
    Itself,
    /// It gives an address for a load that cannot be.
    Other,
}

#[derive(Clone)]
pub struct Fetch {
    pub scope: usize,
    /// From 1.
    pub stage: usize,
    pub run: Option<Run>,
    /// The groups that its requests need, directly or not.
    pub support: BTreeSet<usize>,
    /// Whether stores in its scope may change it. Only the kernel, with its log, then knows its value.
    pub is_checked: bool,
}

/// An array, and a statement of the function's body.
pub type Place = (Value, usize);

pub struct Scopes {
    /// By the group.
    pub fetches: BTreeMap<usize, Fetch>,
    /// For each group of loads, what keeps it from the next larger scope.
    pub obstacles: FxHashMap<usize, Obstacle>,
    /// Where all accesses go through a cache, and where all stores go into a log.
    pub cached: BTreeSet<Place>,
    pub logged: BTreeSet<Place>,
}

struct Finder<'pass> {
    accesses: &'pass Accesses<'pass>,
    conflicts: &'pass Conflicts<'pass>,
    word_bytes: i64,
    cached: &'pass BTreeSet<Place>,
    logged: &'pass BTreeSet<Place>,
    /// For some groups, the outermost scope that they may have.
    limits: &'pass FxHashMap<usize, usize>,
    /// By the group and the scope.
    known: FxHashMap<(usize, usize), Result<Fetch, Obstacle>>,
}

impl Scopes {
    /// `to_cache` are the arrays for which the user asks for a cache.
    pub fn find(accesses: &Accesses, conflicts: &Conflicts, word_bytes: i64, to_cache: &[Value]) -> Self {
        let (tree, groups) = (accesses.tree, &accesses.groups);
        let place = |group: usize| (groups[group].array, tree.statement(groups[group].leader()));
        let loads: Vec<_> = (0..groups.len()).filter(|group| !groups[*group].writes).collect();
        let mut cached: BTreeSet<_> =
            loads.iter().map(|group| place(*group)).filter(|(array, _)| to_cache.contains(array)).collect();
        let (mut limits, mut obstacles, mut logged) =
            (FxHashMap::default(), FxHashMap::default(), BTreeSet::new());
        loop {
            let known = FxHashMap::default();
            let mut finder = Finder {
                accesses,
                conflicts,
                word_bytes,
                cached: &cached,
                logged: &logged,
                limits: &limits,
                known,
            };
            let mut fetches = BTreeMap::new();
            for &group in loads.iter().filter(|group| !cached.contains(&place(**group))) {
                let (fetch, obstacle) = finder.widest(group);
                obstacles.extend(obstacle.map(|obstacle| (group, obstacle)));
                fetches.insert(group, fetch);
            }
            let (mut is_settled, mut slow) = (true, BTreeMap::<Place, bool>::new());
            for (group, fetch) in &fetches {
                // Each value is fetched once, so those that a stage needs must come through its own scope.
                for other in fetch.support.iter().filter(|other| fetches[other].scope != fetch.scope) {
                    let limit = limits.entry(*other).or_default();
                    (*limit, is_settled) = (fetch.scope.max(*limit), false);
                }
                let around = tree.loops_around(fetch.scope).pop();
                if around.is_some_and(|outer| tree.work(outer) < LEAST_WORK * tree.trips(outer))
                    && tree.work(tree.statement(fetch.scope)) >= LEAST_WORK
                {
                    *slow.entry(place(*group)).or_default() |=
                        matches!(obstacles.get(group), Some(Obstacle::Store(_)));
                }
            }
            for own in logged.iter().filter(|own| !can_log(accesses, &fetches, **own, word_bytes)) {
                slow.insert(*own, false);
            }
            is_settled &= slow.is_empty();
            // A log is tried before a cache.
            for (own, waits_for_stores) in slow {
                if !(waits_for_stores && logged.insert(own)) {
                    logged.remove(&own);
                    cached.insert(own);
                }
            }
            if is_settled {
                align_checked_loads(accesses, &mut fetches);
                return Self { fetches, obstacles, cached, logged };
            }
        }
    }
}

fn checked_in<'pass>(
    accesses: &'pass Accesses,
    fetches: &'pass BTreeMap<usize, Fetch>,
    place: Place,
) -> impl Iterator<Item = (&'pass Group, &'pass Fetch)> {
    let checked = fetches
        .iter()
        .filter(|(_, fetch)| fetch.is_checked)
        .map(|(group, fetch)| (&accesses.groups[*group], fetch));
    checked.filter(move |(group, fetch)| (group.array, accesses.tree.statement(fetch.scope)) == place)
}

/// A log takes a few loads of single elements, in one scope.
fn can_log(accesses: &Accesses, fetches: &BTreeMap<usize, Fetch>, place: Place, word_bytes: i64) -> bool {
    let (tree, checked) = (accesses.tree, Vec::from_iter(checked_in(accesses, fetches, place)));
    let own =
        || accesses.groups.iter().filter(|group| (group.array, tree.statement(group.leader())) == place);
    let has_store =
        |nodes: std::ops::Range<usize>| own().any(|group| group.writes && nodes.contains(&group.leader()));
    // A pipeline could make a later trip's store before the load has arrived, unless a store follows the load too.
    let keeps_order = |(group, fetch): &(&Group, &Fetch)| {
        let innermost = *tree.loops_around(group.leader()).last().expect("its scope is a loop");
        has_store(group.leader()..tree.nodes[innermost].end) || !has_store(fetch.scope..group.leader())
    };
    (1..=MAX_CHECKED).contains(&checked.len())
        && accesses.handover(place.0, place.1).is_none()
        && own().all(|group| group.members.len() == 1 && word_bytes % group.slot == 0)
        && checked.iter().all(|each| each.1.scope == checked[0].1.scope && keeps_order(each))
}

/// One stage asks for all the checked loads of a log, because it must count them as the kernel does.
fn align_checked_loads(accesses: &Accesses, fetches: &mut BTreeMap<usize, Fetch>) {
    let mut latest = FxHashMap::<_, usize>::default();
    for _ in 0..2 {
        for (group, fetch) in fetches.iter_mut().filter(|(_, fetch)| fetch.is_checked) {
            let stage = latest.entry((accesses.groups[*group].array, fetch.scope)).or_default();
            *stage = fetch.stage.max(*stage);
            fetch.stage = *stage;
        }
    }
}

impl Finder<'_> {
    fn widest(&mut self, group: usize) -> (Fetch, Option<Obstacle>) {
        let (leader, mut obstacle) = (self.accesses.groups[group].leader(), None);
        for scope in self.accesses.tree.loops_around(leader) {
            match self.fetch(group, scope) {
                Ok(fetch) => return (fetch, obstacle),
                Err(found) => obstacle = Some(found),
            }
        }
        (Fetch { scope: leader, stage: 1, run: None, support: BTreeSet::new(), is_checked: false }, obstacle)
    }

    fn fetch(&mut self, group: usize, scope: usize) -> Result<Fetch, Obstacle> {
        if let Some(known) = self.known.get(&(group, scope)) {
            return known.clone();
        }
        self.known.insert((group, scope), Err(Obstacle::Itself));
        let fetch = self.attempt(group, scope);
        self.known.insert((group, scope), fetch.clone());
        fetch
    }

    fn attempt(&mut self, number: usize, scope: usize) -> Result<Fetch, Obstacle> {
        let Accesses { tree, groups, .. } = self.accesses;
        let (group, depth) = (&groups[number], tree.loops_around(scope).len());
        if self.cached.contains(&(group.array, tree.statement(scope)))
            || self.limits.get(&number).is_some_and(|limit| scope < *limit)
        {
            return Err(Obstacle::Other);
        }
        if let Some(call) = self.accesses.handover(group.array, scope) {
            return Err(Obstacle::Input(call));
        }
        let mut stores =
            groups.iter().filter(|other| other.writes && tree.within(scope).contains(&other.leader()));
        let store = stores.find(|store| self.conflicts.may_feed(store, group, depth));
        if let Some(store) = store.filter(|_| !self.logged.contains(&(group.array, tree.statement(scope)))) {
            return Err(Obstacle::Store(store.leader()));
        }
        let run = Run::find(tree, group, scope, self.word_bytes).filter(|_| store.is_none());
        let mut slice = Slice::new(scope);
        slice.add_request(self.accesses, group, run.as_ref());
        if let Some(obstacle) = slice.obstacle {
            return Err(Obstacle::Input(obstacle));
        }
        let mut fetch =
            Fetch { scope, stage: 1, run, support: slice.groups.clone(), is_checked: store.is_some() };
        for other in slice.groups {
            let input =
                if other == number { Obstacle::Itself } else { Obstacle::Input(groups[other].leader()) };
            let needed = self.fetch(other, scope).ok().filter(|needed| !needed.is_checked).ok_or(input)?;
            fetch.stage = fetch.stage.max(needed.stage + 1);
            fetch.support.extend(needed.support);
        }
        Ok(fetch)
    }
}
