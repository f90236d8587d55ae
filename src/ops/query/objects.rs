//! Configuration objects as `qconf` shows them.

use crate::model::config::{Kind, Object};
use crate::model::ids::ComplexId;
use crate::model::pattern;
use crate::syntax::config::schema::may_submit;

use crate::model::value::{Value, ValueType};
use crate::ops::config::known_name;
use crate::ops::context::Context;

use crate::ops::{OpResult, deny};
use crate::protocol::{Denial, request};

use crate::state::Spool;
use crate::syntax::config::shape::Shape;
use crate::syntax::format;
use crate::syntax::resolve::instance_object;

pub(in crate::ops) fn whole_config(
    spool: &mut Spool,
    _: &Context,
    _: &request::WholeConfig,
) -> OpResult<Vec<(Kind, Object)>> {
    Ok(spool.config.objects().clone().into_objects())
}

pub(in crate::ops) fn objects(
    spool: &mut Spool,
    _: &Context,
    request::Objects { kind, names }: &request::Objects,
) -> OpResult<Vec<Object>> {
    let (kind, config) = (*kind, spool.config.objects());
    if names.is_empty() {
        let all = if kind == Kind::QuotaSet { config.all(kind).collect() } else { config.sorted(kind) };
        return Ok(all.into_iter().filter(|object| kind != Kind::SubmitHost || may_submit(object)).cloned().collect());
    }
    let mut objects = Vec::new();
    for name in names {
        let name = &if kind.is_of_hosts() { known_name(config, spool.naming(), kind, name) } else { name.clone() };
        let found = match kind {
            Kind::Queue => queues_matching(spool, name),
            Kind::QuotaSet => config.all(kind).filter(|set| pattern::matches(name, &set.name)).cloned().collect(),
            Kind::Host => Vec::from_iter(config.get(kind, name).map(|host| with_load_values(spool, host))),
            Kind::Environment => {
                let alias = spool.cluster().environment_by_alias(name).map(|id| &spool.cluster().environments[id].name);
                Vec::from_iter(config.get(kind, alias.unwrap_or(name)).cloned())
            }
            _ => Vec::from_iter(config.get(kind, name).cloned()),
        };
        // These two are looked for by pattern, and it is enough that one name finds something.
        if found.is_empty() && !matches!(kind, Kind::Queue | Kind::QuotaSet) {
            return deny(Denial::NoObjectToShow(kind, name.clone()));
        }
        objects.extend(found);
    }
    if objects.is_empty() { deny(Denial::NoObjectToShow(kind, names.join(","))) } else { Ok(objects) }
}

fn queues_matching(spool: &Spool, wanted: &str) -> Vec<Object> {
    let (config, cluster) = (spool.config.objects(), spool.cluster());
    if wanted.contains('@') {
        let instances = cluster.instances_matching(wanted).into_iter();
        instances.filter_map(|id| instance_object(config, cluster, &cluster.instances[id])).collect()
    } else {
        config.sorted(Kind::Queue).into_iter().filter(|queue| pattern::matches(wanted, &queue.name)).cloned().collect()
    }
}

fn with_load_values(spool: &Spool, host: &Object) -> Object {
    let (complexes, loads) = (&spool.cluster().complexes, spool.scheduler().loads());
    let values = spool.cluster().host_id(&host.name).map_or(&loads.global, |id| &loads.hosts[id]);
    let print = |(id, value): (&ComplexId, &Value)| match (value, &complexes[*id]) {
        (Value::Number(bytes), complex) if complex.kind == ValueType::Memory => {
            format!("{}={:.6}M", complex.name, bytes / 1024.0 / 1024.0)
        }
        (value, complex) => format!("{}={}", complex.name, format::value(complex.kind, value)),
    };
    let processors = complexes.find("num_proc").and_then(|id| values.get(&id)?.number()).unwrap_or(0.0);
    host.clone()
        .with("load_values", Shape::Pairs.join(values.iter().map(print).collect()))
        .with("processors", processors.to_string())
}
