# A cluster of a federation is refused when it is added.
wrap scontrol <<<'[[ $* != "show federation" ]] || { echo "Federation: campus"; exit; }'
says federation "$(PATH=$PWD/tools:$PATH qspool host add farm --via slurm --partition main 2>&1)"
is "$(qconf -sel)" node1
