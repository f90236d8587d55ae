//! `qstat`'s listing as XML.

use super::rows::{self, Line, Repeated};
use super::xml::{Xml, escape};
use super::{Sink, Style};
use crate::model::ids::InstanceName;
use crate::model::job::{DependencyKind, Phase};
use crate::protocol::{InstanceView, Listing, RequestsView, Row, StandingView};
use crate::syntax::format;

/// Returns what the sink has not got.
pub fn render(listing: &Listing, style: &Style, sink: Sink<'_>) -> String {
    let repeated = &mut Repeated::new(format::iso_time);
    Xml::document("job_info", "qstat", |xml| {
        xml.element("queue_info", |xml| {
            if !style.by_instance {
                for row in listing.rows.iter().filter(|row| row.run.is_some()) {
                    job(xml, repeated, row, style, None);
                }
                return;
            }
            let running = rows::by_instance(&listing.rows);
            for view in listing.instances.iter().filter(|view| !style.hide_empty || running.contains_key(&view.name)) {
                xml.element("Queue-List", |xml| {
                    instance(xml, view, style);
                    for row in running.get(&view.name).into_iter().flatten() {
                        job(xml, repeated, row, style, Some(&view.name));
                    }
                });
            }
        });
        xml.element("job_info", |xml| {
            for row in rows::waiting(&listing.rows).chain(&rows::finished(&listing.finished)) {
                job(xml, repeated, row, style, None);
                xml.pass_on_if_long(sink);
            }
        });
    })
}

fn instance(xml: &mut Xml, view: &InstanceView, style: &Style) {
    xml.value("name", &view.name);
    xml.value("qtype", &view.types);
    xml.value("slots_used", view.used);
    xml.value("slots_resv", view.reserved);
    xml.value("slots_total", view.slots);
    if let Some(load) = &view.load {
        xml.value("load_avg", format_args!("{load:.5}"));
    }
    if let Some(arch) = &view.arch {
        xml.value("arch", arch);
    }
    if !view.condition.is_empty() {
        xml.value("state", view.condition.letters());
    }
    for (condition, explanation) in
        view.explanations.iter().filter(|(condition, _)| style.explain.intersects(*condition))
    {
        let tag = match condition.letters().as_str() {
            "a" => "load-alarm-reason",
            "A" => "suspend-alarm-reason",
            _ => "message",
        };
        xml.value(tag, explanation);
    }
    for offer in &view.resources {
        xml.value(&format!("resource name=\"{}\" type=\"{}\"", escape(&offer.name), offer.origin), &offer.text);
    }
}

fn job(xml: &mut Xml, repeated: &mut Repeated, row: &Row, style: &Style, instance: Option<&InstanceName>) {
    let is_here = |name: &InstanceName| Some(name) == instance;
    let tag = match row.state.phase {
        Phase::Finished => "job_list state=\"zombie\"",
        _ if row.state.has_started() => "job_list state=\"running\"",
        _ => "job_list state=\"pending\"",
    };
    for line in rows::lines(row, style, instance.map(|_| &is_here as _)) {
        xml.element(tag, |xml| {
            columns(xml, repeated, &line, style);
            if !style.by_instance {
                xml.text("queue_name", &line.instance.map_or(String::new(), ToString::to_string));
            }
            if style.each_slot {
                xml.text("master", line.part.map_or("", rows::Part::word));
            }
            xml.number("slots", line.slots);
            if let Some(tasks) = &line.tasks {
                xml.value("tasks", tasks);
            }
            if let Some(view) = &row.requests {
                requests(xml, row, view, style);
            }
        });
    }
}

