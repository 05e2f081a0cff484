//! Which arrays of different functions are one memory: arguments and parameters, results, and globals.

use alluvion_ir::storage::items_in_memory;
use alluvion_ir::{Kind, Module, Substitution, Value, walk};
use indexmap::IndexSet;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Member {
    /// A function's name, and one of its values.
    Value(String, Value),
    Result(String, usize),
    Global(String),
}

/// What makes two arrays one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Through {
    /// Passing one as the other.
    Arguments,
    /// Results and globals too, and a variable is linked to the parameters that are given its value.
    Anything,
}

pub struct Links {
    members: IndexSet<Member>,
    /// For each member, the number of its class.
    labels: Vec<usize>,
    classes: FxHashMap<usize, Vec<usize>>,
}

impl Links {
    pub fn new(module: &Module, through: Through) -> Self {
        let mut members = IndexSet::new();
        let mut edges = Vec::new();
        for function in module.functions.values() {
            let mut link = |value: Value, other: Member| {
                let own = Member::Value(function.name.clone(), value);
                edges.push([own, other].map(|member| members.insert_full(member).0));
            };
            for (item, memory) in items_in_memory(function) {
                link(item, Member::Value(function.name.clone(), memory));
            }
            let mut variables = Substitution::default();
            walk(&function.body, &mut |operation| {
                if let Kind::Call { callee, arguments } = &operation.kind {
                    for (argument, parameter) in arguments.iter().zip(&module.functions[callee].parameters) {
                        link(
                            *variables.get(argument).unwrap_or(argument),
                            Member::Value(callee.clone(), *parameter),
                        );
                    }
                }
                let (results, owner) = match &operation.kind {
                    _ if through == Through::Arguments => return,
                    Kind::Load { array, indices } if indices.is_empty() => {
                        variables.insert(operation.result(), *array);
                        return;
                    }
                    Kind::Global(name) => return link(operation.result(), Member::Global(name.clone())),
                    Kind::Return(results) => (&results[..], &function.name),
                    Kind::Call { callee, .. } => (&operation.results[..], callee),
                    _ => return,
                };
                for (position, result) in results.iter().enumerate() {
                    if function.values.is_array(*result) {
                        link(*result, Member::Result(owner.clone(), position));
                    }
                }
            });
        }
        let mut sets = UnionFind::new(members.len());
        for [one, other] in edges {
            sets.union(one, other);
        }
        let labels = sets.into_labeling();
        let mut classes = FxHashMap::<usize, Vec<usize>>::default();
        for (member, label) in labels.iter().enumerate() {
            classes.entry(*label).or_default().push(member);
        }
        Self { members, labels, classes }
    }

    /// The given values of a function, and then all that they are linked to.
    pub fn class(&self, function: &str, values: &[Value]) -> IndexSet<Member> {
        let mut class: IndexSet<_> =
            values.iter().map(|value| Member::Value(function.to_owned(), *value)).collect();
        let labels: IndexSet<_> =
            class.iter().filter_map(|member| Some(self.labels[self.members.get_index_of(member)?])).collect();
        for label in labels {
            class.extend(self.classes[&label].iter().map(|member| self.members[*member].clone()));
        }
        class
    }

    /// The same member for all the values of a class.
    pub fn representative(&self, function: &str, value: Value) -> Member {
        let member = Member::Value(function.to_owned(), value);
        self.members.get_index_of(&member).map_or(member, |index| self.members[self.labels[index]].clone())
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
    let class = Links::new(module, Through::Anything).class(&function.name, &values).into_iter();
    class
        .filter_map(
            |member| if let Member::Value(function, value) = member { label(&function, value) } else { None },
        )
        .collect()
}
