# qhost -F adds resources, -l and -u narrow the listing, and -ncb drops three columns.
# hosts: 2
. "$CONFORMANCE/objects.sh"
listing() { qhost "$@" | sed -E '/^node/s/ +[0-9.]+[KMGT]?\b/ N/g'; }
add_consumable lic 3
give node2 slots=2
run listing -ncb -F arch,lic,slots
run listing -l h=node2 -q
run listing -u nobody
sh_run "qhost -xml -F lic,slots -h node2 | grep resource"
refused nosuch qhost -h nosuch
run qselect -U root -l slots=3
