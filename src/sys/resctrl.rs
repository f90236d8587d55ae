//! The kernel's resctrl file system. We never mount it, write `tasks` or `schemata`, or touch others' groups.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::machine::read;
use crate::model::cache::{Domain, Hardware, MEBIBYTE, Sampling};
use crate::model::collections::InsertAll;
use crate::model::value::ValueType;

const PREFIX: &str = "qspool-";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Missing {
    #[error(
        "this processor or kernel cannot monitor its cache, as most virtual machines cannot (there is nothing in {}). Collect rows on one that can; `qspool cache fit` works anywhere", .0.display())]
    Hardware(PathBuf),
    #[error("resctrl is not mounted. As root: mount -t resctrl resctrl {}", .0.display())]
    Mount(PathBuf),
    #[error("resctrl is mounted, but this processor offers it no L3 monitoring")]
    Monitoring,
}

/// CPUs of one domain that are read together.
#[derive(Debug, PartialEq)]
pub struct Unit {
    pub cpus: Vec<usize>,
    pub domain: u32,
    /// Its monitoring group, or the root.
    group: PathBuf,
}

pub struct Resctrl {
    root: PathBuf,
    pub hardware: Hardware,
}

fn entries(folder: &Path, prefix: &str) -> Vec<(String, PathBuf)> {
    let named =
        |entry: fs::DirEntry| Some((entry.file_name().to_str()?.strip_prefix(prefix)?.to_owned(), entry.path()));
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(named).collect()
}

fn number<T: std::str::FromStr>(path: PathBuf) -> Option<T> {
    read(path).trim().parse().ok()
}

/// `0-3,8`
fn cpu_list(group: &Path) -> BTreeSet<usize> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse::<u16>().ok()?..=last.parse().ok()?)
    };
    read(group.join("cpus_list")).trim().split(',').filter_map(range).flatten().map(usize::from).insert_all()
}

fn domains(cpus: &Path, root: &Path) -> Vec<Domain> {
    let mut found = BTreeMap::<u32, (f64, BTreeMap<Option<u32>, Vec<usize>>)>::new();
    for (cpu, folder) in
        entries(cpus, "cpu").into_iter().filter_map(|(name, folder)| Some((name.parse().ok()?, folder)))
    {
        let last_level = entries(&folder.join("cache"), "index")
            .into_iter()
            .find(|(_, cache)| number(cache.join("level")) == Some(3));
        let size = |cache: &Path| ValueType::Memory.parse(read(cache.join("size")).trim())?.number();
        if let Some((id, bytes)) = last_level.and_then(|(_, cache)| number(cache.join("id")).zip(size(&cache))) {
            let core = number(folder.join("topology/core_id")).or(Some(cpu as u32));
            found.entry(id).or_insert((bytes, BTreeMap::new())).1.entry(core).or_default().push(cpu);
        }
    }
    // Allocation may have narrowed what the root group can fill.
    let sizes = read(root.join("size")).replace(' ', "");
    let allowed =
        sizes.lines().find_map(|line| line.strip_prefix("L3:").or(line.strip_prefix("L3DATA:"))).unwrap_or_default();
    let domain = |(id, (bytes, cores)): (u32, (f64, BTreeMap<_, Vec<usize>>))| {
        let narrowed = allowed.split(';').find_map(|entry| entry.strip_prefix(&format!("{id}="))?.parse().ok());
        let mut cores: Vec<_> = cores.into_values().collect();
        for threads in &mut cores {
            threads.sort_unstable();
        }
        Domain { id, mebibytes: bytes.min(narrowed.unwrap_or(bytes)) / MEBIBYTE, cores }
    };
    found.into_iter().map(domain).collect()
}

impl Resctrl {
    pub fn find(sampling: &Sampling) -> Result<Resctrl, Missing> {
        let root = super::path(&sampling.resctrl).to_owned();
        let domains = domains(super::path(&sampling.cpus), &root);
        let model = read("/proc/cpuinfo")
            .lines()
            .find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim().to_owned()));
        if !root.is_dir() {
            // The kernel makes the mount point only where the processor has the feature.
            Err(Missing::Hardware(root))
        } else if domains.is_empty() {
            Err(Missing::Hardware(super::path(&sampling.cpus).join("cpu*/cache")))
        } else if !root.join("info").is_dir() {
            Err(Missing::Mount(root))
        } else if !root.join("info/L3_MON").is_dir() {
            Err(Missing::Monitoring)
        } else {
            Ok(Resctrl { root, hardware: Hardware { model: model.unwrap_or_default(), domains } })
        }
    }

    pub fn events(&self) -> Vec<String> {
        read(self.root.join("info/L3_MON/mon_features"))
            .lines()
            .filter(|name| !name.ends_with("_config"))
            .map(str::to_owned)
            .collect()
    }

    pub fn whole_domains(&self) -> Vec<Unit> {
        let whole = |domain: &Domain| Unit { cpus: domain.cores.concat(), domain: domain.id, group: self.root.clone() };
        self.hardware.domains.iter().map(whole).collect()
    }

    /// One core each, merged evenly until they need no more than half of the monitoring ids.
    fn plan(&self) -> Option<Vec<Unit>> {
        let groups = self.root.join("mon_groups");
        let mut free = cpu_list(&self.root);
        // Taking a CPU would take it from the group that has it.
        for (_, other) in entries(&groups, "").iter().filter(|(name, _)| !name.starts_with(PREFIX)) {
            free = &free - &cpu_list(other);
        }
        let usable = |domain: &Domain| {
            domain.cores.iter().filter(|core| core.iter().all(|cpu| free.contains(cpu))).cloned().collect()
        };
        let cores: Vec<Vec<Vec<usize>>> = self.hardware.domains.iter().map(usable).collect();
        let ids = number::<usize>(self.root.join("info/L3_MON/num_rmids"))? / 2;
        let most = cores.iter().map(Vec::len).max()?;
        let size = (1..=most).find(|size| cores.iter().map(|own| own.len().div_ceil(*size)).sum::<usize>() <= ids)?;
        let mut units = Vec::new();
        for (domain, own) in self.hardware.domains.iter().zip(&cores) {
            let parts = own.len().div_ceil(size);
            for part in 0..parts {
                let cpus = own[part * own.len() / parts..(part + 1) * own.len() / parts].concat();
                units.push(Unit { cpus, domain: domain.id, group: groups.join(format!("{PREFIX}{}", units.len())) });
            }
        }
        Some(units)
    }

    /// Groups that an earlier sampler has left are used again. It fails with the reason.
    pub fn make_units(&self, make_folder: impl Fn(&Path) -> io::Result<()>) -> Result<Vec<Unit>, String> {
        let units = self.plan().ok_or("there are too few monitoring ids or free CPUs")?;
        self.remove_units(&units);
        let make = |unit: &Unit| {
            if !unit.group.is_dir() {
                make_folder(&unit.group)?;
            }
            fs::write(
                unit.group.join("cpus_list"),
                unit.cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(",") + "\n",
            )
        };
        units.iter().try_for_each(make).map(|()| units).map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::ResourceBusy => "no monitoring id is free".to_owned(),
            _ => format!("groups cannot be made: {}", super::describe(&error)),
        })
    }

    pub fn remove_units(&self, kept: &[Unit]) {
        for (_, group) in entries(&self.root.join("mon_groups"), PREFIX) {
            if kept.iter().all(|unit| unit.group != group) {
                let _ = fs::remove_dir(group);
            }
        }
    }
}

