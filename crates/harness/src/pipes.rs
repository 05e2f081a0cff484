//! Moves items between a board's rings and the harness's ends of the host pipes.

use alluvion_ir::{Environment, Fault, HostLink};

use crate::Harness;
use crate::driver::Driver;
use crate::shadow::Shadow;
use crate::slots::{pack, unpack};

#[derive(Default)]
pub struct Traffic {
    /// Whether an item crossed.
    pub moved: bool,
    /// A pipe in which the design offers an item that the host has not taken.
    pub pending: Option<usize>,
}

/// The host of a run that has pipes.
pub struct Host {
    pub link: Box<dyn HostLink>,
    pub shadow: Shadow,
}

impl Host {
    /// Tells the harness what the host has sent, and has room for.
    pub fn offer(&mut self, harness: &Harness, driver: &mut Driver) {
        for (number, (pipe, words)) in harness.host_pipes.iter().zip(&harness.map.pipes).enumerate() {
            let bytes = pipe.port.array.bytes();
            let count = (self.link.refresh(number) / bytes).min(words.capacity);
            driver.write(words.count, &[count as u32]);
            driver.write(words.moved, &[0]);
            if pipe.to_device {
                let mut items = vec![0; count * words.item];
                for (position, item) in items.chunks_exact_mut(words.item).enumerate() {
                    pack(pipe.port.array.element, &self.link.run(number, position * bytes)[..bytes], item);
                }
                driver.write(words.items, &items);
            }
        }
    }

    /// Shows the host what has crossed since the offer, once the CPU has found no fault on the way there.
    pub fn settle(
        &mut self,
        harness: &Harness,
        words: &[u32],
        environment: &mut dyn Environment,
    ) -> Result<Traffic, Fault> {
        let (mut crossed, places) = (Vec::new(), &harness.map.pipes);
        for (number, (pipe, place)) in harness.host_pipes.iter().zip(places).enumerate() {
            let (bytes, mut slots) = (pipe.port.array.bytes(), Vec::new());
            let items = words[place.items..].chunks_exact(place.item).take(words[place.moved] as usize);
            for item in items {
                let slot = &mut self.link.run(number, slots.len())[..bytes];
                if !pipe.to_device {
                    unpack(pipe.port.array.element, item, slot);
                }
                slots.extend_from_slice(slot);
            }
            crossed.push(slots);
        }
        let sizes: Vec<_> =
            crossed.iter().map(Vec::len).enumerate().filter(|(_, bytes)| *bytes > 0).collect();
        self.shadow.follow(crossed, environment)?;
        sizes.iter().for_each(|(pipe, bytes)| self.link.advance(*pipe, *bytes));
        Ok(Traffic {
            moved: !sizes.is_empty(),
            pending: places.iter().position(|place| words[place.pending] != 0),
        })
    }
}
