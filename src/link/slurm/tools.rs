//! Slurm's commands. They get an environment of our own, so nobody's `SBATCH_*` or `SQUEUE_*` steers them.

use crate::model::cache::MEBIBYTE;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use foldhash::HashMap;

use crate::exec::role;
use crate::model::launch::{Credentials, Launch};
use crate::model::load::{Sample, Space};
use crate::model::queue::Limited;
use crate::model::remote::{Route, Way, Wishes};
use crate::model::time::finite_duration;
use crate::sys::confinement::Confinement;
use crate::sys::{self, machine, process, user};

pub struct Tools<'a> {
    route: &'a Route,
    partition: &'a str,
    configuration: Option<&'a String>,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: String,
    pub uid: u32,
    pub state: String,
    pub reason: String,
    pub has_nodes: bool,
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
}

/// Fails with the command's own words.
fn output(command: &mut Command) -> Result<String, String> {
    let name = command.get_program().display().to_string();
    let done = command.output().map_err(|error| format!("cannot start {name}: {}", sys::describe(&error)))?;
    let said = || String::from_utf8_lossy(&done.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
    if done.status.success() {
        Ok(String::from_utf8_lossy(&done.stdout).into_owned())
    } else {
        Err(Some(said()).filter(|text| !text.is_empty()).unwrap_or(format!("{name} failed")))
    }
}

impl Tools<'_> {
    pub fn of(route: &Route) -> Option<Tools<'_>> {
        let Way::Slurm { partition, configuration } = &route.way else { return None };
        Some(Tools { route, partition, configuration: configuration.as_ref() })
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(Path::new(&self.route.tool).join(name));
        command
            .env_clear()
            .env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", self.route.tool))
            .stdin(Stdio::null());
        command.envs(self.configuration.map(|path| ("SLURM_CONF", path)));
        command
    }

    /// The partition as one machine, and its graphics cards.
    pub fn survey(&self) -> Result<(Sample, u32), String> {
        let text = output(
            self.command("sinfo")
                .args(["--noheader", "--Node", "--format=%N %c %m %G"])
                .arg(format!("--partition={}", self.partition)),
        )?;
        let (mut sample, mut gpus) = (Sample { arch: machine::arch(), ..Sample::default() }, 0_u32);
        for line in text.lines().collect::<std::collections::BTreeSet<_>>() {
            let [_, cpus, mebibytes, resources] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { continue };
            let total = sample.memory.total + mebibytes.parse::<f64>().unwrap_or(0.0) * MEBIBYTE;
            // What is free there is Slurm's business.
            sample.memory = Space { total, free: total };
            sample.processors = sample.processors.saturating_add(cpus.parse().unwrap_or(0));
            // `gpu:a100:4(S:0,1)`
            let cards = resources
                .split(',')
                .filter_map(|entry| entry.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next()?.parse().ok());
            gpus = cards.fold(gpus, u32::saturating_add);
        }
        if sample.processors == 0 {
            Err(format!("Slurm has no partition \"{}\" with nodes in it", self.partition))
        } else {
            Ok((sample, gpus))
        }
    }

    /// The jobs whose comments begin with `prefix`, by the rest of the comment. Slurm keeps ended ones for some minutes.
    pub fn jobs(&self, prefix: &str, of_all_users: bool) -> Result<HashMap<String, Vec<Job>>, String> {
        let mut command = self.command("squeue");
        command
            .args(["--noheader", "--all", "--states=all", "--format=%i|%U|%T|%N|%k|%r"])
            .args((!of_all_users).then(|| format!("--user={}", user::uid())));
        let mut jobs = HashMap::<String, Vec<Job>>::default();
        for line in output(&mut command)?.lines() {
            let [id, uid, state, nodes, comment, reason] = line.splitn(6, '|').collect::<Vec<_>>()[..] else {
                continue;
            };
            if let (Some(name), Ok(_), Ok(uid)) = (comment.strip_prefix(prefix), id.parse::<u64>(), uid.parse()) {
                jobs.entry(name.to_owned()).or_default().push(Job {
                    id: id.to_owned(),
                    uid,
                    state: state.to_owned(),
                    reason: reason.to_owned(),
                    has_nodes: !nodes.is_empty(),
                });
            }
        }
        Ok(jobs)
    }

    /// As the jobs' owner, since anybody can give a job a comment like ours.
    pub fn cancel(&self, owner: Option<Credentials>, ids: &[String]) -> Result<String, String> {
        let mut command = self.command("scancel");
        Confinement { user: owner, ..Confinement::default() }
            .impose_on(&mut command)
            .map_err(|error| error.to_string())?;
        output(command.arg("--quiet").args(ids))
    }

    /// Returns Slurm's id. `lock` stays held until `sbatch` has ended, even if we do not.
    pub fn submit(
        &self,
        launch: &Launch,
        wishes: &Wishes,
        folder: &Path,
        comment: &str,
        lock: &File,
    ) -> Result<String, String> {
        let mut command = self.command("sbatch");
        // The last of two options counts: the site's may change our wishes, and not what we depend on.
        command.args(requests(launch, wishes)).arg(format!("--partition={}", self.partition)).args(&self.route.options);
        command
            .args(["--parsable", "--no-requeue", "--export=ALL", "--output=slurm.out", &format!("--comment={comment}")])
            .arg("--chdir")
            .arg(folder);
        let script = format!(
            "#!/bin/sh\nexec {}\n",
            shell_words::join([&self.route.program, role::BATCH, &folder.to_string_lossy()])
        );
        let prepare = |command: &mut Command| {
            process::hold_during(command.stdin(process::input_holding(script.as_bytes())?), lock);
            Confinement { user: launch.owner.clone().map(user::with_groups), ..Confinement::default() }
                .impose_on(command)
        };
        prepare(&mut command).map_err(|error| error.to_string())?;
        let said = output(&mut command)?;
        let id =
            said.lines().next_back().and_then(|line| line.split(';').next()).filter(|id| id.parse::<u64>().is_ok());
        id.map(str::to_owned).ok_or_else(|| "sbatch named no job".to_owned())
    }
}

