//! What follows an `@` in an array's type, such as a `Memory`.

use alluvion_ir::text::type_name;
use alluvion_ir::{Attribute, Attributes, Kind, Value};

use crate::function::Lowering;
use crate::{Annotation, Compiled, Object, Term};

impl Lowering<'_, '_> {
    pub fn apply_markers(&mut self, array: Value, annotation: &Annotation) -> Compiled<()> {
        for marker in &annotation.markers {
            let Some(mut attributes) = self.memory_attributes(*marker) else {
                let marker = self.describe(&Term::Object(*marker));
                return Err(self.error("not-a-type", format!("{marker} means nothing after a type")));
            };
            // Our types have no memory space, so the directive shows the type that MLIR would use.
            if let Some(space) = attributes.integer("space") {
                let plain = type_name(&annotation.array().into(), false);
                attributes
                    .set("type", Attribute::Text(format!("{}, {space} : i32>", &plain[..plain.len() - 1])));
            }
            self.builder.effect(Kind::Directive { name: "memory".into(), array }).attributes = attributes;
        }
        Ok(())
    }

    /// The fields of a `Memory`, if the marker is one.
    fn memory_attributes(&mut self, marker: Object) -> Option<Attributes> {
        let mut field = |name: &str| {
            self.compiler.host.apply("getattr", &[Term::Object(marker), Term::Text(name.into())]).ok()
        };
        let mut attributes = Attributes::default();
        for name in ["space", "resource", "storage_type", "latency", "depth"] {
            match field(name)? {
                Term::None => {}
                Term::Text(text) => attributes.set(name, Attribute::Text(text)),
                number => attributes.set(name, number.as_i64()?),
            }
        }
        Some(attributes)
    }
}
