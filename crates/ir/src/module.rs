//! Modules, functions, globals and the table of a function's values.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use crate::{
    ArrayType, Attributes, Block, Diagnostic, Kind, Operation, Record, Scalar, Span, StreamType, Type,
    Watched, contains, walk, walk_mut,
};

/// A parameter, a loop counter or an operation's result, within one function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

#[derive(Clone, Debug)]
pub struct ValueData {
    pub value_type: Type,
    /// The user's name for it. Names need not be unique.
    pub name: Option<String>,
    /// The fields, where the user declared a `Struct`.
    pub record: Option<Arc<Record>>,
}

#[derive(Clone, Debug, Default)]
pub struct Values(PrimaryMap<Value, ValueData>);

impl Values {
    pub fn add(&mut self, value_type: impl Into<Type>) -> Value {
        self.0.push(ValueData { value_type: value_type.into(), name: None, record: None })
    }

    pub fn add_named(&mut self, value_type: impl Into<Type>, name: &str) -> Value {
        self.0.push(ValueData { value_type: value_type.into(), name: Some(name.to_owned()), record: None })
    }

    pub fn add_like(&mut self, data: ValueData) -> Value {
        self.0.push(data)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The type of a scalar, or the element type of an array or a stream.
    pub fn scalar(&self, value: Value) -> Scalar {
        self[value].value_type.element()
    }

    pub fn is_array(&self, value: Value) -> bool {
        matches!(self[value].value_type, Type::Array(_))
    }

    /// Gives a number's name to the value that stands in for it, unless that has one. An index keeps its
    /// name to itself, because that is the name of a loop.
    pub fn pass_name(&mut self, from: Value, to: Value) {
        let is_number =
            |value: Value| matches!(self[value].value_type, Type::Scalar(scalar) if scalar != Scalar::Index);
        if self[from].name.is_some() && self[to].name.is_none() && is_number(from) && is_number(to) {
            self[to].name = self[from].name.clone();
        }
    }

    pub fn is_stream(&self, value: Value) -> bool {
        matches!(self[value].value_type, Type::Stream(_))
    }

    /// The type of a value that verified IR uses as an array.
    pub fn array(&self, value: Value) -> &ArrayType {
        match &self[value].value_type {
            Type::Array(array) => array,
            other => unreachable!("{value} is a {other}, not an array"),
        }
    }

    /// The type of a value that verified IR uses as a stream.
    pub fn stream(&self, value: Value) -> &StreamType {
        match &self[value].value_type {
            Type::Stream(stream) => stream,
            other => unreachable!("{value} is a {other}, not a stream"),
        }
    }

    /// The user's name, or an empty string.
    pub fn name(&self, value: Value) -> &str {
        self[value].name.as_deref().unwrap_or("")
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut ValueData> {
        self.0.values_mut()
    }
}

impl Index<Value> for Values {
    type Output = ValueData;

    fn index(&self, value: Value) -> &ValueData {
        &self.0[value]
    }
}

impl IndexMut<Value> for Values {
    fn index_mut(&mut self, value: Value) -> &mut ValueData {
        &mut self.0[value]
    }
}

/// Array parameters are references. Array results are copies that the caller owns.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<Value>,
    pub results: Vec<ValueData>,
    /// It ends with a `Return`.
    pub body: Block,
    pub values: Values,
    pub attributes: Attributes,
    pub span: Span,
}

impl Function {
    /// What each `Return` gives.
    pub fn returns(&self) -> Vec<&[Value]> {
        let mut returns = Vec::new();
        walk(&self.body, &mut |operation| {
            if let Kind::Return(values) = &operation.kind {
                returns.push(values.as_slice());
            }
        });
        returns
    }

    /// For each result, the position of the array parameter that every `Return` gives for it.
    /// Python's caller would get that very array back, and not a copy.
    pub fn returned_parameters(&self) -> Vec<Option<usize>> {
        let returns = self.returns();
        let always = |result: usize, parameter: &Value| {
            self.values.is_array(*parameter) && returns.iter().all(|values| values[result] == *parameter)
        };
        (0..self.results.len())
            .map(|result| self.parameters.iter().position(|parameter| always(result, parameter)))
            .collect()
    }

