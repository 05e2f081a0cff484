//! The banks that hold an array on the chip, which the design and the mover take turns at.

use alluvion_ir::Signature;
use rustc_hash::FxHashSet;

use super::{MoverSide, WrapperBuilder};
use crate::interface::{Argument, Bank, Interface, MemoryPort};
use crate::netlist::{Expression, MemoryAccess, MemoryShape, Signal};

/// An array that the design uses.
pub struct Transfer<'design> {
    pub position: usize,
    pub argument: &'design Argument,
    signed: bool,
    /// What an element takes in memory, and what moves of it in one cycle.
    pub slot_bytes: u32,
    pub piece_bytes: u32,
    pub loads: bool,
    pub stores: bool,
    /// The signals that are high while it is loaded, and while it is stored.
    pub loading: Option<Signal>,
    pub storing: Option<Signal>,
}

/// The mover's side of an array's banks.
struct Visit {
    /// That an element has arrived, and the element.
    load: Option<(Expression, Signal)>,
    fetch: Option<Signal>,
}

impl<'design> Transfer<'design> {
    /// `overwritten` are the parameters whose old elements make no difference.
    pub fn all(
        interface: &'design Interface,
        signature: &Signature,
        overwritten: &FxHashSet<usize>,
    ) -> Vec<Self> {
        let transfer = |(position, (port, argument)): (usize, (&alluvion_ir::Port, &'design Argument))| {
            let (element, stores) =
                (port.array.element, argument.banks.iter().any(|bank| !bank.writes.is_empty()));
            let slot_bytes = element.storage_bytes() as u32;
            // The elements that the design leaves alone must go back as they came.
            let loads = position < signature.parameters.len()
                && !overwritten.contains(&position)
                && (stores || argument.banks.iter().any(Bank::is_read));
            let (signed, piece_bytes) = (element.is_signed(), slot_bytes);
            Self {
                position,
                argument,
                signed,
                slot_bytes,
                piece_bytes,
                loads,
                stores,
                loading: None,
                storing: None,
            }
        };
        let all = signature.ports().zip(&interface.arguments).enumerate().map(transfer);
        all.filter(|each| !each.argument.layout.shape.is_empty() && (each.loads || each.stores)).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.argument.layout.shape.iter().product::<usize>() as u64 * u64::from(self.slot_bytes)
    }
}

impl WrapperBuilder {
    /// If the array is stored, gives its piece, under the bit that says that it replaces memory's.
    pub(super) fn add_array(&mut self, transfer: &Transfer, mover: &MoverSide) -> Option<Expression> {
        let Argument { name, width, layout, banks, .. } = transfer.argument;
        let stem = self.builder.names.fresh(&format!("array_{name}"));
        self.builder.heading(format!("The banks of {stem}"));
        let arrives = transfer
            .loading
            .map(|phase| self.builder.wire(&format!("{stem}_arrives"), phase & mover.arrives));
        let fetches = transfer
            .storing
            .map(|phase| self.builder.wire(&format!("{stem}_fetches"), phase & mover.fetches));
        let pieces = (transfer.slot_bytes / transfer.piece_bytes) as usize;
        let position =
            self.add_walk(&stem, layout, pieces, Expression::any(arrives.into_iter().chain(fetches)));
        let load =
            arrives.map(|arrives| self.gather(&stem, transfer, arrives, mover.arriving, position.piece));

        let mut answers = Vec::new();
        for (number, ports) in banks.iter().enumerate() {
            let is_meant = Expression::all(position.bank.map(|bank| bank.equals(number)));
            let visit = Visit {
                load: load.clone().map(|(arrives, element)| (arrives & is_meant, element)),
                fetch: fetches.filter(|_| !ports.writes.is_empty()),
            };
            let stem = if banks.len() > 1 { format!("{stem}_{number}") } else { stem.clone() };
            let answer = match position.address {
                _ if !ports.is_read() && ports.writes.is_empty() => None,
                Some(address) => self.add_memory(&stem, transfer, ports, &visit, address),
                None => Some(self.add_register(&stem, *width, ports, &visit)),
            };
            answers.push(match answer.filter(|_| visit.fetch.is_some()) {
                Some(element) => Expression::concatenate([Expression::always(), element.into()]),
                None => Expression::constant(0, width + 1),
            });
        }

        // A bank answers in the cycle after it is asked.
        let fetches = fetches?;
        let [bank, piece] = [position.bank, position.piece]
            .map(|signal| Some(self.builder.delayed(&format!("{stem}_asked"), fetches, signal?)));
        let answer = match bank {
            Some(bank) => self.builder.multiplexer(&format!("{stem}_answer"), bank, answers),
            None => self.builder.wire(&format!("{stem}_answer"), answers.remove(0)),
        };
        let (element, own_width) = (answer.slice(0, *width), 8 * transfer.piece_bytes);
        let mut options: Vec<_> = (0..pieces as u32)
            .map(|number| element.field(number * own_width, own_width, transfer.signed))
            .collect();
        let value = match piece {
            Some(piece) => self.builder.multiplexer(&format!("{stem}_leaving"), piece, options).into(),
            None => options.remove(0),
        };
        let padding = Expression::constant(0, mover.arriving.width - own_width);
        Some(Expression::concatenate([answer.slice(*width, 1).into(), padding, value]))
    }

