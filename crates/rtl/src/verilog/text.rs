//! One module's text, and its signals. It keeps track of the bits that nothing reads, so that they can be
//! named as unused and the module passes a strict lint.

use std::fmt::Write;

use alluvion_ir::{BigInt, Scalar};
use indexmap::IndexMap;

use super::names::Names;
use crate::Probes;

/// Of the terms on one line.
const LINE_LENGTH: usize = 80;
/// The most options in one chain of conditions. Parsers run out of stack on a few thousand.
const MAX_CHAIN: usize = 64;

/// The low `width` bits of a number. They are all of it wherever more are asked for.
#[derive(Clone, Debug)]
pub enum Signal {
    Constant(BigInt),
    Named { name: String, width: u32, signed: bool },
}

pub struct Text {
    pub names: Names,
    pub probes: Probes,
    ports: Vec<String>,
    body: String,
    /// The line of the source that the next text comes from, and the number of the last one shown.
    quote: Option<(usize, String)>,
    quoted: usize,
    unread: IndexMap<String, Vec<bool>>,
}

/// The range in a declaration.
pub fn range(width: u32) -> String {
    if width == 1 { String::new() } else { format!("[{}:0] ", width - 1) }
}

pub fn literal(value: &BigInt, width: u32) -> String {
    /// Simulators limit the length of one number.
    const LONGEST: u32 = 2048;
    let bits = Scalar::unsigned(width).wrap(value.clone());
    match width {
        1 => format!("1'b{bits}"),
        _ if width > LONGEST => {
            format!("{{{}, {}}}", literal(&(&bits >> LONGEST), width - LONGEST), literal(&bits, LONGEST))
        }
        _ if bits.bits() <= 16 => format!("{width}'d{bits}"),
        _ => format!("{width}'h{bits:x}"),
    }
}

/// Terms joined by an operator, on several lines if there are many, or `empty` if there are none.
pub fn joined(terms: impl IntoIterator<Item = String>, operator: &str, empty: &str) -> String {
    let terms: Vec<_> = terms.into_iter().collect();
    let longest = terms.iter().map(String::len).max().unwrap_or(1);
    let lines: Vec<_> = terms
        .chunks((LINE_LENGTH / (longest + operator.len())).max(1))
        .map(|line| line.join(operator))
        .collect();
    if terms.is_empty() { empty.into() } else { lines.join(&format!("{}\n      ", operator.trim_end())) }
}

pub fn any(terms: impl IntoIterator<Item = String>) -> String {
    joined(terms, " | ", "1'b0")
}

pub fn all(terms: impl IntoIterator<Item = String>) -> String {
    joined(terms.into_iter().filter(|term| term != "1'b1"), " & ", "1'b1")
}

/// The value of the option whose condition holds. The last needs no test.
pub fn one_of(options: impl IntoIterator<Item = (String, String)>) -> String {
    let mut options = Vec::from_iter(options);
    while options.len() > MAX_CHAIN {
        let group = |group: &[(String, String)]| {
            let conditions = group.iter().map(|(condition, _)| condition.clone());
            (format!("({})", any(conditions)), format!("({})", one_of(group.to_vec())))
        };
        options = options.chunks(MAX_CHAIN).map(group).collect();
    }
    let last = options.pop().expect("there is an option").1;
    let tests = options
        .into_iter()
        .filter(|(_, value)| *value != last)
        .map(|(condition, value)| format!("{condition} ? {value}"));
    joined(tests.chain([last.clone()]), " : ", "")
}

impl Text {
    pub fn new(names: Names) -> Self {
        Self {
            names,
            probes: Probes::default(),
            ports: Vec::new(),
            body: String::new(),
            quote: None,
            quoted: 0,
            unread: IndexMap::new(),
        }
    }

    /// Shows a line of the source before whatever is written next, unless it was just shown.
    pub fn quote(&mut self, line: Option<(usize, String)>) {
        self.quote = line.filter(|(number, _)| *number != self.quoted);
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        if let Some((number, text)) = self.quote.take() {
            _ = writeln!(self.body, "  // Line {number}: {text}");
            self.quoted = number;
        }
        line.as_ref().lines().for_each(|line| _ = writeln!(self.body, "  {line}"));
    }

    pub fn heading(&mut self, title: &str) {
        _ = write!(self.body, "\n  // {title}\n");
    }

    /// Starts to watch a signal's bits.
    pub fn watch(&mut self, name: &str, width: u32) {
        self.unread.insert(name.to_owned(), vec![true; width as usize]);
    }

