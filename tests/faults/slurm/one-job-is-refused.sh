# A plug-in keeps refusing an array, with the words of a passing limit. The user's next job runs all the same.
cat >"$SLURM_SCRATCH/job_submit.lua" <<'END'
function slurm_job_submit(job) return job.name == "big" and slurm.ESLURM_ACCOUNTING_POLICY or slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
END
slurm_with JobSubmitPlugins=lua
qspool init --via slurm --partition main --slots 40 >/dev/null
qsub -N big -t 1-30 $Q true >/dev/null
qsub $Q touch ran >/dev/null
await '[[ -e ran ]]'
says 'waits until Slurm takes it' "$(qstat -j 1)"
