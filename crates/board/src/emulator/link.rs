//! What the design's thread shares with the host's.

use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use alluvion_ir::{Environment, HostLink, Outlook};

use super::pace::Pace;
use crate::doorbell::Doorbell;
use crate::registers::Status;
use crate::ring::End;
use crate::{lock, spin_until};

#[derive(Default)]
pub struct Signals {
    pub design: Doorbell,
    pub host: Doorbell,
    pub stop: AtomicBool,
    status: AtomicU32,
    /// From the design's latest sleep.
    pub outlooks: Mutex<Vec<Outlook>>,
    pub fault: Mutex<String>,
}

impl Signals {
    pub fn status(&self) -> Status {
        match Status::from_register(self.status.load(Acquire)) {
            Status::Running if self.design.is_asleep() => Status::Stalled,
            status => status,
        }
    }

    pub fn set_status(&self, status: Status) {
        self.status.store(status as u32, Release);
        self.host.ring();
    }
}

pub struct Link {
    pub signals: Arc<Signals>,
    ends: Vec<End>,
    pace: Pace,
}

impl Link {
    pub fn new(signals: Arc<Signals>, ends: Vec<End>) -> Self {
        let pace = Pace::new(ends.iter().map(End::capacity).min().unwrap_or(0));
        Self { signals, ends, pace }
    }
}

impl HostLink for Link {
    fn capacity(&self, pipe: usize) -> usize {
        self.ends[pipe].capacity()
    }

    fn refresh(&mut self, pipe: usize) -> usize {
        // Only the first pipe of a round finds a turn to end.
        self.pace.end_turn();
        self.ends[pipe].refresh()
    }

    fn run(&mut self, pipe: usize, skip: usize) -> &mut [u8] {
        self.ends[pipe].run(skip)
    }

    fn advance(&mut self, pipe: usize, bytes: usize) {
        self.pace.record(bytes);
        self.ends[pipe].advance(bytes);
        self.signals.host.ring();
    }

    fn wait(&mut self, pipes: &[usize], explain: &dyn Fn() -> Vec<Outlook>) {
        let signals = &*self.signals;
        let has_news = || signals.stop.load(Acquire) || pipes.iter().any(|pipe| self.ends[*pipe].has_news());
        if !spin_until(has_news) {
            *lock(&signals.outlooks) = explain();
            while !has_news() {
                signals.design.sleep(has_news, || signals.host.ring(), None);
            }
        }
    }
}

pub struct Surroundings {
    pub signals: Arc<Signals>,
    pub link: Option<Link>,
}

impl Environment for Surroundings {
    fn poll(&mut self) -> bool {
        !self.signals.stop.load(Acquire)
    }

    fn print(&mut self, text: &str) -> bool {
        let mut output = std::io::stdout().lock();
        _ = output.write_all(text.as_bytes()).and_then(|()| output.flush());
        self.poll()
    }

    fn warn(&mut self, text: &str) -> bool {
        _ = writeln!(std::io::stderr(), "warning: {text}");
        true
    }

    fn take_host_link(&mut self) -> Option<Box<dyn HostLink>> {
        Some(Box::new(self.link.take()?))
    }
}
