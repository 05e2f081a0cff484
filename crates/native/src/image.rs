//! What compiled code needs around it, as data.

use std::sync::Arc;

use alluvion_ir::{BigInt, FaultKind, Scalar, Signature, Span, fill_template};
use serde::{Deserialize, Serialize};

use crate::external::ExternalCall;
use crate::simulator::{Region, Suspension};
use crate::wide::WideOperation;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub signature: Signature,
    /// The memory that the code finds through its context, by position.
    pub storage: Vec<Storage>,
    /// Where the code can fail or print. It reports one by its position plus one.
    pub sites: Vec<Site>,
    pub externals: Vec<ExternalCall>,
    pub wide_operations: Vec<WideOperation>,
    pub regions: Vec<Arc<Region>>,
    pub suspensions: Vec<Suspension>,
    /// Whether every run is short and silent.
    pub brief: bool,
    pub effort: Effort,
    /// How many threads share the loops that allow it.
    pub threads: usize,
}

impl Image {
    pub fn host_pipes(&self) -> Vec<alluvion_ir::HostPipe> {
        let pipes = self.regions.iter().flat_map(|region| &region.network.host_pipes);
        pipes.map(|(_, pipe)| pipe.clone()).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Storage {
    pub bytes: usize,
    pub kind: StorageKind,
    pub span: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StorageKind {
    /// A local array too large for the stack. Each concurrent run has its own.
    Scratch,
    /// A table or a `Stateful` variable; `None` starts as zeros.
    Global { name: String, initial: Option<Arc<[u8]>>, constant: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    /// `None` for a `print`.
    pub fault: Option<FaultKind>,
    /// Whether it is a signal for the supervisor.
    pub signals: bool,
    pub pieces: Vec<String>,
    /// The types of the values that the code leaves in the context's details.
    pub details: Vec<Scalar>,
    pub span: Span,
}

impl Site {
    /// Where each detail's slot starts; the last offset is the end of them all.
    pub fn offsets(&self) -> Vec<usize> {
        let mut offsets = vec![0];
        for scalar in &self.details {
            offsets.push(offsets[offsets.len() - 1] + scalar.storage_bytes().next_multiple_of(8));
        }
        offsets
    }

    pub fn values(&self, details: &[u8]) -> impl Iterator<Item = (Scalar, BigInt)> {
        let slots = self.details.iter().zip(self.offsets());
        slots.map(|(scalar, start)| (*scalar, scalar.read(&details[start..][..scalar.storage_bytes()])))
    }

    pub fn text(&self, details: &[u8]) -> String {
        fill_template(&self.pieces, self.values(details))
    }
}

/// How much of LLVM's own optimisation the code needs. `alluvion.backend.codegen` knows these names.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Effort {
    Full,
    /// Our optimiser has shaped every loop, so a few clean-ups are enough.
    Tidy,
    /// A supervisor takes most of the time, so the code only needs its variables in registers.
    Least,
}
