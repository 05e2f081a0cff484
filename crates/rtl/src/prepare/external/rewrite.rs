//! Writes a kernel again with stream calls in place of its accesses, and the slices that its stages run.
//!
//! All are written with one table of values, so a slice keeps the kernel's own. Outlining then gives each its own.

use std::collections::BTreeMap;

use alluvion_ir::analysis::free_values;
use alluvion_ir::{Block, Builder, Kind, Operation, Predicate, Scalar, Type, Value};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::code::Code;
use super::groups::Group;
use super::loads::Picker;
use super::logs::{Log, Pace};
use super::network::Network;
use super::plan::{Chain, KernelPlan};
use super::readers::Reader;
use super::services::{Services, StageId};
use crate::prepared::{AWAITS_LOADS, is_fence};

/// Whose code is being written.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Kernel,
    Stage { scope: usize, stage: usize },
}

/// One scope's part in a stage.
struct Errand {
    scope: usize,
    /// What the kernel sends at its start, each in the type that it travels in.
    inputs: Vec<(Value, Scalar)>,
    body: Block,
}

pub struct Rewriter<'pass, 'bus> {
    plan: &'pass KernelPlan<'pass>,
    chains: &'pass BTreeMap<usize, Chain>,
    services: &'pass Services,
    network: &'pass mut Network<'bus>,
    parameters: &'pass [Value],
    /// By the outermost loop of their run.
    runs: FxHashMap<usize, Vec<usize>>,
    /// By the operation after which they are sent.
    sent_after: FxHashMap<usize, Vec<usize>>,
    /// For each stage, its stream of commands and its errands. A command has an errand's number from 1, and its inputs.
    stages: IndexMap<StageId, (Value, Vec<Errand>)>,
    /// By the group, for the present author.
    askers: FxHashMap<usize, Value>,
    pickers: FxHashMap<usize, Picker>,
    items: FxHashMap<usize, Value>,
    /// By the array whose log it is.
    paces: FxHashMap<Value, Pace>,
    /// For a group of several stores, each element's variables: its slot, and whether it is stored.
    lanes: FxHashMap<usize, Vec<[Value; 2]>>,
}

fn number_bits(errands: &[Errand]) -> u32 {
    errands.len().ilog2() + 1
}

impl<'pass, 'bus> Rewriter<'pass, 'bus> {
    pub fn new(
        plan: &'pass KernelPlan,
        chains: &'pass BTreeMap<usize, Chain>,
        services: &'pass Services,
        network: &'pass mut Network<'bus>,
        parameters: &'pass [Value],
    ) -> Self {
        let (mut runs, mut sent_after) = <(FxHashMap<_, Vec<_>>, FxHashMap<_, Vec<_>>)>::default();
        for (group, fetch) in &plan.scopes.fetches {
            for run in fetch.run.iter() {
                runs.entry(run.outermost()).or_default().push(*group);
            }
        }
        for (number, group) in plan.groups().iter().enumerate() {
            if group.writes && group.members.len() > 1 && !plan.is_cached(group) {
                sent_after.entry(group.last).or_default().push(number);
            }
        }
        let (stages, askers, pickers, items, paces, lanes) = Default::default();
        Self {
            plan,
            chains,
            services,
            network,
            parameters,
            runs,
            sent_after,
            stages,
            askers,
            pickers,
            items,
            paces,
            lanes,
        }
    }

    /// Appends the kernel's body, without its return, and adds its stages to the network.
    pub fn rewrite(mut self, builder: &mut Builder) {
        self.write_errands(builder);
        let statements = self.plan.tree().block(None);
        for statement in &statements[..statements.len() - 1] {
            self.statement(builder, *statement);
        }
        for writer in self.services.writers.iter() {
            writer.stop(builder);
        }
        for log in self.services.logs.values() {
            log.reader.stop(builder);
        }
        for cache in self.services.caches.values() {
            cache.stop(builder);
        }
        for (id, (commands, errands)) in self.stages {
            builder.put(commands, &[]);
            builder.span = self.plan.tree().operation(errands[0].scope).span.first_line();
            let readers = self.services.readers.iter().filter(|(asker, _)| *asker == id);
            self.network.kernel(builder, "addresses".into(), None, |builder| {
                builder.forever(|builder| serve_command(builder, commands, errands));
                for (_, feed) in self.services.feeds.iter().filter(|(giver, _)| *giver == id) {
                    feed.stop(builder);
                }
                for (_, reader) in readers {
                    reader.stop(builder);
                }
            });
        }
    }

