//! Describing a run to its shepherd: its program, its hooks and its host file.

use bstr::{BStr, BString};

use super::setup::Setup;
use super::{end_commands, lines};
use crate::model::binding::BindingEffect;
use crate::model::complex::Debit;
use crate::model::details::Details;
use crate::model::ids::RunId;
use crate::model::job::Job;
use crate::model::launch::{Body, Hook, HookKind, Launch, Placeholders, Placement, Program};
use crate::model::queue::Limited;
use crate::model::run::Run;
use crate::model::value::ValueType;
use crate::state::Spool;
use crate::store::Stored;
use crate::syntax::join;
use crate::sys;

/// For a run that was committed and never launched.
pub fn relaunch(spool: &mut Spool, id: RunId) -> Stored<Option<Launch>> {
    if let Some(job) = spool.end_commands.job_of(&spool.store, id)? {
        return Ok(Some(end_commands::launch(spool, id, &job)));
    }
    spool.load_jobs()?;
    spool.runs.forget_order(id);
    let (Some(job), Some(run)) = (spool.jobs.get(id.job), spool.runs.get(id)) else { return Ok(None) };
    Ok(describe(spool, job, run, spool.store.details_for(id.job, id.task)?))
}

pub(super) fn describe(spool: &Spool, job: &Job, run: &Run, mut details: Details) -> Option<Launch> {
    let script = details.script.take();
    Some(Setup::of(spool, job, run, &details)?.launch(script))
}

