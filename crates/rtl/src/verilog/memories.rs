//! Registers and memories, and the ports to those that are outside.

use super::text::{any, literal, range};
use super::{Target, Writer, chosen};
use crate::circuit::{Cell, Home, Ports, Storage};
use crate::{Bank, MemoryPort};

impl Writer<'_, '_> {
    pub(super) fn bank(&self, cell: Cell) -> &Bank {
        &self.face.banks[cell.storage][cell.bank]
    }

    pub(super) fn declare_storages(&mut self) {
        // Ports choose their names first.
        let mut order: Vec<_> = self.circuit.storages.iter().enumerate().collect();
        order.sort_by_key(|(_, storage)| storage.home != Home::Outside);
        self.face.banks = vec![Vec::new(); order.len()];
        for (position, storage) in order {
            let name = if storage.name.is_empty() { "kept" } else { &storage.name };
            let stem = |bank: usize| {
                if storage.ports.len() > 1 { format!("{name}_{bank}") } else { name.to_owned() }
            };
            let banks = storage
                .ports
                .iter()
                .enumerate()
                .map(|(bank, ports)| self.declare_bank(storage, &stem(bank), *ports));
            self.face.banks[position] = banks.collect();
        }
    }

    fn declare_bank(&mut self, storage: &Storage, stem: &str, ports: Ports) -> Bank {
        let (is_outside, is_register) = (storage.home == Home::Outside, storage.layout.is_registers());
        if is_register && !is_outside {
            let value = (ports != Ports::default()).then(|| self.text.names.fresh(stem));
            value.iter().for_each(|name| self.text.declare(name, storage.width()));
            return Bank { value, ..Bank::default() };
        }
        let mut port = |verb: &str, number: usize| {
            let wanted =
                if number == 0 { format!("{stem}_{verb}") } else { format!("{stem}_{verb}{number}") };
            let stem = self.text.names.fresh_stem(&wanted, &["_enable", "_address", "_data"]);
            let port = MemoryPort {
                enable: format!("{stem}_enable"),
                address: (!is_register).then(|| format!("{stem}_address")),
                data: format!("{stem}_data"),
            };
            let address = port.address.iter().map(|address| (address, storage.layout.address_width()));
            for (name, width) in
                [(&port.enable, 1)].into_iter().chain(address).chain([(&port.data, storage.width())])
            {
                match () {
                    () if !is_outside => self.text.declare(name, width),
                    () if verb == "read" && *name == port.data => self.text.input(name, width),
                    () => self.text.output(name, width),
                }
            }
            port
        };
        let reads =
            (0..if is_register { 0 } else { ports.reads }).map(|number| port("read", number)).collect();
        let writes = (0..ports.writes).map(|number| port("write", number)).collect();
        let value = (is_register && ports.reads > 0).then(|| self.text.names.fresh(&format!("{stem}_value")));
        value.iter().for_each(|name| self.text.input(name, storage.width()));
        Bank { value, reads, writes }
    }

    pub(super) fn write_storages(&mut self) {
        self.text.heading("Memories and variables");
        let (mut registers, mut stateful) = (Vec::new(), Vec::new());
        let sharing = self.circuit.banks_with_a_shared_port();
        for (position, storage) in self.circuit.storages.iter().enumerate() {
            let contents = initial_contents(storage);
            for bank in (0..storage.ports.len()).filter(|bank| storage.ports[*bank] != Ports::default()) {
                let (cell, contents) =
                    (Cell { storage: position, bank }, contents.get(bank).map_or(&[][..], Vec::as_slice));
                if storage.home == Home::Outside {
                    self.serve_ports(cell, storage);
                } else if storage.layout.is_registers() && storage.home == Home::Local {
                    registers.extend(self.write_register(cell, storage, contents));
                } else if storage.layout.is_registers() {
                    stateful.extend(self.write_register(cell, storage, contents));
                } else {
                    self.serve_ports(cell, storage);
                    self.write_memory(cell, storage, contents, sharing.contains(&cell));
                }
            }
        }
        self.text.clocked(&registers);
        self.text.clocked_with_other_writers(&stateful);
    }

    fn serve_ports(&mut self, cell: Cell, storage: &Storage) {
        let Bank { reads, writes, .. } = self.bank(cell).clone();
        let reads = reads.iter().enumerate().map(|(number, port)| (Target::Read(cell, number), port, None));
        let writes = writes
            .iter()
            .enumerate()
            .map(|(number, port)| (Target::Write(cell, number), port, Some(&port.data)));
        for (target, port, data) in reads.chain(writes) {
            let address = port.address.as_deref().map(|address| (address, storage.layout.address_width()));
            let operands: Vec<_> =
                address.into_iter().chain(data.map(|data| (data.as_str(), storage.width()))).collect();
            self.serve(target, &port.enable, &operands);
        }
    }

