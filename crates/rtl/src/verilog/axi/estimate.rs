//! What the wrapper takes of an FPGA. The figures for its fixed parts are fitted to Yosys's counts.

use super::arrays::{Transfer, is_read};
use super::{Register, Role};
use crate::circuit::Binding;
use crate::resources::{Memory, Summary};
use crate::{Bank, Design, Resources};

pub fn estimate(
    design: &Design,
    registers: &[Register],
    transfers: &[Transfer],
    bus_width: Option<u32>,
) -> Resources {
    let register = |register: &Register| {
        let (width, is_used) =
            (u64::from(register.width), transfers.iter().any(|each| each.position == register.argument));
        match register.role {
            Role::Address if is_used => Resources::logic(3 * width, 2 * width),
            Role::Input => Resources::logic(2 * width, 2 * width),
            Role::Address | Role::Output => Resources::logic(2 * width, width),
            Role::Status => Resources::logic(60, 50),
        }
    };
    let mover = bus_width.map(u64::from).map(|width| {
        let shifters = 2 * width * u64::from((width / 8).ilog2());
        Resources::logic(100 + 3 * width + shifters, 140 + 5 * width)
    });
    let top = Summary::of_top(design);
    let arrays =
        transfers.iter().map(|transfer| match design.circuits[&top.function].parameters[transfer.position] {
            // An array that does not go back needs only the bits that the design reads.
            Binding::Storage(storage, _) if !transfer.stores => {
                array(transfer, top.read[storage].iter().filter(|is_read| **is_read).count() as u64)
            }
            _ => array(transfer, transfer.argument.width.into()),
        });
    registers.iter().map(register).chain(mover).chain(arrays).sum()
}

fn array(transfer: &Transfer, width: u64) -> Resources {
    let layout = &transfer.argument.layout;
    let address = u64::from(layout.address_width());
    let bank = |bank: &Bank| {
        let (reads, writes) = (bank.reads.len() as u64, bank.writes.len() as u64);
        // The mover's share of a write port, and the bank's part in the choice of what is stored.
        let tables = 1 + writes.min(1) * width * (1 + u64::from(transfer.loads));
        if layout.is_registers() {
            return Resources::logic(tables, width);
        }
        let size = layout.bank_size() as u64;
        let (shares_port, reads, writes) = (writes == 0, reads.max(1), writes.max(1));
        Memory { width, size, reads, writes, shares_port, shows_writes: false }.resources()
            + Resources::logic(tables + address, 0)
    };
    let used = transfer.argument.banks.iter().filter(|bank| is_read(bank) || !bank.writes.is_empty());
    let counters = address + u64::from(layout.banks().ilog2());
    let gathered = 8 * u64::from(transfer.slot_bytes - transfer.piece_bytes) * u64::from(transfer.loads);
    used.map(bank).sum::<Resources>() + Resources::logic(2 * counters, counters + gathered)
}
