//! Moves items between a board's rings and the harness's ends of the host pipes.

use alluvion_ir::{Fault, HostLink};

use crate::Harness;
use crate::driver::Driver;
use crate::slots::{pack, unpack};
use crate::words::words_of;

#[derive(Default)]
pub struct Traffic {
    /// Whether an item crossed.
    pub moved: bool,
    /// A pipe in which the design offers an item that the host has not taken.
    pub pending: Option<usize>,
}

impl Harness {
    /// Tells the harness what the host has sent, and has room for.
    pub(crate) fn offer(&self, link: &mut dyn HostLink, driver: &mut Driver) {
        for (number, (pipe, words)) in self.host_pipes.iter().zip(&self.map.pipes).enumerate() {
            let (bytes, size) = (pipe.port.array.bytes(), words_of(self.interface.pipes[number].width));
            let count = (link.refresh(number) / bytes).min(words.capacity);
            driver.write(words.count, &[count as u32]);
            driver.write(words.moved, &[0]);
            if pipe.to_device {
                let mut items = vec![0; count * size];
                for (position, item) in items.chunks_exact_mut(size).enumerate() {
                    pack(pipe.port.array.element, &link.run(number, position * bytes)[..bytes], item);
                }
                driver.write(words.items, &items);
            }
        }
    }

    /// Shows the host what has crossed since the offer.
    pub(crate) fn settle(&self, link: &mut dyn HostLink, driver: &mut Driver) -> Result<Traffic, Fault> {
        let mut traffic = Traffic::default();
        for (number, (pipe, words)) in self.host_pipes.iter().zip(&self.map.pipes).enumerate() {
            let (bytes, size) = (pipe.port.array.bytes(), words_of(self.interface.pipes[number].width));
            let state = driver.read(words.moved, words.items - words.moved, None)?;
            let moved = state[0] as usize;
            if state[words.pending - words.moved] != 0 {
                traffic.pending = Some(number);
            }
            if moved == 0 {
                continue;
            }
            if !pipe.to_device {
                for (position, item) in
                    driver.read(words.items, moved * size, None)?.chunks_exact(size).enumerate()
                {
                    unpack(pipe.port.array.element, item, &mut link.run(number, position * bytes)[..bytes]);
                }
            }
            link.advance(number, moved * bytes);
            traffic.moved = true;
        }
        Ok(traffic)
    }
}
