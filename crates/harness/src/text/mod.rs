//! The harness's SystemVerilog. `harness.sv` has what is the same for every design.

mod memory;

use alluvion_cosimulation::words::{Map, NAMES, PipeWords, Place, RESET, START, words_of};
use alluvion_rtl::{Argument, Bank, Interface, MemoryPort, Pipe};

use crate::progress::Watch;

/// Statements in one block. A simulator compiles each block as a whole, and long ones slowly.
const GROUP: usize = 32;
const DRAW: &str = "random ^= random << 13; random ^= random >> 17; random ^= random << 5;";
/// True by chance, after a [`DRAW`].
const HESITATES: &str = "(random < `LOAD(CHANCE) && `LOAD(WATCH) == 0)";

#[derive(Default)]
struct Writer {
    declarations: Vec<String>,
    connections: Vec<String>,
    /// Statements for the block that draws random numbers.
    control: Vec<String>,
    blocks: String,
    complaints: Vec<String>,
    /// The statement that records progress.
    progress: String,
}

fn indented(lines: &[String], depth: usize) -> String {
    lines.iter().flat_map(|each| each.lines()).map(|line| format!("{:depth$}{line}\n", "")).collect()
}

fn when(condition: &str, statements: &[String]) -> String {
    format!("if ({condition}) begin\n{}end", indented(statements, 2))
}

/// The value of `width` bits in the words from `address` on.
fn load(address: &str, width: u32) -> String {
    let words: Vec<_> =
        (0..words_of(width)).rev().map(|word| format!("`LOAD({})", after(address, word))).collect();
    if let [only] = &words[..] { only.clone() } else { format!("{{{}}}", words.join(", ")) }
}

fn store(address: &str, signal: &str, width: u32) -> String {
    let word = |word: u32| {
        let part =
            if width > 32 { format!("[{}:{}]", width.min(32 * word + 32) - 1, 32 * word) } else { "".into() };
        format!("`STORE({}, {signal}{part});", after(address, word as usize))
    };
    (0..width.div_ceil(32)).map(word).collect::<Vec<_>>().join("\n")
}

fn after(address: &str, words: usize) -> String {
    if words == 0 { address.to_owned() } else { format!("{address} + {words}") }
}

/// Gives the text, and what each check says when it fails.
pub fn write(name: &str, interface: &Interface, map: &Map, watch: &Watch) -> (String, Vec<String>) {
    let mut writer = Writer { progress: format!("`STORE({}, 1);", map.probes), ..Writer::default() };
    let names = NAMES.into_iter().chain([("START", START as usize), ("RESET", RESET as usize)]);
    writer.declarations.extend(names.map(|(name, value)| format!("localparam int {name} = {value};")));
    let common =
        ["clock", "reset", "start", "done"].into_iter().chain(interface.stallable.then_some("stall"));
    writer.connections.extend(common.map(|port| format!(".{port}({port})")));
    let done = writer.check(
        "!reset && (`UNKNOWN(done) || done && !running)",
        "`done` is not low while the design is idle",
    );
    writer.control.push(done);
    if interface.stallable {
        writer.control.push(format!("{DRAW}\nstall <= {HESITATES};"));
    }
    for (position, (argument, words)) in interface.arguments.iter().zip(&map.arguments).enumerate() {
        writer.argument(position, argument, &words.place, watch.network.polls);
    }
    for memory in interface.memory.iter() {
        writer.memory(memory, map);
    }
    for (pipe, words) in interface.pipes.iter().zip(&map.pipes) {
        writer.pipe(pipe, words);
    }
    if !interface.pipes.is_empty() {
        writer.keep_state(&watch.stateful);
    }
    writer.probes(watch, map.probes);
    let ports = indented(&[writer.connections.join(",\n")], 2);
    writer.declarations.push(format!("// verilator tracing_on\n{} dut (\n{ports});", interface.module));
    let text = include_str!("harness.sv")
        .replace("@TOP@", &interface.module)
        .replace("@NAME@", name)
        .replace("@DECLARATIONS@", &indented(&writer.declarations, 2))
        .replace("@CONTROL@\n", &indented(&writer.control, 4))
        .replace("@BLOCKS@", &writer.blocks);
    (text, writer.complaints)
}

impl Writer {
    /// The harness's signal on one of the design's ports.
    fn port(&mut self, port: &str, width: u32, is_input: bool) -> String {
        let (name, (kind, first)) =
            (format!("dut_{port}"), if is_input { ("logic", " = 0") } else { ("wire", "") });
        self.declarations.push(format!("{kind} [{}:0] {name}{first};", width - 1));
        self.connections.push(format!(".{port}({name})"));
        name
    }