    fn write_errands(&mut self, builder: &mut Builder) {
        let (tree, mut stages) = (self.plan.tree(), IndexMap::<StageId, Vec<Errand>>::new());
        for (&scope, chain) in self.chains {
            for stage in 1..chain.kernel() {
                let author = Author::Stage { scope, stage };
                let mut body = builder.nested(|builder| {
                    self.declare_ends(builder, scope, author);
                    self.operation(builder, scope, author);
                    for (array, pace) in std::mem::take(&mut self.paces) {
                        self.services.logs[&array].await_permit(builder, pace);
                    }
                });
                let mut inputs = Vec::new();
                for value in free_values(&body) {
                    let definition = tree.definitions.get(&value).map(|node| tree.operation(*node));
                    let is_constant = |operation: &&Operation| {
                        matches!(operation.kind, Kind::Constant(_)) || self.plan.accesses.is_table(value)
                    };
                    match (&builder.values[value].value_type, definition.filter(is_constant)) {
                        (_, Some(constant)) => body.insert(0, constant.clone()),
                        (Type::Scalar(_), _) if self.parameters.contains(&value) => {}
                        (Type::Scalar(scalar), _) if scalar.is_integer() => {
                            inputs.push((value, tree.ranges.of(value, tree.values).scalar()))
                        }
                        (Type::Scalar(scalar), _) => inputs.push((value, scalar.raw())),
                        (Type::Array(array), _) if array.shape.is_empty() => {
                            inputs.push((value, array.element.raw()))
                        }
                        // A stream, or an array whose length is asked for.
                        _ => {}
                    }
                }
                stages.entry((tree.loops_around(scope).len(), stage)).or_default().push(Errand {
                    scope,
                    inputs,
                    body,
                });
            }
        }
        for (id, errands) in stages {
            let widths = errands
                .iter()
                .map(|errand| errand.inputs.iter().map(|(_, scalar)| scalar.width()).sum::<u32>());
            let commands =
                self.network.stream(builder, "scopes", number_bits(&errands) + widths.max().unwrap_or(0), 1);
            self.stages.insert(id, (commands, errands));
        }
    }

    /// The number that an author has among the stages of a group's scope. `None` if it serves another.
    fn stage_for(&self, group: usize, author: Author) -> Option<usize> {
        let own = self.plan.scopes.fetches.get(&group)?.scope;
        match author {
            Author::Kernel => Some(self.chains[&own].kernel()),
            Author::Stage { scope, stage } => (scope == own).then_some(stage),
        }
    }

