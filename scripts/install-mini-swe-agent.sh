#!/bin/sh
# Installs mini-swe-agent into an environment of its own, for a sandbox to mount. The folder is $1,
# or .tools/mini-swe-agent.
#
# It is built on the system's Python, which is the one that a sandbox has.
set -eu
tools=$(cd -P "$(dirname "$0")/.." && pwd)/.tools
target=${1:-$tools/mini-swe-agent}
[ ! -e "$target/ready" ] || exit 0

uv=$(command -v uv || echo "$tools/bin/uv")
[ -x "$uv" ] || sh "$(dirname "$0")/install-uv.sh" "$tools"
"$uv" venv --quiet --no-project --allow-existing --python /usr/bin/python3 "$target"
# A mount is read-only, so bytecode that is not written now would be compiled at every start.
"$uv" pip install --quiet --link-mode copy --compile-bytecode --python "$target/bin/python" \
    mini-swe-agent==2.4.6
touch "$target/ready"
