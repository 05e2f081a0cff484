//! The signals of AXI4 and AXI4-Lite.

/// A signal of a bus: its name, its bits, and whether the manager drives it.
pub type BusSignal = (String, u32, bool);

pub fn lite_signals(address_width: u32) -> Vec<BusSignal> {
    let driven = [("awaddr", address_width), ("wdata", 32), ("wstrb", 4), ("araddr", address_width)];
    channels(
        driven.map(|(name, width)| (name.into(), width)).into(),
        &[("bresp", 2), ("rdata", 32), ("rresp", 2)],
    )
}

pub fn full_signals(bus_width: u32) -> Vec<BusSignal> {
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
