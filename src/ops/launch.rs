//! Describing a run to its shepherd: its program, its environment, its files and its limits.

use bstr::{BStr, BString};

use super::Spool;
use crate::model::binding::BindingEffect;
use crate::model::cluster::CLUSTER_NAME;
use crate::model::complex::Debit;
use crate::model::details::{Details, Environment, Origin, PathList};
use crate::model::ids::RunId;
use crate::model::job::Job;
use crate::model::launch::{Body, Destination, Hook, HookKind, Launch, Placeholders, Program, Streams};
use crate::model::queue::{Instance, Limit, Limited, Limits};
use crate::model::run::Run;
use crate::model::tasks::TaskRange;
use crate::model::value::ValueType;
use crate::store::Stored;
use crate::syntax::join;
use crate::sys::layout::Layout;
use crate::sys::socket::Peer;
use crate::sys::user::Account;
use crate::sys::{self, machine};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What `-V` may carry from a job that submits, and that must not describe this one.
const STALE: [&str; 8] =
    ["PE", "PE_HOSTFILE", "SGE_BINDING", "SGE_CWD_PATH", "SGE_O_", "SGE_HGR_", "OLDPWD", "QRSH_COMMAND"];

/// One run, with all that describing it needs.
struct Context<'a> {
    spool: &'a Spool,
    /// The spool's, or that of the remote run folder where the run is.
    layout: &'a Layout,
    job: &'a Job,
    run: &'a Run,
    details: &'a Details,
    instance: &'a Instance,
    account: &'a Account,
    home: BString,
}

impl Spool {
    /// For a run that was committed and never launched.
    pub fn relaunch(&mut self, id: RunId) -> Stored<Option<Launch>> {
        self.read_jobs()?;
        // Its new file holds none of the orders that it was given.
        self.orders.remove(&id);
        self.pending.review_orders = true;
        let (Some(job), Some(run)) = (self.jobs.get(&id.job), self.runs.get(&id)) else { return Ok(None) };
        Ok(self.launch(job, run, self.store.details(id.job)?))
    }

    pub(super) fn launch(&self, job: &Job, run: &Run, mut details: Details) -> Option<Launch> {
        let script = details.script.take();
        self.in_context(job, run, &details, |context| context.launch(script))
    }

    pub(super) fn streams(&self, job: &Job, run: &Run, details: &Details) -> Option<Streams> {
        self.in_context(job, run, details, |context| context.streams(&context.directory()))
    }

    pub(super) fn limits(&self, job: &Job, run: &Run, details: &Details) -> Option<Limits> {
        self.in_context(job, run, details, |context| context.limits())
    }

    fn in_context<T>(
        &self,
        job: &Job,
        run: &Run,
        details: &Details,
        describe: impl FnOnce(&Context<'_>) -> T,
    ) -> Option<T> {
        let account = self.account_of(Peer { uid: details.origin.uid, gid: details.origin.gid });
        // A shared spool's dispatcher must not wait for a home folder's file server.
        let listed_home = account.home.as_ref().filter(|home| self.is_shared || home.is_dir()).map(sys::bytes);
        let home = listed_home.or_else(|| details.origin.variable("HOME").cloned()).unwrap_or_else(|| "/".into());
        let instance = self.cluster.instance(&run.grant.master.instance)?;
        let layout = &self.layout_for(run);
        Some(describe(&Context { spool: self, layout, job, run, details, instance, account: &account, home }))
    }
}

impl Context<'_> {
    fn launch(&self, script: Option<BString>) -> Launch {
        let (settings, id) = (&self.instance.settings, self.run.id);
        let directory = self.directory();
        let is_pinned = self.details.binding.as_ref().is_some_and(|binding| binding.effect == BindingEffect::Set);
        let (before, after) = self.hooks();
        Launch {
            run: id,
            owner: self.spool.credentials(self.account.uid, self.account.gid),
            environment: self.environment(),
            facts: self.facts(&directory, script.is_some()),
            program: self.program(script),
            streams: self.streams(&directory),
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
            resident_limit: self.resident_limit(),
            may_use_cgroup: self.spool.cluster.hosts[self.instance.host].settings.use_cgroups,
            nice: settings.nice,
            threads: if is_pinned { self.threads() } else { Vec::new() },
            wants_warning: self.details.notify,
            grace: settings.notify,
            before,
            after,
            methods: settings.methods.clone(),
            placeholders: self.hook_placeholders(),
        }
    }

    fn directory(&self) -> BString {
        self.details.directory.as_ref().map_or(self.home.clone(), |path| self.path(path))
    }

    fn task_or(&self, otherwise: &str) -> String {
        self.job.attributes.array.map_or(otherwise.to_owned(), |_| self.run.id.task.to_string())
    }

