//! What a run or a worker gets from its allocation in Slurm: the nodes and what is on them, and the variables that Slurm and the site have set.

use std::path::Path;
use std::process::Command;

use bstr::{BStr, BString, ByteSlice};

use crate::model::collections::InsertAll;
use crate::model::config::GLOBAL;
use crate::model::details::Environment;
use crate::model::launch::Launch;
use crate::model::worker::NodeResources;
use crate::sys::{self, machine};

/// It has the `PATH` that `sbatch` was given, by which we tell what the site has added.
pub const GIVEN_PATH: &str = "QSPOOL_SBATCH_PATH";

/// They describe the shell that has started us, or the account, which the job knows already.
const NOT_THE_SITES: [&str; 9] = ["_", "PWD", "OLDPWD", "SHLVL", "HOME", "USER", "LOGNAME", "SHELL", GIVEN_PATH];

/// Where Slurm names a job's GPUs, for one maker after another.
const GPU_LISTS: [&str; 4] = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK", "GPU_DEVICE_ORDINAL"];

/// For a run that has the allocation to itself. It is called in the process that Slurm has started, like the next two.
pub fn adapted(mut launch: Launch) -> Launch {
    if let Some(nodes) = launch.host_file.as_ref().and_then(|_| nodes()) {
        set_hosts(&mut launch, &nodes);
    }
    within_allocation(launch)
}

/// Programs size themselves by Slurm's variables, so those name only the task's part of the worker.
pub fn on_worker(launch: Launch, resources: &NodeResources) -> Launch {
    let mut launch = within_allocation(launch);
    let Some(placement) = launch.placement.clone() else { return launch };
    let slots = placement.grant.slots();
    if launch.host_file.is_some() {
        set_hosts(&mut launch, &[(resources.node.clone(), slots)]);
    }
    for name in ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE"] {
        launch.facts.insert(name.into(), slots.to_string().into());
    }
    let own = placement.resource_ids.iter().filter(|held| held.host != GLOBAL).flat_map(|held| &held.ids);
    let gpus = BString::from(bstr::join(",", own));
    for name in GPU_LISTS {
        if std::env::var_os(name).is_some() || (name == GPU_LISTS[0] && !resources.gpus.is_empty()) {
            launch.facts.insert(name.into(), gpus.clone());
        }
    }
    launch
}

/// `asked` is the number of CPUs that Slurm was asked for.
pub fn resources(folder: &Path, asked: u32) -> NodeResources {
    let machine = machine::sample(Path::new(machine::PROC));
    let found = resources_by(|name| std::env::var(name).ok(), asked, machine.memory.total, machine::all_processors());
    NodeResources { node: node(), folder: folder.to_string_lossy().into_owned(), ..found }
}

fn resources_by(
    variable: impl Fn(&str) -> Option<String>,
    asked: u32,
    node_memory: f64,
    node_cpus: u32,
) -> NodeResources {
    let number = |name| variable(name)?.parse::<u32>().ok().filter(|number| *number > 0);
    let slots = number("SLURM_CPUS_ON_NODE").unwrap_or(asked);
    let listed =
        GPU_LISTS.iter().find_map(|name| variable(name).filter(|list| !list.is_empty() && list != "NoDevFiles"));
    let gpus = match listed {
        Some(list) => list.split(',').map(str::to_owned).collect(),
        None => Vec::from_iter((0..number("SLURM_GPUS_ON_NODE").unwrap_or(0)).map(|gpu| gpu.to_string())),
    };
    let for_each = |name, count: u64| Some(u64::from(number(name)?) * count).filter(|mebibytes| *mebibytes > 0);
    let mebibytes = for_each("SLURM_MEM_PER_NODE", 1)
        .or_else(|| for_each("SLURM_MEM_PER_CPU", slots.into()))
        .or_else(|| for_each("SLURM_MEM_PER_GPU", gpus.len() as u64));
    // Where Slurm does not count memory, other jobs on the node count on their share of it too.
    let share = node_memory * (f64::from(slots) / f64::from(node_cpus.max(1))).min(1.0);
    let memory = mebibytes.map_or(share as u64, |mebibytes| mebibytes.saturating_mul(1 << 20));
    NodeResources { slots, memory, gpus, ..NodeResources::default() }
}

fn node() -> String {
    std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| machine::host_name())
}

fn set_hosts(launch: &mut Launch, nodes: &[(String, u32)]) {
    let queue = launch.facts.get(BStr::new("QUEUE")).cloned().unwrap_or_default();
    launch.host_file =
        Some(nodes.iter().map(|(node, slots)| format!("{node} {slots} {queue}@{node} UNDEFINED\n")).collect());
    launch.facts.insert("NHOSTS".into(), nodes.len().to_string().into());
}

fn within_allocation(mut launch: Launch) -> Launch {
    let own: Environment = std::env::vars_os().map(|(name, value)| (sys::bytes(name), sys::bytes(value))).insert_all();
    // Slurm sets `/tmp` where the site has no folder for its jobs.
    if let Some(folder) = own.get(BStr::new("TMPDIR")).filter(|folder| *folder != "/tmp" && sys::path(folder).is_dir())
    {
        launch.scratch = sys::bytes(sys::path(folder).join(sys::path(&launch.scratch).file_name().unwrap_or_default()));
    }
    if let Some(added) = added_to_path(&own) {
        launch.program.path_front = bstr::join(":", [&launch.program.path_front, &added]).into();
    }
    launch.facts.remove(BStr::new("CUDA_VISIBLE_DEVICES"));
    pass_on(&own, &mut launch.environment, &mut launch.facts);
    launch.facts.insert("HOSTNAME".into(), node().into());
    // Slurm has made us the owner already, and contains the job itself.
    Launch { owner: None, may_use_cgroup: false, ..launch }
}

