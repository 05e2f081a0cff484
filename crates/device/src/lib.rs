//! Descriptions of devices, and the layouts that they choose.
//!
//! An affinity lists the devices that code may run on, each described in full, so IR text needs
//! nothing beside it: `affinity = [["npu", ["any", ["tiled", 4, 8, 16], ["packed", 512]]]]`.

mod rules;

use alluvion_ir::encoding::{Layout, Request};
use alluvion_ir::storage::Partition;
use alluvion_ir::{ArrayType, Attribute, Attributes, Diagnostic, Key, Module, Span, walk_mut};
use alluvion_transform::encoding::{self, AffinityAnalysis, LayoutResolver, Words};
use alluvion_transform::passes::{self, Catalogue, Pass};

pub use rules::Rules;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub name: String,
    pub rules: Rules,
    /// For the operands of a matrix product, if they are treated differently.
    pub matmul: Option<Rules>,
}

impl Device {
    pub fn from_attribute(attribute: &Attribute) -> Option<Self> {
        let (name, kinds) = attribute.as_tagged()?;
        let mut device = Self { name: name.to_owned(), rules: Rules::default(), matmul: None };
        for kind in kinds {
            match kind.as_tagged()? {
                ("any", rules) => device.rules = Rules::from_attributes(rules)?,
                ("matmul", rules) => device.matmul = Some(Rules::from_attributes(rules)?),
                _ => return None,
            }
        }
        Some(device)
    }
}

impl LayoutResolver for Device {
    fn name(&self) -> &str {
        &self.name
    }

    fn layout(&self, request: Request, array: &ArrayType, banks: &[Partition]) -> Result<Layout, String> {
        let special = self.matmul.as_ref().filter(|_| matches!(request, Request::Matmul { .. }));
        special.unwrap_or(&self.rules).layout(request, array, banks)
    }
}

/// Answers the encoding passes' questions from the descriptions in affinities.
pub struct Devices;

impl AffinityAnalysis for Devices {
    fn resolvers(&self, affinity: &Attribute) -> Option<Vec<Box<dyn LayoutResolver>>> {
        let Attribute::List(devices) = affinity else { return None };
        devices.iter().map(|device| Some(Box::new(Device::from_attribute(device)?) as _)).collect()
    }
}

/// Wherever code may run on several devices, builds it for the one named.
pub fn prefer(module: &mut Module, name: &str) -> Result<(), Diagnostic> {
    let mut known = Vec::new();
    let mut reorder = |attributes: &mut Attributes| {
        if let Some(Attribute::List(mut devices)) = attributes.get(Key::AFFINITY).cloned() {
            known.extend(devices.iter().filter_map(|device| Some(device.as_tagged()?.0.to_owned())));
            devices.sort_by_key(|device| device.as_tagged().is_none_or(|(own, _)| own != name));
            attributes.set(Key::AFFINITY, Attribute::List(devices));
        }
    };
    for function in module.functions.values_mut() {
        reorder(&mut function.attributes);
        walk_mut(&mut function.body, &mut |operation| reorder(&mut operation.attributes));
    }
    if known.iter().any(|known| known == name) {
        return Ok(());
    }
    let message = format!("nothing is placed on a device named `{name}`");
    Err(Diagnostic::new("unknown-name", message, &Span::default()).suggest(name, known))
}

/// Takes a module's encodings all the way to arrays of words, which any back end can build.
pub fn lower_encodings(module: &mut Module, mut words: Words) -> Result<(), Diagnostic> {
    if !encoding::has_encodings(module) {
        return Ok(());
    }
    passes::run(PIPELINE, module, &mut words)
}

const PIPELINE: &[Pass<Words>] = &[
    // An array that becomes streams has no layout.
    Pass::MAKE_STREAMS,
    Pass::new(
        "specialize-encodings",
        "swap each encoding's request for its device's layouts",
        |module, _| encoding::specialize(module, &Devices),
    ),
    Pass::new(
        "materialize-encodings",
        "rewrite arrays that have layouts as arrays of words",
        |module, words| encoding::materialize(module, *words),
    ),
    Pass::VERIFY,
];

pub fn add_passes(catalogue: &mut Catalogue) {
    catalogue.add(PIPELINE, || Ok(Words::Wide));
}
