//! Declaring streams, passing them, and the calls on them.

use alluvion_ir::{Affine, Key, Kind, Operation, Scalar, Span, StreamAction, StreamType, Value};

use crate::function::Lowering;
use crate::scope::Binding;
use crate::view::View;
use crate::{Annotation, Compiled, Term};

const METHODS: [(&str, StreamAction, usize); 6] = [
    ("get", StreamAction::Get, 0),
    ("put", StreamAction::Put, 1),
    ("try_get", StreamAction::TryGet, 0),
    ("try_put", StreamAction::TryPut, 1),
    ("empty", StreamAction::Empty, 0),
    ("full", StreamAction::Full, 0),
];

impl Lowering<'_, '_> {
    /// An attribute of a Python object, or `None` if it has none.
    pub fn optional_attribute(&mut self, object: &Term, name: &str) -> Compiled<Term> {
        self.python("getattr", &[object.clone(), Term::Text(name.to_owned()), Term::None])
    }

    /// `Stream[T, depth][shape]` arrives as `T` with a marker that holds the depth and the shape.
    pub fn read_stream_marker(&mut self, annotation: &mut Annotation) -> Compiled<()> {
        let Some(&marker) = annotation.markers.first() else { return Ok(()) };
        let sizes = self.optional_attribute(&Term::Object(marker), "stream_sizes")?;
        let Some(sizes) = self.sequence(&sizes)? else { return Ok(()) };
        let size =
            |size: &Term| size.as_i64().filter(|size| (1..=1 << 30).contains(size)).map(|size| size as usize);
        let sizes =
            sizes.iter().map(size).collect::<Option<Vec<_>>>().filter(|_| !annotation.array().is_dynamic());
        let Some([depth, shape @ ..]) = sizes.as_deref() else {
            return Err(
                self.error("stream", "a stream's depth and sizes must be whole numbers from 1 to 2**30")
            );
        };
        if annotation.stateful || annotation.constant || annotation.markers.len() > 1 {
            return Err(self.error("stream", "a stream's type takes nothing after an `@`"));
        }
        let item = Box::new(Self::value_data(annotation, None).value_type);
        if let Term::Bool(register) = self.optional_attribute(&Term::Object(marker), "host_register")? {
            annotation.host_pipe = Some(register);
        }
        annotation.markers.clear();
        annotation.stream = Some(StreamType { item, depth: *depth, shape: shape.to_vec() });
        Ok(())
    }

    pub fn stream_binding(&self, stream: Value, annotation: &Annotation) -> Binding {
        let view =
            View::whole(stream, annotation.element.clone(), self.builder.values[stream].value_type.shape());
        Binding::Fixed(Term::Stream(view), "a stream")
    }

    pub fn declare_stream(
        &mut self,
        name: &str,
        declared: &Annotation,
        has_value: bool,
    ) -> Compiled<Binding> {
        if !self.is_region {
            return Err(self
                .error("stream", "a stream must be declared in the body of a region")
                .help("declare it under `@df.region()`, before the kernels that use it"));
        }
        if has_value {
            return Err(self.error("stream", "a stream starts empty, so it takes no value"));
        }
        let stream = self.builder.values.add_like(Self::value_data(declared, Some(name)));
        let mut operation = Operation::new(Kind::StreamConstruct, &[stream], &self.builder.span);
        if let Some(register) = declared.host_pipe {
            operation.attributes.set(Key::HOST_PIPE, name);
            register.then(|| operation.attributes.set(Key::HOST_REGISTER, ()));
        }
        self.builder.push(operation);
        Ok(self.stream_binding(stream, declared))
    }

    /// A `HostPipe` parameter of the top region is declared like any other, with its position.
    pub fn declare_dynamic_pipe(
        &mut self,
        name: &str,
        declared: &Annotation,
        position: usize,
        span: &Span,
    ) -> Compiled<()> {
        let binding = self.at(span, |lowering| lowering.declare_stream(name, declared, false))?;
        self.builder
            .block
            .last_mut()
            .expect("it was just declared")
            .attributes
            .set(Key::HOST_ARGUMENT, position as i64);
        self.scopes.bind(name, binding, span);
        Ok(())
    }

    /// The type of the streams that a view names.
    pub fn stream_annotation(&self, view: &View) -> Annotation {
        let whole = self.builder.values.stream(view.array);
        let stream = Some(StreamType { shape: view.shape(), ..whole.clone() });
        Annotation { stream, ..Annotation::new(view.element.clone(), whole.item.shape().to_vec()) }
    }

    /// An argument where either it or the parameter is a stream.
    pub fn pass_stream(&mut self, term: Term, wanted: &Annotation) -> Compiled<Value> {
        let wanted_type = Self::value_data(wanted, None).value_type;
        match &term {
            Term::Stream(view) if self.stream_annotation(view).stream == wanted.stream => match view.rank() {
                _ if self.is_whole(view) => Ok(view.array),
                0 => {
                    let kind = Kind::Stream {
                        action: StreamAction::Element,
                        stream: view.array,
                        indices: self.subscripts(view),
                        item: None,
                    };
                    Ok(self.builder.value(kind, wanted_type))
                }
                _ => {
                    Err(self
                        .error("stream", "a function takes one stream or a whole array of them, not a slice"))
                }
            },
            _ => Err(self.mismatch(&format!("a `{wanted_type}`"), &term)),
        }
    }

