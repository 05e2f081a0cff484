//! Registers, the ports of memories, and the ports to storage that is outside.

use alluvion_ir::{BigInt, Scalar};
use num_traits::Zero;

use super::memories::MemoryBank;
use super::ports::PortCount;
use super::{FunctionAssembler, SharedPort, any_happens, selected_operand};
use crate::circuit::{BankId, Buffers, Home, Storage};
use crate::interface::{Bank, MemoryPort};
use crate::netlist::{Direction, Expression, Item, Register, Signal};

/// The addresses of a bank that do not start at zero, with their elements' bits.
pub type Contents = Vec<(usize, BigInt)>;

pub fn bank_name(storage: &Storage, bank: usize) -> String {
    let name = if storage.name.is_empty() { "kept" } else { &storage.name };
    if storage.layout.banks() > 1 { format!("{name}_{bank}") } else { name.to_owned() }
}

impl FunctionAssembler<'_, '_> {
    pub(super) fn bank(&self, bank: BankId) -> &Bank<Signal> {
        &self.banks[bank.storage][bank.bank]
    }

    pub(super) fn declare_storages(&mut self) {
        self.banks = self.circuit.storages.keys().map(|_| Vec::new()).collect();
        // Ports choose their names first.
        let mut order: Vec<_> = self.circuit.storages.iter().collect();
        order.sort_by_key(|(_, storage)| storage.home != Home::Outside);
        for (id, storage) in order {
            for (number, count) in self.ports.banks[id].iter().enumerate() {
                let bank = self.declare_bank(storage, &bank_name(storage, number), *count);
                self.banks[id].push(bank);
            }
        }
    }

    fn declare_bank(&mut self, storage: &Storage, stem: &str, count: PortCount) -> Bank<Signal> {
        let (is_outside, is_register) = (storage.home == Home::Outside, storage.layout.is_registers());
        let mut bank = Bank { value: None, reads: Vec::new(), writes: Vec::new() };
        if is_register && !is_outside {
            bank.value = (count != PortCount::default()).then(|| self.builder.declare(stem, storage.width()));
            return bank;
        }
        let address_width = storage.layout.address_width() + storage.buffers.map_or(0, Buffers::width);
        let mut port = |verb: &str, number: usize, data: Direction| {
            let wanted =
                if number == 0 { format!("{stem}_{verb}") } else { format!("{stem}_{verb}{number}") };
            let stem = self.builder.names.fresh_stem(&wanted, &["_enable", "_address", "_data"]);
            let mut signal = |ending: &str, width: u32, direction: Direction| {
                self.builder.signal(
                    format!("{stem}_{ending}"),
                    width,
                    if is_outside { direction } else { Direction::Internal },
                )
            };
            MemoryPort {
                enable: signal("enable", 1, Direction::Output),
                address: (!is_register).then(|| signal("address", address_width, Direction::Output)),
                data: signal("data", storage.width(), data),
            }
        };
        if !is_register {
            bank.reads = (0..count.reads).map(|number| port("read", number, Direction::Input)).collect();
        }
        bank.writes = (0..count.writes).map(|number| port("write", number, Direction::Output)).collect();
        if is_register && count.reads > 0 {
            let name = self.builder.names.fresh(&format!("{stem}_value"));
            bank.value = Some(self.builder.signal(name, storage.width(), Direction::Input));
        }
        bank
    }

    pub(super) fn add_storages(&mut self) {
        self.builder.heading("Memories and variables");
        let sharing =
            self.ports.banks_with_a_shared_port(self.scheduled, self.design.part.block_ram.min_words);
        for (id, storage) in &self.circuit.storages {
            let mut memories = Vec::new();
            for (number, contents) in initial_contents(storage).into_iter().enumerate() {
                let bank = BankId { storage: id, bank: number };
                if self.ports.count(bank) == PortCount::default() {
                    continue;
                }
                if storage.home == Home::Outside {
                    self.serve_ports(bank);
                } else if storage.layout.is_registers() {
                    self.add_register(bank, storage, contents);
                } else {
                    let needs_write_port = storage.memory.ports.is_limited()
                        && self.ports.count(bank).reads > storage.ports.reads_beside_write;
                    let shares_port = needs_write_port || sharing.contains(&bank);
                    memories.push(MemoryBank { bank, contents, shares_port });
                }
            }
            self.add_memories(storage, memories);
        }
    }

    pub(super) fn serve_ports(&mut self, bank: BankId) {
        let Bank { reads, writes, .. } = self.bank(bank).clone();
        for (number, port) in reads.into_iter().enumerate() {
            self.serve(SharedPort::Read(bank, number), port.enable, port.address);
        }
        for (number, port) in writes.into_iter().enumerate() {
            self.serve(
                SharedPort::Write(bank, number),
                port.enable,
                port.address.into_iter().chain([port.data]),
            );
        }
    }

    fn add_register(&mut self, bank: BankId, storage: &Storage, mut contents: Contents) {
        let signal = self.bank(bank).value.expect("a local register has a signal");
        let first = Expression::constant(contents.pop().unwrap_or_default().1, signal.width);
        let Some(requests) = self.requests.remove(&SharedPort::Write(bank, 0)) else {
            return self.builder.assign(signal, first);
        };
        let is_stateful = storage.home != Home::Local;
        let mut loads = vec![(any_happens(&requests), selected_operand(&requests, 0, signal.width))];
        if is_stateful {
            loads.insert(0, (self.reset.into(), first));
        }
        self.builder.items.push(Item::Register(Register { signal, loads, is_stateful }));
    }
}

/// For each bank.
fn initial_contents(storage: &Storage) -> Vec<Contents> {
    let mut banks = vec![Vec::new(); storage.layout.banks()];
    if let Home::Global { initial: Some(_), .. } = storage.home {
        for number in 0..storage.layout.shape.iter().product() {
            let element = storage.initial(number);
            if !element.is_zero() {
                let (bank, address) = storage.layout.locate(number);
                banks[bank].push((address, Scalar::unsigned(storage.width()).wrap(element)));
            }
        }
    }
    banks
}
