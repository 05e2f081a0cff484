//! Reads leniently, as Intel's runtime does: a count that is too small does not cut off a required field.

use std::fmt;
use std::str::FromStr;

use super::*;

const MAX_MEMORIES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Version,
    Missing,
    NotANumber,
    OutOfRange,
    RepeatedName,
    Invariance,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    pub problem: Problem,
    /// The byte after the last word that was read.
    pub offset: usize,
}

impl fmt::Display for ParseError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let problem = match self.problem {
            Problem::Version => "is not of version 23",
            Problem::Missing => "ends too soon",
            Problem::NotANumber => "has a word where a number belongs",
            Problem::OutOfRange => "has a number out of range",
            Problem::RepeatedName => "names a device global twice",
            Problem::Invariance => "has a kernel that is invariant in work-items but not in work-groups",
        };
        write!(formatter, "the auto-discovery string {problem}, at byte {}", self.offset)
    }
}

impl std::error::Error for ParseError {}

type Parsed<T> = Result<T, ParseError>;

struct Reader<'text> {
    text: &'text str,
    offset: usize,
    words_read: usize,
    /// The value of `words_read` at the end of the innermost record.
    end: usize,
}

impl Reader<'_> {
    fn require(&self, holds: bool, problem: Problem) -> Parsed<()> {
        if holds { Ok(()) } else { Err(ParseError { problem, offset: self.offset }) }
    }

    fn word(&mut self) -> Parsed<String> {
        let rest = self.text[self.offset..].trim_start_matches(' ');
        let word = rest.split(' ').next().unwrap_or_default();
        self.require(!word.is_empty(), Problem::Missing)?;
        self.offset = self.text.len() - rest.len() + word.len();
        self.words_read += 1;
        Ok(word.to_owned())
    }

    /// A word for which `blank` stands when it is empty.
    fn word_or_blank(&mut self, blank: &str) -> Parsed<String> {
        self.word().map(|word| if word == blank { String::new() } else { word })
    }

    fn converted<T>(&mut self, convert: impl FnOnce(&str) -> Option<T>) -> Parsed<T> {
        convert(&self.word()?).ok_or(ParseError { problem: Problem::NotANumber, offset: self.offset })
    }

    fn number<T: FromStr>(&mut self) -> Parsed<T> {
        self.converted(|word| word.parse().ok())
    }

    fn at_most(&mut self, limit: u32) -> Parsed<u32> {
        let number = self.number()?;
        self.require(number <= limit, Problem::OutOfRange).map(|()| number)
    }

    fn flag(&mut self) -> Parsed<bool> {
        self.number::<i64>().map(|number| number != 0)
    }

    fn optional<T>(&mut self, default: T, field: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.words_read < self.end { field(self) } else { Ok(default) }
    }

    fn when<T>(&mut self, field: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        self.flag()?.then(|| field(self)).transpose()
    }

    fn record_of<T>(&mut self, words: usize, fields: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let outer = std::mem::replace(&mut self.end, self.words_read.saturating_add(words));
        let record = fields(self)?;
        while self.words_read < self.end {
            self.word()?;
        }
        self.end = outer;
        Ok(record)
    }

    fn record<T>(&mut self, fields: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let words = self.number()?;
        self.record_of(words, fields)
    }

    fn repeat<T>(&mut self, count: usize, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        // An item may have no words, so running out of text would not end this loop.
        self.require(count <= self.text.len(), Problem::Missing)?;
        (0..count).map(|_| item(self)).collect()
    }

    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let count = self.number()?;
        self.repeat(count, item)
    }

    /// Records that share one count of words.
    fn table<T>(&mut self, mut fields: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let (count, words) = (self.number()?, self.number()?);
        self.repeat(count, |reader| reader.record_of(words, &mut fields))
    }

    fn device(&mut self) -> Parsed<Description> {
        let (hash, board) = (self.word()?, self.word()?);
        let big_endian = self.converted(|word| match word {
            "0" | "?" => Some(false),
            _ => (word == "1").then_some(true),
        })?;
        let memories = self.list(|reader| reader.record(Self::memory))?;
        self.require(memories.len() <= MAX_MEMORIES, Problem::OutOfRange)?;
        let dynamic_pipes = self.table(Self::dynamic_pipe)?;
        let has_argument_names = self.optional(false, Self::flag)?;
        let globals = self.optional(Vec::new(), |reader| reader.table(Self::global))?;
        let names: std::collections::HashSet<_> = globals.iter().map(|global| &global.name).collect();
        self.require(names.len() == globals.len(), Problem::RepeatedName)?;
        Ok(Description {
            hash,
            board,
            big_endian,
            memories,
            dynamic_pipes,
            has_argument_names,
            globals,
            has_register_ring: self.optional(true, Self::flag)?,
            program_pipes: self.optional(Vec::new(), |reader| reader.table(Self::program_pipe))?,
            sidebands: self.optional(Vec::new(), |reader| reader.list(Self::sidebands))?,
            kernels: Vec::new(),
        })
    }

    fn memory(&mut self) -> Parsed<Memory> {
        let (name, kind, banks) = (self.word()?, self.at_most(2)?, self.number::<usize>()?);
        let (configuration_address, interleaved) =
            if banks > 1 { (self.number()?, self.flag()?) } else { (0, true) };
        let words = self.number()?;
        let bank = |reader: &mut Self| Ok(reader.number()?..reader.number()?);
        Ok(Memory {
            name,
            kind,
            configuration_address,
            interleaved,
            banks: self.repeat(banks, |reader| reader.record_of(words, bank))?,
            allocation: self.optional(0, Self::number)?,
            primary_interface: self.optional(String::new(), |reader| reader.word_or_blank("-"))?,
            can_access: self.optional(Vec::new(), |reader| {
                let count = reader.number::<usize>()?.min(reader.end - reader.words_read);
                reader.repeat(count, Self::word)
            })?,
            id: self.optional("-".into(), Self::word)?,
        })
    }

    fn dynamic_pipe(&mut self) -> Parsed<DynamicPipe> {
        Ok(DynamicPipe {
            name: self.word()?,
            to_device: self.flag()?,
            to_host: self.flag()?,
            item_bytes: self.number()?,
            depth: self.number()?,
        })
    }

    fn global(&mut self) -> Parsed<Global> {
        let hexadecimal = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
        Ok(Global {
            name: self.optional("-".into(), Self::word)?,
            address: self.optional(0, |reader| reader.converted(hexadecimal))?,
            bytes: self.optional(0, Self::number)?,
            host_access: self.optional(2, |reader| reader.at_most(3))?,
            can_skip_programming: self.optional(false, Self::flag)?,
            in_register: self.optional(false, Self::flag)?,
            reset_on_reuse: self.optional(false, Self::flag)?,
        })
    }

    fn program_pipe(&mut self) -> Parsed<ProgramPipe> {
        Ok(ProgramPipe {
            name: self.word()?,
            channel: self.word()?,
            in_register: self.flag()?,
            register_address: self.word()?,
            to_device: self.flag()?,
            to_host: self.flag()?,
            item_bytes: self.number()?,
            depth: self.number()?,
            protocol: self.optional(-1, Self::number)?,
            stall_free: self.optional(-1, Self::number)?,
        })
    }

    fn sidebands(&mut self) -> Parsed<Sidebands> {
        let pipe = self.word()?;
        let signals = self.table(|reader| {
            Ok(Signal { port: reader.number()?, offset_bits: reader.number()?, bits: reader.number()? })
        })?;
        self.require(signals.len() >= 2, Problem::OutOfRange).map(|()| Sidebands { pipe, signals })
    }

    fn kernel(&mut self, has_names: bool) -> Parsed<Kernel> {
        let mut kernel = Kernel {
            name: self.word()?,
            register_address: self.number()?,
            register_bytes: self.number()?,
            fast_launch_depth: self.number()?,
            monitor_address: self.number()?,
            monitor_bytes: self.number()?,
            workgroup_invariant: self.flag()?,
            workitem_invariant: self.flag()?,
            ..Kernel::default()
        };
        self.require(kernel.workgroup_invariant || !kernel.workitem_invariant, Problem::Invariance)?;
        (kernel.vector_lanes, kernel.profiling_words) = (self.number()?, self.number()?);
        kernel.arguments = self.list(|reader| reader.record(|reader| reader.argument(has_names)))?;
        kernel.print_formats = self.table(|reader| Ok((reader.number()?, reader.word()?)))?;
        if !kernel.print_formats.is_empty() {
            kernel.fast_launch_depth = 0;
        }
        kernel.local_spaces = self.table(|reader| Ok((reader.number()?, reader.number()?)))?;
        kernel.required_work_group = [self.number()?, self.number()?, self.number()?];
        let sizes = self.at_most(3)? as usize;
        kernel.largest_work_group = self.repeat(sizes, Self::number)?;
        (kernel.work_dimensions, kernel.uses_work_offset) = (self.number()?, self.flag()?);
        kernel.is_sycl = self.optional(false, Self::flag)?;
        kernel.streaming =
            self.optional(None, |reader| reader.when(|reader| Ok((reader.word()?, reader.word()?))))?;
        Ok(kernel)
    }

    fn argument(&mut self, has_names: bool) -> Parsed<Argument> {
        let mut argument = Argument {
            address_space: self.number()?,
            category: self.number()?,
            bytes: self.number()?,
            alignment: self.number()?,
            buffer_locations: self.list(Self::word)?,
            ..Argument::default()
        };
        if argument.address_space == Argument::LOCAL_SPACE {
            argument.local = (self.number()?, self.number()?);
        }
        argument.qualifier = self.number()?;
        if argument.qualifier == Argument::PIPE_QUALIFIER {
            argument.channel = self.when(Self::word)?;
        }
        if has_names {
            (argument.name, argument.type_name) = (self.word()?, self.word_or_blank("0")?);
            argument.access = self.number()?;
        }
        argument.streaming = self.optional(None, |reader| reader.when(Self::word))?;
        Ok(argument)
    }
}

impl FromStr for Description {
    type Err = ParseError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut reader = Reader { text, offset: 0, words_read: 0, end: 0 };
        let version: u32 = reader.number()?;
        reader.require(version == VERSION, Problem::Version)?;
        let mut description = reader.record(Reader::device)?;
        let has_names = description.has_argument_names;
        description.kernels = reader.list(|reader| reader.record(|reader| reader.kernel(has_names)))?;
        Ok(description)
    }
}
