//! Reads types, attributes and affine expressions.

use alluvion_numeric::{FixedFormat, FloatFormat, Named};
use cranelift_entity::EntityRef;
use num_traits::{Num, Zero};

use super::lexer::{Cursor, Parsed};
use super::node::{Dictionary, Literal, Map};
use super::spelling::{BUILTIN_FLOATS, is_builtin};
use crate::limits::MAX_WIDTH;
use crate::{Affine, ArrayType, BigInt, DYNAMIC, Scalar, StreamType, Type, Value};

/// Divisions inside divisions, in one subscript.
const MAX_AFFINE_DEPTH: usize = 64;
/// What all the `dense<1>` of a text may grow to, as their elements are stored one by one.
const MAX_REPEATED_BYTES: usize = 64 << 20;

/// Reads one variable of an affine expression, and gives its operand's position.
pub type Variable<'rule, 'source> = &'rule mut dyn FnMut(&mut Cursor<'source>) -> Parsed<usize>;

impl<'source> Cursor<'source> {
    pub fn scalar_type(&mut self) -> Parsed<Scalar> {
        let scalar = if self.accept("!allo.Fixed") {
            self.fixed_type(true)?
        } else if self.accept("!allo.UFixed") {
            self.fixed_type(false)?
        } else if self.accept("!allo.BFloat") {
            self.float_type()?
        } else {
            let start = self.position;
            let name = self.word().unwrap_or("");
            let width =
                |prefix| name.strip_prefix(prefix).and_then(|digits: &str| digits.parse::<u32>().ok());
            let builtin = BUILTIN_FLOATS.iter().find(|(known, _)| *known == name).map(|(_, scalar)| *scalar);
            let integer = (width("i").map(|width| Scalar::integer(width, width > 1)))
                .or(width("ui").map(Scalar::unsigned))
                .or(width("si").map(Scalar::signed));
            builtin.or(integer).or((name == "index").then_some(Scalar::Index)).ok_or_else(|| {
                self.position = start;
                self.expected("a type")
            })?
        };
        scalar.validate().map_err(|problem| self.error(problem))
    }

    fn option<Option: Named>(&mut self) -> Parsed<Option> {
        let known = Option::VARIANTS.iter().copied().find(|option| self.accept(option.name()));
        known.ok_or_else(|| {
            let names: Vec<_> = Option::VARIANTS.iter().map(|option| option.name()).collect();
            self.expected(&format!("one of {}", names.join(", ")))
        })
    }

    /// `, name = value` up to the closing `>`. `read` takes the name and reads the value.
    fn options(&mut self, mut read: impl FnMut(&mut Self, &str) -> Parsed<()>) -> Parsed<()> {
        while self.accept(",") {
            let name = self.word()?;
            self.expect("=")?;
            read(self, name)?;
        }
        self.expect(">")
    }

    fn fixed_type(&mut self, signed: bool) -> Parsed<Scalar> {
        self.expect("<")?;
        let width = self.integer()?;
        self.expect(",")?;
        let mut format = FixedFormat::new(width, self.integer()?, signed);
        self.options(|cursor, name| match name {
            "rounding" => cursor.option().map(|rounding| format.rounding = rounding),
            "overflow" => cursor.option().map(|overflow| format.overflow = overflow),
            _ => Err(cursor.error(format!("a fixed-point type has no option `{name}`"))),
        })?;
        Ok(Scalar::Fixed(format))
    }

    fn float_type(&mut self) -> Parsed<Scalar> {
        self.expect("<")?;
        let exponent_bits: u8 = self.integer()?;
        self.expect(",")?;
        let mut format =
            FloatFormat { exponent_bits, ..FloatFormat::ieee(exponent_bits.clamp(2, 15), self.integer()?) };
        self.options(|cursor, name| match name {
            "bias" => cursor.integer().map(|bias| format.bias = bias),
            "specials" => cursor.option().map(|specials| format.specials = specials),
            "rounding" => cursor.option().map(|rounding| format.rounding = rounding),
            "saturate" => cursor.expect("true").map(|()| format.saturate = true),
            "flush_subnormals" => cursor.expect("true").map(|()| format.flush_subnormals = true),
            _ => Err(cursor.error(format!("a float type has no option `{name}`"))),
        })?;
        Ok(Scalar::Float(format))
    }

    /// `<4x?xf32>`
    fn shaped_type(&mut self) -> Parsed<ArrayType> {
        self.expect("<")?;
        let mut shape = Vec::new();
        while self.rest().starts_with(|first: char| first.is_ascii_digit() || first == '?') {
            shape.push(if self.accept("?") { DYNAMIC } else { self.integer::<i64>()? as usize });
            if !self.rest().starts_with('x') {
                return Err(self.expected("`x`"));
            }
            self.position += 1;
        }
        let array = ArrayType::new(self.scalar_type()?, shape);
        array.validate().map_err(|problem| self.error(problem))?;
        self.expect(">")?;
        Ok(array)
    }

