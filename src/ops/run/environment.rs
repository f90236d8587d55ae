//! The variables that a run gets.

use bstr::BString;

use super::resource_ids;
use super::setup::Setup;
use crate::model::aliases::{self, Meaning};
use crate::model::cluster::CLUSTER_NAME;
use crate::model::complex::{Complex, Debit};
use crate::model::contact::Contact;
use crate::model::details::{Details, Environment, Origin};
use crate::model::lines::{self, Lines};
use crate::model::tasks::TaskRange;
use crate::model::value::ValueType;
use crate::syntax::{format, join};
use crate::sys::{self, machine};

pub(super) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What `-V` may carry from a job that submits, and that must not describe this one.
const STALE: [&str; 10] = [
    "PE",
    "PE_HOSTFILE",
    "SGE_BINDING",
    "SGE_CWD_PATH",
    "SGE_O_",
    "SGE_HGR_",
    "OLDPWD",
    "QRSH_COMMAND",
    "QSPOOL_ATTEMPT",
    lines::VARIABLE,
];

/// What a job and its `-on_end` command get from its owner. From the weakest to the strongest: `-V`, the account and `-v`.
pub(super) fn of_owner(details: &Details, owner: &str, home: BString, shell: BString) -> Environment {
    let mut environment = details.exported.clone().unwrap_or_default();
    environment.retain(|name, _| {
        !STALE.iter().any(|stale| name == stale || (stale.ends_with('_') && name.starts_with(stale.as_bytes())))
    });
    let mut set = |name: &str, value: BString| drop(environment.insert(name.into(), value));
    for (name, value) in &details.origin.variables {
        let is_shown = Origin::SHOWN.iter().any(|shown| name == shown);
        set(&format!("{}{name}", if is_shown { "SGE_O_" } else { "" }), value.clone());
    }
    set("HOME", home);
    set("SHELL", shell);
    for name in ["USER", "LOGNAME"] {
        set(name, owner.into());
    }
    environment.extend(details.variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))));
    environment
}

impl Setup<'_> {
    pub(super) fn environment(&self) -> Environment {
        let Setup { job, details, instance, .. } = *self;
        let chosen_shell = details.shell.on(&instance.name.host).filter(|shell| !shell.contains(&b' '));
        let shell = chosen_shell.cloned().unwrap_or_else(|| instance.settings.shell.as_str().into());
        let mut environment = of_owner(details, &job.demand.owner, self.home.clone(), shell);
        environment.extend(
            details.lines.iter().flat_map(Lines::iter).take(1).map(|line| (lines::VARIABLE.into(), line.into())),
        );
        let usual_path =
            || bstr::join(":", [&sys::bytes(self.known_layout().programs())[..], DEFAULT_PATH.as_bytes()]).into();
        environment.entry("PATH".into()).or_insert_with(usual_path);
        // It counts where no GPUs are handed out, as when the mask has left none.
        if self.run.remote.is_none()
            && let Some(mask) = self.spool.header.gpu_mask()
        {
            environment.entry("CUDA_VISIBLE_DEVICES".into()).or_insert_with(|| mask.into());
        }
        environment
    }

    /// Univa's `SGE_HGR_` variables, by which programs size themselves. Scripts cut a `G` off memory, so it always has one.
    fn granted_amounts(&self) -> Environment {
        let mut variables = Environment::new();
        let (demand, complexes) = (&self.run.demand, &self.spool.cluster().complexes);
        let (of_script, of_others) = (demand.resources_for(true), demand.resources_for(false));
        let by_default = complexes.all.iter().filter(|complex| complex.default > 0.0 && complex.name != "slots");
        let requested = of_script.iter().chain(of_others.iter()).map(|resource| &resource.name);
        for name in requested.chain(by_default.map(|complex| &complex.name)) {
            let (kind, debit, default) = match (complexes.named(name), aliases::meaning(name)) {
                (Some(Complex { kind, consumable: Some(debit), default, .. }), _) => (*kind, *debit, *default),
                (_, Some(Meaning::Memory(debit))) => (ValueType::Memory, debit, 0.0),
                _ => continue,
            };
            let granted = self.granted(name, kind, debit == Debit::PerSlot, Some(default));
            let Some((all, own)) = granted.filter(|(all, _)| all.is_finite() && kind != ValueType::Map) else {
                continue;
            };
            for (prefix, amount) in [("SGE_HGR_", all), ("SGE_HGR_TASK_", own)] {
                let text = match kind {
                    ValueType::Memory => format!("{:.3}G", amount / format::GIBIBYTE),
                    _ => amount.to_string(),
                };
                variables.insert(format!("{prefix}{name}").into(), text.into());
            }
        }
        variables
    }

    pub(super) fn facts(&self, directory: &BString, is_script: bool) -> Environment {
        let Setup { spool, job, run, details, instance, .. } = *self;

        let range = |part: fn(TaskRange) -> u32| {
            job.attributes.array.map_or("undefined".to_owned(), |range| part(range).to_string())
        };

        let arch = match spool.hosts.contact(&instance.name.host) {
            Some(Contact::Up { sample, .. }) if !sample.arch.is_empty() => sample.arch.clone(),
            _ => machine::arch(),
        };
        let texts = [
            ("ARC", arch.clone()),
            ("SGE_ARCH", arch),
            ("ENVIRONMENT", "BATCH".to_owned()),
            ("HOSTNAME", instance.name.host.clone()),
            ("JOB_ID", job.id.to_string()),
            ("JOB_NAME", job.attributes.name.to_string()),
            ("REQNAME", job.attributes.name.to_string()),
            ("REQUEST", job.attributes.name.to_string()),
            ("NHOSTS", run.grant.hosts().len().to_string()),
            ("NQUEUES", run.grant.shares().count().to_string()),
            ("NSLOTS", run.grant.slots().to_string()),
            ("QUEUE", instance.name.queue.clone()),
            ("RESTARTED", u8::from(run.restarted).to_string()),
            ("SGE_ACCOUNT", details.account().to_owned()),
            ("SGE_CELL", self.known_layout().cell.clone()),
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
            ("SGE_BINARY_PATH", Some(sys::bytes(self.known_layout().programs()))),
            ("SGE_JOB_SPOOL_DIR", Some(sys::bytes(self.layout.job_folder(run.id)))),
            ("SGE_O_WORKDIR", Some(details.origin.directory.clone())),
            ("SGE_ROOT", Some(sys::bytes(&self.known_layout().root))),
            ("QSPOOL_ROOT", details.origin.variable("QSPOOL_ROOT").map(|_| sys::bytes(&self.known_layout().root))),
            ("SGE_CWD_PATH", details.directory.as_ref().map(|_| directory.clone())),
            ("SGE_BINDING", (!run.cores.is_empty()).then(|| join(self.run.threads(), " ").into())),
            ("QSPOOL_ATTEMPT", (job.attributes.max_retries > 0).then(|| self.attempt().to_string().into())),
            ("PE", run.grant.environment.as_deref().map(BString::from)),
            ("PE_HOSTFILE", run.grant.environment.as_ref().map(|_| sys::bytes(self.layout.host_file(run.id)))),
        ];
        let mut environment = self.granted_amounts();
        environment.extend(resource_ids::variables(spool.cluster(), run));
        environment.extend(texts.map(|(name, value)| (name.into(), value.into())));
        environment.extend(bytes.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        environment
    }
}
