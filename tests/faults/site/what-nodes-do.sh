# Sensors, GPUs, binding, limits and the cache sampler work on each node, and parallel tasks follow their job.
cat >"$SITE/bin/nvidia-smi" <<'END'
#!/bin/sh
case $(hostname)$1 in
  node1--query-gpu=index,uuid) printf '%s, GPU-%s\n' 0 a 1 b ;;
  node1--query-gpu=index,uuid,memory.used) printf '%s, GPU-%s, %s\n' 0 a 9000 1 b 3 ;;
  node2--query-gpu=index,uuid) echo '0, GPU-c' ;;
esac
END
printf '#!/bin/sh\nwhile read -r line && [ -z "$line" ]; do printf "begin\\n$(hostname):where:$(hostname)\\nnode1:other:1\\nend\\n"; done\n' >sensor
printf '#!/bin/sh\nwhile read -r line && [ -z "$line" ]; do printf "begin\\nglobal:licences:5\\nend\\n"; done\n' >/var/spool/only-here
chmod +x "$SITE/bin/nvidia-smi" sensor /var/spool/only-here
make_site
is "$(alice qrsh -l gpu=1,h=node1 printenv CUDA_VISIBLE_DEVICES) $(alice qrsh -l gpu=1,h=node2 printenv CUDA_VISIBLE_DEVICES)" '1 0'

{ qconf -sc && printf '%s\n' 'where where STRING == YES NO NONE 0' 'licences licences INT <= YES NO 0 0'; } >complexes
qconf -Mc complexes
set_global load_sensor "$PWD/sensor,/var/spool/only-here" execd_params 'H_MEMORYLOCKED=48K,S_DESCRIPTORS=300,H_DESCRIPTORS=400'
is "$(alice qrsh -now n -l where=node2,licences=5 'hostname; ulimit -Sl; ulimit -Sn; ulimit -Hn' | xargs)" 'node2 48 300 400'
says 'H_LOCKS takes a number' "$(set_global execd_params H_LOCKS=many 2>&1)"

bound=$(gated -binding linear:1 -l h=node1)
await '[[ -s ran ]]'
cores() { alice qrsh -binding linear:1 -l h="$1" taskset -pc '$$' | awk '{ print $NF }'; }
first=$(taskset -pc "$(pid_of "$bound" node1)" | awk '{ print $NF }')
is "$(cores node2)" "$first"
if (($(qhost -h node1 | awk 'END { print $5 }') > 1)); then [[ $(cores node1) != "$first" ]] || exit; fi

for cpu in $(seq 0 $(($(nproc --all) - 1))); do
  mkdir -p "cpus/cpu$cpu/cache/index3"
  (cd "cpus/cpu$cpu/cache/index3" && echo 3 >level && echo 32768K >size && echo 0 >id)
done
resctrl=$SITE/disks/node1/spool/resctrl
mkdir -p "$resctrl"/{info/L3_MON,mon_data/mon_L3_00}
(cd "$resctrl" && echo 0-4095 >cpus_list && echo 1 >info/L3_MON/num_rmids && echo llc_occupancy >info/L3_MON/mon_features &&
  echo 2097152 >mon_data/mon_L3_00/llc_occupancy)
qspool cache on --resctrl /var/spool/resctrl --cpus cpus --interval 0.1
await 'alice qsub -sync y -N hungry -l h=node1 $Q timeout 1 yes; qspool cache export | grep -q alice/NONE/hungry'
says 'node1: whole domains' "$(qspool cache status)"
qspool cache off
qdel "$bound"
await is_empty

cat >spread.sh <<'JOB'
for n in 1 2; do qrsh -inherit -nostdin -cwd node2 'ulimit -Hn >limit; echo $$ >>tasks; exec sleep 300' & done
until [ "$(wc -l <tasks)" = 2 ]; do sleep 0.1; done
qrsh -inherit -nostdin node2 true 2>third
for n in 1 2 3 4 5; do qrsh -inherit -nostdin node1 true || exit; done
touch ready
wait
JOB
job=$(alice qsub -terse -cwd -o /dev/null -j y -pe mpi 6 -masterq all.q@node1 spread.sh)
await '[[ -e ready ]]'
says "executing task of job $job failed: execution daemon on host \"node2\" didn't accept task" "$(<third)"
is "$(<limit)" 400
stopped() { ps -o state= -p "$(paste -sd, tasks)" | grep -c T; }
alice qmod -sj "$job"
await '[[ $(stopped) == 2 ]]'
alice qmod -usj "$job"
await '[[ $(stopped) == 0 ]]'
qmod -sq all.q@node2
await '[[ $(stopped) == 2 ]]'
alice qdel "$job"
await '! ps -p $(paste -sd, tasks)'
