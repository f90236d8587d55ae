# sbatch submits a job and then times out. Each task is found in Slurm, and is not submitted again.
wrap sbatch <<'END'
echo >>calls
"$real" "$@" >/dev/null
echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2
exit 1
END
PATH=$PWD/tools:$PATH qspool init --via slurm --partition main >/dev/null
qsub -t 1-2 $Q sh -c 'echo $SGE_TASK_ID >>ran' >/dev/null
await is_empty
is "$(sort ran | xargs), $(wc -l <calls) calls" '1 2, 2 calls'
