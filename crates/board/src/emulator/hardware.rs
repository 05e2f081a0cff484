//! The further sections of a saved program whose board runs its SystemVerilog, as Verilator compiled it.
//!
//! As with the native code, the tables that go with the simulator are derived again from the IR.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use alluvion_harness::{Harness, Simulation, Stalls, VERILATOR_DRIVER};
use alluvion_ir::limits::with_deep_stack;
use alluvion_ir::{Executable, Module};
use alluvion_rtl::{Design, Options};

use super::saved::{anonymous_file, another_build, path_of, saved_module, stamp};
use crate::binary::Binary;

const SETTINGS: &str = "hardware";

/// What the hardware was built with, and how it is run.
#[derive(Clone, Default)]
pub struct Settings {
    pub options: Options,
    pub stalls: Stalls,
}

impl Settings {
    fn text(&self) -> String {
        let Self {
            options: Options { megahertz, latencies, stallable, .. },
            stalls: Stalls { chance, seed },
        } = self;
        let mut text =
            format!("megahertz {megahertz}\nstallable {stallable}\nstalls {chance}\nseed {seed}\n");
        latencies.iter().for_each(|(operator, stages)| _ = writeln!(text, "{operator} {stages}"));
        text
    }

    fn parse(text: &str) -> Option<Self> {
        let mut settings = Self::default();
        for line in text.lines() {
            match line.split_once(' ')? {
                ("megahertz", value) => settings.options.megahertz = value.parse().ok()?,
                ("stallable", value) => settings.options.stallable = value.parse().ok()?,
                ("stalls", value) => settings.stalls.chance = value.parse().ok()?,
                ("seed", value) => settings.stalls.seed = value.parse().ok()?,
                (operator, stages) => {
                    settings.options.latencies.push((operator.into(), stages.parse().ok()?))
                }
            }
        }
        Some(settings)
    }

    /// `None` for a program that runs on the CPU alone.
    pub fn of(binary: &Binary) -> Result<Option<Self>, String> {
        let parse =
            |text| Self::parse(text).ok_or_else(|| "the saved program's `hardware` is damaged".to_owned());
        binary.text(SETTINGS).ok().map(parse).transpose()
    }

    fn harness(&self, module: &Module) -> Result<Harness, String> {
        with_deep_stack(|| Harness::new(module, &Design::new(module, &self.options)?))
            .map_err(|problem| problem.to_string())
    }

    /// `None` if this build would have made another simulator than the saved one.
    pub(super) fn matching_harness(
        &self,
        binary: &Binary,
        module: &Module,
    ) -> Result<Option<Harness>, String> {
        let harness = self.harness(module)?;
        Ok((harness_stamp(&harness) == binary.text("harness")?).then_some(harness))
    }
}

fn harness_stamp(harness: &Harness) -> String {
    stamp(&format!("{}{VERILATOR_DRIVER:?}", harness.source()))
}

/// Adds the hardware to a saved program. `verilate` gives the executable that serves calls to a harness.
pub fn add_hardware<Error>(
    saved: &[u8],
    settings: &Settings,
    verilate: impl FnOnce(Harness) -> Result<Vec<u8>, Error>,
    failed: impl Fn(String) -> Error,
) -> Result<Vec<u8>, Error> {
    let binary = Binary::parse(saved).map_err(&failed)?;
    let harness = saved_module(&binary).and_then(|module| settings.harness(&module)).map_err(&failed)?;
    let (stamp, text, simulator) = (harness_stamp(&harness), settings.text(), verilate(harness)?);
    Ok(binary.with(SETTINGS, &text).with("harness", &stamp).with("simulator", &simulator).to_bytes())
}

/// `reference` is the same program's native code.
pub(super) fn load(
    binary: &Binary,
    settings: &Settings,
    reference: Arc<dyn Executable>,
) -> Result<Simulation, String> {
    let harness =
        settings.matching_harness(binary, &saved_module(binary)?)?.ok_or_else(|| another_build(binary))?;
    let simulator = binary.section("simulator")?;
    let written = anonymous_file().and_then(|mut file| {
        file.write_all(simulator)?;
        // A file that is open for writing cannot be run.
        File::open(path_of(&file))
    });
    let file = written.map_err(|error| format!("cannot load the program's simulator: {error}"))?;
    let command = (vec![path_of(&file).into()], "/".into());
    let simulation = Simulation::new(Arc::new(harness), reference, command, Box::new(file));
    simulation.set_stalls(settings.stalls);
    Ok(simulation)
}
