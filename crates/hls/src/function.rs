//! One function's text, and the choice of which values get a temporary.
//!
//! A value is written out where it is used if it is used once, in its own block, or if it is as
//! cheap as a name. It is saved in a temporary before anything overwrites what it reads.

use alluvion_dataflow::{is_region, launches};
use alluvion_ir::analysis::{Effects, Ranges};
use alluvion_ir::{
    ArrayType, DYNAMIC, Diagnostic, External, Function, Kind, Module, Operation, Scalar, Type, Value, walk,
};
use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dialect::Model;
use crate::expression::Expression;
use crate::interface::Interface;
use crate::masters::Masters;
use crate::names::Names;
use crate::options::Options;
use crate::pragmas;
use crate::support::Support;
use crate::types::width_limit;

/// An expression longer than this gets a line of its own.
const LONGEST_EXPRESSION: usize = 90;

/// What the functions of one file share.
pub struct Unit<'module> {
    pub module: &'module Module,
    pub effects: Effects,
    pub support: Support,
    pub names: Names,
    pub function_names: FxHashMap<&'module str, String>,
    /// The parameters of open size whose length is read, and so is passed after them.
    pub measured: FxHashSet<(&'module str, Value)>,
    /// Whether regions are being written for C simulation.
    pub simulating: bool,
    /// Whether any kernel makes calls that do not block.
    pub polls: bool,
    /// The arrays that are too wide for one item of a stream, and so move an element at a time.
    pub split_items: Vec<ArrayType>,
    /// The stack that each process needs there.
    pub stacks: FxHashMap<String, usize>,
    pub ports: crate::ports::Ports,
    /// The functions that regions start.
    pub processes: FxHashSet<&'module str>,
    pub options: &'module Options,
    /// Known once the top function is written.
    pub interface: Interface,
    /// How many of the top function's parameters were its results, and how many after those were its own arrays.
    pub result_count: usize,
    pub scratch_count: usize,
    /// For each parameter after those, the position of the one whose memory it is given.
    pub aliases: Vec<usize>,
    pub masters: Masters,
    /// What the functions need declared before them all.
    pub prelude: String,
    /// Where the user's own C++ finds its headers.
    pub include_directories: Vec<String>,
    /// For Catapult's script: the name and depth of each of the top function's streams.
    pub channel_depths: Vec<(String, usize)>,
}

impl<'module> Unit<'module> {
    /// Callees must come before their callers.
    pub fn new(module: &'module Module, options: &'module Options) -> Result<Self, Diagnostic> {
        let (dialect, mut names) = (options.target.dialect(), Names::default());
        module
            .functions
            .values()
            .filter_map(External::of)
            .for_each(|external| _ = names.claim(external.name));
        if dialect.model == Model::Sycl {
            // The handler in which a kernel is started.
            names.claim("h");
        }
        // The top function has the first claim to its name.
        let function_names =
            module.functions.keys().rev().map(|name| (name.as_str(), names.claim_function(name))).collect();
        let mut measured = FxHashSet::default();
        for function in module.functions.values() {
            walk(&function.body, &mut |operation| {
                let read: Vec<_> = match &operation.kind {
                    Kind::Length(array) => vec![*array],
                    Kind::Call { callee, arguments } => {
                        let passed = arguments.iter().zip(&module.functions[callee].parameters);
                        passed
                            .filter(|(_, parameter)| measured.contains(&(callee.as_str(), **parameter)))
                            .map(|(argument, _)| *argument)
                            .collect()
                    }
                    _ => Vec::new(),
                };
                measured.extend(
                    read.into_iter()
                        .filter(|array| function.values.array(*array).is_dynamic())
                        .map(|array| (function.name.as_str(), array)),
                );
            });
        }
        let regions = module.functions.values().filter(|function| is_region(function));
        Ok(Self {
            module,
            effects: Effects::new(module),
            support: Support::new(options, width_limit(module, options)?),
            names,
            function_names,
            measured,
            simulating: false,
            polls: module.polls(),
            split_items: crate::stream::items_to_split(module, options)?,
            stacks: FxHashMap::default(),
            ports: Default::default(),
            processes: regions.flat_map(launches).map(|(_, callee, _)| callee).collect(),
            options,
            interface: Interface::default(),
            result_count: 0,
            scratch_count: 0,
            aliases: Vec::new(),
            masters: Masters::default(),
            prelude: String::new(),
            include_directories: Vec::new(),
            channel_depths: Vec::new(),
        })
    }
}

#[derive(Clone, Default)]
struct Uses {
    remaining: usize,
    /// Whether a block inside the defining one uses it.
    nested: bool,
    /// Whether the C++ names it at all, and whether to do more than store to it.
    named: bool,
    read: bool,
}

