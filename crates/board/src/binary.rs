//! The saved format: a header, named sections, and a checksum. `docs/host-pipes.md` describes it.

use std::collections::BTreeMap;

const MAGIC: &[u8; 8] = b"ALLUVION";
pub const FORMAT: u32 = 2;
pub const AUTODISCOVERY: &str = "autodiscovery";

#[derive(Default)]
pub struct Binary<'bytes>(BTreeMap<&'bytes str, &'bytes [u8]>);

fn take_field<'bytes>(rest: &mut &'bytes [u8]) -> Option<&'bytes [u8]> {
    let length = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
    rest.split_off(..usize::try_from(length).ok()?)
}

impl<'bytes> Binary<'bytes> {
    pub fn with(mut self, name: &'bytes str, contents: &'bytes (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.0.insert(name, contents.as_ref());
        self
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [&MAGIC[..], &FORMAT.to_le_bytes()].concat();
        for field in self.0.iter().flat_map(|(name, contents)| [name.as_bytes(), contents]) {
            bytes.extend((field.len() as u64).to_le_bytes());
            bytes.extend(field);
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn parse(bytes: &'bytes [u8]) -> Result<Self, String> {
        let damaged = || "the saved program is damaged or cut short".to_owned();
        let rest = bytes.strip_prefix(MAGIC).ok_or("this is not a saved alluvion program")?;
        let (format, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let format = u32::from_le_bytes(*format);
        if format > FORMAT {
            return Err(format!(
                "the program was saved in format {format} by a newer alluvion; this one reads format {FORMAT}"
            ));
        }
        let (mut rest, checksum) = rest.split_last_chunk().ok_or_else(damaged)?;
        if crc32fast::hash(&bytes[..bytes.len() - 4]) != u32::from_le_bytes(*checksum) {
            return Err(damaged());
        }
        let mut sections = BTreeMap::new();
        while !rest.is_empty() {
            let name =
                take_field(&mut rest).and_then(|name| str::from_utf8(name).ok()).ok_or_else(damaged)?;
            sections.insert(name, take_field(&mut rest).ok_or_else(damaged)?);
        }
        Ok(Self(sections))
    }

    pub fn section(&self, name: &str) -> Result<&'bytes [u8], String> {
        self.0.get(name).copied().ok_or_else(|| format!("the saved program has no section `{name}`"))
    }

    pub fn text(&self, name: &str) -> Result<&'bytes str, String> {
        str::from_utf8(self.section(name)?).map_err(|_| format!("the saved program's `{name}` is not text"))
    }
}
