//! `compose`: the primitives of a callee's schedule are applied again, and checked again, in the caller's module.

use alluvion_ir::{Function, Kind, Module, Span, Type, walk};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::Editor;
use super::names::unknown;
use super::primitives::to::Destination;
use super::{Primitive, Result, Schedule};

#[derive(Clone, Default)]
pub struct Composed {
    /// What earlier compositions applied. Two instances may share a callee, which is scheduled once.
    applied: FxHashSet<Primitive>,
    pub is_replaying: bool,
    /// The original functions by their names without a number: `gemm` and `gemm_1` under `gemm`.
    instances: FxHashMap<String, Vec<String>>,
}

impl Schedule {
    /// Applies the schedule of each part to the instances of the part's top function in `module`,
    /// or to the one instantiated with `id`. On a refusal it applies nothing.
    pub fn compose(
        &mut self,
        module: &mut Module,
        parts: &[(&Module, &Schedule)],
        id: Option<&str>,
    ) -> Result {
        let applied = self.transaction(module, |editor| {
            editor.schedule.composed.is_replaying = true;
            let mut applied = Vec::new();
            for (part, schedule) in parts {
                editor.replay(
                    schedule.original.as_deref().unwrap_or(part),
                    &schedule.history,
                    id,
                    &mut applied,
                )?;
            }
            Ok(applied)
        });
        self.composed.is_replaying = false;
        self.composed.applied.extend(applied?);
        Ok(())
    }
}

impl Editor<'_> {
    fn replay(
        &mut self,
        source: &Module,
        history: &[Primitive],
        id: Option<&str>,
        applied: &mut Vec<Primitive>,
    ) -> Result {
        for root in self.instances(source.top(), id)? {
            let original = self.schedule.original.as_ref().expect("a transaction keeps the original");
            let mut pairs = IndexMap::new();
            pair_functions(source, &source.top().name, original, &root, &mut pairs);
            let start = applied.len();
            for step in history.iter().flat_map(|step| translations(step, &pairs)) {
                if !self.schedule.composed.applied.contains(&step) && !applied[..start].contains(&step) {
                    self.apply(step.clone())?;
                    applied.push(step);
                }
            }
        }
        Ok(())
    }

    fn instances(&mut self, wanted: &Function, id: Option<&str>) -> Result<Vec<String>> {
        let original = self.schedule.original.as_ref().expect("a transaction keeps the original");
        let instances = &mut self.schedule.composed.instances;
        if instances.is_empty() {
            for name in original.functions.keys() {
                let numbered = name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok());
                for stem in [name.as_str()].into_iter().chain(numbered.map(|(stem, _)| stem)) {
                    instances.entry(stem.to_owned()).or_default().push(name.clone());
                }
            }
        }
        let name = id.map_or(wanted.name.clone(), |id| format!("{}_{id}", wanted.name));
        let mut found: Vec<_> =
            instances.get(&name).into_iter().flatten().map(|name| &original.functions[name]).collect();
        let same_source = |function: &Function| function.span.position() == wanted.span.position();
        found.retain(|function| function.name == name || same_source(function));
        // Of several instances of a template, the schedule is for those with its types.
        if found.iter().any(|function| same_source(function)) {
            found.retain(|function| same_source(function));
        }
        let same_types = |function: &&Function| signature(function).eq(signature(wanted));
        if found.iter().any(same_types) {
            found.retain(same_types);
        }
        if found.is_empty() {
            let diagnostic =
                unknown("function", &name, &original.top().name, &Span::default(), original.functions.keys());
            return Err(diagnostic.help(
                "compose a function that the design calls; `id=` names an instance such as `f[..., \"id\"]`",
            ));
        }
        Ok(found.into_iter().map(|function| function.name.clone()).collect())
    }
}

fn signature(function: &Function) -> impl Iterator<Item = &Type> {
    let parameters = function.parameters.iter().map(|parameter| &function.values[*parameter]);
    parameters.chain(&function.results).map(|data| &data.value_type)
}

fn calls(function: &Function) -> Vec<&str> {
    let mut calls = Vec::new();
    walk(&function.body, &mut |operation| {
        if let Kind::Call { callee, .. } = &operation.kind {
            calls.push(callee.as_str());
        }
    });
    calls
}

/// Walks both call graphs in step, to learn what each function of `source` is called in `target`.
fn pair_functions(
    source: &Module,
    from: &str,
    target: &Module,
    to: &str,
    pairs: &mut IndexMap<String, IndexSet<String>>,
) {
    if pairs.entry(from.to_owned()).or_default().insert(to.to_owned()) {
        for (from, to) in calls(&source.functions[from]).into_iter().zip(calls(&target.functions[to])) {
            pair_functions(source, from, target, to, pairs);
        }
    }
}

/// The step as it applies to each counterpart of its function.
fn translations(step: &Primitive, pairs: &IndexMap<String, IndexSet<String>>) -> Vec<Primitive> {
    let counterparts = |name: &str| -> Vec<String> {
        // What `unfold` made is known by the name that it started from.
        let mut stems = [name.len()].into_iter().chain(name.rmatch_indices('_').map(|(end, _)| end));
        let known = stems.find_map(|end| Some((pairs.get(&name[..end])?, &name[end..])));
        known.map_or(vec![name.to_owned()], |(names, suffix)| {
            names.iter().map(|name| format!("{name}{suffix}")).collect()
        })
    };
    let names = counterparts(functions(&mut step.clone())[0]);
    let translate = |name: String| {
        let mut step = step.clone();
        for function in functions(&mut step) {
            function.clone_from(&name);
        }
        if let Primitive::To { destination: Destination::Reader(reader), .. } = &mut step
            && let Some(callee) = pairs.get(reader).and_then(IndexSet::first)
        {
            reader.clone_from(callee);
        }
        step
    };
    names.into_iter().map(translate).collect()
}

/// Where a step names its function.
fn functions(step: &mut Primitive) -> Vec<&mut String> {
    use Primitive::*;
    match step {
        Split { axis, .. }
        | Distribute { axis, .. }
        | Reassociate { axis, .. }
        | Unroll { axis, .. }
        | Pipeline { axis, .. }
        | Parallel(axis)
        | DataflowLoop(axis) => {
            vec![&mut axis.function]
        }
        Reorder(axes) | Fuse(axes) => axes.iter_mut().map(|axis| &mut axis.function).collect(),
        Tile { factors, .. } => factors.iter_mut().map(|(axis, _)| &mut axis.function).collect(),
        ComputeAt { from, target } => vec![&mut from.function, &mut target.function],
        Unfold { function, .. } | Place { function, .. } | Dataflow(function) | Inline(function) => {
            vec![function]
        }
        Partition { target, .. } | Reshape { target, .. } | To { target, .. } => vec![&mut target.function],
        BufferAt { target, axis } | ReuseAt { target, axis } => {
            vec![&mut target.function, &mut axis.function]
        }
    }
}
