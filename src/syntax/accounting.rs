//! Lines of accounting files.
//!
//! We write Grid Engine 8.1.9's 45 fields, with times in seconds. We also read Univa's longer lines,
//! with times in milliseconds, and Open Cluster Scheduler's JSON lines, with times in microseconds.

use compact_str::CompactString;
use serde::Deserialize;

use crate::model::accounting::Record;
use crate::model::collections::SortIndirectly;
use crate::model::demand::{Demand, Parallel, Requests, Strength};
use crate::model::ids::{JobId, ReservationId, TaskId};
use crate::model::run::Usage;
use crate::model::time::Timestamp;

use super::format::GIBIBYTE;
use super::{arguments, items, join};

pub const HEADER: &str = "# Version: 8.1.9\n# \n# Written by qspool: one line for each run that has ended.\n# \n";

pub fn print(record: &Record) -> String {
    let text = |text: &str| text.replace(|sign: char| sign == ':' || sign.is_control(), "_");
    let or_none = |value: &Option<String>| value.as_deref().map_or("NONE".to_owned(), text);
    let seconds = |moment: Option<Timestamp>| moment.map_or(0, Timestamp::seconds);
    let Record { job, priority, failed, exit_status, wallclock, cpu, io_wait, usage, slots, .. } = record;
    let names =
        [&record.queue, &record.host, &record.group, &record.owner, &record.name].map(|name| text(name)).join(":");
    let times = [Some(record.submitted), record.began, record.ended].map(seconds);
    let Usage { user_time, system_time, minor_faults, major_faults, blocks_in, blocks_out, .. } = usage;
    [
        format!(
            "{names}:{job}:{}:{priority}:{}:{failed}:{exit_status}:{wallclock:.0}",
            text(&record.account),
            join(times, ":")
        ),
        format!(
            "{user_time:.6}:{system_time:.6}:{:.6}:0:0:0:0:{minor_faults}:{major_faults}:0",
            usage.max_resident / 1024.0
        ),
        format!("{blocks_in}.000000:{blocks_out}:0:0:0:{}:{}", usage.voluntary_switches, usage.forced_switches),
        format!("{}:{}:{}:{slots}", or_none(&record.project), text(&record.department), or_none(&record.environment)),
        format!(
            "{}:{cpu:.6}:{:.6}:{:.6}",
            record.task.unwrap_or_default(),
            usage.byte_seconds / GIBIBYTE,
            usage.transferred / GIBIBYTE
        ),
        format!(
            "{}:{io_wait:.6}:{}:{:.6}",
            or_none(&record.category),
            or_none(&record.parallel_task),
            usage.max_virtual_memory
        ),
        format!("{}:{}\n", record.reservation.unwrap_or_default(), seconds(record.reservation_submitted)),
    ]
    .join(":")
}

/// A job's requests in one line, as its record's `category`.
pub fn category(demand: &Demand) -> Option<String> {
    let mut parts = Vec::new();
    let mut add = |option: &str, mut items: Vec<String>| {
        items.sort_indirectly(Ord::cmp);
        parts.extend((!items.is_empty()).then(|| format!("{option} {}", items.join(","))));
    };
    let resources = |requests: &Requests| requests.resources.iter().map(ToString::to_string).collect();
    add("-q", demand.hard.queues.clone());
    add("-masterq", demand.master_queues.clone());
    add("-l", resources(&demand.hard));
    add("-masterl", demand.master_resources.iter().map(ToString::to_string).collect());
    add("-soft -q", demand.soft.queues.clone());
    add("-soft -l", resources(&demand.soft));
    add("-pe", demand.parallel.iter().map(|parallel| format!("{} {}", parallel.environment, parallel.slots)).collect());
    add("-I", demand.immediate.then(|| "y".to_owned()).into_iter().collect());
    add("-ar", demand.reservation.iter().map(ToString::to_string).collect());
    (!parts.is_empty()).then(|| parts.join(" "))
}

/// The requests that a `category` names, ours or another version's. Other options are passed over.
pub fn requests(category: &str) -> Demand {
    let (mut demand, mut strength, mut words) = (Demand::default(), Strength::Hard, category.split_whitespace());
    let names = |word: Option<&str>| items(word.unwrap_or_default()).map(str::to_owned).collect();
    let resources = |word: Option<&str>| arguments::resources(word.unwrap_or_default()).unwrap_or_default();
    while let Some(option) = words.next() {
        match option {
            "-hard" => strength = Strength::Hard,
            "-soft" => strength = Strength::Soft,
            "-q" => demand.requests_mut(strength).queues = names(words.next()),
            "-l" => demand.requests_mut(strength).resources.extend(resources(words.next())),
            "-masterq" => demand.master_queues = names(words.next()),
            "-masterl" => demand.master_resources = resources(words.next()),
            "-I" => demand.immediate = words.next() == Some("y"),
            "-pe" => {
                let (environment, slots) = (words.next(), words.next().and_then(|it| arguments::slot_ranges(it).ok()));
                demand.parallel =
                    environment.zip(slots).map(|(name, slots)| Parallel { environment: name.into(), slots });
            }
            _ => {}
        }
    }
    demand
}

