//! Why `sbatch` has failed, and how long to leave it alone. The words are those of Slurm's `slurm_errno.c`, and of
//! its reasons for waiting.

use std::time::{Duration, Instant};

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub class: Class,
    pub words: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// It passes, and until then no job is taken.
    Partition,
    /// It passes, and until then none of this user's jobs is taken.
    User,
    /// The job may have been taken all the same.
    Uncertain,
    /// The job will not be taken as it is.
    Final,
}

const UNCERTAIN: [&str; 9] = [
    "Socket timed out",
    "Connection timed out",
    "Zero Bytes were transmitted",
    "send failure",
    "receive failure",
    "shutdown failure",
    "Unexpected message received",
    "Unexpected missing socket",
    "Connection reset",
];

const OF_PARTITION: [&str; 23] = [
    "Required partition not available",
    "Partition in DOWN state",
    "partition configuration not available now",
    "System submissions disabled",
    "MaxJobCount limit reached",
    "Unable to create job record",
    "Resource temporarily unavailable",
    "temporarily unable to accept job",
    "presently disabled",
    "Requested nodes are busy",
    "Required node not available",
    "reservation not usable now",
    "maintenance reservation",
    "Unable to contact slurm controller",
    "Communication connection failure",
    "standby mode",
    "Process is shutting down",
    "I/O error writing script",
    "Protocol authentication error",
    "uthentication credential",
    "Unable to connect to database",
    "Could not establish a configuration source",
    "Unable to process configuration file",
];

const OF_USER: [&str; 2] = ["Rate limit exceeded", "Licenses currently unavailable"];

/// Slurm says this for every limit of an account or a QOS, and names the limit on a line before it.
const POLICY: &str = "violates accounting/QOS policy";

/// Such as `QOSMaxWallDurationPerJobLimit`, and not a plug-in's "QOS" or "Maximum".
fn names_a_limit(word: &str) -> bool {
    let mut rests = ["QOS", "Assoc", "Max"].into_iter().filter_map(|start| word.strip_prefix(start));
    rests.any(|rest| rest.starts_with(char::is_uppercase))
}

impl Refusal {
    pub fn new(class: Class, words: impl Into<String>) -> Refusal {
        Refusal { class, words: words.into() }
    }

    pub fn of(words: String) -> Refusal {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let limit = words.split(' ').rfind(|word| names_a_limit(word));
        // A count of submitted jobs falls again, and a group's budget is renewed. The others limit the job itself.
        let passes = |limit: &str| {
            limit.contains("Submit")
                || (limit.contains("Grp") && ["Min", "Wall"].iter().any(|unit| limit.contains(unit)))
        };
        let class = if says(&UNCERTAIN) {
            Class::Uncertain
        } else if says(&OF_PARTITION) {
            Class::Partition
        } else if says(&OF_USER) || limit.map_or(says(&[POLICY]), passes) {
            Class::User
        } else {
            Class::Final
        };
        Refusal { class, words }
    }
}

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// After a refusal that passes.
pub struct SbatchPause {
    pub words: String,
    pause: Duration,
    until: Instant,
}

impl SbatchPause {
    /// The pause doubles with each refusal in a row.
    pub fn after(earlier: Option<&SbatchPause>, words: &str) -> SbatchPause {
        let pause = earlier.map_or(FIRST_PAUSE, |earlier| LONGEST_PAUSE.min(earlier.pause * 2));
        SbatchPause { words: words.to_owned(), pause, until: Instant::now() + pause }
    }

    pub fn is_over(&self) -> bool {
        self.until <= Instant::now()
    }

    /// One of our jobs has left Slurm, which may have made room for another.
    pub fn cut_short(&mut self) {
        self.until = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_are_classed_by_whether_they_pass() {
        let policy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";
        for (limit, words, class) in [
            ("", "Required partition not available (inactive or drain)", Class::Partition),
            ("", "Unable to contact slurm controller (connect failure)", Class::Partition),
            ("", "MaxJobCount limit reached", Class::Partition),
            ("", "Unable to contact slurm controller (receive failure)", Class::Uncertain),
            ("", "Socket timed out on send/recv operation", Class::Uncertain),
            ("", policy, Class::User),
            ("QOS set to normal. Maximum: 9", policy, Class::User),
            ("QOSGrpSubmitJobsLimit", policy, Class::User),
            ("AssocMaxSubmitJobLimit", policy, Class::User),
            ("MaxSubmitJobsPerAccount", policy, Class::User),
            ("AssocGrpCPUMinutesLimit", policy, Class::User),
            ("QOSMaxWallDurationPerJobLimit", policy, Class::Final),
            ("QOSMinCpuNotSatisfied", policy, Class::Final),
            ("AssocGrpCpuLimit", policy, Class::Final),
            ("", "Requested node configuration is not available", Class::Final),
            ("", "Invalid account or account/partition combination specified", Class::Final),
        ] {
            let said = format!("sbatch: error: {limit} sbatch: error: Batch job submission failed: {words}");
            assert_eq!(Refusal::of(said).class, class, "{limit} {words}");
        }
    }

    #[test]
    fn the_pause_doubles_up_to_a_limit() {
        let backoffs =
            std::iter::successors(Some(SbatchPause::after(None, "")), |last| Some(SbatchPause::after(Some(last), "")));
        assert_eq!(Vec::from_iter(backoffs.take(7).map(|backoff| backoff.pause.as_secs())), [1, 2, 4, 8, 16, 30, 30]);
    }
}
