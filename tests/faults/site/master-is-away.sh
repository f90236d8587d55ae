# A rebooted login node names its absent master and makes no spool. Waiters and waiting sessions sit the absence out.
# options: --hosts 3 on node3
make_site
qspool host add login2 --via ssh --login
alice qsub -sync y -cwd -o /dev/null -j y -b y "$GATED" &
waiter=$!
await '[[ -s ran ]]'
alice qspool logs -f 1 &
follower=$!
await 'pgrep -f "^qspool logs"'
alice qrsh -now n -hold_jid 1 echo attached >session &
session=$!
await '[[ $(states) == "r hqw" ]]'
site crash master
site crash login2
rm -r "$SITE"/disks/login2/tmp/*
site boot login2
touch go
for user in alice root; do
  (says 'the master "master" cannot be reached' "$(on $user@login2 qsub $Q true 2>&1)") &
  askers+=($!)
done
for asker in "${askers[@]}"; do wait "$asker" || exit; done
is "$(find "$SITE/export" "$SITE"/disks/login2 -name spool.db)" ''
site boot master
qspool init
wait $waiter
is $? 3
wait $follower || exit
wait $session
is "$? $(<session) $(on alice@login2 qsub -terse -h $Q true)" '0 attached 3'
