//! Projects that end in AMD's tools: Vivado HLS, Vitis, PYNQ and TAPA.

use alluvion_ir::{Diagnostic, Scalar, Type};

use super::Project;
use crate::interface::Port;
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
            let asks = |step: &str| options.steps.iter().any(|asked| asked == step);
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
            self.script("run.tcl", &[include_str!("templates/hls.tcl")]);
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
                self.host("tapa_host.cpp", Launch::Tapa);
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

    /// The array that the user means: by its own name, or `output_0`... for a result.
    fn array_named(&self, name: &str) -> Result<&Port, Diagnostic> {
        let (ports, top) = (&self.unit.interface.ports, self.unit.module.top());
        let own = top.parameters.iter().position(|parameter| top.values.name(*parameter) == name);
        let result = name.strip_prefix("output_").and_then(|number| number.parse::<usize>().ok());
        let result = result.filter(|number| *number < self.unit.result_count);
        let position = own.or(result.map(|number| ports.len() - self.unit.result_count + number));
        position.map(|position| &ports[position]).filter(|port| port.is_array()).ok_or_else(|| {
            let arrays: Vec<_> =
                ports.iter().filter(|port| port.is_array()).map(|port| &*port.name).collect();
            bad_option(format!("`hbm_mapping` names `{name}`, which is not one of the kernel's arrays"))
                .help(format!("they are {}", arrays.join(", ")))
        })
    }

    fn configuration(&mut self) -> Result<(), Diagnostic> {
        let memories = self.options.memories.iter();
        let memories =
            memories.map(|(name, memory)| Ok((self.array_named(name)?.name.clone(), memory.clone())));
        let top = &self.unit.interface.name;
        let text = connectivity(top, &memories.collect::<Result<Vec<_>, Diagnostic>>()?)?;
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
        for port in &self.unit.interface.ports {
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
            let written = if port.written { "True" } else { "False" };
            ports += &format!("    (\"{}\", \"{dtype}\", {shape}, {written}),\n", port.name);
        }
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
