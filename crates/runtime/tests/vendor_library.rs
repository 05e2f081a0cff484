//! The runtime on a board library that is not ours.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use alluvion_runtime::{Board, ErrorKind, Patience, Program};

/// Each name is a separate copy, with its own state.
fn compile(name: &str, flags: &[&str]) -> PathBuf {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.so"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mock_mmd.c");
    assert!(
        Command::new("cc")
            .args(["-shared", "-fPIC", source])
            .args(flags)
            .arg("-o")
            .arg(&library)
            .status()
            .unwrap()
            .success()
    );
    library
}

fn program(name: &str) -> Program {
    Program::resident(Board::open(compile(name, &[]), None).unwrap()).unwrap()
}

#[test]
fn items_pass_through_its_channels_in_order() {
    let program = program("channels");
    let (mut numbers, mut successors) =
        (program.pipe("numbers").unwrap(), program.pipe("successors").unwrap());
    let (mut random, mut next) = (fastrand::Rng::with_seed(1), 0u32);
    for _ in 0..60 {
        let batch = next..next + random.u32(1..=14);
        numbers
            .write(&batch.clone().flat_map(u32::to_le_bytes).collect::<Vec<_>>(), &Patience::FOREVER)
            .unwrap();
        let mut received = vec![[0; 4]; batch.len()];
        successors.read(received.as_flattened_mut(), &Patience::FOREVER).unwrap();
        assert!(received.into_iter().map(u32::from_le_bytes).eq(batch.start + 1..=batch.end));
        next = batch.end;
    }
    let error = numbers.write(&[0; 400], &Patience::timeout(Duration::from_millis(500))).unwrap_err();
    assert_eq!((error.kind, error.moved), (ErrorKind::Timeout, 14));
}

#[test]
fn an_unfinished_mapping_holds_back_later_items() {
    let program = program("mappings");
    let (mut numbers, mut successors) =
        (program.pipe("numbers").unwrap(), program.pipe("successors").unwrap());
    let window = numbers.map(2).unwrap();
    window.copy_from_slice([10u32, 20].map(u32::to_le_bytes).as_flattened());
    let start = window.as_ptr();
    assert_eq!(numbers.try_write(&30u32.to_le_bytes()).unwrap(), 1);
    numbers.unmap(start, 6).unwrap();
    let mut received = [[0; 4]; 3];
    let error = successors
        .read(received.as_flattened_mut(), &Patience::timeout(Duration::from_millis(200)))
        .unwrap_err();
    assert_eq!(error.moved, 1);
    assert_eq!(numbers.unmap(start, 3).unwrap_err().kind, ErrorKind::Size);
    numbers.unmap(start, 2).unwrap();
    successors.read_from(received.as_flattened_mut(), 1, &Patience::FOREVER).unwrap();
    assert_eq!(received.map(u32::from_le_bytes), [11, 21, 31]);
}

#[test]
fn register_pipes_follow_the_handshake() {
    let program = program("registers");
    let (mut letter, mut swapped) = (program.pipe("letter").unwrap(), program.pipe("swapped").unwrap());
    assert_eq!(letter.try_write(b"aB").unwrap(), 1);
    letter.write(b"B", &Patience::FOREVER).unwrap();
    let mut received = [0; 2];
    swapped.read(&mut received, &Patience::FOREVER).unwrap();
    assert_eq!((&received, swapped.try_read(&mut [0]).unwrap()), (b"Ab", 0));
}

#[test]
fn a_long_string_is_read_through_the_window() {
    let library = compile("window", &["-DINTERFACE_VERSION=0xa0c00002"]);
    let program = Program::resident(Board::open(library, None).unwrap()).unwrap();
    assert_eq!((program.autodiscovery().len(), &*program.kernel().unwrap().name), (5000, "theirs"));
    // The window is back on the kernel, where this pipe is.
    assert_eq!(program.pipe("letter").unwrap().try_write(b"a").unwrap(), 1);
}

#[test]
fn each_sideband_goes_through_its_own_buffer() {
    let program = program("sidebands");
    let (mut beats, mut turned) = (program.pipe("beats").unwrap(), program.pipe("turned").unwrap());
    let sent = [[1, 2, 3, 4, 1, 0, 0, 0, 7, 0, 0, 0], [5, 6, 7, 8, 0, 1, 0, 0, 2, 1, 0, 0]];
    assert_eq!(beats.try_write(sent.as_flattened()).unwrap(), 1);
    beats.write(&sent[1], &Patience::FOREVER).unwrap();
    let mut received = [[9; 12]; 2];
    turned.read(received.as_flattened_mut(), &Patience::FOREVER).unwrap();
    assert_eq!(received, [[1, 2, 3, 4, 0, 1, 0, 0, 8, 0, 0, 0], [5, 6, 7, 8, 1, 0, 0, 0, 3, 1, 0, 0]]);
    assert_eq!(turned.try_read(&mut [0; 12]).unwrap(), 0);
}

#[test]
fn a_board_is_programmed_as_its_version_asks() {
    let older = ["-DVERSION_STRING=\"17.1.1\"", "-Daocl_mmd_program=aocl_mmd_reprogram"];
    for library in [compile("newer", &[]), compile("older", &older)] {
        let program = Program::new(Board::open(library, None).unwrap(), b"a bitstream").unwrap();
        assert_eq!(program.pipe("letter").unwrap().try_write(b"a").unwrap(), 1);
    }
}

#[test]
fn threads_call_the_library_one_at_a_time() {
    let program = program("threads");
    std::thread::scope(|scope| {
        for _ in 0..3 {
            let buffer = program.buffer(8).unwrap();
            scope.spawn(move || (0..20).for_each(|_| buffer.write(0, &[1; 8]).unwrap()));
        }
    });
}

#[test]
fn buffers_share_the_memory_that_the_string_describes() {
    let program = program("buffers");
    let [first, second] = [5000, 6000].map(|bytes| program.buffer(bytes).unwrap());
    first.write(0, &[1; 5000]).and(second.write(0, &[2; 6000])).unwrap();
    let mut last = [0; 8];
    first.read(4992, &mut last).unwrap();
    assert_eq!(last, [1; 8]);
    assert_eq!(first.read(4993, &mut last).unwrap_err().kind, ErrorKind::Size);
    assert_eq!(program.buffer(1).err().unwrap().kind, ErrorKind::Memory);
    drop((first, second));
    program.buffer(11000).unwrap();
}

#[test]
fn mistakes_are_named() {
    let program = program("mistakes");
    let mut numbers = program.pipe("numbers").unwrap();
    let partial = compile("partial", &["-Daocl_mmd_yield=renamed"]);
    let errors = [
        (program.pipe("number").err(), "it has `numbers`, `successors`"),
        (program.pipe("numbers").err(), "status -5"),
        (numbers.try_read(&mut [0; 4]).err(), "can only write"),
        (numbers.try_write(&[0; 6]).err(), "items of 4 bytes"),
        (program.launch(&mut []).err(), "not compiled by alluvion"),
        (Board::open(compile("names", &[]), Some("mock9")).err(), "mock0;mock1"),
        (Board::open(partial, None).err(), "aocl_mmd_yield"),
        (Board::open(compile("future", &["-DVERSION_STRING=\"2025.1\""]), None).err(), "14.0 to 2024.2"),
        (Board::open(compile("unknown", &["-DINTERFACE_VERSION=3"]), None).err(), "unknown version 0x3"),
    ];
    for (error, expected) in errors {
        let message = error.expect(expected).message;
        assert!(message.contains(expected), "{message}");
    }
}
