//! Calls to a design in a simulator. A run goes in stretches, and between them a few cycles are watched.
//! Their lengths depend only on the run itself, so that one seed always gives the same stalls.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use alluvion_child::{Connection, Owner, PerProcess, Server, run_on_copies};
use alluvion_dataflow::Repetition;
use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, HostPipe, Outlook, Signature, Span};
use serde::{Deserialize, Serialize};

use crate::Tables;
use crate::driver::{Driver, GREETING, failure};
use crate::pipes::{Host, Traffic};
use crate::shadow::Shadow;
use crate::slots::Extent;
use crate::waveform::Waveform;
use crate::words::*;

/// The cycles of a stretch double from the first of these to the second.
const STRETCH: (u32, u32) = (256, 1 << 24);
/// A host waits for the end of each stretch.
const STRETCH_WITH_PIPES: (u32, u32) = (32, 4096);
/// The same for watched cycles, which go on while a design only polls.
const WATCHED: (u32, u32) = (4, 4096);

/// Random stalls of the `stall` input, and of the host's ends of pipes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Stalls {
    /// For each cycle: at least 0, and less than 1.
    pub chance: f64,
    pub seed: u64,
}

pub struct Simulation {
    harness: Arc<Tables>,
    reference: Arc<dyn Executable>,
    server: Server,
    /// What must exist for as long as the command may be run.
    _files: Box<dyn Send + Sync>,
    /// With the process that it is for.
    waveform: Option<(Waveform, Owner)>,
    /// Its process lives between calls, and with it the `Stateful` variables.
    connection: PerProcess<Connection>,
    stalls: PerProcess<Stalls>,
    cycles: PerProcess<Option<u64>>,
}

impl Simulation {
    /// `command` starts a driver around the harness, and `reference` runs the same module on the CPU.
    pub fn new(
        harness: Arc<Tables>,
        reference: Arc<dyn Executable>,
        (command, directory): (Vec<OsString>, PathBuf),
        files: Box<dyn Send + Sync>,
    ) -> Self {
        let (directory, has_state) = (Some(directory), harness.is_stateful);
        let server = Server { command, directory, has_state, greeting: GREETING, prints: false };
        let (waveform, connection, stalls, cycles) = Default::default();
        Self { harness, reference, server, _files: files, waveform, connection, stalls, cycles }
    }

    pub fn with_waveform(self, waveform: Option<Waveform>) -> Self {
        Self { waveform: waveform.map(|waveform| (waveform, Owner::this_process())), ..self }
    }

    /// For the calls from now on.
    pub fn set_stalls(&self, stalls: Stalls) {
        *self.stalls.lock() = stalls;
    }

    /// Of the last call, if it finished.
    pub fn cycles(&self) -> Option<u64> {
        *self.cycles.lock()
    }