pub struct Writer<'unit, 'module> {
    pub unit: &'unit mut Unit<'module>,
    pub function: &'module Function,
    pub ranges: Ranges,
    /// The identifier of each array, and the expression for each scalar.
    pub arrays: SecondaryMap<Value, String>,
    expressions: SecondaryMap<Value, Option<Expression>>,
    pub lengths: FxHashMap<Value, String>,
    uses: SecondaryMap<Value, Uses>,
    /// For each array, the values not yet written out that read it.
    readers: FxHashMap<Value, Vec<Value>>,
    /// A variable whose declaration waits, to join its first assignment.
    pub undeclared: Option<Value>,
    pub labels: Names,
    /// In C simulation, the object that runs this region's processes.
    pub region: Option<String>,
    temporaries: usize,
    pub depth: usize,
    pub text: String,
}

impl<'unit, 'module> Writer<'unit, 'module> {
    pub fn new(unit: &'unit mut Unit<'module>, function: &'module Function) -> Self {
        fn count(
            block: &[Operation],
            depth: usize,
            depths: &mut SecondaryMap<Value, usize>,
            uses: &mut SecondaryMap<Value, Uses>,
        ) {
            for operation in block {
                for result in operation.results.iter() {
                    depths[*result] = depth;
                }
                for inner in operation.blocks() {
                    count(inner, depth + 1, depths, uses);
                }
                for operand in operation.operands() {
                    let is_named = !matches!(operation.kind, Kind::Directive { .. });
                    let is_stored = matches!(operation.kind, Kind::Store { array, .. } if array == operand);
                    uses[operand].named |= is_named;
                    uses[operand].read |= is_named && !is_stored;
                    uses[operand].remaining += 1;
                    uses[operand].nested |=
                        depths[operand] < depth + usize::from(operation.as_loop().is_some());
                }
            }
        }
        let mut uses = SecondaryMap::new();
        count(&function.body, 0, &mut SecondaryMap::new(), &mut uses);
        let (arrays, expressions, lengths, readers, labels, text) = Default::default();
        Self {
            unit,
            function,
            ranges: Ranges::new(function),
            arrays,
            expressions,
            lengths,
            uses,
            readers,
            undeclared: None,
            labels,
            region: None,
            temporaries: 0,
            depth: 0,
            text,
        }
    }

    pub fn scalar(&self, value: Value) -> Scalar {
        self.function.values.scalar(value)
    }

    pub fn type_name(&mut self, scalar: Scalar) -> String {
        self.unit.support.type_name(scalar)
    }

    pub fn line(&mut self, text: &str) {
        // Deep nests stop indenting, or the text would grow with the square of the depth.
        self.text.extend(std::iter::repeat_n("  ", self.depth.min(40)).chain([text, "\n"]));
    }

    pub fn pragmas(&mut self, pragmas: Vec<String>) {
        if self.dialect().is_amd {
            for pragma in pragmas.iter() {
                self.line(&format!("#pragma HLS {pragma}"));
            }
        }
    }

    /// A new identifier: the user's name for the value, or a temporary's.
    pub fn name_for(&mut self, value: Value) -> String {
        match self.function.values[value].name.as_deref() {
            Some(name) => self.unit.names.claim(name),
            None => {
                self.temporaries += 1;
                self.unit.names.claim(&format!("v{}", self.temporaries - 1))
            }
        }
    }

    /// `float A[4][4]`, with a pointer for an open size.
    pub fn declarator(&mut self, array: Value) -> String {
        let (name, shape) = (self.arrays[array].clone(), self.function.values[array].value_type.shape());
        let sizes: String =
            shape.iter().filter(|extent| **extent != DYNAMIC).map(|extent| format!("[{extent}]")).collect();
        let element = self.type_name(self.scalar(array));
        match shape {
            [DYNAMIC] => format!("{element} *{name}"),
            [DYNAMIC, ..] => format!("{element} (*{name}){sizes}"),
            _ => format!("{element} {name}{sizes}"),
        }
    }

    fn parameter(&mut self, parameter: Value, written: bool) -> String {
        let (name, scalar) = (self.name_for(parameter), self.scalar(parameter));
        let constant = if written { "" } else { "const " };
        if let Some(declaration) = self.vendor_parameter(parameter, &name, constant) {
            return declaration;
        }
        match &self.function.values[parameter].value_type {
            Type::Scalar(_) => {
                self.bind_name(parameter, name.clone(), scalar);
                format!("{} {name}", self.type_name(scalar))
            }
            Type::Array(array) if array.shape.is_empty() => {
                self.arrays[parameter] = format!("*{name}");
                format!("{constant}{} *{name}", self.type_name(scalar))
            }
            Type::Array(_) => {
                self.arrays[parameter] = name.clone();
                let mut declaration = format!("{constant}{}", self.declarator(parameter));
                if self.unit.measured.contains(&(self.function.name.as_str(), parameter)) {
                    self.lengths.insert(parameter, self.unit.names.claim(&format!("{name}_length")));
                    declaration += &format!(", int64_t {}", self.lengths[&parameter]);
                }
                declaration
            }
            Type::Stream(_) => {
                self.arrays[parameter] = name;
                self.stream_declarator(parameter, "&")
            }
        }
    }

