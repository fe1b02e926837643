#!/bin/sh
# Runs a command in new network, mount and process namespaces, where it may start Ray. Run as root.
#
# Ray asks cloud metadata and public DNS addresses when it starts. Here it has loopback alone, and
# all of it ends with the command.
set -eu

if [ "${1:-}" != --inside ]; then
    command -v ip > /dev/null || sh "$(dirname "$0")/install-system.sh" iproute2 iproute
    exec unshare --net --pid --fork --mount-proc --kill-child sh "$0" --inside "$@"
fi
shift

ip link set lo up
export RAY_IS_CONFINED=1
"$@"
