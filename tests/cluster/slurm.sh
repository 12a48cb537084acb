#!/usr/bin/env bash
# Run on the switch, in the folder of hosts.sh. Starts Slurm with its controller on n1, and n2 and
# n3 as nodes of 2 cores, tracking processes as Slurm does by default. CGROUP names an empty cgroup
# of the version 1 freezer, in which each node gets a tree of its own.
# Usage: slurm.sh CGROUP
set -euo pipefail
cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=n1
SlurmUser=root
AuthInfo=socket=$PWD/munge.sock,cred_expire=10 # the wait after a requeue
StateSaveLocation=$PWD/local
SlurmdSpoolDir=$PWD/local
SlurmctldPidFile=$PWD/local/slurmctld.pid
SlurmdPidFile=$PWD/local/slurmd.pid
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd-%n.log
TmpFS=$PWD/local
ProctrackType=proctrack/cgroup
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SlurmdParameters=config_overrides
NodeName=n[2-3] CPUs=2 RealMemory=8000
PartitionName=normal Nodes=ALL Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF
printf '%s\n' CgroupPlugin=cgroup/v1 "CgroupMountpoint=$PWD/local/cgroup" >cgroup.conf
echo "export SLURM_CONF=$PWD/slurm.conf" >>login

mungekey --create --keyfile=munge.key
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.sock" \
    --pid-file="$PWD/munge.pid" --log-file="$PWD/munge.log" --seed-file="$PWD/munge.seed"
./ssh n1 slurmctld -c
for node in n2 n3; do
    ./ssh $node "cd local && mkdir -p all cgroup/freezer && mount -t cgroup -o freezer none all &&
        mkdir all/$1/$node && mount --bind all/$1/$node cgroup/freezer && umount all && slurmd"
done
