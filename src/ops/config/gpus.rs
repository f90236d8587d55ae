//! Offering the GPUs that this machine has now.

use bstr::BString;

use super::replace_config;
use crate::ops::OpResult;
use crate::ops::context::Context;
use crate::protocol::{Report, request};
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
    fresh::follow_gpus(&mut objects, spool.header.host(), spool.header.gpus(), &found.ids);
    replace_config(spool, objects)?;
    spool.header.set_gpus(found);
    Ok(cx.report(spool, Vec::new()))
}
