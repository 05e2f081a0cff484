//! The register map, as Vitis lays out a kernel's, and the registers' place in the wrapper.

use std::collections::BTreeMap;
use std::mem;

use alluvion_ir::Signature;

use super::WrapperBuilder;
use crate::bus::signals::lite_signals;
use crate::interface::{Bank, Interface, MemoryPort};
use crate::netlist::Direction::{Input, Output};
use crate::netlist::{Expression, Signal, Template};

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
    /// The first extent of an array of open size.
    Length,
    /// What went wrong in the last run.
    Status,
}

impl Role {
    pub fn name(self) -> &'static str {
        ["input", "output", "address", "length", "status"][self as usize]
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
            let length = Register { name: format!("{}_length", port.name), ..register(Role::Length, 32) };
            others.extend(port.array.is_dynamic().then_some(length));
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
pub fn describe(registers: &[Register]) -> impl Iterator<Item = String> {
    let fixed = ["control", "global interrupt enable", "interrupt enable", "interrupt status"];
    let fixed = (0..).step_by(4).zip(fixed.map(str::to_owned));
    let own = registers.iter().map(|Register { name, role, offset, width, .. }| {
        (*offset, format!("{}, {width} bits: {name}", role.name()))
    });
    fixed.chain(own).map(|(offset, text)| format!("  {offset:#05x}  {text}"))
}

/// The signals between the control block and the rest of the wrapper. `control.sv` describes them.
pub struct Control {
    pub launches: Signal,
    pub phase: Signal,
    pub enters: Signal,
    pub leaves: Signal,
    pub failed: Signal,
    pub status: Signal,
    /// For each argument, what its register held at the start of the run.
    pub held: Vec<Signal>,
    /// The same for the first extents of those of open size.
    pub rows: BTreeMap<usize, Signal>,
}

impl WrapperBuilder {
    pub(super) fn add_control(
        &mut self,
        module: &str,
        registers: &[Register],
        interface: &Interface,
        phases: u32,
    ) -> Control {
        let end = registers.last().expect("there is a status").offset + 4;
        let (words, address_bits) = ((end - FIRST_OFFSET) / 4, (end.ilog2() + 1).max(LEAST_ADDRESS_WIDTH));
        let mut ports = self.bus("s_axi_control", lite_signals(address_bits), false);
        let interrupt = self.port("interrupt", 1, Output);
        self.builder.heading("Registers. A run keeps what the host had written at its start.");
        let [launches, enters, leaves, failed] =
            ["launches", "enters", "leaves", "failed"].map(|name| self.builder.declare(name, 1));
        let [phase, written, status] = [("phase", phases), ("written", 32 * words), ("status", 32)]
            .map(|(name, width)| self.builder.declare(name, width));

        // By the argument: its signal, and what loads it, the strongest last.
        let (mut held, mut rows, mut shown) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for &Register { ref name, role, offset, width, argument } in registers {
            if role == Role::Status {
                shown.push(status.into());
                continue;
            } else if role == Role::Length {
                let value = written.slice(8 * (offset - FIRST_OFFSET), width);
                let length = self.builder.delayed(&format!("held_{name}"), launches, value);
                for port in interface.arguments[argument].length.iter() {
                    self.connect_core(port, length);
                }
                rows.insert(argument, length);
                shown.push(value.field(0, 64, false));
                continue;
            }
            let (signal, loads) = held
                .entry(argument)
                .or_insert_with(|| (self.builder.declare(&format!("held_{name}"), width), Vec::new()));
            let value = if role == Role::Output {
                loads.push((self.reset.into(), Expression::constant(0, width)));
                *signal
            } else {
                let value = written.slice(8 * (offset - FIRST_OFFSET), width);
                loads.push((launches.into(), value.into()));
                value
            };
            shown.push(value.field(0, width.next_multiple_of(32) + 32, false));
        }
        for (argument, (signal, loads)) in interface.arguments.iter().zip(held.values_mut()) {
            if argument.layout.shape.is_empty() {
                loads.extend(self.connect_register(&argument.banks[0], *signal));
            }
            loads.reverse();
            self.builder.register(*signal, mem::take(loads));
        }
        let shown = self.builder.wire("shown", Expression::concatenate(shown.into_iter().rev()));
        let own = [
            ("clock", Input, self.clock),
            ("reset", Input, self.reset),
            ("interrupt", Output, interrupt),
            ("written", Output, written),
            ("shown", Input, shown),
            ("launches", Output, launches),
            ("phase", Output, phase),
            ("enters", Output, enters),
            ("leaves", Input, leaves),
            ("failed", Input, failed),
        ];
        ports.extend(own.map(|(port, direction, signal)| (port.to_owned(), direction, signal.into())));
        self.builder.template_instance(
            "control",
            module,
            Template::AxiControl { address_bits, words, phases },
            ports,
        );
        Control {
            launches,
            phase,
            enters,
            leaves,
            failed,
            status,
            held: held.values().map(|(signal, _)| *signal).collect(),
            rows,
        }
    }

    /// Shows a register to the design, and gives the load by which the design writes it, if it does.
    fn connect_register(&mut self, ports: &Bank, signal: Signal) -> Vec<(Expression, Expression)> {
        if let Some(port) = &ports.value {
            self.connect_core(port, signal);
        }
        let load =
            |port: &MemoryPort| (self.core_signal(&port.enable).into(), self.core_signal(&port.data).into());
        ports.writes.iter().map(load).collect()
    }
}
