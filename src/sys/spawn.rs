//! Starting a job's program: within its cgroup from the first instruction, and without a copy of our memory.
//!
//! `std::process::Command` can do neither, and the copy would be a tenth of a short job's cost.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use bstr::{BStr, BString, ByteSlice};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::cgroup::Cgroup;
use super::confinement::Confinement;
use super::{os_str, signals};
use crate::model::details::Environment;

/// The parent waits, and lends its memory, until the child has become its program.
const BORROWING: c_int = libc::CLONE_VM | libc::CLONE_VFORK;

/// A program, with all its arguments and all its environment.
pub struct Invocation {
    /// Without a slash, it is looked for on the new `PATH`.
    pub program: BString,
    /// The first is what the program takes for its name.
    pub arguments: Vec<BString>,
    pub environment: Environment,
}

impl Invocation {
    pub fn new(program: &[u8], environment: Environment) -> Invocation {
        Invocation { program: program.into(), arguments: vec![program.into()], environment }
    }

    pub fn args(&mut self, more: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &mut Self {
        self.arguments.extend(more.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    pub fn env(&mut self, name: &str, value: impl AsRef<[u8]>) -> &mut Self {
        self.environment.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(os_str(&self.program));
        command.env_clear().envs(self.environment.iter().map(|(name, value)| (os_str(name), os_str(value))));
        for (at, argument) in self.arguments.iter().map(|argument| os_str(argument)).enumerate() {
            _ = if at == 0 { command.arg0(argument) } else { command.arg(argument) };
        }
        command
    }

    fn candidates(&self) -> io::Result<Vec<CString>> {
        if self.program.contains(&b'/') || self.program.is_empty() {
            return Ok(vec![CString::new(self.program.to_vec())?]);
        }
        let path = self.environment.get(BStr::new("PATH")).map_or(&b"/bin:/usr/bin"[..], |path| path);
        let within =
            |folder: &[u8]| CString::new([if folder.is_empty() { b"." } else { folder }, b"/", &self.program].concat());
        Ok(path.split_str(":").map(within).collect::<Result<_, _>>()?)
    }

    /// Returns the pid. The process starts outside the cgroup if the kernel will not start it inside.
    pub fn spawn(&self, streams: [BorrowedFd<'_>; 3], bounds: Confinement, cgroup: Option<&Cgroup>) -> io::Result<u32> {
        let arguments = Strings::new(self.arguments.iter().map(|argument| [&argument[..]]))?;
        let environment = Strings::new(self.environment.iter().map(|(name, value)| [&name[..], b"=", value]))?;
        // Another user's process must never have our memory.
        let may_borrow = bounds.user.is_none();
        let (candidates, enter, (mut failure, report)) = (self.candidates()?, bounds.prepare()?, io::pipe()?);
        let become_program = || -> io::Result<()> {
            dup2_stdin(streams[0]).and(dup2_stdout(streams[1])).and(dup2_stderr(streams[2]))?;
            signals::heed_broken_pipes();
            enter()?;
            Err(execute(&candidates, &arguments, &environment))
        };
        let child = || {
            let code = become_program().err().and_then(|error| error.raw_os_error()).unwrap_or(libc::EINVAL);
            let _ = (&report).write_all(&code.to_ne_bytes());
        };
        // `execvpe` copies the arguments' pointers to the stack for a script without `#!`.
        let mut stack = Vec::with_capacity(4096 + self.arguments.len());
        let mut start = |cgroup| clone(&child, stack.spare_capacity_mut(), may_borrow, cgroup);
        let pid = start(cgroup).or_else(|error| if cgroup.is_some() { start(None) } else { Err(error) })?;
        drop(report);
        let mut code = [0; 4];
        failure.read_exact(&mut code).map_or(Ok(pid), |()| Err(io::Error::from_raw_os_error(i32::from_ne_bytes(code))))
    }
}

/// A list of C strings.
struct Strings {
    _text: Vec<u8>,
    pointers: Vec<*const c_char>,
}

impl Strings {
    fn new<'a, const N: usize>(strings: impl Iterator<Item = [&'a [u8]; N]>) -> io::Result<Strings> {
        let (mut text, mut starts) = (Vec::with_capacity(4096), Vec::new());
        for parts in strings {
            if parts.iter().any(|part| part.contains(&0)) {
                return Err(io::Error::new(io::ErrorKind::InvalidInput, "an argument or a variable holds a zero byte"));
            }
            starts.push(text.len());
            for part in parts {
                text.extend_from_slice(part);
            }
            text.push(0);
        }
        let pointers = starts.iter().map(|start| text[*start..].as_ptr().cast()).chain([std::ptr::null()]).collect();
        Ok(Strings { _text: text, pointers })
    }
}

/// Tries each in turn, by the rules of execvp(3).
fn execute(candidates: &[CString], arguments: &Strings, environment: &Strings) -> io::Error {
    let (mut error, mut was_denied) = (libc::ENOENT, false);
    for path in candidates {
        // SAFETY: all three are C strings, or lists of them that end in a null pointer.
        unsafe { libc::execvpe(path.as_ptr(), arguments.pointers.as_ptr(), environment.pointers.as_ptr()) };
        error = nix::errno::Errno::last_raw();
        match error {
            libc::EACCES => was_denied = true,
            libc::ENOENT | libc::ENOTDIR | libc::ESTALE | libc::ENODEV | libc::ETIMEDOUT => {}
            _ => return io::Error::from_raw_os_error(error),
        }
    }
    io::Error::from_raw_os_error(if was_denied { libc::EACCES } else { error })
}

extern "C" fn enter_child(child: *mut c_void) -> c_int {
    // SAFETY: `clone` passes a pointer to such a reference, which outlives the child's use of it. Nothing of the
    // parent's runs at the exit.
    unsafe {
        (*child.cast::<&dyn Fn()>())();
        libc::_exit(127)
    }
}

/// Runs `child` in a new process. It must make only system calls, and write to nothing but its own stack.
fn clone(
    mut child: &dyn Fn(),
    stack: &mut [std::mem::MaybeUninit<u128>],
    may_borrow: bool,
    cgroup: Option<&Cgroup>,
) -> io::Result<u32> {
    /// Moving a process afterwards would wait some milliseconds for a lock of the whole kernel.
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    let (child, ends) = ((&raw mut child).cast::<c_void>(), stack.as_mut_ptr_range());
    let pid_of = |result: i64| u32::try_from(result).map_err(|_| io::Error::last_os_error());
    let Some(cgroup) = cgroup.map(|cgroup| cgroup.as_fd().as_raw_fd() as u64) else {
        let flags = libc::SIGCHLD | if may_borrow { BORROWING } else { 0 };
        // SAFETY: the child has a stack of its own, and either a copy of our memory or a parent that waits.
        return pid_of(unsafe { libc::clone(enter_child, ends.end.cast(), flags, child) }.into());
    };
    // The `struct clone_args` of clone3(2): flags, ..., exit_signal, stack, stack_size, ..., cgroup.
    let arguments: [u64; 11] = [CLONE_INTO_CGROUP, 0, 0, 0, libc::SIGCHLD as u64, 0, 0, 0, 0, 0, cgroup];
    // The C library has no wrapper that would carry the child over to its new stack.
    #[cfg(target_arch = "x86_64")]
    if may_borrow {
        let mut arguments = arguments;
        (arguments[0], arguments[5], arguments[6]) =
            (CLONE_INTO_CGROUP | BORROWING as u64, ends.start as u64, size_of_val(stack) as u64);
        let result: i64;
        // SAFETY: as above. The child begins with our registers on an aligned stack, and never leaves this block.
        unsafe {
            std::arch::asm!(
                "syscall", "test rax, rax", "jnz 2f", "mov rdi, rdx", "call {enter}", "2:",
                enter = sym enter_child,
                inout("rax") libc::SYS_clone3 => result,
                in("rdi") arguments.as_ptr(), in("rsi") size_of_val(&arguments), in("rdx") child,
                out("rcx") _, out("r11") _,
            );
        }
        return u32::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32));
    }
    // SAFETY: with these flags the call is a fork.
    match unsafe { libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments)) } {
        0 => Ok(enter_child(child) as u32),
        result => pid_of(result as _),
    }
}
