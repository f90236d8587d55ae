# Written by qspool install.
for name in qacct qalter qconf qdel qhold qhost qlogin qmod qquota qrdel qresub qrls qrsh qrstat qrsub qselect qstat qsub qspool
    complete -c $name -e
end
function __qspool_complete
    set -l typed (commandline -ct)
    qspool __complete (commandline -opc) "$typed" 2>/dev/null
end
complete -c qacct -c qalter -c qconf -c qdel -c qhold -c qhost -c qlogin -c qmod -c qquota -c qrdel -c qresub -c qrls -c qrsh -c qrstat -c qrsub -c qselect -c qstat -c qsub -c qspool -n '__qspool_complete | string length -q' -f -a '(__qspool_complete)'