impl Setup<'_> {
    fn launch(&self, script: Option<BString>) -> Launch {
        let (settings, id) = (&self.instance.settings, self.run.id);
        let directory = self.directory();
        let is_pinned = self.details.binding.as_ref().is_some_and(|binding| binding.effect == BindingEffect::Set);
        let (before, after) = self.hooks();
        Launch {
            run: id,
            owner: self.spool.header.credentials(self.account.uid, self.account.gid),
            environment: self.environment(),
            facts: self.facts(&directory, script.is_some()),
            program: lines::once_for_each(self.program(script), self.details.lines.as_ref()),
            streams: self.streams(),
            directory,
            scratch: format!(
                "{}/{}.{}.{}",
                settings.scratch.trim_end_matches('/'),
                id.job,
                id.task,
                self.instance.name.queue
            )
            .into(),
            host_file: self.run.grant.environment.as_ref().map(|_| self.host_file()),
            limits: self.limits(),
            process_limits: self.spool.cluster().hosts[self.instance.host].settings.process_limits.clone(),
            resident_limit: self.resident_limit(),
            may_use_cgroup: self.spool.cluster().hosts[self.instance.host].settings.use_cgroups,
            only_gpus: super::resource_ids::only_gpus(
                self.spool.cluster(),
                &self.spool.cluster().hosts[self.instance.host],
                Some(self.run),
            ),
            nice: settings.nice,
            umask: self.details.umask,
            makes_folders: self.details.makes_folders,
            threads: if is_pinned { self.run.threads() } else { Vec::new() },
            wants_warning: self.details.notify,
            grace: settings.notify,
            before,
            after,
            methods: settings.methods.clone(),
            placeholders: self.hook_placeholders(),
            placement: self.run.remote.as_ref().map(|_| Placement {
                submitted: self.job.submitted,
                started: self.run.started,
                grant: self.run.grant.clone(),
                cores: self.run.cores.clone(),
                resource_ids: self.run.resource_ids.clone(),
            }),
        }
    }

    fn program(&self, script: Option<BString>) -> Program {
        let (details, settings) = (self.details, &self.instance.settings);
        let body = match script {
            Some(script) => Body::Script(script),
            None if details.command.is_empty() => Body::Login,
            None if details.no_shell => Body::Direct(details.command.clone()),
            None => Body::ShellCommand(details.command.clone()),
        };
        // An interactive job gets its user's own shell, as a login would.
        let own_shell =
            || details.origin.variable("SHELL").cloned().or_else(|| self.account.shell.as_ref().map(sys::bytes));
        let own_shell = if details.session.is_some() && !matches!(body, Body::Script(_)) { own_shell() } else { None };
        let asked_path = details.variables.get(BStr::new("PATH")).cloned().flatten();
        let programs = sys::bytes(self.known_layout().programs());
        Program {
            body,
            arguments: details.arguments.clone(),
            chosen_shell: details.shell.on(&self.instance.name.host).cloned(),
            queue_shell: own_shell.unwrap_or_else(|| settings.shell.as_str().into()),
            start_mode: settings.start_mode,
            login_shells: if details.exported.is_some() {
                Vec::new()
            } else {
                self.spool.cluster().settings.login_shells.clone()
            },
            path_front: bstr::join(":", asked_path.into_iter().chain([programs])).into(),
        }
    }

    /// The least of what the job's `h_rss` allows it, and what `m_mem_free` and the queue's `h_rss` allow its slots.
    pub(super) fn resident_limit(&self) -> Option<f64> {
        let slots = f64::from(self.run.grant.slots_on_master_host());
        let asked = |name: &str| {
            let is_per_job = match self.spool.cluster().complexes.named(name).and_then(|complex| complex.consumable) {
                Some(debit) => debit != Debit::PerSlot,
                None => name == "h_rss",
            };
            Some(self.granted(name, ValueType::Memory, !is_per_job, None)?.0)
        };
        let allowed = self.instance.settings.limits.of(Limited::Resident).hard * slots;
        let limits = [asked("h_rss"), asked("m_mem_free"), Some(allowed)].into_iter().flatten();
        limits.filter(|bytes| *bytes > 0.0 && bytes.is_finite()).reduce(f64::min)
    }

    fn host_file(&self) -> String {
        let tells_cores =
            self.details.binding.as_ref().is_some_and(|binding| binding.effect == BindingEffect::HostFile)
                && !self.run.cores.is_empty();
        let cores =
            if tells_cores { join(self.run.cores.iter().map(|core| core.name), ":") } else { "UNDEFINED".to_owned() };
        self.run
            .grant
            .shares()
            .map(|share| format!("{} {} {} {cores}\n", share.instance.host, share.slots, share.instance))
            .collect()
    }

    fn hooks(&self) -> (Vec<Hook>, Vec<Hook>) {
        let cluster = self.spool.cluster();
        let queue = &self.instance.settings;
        let host = &cluster.hosts[self.instance.host].settings;
        let environment = cluster.environment_of(&self.run.grant);
        let hooks = |list: [(HookKind, Option<&String>); 2]| {
            list.into_iter().filter_map(|(kind, command)| Some(Hook { kind, command: command?.clone() })).collect()
        };
        (
            hooks([
                (HookKind::Prolog, queue.prolog.as_ref().or(host.prolog.as_ref())),
                (HookKind::ParallelStart, environment.and_then(|pe| pe.start.as_ref())),
            ]),
            hooks([
                (HookKind::ParallelStop, environment.and_then(|pe| pe.stop.as_ref())),
                (HookKind::Epilog, queue.epilog.as_ref().or(host.epilog.as_ref())),
            ]),
        )
    }

    fn hook_placeholders(&self) -> Placeholders {
        let mut placeholders = Placeholders::default();
        placeholders.add("host", self.instance.name.host.as_str());
        placeholders.add("job_owner", self.job.demand.owner.as_str());
        placeholders.add("job_id", self.job.id.to_string());
        placeholders.add("job_name", self.job.attributes.name.as_str());
        placeholders.add("ja_task_id", self.task_or("0"));
        placeholders.add("queue", self.instance.name.queue.as_str());
        placeholders.add("processors", "UNDEFINED");
        placeholders.add("merge_stderr", u8::from(self.details.merge).to_string());
        placeholders.add("sge_root", sys::bytes(&self.known_layout().root));
        placeholders.add("sge_cell", self.known_layout().cell.as_str());
        if let Some(environment) = &self.run.grant.environment {
            placeholders.add("pe", environment.as_str());
            placeholders.add("pe_slots", self.run.grant.slots().to_string());
            placeholders.add("pe_hostfile", sys::bytes(self.layout.host_file(self.run.id)));
        }
        placeholders
    }
}
