//! Which code runs how often, and which runs at the same time as other code.

use alluvion_dataflow::is_region;
use alluvion_ir::analysis::{Context, Guards};
use alluvion_ir::{Function, Kind, Module, Operation, Value};
use indexmap::IndexSet;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use super::Survey;
use super::extents::trips;

/// Bands that run in turn, and so share their units.
#[derive(Clone, Copy)]
pub struct Group {
    /// The copies of its hardware, which all run at once.
    pub instances: f64,
}

/// All the calls of a function together.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pub runs: f64,
    pub copies: f64,
    pub group: usize,
}

pub struct Calls {
    sites: FxHashMap<String, Site>,
    pub groups: Vec<Group>,
}

impl Calls {
    pub fn new(module: &Module) -> Self {
        let top = (module.top().name.clone(), Site { runs: 1.0, copies: 1.0, group: 0 });
        let mut calls = Self { sites: FxHashMap::from_iter([top]), groups: vec![Group { instances: 1.0 }] };
        for name in module.bottom_up().iter().rev() {
            let (function, caller) = (&module.functions[name], calls.of(name));
            Self::visit(function, |operation, trips| {
                let Kind::Call { callee, .. } = &operation.kind else { return };
                let site = calls.sites.entry(callee.clone()).or_insert_with(|| {
                    if is_region(function) {
                        calls.groups.push(Group { instances: 0.0 });
                    }
                    Site {
                        group: if is_region(function) { calls.groups.len() - 1 } else { caller.group },
                        ..Site::default()
                    }
                });
                (site.runs, site.copies) = (site.runs + caller.runs * trips(), site.copies + caller.copies);
                if is_region(function) && site.group > 0 {
                    calls.groups[site.group].instances = site.copies;
                }
            });
        }
        calls
    }

    pub fn of(&self, function: &str) -> Site {
        self.sites[function]
    }

    /// Visits each operation, with a way to ask how often one call runs it.
    pub fn visit(function: &Function, mut visit: impl FnMut(&Operation, &dyn Fn() -> f64)) {
        fn descend(
            block: &[Operation],
            context: &mut Context,
            guards: &Guards,
            visit: &mut dyn FnMut(&Operation, &dyn Fn() -> f64),
        ) {
            for operation in block {
                visit(operation, &|| trips(context)[context.loops.len()]);
                for (which, inner) in operation.blocks().enumerate() {
                    let mark = context.enter(operation, which, guards);
                    descend(inner, context, guards, visit);
                    context.leave(mark);
                }
            }
        }
        descend(&function.body, &mut Context::default(), &Guards::new(function), &mut visit);
    }
}

impl Survey {
    /// As `dataflow` would build it: each stage is a kernel, but those that write one array take turns in one.
    /// A stage lies directly in one of the `marked` loops, or else in a function. `None` if that leaves a single kernel.
    pub fn overlapped(&self, marked: &[(String, Value)]) -> Option<Self> {
        let (mut stages, mut first) = (UnionFind::new(self.bands.len()), FxHashMap::default());
        let mut roots = FxHashMap::default();
        for (number, band) in self.bands.iter().enumerate() {
            let around =
                band.chain.iter().rposition(|counter| marked.contains(&(band.function.clone(), *counter)));
            let root = band.chain.get(around.map_or(0, |level| level + 1));
            stages.union(number, *roots.entry((&band.function, root)).or_insert(number));
            for written in band.uses.iter().filter(|used| used.writes()) {
                stages.union(number, *first.entry(written.array).or_insert(number));
            }
        }
        let (mut overlapped, mut known) = (self.clone(), IndexSet::new());
        for (number, band) in overlapped.bands.iter_mut().enumerate().filter(|(_, band)| band.group == 0) {
            let (stage, is_new) = known.insert_full(stages.find(number));
            if is_new {
                overlapped.groups.push(Group { instances: band.copies });
            }
            band.group = self.groups.len() + stage;
        }
        (known.len() > 1 || overlapped.groups[self.groups.len()..].iter().any(|group| group.instances > 1.0))
            .then_some(overlapped)
    }
}
