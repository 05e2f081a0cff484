//! Lets rows whose bounds are loaded follow each other with no gap. A bound that is got when its row starts comes a
//! cycle too late to say whether that row ends. So a generated kernel counts through the rows, and sends a token for
//! each trip.
//!
//! ```text
//! first, end = bounds.get()            while True:
//! for k in range(first, end):    ->        k, is_real, is_last = trips.get()
//!     body(k)                              if is_real: body(k)
//!                                          if is_last: break
//! ```

use alluvion_ir::{
    Affine, Binary, Block, Builder, Key, Kind, Predicate, Scalar, Substitution, Value, clone_block,
};
use rustc_hash::FxHashSet;

use super::code::Code;
use super::network::{Network, SHORT_QUEUE};
use super::plan::KernelPlan;
use super::tree::Tree;
use crate::prepared::LOOP_NAMES;

/// A loop whose bounds are all that a group of loads is used for.
#[derive(Clone)]
pub struct Rows {
    pub group: usize,
    pub inner: usize,
    /// The loads, and the operations that lead from them to the bounds.
    pub bounds: Vec<usize>,
    /// What those use besides, which is constant.
    constants: FxHashSet<usize>,
}

/// The rows as one stage, or the kernel, gets them.
pub struct Feed {
    pub rows: Rows,
    pub user: usize,
    extents: Value,
    trips: Value,
    counter: Scalar,
}

impl Rows {
    pub fn find(plan: &KernelPlan, group: usize) -> Option<Self> {
        let (tree, members) = (plan.tree(), &plan.groups()[group].members);
        let place = tree.nodes[members[0].0].place.filter(|(outer, _)| tree.is_loop(*outer))?;
        let block = tree.block(Some(place));
        let inner = block.iter().copied().find(|node| tree.is_loop(*node))?;
        let (mut bounds, mut constants, mut derived) =
            (Vec::new(), FxHashSet::default(), FxHashSet::default());
        for node in block.into_iter().take_while(|node| *node <= inner) {
            let operation = tree.operation(node);
            if members.iter().all(|(member, _)| *member != node) {
                let (own, others): (Vec<_>, Vec<_>) =
                    operation.operands().into_iter().partition(|each| derived.contains(each));
                if own.is_empty() && node != inner {
                    continue;
                }
                for value in others {
                    let node = *tree.definitions.get(&value)?;
                    constants.insert(matches!(tree.operation(node).kind, Kind::Constant(_)).then_some(node)?);
                }
                if node == inner || !operation.is_pure() {
                    continue;
                }
            }
            bounds.push(node);
            derived.extend(operation.results.iter().copied());
        }
        let is_other = |node: &usize| *node != inner && !bounds.contains(node);
        let uses_bounds =
            |node: usize| tree.operation(node).operands().iter().any(|each| derived.contains(each));
        // Another call before the loop would wait for the token of the trip before.
        let calls = |node: usize| {
            plan.accesses.group_of.contains_key(&node)
                || matches!(tree.operation(node).kind, Kind::Stream { .. })
        };
        // A row that is sent must be run.
        let mut jumps = tree.jumps.get(&place.0).into_iter().flatten();
        let may_be_skipped = jumps.any(|jump| (members[0].0..inner).contains(jump));
        let attributes = &tree.operation(inner).attributes;
        let is_fit = tree.counted(inner)?.step == 1
            && uses_bounds(inner)
            && !may_be_skipped
            && members.iter().all(|(member, _)| bounds.contains(member))
            && !(attributes.has(Key::PIPELINE)
                || attributes.has(Key::UNROLL)
                || tree.jumps.contains_key(&inner))
            && !tree.within(inner).skip(1).any(|node| tree.is_loop(node))
            && !plan.scopes.fetches.values().any(|fetch| tree.within(inner).contains(&fetch.scope))
            && !(place.0 + 1..inner).filter(is_other).any(calls)
            && !tree.within(place.0).filter(is_other).any(uses_bounds);
        is_fit.then_some(Self { group, inner, bounds, constants })
    }
}

