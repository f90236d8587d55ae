//! One job in full: `qstat -j`, and `qsub -verify`.

use std::fmt::Display;

use bstr::{BStr, BString};

use super::{Style, put};
use crate::model::details::{Details, PathList};
use crate::model::dialect::Dialect;
use crate::model::ids::{JobId, TaskId};
use crate::model::job::{DependencyKind, JobAttributes, JobSpec};
use crate::model::refusal::Validation;
use crate::protocol::{Description, Descriptions, Row};
use crate::syntax::{format, join};
use crate::sys;

const CONTINUED: &str = "\n                            ";
pub(super) const NO_JOB_INFO: &str = "(Collecting of scheduler job information is turned off)";

/// `label: value` lines.
#[derive(Default)]
struct Facts(String);

impl Facts {
    fn add(&mut self, label: &str, value: impl Display) {
        put!(self.0, "{:<27} {value}\n", format!("{label}:"));
    }

    fn maybe(&mut self, label: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.add(label, value);
        }
    }

    fn list<T: ToString>(&mut self, label: &str, items: impl IntoIterator<Item = T>) {
        self.maybe(label, Some(join(items, ",")).filter(|list| !list.is_empty()));
    }

    /// `between` is what Grid Engine shows between host and path.
    fn paths(&mut self, label: &str, paths: &PathList, between: &str) {
        self.list(
            label,
            paths.0.iter().map(|entry| format!("{}{between}{}", entry.host.as_deref().unwrap_or("NONE"), entry.path)),
        );
    }
}

/// The listing's rows of the jobs that are described, which have the tasks' states.
pub struct RowsByJob<'a>(foldhash::HashMap<JobId, Vec<&'a Row>>);

