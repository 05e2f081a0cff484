//! Which node uses each memory port and each unit, and when.
//!
//! In a pipeline that never waits, iterations stay exactly one interval apart, so stages that differ
//! modulo the interval can share. In one that makes stream calls they may drift further apart. There the
//! users of one thing lie within one interval, which at most one iteration is ever in.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::placement::Obstacle;
use crate::circuit::{Cell, Graph, Id, Operator};

/// The accesses that a bank takes in one cycle, of which one may be a write.
const PORTS: usize = 2;
/// Among stages that are full, an access looks at this many for a port to share.
const SEARCHED: usize = 16;

#[derive(Default)]
struct Resource {
    /// By the stage modulo the interval. Several users exclude each other, and end up in one stage.
    slots: FxHashMap<usize, Vec<(Id, usize)>>,
    users: Vec<(Id, usize)>,
}

pub struct Reservations<'step> {
    graph: &'step Graph,
    interval: Option<usize>,
    spare: usize,
    drifts: bool,
    uses: FxHashMap<Operator, usize>,
    resources: FxHashMap<Operator, Vec<Resource>>,
    /// The longest known run of stages in which every copy is taken.
    full: FxHashMap<Operator, Range<usize>>,
    /// By the stage modulo the interval, how many of the first copies are known to be taken.
    taken: FxHashMap<(Operator, usize), usize>,
}

impl<'step> Reservations<'step> {
    /// `spare` is how many more of each thing there may be than the interval needs.
    pub fn new(graph: &'step Graph, built: &[Id], interval: Option<usize>, spare: usize) -> Self {
        let (mut uses, mut drifts) = (FxHashMap::default(), false);
        for operator in built.iter().map(|id| graph[*id].operator) {
            match operator {
                Operator::Load(_) | Operator::Store(_) | Operator::Unit(_) => {
                    *uses.entry(operator).or_default() += 1
                }
                Operator::Call(..) => drifts = interval.is_some(),
                _ => {}
            }
        }
        let (resources, full, taken) = Default::default();
        Self { graph, interval, spare, drifts, uses, resources, full, taken }
    }

    /// How many of the thing that a node needs there may be.
    fn supply(&self, operator: Operator) -> usize {
        let allowed =
            self.uses[&operator].div_ceil(self.interval.unwrap_or(usize::MAX)).saturating_add(self.spare);
        let read_ports = |cell: Cell| PORTS - usize::from(self.uses.contains_key(&Operator::Store(cell)));
        match operator {
            Operator::Store(_) => 1,
            Operator::Load(cell) => read_ports(cell).min(allowed),
            _ if self.drifts => usize::MAX,
            _ => allowed,
        }
    }

    /// The first stage from `first` on at which the node can run, and the number of what it uses.
    pub fn reserve(&mut self, id: Id, first: usize) -> Result<(usize, usize), Obstacle> {
        alluvion_ir::interrupt::checkpoint();
        let (node, period) = (&self.graph[id], self.interval.unwrap_or(usize::MAX));
        let is_unit = match node.operator {
            Operator::Unit(_) => true,
            Operator::Load(_) | Operator::Store(_) => false,
            _ => return Ok((first, 0)),
        };
        let supply = self.supply(node.operator);
        let copies = self.resources.entry(node.operator).or_default();
        let (full, pause) = (self.full.entry(node.operator).or_default(), first + SEARCHED);
        let resume = if full.contains(&pause) { full.end } else { pause };
        for stage in (first..pause).chain(resume..).take_while(|stage| stage - first < period) {
            let shares = |copy: &Resource, anywhere: bool| {
                let fits = |&(other, at): &(Id, usize)| {
                    (anywhere || at == stage) && self.graph.excludes(&self.graph[other].guard, &node.guard)
                };
                copy.slots.get(&(stage % period)).is_some_and(|users| users.iter().all(fits))
            };
            let is_free = |copy: &Resource| {
                let is_near = || copy.users.iter().all(|(_, at)| at.abs_diff(stage) < period);
                !copy.slots.contains_key(&(stage % period)) && (!(is_unit && self.drifts) || is_near())
            };
            let taken = self.taken.entry((node.operator, stage % period)).or_default();
            *taken +=
                copies[*taken..].iter().take_while(|copy| copy.slots.contains_key(&(stage % period))).count();
            let ports = if is_unit { &[] } else { &copies[..] };
            let found = (ports.iter().position(|port| shares(port, false)))
                .or_else(|| (*taken..copies.len()).find(|number| is_free(&copies[*number])))
                .or((copies.len() < supply).then_some(copies.len()))
                .or_else(|| ports.iter().position(|port| shares(port, true)));
            if let Some(number) = found {
                copies.resize_with(copies.len().max(number + 1), Resource::default);
                copies[number].slots.entry(stage % period).or_default().push((id, stage));
                copies[number].users.push((id, stage));
                if first <= full.end && full.start <= stage {
                    *full = full.start.min(first)..full.end.max(stage);
                } else if stage - first > full.len() {
                    *full = first..stage;
                }
                return Ok((stage, number));
            }
        }
        Err(Obstacle::Port(id))
    }

    /// The stages that nodes must move up to, for the ports to be shared as they were reserved.
    pub fn needs(&self) -> Vec<(Id, usize, Obstacle)> {
        let mut needs = Vec::new();
        let mut gather = |users: &[(Id, usize)], reach: usize| {
            let &(last, end) = users.iter().max_by_key(|(_, stage)| *stage).expect("it is reserved");
            needs.extend(users.iter().map(|(id, _)| (*id, end.saturating_sub(reach), Obstacle::Port(last))));
        };
        for copy in self.resources.values().flatten() {
            copy.slots.values().filter(|users| users.len() > 1).for_each(|users| gather(users, 0));
            if let (true, Some(interval)) = (self.drifts, self.interval) {
                gather(&copy.users, interval - 1);
            }
        }
        needs
    }
}
