# While sbatch sleeps at MaxJobCount, and while squeue hangs too, jobs are cancelled and their ends are heard.
sed -i '/^MaxJobCount/d; /^MaxArraySize/d' "$SLURM_CONF"
slurm_with MaxJobCount=4 # it keeps one record spare
wrap squeue <<<'while [[ -e hang ]]; do sleep 0.1; done'
PATH=$PWD/tools:$PATH qspool init --via slurm --partition main --slots 20 >/dev/null
for n in 1 2 3; do qsub $Q sh -c "until [ -e go$n ]; do sleep 0.1; done" >/dev/null; done
await '[[ $(states) == "r r r" ]]'
qsub $Q touch ran >/dev/null
await 'pgrep -x sbatch'
sbatch=$(pgrep -x sbatch)
qdel 1 4
touch go2
await '[[ $(states) == r ]]'
touch hang go3
await is_empty
is "$(pgrep -x sbatch)" "$sbatch"
