//! Lines of the Standard Workload Format, in which the Parallel Workloads Archive keeps its logs.

use std::time::Duration;

use crate::model::ids::JobId;
use crate::model::time::finite_duration;

/// The fields up to the group must be there. The format has 18.
const FIELDS_READ: usize = 13;

#[derive(Debug, PartialEq)]
pub enum Line {
    Job(Job),
    MaxProcs(u32),
    /// The Unix second from which the log counts.
    UnixStartTime(u32),
    /// A comment, or one stretch of a job that was suspended. Such a job has a line for the whole too.
    Other,
}

/// What the log has as -1 is `None`.
#[derive(Debug, PartialEq)]
pub struct Job {
    pub number: JobId,
    pub submitted: Duration,
    pub waited: Option<Duration>,
    pub ran: Option<Duration>,
    /// Those asked for, or else those used.
    pub processors: Option<u32>,
    /// For each processor.
    pub cpu: Option<Duration>,
    pub time_limit: Option<Duration>,
    pub user: Option<u32>,
    pub group: Option<u32>,
}

/// `None` for a line of another kind.
pub fn parse(line: &str) -> Option<Line> {
    if let Some(comment) = line.strip_prefix(';') {
        let (name, value) = comment.split_once(':').unwrap_or_default();
        return Some(match (name.trim(), value.split_whitespace().next().and_then(|word| word.parse().ok())) {
            ("MaxProcs", Some(count @ 1..)) => Line::MaxProcs(count),
            ("UnixStartTime", Some(second)) => Line::UnixStartTime(second),
            _ => Line::Other,
        });
    }
    let (mut fields, mut words) = ([0.0; FIELDS_READ], line.split_whitespace());
    for field in &mut fields {
        *field = words.next()?.parse::<f64>().ok().filter(|number| number.abs() < f64::from(u32::MAX))?;
    }
    let [number, submitted, waited, ran, used, cpu, _, asked, time_limit, _, status, user, group] = fields;
    if (2.0..=4.0).contains(&status) {
        return Some(Line::Other);
    }
    let whole = |number: f64| (number >= 0.0).then_some(number as u32);
    Some(Line::Job(Job {
        number: JobId(whole(number)?),
        submitted: finite_duration(submitted)?,
        waited: finite_duration(waited),
        ran: finite_duration(ran),
        processors: [asked, used].into_iter().filter_map(whole).find(|count| *count > 0),
        cpu: finite_duration(cpu),
        time_limit: finite_duration(time_limit).filter(|limit| !limit.is_zero()),
        user: whole(user),
        group: whole(group),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_fields_are_none_and_processors_asked_for_come_first() {
        let job = |line| match parse(line) {
            Some(Line::Job(job)) => (job.processors, job.ran.map(|ran| ran.as_secs()), job.time_limit, job.user),
            other => panic!("{other:?}"),
        };
        let minute = Some(Duration::from_secs(60));
        assert_eq!(job("7 10 0 30 16 -1 -1 4 60 -1 1 3 2 -1 -1 -1 -1 -1"), (Some(4), Some(30), minute, Some(3)));
        assert_eq!(job("7\t10 -1 -1 16 2.5 -1 -1 -1 -1 5 -1 -1 -1 -1 -1 -1 -1"), (Some(16), None, None, None));
    }

    #[test]
    fn other_lines_are_told_apart() {
        assert_eq!(parse(";  MaxProcs: 128 (of 144)"), Some(Line::MaxProcs(128)));
        assert_eq!(parse("; Note: MaxProcs: 3"), Some(Line::Other));
        assert_eq!(parse("7 10 0 30 16 -1 -1 4 60 -1 2 3 2 -1 -1 -1 -1 -1"), Some(Line::Other));
        for damaged in ["7 10 0 30", "7 -1 0 30 16 -1 -1 4 60 -1 1 3 2", "7 10 0 NaN 16 -1 -1 4 60 -1 1 3 2", "all.q:a"]
        {
            assert_eq!(parse(damaged), None, "{damaged}");
        }
    }
}