    pub fn stream_method(&mut self, view: &View, name: &str, mut arguments: Vec<Term>) -> Compiled<Term> {
        let Some(&(_, action, count)) = METHODS.iter().find(|(known, ..)| *known == name) else {
            let error = self.error("unknown-name", format!("a stream has no method `{name}`"));
            return Err(error.suggest(name, METHODS.map(|(known, ..)| known)));
        };
        if arguments.len() != count {
            return Err(
                self.error("arguments", format!("`{name}` takes {count} arguments, not {}", arguments.len()))
            );
        }
        if view.rank() > 0 {
            let problem =
                format!("`{name}` needs one stream, but this is an array of shape {:?}", view.shape());
            return Err(self
                .error("stream", problem)
                .help("add a subscript, or use `df.gather` or `df.scatter`"));
        }
        if self.compile_time {
            return Err(self.error("not-constant", "what a stream holds is not known at compile time"));
        }
        let carried = Annotation { stream: None, ..self.stream_annotation(view) };
        let item = arguments.pop().map(|item| self.convert_to(item, &carried)).transpose()?;
        let (mut results, mut terms) = (Vec::new(), Vec::new());
        if matches!(action, StreamAction::Get | StreamAction::TryGet) {
            let value = self.builder.values.add_like(Self::value_data(&carried, None));
            results.push(value);
            terms.push(match carried.shape[..] {
                [] => Self::element_term(value, &carried.element),
                _ => Term::Array(View::whole(value, carried.element, &carried.shape)),
            });
        }
        if !matches!(action, StreamAction::Get | StreamAction::Put) {
            results.push(self.builder.values.add(Scalar::BOOL));
            terms.push(Term::Scalar(results[results.len() - 1]));
        }
        let kind = Kind::Stream { action, stream: view.array, indices: self.subscripts(view), item };
        self.builder.push(Operation::new(kind, &results, &self.builder.span));
        Ok(if terms.len() > 1 { Term::Tuple(terms) } else { terms.pop().unwrap_or(Term::None) })
    }

    /// The streams of a list or a slice, as views that all carry one type, and how many they are.
    fn stream_group(&mut self, streams: &Term) -> Compiled<(Vec<View>, usize)> {
        let items = if let Term::List(items) | Term::Tuple(items) = streams {
            &items[..]
        } else {
            std::slice::from_ref(streams)
        };
        let views =
            items.iter().map(|item| if let Term::Stream(view) = item { Some(view.clone()) } else { None });
        let carried = |view: &View| self.stream_annotation(view).array();
        match views.collect::<Option<Vec<_>>>() {
            Some(views)
                if !views.is_empty() && views.iter().all(|view| carried(view) == carried(&views[0])) =>
            {
                let count = views.iter().map(|view| view.shape().iter().product::<usize>()).sum();
                Ok((views, count))
            }
            _ => Err(self.mismatch("a list or a slice of streams that carry one type", streams)),
        }
    }

    /// Visits each stream in row-major order, with the row of `buffer` that goes with it.
    fn for_each_stream(
        &mut self,
        views: &[View],
        buffer: &View,
        visit: impl Fn(&mut Self, &View, View) -> Compiled<()>,
    ) -> Compiled<()> {
        let mut first = 0;
        for view in views {
            let shape = view.shape();
            self.for_each_position(&shape, |lowering, position| {
                let offset = position
                    .iter()
                    .zip(&shape)
                    .fold(Affine::from(0), |offset, (index, extent)| offset * *extent as i64 + index.clone());
                visit(lowering, &view.broadcast_at(position), buffer.clone().at(offset + first))
            })?;
            first += shape.iter().product::<usize>() as i64;
        }
        Ok(())
    }

    /// One item from each stream, stacked along a new first axis.
    pub fn gather(&mut self, streams: &Term) -> Compiled<Term> {
        let (views, count) = self.stream_group(streams)?;
        let carried = self.stream_annotation(&views[0]);
        let buffer =
            self.local(None, &Annotation::new(carried.element, [vec![count], carried.shape].concat()), None)?;
        self.for_each_stream(&views, &buffer, |lowering, stream, row| {
            let item = lowering.stream_method(stream, "get", Vec::new())?;
            lowering.write_view(&row, item)
        })?;
        Ok(Term::Array(buffer))
    }

    pub fn scatter(&mut self, buffer: &Term, streams: &Term) -> Compiled<Term> {
        let (views, count) = self.stream_group(streams)?;
        let rows = self.as_view(buffer)?.filter(|view| view.shape()[0] == count);
        let rows = rows.ok_or_else(|| {
            self.mismatch(&format!("an array with one row for each of the {count} streams"), buffer)
        })?;
        self.for_each_stream(&views, &rows, |lowering, stream, row| {
            let item = lowering.read_view(row);
            lowering.stream_method(stream, "put", vec![item]).map(drop)
        })?;
        Ok(Term::None)
    }
}
