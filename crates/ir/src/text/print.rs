//! Nodes as characters.

use cranelift_entity::EntityRef;
use num_traits::{ToPrimitive, Zero};

use super::Style;
use super::node::{Dictionary, Literal, Map, Node, Region, Syntax, Typed};
use super::spelling::{self, scalar_name, type_name};
use crate::{Affine, ArrayType, Atom, BigInt, Scalar, Type};

/// Tables with more elements than this are written as hexadecimal bytes.
const LONGEST_LIST: usize = 256;

pub fn print(module: &Node, style: Style) -> String {
    let mut printer = Printer { text: String::new(), style, depth: 0 };
    printer.node(module);
    printer.text
}

fn join<Item>(items: impl IntoIterator<Item = Item>, show: impl FnMut(Item) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

fn names(values: &[Typed]) -> String {
    join(values, |value| value.name.clone())
}

pub fn quoted(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

/// A name as it stands if MLIR reads it as one word, else quoted.
fn word(name: &str) -> String {
    let plain = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_ascii_alphanumeric() || "_.".contains(character));
    if plain { name.to_owned() } else { quoted(name) }
}

fn number(raw: &BigInt, scalar: Scalar) -> String {
    if scalar.width() == 1 {
        return (!raw.is_zero()).to_string();
    }
    if !scalar.is_float() {
        return raw.to_string();
    }
    let value = scalar.to_f64(raw);
    if !value.is_finite() {
        return format!("0x{raw:0digits$X}", digits = scalar.width() as usize / 4);
    }
    let candidates = [6, 8, 16].map(|digits| format!("{value:.digits$e}"));
    let exact =
        candidates.iter().find(|text| text.parse().is_ok_and(|parsed| scalar.encode_f64(parsed) == *raw));
    let (digits, exponent) =
        exact.and_then(|text| text.split_once('e')).expect("17 digits identify a float64");
    format!("{digits}e{:+03}", exponent.parse::<i32>().expect("an exponent"))
}

fn dense(bytes: Option<&[u8]>, array: &ArrayType) -> String {
    fn nested(bytes: &[u8], element: Scalar, shape: &[usize]) -> String {
        match shape.split_first() {
            None => number(&element.read(bytes), element),
            Some((extent, rest)) => {
                format!("[{}]", join(bytes.chunks(bytes.len() / extent), |row| nested(row, element, rest)))
            }
        }
    }
    let fills_its_slot = array.element.width() as usize == 8 * array.element.storage_bytes();
    let elements = match bytes {
        None => number(&BigInt::zero(), array.element),
        Some(bytes) if fills_its_slot && array.count() > LONGEST_LIST => {
            let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            let digits: String =
                digits.map(|digit| char::from(b"0123456789ABCDEF"[usize::from(digit)])).collect();
            return format!("dense<\"0x{digits}\">");
        }
        Some(bytes) => nested(bytes, array.element, &array.shape),
    };
    format!("dense<{elements}>")
}

fn affine(expression: &Affine, operand: &impl Fn(usize) -> String) -> String {
    let mut text = String::new();
    for (atom, coefficient) in expression.terms() {
        let operation = |inner: &Affine, operator, divisor| match inner.as_value() {
            Some(_) => format!("{} {operator} {divisor}", affine(inner, operand)),
            None => format!("({}) {operator} {divisor}", affine(inner, operand)),
        };
        let negated_first = text.is_empty() && *coefficient < 0;
        let atom = match atom {
            Atom::Value(value) => operand(value.index()),
            Atom::FloorDivide(inner, divisor) => operation(inner, "floordiv", divisor),
            Atom::Modulo(inner, divisor) => operation(inner, "mod", divisor),
        };
        let atom = if atom.contains(' ') && (negated_first || coefficient.unsigned_abs() != 1) {
            format!("({atom})")
        } else {
            atom
        };
        text += [["", "-"], [" + ", " - "]][usize::from(!text.is_empty())][usize::from(*coefficient < 0)];
        text += &if coefficient.unsigned_abs() == 1 {
            atom
        } else {
            format!("{atom} * {}", coefficient.unsigned_abs())
        };
    }
    match expression.constant {
        constant if text.is_empty() => constant.to_string(),
        0 => text,
        constant => format!("{text} {} {}", if constant < 0 { '-' } else { '+' }, constant.unsigned_abs()),
    }
}

fn affine_map(map: &Map) -> String {
    let name = |position| {
        if position < map.dimensions {
            format!("d{position}")
        } else {
            format!("s{}", position - map.dimensions)
        }
    };
    format!(
        "affine_map<{} -> ({})>",
        map_operands(map, name),
        join(&map.results, |result| affine(result, &name))
    )
}

/// `(dimensions)[symbols]`
fn map_operands(map: &Map, name: impl Fn(usize) -> String) -> String {
    let symbols = join(map.dimensions..map.dimensions + map.symbols, &name);
    format!(
        "({}){}",
        join(0..map.dimensions, &name),
        if symbols.is_empty() { symbols } else { format!("[{symbols}]") }
    )
}

fn applied_map(map: &Map, operands: &[Typed]) -> String {
    affine_map(map) + &map_operands(map, |position| operands[position].name.clone())
}

fn bound(map: &Map, operands: &[Typed], combiner: &str) -> String {
    match &map.results[..] {
        [only] if only.as_constant().is_some() => only.constant.to_string(),
        [only] if only.as_value().is_some() && map.symbols == 1 => operands[0].name.clone(),
        [_] => applied_map(map, operands),
        _ => format!("{combiner} {}", applied_map(map, operands)),
    }
}

fn map_of<'node>(node: &'node Node, property: &str) -> Option<&'node Map> {
    if let Some(Literal::Map(map)) = node.properties.get(property) { Some(map) } else { None }
}

