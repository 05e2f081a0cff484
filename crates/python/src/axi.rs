//! The options of `interface="axi"`, as a dictionary.

use std::collections::BTreeMap;

use alluvion_rtl::bus::{AxiOptions, MemoryModel};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The fields of an `alluvion.backend.axi.MemoryModel`.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct MemoryFields {
    latency: usize,
    share: f64,
    write_burst: usize,
    write_latency: usize,
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct AxiFields {
    bus_width: Option<u32>,
    ports: BTreeMap<String, String>,
    arrays: BTreeMap<String, String>,
    memory: MemoryFields,
    aligned: bool,
}

impl From<AxiOptions> for AxiFields {
    fn from(AxiOptions { bus_width, ports, arrays, memory, aligned }: AxiOptions) -> Self {
        let MemoryModel { latency, share, write_burst, write_latency } = memory;
        let arrays = arrays.into_iter().map(|(name, wish)| (name, <&str>::from(wish).to_owned())).collect();
        Self {
            bus_width,
            ports,
            arrays,
            aligned,
            memory: MemoryFields { latency, share, write_burst, write_latency },
        }
    }
}

impl TryFrom<AxiFields> for AxiOptions {
    type Error = PyErr;

    fn try_from(AxiFields { bus_width, ports, arrays, memory, aligned }: AxiFields) -> PyResult<Self> {
        let MemoryFields { latency, share, write_burst, write_latency } = memory;
        let wish = |(name, wish): (String, String)| match wish.parse() {
            Ok(wish) => Ok((name, wish)),
            Err(_) => Err(PyValueError::new_err(format!(
                "`arrays` gives `{name}` the unknown way {wish:?}; choose from copy, stream, cache"
            ))),
        };
        let arrays = arrays.into_iter().map(wish).collect::<PyResult<_>>()?;
        Ok(Self {
            bus_width,
            ports,
            arrays,
            aligned,
            memory: MemoryModel { latency, share, write_burst, write_latency },
        })
    }
}
