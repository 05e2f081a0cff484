//! The modulo reservation table: which node uses each memory port and each copy of a unit, and when.
//!
//! In a rigid pipeline, one that never waits, iterations stay exactly one interval apart, so stages that
//! differ modulo the interval can share. A pipeline that makes stream calls is elastic: its iterations may
//! drift further apart. There the users of one copy lie within one interval, which holds at most one iteration.

use std::ops::Range;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::placement::{LowerBound, Obstacle};
use crate::circuit::{Graph, NodeId, Operator, Storage, StorageId};

/// A node looks at this many stages one by one, since it may share a port even in a full one. Then it skips
/// the run of full stages, or a long unrolled body would take quadratic time.
const STAGES_SEARCHED: usize = 16;

/// A node and its stage.
type User = (NodeId, usize);

/// One port, or one copy of a unit.
#[derive(Default)]
struct Resource {
    /// By the stage modulo the interval. Several users exclude each other, and must end up in one stage.
    rows: FxHashMap<usize, Vec<User>>,
    users: Vec<User>,
}

impl Resource {
    fn is_near(&self, stage: usize, period: usize) -> bool {
        self.users.iter().all(|(_, other)| other.abs_diff(stage) < period)
    }
}

/// The read ports of one bank, its write port, or the copies of one unit.
#[derive(Default)]
struct Pool {
    copies: Vec<Resource>,
    /// How many copies there may be. The units of an elastic pipeline get more, but only when waiting is no use.
    limit: usize,
    /// The users in each [lane](crate::circuit::Node::lane) that is not placed yet.
    lanes: FxHashMap<usize, Vec<NodeId>>,
    /// The stage and the copy that are kept for each user in the other lanes.
    kept: FxHashMap<NodeId, (usize, usize)>,
    /// The last stage that has a user.
    latest: usize,
    /// The longest known run of stages in which every copy is taken.
    full: Range<usize>,
    /// By the stage modulo the interval, how many of the first copies are known to be taken.
    taken: FxHashMap<usize, usize>,
}

impl Pool {
    /// The stages worth trying, from `first` on.
    fn candidates(&self, first: usize, period: usize) -> impl Iterator<Item = usize> + use<> {
        let pause = first + STAGES_SEARCHED;
        let resume = if self.full.contains(&pause) { self.full.end } else { pause };
        (first..pause).chain(resume..).take_while(move |stage| stage - first < period)
    }

    /// A copy that is idle in this row and `suits`, or else a new one.
    fn idle_copy(&mut self, row: usize, suits: impl Fn(&Resource) -> bool) -> Option<usize> {
        let taken = self.taken.entry(row).or_default();
        let is_taken = |copy: &Resource| copy.rows.contains_key(&row);
        while self.copies.get(*taken).is_some_and(is_taken) {
            *taken += 1;
        }
        let is_idle = |number: &usize| !is_taken(&self.copies[*number]) && suits(&self.copies[*number]);
        (*taken..self.copies.len())
            .find(is_idle)
            .or((self.copies.len() < self.limit).then_some(self.copies.len()))
    }

    /// A copy that is busy in this row, but only with users that `can_share`.
    fn shared_copy(&self, row: usize, can_share: impl Fn(&User) -> bool) -> Option<usize> {
        self.copies
            .iter()
            .position(|copy| copy.rows.get(&row).is_some_and(|users| users.iter().all(&can_share)))
    }

    /// Keeps one copy for these users, in consecutive stages.
    fn keep_for_lane(&mut self, users: &[NodeId], first: usize, period: usize, is_elastic: bool) {
        let fits = |copy: &Resource, start: usize| {
            let mut stages = start..start + users.len();
            stages.all(|stage| {
                !copy.rows.contains_key(&(stage % period)) && (!is_elastic || copy.is_near(stage, period))
            })
        };
        let has_room = |copy: &&Resource| copy.rows.len() + users.len() <= period;
        let waits = if self.copies.len() < self.limit { 1 } else { period.min(self.latest + 2) };
        let roomy: Vec<_> = self.copies.iter().enumerate().filter(|(_, copy)| has_room(copy)).collect();
        let found = (first..first + waits).find_map(|start| {
            roomy.iter().find(|(_, copy)| fits(copy, start)).map(|(number, _)| (start, *number))
        });
        let (start, copy) = found.unwrap_or((first, self.copies.len()));
        for (user, stage) in users.iter().zip(start..) {
            self.take(copy, stage % period, (*user, stage));
            self.kept.insert(*user, (stage, copy));
        }
    }

    /// For a unit of an elastic pipeline: the first stage at which some copy is free, or else a new copy at once.
    fn near_copy(&mut self, first: usize, period: usize) -> (usize, usize) {
        for stage in first..first.min(self.latest) + period {
            if let Some(copy) = self.idle_copy(stage % period, |copy| copy.is_near(stage, period)) {
                return (stage, copy);
            }
        }
        (first, self.copies.len())
    }

    fn take(&mut self, copy: usize, row: usize, user: User) {
        if copy == self.copies.len() {
            self.copies.push(Resource::default());
        }
        self.copies[copy].rows.entry(row).or_default().push(user);
        self.copies[copy].users.push(user);
        self.latest = self.latest.max(user.1);
    }

    /// Learns from the stages that a node had to pass over.
    fn note_full(&mut self, passed: Range<usize>) {
        if passed.start <= self.full.end && self.full.start <= passed.end {
            self.full = self.full.start.min(passed.start)..self.full.end.max(passed.end);
        } else if passed.len() > self.full.len() {
            self.full = passed;
        }
    }
}

