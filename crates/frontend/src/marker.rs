//! What follows an `@` in an array's type: a `Memory` or an `Encoding`.

use alluvion_ir::encoding::{Encoding, Request};
use alluvion_ir::storage::{PortKind, Resource};
use alluvion_ir::text::type_name;
use alluvion_ir::{
    Attribute, Attributes, Builder, DirectiveKind, Function, Key, Kind, Scalar, Value, ValueData,
};

use crate::function::Lowering;
use crate::view::View;
use crate::{Annotation, Compiled, Object, Term};

impl Lowering<'_, '_> {
    pub fn apply_markers(&mut self, array: Value, annotation: &Annotation) -> Compiled<()> {
        for marker in &annotation.markers {
            if let Some(encoding) = self.encoding(*marker) {
                let directive = self.builder.effect(Kind::Directive { kind: DirectiveKind::Encoding, array });
                directive.attributes.set(Key::ENCODING, encoding);
                continue;
            }
            let Some(mut attributes) = self.memory_attributes(*marker) else {
                let marker = self.describe(&Term::Object(*marker));
                return Err(self.error("not-a-type", format!("{marker} means nothing after a type")));
            };
            // Our types have no memory space, so the directive shows the type that MLIR would use.
            if let Some(space) = attributes.get(Key::MEMORY_SPACE) {
                let plain = type_name(&annotation.array().into(), false);
                attributes.set(Key::MEMORY_TYPE, format!("{}, {space} : i32>", &plain[..plain.len() - 1]));
            }
            self.builder.effect(Kind::Directive { kind: DirectiveKind::Memory, array }).attributes =
                attributes;
        }
        Ok(())
    }

    /// The request of an `Encoding`, if the marker is one.
    fn encoding(&mut self, marker: Object) -> Option<Attribute> {
        let operand = [Term::Object(marker), Term::Text("_matmul_operand".into())];
        let request = match self.compiler.host.apply("getattr", &operand).ok()?.as_i64() {
            Some(operand) => Request::Matmul { operand: operand as usize },
            None => Request::Any,
        };
        Some(Encoding::Requested(request).to_attribute())
    }

    /// The one encoding of a type, if it has any.
    pub fn encoding_of(&mut self, annotation: &Annotation) -> Compiled<Option<Attribute>> {
        let mut found: Vec<_> =
            annotation.markers.iter().filter_map(|marker| self.encoding(*marker)).collect();
        let array = annotation.array();
        if found.len() > 1 {
            Err(self.error("encoding", "an array can have only one encoding"))
        } else if !found.is_empty() && (array.shape.is_empty() || array.is_dynamic()) {
            Err(self.error(
                "encoding",
                format!("only an array whose sizes are all known can have an encoding, not `{array}`"),
            ))
        } else {
            Ok(found.pop())
        }
    }

    /// The attributes that give the encodings of this function's results.
    pub fn result_encodings(&mut self) -> Compiled<Attributes> {
        let mut attributes = Attributes::default();
        for (position, result) in self.results.clone().iter().enumerate() {
            if let Some(encoding) = self.encoding_of(result)? {
                attributes.set(Key::RESULT_ENCODING.at(position), encoding);
            }
        }
        Ok(attributes)
    }

    /// `sizeof(A)`: a call that gives the row-major size, until the array's layouts are known.
    pub fn size_of(&mut self, view: &View) -> Compiled<Term> {
        if !self.is_whole(view) {
            return Err(self.error("arguments", "`sizeof` takes a whole array, not a part of one"));
        }
        let array = self.builder.values.array(view.array).clone();
        let mut builder = Builder::default();
        let parameter = builder.values.add(array.clone());
        let slices = if array.is_dynamic() { builder.extent(parameter, 0) } else { 1.into() };
        let bytes = builder.apply(slices * array.bytes() as i64);
        let bytes = builder.cast(bytes, Scalar::INT64);
        builder.effect(Kind::Return(vec![bytes]));
        let mut function = Function {
            name: self.compiler.unused_name("sizeof"),
            parameters: vec![parameter],
            results: vec![ValueData { value_type: Scalar::INT64.into(), name: None, record: None }],
            body: builder.block,
            values: builder.values,
            ..Function::default()
        };
        function.attributes.set(Key::SIZEOF, ());
        let call = Kind::Call { callee: function.name.clone(), arguments: vec![view.array] };
        self.compiler.effects.add(&self.compiler.module, &function);
        self.compiler.module.functions.insert(function.name.clone(), function);
        Ok(Self::element_term(self.builder.value(call, Scalar::INT64), &Scalar::INT64.into()))
    }

    /// The fields of a `Memory`, if the marker is one.
    fn memory_attributes(&mut self, marker: Object) -> Option<Attributes> {
        let mut field = |name: &str| {
            self.compiler.host.apply("getattr", &[Term::Object(marker), Term::Text(name.into())]).ok()
        };
        let mut attributes = Attributes::default();
        for key in [Key::MEMORY_SPACE, Key::MEMORY_LATENCY, Key::DEPTH] {
            match field(&key.name())? {
                Term::None => {}
                number => attributes.set(key, number.as_i64()?),
            }
        }
        if let Term::Text(name) = field("resource")? {
            attributes.set(Key::MEMORY_RESOURCE, name.parse::<Resource>().ok()?);
        }
        if let Term::Text(name) = field("storage_type")? {
            attributes.set(Key::MEMORY_STORAGE, name.parse::<PortKind>().ok()?);
        }
        Some(attributes)
    }
}
