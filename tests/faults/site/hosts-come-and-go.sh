# A host changes its role only when it is named alone, and one that is removed forgets the site, or its administrator hears why not.
# options: --hosts 3
make_site
roles() { qspool host list | awk 'NR > 1 { print $1 ":" $4 }' | xargs; }
has_record() { [[ -n $(on "$1" ls /var/spool/qspool-sites) ]]; }
site cut node3
said=$(qspool host add login1 node3 --via ssh -- -o ConnectTimeout=1 2>&1)
says 'node3 was not added' "$said"
says '"login1" already exists' "$said"
says 'already exists' "$(qspool host add login1 --via local 2>&1)"
is "$(roles)" 'login1:login node1:4 node2:4'

says 'warning: these hosts are one machine: alias node1' "$(qspool host add alias --via ssh --address node1 2>&1)"
says 'one machine.*: alias node1' "$(qspool doctor)"
qspool host remove alias

qspool host add node2 --via ssh --login || exit
qspool host add login1 --via ssh --slots 2 || exit
is "$(roles) $(on alice@node2 qrsh -now n -l h=login1 hostname)" 'login1:2 node1:4 node2:login login1'
qconf -ds node2
says 'node2 .* no submit host' "$(qspool host list)"

# By now the agents are idle, and have long been silent.
sleep 6
qspool host remove node2 login1
await '! has_record node2 && ! has_record login1'
site crash node1
await '! all_are_up'
says 'node1 cannot be reached, so it was not told' "$(qspool host remove node1 2>&1)"
