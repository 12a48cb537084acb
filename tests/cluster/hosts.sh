#!/usr/bin/env bash
# Usage: unshare --net --pid --fork --kill-child --mount-proc hosts.sh FOLDER HOST...
# Makes hosts, each with its own name, address, /dev/shm and local disk (FOLDER/local), on a bridge
# that leads nowhere else. Writes FOLDER/ssh, which runs a command on one. This is the first process
# of its PID namespace, so when its standard input closes, everything on the hosts ends.
set -euo pipefail
folder=$1
cd "$folder"
mkdir local
printf '127.0.0.1 localhost\n' >hosts
printf 'passwd: files\ngroup: files\nhosts: files\n' >nsswitch.conf
for file in hosts nsswitch.conf; do mount --bind $file /etc/$file; done
ip link add switch up type bridge

# Like the real one, it passes on a login's variables and not its caller's.
export -p | grep -v PWD= >login
cat >ssh <<SSH
#!/bin/sh
while [ "\${1#-}" != "\$1" ]; do shift; done
host=\$(cat "$folder/\$1.pid") && shift
exec nsenter --target "\$host" --net --uts --ipc --mount --wdns="$folder" \\
    env -i bash -c ". ./login; \$*"
SSH
chmod +x ssh

number=0
for host in "${@:2}"; do
    address=10.77.0.$((++number))
    echo "$address $host" >>hosts
    read -r pid < <(unshare --net --uts --ipc --mount sh -c 'echo $$ && exec sleep infinity')
    echo "$pid" >"$host.pid"
    ip link add "$host" up master switch type veth peer name eth0 netns "$pid"
    ./ssh "$host" "hostname $host && mount -t sysfs none /sys &&
        mount -t tmpfs none /dev/shm && mount -t tmpfs none '$folder/local' &&
        ip link set lo up && ip address add $address/24 dev eth0 && ip link set eth0 up"
done
echo ready
read -r _ || true