impl Network<'_> {
    /// `room` is for the rows that wait their turn.
    pub fn feed(&mut self, builder: &mut Builder, tree: &Tree, rows: Rows, user: usize, room: usize) -> Feed {
        let counter = tree.counted(rows.inner).expect("rows are counted").counter;
        let (name, counter) =
            (builder.values.name(counter).to_owned(), tree.ranges.of(counter, tree.values).scalar());
        let width = counter.width();
        let extents = self.stream(builder, &format!("{name}_rows"), 2 * width + 2, room);
        // Long rows then make up for the time between short ones.
        let trips = self.stream(builder, &format!("{name}_trips"), width + 2, 4 * SHORT_QUEUE);
        builder.span = tree.operation(rows.inner).span.first_line();
        self.kernel(builder, format!("{name}_trips"), None, |builder| {
            builder.forever(|builder| {
                let extent = builder.get(extents);
                let [is_row, is_real, first, last] = builder.split(extent, [1, 1, width, width]);
                let stops = builder.not(is_row);
                builder.break_if(stops);
                let [first, last] = [first, last].map(|each| builder.index(each));
                builder.for_range(None, 0.into(), last.clone() + 1, |builder, trip| {
                    let position = builder.low_bits(first + Affine::from(trip), width);
                    let is_last = builder.compare_affine(Predicate::Equal, trip.into(), last);
                    builder.put(trips, &[position, is_real, is_last]);
                });
            })
        });
        Feed { rows, user, extents, trips, counter }
    }
}

impl Feed {
    /// For the stage that has picked the group's bytes: sends a row's first position, and its trips less one.
    pub fn send_row(&self, builder: &mut Builder, plan: &KernelPlan, item: Value) {
        let (tree, group) = (plan.tree(), &plan.groups()[self.rows.group]);
        let (counted, width) =
            (tree.counted(self.rows.inner).expect("rows are counted"), self.counter.width());
        let code = builder.nested(|builder| {
            for node in self.rows.constants.iter().chain(&self.rows.bounds) {
                let operation = tree.operation(*node);
                match group.members.iter().find(|(member, _)| member == node) {
                    Some((_, offset)) => {
                        let slot = builder.field(item, 8 * *offset as u32, 8 * group.slot as u32);
                        builder.define(operation.result(), slot);
                    }
                    None => builder.push(operation.clone()),
                }
            }
            let first = Affine::from(builder.extreme(Binary::Maximum, &counted.lower));
            let end = Affine::from(builder.extreme(Binary::Minimum, &counted.upper));
            let is_real = builder.compare_affine(Predicate::Less, first.clone(), end.clone());
            let (last, none) = (builder.low_bits(end - first.clone() - 1, width), builder.unsigned(width, 0));
            let fields = [
                builder.unsigned(1, 1),
                is_real,
                builder.low_bits(first, width),
                builder.select(is_real, last, none),
            ];
            builder.put(self.extents, &fields);
        });
        // The stage may define the same values for itself.
        let copy = clone_block(&code, None, &mut builder.values, &mut Substitution::default());
        builder.block.extend(copy);
    }

    pub fn stop(&self, builder: &mut Builder) {
        builder.put(self.extents, &[]);
    }

    /// In place of the loop that has this counter and body.
    pub fn push_row(&self, builder: &mut Builder, counter: Value, body: Block) {
        builder.forever(|builder| {
            let token = builder.get(self.trips);
            let [position, is_real, is_last] = builder.split(token, [self.counter.width(), 1, 1]);
            let position = builder.cast(position, self.counter);
            builder.define(counter, position);
            builder.if_then(is_real, |builder| builder.block = body);
            builder.break_if(is_last);
        });
        let name = builder.values.name(counter).to_owned();
        builder.block.last_mut().expect("it has the loop").attributes.set(LOOP_NAMES, name);
    }
}
