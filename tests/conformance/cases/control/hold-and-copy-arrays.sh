# qhold, qrls and qresub take whole arrays and -u; a hold on a running job shows as hr.
# slots: 2
quiet qsub -t 1-5 -b y sleep 300
await_running 2
run qhold 1
run states
run qrls -u root
run qhold 1 -t 4-5
run qstat
sh_run 'qresub -h u 1 | grep ^Your'
run qhold 99
run qrls nosuch
