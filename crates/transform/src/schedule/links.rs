//! Which arrays of different functions are one memory: arguments and parameters, results, and globals.

use std::slice;

use alluvion_ir::{Kind, Module, Operation, Value, walk};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::edit::Editor;
use super::nest::Path;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Member {
    /// A function's name, and one of its values.
    Value(String, Value),
    Result(String, usize),
    Global(String),
}

pub struct Links(FxHashMap<Member, Vec<Member>>);

impl Links {
    /// A variable is linked to the parameters that are given its value.
    pub fn new(module: &Module) -> Self {
        let mut neighbours = FxHashMap::<Member, Vec<Member>>::default();
        for function in module.functions.values() {
            let mut variables = FxHashMap::default();
            walk(&function.body, &mut |operation| {
                let mut link = |value: Value, other: Member| {
                    let own = Member::Value(function.name.clone(), value);
                    neighbours.entry(own.clone()).or_default().push(other.clone());
                    neighbours.entry(other).or_default().push(own);
                };
                let mut link_results = |values: &[Value], owner: &str| {
                    let arrays =
                        values.iter().enumerate().filter(|(_, value)| function.values.is_array(**value));
                    arrays.for_each(|(position, array)| {
                        link(*array, Member::Result(owner.to_owned(), position))
                    });
                };
                match &operation.kind {
                    Kind::Load { array, indices } if indices.is_empty() => {
                        _ = variables.insert(operation.result(), *array)
                    }
                    Kind::Global(name) => link(operation.result(), Member::Global(name.clone())),
                    Kind::Return(results) => link_results(results, &function.name),
                    Kind::Call { callee, arguments } => {
                        link_results(&operation.results, callee);
                        for (argument, parameter) in
                            arguments.iter().zip(&module.functions[callee].parameters)
                        {
                            link(
                                *variables.get(argument).unwrap_or(argument),
                                Member::Value(callee.clone(), *parameter),
                            );
                        }
                    }
                    _ => {}
                }
            });
        }
        Self(neighbours)
    }

    /// The given values of a function, and all that they are linked to.
    pub fn class(&self, function: &str, values: &[Value]) -> IndexSet<Member> {
        let mut class: IndexSet<_> =
            values.iter().map(|value| Member::Value(function.to_owned(), *value)).collect();
        let mut next = 0;
        while let Some(member) = class.get_index(next) {
            class.extend(self.0.get(member).into_iter().flatten().cloned());
            next += 1;
        }
        class
    }
}

/// The names of a variable throughout the call graph: `function:name`, or `function:position` for a parameter.
pub fn equivalent_variables(module: &Module, name: &str) -> Vec<String> {
    let label = |function: &str, value: Value| {
        let owner = &module.functions[function];
        let position = owner.parameters.iter().position(|parameter| *parameter == value);
        let own = position.map(|position| position.to_string()).or(owner.values[value].name.clone());
        own.map(|own| format!("{function}:{own}"))
    };
    let Some(function) = name.split_once(':').and_then(|(function, _)| module.functions.get(function)) else {
        return Vec::new();
    };
    let mut values = function.parameters.clone();
    walk(&function.body, &mut |operation| values.extend(&operation.results));
    values.retain(|value| label(&function.name, *value).as_deref() == Some(name));
    let class = Links::new(module).class(&function.name, &values).into_iter();
    class
        .filter_map(
            |member| if let Member::Value(function, value) = member { label(&function, value) } else { None },
        )
        .collect()
}

/// The way to the operation that makes an array. A parameter has none.
pub fn definition(body: &[Operation], array: Value) -> Option<Path> {
    let defines = |operation: &Operation| operation.results.contains(&array);
    let top_level = body.iter().position(defines).map(|position| Path { steps: Vec::new(), position });
    top_level.or_else(|| Path::find(body, &defines))
}

impl Editor<'_> {
    pub fn linked(&mut self, function: &str, arrays: &[Value]) -> IndexSet<Member> {
        self.schedule.links.get_or_insert_with(|| Links::new(self.module)).class(function, arrays)
    }

    fn definition(&self, function: &str, array: Value) -> Option<Path> {
        let function = &self.module.functions[function];
        if function.parameters.contains(&array) { None } else { definition(&function.body, array) }
    }

    /// The directives of one kind about an array.
    pub fn directives(&self, function: &str, array: Value, kind: &str) -> Vec<&Operation> {
        let body = &self.module.functions[function].body;
        let block = self.definition(function, array).map_or(&body[..], |path| path.block(body));
        let concerns = |operation: &&Operation| matches!(&operation.kind, Kind::Directive { name, array: subject } if *subject == array && name == kind);
        block.iter().filter(concerns).collect()
    }

    /// Puts a directive after its array's declaration and the directives that are there already.
    pub fn add_directive(&mut self, function: &str, array: Value, directive: Operation) {
        let place = |block: &[Operation], start: usize| {
            start
                + block[start..]
                    .iter()
                    .take_while(|operation| matches!(operation.kind, Kind::Directive { .. }))
                    .count()
        };
        let body = &self.module.functions[function].body;
        match self.definition(function, array) {
            Some(mut path) if !path.steps.is_empty() => {
                let top = std::mem::take(&mut path.steps[0].0);
                let mut statement = slice::from_ref(&body[top]).to_vec();
                let block = path.block_mut(&mut statement);
                block.insert(place(block, path.position + 1), directive);
                self.splice(function, top..top + 1, statement);
            }
            path => {
                let position = place(body, path.map_or(0, |path| path.position + 1));
                self.splice(function, position..position, vec![directive]);
            }
        }
    }
}
