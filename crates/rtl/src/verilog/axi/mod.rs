//! A wrapper that gives a design AXI4-Lite control and an AXI4 port to memory.
//!
//! A run has phases: one to load each array into banks on the chip, one for the design, and one to store
//! each array that it writes. In memory an array is the host's own slots, or its image if it is encoded.

mod arrays;
mod estimate;
mod registers;
mod walk;

use alluvion_ir::{Diagnostic, Module, Signature, Span};
use alluvion_transform::safety::overwritten_parameters;
use arrays::Transfer;
pub use registers::{Register, Role};

use super::names::Names;
use super::text::{Signal, Text, any, literal, one_of};
use crate::{Design, Interface, Pipe, Resources};

const NARROWEST_BUS: u32 = 32;
const WIDEST_BUS: u32 = 1024;
/// The widest bus that is chosen unasked. Vitis platforms take no more.
const USUAL_BUS: u32 = 512;

pub struct Wrapper {
    /// Each new module's name and text, the top one first.
    pub modules: Vec<(String, String)>,
    pub registers: Vec<Register>,
    /// The data bits of the port to memory. A design with no array has no such port.
    pub bus_width: Option<u32>,
    /// What it adds to the design's own.
    pub resources: Resources,
}

/// A module's instance, while its connections are gathered.
type Connections = Vec<(String, String)>;

struct Builder {
    text: Text,
    core: Connections,
}

fn refusal(problem: String) -> Diagnostic {
    Diagnostic::new("unsupported", problem, &Span::default())
}

/// `source` is what the design was made from. With no `bus_width`, the bus suits the widest element.
pub fn wrap(design: &Design, source: &Module, bus_width: Option<u32>) -> Result<Wrapper, Diagnostic> {
    let ((taken, interface), signature) = (&design.verilog(), &Signature::of(source)?);
    if let Some(width) =
        bus_width.filter(|width| !width.is_power_of_two() || !(NARROWEST_BUS..=WIDEST_BUS).contains(width))
    {
        return Err(refusal(format!(
            "an AXI bus has a power of two from {NARROWEST_BUS} to {WIDEST_BUS} bits, not {width}"
        )));
    }
    if let Some(open) = interface.arguments.iter().find(|argument| argument.layout.is_dynamic()) {
        let problem = format!("the AXI wrapper keeps `{}` on the chip, so it must know its size", open.name);
        return Err(refusal(problem).help("declare the largest size and pass the length, or use a host pipe"));
    }
    let mut names = Names::default();
    taken.iter().for_each(|(module, _)| _ = names.fresh(module));
    let [top, control, mover] = ["axi", "axi_control", "axi_mover"]
        .map(|ending| names.fresh(&format!("{}_{ending}", interface.module)));
    let mut transfers = Transfer::all(interface, signature, &overwritten_parameters(source));
    let widest = transfers.iter().map(|transfer| 8 * transfer.slot_bytes.next_power_of_two()).max();
    let bus_width = widest.map(|widest| bus_width.unwrap_or(widest.clamp(NARROWEST_BUS, USUAL_BUS)));
    let registers = registers::map(interface, signature);

    let mut builder = Builder { text: Text::new(names), core: Vec::new() };
    builder.declare_common(interface);
    let loads = transfers.iter().filter(|transfer| transfer.loads).count() as u32;
    let phases = loads + 1 + transfers.iter().filter(|transfer| transfer.stores).count() as u32;
    let held = builder.write_control(&control, &registers, interface, phases);
    let running = builder.text.part("phase", loads, 1);
    let enters = builder.text.read("enters");
    builder.core.push(("start".into(), format!("{enters} & {running}")));
    let mut modules = vec![(control.clone(), include_str!("control.sv").replace("CONTROL", &control))];
    if let Some(bus_width) = bus_width {
        let (mut load_phases, mut store_phases) = (0.., loads + 1..);
        for transfer in &mut transfers {
            let mut phase = |is_needed: bool, places: &mut std::ops::RangeFrom<u32>| {
                is_needed.then(|| builder.text.part("phase", places.next().expect("endless"), 1))
            };
            transfer.phases =
                [phase(transfer.loads, &mut load_phases), phase(transfer.stores, &mut store_phases)];
            transfer.piece_bytes = num_integer::gcd(transfer.slot_bytes, bus_width / 8);
        }
        builder.write_mover(&mover, bus_width, &transfers, &held, &running);
        modules.push((mover.clone(), include_str!("mover.sv").replace("MOVER", &mover)));
    } else {
        for (name, value) in [("leaves", "done"), ("failed", "1'b0"), ("status", "'0")] {
            builder.text.assign(name, value);
        }
    }
    builder.text.heading("The design");
    builder.text.instance(&interface.module, "core", &builder.core);
    let title = format!(
        "{} with AXI4-Lite control. Its registers:{}",
        interface.module,
        registers::describe(&registers)
    );
    modules.insert(0, (top.clone(), builder.text.finish(&title, &top).0));
    let resources = estimate::estimate(design, &registers, &transfers, bus_width);
    Ok(Wrapper { modules, registers, bus_width, resources })
}

