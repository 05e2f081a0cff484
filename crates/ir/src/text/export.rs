//! Our IR as MLIR nodes.

use alluvion_numeric::Named;
use cranelift_entity::{EntityRef, SecondaryMap};
use indexmap::IndexSet;

use super::Style;
use super::node::{Dictionary, Literal, Map, Node, Region, Typed};
use super::spelling::{self, Arithmetic, is_builtin};
use crate::{
    Affine, ArrayType, Attribute, Attributes, Function, Global, Key, Kind, Loop, Module, Operation, Scalar,
    Type, Value, Values,
};

pub fn export(module: &Module, style: Style) -> Node {
    let globals = module.globals.iter().map(|(name, global)| export_global(name, global, style));
    let functions = module.functions.values().map(|function| export_function(&function.renumbered(), style));
    Node {
        regions: vec![Region { arguments: Vec::new(), nodes: globals.chain(functions).collect() }],
        ..Node::named("builtin.module")
    }
}

/// `builtin` unless the generic form has to do without MLIR's own arrays.
fn array_dialect(builtin: &'static str, element: Scalar, style: Style) -> &'static str {
    if style.generic && !is_builtin(element) { "allo" } else { builtin }
}

fn literal(attribute: &Attribute) -> Literal {
    match attribute {
        Attribute::Unit => Literal::Unit,
        Attribute::Integer(integer) => Literal::Raw(
            (*integer).into(),
            if i32::try_from(*integer).is_ok() { Scalar::INT32 } else { Scalar::INT64 },
        ),
        Attribute::Text(text) => Literal::Text(text.clone()),
        Attribute::Placement(placement) => Literal::Text(placement.to_string()),
        Attribute::List(items) => {
            let item = |item: &Attribute| match item {
                Attribute::Integer(integer) => Literal::Raw((*integer).into(), Scalar::INT64),
                other => literal(other),
            };
            Literal::List(items.iter().map(item).collect())
        }
    }
}

fn dictionary(attributes: &Attributes) -> Dictionary {
    attributes.iter().map(|(name, attribute)| (name.to_owned(), literal(attribute))).collect()
}

fn texts(pieces: &[String]) -> Literal {
    Literal::List(pieces.iter().cloned().map(Literal::Text).collect())
}

/// One bit is unsigned unless marked; wider integers are signed unless marked.
fn mark_sign(node: &mut Node, scalar: Scalar) {
    if let Scalar::Integer { width, signed } = scalar
        && signed == (width == 1)
    {
        node.attributes.insert(if signed { "signed" } else { "unsigned" }.into(), Literal::Unit);
    }
}

fn export_global(name: &str, global: &Global, style: Style) -> Node {
    let element = global.array.element;
    let mut node = Node::named(format!("{}.global", array_dialect("memref", element, style)));
    let stored =
        ArrayType::new(if is_builtin(element) { element } else { element.raw() }, global.array.shape.clone());
    node.set("sym_name", Literal::Text(name.to_owned()));
    node.set("sym_visibility", Literal::Text("private".into()));
    node.set("type", Literal::Type(global.array.clone().into()));
    node.set("initial_value", Literal::Dense(global.initial.clone(), stored));
    node.properties.extend(global.constant.then(|| ("constant".into(), Literal::Unit)));
    mark_sign(&mut node, element);
    node
}

fn export_function(function: &Function, style: Style) -> Node {
    let mut exporter = Exporter {
        values: &function.values,
        style,
        names: SecondaryMap::new(),
        roles: SecondaryMap::new(),
        counts: Default::default(),
    };
    let arguments: Vec<_> =
        function.parameters.iter().map(|parameter| exporter.define(*parameter, "arg")).collect();
    for parameter in function.parameters.iter() {
        exporter.roles[*parameter] = Role::Symbol;
    }
    let inputs: Vec<_> = arguments.iter().map(|argument| argument.value_type.clone()).collect();
    let outputs: Vec<_> = function.results.iter().map(|result| result.value_type.clone()).collect();
    let mut node = Node {
        attributes: dictionary(&function.attributes),
        span: function.span.clone(),
        ..Node::named("func.func")
    };
    let signs = |types: &[Type]| {
        let letter = |value_type: &Type| match value_type.element() {
            Scalar::Integer { signed, .. } => {
                if signed {
                    's'
                } else {
                    'u'
                }
            }
            _ => '_',
        };
        Literal::Text(types.iter().map(letter).collect())
    };
    node.attributes.extend([("itypes".into(), signs(&inputs)), ("otypes".into(), signs(&outputs))]);
    let names: Vec<_> =
        function.parameters.iter().map(|parameter| function.values.name(*parameter).to_owned()).collect();
    if names.iter().any(|name| !name.is_empty()) {
        node.attributes.insert("names".into(), texts(&names));
    }
    let ports = function.parameters.iter().map(|parameter| &function.values[*parameter]);
    let records: Vec<_> = ports.chain(&function.results).map(|port| port.record.as_ref()).collect();
    if records.iter().any(Option::is_some) {
        let lists = records.into_iter().map(super::record::export).collect();
        node.attributes.insert("structs".into(), Literal::List(lists));
    }
    node.set("sym_name", Literal::Text(function.name.clone()));
    node.set("function_type", Literal::FunctionType(inputs, outputs));
    node.regions.push(Region {
        arguments,
        nodes: function.body.iter().map(|operation| exporter.operation(operation, true)).collect(),
    });
    node
}

/// What the affine dialect allows an index value to be.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Dimension,
    Symbol,
    #[default]
    Neither,
}