    pub fn function(mut self) -> Result<String, Diagnostic> {
        let (function, mark) = (self.function, self.unit.names.mark());
        let usage = self.unit.effects.of(&function.name).parameters.clone();
        let parameters = function
            .parameters
            .iter()
            .zip(usage)
            .map(|(parameter, usage)| self.parameter(*parameter, usage.written))
            .collect::<Vec<_>>();
        let name = self.unit.function_names[function.name.as_str()].clone();
        let mut pragmas = self.open_function(&name, parameters);
        // Tasks run together without being told to.
        if !(self.dialect().has_tasks() && is_region(function)) {
            pragmas.extend(pragmas::for_body(&function.attributes));
        }
        match External::of(function) {
            Some(external) => self.external(&external)?,
            None => {
                self.depth += 1;
                self.pragmas(pragmas);
                for parameter in &function.parameters {
                    if !self.uses[*parameter].named {
                        self.line(&format!("(void){};", self.spelling(*parameter)));
                    }
                }
                self.depth -= 1;
                self.block(&function.body[..function.body.len() - 1], Vec::new())?
            }
        }
        self.line("}");
        self.unit.names.release(mark);
        Ok(self.text)
    }

    /// Makes the value an identifier, whose C++ type is `declared`.
    pub fn bind_name(&mut self, value: Value, name: String, declared: Scalar) {
        let range = self.ranges.of(value, &self.function.values);
        self.expressions[value] = Some(Expression::name(name, self.scalar(value), declared, range));
    }

    /// A parameter's identifier.
    pub fn spelling(&self, parameter: Value) -> String {
        let scalar = self.expressions[parameter].as_ref().map(|expression| expression.text.as_str());
        scalar.unwrap_or(self.arrays[parameter].trim_start_matches('*')).to_owned()
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.uses[value].remaining > 0
    }

    /// Keeps compilers from warning of a local that nothing reads.
    pub fn excuse_if_unread(&mut self, local: Value) {
        if !self.uses[local].read {
            self.line(&format!("(void){};", self.spelling(local)));
        }
    }

    /// The expression for one use of a value.
    pub fn take(&mut self, value: Value) -> Expression {
        self.uses[value].remaining = self.uses[value].remaining.saturating_sub(1);
        self.expressions[value].clone().expect("verified IR defines a value before its use")
    }

    /// Records the expression for an operation's result, in a temporary if it needs one.
    pub fn define(&mut self, value: Value, expression: Expression) {
        let Uses { remaining, nested, .. } = self.uses[value];
        let saved =
            !expression.cheap && (remaining > 1 || nested || expression.text.len() > LONGEST_EXPRESSION);
        for array in expression.reads.iter() {
            self.readers.entry(*array).or_default().push(value);
        }
        self.expressions[value] = Some(expression);
        if saved {
            self.save(value);
        }
    }

    /// The type in which an index is declared: `int` wherever that holds it.
    pub fn declared_type(&self, value: Value) -> Scalar {
        match self.scalar(value) {
            Scalar::Index if self.ranges.of(value, &self.function.values).fits(Scalar::INT32) => {
                Scalar::INT32
            }
            other => other,
        }
    }

    fn save(&mut self, value: Value) {
        let expression = self.expressions[value].take().expect("defined before it is saved");
        let (name, declared) = (self.name_for(value), self.declared_type(value));
        let line = format!("{} {name} = {};", self.type_name(declared), self.assigned(expression).text);
        self.line(&line);
        self.bind_name(value, name, declared);
    }

    /// Saves the values that are still needed and that read what the operation is about to write.
    pub fn save_before(&mut self, operation: &Operation) {
        let usage = self.unit.effects.usage(std::slice::from_ref(operation), &self.function.values);
        let mut stale: Vec<_> = usage
            .iter()
            .filter(|(_, usage)| usage.written)
            .filter_map(|(array, _)| self.readers.remove(array))
            .flatten()
            .collect();
        stale.sort_unstable();
        stale.dedup();
        for value in stale {
            if self.uses[value].remaining > 0
                && self.expressions[value].as_ref().is_some_and(|expression| !expression.reads.is_empty())
            {
                self.save(value);
            }
        }
    }

    /// The values that a block defined can no longer be named.
    pub fn forget(&mut self, block: &[Operation]) {
        block
            .iter()
            .flat_map(|operation| &operation.results)
            .for_each(|result| self.uses[*result].remaining = 0);
    }
}
