//! MLIR nodes as our IR: here its globals and signatures. The verifier checks types afterwards.

use num_traits::ToPrimitive;

use super::lexer::Parsed;
use super::node::{Dictionary, Literal, Node, Region};
use crate::attribute::check_written;
use crate::{Attribute, Attributes, Diagnostic, Function, Global, Module, Scalar, Span, Type, ValueData};

fn malformed(problem: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::new("invalid-ir", problem, span)
}

/// Takes a property of one kind from a node.
macro_rules! required {
    ($node:expr, $name:expr, $pattern:pat => $result:expr) => {
        match $node.take($name) {
            Some($pattern) => $result,
            _ => return Err(malformed(format!("`{}` needs a valid `{}`", $node.name, $name), &$node.span)),
        }
    };
}

// After the macro, which it uses.
mod body;

fn text(literal: Option<Literal>) -> Option<String> {
    if let Some(Literal::Text(text)) = literal { Some(text) } else { None }
}

fn attributes(dictionary: Dictionary, span: &Span) -> Parsed<Attributes> {
    fn convert(literal: Literal) -> Option<Attribute> {
        match literal {
            Literal::Unit => Some(Attribute::Unit),
            Literal::Raw(raw, scalar) if scalar.is_integer() => raw.to_i64().map(Attribute::Integer),
            Literal::Text(text) => Some(Attribute::Text(text)),
            Literal::List(items) => {
                items.into_iter().map(convert).collect::<Option<_>>().map(Attribute::List)
            }
            _ => None,
        }
    }
    let mut attributes = Attributes::default();
    for (name, literal) in dictionary {
        let Some(value) = convert(literal) else {
            let problem = format!("the attribute `{name}` must be an integer, a string or a list of them");
            return Err(malformed(problem, span));
        };
        check_written(&name, &value).map_err(|problem| malformed(problem, span))?;
        attributes.set_written(name, value);
    }
    Ok(attributes)
}

fn set_sign(value_type: &mut Type, sign: Option<bool>) {
    if let (Scalar::Integer { signed, .. }, Some(sign)) = (value_type.element_mut(), sign) {
        *signed = sign;
    }
}

fn marked_sign(node: &mut Node) -> Option<bool> {
    node.take("unsigned").map(|_| false).or(node.take("signed").map(|_| true))
}

fn apply_letters<'types>(letters: Option<Literal>, types: impl Iterator<Item = &'types mut Type>) {
    for (letter, value_type) in text(letters).unwrap_or_default().chars().zip(types) {
        set_sign(value_type, "su".contains(letter).then_some(letter == 's'));
    }
}

pub fn import(nodes: Vec<Node>) -> Parsed<Module> {
    let mut module = Module::default();
    let mut bodies = Vec::new();
    for mut node in nodes {
        if !["func.func", "memref.global", "allo.global"].contains(&node.name.as_str()) {
            return Err(malformed(format!("`{}` must be inside a function", node.name), &node.span));
        }
        let name = required!(node, "sym_name", Literal::Text(name) => name);
        if module.defines(&name) {
            return Err(malformed(format!("`@{name}` is defined twice"), &node.span));
        }
        if node.name == "func.func" {
            let (function, body) = declare_function(name.clone(), node)?;
            module.functions.insert(name, function);
            bodies.push(body);
        } else {
            module.globals.insert(name, import_global(node)?);
        }
    }
    // Bodies come second, because a call's results take their signs from the callee.
    for (position, region) in bodies.into_iter().enumerate() {
        let (values, block) = body::import(&module, &module.functions[position], region)?;
        (module.functions[position].values, module.functions[position].body) = (values, block);
    }
    Ok(module)
}

fn import_global(mut node: Node) -> Parsed<Global> {
    let mut value_type = required!(node, "type", Literal::Type(value_type) => value_type);
    set_sign(&mut value_type, marked_sign(&mut node));
    let (bytes, stored) = required!(node, "initial_value", Literal::Dense(bytes, stored) => (bytes, stored));
    match value_type {
        Type::Array(array)
            if array.shape == stored.shape && array.element.width() == stored.element.width() =>
        {
            let element = array.element;
            // Where an element fills its slot, any bits are a value, whatever its sign.
            let fills_its_slot = element.width() as usize == 8 * element.storage_bytes();
            let initial = bytes.map(|bytes| match fills_its_slot {
                true => bytes,
                false => element.pack(stored.element.unpack(&bytes).map(|raw| element.wrap(raw))).into(),
            });
            Ok(Global { array, initial, constant: node.take("constant").is_some() })
        }
        _ => Err(malformed("the global's data does not match its type", &node.span)),
    }
}

fn declare_function(name: String, mut node: Node) -> Parsed<(Function, Region)> {
    let mut outputs = required!(node, "function_type", Literal::FunctionType(_, outputs) => outputs);
    let mut body = node.regions.pop().ok_or_else(|| malformed("the function has no body", &node.span))?;
    apply_letters(node.take("itypes"), body.arguments.iter_mut().map(|argument| &mut argument.value_type));
    apply_letters(node.take("otypes"), outputs.iter_mut());
    let mut names =
        if let Some(Literal::List(names)) = node.take("names") { names } else { Vec::new() }.into_iter();
    let mut structs =
        if let Some(Literal::List(structs)) = node.take("structs") { structs } else { Vec::new() }
            .into_iter();
    let span = node.span.clone();
    let mut port = |value_type: Type, name| {
        let fields =
            structs.next().filter(|fields| !matches!(fields, Literal::List(none) if none.is_empty()));
        let record = fields.map(|fields| {
            super::record::import(&fields, value_type.element())
                .ok_or_else(|| malformed("the fields in `structs` do not match the function's types", &span))
        });
        record.transpose().map(|record| ValueData { value_type, name, record })
    };
    let mut function = Function {
        name,
        attributes: attributes(node.attributes, &node.span)?,
        span: node.span,
        ..Function::default()
    };
    for argument in &body.arguments {
        let name = text(names.next()).filter(|name| !name.is_empty());
        function.parameters.push(function.values.add_like(port(argument.value_type.clone(), name)?));
    }
    function.results = outputs.into_iter().map(|value_type| port(value_type, None)).collect::<Parsed<_>>()?;
    Ok((function, body))
}
