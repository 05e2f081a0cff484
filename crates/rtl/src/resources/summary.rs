//! What an instance takes, and which bits of its arrays and streams matter to it. Synthesis flattens the
//! design, so a caller's memory keeps only the bits that its callees need.

use std::rc::Rc;

use alluvion_ir::BigInt;
use rustc_hash::FxHashMap;

use super::{Resources, function};
use crate::Design;
use crate::circuit::{Binding, Circuit, Launch, Stream};

pub struct Summary {
    pub function: String,
    pub own: Resources,
    /// Of the streams that it declares.
    pub queues: Resources,
    /// One for each launch, in the order of the steps.
    pub callees: Vec<Rc<Summary>>,
    /// For each storage, the places in an element that it reads.
    pub read: Vec<Vec<bool>>,
    /// For each stream, the places in an item that it needs.
    pub taken: Vec<Vec<bool>>,
}

/// A function, and the constants that it is given and reads, by its storage.
type Instance<'design> = (&'design str, Vec<(usize, BigInt)>);

pub fn include(places: &mut [bool], more: impl IntoIterator<Item = bool>) {
    places.iter_mut().zip(more).for_each(|(place, also)| *place |= also);
}

fn launches(circuit: &Circuit) -> impl Iterator<Item = &Launch> {
    circuit.states.iter().flat_map(|state| &state.launches)
}

fn instance<'design>(design: &Design, launch: &'design Launch) -> Instance<'design> {
    let callee = &design.circuits[&launch.callee];
    let constant = |pair: (&Binding, &Binding)| match pair {
        (Binding::Storage(inner, _), Binding::Constant(value))
            if callee.storages[*inner].ports[0].reads > 0 =>
        {
            Some((*inner, value.clone()))
        }
        _ => None,
    };
    (&launch.callee, callee.parameters.iter().zip(&launch.arguments).filter_map(constant).collect())
}

impl Summary {
    pub fn of_top(design: &Design) -> Rc<Self> {
        let top = design.circuits.last().expect("there is a top function").0;
        Self::of(design, (top, Vec::new()), &mut FxHashMap::default())
    }

    fn of<'design>(
        design: &'design Design,
        wanted: Instance<'design>,
        known: &mut FxHashMap<Instance<'design>, Rc<Self>>,
    ) -> Rc<Self> {
        if let Some(summary) = known.get(&wanted) {
            return summary.clone();
        }
        let circuit = &design.circuits[wanted.0];
        let callees =
            launches(circuit).map(|launch| Self::of(design, instance(design, launch), known)).collect();
        let mut summary = function::summarize(design, circuit, &wanted.1, callees);
        summary.function = wanted.0.to_owned();
        summary.count_queues(design, circuit);
        known.entry(wanted).or_insert(Rc::new(summary)).clone()
    }

    /// With nothing counted yet.
    pub fn new(circuit: &Circuit, callees: Vec<Rc<Self>>) -> Self {
        // The host needs every bit.
        let taken =
            |stream: &Stream| vec![stream.is_written && stream.host_pipe.is_some(); stream.width as usize];
        Self {
            function: String::new(),
            own: Resources::default(),
            queues: Resources::default(),
            callees,
            read: circuit.storages.iter().map(|storage| vec![false; storage.width() as usize]).collect(),
            taken: circuit.streams.iter().map(taken).collect(),
        }
    }

    fn count_queues(&mut self, design: &Design, circuit: &Circuit) {
        for (launch, callee) in launches(circuit).zip(&self.callees) {
            for pair in design.circuits[&launch.callee].parameters.iter().zip(&launch.arguments) {
                if let (Binding::Stream(inner), Binding::Stream(outer)) = pair {
                    include(&mut self.taken[*outer], callee.taken[*inner].iter().copied());
                }
            }
        }
        for (stream, taken) in circuit.streams.iter().zip(&self.taken) {
            let width = taken.iter().filter(|is_taken| **is_taken).count();
            self.queues +=
                stream.depth.map(|depth| Resources::of_stream(width as u32, depth)).unwrap_or_default();
        }
    }
}
