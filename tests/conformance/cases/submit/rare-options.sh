# The options that few jobs use are kept with the job, and shown by qstat -j and qstat -r.
quiet qconf -au root deadlineusers
echo true >job.sh
quiet qsub -h -t 1-3 job.sh
run qsub -h -a 203001011200 -dl 203101011200 -binding env striding:2:1:0,0 -C '#x' -e node1:e1 -hold_jid 1,foo \
  -hold_jid_ad 1 -i in -js 5 -l h_rt=0:1:0,a=lx*,mf=1G -soft -l h_vmem=1G -q all.q -hard -M a@b,c -m bes -masterq all.q \
  -notify -p -5 -pe smp 2-4,8 -r y -R y -t 1-3 -tc 2 job.sh
qstat -j 1,2 | grep -vE '^(sge_o|env_list|scheduling info| )'
run qstat -r
run qstat -r -ncb -s h -q all.q
sh_run "qstat -r -xml | grep -E 'req|pred|binding'"
run qsub -w w -h -l arch=other job.sh
