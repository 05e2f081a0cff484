//! The program around a design. It checks `vectors.txt`, or serves calls for a [`crate::Simulation`].

use alluvion_ir::{Kind, Signature, walk};

use crate::BANNER;
use crate::dialect::Model;
use crate::function::Unit;
use crate::types::is_native;
use crate::xls;

/// Stack for everything but the design's own local arrays.
const SPARE_STACK: usize = 64 << 20;

/// How the program reaches the top function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Launch {
    /// As the dialect's [`Model`] has it.
    Direct,
    /// On a card, through AMD's runtime.
    Xrt,
}

pub struct Testbench {
    pub signature: Signature,
}

fn stack_bytes(unit: &Unit) -> usize {
    let mut stack = SPARE_STACK;
    for function in unit.module.functions.values() {
        walk(&function.body, &mut |operation| {
            if matches!(operation.kind, Kind::Allocate { .. }) {
                // An `ap_` type may take more room than its slot.
                stack += 4 * function.values.array(operation.result()).bytes();
            }
        });
    }
    stack
}

impl Testbench {
    /// `design` is the text that declares the top function.
    pub fn program(&self, unit: &Unit, design: &str, launch: Launch) -> String {
        let (top, is_amd) = (&unit.interface.name, unit.support.dialect.is_amd);
        let (mut receive, mut arguments, mut send) = (String::new(), Vec::new(), String::new());
        let mut seen_ports = self.signature.ports();
        let (ports, mut passed) = (&unit.interface.ports, Vec::new());
        for (position, port) in ports[..ports.len() - unit.aliases.len()].iter().enumerate() {
            // The caller sees nothing of the design's own arrays, which come last.
            let seen = seen_ports.next();
            let is_sent = seen.is_some_and(|seen| seen.written);
            let (scalar, element, name) = (port.scalar(), &port.element, format!("port{position}"));
            let codec = match is_amd {
                _ if is_native(scalar) => "Bytes",
                true => "Ranges",
                false => "Bits",
            };
            let own_count = if seen.is_some() { String::new() } else { format!(", {}", port.count()) };
            receive +=
                &format!("  Port<{element}, {codec}> {name}({}{own_count});\n", scalar.storage_bytes());
            let mut argument = if port.is_array() { name.clone() } else { format!("{name}.value()") };
            match unit.support.dialect.model {
                Model::Block => {
                    let (each, member) =
                        (format!("  for (size_t n = 0; n < {name}.count(); n++)"), &port.name);
                    let (element, is_memory) = (format!("{name}.data()[n]"), xls::is_memory(unit, port));
                    if is_memory {
                        receive += &format!("{each} block.{member}_memory[n] = {element};\n");
                    } else if xls::is_input(unit, position) {
                        receive += &format!("{each} block.{member}_in.write({element});\n");
                    }
                    if port.written {
                        let source = if is_memory { "memory[n]" } else { "out.read()" };
                        send += &format!("{each} {element} = block.{member}_{source};\n");
                    }
                }
                _ if !port.is_array() => {}
                _ if launch == Launch::Xrt => {
                    let (stride, number) = (port.bytes_in_memory(), arguments.len());
                    receive += &format!("  DeviceCopy copy{position}({name}.spaced({stride}), {number});\n");
                    argument = format!("copy{position}.buffer");
                    if is_sent {
                        send += &format!("  {name}.take_spaced(copy{position}.fetch(), {stride});\n");
                    }
                }
                Model::Calls => {}
                Model::Sycl => {
                    receive += &format!("  DeviceCopy copy{position}({name}.data(), {name}.bytes());\n");
                    argument = format!("copy{position}");
                    if is_sent {
                        send += &format!("  copy{position}.fetch();\n");
                    }
                }
                Model::Tapa => {
                    let access = if port.written { "read_write" } else { "read_only" };
                    argument = format!("tapa::{access}_mmap<{element}>({name}.data(), {name}.count())");
                }
            }
            passed.push(argument.clone());
            arguments.push(argument);
            if port.length.is_some() {
                arguments.push(format!("int64_t({name}.count() / {})", port.count()));
            }
            if is_sent {
                send += &format!("  {name}.send(\"{}\");\n", port.name);
            }
        }
        arguments.extend(unit.aliases.iter().map(|origin| passed[*origin].clone()));
        let after = |first: &str| {
            [first.to_owned()].into_iter().chain(arguments.clone()).collect::<Vec<_>>().join(", ")
        };
        let (helpers, call) = match unit.support.dialect.model {
            Model::Block => {
                ("\nnamespace alluvion {\nstatic TestBlock block;\n}\n".into(), "block.run();".into())
            }
            _ if launch == Launch::Xrt => (
                include_str!("support/xrt_host.h").replace("@TOP@", top),
                format!("finish(card().kernel({}));", arguments.join(", ")),
            ),
            Model::Calls => (String::new(), format!("::{top}({});", arguments.join(", "))),
            Model::Sycl => (
                include_str!("support/sycl_host.h").to_owned(),
                format!("::{top}({});\n  device_queue().wait_and_throw();", after("device_queue()")),
            ),
            Model::Tapa => (String::new(), format!("tapa::invoke(::{top}, {});", after("bitstream()"))),
        };
        format!(
            "{BANNER}\n{design}\n{}{helpers}\nvoid alluvion::call() {{\n{receive}  {call}\n{send}}}\n\n\
             int main(int count, char **words) {{ return alluvion::start(count, words, {}ULL); }}\n",
            include_str!("support/harness.h"),
            stack_bytes(unit)
        )
    }
}