    fn item_type(&mut self) -> Parsed<Type> {
        if self.accept("memref") || self.accept("!allo.memref") {
            self.shaped_type().map(Type::Array)
        } else {
            self.scalar_type().map(Type::Scalar)
        }
    }

    pub fn value_type(&mut self) -> Parsed<Type> {
        if !self.accept("!allo.stream") {
            return self.item_type();
        }
        self.expect("<")?;
        let item = Box::new(self.item_type()?);
        self.expect(",")?;
        let depth = self.integer::<u32>()? as usize;
        let shape = if self.accept(",") {
            self.list("[", "]", |cursor| cursor.integer::<u32>().map(|extent| extent as usize))?
        } else {
            Vec::new()
        };
        self.expect(">")?;
        Ok(Type::Stream(StreamType { item, depth, shape }))
    }

    /// One type, or any number in parentheses.
    pub fn result_types(&mut self) -> Parsed<Vec<Type>> {
        if self.sees("(") { self.list("(", ")", Self::value_type) } else { Ok(vec![self.value_type()?]) }
    }

    pub fn function_type(&mut self) -> Parsed<(Vec<Type>, Vec<Type>)> {
        let inputs = self.list("(", ")", Self::value_type)?;
        self.expect("->")?;
        Ok((inputs, self.result_types()?))
    }

    pub fn symbol(&mut self) -> Parsed<String> {
        self.expect("@")?;
        self.word_or_string()
    }

