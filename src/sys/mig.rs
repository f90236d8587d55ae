//! The MIG instances that cards are divided into. `nvidia-smi --query-gpu` does not know them.

use crate::model::gpu::{Gpu, MigInstance, is_mig_uuid};

/// `listing` is what `nvidia-smi -L` prints, and `report_on` gives what `-q` prints for a card.
pub(super) fn instances(listing: &[String], cards: &[Gpu], report_on: impl Fn(u32) -> Vec<String>) -> Vec<Gpu> {
    let (mut instances, mut card, mut report) = (Vec::new(), None, None);
    for line in listing {
        match Vec::from_iter(line.split([' ', '\t', ':', '(', ')']).filter(|word| !word.is_empty()))[..] {
            ["GPU", number, ..] => (card, report) = (cards.iter().find(|card| card.is_called(number)), None),
            ["MIG", profile, "Device", index, "UUID", uuid] if is_mig_uuid(uuid) => {
                let Some(card) = card else { continue };
                let numbers = numbers_of(index, report.get_or_insert_with(|| report_on(card.number)));
                instances.push(Gpu {
                    model: format!("{} MIG {profile}", card.model),
                    memory: memory_of(profile).unwrap_or(0),
                    instance: Some(MigInstance { uuid: uuid.to_owned(), numbers }),
                    ..card.clone()
                });
            }
            _ => {}
        }
    }
    instances
}

/// A profile is like `3g.20gb`, `1c.3g.20gb` or `1g.10gb+me`.
fn memory_of(profile: &str) -> Option<u64> {
    let gibibytes: u16 = profile.split_once("gb")?.0.rsplit('.').next()?.parse().ok()?;
    Some(u64::from(gibibytes) << 30)
}

/// Under `MIG Device`, the report has its `Index`, `GPU Instance ID` and `Compute Instance ID` in this order.
fn numbers_of(index: &str, report: &[String]) -> Option<(u32, u32)> {
    let fields = report.iter().filter_map(|line| line.split_once(':')).map(|(key, value)| (key.trim(), value.trim()));
    let mut rest = fields.skip_while(|field| *field != ("Index", index));
    let mut number = |wanted: &str| rest.find(|(key, _)| *key == wanted)?.1.parse().ok();
    Some((number("GPU Instance ID")?, number("Compute Instance ID")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_get_their_cards_model_and_their_profiles_memory() {
        let lines = |text: &str| Vec::from_iter(text.lines().map(str::to_owned));
        let listing = "GPU 0: Tesla T4 (UUID: GPU-a)\nGPU 1: NVIDIA A100 (UUID: GPU-b)
  MIG 1c.3g.20gb  Device  0: (UUID: MIG-c1)\n  MIG 1g.5gb+me Device 1: (UUID: MIG-GPU-b/13/0)";
        let report = "MIG Device\n Index : 0\n GPU Instance ID : 2\n Compute Instance ID : 1\n Shared
MIG Device\n Index : 1\n GPU Instance ID : 13\n Compute Instance ID : 0";
        let cards =
            [(0, "T4"), (1, "A100")].map(|(number, model)| Gpu { number, model: model.into(), ..Gpu::default() });
        let found = instances(&lines(listing), &cards, |card| lines(if card == 1 { report } else { "" }));
        let outline = |gpu: &Gpu| {
            format!("{} {} {} {:?}", gpu.id(), gpu.model, gpu.memory >> 30, gpu.instance.as_ref().unwrap().numbers)
        };
        assert_eq!(
            Vec::from_iter(found.iter().map(outline)),
            ["MIG-c1 A100 MIG 1c.3g.20gb 20 Some((2, 1))", "MIG-GPU-b/13/0 A100 MIG 1g.5gb+me 5 Some((13, 0))"]
        );
    }
}
