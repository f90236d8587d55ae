//! `qrstat`.

use super::put;
use super::xml::{SCHEMAS, Xml, escape};
use crate::model::reservation::Reservation;
use crate::model::time::Timestamp;
use crate::protocol::ReservationView;
use crate::syntax::{format, join};

/// What every form shows, and then what only the full one does.
fn facts(
    ReservationView { reservation, is_running, troubles }: &ReservationView,
    time: fn(Timestamp) -> String,
) -> [(&'static str, String); 10] {
    let booking = &reservation.booking;
    let seconds = booking.end.since(booking.start).as_secs();
    let state = match (is_running, troubles.is_empty()) {
        (true, true) => "r",
        (true, false) => "E",
        (false, true) => "w",
        (false, false) => "W",
    };
    [
        ("id", reservation.id.to_string()),
        ("name", booking.name.clone()),
        ("owner", booking.demand.owner.clone()),
        ("state", state.to_owned()),
        ("start_time", time(booking.start)),
        ("end_time", time(booking.end)),
        ("duration", format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)),
        ("submission_time", time(reservation.submitted)),
        ("group", booking.demand.group.clone()),
        ("account", booking.account.clone().unwrap_or("sge".to_owned())),
    ]
}

pub fn listing(views: &[ReservationView], explain: bool) -> String {
    let mut text = String::new();
    for view in views {
        if text.is_empty() {
            put!(
                text,
                "ar-id   name       owner        state start at             end at               duration\n{}\n",
                "-".repeat(90)
            );
        }
        let [id, name, owner, state, start, end, duration, ..] =
            facts(view, format::listing_time).map(|(_, value)| value);
        put!(text, "{id:>7} {name:<10.10} {owner:<12.12} {state:<5} {start}  {end}  {duration}\n");
        if explain {
            for trouble in &view.troubles {
                put!(text, "       {trouble}\n");
            }
        }
    }
    text
}

pub fn in_full(views: &[ReservationView]) -> String {
    let mut text = String::new();
    for view in views {
        let Reservation { booking, grant, .. } = &view.reservation;
        let lists = [
            ("message", view.troubles.join("; ")),
            ("resource_list", join(&booking.demand.hard.resources, ", ")),
            ("error_handling", join(booking.hard_errors.then_some(true), "")),
            (
                "granted_slots_list",
                join(grant.shares().map(|share| format!("{}={}", share.instance, share.slots)), ","),
            ),
            (
                "granted_parallel_environment",
                join(grant.environment.iter().map(|name| format!("{name} slots {}", grant.slots())), ""),
            ),
            ("mail_options", booking.mail_events.letters()),
            ("mail_list", booking.mail_to.join(",")),
            ("acl_list", booking.users.join(",")),
        ];
        put!(text, "{}\n", "-".repeat(80));
        for (label, value) in
            facts(view, format::listing_time).iter().chain(lists.iter().filter(|(_, list)| !list.is_empty()))
        {
            put!(text, "{label:<30} {value}\n");
        }
    }
    text
}

pub fn xml(views: &[ReservationView], in_full: bool) -> String {
    let mut xml = Xml::new(3);
    xml.element(&format!("qrstat xmlns:xsd=\"{SCHEMAS}/qrstat/qrstat.xsd\""), |xml| {
        for view in views {
            xml.element("ar_summary", |xml| {
                for (tag, value) in facts(view, format::iso_time).iter().take(if in_full { 10 } else { 7 }) {
                    if value.is_empty() { xml.line(format_args!("<{tag}/>")) } else { xml.value(tag, value) }
                }
                if in_full {
                    lists(xml, &view.reservation);
                }
            });
        }
    });
    xml.finish()
}

fn lists(xml: &mut Xml, Reservation { booking, grant, .. }: &Reservation) {
    let list = |xml: &mut Xml, tag: &str, entries: Vec<String>| {
        if !entries.is_empty() {
            xml.element(tag, |xml| entries.iter().for_each(|entry| xml.line(format_args!("<{entry}/>"))));
        }
    };
    list(
        xml,
        "resource_list",
        booking
            .demand
            .hard
            .resources
            .iter()
            .map(|resource| {
                format!("resource name=\"{}\" type=\"{}\"", escape(&resource.name), escape(&resource.value))
            })
            .collect(),
    );
    booking.hard_errors.then(|| xml.value("error_handling", true));
    list(
        xml,
        "granted_slots_list",
        grant
            .shares()
            .map(|share| {
                format!(
                    "granted_slots  queue_instance=\"{}\" slots=\"{}\"",
                    escape(&share.instance.to_string()),
                    share.slots
                )
            })
            .collect(),
    );
    if let Some(name) = &grant.environment {
        xml.element("granted_parallel_environment", |xml| {
            for (tag, value) in [("parallel_environment", name.clone()), ("slots", grant.slots().to_string())] {
                xml.value(tag, value);
            }
        });
    }
    (!booking.mail_events.is_empty()).then(|| xml.value("mail_options", booking.mail_events.letters()));
    let addresses = booking.mail_to.iter().map(|address| address.split_once('@').unwrap_or((address, "")));
    list(
        xml,
        "mail_list",
        addresses.map(|(user, host)| format!("mail  user=\"{}\" host=\"{}\"", escape(user), escape(host))).collect(),
    );
    list(xml, "acl_list", booking.users.iter().map(|user| format!("acl  user=\"{}\"", escape(user))).collect());
}