    fn number_text(&mut self) -> Parsed<&'source str> {
        self.take_while("a number", |character| {
            character.is_ascii_alphanumeric() || ".+-".contains(character)
        })
    }

    fn raw(&mut self, text: &str, scalar: Scalar) -> Parsed<BigInt> {
        let raw = match (text, text.strip_prefix("0x")) {
            _ if text.len() > MAX_WIDTH as usize => None,
            ("true" | "false", _) => Some(BigInt::from(text == "true")),
            (_, Some(digits)) => BigInt::from_str_radix(digits, 16).ok(),
            _ if scalar.is_float() => text.parse().ok().map(|number| scalar.encode_f64(number)),
            _ => text.parse().ok(),
        };
        let fits = |raw: &BigInt| {
            [true, false].iter().any(|signed| Scalar::integer(scalar.width(), *signed).holds_raw(raw))
        };
        raw.filter(fits)
            .map(|raw| scalar.wrap(raw))
            .ok_or_else(|| self.error(format!("the number before this is not a value of {scalar}")))
    }

    /// `dense<...>`. Without `known`, the tensor's type follows it.
    pub fn dense(&mut self, known: Option<&ArrayType>) -> Parsed<Literal> {
        fn flatten<'source>(cursor: &mut Cursor<'source>, texts: &mut Vec<&'source str>) -> Parsed<()> {
            if cursor.sees("[") {
                cursor.list("[", "]", |cursor| flatten(cursor, texts)).map(drop)
            } else {
                cursor.number_text().map(|text| texts.push(text))
            }
        }
        self.expect("dense")?;
        self.expect("<")?;
        let mut texts = Vec::new();
        let hexadecimal =
            if self.sees("\"") { Some(self.string()?) } else { flatten(self, &mut texts).map(|()| None)? };
        self.expect(">")?;
        let mut array = match known {
            Some(array) => array.clone(),
            None => {
                self.expect(":").and_then(|()| self.expect("tensor")).and_then(|()| self.shaped_type())?
            }
        };
        array.element = if is_builtin(array.element) { array.element } else { array.element.raw() };
        let values = texts.iter().map(|text| self.raw(text, array.element)).collect::<Parsed<Vec<_>>>()?;
        let bytes = match (&values[..], hexadecimal) {
            _ if array.is_dynamic() => None,
            (_, Some(digits)) => {
                let byte = |pair: &[u8]| {
                    str::from_utf8(pair).ok().and_then(|pair| u8::from_str_radix(pair, 16).ok())
                };
                digits.strip_prefix("0x").and_then(|digits| digits.as_bytes().chunks(2).map(byte).collect())
            }
            ([only], _) if only.is_zero() && !array.shape.is_empty() => {
                return Ok(Literal::Dense(None, array));
            }
            ([only], _) if array.count() > 1 => {
                self.repeated_bytes += array.bytes();
                if self.repeated_bytes > MAX_REPEATED_BYTES {
                    let limit = MAX_REPEATED_BYTES >> 20;
                    let problem =
                        format!("values other than zero may be repeated to fill {limit} MiB in all");
                    return Err(self.error(problem).help("start from zeros, and fill the array in a loop"));
                }
                Some(array.element.pack([only.clone()]).repeat(array.count()))
            }
            _ => Some(array.element.pack(values)),
        };
        match bytes {
            Some(bytes) if bytes.len() == array.bytes() => Ok(Literal::Dense(Some(bytes.into()), array)),
            _ => Err(self.error(format!("the data before this does not fill a `{array}`"))),
        }
    }

    pub fn literal(&mut self) -> Parsed<Literal> {
        Ok(match self.rest().chars().next() {
            Some('"') => Literal::Text(self.string()?),
            Some('@') => Literal::Symbol(self.symbol()?),
            Some('[') => Literal::List(self.list("[", "]", Self::literal)?),
            Some('(') => {
                self.function_type().map(|(inputs, outputs)| Literal::FunctionType(inputs, outputs))?
            }
            Some('#') => {
                self.position += 1;
                let name = self.word()?;
                // MLIR spells out that an operation has no fast-math or overflow flags.
                if name.starts_with("arith.") && self.accept("<none>") {
                    return Ok(Literal::Unit);
                }
                self.aliases
                    .get(name)
                    .cloned()
                    .ok_or_else(|| self.error(format!("`#{name}` is not defined")))?
            }
            Some('0'..='9' | '-') => {
                let text = self.number_text()?;
                let default = if text.contains('.') { Scalar::FLOAT64 } else { Scalar::INT64 };
                let scalar = if self.accept(":") { self.scalar_type()? } else { default };
                Literal::Raw(self.raw(text, scalar)?, scalar)
            }
            _ if self.sees("true") || self.sees("false") => {
                Literal::Raw((self.word()? == "true").into(), Scalar::BOOL)
            }
            _ if self.accept("unit") => Literal::Unit,
            _ if self.sees("dense") => self.dense(None)?,
            _ if self.accept("affine_map") => Literal::Map(self.affine_map()?),
            _ if self.accept("array<i32") => Literal::Segments(self.list(":", ">", Self::integer)?),
            _ => Literal::Type(self.value_type()?),
        })
    }

    /// An attribute dictionary, if one stands here.
    pub fn dictionary(&mut self) -> Parsed<Dictionary> {
        let entry = |cursor: &mut Self| {
            Ok((cursor.word_or_string()?, if cursor.accept("=") { cursor.literal()? } else { Literal::Unit }))
        };
        Ok(if self.sees("{") { self.list("{", "}", entry)?.into_iter().collect() } else { Dictionary::new() })
    }

    fn affine_map(&mut self) -> Parsed<Map> {
        self.expect("<")?;
        let mut names = self.list("(", ")", Self::word)?;
        let dimensions = names.len();
        if self.sees("[") {
            names.extend(self.list("[", "]", Self::word)?);
        }
        self.expect("->")?;
        let mut variable = |cursor: &mut Self| {
            let name = cursor.word()?;
            names
                .iter()
                .position(|known| *known == name)
                .ok_or_else(|| cursor.error(format!("the map has no variable `{name}`")))
        };
        let results = self.list("(", ")", |cursor| cursor.affine(&mut variable))?;
        self.expect(">")?;
        Ok(Map { dimensions, symbols: names.len() - dimensions, results })
    }

    pub fn affine(&mut self, variable: Variable<'_, 'source>) -> Parsed<Affine> {
        let mut sum = self.affine_product(variable)?;
        loop {
            if self.accept("+") {
                sum = sum + self.affine_product(variable)?;
            } else if self.accept("-") {
                sum = sum - self.affine_product(variable)?;
            } else {
                return Ok(sum);
            }
        }
    }

    fn affine_product(&mut self, variable: Variable<'_, 'source>) -> Parsed<Affine> {
        let mut product = self.affine_factor(variable)?;
        while let Some(operator) =
            ["*", "floordiv", "ceildiv", "mod"].into_iter().find(|operator| self.accept(operator))
        {
            let factor = self.affine_factor(variable)?;
            product =
                match (operator, product.as_constant(), factor.as_constant()) {
                    _ if product.depth() >= MAX_AFFINE_DEPTH => {
                        return Err(self.error(format!("divisions nest more than {MAX_AFFINE_DEPTH} deep")));
                    }
                    ("*", _, Some(constant)) => product * constant,
                    ("*", Some(constant), _) => factor * constant,
                    ("floordiv", _, Some(divisor @ 1..)) => product.floor_divide(divisor),
                    ("ceildiv", _, Some(divisor @ 1..)) => product.ceiling_divide(divisor),
                    ("mod", _, Some(divisor @ 1..)) => product.modulo(divisor),
                    _ => return Err(self.error(
                        "an affine expression may only multiply by a constant, and divide by a positive one",
                    )),
                };
        }
        Ok(product)
    }

    fn affine_factor(&mut self, variable: Variable<'_, 'source>) -> Parsed<Affine> {
        if self.accept("-") {
            self.nested(|cursor| cursor.affine_factor(variable)).map(|factor| -factor)
        } else if self.accept("(") {
            let inner = self.nested(|cursor| cursor.affine(variable))?;
            self.expect(")").map(|()| inner)
        } else if self.rest().starts_with(|first: char| first.is_ascii_digit()) {
            self.integer::<u64>().map(|constant| (constant as i64).into())
        } else {
            variable(self).map(|position| Value::new(position).into())
        }
    }
}
