//! Prints a netlist as SystemVerilog. It decides nothing about the hardware.

mod comment;
mod expression;
mod memory;

use std::fmt::{Result, Write};

use cranelift_entity::SecondaryMap;

use crate::netlist::{
    Body, Direction, Expression, Form, Instance, Item, Module, Register, Signal, SignalId, Template,
};
use crate::part::{MemoryStyle, MultiplierText, Part};

/// Each module's name and text.
pub fn print<'netlist>(
    modules: impl IntoIterator<Item = &'netlist Module>,
    part: &Part,
) -> Vec<(String, String)> {
    let text_of = |module: &Module| {
        if let Body::Template(template) = module.body {
            let (text, _) = source_of(template);
            return for_part(text, part).replace("@NAME@", &module.name);
        }
        let mut printer = Printer { module, text: String::new(), read: SecondaryMap::new() };
        printer.module().expect("a string takes any text");
        printer.text
    };
    modules.into_iter().map(|module| (module.name.clone(), text_of(module))).collect()
}

/// Fills in what a hand-written module leaves to the part.
fn for_part(text: &str, part: &Part) -> String {
    let MultiplierText { attributes, primitive } = &part.multiplier_text;
    // Simulators get the plain form, which says what the primitive does.
    let (before, after) = match primitive.as_str() {
        "" => (String::new(), ""),
        _ => (format!("`ifdef SYNTHESIS\n{primitive}`else\n"), "`endif\n"),
    };
    let (mut block, mut small) = (String::new(), String::new());
    if part.chip.is_some() {
        block = format!(", {}", memory::style_attribute("ram", MemoryStyle::Block));
        small = format!("(* {} *) ", memory::style_attribute("ram", part.small_memory_style()));
    }
    let text =
        text.replace("@ATTRIBUTES@", attributes).replace("@BEFORE@", &before).replace("@AFTER@", after);
    text.replace("@BLOCK_STYLE@", &block).replace("@SMALL_STYLE@", &small)
}

/// A hand-written module's text, and the parameters of this use of it.
fn source_of(template: Template) -> (&'static str, String) {
    match template {
        Template::Queue { width, depth, is_in_block } => {
            let block = if is_in_block { ", .IN_BLOCK(1'b1)" } else { "" };
            (include_str!("queue.sv"), format!(".WIDTH({width}), .DEPTH({depth}){block}"))
        }
        Template::Multiplier { left, right, is_signed, stages, enables } => (
            include_str!("multiplier.sv"),
            format!(
                ".LEFT({left}), .RIGHT({right}), .SIGNED(1'b{}), .STAGES({stages}), .ENABLES({enables})",
                u8::from(is_signed)
            ),
        ),
        Template::AxiControl { address_bits, words, phases } => (
            include_str!("control.sv"),
            format!(".ADDRESS_BITS({address_bits}), .WORDS({words}), .PHASES({phases})"),
        ),
        Template::AxiRequests { clients, arrays, word_bits, lane_bits, in_flight, .. } => (
            include_str!("requests.sv"),
            format!(
                ".CLIENTS({clients}), .ARRAYS({arrays}), .WORD_BITS({word_bits}), .LANE_BITS({lane_bits}), .IN_FLIGHT({in_flight})"
            ),
        ),
        Template::AxiAligner { lane_bits, width, client_bits, may_turn } => (
            include_str!("aligner.sv"),
            format!(
                ".LANE_BITS({lane_bits}), .WIDTH({width}), .CLIENT_BITS({client_bits}), .MAY_TURN(1'b{})",
                u8::from(may_turn)
            ),
        ),
        Template::AxiOverlap { arrays, size_bits } => {
            (include_str!("overlap.sv"), format!(".ARRAYS({arrays}), .SIZE_BITS({size_bits})"))
        }
    }
}

/// The range in a declaration.
fn range(width: u32) -> String {
    if width == 1 { String::new() } else { format!("[{}:0] ", width - 1) }
}

struct Printer<'netlist> {
    module: &'netlist Module,
    text: String,
    /// The bits of each signal that the text has read so far.
    read: SecondaryMap<SignalId, Vec<Signal>>,
}

