# A plug-in has every job requeued, so Slurm holds one whose node's Prolog has failed. It runs on the other node, once.
# options: --hosts 2
cat >"$SLURM_SCRATCH/job_submit.lua" <<'END'
function slurm_job_submit(job) job.requeue = 1 return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
END
printf '#!/bin/sh\n[ "$SLURMD_NODENAME" != node1 ]\n' >prolog && chmod +x prolog
slurm_with JobSubmitPlugins=lua "Prolog=$PWD/prolog"
qspool init --via slurm --partition main >/dev/null
qsub $Q sh -c 'echo $SLURMD_NODENAME >>ran' >/dev/null
await 'is_empty && [[ -z $(squeue -h) ]]'
is "$(<ran)" node2