    fn threads(&self) -> Vec<usize> {
        self.run.cores.iter().flat_map(|core| core.threads.iter().copied()).collect()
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
        let own_shell = details.session.as_ref().filter(|_| !matches!(body, Body::Script(_))).and_then(|_| own_shell());
        let asked_path = details.variables.get(BStr::new("PATH")).cloned().flatten();
        let programs = sys::bytes(self.layout.programs());
        Program {
            body,
            arguments: details.arguments.clone(),
            chosen_shell: details.shell.on(&self.instance.name.host).cloned(),
            queue_shell: own_shell.unwrap_or_else(|| settings.shell.as_str().into()),
            start_mode: settings.start_mode,
            login_shells: if details.exported.is_some() {
                Vec::new()
            } else {
                self.spool.cluster.settings.login_shells.clone()
            },
            path_front: bstr::join(":", asked_path.into_iter().chain([programs])).into(),
        }
    }

    /// A path of the job's, with `~` and Grid Engine's placeholders filled in.
    fn path(&self, path: &[u8]) -> BString {
        let mut placeholders = Placeholders::default();
        placeholders.add("HOME", self.home.clone());
        placeholders.add("USER", self.job.demand.owner.as_str());
        placeholders.add("JOB_ID", self.job.id.to_string());
        placeholders.add("JOB_NAME", self.job.attributes.name.as_str());
        placeholders.add("HOSTNAME", self.instance.name.host.as_str());
        placeholders.add("TASK_ID", self.task_or("0"));
        match path {
            [b'~', rest @ ..] if rest.first().is_none_or(|next| *next == b'/') => {
                placeholders.fill_in(&[b"$HOME", rest].concat())
            }
            _ => placeholders.fill_in(path),
        }
    }

    fn streams(&self, directory: &[u8]) -> Streams {
        let details = self.details;
        if let Some(socket) = &details.session {
            return Streams::Session(socket.clone());
        } else if let Some(streams) = self.run.original.as_ref().and_then(|original| original.streams.clone()) {
            return streams;
        }
        let given = |paths: &PathList| {
            paths
                .on(&self.instance.name.host)
                .map(|path| sys::bytes(sys::path(directory).join(sys::path(&self.path(path)))))
        };
        let destination = |paths, letter: char| Destination {
            path: given(paths).unwrap_or_else(|| directory.into()),
            default_name: format!("{}.{letter}{}", self.job.attributes.name, self.job.task_name(self.run.id.task))
                .into(),
        };
        let errors = (!details.merge).then(|| destination(&details.errors, 'e'));
        Streams::Files {
            input: given(&details.input),
            output: destination(&details.output, 'o'),
            errors,
            terminal: details.terminal,
        }
    }

