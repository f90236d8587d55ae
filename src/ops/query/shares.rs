//! Where everybody stands under fair share.

use std::collections::BTreeSet;

use crate::model::fair_share::{DEFAULT, Holder};
use crate::ops::OpResult;
use crate::ops::context::Context;
use crate::protocol::{ShareView, request};
use crate::state::Spool;

/// Of everybody who has usage, a target or a job.
pub(in crate::ops) fn shares(spool: &mut Spool, _: &Context, _: &request::Shares) -> OpResult<Option<Vec<ShareView>>> {
    spool.charge_running_cpu();
    spool.situation();
    let (Some(policy), usage) = (&spool.cluster().policy.fair_share, &spool.scheduler().delivered) else {
        return Ok(None);
    };
    let mut views = Vec::new();
    for holder in Holder::ALL {
        let targeted = policy.targets[holder as usize].keys().filter(|name| *name != DEFAULT);
        let with_jobs = spool.jobs.demands().flat_map(|demand| Holder::of(demand)).filter(|(kind, _)| *kind == holder);
        let mut names = BTreeSet::new();
        names.extend(usage.by_holder[holder as usize].keys().chain(targeted).map(String::as_str));
        names.extend(with_jobs.map(|(_, name)| name));
        views.extend(names.into_iter().map(|name| ShareView {
            holder,
            name: name.to_owned(),
            position: policy.position(usage, holder, name),
        }));
    }
    Ok(Some(views))
}
