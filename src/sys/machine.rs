//! What this machine is and how busy it is, within the limits of our affinity and cgroup.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use crate::model::binding::{Core, CoreName};
use crate::model::load::{Sample, Space};

pub fn host_name() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    // The name goes into lists and patterns, where other signs have a meaning.
    let name = name.replace(|sign: char| !sign.is_ascii_alphanumeric() && !"._-".contains(sign), "");
    if name.is_empty() || name == "global" || name.eq_ignore_ascii_case("none") { "localhost".to_owned() } else { name }
}

/// Changes with every start of the kernel, and is the same in all its containers.
pub fn boot_id() -> String {
    read("/proc/sys/kernel/random/boot_id").trim().to_owned()
}

/// Tells this machine from others, and from other containers on its kernel.
pub fn identity() -> String {
    identity_of(&host_name(), &boot_id())
}

pub fn identity_of(host: &str, boot: &str) -> String {
    format!("{host},{boot}")
}

/// Another name alone is a container on this machine, and another boot alone is this machine before a restart.
pub fn is_other(host: &str, boot: &str) -> bool {
    boot != boot_id() && host != host_name()
}

pub fn arch() -> String {
    match std::env::consts::ARCH {
        "x86_64" => "lx-amd64".to_owned(),
        "aarch64" => "lx-arm64".to_owned(),
        other => format!("lx-{other}"),
    }
}

pub fn processors() -> u32 {
    static COUNT: OnceLock<u32> = OnceLock::new();
    *COUNT.get_or_init(|| std::thread::available_parallelism().map_or(1, |count| count.get() as u32))
}

/// Whatever our affinity and cgroup allow.
pub fn all_processors() -> u32 {
    let online = nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN).ok().flatten();
    online.and_then(|count| count.try_into().ok()).unwrap_or_else(processors)
}

/// Where the kernel shows its figures.
pub const PROC: &str = "/proc";

/// Threads that could run just now, without the one that asks.
pub fn runnable(proc: &Path) -> Option<f64> {
    figure(&read(proc.join("stat")), "procs_running").map(|threads| (threads - 1.0).max(0.0))
}

/// In what percentage of the last minute `some` or all (`full`) tasks were stalled on a resource.
pub fn pressure(proc: &Path, resource: &str, extent: &str) -> Option<f64> {
    let figures = read(proc.join("pressure").join(resource));
    let line = figures.lines().find_map(|line| line.strip_prefix(extent))?;
    line.split(' ').find_map(|word| word.strip_prefix("avg60="))?.parse().ok()
}

pub fn sample(proc: &Path) -> Sample {
    let mut load = [0.0; 3];
    for (average, text) in load.iter_mut().zip(read(proc.join("loadavg")).split(' ')) {
        *average = text.parse().unwrap_or(0.0);
    }
    let figures = read(proc.join("meminfo"));
    let size = |key| figure(&figures, key).unwrap_or(0.0) * 1024.0;
    let mut memory = Space { total: size("MemTotal:"), free: size("MemAvailable:") };
    let installed = memory.total;
    for group in memory_groups().iter().filter_map(|folder| group_memory(folder, installed)) {
        memory = Space { total: memory.total.min(group.total), free: memory.free.min(group.free) };
    }
    Sample {
        arch: arch(),
        processors: processors(),
        cores: cores().to_vec(),
        load,
        busy_percent: (100.0 * load[0] / f64::from(processors())).min(100.0),
        memory,
        swap: Space { total: size("SwapTotal:"), free: size("SwapFree:") },
    }
}

pub(super) fn read(path: impl AsRef<Path>) -> String {
    // The kernel's files have no size to go by, and would be read in many small steps.
    let mut text = String::with_capacity(4096);
    fs::File::open(path).and_then(|file| file.take(u64::MAX).read_to_string(&mut text)).map_or(String::new(), |_| text)
}

/// The number behind a line's first word.
pub(super) fn figure(text: &str, key: &str) -> Option<f64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| if words.next() == Some(key) { words.next()?.parse().ok() } else { None })
}

/// Our memory cgroup and those above it, any of which may set the limit.
fn memory_groups() -> Vec<PathBuf> {
    let membership = read("/proc/self/cgroup");
    let folders = membership.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some(("/sys/fs/cgroup", group)),
        [_, "memory", group] => Some(("/sys/fs/cgroup/memory", group)),
        _ => None,
    });
    let above = |(mount, group): (&'static str, &str)| -> Vec<PathBuf> {
        Path::new(group.trim_start_matches('/')).ancestors().map(|group| Path::new(mount).join(group)).collect()
    };
    folders.flat_map(above).collect()
}

/// `None` if the group allows all that is installed; its figures are slow to read.
fn group_memory(folder: &Path, installed: f64) -> Option<Space> {
    let number = |name| read(folder.join(name)).trim().parse::<f64>().ok();
    let total = number("memory.max").or_else(|| number("memory.limit_in_bytes")).filter(|limit| *limit < installed)?;
    // The page cache gives way on demand, so only anonymous memory counts as used.
    let figures = read(folder.join("memory.stat"));
    let used = figure(&figures, "anon").or_else(|| figure(&figures, "total_rss")).unwrap_or(0.0);
    Some(Space { total, free: (total - used).max(0.0) })
}

/// The cores that we may run on, numbered from zero within each socket.
pub fn cores() -> &'static [Core] {
    static CORES: OnceLock<Vec<Core>> = OnceLock::new();
    CORES.get_or_init(|| {
        let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
        let place = |thread: usize| {
            let id =
                |name| read(format!("/sys/devices/system/cpu/cpu{thread}/topology/{name}")).trim().parse::<usize>();
            (id("physical_package_id").unwrap_or(0), id("core_id").unwrap_or(thread), thread)
        };
        let mut threads: Vec<_> =
            (0..CpuSet::count()).filter(|thread| allowed.is_set(*thread) == Ok(true)).map(place).collect();
        threads.sort_unstable();
        let mut cores = Vec::new();
        for (socket, threads) in (0..).zip(threads.chunk_by(|left, right| left.0 == right.0)) {
            for (core, threads) in (0..).zip(threads.chunk_by(|left, right| left.1 == right.1)) {
                cores.push(Core { name: CoreName { socket, core }, threads: threads.iter().map(|at| at.2).collect() });
            }
        }
        cores
    })
}
