//! Keeping a cgroup's processes from opening some devices. In version 2 that takes a BPF program, which only root may load.

use std::io;
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// Character devices that may not be opened or made. All others stay as they are.
#[derive(Clone, Debug, PartialEq)]
pub struct Barred {
    pub major: u32,
    pub minors: RangeInclusive<u32>,
    pub except: Vec<u32>,
}

pub struct DeviceFilter(OwnedFd);

// From the kernel's `linux/bpf.h`.
const PROG_LOAD: libc::c_int = 5;
const PROG_ATTACH: libc::c_int = 8;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_TYPE_CGROUP_DEVICE: u32 = 6;
/// The filters of the cgroups above, such as systemd's, go on holding, and none below can undo this one.
const ALLOW_MULTI: u32 = 2;
const CHARACTER_DEVICE: u32 = 2;

#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    constant: u32,
}

// Operation codes.
const LOAD_WORD: u8 = 0x61;
const AND: u8 = 0x57;
const SET: u8 = 0xb7;
const SKIP_IF_EQUAL: u8 = 0x15;
const SKIP_IF_UNEQUAL: u8 = 0x55;
const SKIP_IF_ABOVE: u8 = 0x25;
const SKIP_IF_BELOW: u8 = 0xa5;
const EXIT: u8 = 0x95;

// Registers. The context has three words: the kind of access and of device, the major number, and the minor number.
const VERDICT: u8 = 0;
const CONTEXT: u8 = 1;
const KIND: u8 = 2;
const MAJOR: u8 = 3;
const MINOR: u8 = 4;

fn instruction(code: u8, target: u8, source: u8, offset: usize, constant: u32) -> Instruction {
    let registers = if cfg!(target_endian = "little") { source << 4 | target } else { target << 4 | source };
    Instruction { code, registers, offset: offset as i16, constant }
}

fn program(barred: &[Barred]) -> Vec<Instruction> {
    let exit = |may_open: bool| [instruction(SET, VERDICT, 0, 0, may_open.into()), instruction(EXIT, 0, 0, 0, 0)];
    let load = |(register, offset)| instruction(LOAD_WORD, register, CONTEXT, offset, 0);
    let mut program = Vec::from([(KIND, 0), (MAJOR, 4), (MINOR, 8)].map(load));
    program.push(instruction(AND, KIND, 0, 0, 0xffff));
    for Barred { major, minors, except } in barred {
        let mut reasons_to_pass = vec![
            (SKIP_IF_UNEQUAL, KIND, CHARACTER_DEVICE),
            (SKIP_IF_UNEQUAL, MAJOR, *major),
            (SKIP_IF_BELOW, MINOR, *minors.start()),
            (SKIP_IF_ABOVE, MINOR, *minors.end()),
        ];
        reasons_to_pass.extend(except.iter().map(|minor| (SKIP_IF_EQUAL, MINOR, *minor)));
        // Each skips the later ones and the refusal.
        for (later, (code, register, constant)) in (0..reasons_to_pass.len()).rev().zip(reasons_to_pass) {
            program.push(instruction(code, register, 0, later + 2, constant));
        }
        program.extend(exit(false));
    }
    program.extend(exit(true));
    program
}

/// `attributes` is the beginning of a `union bpf_attr`, whose rest the kernel takes to be zero.
fn bpf<T>(command: libc::c_int, attributes: &T) -> io::Result<libc::c_long> {
    // SAFETY: for our two commands the kernel only reads the attributes, and what they point to.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_ref(attributes), size_of::<T>()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl DeviceFilter {
    pub fn load(barred: &[Barred]) -> io::Result<DeviceFilter> {
        #[repr(C)]
        struct Load {
            kind: u32,
            length: u32,
            instructions: u64,
            licence: u64,
        }
        let program = program(barred);
        let (instructions, licence) = (program.as_ptr() as u64, c"".as_ptr() as u64);
        let descriptor = bpf(
            PROG_LOAD,
            &Load { kind: PROG_TYPE_CGROUP_DEVICE, length: program.len() as u32, instructions, licence },
        )?;
        // SAFETY: the call has just opened it.
        Ok(DeviceFilter(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }))
    }

    /// It stays until the cgroup is removed.
    pub fn attach_to(&self, cgroup: BorrowedFd<'_>) -> io::Result<()> {
        bpf(
            PROG_ATTACH,
            &[cgroup.as_raw_fd() as u32, self.0.as_raw_fd() as u32, ATTACH_TYPE_CGROUP_DEVICE, ALLOW_MULTI],
        )
        .map(drop)
    }
}
