//! GPUs: what is known of each card, and what a job may ask of one.

use serde::{Deserialize, Serialize};

use super::ids::ComplexId;
use super::pattern::{Pattern, wildcard_matches};
use super::resource_map::{ResourceMap, cuda_name};
use super::value::ValueType;

/// Requests that choose among GPUs. Like other sites' names they need no complex, and one of the same name wins.
pub const MODEL: &str = "gpu_model";
pub const MEMORY: &str = "gpu_memory";

pub fn attribute_type(name: &str) -> Option<ValueType> {
    match name {
        MODEL => Some(ValueType::CaselessString),
        MEMORY => Some(ValueType::Memory),
        _ => None,
    }
}

/// A card, or a MIG instance on one, as `nvidia-smi` describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    /// The card's number, also for an instance on it.
    pub number: u32,
    /// Likewise.
    pub uuid: String,
    /// Empty if it is not known.
    pub model: String,
    /// In bytes, or zero.
    pub memory: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<MigInstance>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MigInstance {
    pub uuid: String,
    /// Those of its GPU instance and its compute instance, by which the driver names its devices.
    pub numbers: Option<(u32, u32)>,
}

/// Before driver 470 it has the card's UUID and two numbers behind slashes.
pub fn is_mig_uuid(text: &str) -> bool {
    text.starts_with("MIG-") && text.chars().all(|sign| sign.is_ascii_alphanumeric() || "-/".contains(sign))
}

impl Gpu {
    /// As it stands in a resource map and in `CUDA_VISIBLE_DEVICES`.
    pub fn id(&self) -> String {
        self.instance.as_ref().map_or_else(|| self.number.to_string(), |instance| instance.uuid.clone())
    }

    pub fn is_called(&self, name: &str) -> bool {
        match &self.instance {
            Some(instance) => instance.uuid == name,
            None => name.parse() == Ok(self.number) || (name.starts_with("GPU-") && self.uuid.starts_with(name)),
        }
    }

    /// A card that is sold with 24 GB reports a little less.
    pub fn nominal_memory(&self) -> u64 {
        const GIBIBYTE: u64 = 1 << 30;
        self.memory.max(self.memory.saturating_add(GIBIBYTE / 2) / GIBIBYTE * GIBIBYTE)
    }
}

/// One of the different ids in a host's resource map of GPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    pub complex: ComplexId,
    /// As the map has it.
    pub id: String,
    /// The same in every map that has this GPU.
    pub name: String,
    /// How often the map has it.
    pub sharers: u32,
    /// `None` if `nvidia-smi` has not described it.
    pub gpu: Option<Gpu>,
}

impl Card {
    /// GPUs of one kind can stand in for each other.
    pub fn kind(&self) -> (ComplexId, &str, u64) {
        (self.complex, self.model(), self.memory())
    }

    pub fn all_of(complex: ComplexId, map: &ResourceMap, inventory: &[Gpu]) -> Vec<Card> {
        let mut cards = indexmap::IndexMap::<&String, Card>::new();
        for id in &map.ids {
            let new = || {
                let gpu = inventory.iter().find(|gpu| gpu.is_called(cuda_name(id))).cloned();
                let name = gpu.as_ref().map_or_else(|| cuda_name(id).to_owned(), Gpu::id);
                Card { complex, id: id.clone(), name, sharers: 0, gpu }
            };
            cards.entry(id).or_insert_with(new).sharers += 1;
        }
        cards.into_values().collect()
    }

    pub fn memory(&self) -> u64 {
        self.gpu.as_ref().map_or(0, Gpu::nominal_memory)
    }

    pub fn model(&self) -> &str {
        self.gpu.as_ref().map_or("", |gpu| &gpu.model)
    }

    pub fn is_mig_instance(&self) -> bool {
        is_mig_uuid(&self.name)
    }
}

/// Whether it matters which of these cards a job gets, so that a count of the free ones does not say enough.
pub fn are_distinct(cards: &[Card]) -> bool {
    let Some(first) = cards.first() else { return false };
    !cards.iter().all(|card| card.sharers == 1 && card.kind() == first.kind())
}

/// What a job asks of each of its GPUs.
#[derive(Debug, Default)]
pub struct GpuFilter {
    /// In small letters.
    model: Option<Pattern>,
    memory: f64,
}

impl GpuFilter {
    /// From pairs of a name and a value. `None` if none of them is about GPUs.
    pub fn of<'a>(requests: impl Iterator<Item = (&'a str, &'a str)>) -> Option<GpuFilter> {
        let mut filter = None::<GpuFilter>;
        for (name, value) in requests {
            if name == MODEL {
                filter.get_or_insert_default().model = Pattern::parse(&value.to_lowercase()).ok();
            } else if name == MEMORY {
                let bytes = ValueType::Memory.parse(value).and_then(|value| value.number());
                filter.get_or_insert_default().memory = bytes.unwrap_or(0.0);
            }
        }
        filter
    }

    /// A wildcard may match the model's whole name or one word of it, so `A100` finds `NVIDIA A100-SXM4-40GB`.
    pub fn accepts(&self, card: &Card) -> bool {
        let has_model = |wanted: &Pattern| {
            let model = card.model().to_lowercase();
            let names = || [model.as_str()].into_iter().chain(model.split([' ', '-']));
            !model.is_empty() && wanted.holds(&|wildcard| names().any(|name| wildcard_matches(wildcard, name)))
        };
        card.memory() as f64 >= self.memory && self.model.as_ref().is_none_or(has_model)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_chosen_by_a_word_of_its_model_and_by_the_memory_that_it_is_sold_with() {
        let card = |model: &str, mebibytes: u64| {
            let gpu = Gpu { model: model.to_owned(), memory: mebibytes << 20, ..Gpu::default() };
            Card::all_of(ComplexId::new(0), &ResourceMap::parse("1").unwrap(), &[gpu]).remove(0)
        };
        let cards = [
            card("NVIDIA A100-SXM4-40GB", 40_960),
            card("NVIDIA A10", 23_028),
            card("GeForce RTX 4090", 24_564),
            card("", 0),
        ];
        for (name, value, accepted) in [
            (MODEL, "*A100*", [true, false, false, false]),
            (MODEL, "a10", [false, true, false, false]),
            (MODEL, "!A100", [false, true, true, false]),
            (MODEL, "A100|*RTX?4090", [true, false, true, false]),
            (MEMORY, "24G", [true, false, true, false]),
            (MEMORY, "41G", [false; 4]),
        ] {
            let filter = GpuFilter::of([(name, value)].into_iter()).unwrap();
            assert_eq!(cards.each_ref().map(|card| filter.accepts(card)), accepted, "{value}");
        }
    }
}
