//! The file in which a shepherd leaves its run's latest usage for others to read.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::model::run::Usage;
use crate::msgpack;

/// It is written over in place, so a reader never finds it empty.
pub fn write(path: &Path, usage: &Usage) {
    let file = File::options().write(true).create(true).truncate(false).open(path);
    let _ = file.and_then(|file| file.write_all_at(&msgpack::encode(usage), 0));
}

/// As the run's shepherd last sampled it.
pub fn read(path: &Path) -> Option<Usage> {
    msgpack::decode(&fs::read(path).ok()?).ok()
}
