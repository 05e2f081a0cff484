//! Projects that end in AMD's tools: Vivado HLS, Vitis, PYNQ and TAPA.

use alluvion_ir::{Diagnostic, Scalar, Type};

use super::Project;
use crate::interface::{Interface, Port};
use crate::names::Names;
use crate::options::{Target, bad_option};
use crate::testbench::Launch;

/// The linker's settings that put each named argument in its memory.
pub fn connectivity(kernel: &str, memories: &[(String, String)]) -> Result<String, Diagnostic> {
    let is_plain = |word: &str, extra: &str| {
        !word.is_empty() && word.chars().all(|each| each.is_ascii_alphanumeric() || extra.contains(each))
    };
    let mut text = String::from("[connectivity]\n");
    for (argument, memory) in memories {
        if !is_plain(kernel, "_") || !is_plain(argument, "_") {
            return Err(bad_option(format!("{argument:?} of {kernel:?} is not a name in C++")));
        }
        if !is_plain(memory, "_[]:") {
            return Err(
                bad_option(format!("{memory:?} is not a memory")).help("write 3, \"HBM[0:3]\" or \"DDR[1]\"")
            );
        }
        text += &format!("sp={kernel}_1.{argument}:{memory}\n");
    }
    Ok(text)
}

impl Project<'_, '_> {
    pub(super) fn amd(&mut self) -> Result<(), Diagnostic> {
        let (options, target) = (self.options, self.options.target);
        self.set("PART", options.part()?);
        self.header();
        if target != Target::Tapa {
            let asks = |step: &str| options.asks(step);
            // Alone, `csim` is our own simulation and not AMD's.
            let simulates = asks("cosim") || asks("csim") && options.steps.len() > 1;
            if simulates && self.testbench.is_none() {
                let problem = "AMD's simulations need a test bench, and a design with stream ports has none";
                return Err(bad_option(problem.into()).help("use the mode `csyn`, or the target `emulator`"));
            }
            let testbench = include_str!("templates/hls_testbench.tcl");
            let export = match target {
                Target::Pynq => "export_design -format ip_catalog\n",
                _ => "export_design -flow impl\n",
            };
            let steps = [
                (asks("csim"), "csim_design -ldflags -pthread\n"),
                (true, "csynth_design\n"),
                (asks("cosim"), "cosim_design -ldflags -pthread\n"),
                (asks("impl") || target == Target::Pynq, export),
            ];
            self.set("STEPS", steps.iter().filter(|step| step.0).map(|step| step.1).collect::<String>());
            self.set("FLOW", if target == Target::Vitis { " -flow_target vitis" } else { "" });
            // Vivado HLS has an old compiler, and `hls::vector` needs a newer one.
            self.set("STANDARD", if target == Target::Vivado { "c++0x" } else { "c++14" });
            // Vitis 2025 has only `vitis-run`.
            let vitis = "$(if $(shell command -v vitis_hls),vitis_hls -f,vitis-run --mode hls --tcl)";
            self.set("TOOL", if target == Target::Vivado { "vivado_hls -f" } else { vitis });
            let (start, end) =
                (include_str!("templates/hls_start.tcl"), include_str!("templates/hls_end.tcl"));
            self.script("run.tcl", &[start, if self.testbench.is_some() { testbench } else { "" }, end]);
        }
        let (synthesis, link) = ("csyn:\n\t@TOOL@ run.tcl\n", include_str!("templates/link.mk"));
        match target {
            Target::Vitis => {
                self.configuration()?;
                self.host("host.cpp", Launch::Xrt);
                self.makefile(&[synthesis, link, include_str!("templates/vitis.mk")]);
            }
            Target::Tapa => {
                self.configuration()?;
                self.host("tapa_host.cpp", Launch::Direct);
                self.makefile(&[link, include_str!("templates/tapa.mk")]);
            }
            Target::Pynq => {
                self.pynq()?;
                self.makefile(&[synthesis, "impl: csyn\n\tvivado -mode batch -source block_design.tcl\n"]);
            }
            _ => self.makefile(&[synthesis]),
        }
        Ok(())
    }

    fn configuration(&mut self) -> Result<(), Diagnostic> {
        let (Interface { name: top, ports, .. }, mut memories) = (&self.unit.interface, Vec::new());
        for (array, memory) in &self.unit.masters.mapped {
            let position = self.unit.module.top().parameters.iter().position(|parameter| parameter == array);
            memories.push((ports[position.expect("it is a parameter")].name.clone(), memory.clone()));
        }
        let text = connectivity(top, &memories)?;
        self.script(&format!("{top}.cfg"), &[&text]);
        Ok(())
    }

    fn pynq(&mut self) -> Result<(), Diagnostic> {
        let (part, top) = (self.options.part()?, self.unit.module.top());
        let system = match part {
            _ if part.starts_with("xczu") => include_str!("templates/zynq_ultrascale.tcl"),
            _ if part.starts_with("xc7z") => include_str!("templates/zynq.tcl"),
            _ => return Err(bad_option(format!("PYNQ needs a Zynq device, and `{part}` is not one"))),
        };
        let mut ports = String::new();
        let all = &self.unit.interface.ports;
        let (all, aliases) = all.split_at(all.len() - self.unit.aliases.len());
        let aliases =
            Vec::from_iter(aliases.iter().zip(self.unit.aliases.iter().map(|origin| &all[*origin].name)));
        let (given, scratch) = all.split_at(all.len() - self.unit.scratch_count);
        for port in given {
            let dtype = match port.scalar() {
                Scalar::BOOL => Some("bool".to_owned()),
                scalar if !crate::types::is_native(scalar) => None,
                scalar if scalar.is_float() => Some(format!("float{}", scalar.width())),
                scalar => Some(format!("{}int{}", if scalar.is_signed() { "" } else { "u" }, scalar.width())),
            };
            let shape = match &port.value_type {
                Type::Array(array) if !array.is_dynamic() => Some(format!("{:?}", array.shape)),
                Type::Scalar(_) => Some("None".to_owned()),
                _ => None,
            };
            let Some((dtype, shape)) = dtype.zip(shape) else {
                let problem = format!("PYNQ cannot pass `{}`, which is a `{}`", port.name, port.value_type);
                return Err(Diagnostic::new("target", problem, &top.span).help(
                    "its arguments need NumPy's own types and fixed sizes; convert inside the kernel",
                ));
            };
            let is_written =
                port.written || aliases.iter().any(|(alias, origin)| alias.written && **origin == port.name);
            let written = if is_written { "True" } else { "False" };
            ports += &format!("    (\"{}\", \"{dtype}\", {shape}, {written}),\n", port.name);
        }
        let describe =
            |port: &Port| format!("(\"{}\", {})", port.name, port.count() * port.bytes_in_memory());
        self.set("SCRATCH", scratch.iter().map(describe).collect::<Vec<_>>().join(", "));
        let aliases = aliases.iter().map(|(alias, origin)| format!("(\"{}\", \"{origin}\")", alias.name));
        self.set("ALIASES", aliases.collect::<Vec<_>>().join(", "));
        self.set("PORTS", ports);
        self.set("RESULTS", self.unit.result_count);
        self.set("INSTANCE", Names::default().claim(&format!("{}_0", self.unit.interface.name)));
        let (start, end) =
            (include_str!("templates/block_start.tcl"), include_str!("templates/block_end.tcl"));
        self.script("block_design.tcl", &[start, system, end]);
        self.script("deploy.py", &[include_str!("templates/deploy.py.in")]);
        Ok(())
    }
}
