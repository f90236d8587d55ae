//! Quota sets. Disabled ones are checked too, so that enabling one cannot fail.

use super::Resolved;
use super::fields::Fields;
use crate::model::cluster::Cluster;
use crate::model::config::{Config, Kind};
use crate::model::ids::ComplexId;
use crate::model::pattern;
use crate::model::queue::Instance;
use crate::model::quota::{ActiveRule, Allowance, Rule};
use crate::syntax::config::object::check_name;
use crate::syntax::config::quota;

pub fn resolve(config: &Config, cluster: &mut Cluster) -> Resolved<()> {
    for fields in config.all(Kind::QuotaSet).map(|set| Fields::of(config, Kind::QuotaSet, set)) {
        let mut active: Vec<ActiveRule> = Vec::new();
        for (number, rule) in (1..).zip(quota::rules(fields.object).map_err(|problem| fields.error("limit", problem))?)
        {
            if let Some(name) = &rule.name {
                check_name(Kind::QuotaSet, name).map_err(|problem| fields.error("limit", problem))?;
            }
            let title = rule.title(&fields.object.name, number);
            if active.iter().any(|earlier| earlier.title == title) {
                return Err(fields.error("limit", format!("two rules are called \"{title}\"")));
            }
            let limits = rule
                .limits
                .iter()
                .map(|(name, limit)| allowance(&fields, cluster, &rule, name, limit))
                .collect::<Resolved<_>>()?;
            let covers = cluster.instances.iter().map(|instance| covers(cluster, &rule, instance)).collect();
            active.push(ActiveRule { title, rule, limits, covers });
        }
        if active.is_empty() {
            return Err(fields.error(None, "a set needs at least one rule"));
        }
        if fields.truth("enabled")? {
            cluster.quota_sets.push(cluster.rules.len()..cluster.rules.len() + active.len());
            cluster.rules.extend(active);
        }
    }
    Ok(())
}

fn allowance(
    fields: &Fields<'_>,
    cluster: &Cluster,
    rule: &Rule,
    name: &str,
    limit: &str,
) -> Resolved<(ComplexId, Allowance)> {
    let complex = fields.complex("limit", &cluster.complexes, name)?;
    if !limit.contains('$') {
        return Ok((complex, Allowance::Fixed(fields.value("limit", &cluster.complexes, complex, limit)?)));
    }
    let one_host = |host: &str| !host.starts_with('@') && !pattern::is_pattern(host);
    if !rule.hosts.as_ref().is_some_and(|hosts| hosts.each || matches!(&hosts.included[..], [host] if one_host(host))) {
        return Err(fields
            .error("limit", format!("the formula \"{limit}\" needs a rule for each host, such as \"hosts {{*}}\"")));
    }
    Ok((complex, Allowance::Formula(fields.formula("limit", &cluster.complexes, limit)?)))
}

fn covers(cluster: &Cluster, rule: &Rule, instance: &Instance) -> bool {
    rule.queues.as_ref().is_none_or(|queues| queues.admits(|entry| pattern::matches(entry, &instance.name.queue)))
        && rule.hosts.as_ref().is_none_or(|hosts| hosts.admits(|entry| cluster.names_host(entry, instance.host)))
}