    fn check(&mut self, fails: &str, complaint: &str) -> String {
        self.complaints.push(complaint.to_owned());
        format!("if ({fails}) `FAIL({}, \"{}\")", self.complaints.len(), complaint.replace('`', ""))
    }

    fn clocked(&mut self, title: &str, condition: &str, statements: &[String]) {
        for (number, group) in statements.chunks(GROUP).enumerate() {
            let title = if number == 0 { format!("\n// {title}\n") } else { String::new() };
            self.blocks +=
                &indented(&[format!("{title}always @(posedge clock) {}", when(condition, group))], 2);
        }
    }

    fn argument(&mut self, position: usize, argument: &Argument, place: &Place, polls: bool) {
        let Argument { layout, width, .. } = argument;
        let (size, mut statements) = (words_of(*width), Vec::new());
        if let (Some(length), Place::Open(word) | Place::External(word)) = (&argument.length, place) {
            statements.push(format!("if (start) {} <= `LOAD({});", self.port(length, 32, true), word + 1));
        }
        for (number, bank) in argument.banks.iter().enumerate() {
            let (start, end) = match place {
                Place::At(start) => {
                    ((start + number * layout.bank_size() * size).to_string(), layout.bank_size().to_string())
                }
                Place::External(_) => break,
                Place::Open(word) => {
                    let row: usize = layout.shape[1..].iter().product();
                    (format!("`LOAD({word})"), format!("`LOAD({}) * {row}", word + 1))
                }
            };
            statements.extend(self.bank(argument, bank, (&start, &end), polls));
        }
        self.clocked(&format!("Argument {position}"), "!reset", &statements);
    }

    /// `start` is the bank's first word, and `end` its number of addresses.
    fn bank(
        &mut self,
        argument: &Argument,
        bank: &Bank,
        (start, end): (&str, &str),
        polls: bool,
    ) -> Vec<String> {
        let (width, mut statements) = (argument.width, Vec::new());
        let value = bank.value.as_ref().map(|value| self.port(value, width, true));
        statements.extend(value.iter().map(|value| format!("if (start) {value} <= {};", load(start, width))));
        // The write ports so far: each one's name, enable and address.
        let mut writes: Vec<(&str, String, String)> = Vec::new();
        let ports =
            bank.writes.iter().map(|port| (port, true)).chain(bank.reads.iter().map(|port| (port, false)));
        for (MemoryPort { enable: name, address, data }, is_write) in ports {
            let (enable, data) = (self.port(name, 1, false), self.port(data, width, !is_write));
            let address =
                address.as_ref().map(|port| self.port(port, argument.layout.address_width(), false));
            let word = match (&address, words_of(width)) {
                (None, _) => start.to_owned(),
                (Some(address), 1) => format!("{start} + {address}"),
                (Some(address), size) => format!("{start} + {address} * {size}"),
            };
            let mut checks = vec![
                self.check("!may_access", &format!("`{name}` is high while the design is idle or stalled")),
            ];
            let driven = [Some(&enable), address.as_ref(), is_write.then_some(&data)].into_iter().flatten();
            let unknown: Vec<_> = driven.map(|signal| format!("`UNKNOWN({signal})")).collect();
            checks.push(self.check(&unknown.join(" || "), &format!("the port of `{name}` has unknown bits")));
            if let Some(address) = &address {
                checks.push(self.check(
                    &format!("{address} >= {end}"),
                    &format!("`{name}` comes with an address out of range"),
                ));
            }
            let address = address.unwrap_or_else(|| "0".into());
            for (other, its_enable, its_address) in &writes {
                let fails = format!("{its_enable} && {its_address} == {address}");
                checks
                    .push(self.check(&fails, &format!("`{name}` and `{other}` come with the same address")));
            }
            let mut access = Vec::new();
            if is_write {
                let changes =
                    format!("if (`LOAD(WATCH) != 0 && {data} != {}) {}", load(&word, width), self.progress);
                access.extend(polls.then_some(changes));
                access.push(store(&word, &data, width));
                access.extend(value.iter().map(|value| format!("{value} <= {data};")));
                writes.push((name, enable.clone(), address));
            } else {
                access.push(format!("{data} <= {};", load(&word, width)));
            }
            checks.push(format!("begin\n{}end", indented(&access, 2)));
            statements.push(when(&format!("{enable} !== 1'b0"), &[checks.join("\nelse ")]));
        }
        statements
    }

