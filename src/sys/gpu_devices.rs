//! Which of NVIDIA's device files a job with certain GPUs must not open.
//!
//! A card's file has a minor number that need not be the card's number in `nvidia-smi`. The driver tells it under `/proc`.

use std::fs;
use std::path::Path;

use super::device_filter::Barred;
use super::machine::read;
use crate::model::gpu::Gpu;

/// As the kernel's list of devices reserves it. The minor numbers 254 and 255 are files that all jobs need.
const CARDS_MAJOR: u32 = 195;
const LAST_CARD_MINOR: u32 = 253;
/// The capabilities before it are for configuring and monitoring MIG.
const FIRST_INSTANCE_MINOR: u32 = 3;

/// It bars nothing if one of the job's own cards cannot be told from the others.
pub fn barred_beside(own: &[Gpu], proc: &Path) -> Vec<Barred> {
    let Some(minors) = own.iter().map(|gpu| minor_of(gpu, proc)).collect::<Option<Vec<u32>>>() else {
        return Vec::new();
    };
    let instances = other_instances(own, &minors, proc);
    [Barred { major: CARDS_MAJOR, minors: 0..=LAST_CARD_MINOR, except: minors }].into_iter().chain(instances).collect()
}

fn minor_of(gpu: &Gpu, proc: &Path) -> Option<u32> {
    let Ok(folders) = fs::read_dir(proc.join("driver/nvidia/gpus")) else { return Some(gpu.number) };
    // They are called after the cards' places on the bus, by which those are numbered.
    let mut folders = Vec::from_iter(folders.flatten().map(|entry| entry.path()));
    folders.sort();
    let reports = Vec::from_iter(folders.iter().map(|folder| read(folder.join("information"))));
    let field = |report: &str, key| report.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()));
    let report = if gpu.uuid.is_empty() {
        reports.get(gpu.number as usize)?
    } else {
        reports.iter().find(|report| field(report, "GPU UUID:").as_ref() == Some(&gpu.uuid))?
    };
    field(report, "Device Minor:")?.parse().ok()
}

/// Instances on one card share its file, and each needs two capability files besides.
fn other_instances(own: &[Gpu], minors: &[u32], proc: &Path) -> Option<Barred> {
    let number_of = |list: &str, name: &str| {
        let mut pairs = list.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        pairs.find(|pair| pair.contains(&name))?.iter().find_map(|word| word.parse().ok())
    };
    own.iter().find(|gpu| gpu.instance.is_some())?;
    let (capabilities, mut except) = (read(proc.join("driver/nvidia-caps/mig-minors")), Vec::new());
    for (gpu, card) in own.iter().zip(minors) {
        if let Some(instance) = &gpu.instance {
            let (gi, ci) = instance.numbers?;
            except.push(number_of(&capabilities, &format!("gpu{card}/gi{gi}/access"))?);
            except.push(number_of(&capabilities, &format!("gpu{card}/gi{gi}/ci{ci}/access"))?);
        }
    }
    let major = number_of(&read(proc.join("devices")), "nvidia-caps")?;
    Some(Barred { major, minors: FIRST_INSTANCE_MINOR..=i32::MAX as u32, except })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu::MigInstance;

    #[test]
    fn minor_numbers_come_from_the_driver() {
        let proc = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("driver/nvidia/gpus/0000:07:00.0/information", "GPU UUID: \t GPU-a\nDevice Minor: \t 2\n"),
            ("driver/nvidia/gpus/0000:3b:00.0/information", "GPU UUID: \t GPU-b\nDevice Minor: \t 0\n"),
            (
                "driver/nvidia-caps/mig-minors",
                "config 1\ngpu0/gi1/access 12\ngpu2/gi1/access 282\ngpu2/gi1/ci0/access 283\n",
            ),
            ("devices", "Character devices:\n195 nvidia\n234 nvidia-caps-imex-channels\n237 nvidia-caps\n"),
        ] {
            fs::create_dir_all(proc.path().join(file).parent().unwrap()).unwrap();
            fs::write(proc.path().join(file), text).unwrap();
        }
        let allowed = |number, uuid: &str, numbers: Option<_>| {
            let instance = numbers.map(|numbers| MigInstance { uuid: "MIG-c".to_owned(), numbers });
            let barred =
                barred_beside(&[Gpu { number, uuid: uuid.to_owned(), instance, ..Gpu::default() }], proc.path());
            Vec::from_iter(barred.into_iter().map(|rule| (rule.major, rule.except)))
        };
        assert_eq!(allowed(0, "GPU-b", None), [(195, vec![0])]);
        assert_eq!(allowed(0, "", None), [(195, vec![2])]);
        assert_eq!(allowed(0, "GPU-gone", None), []);
        assert_eq!(allowed(0, "GPU-a", Some(Some((1, 0)))), [(195, vec![2]), (237, vec![282, 283])]);
        assert_eq!(allowed(0, "GPU-a", Some(None)), [(195, vec![2])]);
    }
}
