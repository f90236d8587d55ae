//! `qstat -json`, with Univa's keys.

use serde_json::{Map, Value, json};

use super::Style;
use super::form::json;
use super::job::{RowsByJob, variables};
use super::rows::{self, Line};
use crate::model::demand::Resource;
use crate::model::details::PathList;
use crate::model::job::DependencyKind;
use crate::protocol::{Description, Descriptions, InstanceView, Listing, Row};
use crate::syntax::format::{self, precise_iso_time};

fn array<T>(items: impl IntoIterator<Item = T>, value: impl FnMut(T) -> Value) -> Value {
    items.into_iter().map(value).collect()
}

/// Without the keys that have nothing to say.
fn sparse(value: Value) -> Value {
    let Value::Object(mut keys) = value else { return value };
    keys.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    keys.into()
}

fn job_of(line: &Line<'_>) -> Value {
    let (row, time) = (line.row, precise_iso_time(line.time()));
    let demand = row.requests.as_ref().map(|requests| &requests.demand);
    sparse(json!({
        "JB_job_number": row.job,
        "JAT_prio": (row.priority * 1e5).round() / 1e5,
        "JB_name": row.name,
        "JB_owner": row.owner,
        "JB_project": row.standing.as_ref().and_then(|standing| standing.demand.project.as_ref()),
        "JB_department": row.standing.as_ref().map(|standing| &standing.department),
        "state": row.state.letters(),
        (if row.run.is_some() { "JAT_start_time" } else { "JB_submission_time" }): time,
        "queue_name": line.instance.map_or(String::new(), ToString::to_string),
        "jclass_name": "",
        "slots": line.slots,
        "master": line.part.map(rows::Part::word),
        "tasks": line.tasks,
        "hard_request": demand.map(|demand| requests(&demand.hard.resources, "hard_request")),
        "soft_request": demand.map(|demand| requests(&demand.soft.resources, "soft_request")),
    }))
}

fn requests(resources: &[Resource], key: &str) -> Value {
    array(resources, |resource| json!({"name": resource.name, key: resource.value}))
}

pub fn listing(listing: &Listing, style: &Style) -> String {
    let jobs = |rows: &mut dyn Iterator<Item = &Row>| {
        array(rows.flat_map(|row| rows::lines(row, style, None)), |line| job_of(&line))
    };
    let (finished, running) = (rows::finished(&listing.finished), rows::by_instance(&listing.rows));
    let instance = |view: &InstanceView| {
        let rows = running.get(&view.name).into_iter().flatten();
        let lines = rows.flat_map(|row| rows::lines(row, style, Some(&|name| *name == view.name)));
        json!({
            "name": view.name.to_string(),
            "qtype": view.types,
            "slots_used": view.used,
            "slots_resv": view.reserved,
            "slots_total": view.slots,
            "load_avg": view.load,
            "arch": view.arch,
            "state": view.condition.letters(),
            "resources": array(&view.resources, |offer| json!({"name": offer.name, "type": offer.origin, "value": offer.text})),
            "running jobs": array(lines, |line| job_of(&line)),
        })
    };
    let queues = match style.by_instance {
        true => array(
            listing.instances.iter().filter(|view| !style.hide_empty || running.contains_key(&view.name)),
            instance,
        ),
        false => json!([{"running jobs": jobs(&mut listing.rows.iter().filter(|row| row.run.is_some()))}]),
    };
    let mut others = vec![json!({"pending jobs": jobs(&mut rows::waiting(&listing.rows))})];
    others.extend((!finished.is_empty()).then(|| json!({"finished jobs": jobs(&mut finished.iter())})));
    json(&json!({"queue_info": queues, "job_info": others}))
}

pub fn summary(instances: &[InstanceView]) -> String {
    json(&json!({"cluster_queue_summary": super::summary::values(instances)}))
}

pub fn described(found: &Descriptions, rows: &RowsByJob<'_>) -> String {
    let of_jobs = found.jobs.iter().flat_map(|description| description.reasons.iter());
    let of_all = found.reasons.iter().map(|(reason, _)| reason);
    let messages = indexmap::IndexSet::<_>::from_iter(found.closures.iter().flatten().chain(of_jobs).chain(of_all));
    json(&json!({
        "job_info": array(&found.jobs, |job| description(job, rows)),
        "reservation_info": [],
        "msg_info": array(messages, |message| json!({"MES_message": message})),
    }))
}