impl<'a> RowsByJob<'a> {
    pub fn new(rows: &'a [Row]) -> RowsByJob<'a> {
        let mut by_job = foldhash::HashMap::<_, Vec<_>>::default();
        for row in rows {
            by_job.entry(row.job).or_default().push(row);
        }
        RowsByJob(by_job)
    }

    pub(super) fn of(&self, job: JobId) -> &[&'a Row] {
        self.0.get(&job).map_or(&[], Vec::as_slice)
    }

    pub(super) fn department(&self, job: JobId) -> Option<&str> {
        Some(&self.of(job).first()?.standing.as_ref()?.department)
    }
}

pub fn described(descriptions: &Descriptions, rows: &RowsByJob<'_>, style: &Style) -> String {
    let mut facts = Facts::default();
    for description in &descriptions.jobs {
        let Description { job, details, .. } = description;
        put!(facts.0, "{}\n", "=".repeat(62));
        facts.add("job_number", job.id);
        facts.add("exec_file", format_args!("job_scripts/{}", job.id));
        facts.add("submission_time", format::long_time(job.submitted));
        body(&mut facts, &job.spec(details.clone()), Some(description), style);
        if !style.no_binding {
            facts.add("binding", details.binding.as_ref().map_or("NONE".to_owned(), ToString::to_string));
        }
        facts.add("job_type", job_type(description.is_command, details, job.demand.immediate));
        if style.dialect.is_successor() {
            univa_lines(&mut facts, description, rows, style.dialect);
        }
        tasks(&mut facts, description, style);
        match &descriptions.closures {
            None => facts.add("scheduling info", NO_JOB_INFO),
            Some(closures) => facts.maybe(
                "scheduling info",
                Some(join(closures.iter().chain(description.reasons.iter()), CONTINUED))
                    .filter(|lines| !lines.is_empty()),
            ),
        }
    }
    facts.0
}

pub fn verified(spec: &JobSpec) -> String {
    let mut facts = Facts::default();
    facts.add("job_number", "unassigned");
    body(&mut facts, spec, None, &Style::default());
    facts.add("job_type", job_type(spec.details.script.is_none(), &spec.details, spec.demand.immediate));
    facts.0
}

/// `qalter -verify`: the lines in which a job with only these changes differs from one with none.
pub fn changes(spec: &JobSpec) -> String {
    let plain = verified(&JobSpec::default());
    verified(spec)
        .lines()
        .filter(|line| !plain.lines().any(|other| other == *line))
        .map(|line| format!("{line}\n"))
        .collect::<String>()
        + "\n"
}

/// `qstat -j` without a job.
pub fn reasons(descriptions: &Descriptions) -> String {
    let mut facts = Facts::default();
    match &descriptions.closures {
        None => facts.add("scheduling info", NO_JOB_INFO),
        Some(closures) if closures.is_empty() && descriptions.reasons.is_empty() => {
            facts.add("scheduling info", "There are no messages available")
        }
        Some(closures) => facts.maybe("scheduling info", (!closures.is_empty()).then(|| closures.join(CONTINUED))),
    }
    for (reason, jobs) in &descriptions.reasons {
        put!(facts.0, "\n{reason}\n\t{}\n", join(jobs, ",\t"));
    }
    if descriptions.reasons.is_empty() { facts.0 + "\n" } else { facts.0 }
}

/// What a submitted job and a verified one have in common; only the first has a description.
fn body(
    facts: &mut Facts,
    JobSpec { attributes, demand, details, .. }: &JobSpec,
    description: Option<&Description>,
    style: &Style,
) {
    let origin = &details.origin;
    facts.maybe("deadline", demand.deadline.map(format::long_time));
    facts.add("owner", description.map_or("", |_| &demand.owner));
    facts.add("uid", origin.uid);
    facts.add("group", &demand.group);
    facts.add("gid", origin.gid);
    for (label, name) in [("home", "HOME"), ("log_name", "LOGNAME"), ("path", "PATH"), ("shell", "SHELL"), ("tz", "TZ")]
    {
        facts.maybe(&format!("sge_o_{label}"), origin.variable(name));
    }
    facts.add("sge_o_workdir", &origin.directory);
    facts.add("sge_o_host", &origin.host);
    facts.maybe("execution_time", attributes.start_after.map(format::long_time));
    facts.maybe("account", description.map(|_| details.account()).or(details.account.as_deref()));
    facts.maybe("cwd", details.directory.as_ref());
    facts.maybe("directive_prefix", details.directive_prefix.as_ref());
    facts.paths("stderr_path_list", &details.errors, ":NONE:");
    facts.maybe("reserve", demand.reserve.then_some("y"));
    facts.maybe("merge", details.merge.then_some("y"));
    facts.list("hard resource_list", &demand.hard.resources);
    facts.list("soft resource_list", &demand.soft.resources);
    facts.list("master hard resource_list", &demand.master_resources);
    facts.list("slave hard resource_list", &demand.slave.resources);
    facts.maybe("umask", details.umask.map(|mask| format!("{mask:04o}")));
    facts.list("mail_options", [details.mail_events.letters()]);
    facts.list(
        "mail_list",
        details
            .recipients(&demand.owner)
            .iter()
            .map(|address| format!("{address}{}", if address.contains('@') { "" } else { "@NONE" })),
    );
    facts.add("notify", if details.notify { "TRUE" } else { "FALSE" });
    facts.add("job_name", &attributes.name);
    facts.paths("stdout_path_list", &details.output, ":NONE:");
    facts.paths("stdin_path_list", &details.input, ":NONE:");
    facts.maybe("priority", Some(demand.priority).filter(|priority| *priority != 0));
    facts.add("jobshare", demand.share);
    facts.list("hard_queue_list", &demand.hard.queues);
    facts.list("soft_queue_list", &demand.soft.queues);
    facts.maybe("restart", attributes.rerun.map(|rerun| if rerun { "y" } else { "n" }));
    facts.paths("shell_list", &details.shell, ":");
    facts.maybe("verify", description.is_none().then_some("-verify"));
    if !style.no_environment {
        facts.list("env_list", variables(details).map(|(name, value)| assignment(name, value)));
    }
    facts.list(
        "job_args",
        details.arguments.iter().map(|word| if word.is_empty() { "NONE".into() } else { word.clone() }),
    );
    facts.list("master hard queue_list", &demand.master_queues);
    facts.list("slave hard queue_list", &demand.slave.queues);
    facts.maybe("script_size", details.script.as_ref().map(|script| script.len()));
    facts.list("script_file", [&details.command]);
    if let Some(script) = &details.script {
        put!(facts.0, "script_ptr:            \n{script}\n");
    }
    if let Some(parallel) = &demand.parallel {
        put!(facts.0, "parallel environment:  {} range: {}\n", parallel.environment, parallel.slots);
    }
    facts.maybe("allocation_rule", demand.allocation);
    facts.maybe("master allocation_rule", demand.master_allocation);
    dependencies(facts, attributes, description);
    facts.maybe("verify_suitable_queues", Some(validation_number(details)).filter(|number| *number > 0));
    facts.maybe("version", Some(attributes.version).filter(|version| *version > 0));
    facts.maybe("oticket", Some(demand.override_tickets).filter(|tickets| *tickets > 0));
    facts.maybe("project", demand.project.as_ref());
    facts.maybe("department", demand.department.as_ref());
    facts.maybe("ar_id", demand.reservation);
    let listed = attributes.array.zip(attributes.selected.as_deref()).map(|(range, tasks)| range.describe(tasks));
    facts.maybe("job-array tasks", listed.or(attributes.array.map(|range| range.to_string())));
    facts.maybe("maximum concurrency", attributes.max_running);
    facts.maybe("max_fails", Some(attributes.max_failures).filter(|most| *most > 0));
    facts.maybe("retry", Some(attributes.max_retries).filter(|most| *most > 0));
    facts.maybe("on_end", details.end_command.as_ref());
    facts.maybe("lines per task", details.lines.as_ref().map(|lines| lines.per_task));
    facts.maybe("concurrent start", demand.is_concurrent().then_some("y"));
    facts.list("context", details.context.iter().map(|(name, value)| assignment(name.as_ref(), value.as_ref())));
}

pub(super) fn validation_number(details: &Details) -> u8 {
    match details.validation {
        Validation::Warn => 1,
        Validation::Refuse => 2,
        _ => 0,
    }
}

fn assignment(name: &BStr, value: Option<&BString>) -> String {
    value.map_or_else(|| format!("{name}=NONE"), |value| format!("{name}={value}"))
}

/// Grid Engine always passes `TERM` on, and lists it first.
pub(super) fn variables(details: &Details) -> impl Iterator<Item = (&BStr, Option<&BString>)> {
    let mut all = indexmap::IndexMap::from([(BStr::new("TERM"), details.origin.variable("TERM"))]);
    all.extend(details.exported.iter().flatten().map(|(name, value)| (name.as_ref(), Some(value))));
    all.extend(details.variables.iter().map(|(name, value)| (name.as_ref(), value.as_ref())));
    all.into_iter()
}

fn dependencies(facts: &mut Facts, attributes: &JobAttributes, description: Option<&Description>) {
    for (kind, prefix) in [
        (DependencyKind::End, "jid"),
        (DependencyKind::EachTask, "ja_ad"),
        (DependencyKind::Success, "ok"),
        (DependencyKind::EachTaskSuccess, "ok_ad"),
    ] {
        if let Some(dependency) = attributes.dependency(kind) {
            if kind != DependencyKind::EachTask {
                facts.list(&format!("{prefix}_predecessor_list (req)"), &dependency.asked);
            }
            facts.list(&format!("{prefix}_predecessor_list"), &dependency.jobs);
        }
        let successors = description.iter().flat_map(|description| &description.successors);
        facts.list(&format!("{prefix}_successor_list"), successors.filter(|(way, _)| *way == kind).map(|(_, job)| job));
    }
}

fn job_type(is_command: bool, details: &Details, immediate: bool) -> String {
    let kinds = [(is_command, "binary"), (details.no_shell, "noshell"), (immediate, "immediate")];
    Some(join(kinds.iter().filter(|(applies, _)| *applies).map(|(_, word)| word), ","))
        .filter(|words| !words.is_empty())
        .unwrap_or("NONE".to_owned())
}

/// An array's waiting tasks have no lines, since there may be millions.
fn univa_lines(
    facts: &mut Facts,
    Description { job, details, .. }: &Description,
    rows: &RowsByJob<'_>,
    dialect: Dialect,
) {
    if job.demand.department.is_none() {
        facts.maybe("department", rows.department(job.id));
    }
    facts.list("submit_cmd", [&details.origin.command_line]);
    let mut add = |label: &str, task: TaskId, value: String| put!(facts.0, "{label:<14} {:>8}:    {value}\n", task.0);
    for row in rows.of(job.id) {
        match &row.run {
            Some(run) => {
                add("job_state", run.task, row.state.letters());
                add("start_time", run.task, format::univa_time(run.started, dialect));
                let hosts = run.grant.hosts().into_iter().map(|host| format!("{host}:{}", run.grant.slots_on(host)));
                add("exec_host_list", run.task, join(hosts, ","));
            }
            None if job.attributes.array.is_none() => add("job_state", TaskId(1), row.state.letters()),
            None => {}
        }
    }
}

fn tasks(facts: &mut Facts, Description { job, runs, .. }: &Description, style: &Style) {
    for run in runs {
        let usage = run.usage.unwrap_or_default();
        let size = |bytes| run.usage.map_or("N/A".to_owned(), |_| format::size(bytes, 3));
        let (memory, io) = (usage.byte_seconds / format::GIBIBYTE, usage.transferred / format::GIBIBYTE);
        let [vmem, most_vmem, most_resident] =
            [usage.virtual_memory, usage.max_virtual_memory, usage.max_resident].map(size);
        let elapsed = format::clock(sys::now().since(run.started).as_secs_f64());
        let used = format!("cpu={}, mem={memory:.5} GB s, io={io:.5} GB", format::clock(usage.cpu()));
        facts.add(
            &format!("usage {:>9}", run.task.0),
            format_args!("{used}, vmem={vmem}, maxvmem={most_vmem}, maxrss={most_resident}, wallclock={elapsed}"),
        );
    }
    if !style.no_binding {
        for run in runs {
            facts.add(&format!("binding {:>7}", run.task.0), run.binding.as_deref().unwrap_or("NONE"));
        }
    }
    for run in runs.iter().filter(|run| !run.resource_ids.is_empty()) {
        let held =
            run.resource_ids.iter().map(|held| format!("{}={}=({})", held.resource, held.host, held.ids.join(" ")));
        facts.add(&format!("resource map {:>4}", run.task.0), join(held, ", "));
    }
    for (task, reason) in job.errors().iter() {
        put!(facts.0, "error reason {:>10}:      {reason}\n", task.0);
    }
}
