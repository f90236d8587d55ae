# Requested limits become the job's own, some of them once for each slot, and -binding pins it.
echo 'for limit in t f d s c v; do echo "$limit $(ulimit -S$limit) $(ulimit -H$limit)"; done' >limits.sh
quiet qsub -sync y -cwd -j y -o limits -S /bin/bash -pe smp 2 \
  -l s_cpu=50,h_cpu=100,h_fsize=1M,h_data=1G,h_stack=16M,h_core=1M,s_vmem=1G,h_vmem=2G limits.sh
run cat limits
quiet qsub -sync y -cwd -j y -N bound -o bound -binding linear:1 -b y 'echo $SGE_BINDING | wc -w; nproc'
sh_run 'uniq bound | wc -l'
quiet qsub -sync y -cwd -N terminal -o terminal -pty y -b y 'test -t 1 && echo terminal'
sh_run "tr -d '\r' <terminal"
run qsub -sync y -l h_rt=1 -b y sleep 100
