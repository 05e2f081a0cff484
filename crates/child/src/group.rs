//! A process group that cannot outlive this process. Every tool and every server runs in one.
//!
//! Its leader is a shell that waits for the end of our [lifeline], and then kills
//! the group. Linux's `PR_SET_PDEATHSIG` would not do: it follows a thread and not a process, and it
//! spares what the tool has started, such as a compiler's own passes.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::fork::{Owner, kill_group, lifeline};

/// A tool may signal its own group, and the guard must survive that.
const GUARD: &str = "trap '' HUP INT TERM; read line; kill -s KILL 0";

/// Dropping it kills its members. They do not get the terminal's Ctrl-C, which is ours to act on.
pub struct Group {
    /// It is not waited for until the drop, so until then the group's number cannot be reused.
    guard: Child,
    owner: Owner,
}

impl Group {
    pub fn new() -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", GUARD]).env_clear().process_group(0);
        let guard = command.stdin(lifeline()?).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { guard, owner: Owner::this_process() })
    }

    /// What a new process passes to `setpgid` to join it.
    pub fn id(&self) -> i32 {
        self.guard.id() as i32
    }

    /// False in a forked process, which must leave its parent's tools alone.
    pub fn is_ours(&self) -> bool {
        self.owner.is_this_process()
    }

    pub fn kill(&self) {
        if self.is_ours() {
            kill_group(self.id());
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.is_ours() {
            self.kill();
            _ = self.guard.wait();
        }
    }
}