    /// Gives the statement that loads it, if anything does.
    fn write_register(
        &mut self,
        cell: Cell,
        storage: &Storage,
        contents: &[(usize, String)],
    ) -> Option<String> {
        let name = self.bank(cell).value.clone().expect("a local register has a name");
        let first =
            contents.first().map_or_else(|| literal(&0.into(), storage.width()), |(_, first)| first.clone());
        let Some(requests) = self.requests.remove(&Target::Write(cell, 0)) else {
            self.text.assign(&name, &first);
            return None;
        };
        let happens = any(requests.iter().map(|request| request.happens.clone()));
        let load = format!("if ({happens}) {name} <= {};", chosen(&requests, 0, storage.width()));
        Some(if storage.home == Home::Local {
            load
        } else {
            self.text.probes.stateful.push((name.clone(), storage.width()));
            format!("if (reset) {name} <= {first};\nelse {load}")
        })
    }

    fn write_memory(
        &mut self,
        cell: Cell,
        storage: &Storage,
        contents: &[(usize, String)],
        shares_port: bool,
    ) {
        let (Bank { mut reads, mut writes, .. }, size) =
            (self.bank(cell).clone(), storage.layout.bank_size());
        if let (true, [write], [_, read]) = (shares_port, &mut writes[..], &mut reads[..]) {
            let [written, fetched] = [&write, &read]
                .map(|port| self.text.read(port.address.as_ref().expect("a memory has addresses")));
            let (wanted, either) = (
                format!("{}_shared_address", storage.name),
                format!("{} ? {written} : {fetched}", write.enable),
            );
            write.address = Some(self.text.wire(&wanted, storage.layout.address_width(), &either));
            read.address = write.address.clone();
        }
        let name = self.text.names.fresh(&format!("{}_memory", storage.name));
        // The schedule never reads an address in the cycle that writes it, so synthesis need not provide for that.
        self.text.line(format!("(* no_rw_check *) logic {}{name}[{size}];", range(storage.width())));
        let is_initialised = storage.home != Home::Local || writes.is_empty();
        if is_initialised {
            let counters = [(); 3].map(|()| self.text.names.fresh("digit"));
            let zeros = zeroing_loops(&name, size, &counters);
            let listed =
                contents.iter().map(|(address, element)| format!("  {name}[{address}] = {element};"));
            let lines: Vec<_> = (contents.len() < size).then_some(zeros).into_iter().chain(listed).collect();
            self.text.line(format!("initial begin\n{}\nend", lines.join("\n")));
        }
        let mut statements = Vec::new();
        for (port, is_read) in
            writes.iter().map(|port| (port, false)).chain(reads.iter().map(|port| (port, true)))
        {
            let address = self.text.read(port.address.as_ref().expect("a memory has addresses"));
            let (enable, element) = (self.text.read(&port.enable), format!("{name}[{address}]"));
            let (target, source) =
                if is_read { (port.data.clone(), element) } else { (element, self.text.read(&port.data)) };
            self.text.probes.changes.extend((!is_read).then(|| format!("{enable} && {target} !== {source}")));
            statements.push(format!("if ({enable}) {target} <= {source};"));
        }
        if is_initialised {
            self.text.clocked_with_other_writers(&statements);
        } else {
            self.text.clocked(&statements);
        }
        if reads.is_empty() {
            self.text.wire(&format!("{name}_first"), storage.width(), &format!("{name}[0]"));
        }
    }
}

/// Quartus refuses a loop of over 5,000 iterations, so each loop counts one digit of the address.
fn zeroing_loops(memory: &str, size: usize, counters: &[String; 3]) -> String {
    const RADIX: usize = 4096;
    let (mut nests, mut first) = (Vec::new(), 0);
    for top in (0..counters.len()).rev() {
        let count = (size - first) / RADIX.pow(top as u32);
        if count == 0 {
            continue;
        }
        let mut nest = String::new();
        let mut terms = Vec::from_iter((first > 0).then(|| first.to_string()));
        for (digit, counter) in counters[..=top].iter().enumerate().rev() {
            let (end, stride) = (if digit == top { count } else { RADIX }, RADIX.pow(digit as u32));
            nest += &format!("for (int {counter} = 0; {counter} < {end}; {counter}++) ");
            terms.push(if digit == 0 { counter.clone() } else { format!("{stride} * {counter}") });
        }
        nests.push(format!("  {nest}{memory}[{}] = '0;", terms.join(" + ")));
        first += count * RADIX.pow(top as u32);
    }
    nests.join("\n")
}

/// For each bank of a global, the addresses that do not start at zero, with their elements.
fn initial_contents(storage: &Storage) -> Vec<Vec<(usize, String)>> {
    let Home::Global { initial: Some(_), .. } = storage.home else { return Vec::new() };
    let mut banks = vec![Vec::new(); storage.ports.len()];
    for number in 0..storage.layout.shape.iter().product() {
        let (element, (bank, address)) = (storage.initial(number), storage.layout.locate(number));
        banks[bank].extend((element != 0.into()).then(|| (address, literal(&element, storage.width()))));
    }
    banks
}
