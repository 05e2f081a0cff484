//! When the simulator may give streams more room than they declare, and what depth a design needs.
//!
//! With calls that block, room changes only whether a run finishes, never what it computes.

use serde::{Deserialize, Serialize};

use crate::Network;
use crate::simulation::replay::{Outcome, Scripts};

/// Steps of the replay, in all and for each channel, after which its question stays open.
const EFFORT: usize = 1 << 24;
const EFFORT_PER_CHANNEL: usize = 1 << 10;

/// Which channels may hold more than their depth.
#[derive(Serialize, Deserialize)]
pub struct Rings {
    pub roomy: Vec<bool>,
    /// Whether the run is sure to finish at the declared depths. If not, it would have finished
    /// exactly when the roomy run does and leaves no channel fuller than its depth.
    pub proven: bool,
}

impl Network {
    fn declared_depths(&self) -> Vec<u32> {
        (0..self.channels.len()).map(|channel| self.depth(channel) as u32).collect()
    }

    fn effort(&self) -> usize {
        EFFORT + EFFORT_PER_CHANNEL * self.channels.len()
    }

    /// For each channel, whether [`Self::rings`] might give it more room.
    pub fn may_be_roomy(&self) -> Vec<bool> {
        // A process that polls or prints shows the order of the turns, which more room would change.
        if self.polls || self.prints || self.supervised || self.aliased || !self.host_pipes.is_empty() {
            vec![false; self.channels.len()]
        } else if self.scripts.is_some() {
            self.channels.iter().map(|channel| channel.writer != channel.reader).collect()
        } else {
            self.roomy_on_trial()
        }
    }

    /// What `Stateful` variables hold could not be taken back after a trial.
    fn roomy_on_trial(&self) -> Vec<bool> {
        if self.stateful { vec![false; self.channels.len()] } else { self.bridges() }
    }

    /// `None` if the run must keep to the declared depths.
    pub fn rings(&self) -> Option<Rings> {
        let roomy = Some(self.may_be_roomy()).filter(|roomy| roomy.contains(&true))?;
        let replay =
            |scripts: &Scripts| scripts.replay(&self.channels, &self.declared_depths(), &mut self.effort());
        let rings = match self.scripts.as_ref().map(replay) {
            Some(Outcome::Finishes) => Rings { roomy, proven: true },
            Some(Outcome::Sticks(_)) => return None,
            _ => Rings { roomy: self.roomy_on_trial(), proven: false },
        };
        rings.roomy.contains(&true).then_some(rings)
    }

    /// The channels on no cycle, whichever way each is followed. Processes that wait for each other
    /// form such a cycle, so these channels' depths cannot be what holds them.
    fn bridges(&self) -> Vec<bool> {
        let mut links = vec![Vec::new(); self.processes.len()];
        for (number, channel) in self.channels.iter().enumerate() {
            if let (Some(writer), Some(reader)) = (channel.writer, channel.reader) {
                links[writer].push((reader, number));
                links[reader].push((writer, number));
            }
        }
        // Tarjan's search: when each process was reached, and the earliest that its subtree leads back to.
        let (mut reached, mut earliest) = (vec![0; links.len()], vec![0; links.len()]);
        let (mut bridges, mut clock) = (vec![false; self.channels.len()], 0);
        for root in 0..links.len() {
            let mut path = if reached[root] == 0 { vec![(root, usize::MAX)] } else { Vec::new() };
            while let Some(&(process, arrival)) = path.last() {
                if reached[process] == 0 {
                    clock += 1;
                    (reached[process], earliest[process]) = (clock, clock);
                }
                match links[process].pop() {
                    Some((_, channel)) if channel == arrival => {}
                    Some((next, channel)) if reached[next] == 0 => path.push((next, channel)),
                    Some((next, _)) => earliest[process] = earliest[process].min(reached[next]),
                    None => {
                        path.pop();
                        if let Some(&(parent, _)) = path.last() {
                            earliest[parent] = earliest[parent].min(earliest[process]);
                            bridges[arrival] = earliest[process] > reached[parent];
                        }
                    }
                }
            }
        }
        bridges
    }

    /// New depths for some declarations with which the run finishes, none of which can be less;
    /// an empty list if no depths will do. `None` if that is not known.
    pub(crate) fn sufficient_depths(&self) -> Option<Vec<(usize, u32)>> {
        let (scripts, own, mut effort) = (self.scripts.as_ref()?, self.declared_depths(), self.effort());
        let mut replay = |depths: &[u32]| {
            let depths: Vec<_> = self
                .channels
                .iter()
                .zip(&own)
                .map(|(channel, own)| depths[channel.stream].max(*own))
                .collect();
            scripts.replay(&self.channels, &depths, &mut effort)
        };
        let declared: Vec<_> = self
            .streams
            .iter()
            .map(|stream| own[stream.channels()].iter().copied().min().unwrap_or(1))
            .collect();
        let mut depths = declared.clone();
        loop {
            match replay(&depths) {
                Outcome::Finishes => break,
                Outcome::TooLong => return None,
                Outcome::Sticks(full) if full.is_empty() => return Some(Vec::new()),
                Outcome::Sticks(full) => {
                    let before = depths.clone();
                    for stream in full.into_iter().map(|channel| self.channels[channel].stream) {
                        depths[stream] = before[stream].checked_mul(2)?;
                    }
                }
            }
        }
        for stream in 0..depths.len() {
            let (mut low, mut enough) = (declared[stream], depths[stream]);
            while low < enough {
                depths[stream] = low.midpoint(enough);
                match replay(&depths) {
                    Outcome::Finishes => enough = depths[stream],
                    _ => low = depths[stream] + 1,
                }
            }
            depths[stream] = enough;
        }
        Some(depths.into_iter().enumerate().filter(|(stream, depth)| *depth != declared[*stream]).collect())
    }
}
