//! The options of `sbatch`: a job's requests, and the host's own.

use crate::model::launch::Launch;
use crate::model::pool::Pool;
use crate::model::queue::Limited;
use crate::model::remote::{NodeSpread, SlurmRequest};
use crate::model::time::finite_duration;

/// `sbatch` takes only one of these.
const MEMORY: [&str; 3] = ["--mem", "--mem-per-cpu", "--mem-per-gpu"];
const TIME: [&str; 2] = ["--time", "-t"];

/// With these, one call of `sbatch` would not be one job of this cluster, named at once.
const UNFIT: [(&[&str], &str); 6] = [
    (
        &["--clusters", "--cluster", "-M"],
        "jobs on another cluster cannot be followed; set SLURM_CONF to that cluster's file",
    ),
    (&["--array", "-a"], "each task is a job of its own in Slurm"),
    (&["--hold", "-H"], "nothing would release the job"),
    (&["--wait", "-W"], "sbatch must return once the job is submitted"),
    (&["--quiet", "-Q"], "sbatch must print the job's id"),
    (&["--test-only", "--wrap"], "sbatch must submit the job's script"),
];

/// Whether the word is one of these options, with or without its value. Long ones may be abbreviated.
fn is_one_of(word: &str, names: &[&str]) -> bool {
    let long = word.split('=').next().filter(|long| long.starts_with("--") && long.len() > 2);
    names.iter().any(|name| match long {
        Some(long) => name.starts_with(long),
        None => !name.starts_with("--") && word.starts_with(name),
    })
}

/// Fails for an option that a host cannot have.
pub fn check(options: &[String]) -> Result<(), String> {
    for word in options {
        if let Some((_, why)) = UNFIT.iter().find(|(names, _)| is_one_of(word, names)) {
            return Err(format!("the option {word} is refused: {why}"));
        }
    }
    Ok(())
}

/// Fails for an option that would make a worker other than its pool says.
pub fn check_for_workers(options: &[String]) -> Result<(), String> {
    const LAYOUT: [&str; 7] = ["--cpus-per-task", "-c", "--nodes", "-N", "--ntasks", "-n", "--ntasks-per-node"];
    match options.iter().find(|word| is_one_of(word, &LAYOUT)) {
        Some(word) => {
            Err(format!("the option {word} is refused: a worker has one node, and the CPUs of --worker-slots"))
        }
        None => Ok(()),
    }
}

/// The last of two options counts. So the host's may change how a job is laid out, but are only defaults for its memory and time.
pub fn for_job(launch: &Launch, request: &SlurmRequest, of_host: &[String]) -> Vec<String> {
    let time = finite_duration(launch.limits.of(Limited::RunTime).hard);
    // Slurm's limit covers the hooks and a warning's time too.
    let hooks = (launch.before.len() + launch.after.len()) as u64 * 300
        + if launch.wants_warning { launch.grace.as_secs() } else { 0 };
    let minutes = time.map(|limit| (limit.as_secs() + hooks).div_ceil(60).max(1));
    merged(requests(request, minutes), of_host)
}

pub fn for_worker(pool: &Pool, of_host: &[String]) -> Vec<String> {
    let Pool { slots, memory, gpus, time, .. } = *pool;
    let request = SlurmRequest { name: "qspool-worker".to_owned(), slots, spread: NodeSpread::OneNode, memory, gpus };
    merged(requests(&request, Some(time.as_secs().div_ceil(60))), of_host)
}

fn merged(mut options: Vec<String>, of_host: &[String]) -> Vec<String> {
    let groups = [&MEMORY[..], &TIME].into_iter();
    let asked: Vec<_> =
        groups.filter(|names| options.iter().any(|word| is_one_of(word, names))).flatten().copied().collect();
    let mut words = of_host.iter();
    while let Some(word) = words.next() {
        if !is_one_of(word, &asked) {
            options.push(word.clone());
        } else if word.len() == 2 || (word.starts_with("--") && !word.contains('=')) {
            // Its value is the next word.
            words.next();
        }
    }
    options
}

fn requests(SlurmRequest { name, slots, spread, memory, gpus }: &SlurmRequest, minutes: Option<u64>) -> Vec<String> {
    let mebibytes = |bytes: u64| bytes.div_ceil(1 << 20);
    let mut options = vec![format!("--job-name={name}")];
    match spread {
        NodeSpread::OneNode => {
            options.extend(["--nodes=1".to_owned(), "--ntasks=1".to_owned(), format!("--cpus-per-task={slots}")]);
            options.extend(memory.map(|bytes| format!("--mem={}M", mebibytes(bytes))));
            options.extend((*gpus > 0).then(|| format!("--gres=gpu:{gpus}")));
        }
        NodeSpread::Any | NodeSpread::SlotsPerNode(_) => {
            options.push(format!("--ntasks={slots}"));
            // By itself, the count for each node would be only a maximum.
            if let NodeSpread::SlotsPerNode(each) = spread
                && let Some(nodes) = slots.checked_div(*each)
            {
                options.extend([format!("--nodes={}", nodes.max(1)), format!("--ntasks-per-node={each}")]);
            }
            options
                .extend(memory.map(|bytes| format!("--mem-per-cpu={}M", mebibytes(bytes.div_ceil((*slots).into())))));
            options.extend((*gpus > 0).then(|| format!("--gpus={gpus}")));
        }
    }
    options.extend(minutes.map(|minutes| format!("--time={minutes}")));
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn a_jobs_memory_and_time_win_over_the_hosts() {
        let of_host = words("--mem-per-c 2G --mem-bind=local -t5 --mem-per-gpu=1G --time-min=1");
        assert_eq!(
            merged(words("--mem=9M --time=7"), &of_host),
            words("--mem=9M --time=7 --mem-bind=local --time-min=1")
        );
        assert_eq!(merged(words("--ntasks=1"), &of_host)[1..], of_host);
    }

    #[test]
    fn other_clusters_are_refused() {
        for (line, is_fit) in [
            ("-Mfar", false),
            ("--clus=far", false),
            ("--qos=a --clusters far", false),
            ("--wait-all-nodes=1 -A lab", true),
        ] {
            assert_eq!(check(&words(line)).is_ok(), is_fit, "{line}");
        }
    }
}
