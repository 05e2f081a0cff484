//! External memory, as the model gives it, and checks of the ports that lead to it.

use alluvion_cosimulation::words::{Map, Place};
use alluvion_rtl::MemoryInterface;
use alluvion_rtl::bus::signals::full_signals;
use alluvion_rtl::bus::{MemoryModel, PAGE_BYTES};

use super::{Writer, indented};

/// The rings hold twice as many bursts as a port can have in flight.
const RING_BITS: usize = 11;

impl Writer {
    pub(super) fn memory(&mut self, memory: &MemoryInterface, map: &Map) {
        let (bus, mut places) = (&memory.bus, Vec::new());
        let (MemoryModel { latency, write_burst, write_latency, .. }, (beats, idle)) =
            (bus.model, bus.model.rhythm());
        self.declarations.push(format!(
            "localparam int LATENCY = {latency}, WRITE_BURST = {write_burst}, WRITE_LATENCY = {write_latency};\n\
             // So many beats come with so many idle cycles.\n\
             localparam int BEATS = {beats}, IDLE = {idle}, RING_BITS = {RING_BITS}, RING = 1 << RING_BITS;"
        ));
        for (array, ports) in bus.arrays.iter().zip(&memory.arrays) {
            let Place::External(word) = map.arguments[array.position].place else {
                unreachable!("it is in memory")
            };
            places.push(format!("{} <= 64'd4 * `LOAD({word});", self.port(&ports.address, 64, true)));
            if let Some(bytes) = &ports.bytes {
                let bytes = self.port(bytes, bus.size_bits(array.port), true);
                places.push(format!("{bytes} <= 64'd{} * `LOAD({});", array.row_bytes, word + 1));
            }
        }
        self.clocked("Where the arrays are", "start", &places);
        let (status, quiet) = (self.port(&memory.status, 32, false), self.port(&memory.quiet, 1, false));
        let checks = [
            self.check(&format!("{status} != 0"), "a request lies outside its array"),
            self.check(&format!("done && !{quiet}"), "the design is done while a burst is under way"),
            format!("if (`LOAD(WATCH) != 0 && !{quiet}) {}", self.progress),
        ];
        self.clocked("The state of the ports to memory", "!reset", &checks);
        for (number, stem) in memory.stems.iter().enumerate() {
            self.memory_port(number, stem, bus.bytes);
        }
    }

    fn memory_port(&mut self, number: usize, stem: &str, bytes: usize) {
        for (name, width, is_output) in full_signals(8 * bytes as u32) {
            self.port(&format!("{stem}_{name}"), width, !is_output);
        }
        let mut checks = Vec::new();
        for channel in ["ar", "aw"] {
            let end = format!("@P@_{channel}addr % {PAGE_BYTES} + (@P@_{channel}len + 1) * {bytes}");
            let is_wrong = format!(
                "`UNKNOWN(@P@_{channel}valid) || @P@_{channel}valid && (`UNKNOWN({end}) || {end} > {PAGE_BYTES})"
            );
            checks.push(
                self.check(&is_wrong, &format!("`{stem}_{channel}` has unknown bits, or crosses a page")),
            );
        }
        let is_wrong =
            "@P@_wvalid && @P@_wready && @P@_wlast !== (@M@_write_beat == @M@_write_length[@M@_write_head])";
        checks.push(self.check(is_wrong, &format!("`{stem}_wlast` does not mark a burst's last beat")));
        let text = include_str!("memory.sv")
            .replace("@CHECKS@", &indented(&checks, 4))
            .replace("@M@", &format!("memory{number}"))
            .replace("@P@", &format!("dut_{stem}"))
            .replace("@NUMBER@", &number.to_string())
            .replace("@BITS@", &(8 * bytes).to_string())
            .replace("@WORDS@", &(bytes / 4).to_string());
        self.blocks += &format!("\n{}", indented(&[text], 2));
    }
}
