# Commands on three machines race for a spool that does not exist yet. Every acknowledged job is there, with a number of its own.
for host in login1 login2 node1; do
  on alice@$host sh -c "qspool scheduler manual; for n in \$(seq 25); do qsub -terse -h $Q true; done" >acknowledged.$host &
done
wait
numbers=$(cat acknowledged.* | grep -x '[0-9]*' | sort -n | xargs)
(($(wc -w <<<"$numbers") >= 25)) || exit 1
is "$(on alice@login1 qstat | awk 'NR > 2 { print $1 }' | xargs)" "$numbers"
