//! What a user may choose about the hardware.

use std::sync::Arc;

use alluvion_ir::{Diagnostic, Span};

use crate::bus::AxiOptions;
use crate::circuit::UnitOperation;
use crate::part::Part;

const MAX_MEGAHERTZ: f64 = 2000.0;
const MAX_LATENCY: usize = 256;

#[derive(Clone, Debug)]
pub struct Options {
    pub part: Arc<Part>,
    /// The clock that operators are chained up to.
    pub megahertz: f64,
    /// Stages for a kind of float operator, such as `add` or `multiply`, in place of what the clock needs.
    pub latencies: Vec<(String, usize)>,
    /// Adds the input `stall`, for memories that cannot always answer.
    pub stallable: bool,
    /// Leaves out the logic for hazards, so that each loop assumes the worst.
    pub is_static: bool,
    /// With these, arrays stay in external memory.
    pub axi: Option<AxiOptions>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            part: Part::usual(),
            megahertz: 100.0,
            latencies: Vec::new(),
            stallable: false,
            is_static: false,
            axi: None,
        }
    }
}

impl Options {
    pub(crate) fn validate(&self) -> Result<(), Diagnostic> {
        let refusal = |problem: String| Diagnostic::new("option", problem, &Span::default());
        if !(1.0..=MAX_MEGAHERTZ).contains(&self.megahertz) {
            return Err(refusal(format!(
                "the frequency must be from 1 to {MAX_MEGAHERTZ} MHz, not {}",
                self.megahertz
            )));
        }
        self.axi.as_ref().map_or(Ok(()), AxiOptions::validate).map_err(refusal)?;
        self.latencies.iter().try_for_each(|(name, stages)| match stages {
            _ if !UnitOperation::ADJUSTABLE.contains(&name.as_str()) => {
                Err(refusal(format!("there is no float operator `{name}`"))
                    .help(format!("the operators are {}", UnitOperation::ADJUSTABLE.join(", "))))
            }
            1..=MAX_LATENCY => Ok(()),
            _ => Err(refusal(format!("`{name}` must have from 1 to {MAX_LATENCY} stages, not {stages}"))),
        })
    }
}
