# A job over two hosts, slot by slot; and the summary's further columns.
# hosts: 2
. "$CONFORMANCE/objects.sh"
set_sched queue_sort_method=seqno
quiet qconf -mattr queue seq_no 1 all.q@node2
quiet qsub -pe mpi 5 -b y sleep 300
await_running 1
quiet qmod -d all.q@node2
run qstat -g t
run qstat -f
sh_run "qstat -g c -ext | sed -E '3,\$s/^(.{31}).{8}/\1    LOAD/'"
sh_run "qstat -g c -ext -xml | grep -v '<load>'"
sh_run "qstat -F slots,h_rt -xml -q all.q@node2 | grep -v load_avg"
sh_run "qstat -F | grep -E '^.q[fc]:' | head -23"
qhost -q -j | sed -E '/^node/s/ +[0-9.]+[KMGT]?\b/ N/g'
