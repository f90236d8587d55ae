//! `qhost`.

use serde_json::json;

use super::rows::{self, Line, Part};
use super::xml::{SCHEMAS, Xml, escape};
use super::{Style, put};
use crate::model::ids::InstanceName;
use crate::model::value::ValueType;
use crate::protocol::{HostView, InstanceView, Listing, OfferView};
use crate::syntax::format;

/// Each column's title, load value and width.
const COLUMNS: [(&str, &str, usize); 9] = [
    ("NCPU", "num_proc", 3),
    ("NSOC", "m_socket", 4),
    ("NCOR", "m_core", 4),
    ("NTHR", "m_thread", 4),
    ("LOAD", "load_avg", 5),
    ("MEMTOT", "mem_total", 7),
    ("MEMUSE", "mem_used", 7),
    ("SWAPTO", "swap_total", 7),
    ("SWAPUS", "swap_used", 7),
];

fn columns(style: &Style) -> impl Iterator<Item = &'static (&'static str, &'static str, usize)> {
    COLUMNS.iter().filter(|(_, name, _)| !style.no_binding || !name.starts_with("m_"))
}

fn reading(host: &HostView, name: &str) -> String {
    match host.readings.iter().find(|reading| reading.name == name) {
        Some(OfferView { kind: ValueType::Memory, number: Some(bytes), .. }) => format::size(*bytes, 1),
        Some(OfferView { kind: ValueType::Double, number: Some(number), .. }) => format!("{number:.2}"),
        Some(reading) => reading.text.clone(),
        None => "-".to_owned(),
    }
}

/// Here, unlike in `qstat`, whole numbers have decimals too.
fn value(offer: &OfferView) -> String {
    offer
        .number
        .filter(|number| offer.kind == ValueType::Int && number.is_finite())
        .map_or(offer.text.clone(), |number| format!("{number:.6}"))
}

fn jobs_on<'a>(listing: &'a Listing, host: &HostView) -> Vec<Line<'a>> {
    let (style, is_here) =
        (Style { each_slot: true, ..Style::default() }, |name: &InstanceName| name.host == host.name);
    listing.rows.iter().flat_map(|row| rows::lines(row, &style, Some(&is_here))).collect()
}

/// `some_resources` says that the resources were chosen by name.
pub fn text(listing: &Listing, style: &Style, some_resources: bool) -> String {
    if listing.hosts.is_empty() {
        return String::new();
    }
    let mut text = format!("{:<23} {:<12}", "HOSTNAME", "ARCH");
    for (title, _, width) in columns(style) {
        put!(text, " {title:>width$}", width = width.max(&4));
    }
    text += &format!("\n{}\n", "-".repeat(text.len()));
    let mut has_job_header = false;
    for host in &listing.hosts {
        put!(text, "{:<23} {:<13.13}", host.name, reading(host, "arch"));
        for (_, name, width) in columns(style) {
            put!(text, " {:>width$}", reading(host, name));
        }
        text.push('\n');
        for (at, offer) in host.resources.iter().enumerate() {
            put!(
                text,
                "{}   {}:{}={}\n",
                if some_resources && at == 0 { "    Host Resource(s):   " } else { "" },
                offer.origin,
                offer.name,
                value(offer)
            );
        }
        let mut jobs = jobs_on(listing, host);
        let mut print_jobs = |text: &mut String, queue: Option<&InstanceName>| {
            for line in jobs.extract_if(.., |line| queue.is_none() || line.instance == queue) {
                if queue.is_none() && !std::mem::replace(&mut has_job_header, true) {
                    put!(
                        *text,
                        "   job-ID  prior   name       user         state submit/start at     queue      master ja-task-ID \n   {}\n",
                        "-".repeat(94)
                    );
                }
                let row = line.row;
                let job = format!(
                    "{:10} {:7.5} {:<10.10} {:<12.12} {:<5.5} {} ",
                    row.job.0,
                    row.priority,
                    row.name,
                    row.owner,
                    row.state.letters(),
                    format::listing_time(line.time())
                );
                put!(*text, "{:69}", if line.is_repeat { "" } else { &job });
                if queue.is_none()
                    && let Some(name) = &line.instance
                {
                    put!(*text, "{:<10.10} ", name.to_string());
                }
                put!(*text, "{:<7}{}\n", line.part.map_or("", Part::word), line.tasks.as_deref().unwrap_or("       "));
            }
        };
        for queue in listing.instances.iter().filter(|view| view.name.host == host.name) {
            let slots = format!("{}/{}/{}", queue.reserved, queue.used, queue.slots);
            put!(text, "   {:<20} {:<5} {slots:<13.13} {}\n", queue.name.queue, queue.types, queue.condition.letters());
            print_jobs(&mut text, Some(&queue.name));
        }
        print_jobs(&mut text, None);
    }
    text
}