fn description(Description { job, details, .. }: &Description, rows: &RowsByJob<'_>) -> Value {
    let (attributes, demand, origin) = (&job.attributes, &job.demand, &details.origin);
    let paths = |list: &PathList| {
        array(&list.0, |entry| sparse(json!({"PN_path": entry.path.to_string(), "PN_host": entry.host})))
    };
    let address = |address: String| {
        let (user, host) = address.rsplit_once('@').unwrap_or((&address, ""));
        json!({"MR_user": user, "MR_host": host})
    };
    let predecessors = |kind| attributes.dependency(kind).map(|dependency| array(&dependency.jobs, |job| json!(job)));
    let pair = |name: &dyn ToString, value: Option<String>| json!({"VA_variable": name.to_string(), "VA_value": value});
    let waiting: u64 = job.tasks.waiting.count().into();
    let mut keys = Map::new();
    let mut add = |part: Value| keys.extend(sparse(part).as_object().cloned().unwrap_or_default());
    add(json!({
        "job_number": job.id,
        "jclass": "NONE",
        "job_name": attributes.name,
        "exec_file": format!("job_scripts/{}", job.id),
        "submission_time": precise_iso_time(job.submitted),
        "execution_time": attributes.start_after.map(precise_iso_time),
        "deadline": demand.deadline.map(precise_iso_time),
        "owner": demand.owner,
        "uid": origin.uid,
        "group": demand.group,
        "gid": origin.gid,
        "account": details.account(),
        "project": demand.project,
        "department": rows.department(job.id),
        "submit_cmd": origin.command_line,
    }));
    add(json!({
        "cwd": details.directory.as_ref().map(ToString::to_string),
        "script_file": details.command.to_string(),
        "job_args": array(&details.arguments, |word| json!(word.to_string())),
        "shell_list": paths(&details.shell),
        "stdin_path_list": paths(&details.input),
        "stdout_path_list": paths(&details.output),
        "stderr_path_list": paths(&details.errors),
        "merge": details.merge,
        "notify": details.notify,
        "mail_list": array(details.recipients(&demand.owner), address),
        "env_list": array(variables(details).filter(|(_, value)| value.is_some()), |(name, value)| pair(&name, value.map(ToString::to_string))),
        "context": array(&details.context, |(name, value)| pair(name, value.as_ref().map(ToString::to_string))),
        "umask": details.umask.map(|mask| format!("{mask:04o}")),
    }));
    add(json!({
        "rd_list": [{
            "job_hard_resources": requests(&demand.hard.resources, "hard_request"),
            "job_soft_resources": requests(&demand.soft.resources, "soft_request"),
        }],
        "hard_queue_list": demand.hard.queues,
        "soft_queue_list": demand.soft.queues,
        "parallel_environment": demand.parallel.as_ref().map(|parallel| format!("{} range: {}", parallel.environment, parallel.slots)),
        "binding": details.binding.as_ref().map_or("NONE".to_owned(), ToString::to_string),
        "reserve": demand.reserve,
        "priority": demand.priority,
        "jobshare": demand.share,
        "restart": attributes.rerun,
        "jid_predecessor_list": predecessors(DependencyKind::End),
        "ok_predecessor_list": predecessors(DependencyKind::Success),
        "ja_ad_predecessor_list": predecessors(DependencyKind::EachTask),
        "ok_ad_predecessor_list": predecessors(DependencyKind::EachTaskSuccess),
        "job_array_tasks": attributes.array.map(|range| range.to_string()),
        "task_concurrency": attributes.max_running,
        "pending_tasks": waiting,
        "tasks": array(rows.of(job.id), |row| task(row)),
    }));
    keys.into()
}

/// One that runs, or those that wait in the same state.
fn task(row: &Row) -> Value {
    let run = row.run.as_deref();
    let usage = run.and_then(|run| run.usage).map(|usage| {
        json!({"cpu": usage.cpu(), "mem": usage.byte_seconds / format::GIBIBYTE, "vmem": usage.virtual_memory, "maxvmem": usage.max_virtual_memory, "maxrss": usage.max_resident})
    });
    sparse(json!({
        "task_id": row.tasks.as_ref().map_or("1".to_owned(), |(range, tasks)| range.describe(tasks)),
        "job_state": row.state.letters(),
        "start_time": run.map(|run| precise_iso_time(run.started)),
        "queue_name": run.map(|run| run.grant.master.instance.to_string()),
        "usage": usage,
        "error_reason": row.error,
    }))
}
