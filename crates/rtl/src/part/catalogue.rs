//! The families' files, and the names of their chips.

use std::sync::Arc;

use alluvion_ir::statics::Lazy;
use indexmap::IndexMap;
use regex_lite::Regex;
use serde::Deserialize;

use super::{Capacity, Chip, Part};

/// The first is the default.
pub const FAMILIES: [(&str, &str); 6] = [
    ("ecp5", include_str!("../../parts/ecp5.toml")),
    ("ice40", include_str!("../../parts/ice40.toml")),
    ("gw1n", include_str!("../../parts/gw1n.toml")),
    ("gw2a", include_str!("../../parts/gw2a.toml")),
    ("xc7", include_str!("../../parts/xc7.toml")),
    ("xcup", include_str!("../../parts/xcup.toml")),
];

/// What a family's file says of its members. The rest of the file is a [`Part`].
#[derive(Deserialize)]
struct Members {
    /// A regular expression for what may follow a chip's name. Its group `grade` begins a key of `grades`.
    suffix: String,
    /// Each speed grade, with its delays as a multiple of the file's. The slowest is first.
    grades: IndexMap<String, f32>,
    /// The grade that the family's own name stands for.
    usual_grade: String,
    chips: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    name: String,
    /// A regular expression for the ways to write the name, if there are several.
    pattern: Option<String>,
    capacity: Capacity,
    has_distributed_ram: Option<bool>,
}

impl Part {
    /// The family that hardware is built for when no part is named.
    pub fn usual() -> Arc<Self> {
        static USUAL: Lazy<Arc<Part>> =
            Lazy::new(|| Arc::new(Part::named(FAMILIES[0].0).expect("it is a family")));
        USUAL.clone()
    }

    /// A family, such as `ecp5`, or a chip with its speed grade, such as `LFE5U-25F-6`.
    pub fn named(name: &str) -> Result<Self, String> {
        let mut chips = Vec::new();
        for (_, file) in FAMILIES {
            if let Some(part) = Self::in_family(name, file)? {
                return Ok(part);
            }
            chips.extend(parse::<Members>(file)?.chips.into_iter().map(|chip| chip.name));
        }
        let likeness = |chip: &String| strsim::jaro_winkler(&chip.to_lowercase(), &name.to_lowercase());
        chips.sort_by(|first, second| likeness(second).total_cmp(&likeness(first)));
        Err(format!(
            "unknown part '{name}'; name a chip and its speed grade, as in LFE5U-25F-6 (the nearest chips are \
             {}), or a family ({})",
            chips[..3].join(", "),
            FAMILIES.map(|(family, _)| family).join(", ")
        ))
    }

    /// `None` if the family that `file` describes has nothing of that name.
    pub fn in_family(name: &str, file: &str) -> Result<Option<Self>, String> {
        let (members, mut part) = (parse::<Members>(file)?, parse::<Self>(file)?);
        let mut grade = members.usual_grade.clone();
        if !name.eq_ignore_ascii_case(&part.family) {
            let Some((chip, written)) = members.find(name)? else { return Ok(None) };
            // With no grade written, this finds the slowest.
            let known = || members.grades.keys().map(String::as_str);
            let Some(found) = known().find(|grade| grade.starts_with(&written)) else {
                let known = Vec::from_iter(known()).join(", ");
                return Err(format!("{} has no speed grade {written}; it has {known}", chip.name));
            };
            grade = found.to_owned();
            part.chip = Some(Chip { name: chip.name.clone(), grade: grade.clone(), capacity: chip.capacity });
            if chip.has_distributed_ram == Some(false) {
                part.distributed_ram = None;
            }
            if chip.capacity.multipliers == 0 {
                part.multiplier.max_logic_bits = u32::MAX;
            }
        }
        part.name = name.to_owned();
        part.delays.scale(*members.grades.get(&grade).ok_or("the usual grade is not among the grades")?);
        Ok(Some(part))
    }
}

impl Members {
    /// The chip, and the grade as it was written.
    fn find(&self, name: &str) -> Result<Option<(&Member, String)>, String> {
        for chip in &self.chips {
            let pattern = format!("(?i)^{}{}$", chip.pattern.as_ref().unwrap_or(&chip.name), self.suffix);
            if let Some(found) = Regex::new(&pattern).map_err(|problem| problem.to_string())?.captures(name) {
                return Ok(Some((
                    chip,
                    found.name("grade").map_or("", |grade| grade.as_str()).to_uppercase(),
                )));
            }
        }
        Ok(None)
    }
}

fn parse<Contents: for<'text> Deserialize<'text>>(file: &str) -> Result<Contents, String> {
    toml::from_str(file).map_err(|problem| problem.to_string())
}
