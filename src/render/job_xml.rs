//! One job in full, as XML: `qstat -j -xml`.

use std::fmt::Display;

use super::xml::Xml;
use crate::model::demand::Resource;
use crate::model::details::{Details, Origin, PathList};
use crate::model::ids::JobId;
use crate::model::job::DependencyKind;
use crate::model::time::Timestamp;
use crate::model::value::ValueType;
use crate::protocol::{Description, Descriptions};
use crate::syntax::format;

pub fn described(descriptions: &Descriptions) -> String {
    Xml::document("detailed_job_info", "detailed_job_info", |xml| {
        xml.list("djob_info", "element", &descriptions.jobs, |xml, description| {
            identity(xml, description);
            requests(xml, description);
            program(xml, &description.details);
            tasks(xml, description);
            conditions(xml, description);
        });
        let own = descriptions.jobs.iter().flat_map(|description| {
            description.reasons.iter().map(|reason| (reason, std::slice::from_ref(&description.job.id)))
        });
        xml.element("messages", |xml| messages(xml, own, descriptions));
    })
}

pub fn reasons(descriptions: &Descriptions) -> String {
    Xml::document("message", "message", |xml| {
        messages(xml, descriptions.reasons.iter().map(|(reason, jobs)| (reason, &jobs[..])), descriptions)
    })
}

pub fn unknown(names: &[impl Display]) -> String {
    let mut xml = Xml::new(4);
    xml.element("unknown_jobs ", |xml| names.iter().for_each(|name| xml.value("ST_name", name)));
    xml.finish()
}

fn messages<'a>(xml: &mut Xml, own: impl Iterator<Item = (&'a String, &'a [JobId])>, descriptions: &Descriptions) {
    xml.element("element", |xml| {
        xml.list("SME_message_list", "element", own, |xml, (reason, jobs)| {
            xml.list("MES_job_number_list", "ulong_sublist", jobs, |xml, job| xml.value("ULNG_value", job));
            xml.value("MES_message", reason);
        });
        xml.list("SME_global_message_list", "element", descriptions.closures.iter().flatten(), |xml, line| {
            xml.value("MES_message", line)
        });
    });
}

fn paths(xml: &mut Xml, tag: &str, paths: &PathList) {
    xml.list(tag, "path_list", &paths.0, |xml, entry| {
        xml.value("PN_path", &entry.path);
        xml.value("PN_host", entry.host.as_deref().unwrap_or_default());
        xml.value("PN_file_host", "");
        xml.value("PN_file_staging", false);
    });
}

fn range(xml: &mut Xml, (min, max, step): (u32, u32, u32)) {
    for (tag, number) in [("RN_min", min), ("RN_max", max), ("RN_step", step)] {
        xml.value(tag, number);
    }
}

fn variable(xml: &mut Xml, name: impl Display, value: Option<impl Display>) {
    xml.value("VA_variable", name);
    if let Some(value) = &value {
        xml.value("VA_value", value);
    }
}

fn identity(xml: &mut Xml, Description { job, details, .. }: &Description) {
    xml.value("JB_job_number", job.id);
    xml.value("JB_ar", job.demand.reservation.unwrap_or_default());
    xml.value("JB_exec_file", format_args!("job_scripts/{}", job.id));
    xml.value("JB_submission_time", job.submitted.seconds());
    xml.value("JB_owner", &job.demand.owner);
    xml.value("JB_uid", details.origin.uid);
    xml.value("JB_group", &job.demand.group);
    xml.value("JB_gid", details.origin.gid);
    xml.value("JB_account", details.account());
    xml.value("JB_merge_stderr", details.merge);
    xml.list(
        "JB_mail_list",
        if details.mail_to.is_empty() { "element" } else { "mail_list" },
        details.recipients(&job.demand.owner),
        |xml, address| {
            let (user, host) = address.split_once('@').unwrap_or((&address, ""));
            xml.value("MR_user", user);
            xml.value("MR_host", host);
        },
    );
    if let Some(project) = &job.demand.project {
        xml.value("JB_project", project);
    }
    xml.value("JB_notify", details.notify);
    xml.value("JB_job_name", &job.attributes.name);
    paths(xml, "JB_stdout_path_list", &details.output);
    xml.value("JB_jobshare", job.demand.share);
}

fn requests(xml: &mut Xml, Description { job, values, .. }: &Description) {
    let request = |xml: &mut Xml, (resource, kind, number): &(Resource, ValueType, f64)| {
        use ValueType::*;
        let numbered = [Int, String, Time, Memory, Bool, CaselessString, Host, Double, PatternString];
        xml.value("CE_name", &resource.name);
        xml.value("CE_valtype", numbered.iter().position(|known| known == kind).unwrap_or(0) + 1);
        xml.value("CE_stringval", &resource.value);
        xml.value("CE_doubleval", format_args!("{number:.6}"));
    };
    let hard = job.demand.hard.resources.len();
    xml.list("JB_hard_resource_list", "qstat_l_requests", values.iter().take(hard), request);
    xml.list("JB_soft_resource_list", "qstat_l_requests", values.iter().skip(hard), request);
    let demand = &job.demand;
    for (tag, queues) in [
        ("JB_hard_queue_list", &demand.hard.queues),
        ("JB_soft_queue_list", &demand.soft.queues),
        ("JB_master_hard_queue_list", &demand.master_queues),
    ] {
        xml.list(tag, "destin_ident_list", queues, |xml, queue| xml.value("QR_name", queue));
    }
    if let Some(parallel) = &demand.parallel {
        xml.value("JB_pe", &parallel.environment);
        xml.list("JB_pe_range", "ranges", parallel.slots.0.iter().map(|(low, high)| (*low, *high, 1)), range);
    }
}