fn describes_an_allocation(name: &BString) -> bool {
    ["SLURM", "PMI_RANK", "PMI_SIZE", "PMI_FD", "PMI_PORT", "PMI_JOBID", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()))
        || name.ends_with(b"_VISIBLE_DEVICES")
        || name == "GPU_DEVICE_ORDINAL"
}

/// `sbatch` had next to no variables, so ours are Slurm's, a plug-in's or a TaskProlog's. They win over the job's, as in Slurm.
fn pass_on(own: &Environment, environment: &mut Environment, facts: &mut Environment) {
    // What `-V` carried from within another allocation would steer this job's `srun`.
    environment.retain(|name, _| !describes_an_allocation(name));
    for (name, value) in own.iter().filter(|(name, _)| !NOT_THE_SITES.iter().any(|other| *name == other)) {
        if describes_an_allocation(name) {
            facts.insert(name.clone(), value.clone());
        } else if let Some(value) = if name == "PATH" { added_to_path(own) } else { Some(value.clone()) } {
            // A TaskProlog that adds to a search path has not seen the job's.
            let behind = environment.get(name).filter(|own| name.ends_with(b"PATH") && **own != value);
            let value = behind
                .map_or(value.clone(), |own| bstr::join(":", [value.trim_end_with(|sign| sign == ':'), own]).into());
            environment.insert(name.clone(), value);
        }
    }
}

fn added_to_path(own: &Environment) -> Option<BString> {
    let (path, given) = (own.get(BStr::new("PATH"))?, own.get(BStr::new(GIVEN_PATH))?);
    let added: Vec<_> =
        path.split_str(":").filter(|folder| !given.split_str(":").any(|known| known == *folder)).collect();
    (!added.is_empty()).then(|| bstr::join(":", added).into())
}

fn nodes() -> Option<Vec<(String, u32)>> {
    let names = Command::new("scontrol").args(["show", "hostnames"]).output().ok()?.stdout;
    let cpus: u32 = std::env::var("SLURM_CPUS_PER_TASK").map_or(Some(1), |count| count.parse().ok())?;
    let counts = tasks_per_node(&std::env::var("SLURM_TASKS_PER_NODE").ok()?)?;
    let nodes: Vec<_> = String::from_utf8_lossy(&names)
        .lines()
        .map(str::to_owned)
        .zip(counts.iter().map(|tasks| tasks * cpus))
        .collect();
    (nodes.len() == counts.len()).then_some(nodes)
}

/// `2(x3),1`
fn tasks_per_node(text: &str) -> Option<Vec<u32>> {
    let repeated = |part: &str| {
        let (count, times) = part.strip_suffix(')').and_then(|part| part.split_once("(x")).unwrap_or((part, "1"));
        Some(vec![count.parse().ok()?; times.parse::<u16>().ok()?.into()])
    };
    text.split(',').map(repeated).collect::<Option<Vec<_>>>().map(|parts| parts.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(line: &str) -> Environment {
        line.split(' ')
            .filter_map(|word| word.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    #[test]
    fn the_sites_variables_reach_the_job_and_its_search_paths_stay() {
        let own = variables(
            "PATH=/site:/bin QSPOOL_SBATCH_PATH=/bin LD_LIBRARY_PATH=/site/lib: SCRATCH=/s PWD=/run \
             OMPI_MCA_plm_slurm_args=--external-launcher SLURM_JOB_ID=2",
        );
        let mut environment =
            variables("PATH=/own LD_LIBRARY_PATH=/own/lib SCRATCH=/login SLURM_STEP_ID=1 PMI_RANK=3 A=b");
        let mut facts = Environment::new();
        pass_on(&own, &mut environment, &mut facts);
        let wanted = "PATH=/site:/own LD_LIBRARY_PATH=/site/lib:/own/lib SCRATCH=/s A=b \
                      OMPI_MCA_plm_slurm_args=--external-launcher";
        assert_eq!((environment, facts), (variables(wanted), variables("SLURM_JOB_ID=2")));
    }

    #[test]
    fn a_worker_has_what_slurm_says_and_else_its_share_of_the_node() {
        for (line, slots, mebibytes, gpus) in [
            ("", 4, 4096, ""),
            ("SLURM_CPUS_ON_NODE=32 SLURM_MEM_PER_NODE=0 CUDA_VISIBLE_DEVICES=NoDevFiles", 32, 16384, ""),
            ("SLURM_CPUS_ON_NODE=6 SLURM_MEM_PER_CPU=100 CUDA_VISIBLE_DEVICES=2,3", 6, 600, "2 3"),
            ("SLURM_MEM_PER_NODE=900 ROCR_VISIBLE_DEVICES=1", 4, 900, "1"),
            ("SLURM_MEM_PER_GPU=50 SLURM_GPUS_ON_NODE=3", 4, 150, "0 1 2"),
        ] {
            let known = variables(line);
            let variable = |name: &str| known.get(BStr::new(name)).map(BString::to_string);
            let found = resources_by(variable, 4, 16384.0 * 1024.0 * 1024.0, 16);
            assert_eq!(
                (found.slots, found.memory >> 20, found.gpus.join(" ").as_str()),
                (slots, mebibytes, gpus),
                "{line}"
            );
        }
    }

    #[test]
    fn counts_of_tasks_may_be_repeated() {
        assert_eq!(tasks_per_node("2(x3),1"), Some(vec![2, 2, 2, 1]));
    }
}
