//! Moves items between a board's rings and the harness's ends of the host pipes.

use alluvion_ir::{Environment, Fault, FaultKind, HostLink, Outlook};

use crate::Tables;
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
    pub fn offer(&mut self, harness: &Tables, driver: &mut Driver) {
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
        harness: &Tables,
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
        if let Err(fault) = self.shadow.follow(crossed, environment) {
            if fault.kind != FaultKind::Interrupted {
                self.send_last_items(harness, environment);
            }
            return Err(fault);
        }
        for (pipe, bytes) in sizes.iter() {
            self.link.advance(*pipe, *bytes);
        }
        Ok(Traffic {
            moved: !sizes.is_empty(),
            pending: places.iter().position(|place| words[place.pending] != 0),
        })
    }

    /// Gives the host what the design sent before its fault. The hardware knows of no fault: it may still
    /// hold some of those items, or have gone on to wrong ones. So these are the CPU's.
    fn send_last_items(&mut self, harness: &Tables, environment: &mut dyn Environment) {
        let (pipes, mut unsent) = (&harness.host_pipes, self.shadow.take_unsent());
        loop {
            for (number, (pipe, slots)) in pipes.iter().zip(&mut unsent).enumerate() {
                let (bytes, count) = (pipe.port.array.bytes(), self.link.refresh(number).min(slots.len()));
                for (position, item) in slots[..count].chunks_exact(bytes).enumerate() {
                    self.link.run(number, position * bytes)[..bytes].copy_from_slice(item);
                }
                self.link.advance(number, count);
                slots.drain(..count);
            }
            let full: Vec<_> = (0..pipes.len()).filter(|number| !unsent[*number].is_empty()).collect();
            if full.is_empty() || !environment.poll() {
                return;
            }
            let reason = format!("`{}` holds more items than its depth", pipes[full[0]].port.name);
            self.link.wait(&full, &|| vec![Outlook::NeedsHost(reason.clone()); pipes.len() + 1]);
        }
    }
}