/// `%array[subscripts]`, where `operands` start at the array.
fn subscripted(node: &Node, operands: &[Typed]) -> String {
    let subscripts = map_of(node, "map").map_or_else(
        || names(&operands[1..]),
        |map| {
            let operand = |position: usize| {
                let name = &operands[1 + position].name;
                if position < map.dimensions { name.clone() } else { format!("symbol({name})") }
            };
            join(&map.results, |result| affine(result, &operand))
        },
    );
    format!("{}[{subscripts}]", operands[0].name)
}

struct Printer {
    text: String,
    style: Style,
    depth: usize,
}

impl Printer {
    fn types<'types>(&self, types: impl IntoIterator<Item = &'types Type>) -> String {
        join(types, |value_type| type_name(value_type, self.style.generic))
    }

    fn types_of(&self, values: &[Typed]) -> String {
        self.types(values.iter().map(|value| &value.value_type))
    }

    fn result_types(&self, types: &[Type]) -> String {
        if types.len() == 1 { self.types(types) } else { format!("({})", self.types(types)) }
    }

    fn signature(&self, node: &Node) -> String {
        let results: Vec<_> = node.results.iter().map(|result| result.value_type.clone()).collect();
        format!("({}) -> {}", self.types_of(&node.operands), self.result_types(&results))
    }

    fn declarations(&self, values: &[Typed]) -> String {
        join(values, |value| format!("{}: {}", value.name, self.types([&value.value_type])))
    }

    fn literal(&self, literal: &Literal) -> String {
        match literal {
            Literal::Unit => "unit".into(),
            Literal::Raw(raw, scalar) if scalar.width() == 1 => number(raw, *scalar),
            Literal::Raw(raw, scalar) => format!("{} : {}", number(raw, *scalar), scalar_name(*scalar)),
            Literal::Text(text) => quoted(text),
            Literal::Symbol(name) => format!("@{}", word(name)),
            Literal::List(items) => {
                // As in MLIR, an `i64` in a list goes without its type.
                let item = |item: &Literal| match item {
                    Literal::Raw(raw, Scalar::INT64) => raw.to_string(),
                    other => self.literal(other),
                };
                format!("[{}]", join(items, item))
            }
            Literal::Type(value_type) => self.types([value_type]),
            Literal::FunctionType(inputs, outputs) => {
                format!("({}) -> {}", self.types(inputs), self.result_types(outputs))
            }
            Literal::Map(map) => affine_map(map),
            Literal::Segments(sizes) => format!("array<i32: {}>", join(sizes, usize::to_string)),
            Literal::Dense(bytes, array) => {
                format!(
                    "{} : tensor<{}{}>",
                    dense(bytes.as_deref(), array),
                    spelling::dimensions(&array.shape),
                    scalar_name(array.element)
                )
            }
        }
    }

    /// The dictionary between `before` and `after`, or nothing if it is empty.
    fn dictionary(&self, before: &str, dictionary: &Dictionary, after: &str) -> String {
        let entry = |(name, literal): (&String, &Literal)| match literal {
            Literal::Unit => word(name),
            _ => format!("{} = {}", word(name), self.literal(literal)),
        };
        if dictionary.is_empty() {
            String::new()
        } else {
            format!("{before}{{{}}}{after}", join(dictionary, entry))
        }
    }

    fn indent(&mut self) {
        self.text.extend(std::iter::repeat_n("  ", self.depth));
    }

    /// The custom form leaves out arguments, which it shows elsewhere, and implied terminators.
    fn region(&mut self, region: &Region, generic: bool) {
        self.text += "{\n";
        if generic && !region.arguments.is_empty() {
            self.indent();
            self.text += &format!("^bb0({}):\n", self.declarations(&region.arguments));
        }
        self.depth += 1;
        region
            .nodes
            .iter()
            .filter(|node| generic || !node.name.ends_with(".yield"))
            .for_each(|node| self.node(node));
        self.depth -= 1;
        self.indent();
        self.text += "}";
    }

    fn node(&mut self, node: &Node) {
        self.indent();
        if !node.results.is_empty() {
            self.text += &format!("{} = ", names(&node.results));
        }
        let is_stream_access = |syntax: &Syntax| matches!(syntax, Syntax::StreamGet | Syntax::StreamPut);
        match Syntax::of(&node.name)
            .filter(|syntax| !self.style.generic && (!is_stream_access(syntax) || node.properties.is_empty()))
        {
            Some(syntax) => self.custom(node, syntax),
            None => self.generic(node),
        }
        if let Some((path, line, column)) = self.style.locations.then(|| node.span.position()).flatten() {
            self.text += &format!(" loc({}:{line}:{column})", quoted(path));
        }
        self.text += "\n";
    }

    fn generic(&mut self, node: &Node) {
        self.text += &format!(
            "{}({}){}",
            quoted(&node.name),
            names(&node.operands),
            self.dictionary(" <", &node.properties, ">")
        );
        for (position, region) in node.regions.iter().enumerate() {
            self.text += if position == 0 { " (" } else { ", " };
            self.region(region, true);
        }
        self.text += if node.regions.is_empty() { "" } else { ")" };
        self.text += &format!("{} : {}", self.dictionary(" ", &node.attributes, ""), self.signature(node));
    }

    fn custom(&mut self, node: &Node, syntax: Syntax) {
        let Node { name, operands, results, properties, regions, .. } = node;
        let attributes = self.dictionary(" ", &node.attributes, "");
        let property = |name: &str| self.literal(&properties[name]);
        let symbol = || {
            if let Some(Literal::Text(name)) = properties.get("sym_name") {
                format!("@{}", word(name))
            } else {
                String::new()
            }
        };
        let (listed, result) = (names(operands), self.types_of(results));
        let operand_type = |position: usize| self.types_of(&operands[position..=position]);
        self.text += &match syntax {
            Syntax::Module => "module ".into(),
            Syntax::Function => {
                let Literal::FunctionType(_, outputs) = &properties["function_type"] else {
                    unreachable!("set on export")
                };
                let outputs = if outputs.is_empty() {
                    String::new()
                } else {
                    format!(" -> {}", self.result_types(outputs))
                };
                format!(
                    "{name} {}({}){outputs} attributes{attributes} ",
                    symbol(),
                    self.declarations(&regions[0].arguments)
                )
            }
            Syntax::Global => {
                let Literal::Dense(bytes, array) = &properties["initial_value"] else {
                    unreachable!("set on export")
                };
                let constant = if properties.contains_key("constant") { " constant" } else { "" };
                format!(
                    "{name} \"private\"{constant} {} : {} = {}{attributes}",
                    symbol(),
                    property("type"),
                    dense(bytes.as_deref(), array)
                )
            }
            Syntax::GetGlobal => format!("{name} {} : {result}{attributes}", property("name")),
            Syntax::Constant => format!("{name}{attributes} {}", property("value")),
            Syntax::SameType => format!("{name} {listed}{attributes} : {result}"),
            Syntax::Conversion => format!("{name} {listed}{attributes} : {} to {result}", operand_type(0)),
            Syntax::Compare => {
                let Literal::Raw(number, _) = &properties["predicate"] else { unreachable!("set on export") };
                let predicate = spelling::predicates(name)[number.to_usize().expect("a small number")].0;
                format!("{name} {predicate}, {listed}{attributes} : {}", operand_type(0))
            }
            Syntax::Apply => format!(
                "{name} {}{attributes}",
                applied_map(map_of(node, "map").expect("set on export"), operands)
            ),
            Syntax::Allocate | Syntax::StreamConstruct => format!("{name}(){attributes} : {result}"),
            Syntax::Load => {
                format!("{name} {}{attributes} : {}", subscripted(node, operands), operand_type(0))
            }
            Syntax::Store => format!(
                "{name} {}, {}{attributes} : {}",
                operands[0].name,
                subscripted(node, &operands[1..]),
                operand_type(1)
            ),
            Syntax::For => {
                let [lower, upper] = ["lowerBoundMap", "upperBoundMap"]
                    .map(|bound| map_of(node, bound).expect("set on export"));
                let (first, second) = operands.split_at(lower.dimensions + lower.symbols);
                let step = match &properties["step"] {
                    Literal::Raw(step, _) if *step != 1.into() => format!(" step {step}"),
                    _ => String::new(),
                };
                format!(
                    "{name} {} = {} to {}{step} ",
                    regions[0].arguments[0].name,
                    bound(lower, first, "max"),
                    bound(upper, second, "min")
                )
            }
            Syntax::If => format!("{name} {listed} "),
            Syntax::While => format!("{name} : () -> () "),
            Syntax::Condition => format!("{name}({listed})"),
            Syntax::Terminator if name.ends_with(".yield") => name.to_string(),
            Syntax::Terminator if operands.is_empty() => format!("return{attributes}"),
            Syntax::Terminator => format!("return{attributes} {listed} : {}", self.types_of(operands)),
            Syntax::Call => format!(
                "{} {}({listed}){attributes} : {}",
                if self.depth == 2 { "call" } else { name },
                property("callee"),
                self.signature(node)
            ),
            Syntax::StreamGet => format!("{name}({listed}){attributes} : {} -> {result}", operand_type(0)),
            Syntax::StreamPut => {
                format!("{name}({listed}){attributes} : {} contains {}", operand_type(0), operand_type(1))
            }
        };
        if let Some(first) = regions.first() {
            self.region(first, false);
        }
        match syntax {
            Syntax::While => {
                self.text += " do ";
                self.region(&regions[1], true);
                self.text += &self.dictionary(" attributes ", &node.attributes, "");
            }
            Syntax::If if !regions[1].nodes.is_empty() => {
                self.text += " else ";
                self.region(&regions[1], false);
                self.text += &attributes;
            }
            Syntax::For | Syntax::If => self.text += &attributes,
            _ => {}
        }
    }
}
