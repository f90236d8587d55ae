//! Core-hours: those that runs have occupied, beside those in which they computed.

use std::borrow::Cow;

use foldhash::HashMap;

use super::accounting::Record;
use super::host_names::natural_order;
use super::resource_map;
use super::time::Timestamp;
use super::value::ValueType;
use super::worker::WorkerRecord;
use crate::model::collections::SortIndirectly;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    User,
    Group,
    Project,
    Queue,
    Host,
    Name,
    Month,
}

impl Grouping {
    pub fn noun(self) -> &'static str {
        ["user", "group", "project", "queue", "host", "name", "month"][self as usize]
    }
}

/// Between the keys of one sum. No key has it.
const SEPARATOR: char = '\n';

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hours {
    /// One for each grouping.
    pub keys: Vec<String>,
    /// Each task of an array and each rerun counts.
    pub jobs: u64,
    pub occupied_core_hours: f64,
    pub used_core_hours: f64,
    pub gpu_hours: f64,
    /// What workers have held of Slurm's, and no task has occupied.
    pub idle_core_hours: f64,
    pub has_workers: bool,
}

pub struct Occupation {
    /// The resources whose requests count for each slot.
    pub per_slot: Vec<String>,
    /// The resources that are GPUs, whatever their names say.
    pub of_gpus: Vec<String>,
    groupings: Vec<Grouping>,
    since: Timestamp,
    until: Timestamp,
    /// In seconds until they are handed out, so that whole ones add up exactly.
    sums: HashMap<String, Hours>,
    /// The last one looked up, with its bounds; neighbouring records mostly share it.
    month: (std::ops::Range<Timestamp>, String),
    /// The last category that asked for no GPU; neighbouring records often share it too.
    without_gpus: String,
    /// Kept for its room.
    key: String,
}

impl Occupation {
    pub fn new(groupings: Vec<Grouping>, since: Option<Timestamp>, until: Option<Timestamp>) -> Occupation {
        let (since, until) = (since.unwrap_or_default(), until.unwrap_or(Timestamp(i64::MAX)));
        let (per_slot, of_gpus, sums, month, without_gpus, key) = Default::default();
        Occupation { per_slot, of_gpus, groupings, since, until, sums, month, without_gpus, key }
    }

    fn gpus_of(&mut self, record: &Record) -> f64 {
        let Some(category) = record.category.as_ref().filter(|category| **category != self.without_gpus) else {
            return 0.0;
        };
        let count = gpus(category, record.slots, &self.per_slot, &self.of_gpus);
        if count == 0.0 && record.slots > 0 {
            self.without_gpus.clone_from(category);
        }
        count
    }

    /// A run counts with the part of it that lies within the period, or within each month.
    pub fn add(&mut self, record: &Record) {
        let count = self.gpus_of(record);
        self.share_out(record, |sum, part| sum.add(record, count, part));
    }

    /// Its idle time is taken to be spread evenly over its life. It belongs to no project, queue or job.
    pub fn add_worker(&mut self, WorkerRecord { host, tenant, cpus, start, end, occupied }: &WorkerRecord) {
        const NOBODYS: &str = "(workers)";
        let wallclock = end.since(*start).as_secs_f64();
        let record = Record {
            owner: tenant.user.as_str().into(),
            group: tenant.group.as_str().into(),
            project: Some(NOBODYS.into()),
            queue: NOBODYS.into(),
            host: host.as_str().into(),
            name: NOBODYS.into(),
            began: Some(*start),
            wallclock,
            ..Record::default()
        };
        let idle = (wallclock * f64::from(*cpus) - occupied).max(0.0);
        self.share_out(&record, |sum, part| {
            sum.idle_core_hours += part * idle;
            sum.has_workers = true;
        });
    }

