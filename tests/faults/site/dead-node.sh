# Jobs leave a node that is cut off as in Grid Engine. When it returns the old copies are killed, and change nothing.
make_site
qmod -d all.q@node2
automatic=$(gated -r y) plain=$(gated -r n) pushed=$(gated -r y) forced=$(gated -r n)
await '[[ $(states) == "r r r r" && $(wc -l <ran) == 4 ]]'
qmod -e all.q@node2
set_global max_unheard 00:00:05
site cut node1
# This one is asked for before the node is known to be down.
says "Pushed rescheduling of job $pushed on host node1" "$(qmod -rj "$pushed")"
await '[[ $(qselect -qs u) == all.q@node1 ]]'
says "The job $plain is not restartable" "$(qmod -rj "$plain")"
says "Forced rescheduling of job $forced on host node1" "$(qmod -f -rj "$forced")"
await '[[ $(states) == "r r Rr Rr" ]]'
set_global reschedule_unknown 00:00:02
await '[[ $(states) == "Rr r Rr Rr" && $(wc -l <ran) == 7 ]]'
site mend node1
await all_are_up
for job in $automatic $pushed $forced; do await "! kill -0 $(pid_of "$job" node1)"; done
is "$(states)" 'Rr r Rr Rr'
touch go
await is_empty
for job in $automatic $pushed $forced; do
  is "$(accounted "$job" hostname) $(accounted "$job" failed)" 'node1 node2 25 0'
done
is "$(accounted "$plain" exit_status) $(grep -c "^$plain " ran)" '3 1'
