//! Configuration objects as `qconf` shows them.

use super::draft::no_such;
use super::{Outcome, Spool, refuse};
use crate::model::config::{Kind, Object};
use crate::model::ids::ComplexId;
use crate::model::pattern;
use crate::model::value::{Value, ValueType};
use crate::syntax::config::schema::Schema;
use crate::syntax::config::shape::Shape;
use crate::syntax::format;
use crate::syntax::resolve::instance_object;

impl Spool {
    pub(super) fn objects(&self, kind: Kind, names: &[String]) -> Outcome<Vec<Object>> {
        if names.is_empty() {
            let all = if kind == Kind::QuotaSet { self.config.all(kind).collect() } else { self.config.sorted(kind) };
            return Ok(all.into_iter().cloned().collect());
        }
        let mut objects = Vec::new();
        for name in names {
            let found = match kind {
                Kind::Queue => self.queues_matching(name),
                Kind::Host => Vec::from_iter(self.config.get(kind, name).map(|host| self.with_load_values(host))),
                _ => Vec::from_iter(self.config.get(kind, name).cloned()),
            };
            if found.is_empty() {
                return refuse(match kind {
                    Kind::Queue => format!("No cluster queue or queue instance matches the phrase \"{name}\""),
                    Kind::Project => format!("{name} is not known as a project"),
                    Kind::User => format!("{name} is not known as a user"),
                    Kind::Calendar | Kind::Environment => format!("{name} is not a {}", Schema::of(kind).noun),
                    Kind::HostGroup => format!("Host group \"{name}\" does not exist"),
                    Kind::UserSet => format!("denied: access list \"{name}\" does not exist"),
                    Kind::Settings => format!("configuration {name} not defined"),
                    _ => no_such(kind, name),
                });
            }
            objects.extend(found);
        }
        Ok(objects)
    }

    fn queues_matching(&self, wanted: &str) -> Vec<Object> {
        if !wanted.contains('@') {
            return self
                .config
                .sorted(Kind::Queue)
                .into_iter()
                .filter(|queue| pattern::matches(wanted, &queue.name))
                .cloned()
                .collect();
        }
        let instances = self.cluster.instances_matching(wanted).into_iter();
        instances.filter_map(|id| instance_object(&self.config, &self.cluster, &self.cluster.instances[id])).collect()
    }

    fn with_load_values(&self, host: &Object) -> Object {
        let (complexes, loads) = (&self.cluster.complexes, self.scheduler.loads());
        let values = self.cluster.host_id(&host.name).map_or(&loads.global, |id| &loads.hosts[id]);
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
}
