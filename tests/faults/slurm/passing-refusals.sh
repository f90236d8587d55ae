# Tasks wait out a drained partition and a submit limit, say why, and sbatch is called ever more rarely.
wrap sbatch <<'END'
echo $EPOCHREALTIME >>calls
[[ ! -e limit ]] || { printf 'sbatch: error: %s\n' AssocGrpSubmitJobsLimit 'Batch job submission failed: Job violates accounting/QOS policy' >&2; exit 1; }
END
PATH=$PWD/tools:$PATH qspool init --via slurm --partition main --slots 12 >/dev/null
touch limit
qsub -t 1-12 $Q sh -c 'echo >>ran' >/dev/null
await '(($(wc -l <calls) >= 3))'
is "$(awk 'NR == 1 { first = $1 } NR == 3 { print ($1 - first >= 3) }' calls)" 1
says 'waits until Slurm takes it: .*AssocGrpSubmitJobsLimit' "$(qstat -j 1)"
scontrol update PartitionName=main State=DRAIN
rm limit
await 'qstat -j 1 | grep "inactive or drain"'
qdel 1.12
scontrol update PartitionName=main State=UP
await is_empty
is "$(wc -l <ran)" 11
