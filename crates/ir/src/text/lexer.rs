//! A cursor over MLIR text.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::node::Literal;
use crate::limits::MAX_NESTING;
use crate::{Diagnostic, Source, Span};

pub type Parsed<T> = Result<T, Diagnostic>;

pub struct Cursor<'source> {
    source: &'source Arc<Source>,
    pub position: usize,
    depth: usize,
    /// The size of the arrays so far that were given as one value for every element.
    pub repeated_bytes: usize,
    /// Attributes defined at the top of the file, such as `#map`.
    pub aliases: FxHashMap<&'source str, Literal>,
    /// What locations in the text point into, if they are to be kept.
    pub originals: Vec<Arc<Source>>,
}

impl<'source> Cursor<'source> {
    pub fn new(source: &'source Arc<Source>) -> Self {
        Self {
            source,
            position: 0,
            depth: 0,
            repeated_bytes: 0,
            aliases: FxHashMap::default(),
            originals: Vec::new(),
        }
    }

    /// What follows, after any space and comments.
    pub fn rest(&mut self) -> &'source str {
        loop {
            let rest = self.source.text[self.position..]
                .trim_start_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
            self.position = self.source.text.len() - rest.len();
            if !rest.starts_with("//") {
                return rest;
            }
            self.position += rest.find(['\n', '\r']).unwrap_or(rest.len());
        }
    }

    pub fn span_from(&self, start: usize) -> Span {
        Span::new(self.source, start..self.source.text[..self.position].trim_end().len())
    }

    pub fn error(&mut self, message: impl Into<String>) -> Diagnostic {
        let length = self.rest().chars().next().map_or(0, char::len_utf8);
        Diagnostic::new("ir-syntax", message, &Span::new(self.source, self.position..self.position + length))
    }

    pub fn expected(&mut self, what: &str) -> Diagnostic {
        let ending = if self.rest().is_empty() { ", but the text ends here" } else { "" };
        self.error(format!("expected {what}{ending}"))
    }

    pub fn sees(&mut self, text: &str) -> bool {
        let is_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
        self.rest()
            .strip_prefix(text)
            .is_some_and(|after| !(text.ends_with(is_word) && after.starts_with(is_word)))
    }

    pub fn accept(&mut self, text: &str) -> bool {
        let found = self.sees(text);
        self.position += if found { text.len() } else { 0 };
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.accept(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn take_while(&mut self, what: &str, accept: impl Fn(char) -> bool) -> Parsed<&'source str> {
        let rest = self.rest();
        match rest.find(|character| !accept(character)).unwrap_or(rest.len()) {
            0 => Err(self.expected(what)),
            length => {
                self.position += length;
                Ok(&rest[..length])
            }
        }
    }

    pub fn word(&mut self) -> Parsed<&'source str> {
        self.take_while("a name", |character| character.is_ascii_alphanumeric() || "_.$".contains(character))
    }

    pub fn word_or_string(&mut self) -> Parsed<String> {
        if self.sees("\"") { self.string() } else { self.word().map(str::to_owned) }
    }

    /// `%name`, or `%name#1` for one of several results.
    pub fn value_name(&mut self) -> Parsed<String> {
        self.expect("%")?;
        let name = self.take_while("a value's name", |character| {
            character.is_ascii_alphanumeric() || "_.$-#".contains(character)
        })?;
        Ok(format!("%{}", name.strip_suffix("#0").unwrap_or(name)))
    }

    pub fn integer<Integer: std::str::FromStr>(&mut self) -> Parsed<Integer> {
        let sign = if self.accept("-") { "-" } else { "" };
        let digits = self.take_while("an integer", |character| character.is_ascii_digit())?;
        format!("{sign}{digits}").parse().map_err(|_| {
            self.position -= digits.len();
            self.error("this number is out of range")
        })
    }

    pub fn string(&mut self) -> Parsed<String> {
        self.expect("\"")?;
        let text = self.source.text.as_bytes();
        let (mut position, mut bytes) = (self.position, Vec::new());
        loop {
            let digit = |byte: u8| char::from(byte).to_digit(16);
            let (byte, length) = match text[position..] {
                [b'"', ..] => break,
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', escaped @ (b'\\' | b'"'), ..] => (escaped, 2),
                [b'\\', high, low, ..] => match digit(high).zip(digit(low)) {
                    Some((high, low)) => ((high * 16 + low) as u8, 3),
                    None => return Err(self.error("this string has an unknown escape")),
                },
                [] | [b'\n' | b'\\', ..] => return Err(self.error("this string has no closing quote")),
                [byte, ..] => (byte, 1),
            };
            bytes.push(byte);
            position += length;
        }
        let string = String::from_utf8(bytes).map_err(|_| self.error("this string is not UTF-8"))?;
        self.position = position + 1;
        Ok(string)
    }

    /// Items with commas between them.
    pub fn separated<Item>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<Item>) -> Parsed<Vec<Item>> {
        let mut items = vec![item(self)?];
        while self.accept(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list, perhaps empty, between two brackets.
    pub fn list<Item>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Parsed<Item>,
    ) -> Parsed<Vec<Item>> {
        self.expect(open)?;
        let items = if self.sees(close) { Vec::new() } else { self.nested(|cursor| cursor.separated(item))? };
        self.expect(close)?;
        Ok(items)
    }

    /// Every recursive rule goes through here, so that deep text cannot exhaust the stack.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        // A module, a function and an attribute's lists lie around and inside the deepest block.
        if self.depth > MAX_NESTING + 64 {
            return Err(self.error(format!("the text nests more than {MAX_NESTING} deep")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }
}