    fn users(&self, group: usize) -> &'pass [usize] {
        &self.chains[&self.plan.scopes.fetches[&group].scope].users[&group]
    }

    fn reader(&self, group: usize) -> &'pass Reader {
        &self.services.readers[self.services.served_by[&group]].1
    }

    fn asks(&self, group: usize, author: Author) -> bool {
        self.stage_for(group, author).is_some_and(|stage| stage == self.plan.scopes.fetches[&group].stage)
    }

    fn picks(&self, group: usize, author: Author) -> bool {
        self.stage_for(group, author).is_some_and(|stage| stage == self.users(group)[0])
    }

    fn declare_ends(&mut self, builder: &mut Builder, scope: usize, author: Author) {
        for &group in self.chains[&scope].users.keys() {
            if let Some(log) =
                self.log(group).filter(|_| self.asks(group, author) || self.picks(group, author))
            {
                let array = self.plan.groups()[group].array;
                self.paces.insert(array, log.declare_pace(builder, self.services.permits[&(array, scope)]));
            }
            if self.asks(group, author) {
                self.askers.insert(group, self.plan.load(group).declare_asker(builder, self.reader(group)));
            } else if self.picks(group, author) {
                self.pickers.insert(group, self.plan.load(group).declare_picker(builder, self.reader(group)));
            }
        }
    }

    /// For a group that is checked against one.
    fn log(&self, group: usize) -> Option<&'pass Log> {
        self.plan.scopes.fetches[&group]
            .is_checked
            .then(|| &self.services.logs[&self.plan.groups()[group].array])
    }

    /// Counts a checked load, and gives whether it begins a round. `held` gives a group's variable for the word that
    /// it holds.
    fn count(&self, builder: &mut Builder, log: &Log, group: usize, held: impl Fn(&usize) -> Value) -> Value {
        let (groups, scope) = (self.plan.groups(), self.plan.scopes.fetches[&group].scope);
        let is_alike =
            |other: &&usize| groups[**other].array == groups[group].array && self.log(**other).is_some();
        let held = Vec::from_iter(self.chains[&scope].users.keys().filter(is_alike).map(held));
        log.count(builder, self.paces[&groups[group].array], &held)
    }

    /// The kernel's part for a checked load.
    fn pick_checked(&self, builder: &mut Builder, log: &Log, group: usize) -> Value {
        let (load, begins) =
            (self.plan.load(group), self.count(builder, log, group, |each| self.pickers[each].position));
        let fetched = load.pick(builder, self.reader(group), self.pickers[&group]);
        let (writer, array) = (
            &self.services.writers[self.services.logged_writer(self.plan, load.group)],
            self.network.array_number(builder, load.group.array),
        );
        log.correct(
            builder,
            writer,
            (array, &load.group.start),
            fetched,
            (self.paces[&load.group.array], begins),
        )
    }

    fn ask(&self, builder: &mut Builder, group: usize) {
        if let Some(log) = self.log(group) {
            let begins = self.count(builder, log, group, |each| self.askers[each]);
            builder.if_then(begins, |builder| {
                log.await_permit(builder, self.paces[&self.plan.groups()[group].array])
            });
        }
        let load = self.plan.load(group);
        let array = self.network.array_number(builder, load.group.array);
        load.ask(builder, self.reader(group), array, self.askers[&group]);
    }

    /// Waits for the writers of the stores that `matters` picks.
    fn fence(&self, builder: &mut Builder, matters: impl Fn(usize, &Group) -> bool) {
        for (number, writer) in self.services.writers.iter().enumerate() {
            let mut stores = self.plan.groups().iter().enumerate().filter(|(_, group)| group.writes);
            if stores.any(|(own, group)| {
                self.services.served_by.get(&own) == Some(&number) && matters(number, group)
            }) {
                writer.fence(builder);
            }
        }
    }

    /// One of the kernel's body. Only within one is it known which stores can meet.
    fn statement(&mut self, builder: &mut Builder, node: usize) {
        let (plan, inside) = (self.plan, self.plan.tree().within(node));
        builder.span = plan.tree().operation(node).span.first_line();
        let own = plan.groups().iter().enumerate().filter(|(_, group)| inside.contains(&group.leader()));
        let own = Vec::from_iter(own.filter(|(_, group)| group.writes || plan.is_cached(group)));
        self.fence(builder, |writer, earlier| {
            let has_other_way = |number: &usize| self.services.served_by.get(number) != Some(&writer);
            earlier.leader() < node
                && own
                    .iter()
                    .any(|(number, group)| has_other_way(number) && plan.conflicts.may_meet(earlier, group))
        });
        for (array, _) in plan.scopes.logged.iter().filter(|(_, statement)| *statement == node) {
            self.services.logs[array].clear(builder);
        }
        self.operation(builder, node, Author::Kernel);
        for (array, _) in plan.scopes.cached.iter().filter(|(_, statement)| *statement == node) {
            self.services.caches[array].flush(builder);
        }
    }

    /// Starts a scope's stages, once memory has all that they may read.
    fn launch(&mut self, builder: &mut Builder, scope: usize) {
        let (plan, chain) = (self.plan, &self.chains[&scope]);
        let feeds = |stores: &Group| {
            chain.users.keys().any(|loads| plan.conflicts.may_feed(stores, &plan.groups()[*loads], 0))
        };
        self.fence(builder, |_, stores| feeds(stores));
        // A pipeline around the scope could make the next trip's store before this one's loads have arrived.
        let before = plan.tree().statement(scope)..scope;
        let follows_store = plan
            .groups()
            .iter()
            .any(|group| group.writes && before.contains(&group.leader()) && feeds(group));
        for stage in 1..chain.kernel() {
            let (commands, errands) = &self.stages[&(plan.tree().loops_around(scope).len(), stage)];
            let number = errands.iter().position(|errand| errand.scope == scope).expect("it was written");
            let mut fields = vec![builder.unsigned(number_bits(errands), number + 1)];
            for &(input, scalar) in &errands[number].inputs {
                let value = if builder.values.is_array(input) { builder.read(input) } else { input };
                let raw = builder.bitcast(value, scalar);
                fields.push(builder.cast(raw, Scalar::unsigned(scalar.width())));
            }
            builder.put(*commands, &fields);
            if follows_store {
                builder.block.last_mut().expect("it has the put").attributes.set(AWAITS_LOADS, ());
            }
        }
        self.declare_ends(builder, scope, Author::Kernel);
    }

    fn operation(&mut self, builder: &mut Builder, node: usize, author: Author) {
        let (plan, operation) = (self.plan, self.plan.tree().operation(node));
        builder.span = operation.span.clone();
        if author == Author::Kernel && self.chains.contains_key(&node) {
            self.launch(builder, node);
        }
        for group in self.runs.get(&node).cloned().unwrap_or_default() {
            if self.asks(group, author) {
                self.ask(builder, group);
            } else if self.picks(group, author) {
                plan.load(group).prime(builder, self.reader(group), self.pickers[&group]);
            }
        }
        let is_needed = match author {
            Author::Kernel => true,
            Author::Stage { scope, stage } => {
                self.chains[&scope].parts[stage - 1].slice.nodes.contains(&node)
            }
        };
        let feed = self.services.feeds.iter().map(|(_, feed)| feed).find(|feed| {
            (feed.rows.inner == node || feed.rows.bounds.contains(&node))
                && self.stage_for(feed.rows.group, author) == Some(feed.user)
        });
        match plan.accesses.group_of.get(&node) {
            _ if let Some(feed) = feed => {
                if let Some(counted) = operation.as_loop() {
                    let body = self.block(builder, (node, 0), author);
                    builder.span = operation.span.clone();
                    feed.push_row(builder, counted.counter, body);
                }
            }
            Some(&group) if !plan.groups()[group].writes => {
                self.load(builder, group, node, author, is_needed)
            }
            Some(&group) if is_needed => self.store(builder, group, node),
            _ if is_needed => self.copy(builder, node, author),
            _ => {}
        }
        for &group in self.sent_after.get(&node).into_iter().flatten().filter(|_| author == Author::Kernel) {
            let lanes = &self.lanes[&group];
            let [data, enables] = [0, 1].map(|which| {
                let fields = Vec::from_iter(lanes.iter().map(|lane| builder.read(lane[which])));
                builder.join(&fields)
            });
            self.send(builder, group, 0, data, enables);
        }
    }

    /// Before something else may use some arrays: memory gets all that was stored, and caches forget them.
    fn hand_over(&self, builder: &mut Builder, node: usize, is_handed: impl Fn(Value) -> bool) {
        self.fence(builder, |_, stores| is_handed(stores.array));
        let statement = self.plan.tree().statement(node);
        for (array, _) in
            self.plan.scopes.cached.iter().filter(|(array, own)| *own == statement && is_handed(*array))
        {
            self.services.caches[array].flush(builder);
        }
    }

    fn copy(&mut self, builder: &mut Builder, node: usize, author: Author) {
        let (tree, externals) = (self.plan.tree(), self.network.externals);
        let mut operation = tree.operation(node).clone();
        let is_external = |argument: &Value| externals.contains_key(argument);
        if matches!(&operation.kind, Kind::Call { arguments, .. } if arguments.iter().any(is_external)) {
            self.hand_over(builder, node, |_| true);
        } else if is_fence(&operation) {
            self.hand_over(builder, node, |array| self.plan.accesses.shared.contains(&array));
        }
        for (which, block) in operation.blocks_mut().enumerate() {
            *block = self.block(builder, (node, which), author);
        }
        builder.push(operation);
    }

    fn block(&mut self, builder: &mut Builder, place: (usize, usize), author: Author) -> Block {
        builder.nested(|builder| {
            for inner in self.plan.tree().block(Some(place)) {
                self.operation(builder, inner, author);
            }
        })
    }

    fn load(&mut self, builder: &mut Builder, number: usize, node: usize, author: Author, is_needed: bool) {
        let group = &self.plan.groups()[number];
        let (_, offset) = *group.members.iter().find(|(member, _)| *member == node).expect("it is a member");
        let result = self.plan.tree().operation(node).result();
        if self.plan.is_cached(group) {
            if is_needed {
                let slot = self.services.caches[&group.array].load(
                    builder,
                    &(group.start.clone() + offset),
                    group.slot,
                );
                builder.define(result, slot);
            }
            return;
        }
        if node == group.leader() {
            self.happen(builder, number, author);
        }
        if is_needed {
            let slot = builder.field(self.items[&number], 8 * offset as u32, 8 * group.slot as u32);
            builder.define(result, slot);
        }
    }

    /// Does this author's part for a group of loads.
    fn happen(&mut self, builder: &mut Builder, group: usize, author: Author) {
        let (load, users) = (self.plan.load(group), self.users(group));
        if self.asks(group, author) && load.run.is_none() {
            self.ask(builder, group);
        } else if let Some(log) = self.log(group).filter(|_| author == Author::Kernel) {
            self.items.insert(group, self.pick_checked(builder, log, group));
        } else if self.picks(group, author) {
            let item = load.pick(builder, self.reader(group), self.pickers[&group]);
            for stream in users.iter().filter_map(|user| self.services.forwards.get(&(group, *user))) {
                builder.put(*stream, &[item]);
            }
            for (_, feed) in self.services.feeds.iter().filter(|(_, feed)| feed.rows.group == group) {
                feed.send_row(builder, self.plan, item);
            }
            self.items.insert(group, item);
        } else if let Some(stage) = self.stage_for(group, author).filter(|stage| users.contains(stage)) {
            self.items.insert(group, builder.get(self.services.forwards[&(group, stage)]));
        }
    }

    fn store(&mut self, builder: &mut Builder, number: usize, node: usize) {
        let group = &self.plan.groups()[number];
        let (_, offset) = *group.members.iter().find(|(member, _)| *member == node).expect("it is a member");
        let Kind::Store { value, .. } = self.plan.tree().operation(node).kind else {
            unreachable!("a store")
        };
        let slot = builder.slot_of(value);
        if self.plan.scopes.logged.contains(&self.plan.place(group)) {
            self.services.logs[&group.array].store(builder, &group.start, slot);
        }
        if self.plan.is_cached(group) {
            self.services.caches[&group.array].store(builder, &(group.start.clone() + offset), slot);
        } else if group.members.len() == 1 {
            let piece = self.services.writers[self.services.served_by[&number]].supply.piece;
            for offset in (0..group.slot).step_by(piece as usize) {
                let (data, enable) =
                    (builder.field(slot, 8 * offset as u32, 8 * piece as u32), builder.unsigned(1, 1));
                self.send(builder, number, offset, data, enable);
            }
        } else {
            if node == group.leader() {
                let types = [builder.scalar(slot), Scalar::BOOL];
                let lanes =
                    (0..group.bytes / group.slot).map(|_| types.map(|scalar| builder.variable(scalar, None)));
                self.lanes.insert(number, lanes.collect());
            }
            let [data, is_stored] = self.lanes[&number][(offset / group.slot) as usize];
            builder.write(data, slot);
            builder.set(is_stored, 1);
        }
    }

    fn send(&self, builder: &mut Builder, number: usize, offset: i64, data: Value, enables: Value) {
        let group = &self.plan.groups()[number];
        let array = self.network.array_number(builder, group.array);
        self.services.writers[self.services.served_by[&number]].store(
            builder,
            array,
            group.start.clone() + offset,
            data,
            enables,
        );
        // A log cannot correct a load that a later trip's store has overtaken.
        let (plan, place) = (self.plan, self.plan.place(group));
        let is_passed = plan.scopes.fetches.iter().any(|(loads, fetch)| {
            let loads = &plan.groups()[*loads];
            fetch.is_checked && plan.place(loads) == place && loads.leader() > group.leader()
        });
        if is_passed {
            let put = builder.block.iter_mut().rfind(|each| matches!(each.kind, Kind::Stream { .. }));
            put.expect("the store is a put").attributes.set(AWAITS_LOADS, ());
        }
    }
}

/// One trip of a stage's loop.
fn serve_command(builder: &mut Builder, commands: Value, errands: Vec<Errand>) {
    let (command, bits) = (builder.get(commands), number_bits(&errands));
    let wanted = builder.field(command, 0, bits);
    let stops = builder.compare_with(Predicate::Equal, wanted, 0);
    builder.break_if(stops);
    let is_only = errands.len() == 1;
    for (Errand { inputs, body, .. }, number) in errands.into_iter().zip(1..) {
        let own = builder.nested(|builder| {
            let mut low = bits;
            for (input, scalar) in inputs {
                let field = builder.field(command, low, scalar.width());
                let raw = builder.cast(field, scalar);
                low += scalar.width();
                if builder.values.is_array(input) {
                    builder.effect(Kind::Allocate { zeroed: true }).results.push(input);
                    let value = builder.bitcast(raw, builder.scalar(input));
                    builder.write(input, value);
                } else {
                    builder.define(input, raw);
                }
            }
            builder.block.extend(body);
        });
        if is_only {
            builder.block.extend(own);
        } else {
            let is_wanted = builder.compare_with(Predicate::Equal, wanted, number);
            builder.if_then(is_wanted, |builder| builder.block = own);
        }
    }
}
