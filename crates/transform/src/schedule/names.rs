//! From the names that users write to loops and arrays.

use std::slice;

use alluvion_ir::{Diagnostic, Function, Module, Operation, Span, Value, Values, closest_name, walk};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::directory::Key;
use super::edit::{Draft, Editor};
use super::spellings::{label, loop_spellings};
use super::{Result, refusal};

/// The most names that a message lists.
const MAX_LISTED: usize = 30;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoopName {
    pub function: String,
    /// The outermost nest that holds the loop. It may be left out if only one has such a loop.
    pub band: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArrayName {
    pub function: String,
    pub name: String,
}

/// An outermost loop and those inside it.
pub struct Band {
    pub name: String,
    /// In program order. Of several loops called `k`, the last is `k` and the others `k#1`, `k#2`...
    pub loops: Vec<(String, Value)>,
}

/// The bands among some statements. Loops that the compiler made have no name and are left out.
pub fn bands(statements: &[Operation], values: &Values) -> Vec<Band> {
    let mut found = Vec::new();
    for operation in statements {
        let Some(root) = operation.as_loop().filter(|root| values[root.counter].name.is_some()) else {
            found.extend(operation.blocks().flat_map(|block| bands(block, values)));
            continue;
        };
        let mut loops = Vec::new();
        walk(slice::from_ref(operation), &mut |inner| {
            loops.extend(
                inner.as_loop().and_then(|inner| Some((values[inner.counter].name.clone()?, inner.counter))),
            )
        });
        let mut seen = FxHashMap::<String, (usize, usize)>::default();
        for position in 0..loops.len() {
            let (count, previous) = seen.entry(loops[position].0.clone()).or_insert((0, position));
            if *count > 0 {
                loops[*previous].0 += &format!("#{count}");
            }
            (*count, *previous) = (*count + 1, position);
        }
        let name = operation.attributes.get(alluvion_ir::Key::NEST_NAME).unwrap_or(values.name(root.counter));
        found.push(Band { name: name.to_owned(), loops });
    }
    found
}

pub fn named_arrays<'function>(
    statements: &[Operation],
    values: &'function Values,
) -> Vec<(&'function str, Value)> {
    let mut found = Vec::new();
    walk(statements, &mut |operation| {
        let arrays = operation.results.iter().filter(|result| values.is_array(**result));
        found.extend(arrays.filter_map(|array| Some((values[*array].name.as_deref()?, *array))));
    });
    found
}

/// The arrays and variables that a schedule can name in a function.
fn array_names(function: &Function) -> IndexSet<&str> {
    let parameters = function.parameters.iter().map(|parameter| function.values.name(*parameter));
    parameters
        .chain(named_arrays(&function.body, &function.values).into_iter().map(|(name, _)| name))
        .collect()
}

fn listed<Name: AsRef<str>>(names: impl IntoIterator<Item = Name>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    match names.len() {
        0 => "none".into(),
        1..=MAX_LISTED => names.join(", "),
        count => format!("{} and {} more", names[..MAX_LISTED].join(", "), count - MAX_LISTED),
    }
}

/// Says that `owner` has no `kind` of this name, and lists those that it has.
pub fn unknown<Name: AsRef<str>>(
    kind: &str,
    name: &str,
    owner: &str,
    span: &Span,
    known: impl IntoIterator<Item = Name>,
) -> Diagnostic {
    let known: IndexSet<_> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let message = format!("`{owner}` has no {kind} `{name}`; it has {}", listed(&known));
    let diagnostic = Diagnostic::new("unknown-name", message, &span.first_line());
    match closest_name(name, &known) {
        Some(closest) => diagnostic.help(format!("did you mean `{closest}`?")),
        None => diagnostic,
    }
}

pub fn function<'module>(module: &'module Module, name: &str) -> Result<&'module Function> {
    let missing = || unknown("function", name, &module.top().name, &Span::default(), module.functions.keys());
    module.functions.get(name).ok_or_else(missing)
}

/// A loop, and the top-level statement that holds it.
pub struct FoundLoop {
    pub position: usize,
    pub band: String,
    pub counter: Value,
}

