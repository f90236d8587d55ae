//! NVIDIA's cards, as `nvidia-smi` reports them. It numbers them by their place on the PCI bus.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::dialogue::Dialogue;
use crate::model::collections::InsertAll;

/// The first call after a boot loads the driver, which is slow.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(2);
/// An idle card shows some memory as used too, for its driver or a display.
const IDLE_MEBIBYTES: f64 = 512.0;

/// WSL2 keeps it in a folder that not every `PATH` has.
pub fn find_tool() -> Option<PathBuf> {
    let usual = ["/usr/bin/nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi"].map(PathBuf::from);
    super::find_program("nvidia-smi").or_else(|| usual.into_iter().find(|tool| tool.is_file()))
}

/// The cards' numbers. A tool that fails prints words, and so finds none.
pub fn discover(tool: &Path) -> Vec<String> {
    let rows = query(tool, "--query-gpu=index,uuid", DISCOVERY_PATIENCE);
    rows.into_iter().filter_map(|row| row.into_iter().next()).filter(|index| index.parse::<u32>().is_ok()).collect()
}

/// The numbers and UUIDs of the cards in use. From a container only their memory shows it.
pub fn in_use(tool: &Path) -> BTreeSet<String> {
    let computing: BTreeSet<String> =
        query(tool, "--query-compute-apps=gpu_uuid", PATIENCE).into_iter().flatten().insert_all();
    let is_used = |row: &Vec<String>| {
        row.get(1).is_some_and(|uuid| computing.contains(uuid))
            || row.get(2).and_then(|used| used.parse::<f64>().ok()).is_some_and(|used| used > IDLE_MEBIBYTES)
    };
    let cards = query(tool, "--query-gpu=index,uuid,memory.used", PATIENCE);
    cards.into_iter().filter(is_used).flat_map(|row| row.into_iter().take(2)).insert_all()
}

fn query(tool: &Path, question: &str, patience: Duration) -> Vec<Vec<String>> {
    let mut command = Command::new(tool);
    command.args([question, "--format=csv,noheader,nounits"]).stderr(Stdio::null());
    let (deadline, Ok(mut dialogue)) = (Instant::now() + patience, Dialogue::start(command)) else { return Vec::new() };
    let lines = std::iter::from_fn(|| dialogue.listen(deadline).ok());
    lines.map(|line| String::from_utf8_lossy(&line).split(',').map(|cell| cell.trim().to_owned()).collect()).collect()
}
