//! NVIDIA's GPUs, as `nvidia-smi` reports them. It numbers them by their place on the PCI bus.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::dialogue::Dialogue;
use crate::model::collections::InsertAll;

/// The first call after a boot loads the driver, which is slow.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(2);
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

/// The ids of the GPUs that the mask leaves visible. A tool that fails prints words, and so finds none.
pub fn discover(tool: &Path, mask: Option<&str>) -> Vec<String> {
    let mut gpus = query(tool, "--query-gpu=index,uuid", DISCOVERY_PATIENCE);
    gpus.retain(|gpu| gpu.first().is_some_and(|index| index.parse::<u32>().is_ok()));
    match mask {
        Some(mask) => visible(&gpus, mask),
        None => gpus.into_iter().filter_map(|gpu| gpu.into_iter().next()).collect(),
    }
}

/// As CUDA reads a mask: numbers, beginnings of UUIDs and MIG instances, up to the first entry that names nothing.
fn visible(gpus: &[Vec<String>], mask: &str) -> Vec<String> {
    let mut ids = Vec::new();
    for entry in mask.split(',').map(str::trim) {
        let is_meant = |gpu: &&Vec<String>| {
            gpu[0] == entry || (entry.starts_with("GPU-") && gpu.get(1).is_some_and(|uuid| uuid.starts_with(entry)))
        };
        let is_instance =
            entry.starts_with("MIG-") && entry.chars().all(|sign| sign.is_ascii_alphanumeric() || "-/".contains(sign));
        let id = match gpus.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [gpu] => gpu[0].clone(),
            _ if is_instance && !gpus.is_empty() => entry.to_owned(),
            _ => break,
        };
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    ids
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

fn query(tool: &Path, question: &str, patience: Duration) -> Vec<Vec<String>> {
    let mut command = Command::new(tool);
    command.args([question, "--format=csv,noheader,nounits"]).stderr(Stdio::null());
    let (deadline, Ok(mut dialogue)) = (Instant::now() + patience, Dialogue::start(command)) else { return Vec::new() };
    let lines = std::iter::from_fn(|| dialogue.listen(deadline).ok());
    lines.map(|line| String::from_utf8_lossy(&line).split(',').map(|cell| cell.trim().to_owned()).collect()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mask_is_read_as_cuda_reads_it() {
        let gpus = [["0", "GPU-aa1"], ["1", "GPU-aa2"], ["2", "GPU-b"]].map(|gpu| gpu.map(str::to_owned).to_vec());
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