/// The loads of a bank with a single port take turns with its stores.
fn pool_of(operator: Operator, storages: &PrimaryMap<StorageId, Storage>) -> Operator {
    match operator {
        Operator::Load(bank) if storages[bank.storage].ports.reads_beside_write == 0 => Operator::Store(bank),
        _ => operator,
    }
}

pub struct ReservationTable<'step> {
    graph: &'step Graph,
    storages: &'step PrimaryMap<StorageId, Storage>,
    /// The initiation interval. Straight code never comes round again.
    period: usize,
    is_elastic: bool,
    pools: FxHashMap<Operator, Pool>,
}

impl<'step> ReservationTable<'step> {
    /// `spare` is how many more copies of each thing there may be than the interval needs.
    pub fn new(
        graph: &'step Graph,
        built: &[NodeId],
        storages: &'step PrimaryMap<StorageId, Storage>,
        interval: Option<usize>,
        spare: usize,
    ) -> Self {
        let (mut uses, mut is_elastic) = (FxHashMap::<Operator, usize>::default(), false);
        for node in built.iter().map(|id| &graph[*id]) {
            match node.operator {
                Operator::Load(_) | Operator::Store(_) | Operator::Unit(_) => {
                    *uses.entry(pool_of(node.operator, storages)).or_default() += 1
                }
                Operator::StreamCall(..) | Operator::Interlock(_) => is_elastic = interval.is_some(),
                _ => {}
            }
        }
        let period = interval.unwrap_or(usize::MAX);
        let mut pools = FxHashMap::default();
        for (&operator, count) in &uses {
            let allowed = count.div_ceil(period).saturating_add(spare);
            let limit = match operator {
                Operator::Store(_) => 1,
                Operator::Load(bank) if uses.contains_key(&Operator::Store(bank)) => {
                    storages[bank.storage].ports.reads_beside_write.min(allowed)
                }
                Operator::Load(bank) if interval.is_some() => {
                    storages[bank.storage].most_reads().min(allowed)
                }
                Operator::Load(bank) => storages[bank.storage].ports.reads.min(allowed),
                _ if is_elastic => spare,
                _ => allowed,
            };
            pools.insert(operator, Pool { limit, ..Pool::default() });
        }
        for &id in built {
            if let Some((lane, pool)) =
                graph[id].lane.zip(pools.get_mut(&pool_of(graph[id].operator, storages)))
            {
                pool.lanes.entry(lane).or_default().push(id);
            }
        }
        Self { graph, storages, period, is_elastic, pools }
    }

    /// The first stage from `first` on at which the node can run, and the port or the copy that it takes.
    pub fn reserve(&mut self, id: NodeId, first: usize) -> Result<(usize, usize), Obstacle> {
        alluvion_ir::interrupt::checkpoint();
        let (graph, period, node) = (self.graph, self.period, &self.graph[id]);
        let Some(pool) = self.pools.get_mut(&pool_of(node.operator, self.storages)) else {
            return Ok((first, 0));
        };
        let is_unit = matches!(node.operator, Operator::Unit(_));
        if let Some(users) = node.lane.and_then(|lane| pool.lanes.remove(&lane)) {
            pool.keep_for_lane(&users, first, period, self.is_elastic);
        }
        // One that comes too late for its lane is placed like any other.
        if let Some(place) = pool.kept.remove(&id).filter(|(stage, _)| *stage >= first) {
            return Ok(place);
        }
        if is_unit && self.is_elastic {
            let (stage, copy) = pool.near_copy(first, period);
            pool.take(copy, stage % period, (id, stage));
            return Ok((stage, copy));
        }
        for stage in pool.candidates(first, period) {
            let row = stage % period;
            let copy = if is_unit {
                pool.idle_copy(row, |_| true)
            } else {
                // Accesses in different arms of a branch can share a port. Within one stage that is free.
                // Across stages the earlier access has to move, so it is the last resort.
                let excludes = |(other, _): &User| graph.excludes(&graph[*other].guard, &node.guard);
                pool.shared_copy(row, |user| user.1 == stage && excludes(user))
                    .or_else(|| pool.idle_copy(row, |_| true))
                    .or_else(|| pool.shared_copy(row, excludes))
            };
            if let Some(copy) = copy {
                pool.take(copy, row, (id, stage));
                pool.note_full(first..stage);
                return Ok((stage, copy));
            }
        }
        Err(Obstacle::Port(id))
    }

    /// The stages that nodes must move up to, for the ports to be shared as they were reserved.
    pub fn lower_bounds(&self) -> Vec<LowerBound> {
        let mut bounds = Vec::new();
        let mut keep_within = |users: &[User], stages: usize| {
            let &(last, end) = users.iter().max_by_key(|(_, stage)| *stage).expect("it is reserved");
            for &(node, _) in users {
                bounds.push(LowerBound {
                    node,
                    stage: (end + 1).saturating_sub(stages),
                    reason: Obstacle::Port(last),
                });
            }
        };
        for copy in self.pools.values().flat_map(|pool| &pool.copies) {
            for users in copy.rows.values().filter(|users| users.len() > 1) {
                keep_within(users, 1);
            }
            if self.is_elastic {
                keep_within(&copy.users, self.period);
            }
        }
        bounds
    }
}
