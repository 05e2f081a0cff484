//! The wrapper's part in external memory: where the arrays are, and what ends a run early.

use super::WrapperBuilder;
use super::registers::Control;
use crate::bus::signals::full_signals;
use crate::bus::{Bus, ExternalArray, Failure};
use crate::interface::MemoryInterface;
use crate::netlist::Direction::{Input, Output};
use crate::netlist::{Arithmetic, Expression, Form, Signal, Template};

impl WrapperBuilder {
    pub(super) fn add_memory_ports(&mut self, memory: &MemoryInterface) {
        for stem in &memory.stems {
            for (name, ..) in full_signals(8 * memory.bus.bytes as u32).iter() {
                self.pass_through(&format!("{stem}_{name}"));
            }
        }
    }

    /// The first phase lasts long enough for the sum to settle.
    fn bytes_of(&mut self, array: &ExternalArray, rows: Option<Signal>, width: u32) -> Signal {
        let name = format!("{}_bytes", array.name);
        let Some(rows) = rows else {
            return self.builder.wire(&name, Expression::constant(array.most_bytes(), width));
        };
        let places = (0..width.min(usize::BITS)).filter(|place| array.row_bytes >> place & 1 == 1);
        let terms = places.map(|place| {
            let zeros = (place > 0).then(|| Expression::constant(0, place));
            Expression::concatenate([rows.field(0, width - place, false)].into_iter().chain(zeros))
        });
        let sum = terms.reduce(|sum, term| Expression::arithmetic(Arithmetic::Add, false, sum, term));
        self.builder.delayed(&name, Expression::always(), sum.expect("a row has bytes"))
    }

    pub(super) fn watch_memory(&mut self, memory: &MemoryInterface, control: &Control, done: Signal) {
        self.builder.heading("The arrays in memory");
        let (bus, mut places) = (&memory.bus, Vec::new());
        let size_bits = (0..bus.ports.len()).map(|port| bus.size_bits(port)).max().unwrap_or(1);
        for (array, ports) in bus.arrays.iter().zip(&memory.arrays) {
            let (start, bytes) = (
                control.held[array.position],
                self.bytes_of(array, control.rows.get(&array.position).copied(), size_bits),
            );
            self.connect_core(&ports.address, start);
            for port in ports.bytes.iter() {
                self.connect_core(port, bytes.slice(0, bus.size_bits(array.port)));
            }
            places.push([start, bytes]);
        }
        let checks = self.builder.delayed(
            "checks",
            Expression::always(),
            !self.reset & control.enters & control.phase.bit(0),
        );
        let (is_checked, overlap) = self.add_overlap_check(&bus.arrays, &places, checks);
        let refusal = if bus.is_aligned { self.add_alignment_check(bus, &places, overlap) } else { overlap };

        self.builder.heading("Failures");
        let (status, quiet) = (self.core_signal(&memory.status), self.core_signal(&memory.quiet));
        let any = |signal: Signal| Expression { width: 1, form: Form::AnyBit(signal) };
        let aborts = self.builder.declare("aborts", 1);
        self.builder.register(aborts, [(Expression::always(), !self.reset & !aborts & any(status) & quiet)]);
        self.connect_core("reset", self.reset | aborts);
        self.builder.assign(control.leaves, is_checked | done | aborts);
        self.builder.assign(control.failed, is_checked & any(refusal) | aborts);
        let cleared = (self.reset | control.launches, Expression::constant(0, 32));
        self.builder.register(
            control.status,
            [cleared, (is_checked.into(), refusal.into()), (aborts.into(), status.into())],
        );
    }

    /// The status for the first array that starts inside a beat, or else `otherwise`.
    fn add_alignment_check(&mut self, bus: &Bus, places: &[[Signal; 2]], otherwise: Signal) -> Signal {
        let status = bus.arrays.iter().zip(places).rfold(otherwise.into(), |later, (array, [start, _])| {
            let status = Expression::constant(Failure::Misaligned.status(array.position), 32);
            Expression::select(start.slice(0, bus.lane_bits()).equals(0), later, status)
        });
        self.builder.wire("refusal", status)
    }

    /// Gives the cycle in which it ends, and then the status.
    fn add_overlap_check(
        &mut self,
        arrays: &[ExternalArray],
        places: &[[Signal; 2]],
        begins: Signal,
    ) -> (Signal, Signal) {
        let matters = |(position, written): (usize, &ExternalArray)| {
            let is_exposed = |(other, array): (usize, &ExternalArray)| {
                other != position && (array.is_written || !array.is_copied)
            };
            written.is_written && arrays.iter().enumerate().any(is_exposed)
        };
        if !arrays.iter().enumerate().any(matters) {
            let all = Expression::concatenate(places.iter().map(|place| place[1].into()));
            self.builder.wire("unused_sizes", all);
            return (begins, self.builder.wire("overlap", Expression::constant(0, 32)));
        }
        let array_bits = arrays.len().next_power_of_two().ilog2();
        let [ends, found, array] = [("is_checked", 1), ("overlaps", 1), ("overlapping", array_bits)]
            .map(|(name, width)| self.builder.declare(name, width));
        let all =
            |which: usize| Expression::concatenate(places.iter().rev().map(|place| place[which].into()));
        let flags = |flag: fn(&ExternalArray) -> bool| {
            Expression::concatenate(arrays.iter().rev().map(|array| Expression::constant(flag(array), 1)))
        };
        let ports = [
            ("clock", Input, self.clock.into()),
            ("reset", Input, self.reset.into()),
            ("begins", Input, begins.into()),
            ("starts", Input, all(0)),
            ("sizes", Input, all(1)),
            ("written", Input, flags(|array| array.is_written)),
            ("exposed", Input, flags(|array| array.is_written || !array.is_copied)),
            ("ends", Output, ends.into()),
            ("found", Output, found.into()),
            ("array", Output, array.into()),
        ];
        let (module, template) = (
            self.module_name("axi_overlap"),
            Template::AxiOverlap { arrays: arrays.len() as u32, size_bits: places[0][1].width },
        );
        self.builder.template_instance("overlap", &module, template, ports);
        let status = |(number, own): (usize, &ExternalArray)| {
            (array.equals(number), Expression::constant(Failure::Overlap.status(own.position), 32))
        };
        let status = Expression::one_of(arrays.iter().enumerate().map(status), 32);
        (ends, self.builder.wire("overlap", Expression::select(found, status, Expression::constant(0, 32))))
    }
}
