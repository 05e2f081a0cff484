//! The backward slice of a scope: the operations that decide where some loads go, and how often.

use std::collections::BTreeSet;

use alluvion_ir::{Global, Kind, Operation, Value};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::groups::Group;
use super::runs::Run;
use super::tree::Tree;
use crate::prepared::is_fence;

/// A function, and its accesses to arrays in memory.
pub struct Accesses<'tree> {
    pub tree: &'tree Tree<'tree>,
    pub globals: &'tree IndexMap<String, Global>,
    pub groups: Vec<Group>,
    /// By the node of each member.
    pub group_of: FxHashMap<usize, usize>,
    /// The arrays that kernels hand to each other.
    pub shared: Vec<Value>,
}

impl<'tree> Accesses<'tree> {
    pub fn new(
        tree: &'tree Tree,
        globals: &'tree IndexMap<String, Global>,
        mut groups: Vec<Group>,
        shared: Vec<Value>,
    ) -> Self {
        groups.sort_by_key(Group::leader);
        let members = groups
            .iter()
            .enumerate()
            .flat_map(|(number, group)| group.members.iter().map(move |(node, _)| (*node, number)));
        Self { tree, globals, group_of: members.collect(), groups, shared }
    }

    /// The first operation within a node at which something else may use an array.
    pub fn handover(&self, array: Value, node: usize) -> Option<usize> {
        let hands_over = |operation: &Operation| {
            matches!(operation.kind, Kind::Call { .. }) || is_fence(operation) && self.shared.contains(&array)
        };
        self.tree.within(node).find(|inner| hands_over(self.tree.operation(*inner)))
    }

    pub fn is_table(&self, value: Value) -> bool {
        let definition = self.tree.definitions.get(&value).map(|node| &self.tree.operation(*node).kind);
        matches!(definition, Some(Kind::Global(name)) if self.globals[name].constant)
    }
}

#[derive(Clone)]
pub struct Slice {
    scope: usize,
    pub nodes: FxHashSet<usize>,
    /// The groups whose values it needs. Their addresses are not part of it.
    pub groups: BTreeSet<usize>,
    /// The first operation that only the kernel itself can carry out.
    pub obstacle: Option<usize>,
    waiting: Vec<usize>,
}

impl Slice {
    pub fn new(scope: usize) -> Self {
        Self {
            scope,
            nodes: FxHashSet::default(),
            groups: BTreeSet::new(),
            obstacle: None,
            waiting: Vec::new(),
        }
    }

    /// Adds what it takes to ask for a group's words.
    pub fn add_request(&mut self, accesses: &Accesses, group: &Group, run: Option<&Run>) {
        let tree = accesses.tree;
        match run {
            Some(run) => {
                self.need_place(tree, run.outermost());
                for value in run.inputs(tree, group) {
                    self.need_value(tree, value);
                }
                self.close(accesses);
            }
            None => self.add_address(accesses, group),
        }
    }

    /// Adds what it takes to know the group's address each time that it happens.
    pub fn add_address(&mut self, accesses: &Accesses, group: &Group) {
        self.need_place(accesses.tree, group.leader());
        group.start.for_each_value(&mut |value| self.need_value(accesses.tree, value));
        self.close(accesses);
    }

    pub fn add_value(&mut self, accesses: &Accesses, value: Value) {
        self.need_value(accesses.tree, value);
        self.close(accesses);
    }

    fn need_value(&mut self, tree: &Tree, value: Value) {
        self.waiting.extend(tree.definitions.get(&value).filter(|_| tree.is_defined_in(value, self.scope)));
    }

    fn need_place(&mut self, tree: &Tree, node: usize) {
        self.waiting.extend(tree.parent(node).filter(|_| node != self.scope));
    }

    fn close(&mut self, accesses: &Accesses) {
        let tree = accesses.tree;
        while let Some(node) = self.waiting.pop() {
            if !self.nodes.insert(node) {
                continue;
            }
            self.need_place(tree, node);
            if let Some(&group) = accesses.group_of.get(&node) {
                self.groups.insert(group);
                self.need_place(tree, accesses.groups[group].leader());
                continue;
            }
            let operation = tree.operation(node);
            let is_copyable = match &operation.kind {
                Kind::Load { array, indices } if indices.is_empty() => {
                    let stores = tree.stores.get(array).into_iter().flatten();
                    self.waiting.extend(stores.filter(|store| tree.within(self.scope).contains(store)));
                    true
                }
                Kind::Load { array, .. } => accesses.is_table(*array),
                Kind::Global(_) => accesses.is_table(operation.result()),
                Kind::For(_) | Kind::While { .. } => {
                    self.waiting.extend(tree.jumps.get(&node).into_iter().flatten());
                    true
                }
                Kind::If { .. }
                | Kind::Break
                | Kind::Continue
                | Kind::Store { .. }
                | Kind::Allocate { .. } => true,
                _ => operation.is_pure(),
            };
            if is_copyable {
                for operand in operation.operands() {
                    self.need_value(tree, operand);
                }
            } else {
                self.obstacle.get_or_insert(node);
            }
        }
    }
}