    fn server(&self) -> Cow<'_, Server> {
        match &self.waveform {
            Some((waveform, owner)) if !owner.is_this_process() => {
                let directory = Some(waveform.directory_after_fork.clone());
                Cow::Owned(Server { directory, ..self.server.clone() })
            }
            _ => Cow::Borrowed(&self.server),
        }
    }

    /// Runs the call on the CPU, or for a design with host pipes starts to.
    fn run_reference(
        &self,
        arguments: &[Argument],
        environment: &mut dyn Environment,
    ) -> Result<Option<Host>, Fault> {
        if let Some(link) = environment.take_host_link().filter(|_| !self.harness.host_pipes.is_empty()) {
            return Ok(Some(Host { link, shadow: Shadow::start(self.reference.clone(), arguments)? }));
        }
        match run_on_copies(&*self.reference, arguments, environment) {
            // A pipeline's registers hold items too, so the hardware may finish where the CPU cannot.
            Err(fault) if fault.kind != FaultKind::Deadlock => Err(fault),
            _ => Ok(None),
        }
    }

    fn load(&self, driver: &mut Driver, extents: &[Extent], arguments: &[Argument]) {
        for (extent, argument) in extents.iter().zip(arguments) {
            driver.write(extent.start, &extent.words(argument.bytes()));
            if let Some((word, rows)) = extent.open {
                driver.write(word, &[extent.start as u32, rows as u32]);
            }
        }
        let Stalls { chance, seed } = *self.stalls.lock();
        driver.write(CHANCE, &[(chance * 2f64.powi(32)) as u32]);
        // The generator needs a state other than zero, and near seeds should not start alike.
        driver.write(SEED, &[(seed.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32 | 1]);
        driver.write(COMMAND, &[START]);
    }

    /// Gives the count of cycles.
    fn call(
        &self,
        connection: &mut Connection,
        arguments: &mut [Argument],
        environment: &mut dyn Environment,
    ) -> Result<u64, Fault> {
        let (harness, server) = (&*self.harness, self.server());
        let (extents, words) = harness.extents(arguments.iter().map(|argument| argument.bytes().len()))?;
        let host = self.run_reference(arguments, environment)?;
        let (mut driver, has_pipes) = (Driver::new(&server, connection), host.is_some());
        driver.clear(words);
        self.load(&mut driver, &extents, arguments);

        let outcome =
            RunningCall { harness, driver: &mut driver, host, environment, cycle: 0, cycles: None }.finish();
        let fetched = if driver.has_ended() { Ok(()) } else { self.fetch(&mut driver, &extents, arguments) };
        let was_interrupted = matches!(&outcome, Err(fault) if fault.kind == FaultKind::Interrupted);
        let published = match &self.waveform {
            Some((waveform, owner)) if owner.is_this_process() => {
                waveform.publish(was_interrupted || !driver.has_ended())
            }
            _ => Ok(()),
        };
        // A design that has not finished is still busy. One with pipes has had a reset, and can start again.
        // A new simulator also starts a new waveform.
        if outcome.is_err() && !has_pipes || published.is_err() {
            *connection = Connection::default();
        }
        outcome.and_then(|cycles| fetched.and(published).map(|()| cycles))
    }

    /// Reads what the design wrote, and ends its run.
    fn fetch(
        &self,
        driver: &mut Driver,
        extents: &[Extent],
        arguments: &mut [Argument],
    ) -> Result<(), Fault> {
        for ((extent, argument), port) in extents.iter().zip(arguments).zip(self.harness.signature.ports()) {
            if let (Argument::Write(slots), true) = (argument, port.written) {
                extent.fill(&driver.read(extent.start, extent.count)?, slots);
            }
        }
        if !self.harness.host_pipes.is_empty() {
            driver.write(COMMAND, &[RESET]);
            driver.run();
            driver.read(PAUSE, 1)?;
        }
        Ok(())
    }
}

impl Executable for Simulation {
    fn signature(&self) -> &Signature {
        &self.harness.signature
    }

    fn host_pipes(&self) -> &[HostPipe] {
        &self.harness.host_pipes
    }

    fn has_state(&self) -> bool {
        self.harness.is_stateful
    }

    fn reset_state(&self) {
        if self.has_state() {
            *self.connection.lock() = Connection::default();
        }
    }

    fn run(&self, arguments: &mut [Argument], environment: &mut dyn Environment) -> Result<(), Fault> {
        let mut connection = self.connection.lock();
        *self.cycles.lock() = None;
        if connection.is_fresh() {
            self.reference.reset_state();
        }
        let outcome = self.call(&mut connection, arguments, environment);
        if let Err(fault) = &outcome
            && self.has_state()
            && fault.spoils_state(!self.harness.host_pipes.is_empty())
        {
            *connection = Connection::default();
        }
        *self.cycles.lock() = Some(outcome?);
        Ok(())
    }
}

struct RunningCall<'call, 'driver> {
    harness: &'call Tables,
    driver: &'call mut Driver<'driver>,
    host: Option<Host>,
    environment: &'call mut dyn Environment,
    /// The low word of the next cycle's number.
    cycle: u32,
    /// Once the design is done.
    cycles: Option<u64>,
}

