//! A report in a few lines, for a terminal.

use crate::Report;
use crate::ports::PortUse;
use crate::words::{counted, excerpt, sentence};

impl Report<'_> {
    pub fn summary(&self) -> String {
        let (bottleneck, cycles) = (&self.bottleneck, counted(self.cycles(), "cycle"));
        let mut lines = vec![match self.diagnosis.deadlock {
            Some(_) => format!("{}: stuck after {cycles}", self.name()),
            None => format!("{}: {cycles}, {}", self.name(), self.time()),
        }];
        lines.push(format!("Bottleneck: {}", bottleneck.headline));
        if let Some((path, line, _)) = bottleneck.span.position() {
            lines.extend(
                excerpt(&bottleneck.span, 0).iter().map(|(_, text)| format!("  {path}:{line}: {text}")),
            );
        }
        lines.extend(bottleneck.details.iter().cloned());
        lines.extend(bottleneck.advice.iter().map(|advice| format!("What to do: {}", sentence(advice))));
        lines.extend(PortUse::all(self.design, &self.diagnosis.actual.profile).map(|port| port.line()));
        let total = self.estimate.total();
        lines.push(format!(
            "Estimate: {}, {}, {}, {}",
            counted(total.lookup_tables, "lookup table"),
            counted(total.flip_flops, "flip-flop"),
            counted(total.multipliers, "multiplier"),
            counted(total.block_rams, "block RAM"),
        ));
        lines.join("\n")
    }
}