    pub fn input(&mut self, name: &str, width: u32) {
        self.ports.push(format!("input  logic {}{name}", range(width)));
        self.watch(name, width);
    }

    pub fn output(&mut self, name: &str, width: u32) {
        self.ports.push(format!("output logic {}{name}", range(width)));
    }

    /// A signal that something else drives.
    pub fn declare(&mut self, name: &str, width: u32) {
        self.line(format!("logic {}{name};", range(width)));
        self.watch(name, width);
    }

    pub fn assign(&mut self, name: &str, value: &str) {
        self.line(format!("assign {name} = {value};"));
    }

    pub fn wire(&mut self, wanted: &str, width: u32, value: &str) -> String {
        let name = self.names.fresh(wanted);
        self.line(format!("wire {}{name} = {value};", range(width)));
        self.watch(&name, width);
        name
    }

    pub fn clocked(&mut self, statements: &[String]) {
        self.process("always_ff", statements);
    }

    /// For variables that an `initial` block or a test bench writes too, which `always_ff` forbids
    /// (IEEE 1800-2017, 9.2.2.4).
    pub fn clocked_with_other_writers(&mut self, statements: &[String]) {
        self.process("always", statements);
    }

    fn process(&mut self, keyword: &str, statements: &[String]) {
        if !statements.is_empty() {
            let targets = statements.iter().filter_map(|each| each.split_once(" <= ")?.0.rsplit(' ').next());
            let registers =
                targets.filter_map(|name| Some((name.into(), self.unread.get(name)?.len() as u32)));
            self.probes.registers.extend(registers);
            let clock = self.read("clock");
            self.line(format!("{keyword} @(posedge {clock}) begin"));
            statements
                .iter()
                .flat_map(|statement| statement.lines())
                .for_each(|line| self.line(format!("  {line}")));
            self.line("end");
        }
    }

    pub fn instance(&mut self, module: &str, wanted: &str, connections: &[(String, String)]) {
        let name = self.names.fresh(&format!("{wanted}_instance"));
        let connections: Vec<_> =
            connections.iter().map(|(port, signal)| format!("  .{port}({signal})")).collect();
        self.line(format!("{module} {name} (\n{}\n);", connections.join(",\n")));
        self.probes.instances.push((module.to_owned(), name));
    }

    /// The whole of a signal.
    pub fn read(&mut self, name: &str) -> String {
        self.unread.get_mut(name).into_iter().for_each(|bits| bits.fill(false));
        name.to_owned()
    }

    /// `count` bits of a signal, from `low` up.
    pub fn part(&mut self, name: &str, low: u32, count: u32) -> String {
        let bits = &mut self.unread[name];
        bits[low as usize..][..count as usize].fill(false);
        select(name, bits.len() as u32, low, count)
    }

    /// `count` bits of a number, from `low` up, extended as far as that takes.
    pub fn bits(&mut self, signal: &Signal, low: u32, count: u32) -> String {
        let (name, width, signed) = match signal {
            Signal::Constant(value) => return literal(&(value >> low), count),
            Signal::Named { name, width, signed } => (name, *width, *signed),
        };
        let held = width.saturating_sub(low).min(count);
        let filler = match (count - held, signed) {
            (0, _) => return self.part(name, low, count),
            (missing, false) => literal(&BigInt::ZERO, missing),
            (1, true) => self.part(name, width - 1, 1),
            (missing, true) => format!("{{{missing}{{{}}}}}", self.part(name, width - 1, 1)),
        };
        if held == 0 { filler } else { format!("{{{filler}, {}}}", self.part(name, low, held)) }
    }

    /// `head` is the module's name, with its parameters if it has any.
    pub fn finish(mut self, title: &str, head: &str) -> (String, Probes) {
        let mut unread = Vec::new();
        for (name, bits) in &self.unread {
            let mut low = 0;
            for run in bits.chunk_by(|x, y| x == y) {
                unread.extend(run[0].then(|| select(name, bits.len() as u32, low, run.len() as u32)));
                low += run.len() as u32;
            }
        }
        if !unread.is_empty() {
            self.heading("Bits that nothing needs");
            self.line(format!("wire unused = &{{1'b0, {}}};", joined(unread, ", ", "")));
        }
        (
            format!(
                "// {title}\nmodule {head} (\n  {}\n);\n{}endmodule\n",
                self.ports.join(",\n  "),
                self.body
            ),
            self.probes,
        )
    }
}

fn select(name: &str, width: u32, low: u32, count: u32) -> String {
    match count {
        _ if count == width => name.to_owned(),
        1 => format!("{name}[{low}]"),
        _ => format!("{name}[{}:{low}]", low + count - 1),
    }
}