    fn pipe(&mut self, pipe: &Pipe, &PipeWords { count, moved, pending, items, .. }: &PipeWords) {
        let (Pipe { stem, to_device, width, .. }, bits) =
            (pipe, pipe.packet_data_width.unwrap_or(pipe.width));
        let mut port =
            |ending: &str, width, is_input| self.port(&format!("{stem}_{ending}"), width, is_input);
        let (valid, ready) = (port("tvalid", 1, *to_device), port("tready", 1, !to_device));
        let data = port("tdata", bits.next_multiple_of(8), *to_device);
        let sidebands = ["tlast", "tuser"].into_iter().filter(|_| pipe.packet_data_width.is_some());
        let mut parts: Vec<_> = sidebands.map(|ending| port(ending, 1, *to_device)).collect();
        parts.push(format!("{data}[{}:0]", bits - 1));
        let (item, word) =
            (format!("{{{}}}", parts.join(", ")), format!("{items} + moved * {}", words_of(*width)));
        let (can_move, mut crosses) =
            (format!("!reset && moved < `LOAD({count}) && !{HESITATES}"), Vec::new());
        let mut statements = vec![format!("// The host's end of {stem}\n{DRAW}\nmoved = `LOAD({moved});")];
        let next = if *to_device {
            let offers = [
                format!("{valid} <= {can_move};"),
                format!("if (moved < `LOAD({count})) {item} <= {};", load(&word, *width)),
            ];
            when(&format!("reset || !{valid} || {ready}"), &offers)
        } else {
            let (shown, held, waited) =
                (format!("item_{stem}"), format!("held_{stem}"), format!("waited_{stem}"));
            let top = width - 1;
            self.declarations.push(format!(
                "wire [{top}:0] {shown} = {item};\nlogic [{top}:0] {held};\nlogic {waited} = 0;"
            ));
            let unknown = format!("!reset && (`UNKNOWN({valid}) || {valid} && `UNKNOWN({shown}))");
            statements.push(self.check(&unknown, &format!("the port of `{stem}` has unknown bits")));
            let withdrawn = format!("!reset && {waited} && (!{valid} || {shown} != {held})");
            statements
                .push(self.check(&withdrawn, &format!("`{stem}` withdraws an item that was not taken")));
            crosses.push(store(&word, &shown, *width));
            format!("{waited} <= !reset && {valid} && !{ready};\n{held} <= {shown};\n{ready} <= {can_move};")
        };
        crosses.push(format!(
            "moved++;\n`STORE({moved}, moved);\nif (moved == `LOAD({count})) `STORE(PAUSE, 1);"
        ));
        statements.extend([when(&format!("!reset && {valid} && {ready}"), &crosses), next]);
        if !to_device {
            statements.push(format!("`STORE({pending}, !reset && {valid});"));
        }
        self.control.extend(statements);
    }

    /// A reset ends each run of a design with host pipes, and `Stateful` variables must outlast it.
    fn keep_state(&mut self, registers: &[(String, u32)]) {
        for (number, (path, width)) in registers.iter().enumerate() {
            self.declarations.push(format!("logic [{}:0] kept{number};", width - 1));
            self.blocks += &format!(
                "\n  always @(posedge clock) if (reset) kept{number} <= {path};\n  \
                 always @(negedge clock) if (start && has_run) {path} <= kept{number};\n"
            );
        }
    }

    fn probes(&mut self, watch: &Watch, first: usize) {
        let progress = &self.progress;
        let signs = watch.signs.chunks(8).map(|signs| format!("if ({}) {progress}", signs.join(" ||\n    ")));
        let calls = watch.calls.iter().zip(first + 1..).map(|(call, word)| match &call.succeeds {
            Some(succeeds) => format!("if ({}) `STORE({succeeds} ? {first} : {word}, 1);", call.tries),
            None => format!("if ({}) `STORE({word}, 1);", call.tries),
        });
        let statements: Vec<_> = signs.chain(calls).collect();
        self.clocked(
            "Whether the design makes progress, and which stream calls fail",
            "`LOAD(WATCH) != 0",
            &statements,
        );
        let mut word = first + watch.first_register();
        let register = |(path, width): &(String, u32)| {
            word += words_of(*width);
            store(&(word - words_of(*width)).to_string(), path, *width)
        };
        let registers: Vec<_> = watch.registers.iter().map(register).collect();
        self.clocked(
            "The registers, to tell when polling repeats itself",
            "`LOAD(WATCH) != 0 && cycle[31:0] == `LOAD(LIMIT)",
            &registers,
        );
    }
}
