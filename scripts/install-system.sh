#!/bin/sh
# Installs a package with the system's package manager: its name in apt, then in dnf and in pacman
# where those differ. The first may be several names, with spaces between.
set -eu

sudo=$([ "$(id -u)" = 0 ] || echo sudo)
if command -v apt-get > /dev/null; then
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends $1 > /dev/null
elif command -v dnf > /dev/null; then
    $sudo dnf install -y "${2:-$1}"
elif command -v pacman > /dev/null; then
    $sudo pacman -S --noconfirm "${3:-${2:-$1}}"
else
    echo "Install ${2:-$1}, then run make again." >&2
    exit 3
fi
