//! A page of the event log.

use crate::model::event::Event;
use crate::ops::context::Context;
use crate::ops::events::may_see;
use crate::ops::{OpResult, upkeep};
use crate::protocol::{EventPage, request};
use crate::state::Spool;
use crate::store::EVENT_PAGE;

pub(in crate::ops) fn events(spool: &mut Spool, cx: &Context, request: &request::Events) -> OpResult<EventPage> {
    // A number that a follower has seen must not be given out again after a failed commit.
    upkeep::save(spool)?;
    let is_wanted = |event: &Event| {
        may_see(spool, cx, event) && request.job.is_none_or(|job| event.parties.iter().any(|party| party.job == job))
    };
    let page = spool.store.events(request.after, request.since)?;
    let (last, has_more) = (page.last().map_or(request.after, |(number, _)| *number), page.len() == EVENT_PAGE);
    let events = page.into_iter().filter_map(|(number, event)| Some((number, event.filter(is_wanted)?))).collect();
    Ok(EventPage { events, last, has_more })
}