fn columns(xml: &mut Xml, repeated: &mut Repeated, line: &Line<'_>, style: &Style) {
    let (Style { extended, urgency, priority, .. }, row) = (*style, line.row);
    let StandingView { standing, demand, department } = rows::standing(row);
    let figures = |xml: &mut Xml, decimals: usize, figures: &[(bool, &str, f64)]| {
        for (_, tag, figure) in figures.iter().filter(|(shown, ..)| *shown) {
            xml.value(tag, format_args!("{figure:.decimals$}"));
        }
    };
    xml.number("JB_job_number", row.job.0);
    let relative = [
        (extended || priority, "JAT_ntix", standing.relative_tickets),
        (priority, "JB_nppri", standing.relative_posix),
        (urgency || priority, "JB_nurg", standing.relative_urgency),
    ];
    xml.text("JAT_prio", repeated.priority(row.priority));
    figures(xml, 5, &relative);
    let parts = standing.urgency;
    figures(
        xml,
        0,
        &[
            (urgency, "JB_rrcontr", parts.resources),
            (urgency, "JB_wtcontr", parts.waiting),
            (urgency, "JB_dlcontr", parts.deadline),
            (priority, "JB_priority", demand.priority.into()),
        ],
    );
    xml.text("JB_name", &row.name);
    xml.text("JB_owner", &row.owner);
    if extended {
        xml.value("JB_project", demand.project.as_deref().unwrap_or_default());
        xml.value("JB_department", department);
    }
    xml.text("state", &row.state.letters());
    if row.run.is_some() || !extended || urgency {
        xml.text(if row.run.is_some() { "JAT_start_time" } else { "JB_submission_time" }, repeated.time(line.time()));
    }
    if urgency && let Some(deadline) = &demand.deadline {
        xml.value("JB_deadline", format::iso_time(*deadline));
    }
    if !extended {
        return;
    }
    if let Some(usage) = row.run.as_ref().and_then(|run| run.usage) {
        figures(
            xml,
            5,
            &[
                (true, "cpu_usage", usage.cpu()),
                (true, "mem_usage", usage.byte_seconds / format::GIBIBYTE),
                (true, "io_usage", usage.transferred / format::GIBIBYTE),
            ],
        );
    }
    let tickets = standing.tickets;
    xml.value("tickets", tickets.total() as u64);
    xml.value("JB_override_tickets", demand.override_tickets);
    xml.value("JB_jobshare", demand.share);
    for (tag, count) in
        [("otickets", tickets.overriding), ("ftickets", tickets.functional), ("stickets", tickets.share_tree)]
    {
        xml.value(tag, count as u64);
    }
    figures(xml, 5, &[(true, "JAT_share", standing.share)]);
}

fn requests(
    xml: &mut Xml,
    row: &Row,
    RequestsView { demand, contributions, dependencies, binding }: &RequestsView,
    style: &Style,
) {
    let named = |tag: &str, name: &str| format!("{tag} name=\"{}\"", escape(name));
    xml.value("full_job_name", &row.name);
    if let Some(parallel) = &demand.parallel {
        xml.value(&named("requested_pe", &parallel.environment), &parallel.slots);
    }
    if let Some(name) = row.run.as_ref().and_then(|run| run.grant.environment.as_ref()) {
        xml.value(&named("granted_pe", name), row.slots);
    }
    for (request, urgency) in demand.hard.resources.iter().zip(contributions) {
        xml.value(
            &format!("{} resource_contribution=\"{urgency:.6}\"", named("hard_request", &request.name)),
            &request.value,
        );
    }
    for request in &demand.soft.resources {
        xml.value(&named("soft_request", &request.name), &request.value);
    }
    for (tag, queues) in [
        ("hard_req_queue", &demand.hard.queues),
        ("soft_req_queue", &demand.soft.queues),
        ("master_hard_req_queue", &demand.master_queues),
    ] {
        for queue in queues {
            xml.value(tag, queue);
        }
    }
    for (kind, tag) in [
        (DependencyKind::End, "predecessor_jobs"),
        (DependencyKind::Success, "predecessor_jobs"),
        (DependencyKind::EachTask, "ad_predecessor_jobs"),
        (DependencyKind::EachTaskSuccess, "ad_predecessor_jobs"),
    ] {
        for dependency in dependencies.iter().filter(|dependency| dependency.kind == kind) {
            for asked in &dependency.asked {
                xml.value(&format!("{tag}_req"), asked);
            }
            for job in &dependency.jobs {
                xml.value(tag, job);
            }
        }
    }
    if !style.no_binding {
        xml.value("binding", binding.as_deref().unwrap_or("NONE"));
    }
}