impl Printer<'_> {
    fn module(&mut self) -> Result {
        let module = self.module;
        for line in &module.title {
            writeln!(self.text, "// {}", comment::plain(line))?;
        }
        write!(self.text, "module {} (", module.name)?;
        for (position, (name, port)) in module.ports.iter().enumerate() {
            let is_input = !module.is_output(*port);
            let (comma, direction) =
                (if position > 0 { "," } else { "" }, if is_input { "input " } else { "output" });
            write!(self.text, "{comma}\n  {direction} logic {}", range(port.width))?;
            // Vitis requires this name, and Verilator frowns on it because some C++ compilers reserve it.
            if name == "interrupt" {
                self.text +=
                    "/* verilator lint_off SYMRSVDWORD */ interrupt /* verilator lint_on SYMRSVDWORD */";
            } else {
                self.text += name;
            }
        }
        self.text += "\n);\n";
        if let Body::Memory(memory) = &module.body {
            self.memory(memory)?;
        } else {
            for section in module.items().chunk_by(|_, next| !matches!(next, Item::Heading(_))) {
                self.section(section)?;
            }
            self.unused_bits()?;
        }
        writeln!(self.text, "endmodule")
    }

    /// The registers of a section come at its end, in one block.
    fn section(&mut self, items: &[Item]) -> Result {
        let (mut registers, mut sources) = (Vec::new(), comment::Sources::default());
        for item in items {
            alluvion_ir::interrupt::checkpoint();
            if !matches!(item, Item::Source(_) | Item::Register(_))
                && let Some(line) = sources.take()
            {
                writeln!(self.text, "  // {line}")?;
            }
            match item {
                Item::Heading(title) => writeln!(self.text, "\n  // {}", comment::plain(title))?,
                Item::Source(span) => sources.offer(span),
                Item::Declare(signal) => {
                    writeln!(self.text, "  logic {}{};", range(signal.width), self.module.name_of(*signal))?
                }
                Item::Wire(signal, value) => self.statement(
                    format_args!("wire {}{} =", range(signal.width), self.module.name_of(*signal)),
                    value,
                )?,
                Item::Assign(signal, value) => {
                    self.statement(format_args!("assign {} =", self.module.name_of(*signal)), value)?
                }
                Item::Multiplexer { output, index, options, options_name }
                    if options.len() == 1 << index.width
                        && options.iter().all(|option| matches!(option.form, Form::Constant(_))) =>
                {
                    self.logic_table(*output, *index, options, options_name)?
                }
                Item::Multiplexer { output, index, options, options_name } => {
                    let (range, name) = (range(output.width), self.module.name_of(*output));
                    writeln!(self.text, "  wire {range}{options_name}[{}];", options.len())?;
                    for (number, option) in options.iter().enumerate() {
                        self.statement(format_args!("assign {options_name}[{number}] ="), option)?;
                    }
                    write!(self.text, "  wire {range}{name} = {options_name}[")?;
                    self.signal(*index)?;
                    self.text += "];\n";
                }
                Item::Register(register) => registers.push(register),
                Item::Instance(instance) => self.instance(instance)?,
            }
        }
        // A test bench may write a `Stateful` register too, which `always_ff` forbids (IEEE 1800-2017, 9.2.2.4).
        let (stateful, plain): (Vec<_>, Vec<_>) =
            registers.into_iter().partition(|register| register.is_stateful);
        self.registers("always_ff", plain)?;
        self.registers("always", stateful)
    }

    fn statement(&mut self, start: std::fmt::Arguments, value: &Expression) -> Result {
        write!(self.text, "  {start} ")?;
        self.expression(value)?;
        writeln!(self.text, ";")
    }

    fn registers(&mut self, keyword: &str, mut registers: Vec<&Register>) -> Result {
        if registers.is_empty() {
            return Ok(());
        }
        write!(self.text, "  {keyword} @(posedge ")?;
        self.signal(self.module.clock())?;
        self.text += ") begin\n";
        // Those that one bit enables, such as the registers at the end of a stage, share their `if`.
        registers.sort_by_key(|register| register.enable().map(|enable| (enable.id, enable.low)));
        for group in registers.chunk_by(|x, y| x.enable().is_some() && x.enable() == y.enable()) {
            if let [first, _, ..] = group {
                self.text += "    if (";
                self.expression(&first.loads[0].0)?;
                self.text += ") begin\n";
                for register in group {
                    self.statement(
                        format_args!("    {} <=", self.module.name_of(register.signal)),
                        &register.loads[0].1,
                    )?;
                }
                self.text += "    end\n";
                continue;
            }
            for (position, (condition, value)) in group[0].loads.iter().enumerate() {
                self.text += if position > 0 { "    else " } else { "    " };
                if !condition.is_always() {
                    self.text += "if (";
                    self.expression(condition)?;
                    self.text += ") ";
                }
                write!(self.text, "{} <= ", self.module.name_of(group[0].signal))?;
                self.expression(value)?;
                self.text += ";\n";
            }
        }
        writeln!(self.text, "  end")
    }

    fn instance(&mut self, Instance { name, module, connections }: &Instance) -> Result {
        write!(self.text, "  {} ", module.name)?;
        if let Body::Template(template) = module.body {
            write!(self.text, "#({}) ", source_of(template).1)?;
        }
        write!(self.text, "{name} (")?;
        for (position, (port, value)) in connections.iter().enumerate() {
            write!(self.text, "{}\n    .{}(", if position > 0 { "," } else { "" }, module.name_of(*port))?;
            match value.as_signal() {
                Some(driven) if module.is_output(*port) => self.text += self.module.name_of(driven),
                _ => self.expression(value)?,
            }
            self.text += ")";
        }
        writeln!(self.text, "\n  );")
    }

    /// Names the bits that nothing reads, so that the module passes a strict lint.
    fn unused_bits(&mut self) -> Result {
        let mut unread = vec![Expression::constant(0, 1)];
        for (id, declaration) in
            self.module.signals.iter().filter(|(_, each)| each.direction != Direction::Output)
        {
            let (read, mut low) = (&mut self.read[id], 0);
            read.sort_by_key(|bits| bits.low);
            read.push(Signal { id, low: declaration.width, width: 0 });
            for bits in read {
                if bits.low > low {
                    unread.push(Signal { id, low, width: bits.low - low }.into());
                }
                low = low.max(bits.low + bits.width);
            }
        }
        if unread.len() > 1 {
            self.text += "\n  // Bits that nothing needs\n  wire unused = &";
            self.expression(&Expression::concatenate(unread))?;
            self.text += ";\n";
        }
        Ok(())
    }
}