struct Exporter<'function> {
    values: &'function Values,
    style: Style,
    names: SecondaryMap<Value, String>,
    roles: SecondaryMap<Value, Role>,
    counts: rustc_hash::FxHashMap<String, usize>,
}

impl Exporter<'_> {
    fn define(&mut self, value: Value, stem: &str) -> Typed {
        let count = self.counts.entry(stem.to_owned()).or_default();
        self.names[value] = match (stem, *count) {
            ("" | "arg", count) => format!("%{stem}{count}"),
            (_, 0) => format!("%{stem}"),
            (_, count) => format!("%{stem}_{}", count - 1),
        };
        *count += 1;
        self.typed(value)
    }

    fn typed(&self, value: Value) -> Typed {
        Typed { name: self.names[value].clone(), value_type: self.values[value].value_type.clone() }
    }

    /// Sets a map property and appends its operands. True if the affine dialect accepts them.
    fn add_map(&self, node: &mut Node, property: &str, expressions: &[Affine]) -> bool {
        let mut used = IndexSet::new();
        for expression in expressions.iter() {
            expression.for_each_value(&mut |value| _ = used.insert(value));
        }
        used.sort_by_key(|value| (self.roles[*value] == Role::Symbol, *value));
        let symbols = used.iter().filter(|value| self.roles[**value] == Role::Symbol).count();
        let position = |value| Value::new(used.get_index_of(&value).expect("collected above")).into();
        let results =
            expressions.iter().map(|expression| expression.map(&mut |value| position(value))).collect();
        node.set(property, Literal::Map(Map { dimensions: used.len() - symbols, symbols, results }));
        node.operands.extend(used.iter().map(|value| self.typed(*value)));
        used.iter().all(|value| self.roles[*value] != Role::Neither)
    }

    fn region(&mut self, block: &[Operation], terminator: &str) -> Region {
        let mut nodes: Vec<_> = block.iter().map(|operation| self.operation(operation, false)).collect();
        nodes.push(Node::named(terminator));
        Region { arguments: Vec::new(), nodes }
    }

    fn operation(&mut self, operation: &Operation, outermost: bool) -> Node {
        let mut node = Node {
            attributes: dictionary(&operation.attributes),
            span: operation.span.clone(),
            ..Node::default()
        };
        operation.for_each_input(&mut |value| node.operands.push(self.typed(*value)), &mut |_| {});
        let scalar = operation.results.first().map_or(Scalar::Index, |result| self.values.scalar(*result));
        let stem = match (&operation.kind, scalar) {
            (Kind::Allocate { .. }, _) => "alloc".to_owned(),
            (Kind::Constant(raw), Scalar::Index) => format!("c{raw}"),
            (Kind::Constant(raw), Scalar::Integer { width, .. }) if raw.bits() <= 64 => {
                format!("c{raw}_i{width}")
            }
            (Kind::Constant(_), _) => "cst".to_owned(),
            _ => String::new(),
        };
        for result in &operation.results {
            node.results.push(self.define(*result, &stem));
            self.roles[*result] = if outermost { Role::Symbol } else { Role::Neither };
        }
        if let Some(&result) = operation.results.first() {
            let key = if matches!(operation.kind, Kind::Global(_)) { "variable" } else { "name" };
            node.attributes
                .extend(self.values[result].name.clone().map(|name| (key.into(), Literal::Text(name))));
            mark_sign(&mut node, scalar);
        }
        let later = operation.results.iter().skip(1).map(|result| self.values.name(*result).to_owned());
        let later: Vec<_> = later.collect();
        if later.iter().any(|name| !name.is_empty()) {
            node.attributes.insert("other_names".into(), texts(&later));
        }
        node.name = self.describe(operation, scalar, &mut node, outermost);
        node
    }

    /// Fills in what is particular to the operation, and gives its name. `scalar` is its result's.
    fn describe(
        &mut self,
        operation: &Operation,
        scalar: Scalar,
        node: &mut Node,
        outermost: bool,
    ) -> String {
        let arithmetic = |arithmetic| spelling::arithmetic_name(arithmetic, scalar);
        match &operation.kind {
            Kind::Constant(raw) => {
                node.set(
                    "value",
                    Literal::Raw(raw.clone(), if is_builtin(scalar) { scalar } else { scalar.raw() }),
                );
                if is_builtin(scalar) { "arith.constant" } else { "allo.constant" }.into()
            }
            Kind::Unary(operator, _) => arithmetic(Arithmetic::Unary(*operator)),
            Kind::Binary(operator, ..) => arithmetic(Arithmetic::Binary(*operator)),
            Kind::Math(function, _) => arithmetic(Arithmetic::Math(*function)),
            Kind::FusedMultiplyAdd(..) => arithmetic(Arithmetic::FusedMultiplyAdd),
            Kind::Compare(predicate, left, _) => {
                let compared = self.values.scalar(*left);
                let name = spelling::arithmetic_name(Arithmetic::Compare, compared);
                let mut matching = spelling::predicates(&name)
                    .iter()
                    .enumerate()
                    .filter(|(_, (_, known))| *known == Some(*predicate));
                let (number, _) = if compared.is_signed() { matching.next() } else { matching.next_back() }
                    .expect("every predicate has a name");
                node.set("predicate", Literal::Raw(number.into(), Scalar::INT64));
                name
            }
            Kind::Select(..) => "arith.select".into(),
            Kind::Cast(operand) => spelling::cast_name(self.values.scalar(*operand), scalar),
            Kind::Bitcast(operand) => if is_builtin(scalar) && is_builtin(self.values.scalar(*operand)) {
                "arith.bitcast"
            } else {
                "allo.bitcast"
            }
            .into(),
            Kind::Apply(expression) => {
                let affine = self.add_map(node, "map", std::slice::from_ref(expression));
                if affine && !outermost {
                    self.roles[operation.result()] = Role::Dimension;
                }
                if affine { "affine.apply" } else { "allo.apply" }.into()
            }
            Kind::Allocate { zeroed } => {
                node.set("operandSegmentSizes", Literal::Segments(vec![0, 0]));
                node.attributes.extend((!zeroed).then(|| ("unfilled".into(), Literal::Unit)));
                format!("{}.alloc", array_dialect("memref", scalar, self.style))
            }
            Kind::Global(name) => {
                node.set("name", Literal::Symbol(name.clone()));
                format!("{}.get_global", array_dialect("memref", scalar, self.style))
            }
            Kind::Length(_) => "allo.length".into(),
            Kind::Load { array, indices } => {
                format!("{}.load", self.subscripts(node, *array, indices, "from"))
            }
            Kind::Store { array, indices, .. } => {
                format!("{}.store", self.subscripts(node, *array, indices, "to"))
            }
            Kind::Directive { kind, .. } => format!("allo.{}", kind.name()),
            Kind::For(counted) => {
                let is_tensor_loop = node.attributes.remove(&*Key::TENSOR_LOOP.name()).is_some();
                if !is_tensor_loop && spelling::tensor_loop(self.values.name(counted.counter)).is_some() {
                    node.attributes.insert(spelling::USER_LOOP.into(), Literal::Unit);
                }
                format!("{}.for", self.counted_loop(node, counted))
            }
            Kind::While { test, condition, body } => {
                let mut test = self.region(test, "scf.condition");
                test.nodes.last_mut().expect("the terminator").operands.push(self.typed(*condition));
                node.operands.clear();
                node.regions = vec![test, self.region(body, "scf.yield")];
                "scf.while".into()
            }
            Kind::If { then, otherwise, .. } => {
                node.regions = vec![
                    self.region(then, "scf.yield"),
                    if otherwise.is_empty() {
                        Region::default()
                    } else {
                        self.region(otherwise, "scf.yield")
                    },
                ];
                "scf.if".into()
            }
            Kind::Break => "allo.break".into(),
            Kind::Continue => "allo.continue".into(),
            Kind::Return(_) => if outermost { "func.return" } else { "allo.return" }.into(),
            Kind::Call { callee, .. } => {
                node.set("callee", Literal::Symbol(callee.clone()));
                "func.call".into()
            }
            Kind::Assert { fault, message, .. } => {
                node.set("fault", Literal::Text(fault.name().into()));
                node.set("pieces", texts(message));
                "allo.assert".into()
            }
            Kind::Print { pieces, .. } => {
                node.set("pieces", texts(pieces));
                "allo.print".into()
            }
            Kind::Step(position) => {
                node.set("position", Literal::Raw((*position).into(), Scalar::INT64));
                "allo.step".into()
            }
            Kind::Signal(_) => "allo.signal".into(),
            Kind::StreamConstruct => {
                if let Some(record) = &self.values[operation.result()].record {
                    node.attributes.insert("struct".into(), super::record::export(Some(record)));
                }
                "allo.stream_construct".into()
            }
            Kind::Stream { action, indices, .. } => {
                if !indices.is_empty() {
                    self.add_map(node, "map", indices);
                }
                spelling::STREAM_ACTIONS
                    .iter()
                    .find(|(_, known)| known == action)
                    .expect("every action has a name")
                    .0
                    .into()
            }
        }
    }

    /// Gives the dialect that can express the access.
    fn subscripts(&self, node: &mut Node, array: Value, indices: &[Affine], label: &str) -> &'static str {
        node.attributes
            .extend(self.values[array].name.clone().map(|name| (label.into(), Literal::Text(name))));
        let direct = node.operands.len();
        let element = self.values.scalar(array);
        if self.add_map(node, "map", indices) {
            return array_dialect("affine", element, self.style);
        }
        match indices.iter().map(Affine::as_value).collect::<Option<Vec<_>>>() {
            Some(plain) if array_dialect("memref", element, self.style) == "memref" => {
                node.properties.clear();
                node.operands.splice(direct.., plain.into_iter().map(|value| self.typed(value)));
                "memref"
            }
            _ => "allo",
        }
    }

    fn counted_loop(&mut self, node: &mut Node, counted: &Loop) -> &'static str {
        let lower_affine = self.add_map(node, "lowerBoundMap", &counted.lower);
        let lower_operands = node.operands.len();
        let affine = self.add_map(node, "upperBoundMap", &counted.upper) && lower_affine;
        node.set(
            "operandSegmentSizes",
            Literal::Segments(vec![lower_operands, node.operands.len() - lower_operands, 0]),
        );
        node.set("step", Literal::Raw(counted.step.into(), Scalar::Index));
        node.attributes.extend(
            self.values[counted.counter].name.clone().map(|name| ("loop_name".into(), Literal::Text(name))),
        );
        let (dialect, role) = if affine { ("affine", Role::Dimension) } else { ("allo", Role::Neither) };
        let arguments = vec![self.define(counted.counter, "arg")];
        self.roles[counted.counter] = role;
        node.regions.push(Region { arguments, ..self.region(&counted.body, &format!("{dialect}.yield")) });
        dialect
    }
}
