//! Our jobs as `squeue` shows them.

use crate::model::progress::Lease;
use crate::model::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub id: String,
    pub uid: u32,
    pub state: String,
    pub reason: String,
    /// The run that its folder or its comment names. A site's plug-in may have changed both.
    pub run: Option<String>,
    pub submitted: Option<Timestamp>,
    /// Once it has been given nodes.
    pub allocation: Option<Lease>,
}

impl Job {
    /// All other states, such as `COMPLETING`, may still hold resources.
    pub fn is_over(&self) -> bool {
        const FINAL: [&str; 10] = [
            "BOOT_FAIL",
            "CANCELLED",
            "COMPLETED",
            "DEADLINE",
            "FAILED",
            "NODE_FAIL",
            "OUT_OF_MEMORY",
            "PREEMPTED",
            "REVOKED",
            "TIMEOUT",
        ];
        FINAL.contains(&self.state.as_str())
    }

    /// Where a site has all jobs requeued, Slurm holds one that a node could not start, for good.
    pub fn is_held_after_failure(&self) -> bool {
        self.state == "PENDING" && self.reason.replace('_', " ").contains("failed requeued held")
    }

    /// While it waits, or its nodes boot, its times are only Slurm's guess.
    pub fn lease(&self) -> Option<Lease> {
        if self.state == "RUNNING" || self.is_suspended() || self.is_over() { self.allocation } else { None }
    }

    pub fn is_suspended(&self) -> bool {
        ["SUSPENDED", "STOPPED"].contains(&self.state.as_str())
    }
}

/// What tells our jobs from all others: each has its run's name behind one of these.
#[derive(Clone)]
pub struct Marks {
    pub comment: String,
    pub folder: String,
}

/// Comments and folders may hold anything, new lines too, so fields end in a mark that nobody can foresee.
pub struct Format {
    end: String,
}

impl Format {
    const FIELDS: [&str; 11] = ["%i", "%U", "%T", "%r", "%N", "%C", "%V", "%S", "%e", "%k", "%Z"];

    pub fn new() -> Format {
        Format { end: format!("|{:08x}|", getrandom::u32().unwrap_or(std::process::id())) }
    }

    pub fn option(&self) -> String {
        format!("--format={}", Format::FIELDS.map(|field| format!("{field}{}", self.end)).concat())
    }

    /// Times are seconds since 1970. Others' arrays and heterogeneous jobs are left out.
    pub fn parse(&self, text: &str, marks: &Marks) -> Vec<Job> {
        let fields: Vec<&str> = text.split(&self.end).collect();
        let time = |text: &str| text.parse().ok().map(Timestamp::from_seconds);
        let job = |&[id, uid, state, reason, nodes, cpus, submitted, start, end, comment, folder]: &[&str; 11]| {
            // A wrapper may have printed something first.
            let id = id.lines().next_back()?.parse::<u64>().ok()?;
            let names = [folder.strip_prefix(&marks.folder), comment.split_once(&marks.comment).map(|(_, rest)| rest)];
            let allocation = Lease { cpus: cpus.parse().unwrap_or(1), start: time(start), end: time(end) };
            Some(Job {
                id: id.to_string(),
                uid: uid.parse().ok()?,
                state: state.to_owned(),
                reason: reason.to_owned(),
                run: names.into_iter().flatten().find_map(run_name).map(str::to_owned),
                submitted: time(submitted),
                allocation: (!nodes.is_empty()).then_some(allocation),
            })
        };
        fields.as_chunks().0.iter().filter_map(job).collect()
    }
}

/// `JOB.TASK.SERIAL.TICKET`, without what a plug-in has put behind it.
fn run_name(text: &str) -> Option<&str> {
    const TICKET: usize = 16;
    let name = text.get(..text.match_indices('.').nth(2)?.0 + 1 + TICKET)?;
    name.chars().all(|sign| sign == '.' || sign.is_ascii_hexdigit()).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_known_by_its_folder_or_by_what_is_left_of_its_comment() {
        let (format, name) = (Format::new(), "1.2.3.00000000000000ab");
        let marks = Marks { comment: "qspool:7:farm:".to_owned(), folder: "/spool/farm/".to_owned() };
        let line = |id, comment: &str, folder: &str| {
            let fields = [id, "0", "RUNNING", "None", "node1", "2", "5", "6", "NONE", comment, folder];
            fields.map(|field| format!("{field}{}", format.end)).concat() + "\n"
        };
        let text = [
            line("a notice\n1", "billed to lab", &format!("/spool/farm/{name}")),
            line("2", &format!("seen|\nqspool:7:farm:{name}ff; again"), "/scratch"),
            line("3", "qspool:7:farm:1.2", "/spool/farm/other"),
            line("4_1", "", "/"),
        ];
        let jobs = format.parse(&text.concat(), &marks);
        let found: Vec<_> = jobs.iter().map(|job| (job.id.as_str(), job.run.as_deref())).collect();
        assert_eq!(found, [("1", Some(name)), ("2", Some(name)), ("3", None)]);
        assert_eq!(jobs[0].allocation, Some(Lease { cpus: 2, start: Some(Timestamp(6000)), end: None }));
    }
}
