//! An operation as MLIR sees it: a name with operands, results, attributes and regions.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Affine, BigInt, Scalar, Span, Type};

/// A value's name, with its `%`. The parser leaves the types of operands unchecked.
#[derive(Clone, Debug)]
pub struct Typed {
    pub name: String,
    pub value_type: Type,
}

impl Typed {
    pub fn index(name: impl Into<String>) -> Self {
        Self { name: name.into(), value_type: Scalar::Index.into() }
    }
}

/// In `results`, value number `n` stands for operand `n`. Dimensions come before symbols.
#[derive(Clone, Debug, Default)]
pub struct Map {
    pub dimensions: usize,
    pub symbols: usize,
    pub results: Vec<Affine>,
}

#[derive(Clone, Debug)]
pub enum Literal {
    Unit,
    /// For a float type this is the bit pattern.
    Raw(BigInt, Scalar),
    Text(String),
    Symbol(String),
    List(Vec<Literal>),
    Type(Type),
    FunctionType(Vec<Type>, Vec<Type>),
    Map(Map),
    /// How many operands each group has.
    Segments(Vec<usize>),
    /// A tensor's slots; `None` is all zeros.
    Dense(Option<Arc<[u8]>>, crate::ArrayType),
}

pub type Dictionary = BTreeMap<String, Literal>;

#[derive(Clone, Debug, Default)]
pub struct Region {
    pub arguments: Vec<Typed>,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    pub results: Vec<Typed>,
    pub operands: Vec<Typed>,
    /// What the operation needs for its meaning. Custom syntax spells these in its own way.
    pub properties: Dictionary,
    pub attributes: Dictionary,
    pub regions: Vec<Region>,
    pub span: Span,
}

impl Node {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn set(&mut self, property: &str, literal: Literal) {
        self.properties.insert(property.to_owned(), literal);
    }

    /// Older MLIR keeps properties among the attributes.
    pub fn take(&mut self, property: &str) -> Option<Literal> {
        self.properties.remove(property).or_else(|| self.attributes.remove(property))
    }
}

/// The custom forms. Any other operation is always written in the generic one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Module,
    Function,
    Global,
    GetGlobal,
    Constant,
    /// `%a, %b : T`
    SameType,
    /// `%a : T to U`
    Conversion,
    Compare,
    Apply,
    Allocate,
    Load,
    Store,
    For,
    If,
    While,
    Condition,
    /// `%a, %b : T, U`
    Terminator,
    Call,
    StreamConstruct,
    StreamGet,
    StreamPut,
}

impl Syntax {
    pub fn of(name: &str) -> Option<Self> {
        let (dialect, operation) = name.split_once('.')?;
        Some(match (dialect, operation) {
            ("builtin", "module") => Self::Module,
            ("func", "func") => Self::Function,
            ("func", "call") => Self::Call,
            ("func", "return") | ("affine" | "scf" | "allo", "yield") => Self::Terminator,
            ("memref", "global") => Self::Global,
            ("memref", "get_global") => Self::GetGlobal,
            ("memref", "alloc" | "alloca") => Self::Allocate,
            ("affine" | "memref" | "allo", "load") => Self::Load,
            ("affine" | "memref" | "allo", "store") => Self::Store,
            ("affine" | "scf" | "allo", "for") => Self::For,
            ("affine" | "allo", "apply") => Self::Apply,
            ("scf", "if") => Self::If,
            ("scf", "while") => Self::While,
            ("scf", "condition") => Self::Condition,
            ("allo", "stream_construct") => Self::StreamConstruct,
            ("allo", "stream_get") => Self::StreamGet,
            ("allo", "stream_put") => Self::StreamPut,
            ("arith", "constant") => Self::Constant,
            ("arith", "cmpi" | "cmpf") => Self::Compare,
            (
                "arith",
                "extsi" | "extui" | "trunci" | "extf" | "truncf" | "bitcast" | "index_cast" | "index_castui",
            ) => Self::Conversion,
            ("arith", "sitofp" | "uitofp" | "fptosi" | "fptoui") => Self::Conversion,
            ("arith" | "math", _) => Self::SameType,
            _ => return None,
        })
    }
}
