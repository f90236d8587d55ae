# Commands sit out a restart of the service, and one user's crowd of waiters keeps nobody else waiting.
make_site
dispatcher() { pgrep -f '^qspool (__dispatcher|serve)'; }
serve() { on master bash -c 'ulimit -n 512; exec qspool serve --shared' & }
# shellcheck disable=SC2046
kill $(dispatcher) $(pgrep -f '^qspool __link')
await '! pgrep -f "^qspool __(link|dispatcher)"'
serve
await 'pgrep -f "^qspool serve" && alice qstat'
job=$(gated)
await '[[ -s ran ]]'

kill "$(dispatcher)"
await '! dispatcher'
alice qsub -terse -h $Q true >from-login &
from_login=$!
on alice@master qsub -terse -h $Q true >from-master &
from_master=$!
await '[[ $(pgrep -cf "^qsub -terse -h") == 2 ]]'
serve
wait $from_login && wait $from_master || exit
is "$(sort from-login from-master | xargs)" '2 3'

# At this limit, a user's share of a link is 32 streams.
alice sh -c "for i in \$(seq 100); do (qspool wait $job 2>/dev/null; echo \$? >>statuses) & done; wait" &
crowd=$!
await '[[ $(pgrep -cf "^qspool wait") == 100 ]]'
for user in alice bob; do says ' alice +r ' "$(on $user@login1 qstat -u alice)"; done
alice qdel 2 3 || exit
touch go
wait $crowd
is "$(sort statuses | uniq -c | xargs)" '100 3'

job=$(rm go ran && gated)
await '[[ -s ran ]]'
kill "$(dispatcher)"
await '! dispatcher'
says 'spool +broken' "$(alice qspool doctor)"
