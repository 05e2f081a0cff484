//! A project's files: the design, and a test bench that checks one call against the CPU's results.

use alluvion_child::{NOTICE, Sample, sample_call};
use alluvion_ir::Executable;

use crate::{Harness, own_name};

fn hexadecimal(words: &[u32]) -> String {
    words.iter().map(|word| format!("{word:x}\n")).collect()
}

impl Harness {
    /// Each file's name and text. There is a test bench only if `reference` finishes on some input, with no host.
    pub fn project(&self, reference: &dyn Executable) -> Vec<(String, String)> {
        let mut files: Vec<_> =
            self.modules.iter().map(|(name, text)| (format!("{name}.sv"), text.clone())).collect();
        let list: String = files.iter().map(|(name, _)| format!("{name}\n")).collect();
        if let Some((testbench, vectors)) = sample_call(reference).and_then(|sample| self.testbench(&sample))
        {
            let sources =
                [&self.name, &own_name("testbench", &self.interface)].map(|name| format!("{name}.sv"));
            files.push(("testbench.f".into(), format!("{list}{}\n", sources.join("\n"))));
            files.extend(sources.into_iter().zip([self.text.clone(), testbench]));
            files.push(("vectors.txt".into(), vectors));
        }
        files.push(("design.f".into(), list));
        files.into_iter().map(|(name, text)| (name, format!("// {NOTICE}\n{text}"))).collect()
    }

    /// Its text, and the words that it reads: each argument's before the call, then the written ones' after it.
    fn testbench(&self, Sample { before, after }: &Sample) -> Option<(String, String)> {
        let (extents, words) = self.tables.extents(before.iter().map(Vec::len)).ok()?;
        let (mut loads, mut checks, mut inputs, mut outputs) = <(String, String, String, String)>::default();
        for (position, (extent, port)) in extents.iter().zip(self.tables.signature.ports()).enumerate() {
            let (start, count) = (extent.start, extent.count);
            loads += &format!("    fill({start}, {count});\n");
            inputs += &hexadecimal(&extent.words(&before[position]));
            if let Some((word, rows)) = extent.open {
                loads += &format!(
                    "    harness.store({word}, {start});\n    harness.store({}, {rows});\n",
                    word + 1
                );
            }
            if port.written {
                checks += &format!("    check({position}, {start}, {count});\n");
                outputs += &hexadecimal(&extent.words(&after[position]));
            }
        }
        let text = include_str!("testbench.sv")
            .replace("@NAME@", &own_name("testbench", &self.interface))
            .replace("@HARNESS@", &self.name)
            .replace("@WORDS@", &words.to_string())
            .replace("@LOADS@", &loads)
            .replace("@CHECKS@", &checks);
        Some((text, inputs + &outputs))
    }
}
