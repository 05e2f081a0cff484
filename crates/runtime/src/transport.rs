//! What carries a pipe's bytes. Each kind shows a window, and then commits the start of it.

use std::ops::Range;
use std::sync::Arc;

use alluvion_board::mmd::DATA_PORT;
use alluvion_board::registers::HANDSHAKE;

use crate::discovery::Signal;
use crate::hal::{Board, Channel, Direction, Interface};
use crate::{ErrorKind, Result};

pub enum Transport {
    Channel(Channel),
    Register(Register),
    Ports(Ports),
    Queue(Queue),
}

/// One item at a time, through the kernel interface.
pub struct Register {
    board: Arc<Board>,
    address: usize,
    has_handshake: bool,
    direction: Direction,
    item: Vec<u8>,
    /// Whether the host has its turn: `item` is loaded, or may be stored.
    open: bool,
}

/// One item at a time, through a channel with sidebands. Each port has a part of the item and a buffer
/// of its own, and one acknowledgement commits them all.
pub struct Ports {
    channel: Channel,
    direction: Direction,
    parts: Vec<(u32, Range<usize>)>,
    item: Vec<u8>,
}

/// What a dynamic pipe takes in before its channel exists. It stays until its last mapping is done.
pub struct Queue {
    bytes: Vec<u8>,
    committed: usize,
    replayed: usize,
    pub channel: Option<Channel>,
}

impl Register {
    pub fn new(
        board: &Arc<Board>,
        address: usize,
        has_handshake: bool,
        direction: Direction,
        bytes: usize,
    ) -> Self {
        Self { board: board.clone(), address, has_handshake, direction, item: vec![0; bytes], open: false }
    }

    fn window(&mut self) -> Result<&mut [u8]> {
        if !self.open {
            let mut handshake = [0; 8];
            if self.has_handshake {
                self.board.read(Interface::Kernel, self.address.saturating_add(HANDSHAKE), &mut handshake)?;
            }
            // Intel's runtime reads eight bytes too, and looks at four.
            if handshake[..4] != [0; 4] {
                return Ok(&mut []);
            }
            if self.direction == Direction::ToHost {
                self.board.read(Interface::Kernel, self.address, &mut self.item)?;
            }
            self.open = true;
        }
        Ok(&mut self.item)
    }

    fn commit(&mut self) -> Result<()> {
        self.open = false;
        if self.direction == Direction::ToDevice {
            self.board.write(Interface::Kernel, self.address, &self.item)?;
        }
        if self.has_handshake {
            self.board.write(
                Interface::Kernel,
                self.address.saturating_add(HANDSHAKE),
                &1u64.to_le_bytes(),
            )?;
        }
        Ok(())
    }
}

impl Ports {
    /// A signal of under a byte has no buffer. Earlier builds of alluvion listed such bits of the data.
    pub fn are_needed(signals: &[&Signal]) -> bool {
        signals.iter().any(|signal| signal.port != DATA_PORT) && signals.iter().all(|signal| signal.bits >= 8)
    }

    /// An item has at least `least` bytes. `None` if the signals reach past `most`.
    pub fn new(
        channel: Channel,
        direction: Direction,
        signals: &[&Signal],
        least: usize,
        most: usize,
    ) -> Option<Self> {
        let part = |signal: &&Signal| {
            let start = signal.offset_bits as usize / 8;
            (signal.port, start..start + signal.bits as usize / 8)
        };
        let parts: Vec<_> = signals.iter().map(part).collect();
        let bytes = parts.iter().map(|(_, part)| part.end).fold(least, usize::max);
        (bytes <= most).then(|| Self { channel, direction, parts, item: vec![0; bytes] })
    }

    pub fn item_bytes(&self) -> usize {
        self.item.len()
    }

    /// Visits each port's buffer and its part of the item, both cut to the shorter, as a port may be
    /// narrower than its padded field. Gives the bytes in all, or `None` if a port has none.
    fn for_each_port(&mut self, mut visit: impl FnMut(&mut [u8], &mut [u8])) -> Result<Option<usize>> {
        let mut total = 0;
        for (port, part) in &self.parts {
            let buffer = self.channel.port_buffer(*port)?;
            let count = buffer.len().min(part.len());
            if count == 0 {
                return Ok(None);
            }
            visit(&mut buffer[..count], &mut self.item[part.start..][..count]);
            total += count;
        }
        Ok(Some(total))
    }

    fn window(&mut self) -> Result<&mut [u8]> {
        let reads = self.direction == Direction::ToHost;
        let found = self.for_each_port(|buffer, part| {
            if reads {
                part.copy_from_slice(buffer);
            }
        })?;
        Ok(if found.is_some() { &mut self.item } else { &mut [] })
    }

    fn commit(&mut self) -> Result<()> {
        let writes = self.direction == Direction::ToDevice;
        let total = self.for_each_port(|buffer, part| {
            if writes {
                buffer.copy_from_slice(part);
            }
        })?;
        self.channel.ack_ports(total.unwrap_or(0))
    }
}

impl Queue {
    pub fn new(capacity: usize) -> Result<Self> {
        let refusal = |()| ErrorKind::Memory.with(format!("no memory for a pipe of {capacity} bytes"));
        let bytes = bytemuck::allocation::try_zeroed_vec(capacity).map_err(refusal)?;
        Ok(Self { bytes, committed: 0, replayed: 0, channel: None })
    }
}

impl Transport {
    #[inline]
    pub fn window(&mut self) -> Result<&mut [u8]> {
        match self {
            Self::Channel(channel) => channel.get_buffer(),
            Self::Register(register) => register.window(),
            Self::Ports(ports) => ports.window(),
            Self::Queue(queue) => Ok(&mut queue.bytes[queue.committed..]),
        }
    }

    #[inline]
    pub fn commit(&mut self, bytes: usize) -> Result<()> {
        match self {
            Self::Channel(channel) => channel.ack_buffer(bytes),
            Self::Register(register) => register.commit(),
            Self::Ports(ports) => ports.commit(),
            Self::Queue(queue) => {
                queue.committed += bytes;
                Ok(())
            }
        }
    }

    /// Sends on what was queued, in order, and makes way for the channel once nothing is mapped.
    pub fn replay(&mut self, is_mapped: bool, retired: &mut Vec<u8>) -> Result<()> {
        let Self::Queue(queue) = self else { return Ok(()) };
        let Some(channel) = &mut queue.channel else { return Ok(()) };
        while queue.replayed < queue.committed {
            match channel.push(&queue.bytes[queue.replayed..queue.committed])? {
                0 => return Ok(()),
                sent => queue.replayed += sent,
            }
        }
        if let Some(channel) = queue.channel.take_if(|_| !is_mapped) {
            *retired = std::mem::take(&mut queue.bytes);
            *self = Self::Channel(channel);
        }
        Ok(())
    }
}
