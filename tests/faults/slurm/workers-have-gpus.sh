# A worker has the GPUs and the memory that Slurm gives it, and hands them out to its tasks.
sed -i 's/^NodeName=.*/& Gres=gpu:3/; s/CR_CPU$/CR_CPU_Memory/' "$SLURM_CONF"
echo 'Name=gpu File=/dev/null,/dev/zero,/dev/full' >"$SLURM_SCRATCH/gres.conf"
# Slurm's daemons read a node's Gres only under their own names.
for daemon in slurmctld slurmd; do eval "$daemon-wlm() { (exec -a $daemon $(type -P $daemon-wlm) \"\$@\"); }"; done
slurm_with GresTypes=gpu DefMemPerCPU=100
qspool init --via slurm --partition main --workers 1 --worker-slots 3 --worker-gpus 2 --slots 20 >/dev/null
cat >job.sh <<'END'
echo "$JOB_NAME $(squeue -h -j $SLURM_JOB_ID -o %j) [$CUDA_VISIBLE_DEVICES]" >>ran
until [ -e go ]; do sleep 0.1; done
END
qsub -V -N card -t 1-3 -l gpu=1 $Q sh job.sh >/dev/null
qsub -V -N plain $Q sh job.sh >/dev/null
await '[[ $(states) == "r r r qw" && $(wc -l <ran) == 3 ]]'
is "$(sort ran | xargs)" 'card qspool-worker [0] card qspool-worker [1] plain qspool-worker []'
touch go
await is_empty
rm go ran

# It has found 300 MB.
qsub -V -N half -t 1-2 -l mem_free=200M $Q sh job.sh >/dev/null
qsub -V -N large -l mem_free=400M $Q sh job.sh >/dev/null
await '[[ $(states) == "r r qw" && $(wc -l <ran) == 2 ]]'
is "$(cut -d' ' -f1,2 ran | sort | xargs)" 'half qspool-worker large large'