    /// `add` gets each sum that a part of the record belongs to, with that part.
    fn share_out(&mut self, record: &Record, add: impl Fn(&mut Hours, f64)) {
        let length = ((record.wallclock * 1e3) as i64).clamp(0, i64::from(u32::MAX) * 1000);
        // A run that was rescheduled has no start time.
        let start = record.began.or(record.ended.map(|end| Timestamp(end.0 - length))).unwrap_or(record.submitted);
        let (mut from, end) = (start.max(self.since), Timestamp(start.0.saturating_add(length)).min(self.until));
        let is_instant = length == 0 && (self.since..self.until).contains(&start);
        while from < end || is_instant {
            let mut until = end;
            self.key.clear();
            for grouping in &self.groupings {
                self.key.push(SEPARATOR);
                let name = match grouping {
                    Grouping::User => record.owner.as_str(),
                    Grouping::Group => record.group.as_str(),
                    Grouping::Project => record.project.as_deref().unwrap_or("NONE"),
                    Grouping::Queue => record.queue.as_str(),
                    Grouping::Host => record.host.as_str(),
                    Grouping::Name => record.name.as_str(),
                    Grouping::Month if start == Timestamp(0) => "unknown",
                    Grouping::Month => {
                        if !self.month.0.contains(&from) {
                            self.month = month_of(from);
                        }
                        until = end.min(self.month.0.end);
                        self.month.1.as_str()
                    }
                };
                // A JSON record may hold any text.
                self.key +=
                    &*if name.contains(SEPARATOR) { Cow::Owned(name.replace(SEPARATOR, " ")) } else { name.into() };
            }
            let part = if is_instant { 1.0 } else { (until.0 - from.0) as f64 / length as f64 };
            match self.sums.get_mut(&self.key) {
                Some(sum) => add(sum, part),
                None => add(self.sums.entry(self.key.clone()).or_default(), part),
            }
            if until >= end {
                return;
            }
            from = until;
        }
    }

    /// By each key in turn: months in their order, and all else with the largest first.
    pub fn rows(self) -> Vec<Hours> {
        let row = |(name, sum): (String, Hours)| Hours {
            keys: name.split(SEPARATOR).skip(1).map(str::to_owned).collect(),
            jobs: sum.jobs,
            occupied_core_hours: sum.occupied_core_hours / 3600.0,
            used_core_hours: sum.used_core_hours / 3600.0,
            gpu_hours: sum.gpu_hours / 3600.0,
            idle_core_hours: sum.idle_core_hours / 3600.0,
            has_workers: sum.has_workers,
        };
        let mut rows: Vec<_> = self.sums.into_iter().map(row).collect();
        for (at, grouping) in self.groupings.iter().enumerate().rev() {
            rows.sort_indirectly(|left, right| natural_order(&left.keys[at], &right.keys[at]));
            if *grouping != Grouping::Month {
                let mut totals = HashMap::<Vec<String>, f64>::default();
                for row in &rows {
                    *totals.entry(row.keys[..=at].to_vec()).or_default() += row.occupied_core_hours;
                }
                rows.sort_indirectly(|left, right| totals[&right.keys[..=at]].total_cmp(&totals[&left.keys[..=at]]));
            }
        }
        rows
    }
}

impl Hours {
    pub fn allocated_core_hours(&self) -> f64 {
        self.occupied_core_hours + self.idle_core_hours
    }

    fn add(&mut self, record: &Record, count: f64, part: f64) {
        let occupied = f64::from(record.slots) * record.wallclock.max(0.0);
        // A record does not say whether `ACCT_RESERVED_USAGE` has made it so, but measured time is never that round.
        let is_reserved = occupied > 0.0 && (record.cpu - occupied).abs() < 1e-6;
        self.used_core_hours += part * if is_reserved { record.usage.cpu() } else { record.cpu };
        // Each task of a parallel job has a record that names all of the job's slots.
        if record.parallel_task.is_none() {
            self.jobs += 1;
            self.occupied_core_hours += part * occupied;
            self.gpu_hours += part * record.wallclock.max(0.0) * count;
        }
    }
}

