//! Closes the records of a run that is stuck.

use super::Engine;
use crate::script::{Scripts, parts};

impl Engine<'_> {
    /// Ends every instance in the cycle after the last one stopped. Gives the cycles that each had then waited.
    pub fn halt(&mut self, scripts: &Scripts) -> Vec<u64> {
        // The position that each has reached, and its cycle.
        let stop = |instance: usize| {
            let process = &self.state.processes[instance];
            let gap = scripts.of(instance).get(process.cursor).map_or(0, |word| parts(*word).0);
            let position =
                process.window.first().map_or(process.clock.saturating_add_signed(gap), |call| call.position);
            process.is_running.then_some((position, position + process.stalls.highest))
        };
        let stops: Vec<_> = (0..self.records.len()).map(stop).collect();
        let ends = stops
            .iter()
            .zip(&self.records)
            .map(|(stop, record)| stop.map_or(record.finish, |stop| stop.1 + 1));
        let (end, mut waited) = (ends.max().unwrap_or(0), vec![0; stops.len()]);
        for (instance, (stop, record)) in stops.into_iter().zip(&mut self.records).enumerate() {
            let Some((position, cycle)) = stop else { continue };
            // An instance outside the group has launched it, and counts its children's time as its own.
            let worked = if self.group.members.contains(&instance) { 0 } else { end - cycle };
            record.busy += (position + worked).saturating_sub(record.began);
            (record.finish, waited[instance]) = (end, end - cycle - worked);
            record.timeline.add(cycle + worked, record.busy);
        }
        waited
    }
}
