//! All that is decided about one kernel's accesses, before any code is written.

use std::collections::BTreeMap;

use alluvion_ir::analysis::Effects;
use alluvion_ir::{Function, Module, Value};

use super::conflicts::Conflicts;
use super::groups::{Group, find_groups};
use super::loads::Load;
use super::network::Externals;
use super::scopes::{Place, Scopes};
use super::slices::{Accesses, Slice};
use super::tree::Tree;
use crate::bus::{AxiOptions, Bus, Wish};

pub struct KernelPlan<'tree> {
    pub accesses: Accesses<'tree>,
    pub conflicts: Conflicts<'tree>,
    pub scopes: Scopes,
    pub word_bytes: i64,
}

/// The part of a scope that one stage runs.
pub struct StagePart {
    pub slice: Slice,
    /// The groups that it asks for.
    pub asked: Vec<usize>,
}

/// The stages of one scope.
pub struct Chain {
    /// From the first.
    pub parts: Vec<StagePart>,
    /// For each group, the stages that need its value, with the kernel as the last. The first picks it from the words,
    /// and passes it to the others.
    pub users: BTreeMap<usize, Vec<usize>>,
}

impl Chain {
    /// The number that the kernel has as a stage.
    pub fn kernel(&self) -> usize {
        self.parts.len() + 1
    }
}

impl<'tree> KernelPlan<'tree> {
    pub fn new(
        module: &'tree Module,
        function: &Function,
        tree: &'tree Tree,
        externals: &Externals,
        bus: &Bus,
        options: &AxiOptions,
    ) -> Self {
        let (arrays, word_bytes) = (Vec::from_iter(externals.keys().copied()), bus.bytes as i64);
        let shared =
            Vec::from_iter(arrays.iter().copied().filter(|array| bus.arrays[externals[array]].is_shared));
        let accesses =
            Accesses::new(tree, &module.globals, find_groups(tree, &arrays, word_bytes), shared.clone());
        let mut effects = Effects::default();
        effects.add(module, function);
        let conflicts = Conflicts::new(function, tree, &arrays, &effects);
        let wants_cache =
            |array: &Value| options.arrays.get(&bus.arrays[externals[array]].name) == Some(&Wish::Cache);
        let to_cache = Vec::from_iter(arrays.iter().copied().filter(wants_cache));
        let scopes = Scopes::find(&accesses, &conflicts, word_bytes, &to_cache);
        let plan = Self { accesses, conflicts, scopes, word_bytes };
        if !plan.groups().iter().any(|group| plan.is_cached(group) && group.members.len() > 1) {
            return plan;
        }
        // A cache takes the members one by one anyway, and then a log may do instead.
        let apart = |group: &Group| {
            if plan.is_cached(group) { group.dissolved().collect() } else { vec![group.clone()] }
        };
        let accesses =
            Accesses::new(tree, &module.globals, plan.groups().iter().flat_map(apart).collect(), shared);
        let scopes = Scopes::find(&accesses, &plan.conflicts, word_bytes, &to_cache);
        Self { accesses, scopes, ..plan }
    }

    pub fn tree(&self) -> &'tree Tree<'tree> {
        self.accesses.tree
    }

    pub fn groups(&self) -> &[Group] {
        &self.accesses.groups
    }

    pub fn place(&self, group: &Group) -> Place {
        (group.array, self.tree().statement(group.leader()))
    }

    pub fn is_cached(&self, group: &Group) -> bool {
        self.scopes.cached.contains(&self.place(group))
    }

    pub fn load(&self, group: usize) -> Load<'_> {
        let run = self.scopes.fetches[&group].run.as_ref();
        Load { tree: self.tree(), group: &self.groups()[group], run, word_bytes: self.word_bytes }
    }

    /// By how many bytes a group moves in each trip of the loop around it, if that is a constant.
    pub fn stride(&self, group: &Group) -> Option<i64> {
        let tree = self.tree();
        let Some(outer) = tree.loops_around(group.leader()).pop() else { return Some(0) };
        let counted = tree.counted(outer)?;
        let is_steady =
            !group.start.uses_any(|value| value != counted.counter && tree.is_defined_in(value, outer));
        group.start.coefficient(counted.counter).filter(|_| is_steady)?.checked_mul(counted.step)
    }

    /// Whether a group of stores may fill one word after another.
    pub fn is_in_order(&self, group: &Group) -> bool {
        let tree = self.tree();
        let is_loaded = |value: Value| {
            let mut slice = Slice::new(tree.statement(group.leader()));
            slice.add_value(&self.accesses, value);
            // A condition is no part of an address, so a count of the items that pass one is in order.
            slice.nodes.iter().any(|node| {
                tree.parent(*node) == tree.parent(group.leader()) && self.accesses.group_of.contains_key(node)
            })
        };
        match self.stride(group) {
            Some(stride) => (0..=self.word_bytes.max(group.bytes) * MAX_STRIDE).contains(&stride),
            None => !group.start.uses_any(is_loaded),
        }
    }

    /// By the scope.
    pub fn chains(&self) -> BTreeMap<usize, Chain> {
        let mut chains = BTreeMap::<usize, Chain>::new();
        for (&group, fetch) in &self.scopes.fetches {
            let chain =
                chains.entry(fetch.scope).or_insert(Chain { parts: Vec::new(), users: BTreeMap::new() });
            let empty = || StagePart { slice: Slice::new(fetch.scope), asked: Vec::new() };
            chain.parts.resize_with(chain.parts.len().max(fetch.stage), empty);
            let part = &mut chain.parts[fetch.stage - 1];
            part.slice.add_request(&self.accesses, &self.groups()[group], fetch.run.as_ref());
            part.asked.push(group);
            chain.users.insert(group, Vec::new());
        }
        for chain in chains.values_mut() {
            let kernel = chain.kernel();
            for (StagePart { slice, .. }, stage) in chain.parts.iter_mut().zip(1..) {
                // The first to need a value must follow its addresses, which may take further values.
                while let Some(&group) =
                    slice.groups.iter().find(|group| chain.users[*group].last() != Some(&stage))
                {
                    let users = chain.users.get_mut(&group).expect("it has this scope");
                    if users.is_empty() {
                        slice.add_address(&self.accesses, &self.groups()[group]);
                    }
                    users.push(stage);
                }
            }
            for users in chain.users.values_mut() {
                users.push(kernel);
            }
        }
        chains
    }
}

/// Stores that move further in a trip, in words, leave gaps unless their neighbours fill them.
const MAX_STRIDE: i64 = 4;