/// A signal of a bus: its name, its bits, and whether the manager drives it.
type BusSignal = (String, u32, bool);

fn lite_signals(address_width: u32) -> Vec<BusSignal> {
    let driven = [("awaddr", address_width), ("wdata", 32), ("wstrb", 4), ("araddr", address_width)];
    channels(
        driven.map(|(name, width)| (name.into(), width)).into(),
        &[("bresp", 2), ("rdata", 32), ("rresp", 2)],
    )
}

fn full_signals(bus_width: u32) -> Vec<BusSignal> {
    let fields = [
        ("id", 1),
        ("addr", 64),
        ("len", 8),
        ("size", 3),
        ("burst", 2),
        ("lock", 1),
        ("cache", 4),
        ("prot", 3),
        ("qos", 4),
    ];
    let requests = ["aw", "ar"]
        .into_iter()
        .flat_map(|channel| fields.map(|(field, width)| (format!("{channel}{field}"), width)));
    let data = [("wdata", bus_width), ("wstrb", bus_width / 8), ("wlast", 1)]
        .map(|(name, width)| (name.into(), width));
    let answers = [("bid", 1), ("bresp", 2), ("rid", 1), ("rdata", bus_width), ("rresp", 2), ("rlast", 1)];
    channels(requests.chain(data).collect(), &answers)
}

/// The five channels, each with its payload and then its handshake.
fn channels(driven: Vec<(String, u32)>, answers: &[(&str, u32)]) -> Vec<BusSignal> {
    let answers = answers.iter().map(|(name, width)| (name.to_string(), *width, false));
    let payload: Vec<_> =
        driven.into_iter().map(|(name, width)| (name, width, true)).chain(answers).collect();
    let channel = |(prefix, forward): (&str, bool)| {
        let handshake = [(format!("{prefix}valid"), 1, forward), (format!("{prefix}ready"), 1, !forward)];
        payload
            .iter()
            .filter(|signal| signal.0.starts_with(prefix))
            .cloned()
            .chain(handshake)
            .collect::<Vec<_>>()
    };
    [("aw", true), ("w", true), ("b", false), ("ar", true), ("r", false)]
        .into_iter()
        .flat_map(channel)
        .collect()
}

fn same_names(names: &[&str]) -> Connections {
    names.iter().map(|name| (name.to_string(), name.to_string())).collect()
}

impl Builder {
    /// Gives the name, for the instance that it leads to.
    fn port(&mut self, name: &str, width: u32, is_input: bool) -> String {
        self.text.names.fresh(name);
        if is_input {
            self.text.input(name, width)
        } else {
            self.text.output(name, width)
        }
        self.text.read(name)
    }

    fn bus(&mut self, prefix: &str, signals: Vec<BusSignal>, is_manager: bool) -> Connections {
        let connect = |(name, width, forward): BusSignal| {
            let port = self.port(&format!("{prefix}_{name}"), width, forward != is_manager);
            (name, port)
        };
        signals.into_iter().map(connect).collect()
    }

    /// Signals whose names are fixed. They are declared before any that a user's name leads to.
    fn fixed(&mut self, signals: &[(&str, u32)]) {
        for (name, width) in signals {
            self.text.names.fresh(name);
            self.text.declare(name, *width);
        }
    }

    /// A new signal on one of the design's ports.
    fn core_signal(&mut self, port: &str, width: u32) -> String {
        let name = self.text.names.fresh(&format!("core_{port}"));
        self.text.declare(&name, width);
        self.core.push((port.to_owned(), name.clone()));
        self.text.read(&name)
    }

