//! Explains a timed run and a design search, as text and as a page.
//!
//! A [`Report`] gathers a run's instances into `families`, finds its `bottleneck`, and shows both as a
//! `summary` and as a `page`, whose graph the `layout` places. [`loop_report`] needs no run.

mod bottleneck;
mod families;
mod layout;
mod listing;
mod loops;
mod page;
mod pareto;
mod ports;
mod summary;
mod words;

use alluvion_ir::Module;
use alluvion_rtl::advice::Advisor;
use alluvion_rtl::{AreaEstimate, Design};
use alluvion_timed::Diagnosis;
pub use bottleneck::{Bottleneck, Cause};
use families::Families;
pub use listing::loop_report;
pub use page::search::{Trial, search_page};
pub use pareto::pareto_front;

pub struct Report<'run> {
    design: &'run Design,
    diagnosis: &'run Diagnosis,
    megahertz: f64,
    estimate: AreaEstimate,
    families: Families,
    pub bottleneck: Bottleneck,
}

impl<'run> Report<'run> {
    /// `diagnosis` must be of a run of `design`. `source` is the module as the user scheduled it.
    pub fn new(design: &'run Design, source: &Module, diagnosis: &'run Diagnosis, megahertz: f64) -> Self {
        let families = Families::new(&diagnosis.actual.profile);
        let bottleneck = bottleneck::find(design, &Advisor::new(design, source), diagnosis, &families);
        Self { design, diagnosis, megahertz, estimate: design.resources(), families, bottleneck }
    }

    fn name(&self) -> &str {
        &self.diagnosis.actual.profile.kernels[0].name
    }

    fn cycles(&self) -> u64 {
        self.diagnosis.actual.profile.cycles
    }

    /// Such as `1.5 µs at 100 MHz`.
    fn time(&self) -> String {
        format!("{} at {} MHz", words::duration(self.cycles() as f64 / self.megahertz), self.megahertz)
    }
}
