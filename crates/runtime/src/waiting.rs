//! Blocking: how long, and how to tell that it would be for ever.

use std::ffi::CStr;
use std::time::{Duration, Instant};

use alluvion_board::mmd::outlook;
use alluvion_board::registers::Status;

use crate::program::Device;
use crate::{ErrorKind, Result};

/// How often a blocked call asks its caller whether to go on.
const TICK: Duration = Duration::from_millis(50);

/// What only the host program can know.
pub trait Caller {
    fn is_interrupted(&self) -> bool {
        false
    }

    /// Whether no other thread could serve a pipe or launch a kernel.
    fn is_alone(&self) -> bool {
        false
    }

    /// Whether a launch is on its way, so that a design that has ended will run again.
    fn expects_launch(&self) -> bool {
        false
    }
}

impl Caller for () {}

#[derive(Clone, Copy)]
pub struct Patience<'caller> {
    pub timeout: Option<Duration>,
    pub caller: &'caller dyn Caller,
}

impl Patience<'static> {
    /// Waits for as long as the call could still finish.
    pub const FOREVER: Self = Self { timeout: None, caller: &() };

    pub fn timeout(timeout: Duration) -> Self {
        Self { timeout: Some(timeout), caller: &() }
    }
}

/// One blocking call's clock.
pub(crate) struct Wait<'call> {
    patience: &'call Patience<'call>,
    started: Instant,
    asked: Instant,
}

impl<'call> Wait<'call> {
    pub fn new(patience: &'call Patience<'call>) -> Self {
        let now = Instant::now();
        Self { patience, started: now, asked: now }
    }

    /// How long the call may sleep now, or the reason that it must give up.
    pub fn allowance(&mut self) -> Result<Duration> {
        let now = Instant::now();
        if now - self.asked >= TICK {
            self.asked = now;
            if self.patience.caller.is_interrupted() {
                return Err(ErrorKind::Interrupted.with("the call was interrupted"));
            }
        }
        match self.patience.timeout.map(|timeout| (timeout, timeout.saturating_sub(now - self.started))) {
            Some((timeout, Duration::ZERO)) => {
                Err(ErrorKind::Timeout.with(format!("the timeout of {timeout:?} has passed")))
            }
            left => Ok(left.map_or(TICK, |(_, left)| left.min(TICK))),
        }
    }

    /// The design's status, or why waiting for it is hopeless. The caller must try once more after
    /// an error, because the design may have moved just before it ended.
    pub fn prospects(&self, device: &Device, channel: Option<&CStr>) -> Result<Status> {
        // These come first: what they rule out cannot change the status afterwards.
        let caller = self.patience.caller;
        let expects_launch = caller.expects_launch();
        let may_hang = self.patience.timeout.is_none() && device.status()? != Status::Running;
        let is_alone = may_hang && caller.is_alone();
        let status = device.status()?;
        let (kind, reason) = match status {
            _ if expects_launch => return Ok(status),
            Status::Idle if is_alone => (ErrorKind::Ended, "the design has not been launched".into()),
            Status::Idle | Status::Running => return Ok(status),
            Status::Finished => (ErrorKind::Ended, "the design has finished".into()),
            Status::Stopped => (ErrorKind::Ended, "the design was stopped".into()),
            Status::Failed => return Err(device.board.failure("the kernel failed")),
            Status::Stalled => match device.board.explain(Some(channel.unwrap_or_default())) {
                (outlook::ENDED, reason) => (ErrorKind::Ended, reason),
                (outlook::DEADLOCKED, reason) => (ErrorKind::Deadlock, reason),
                (outlook::NEEDS_HOST, reason) if is_alone => (
                    ErrorKind::Deadlock,
                    format!("the design waits for the host, and no other thread can serve it\n{reason}"),
                ),
                _ => return Ok(status),
            },
        };
        Err(kind.with(reason))
    }
}
