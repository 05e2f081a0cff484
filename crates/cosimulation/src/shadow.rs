//! A design with host pipes cannot run on the CPU first, since its inputs are not known yet. So the CPU
//! follows it in another thread: it gets the items that the hardware took. Its own matter only if it meets a
//! fault, when the host gets those that the hardware has not yet given it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use alluvion_child::run_on_copies;
use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, HostLink, HostPipe, Outlook};

use crate::driver::failure;

const STACK_BYTES: usize = 64 << 20;
/// A kernel may compute for ever while others serve the pipes. The hardware then goes on ahead.
const PATIENCE: Duration = Duration::from_millis(500);

/// For each pipe, the bytes that have crossed. For a pipe to the host they only stand for room.
pub type Crossed = Vec<Vec<u8>>;

enum Report {
    Print(String),
    Warning(String),
    /// The items that it put into a pipe to the host.
    Sent(usize, Vec<u8>),
    /// It can do no more with this many deliveries.
    Waiting(u64),
    Ended(Result<(), Fault>),
}

/// How the CPU's items in a pipe to the host compare with those that the host has been given.
#[derive(Clone, Default)]
struct Outflow {
    unsent: VecDeque<u8>,
    /// The bytes that the host has been given and that are not yet struck off `unsent`.
    given: usize,
}

impl Outflow {
    fn strike_off(&mut self) {
        let bytes = self.given.min(self.unsent.len());
        self.unsent.drain(..bytes);
        self.given -= bytes;
    }
}

pub struct Shadow {
    /// One for each pipe. Those to the device stay empty.
    outflows: Vec<Outflow>,
    /// Until the run on the CPU ends.
    deliveries: Option<Sender<Crossed>>,
    delivered: u64,
    /// The deliveries that it had when it last waited.
    answered: Option<u64>,
    is_behind: bool,
    reports: Receiver<Report>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Shadow {
    pub fn start(reference: Arc<dyn Executable>, arguments: &[Argument]) -> Result<Self, Fault> {
        let copies: Vec<_> = arguments.iter().map(|argument| argument.bytes().to_vec()).collect();
        let ((deliver, deliveries), (report, reports)) = (channel(), channel());
        let lanes = reference.host_pipes().iter().map(Lane::new).collect();
        let outflows = vec![Outflow::default(); reference.host_pipes().len()];
        let link = Some(Link { lanes, deliveries, received: 0, reports: report.clone() });
        let stop = Arc::new(AtomicBool::new(false));
        let mut surroundings = Surroundings { link, reports: report, stop: stop.clone() };
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let arguments: Vec<_> = copies.iter().map(|copy| Argument::Read(copy)).collect();
            let outcome = run_on_copies(&*reference, &arguments, &mut surroundings);
            _ = surroundings.reports.send(Report::Ended(outcome));
        });
        let thread = Some(thread.map_err(failure)?);
        Ok(Self {
            outflows,
            deliveries: Some(deliver),
            delivered: 0,
            answered: None,
            is_behind: false,
            reports,
            stop,
            thread,
        })
    }

    /// Lets the CPU catch up. It does the printing, and its fault is the run's. If there is none, the caller
    /// gives the host what has crossed.
    pub fn follow(&mut self, crossed: Crossed, environment: &mut dyn Environment) -> Result<(), Fault> {
        let sizes: Vec<_> = crossed.iter().map(Vec::len).collect();
        self.catch_up(crossed, environment)?;
        for (outflow, bytes) in self.outflows.iter_mut().zip(sizes) {
            outflow.given += bytes;
            outflow.strike_off();
        }
        Ok(())
    }

    /// For each pipe, the items that the CPU has sent and the host has not been given.
    pub fn take_unsent(&mut self) -> Vec<Vec<u8>> {
        self.outflows.iter_mut().for_each(Outflow::strike_off);
        self.outflows.iter_mut().map(|outflow| std::mem::take(&mut outflow.unsent).into()).collect()
    }

    fn catch_up(&mut self, crossed: Crossed, environment: &mut dyn Environment) -> Result<(), Fault> {
        let Some(deliveries) = &self.deliveries else { return Ok(()) };
        if crossed.iter().any(|bytes| !bytes.is_empty()) {
            _ = deliveries.send(crossed);
            self.delivered += 1;
        } else if self.answered == Some(self.delivered) {
            return Ok(());
        }
        loop {
            let goes_on =
                match self.reports.recv_timeout(if self.is_behind { Duration::ZERO } else { PATIENCE }) {
                    Ok(Report::Print(text)) => environment.print(&text),
                    Ok(Report::Warning(text)) => environment.warn(&text),
                    Ok(Report::Sent(pipe, items)) => {
                        self.outflows[pipe].unsent.extend(items);
                        true
                    }
                    Ok(Report::Waiting(received)) => {
                        (self.answered, self.is_behind) = (Some(received), false);
                        if received == self.delivered {
                            return Ok(());
                        }
                        true
                    }
                    Ok(Report::Ended(Err(fault))) if fault.kind != FaultKind::Deadlock => return Err(fault),
                    Ok(Report::Ended(_)) | Err(RecvTimeoutError::Disconnected) => {
                        self.deliveries = None;
                        return Ok(());
                    }
                    Err(RecvTimeoutError::Timeout) => {
                        self.is_behind = true;
                        return Ok(());
                    }
                };
            if !goes_on {
                return Err(Fault::interrupted());
            }
        }
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Release);
        self.deliveries = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Surroundings {
    link: Option<Link>,
    reports: Sender<Report>,
    stop: Arc<AtomicBool>,
}