    fn declare_common(&mut self, interface: &Interface) {
        let (clock, reset) = (self.port("ap_clk", 1, true), self.port("ap_rst_n", 1, true));
        self.text.line(format!("wire clock = {clock};\nwire reset = ~{reset};\nlogic done;"));
        self.core = same_names(&["clock", "reset", "done"]);
        self.core.extend(interface.stallable.then(|| ("stall".into(), "1'b0".into())));
        for &Pipe { ref stem, to_device, width, packet_data_width } in &interface.pipes {
            let data = ("tdata", packet_data_width.unwrap_or(width).next_multiple_of(8));
            let sidebands = [("tuser", 1), ("tlast", 1)].into_iter().filter(|_| packet_data_width.is_some());
            for (ending, width) in [("tvalid", 1), ("tready", 1), data].into_iter().chain(sidebands) {
                let name = self.port(&format!("{stem}_{ending}"), width, to_device != (ending == "tready"));
                self.core.push((name.clone(), name));
            }
        }
    }

    /// `addresses` has, for each argument, the signal that holds its register.
    fn write_mover(
        &mut self,
        module: &str,
        bus_width: u32,
        transfers: &[Transfer],
        addresses: &[String],
        running: &str,
    ) {
        let (bus_bytes, most) =
            (bus_width / 8, |size: fn(&Transfer) -> u64| transfers.iter().map(size).max().unwrap_or(1));
        let piece_bytes = most(|transfer| transfer.piece_bytes.into()) as u32;
        let count_width =
            ((most(|transfer| transfer.bytes()) + 2 * u64::from(bus_bytes)).ilog2() + 1).max(13);
        let mut connections = self.bus("m_axi_gmem", full_signals(bus_width), true);
        self.text.heading("The port to memory");
        let flags = ["moved", "mover_failed", "arrives", "fetches"].map(|name| (name, 1));
        self.fixed(&[&flags[..], &[("arriving", 8 * piece_bytes)]].concat());
        let mut fetched = Vec::new();
        for transfer in transfers {
            fetched.extend(self.write_array(transfer, 8 * piece_bytes));
            self.text.read(&addresses[transfer.position]);
        }

        self.text.heading("The job of each phase");
        let mut of_job = |name: &str, width: u32, value: &dyn Fn(&Transfer) -> String| {
            let options = transfers
                .iter()
                .map(|transfer| (any(transfer.phases.iter().flatten().cloned()), value(transfer)));
            let wire = self.text.wire(&format!("job_{name}"), width, &one_of(options));
            (name.to_owned(), self.text.read(&wire))
        };
        let size_width = bus_bytes.ilog2() + 2;
        connections.extend([
            of_job("address", 64, &|transfer| addresses[transfer.position].clone()),
            of_job("bytes", count_width, &|transfer| literal(&transfer.bytes().into(), count_width)),
            of_job("size", size_width, &|transfer| literal(&transfer.piece_bytes.into(), size_width)),
        ]);
        let (_, position) = of_job("argument", 16, &|transfer| literal(&transfer.position.into(), 16));
        let stores = self.text.wire(
            "job_stores",
            1,
            &any(transfers.iter().filter_map(|transfer| transfer.phases[1].clone())),
        );
        if fetched.is_empty() {
            fetched.push((String::new(), literal(&0.into(), 8 * piece_bytes + 1)));
        }
        let name = self.text.wire("fetched", 8 * piece_bytes + 1, &one_of(fetched));
        let fetched = Signal::Named { name, width: 8 * piece_bytes + 1, signed: false };
        let others = [
            ("begins", format!("enters & ~{running}")),
            ("stores", self.text.read(&stores)),
            ("ends", self.text.read("moved")),
            ("failed", self.text.read("mover_failed")),
            ("fetched", self.text.bits(&fetched, 0, 8 * piece_bytes)),
            ("replaces", self.text.bits(&fetched, 8 * piece_bytes, 1)),
        ];
        connections.extend(others.map(|(port, signal)| (port.to_owned(), signal)));
        connections.extend(same_names(&["clock", "reset", "arrives", "arriving", "fetches"]));
        let parameters =
            format!(".BUS_BYTES({bus_bytes}), .PIECE_BYTES({piece_bytes}), .COUNT_BITS({count_width})");
        self.text.instance(&format!("{module} #({parameters})"), "mover", &connections);
        self.text.assign("leaves", "done | moved");
        self.text.assign("failed", "moved & mover_failed");
        let launches = self.text.read("launches");
        self.text.clocked(&[
            format!("if (reset | {launches}) status <= '0;"),
            format!("else if (failed) status <= {{{position}, 14'd0, {stores}, ~{stores}}};"),
        ]);
    }
}