    pub fn callees(&self) -> IndexSet<&str> {
        let mut callees = IndexSet::new();
        walk(&self.body, &mut |operation| {
            if let Kind::Call { callee, .. } = &operation.kind {
                callees.insert(callee.as_str());
            }
        });
        callees
    }
}

/// A constant table, or state that lasts from one call to the next.
#[derive(Clone, Debug)]
pub struct Global {
    pub array: ArrayType,
    /// The elements' slots at the start; `None` is all zeros.
    pub initial: Option<Arc<[u8]>>,
    pub constant: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub globals: IndexMap<String, Global>,
    /// The last one is the top function.
    pub functions: Watched<IndexMap<String, Function>>,
    /// Passes that were run by name have left a back end's own marks in it. No build may start from those.
    pub is_partly_lowered: bool,
}

impl Module {
    /// The function that the host calls. A verified module has one.
    pub fn top(&self) -> &Function {
        self.functions.last().expect("a module has a function").1
    }

    pub fn top_mut(&mut self) -> &mut Function {
        self.functions.last_mut().expect("a module has a function").1
    }

    /// Adds a function that others will call, so that the top function stays the last.
    pub fn add_callee(&mut self, function: Function) {
        let position = self.functions.len().saturating_sub(1);
        self.functions.insert_before(position, function.name.clone(), function);
    }

    /// Whether a function or a global has this name.
    pub fn defines(&self, name: &str) -> bool {
        self.functions.contains_key(name) || self.globals.contains_key(name)
    }

    /// A name like `wanted` that no function or global has.
    pub fn unused_name(&self, wanted: &str) -> String {
        unused_name(wanted, |name| self.defines(name))
    }

    /// The functions that the top one reaches, each after all that it calls.
    pub fn bottom_up(&self) -> Vec<String> {
        fn visit<'module>(module: &'module Module, name: &'module str, order: &mut IndexSet<&'module str>) {
            if !order.contains(name) {
                for callee in module.functions[name].callees() {
                    visit(module, callee, order);
                }
                order.insert(name);
            }
        }
        let mut order = IndexSet::new();
        visit(self, &self.top().name, &mut order);
        order.into_iter().map(str::to_owned).collect()
    }

    /// Whether it holds something that only a back end's passes may say, and text may not.
    pub fn has_internal(&self) -> bool {
        self.functions.values().any(|function| {
            function.attributes.has_internal() || contains(&function.body, Operation::is_internal)
        })
    }

    pub fn refuse_partly_lowered(&self) -> Result<(), Diagnostic> {
        if !self.is_partly_lowered {
            return Ok(());
        }
        let problem = "a back end's passes have left their own marks in this module, so it cannot be built";
        Err(Diagnostic::new("pass-order", problem, &Span::default())
            .help("build the module as it was before them"))
    }

    /// Whether any stream call does not block.
    pub fn polls(&self) -> bool {
        let is_poll =
            |operation: &Operation| matches!(operation.kind, Kind::Stream { action, .. } if action.is_poll());
        self.functions.values().any(|function| contains(&function.body, is_poll))
    }

    /// Gives some functions new names, which must be free, in their calls too.
    pub fn rename_functions(&mut self, names: &FxHashMap<String, String>) {
        let rename = |name: &mut String| {
            if let Some(new) = names.get(name) {
                name.clone_from(new);
            }
        };
        for (_, mut function) in std::mem::take(&mut *self.functions) {
            rename(&mut function.name);
            walk_mut(&mut function.body, &mut |operation| {
                if let Kind::Call { callee, .. } = &mut operation.kind {
                    rename(callee);
                }
            });
            self.functions.insert(function.name.clone(), function);
        }
    }

    /// Drops the functions and globals that the top function never reaches, and puts callees first.
    pub fn remove_unreachable(&mut self) {
        let order = self.bottom_up();
        self.functions = order.iter().filter_map(|name| self.functions.swap_remove_entry(name)).collect();
        let mut used = IndexSet::new();
        for function in self.functions.values() {
            walk(&function.body, &mut |operation| {
                if let Kind::Global(name) = &operation.kind {
                    used.insert(name);
                }
            });
        }
        self.globals.retain(|name, _| used.contains(name));
    }
}

/// The first of `wanted`, `wanted_1`, `wanted_2`... that is not taken.
pub fn unused_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (1..).map(|count| format!("{wanted}_{count}"));
    let mut candidates = std::iter::once(wanted.to_owned()).chain(numbered);
    candidates.find(|name| !is_taken(name)).expect("the candidates never end")
}
