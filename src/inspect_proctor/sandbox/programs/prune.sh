# This script removes from git repositories everything but HEAD and, in the mode "past", its
# ancestors. It is plain sh, because an image may have no Python.
#
#   sh prune.sh past|none ROOT ORIGINAL PLACE...
#
# A PLACE is a git folder or a .git file, relative to ROOT, with the deepest first. ROOT is a copy
# of ORIGINAL, or the same folder. ORIGINAL is only read, and serves the links that lead out of ROOT.
#
# Each repository is built anew from what it keeps, so that no kind of ref, log or cache can be
# overlooked. All are built before any is replaced, since they may borrow each other's objects.

set -u
mode=$1 root=${2%/} original=${3%/}
shift 3
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_NAMESPACE GIT_COMMON_DIR
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_NO_REPLACE_OBJECTS=1
export GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL=none LC_ALL=C

# The harness reads the last two lines of a failure: a code, and the place that failed.
fail() { printf '\n%s\n%s\n' "$1" "$place" >&2; exit 1; }
quiet_git() { git -c safe.directory='*' -c core.fsmonitor=false -c core.hooksPath=/dev/null "$@"; }
old_git() { quiet_git --git-dir="$old" --work-tree=/ "$@"; }
new_git() { GIT_ALTERNATE_OBJECT_DIRECTORIES=$new/borrowed quiet_git --git-dir="$new" "$@"; }
unset_key() { git config --file "$1" --unset-all "$2" 2>/dev/null || :; }

# Succeeds if $1 is a git folder, bare or not.
is_store() {
    [ -d "$1/objects" ] || return 1
    case $1 in */.git) return 0 ;; esac
    grep -qE '^(ref: |[0-9a-f]{40})' "$1/HEAD" 2>/dev/null
}

# Sets `old` to the git folder to read, or returns 1 where there is nothing to prune.
locate() {
    [ -f "$target" ] || [ -L "$target" ] || is_store "$target" || return 1
    command -v git >/dev/null || fail no-git
    if [ -d "$target" ] && [ ! -L "$target" ]; then
        case $target in */.git) ;; *)
            # A repository that another one tracks is the task's data, such as a test fixture.
            quiet_git -C "${target%/*}" ls-files --error-unmatch -- "${target##*/}/HEAD" \
                >/dev/null 2>&1 && return 1 ;;
        esac
        old=$original/$place
        [ -d "$old/refs" ] || { old=$target; mkdir -p "$old/refs"; }
        old_git rev-parse --git-dir >/dev/null || fail unreadable
        return 0
    fi
    old=$(quiet_git --git-dir="$original/$place" rev-parse --absolute-git-dir 2>/dev/null) || return 1
    # A submodule's own folder is a place too. Any other link becomes a repository of its own.
    here=$(quiet_git --git-dir="$target" rev-parse --absolute-git-dir 2>/dev/null)
    case $here in "$root"/*) [ -f "$old/commondir" ] ;; esac
}

# Fails during a merge or rebase, which needs commits that are not HEAD's ancestors.
require_settled() {
    if [ -d "$old/rebase-merge" ] || [ -d "$old/rebase-apply" ]; then fail unfinished; fi
    if [ -f "$old/MERGE_HEAD" ] && [ -n "$(old_git ls-files --unmerged)" ]; then fail unfinished; fi
}

# Copies HEAD, and the branches and tags that point at a commit that is kept.
keep_refs() {
    head=$(old_git rev-parse -q --verify HEAD) || head=
    branch=$(old_git symbolic-ref -q HEAD) || branch=
    : >"$new/kept"
    if [ -n "$head" ]; then
        if [ "$mode" = past ]; then which=--merged; else which=--points-at; fi
        old_git for-each-ref "$which" "$head" --format='%(objectname) %(refname)' \
            refs/heads refs/tags >"$new/kept" || return 1
    fi
    cp "$new/kept" "$new/packed-refs" || return 1
    case $branch in
        refs/heads/*) echo "ref: $branch" ;;
        *) echo "${head:-ref: refs/heads/main}" ;;
    esac >"$new/HEAD"
    if [ "$mode" = none ] && [ -n "$head" ]; then
        echo "$head" >"$new/shallow"
    elif [ -s "$common/shallow" ] && [ -n "$head" ]; then
        old_git rev-list "$head" | grep -Fxf "$common/shallow" >"$new/shallow" || rm "$new/shallow"
    fi
}

# Copies the index, without its caches and its record of earlier conflicts.
keep_index() {
    [ -f "$old/index" ] || return 0
    cp "$old/index" "$new/" || return 1
    cp "$old"/sharedindex.* "$new/" 2>/dev/null
    new_git update-index --clear-resolve-undo --no-split-index --no-untracked-cache || return 1
    rm -f "$new"/sharedindex.*
    # Git judges by the index's age whether a file may have changed within the same second.
    touch -r "$old/index" "$new/index"
}

# Packs the objects that the kept refs and the index need.
keep_objects() {
    { [ -z "$head" ] || echo "$head"; cut -d' ' -f1 "$new/kept"; } |
        new_git rev-list --objects --indexed-objects --missing=allow-any --stdin >"$new/list" ||
        return 1
    [ ! -s "$new/list" ] || new_git pack-objects -q --window=0 "$new/objects/pack/pack" \
        <"$new/list" >/dev/null
}

# Copies the hooks and settings, without the remotes and the branches' upstreams.
keep_settings() {
    mkdir -p "$new/info"
    for name in hooks description config info/exclude info/attributes; do
        [ ! -e "$common/$name" ] || cp -RH "$common/$name" "$new/$name" || return 1
    done
    for name in config.worktree info/sparse-checkout; do
        [ ! -f "$old/$name" ] || cp "$old/$name" "$new/$name" || return 1
    done
    git config --file "$new/config" --name-only --get-regexp '^(remote|branch)\.' |
        sed 's/\.[^.]*$//' | sort -u | while IFS= read -r section; do
            git config --file "$new/config" --remove-section "$section"
        done
    for key in extensions.partialClone extensions.refStorage core.splitIndex; do
        unset_key "$new/config" "$key"
    done
    case $target in */.git)
        unset_key "$new/config" core.worktree
        [ -d "$target" ] || git config --file "$new/config" core.bare false ;;
    esac
}

# Builds the pruned repository in `new` from the one in `old`.
build() {
    common=$(cd "$old" && cd "$(cat commondir 2>/dev/null || echo .)" && pwd -P) || return 1
    mkdir -p "$new/objects/pack" "$new/objects/info" "$new/refs/heads" "$new/refs/tags" || return 1
    ln -s "$common/objects" "$new/borrowed"
    if [ "$(git config --file "$common/config" extensions.objectFormat)" = sha256 ]; then
        printf '[core]\nrepositoryformatversion = 1\n[extensions]\nobjectFormat = sha256\n'
    fi >"$new/config"
    keep_refs && keep_index && keep_objects && keep_settings &&
        rm -f "$new/borrowed" "$new/kept" "$new/list"
}

for place in "$@"; do
    target=$root/$place new=$root/$place.$$
    locate || continue
    require_settled
    build || fail unreadable
done

for place in "$@"; do
    target=$root/$place new=$root/$place.$$
    [ -d "$new" ] || continue
    if [ ! -L "$target" ] && [ -d "$target/modules" ]; then
        mv "$target/modules" "$new/" || fail unreadable
    fi
    [ "$(id -u)" != 0 ] || chown -hR "$(stat -c %u:%g "$target")" "$new" || fail unreadable
    { rm -rf "$target" && mv "$new" "$target"; } || fail unreadable
done
