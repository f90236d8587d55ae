# The master, a login node and a compute node are each cut, crashed and booted while users submit. Nothing is lost or doubled.
# options: --hosts 3 on node3
export SGE_ROOT=$SITE/nfs/root
make_site
qspool host add login2 --via ssh --login
set_global max_unheard 00:00:05
install -m 666 /dev/null ran
submit() {
  until [[ -e enough ]]; do
    on "$1" qsub -terse -r n -cwd -o /dev/null -j y -b y 'echo $JOB_ID >>ran; sleep 0.3' 2>>errors || sleep 0.2
    sleep 0.1
  done >>"acknowledged.$1"
}
submit alice@login1 &
submit bob@login2 &
goes_on() {
  # shellcheck disable=SC2034
  local had=$(($(wc -l <acknowledged.alice@login1) + 3)) before=$(($(wc -l <ran) + 3))
  await 'all_are_up && (($(wc -l <acknowledged.alice@login1) > had && $(wc -l <ran) > before))'
}
goes_on
for host in login1 node1 master; do
  site cut $host
  await '! all_are_up'
  site mend $host
  goes_on
  site crash $host
  [[ $host == master ]] || await '! all_are_up'
  site boot $host
  # In a service's place.
  qspool init
  goes_on
done
touch enough
wait
await is_empty
qacct -j | awk '$1 == "jobnumber" { job = $2 } $1 == "failed" { print job, $2 }' | sort >accounted
sort acknowledged.* >acknowledged
echo "$(wc -l <acknowledged) acknowledged, $(wc -l <ran) ran, $(grep -vc ' 0$' accounted) lost with their node"
is "twice: $(uniq -d acknowledged; sort ran | uniq -d; cut -d' ' -f1 accounted | uniq -d)" 'twice: '
is "unaccounted: $(sort -u acknowledged ran | join -v1 - accounted)" 'unaccounted: '
is "never ran: $(grep ' 0$' accounted | join -v1 - <(sort ran))" 'never ran: '
is "failed otherwise: $(grep -Ev ' (0|19)$' accounted)" 'failed otherwise: '
(($(grep -vc ' 0$' accounted) <= 4))
