//! The memories of an array's banks. Banks that are always used at one address are fields of one wide memory,
//! and a constant table with more reads than one memory takes is copied.

use std::collections::BTreeMap;

use alluvion_ir::BigInt;
use indexmap::IndexMap;

use super::storage::{Contents, bank_name};
use super::{FunctionAssembler, Request, SharedPort};
use crate::circuit::{BankId, Home, Storage};
use crate::interface::MemoryPort;
use crate::netlist::{Expression, Item, MemoryAccess, MemoryShape, Signal};
use crate::part::MemoryUse;

/// Simulators slow down on wider words, and a row of block RAMs this wide wastes next to nothing.
const MAX_WORD_BITS: u32 = 2304;

pub struct MemoryBank {
    pub bank: BankId,
    pub contents: Contents,
    /// Whether its write and its last read can be one port of a block RAM.
    pub shares_port: bool,
}

/// Everything that decides when and where a bank is used, apart from whether a write happens.
#[derive(PartialEq, Eq, Hash)]
enum Pattern {
    Alone(BankId),
    Ports { reads: Vec<Vec<Expression>>, write: Option<Vec<Expression>>, shares_port: bool },
}

fn access(port: &MemoryPort<Signal>) -> MemoryAccess<Expression> {
    let address = port.address.expect("a memory has addresses").into();
    MemoryAccess { enable: port.enable.into(), address, data: port.data.into() }
}

impl FunctionAssembler<'_, '_> {
    pub(super) fn add_memories(&mut self, storage: &Storage, banks: Vec<MemoryBank>) {
        let mut groups = IndexMap::<Pattern, Vec<MemoryBank>>::new();
        for bank in banks {
            groups.entry(self.pattern(&bank).unwrap_or(Pattern::Alone(bank.bank))).or_default().push(bank);
        }
        for group in groups.values() {
            for fields in group.chunks((MAX_WORD_BITS / storage.width()).max(1) as usize) {
                self.add_memory(storage, fields);
            }
        }
    }

    fn pattern(&self, MemoryBank { bank, shares_port, .. }: &MemoryBank) -> Option<Pattern> {
        let count = self.ports.count(*bank);
        if count.reads == 0 || count.writes > 1 {
            return None;
        }
        let mut reads = Vec::new();
        for number in 0..count.reads {
            let requests = self.requests.get(&SharedPort::Read(*bank, number))?;
            let whole = |request: &Request| {
                [&request.happens, &request.selects, &request.operands[0]].map(Clone::clone)
            };
            reads.push(requests.iter().flat_map(whole).collect());
        }
        let mut write = None;
        if count.writes == 1 {
            let (last, earlier) = self.requests.get(&SharedPort::Write(*bank, 0))?.split_last()?;
            // The address is the last one's, unless another is selected.
            let choice = |request: &Request| [request.selects.clone(), request.operands[0].clone()];
            write = Some(earlier.iter().flat_map(choice).chain([last.operands[0].clone()]).collect());
        }
        Some(Pattern::Ports { reads, write, shares_port: *shares_port })
    }

    /// The first bank is the lowest field.
    fn add_memory(&mut self, storage: &Storage, fields: &[MemoryBank]) {
        let name = bank_name(storage, fields[0].bank.bank);
        let name = if fields.len() > 1 { format!("{name}_wide") } else { name };
        self.builder.items.push(Item::Source(storage.span.clone()));
        let is_written_together = self.is_written_together(fields);
        for field in fields {
            self.serve_ports(field.bank);
        }
        let first = self.bank(fields[0].bank).clone();
        let mut writes: Vec<_> = first.writes.iter().map(access).collect();
        let mut reads: Vec<_> = first.reads.iter().map(access).collect();
        let width = storage.width() * fields.len() as u32;
        if fields.len() > 1 {
            if let [write] = &mut writes[..] {
                let ports: Vec<_> =
                    fields.iter().rev().map(|field| access(&self.bank(field.bank).writes[0])).collect();
                write.data = Expression::concatenate(ports.iter().map(|port| port.data.clone()));
                if !is_written_together {
                    write.enable = Expression::concatenate(ports.into_iter().map(|port| port.enable));
                }
            }
            for (number, read) in reads.iter_mut().enumerate() {
                let word = self.builder.declare(&format!("{name}_data"), width);
                for (field, position) in fields.iter().zip(0..) {
                    let data = self.bank(field.bank).reads[number].data;
                    self.builder.assign(data, word.slice(position * data.width, data.width));
                }
                read.data = word.into();
            }
        }
        if let (true, [write], [.., read]) = (fields[0].shares_port, &mut writes[..], &mut reads[..]) {
            let is_writing =
                Expression::any(fields.iter().map(|field| self.bank(field.bank).writes[0].enable));
            let either = Expression::select(is_writing, write.address.clone(), read.address.clone());
            write.address = self.builder.wire(&format!("{name}_shared_address"), either).into();
            read.address = write.address.clone();
        }
        let contents =
            (storage.home != Home::Local || writes.is_empty()).then(|| joined_contents(storage, fields));
        let (part, size) = (self.design.part, storage.words());
        let usage = MemoryUse {
            width: width.into(),
            writes: writes.len() as u64,
            fields: writes.first().map_or(1, |write| write.enable.width.into()),
            ..storage.bank_use()
        };
        let style = (part.chip.is_some() || usage.style.is_some()).then(|| usage.form(part).style);
        let shape = MemoryShape { width, size, contents, style };
        let copies = if storage.is_constant() {
            reads.chunks(storage.ports.reads).map(<[_]>::to_vec).collect()
        } else {
            vec![reads]
        };
        for reads in copies {
            let design = &mut *self.design;
            let wanted = format!("{}_{}_memory", design.top, storage.name);
            let (module, connections) = design.memories.connect(
                wanted,
                &mut design.module_names,
                shape.clone(),
                self.clock,
                writes.clone(),
                reads,
            );
            self.builder.instance(&format!("{name}_memory"), module, connections);
        }
    }

    /// Whether every write goes to all these banks, so that one enable serves.
    fn is_written_together(&self, fields: &[MemoryBank]) -> bool {
        let conditions = |field: &MemoryBank| {
            let requests = self.requests.get(&SharedPort::Write(field.bank, 0)).into_iter().flatten();
            requests.map(|request| &request.happens)
        };
        fields.iter().all(|field| conditions(field).eq(conditions(&fields[0])))
    }
}

fn joined_contents(storage: &Storage, fields: &[MemoryBank]) -> Contents {
    let mut words = BTreeMap::<usize, BigInt>::new();
    for (field, position) in fields.iter().zip(0..) {
        for (address, element) in &field.contents {
            *words.entry(*address).or_default() += element << (position * storage.width());
        }
    }
    words.into_iter().collect()
}
