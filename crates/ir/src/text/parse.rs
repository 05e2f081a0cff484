//! Characters as nodes, from the custom and the generic form.

use std::sync::Arc;

use cranelift_entity::EntityRef;

use super::lexer::{Cursor, Parsed};
use super::node::{Literal, Map, Node, Region, Syntax, Typed};
use super::spelling;
use crate::{Affine, Diagnostic, Scalar, Source, Type, Value};

/// The globals and functions of the file, whether or not a `module` surrounds them.
pub fn parse(source: &Arc<Source>, originals: Vec<Arc<Source>>) -> Parsed<Vec<Node>> {
    let mut cursor = Cursor::new(source);
    cursor.originals = originals;
    let mut nodes = Vec::new();
    while !cursor.rest().is_empty() {
        if cursor.accept("#") {
            let name = cursor.word()?;
            cursor.expect("=")?;
            let literal = if cursor.skip_location()? { Literal::Unit } else { cursor.literal()? };
            if matches!(literal, Literal::List(_)) {
                return Err(cursor.error("an alias may not stand for a list"));
            }
            cursor.aliases.insert(name, literal);
            continue;
        }
        match cursor.node()? {
            module if module.name == "builtin.module" => {
                nodes.extend(module.regions.into_iter().flat_map(|region| region.nodes))
            }
            node => nodes.push(node),
        }
    }
    Ok(nodes)
}

