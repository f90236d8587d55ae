//! `qquota`: the quota rules that running jobs count against.

use crate::model::cluster::Cluster;
use crate::model::collections::SortIndirectly;
use crate::model::ids::{ComplexId, RuleId};
use crate::model::pattern;
use crate::model::quota::{Allowance, Filter};
use crate::model::refusal::QuotaScope;
use crate::model::value::Value;
use crate::ops::context::Context;
use crate::ops::{Failure, LongOperation, OpResult, Step};
use crate::protocol::{QuotaLine, QuotaQuery, request};
use crate::render::reasons;
use crate::state::Spool;
use crate::syntax::format;

/// It takes all lines at once, and picks those that the query concerns in slices.
pub(in crate::ops) struct QuotaPicker {
    unseen: std::vec::IntoIter<QuotaLine>,
    picked: Vec<QuotaLine>,
    /// What is asked for of each filter.
    members: [Vec<String>; 5],
    /// Of the users among them.
    groups: Vec<String>,
}

pub(in crate::ops) fn quotas(
    spool: &mut Spool,
    cx: &Context,
    request::Quotas(query): &request::Quotas,
) -> OpResult<QuotaPicker> {
    let mut members = query.members.clone();
    if members[QuotaQuery::USERS].is_empty() {
        members[QuotaQuery::USERS].push(cx.caller.name.clone());
    }
    let groups = spool.lookups.groups_of(&members[QuotaQuery::USERS], cx.received)?;
    let is_asked = |id: ComplexId| {
        query.resources.is_empty()
            || query.resources.iter().any(|name| spool.cluster().complexes.find(name) == Some(id))
    };
    let lines = Vec::from_iter(all_lines(spool).into_iter().filter(|(_, id, _)| is_asked(*id)).map(|(.., line)| line));
    Ok(QuotaPicker { unseen: lines.into_iter(), picked: Vec::new(), members, groups })
}

impl LongOperation for QuotaPicker {
    type Reply = Vec<QuotaLine>;

    fn step(&mut self, spool: &mut Spool, cx: &Context) -> OpResult<Step<Vec<QuotaLine>>> {
        while let Some(line) = self.unseen.next() {
            if line
                .filters
                .iter()
                .enumerate()
                .all(|(at, filter)| filter.as_ref().is_none_or(|filter| self.concerns(spool.cluster(), at, filter)))
            {
                self.picked.push(line);
            }
            if cx.slice.is_over() {
                return Err(Failure::SliceOver);
            }
        }
        Ok(Step::End(std::mem::take(&mut self.picked)))
    }
}

impl QuotaPicker {
    fn concerns(&self, cluster: &Cluster, at: usize, filter: &Filter) -> bool {
        let admits = |(position, name): (usize, &String)| {
            let names = |entry: &str| match at {
                QuotaQuery::USERS => {
                    cluster.names_user(entry, name, &self.groups[position]) || cluster.names_user(name, entry, "")
                }
                QuotaQuery::HOSTS => cluster
                    .hosts
                    .indices()
                    .any(|host| cluster.names_host(entry, host) && cluster.names_host(name, host)),
                _ => pattern::matches(entry, name),
            };
            name == "*" || filter.admits(|entry| names(entry) || pattern::matches(name, entry))
        };
        self.members[at].is_empty() || self.members[at].iter().enumerate().any(admits)
    }
}

/// In the order of the rules and of their limits.
fn all_lines(spool: &Spool) -> Vec<(RuleId, ComplexId, QuotaLine)> {
    let (cluster, mut lines) = (spool.cluster(), Vec::new());
    for usage in spool.scheduler().quota_use() {
        let [used, limit] = [usage.used, usage.limit]
            .map(|number| format::value(cluster.complexes[usage.complex].kind, &Value::Number(number)));
        lines.push((usage.scope.rule, usage.complex, line(cluster, &usage.scope, usage.complex, Some(used), limit)));
    }
    // A limit on what is not consumed has no counter, and is always shown.
    for (rule, active) in cluster.rules.iter_enumerated() {
        for ((id, allowance), (_, written)) in active.limits.iter().zip(&active.rule.limits) {
            if cluster.complexes[*id].consumable.is_none() && matches!(allowance, Allowance::Fixed(_)) {
                let scope = QuotaScope { rule, user: None, project: None, environment: None, queue: None, host: None };
                lines.push((rule, *id, line(cluster, &scope, *id, None, written.clone())));
            }
        }
    }
    let position =
        |rule: RuleId, id: ComplexId| cluster.rules[rule].limits.iter().position(|(limited, _)| *limited == id);
    lines.sort_indirectly_by_key(|(rule, id, _)| (*rule, position(*rule, *id)));
    lines
}

fn line(cluster: &Cluster, scope: &QuotaScope, id: ComplexId, used: Option<String>, limit: String) -> QuotaLine {
    let rule = &cluster.rules[scope.rule];
    let (members, filters) = (reasons::members(scope, cluster), rule.rule.filters());
    let only = |name: &str| Filter { included: vec![name.to_owned()], ..Filter::default() };
    let filters = std::array::from_fn(|at| members[at].map(only).or_else(|| filters[at].cloned()));
    QuotaLine { rule: rule.title.clone(), resource: cluster.complexes[id].name.clone(), used, limit, filters }
}
