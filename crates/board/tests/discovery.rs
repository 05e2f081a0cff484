//! Round trips and fuzzing of the auto-discovery string. `ALLUVION_FUZZ_SCALE` multiplies the cases.

use alluvion_board::discovery::*;
use fastrand::Rng;

fn cases(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("ALLUVION_FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

struct Random(Rng);

impl Random {
    fn name(&mut self) -> String {
        format!("é{}", self.0.u64(..))
    }

    fn list<T>(&mut self, counts: std::ops::Range<usize>, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.0.usize(counts)).map(|_| item(self)).collect()
    }

    fn memory(&mut self) -> Memory {
        let banks = self.list(0..4, |random| random.0.u64(..)..random.0.u64(..));
        Memory {
            name: self.name(),
            kind: self.0.u32(..3),
            configuration_address: if banks.len() > 1 { self.0.u64(..) } else { 0 },
            interleaved: banks.len() <= 1 || self.0.bool(),
            banks,
            allocation: self.0.u32(..5),
            primary_interface: if self.0.bool() { self.name() } else { String::new() },
            can_access: self.list(0..3, Self::name),
            id: self.name(),
        }
    }

    fn argument(&mut self, named: bool) -> Argument {
        let (address_space, qualifier) = (self.0.u32(..4), 1 << self.0.u32(..4));
        Argument {
            address_space,
            category: self.0.u32(..3),
            bytes: self.0.usize(..),
            alignment: self.0.u64(..),
            buffer_locations: self.list(0..3, Self::name),
            local: if address_space == 1 { (self.0.u32(..), self.0.u64(..)) } else { (0, 0) },
            qualifier,
            channel: (qualifier == 8 && self.0.bool()).then(|| self.name()),
            name: if named { self.name() } else { String::new() },
            type_name: if named && self.0.bool() { self.name() } else { String::new() },
            access: if named { self.0.u32(..4) } else { 0 },
            streaming: self.0.bool().then(|| self.name()),
        }
    }

    fn kernel(&mut self, named: bool) -> Kernel {
        let (print_formats, invariant) =
            (self.list(0..3, |random| (random.0.u32(..), random.name())), self.0.bool());
        Kernel {
            name: self.name(),
            register_address: self.0.u64(..),
            register_bytes: self.0.u64(..),
            fast_launch_depth: if print_formats.is_empty() { self.0.u32(..) } else { 0 },
            monitor_address: self.0.u64(..),
            monitor_bytes: self.0.u64(..),
            workgroup_invariant: invariant,
            workitem_invariant: invariant && self.0.bool(),
            vector_lanes: self.0.u32(..),
            profiling_words: self.0.u32(..),
            arguments: self.list(0..5, |random| random.argument(named)),
            print_formats,
            local_spaces: self.list(0..3, |random| (random.0.u32(..), random.0.u64(..))),
            required_work_group: [(); 3].map(|()| self.0.u64(..)),
            largest_work_group: self.list(0..4, |random| random.0.u64(..)),
            work_dimensions: self.0.u32(..4),
            uses_work_offset: self.0.bool(),
            is_sycl: self.0.bool(),
            streaming: self.0.bool().then(|| (self.name(), self.name())),
        }
    }

    fn description(&mut self) -> Description {
        let named = self.0.bool();
        Description {
            hash: self.name(),
            board: self.name(),
            big_endian: self.0.bool(),
            memories: self.list(0..3, Self::memory),
            dynamic_pipes: self.list(0..3, |random| DynamicPipe {
                name: random.name(),
                to_device: random.0.bool(),
                to_host: random.0.bool(),
                item_bytes: random.0.usize(..),
                depth: random.0.usize(..),
            }),
            has_argument_names: named,
            globals: self.list(0..3, |random| Global {
                name: random.name(),
                address: random.0.u64(..),
                bytes: random.0.u64(..),
                host_access: random.0.u32(..4),
                can_skip_programming: random.0.bool(),
                in_register: random.0.bool(),
                reset_on_reuse: random.0.bool(),
            }),
            has_register_ring: self.0.bool(),
            program_pipes: self.list(0..3, |random| ProgramPipe {
                name: random.name(),
                channel: random.name(),
                in_register: random.0.bool(),
                register_address: random.name(),
                to_device: random.0.bool(),
                to_host: random.0.bool(),
                item_bytes: random.0.usize(..),
                depth: random.0.usize(..),
                protocol: random.0.i32(-1..4),
                stall_free: random.0.i32(-1..2),
            }),
            sidebands: self.list(0..3, |random| Sidebands {
                pipe: random.name(),
                signals: random.list(2..5, |random| Signal {
                    port: random.0.u32(..4),
                    offset_bits: random.0.u32(..),
                    bits: random.0.u32(..),
                }),
            }),
            kernels: self.list(0..3, |random| random.kernel(named)),
        }
    }
}

#[test]
fn what_is_written_reads_back() {
    for seed in cases(1000) {
        let description = Random(Rng::with_seed(seed)).description();
        assert_eq!(description.to_string().parse(), Ok(description));
    }
}

#[test]
fn a_damaged_string_is_refused_or_reads_as_something_that_can_be_written() {
    let odd =
        ["0", "1", "2", "8", "-1", "?", "", "\t", "x", "0x", "4294967296", "18446744073709551615", "1e99"];
    let mut accepted = 0;
    for seed in cases(10_000) {
        let mut random = Random(Rng::with_seed(seed));
        let text = random.description().to_string();
        let mut words: Vec<_> = text.split(' ').collect();
        for _ in 0..random.0.usize(1..4) {
            let (place, word) = (random.0.usize(..words.len()), odd[random.0.usize(..odd.len())]);
            match random.0.u8(..8) {
                0 => words.truncate(place + 1),
                1 => words.insert(place, word),
                _ => words[place] = word,
            }
        }
        if let Ok(description) = words.join(" ").parse::<Description>() {
            assert_eq!(description.to_string().parse(), Ok(description));
            accepted += 1;
        }
    }
    assert!(accepted > 500);
}

#[test]
fn a_string_from_the_format_s_description_has_its_pipes() {
    let text = "23 33 h brd 0 0 0 0 0 0 0 1 2 10 in ch0 0 - 1 0 4 8 1 0 out ch1 0 - 0 1 4 8 1 0 0 0";
    let description: Description = text.parse().unwrap();
    let pipes: Vec<_> =
        description.program_pipes.iter().map(|pipe| (&*pipe.name, pipe.to_device, pipe.depth)).collect();
    assert_eq!(pipes, [("in", true, 8), ("out", false, 8)]);
    assert_eq!(description.to_string(), text);
}
