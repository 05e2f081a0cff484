//! The part of a design that decides its control, as code for one file of integer registers.

use alluvion_ir::{Binary, Predicate, Scalar};

pub type Register = usize;

/// An affine expression.
pub struct Sum {
    pub constant: i64,
    pub terms: Vec<(Term, i64)>,
}

pub enum Term {
    Register(Register),
    Quotient(Sum, i64),
    Remainder(Sum, i64),
}

pub enum Formula {
    Copy(Register),
    /// For a kernel that is about to start, and so knows nothing of the loops around its launch.
    Argument(Register),
    Wrap(Register, Scalar),
    Bits(Register, Field),
    Sum(Sum),
    Binary(Binary, Register, Register, Scalar),
    Compare(Predicate, Register, Register),
    Select(Register, Register, Register),
}

/// Some bits of an integer, read as unsigned.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Field {
    pub low: u32,
    pub width: u32,
}

pub enum Instruction {
    Set(Register, Formula),
    /// A mark or a site, as a survey labels it.
    Label(u32),
    /// They move an item between a channel and its [`ChannelRegisters::fields`].
    Get(usize),
    Put(usize),
    Request {
        client: usize,
        bits: Register,
    },
    If(Register, Vec<Instruction>, Vec<Instruction>),
    Loop(Box<Loop>),
    Jump(Flow),
    /// Its instances, each after those whose items it needs.
    Launch(Vec<usize>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Next,
    Break,
    Continue,
    Return,
}

pub struct Count {
    pub counter: Register,
    pub lower: Vec<Sum>,
    pub upper: Vec<Sum>,
    pub step: i64,
}

pub struct Loop {
    /// Without it, only a jump ends the loop.
    pub count: Option<Count>,
    pub body: Vec<Instruction>,
    /// What one trip leaves for the next.
    pub carried: Vec<Register>,
    /// The channels that it puts items into, and the clients that it makes requests for.
    pub channels: Vec<usize>,
    pub clients: Vec<usize>,
}

pub struct ChannelRegisters {
    /// It counts the items that have been got.
    pub position: Register,
    pub fields: Vec<Register>,
}

pub struct Code {
    /// By the instance.
    pub bodies: Vec<Vec<Instruction>>,
    /// By the channel.
    pub channels: Vec<ChannelRegisters>,
    /// What each register holds at first.
    pub registers: Vec<i128>,
}
