# A job whose node's Prolog fails runs on the other node, with one record, and its successor only after it.
# options: --hosts 2
printf '#!/bin/sh\n[ "$SLURMD_NODENAME" != node1 ]\n' >prolog && chmod +x prolog
slurm_with "Prolog=$PWD/prolog"
qspool init --via slurm --partition main >/dev/null
qsub $Q sh -c 'echo first $SLURMD_NODENAME >>ran' >/dev/null
qsub -hold_jid 1 $Q sh -c 'echo second >>ran' >/dev/null
await is_empty
is "$(xargs <ran), $(qacct -j 1 | grep -c ^failed) record" 'first node2 second, 1 record'
