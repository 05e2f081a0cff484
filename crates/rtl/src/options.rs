//! What a user may choose about the hardware.

#[derive(Clone, Debug)]
pub struct Options {
    /// The clock that operators are chained up to.
    pub megahertz: f64,
    /// Stages for a kind of float operator, such as `add` or `multiply`, in place of what the clock needs.
    pub latencies: Vec<(String, usize)>,
    /// Adds the input `stall`, for memories that cannot always answer.
    pub stallable: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { megahertz: 100.0, latencies: Vec::new(), stallable: false }
    }
}
