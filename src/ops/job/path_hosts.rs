//! The hosts in `-o`, `-e`, `-i` and `-S`. What stands before a colon is one, so `run_12:30.log` would lose the log.

use super::admit;
use crate::model::config::Kind;
use crate::model::details::{Details, HostPath, PathList};
use crate::ops::config::known_name;
use crate::ops::context::Context;
use crate::ops::{OpResult, deny};
use crate::protocol::{Checks, Denial, Notice, Warning};
use crate::state::Spool;

/// Gives known hosts the names that jobs find them by, and refuses a list that has no path for any machine. Lists that
/// are as in `old` are left alone.
pub(super) fn settle(
    spool: &Spool,
    cx: &Context,
    details: &mut Details,
    old: Option<&Details>,
    checks: Checks,
) -> OpResult<Vec<Notice>> {
    let mut warnings = Vec::new();
    for (at, list) in details.path_lists_mut().into_iter().enumerate() {
        if old.is_some_and(|old| old.path_lists()[at] == list) {
            continue;
        }
        for host in list.0.iter_mut().flat_map(|entry| &mut entry.host) {
            *host = known_name(spool.config.objects(), spool.naming(), Kind::Host, host);
        }
        let [HostPath { host: Some(host), path }, others @ ..] = &list.0[..] else { continue };
        if is_of_use(spool, cx, list)? {
            continue;
        } else if !others.is_empty() || !admit::is_lenient(spool, checks) {
            return deny(Denial::NoHostOfPath(host.clone()));
        }
        let path = bstr::BString::from([host.as_bytes(), b":", path].concat());
        warnings.push(Warning::ColonInPath(path.to_string()).into());
        list.0 = vec![HostPath { host: None, path }];
    }
    Ok(warnings)
}

fn is_of_use(spool: &Spool, cx: &Context, list: &PathList) -> OpResult<bool> {
    let Some(hosts) = list.0.iter().map(|entry| entry.host.clone()).collect::<Option<Vec<_>>>() else {
        return Ok(true);
    };
    let is_known = |host: &String| {
        [Kind::Host, Kind::SubmitHost].iter().any(|kind| spool.config.objects().get(*kind, host).is_some())
    };
    Ok(hosts.iter().any(is_known) || spool.lookups.resolvable(&hosts[..1], cx.received)?.contains(&true))
}