impl Cursor<'_> {
    fn skip_location(&mut self) -> Parsed<bool> {
        let found = self.accept("loc(");
        let mut open = usize::from(found);
        while open > 0 {
            match self.rest().chars().next() {
                None => return Err(self.expected("`)`")),
                Some('"') => drop(self.string()?),
                Some(character) => {
                    open = open + usize::from(character == '(') - usize::from(character == ')');
                    self.position += character.len_utf8();
                }
            }
        }
        Ok(found)
    }

    fn operand(&mut self) -> Parsed<Typed> {
        self.value_name().map(Typed::index)
    }

    fn declarations(&mut self) -> Parsed<Vec<Typed>> {
        self.list("(", ")", |cursor| {
            let declared = Typed { name: cursor.value_name()?, value_type: cursor.type_after(":")? };
            cursor.skip_location().map(|_| declared)
        })
    }

    fn type_after(&mut self, separator: &str) -> Parsed<Type> {
        self.expect(separator)?;
        self.value_type()
    }

    fn region(&mut self, mut arguments: Vec<Typed>) -> Parsed<Region> {
        self.expect("{")?;
        if self.accept("^") {
            self.word()?;
            arguments = if self.sees("(") { self.declarations()? } else { Vec::new() };
            self.expect(":")?;
        }
        let mut nodes = Vec::new();
        while !self.accept("}") {
            nodes.push(self.nested(Self::node)?);
        }
        Ok(Region { arguments, nodes })
    }

    /// Each name with the number of results that it stands for, as in `%pair:2`.
    fn result_names(&mut self) -> Parsed<Vec<(String, usize)>> {
        if !self.sees("%") {
            return Ok(Vec::new());
        }
        let groups = self.separated(|cursor| {
            let name = cursor.value_name()?;
            Ok((name, if cursor.accept(":") { cursor.integer::<u16>()?.into() } else { 1 }))
        })?;
        self.expect("=").map(|()| groups)
    }

    fn node(&mut self) -> Parsed<Node> {
        self.rest();
        let start = self.position;
        let names = self.result_names()?;
        let generic = self.sees("\"");
        let mut node =
            Node::named(match self.word_or_string().map_err(|_| self.expected("an operation"))?.as_str() {
                "module" => "builtin.module",
                "call" => "func.call",
                "return" => "func.return",
                other => other,
            });
        let types = match Syntax::of(&node.name) {
            _ if generic => self.generic(&mut node)?,
            Some(syntax) => self.custom(&mut node, syntax)?,
            None => {
                return Err(Diagnostic::new(
                    "ir-syntax",
                    format!("unknown operation `{}`", node.name),
                    &self.span_from(start),
                ));
            }
        };
        node.span = self.span_from(start).first_line();
        let location = self.position;
        if self.skip_location()?
            && let Some(span) = super::sources::locate(&self.originals, self.span_from(location).text())
        {
            node.span = span;
        }
        let named: usize = names.iter().map(|(_, count)| count).sum();
        if named != types.len() {
            return Err(Diagnostic::new(
                "ir-syntax",
                format!("the operation has {} results, not {named}", types.len()),
                &node.span,
            ));
        }
        let names = names.iter().flat_map(|(name, count)| {
            (0..*count)
                .map(move |position| if position == 0 { name.clone() } else { format!("{name}#{position}") })
        });
        node.results = names.zip(types).map(|(name, value_type)| Typed { name, value_type }).collect();
        Ok(node)
    }

    /// Reads what follows the name, and gives the results' types.
    fn generic(&mut self, node: &mut Node) -> Parsed<Vec<Type>> {
        node.operands = self.list("(", ")", Self::operand)?;
        if self.accept("<") {
            node.properties = self.dictionary()?;
            self.expect(">")?;
        }
        if self.sees("(") {
            self.expect("(")?;
            node.regions = self.separated(|cursor| cursor.region(Vec::new()))?;
            self.expect(")")?;
        }
        node.attributes = self.dictionary()?;
        self.expect(":")?;
        Ok(self.function_type()?.1)
    }

    /// `{attributes} : type`
    fn ending(&mut self, node: &mut Node) -> Parsed<Type> {
        node.attributes = self.dictionary()?;
        self.type_after(":")
    }

    fn custom(&mut self, node: &mut Node, syntax: Syntax) -> Parsed<Vec<Type>> {
        let result = match syntax {
            Syntax::Module => {
                if self.accept("attributes") {
                    self.dictionary()?;
                }
                node.regions.push(self.region(Vec::new())?);
                None
            }
            Syntax::Function => self.function(node).map(|()| None)?,
            Syntax::Global => self.global(node).map(|()| None)?,
            Syntax::For | Syntax::If | Syntax::While => self.control(node, syntax).map(|()| None)?,
            Syntax::GetGlobal => {
                node.set("name", Literal::Symbol(self.symbol()?));
                let result = self.type_after(":")?;
                node.attributes = self.dictionary()?;
                Some(result)
            }
            Syntax::Constant => {
                node.attributes = self.dictionary()?;
                let Literal::Raw(raw, scalar) = self.literal()? else {
                    return Err(self.error("a constant must be a number"));
                };
                node.set("value", Literal::Raw(raw, scalar));
                Some(scalar.into())
            }
            Syntax::SameType | Syntax::Conversion => {
                node.operands = self.separated(Self::operand)?;
                let first = self.ending(node)?;
                Some(if syntax == Syntax::Conversion { self.type_after("to")? } else { first })
            }
            Syntax::Compare => {
                let number = spelling::predicates(&node.name).iter().position(|(name, _)| self.accept(name));
                node.set(
                    "predicate",
                    Literal::Raw(number.ok_or_else(|| self.expected("a comparison"))?.into(), Scalar::INT64),
                );
                self.expect(",")?;
                node.operands = self.separated(Self::operand)?;
                self.ending(node).map(|_| Some(Scalar::BOOL.into()))?
            }
            Syntax::Apply => {
                self.applied_map(node, "map")?;
                node.attributes = self.dictionary()?;
                Some(Scalar::Index.into())
            }
            Syntax::Load | Syntax::Store => {
                node.operands = self.separated(Self::operand)?;
                self.subscripts(node)?;
                let array = self.ending(node)?;
                (syntax == Syntax::Load).then(|| array.element().into())
            }
            Syntax::Condition => {
                self.list("(", ")", Self::operand).map(|operands| node.operands = operands).map(|()| None)?
            }
            Syntax::Terminator => {
                node.attributes = self.dictionary()?;
                if self.sees("%") {
                    node.operands = self.separated(Self::operand)?;
                    self.expect(":")?;
                    self.separated(Self::value_type)?;
                }
                None
            }
            Syntax::Call => {
                node.set("callee", Literal::Symbol(self.symbol()?));
                return self.generic(node);
            }
            Syntax::Allocate | Syntax::StreamConstruct | Syntax::StreamGet | Syntax::StreamPut => {
                node.operands = self.list("(", ")", Self::operand)?;
                let first = self.ending(node)?;
                match syntax {
                    Syntax::StreamGet => Some(self.type_after("->")?),
                    Syntax::StreamPut => self.type_after("contains").map(|_| None)?,
                    _ => Some(first),
                }
            }
        };
        Ok(result.into_iter().collect())
    }

    fn function(&mut self, node: &mut Node) -> Parsed<()> {
        _ = self.accept("private") || self.accept("public");
        node.set("sym_name", Literal::Text(self.symbol()?));
        let arguments = self.declarations()?;
        let outputs = if self.accept("->") { self.result_types()? } else { Vec::new() };
        node.set("function_type", Literal::FunctionType(Vec::new(), outputs));
        if self.accept("attributes") {
            node.attributes = self.dictionary()?;
        }
        self.region(arguments).map(|body| node.regions.push(body))
    }

    fn global(&mut self, node: &mut Node) -> Parsed<()> {
        if self.sees("\"") {
            self.string()?;
        }
        if self.accept("constant") {
            node.set("constant", Literal::Unit);
        }
        node.set("sym_name", Literal::Text(self.symbol()?));
        let Type::Array(array) = self.type_after(":")? else {
            return Err(self.error("a global must be a memref"));
        };
        self.expect("=")?;
        node.set("initial_value", self.dense(Some(&array))?);
        node.set("type", Literal::Type(array.into()));
        self.dictionary().map(|attributes| node.attributes = attributes)
    }

    fn control(&mut self, node: &mut Node, syntax: Syntax) -> Parsed<()> {
        if syntax == Syntax::For {
            let counter = self.operand()?;
            self.expect("=")?;
            self.bound(node, "lowerBoundMap", "max")?;
            self.expect("to")?;
            self.bound(node, "upperBoundMap", "min")?;
            match self.accept("step") {
                true if self.sees("%") => node.operands.push(self.operand()?),
                true => node.set("step", Literal::Raw(self.integer::<i64>()?.into(), Scalar::Index)),
                false => node.set("step", Literal::Raw(1.into(), Scalar::Index)),
            }
            node.regions.push(self.region(vec![counter])?);
        } else if syntax == Syntax::If {
            node.operands.push(self.operand()?);
            node.regions.push(self.region(Vec::new())?);
            node.regions.push(if self.accept("else") { self.region(Vec::new())? } else { Region::default() });
        } else {
            self.expect(":")?;
            self.function_type()?;
            node.regions.push(self.region(Vec::new())?);
            self.expect("do")?;
            node.regions.push(self.region(Vec::new())?);
            self.accept("attributes");
        }
        self.dictionary().map(|attributes| node.attributes = attributes)
    }

    fn bound(&mut self, node: &mut Node, property: &str, combiner: &str) -> Parsed<()> {
        if self.accept(combiner) || self.sees("#") || self.sees("affine_map") {
            return self.applied_map(node, property);
        }
        let symbols = usize::from(self.sees("%"));
        let result = match symbols {
            0 => self.integer::<i64>()?.into(),
            _ => self
                .operand()
                .map(|operand| node.operands.push(operand))
                .map(|()| Affine::from(Value::new(0)))?,
        };
        node.set(property, Literal::Map(Map { dimensions: 0, symbols, results: vec![result] }));
        Ok(())
    }

    fn applied_map(&mut self, node: &mut Node, property: &str) -> Parsed<()> {
        node.set(property, self.literal()?);
        node.operands.extend(self.list("(", ")", Self::operand)?);
        if self.sees("[") {
            node.operands.extend(self.list("[", "]", Self::operand)?);
        }
        Ok(())
    }

    fn subscripts(&mut self, node: &mut Node) -> Parsed<()> {
        let mut used = Vec::new();
        let mut variable = |cursor: &mut Self| {
            let symbol = cursor.accept("symbol(");
            used.push(cursor.operand()?);
            if symbol {
                cursor.expect(")")?;
            }
            Ok(used.len() - 1)
        };
        let results = self.list("[", "]", |cursor| cursor.affine(&mut variable))?;
        node.set("map", Literal::Map(Map { dimensions: used.len(), symbols: 0, results }));
        node.operands.extend(used);
        Ok(())
    }
}