    /// From the weakest to the strongest: `-V`, the account and `-v`.
    fn environment(&self) -> Environment {
        let Context { job, details, instance, .. } = *self;
        let mut environment = details.exported.clone().unwrap_or_default();
        environment.retain(|name, _| {
            !STALE.iter().any(|stale| name == stale || (stale.ends_with('_') && name.starts_with(stale.as_bytes())))
        });
        let mut set = |name: &str, value: BString| drop(environment.insert(name.into(), value));
        for (name, value) in &details.origin.variables {
            let is_shown = Origin::SHOWN.iter().any(|shown| name == shown);
            set(&format!("{}{name}", if is_shown { "SGE_O_" } else { "" }), value.clone());
        }
        set("HOME", self.home.clone());
        set(
            "SHELL",
            details
                .shell
                .on(&instance.name.host)
                .filter(|shell| !shell.contains(&b' '))
                .cloned()
                .unwrap_or_else(|| instance.settings.shell.as_str().into()),
        );
        ["USER", "LOGNAME"].into_iter().for_each(|name| set(name, job.demand.owner.as_str().into()));
        environment.extend(details.variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))));
        let usual_path = || bstr::join(":", [&sys::bytes(self.layout.programs())[..], DEFAULT_PATH.as_bytes()]).into();
        environment.entry("PATH".into()).or_insert_with(usual_path);
        // It counts where no GPUs are handed out, as when the mask has left none.
        if let Some(mask) = self.spool.header.card_mask.as_deref().filter(|_| self.run.remote.is_none()) {
            environment.entry("CUDA_VISIBLE_DEVICES".into()).or_insert_with(|| mask.into());
        }
        environment
    }

    fn facts(&self, directory: &BString, is_script: bool) -> Environment {
        let Context { spool, job, run, details, instance, .. } = *self;

        let range = |part: fn(TaskRange) -> u32| {
            job.attributes.array.map_or("undefined".to_owned(), |range| part(range).to_string())
        };

        let texts = [
            ("ARC", machine::arch()),
            ("SGE_ARCH", machine::arch()),
            ("ENVIRONMENT", "BATCH".to_owned()),
            ("HOSTNAME", instance.name.host.clone()),
            ("JOB_ID", job.id.to_string()),
            ("JOB_NAME", job.attributes.name.clone()),
            ("REQNAME", job.attributes.name.clone()),
            ("REQUEST", job.attributes.name.clone()),
            ("NHOSTS", run.grant.hosts().len().to_string()),
            ("NQUEUES", run.grant.shares().count().to_string()),
            ("NSLOTS", run.grant.slots().to_string()),
            ("QUEUE", instance.name.queue.clone()),
            ("RESTARTED", u8::from(run.restarted).to_string()),
            ("SGE_ACCOUNT", details.account().to_owned()),
            ("SGE_CELL", self.layout.cell.clone()),
            ("SGE_CLUSTER_NAME", CLUSTER_NAME.to_owned()),
            ("SGE_O_HOST", details.origin.host.clone()),
            ("SGE_TASK_ID", self.task_or("undefined")),
            ("SGE_TASK_FIRST", range(|range| range.first)),
            ("SGE_TASK_LAST", range(|range| range.last)),
            ("SGE_TASK_STEPSIZE", range(|range| range.step)),
        ];
        let bytes = [
            ("PWD", Some(directory.clone())),
            (
                "JOB_SCRIPT",
                Some(if is_script { sys::bytes(self.layout.job_script(run.id)) } else { details.command.clone() }),
            ),
            ("SGE_BINARY_PATH", Some(sys::bytes(self.layout.programs()))),
            ("SGE_JOB_SPOOL_DIR", Some(sys::bytes(self.layout.job_folder(run.id)))),
            ("SGE_O_WORKDIR", Some(details.origin.directory.clone())),
            ("SGE_ROOT", Some(sys::bytes(&self.layout.root))),
            ("QSPOOL_ROOT", details.origin.variable("QSPOOL_ROOT").map(|_| sys::bytes(&self.layout.root))),
            ("SGE_CWD_PATH", details.directory.as_ref().map(|_| directory.clone())),
            ("SGE_BINDING", (!run.cores.is_empty()).then(|| join(self.threads(), " ").into())),
            ("PE", run.grant.environment.as_deref().map(BString::from)),
            ("PE_HOSTFILE", run.grant.environment.as_ref().map(|_| sys::bytes(self.layout.host_file(run.id)))),
        ];
        let mut environment = spool.item_variables(run);
        environment.extend(texts.map(|(name, value)| (name.into(), value.into())));
        environment.extend(bytes.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        environment
    }

    /// The least of what the job's `h_rss` allows it, and what `m_mem_free` and the queue's `h_rss` allow its slots.
    fn resident_limit(&self) -> Option<f64> {
        let slots = f64::from(self.run.grant.slots_on_master_host());
        let asked = |name: &str| {
            let request = self.run.demand.hard.resources.iter().find(|resource| resource.name == name)?;
            let is_per_job = match self.spool.cluster.complexes.named(name).and_then(|complex| complex.consumable) {
                Some(debit) => debit != Debit::PerSlot,
                None => name == "h_rss",
            };
            Some(ValueType::Memory.parse(&request.value)?.number()? * if is_per_job { 1.0 } else { slots })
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

    /// The tighter of what the job asked for and what its queue allows.
    fn limits(&self) -> Limits {
        let needs = self.spool.scheduler.needs(&self.run.demand);
        let asked =
            |name| self.spool.cluster.complexes.find(name).and_then(|id| needs.asked(id)).unwrap_or(f64::INFINITY);
        let limit = |(what, soft, hard): (Limited, _, _)| {
            let (allowed, slots) = (
                self.instance.settings.limits.of(what),
                if what.grows_with_slots() { self.run.grant.slots_on_master_host() } else { 1 },
            );
            // A request for no time or memory at all is a way to ask for no limit.
            let asked = |name| {
                Some(asked(name)).filter(|amount| *amount > 0.0 || what == Limited::Core).unwrap_or(f64::INFINITY)
            };
            (
                what,
                Limit {
                    soft: asked(soft).min(allowed.soft) * f64::from(slots),
                    hard: asked(hard).min(allowed.hard) * f64::from(slots),
                },
            )
        };
        let left = self
            .spool
            .reservation_of(&self.run.demand)
            .map_or(f64::INFINITY, |reservation| reservation.booking.end.since(self.spool.now).as_secs_f64());
        let within_reservation = |(what, limit): (Limited, Limit)| {
            (what, if what == Limited::RunTime { Limit { hard: limit.hard.min(left), ..limit } } else { limit })
        };
        Limited::ALL.into_iter().map(limit).map(within_reservation).collect()
    }

    fn hooks(&self) -> (Vec<Hook>, Vec<Hook>) {
        let cluster = &self.spool.cluster;
        let (queue, host) = (&self.instance.settings, &cluster.hosts[self.instance.host].settings);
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
        placeholders.add("sge_root", sys::bytes(&self.layout.root));
        placeholders.add("sge_cell", self.layout.cell.as_str());
        if let Some(environment) = &self.run.grant.environment {
            placeholders.add("pe", environment.as_str());
            placeholders.add("pe_slots", self.run.grant.slots().to_string());
            placeholders.add("pe_hostfile", sys::bytes(self.layout.host_file(self.run.id)));
        }
        placeholders
    }
}
