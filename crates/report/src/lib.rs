//! Explains a timed run and a design search, as text and as a page.
//!
//! A [`Report`] gathers a run's instances into `families`, finds its `bottleneck`, and shows both as a
//! `summary` and as a `page`, whose graph the `layout` places.

mod bottleneck;
mod families;
mod layout;
mod loops;
mod page;
mod pareto;
mod summary;
mod words;

use alluvion_rtl::{AreaEstimate, Design};
use alluvion_timed::Study;
pub use bottleneck::{Bottleneck, Cause};
use families::Families;
pub use page::search::{Trial, search_page};
pub use pareto::pareto_front;

pub struct Report<'run> {
    design: &'run Design,
    study: &'run Study,
    megahertz: f64,
    estimate: AreaEstimate,
    families: Families,
    pub bottleneck: Bottleneck,
}

impl<'run> Report<'run> {
    /// `study` must be of a run of `design`.
    pub fn new(design: &'run Design, study: &'run Study, megahertz: f64) -> Self {
        let families = Families::new(&study.actual.profile);
        let bottleneck = bottleneck::find(design, study, &families);
        Self { design, study, megahertz, estimate: design.resources(), families, bottleneck }
    }

    fn name(&self) -> &str {
        &self.study.actual.profile.kernels[0].name
    }

    fn cycles(&self) -> u64 {
        self.study.actual.profile.cycles
    }

    /// Such as `1.5 µs at 100 MHz`.
    fn time(&self) -> String {
        format!("{} at {} MHz", words::duration(self.cycles() as f64 / self.megahertz), self.megahertz)
    }
}
