//! The configuration of a new spool, and what changes in it when hosts come and go.

use super::complexes::parse_row;
use super::schema::{Schema, VIA};
use super::shape::Shape;
use crate::model::aliases::{self, Meaning, RESERVED_MEMORY};
use crate::model::cluster::DEFAULT_DEPARTMENT;
use crate::model::config::{Config, GLOBAL, Kind, Object};
use crate::model::queue::Limited;
use crate::model::resource_map::ResourceMap;

pub const ALL_HOSTS: &str = "@allhosts";
pub const ALL_QUEUE: &str = "all.q";

/// Each row gives the columns that several complexes share, then their names and shortcuts.
const COMPLEXES: [(&str, &str); 15] = [
    ("STRING == YES NO NONE 0", "arch:a calendar:c m_topology:topo m_topology_inuse:utopo qname:q"),
    ("STRING == NO NO NONE 0", "tmpdir:tmp"),
    ("HOST == YES NO NONE 0", "hostname:h"),
    ("BOOL == YES NO 0 0", "display_win_gui:dwg"),
    ("BOOL == NO NO 0 0", "rerun:re"),
    ("DOUBLE >= YES NO 0 0", "cpu:cpu"),
    ("DOUBLE >= NO NO 0 0", "load_avg:la load_long:ll load_medium:lm load_short:ls"),
    ("DOUBLE >= NO NO 0 0", "np_load_avg:nla np_load_long:nll np_load_medium:nlm np_load_short:nls"),
    ("INT <= YES NO 0 0", "m_core:core m_socket:socket m_thread:thread"),
    ("INT == YES NO 0 0", "num_proc:p"),
    ("INT == NO NO 0 0", "seq_no:seq"),
    ("INT <= YES YES 1 1000", "slots:s"),
    ("MEMORY <= YES NO 0 0", "mem_free:mf mem_total:mt swap_free:sf swap_total:st virtual_free:vf virtual_total:vt"),
    ("MEMORY >= YES NO 0 0", "mem_used:mu swap_rate:sr swap_rsvd:srsv swap_used:su virtual_used:vu"),
    ("TIME <= NO NO 0:0:0 0", "min_cpu_interval:mci"),
];

pub fn standard_complexes() -> Vec<Object> {
    let mut rows = Vec::new();
    for (columns, names) in COMPLEXES {
        rows.extend(names.split(' ').map(|names| format!("{} {columns}", names.replace(':', " "))));
    }
    for (what, soft, hard) in Limited::ALL {
        let columns = if matches!(what, Limited::RunTime | Limited::Cpu) {
            "TIME <= YES NO 0:0:0 0"
        } else {
            "MEMORY <= YES NO 0 0"
        };
        rows.extend([soft, hard].map(|name| format!("{name} {name} {columns}")));
    }
    rows.iter().filter_map(|row| parse_row(&row.split(' ').collect::<Vec<_>>()).ok()).collect()
}

/// It is not among the standard complexes, since spools from before it must not get one.
pub fn reserved_memory() -> Object {
    let row = [RESERVED_MEMORY, RESERVED_MEMORY, "MEMORY", "<=", "YES", "YES", "0", "0"];
    parse_row(&row).unwrap_or_default()
}

pub fn is_reserved_memory(complex: &Object) -> bool {
    complex.name == RESERVED_MEMORY && super::complexes::row(complex) == super::complexes::row(&reserved_memory())
}

/// `None` unless the administrator has a consumable for memory besides ours. Tools expect to find only one.
pub fn without_reserved_memory(config: &Config) -> Option<Config> {
    let is_own = |complex: &Object| {
        complex.name != RESERVED_MEMORY
            && matches!(aliases::meaning(&complex.name), Some(Meaning::Memory(_)))
            && Schema::of(Kind::Complex).value(complex, "consumable") != "NO"
    };
    let has_ours = config.get(Kind::Complex, RESERVED_MEMORY).is_some_and(is_reserved_memory);
    (has_ours && config.all(Kind::Complex).any(is_own)).then(|| {
        let mut config = config.clone();
        config.remove(Kind::Complex, RESERVED_MEMORY);
        config
    })
}

pub fn local_host(name: &str) -> Object {
    Object::named(name).with(VIA, "local")
}

