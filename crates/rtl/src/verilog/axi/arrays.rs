//! The banks that hold an array on the chip, which the design and the mover take turns at.

use alluvion_ir::Signature;
use rustc_hash::FxHashSet;

use super::Builder;
use super::walk::number_width;
use crate::verilog::text::{Signal, all, any, literal, range};
use crate::{Argument, Bank, Interface};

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
    pub phases: [Option<String>; 2],
}

/// The mover's side of an array's banks.
struct Visit {
    /// That an element has arrived, and the element.
    load: Option<(String, String)>,
    fetch: Option<String>,
    address: Option<String>,
}

pub fn is_read(bank: &Bank) -> bool {
    bank.value.is_some() || !bank.reads.is_empty()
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
                && (stores || argument.banks.iter().any(is_read));
            let (signed, phases) = (element.is_signed(), [None, None]);
            Self { position, argument, signed, slot_bytes, piece_bytes: slot_bytes, loads, stores, phases }
        };
        let all = signature.ports().zip(&interface.arguments).enumerate().map(transfer);
        all.filter(|each| !each.argument.layout.shape.is_empty() && (each.loads || each.stores)).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.argument.layout.shape.iter().product::<usize>() as u64 * u64::from(self.slot_bytes)
    }
}

impl Builder {
    /// If the array is stored, gives when, and its piece with the bit that says it replaces memory's.
    pub(super) fn write_array(&mut self, transfer: &Transfer, piece_width: u32) -> Option<(String, String)> {
        let (Argument { name, width, layout, banks, .. }, [loading, storing]) =
            (transfer.argument, &transfer.phases);
        let stem = self.text.names.fresh(&format!("array_{name}"));
        self.text.heading(&format!("The banks of {stem}"));
        let mut event = |phase: &Option<String>, signal: &str| {
            let happens = format!("{} & {}", phase.as_ref()?, self.text.read(signal));
            let wire = self.text.wire(&format!("{stem}_{signal}"), 1, &happens);
            Some(self.text.read(&wire))
        };
        let (arrives, fetches) = (event(loading, "arrives"), event(storing, "fetches"));
        let step = format!("({})", any([&arrives, &fetches].into_iter().flatten().cloned()));
        let pieces = (transfer.slot_bytes / transfer.piece_bytes) as usize;
        let [bank, address, piece] = self.write_walk(&stem, layout, pieces, &step);
        let load = arrives.map(|arrives| self.gather(&stem, transfer, arrives, piece.as_deref()));

        let mut answers = Vec::new();
        for (number, ports) in banks.iter().enumerate() {
            if !is_read(ports) && ports.writes.is_empty() {
                answers.push(None);
                continue;
            }
            let is_meant = bank.iter().map(|bank| {
                format!("{} == {}", self.text.read(bank), literal(&number.into(), number_width(banks.len())))
            });
            let is_meant = all(is_meant);
            let visit = Visit {
                load: load.clone().map(|(arrives, element)| (all([arrives, is_meant]), element)),
                fetch: fetches.clone().filter(|_| !ports.writes.is_empty()),
                address: address.as_ref().map(|address| self.text.read(address)),
            };
            let stem = if banks.len() > 1 { format!("{stem}_{number}") } else { stem.clone() };
            answers.push(self.write_bank(&stem, transfer, ports, &visit));
        }

        // A bank answers in the cycle after it is asked.
        let (fetches, storing) = (fetches?, storing.clone()?);
        let mut delayed = |signal: Option<String>, count: usize| {
            let (signal, asked) = (signal?, self.text.names.fresh(&format!("{stem}_asked")));
            self.text.declare(&asked, number_width(count));
            let statement = format!("if ({fetches}) {asked} <= {};", self.text.read(&signal));
            self.text.clocked(&[statement]);
            Some(self.text.read(&asked))
        };
        let (bank, piece) = (delayed(bank, banks.len()), delayed(piece, pieces));
        let mut answers = answers.iter().map(|answer| match answer {
            Some(element) => format!("{{1'b1, {element}}}"),
            None => literal(&0.into(), width + 1),
        });
        let answer = match bank {
            Some(bank) => {
                let each = self.text.names.fresh(&format!("{stem}_answers"));
                self.text.line(format!("wire {}{each}[{}];", range(width + 1), banks.len()));
                answers
                    .enumerate()
                    .for_each(|(number, answer)| self.text.assign(&format!("{each}[{number}]"), &answer));
                format!("{each}[{bank}]")
            }
            None => answers.next().expect("there is a bank"),
        };
        let answer = self.text.wire(&format!("{stem}_answer"), width + 1, &answer);
        let element = Signal::Named { name: answer.clone(), width: *width, signed: transfer.signed };
        let (own_width, mut value) =
            (8 * transfer.piece_bytes, self.text.bits(&element, 0, 8 * transfer.slot_bytes));
        if let Some(piece) = piece {
            let slot = self.text.wire(&format!("{stem}_slot"), 8 * transfer.slot_bytes, &value);
            value = format!("{}[{{{piece}, {}'d0}}+:{own_width}]", self.text.read(&slot), own_width.ilog2());
        }
        let padding =
            if piece_width > own_width { format!("{}'d0, ", piece_width - own_width) } else { String::new() };
        Some((storing, format!("{{{}, {padding}{value}}}", self.text.part(&answer, *width, 1))))
    }

