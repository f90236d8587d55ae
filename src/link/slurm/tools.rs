//! Slurm's commands. They get an environment of our own, so nobody's `SBATCH_*` or `SQUEUE_*` steers them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::listing::{Format, Job, Marks};
use super::options;
use super::refusal::{Class, Refusal};
use crate::exec::role;
use crate::link::steps::Direction;
use crate::link::{agent, allocation};
use crate::model::cache::MEBIBYTE;
use crate::model::credentials::Credentials;
use crate::model::load::{Sample, Space};
use crate::model::pool::Pool;
use crate::model::remote::{Gateway, Route};
use crate::sys::conduit::Conduit;
use crate::sys::confinement::Confinement;
use crate::sys::{self, machine, process, user};

/// A command is killed after so long.
const PATIENCE: Duration = Duration::from_secs(60);
/// At a full controller `sbatch` tries again by itself, for two minutes.
const SBATCH_PATIENCE: Duration = Duration::from_secs(150);

#[derive(Clone)]
pub struct Tools {
    pub(super) route: Route,
    partition: String,
    configuration: Option<String>,
}

/// A run or a worker whose folder is ready, and what `sbatch` is told of it.
#[derive(Clone)]
pub(super) struct SbatchCall {
    pub owner: Option<Credentials>,
    pub options: Vec<String>,
    pub folder: PathBuf,
    pub comment: String,
    pub role: &'static str,
}