type Values = Vec<(&'static str, String)>;

fn host_values(host: &HostView, style: &Style) -> Values {
    let readings = columns(style).map(|(_, name, _)| (*name, reading(host, name)));
    [("arch_string", reading(host, "arch"))].into_iter().chain(readings).collect()
}

fn queue_values(queue: &InstanceView) -> Values {
    vec![
        ("qtype_string", queue.types.clone()),
        ("slots_used", queue.used.to_string()),
        ("slots", queue.slots.to_string()),
        ("slots_resv", queue.reserved.to_string()),
        ("state_string", queue.condition.letters()),
    ]
}

/// The priority comes first.
fn job_values(line: &Line<'_>, names_queue: bool) -> Values {
    let (row, instance) = (line.row, line.instance.map_or(String::new(), ToString::to_string));
    let mut values = vec![
        ("priority", format!("{:.6}", row.priority)),
        ("qinstance_name", instance.clone()),
        ("job_name", row.name.to_string()),
        ("job_owner", row.owner.to_string()),
        ("job_state", row.state.letters()),
        ("start_time", line.time().seconds().to_string()),
    ];
    values.extend(names_queue.then_some(("queue_name", instance)));
    values.push(("pe_master", line.part.map_or("", Part::word).to_owned()));
    values.extend(line.tasks.clone().map(|task| ("taskid", task)));
    values
}

pub fn json(listing: &Listing, style: &Style) -> String {
    let pairs =
        |values: Values| Vec::from_iter(values.iter().map(|(name, value)| json!({"name": name, "value": value})));
    let offer = |offer: &OfferView| json!({"name": offer.name, "value": value(offer), "dominance": offer.origin});
    let queue = |queue: &InstanceView| json!({"name": queue.name.queue, "queue_values": pairs(queue_values(queue))});
    let job = |line: &Line<'_>| json!({"name": line.row.job.to_string(), "job_values": pairs(job_values(line, true))});
    let host = |host: &HostView| {
        json!({
            "name": host.name,
            "host_values": pairs(host_values(host, style)),
            "resource_values": Vec::from_iter(host.resources.iter().map(offer)),
            "queues": Vec::from_iter(listing.instances.iter().filter(|view| view.name.host == host.name).map(queue)),
            "jobs": Vec::from_iter(jobs_on(listing, host).iter().map(job)),
        })
    };
    super::form::json(&json!({"qhost": Vec::from_iter(listing.hosts.iter().map(host))}))
}

pub fn xml(listing: &Listing, style: &Style) -> String {
    let mut xml = Xml::new(1);
    xml.element(&format!("qhost xmlns:xsd=\"{SCHEMAS}/qhost/qhost.xsd\""), |xml| {
        for host in &listing.hosts {
            // Grid Engine indents a host's queues and jobs no further than the host itself.
            let group = |xml: &mut Xml, tag: &str, name: &str, key: &str, values: Vec<(&str, String)>| {
                xml.line(format_args!("<{tag} name='{}'>", escape(name)));
                let key = if key.is_empty() { String::new() } else { format!("{key}='{}' ", escape(name)) };
                for (what, value) in &values {
                    xml.line(format_args!(
                        "  <{tag}value {key}name='{what}'>{}</{tag}value>",
                        escape(value).replace("&apos;", "'")
                    ));
                }
            };
            group(xml, "host", &host.name, "", host_values(host, style));
            for offer in &host.resources {
                xml.line(format_args!(
                    "  <resourcevalue name='{}' dominance='{}'>{}</resourcevalue>",
                    escape(&offer.name),
                    offer.origin,
                    escape(&value(offer))
                ));
            }
            for queue in listing.instances.iter().filter(|view| view.name.host == host.name) {
                group(xml, "queue", &queue.name.queue, "qname", queue_values(queue));
                xml.line("</queue>");
            }
            for line in jobs_on(listing, host) {
                let mut values = job_values(&line, listing.instances.is_empty());
                values[0].1 = format!("'{}'", values[0].1);
                group(xml, "job", &line.row.job.to_string(), "jobid", values);
                xml.line("</job>");
            }
            xml.line("</host>");
        }
    });
    xml.finish()
}
