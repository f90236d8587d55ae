//! `qacct`: single records, and sums over many.

use crate::model::limits;
use std::collections::BTreeMap;

use super::put;
use crate::model::accounting::Record;
use crate::model::ending::Traces;
use crate::model::time::Timestamp;
use crate::syntax::format;
use crate::sys::signals;

/// What the `failed` codes mean.
const FAILURES: [(u32, &str); 22] = [
    (1, "assumedly before job"),
    (3, "before writing config"),
    (4, "before writing pid"),
    (7, "before prolog"),
    (8, "in prolog"),
    (9, "before pestart"),
    (10, "in pestart"),
    (11, "before job"),
    (12, "before pestop"),
    (13, "in pestop"),
    (14, "before epilog"),
    (15, "in epilog"),
    (17, "through signal"),
    (19, "before writing exit_status"),
    (24, "migrating"),
    (25, "rescheduling"),
    (26, "opening input/output file"),
    (27, "searching requested shell"),
    (28, "changing into working directory"),
    (30, "application error returned"),
    (37, "qmaster enforced h_rt, h_cpu, or h_vmem limit"),
    (100, "assumedly after job"),
];

pub fn record(text: &mut String, record: &Record) {
    let Record { usage, failed, exit_status, .. } = record;
    let padded = |value: &dyn std::fmt::Display| format!("{:<20}", value.to_string());
    let or_none = |value: &Option<String>| padded(&value.as_deref().unwrap_or("NONE"));
    let or_undefined = |value: Option<String>| value.unwrap_or("undefined".to_owned());
    let time = |moment: Option<Timestamp>| moment.map_or("-/-".to_owned(), format::long_time);
    let (seconds, size) =
        (|seconds: f64| format!("{seconds:.3}s"), |bytes: f64| format!("{}B", format::size(bytes, 3)));
    let failure = match FAILURES.iter().find(|(code, _)| code == failed) {
        Some(_) if record.category.as_ref().is_some_and(|text| text.ends_with(Record::RESIDENT_MEMORY_MARK)) => {
            ": qmaster enforced h_rss or m_mem_free limit on resident memory".to_owned()
        }
        found => found.map_or(String::new(), |(_, meaning)| format!(": {meaning}")),
    };
    let signal = exit_status
        .checked_sub(128)
        .filter(|signal| (1..=64).contains(signal))
        .map_or(String::new(), |signal| format!(" ({})", signals::description(signal as u8)));
    let facts = [
        ("qname", padded(&record.queue)),
        ("hostname", padded(&record.host)),
        ("group", padded(&record.group)),
        ("owner", padded(&record.owner)),
        ("project", or_none(&record.project)),
        ("department", padded(&record.department)),
        ("jobname", padded(&record.name)),
        ("jobnumber", padded(&record.job)),
        ("taskid", or_undefined(record.task.map(|task| padded(&task)))),
        ("account", padded(&record.account)),
        ("priority", padded(&record.priority)),
        ("qsub_time", format::long_time(record.submitted)),
        ("start_time", time(record.began)),
        ("end_time", time(record.ended)),
        ("granted_pe", or_none(&record.environment)),
        ("slots", padded(&record.slots)),
        ("failed", format!("{failed:<3} {failure:1}")),
        ("exit_status", padded(exit_status) + &signal),
        ("ru_wallclock", format!("{}s", record.wallclock.floor())),
        ("ru_utime", seconds(usage.user_time)),
        ("ru_stime", seconds(usage.system_time)),
        // Grid Engine prints the kernel's kilobytes as if they were bytes, and scripts allow for that.
        ("ru_maxrss", size(usage.max_resident / 1024.0)),
        ("ru_ixrss", size(0.0)),
        ("ru_ismrss", size(0.0)),
        ("ru_idrss", size(0.0)),
        ("ru_isrss", size(0.0)),
        ("ru_minflt", padded(&usage.minor_faults)),
        ("ru_majflt", padded(&usage.major_faults)),
        ("ru_nswap", padded(&0)),
        ("ru_inblock", padded(&usage.blocks_in)),
        ("ru_oublock", padded(&usage.blocks_out)),
        ("ru_msgsnd", padded(&0)),
        ("ru_msgrcv", padded(&0)),
        ("ru_nsignals", padded(&0)),
        ("ru_nvcsw", padded(&usage.voluntary_switches)),
        ("ru_nivcsw", padded(&usage.forced_switches)),
        ("cpu", seconds(record.cpu)),
        ("mem", size(usage.byte_seconds) + "s"),
        ("io", size(usage.transferred)),
        ("iow", seconds(record.io_wait)),
        ("maxvmem", size(usage.max_virtual_memory)),
        ("arid", or_undefined(record.reservation.map(|id| padded(&id)))),
        ("ar_sub_time", or_undefined(record.reservation_submitted.map(format::long_time))),
        ("category", record.category.clone().unwrap_or("NONE".to_owned())),
    ];
    put!(*text, "{}\n", "=".repeat(62));
    for (label, value) in &facts {
        put!(*text, "{label:<12} {value}\n");
    }
}

