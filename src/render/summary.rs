//! `qstat -g c`: slots by cluster queue.

use super::xml::Xml;
use super::{Style, put};
use crate::model::queue::Condition;
use crate::protocol::InstanceView;

/// The states that `-ext` counts slots in, with their names in XML.
const STATES: [(char, &str); 11] = [
    ('s', "suspend_manual"),
    ('A', "suspend_threshold"),
    ('S', "suspend_on_subordinate"),
    ('C', "suspend_calendar"),
    ('u', "unknown"),
    ('a', "load_alarm"),
    ('d', "disabled_manual"),
    ('D', "disabled_calendar"),
    ('c', "ambiguous"),
    ('o', "orphaned"),
    ('E', "error"),
];

struct Queue<'a> {
    name: &'a str,
    load: Option<f64>,
    sums: [(&'static str, u64); 6],
    by_state: [u64; 11],
}

fn queues(instances: &[InstanceView]) -> impl Iterator<Item = Queue<'_>> {
    instances.chunk_by(|left, right| left.name.queue == right.name.queue).map(|instances| {
        let sum = |part: &dyn Fn(&InstanceView) -> u32| instances.iter().map(|view| u64::from(part(view))).sum();
        let slots_where =
            |test: &dyn Fn(Condition) -> bool| sum(&|view| if test(view.condition) { view.slots } else { 0 });
        let loads: Vec<f64> = instances.iter().filter_map(|view| view.load_per_processor).collect();
        Queue {
            name: &instances[0].name.queue,
            load: (!loads.is_empty()).then(|| loads.iter().sum::<f64>() / loads.len() as f64),
            sums: [
                ("used", sum(&|view| view.used)),
                ("resv", sum(&|view| view.reserved)),
                (
                    "available",
                    sum(&|view| if view.condition.is_empty() { view.slots.saturating_sub(view.used) } else { 0 }),
                ),
                ("total", sum(&|view| view.slots)),
                (
                    "temp_disabled",
                    slots_where(&|condition| !condition.is_empty() && !condition.intersects(Condition::NEEDS_ADMIN)),
                ),
                ("manual_intervention", slots_where(&|condition| condition.intersects(Condition::NEEDS_ADMIN))),
            ],
            by_state: STATES.map(|(letter, _)| slots_where(&|condition| condition.letters().contains(letter))),
        }
    })
}

pub fn text(instances: &[InstanceView], style: &Style) -> String {
    let width = style.queue_width;
    let mut text = format!("{:<width$}  CQLOAD   USED    RES  AVAIL  TOTAL aoACDS  cdsuE  ", "CLUSTER QUEUE");
    if style.extended {
        text += &crate::syntax::join(STATES.map(|(letter, _)| format!("{letter:>5}")), " ");
    }
    put!(text, "\n{}\n", "-".repeat(50 + width + if style.extended { 66 } else { 0 }));
    for queue in queues(instances) {
        put!(
            text,
            "{:<width$.width$} {:>7} ",
            queue.name,
            queue.load.map_or("-NA-".to_owned(), |load| format!("{load:.2}"))
        );
        for (_, slots) in &queue.sums {
            put!(text, "{slots:6} ");
        }
        if style.extended {
            for slots in &queue.by_state {
                put!(text, "{slots:5} ");
            }
        }
        text.push('\n');
    }
    text
}

pub(super) fn values(instances: &[InstanceView]) -> Vec<serde_json::Value> {
    let of_queue = |queue: Queue<'_>| {
        let sums = queue.sums.map(|(key, slots)| (key, slots.into()));
        [("name", serde_json::json!(queue.name)), ("load", queue.load.into())].into_iter().chain(sums).collect()
    };
    queues(instances).map(of_queue).collect()
}

pub fn xml(instances: &[InstanceView], style: &Style) -> String {
    Xml::document("job_info", "qstat", |xml| {
        for queue in queues(instances) {
            xml.element("cluster_queue_summary", |xml| {
                xml.value("name", queue.name);
                if let Some(load) = &queue.load {
                    xml.value("load", format_args!("{load:.5}"));
                }
                for (tag, slots) in &queue.sums {
                    xml.value(tag, slots);
                }
                if style.extended {
                    for ((_, tag), slots) in STATES.iter().zip(queue.by_state) {
                        xml.value(tag, slots);
                    }
                }
            });
        }
    })
}
