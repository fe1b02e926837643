#!/bin/sh
# Installs uv into the folder $1, with pip. Installs pip first where the machine has none.
set -eu

if ! python3 -m pip --version > /dev/null 2>&1; then
    sh "$(dirname "$0")/install-system.sh" python3-pip python3-pip python-pip
fi
python3 -m pip install --quiet --target "$1" uv
