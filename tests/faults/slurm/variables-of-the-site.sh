# What a TaskProlog exports reaches the job, beside the job's own search paths.
mkdir local
printf '#!/bin/sh\necho export SCRATCH=/scratch/job\necho export PATH=/site:$PATH\necho export TMPDIR=%s/local\n' "$PWD" >prolog
chmod +x prolog
slurm_with "TaskProlog=$PWD/prolog"
qspool init --via slurm --partition main >/dev/null
SCRATCH=/login qsub -sync y -V -cwd -j y -o out -b y 'echo $SCRATCH $PATH $TMPDIR' >/dev/null
is "$(<out)" "/scratch/job /site:$PATH $PWD/local/1.1.all.q"