    /// Joins pieces. It gives when a whole element has arrived, and the element.
    fn gather(
        &mut self,
        stem: &str,
        transfer: &Transfer,
        arrives: String,
        piece: Option<&str>,
    ) -> (String, String) {
        let (width, slot_width, own_width) =
            (transfer.argument.width, 8 * transfer.slot_bytes, 8 * transfer.piece_bytes);
        let Some(piece) = piece else { return (arrives, self.text.part("arriving", 0, width)) };
        let earlier = self.text.names.fresh(&format!("{stem}_earlier"));
        self.text.declare(&earlier, slot_width - own_width);
        let both = format!("{{{}, {}}}", self.text.part("arriving", 0, own_width), self.text.read(&earlier));
        let slot = self.text.wire(&format!("{stem}_gathered"), slot_width, &both);
        let shift = format!(
            "if ({arrives}) {earlier} <= {};",
            self.text.part(&slot, own_width, slot_width - own_width)
        );
        self.text.clocked(&[shift]);
        let pieces = (slot_width / own_width) as usize;
        let is_last =
            format!("{} == {}", self.text.read(piece), literal(&(pieces - 1).into(), number_width(pieces)));
        (all([arrives, is_last]), self.text.part(&slot, 0, width))
    }

    /// Gives the signal that answers the mover, if the design writes this bank.
    fn write_bank(&mut self, stem: &str, transfer: &Transfer, ports: &Bank, visit: &Visit) -> Option<String> {
        let Argument { width, layout, .. } = transfer.argument;
        let Some(visited) = &visit.address else {
            let name = self.text.names.fresh(&format!("{stem}_value"));
            self.text.declare(&name, *width);
            let load =
                visit.load.iter().map(|(arrives, element)| format!("if ({arrives}) {name} <= {element};"));
            let statements: Vec<_> = load.chain(self.connect_register(ports, &name, *width)).collect();
            self.text.clocked(&statements);
            return visit.fetch.as_ref().map(|_| self.text.read(&name));
        };
        let memory = self.text.names.fresh(&format!("{stem}_memory"));
        self.text.line(format!("(* no_rw_check *) logic {}{memory}[{}];", range(*width), layout.bank_size()));
        let [mut reads, mut writes] = [&ports.reads, &ports.writes].map(|ports| {
            let connect = |port: &crate::MemoryPort| {
                let address = port.address.as_ref().expect("a memory has addresses");
                [(&port.enable, 1), (address, layout.address_width()), (&port.data, *width)]
                    .map(|(port, width)| self.core_signal(port, width))
            };
            ports.iter().map(connect).collect::<Vec<_>>()
        });
        // The design is idle while the mover works, so the mover borrows its first ports.
        let [loading, storing] = transfer.phases.clone().map(Option::unwrap_or_default);
        let mut borrow = |phase: &str, own: &mut String| {
            let shared = self.text.wire(
                &format!("{stem}_shared_address"),
                layout.address_width(),
                &format!("{phase} ? {visited} : {own}"),
            );
            *own = self.text.read(&shared);
            shared
        };
        match (visit.load.clone(), writes.first_mut()) {
            (Some((arrives, element)), Some([enable, address, data])) => {
                borrow(&loading, address);
                (*enable, *data) =
                    (format!("{arrives} | {enable}"), format!("{loading} ? {element} : {data}"));
            }
            // With one address, a read and a write are one port of a block RAM.
            (Some((arrives, element)), None) => {
                writes.push([arrives, borrow(&loading, &mut reads[0][1]), element])
            }
            (None, _) => {}
        }
        match (visit.fetch.clone(), reads.first_mut()) {
            (Some(fetches), Some([enable, address, _])) => {
                borrow(&storing, address);
                *enable = format!("{fetches} | {enable}");
            }
            (Some(fetches), None) => {
                let data = self.text.names.fresh(&format!("{stem}_fetched"));
                self.text.declare(&data, *width);
                reads.push([fetches, visited.clone(), self.text.read(&data)]);
            }
            (None, _) => {}
        }
        let stores = writes
            .iter()
            .map(|[enable, address, data]| format!("if ({enable}) {memory}[{address}] <= {data};"));
        let loads = reads
            .iter()
            .map(|[enable, address, data]| format!("if ({enable}) {data} <= {memory}[{address}];"));
        self.text.clocked(&stores.chain(loads).collect::<Vec<_>>());
        visit.fetch.as_ref().map(|_| reads[0][2].clone())
    }

    /// Shows a register to the design, and gives the statements by which the design writes it.
    pub(super) fn connect_register(&mut self, ports: &Bank, name: &str, width: u32) -> Vec<String> {
        self.core.extend(ports.value.iter().map(|port| (port.clone(), self.text.read(name))));
        let write = |port: &crate::MemoryPort| {
            format!(
                "if ({}) {name} <= {};",
                self.core_signal(&port.enable, 1),
                self.core_signal(&port.data, width)
            )
        };
        ports.writes.iter().map(write).collect()
    }
}
