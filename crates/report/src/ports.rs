//! What a run moved through each direction of each port to external memory.

use alluvion_rtl::Design;
use alluvion_timed::Profile;

use crate::words::{counted, percent, share};

pub struct PortUse {
    /// Such as ``reads of `gmem` ``.
    pub subject: String,
    pub bytes: u64,
    pub bursts: u64,
    pub gigabytes_per_second: f64,
    /// The share of the time in which memory could have moved no more.
    pub busy: f64,
}

impl PortUse {
    pub fn all<'run>(design: &'run Design, profile: &'run Profile) -> impl Iterator<Item = Self> {
        profile.ports.iter().map(|port| Self {
            subject: format!("{} of `{}`", if port.writes { "writes" } else { "reads" }, port.name),
            bytes: port.bytes,
            bursts: port.bursts,
            gigabytes_per_second: share(port.bytes, profile.cycles) * design.options.megahertz / 1e3,
            busy: share(port.busy, profile.cycles).min(1.0),
        })
    }

    pub fn line(&self) -> String {
        let (bytes, bursts) = (counted(self.bytes, "byte"), counted(self.bursts, "burst"));
        format!(
            "The {}: {bytes} in {bursts}, {:.2} GB/s, {} busy",
            self.subject,
            self.gigabytes_per_second,
            percent(self.busy)
        )
    }
}
