//! A function's operations, numbered in the order of its text, with what each stands in.

use alluvion_ir::analysis::{Guards, Ranges};
use alluvion_ir::{Function, Kind, Loop, Operation, Value, Values};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

/// What a loop is taken to run for, where nothing says.
const TYPICAL_TRIPS: f64 = 1000.0;

pub struct Node<'function> {
    pub operation: &'function Operation,
    /// The operation that holds it, and which of its blocks does.
    pub place: Option<(usize, usize)>,
    /// The number after those of all that it holds.
    pub end: usize,
}

pub struct Tree<'function> {
    pub nodes: Vec<Node<'function>>,
    pub values: &'function Values,
    pub guards: Guards,
    pub ranges: Ranges,
    /// For results and counters.
    pub definitions: FxHashMap<Value, usize>,
    /// By the array or variable.
    pub stores: FxHashMap<Value, Vec<usize>>,
    /// The `Break`s and `Continue`s of each loop.
    pub jumps: FxHashMap<usize, Vec<usize>>,
}

impl<'function> Tree<'function> {
    pub fn new(function: &'function Function) -> Self {
        let (nodes, definitions, stores, jumps) = Default::default();
        let (guards, ranges) = (Guards::new(function), Ranges::new(function));
        let mut tree = Self { nodes, values: &function.values, guards, ranges, definitions, stores, jumps };
        for operation in function.body.iter() {
            tree.add(operation, None);
        }
        tree
    }

    fn add(&mut self, operation: &'function Operation, place: Option<(usize, usize)>) {
        let number = self.nodes.len();
        self.nodes.push(Node { operation, place, end: 0 });
        let counter = operation.as_loop().map(|counted| counted.counter);
        self.definitions
            .extend(operation.results.iter().copied().chain(counter).map(|value| (value, number)));
        match operation.kind {
            Kind::Store { array, .. } => self.stores.entry(array).or_default().push(number),
            Kind::Break | Kind::Continue => {
                let owner = *self.loops_around(number).last().expect("a jump is inside a loop");
                self.jumps.entry(owner).or_default().push(number);
            }
            _ => {}
        }
        for (which, block) in operation.blocks().enumerate() {
            for inner in block.iter() {
                self.add(inner, Some((number, which)));
            }
        }
        self.nodes[number].end = self.nodes.len();
    }

    pub fn operation(&self, node: usize) -> &'function Operation {
        self.nodes[node].operation
    }

    pub fn counted(&self, node: usize) -> Option<&'function Loop> {
        self.operation(node).as_loop()
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        self.nodes[node].place.map(|(parent, _)| parent)
    }

    /// A node and all that it holds.
    pub fn within(&self, node: usize) -> std::ops::Range<usize> {
        node..self.nodes[node].end
    }

    /// From the node itself outwards.
    pub fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |node| self.parent(*node))
    }

    /// The statement of the function's body that holds it.
    pub fn statement(&self, node: usize) -> usize {
        self.ancestry(node).last().expect("it has itself")
    }

    pub fn is_loop(&self, node: usize) -> bool {
        matches!(self.operation(node).kind, Kind::For(_) | Kind::While { .. })
    }

    /// Outermost first.
    pub fn loops_around(&self, node: usize) -> Vec<usize> {
        let mut loops: Vec<_> = self.ancestry(node).skip(1).filter(|outer| self.is_loop(*outer)).collect();
        loops.reverse();
        loops
    }

    /// The operations of one block, or with `None` of the body.
    pub fn block(&self, place: Option<(usize, usize)>) -> Vec<usize> {
        let inside = place.map_or(0..self.nodes.len(), |(parent, _)| parent + 1..self.nodes[parent].end);
        let siblings = std::iter::successors(Some(inside.start), |node| Some(self.nodes.get(*node)?.end));
        siblings
            .take_while(|node| *node < inside.end)
            .filter(|node| self.nodes[*node].place == place)
            .collect()
    }

    pub fn is_defined_in(&self, value: Value, node: usize) -> bool {
        self.definitions.get(&value).is_some_and(|definition| self.within(node).contains(definition))
    }

    /// About how many trips a loop makes.
    pub fn trips(&self, node: usize) -> f64 {
        let Some(counted) = self.counted(node) else { return TYPICAL_TRIPS };
        let range = self.ranges.of(counted.counter, self.values);
        let reach = (range.high - range.low + 1u8).to_f64().filter(|reach| *reach < 1e9);
        counted.trip_count().map_or(reach.unwrap_or(TYPICAL_TRIPS), |trips| trips as f64)
    }

    /// About how many trips of innermost loops an operation makes in all.
    pub fn work(&self, node: usize) -> f64 {
        let blocks = 0..self.operation(node).blocks().count();
        let inner = blocks.flat_map(|which| self.block(Some((node, which))));
        let inner: f64 =
            inner.filter(|inner| self.nodes[*inner].end > inner + 1).map(|inner| self.work(inner)).sum();
        if self.is_loop(node) { self.trips(node) * inner.max(1.0) } else { inner }
    }
}
