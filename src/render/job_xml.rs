//! One job in full, as XML: `qstat -j -xml`.

use std::fmt::Display;

use super::xml::Xml;
use crate::model::binding::{Binding, BindingEffect, Strategy};
use crate::model::complex::Debit;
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
            surroundings(xml, &description.details);
            dependencies(xml, description);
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
        let turned_off = [super::job::NO_JOB_INFO.to_owned()];
        let general = descriptions.closures.as_deref().unwrap_or(&turned_off);
        xml.list("SME_global_message_list", "element", general, |xml, line| xml.value("MES_message", line));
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

/// Grid Engine has such elements for every job, and clients expect them.
fn zeros(xml: &mut Xml, tags: &[&str]) {
    for tag in tags {
        xml.value(tag, 0);
    }
}

fn queues(xml: &mut Xml, tag: &str, names: &[String]) {
    xml.list(tag, "destin_ident_list", names, |xml, queue| xml.value("QR_name", queue));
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

fn requests(xml: &mut Xml, Description { job, values, consumables, .. }: &Description) {
    let request = |xml: &mut Xml, (resource, kind, number): &(Resource, ValueType, f64)| {
        use ValueType::*;
        let numbered = [Int, String, Time, Memory, Bool, CaselessString, Host, Double, PatternString];
        xml.value("CE_name", &resource.name);
        xml.value("CE_valtype", numbered.iter().position(|known| known == kind).unwrap_or(0) + 1);
        xml.value("CE_stringval", &resource.value);
        xml.value("CE_doubleval", format_args!("{:.6}", number.min(f64::MAX)));
        zeros(xml, &["CE_relop"]);
        let debit = consumables.iter().find(|(name, _)| *name == resource.name).map(|(_, debit)| *debit);
        xml.value("CE_consumable", debit.map_or(0, |debit| if debit == Debit::PerSlot { 1 } else { 2 }));
        zeros(xml, &["CE_dominant"]);
        xml.value("CE_pj_doubleval", "0.000000");
        zeros(xml, &["CE_pj_dominant", "CE_requestable", "CE_tagged"]);
    };
    let hard = job.demand.hard.resources.len();
    xml.list("JB_hard_resource_list", "qstat_l_requests", values.iter().take(hard), request);
    xml.list("JB_soft_resource_list", "qstat_l_requests", values.iter().skip(hard), request);
    queues(xml, "JB_hard_queue_list", &job.demand.hard.queues);
    queues(xml, "JB_soft_queue_list", &job.demand.soft.queues);
}

fn program(xml: &mut Xml, details: &Details) {
    let origin = &details.origin;
    paths(xml, "JB_shell_list", &details.shell);
    let of_origin = |name: &str, value: &dyn Display| (format!("__SGE_PREFIX__O_{name}"), Some(value.to_string()));
    let mut variables =
        Vec::from_iter(Origin::SHOWN.iter().filter_map(|name| Some(of_origin(name, origin.variable(name)?))));
    let mut given =
        super::job::variables(details).map(|(name, value)| (name.to_string(), value.map(ToString::to_string)));
    // The first is TERM.
    variables.extend(given.next());
    variables.extend([of_origin("HOST", &origin.host), of_origin("WORKDIR", &origin.directory)]);
    variables.extend(given);
    xml.list("JB_env_list", "job_sublist", variables, |xml, (name, value)| variable(xml, name, value));
    xml.list("JB_job_args", "element", &details.arguments, |xml, argument| xml.value("ST_name", argument));
    xml.value("JB_script_file", &details.command);
}

fn surroundings(xml: &mut Xml, details: &Details) {
    xml.list("JB_context", "context_list", &details.context, |xml, (name, value)| variable(xml, name, value.as_ref()));
    if let Some(directory) = &details.directory {
        xml.value("JB_cwd", directory);
    }
    paths(xml, "JB_stderr_path_list", &details.errors);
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

fn dependencies(xml: &mut Xml, Description { job, successors, .. }: &Description) {
    let attributes = &job.attributes;
    for (each_task, prefix, suffix) in [(false, "JB_jid", ""), (true, "JB_ja_ad", "_ad")] {
        let is_meant = |kind: DependencyKind| kind.is_task_by_task() == each_task;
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
}

fn conditions(xml: &mut Xml, Description { job, details, is_command, .. }: &Description) {
    let (attributes, demand) = (&job.attributes, &job.demand);
    xml.value("JB_deadline", demand.deadline.map_or(0, Timestamp::seconds));
    xml.value("JB_execution_time", attributes.start_after.map_or(0, Timestamp::seconds));
    zeros(xml, &["JB_checkpoint_attr", "JB_checkpoint_interval"]);
    if let Some(prefix) = &details.directive_prefix {
        xml.value("JB_directive_prefix", prefix);
    }
    xml.value("JB_reserve", demand.reserve);
    xml.value("JB_mail_options", details.mail_events.bits());
    paths(xml, "JB_stdin_path_list", &details.input);
    xml.value("JB_priority", demand.priority + 1024);
    xml.value("JB_restart", attributes.rerun.map_or(0, |rerun| if rerun { 1 } else { 2 }));
    zeros(xml, &["JB_verify"]);
    queues(xml, "JB_master_hard_queue_list", &demand.master_queues);
    // Grid Engine forgets the size once it has stored the script.
    zeros(xml, &["JB_script_size"]);
    if let Some(parallel) = &demand.parallel {
        xml.value("JB_pe", &parallel.environment);
        xml.list("JB_pe_range", "ranges", parallel.slots.0.iter().map(|(low, high)| (*low, *high, 1)), range);
    }
    xml.value("JB_verify_suitable_queues", super::job::validation_number(details));
    zeros(xml, &["JB_soft_wallclock_gmt", "JB_hard_wallclock_gmt"]);
    xml.value("JB_override_tickets", demand.override_tickets);
    xml.value("JB_version", attributes.version);
    xml.list("JB_ja_structure", "task_id_range", [(job.range().first, job.range().last, job.range().step)], range);
    let type_bits = [
        (demand.immediate, 1),
        (demand.attached, if details.command.is_empty() { 16 } else { 8 }),
        (*is_command, 64),
        (attributes.array.is_some(), 128),
        (details.no_shell, 256),
    ];
    xml.value("JB_type", type_bits.iter().filter(|(applies, _)| *applies).map(|(_, bit)| bit).sum::<u32>());
    let item_tag = if details.binding.is_some() { "binding" } else { "element" };
    xml.list("JB_binding", item_tag, [details.binding.as_ref()], binding);
    xml.value("JB_ja_task_concurrency", attributes.max_running.unwrap_or(0));
}

fn binding(xml: &mut Xml, binding: Option<&Binding>) {
    const ONE_PER_SLOT: u32 = i32::MAX as u32;
    let (name, count, step, from) = match binding.map(|binding| &binding.strategy) {
        None => ("no_job_binding", 0, 0, None),
        Some(Strategy::Linear { count, from }) => {
            (if from.is_some() { "linear" } else { "linear_automatic" }, count.unwrap_or(ONE_PER_SLOT), 0, *from)
        }
        Some(Strategy::Striding { count, step, from }) => {
            (if from.is_some() { "striding" } else { "striding_automatic" }, *count, *step, *from)
        }
        Some(Strategy::Explicit(_)) => ("explicit", 0, 0, None),
        Some(Strategy::Amount(amount)) => ("linear_per_task", amount.count, 0, None),
    };
    let effect = binding.map_or(0, |binding| match binding.effect {
        BindingEffect::HostFile => 1,
        BindingEffect::Environment => 2,
        BindingEffect::Set => 3,
    });
    xml.value("BN_strategy", name);
    xml.value("BN_type", effect);
    xml.value("BN_parameter_n", count);
    xml.value("BN_parameter_socket_offset", from.map_or(0, |core| core.socket));
    xml.value("BN_parameter_core_offset", from.map_or(0, |core| core.core));
    xml.value("BN_parameter_striding_step_size", step);
    match binding.map(|binding| &binding.strategy) {
        None => xml.value("BN_parameter_explicit", "no_explicit_binding"),
        Some(explicit @ Strategy::Explicit(_)) => xml.value("BN_parameter_explicit", explicit),
        Some(_) => {}
    }
}