/// The GPUs that a record's category asks for.
fn gpus(category: &str, slots: u32, per_slot: &[String], of_gpus: &[String]) -> f64 {
    let hard = category.split([' ']).take_while(|word| *word != "-soft");
    let requests = hard.skip_while(|word| *word != "-l").nth(1).unwrap_or_default();
    let count = |request: &str| {
        let (name, value) = request
            .split_once(['='])
            .filter(|(name, _)| resource_map::counts_gpus(name) || of_gpus.iter().any(|known| known == name))?;
        let count = ValueType::Int.parse(value)?.number().filter(|count| count.is_finite())?;
        Some(count * if per_slot.iter().any(|known| known == name) { f64::from(slots) } else { 1.0 })
    };
    requests.split([',']).filter_map(count).fold(0.0, f64::max)
}

/// In local time.
fn month_of(moment: Timestamp) -> (std::ops::Range<Timestamp>, String) {
    let first = moment.local().date().first_of_month();
    let begin = |day: jiff::civil::Date| Timestamp::from_local(day.into());
    let end = first.last_of_month().tomorrow().ok().and_then(begin).filter(|end| *end > moment);
    (begin(first).unwrap_or(moment)..end.unwrap_or(Timestamp(i64::MAX)), first.strftime("%Y-%m").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(slots: u32, wallclock: f64) -> Record {
        Record { slots, wallclock, began: Some(Timestamp::from_seconds(1000)), ..Record::default() }
    }

    /// Jobs, occupied seconds and used seconds.
    fn sum(records: &[Record], since: i64, until: i64) -> (u64, f64, f64) {
        let mut occupation = Occupation::new(
            vec![Grouping::User],
            Some(Timestamp::from_seconds(since)),
            Some(Timestamp::from_seconds(until)),
        );
        for record in records {
            occupation.add(record);
        }
        let row = occupation.rows().pop().unwrap_or_default();
        (row.jobs, (row.occupied_core_hours * 3600.0).round(), (row.used_core_hours * 3600.0).round())
    }

    #[test]
    fn slots_multiply_and_a_parallel_jobs_tasks_add_only_their_cpu() {
        let task = |wallclock| Record { parallel_task: Some("1.node".into()), cpu: 2.0, ..run(4, wallclock) };
        let all = |records: &[Record]| sum(records, 0, 100_000);
        assert_eq!(all(&[run(100, 86_400.0)]), (1, 2400.0 * 3600.0, 0.0));
        assert_eq!(all(&[run(1, 86_400.0)]), (1, 24.0 * 3600.0, 0.0));
        assert_eq!(all(&[run(4, 6.0)]), (1, 24.0, 0.0));
        assert_eq!(all(&[run(1, 6.0), run(1, 6.0), run(1, 6.0)]), (3, 18.0, 0.0));
        assert_eq!(all(&[run(1, 14.0)]), (1, 14.0, 0.0));
        assert_eq!(all(&[run(4, 6.0), task(4.0), task(5.0), task(5.0)]), (1, 24.0, 6.0));
        assert_eq!(all(&[Record { cpu: 20.0, ..run(4, 5.0) }]), (1, 20.0, 0.0));
        assert_eq!(all(&[Record { began: None, ended: Some(Timestamp(50_000)), ..run(2, 7.0) }]), (1, 14.0, 0.0));
    }

    #[test]
    fn a_run_is_split_at_the_periods_edges() {
        let records = [Record { cpu: 50.0, ..run(2, 100.0) }];
        assert_eq!(sum(&records, 1020, 1060), (1, 80.0, 20.0));
        assert_eq!([sum(&records, 0, 1000), sum(&records, 1100, 2000)], [(0, 0.0, 0.0); 2]);
    }

    #[test]
    fn only_hard_requests_for_cards_count_as_gpus() {
        let categories = ["-q a.q -l gpu_mem=8G,gpus=2 -pe smp 4", "-l gpu=TRUE", "-l h_rt=5 -soft -l gpu=1"];
        assert_eq!(categories.map(|category| gpus(category, 4, &["gpu".to_owned()], &[])), [2.0, 4.0, 0.0]);
    }
}