/// Fails with the command's own words. Unless it has ended by itself, it may have done its work all the same.
fn output(command: &mut Command, patience: Duration) -> Result<String, Refusal> {
    let name = command.get_program().display().to_string();
    let done = process::output_within(command, patience)
        .map_err(|error| Refusal::new(Class::Partition, format!("cannot start {name}: {}", sys::describe(&error))))?;
    let said = String::from_utf8_lossy(&done.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
    match done.status.code() {
        Some(0) => Ok(String::from_utf8_lossy(&done.stdout).into_owned()),
        Some(_) if said.is_empty() => Err(Refusal::new(Class::Uncertain, format!("{name} failed"))),
        Some(_) => Err(Refusal::of(said)),
        None => Err(Refusal::new(Class::Uncertain, format!("{name} has not answered in time, or was killed"))),
    }
}

impl Tools {
    pub fn of(route: &Route) -> Option<Tools> {
        let Gateway::Slurm { partition, configuration } = route.gateway.clone() else { return None };
        Some(Tools { route: route.clone(), partition, configuration })
    }

    fn path(&self) -> String {
        format!("{}:/usr/local/bin:/usr/bin:/bin", self.route.tool)
    }

    fn command(&self, name: &str, user: Option<Credentials>) -> Result<Command, Refusal> {
        let mut command = Command::new(Path::new(&self.route.tool).join(name));
        command.env_clear().env("PATH", self.path()).stdin(Stdio::null());
        command.envs(self.configuration.iter().map(|path| ("SLURM_CONF", path)));
        let confined = Confinement { user, ..Confinement::default() }.impose_on(&mut command);
        confined.map(|()| command).map_err(|error| Refusal::new(Class::Final, error.to_string()))
    }

    fn ask(&self, name: &str, arguments: &[&str]) -> Result<String, String> {
        let ask = |mut command: Command| output(command.env("SLURM_TIME_FORMAT", "%s").args(arguments), PATIENCE);
        self.command(name, None).and_then(ask).map_err(|refusal| refusal.words)
    }

    /// Fails for a host whose jobs could not be followed.
    pub fn check(&self) -> Result<(), String> {
        options::check(&self.route.options)?;
        // Outside a federation it prints nothing.
        if self.ask("scontrol", &["show", "federation"]).is_ok_and(|said| said.contains("Federation:")) {
            return Err(
                "this cluster is part of a federation, which may move jobs to where they cannot be followed".to_owned()
            );
        }
        Ok(())
    }

    /// The CPUs of the partition's smallest node, and its limit on a job's time.
    pub fn bounds(&self) -> Result<(u32, Option<Duration>), String> {
        let partition = format!("--partition={}", self.partition);
        let text = self.ask("sinfo", &["--noheader", "--Node", "--format=%c %l", &partition])?;
        let nodes = text.lines().filter_map(|line| line.split_once(' '));
        let bounds = nodes.filter_map(|(cpus, limit)| Some((cpus.parse().ok()?, time_in(limit))));
        bounds.min().ok_or_else(|| self.no_nodes())
    }

    fn no_nodes(&self) -> String {
        format!("Slurm has no partition \"{}\" with nodes in it", self.partition)
    }

    /// Fails if Slurm would never take such a worker. Nothing is submitted.
    pub fn try_worker(&self, pool: &Pool) -> Result<(), String> {
        options::check_for_workers(&self.route.options)?;
        let asked = self.command("sbatch", None).and_then(|mut sbatch| {
            sbatch.arg(format!("--partition={}", self.partition)).args(options::for_worker(pool, &self.route.options));
            output(sbatch.args(["--test-only", "--wrap=true"]), PATIENCE)
        });
        match asked {
            Err(Refusal { class: Class::Final, words }) => Err(format!("Slurm refuses such a worker: {words}")),
            _ => Ok(()),
        }
    }

    /// The partition as one machine, and its GPUs.
    pub fn survey(&self) -> Result<(Sample, u32), String> {
        let partition = format!("--partition={}", self.partition);
        let text = self.ask("sinfo", &["--noheader", "--Node", "--format=%N %c %m %G", &partition])?;
        let (mut sample, mut gpus) = (Sample { arch: machine::arch(), ..Sample::default() }, 0_u32);
        for line in text.lines().collect::<foldhash::HashSet<_>>() {
            let [_, cpus, mebibytes, resources] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { continue };
            let total = sample.memory.total + mebibytes.parse::<f64>().unwrap_or(0.0) * MEBIBYTE;
            // What is free there is Slurm's business.
            sample.memory = Space { total, free: total };
            sample.processors = sample.processors.saturating_add(cpus.parse().unwrap_or(0));
            // `gpu:a100:4(S:0,1)`
            let count = resources
                .split(',')
                .filter_map(|entry| entry.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next()?.parse().ok());
            gpus = count.fold(gpus, u32::saturating_add);
        }
        if sample.processors == 0 { Err(self.no_nodes()) } else { Ok((sample, gpus)) }
    }

    /// Slurm keeps ended ones for some minutes.
    pub(super) fn jobs(&self, marks: &Marks, of_all_users: bool) -> Result<Vec<Job>, String> {
        let (format, own) = (Format::new(), format!("--user={}", user::uid()));
        let fields = format.option();
        let mut arguments = vec!["--noheader", "--all", "--states=all", &fields];
        if !of_all_users {
            arguments.push(&own);
        }
        Ok(format.parse(&self.ask("squeue", &arguments)?, marks))
    }

    /// As the jobs' owner, since anybody can give a job a comment like ours.
    pub(super) fn cancel(&self, owner: Option<Credentials>, ids: &[String]) {
        let _ =
            self.command("scancel", owner).and_then(|mut command| output(command.arg("--quiet").args(ids), PATIENCE));
    }

    /// Connects to the batch step of a running job, as its owner. It fails with the reason.
    pub(in crate::link) fn enter(
        &self,
        id: &str,
        owner: Option<Credentials>,
        folder: &Path,
    ) -> Result<Conduit, String> {
        let connection = sys::random();
        let step = |direction: Direction| {
            let mut srun =
                self.command("srun", owner.clone().map(user::with_groups)).map_err(|refusal| refusal.words)?;
            // With `--overlap` it keeps no CPU from the tasks' own steps. Without `--unbuffered`, output goes by lines.
            srun.args([&format!("--jobid={id}"), "--overlap", "--nodes=1", "--ntasks=1", "--cpus-per-task=1"]);
            srun.args(["--unbuffered", "--quiet", "--mpi=none", "--job-name=qspool-link", "--chdir=/"]);
            srun.args((direction == Direction::Out).then_some("--input=none"));
            srun.args([&self.route.program, role::STEP]).arg(folder).arg(direction.word(connection));
            Ok::<_, String>(srun)
        };
        let mut steps = Conduit::through_two(&mut step(Direction::In)?, &mut step(Direction::Out)?)
            .map_err(|error| format!("cannot start srun: {}", sys::describe(&error)))?;
        steps.await_greeting(agent::greeting_reader())??;
        Ok(steps)
    }

    /// Returns Slurm's id. `lock` stays held until `sbatch` has ended, even if we do not.
    pub(super) fn submit(&self, call: &SbatchCall, lock: &File) -> Result<String, Refusal> {
        let SbatchCall { owner, options, folder, comment, role } = call;
        let mut command = self.command("sbatch", owner.clone().map(user::with_groups))?;
        // The last of two options counts, and we depend on these.
        command.arg(format!("--partition={}", self.partition)).args(options);
        command.args(["--parsable", "--no-requeue", "--export=ALL", "--output=slurm.out"]);
        command.arg(format!("--comment={comment}")).arg("--chdir").arg(folder).env(allocation::GIVEN_PATH, self.path());
        let script =
            format!("#!/bin/sh\nexec {}\n", shell_words::join([&self.route.program, *role, &folder.to_string_lossy()]));
        let input = process::input_holding(script.as_bytes()).map_err(|error| {
            Refusal::new(Class::Partition, format!("cannot start sbatch: {}", sys::describe(&error)))
        })?;
        process::hold_during(command.stdin(input), lock);
        let said = output(&mut command, SBATCH_PATIENCE)?;
        id_in(&said).ok_or_else(|| Refusal::new(Class::Uncertain, "sbatch named no job"))
    }
}

/// `[[DAYS-]HOURS:]MINUTES:SECONDS`, as `sinfo` prints it. `None` for `infinite`.
fn time_in(text: &str) -> Option<Duration> {
    let parts = text.trim().rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    parts.map(|(part, unit)| Some(Duration::from_secs(u64::from(part.parse::<u32>().ok()?) * unit))).sum()
}

/// `ID` or `ID;CLUSTER`. A site's wrapper may say more, or use the words for people.
fn id_in(said: &str) -> Option<String> {
    let id = |line: &str| {
        let word = line.trim().trim_start_matches("Submitted batch job ").split(';').next()?;
        word.split(" on cluster ").next()?.parse::<u64>().ok()
    };
    said.lines().rev().find_map(id).map(|id| id.to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_partitions_time_limit_is_read() {
        let seconds =
            ["5:00", "2:00:00", "1-00:00:30", "infinite"].map(|text| super::time_in(text).map(|it| it.as_secs()));
        assert_eq!(seconds, [Some(300), Some(7200), Some(86_430), None]);
    }

    #[test]
    fn the_id_is_found_among_a_wrappers_words() {
        for said in ["12\n", "12;main\n", "5 credits left\n12\nBye\n", "Submitted batch job 12 on cluster main\n"] {
            assert_eq!(super::id_in(said).as_deref(), Some("12"), "{said}");
        }
        assert_eq!(super::id_in("5 credits left\n"), None);
    }
}
