//! The register map, as Vitis lays out a kernel's, and the registers' place in the wrapper.

use alluvion_ir::Signature;

use super::{Builder, lite_signals, same_names};
use crate::Interface;
use crate::verilog::names::comment;
use crate::verilog::text::{Signal, joined, literal};

/// The words before this are the control word and those of the interrupt.
const FIRST_OFFSET: u32 = 0x10;
const LEAST_ADDRESS_WIDTH: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A scalar that the host writes.
    Input,
    /// A scalar that the design writes.
    Output,
    /// Where an array is in memory.
    Address,
    /// What went wrong in the last run.
    Status,
}

impl Role {
    pub fn name(self) -> &'static str {
        ["input", "output", "address", "status"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Register {
    pub name: String,
    pub role: Role,
    /// In bytes. Further words follow, the lowest first.
    pub offset: u32,
    pub width: u32,
    /// The position of its argument.
    pub(super) argument: usize,
}

/// Scalar results come first, then the arguments in order. A reserved word follows each.
pub fn map(interface: &Interface, signature: &Signature) -> Vec<Register> {
    let (mut results, mut others) = (Vec::new(), Vec::new());
    for (position, (port, argument)) in signature.ports().zip(&interface.arguments).enumerate() {
        let register =
            |role, width| Register { name: port.name.clone(), role, offset: 0, width, argument: position };
        if !port.array.shape.is_empty() {
            others.push(register(Role::Address, 64));
        } else if position >= signature.parameters.len() {
            results.push(register(Role::Output, argument.width));
        } else {
            others.push(register(Role::Input, argument.width));
            others.extend(port.written.then(|| register(Role::Output, argument.width)));
        }
    }
    let status = Register { name: "status".into(), role: Role::Status, offset: 0, width: 32, argument: 0 };
    let (mut registers, mut offset) = ([results, others, vec![status]].concat(), FIRST_OFFSET);
    for register in &mut registers {
        register.offset = offset;
        offset += 4 * (register.width.div_ceil(32) + 1);
    }
    registers
}

/// Lines of a comment.
pub fn describe(registers: &[Register]) -> String {
    let fixed = ["control", "global interrupt enable", "interrupt enable", "interrupt status"];
    let fixed = (0..).step_by(4).zip(fixed.map(str::to_owned));
    let own = registers.iter().map(|Register { name, role, offset, width, .. }| {
        (*offset, format!("{}: {}, {width} bits", comment(name), role.name()))
    });
    fixed.chain(own).map(|(offset, text)| format!("\n//   {offset:#05x}  {text}")).collect()
}

impl Builder {
    /// Gives, for each argument, the signal that holds its register during a run.
    pub(super) fn write_control(
        &mut self,
        module: &str,
        registers: &[Register],
        interface: &Interface,
        phases: u32,
    ) -> Vec<String> {
        let end = registers.last().expect("there is a status").offset + 4;
        let (words, address_width) = ((end - FIRST_OFFSET) / 4, (end.ilog2() + 1).max(LEAST_ADDRESS_WIDTH));
        let mut connections = self.bus("s_axi_control", lite_signals(address_width), false);
        // Vitis requires this name, and Verilator frowns on it because some C++ compilers reserve it.
        let (name, warning) = (self.text.names.fresh("interrupt"), "SYMRSVDWORD");
        self.text.output(
            &format!("/* verilator lint_off {warning} */ {name} /* verilator lint_on {warning} */"),
            1,
        );
        self.text.heading("Registers. A run keeps what the host had written at its start.");
        self.fixed(&["launches", "enters", "leaves", "failed"].map(|name| (name, 1)));
        self.fixed(&[("phase", phases), ("written", 32 * words), ("status", 32)]);
        ["leaves", "failed", "status"].into_iter().for_each(|name| _ = self.text.read(name));

        let (mut held, mut shown, mut clocked) =
            (vec![String::new(); interface.arguments.len()], Vec::new(), Vec::new());
        for &Register { ref name, role, offset, width, argument } in registers {
            if role == Role::Status {
                shown.push("status".to_owned());
                continue;
            }
            let own = &mut held[argument];
            if own.is_empty() {
                *own = self.text.names.fresh(&format!("held_{name}"));
                self.text.declare(own, width);
            }
            let value = if role == Role::Output {
                clocked.push(format!("if (reset) {own} <= '0;"));
                self.text.read(own)
            } else {
                let written = self.text.part("written", 8 * (offset - FIRST_OFFSET), width);
                clocked.push(format!("if ({}) {own} <= {written};", self.text.read("launches")));
                written
            };
            shown.push(format!("{}, {value}", literal(&0.into(), width.next_multiple_of(32) + 32 - width)));
        }
        for (argument, own) in
            interface.arguments.iter().zip(&held).filter(|(argument, _)| argument.layout.shape.is_empty())
        {
            clocked.extend(self.connect_register(&argument.banks[0], own, argument.width));
        }
        self.text.clocked(&clocked);
        let name = self.text.wire(
            "shown",
            32 * words,
            &format!("{{{}}}", joined(shown.into_iter().rev(), ", ", "")),
        );
        connections.push((
            "shown".into(),
            self.text.bits(&Signal::Named { name, width: 32 * words, signed: false }, 0, 32 * words),
        ));
        connections.extend(same_names(&[
            "clock",
            "reset",
            "interrupt",
            "written",
            "launches",
            "phase",
            "enters",
            "leaves",
            "failed",
        ]));
        let parameters = format!(".ADDRESS_BITS({address_width}), .WORDS({words}), .PHASES({phases})");
        self.text.instance(&format!("{module} #({parameters})"), "control", &connections);
        held
    }
}
