"""hyperqueue_tasks.py COUNT FILE: runs so many trivial tasks on two workers of HyperQueue's library, and then makes the file."""
import sys

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig


def main(count: int, ended: str) -> None:
    with LocalCluster(worker_config=WorkerConfig(cores=4)) as cluster:
        cluster.start_worker(WorkerConfig(cores=4))
        job, client = Job(), cluster.client()
        # Through a shell, as `qsub -b y` runs them. Its own wait looks only once a second, so the last task makes the file.
        others = [job.program(["bash", "-c", "true"], stdout=None, stderr=None) for _ in range(count - 1)]
        job.program(["touch", ended], stdout=None, stderr=None, deps=others)
        client.wait_for_jobs([client.submit(job)])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
