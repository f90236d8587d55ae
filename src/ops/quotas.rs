//! `qquota`: the quota rules that running jobs count against.

use super::Spool;
use crate::model::collections::SortIndirectly;
use crate::model::ids::{ComplexId, RuleId};
use crate::model::pattern;
use crate::model::quota::{Allowance, Filter};
use crate::model::refusal::QuotaScope;
use crate::model::value::Value;
use crate::protocol::{QuotaLine, QuotaQuery};
use crate::render::reasons;
use crate::syntax::format;
use crate::sys::user;

const USERS: usize = 0;
const HOSTS: usize = 4;

impl Spool {
    pub(super) fn quotas(&self, query: &QuotaQuery) -> Vec<QuotaLine> {
        let cluster = &self.cluster;
        let number = |id: ComplexId, number| format::value(cluster.complexes[id].kind, &Value::Number(number));
        let mut lines = Vec::new();
        for usage in self.scheduler.quota_use() {
            let line = self.quota_line(
                &usage.scope,
                usage.complex,
                Some(number(usage.complex, usage.used)),
                number(usage.complex, usage.limit),
            );
            lines.push((usage.scope.rule, usage.complex, line));
        }
        // A limit on what is not consumed has no counter, and is always shown.
        for (rule, active) in cluster.rules.iter_enumerated() {
            for ((id, allowance), (_, written)) in active.limits.iter().zip(&active.rule.limits) {
                if cluster.complexes[*id].consumable.is_none() && matches!(allowance, Allowance::Fixed(_)) {
                    let scope =
                        QuotaScope { rule, user: None, project: None, environment: None, queue: None, host: None };
                    lines.push((rule, *id, self.quota_line(&scope, *id, None, written.clone())));
                }
            }
        }
        let position =
            |rule: RuleId, id: ComplexId| cluster.rules[rule].limits.iter().position(|(limited, _)| *limited == id);
        lines.sort_indirectly_by_key(|(rule, id, _)| (*rule, position(*rule, *id)));
        let is_asked = |id: ComplexId| {
            query.resources.is_empty() || query.resources.iter().any(|name| cluster.complexes.find(name) == Some(id))
        };
        lines
            .into_iter()
            .filter(|(_, id, line)| is_asked(*id) && self.concerns(line, query))
            .map(|(.., line)| line)
            .collect()
    }

    fn quota_line(&self, scope: &QuotaScope, id: ComplexId, used: Option<String>, limit: String) -> QuotaLine {
        let rule = &self.cluster.rules[scope.rule];
        let (members, filters) = (reasons::members(scope, &self.cluster), rule.rule.filters());
        let only = |name: &str| Filter { included: vec![name.to_owned()], ..Filter::default() };
        let filters = std::array::from_fn(|at| members[at].map(only).or_else(|| filters[at].cloned()));
        QuotaLine { rule: rule.title.clone(), resource: self.cluster.complexes[id].name.clone(), used, limit, filters }
    }

    fn concerns(&self, line: &QuotaLine, query: &QuotaQuery) -> bool {
        let caller = [self.caller.name.clone()];
        line.filters.iter().zip(&query.members).enumerate().all(|(at, (filter, asked))| {
            let asked = if at == USERS && asked.is_empty() { &caller[..] } else { asked };
            let names = |entry: &str, name: &str| match at {
                USERS => self.cluster.names_user(entry, name, &user::group_of(name).unwrap_or_default()),
                HOSTS => self
                    .cluster
                    .hosts
                    .indices()
                    .any(|host| self.cluster.names_host(entry, host) && self.cluster.names_host(name, host)),
                _ => pattern::matches(entry, name),
            };
            let admits = |filter: &Filter, name: &String| {
                name == "*" || filter.admits(|entry| names(entry, name) || pattern::matches(name, entry))
            };
            filter.as_ref().is_none_or(|filter| asked.is_empty() || asked.iter().any(|name| admits(filter, name)))
        })
    }
}