pub fn config(host: &str, processors: u32, owner: &str) -> Config {
    let named = Object::named;
    let environment = |name| named(name).with("slots", "999");
    let mpi = environment("mpi")
        .with("allocation_rule", "$fill_up")
        .with("control_slaves", "TRUE")
        .with("job_is_first_task", "FALSE");
    let objects = [
        (Kind::Settings, named(GLOBAL)),
        (Kind::Scheduler, named(GLOBAL)),
        (Kind::Host, named(GLOBAL)),
        (Kind::Host, local_host(host)),
        (Kind::HostGroup, named(ALL_HOSTS).with("hostlist", host)),
        (Kind::UserSet, named("arusers")),
        (Kind::UserSet, named("deadlineusers")),
        (Kind::UserSet, named(DEFAULT_DEPARTMENT).with("type", "DEPT")),
        (Kind::Environment, environment("smp")),
        (Kind::Environment, mpi),
        (Kind::Complex, reserved_memory()),
        (Kind::Manager, named(owner)),
        (Kind::AdminHost, named(host)),
        (Kind::SubmitHost, named(host)),
    ];
    let mut config = Config::from_iter(
        objects.into_iter().chain(standard_complexes().into_iter().map(|complex| (Kind::Complex, complex))),
    );
    config.put(Kind::Queue, queue(ALL_QUEUE, &config).with("slots", processors.to_string()));
    config
}

/// With better defaults than Grid Engine's. It still needs its slots.
pub fn queue(name: &str, config: &Config) -> Object {
    let hosts = match config.get(Kind::HostGroup, ALL_HOSTS) {
        Some(group) => vec![group.name.clone()],
        None => config.all(Kind::Host).map(|host| host.name.clone()).filter(|name| name != GLOBAL).collect(),
    };
    let environments = ["smp", "mpi"].into_iter().filter(|name| config.get(Kind::Environment, name).is_some());
    Object::named(name)
        .with("hostlist", Shape::Names.join(hosts))
        .with("load_thresholds", "NONE")
        .with("pe_list", Shape::Names.join(environments.map(str::to_owned).collect()))
        .with("shell_start_mode", "unix_behavior")
}

/// Keeps one slot for each core, unless the administrator has chosen another number.
pub fn follow_processors(config: &mut Config, old: u32, new: u32) {
    if let Some(queue) =
        config.get(Kind::Queue, ALL_QUEUE).filter(|queue| queue.fields.get("slots") == Some(&old.to_string()))
    {
        config.put(Kind::Queue, queue.clone().with("slots", new.to_string()));
    }
}

/// Returns whether the name was free.
pub fn add_gpu_complex(config: &mut Config) -> bool {
    let is_taken = config.all(Kind::Complex).any(|complex| super::complexes::row(complex)[..2].contains(&"gpu"));
    // `JOB` makes `gpu=1` one GPU for a parallel job too.
    let complex = parse_row(&["gpu", "gpu", "RSMAP", "<=", "YES", "JOB", "0", "0"]);
    if !is_taken && let Ok(complex) = complex {
        config.put(Kind::Complex, complex);
        return true;
    }
    false
}

/// Where none were found, the first `gpu=2(0 1)` on a host brings its complex along.
pub fn add_gpu_complex_if_offered(config: &mut Config) {
    let offers_ids = |values: &String| {
        Shape::Pairs.split(values).unwrap_or_default().iter().any(|pair| pair.starts_with("gpu=") && pair.contains('('))
    };
    if config.get(Kind::Complex, "gpu").is_none()
        && config.all(Kind::Host).any(|host| host.fields.get("complex_values").is_some_and(offers_ids))
    {
        add_gpu_complex(config);
    }
}

/// Offers the machine's GPUs as `gpu`, unless the administrator has chosen what to offer.
pub fn follow_gpus(config: &mut Config, host: &str, old: &[String], new: &[String]) {
    const FIELD: &str = "complex_values";
    let entry = |ids: &[String]| (!ids.is_empty()).then(|| format!("gpu={}", ResourceMap { ids: ids.to_vec() }));
    let Some(object) = config.get(Kind::Host, host).cloned() else { return };
    let mut entries = Shape::Pairs.split(Schema::of(Kind::Host).value(&object, FIELD)).unwrap_or_default();
    let is_ours = match entry(old) {
        Some(ours) => entries.extract_if(.., |entry| *entry == ours).count() > 0,
        None if new.is_empty() || entries.iter().any(|entry| entry.starts_with("gpu=")) => false,
        None => {
            let is_map = |complex: &Object| Schema::of(Kind::Complex).value(complex, "type") == "RSMAP";
            add_gpu_complex(config) || config.get(Kind::Complex, "gpu").is_some_and(is_map)
        }
    };
    if is_ours {
        entries.extend(entry(new));
        config.put(Kind::Host, object.with(FIELD, Shape::Pairs.join(entries)));
    }
}
