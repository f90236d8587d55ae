//! NVIDIA's GPUs, as `nvidia-smi` reports them. It numbers them by their place on the PCI bus.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use indexmap::IndexSet;

use super::dialogue::Dialogue;
use super::mig;
use crate::model::collections::InsertAll;
use crate::model::gpu::{self, Gpu};
use crate::model::gpu_use::{GpuReading, GpuReadings};

/// The first call after a boot loads the driver, which is slow.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(20);
/// Starts wait for this answer.
const PATIENCE: Duration = Duration::from_secs(2);
/// Without persistence mode, each call sets the idle cards up anew.
const READING_PATIENCE: Duration = Duration::from_secs(10);
/// An idle GPU shows some memory as used too, for its driver or a display.
const IDLE_MEBIBYTES: f64 = 512.0;

/// WSL2 keeps it in a folder that not every `PATH` has.
pub fn find_tool() -> Option<PathBuf> {
    let usual = ["/usr/bin/nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi"].map(PathBuf::from);
    super::find_program("nvidia-smi").or_else(|| usual.into_iter().find(|tool| tool.is_file()))
}

/// `CUDA_VISIBLE_DEVICES`, by which whoever started us has said which GPUs are ours.
pub fn inherited_mask() -> Option<String> {
    std::env::var_os("CUDA_VISIBLE_DEVICES").map(|mask| mask.to_string_lossy().into_owned())
}

#[derive(Clone, Debug, Default)]
pub struct Discovered {
    /// Those that jobs can have, and that the mask leaves visible. A card in MIG mode is there with its instances only.
    pub ids: Vec<String>,
    /// All cards and instances.
    pub inventory: Vec<Gpu>,
}

/// A tool that fails prints words, and so finds none. Each question stands alone, since one field that an older driver
/// lacks makes a whole query fail.
pub fn discover(tool: &Path, mask: Option<&str>) -> Discovered {
    let by_card = |fields: &str| {
        let rows = query(tool, &format!("--query-gpu=index,{fields}"), DISCOVERY_PATIENCE).into_iter();
        Vec::from_iter(rows.filter_map(|mut row| Some((row.first()?.parse::<u32>().ok()?, row.split_off(1)))))
    };
    let card = |(number, uuid): (u32, Vec<String>)| Gpu { number, uuid: uuid.concat(), ..Gpu::default() };
    let mut inventory = Vec::from_iter(by_card("uuid").into_iter().map(card));
    if inventory.is_empty() {
        return Discovered::default();
    }
    for (number, row) in by_card("memory.total,name") {
        if let (Some(card), [mebibytes, name @ ..]) =
            (inventory.iter_mut().find(|card| card.number == number), &row[..])
        {
            (card.memory, card.model) =
                (mebibytes.parse::<u32>().map_or(0, |size| u64::from(size) << 20), name.join(" "));
        }
    }
    let mut divided = by_card("mig.mode.current");
    divided.retain(|(_, mode)| mode.concat() == "Enabled");
    let mut instances = mig::instances(&lines(tool, &["-L"], DISCOVERY_PATIENCE), &inventory, |card| {
        lines(tool, &["-q", "-i", &card.to_string()], DISCOVERY_PATIENCE)
    });
    let usable = |id: String| {
        let on_card = instances.iter().filter(|instance| id.parse() == Ok(instance.number));
        let parts = Vec::from_iter(on_card.map(Gpu::id));
        if parts.is_empty() && divided.iter().all(|(number, _)| id.parse() != Ok(*number)) { vec![id] } else { parts }
    };
    let named = mask.map_or_else(|| inventory.iter().map(Gpu::id).collect(), |mask| visible(&inventory, mask));
    let ids = Vec::from_iter(named.into_iter().flat_map(usable).collect::<IndexSet<_>>());
    inventory.append(&mut instances);
    Discovered { ids, inventory }
}

/// As CUDA reads a mask: numbers, beginnings of UUIDs and MIG instances, up to the first entry that names nothing.
fn visible(cards: &[Gpu], mask: &str) -> Vec<String> {
    let mut ids = IndexSet::new();
    for entry in mask.split(',').map(str::trim) {
        ids.insert(match Vec::from_iter(cards.iter().filter(|card| card.is_called(entry)))[..] {
            [card] => card.id(),
            _ if gpu::is_mig_uuid(entry) => entry.to_owned(),
            _ => break,
        });
    }
    ids.into_iter().collect()
}

/// The numbers and UUIDs of the GPUs in use. From a container only their memory shows it.
pub fn in_use(tool: &Path) -> BTreeSet<String> {
    let computing: BTreeSet<String> =
        query(tool, "--query-compute-apps=gpu_uuid", PATIENCE).into_iter().flatten().insert_all();
    let is_used = |row: &Vec<String>| {
        row.get(1).is_some_and(|uuid| computing.contains(uuid))
            || row.get(2).and_then(|used| used.parse::<f64>().ok()).is_some_and(|used| used > IDLE_MEBIBYTES)
    };
    let gpus = query(tool, "--query-gpu=index,uuid,memory.used", PATIENCE);
    gpus.into_iter().filter(is_used).flat_map(|row| row.into_iter().take(2)).insert_all()
}

/// What a card cannot measure is `[N/A]` or `[Not Supported]`.
pub fn read(tool: &Path) -> GpuReadings {
    let taken = super::now();
    let reading = |row: Vec<String>| {
        let [number, mebibytes, percent] = &row[..] else { return None };
        Some(GpuReading {
            number: number.parse().ok()?,
            memory_used: mebibytes.parse::<u32>().ok().map(|size| u64::from(size) << 20),
            utilisation: percent.parse::<u8>().ok().map(|percent| f64::from(percent) / 100.0),
        })
    };
    let rows = query(tool, "--query-gpu=index,memory.used,utilization.gpu", READING_PATIENCE);
    GpuReadings { taken, cards: rows.into_iter().filter_map(reading).collect() }
}

fn query(tool: &Path, question: &str, patience: Duration) -> Vec<Vec<String>> {
    let rows = lines(tool, &[question, "--format=csv,noheader,nounits"], patience);
    rows.iter().map(|row| row.split(',').map(|cell| cell.trim().to_owned()).collect()).collect()
}

fn lines(tool: &Path, arguments: &[&str], patience: Duration) -> Vec<String> {
    let mut command = Command::new(tool);
    command.args(arguments).stderr(Stdio::null());
    let (deadline, Ok(mut dialogue)) = (Instant::now() + patience, Dialogue::start(command)) else { return Vec::new() };
    let lines = std::iter::from_fn(|| dialogue.listen(deadline).ok());
    lines.map(|line| String::from_utf8_lossy(&line).into_owned()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mask_is_read_as_cuda_reads_it() {
        let gpus = [(0, "GPU-aa1"), (1, "GPU-aa2"), (2, "GPU-b")].map(|(number, uuid)| super::Gpu {
            number,
            uuid: uuid.to_owned(),
            ..Default::default()
        });
        for (mask, ids) in [
            ("2, 0", "2 0"),
            ("1,1", "1"),
            ("0,-1,2", "0"),
            ("GPU-b,GPU-aa2", "2 1"),
            ("GPU-aa", ""),
            ("MIG-c4", "MIG-c4"),
            ("NoDevFiles", ""),
            ("", ""),
        ] {
            assert_eq!(super::visible(&gpus, mask).join(" "), ids, "{mask}");
        }
    }
}
