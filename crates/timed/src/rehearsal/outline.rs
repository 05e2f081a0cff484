//! A function's operations, numbered in the order of its text, for the slice to find its way.

use alluvion_ir::{Function, Key, Kind, Operation, Value};
use alluvion_rtl::timing::Step;
use rustc_hash::FxHashMap;

use crate::model::is_timed_call;

pub struct Node<'function> {
    pub operation: &'function Operation,
    pub parent: Option<usize>,
    /// The operations of each of its blocks.
    pub blocks: Vec<Vec<usize>>,
}

#[derive(Default)]
pub struct Outline<'function> {
    pub nodes: Vec<Node<'function>>,
    pub body: Vec<usize>,
    /// For results and counters.
    pub definitions: FxHashMap<Value, usize>,
    /// By the array: each operation that may change it.
    pub changes: FxHashMap<Value, Vec<usize>>,
    /// By their loop.
    pub jumps: FxHashMap<usize, Vec<usize>>,
    pub sites: Vec<usize>,
    /// For each child in turn, the mark of its launch and its call.
    pub children: Vec<(usize, usize)>,
    last_mark: usize,
}

impl<'function> Outline<'function> {
    pub fn new(function: &'function Function) -> Self {
        let mut outline = Self::default();
        outline.body = function.body.iter().map(|each| outline.add(function, each, None, None)).collect();
        outline
    }

    fn add(
        &mut self,
        function: &Function,
        operation: &'function Operation,
        parent: Option<usize>,
        mut innermost_loop: Option<usize>,
    ) -> usize {
        let number = self.nodes.len();
        self.nodes.push(Node { operation, parent, blocks: Vec::new() });
        let counter = operation.as_loop().map(|counted| counted.counter);
        self.definitions
            .extend(operation.results.iter().copied().chain(counter).map(|value| (value, number)));
        self.sites.extend(operation.attributes.has(Key::SITE).then_some(number));
        if Step::begun_by(operation).is_some() {
            self.last_mark = number;
        }
        self.children.extend(is_timed_call(operation).then_some((self.last_mark, number)));
        match operation.kind {
            Kind::For(_) | Kind::While { .. } => innermost_loop = Some(number),
            Kind::Break | Kind::Continue => {
                self.jumps.entry(innermost_loop.expect("a jump is inside a loop")).or_default().push(number)
            }
            Kind::Load { .. } | Kind::Directive { .. } => {}
            _ => {
                for array in operation.operands().into_iter().filter(|each| function.values.is_array(*each)) {
                    self.changes.entry(array).or_default().push(number);
                }
            }
        }
        for block in operation.blocks() {
            let inner =
                block.iter().map(|each| self.add(function, each, Some(number), innermost_loop)).collect();
            self.nodes[number].blocks.push(inner);
        }
        number
    }
}
