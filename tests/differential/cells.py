"""A cell of real Grid Engine and a spool of qspool, which are given the same commands in step.

Run as a program, this file is the end that stays inside a cell and runs them.
"""
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REFERENCE = Path(__file__).resolve().parent.parent / "reference"
TIMED_OUT = 124

# What differs between any two cells, or two moments.
MASKS = [
    (r"\d\d/\d\d/20[2]\d \d\d:\d\d:\d\d", "MM/DD/YYYY hh:mm:ss"),
    (r"202\d-\d\d-\d\dT\d\d:\d\d:\d\d", "YYYY-MM-DDThh:mm:ss"),
    (r"(?m)^(\w*(?:submission|start|qsub|end)_time:? +).* 202\d$", r"\1TIME"),
    (r"(<(?:JB_submission_time|JAT_start_time)>|name='start_time'>)\d+", r"\1TIME"),
    (r"(?m)^(delete_time +)\d{10}$", r"\1TIME"),
    (r"(?<![\d.])\d\.\d{5}(?![\d.])", "P.PPPPP"),
    (r"/tmp/(gridengine\.\w+|qspool\.\w+/root)", "$SGE_ROOT"),
    (r"/\S*(gridengine|qspool\.\w+/bin):/usr/sbin", "$PATH"),
]


@dataclass(frozen=True)
class Result:
    status: int
    output: str
    errors: str


class Cell:
    def __init__(self, kind: str, folder: Path, binary: Path) -> None:
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C.UTF-8", "TZ": "UTC", "USER": "root",
                       "LOGNAME": "root", "SHELL": "/bin/bash", "HOME": str(folder / "home"), "QSPOOL": str(binary),
                       "QSPOOL_SHARED": "1", "SET": "from outside", "EDITOR": "true"}
        command = [str(REFERENCE / f"with-{kind}"), "--hosts", "2", sys.executable, __file__]
        self.process = subprocess.Popen(command, cwd=folder, env=environment, text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, command: list[str]) -> None:
        assert self.process.stdin
        print(json.dumps(command), file=self.process.stdin, flush=True)

    def receive(self) -> Result:
        assert self.process.stdout
        status, *texts = json.loads(self.process.stdout.readline())
        for pattern, mask in MASKS:
            texts = [re.sub(pattern, mask, text) for text in texts]
        return Result(status, *texts)

    def run(self, *command: str) -> Result:
        self.send(list(command))
        return self.receive()

    def close(self) -> None:
        self.process.communicate()


class Cells:
    """Both work in one folder."""

    def __init__(self, folder: Path, binary: Path) -> None:
        self.folder = folder
        self.theirs, self.ours = Cell("gridengine", folder, binary), Cell("qspool", folder, binary)

    def run(self, *command: str) -> tuple[Result, Result]:
        self.theirs.send(list(command))
        self.ours.send(list(command))
        return self.theirs.receive(), self.ours.receive()

    def require(self, *command: str) -> tuple[Result, Result]:
        results = self.run(*command)
        if any(result.status for result in results):
            raise RuntimeError(f"{command} failed: {results}")
        return results

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_bytes(text.encode())

    def close(self) -> None:
        self.theirs.close()
        self.ours.close()


def serve() -> None:
    for line in sys.stdin:
        try:
            done = subprocess.run(json.loads(line), input=b"true\n", capture_output=True, timeout=20,
                                  env=os.environ | {"PWD": os.getcwd()})
            answer = [done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")]
        except subprocess.TimeoutExpired:
            answer = [TIMED_OUT, "", ""]
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve()
