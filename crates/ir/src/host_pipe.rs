//! Streams of the top region whose other end is the host, and how a run reaches that end.

use serde::{Deserialize, Serialize};

use crate::{Function, Key, Port, Record, Type};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostPipe {
    /// Its name and one item.
    pub port: Port,
    pub depth: usize,
    pub to_device: bool,
    /// Whether it is a control register, and not a channel.
    pub register: bool,
    /// For a dynamic pipe, its position among the region's parameters as they were written.
    pub argument: Option<usize>,
}

impl HostPipe {
    /// An item that is a struct of these fields has sidebands.
    const PACKET_FIELDS: [&str; 3] = ["data", "start", "end"];

    /// The width of the data, if two bits for the start and end of a packet follow it.
    pub fn packet_data_width(Record { fields }: &Record, item_shape: &[usize]) -> Option<u32> {
        let is_packet = item_shape.is_empty()
            && fields.iter().map(|(name, _)| name).eq(Self::PACKET_FIELDS)
            && fields[1..].iter().all(|(_, flag)| flag.scalar.width() == 1);
        is_packet.then(|| fields[0].1.scalar.width())
    }

    /// The same for a pipe by its name. Lowering forgets the fields of structs, so this needs the top
    /// function as it was written.
    pub fn packet_width(written: &Function, name: &str) -> Option<u32> {
        let pipe =
            written.body.iter().find(|operation| operation.attributes.get(Key::HOST_PIPE) == Some(name))?;
        let data = &written.values[pipe.result()];
        let Type::Stream(stream) = &data.value_type else { return None };
        Self::packet_data_width(data.record.as_deref()?, stream.item.shape())
    }
}

/// Why something waits, in a design where nothing can move.
#[derive(Clone, Debug)]
pub enum Outlook {
    NeedsHost(String),
    Ended(String),
    Deadlocked(String),
}

/// The design's end of each host pipe, by position. Sizes are in bytes, and of whole items.
pub trait HostLink {
    fn capacity(&self, pipe: usize) -> usize;
    /// How much waits, or how much room there is.
    fn refresh(&mut self, pipe: usize) -> usize;
    /// What follows the first `skip` bytes of that, as far as it is contiguous.
    fn run(&mut self, pipe: usize, skip: usize) -> &mut [u8];
    fn advance(&mut self, pipe: usize, bytes: usize);
    /// Returns once the host has moved one of the pipes since its last refresh, or wants the run to
    /// stop. `explain` gives an outlook for each pipe, and then one for the end of the run.
    fn wait(&mut self, pipes: &[usize], explain: &dyn Fn() -> Vec<Outlook>);
}