impl RunningCall<'_, '_> {
    /// Gives the count of cycles.
    fn finish(mut self) -> Result<u64, Fault> {
        let (shortest, longest) = if self.host.is_some() { STRETCH_WITH_PIPES } else { STRETCH };
        let mut length = shortest;
        loop {
            let before = self.cycle;
            let traffic = self.stretch(length, false)?;
            if let (Some(cycles), None) = (self.cycles, traffic.pending) {
                return Ok(cycles);
            }
            let was_whole = self.cycle.wrapping_sub(before) == length;
            length = if was_whole { (2 * length).min(longest) } else { shortest };
            if !traffic.moved
                && let Some((probes, traffic)) = self.watch()?
            {
                self.wait(&probes, &traffic)?;
                length = shortest;
            } else if self.cycles.is_some() {
                length = shortest;
            }
        }
    }

    /// Runs for `length` cycles, or until the design is done or a pipe needs the host.
    fn stretch(&mut self, length: u32, is_watched: bool) -> Result<Traffic, Fault> {
        for host in self.host.iter_mut() {
            host.offer(self.harness, self.driver);
        }
        self.driver.write(LIMIT, &[self.cycle.wrapping_add(length - 1)]);
        self.driver.write(WATCH, &[is_watched.into()]);
        self.driver.run();
        // Stopping a design with pipes must not end the simulator, whose state lasts. Its stretches are short.
        let goes_on = &mut || self.host.is_some() || self.environment.poll();
        let controls = self.driver.read_until(0, self.harness.map.probes, goes_on)?;
        let traffic = self
            .host
            .as_mut()
            .map(|host| host.settle(self.harness, &controls, self.environment))
            .transpose()?;
        self.cycle = controls[CYCLE];
        if let Some(number) = (controls[COMPLAINT] as usize).checked_sub(1) {
            return Err(self.broken_contract(&self.harness.complaints[number]));
        }
        if controls[FINISHED] != 0 {
            self.cycles = Some(u64::from(controls[CYCLES + 1]) << 32 | u64::from(controls[CYCLES]));
        }
        if self.environment.poll() { Ok(traffic.unwrap_or_default()) } else { Err(Fault::interrupted()) }
    }

    fn broken_contract(&self, complaint: &str) -> Fault {
        let mut fault = failure(format!("in cycle {}, {complaint}", self.cycle.wrapping_sub(1) as i32));
        fault.diagnostic = fault.diagnostic.help(
            "hardware does not check subscripts; if the kernel's are in range, this is a fault in alluvion",
        );
        fault
    }

    /// What the probes saw, if the design has stopped.
    fn watch(&mut self) -> Result<Option<(Vec<u32>, Traffic)>, Fault> {
        let Tables { probes: watch, map, .. } = self.harness;
        let (mut repetition, had_finished) = (Repetition::default(), self.cycles.is_some());
        for round in 0u32.. {
            self.driver.write(map.probes, &vec![0; watch.first_register]);
            let traffic = self.stretch((WATCHED.0 << (round / 8).min(16)).min(WATCHED.1), true)?;
            let probes = self.driver.read(map.probes, watch.count)?;
            if traffic.moved || probes[0] != 0 || self.cycles.is_some() != had_finished {
                break;
            } else if !watch.network.polls || repetition.repeats(watch.fingerprint(&probes)) {
                return Ok(Some((probes, traffic)));
            }
        }
        Ok(None)
    }

    /// Waits for the host, if that can help a design that has stopped.
    fn wait(&mut self, probes: &[u32], traffic: &Traffic) -> Result<(), Fault> {
        let Tables { probes: watch, host_pipes, .. } = self.harness;
        let (network, waits) = (&watch.network, watch.waits(probes));
        if self.cycles.is_none() {
            if waits.iter().all(Option::is_none) {
                let problem =
                    format!("`{}` has stopped making progress, and waits for no stream", network.name);
                return Err(Fault::new(FaultKind::Deadlock, problem, &Span::default()));
            }
            network.deadlock_despite_host(&waits).map_or(Ok(()), Err)?;
        }
        let explain = || {
            let mut outlooks = network.outlooks(&waits);
            if let (Some(_), Some(pipe)) = (self.cycles, traffic.pending) {
                let reason = format!("`{}` holds more items than its depth", host_pipes[pipe].port.name);
                outlooks[host_pipes.len()] = Outlook::NeedsHost(reason);
            }
            outlooks
        };
        let pipes: Vec<_> = (0..host_pipes.len()).collect();
        for host in self.host.iter_mut() {
            host.link.wait(&pipes, &explain);
        }
        Ok(())
    }
}