fn program(xml: &mut Xml, details: &Details) {
    let origin = &details.origin;
    paths(xml, "JB_shell_list", &details.shell);
    let shown = Origin::SHOWN.iter().filter_map(|name| Some((*name, origin.variable(name)?.to_string())));
    let shown = shown
        .chain([("HOST", origin.host.clone()), ("WORKDIR", origin.directory.to_string())])
        .map(|(name, value)| (format!("__SGE_PREFIX__O_{name}"), Some(value)));
    let given = super::job::variables(details).map(|(name, value)| (name.to_string(), value.map(ToString::to_string)));
    xml.list("JB_env_list", "job_sublist", shown.chain(given), |xml, (name, value)| variable(xml, name, value));
    xml.list("JB_job_args", "element", &details.arguments, |xml, argument| xml.value("ST_name", argument));
    xml.value("JB_script_file", &details.command);
    xml.list("JB_context", "context_list", &details.context, |xml, (name, value)| variable(xml, name, value.as_ref()));
    if let Some(directory) = &details.directory {
        xml.value("JB_cwd", directory);
    }
    paths(xml, "JB_stderr_path_list", &details.errors);
    paths(xml, "JB_stdin_path_list", &details.input);
    if let Some(prefix) = &details.directive_prefix {
        xml.value("JB_directive_prefix", prefix);
    }
    xml.value("JB_mail_options", details.mail_events.bits());
}

fn tasks(xml: &mut Xml, Description { job, runs, .. }: &Description) {
    const RUNNING: u32 = 128;
    let errors = job.errors();
    let all =
        runs.iter().map(|run| (run.task, Ok(run))).chain(errors.iter().map(|(task, reason)| (*task, Err(reason))));
    xml.list("JB_ja_tasks", "ulong_sublist", all, |xml, (task, state)| {
        xml.value("JAT_status", if state.is_ok() { RUNNING } else { 0 });
        xml.value("JAT_task_number", task);
        let run = match state {
            Ok(run) => run,
            Err(reason) => {
                return xml.list("JAT_message_list", "ulong_sublist", [reason], |xml, reason| {
                    xml.value("QIM_message", reason)
                });
            }
        };
        let figures = run.usage.into_iter().flat_map(|usage| {
            let (memory, io) = (usage.byte_seconds / format::GIBIBYTE, usage.transferred / format::GIBIBYTE);
            [
                ("cpu", usage.cpu()),
                ("mem", memory),
                ("io", io),
                ("vmem", usage.virtual_memory),
                ("maxvmem", usage.max_virtual_memory),
            ]
        });
        xml.list("JAT_scaled_usage_list", "scaled", figures, |xml, (name, figure)| {
            xml.value("UA_name", name);
            xml.value("UA_value", format_args!("{figure:.6}"));
        });
        xml.value("JAT_start_time", run.started.seconds());
    });
}

fn conditions(xml: &mut Xml, Description { job, successors, .. }: &Description) {
    let (attributes, demand) = (&job.attributes, &job.demand);
    for (each_task, prefix, suffix) in [(false, "JB_jid", ""), (true, "JB_ja_ad", "_ad")] {
        let is_meant = |kind: DependencyKind| (kind == DependencyKind::EachTask) == each_task;
        let dependencies = || attributes.dependencies.iter().filter(|dependency| is_meant(dependency.kind));
        let number = |xml: &mut Xml, job: &JobId| xml.value("JRE_job_number", job);
        xml.list(
            &format!("{prefix}_predecessor_list"),
            &format!("job_predecessors{suffix}"),
            dependencies().flat_map(|dependency| &dependency.jobs),
            number,
        );
        xml.list(
            &format!("{prefix}_successor_list"),
            "ulong_sublist",
            successors.iter().filter(|(kind, _)| is_meant(*kind)).map(|(_, job)| job),
            number,
        );
        xml.list(
            &format!("{prefix}_request_list"),
            "element",
            dependencies().flat_map(|dependency| &dependency.asked),
            |xml, asked| {
                xml.value("JRE_job_number", 0);
                xml.value("JRE_job_name", asked);
            },
        );
    }
    xml.value("JB_deadline", demand.deadline.map_or(0, Timestamp::seconds));
    xml.value("JB_execution_time", attributes.start_after.map_or(0, Timestamp::seconds));
    xml.value("JB_reserve", demand.reserve);
    xml.value("JB_priority", demand.priority + 1024);
    xml.value("JB_restart", attributes.rerun.map_or(0, |rerun| if rerun { 1 } else { 2 }));
    xml.value("JB_override_tickets", demand.override_tickets);
    xml.list("JB_ja_structure", "task_id_range", [(job.range().first, job.range().last, job.range().step)], range);
    xml.value("JB_ja_task_concurrency", attributes.max_running.unwrap_or(0));
}