fn requests(launch: &Launch, Wishes { name, slots, slots_per_node, memory, gpus }: &Wishes) -> Vec<String> {
    let mebibytes = |bytes: u64| bytes.div_ceil(1 << 20);
    let mut options = vec![format!("--job-name={name}")];
    match slots_per_node {
        None => {
            options.extend(["--nodes=1".to_owned(), "--ntasks=1".to_owned(), format!("--cpus-per-task={slots}")]);
            options.extend(memory.map(|bytes| format!("--mem={}M", mebibytes(bytes))));
            options.extend((*gpus > 0).then(|| format!("--gres=gpu:{gpus}")));
        }
        Some(each) => {
            options.push(format!("--ntasks={slots}"));
            // By itself, the count for each node would be only a maximum.
            let exactly = slots
                .checked_div(*each)
                .map(|nodes| [format!("--nodes={}", nodes.max(1)), format!("--ntasks-per-node={each}")]);
            options.extend(exactly.into_iter().flatten());
            options
                .extend(memory.map(|bytes| format!("--mem-per-cpu={}M", mebibytes(bytes.div_ceil((*slots).into())))));
            options.extend((*gpus > 0).then(|| format!("--gpus={gpus}")));
        }
    }
    let time = finite_duration(launch.limits.of(Limited::RunTime).hard);
    // Slurm's limit covers the hooks and a warning's time too.
    let hooks = (launch.before.len() + launch.after.len()) as u64 * 300
        + if launch.wants_warning { launch.grace.as_secs() } else { 0 };
    options.extend(time.map(|limit| format!("--time={}", (limit.as_secs() + hooks).div_ceil(60).max(1))));
    options
}
