# 1,000 tasks each finish once or are accounted as lost, while workers are cancelled and time out, and all else is killed.
# options: --hosts 2
sed -i 's/^ReturnToService.*/&\nKillWait=2/' "$SLURM_CONF"
slurm_with
qspool init --via slurm --partition main --workers 2 --worker-time 1m --worker-idle 3 >/dev/null
echo 'echo $JOB_ID.$SGE_TASK_ID >>began; sleep 0.4; echo $JOB_ID.$SGE_TASK_ID >>finished' >task.sh
# The long one is there when a worker's time is up.
echo '[ $RESTARTED = 0 ] || exit 0; sleep 300' >long.sh
qsub -V -t 1-500 -r y $Q sh task.sh >/dev/null
qsub -V -t 1-500 -r n $Q sh task.sh >/dev/null
running() { squeue -h -t R -o %i | head -1; }
progress() { local now; now=$(cat finished 2>/dev/null | wc -l); await "(( \$(wc -l <finished) >= $now + $1 ))"; }
ours() { pkill -KILL -f "^qspool __$1 $SGE_ROOT/"; }

# Slurm saves its state within 5 s, and forgets and kills any job that is younger.
progress 200
pkill -KILL slurmctld
progress 8
slurmctld-wlm
progress 60
is "$(qspool events | grep -c 'was lost')" 0

for _ in 1 2; do
  progress 30 && scancel "$(running)"
  progress 30 && ours link
  progress 30 && ours dispatcher
  qstat >/dev/null
  progress 30 && pkill -KILL -x srun
  progress 30 && pkill -KILL -o -f "qspool __worker"
  # Its tasks end unheard.
  progress 30 && ours dispatcher && ours link && sleep 0.6 && scancel "$(running)"
  qstat >/dev/null
done
qsub -V -p 10 -r y $Q sh long.sh >/dev/null
await '(($(qstat | grep -c " sh ") <= 1))'
await is_empty
says 'ended in TIMEOUT' "$(qspool events --job 3)"

python3 - <<'END' || exit 1
import collections, os
began, finished = (collections.Counter(open(name).read().split()) for name in ("began", "finished"))
ends = collections.defaultdict(list)
for line in open(os.environ["SGE_ROOT"] + "/default/common/accounting"):
    if not line.startswith("#"):
        fields = line.split(":")
        ends[f"{fields[5]}.{fields[35]}"].append((int(fields[11]), int(fields[12])))
lost = 0
for task in (f"{job}.{task}" for job in (1, 2) for task in range(1, 501)):
    losses = [end for end in ends[task] if end[0] == 19]
    successes = ends[task].count((0, 0))
    lost += len(losses)
    facts = task, ends[task], began[task], finished[task]
    assert len(losses) + successes == len(ends[task]), facts
    assert successes == 1 if task.startswith("1.") else len(ends[task]) == 1, facts
    assert successes <= finished[task] <= began[task] <= len(ends[task]), facts
print(lost, "runs were lost;", sum(count > 1 for count in finished.values()), "of those had finished")
assert 0 < lost < 60
END
