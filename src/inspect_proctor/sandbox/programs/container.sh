# This script takes a snapshot of another provider's sandbox from inside. It is plain sh, since an
# image may have no Python. It prints one fact a line, as a name and a value, and then a listing of
# files in base64.
#
#   sh container.sh start HARNESS MARK       before anything has run; lists every file
#   sh container.sh look ROOT SINCE          lists what has changed
#   sh container.sh end ROOT SINCE SESSION...    first ends all processes outside those sessions
#
# HARNESS holds the ids of the harness's namespaces. MARK names a file that each start leaves in the
# temporary folders, and that a fresh sandbox cannot have. SINCE is a time in seconds since 1970.
export PATH="/usr/sbin:/usr/bin:/sbin:/bin:$PATH" LC_ALL=C
action=$1

# Sets state, parent and session for the process in the folder $1.
examine() {
    line=
    while IFS= read -r part; do line=$part; done < "$1/stat"
    [ -n "$line" ] || return 1
    set -- ${line##*) }
    state=$1 parent=$2 session=$4
} 2> /dev/null

# Succeeds if the process last examined, or an ancestor of it, is in a spared session.
# A service's new workers are in its session or under it. An orphan is under PID 1, and is no worker.
is_spared() {
    while :; do
        case " $own $spared " in *" $session "*) return 0 ;; esac
        # The server of the sandbox tools starts the agent's commands, even if a set-up started it.
        case $(tr '\0' ' ' < "/proc/$parent/cmdline") in *"-sandbox-tools server"*) return 1 ;; esac 2> /dev/null
        [ "$parent" -gt 1 ] && examine "/proc/$parent" || return 1
    done
}

# Kills every process outside the sessions given, until none is left, and prints how many there were.
end_processes() {
    spared=$* ended= round=0
    while :; do
        doomed=
        for process in /proc/[0-9]*; do
            examine "$process" && [ "$state" != Z ] || continue
            # It is stopped at once, so that it cannot fork while the rest are found.
            is_spared || { kill -STOP "${process#/proc/}" 2> /dev/null; doomed="$doomed ${process#/proc/}"; }
        done
        set -- $doomed
        ended=${ended:-$#}
        [ $# -gt 0 ] || break
        kill -KILL "$@" 2> /dev/null
        [ $((round += 1)) -lt 600 ] || { echo "processes would not end" >&2; exit 1; }
        [ $round -lt 3 ] || sleep 0.05
    done
    echo "ended $ended"
}

# Prints the session of each live process, and the limits that the control group had to enforce.
facts() {
    for process in /proc/[0-9]*; do
        examine "$process" && [ "$state" != Z ] && [ "$session" != "$own" ] && echo "session $session"
    done
    for file in memory.events memory/memory.oom_control pids.events pids/pids.events; do
        [ ! -r "/sys/fs/cgroup/$file" ] || while read -r name count; do
            case $file:$name:$count in
                *:0) ;;
                memory*:oom_kill:*) echo "limit memory" ;;
                pids*:max:*) echo "limit processes" ;;
            esac
        done < "/sys/fs/cgroup/$file"
    done
}

# Lists the files under $1. A record has the kind, mode, size, owner, times of change and of
# modification, and path. A find without -newerct, as in BusyBox, lists everything. Otherwise, with
# $2, it lists what has changed since that time, and all that is directly in a changed folder.
list() {
    top=$1 since=${2:-}
    set -- "$top" '(' -path /proc -o -path /sys -o -path /dev
    [ ! -r /proc/mounts ] || while read -r _ place _ options _; do
        case $place:$options in /:*) ;; *:ro | *:ro,*) set -- "$@" -o -path "$place" ;; esac
    done < /proc/mounts
    set -- "$@" ')' -prune -o
    record='%y %m %s %U:%G %C@ %T@ %p\0'
    if ! find / -maxdepth 0 -newerct @0 -printf '' 2> /dev/null; then
        find "$@" -exec stat -c '? %f %s %u:%g %Z %Y %n' {} + | tr '\n' '\0'
        find "$@" -type l -exec sh -c 'for x; do printf "> %s\0%s\0" "$x" "$(readlink "$x")"; done' sh {} +
    elif [ -z "$since" ]; then
        find "$@" -printf "$record" -type l -printf '> %p\0%l\0'
    else
        find "$@" -newerct "@$((since - 1))" -type d -exec sh -c \
            'find "$@" -maxdepth 1 -printf "$0" -type l -printf "> %p\0%l\0"' "$record" {} +
        find "$@" -newerct "@$((since - 1))" -printf "$record" -type l -printf '> %p\0%l\0'
    fi 2> /dev/null
    printf '.\0'
}

# Prints the encoded listing, or the name of a program that the guards need and the image lacks.
files() {
    for tool in find tar base64 stat head; do
        command -v "$tool" > /dev/null || { echo "missing $tool"; return; }
    done
    echo files
    if command -v gzip > /dev/null; then list "$@" | gzip -1 | base64; else list "$@" | base64; fi
}

examine /proc/$$ && own=$session || own=
case $action in
start)
    root=/ boot=
    [ ! -r /proc/sys/kernel/random/boot_id ] || read -r boot < /proc/sys/kernel/random/boot_id
    # A provider may run commands on the harness's own machine, where only the working folder is ours.
    case " $2 " in *" $boot$(readlink /proc/self/ns/mnt) "*) root=$(pwd -P); echo "shares files" ;; esac
    case " $2 " in *" $boot$(readlink /proc/self/ns/pid) "*) echo "shares processes" ;; esac
    [ -n "$own" ] || echo "shares processes"
    printf '%s\n' "workspace $(pwd -P)" "home $HOME" "user $(id -u)" "root $root" "time $(date +%s)"
    for name in /sys/class/net/*; do
        read -r flags < "$name/flags" && [ $((flags & 1)) = 1 ] && echo "interface ${name##*/}"
    done 2> /dev/null
    [ ! -r /proc/net/route ] || while read -r _ destination _; do
        [ "$destination" != 00000000 ] || echo "route default"
    done < /proc/net/route
    if [ "$root" = / ] && [ -n "$3" ]; then
        for place in /tmp /var/tmp; do
            [ ! -e "$place/$3" ] || echo "leftover $place"
            true > "$place/$3"
        done 2> /dev/null
    fi
    left=8
    for process in /proc/[0-9]*; do
        examine "$process" && [ "$session" != "$own" ] || continue
        [ $((left -= 1)) -gt 0 ] || { echo "command more"; break; }
        printf 'command %s\n' "$(head -c 1000 "$process/cmdline" | tr '\0\n' '\t;')"
    done 2> /dev/null
    for program in perl python3; do command -v $program > /dev/null && echo "program $program"; done
    facts
    files "$root"
    ;;
look) facts; files "$2" "$3" ;;
end) root=$2 since=$3; shift 3; end_processes "$@"; facts; files "$root" "$since" ;;
esac
