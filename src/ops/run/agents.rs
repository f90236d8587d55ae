//! What agents are asked to do besides running jobs, and what follows from their findings.

use std::time::Duration;

use super::start::watched;
use super::takeover;
use crate::model::agent::{Duties, SensorOutcome, SensorReport};
use crate::model::cache::Row;
use crate::model::contact::Contact;
use crate::model::gpu;
use crate::ops::{OpResult, config, events, scheduler_log};
use crate::render::events::Happening;
use crate::render::log::Trouble;
use crate::state::Spool;
use crate::store::Stored;

/// Whatever `max_unheard` says: an agent of the first release reports every 3 s, and a host that is silent for long
/// should get no further jobs.
const SHORTEST_SILENCE: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const MOST_GPUS: usize = 1024;

pub(super) fn duties(spool: &Spool, name: &str) -> Duties {
    let (settings, host) = (&spool.cluster().settings, spool.cluster().host(name).filter(|host| host.route.is_some()));
    let sampling = host.and(spool.cache.sampling()).cloned();
    let mut duties = Duties {
        master: spool.header.host().to_owned(),
        host: name.to_owned(),
        boot: spool.header.boot().to_owned(),
        folder: spool.layout().folder.to_string_lossy().into_owned(),
        generation: spool.site.generation(),
        runs_jobs: host.is_some(),
        silence: settings.max_unheard.clamp(SHORTEST_SILENCE, LONGEST_SILENCE),
        load_report_interval: settings.load_report_interval,
        sampling,
        spared: spool.site.spared(name),
        ..Duties::default()
    };
    duties.sensors.extend(host.into_iter().flat_map(|host| host.settings.load_sensors.clone()));
    if duties.sampling.is_some() {
        duties.watched.extend(spool.runs.on(name).filter_map(|run| watched(spool, run)));
    }
    duties
}

/// Root on the host may have written it, so it is cut down to what the host was asked about.
pub(super) fn checked(spool: &Spool, name: &str, mut contact: Contact) -> Contact {
    if let Contact::Up { findings: Some(findings), .. } = &mut contact {
        let host = spool.cluster().host(name).filter(|host| host.route.is_some());
        findings.sensors.retain(|report| host.is_some_and(|host| host.settings.load_sensors.contains(&report.program)));
        // The ids become text in the configuration.
        let is_word = |id: &str| !id.is_empty() && id.bytes().all(|sign| sign.is_ascii_alphanumeric());
        let is_plain = |id: &String| id.len() <= 64 && (is_word(id) || gpu::is_mig_uuid(id));
        findings.gpu_readings.cards.truncate(MOST_GPUS);
        findings.gpu_inventory.truncate(2 * MOST_GPUS);
        findings.gpus.take_if(|ids| host.is_none() || ids.len() > MOST_GPUS || !ids.iter().all(is_plain));
    }
    contact
}

/// For findings that differ from the last in more than passing values.
pub(super) fn follow_findings(spool: &mut Spool, host: &str) -> OpResult {
    takeover::hear_later_runs(spool, host);
    let Some(findings) = spool.hosts.findings(host).cloned() else { return Ok(()) };
    for SensorReport { program, outcome } in &findings.sensors {
        if let SensorOutcome::Failed(error) = outcome {
            scheduler_log::log_error(spool, &Trouble::SensorOnHost { program, host, error });
            events::record_on(spool, host, Happening::SensorFailed { program, error });
        }
    }
    match findings.gpus {
        Some(ids) => config::offer_agents_gpus(spool, host, &ids),
        None => Ok(()),
    }
}

pub(super) fn take_cache_rows(spool: &mut Spool, host: &str, rows: &[Row]) -> Stored {
    let Some((hardware, _)) = spool.hosts.findings(host).and_then(|findings| findings.cache.as_ref()) else {
        return Ok(());
    };
    spool.cache.add_rows(&spool.store, &hardware.model, rows)
}
