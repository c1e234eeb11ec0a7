//! What the command, unlike a library, may do to the whole process to keep its resident memory low.

#![allow(unsafe_code, reason = "these are calls to the C library")]

use std::ffi::c_int;
use std::ops::Range;
use std::thread;
use std::time::Duration;

/// Makes the allocator return each large block to the system when it is freed, as `-m` assumes.
///
/// Once glibc has seen a large block freed, it keeps later ones in the arena of the thread that asked for
/// them, so each thread that ever held a decoder's window or a long key would go on holding one.
pub fn keep_no_freed_blocks() {
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    const LARGE_BLOCK: c_int = 256 << 10;
    // SAFETY: this is the signature in <malloc.h>, and the function checks its own arguments.
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    for parameter in [M_TRIM_THRESHOLD, M_MMAP_THRESHOLD] {
        mallopt(parameter, LARGE_BLOCK);
    }
}

/// Keeps resident only the code and constants that are in use. Returns false if the system has no thread to spare
/// for that.
///
/// The kernel maps the neighbours of each page that is used, so a job's steps together would hold over 10 MiB
/// of the program, which a small `-m` cannot spare.
pub fn keep_no_idle_code() -> bool {
    const PERIOD: Duration = Duration::from_millis(10);
    const STACK: usize = 64 << 10;
    divide_program();
    unmap_program();
    let keep_unmapping = || {
        loop {
            thread::sleep(PERIOD);
            unmap_program();
        }
    };
    thread::Builder::new().stack_size(STACK).spawn(keep_unmapping).is_ok()
}

/// Makes many short mappings of the program's one.
///
/// With each page that is used the kernel maps its neighbours: 64 KiB, or up to 2 MiB of a file that has just been
/// written. But it goes no further than the page's own mapping.
fn divide_program() {
    const PIECE: usize = 32 << 10;
    // Neighbours stay apart if their advice differs.
    const MADV_RANDOM: c_int = 1;
    let Range { start, end } = program();
    for piece in (start..end).step_by(2 * PIECE) {
        // SAFETY: this advice changes only how far the kernel reads ahead.
        unsafe { madvise(piece, PIECE.min(end - piece), MADV_RANDOM) };
    }
}

/// Pages that are used again come back from the page cache.
fn unmap_program() {
    const MADV_DONTNEED: c_int = 4;
    // SAFETY: all these pages are read-only copies of the program's file, so they read the same afterwards.
    unsafe { madvise(program().start, program().len(), MADV_DONTNEED) };
}

/// The addresses of the program's constants and code.
fn program() -> Range<usize> {
    (&raw const __executable_start).addr()..(&raw const etext).addr()
}

unsafe extern "C" {
    // The linker puts these at the start of the program's first page, and at the end of its code.
    static __executable_start: u8;
    static etext: u8;
    fn madvise(start: usize, len: usize, advice: c_int) -> c_int;
}
