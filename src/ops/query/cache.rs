//! The cache sampler's state, and its rows.

use crate::model::cache;
use crate::model::cluster::Host;
use crate::ops::OpResult;
use crate::ops::context::Context;
use crate::protocol::{CacheView, request};
use crate::render;
use crate::state::{SamplerState, Spool};

pub(in crate::ops) fn cache(spool: &mut Spool, _: &Context, _: &request::Cache) -> OpResult<CacheView> {
    let SamplerState { is_on, sampling, hardware, note } = spool.cache.sampler().clone();
    let rows = spool.store.cache_row_count(&hardware.model)?;
    let of_host = |host: &Host| {
        let (theirs, note) = spool.hosts.findings(&host.name)?.cache.as_ref()?;
        let other_model = Some(&theirs.model).filter(|model| !theirs.domains.is_empty() && **model != hardware.model);
        Some((host.name.clone(), render::cache::of_host(note, other_model)))
    };
    let hosts = spool.cluster().hosts.iter().filter_map(of_host).collect();
    Ok(CacheView { is_on, sampling, note, mode: spool.header.mode(), rows, classes: spool.cache.classes(), hosts })
}

pub(in crate::ops) fn cache_rows(
    spool: &mut Spool,
    _: &Context,
    request: &request::CacheRows,
) -> OpResult<Vec<(i64, cache::Row)>> {
    Ok(spool.store.cache_rows(&spool.cache.sampler().hardware.model, request.after)?)
}
