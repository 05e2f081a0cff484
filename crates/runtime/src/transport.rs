//! What carries a pipe's bytes. Each kind shows a window, and then commits the start of it.

use std::sync::Arc;

use alluvion_board::registers::HANDSHAKE;

use crate::hal::{Board, Channel, Direction, Interface};
use crate::{ErrorKind, Result};

pub enum Transport {
    Channel(Channel),
    Register(Register),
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
            if handshake != [0; 8] {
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
            Self::Queue(queue) => Ok(&mut queue.bytes[queue.committed..]),
        }
    }

    #[inline]
    pub fn commit(&mut self, bytes: usize) -> Result<()> {
        match self {
            Self::Channel(channel) => channel.ack_buffer(bytes),
            Self::Register(register) => register.commit(),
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
