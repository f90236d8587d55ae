"""Canu finds the cell's resources by itself, and corrects made-up reads through jobs that submit jobs."""
# debian: canu
import gzip
import random
import re
import subprocess
from pathlib import Path

from checklib import jobs, sh, step, until


def write_reads(path):
    dice = random.Random(1)
    genome = "".join(dice.choices("ACGT", k=10_000))
    with open(path, "w") as file:
        for number in range(100):
            start = dice.randrange(len(genome) - 3000)
            read = "".join(base if dice.random() > 0.02 else dice.choice("ACGT") for base in genome[start:start + 3000])
            print(f">read{number}\n{read}", file=file)


def main():
    write_reads("reads.fasta")
    step("configure and submit")
    stages = ["meryl", "hap", "cormhap", "obtovl", "utgovl", "corovl", "ovb", "ovs", "cor", "red", "oea", "bat", "cns"]
    small = [f"{stage}{setting}" for stage in stages for setting in ("Memory=1", "Threads=2")]
    small += ["corMemory=2", "executiveMemory=1", "corOverlapper=ovl", "gnuplot=undef"]
    started = subprocess.run(["canu", "-correct", "-p", "tiny", "-d", "out", "genomeSize=10k", *small, "gridOptions=-V",
                              "-pacbio", "reads.fasta"], capture_output=True, text=True)
    assert started.returncode == 0, started.stderr
    assert re.search(r"Detected Sun Grid Engine memory resource '\w+'", started.stderr), started.stderr
    assert "Your job " in started.stdout + started.stderr, started.stderr

    step("its stages")
    until("the last stage", lambda: not jobs(), 140)
    corrected = Path("out/tiny.correctedReads.fasta.gz")
    assert corrected.exists(), Path("out/canu.out").read_text()[-3000:]
    assert gzip.decompress(corrected.read_bytes()).count(b">") > 10
    assert re.search(r"(?m)^taskid +1 *$", sh("qacct", "-j")), "no stage was an array"


if __name__ == "__main__":
    main()
