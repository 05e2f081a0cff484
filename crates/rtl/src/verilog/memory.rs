//! The body of a memory's module, in the form from which synthesis infers a RAM.

use std::fmt::{Result, Write};

use alluvion_ir::BigInt;

use super::{Printer, range};
use crate::netlist::{Expression, Form, Memory, MemoryShape, Signal};
use crate::part::MemoryStyle;

const ELEMENTS: &str = Memory::ELEMENTS;

/// Yosys and Vivado know these names. `kind` is `ram` or `rom`.
pub fn style_attribute(kind: &str, style: MemoryStyle) -> String {
    let name = match style {
        MemoryStyle::Block => "block",
        MemoryStyle::Distributed => "distributed",
        MemoryStyle::Logic => "registers",
    };
    format!("{kind}_style = \"{name}\"")
}

impl Printer<'_> {
    pub(super) fn memory(&mut self, Memory { shape, writes, reads }: &Memory) -> Result {
        let MemoryShape { width, size, contents, style } = shape;
        // The first attribute spares the logic for a read of an address in the cycle that writes it.
        let kind = if writes.is_empty() { "rom" } else { "ram" };
        let style = style.map(|style| format!(", {}", style_attribute(kind, style))).unwrap_or_default();
        writeln!(self.text, "  (* no_rw_check{style} *) logic {}{ELEMENTS}[{size}];", range(*width))?;
        if let Some(contents) = contents {
            self.text += "  initial begin\n";
            if contents.len() < *size {
                self.zeroing_loops(*size)?;
            }
            for (address, element) in contents {
                write!(self.text, "    {ELEMENTS}[{address}] = ")?;
                self.literal(element, *width)?;
                self.text += ";\n";
            }
            self.text += "  end\n";
        }
        // `always_ff` may not write what an `initial` block writes (IEEE 1800-2017, 9.2.2.4).
        let keyword = if contents.is_some() { "always" } else { "always_ff" };
        writeln!(self.text, "  {keyword} @(posedge clock) begin")?;
        for write in writes {
            let [enable, address, data] =
                [write.enable, write.address, write.data].map(|port| self.module.name_of(port));
            for (bit, field) in write.fields() {
                writeln!(self.text, "    if ({enable}{bit}) {ELEMENTS}[{address}]{field} <= {data}{field};")?;
            }
        }
        for read in reads {
            let [enable, address, data] =
                [read.enable, read.address, read.data].map(|port| self.module.name_of(port));
            writeln!(self.text, "    if ({enable}) {data} <= {ELEMENTS}[{address}];")?;
        }
        self.text += "  end\n";
        if reads.is_empty() {
            writeln!(self.text, "  wire unused = &{{1'b0, {ELEMENTS}[0]}};")?;
        }
        Ok(())
    }

    /// A table in logic, as one constant. Its entries lie a power of two apart, so finding one takes no product.
    pub(super) fn logic_table(
        &mut self,
        entry: Signal,
        index: Signal,
        entries: &[Expression],
        name: &str,
    ) -> Result {
        let spacing = entry.width.next_power_of_two();
        let mut bits = BigInt::ZERO;
        for each in entries.iter().rev() {
            let Form::Constant(value) = &each.form else { unreachable!("a table holds constants") };
            bits = (bits << spacing) + value;
        }
        let width = spacing * entries.len() as u32;
        write!(self.text, "  wire {}{name} = ", range(width))?;
        self.literal(&bits, width)?;
        write!(self.text, ";\n  wire {}{} = {name}[", range(entry.width), self.module.name_of(entry))?;
        self.expression(&Expression::concatenate([index.into(), Expression::constant(0, spacing.ilog2())]))?;
        writeln!(self.text, " +: {}];", entry.width)
    }

    /// Quartus refuses a loop of over 5,000 iterations, so each loop counts one digit of the address.
    fn zeroing_loops(&mut self, size: usize) -> Result {
        const RADIX: usize = 4096;
        let mut first = 0;
        while first < size {
            let top = (size - first).ilog(RADIX);
            let count = (size - first) / RADIX.pow(top);
            let mut terms = Vec::from_iter((first > 0).then(|| first.to_string()));
            self.text += "   ";
            for digit in (0..=top).rev() {
                let end = if digit == top { count } else { RADIX };
                write!(self.text, " for (int n{digit} = 0; n{digit} < {end}; n{digit}++)")?;
                terms.push(if digit == 0 { "n0".into() } else { format!("{} * n{digit}", RADIX.pow(digit)) });
            }
            writeln!(self.text, " {ELEMENTS}[{}] = '0;", terms.join(" + "))?;
            first += count * RADIX.pow(top);
        }
        Ok(())
    }
}
