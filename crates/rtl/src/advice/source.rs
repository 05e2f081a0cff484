//! Finds the user's loops and arrays again, by their lines and names, and tries primitives on them.

use std::slice;

use alluvion_ir::{Function, Kind, Module, Operation, Span, Value, contains, find, walk};
use alluvion_transform::loops::element_of;
use alluvion_transform::schedule::{ArrayName, LoopName, Primitive, Schedule, label, loop_spellings};

/// The module as the user scheduled it.
pub struct Source<'module> {
    module: &'module Module,
    loops: Vec<SourceLoop<'module>>,
}

pub struct SourceLoop<'module> {
    pub function: &'module Function,
    pub operation: &'module Operation,
    /// The top-level statement that holds it.
    statement: &'module Operation,
    /// What primitives call it within its function.
    pub name: String,
    /// What the hardware calls it.
    own_names: [Option<String>; 2],
}

pub fn are_same(first: &Span, second: &Span) -> bool {
    let (own, other) = (first.source(), second.source());
    first.range() == second.range()
        && own.map(|text| (&text.path, text.first_line)) == other.map(|text| (&text.path, text.first_line))
}

fn mentions(block: &[Operation], span: &Span) -> bool {
    contains(block, |operation| are_same(&operation.span, span))
}

/// How well a function of the source matches one of the hardware, which may be an instance of it.
fn likeness(source: &Function, hardware: &str) -> usize {
    if hardware.starts_with(&source.name) { source.name.len() } else { 0 }
}

impl<'module> Source<'module> {
    pub fn new(module: &'module Module) -> Self {
        let mut loops = Vec::new();
        for function in module.functions.values() {
            let spellings = loop_spellings(function);
            walk(&function.body, &mut |operation| {
                let Some(counted) = operation.as_loop() else { return };
                let (spelling, own) = (&spellings[&counted.counter], function.values.name(counted.counter));
                let own_names = [Some(own.to_owned()), spelling.in_operation.clone()];
                let statement = &function.body[spelling.position];
                loops.push(SourceLoop { function, operation, statement, name: spelling.usual(), own_names });
            });
        }
        Self { module, loops }
    }

    /// As a primitive takes it: `i`, or `callee:i`.
    pub fn qualified(&self, function: &Function, name: &str) -> String {
        if function.name == self.module.top().name {
            name.into()
        } else {
            format!("{}:{name}", function.name)
        }
    }

    pub fn axis(&self, found: &SourceLoop) -> String {
        self.qualified(found.function, &found.name)
    }

    /// The loop that the hardware's `function` calls `name`. `span` is its own, or that of a loop of its nest.
    pub fn find_loop(&self, function: &str, name: &str, span: &Span) -> Option<&SourceLoop<'module>> {
        let has_name = |each: &&SourceLoop| each.own_names.iter().flatten().any(|own| own == name);
        // A loop with no name may be one that a pass made, on the line of some other.
        let is_near = |each: &&SourceLoop| !name.is_empty() || are_same(&each.operation.span, span);
        self.loops.iter().filter(has_name).filter(is_near).max_by_key(|each| {
            let holds = [each.operation, each.statement].map(|outer| mentions(slice::from_ref(outer), span));
            (are_same(&each.operation.span, span), holds, likeness(each.function, function))
        })
    }

    /// The counted loops inside the `while` with this span.
    pub fn loops_in_while(&self, function: &str, span: &Span) -> Vec<&SourceLoop<'module>> {
        let is_it = |each: &Operation| matches!(each.kind, Kind::While { .. }) && are_same(&each.span, span);
        let found = self.module.functions.values().filter_map(|each| Some((each, find(&each.body, is_it)?)));
        let Some((_, outer)) = found.max_by_key(|(each, _)| likeness(each, function)) else {
            return Vec::new();
        };
        let mut inside = Vec::new();
        walk(slice::from_ref(outer), &mut |inner| {
            inside.extend(
                self.loops
                    .iter()
                    .find(|each| inner.as_loop().is_some() && std::ptr::eq(each.operation, inner)),
            );
        });
        inside
    }

    /// The array that an access of the hardware's `function` is to.
    pub fn find_array(&self, function: &Function, access: &Operation) -> Option<(&'module Function, Value)> {
        let (array, _) = element_of(access)?;
        let (name, shape, mut found) =
            (function.values.name(array), &function.values.array(array).shape, Vec::new());
        for each in self.module.functions.values().filter(|each| mentions(&each.body, &access.span)) {
            walk(&each.body, &mut |operation| {
                let has_shape =
                    |own: &Value| each.values.is_array(*own) && each.values.array(*own).shape == *shape;
                for own in operation.operands().into_iter().filter(has_shape) {
                    // An access that was moved out of a loop has the loop's span.
                    let signs = [
                        !name.is_empty() && each.values.name(own) == name,
                        are_same(&operation.span, &access.span),
                    ];
                    let is_alike = each.values.name(own).is_empty() == name.is_empty();
                    found.extend(signs.contains(&true).then_some((
                        (signs, is_alike, likeness(each, &function.name)),
                        each,
                        own,
                    )));
                }
            });
        }
        found.into_iter().max_by_key(|(rank, ..)| *rank).map(|(_, each, own)| (each, own))
    }

    /// The module after some primitives, unless one is refused.
    pub fn after(&self, primitives: impl IntoIterator<Item = Primitive>) -> Option<Module> {
        let (mut module, mut schedule) = (self.module.clone(), Schedule::default());
        primitives.into_iter().try_for_each(|step| schedule.apply(&mut module, step).map(drop)).ok()?;
        Some(module)
    }
}

impl SourceLoop<'_> {
    pub fn handle(&self) -> LoopName {
        LoopName { function: self.function.name.clone(), band: None, name: self.name.clone() }
    }
}

pub fn array_handle(function: &Function, array: Value) -> ArrayName {
    ArrayName { function: function.name.clone(), name: label(array, &function.values) }
}
