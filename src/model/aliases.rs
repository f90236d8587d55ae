//! Other sites' names for resources and parallel environments.
//!
//! They are understood without configuration and appear in no `qconf` listing. A name that the
//! administrator defines is looked up first, and so wins.

use super::complex::Debit;
use super::pattern::wildcard_matches;
use super::value::ValueType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Memory(Debit),
    RunTime,
    Gpus,
}

impl Meaning {
    pub fn kind(self) -> ValueType {
        match self {
            Meaning::Memory(_) => ValueType::Memory,
            Meaning::RunTime => ValueType::Time,
            Meaning::Gpus => ValueType::Int,
        }
    }
}

/// The consumable that a new spool lists for the memory which it reserves by itself. Tools such as Canu look for one.
pub const RESERVED_MEMORY: &str = "mem_reserve";

/// Stock complexes stand here too, since they mean the same as their kin.
const RESOURCES: [(Meaning, &[&str]); 4] = [
    (Meaning::Memory(Debit::PerJob), &["mem_free", "virtual_free", "h_rss", "s_rss", "ram_free"]),
    (
        Meaning::Memory(Debit::PerSlot),
        &[
            "h_vmem",
            "s_vmem",
            "h_data",
            "m_mem_free",
            "mem",
            "memory",
            "tmem",
            "rmem",
            "mem_per_core",
            "mem_req",
            "mres",
            "mem_grab",
            "mem_requested",
            "mem_token",
            "mfree",
            RESERVED_MEMORY,
        ],
    ),
    (Meaning::RunTime, &["h_rt", "d_rt", "time", "walltime", "runtime"]),
    (Meaning::Gpus, &["gpu", "gpus", "ngpus", "gpu_card", "cuda", "num_gpus", "gpgpu"]),
];

const ENVIRONMENTS: [(&str, &[&str]); 2] = [
    (
        "smp",
        &[
            "smp*",
            "thread",
            "threads",
            "threaded",
            "mthread",
            "multithread",
            "pthreads",
            "shm",
            "shmem",
            "openmp*",
            "omp*",
            "shared",
            "sharedmem",
            "local",
            "dedicated",
            "parallel",
            "serial",
            "multicore",
            "def_slot",
            "onenode",
            "onehost",
            "by_node",
            "make-dedicated",
            "parallel_onenode",
            "single",
            "cores",
        ],
    ),
    (
        "mpi",
        &[
            "mpi*",
            "orte*",
            "openmpi*",
            "ompi*",
            "impi*",
            "intelmpi*",
            "mvapich*",
            "mpp",
            "distrib*",
            "make",
            "[0-9]*way",
        ],
    ),
];

pub fn meaning(resource: &str) -> Option<Meaning> {
    RESOURCES.iter().find(|(_, names)| names.contains(&resource)).map(|(meaning, _)| *meaning)
}

/// The names that ask for the same kind of thing, the usual one first.
pub fn kin(meaning: Meaning) -> impl Iterator<Item = &'static str> {
    RESOURCES.iter().filter(move |(other, _)| other.kind() == meaning.kind()).flat_map(|(_, names)| *names).copied()
}

/// The stock environment that another site's name stands for.
pub fn environment(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    ENVIRONMENTS
        .iter()
        .find(|(_, names)| names.iter().any(|alias| wildcard_matches(alias, &name)))
        .map(|(ours, _)| *ours)
}
