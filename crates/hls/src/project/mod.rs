//! The files around a kernel: scripts, Makefiles and hosts. Each runs in its own directory, so the
//! project's path is in none of them.

mod amd;

pub use amd::connectivity;

pub use alluvion_child::NOTICE;
use alluvion_ir::Diagnostic;

use crate::BANNER;
use crate::function::Unit;
use crate::options::{Options, Target, bad_option};
use crate::testbench::{Launch, Testbench};
use crate::xls;

/// Each file's name and text.
pub type Files = Vec<(String, String)>;

pub struct Project<'design, 'module> {
    unit: &'design Unit<'module>,
    options: &'design Options,
    /// `None` for a design that only a vendor's tool can drive.
    testbench: Option<&'design Testbench>,
    /// What the templates' `@NAME@` stand for.
    values: Vec<(&'static str, String)>,
    files: Files,
}

/// One word of a Makefile's command.
fn make_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\\''").replace('$', "$$").replace('#', "$(HASH)"))
}

fn tcl_word(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '$' | '[' | ']' | '\\' | '{' | '}' => format!("\\{character}"),
        _ => character.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

impl Project<'_, '_> {
    fn set(&mut self, name: &'static str, value: impl ToString) {
        self.values.push((name, value.to_string()));
    }

    /// Adds a file whose comments start with `#`.
    fn script(&mut self, name: &str, templates: &[&str]) {
        let text = templates.join("\n");
        let value = |key: &str| &self.values.iter().find(|(name, _)| *name == key).expect("a known key").1;
        let pieces = text.split('@').enumerate();
        let filled: String =
            pieces.map(|(number, piece)| if number % 2 == 0 { piece } else { value(piece) }).collect();
        self.files.push((name.to_owned(), format!("# {NOTICE}\n{filled}")));
    }

    fn makefile(&mut self, templates: &[&str]) {
        self.script("Makefile", &[&[include_str!("templates/csim.mk")], templates].concat());
    }

    fn header(&mut self) {
        let (includes, prototype) = (self.unit.support.includes(), &self.unit.interface.prototype);
        let text =
            format!("{BANNER}\n#ifndef KERNEL_H\n#define KERNEL_H\n\n{includes}\n{prototype};\n\n#endif\n");
        self.files.push(("kernel.h".into(), text));
    }

    fn host(&mut self, name: &str, launch: Launch) {
        let program =
            self.testbench.map(|testbench| testbench.program(self.unit, "#include \"kernel.h\"\n", launch));
        self.files.extend(program.map(|program| (name.to_owned(), program)));
    }
}

pub fn files(unit: &Unit, options: &Options, testbench: Option<&Testbench>) -> Result<Files, Diagnostic> {
    let mut project = Project { unit, options, testbench, values: Vec::new(), files: Vec::new() };
    let mut directories = unit.include_directories.iter().chain(&options.simulation_includes);
    if let Some(directory) = directories.find(|directory| directory.contains(char::is_control)) {
        return Err(bad_option(format!("a Makefile cannot name the directory {directory:?}")));
    }
    if !options.memories.is_empty() && !matches!(options.target, Target::Vitis | Target::Tapa) {
        return Err(bad_option("only `vitis_hls` and `tapa` take an `hbm_mapping`".into()));
    }
    let flags = |flag: &str, directories: &[String]| -> String {
        directories.iter().map(|directory| format!(" {flag} {}", make_word(directory))).collect()
    };
    project.set("TOP", &unit.interface.name);
    project.set("INCLUDES", flags("-I", &unit.include_directories));
    project.set("OPEN_HEADERS", flags("-isystem", &options.simulation_includes));
    let search_path = format!("set ::env(CPATH) {}\n", tcl_word(&unit.include_directories.join(":")));
    project.set("SEARCH_PATH", if unit.include_directories.is_empty() { "" } else { &search_path });
    project.set("PERIOD", options.period()?);
    project.set("FREQUENCY", options.frequency()?);
    project.set("HERTZ", (1e6 * options.frequency()?).round());
    match options.target {
        Target::Vivado | Target::Vitis | Target::Pynq | Target::Tapa => project.amd()?,
        Target::Catapult => {
            project.set("LIBRARY", options.device_or("nangate-45nm_beh")?);
            let append = |directory: &String| {
                format!("options set /Input/SearchPath [list {}] -append\n", tcl_word(directory))
            };
            project.set("DIRECTORIES", unit.include_directories.iter().map(append).collect::<String>());
            let deepen = |(name, depth): &(String, usize)| {
                format!("directive set /{}/{name}:cns -FIFO_DEPTH {depth}\n", unit.interface.name)
            };
            project.set("DEPTHS", unit.channel_depths.iter().map(deepen).collect::<String>());
            project.header();
            project.script("run.tcl", &[include_str!("templates/catapult.tcl")]);
            project.makefile(&["csyn:\n\tcatapult -shell -f run.tcl\n"]);
        }
        Target::Intel => {
            project.set("DEVICE", options.device_or("Agilex7")?);
            // The open headers come last, and without the stand-ins for SYCL that precede them.
            project.set(
                "AC_TYPES",
                flags("-idirafter", options.simulation_includes.get(1..).unwrap_or_default()),
            );
            project.makefile(&[include_str!("templates/intel.mk")]);
        }
        Target::Xls => {
            project.set("PICOSECONDS", (1e6 / options.frequency()?).round());
            project.set(
                "REWRITES",
                if options.use_memory { " --ram_rewrites_pb rewrites.textproto" } else { "" },
            );
            let rams: Vec<_> = xls::rams(unit)?.iter().map(xls::Ram::configuration).collect();
            let flag = format!(" --ram_configurations={}", rams.join(","));
            project.set("RAMS", if rams.is_empty() { "" } else { &flag });
            project.files.push(("test_block.cpp".into(), format!("{BANNER}\n#include \"kernel.cpp\"\n")));
            project.makefile(&[include_str!("templates/xls.mk")]);
        }
    }
    if unit.support.takes_turns {
        // The stand-ins for the vendors' headers share this one.
        let turns = include_str!("../../../../python/alluvion/backend/include/alluvion_turns.h");
        project.files.push(("alluvion_turns.h".into(), format!("{BANNER}\n{turns}")));
    }
    Ok(project.files)
}
