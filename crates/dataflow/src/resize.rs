//! Gives streams other depths than they declare. The declaration keeps its type, which the functions
//! that take the stream share, and lists the depth of each channel.

use alluvion_ir::{Attribute, Diagnostic, Kind, Module, Span};
use indexmap::IndexMap;

use crate::network::{MAX_DEPTH, Network, Networks, Stream, elaborate};
use crate::region::DEPTHS;

/// Each name is a [`Stream::key`], or that with the subscripts of one channel, which then prevails.
pub fn set_depths(module: &mut Module, depths: &[(String, i64)]) -> Result<(), Diagnostic> {
    let networks = elaborate(module)?;
    let streams =
        networks.values().flat_map(|network| network.streams.iter().map(move |stream| (network, stream)));
    let streams: IndexMap<_, _> = streams.map(|found| (found.1.key.as_str(), found)).collect();
    let (mut chosen, mut depths) = (IndexMap::<&str, Vec<usize>>::new(), Vec::from_iter(depths));
    depths.sort_by_key(|(name, _)| name.contains('['));
    for (name, depth) in depths {
        let (key, subscripts) = name.split_at(name.find('[').unwrap_or(name.len()));
        let Some((network, stream)) = streams.get(key) else {
            let unknown = Diagnostic::new(
                "unknown-name",
                format!("`depths` names `{key}`, but there is no such stream"),
                &Span::default(),
            );
            let inner = streams.iter().find(|(_, (_, stream))| stream.name == key);
            return Err(match inner {
                Some((key, _)) => unknown.help(format!("a stream of an inner region is named as in `{key}`")),
                None => unknown.suggest(key, streams.keys()),
            });
        };
        if !(1..=MAX_DEPTH as i64).contains(depth) {
            let problem = format!("the depth of `{name}` must be from 1 to {MAX_DEPTH}, not {depth}");
            return Err(Diagnostic::new("option", problem, &stream.span));
        }
        let own = chosen.entry(&stream.key).or_insert_with(|| present_depths(network, stream));
        match subscripts {
            "" => own.fill(*depth as usize),
            _ => own[offset(stream, name, subscripts)?] = *depth as usize,
        }
    }
    record(module, &networks, |_, stream| chosen.swap_remove(stream.key.as_str()));
    Ok(())
}

/// Gives every stream room for more items.
pub fn deepen(module: &mut Module, networks: &Networks, more: usize) {
    let deeper = |depth: usize| (depth + more).min(MAX_DEPTH);
    record(module, networks, |network, stream| {
        Some(present_depths(network, stream).into_iter().map(deeper).collect())
    });
}

fn present_depths(network: &Network, stream: &Stream) -> Vec<usize> {
    stream.channels().map(|channel| network.depth(channel)).collect()
}

/// The place in row-major order that text such as `[1, 2]` names.
fn offset(stream: &Stream, name: &str, subscripts: &str) -> Result<usize, Diagnostic> {
    let shape = &stream.stream_type.shape;
    let indices = subscripts[1..].strip_suffix(']').map(|inside| inside.split(','));
    let step = |offset: usize, (index, extent): (&str, &usize)| {
        Some(offset * extent + index.trim().parse().ok().filter(|index: &usize| index < extent)?)
    };
    let found = indices.filter(|indices| indices.clone().count() == shape.len());
    found.and_then(|indices| indices.zip(shape).try_fold(0, step)).ok_or_else(|| {
        let kind = if shape.is_empty() { "is one stream".into() } else { format!("has the shape {shape:?}") };
        Diagnostic::new(
            "unknown-name",
            format!("`depths` names `{name}`, but `{}` {kind}", stream.key),
            &stream.span,
        )
    })
}

fn record(
    module: &mut Module,
    networks: &Networks,
    mut depths: impl FnMut(&Network, &Stream) -> Option<Vec<usize>>,
) {
    for network in networks.values() {
        let body = module.functions[&network.name].body.iter_mut();
        let declarations = body.filter(|operation| matches!(operation.kind, Kind::StreamConstruct));
        for (declaration, stream) in declarations.zip(&network.streams) {
            if let Some(depths) = depths(network, stream) {
                declaration.attributes.set(DEPTHS, Attribute::numbers(DEPTHS, depths));
            }
        }
    }
}
