//! A throw-away spool with the commands installed beside it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_qspool");

/// A job that leaves no file and, with `-V`, reads no profile.
pub const QUIET: &str = "-V -o /dev/null -j y -b y";

/// A command that runs until the test writes the file `go`.
pub const GATED: &str = "echo $$ >pid; until [ -e go ]; do sleep 0.05; done";

pub struct Cell {
    folder: TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// Waits for a condition, for far longer than it should take.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid as i32), signal);
}

/// A zombie counts as gone.
pub fn is_alive(pid: u32) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}

/// A number from the environment, by which a test is made longer than it is by default.
pub fn extent(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

/// From here on, what this test mounts is seen by its own processes alone.
pub fn keep_mounts_private() {
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).unwrap();
    assert!(Command::new("mount").args(["--make-rprivate", "/"]).status().unwrap().success());
}

impl Cell {
    pub fn new() -> Cell {
        let cell = Cell { folder: tempfile::tempdir().unwrap() };
        cell.ok(&format!("mkdir home && '{BINARY}' install --link ."));
        cell
    }

    /// With as many slots as a test needs, however few cores there are.
    pub fn with_slots(slots: u32) -> Cell {
        let cell = Cell::new();
        cell.ok(&format!("qconf -mattr queue slots {slots} all.q"));
        cell
    }

    /// With a copy of the binary, which any user can run and a test can replace.
    pub fn with_own_binary() -> Cell {
        let cell = Cell { folder: tempfile::tempdir().unwrap() };
        cell.ok(&format!("chmod 755 .; mkdir home bin; cp '{BINARY}' bin; bin/qspool install"));
        cell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("/bin/bash");
        command.args(["-ec", script]).current_dir(self.folder.path()).env_clear().stdin(Stdio::null());
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        command
            .env("SGE_ROOT", self.path("root"))
            .env("HOME", self.path("home"))
            .env("SHELL", "/bin/sh")
            .env("QUIET", QUIET);
        // Tests that were started in the background, or under `nohup`, have these ignored.
        let heed_signals = || {
            for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                // SAFETY: it installs no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { command.pre_exec(heed_signals) };
        command
    }

    pub fn run(&self, script: &str) -> Ran {
        let output = self.command(script).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { status: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }

    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.status, 0, "{script}: {ran:?}");
        ran.out
    }

    #[track_caller]
    pub fn refused(&self, script: &str, cause: &str) {
        let ran = self.run(script);
        assert!(
            ran.status != 0 && (ran.err.contains(cause) || ran.out.contains(cause)),
            "{script} should fail over {cause}: {ran:?}"
        );
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Waits until a job has written a line to the file.
    pub fn written(&self, name: &str) -> String {
        until(&format!("{name} is written"), || self.read(name).ends_with('\n'));
        self.read(name).trim_end().to_owned()
    }

    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.ok(script)).unwrap()
    }

    /// `1=r 2=qw`, finished jobs left out.
    pub fn states(&self) -> String {
        let jobs = self.json("qspool list --json");
        jobs.as_array()
            .unwrap()
            .iter()
            .map(|job| format!("{}={}", job["id"], job["state"].as_str().unwrap()))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[track_caller]
    pub fn await_states(&self, states: &str) {
        until(&format!("the jobs are \"{states}\""), || self.states() == states);
    }

    /// Runs a script as a job, and returns its output.
    #[track_caller]
    pub fn output_of(&self, prefix: &str, script: impl AsRef<[u8]>) -> String {
        self.write("job.sh", script);
        let ran = self.run(&format!("rm -f job.log; {prefix} -sync y -cwd -j y -o job.log job.sh"));
        assert_eq!(ran.status, 0, "{ran:?}: {}", self.read("job.log"));
        self.read("job.log")
    }

    /// A field of the job's accounting records, one value for each.
    pub fn accounted(&self, job: u32, field: &str) -> String {
        self.ok(&format!("qacct -j {job} | awk '$1 == \"{field}\" {{ print $2 }}' | xargs")).trim_end().to_owned()
    }

    pub fn kill_all(&self, role: &str) {
        let pids = self.processes(role);
        pids.iter().for_each(|pid| signal(*pid, Signal::SIGKILL));
        until("they have died", || !pids.iter().any(|pid| is_alive(*pid)));
    }

    /// This spool's processes in a role such as `__shepherd`.
    pub fn processes(&self, role: &str) -> Vec<u32> {
        let is_ours = |pid: &u32| {
            let line =
                String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()).into_owned();
            line.starts_with(&format!("qspool\0{role}"))
                && line.contains(&format!("\0{}/", self.folder.path().display()))
        };
        fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(is_ours)
            .collect()
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        // A shared spool's dispatcher stays for as long as the spool does.
        self.run("qdel -f -u '*' || true; qspool scheduler manual; [ ! -e root/default/shared ] || rm -r root");
        let deadline = Instant::now() + Duration::from_secs(30);
        while !self.processes("__").is_empty() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        let left = self.processes("__");
        left.iter().for_each(|pid| signal(*pid, Signal::SIGKILL));
        assert!(left.is_empty() || std::thread::panicking(), "processes were left behind: {left:?}");
    }
}
