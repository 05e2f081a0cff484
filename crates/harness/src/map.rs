//! Gives the pipes, the probes and the arguments their words.

use alluvion_cosimulation::words::{ArgumentWords, CONTROLS, Map, PipeWords, Place, words_of};
use alluvion_ir::HostPipe;
use alluvion_ir::storage::BankLayout;
use alluvion_rtl::{Argument, Interface};

/// The most items that cross a pipe between two pauses.
const BATCH: usize = 256;

fn offsets(layout: &BankLayout) -> Vec<Vec<usize>> {
    let axes = if layout.banks() == 1 { 0 } else { layout.shape.len() };
    let along = |axis: usize| {
        let stride: usize = layout.shape[axis + 1..].iter().product();
        let places = (0..layout.shape[axis]).map(|subscript| layout.locate(subscript * stride));
        places.map(|(bank, address)| bank * layout.bank_size() + address).collect()
    };
    (0..axes).map(along).collect()
}

pub fn allocate(interface: &Interface, host_pipes: &[HostPipe], probe_words: usize) -> Map {
    let mut end = CONTROLS;
    let mut take = |words: usize| {
        end += words;
        end - words
    };
    let pipe = |(pipe, host): (&alluvion_rtl::Pipe, &HostPipe)| {
        let (capacity, [count, moved, pending]) = (host.depth.clamp(1, BATCH), [1; 3].map(&mut take));
        let item = words_of(pipe.width);
        PipeWords { count, moved, pending, items: take(capacity * item), item, capacity }
    };
    let pipes = interface.pipes.iter().zip(host_pipes).map(pipe).collect();
    let probes = take(probe_words);
    let argument = |(position, Argument { layout, width, .. }): (usize, &Argument)| {
        if interface.external(position).is_some() {
            return ArgumentWords { place: Place::External(take(2)), slots: 0, offsets: Vec::new() };
        } else if layout.is_dynamic() {
            return ArgumentWords { place: Place::Open(take(2)), slots: 0, offsets: Vec::new() };
        }
        let slots = layout.banks() * layout.bank_size();
        ArgumentWords { place: Place::At(take(slots * words_of(*width))), slots, offsets: offsets(layout) }
    };
    let arguments = interface.arguments.iter().enumerate().map(argument).collect();
    Map { probes, pipes, arguments, end }
}