/// `None` for a damaged line.
pub fn parse(line: &str) -> Option<Record> {
    if line.starts_with('{') { parse_json(serde_json::from_str(line).ok()?) } else { parse_fields(line) }
}

fn unless_none(text: impl AsRef<str> + Into<String>) -> Option<String> {
    (!matches!(text.as_ref(), "" | "NONE")).then(|| text.into())
}

fn parse_fields(line: &str) -> Option<Record> {
    let (mut fields, mut count, mut start) = ([""; 46], 0, 0);
    // Most fields are a few bytes long, too short for a search to pay.
    for (at, byte) in line.bytes().enumerate() {
        if byte == b':' && count + 1 < fields.len() {
            (fields[count], count, start) = (&line[start..at], count + 1, at + 1);
        }
    }
    fields[count] = &line[start..];
    if count + 1 < 43 {
        return None;
    }
    // Numbered from one, as in accounting(5).
    let text = |number: usize| fields[number - 1];
    let real = |number| text(number).parse::<f64>().ok().filter(|value| value.is_finite());
    // Some counts are printed with decimals, and the others are read much faster without.
    let whole = |number| text(number).parse::<u64>().ok().or_else(|| real(number).map(|value| value as u64));
    // No date in seconds reaches 1e11, and none in milliseconds since 1973 falls short of it.
    let moment = |number| {
        real(number)
            .filter(|value| *value > 0.0 && *value < 1e14)
            .map(|value| Timestamp((if value < 1e11 { value * 1e3 } else { value }) as i64))
    };
    Some(Record {
        queue: text(1).into(),
        host: text(2).into(),
        group: text(3).into(),
        owner: text(4).into(),
        name: text(5).into(),
        job: text(6).parse().ok()?,
        account: text(7).into(),
        priority: real(8)? as i32,
        submitted: moment(9).unwrap_or_default(),
        began: moment(10),
        ended: moment(11),
        failed: whole(12)? as u32,
        exit_status: whole(13)? as u32,
        wallclock: real(14)?,
        usage: Usage {
            user_time: real(15)?,
            system_time: real(16)?,
            max_resident: real(17)? * 1024.0,
            minor_faults: whole(22)?,
            major_faults: whole(23)?,
            blocks_in: whole(25)?,
            blocks_out: whole(26)?,
            voluntary_switches: whole(30)?,
            forced_switches: whole(31)?,
            byte_seconds: real(38)? * GIBIBYTE,
            transferred: real(39)? * GIBIBYTE,
            max_virtual_memory: real(43)?,
            virtual_memory: 0.0,
        },
        project: unless_none(text(32)),
        department: text(33).into(),
        environment: unless_none(text(34)),
        slots: whole(35)? as u32,
        task: Some(TaskId(whole(36)? as u32)).filter(|task| task.0 > 0),
        cpu: real(37)?,
        category: unless_none(text(40)),
        io_wait: real(41)?,
        parallel_task: unless_none(text(42)),
        reservation: text(44).parse().ok().filter(|id: &ReservationId| id.0 > 0),
        reservation_submitted: moment(45),
    })
}