impl Unit {
    pub fn exists(&self) -> bool {
        self.group.is_dir()
    }

    /// `None` for a word such as `Unavailable`, and for a missing file.
    pub fn read(&self, event: &str) -> Option<u64> {
        number(self.group.join(format!("mon_data/mon_L3_{:02}/{event}", self.domain)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Domains 0 and 4, each with five cores of two threads.
    fn machine(folder: &Path, files: &[(&str, &str)]) -> Result<Resctrl, Missing> {
        let write = |name: &str, text: &str| {
            fs::create_dir_all(folder.join(name).parent().unwrap())
                .and_then(|()| fs::write(folder.join(name), text))
                .unwrap();
        };
        for (cpu, core) in (0..20).map(|cpu| (cpu, cpu % 10)) {
            write(&format!("cpus/cpu{cpu}/topology/core_id"), &core.to_string());
            for (name, text) in
                [("2/level", "2"), ("3/level", "3"), ("3/size", "32768K\n"), ("3/id", if core < 5 { "0" } else { "4" })]
            {
                write(&format!("cpus/cpu{cpu}/cache/index{name}"), text);
            }
        }
        for (name, text) in files {
            write(&format!("resctrl/{name}"), text);
        }
        let path = |name| crate::sys::bytes(folder.join(name));
        Resctrl::find(&Sampling { resctrl: path("resctrl"), cpus: path("cpus"), ..Sampling::default() })
    }

    #[test]
    fn what_is_missing_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let found = [&[][..], &[("nothing", "")], &[("info/L3/cbm_mask", "ff")]]
            .map(|files| machine(folder.path(), files).err().unwrap());
        assert_eq!(
            found,
            [
                Missing::Hardware(folder.path().join("resctrl")),
                Missing::Mount(folder.path().join("resctrl")),
                Missing::Monitoring
            ]
        );
    }

    #[test]
    fn units_share_half_of_the_ids_and_leave_others_cpus_alone() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            ("info/L3_MON/num_rmids", "9\n"),
            ("info/L3_MON/mon_features", "llc_occupancy\nmbm_total_bytes_config\n"),
            ("cpus_list", "0-19\n"),
            ("size", "    L3:0=33554432;4=13421772\n"),
            ("mon_groups/theirs/cpus_list", "9"),
        ];
        let resctrl = machine(folder.path(), &files).unwrap();
        assert_eq!(resctrl.events(), ["llc_occupancy"]);
        assert_eq!(
            resctrl.hardware.domains.iter().map(|domain| domain.mebibytes.round()).collect::<Vec<_>>(),
            [32.0, 13.0]
        );
        for code in [libc::ENOSPC, libc::EBUSY] {
            assert_eq!(
                resctrl.make_units(|_| Err(io::Error::from_raw_os_error(code))),
                Err("no monitoring id is free".into())
            );
        }
        let units = resctrl.make_units(|path| fs::create_dir(path)).unwrap();
        let lists: Vec<_> = units.iter().map(|unit| read(unit.group.join("cpus_list"))).collect();
        assert_eq!(lists, ["0,10,1,11\n", "2,12,3,13,4,14\n", "5,15,6,16\n", "7,17,8,18\n"]);
        assert_eq!(resctrl.make_units(|_| unreachable!()).as_ref(), Ok(&units));
        for (text, value) in [("Unavailable\n", None), ("Error\n", None), ("Unassigned\n", None), ("0\n", Some(0))] {
            machine(folder.path(), &[("mon_groups/qspool-2/mon_data/mon_L3_04/llc_occupancy", text)]).unwrap();
            assert_eq!((units[2].read("llc_occupancy"), units[2].read("mbm_total_bytes")), (value, None));
        }
    }
}
