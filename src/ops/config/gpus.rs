//! Offering the GPUs that a machine has now.

use bstr::BString;

use super::{change_config, replace_config};
use crate::ops::context::Context;
use crate::ops::{Failure, OpResult, events};
use crate::protocol::{Report, request};
use crate::render::events::Happening;
use crate::render::gpus;
use crate::state::Spool;
use crate::syntax::config::fresh;

pub(in crate::ops) fn find_gpus(
    spool: &mut Spool,
    cx: &Context,
    request::FindCards(tool): &request::FindCards,
) -> OpResult<Report> {
    offer_gpus(spool, cx, tool, None)
}

pub(in crate::ops) fn find_visible_gpus(
    spool: &mut Spool,
    cx: &Context,
    request::FindVisibleCards(tool, mask): &request::FindVisibleCards,
) -> OpResult<Report> {
    offer_gpus(spool, cx, tool, Some(mask))
}

fn offer_gpus(spool: &mut Spool, cx: &Context, tool: &BString, mask: Option<&String>) -> OpResult<Report> {
    let found = spool.lookups.gpus(tool, mask, cx.received)?;
    let mut objects = spool.config.objects().clone();
    fresh::follow_gpus(&mut objects, spool.header.host(), spool.header.gpus(), &found.gpus.ids);
    change_config(spool, cx, objects)?;
    let has_lost_all = found.gpus.inventory.is_empty() && !spool.header.gpus().is_empty();
    if found.gpus.inventory != spool.header.gpu_inventory() {
        let cards = Vec::from_iter(found.gpus.inventory.iter().map(|gpu| format!("{} ({})", gpu.id(), gpu.model)));
        let host = spool.header.host().to_owned();
        events::record(spool, cx, Happening::GpusFound(&host, &cards));
    }
    spool.set_own_gpus(found)?;
    Ok(cx.report(spool, Vec::from_iter(has_lost_all.then(gpus::all_lost))))
}

/// A configuration that cannot take them just now stays as it is, until the agent next has news.
pub(in crate::ops) fn offer_agents_gpus(spool: &mut Spool, host: &str, ids: &Vec<String>) -> OpResult {
    let known = spool.hosts.found_gpus(&spool.store, host)?;
    if known == *ids {
        return Ok(());
    }
    let mut objects = spool.config.objects().clone();
    fresh::follow_gpus(&mut objects, host, &known, ids);
    match replace_config(spool, objects) {
        Ok(_) => {
            events::record_on(spool, host, Happening::GpusFound(host, ids));
            Ok(spool.hosts.set_found_gpus(&spool.store, host, ids)?)
        }
        Err(Failure::Denied(_)) => Ok(()),
        Err(failure) => Err(failure),
    }
}