impl Environment for Surroundings {
    fn poll(&mut self) -> bool {
        !self.stop.load(Ordering::Acquire)
    }

    fn print(&mut self, text: &str) -> bool {
        self.reports.send(Report::Print(text.to_owned())).is_ok() && self.poll()
    }

    fn warn(&mut self, text: &str) -> bool {
        self.reports.send(Report::Warning(text.to_owned())).is_ok()
    }

    fn take_host_link(&mut self) -> Option<Box<dyn HostLink>> {
        Some(Box::new(self.link.take()?))
    }
}

/// The items that wait in one pipe, or its room.
struct Lane {
    bytes: Vec<u8>,
    capacity: usize,
    to_device: bool,
    /// How many of the bytes the last refresh showed.
    shown: usize,
}

impl Lane {
    fn new(pipe: &HostPipe) -> Self {
        let capacity = pipe.depth * pipe.port.array.bytes();
        let to_device = pipe.to_device;
        Self { bytes: vec![0; if to_device { 0 } else { capacity }], capacity, to_device, shown: 0 }
    }

    fn available(&self) -> usize {
        self.bytes.len().min(self.capacity)
    }
}

struct Link {
    lanes: Vec<Lane>,
    deliveries: Receiver<Crossed>,
    received: u64,
    reports: Sender<Report>,
}

impl Link {
    fn receive(&mut self, crossed: Crossed) {
        for (lane, bytes) in self.lanes.iter_mut().zip(crossed) {
            lane.bytes.extend(bytes);
        }
        self.received += 1;
    }
}

impl HostLink for Link {
    fn capacity(&self, pipe: usize) -> usize {
        self.lanes[pipe].capacity
    }

    fn refresh(&mut self, pipe: usize) -> usize {
        while let Ok(crossed) = self.deliveries.try_recv() {
            self.receive(crossed);
        }
        let lane = &mut self.lanes[pipe];
        lane.shown = lane.available();
        lane.shown
    }

    fn run(&mut self, pipe: usize, skip: usize) -> &mut [u8] {
        let lane = &mut self.lanes[pipe];
        &mut lane.bytes[skip..lane.shown]
    }

    fn advance(&mut self, pipe: usize, bytes: usize) {
        let lane = &mut self.lanes[pipe];
        if !lane.to_device {
            _ = self.reports.send(Report::Sent(pipe, lane.bytes[..bytes].to_vec()));
        }
        lane.bytes.drain(..bytes);
        lane.shown -= bytes;
    }

    fn wait(&mut self, pipes: &[usize], _: &dyn Fn() -> Vec<Outlook>) {
        while pipes.iter().all(|pipe| self.lanes[*pipe].available() == self.lanes[*pipe].shown) {
            _ = self.reports.send(Report::Waiting(self.received));
            let Ok(crossed) = self.deliveries.recv() else { return };
            self.receive(crossed);
        }
    }
}