impl Editor<'_> {
    /// An instance of a kernel shares its function until a schedule names it.
    pub fn single_out(&mut self, instance: &str) {
        if !self.module.functions.contains_key(instance) {
            self.edit_module();
            crate::instances::detach_instance(self.module, instance);
        }
    }

    /// The first loop of a band.
    pub fn find_band(&mut self, function_name: &str, name: &str) -> Result<FoundLoop> {
        self.single_out(function_name);
        let function = function(self.module, function_name)?;
        let positions = self.schedule.directory.positions(function, &Key::Band(name.to_owned()));
        let found = positions.into_iter().rev().find_map(|position| {
            let mut bands = bands(&function.body[position..=position], &function.values).into_iter();
            let band = bands.rfind(|band| band.name == name)?;
            Some(FoundLoop { position, counter: band.loops[0].1, band: band.name })
        });
        found.ok_or_else(|| {
            let known = bands(&function.body, &function.values).into_iter().map(|band| band.name);
            unknown("band of loops", name, function_name, &function.span, known)
        })
    }

    pub fn find_loop(&mut self, wanted: &LoopName) -> Result<FoundLoop> {
        self.single_out(&wanted.function);
        let positions = match &wanted.band {
            Some(band) => vec![self.find_band(&wanted.function, band)?.position],
            None => {
                let function = function(self.module, &wanted.function)?;
                self.schedule.directory.positions(function, &Key::Loop(wanted.name.clone()))
            }
        };
        let function = &self.module.functions[&wanted.function];
        let searched = |statements| {
            let bands = bands(statements, &function.values).into_iter();
            bands.filter(|band| wanted.band.as_ref().is_none_or(|name| *name == band.name))
        };
        let mut sites = Vec::new();
        for position in positions {
            for band in searched(&function.body[position..=position]) {
                let counter = band.loops.iter().find(|(name, _)| *name == wanted.name);
                sites.extend(counter.map(|&(_, counter)| FoundLoop {
                    position,
                    band: band.name.clone(),
                    counter,
                }));
            }
        }
        if let [first, _, ..] = &sites[..]
            && wanted.band.is_none()
        {
            let (name, bands) = (&wanted.name, listed(sites.iter().map(|site| &site.band)));
            let span = &function.body[first.position].span;
            return Err(refusal(format!("several bands have a loop `{name}`: {bands}"), span)
                .help(format!("choose one, as in `s.get_loops()[\"{}\"][\"{name}\"]`", first.band)));
        }
        let spelt = || {
            let mut spellings = loop_spellings(function).into_iter().filter(|_| wanted.band.is_none());
            let (counter, spelling) = spellings.rfind(|(_, spelling)| spelling.answers_to(&wanted.name))?;
            Some(FoundLoop { position: spelling.position, band: spelling.band, counter })
        };
        sites.pop().or_else(spelt).ok_or_else(|| {
            let known = searched(&function.body).flat_map(|band| band.loops).map(|(name, _)| name);
            unknown(
                "loop",
                &wanted.name,
                wanted.band.as_ref().unwrap_or(&function.name),
                &function.span,
                known,
            )
        })
    }

    /// Every array of that name: `unfold` and repeated declarations make several.
    pub fn find_arrays(&mut self, wanted: &ArrayName) -> Result<Vec<Value>> {
        self.single_out(&wanted.function);
        let function = function(self.module, &wanted.function)?;
        let values = &function.values;
        let mut arrays: Vec<_> =
            function.parameters.iter().copied().filter(|value| values.name(*value) == wanted.name).collect();
        for position in self.schedule.directory.positions(function, &Key::Array(wanted.name.clone())) {
            let named = named_arrays(&function.body[position..=position], values).into_iter();
            arrays.extend(named.filter(|(name, _)| *name == wanted.name).map(|(_, array)| array));
        }
        if arrays.is_empty() && wanted.name.starts_with('_') {
            let mut defined = function.parameters.clone();
            walk(&function.body, &mut |operation| defined.extend(&operation.results));
            arrays.extend(defined.into_iter().find(|value| label(*value, values) == wanted.name));
        }
        if arrays.is_empty() {
            return Err(unknown(
                "array",
                &wanted.name,
                &function.name,
                &function.span,
                array_names(function),
            ));
        }
        arrays.retain(|array| values.is_array(*array));
        if arrays.is_empty() {
            return Err(refusal(format!("`{}` is not an array", wanted.name), &function.span));
        }
        Ok(arrays)
    }

    /// `wanted`, with a number added if the function has such an array already.
    pub fn unused_array_name(&mut self, function: &str, wanted: &str) -> ArrayName {
        let (owner, directory) = (&self.module.functions[function], &mut self.schedule.directory);
        let stem = ArrayName { function: function.to_owned(), name: wanted.to_owned() };
        let mut number = directory.numbers.get(&stem).copied().unwrap_or(0);
        loop {
            number += 1;
            let name = if number == 1 { wanted.to_owned() } else { format!("{wanted}_{number}") };
            if owner.parameters.iter().all(|parameter| owner.values.name(*parameter) != name)
                && directory.positions(owner, &Key::Array(name.clone())).is_empty()
            {
                // This one may yet go unused, so the next search tries it again.
                directory.numbers.insert(stem, number - 1);
                return ArrayName { function: function.to_owned(), name };
            }
        }
    }

    /// A draft of the statements from the first of these loops to the last, and the loops' counters in it.
    pub fn draft_loops(&mut self, names: &[LoopName]) -> Result<(Draft, Vec<FoundLoop>)> {
        let mut sites = names.iter().map(|name| self.find_loop(name)).collect::<Result<Vec<_>>>()?;
        let function = &self.module.functions[&names[0].function];
        if let Some(other) = names.iter().find(|name| name.function != function.name) {
            let message =
                format!("`{}` and `{}` are loops of different functions", names[0].name, other.name);
            return Err(refusal(message, &function.span));
        }
        let positions = || sites.iter().map(|site| site.position);
        let draft = Draft::new(function, positions().min().unwrap_or(0)..positions().max().unwrap_or(0) + 1);
        for site in &mut sites {
            site.counter = draft.nest.local(site.counter).expect("the loop is in the draft");
        }
        Ok((draft, sites))
    }

    pub fn draft_loop(&mut self, name: &LoopName) -> Result<(Draft, FoundLoop)> {
        let (draft, mut sites) = self.draft_loops(slice::from_ref(name))?;
        Ok((draft, sites.remove(0)))
    }
}
