#!/usr/bin/env bash
# Trains the rover on a Ray cluster of two nodes, in network namespaces with no external route.
# As root, with .conda/bin on PATH: two_nodes.sh [flags of rover-dqn train]
set -euo pipefail
# This shell becomes PID 1 of a namespace, so the kernel kills its descendants when it exits.
[ $$ = 1 ] || exec unshare --net --pid --fork --kill-child --mount-proc "$0" "$@"

export HOME=$(mktemp -d) RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$(mcookie)
trap 'rm -rf "$HOME"' EXIT
echo '{}' > "$HOME/ray_bootstrap_config.yaml"

unshare --net sleep infinity &
worker_pid=$!
sleep 0.5
run_on_worker() { nsenter --target $worker_pid --net "$@"; }
ip link add head0 type veth peer name worker0 netns $worker_pid
ip address add 10.77.0.1/24 dev head0
run_on_worker ip address add 10.77.0.2/24 dev worker0
for interface in lo head0; do ip link set $interface up; done
for interface in lo worker0; do run_on_worker ip link set $interface up; done

ray start --head --node-ip-address 10.77.0.1 --num-cpus 1 --include-dashboard false --temp-dir "$HOME/ray"
run_on_worker ray start --address 10.77.0.1:6379 --node-ip-address 10.77.0.2 --num-cpus 1
rover-dqn train --agent apex --actors 2 --ray-address 10.77.0.1:6379 --out "$HOME/run" "$@"
ip -stats link show head0
rover-dqn evaluate "$HOME/run" --seed 1
