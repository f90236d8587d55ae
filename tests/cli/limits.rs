//! Input past a stated limit is refused by name, in little memory.

use crate::cell::Cell;

#[test]
fn what_is_too_large_or_too_deep_is_refused_within_a_gigabyte() {
    let cell = Cell::new();
    cell.write("options", "-@ options\n");
    cell.write("directives.sh", "#$ -l h_rt=1\n".repeat(200_000));
    cell.write("variables.sh", format!("#$ -v NAME={}\n", "x".repeat(200_000)));
    let nested = format!("{}a{}", "(".repeat(5000), ")".repeat(5000));
    let environment = "ulimit -s 65536; for name in V{1..45}; do export $name=$(printf %0100000d 0); done";
    for (command, cause) in [
        ("qsub /dev/zero", "16 MiB"),
        ("qsub </dev/zero", "16 MiB"),
        ("qsub -@ /dev/zero -b y true", "16 MiB"),
        ("qconf -Aq /dev/zero", "16 MiB"),
        ("qspool config apply /dev/zero", "16 MiB"),
        ("qsub -@ options -b y true", "64"),
        ("qsub directives.sh", "1 MiB"),
        ("qsub variables.sh", "131071"),
        (&format!("{environment}; qsub -V -b y true"), "4194304"),
        ("qsub -t 1-2000000000 -b y true", "10000000"),
        ("qsub -t 1-75001 -b y true", "75000"),
        ("qsub -l $(seq -s, -f 'r%g=1' 2000) -b y true", "1000"),
        (&format!("qsub -l 'arch={nested}' -b y true"), "32 deep"),
        (&format!("qstat -q '{nested}'"), "32 deep"),
        ("head -c 1000000 /dev/zero | tr '\\0' '[' >deep.yaml; qspool config apply deep.yaml", "deep.yaml"),
    ] {
        cell.refused(&format!("ulimit -v 1000000; {command}"), cause);
    }
    assert_eq!(cell.states(), "");
}