    /// Joins pieces. It gives when a whole element has arrived, and the element.
    fn gather(
        &mut self,
        stem: &str,
        transfer: &Transfer,
        arrives: Signal,
        arriving: Signal,
        piece: Option<Signal>,
    ) -> (Expression, Signal) {
        let (width, slot_width, own_width) =
            (transfer.argument.width, 8 * transfer.slot_bytes, 8 * transfer.piece_bytes);
        let Some(piece) = piece else { return (arrives.into(), arriving.slice(0, width)) };
        let earlier = self.builder.declare(&format!("{stem}_earlier"), slot_width - own_width);
        let both = Expression::concatenate([arriving.slice(0, own_width).into(), earlier.into()]);
        let slot = self.builder.wire(&format!("{stem}_gathered"), both);
        self.builder.register(earlier, [(arrives.into(), slot.slice(own_width, earlier.width).into())]);
        (arrives & piece.equals((slot_width / own_width - 1) as usize), slot.slice(0, width))
    }

    fn add_register(&mut self, stem: &str, width: u32, ports: &Bank, visit: &Visit) -> Signal {
        let signal = self.builder.declare(&format!("{stem}_value"), width);
        let mut loads = self.connect_register(ports, signal);
        loads.extend(visit.load.clone().map(|(arrives, element)| (arrives, element.into())));
        self.builder.register(signal, loads);
        signal
    }

    /// Gives the data of the first read port, at which the mover fetches.
    fn add_memory(
        &mut self,
        stem: &str,
        transfer: &Transfer,
        ports: &Bank,
        visit: &Visit,
        visited: Signal,
    ) -> Option<Signal> {
        let Argument { name, width, layout, .. } = transfer.argument;
        let mut reads: Vec<_> = ports.reads.iter().map(|port| self.core_access(port)).collect();
        let mut writes: Vec<_> = ports.writes.iter().map(|port| self.core_access(port)).collect();
        // The design is idle while the mover works, so the mover borrows its first ports.
        let mut borrow = |phase: Signal, port: &mut MemoryAccess<Expression>| {
            let either = Expression::select(phase, visited, port.address.clone());
            port.address = self.builder.wire(&format!("{stem}_shared_address"), either).into();
        };
        if let (Some((arrives, element)), Some(loading)) = (visit.load.clone(), transfer.loading) {
            if let Some(write) = writes.first_mut() {
                borrow(loading, write);
                write.enable = arrives | write.enable.clone();
                write.data = Expression::select(loading, element, write.data.clone());
            } else {
                // With one address, a read and a write are one port of a block RAM.
                borrow(loading, &mut reads[0]);
                writes.push(MemoryAccess {
                    enable: arrives,
                    address: reads[0].address.clone(),
                    data: element.into(),
                });
            }
        }
        if let (Some(fetches), Some(storing)) = (visit.fetch, transfer.storing) {
            if let Some(read) = reads.first_mut() {
                borrow(storing, read);
                read.enable = fetches | read.enable.clone();
            } else {
                let data = self.builder.declare(&format!("{stem}_fetched"), *width);
                reads.push(MemoryAccess {
                    enable: fetches.into(),
                    address: visited.into(),
                    data: data.into(),
                });
            }
        }
        let answer = reads[0].data.as_signal();
        let shape = MemoryShape { width: *width, size: layout.bank_size(), contents: None, style: None };
        let wanted = format!("{}_axi_{name}_memory", self.core.name);
        let (module, connections) =
            self.memories.connect(wanted, &mut self.module_names, shape, self.clock, writes, reads);
        self.builder.instance(&format!("{stem}_memory"), module, connections);
        answer
    }

    fn core_access(&mut self, port: &MemoryPort) -> MemoryAccess<Expression> {
        let address = port.address.as_ref().expect("a memory has addresses");
        let [enable, address, data] =
            [&port.enable, address, &port.data].map(|port| self.core_signal(port).into());
        MemoryAccess { enable, address, data }
    }

    /// Shows a register to the design, and gives the load by which the design writes it, if it does.
    pub(super) fn connect_register(&mut self, ports: &Bank, signal: Signal) -> Vec<(Expression, Expression)> {
        if let Some(port) = &ports.value {
            self.connect_core(port, signal);
        }
        let load =
            |port: &MemoryPort| (self.core_signal(&port.enable).into(), self.core_signal(&port.data).into());
        ports.writes.iter().map(load).collect()
    }
}
