//! The further sections of a saved program whose board runs its SystemVerilog, as Verilator compiled it.

use std::fmt::Write as _;

use alluvion_board::binary::Binary;
use alluvion_cosimulation::{Stalls, VERILATOR_DRIVER};
use alluvion_harness::Harness;
use alluvion_ir::limits::with_deep_stack;
use alluvion_ir::{Module, tables};
use alluvion_rtl::part::Part;
use alluvion_rtl::{Design, Options};

use crate::{saved_module, stamp};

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
            options: Options { part, megahertz, latencies, stallable, is_static, axi },
            stalls: Stalls { chance, seed },
        } = self;
        let mut text = format!(
            "part {}\nmegahertz {megahertz}\nstallable {stallable}\nstalls {chance}\nseed {seed}\n",
            part.name
        );
        if *is_static {
            text += "static true\n";
        }
        for axi in axi.iter().filter_map(|axi| serde_json::to_string(axi).ok()) {
            _ = writeln!(text, "axi {axi}");
        }
        for (operator, stages) in latencies.iter() {
            _ = writeln!(text, "{operator} {stages}");
        }
        text
    }

    fn parse(text: &str) -> Option<Self> {
        let mut settings = Self::default();
        for line in text.lines() {
            match line.split_once(' ')? {
                ("part", name) => settings.options.part = Part::named(name).ok()?.into(),
                ("megahertz", value) => settings.options.megahertz = value.parse().ok()?,
                ("stallable", value) => settings.options.stallable = value.parse().ok()?,
                ("static", value) => settings.options.is_static = value.parse().ok()?,
                ("axi", value) => settings.options.axi = Some(serde_json::from_str(value).ok()?),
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

    /// A later release may judge that the design no longer fits its chip or its clock. The program must still
    /// open, so it is then built for the chip's family.
    fn harness(&self, module: &Module) -> Result<Harness, String> {
        let for_family = |refusal| match Part::named(&self.options.part.family) {
            Ok(part) => Design::new(module, &Options { part: part.into(), ..self.options.clone() }),
            Err(_) => Err(refusal),
        };
        with_deep_stack(|| Harness::new(module, &Design::new(module, &self.options).or_else(for_family)?))
            .map_err(|problem| problem.to_string())
    }

    /// Whether this build would have made another simulator than the saved one.
    pub(crate) fn is_stale(&self, binary: &Binary, module: &Module) -> Result<bool, String> {
        Ok(harness_stamp(&self.harness(module)?) != binary.text("harness")?)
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
    let (stamp, tables) = (harness_stamp(&harness), tables::to_bytes(&(&harness.tables, settings.stalls)));
    let (text, simulator) = (settings.text(), verilate(harness)?);
    let described = binary.with(SETTINGS, &text).with("harness", &stamp).with("harness_tables", &tables);
    Ok(described.with("simulator", &simulator).to_bytes())
}
