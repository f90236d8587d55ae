"""gridmap: a map over DRMAA, then Ctrl-C, after which it opens its session anew to end the jobs."""
import os
import signal
import subprocess
import sys
from pathlib import Path

from checklib import expect, jobs, sh, step, until, until_dead, until_empty, written

WORK = """
import os, time

def square(n):
    return n * n

def linger(n):
    with open(f"pid.{n}", "w") as file:
        print(os.getpid(), file=file)
    time.sleep(300)
"""
MAP = """
import os, sys
import gridmap, work
print(gridmap.grid_map(getattr(work, sys.argv[1]), [1, 2, 3], temp_dir=os.environ["TMPDIR"], require_cluster=True))
"""


def main():
    os.environ.update(SEND_ERROR_MAIL="False", CREATE_PLOTS="False", CHECK_FREQUENCY="1", HEARTBEAT_FREQUENCY="1")
    Path("work.py").write_text(WORK)
    Path("map.py").write_text(MAP)

    step("map")
    expect(sh(sys.executable, "map.py", "square").strip(), "[1, 4, 9]")
    until_empty()

    step("Ctrl-C ends the session's jobs, and no other")
    bystander = sh("qsub", "-terse", "-h", "-b", "y", "true").strip()
    mapper = subprocess.Popen([sys.executable, "map.py", "linger"], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    pid = written("pid.1")
    mapper.send_signal(signal.SIGINT)
    mapper.wait(60)
    until("only the other job", lambda: [job["JB_job_number"] for job in jobs()] == [bystander])
    until_dead(pid)


if __name__ == "__main__":
    main()