/// What Univa and Open Cluster Scheduler add. The history has the `traces` for as long as it remembers the run.
pub fn univa_lines(text: &mut String, record: &Record, traces: Option<&Traces>) {
    let command = traces.map(|traces| traces.command_line.as_str()).filter(|line| !line.is_empty());
    let facts = [
        ("deleted_by", traces.and_then(|traces| traces.deleted_by.as_deref()).unwrap_or("NONE").to_owned()),
        ("submit_cmd", command.unwrap_or("NONE").to_owned()),
        ("wallclock", format!("{:.3}", record.wallclock)),
        ("maxrss", format::size(record.usage.max_resident, 3)),
    ];
    for (label, value) in &facts {
        put!(*text, "{label:<12} {value}\n");
    }
}

/// What records can be grouped by, in the order of the columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    Host,
    Queue,
    Group,
    Owner,
    Project,
    Department,
    Environment,
    Slots,
    Account,
    Reservation,
}

impl Column {
    fn title(self) -> &'static str {
        ["HOST", "CLUSTER QUEUE", "GROUP", "OWNER", "PROJECT", "DEPARTMENT", "PE", "SLOTS", "ACCOUNT", "AR"]
            [self as usize]
    }

    /// Numbers are aligned to the right, which also sorts them.
    pub fn of(self, record: &Record) -> String {
        match self {
            Column::Host => record.host.to_string(),
            Column::Queue => record.queue.to_string(),
            Column::Group => record.group.to_string(),
            Column::Owner => record.owner.to_string(),
            Column::Project => record.project.clone().unwrap_or("NONE".to_owned()),
            Column::Department => record.department.to_string(),
            Column::Environment => record.environment.clone().unwrap_or("NONE".to_owned()),
            Column::Slots => format!("{:5}", record.slots),
            Column::Account => record.account.to_string(),
            Column::Reservation => format!("{:5}", record.reservation.unwrap_or_default().0),
        }
    }
}

pub struct Sums {
    /// Each with the value that it was narrowed to, if any.
    columns: BTreeMap<Column, Option<String>>,
    groups: BTreeMap<Vec<String>, [f64; 7]>,
}

impl Sums {
    pub fn by(columns: BTreeMap<Column, Option<String>>) -> Sums {
        Sums { groups: columns.is_empty().then(Default::default).into_iter().collect(), columns }
    }

    pub fn add(&mut self, record: &Record) {
        let usage = &record.usage;
        let figures = [
            record.wallclock.floor(),
            usage.user_time,
            usage.system_time,
            record.cpu,
            usage.byte_seconds / format::GIBIBYTE,
            usage.transferred / format::GIBIBYTE,
            record.io_wait,
        ];
        let sums = self.groups.entry(self.columns.keys().map(|column| column.of(record)).collect()).or_default();
        for (sum, figure) in sums.iter_mut().zip(figures) {
            *sum += figure;
        }
    }

    pub fn render(&self) -> String {
        let width = |(at, (column, wanted)): (usize, (&Column, &Option<String>))| {
            self.groups
                .keys()
                .map(|key| &key[at])
                .chain(wanted)
                .map(|value| value.chars().count())
                .fold(column.title().len(), usize::max)
                .min(limits::COLUMN)
        };
        let widths: Vec<usize> = self.columns.iter().enumerate().map(width).collect();
        let keys = |cells: Vec<&str>| {
            cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$} ")).collect::<String>()
        };
        let titles = "    WALLCLOCK         UTIME         STIME           CPU             MEMORY                 IO                IOW";
        let header = keys(self.columns.keys().map(|column| column.title()).collect()) + titles;
        let mut text = format!(
            "{}{header}\n{}\n",
            if self.columns.is_empty() { "Total System Usage\n" } else { "" },
            "=".repeat(header.len())
        );
        for (key, [wallclock, user, system, cpu, memory, io, wait]) in &self.groups {
            put!(
                text,
                "{}{wallclock:13.0} {user:13.3} {system:13.3} {cpu:13.3} {memory:18.3} {io:18.3} {wait:18.3}\n",
                keys(key.iter().map(String::as_str).collect())
            );
        }
        text
    }
}
