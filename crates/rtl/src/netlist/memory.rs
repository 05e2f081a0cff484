//! Memories. Each is a module of its own, so that a user can put a macro in its place.
//!
//! A read shows its element from the cycle after its enable until the next enable. No cycle reads an address
//! that it writes.

use std::sync::Arc;

use alluvion_ir::BigInt;
use rustc_hash::FxHashMap;

use super::{Body, Direction, Expression, Module, ModuleBuilder, Names, Signal};
use crate::part::{MemoryStyle, MemoryUse};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MemoryShape {
    pub width: u32,
    pub size: usize,
    /// If it has contents at the start: the addresses that do not hold zero, with their elements.
    pub contents: Option<Vec<(usize, BigInt)>>,
    /// How it must be built, if the user has said, or if a named chip's schedule and estimates count on that.
    pub style: Option<MemoryStyle>,
}

/// The three signals of a port, or what is connected to them.
#[derive(Clone)]
pub struct MemoryAccess<Wire> {
    pub enable: Wire,
    pub address: Wire,
    pub data: Wire,
}

impl MemoryAccess<Signal> {
    /// A write's enable may have a bit for each of several equal fields of the data. For each field, this gives
    /// the subscripts of that bit and of the field, as SystemVerilog writes them.
    pub fn fields(&self) -> Vec<(String, String)> {
        if self.enable.width == 1 {
            return vec![Default::default()];
        }
        let bits = self.data.width / self.enable.width;
        (0..self.enable.width)
            .map(|field| (format!("[{field}]"), format!("[{} +: {bits}]", field * bits)))
            .collect()
    }
}

pub struct Memory {
    pub shape: MemoryShape,
    pub writes: Vec<MemoryAccess<Signal>>,
    /// One that has the first write's address makes one port of a block RAM with it.
    pub reads: Vec<MemoryAccess<Signal>>,
}

impl Memory {
    /// The name of the array inside the module.
    pub const ELEMENTS: &str = "elements";

    pub fn usage(&self) -> MemoryUse {
        let shares = |write: &MemoryAccess<_>| self.reads.iter().any(|read| read.address == write.address);
        MemoryUse {
            reads: self.reads.len() as u64,
            writes: self.writes.len() as u64,
            fields: self.writes.first().map_or(1, |write| write.enable.width.into()),
            shares_port: self.writes.first().is_some_and(shares),
            style: self.shape.style,
            ..MemoryUse::plain(self.shape.width, self.shape.size, false)
        }
    }
}

/// The array's name, its shape, the bits of each write's enable, and whether each read has the write's address.
type MemoryKey = (String, MemoryShape, Vec<u32>, Vec<bool>);

/// Banks of one array that are alike are instances of one module.
#[derive(Default)]
pub struct MemoryModules(FxHashMap<MemoryKey, Arc<Module>>);

impl MemoryModules {
    /// The module for these accesses, and its connections. `wanted` names a new module.
    pub fn connect(
        &mut self,
        wanted: String,
        module_names: &mut Names,
        shape: MemoryShape,
        clock: Signal,
        writes: Vec<MemoryAccess<Expression>>,
        reads: Vec<MemoryAccess<Expression>>,
    ) -> (Arc<Module>, Vec<(Signal, Expression)>) {
        let shares =
            |read: &MemoryAccess<_>| writes.first().is_some_and(|write| write.address == read.address);
        let key = (
            wanted,
            shape,
            writes.iter().map(|write| write.enable.width).collect(),
            reads.iter().map(shares).collect(),
        );
        let module = self.0.entry(key).or_insert_with_key(|key| new_module(&module_names.fresh(&key.0), key));
        let Body::Memory(memory) = &module.body else { unreachable!("it was made as a memory") };
        let mut connections = vec![(module.clock(), clock.into())];
        for (port, access) in memory.writes.iter().chain(&memory.reads).zip(writes.into_iter().chain(reads)) {
            connections.push((port.enable, access.enable));
            if connections.iter().all(|(connected, _)| *connected != port.address) {
                connections.push((port.address, access.address));
            }
            connections.push((port.data, access.data));
        }
        (module.clone(), connections)
    }
}

fn new_module(name: &str, (_, shape, enables, sharing): &MemoryKey) -> Arc<Module> {
    let mut builder = ModuleBuilder::default();
    builder.signal("clock", 1, Direction::Input);
    let address_width = shape.size.next_power_of_two().ilog2().max(1);
    let mut port = |verb: &str, number: usize, fields: u32, address: Option<Signal>, data: Direction| {
        let stem = if number == 0 { verb.to_owned() } else { format!("{verb}{number}") };
        MemoryAccess {
            enable: builder.signal(format!("{stem}_enable"), fields, Direction::Input),
            address: address.unwrap_or_else(|| {
                builder.signal(format!("{stem}_address"), address_width, Direction::Input)
            }),
            data: builder.signal(format!("{stem}_data"), shape.width, data),
        }
    };
    let writes: Vec<_> = enables
        .iter()
        .enumerate()
        .map(|(number, fields)| port("write", number, *fields, None, Direction::Input))
        .collect();
    let mut reads = Vec::new();
    for (number, shares) in sharing.iter().enumerate() {
        reads.push(port("read", number, 1, shares.then(|| writes[0].address), Direction::Output));
    }
    let title = vec![
        format!(
            "A memory of {} elements of {} bits. A read shows its element from the next cycle",
            shape.size, shape.width
        ),
        "until the next read. No cycle reads an address that it writes.".into(),
    ];
    builder.finish(name, title, |_| Body::Memory(Memory { shape: shape.clone(), writes, reads }))
}