/// Times are in microseconds.
#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonLine {
    job_number: Option<JobId>,
    task_number: u32,
    qname: CompactString,
    hostname: CompactString,
    group: CompactString,
    owner: CompactString,
    job_name: CompactString,
    account: CompactString,
    project: CompactString,
    department: CompactString,
    granted_pe: CompactString,
    pe_taskid: CompactString,
    category: String,
    priority: i32,
    slots: u32,
    failed: u32,
    exit_status: u32,
    arid: u32,
    submission_time: i64,
    start_time: i64,
    end_time: i64,
    ar_submission_time: i64,
    usage: JsonUsage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonUsage {
    rusage: KernelUsage,
    #[serde(alias = "usage")]
    eusage: SampledUsage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KernelUsage {
    ru_wallclock: f64,
    ru_utime: f64,
    ru_stime: f64,
    ru_maxrss: f64,
    ru_minflt: f64,
    ru_majflt: f64,
    ru_inblock: f64,
    ru_oublock: f64,
    ru_nvcsw: f64,
    ru_nivcsw: f64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SampledUsage {
    cpu: f64,
    mem: f64,
    io: f64,
    iow: f64,
    maxvmem: f64,
}

fn parse_json(line: JsonLine) -> Option<Record> {
    let moment = |micros: i64| (micros > 0).then_some(Timestamp(micros / 1000));
    let JsonUsage { rusage, eusage } = line.usage;
    Some(Record {
        queue: line.qname,
        host: line.hostname,
        group: line.group,
        owner: line.owner,
        name: line.job_name,
        job: line.job_number?,
        task: Some(TaskId(line.task_number)).filter(|task| task.0 > 0),
        account: line.account,
        priority: line.priority,
        submitted: moment(line.submission_time).unwrap_or_default(),
        began: moment(line.start_time),
        ended: moment(line.end_time),
        failed: line.failed,
        exit_status: line.exit_status,
        wallclock: rusage.ru_wallclock,
        cpu: eusage.cpu,
        io_wait: eusage.iow,
        usage: Usage {
            user_time: rusage.ru_utime,
            system_time: rusage.ru_stime,
            max_resident: rusage.ru_maxrss * 1024.0,
            minor_faults: rusage.ru_minflt as u64,
            major_faults: rusage.ru_majflt as u64,
            blocks_in: rusage.ru_inblock as u64,
            blocks_out: rusage.ru_oublock as u64,
            voluntary_switches: rusage.ru_nvcsw as u64,
            forced_switches: rusage.ru_nivcsw as u64,
            byte_seconds: eusage.mem * GIBIBYTE,
            transferred: eusage.io * GIBIBYTE,
            max_virtual_memory: eusage.maxvmem,
            virtual_memory: 0.0,
        },
        project: unless_none(line.project),
        department: line.department,
        environment: unless_none(line.granted_pe),
        slots: line.slots,
        parallel_task: unless_none(line.pe_taskid),
        category: unless_none(line.category),
        reservation: Some(ReservationId(line.arid)).filter(|id| id.0 > 0),
        reservation_submitted: moment(line.ar_submission_time),
    })
}

pub fn job_of(line: &[u8]) -> Option<JobId> {
    Some(parse(String::from_utf8_lossy(line).trim_start_matches('\u{feff}').trim_ascii())?.job)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Record {
        Record {
            queue: "all.q".into(),
            owner: "ann".into(),
            job: JobId(7),
            task: Some(TaskId(3)),
            submitted: Timestamp::from_seconds(1_800_000_000),
            began: Some(Timestamp::from_seconds(1_800_000_005)),
            wallclock: 12.0,
            slots: 2,
            project: Some("genome".into()),
            ..Record::default()
        }
    }

    #[test]
    fn a_record_survives_printing() {
        let line = print(&sample());
        assert_eq!(line.split(':').count(), 45);
        assert_eq!(parse(line.trim_end()), Some(sample()));
    }

    #[test]
    fn a_category_gives_its_requests_back() {
        let ours = "-q a.q,b.q@h -masterq a.q -l gpu=1,h_rt=60 -masterl h_vmem=1G -soft -q c.q -soft -l os=x -pe mpi* 2-8 -I y";
        assert_eq!(category(&requests(ours)).as_deref(), Some(ours));
        let univas = "-u ann -U staff -l m_mem_free=1.000G -pe threads 16 -binding no_job_binding 0 0 -P lab -q";
        assert_eq!(category(&requests(univas)).as_deref(), Some("-l m_mem_free=1.000G -pe threads 16"));
    }

    #[test]
    fn users_text_cannot_add_fields_or_lines() {
        let line = print(&Record { category: Some("-l os=a:b\nc".into()), ..sample() });
        assert_eq!((line.split(':').count(), line.lines().count()), (45, 1));
    }

    #[test]
    fn longer_lines_in_milliseconds_and_json_lines_are_read() {
        let long = print(&sample()).trim_end().replace(":1800000000:1800000005:", ":1800000000000:1800000005000:")
            + ":NONE:NONE:0:0:a:b:c";
        assert_eq!(parse(&long), Some(sample()));
        let json = r#"{"job_number":7,"task_number":3,"qname":"all.q","owner":"ann","project":"genome","slots":2,
            "submission_time":1800000000000000,"start_time":1800000005000000,"usage":{"rusage":{"ru_wallclock":12}}}"#;
        assert_eq!(parse(json), Some(sample()));
    }
}
