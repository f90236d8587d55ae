//! A stand-in for `nvidia-smi` that answers any query, in the forms that NVIDIA's manuals give.

use crate::cell::Cell;

/// Its cards are the lines of the file `cards`: index, name, MiB, MiB used, utilisation, and the MIG profiles if there are any.
const SCRIPT: &str = r#"#!/bin/sh
exec awk -F'|' -v question="$1" '
  question == "-L" {
    printf "GPU %s: %s (UUID: GPU-u%s)\n", $1, $2, $1
    for (at = 1; at <= split($6, profiles, " "); at++) printf "  MIG %-11s Device  %d: (UUID: MIG-u%s-%d)\n", profiles[at], at - 1, $1, at - 1
  }
  question ~ /^--query-gpu=/ {
    value["index"] = $1; value["uuid"] = "GPU-u" $1; value["name"] = $2; value["memory.total"] = $3; value["memory.used"] = $4
    value["utilization.gpu"] = NF > 5 ? "[N/A]" : $5; value["mig.mode.current"] = NF > 5 ? "Enabled" : "[N/A]"
    count = split(substr(question, 13), fields, ",")
    for (at = 1; at <= count; at++) printf "%s%s", value[fields[at]], at < count ? ", " : "\n"
  }' 'CARDS'
"#;

/// It must come before the spool is made.
pub fn install(cell: &Cell, cards: &[&str]) {
    cell.write("bin/nvidia-smi", SCRIPT.replace("CARDS", cell.path("cards").to_str().unwrap()));
    set_cards(cell, cards);
}

pub fn set_cards(cell: &Cell, cards: &[&str]) {
    cell.write("cards.new", cards.iter().enumerate().map(|(at, card)| format!("{at}|{card}\n")).collect::<String>());
    cell.ok("mv cards.new cards");
}
