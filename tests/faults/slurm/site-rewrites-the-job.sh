# A plug-in replaces a job's comment, name and folder. It stays one job, across a restart of the link too, and can be deleted.
cat >"$SLURM_SCRATCH/job_submit.lua" <<'END'
function slurm_job_submit(job) job.comment = "a|b\nc"; job.name = "theirs"; job.work_dir = "/run" return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
END
slurm_with JobSubmitPlugins=lua
qspool init --via slurm --partition main >/dev/null
qsub $Q sh -c 'echo >>ran; until [ -e go ]; do sleep 0.1; done' >/dev/null
await '[[ $(states) == r ]]'
qsub -pe smp 4 $Q sleep 300 >/dev/null
pkill -KILL -f '^qspool __link'
touch go
await '[[ $(states) == r && $(qstat) == *sleep* ]]'
qdel 2
await 'is_empty && [[ -z $(squeue -h) ]]'
is "$(wc -l <ran) run, $(squeue -h -t all -o %i | wc -l) in Slurm" '1 run, 2 in Slurm'
