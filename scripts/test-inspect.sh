#!/bin/sh
# Runs the tests against the lowest and the newest Inspect that pyproject.toml allows, or against
# those in INSPECT_VERSIONS. Its arguments are pytest's, and UV is the uv to use.
set -eu
cd "$(dirname "$0")/.."

allowed() {
    pins=$("$UV" pip compile --quiet --no-deps --no-header --resolution "$1" pyproject.toml)
    echo "$pins" | sed -n 's/^inspect-ai==//p' | grep .
}

versions=${INSPECT_VERSIONS:-$(allowed lowest && allowed highest)}
locked=$("$UV" export --frozen --no-hashes | sed -n 's/^inspect-ai==//p')

# It lies outside the checkout, where a test would find its copy of HumanEval's answers.
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
environment=$folder/venv

for version in $(printf '%s\n' $versions | uniq); do
    if [ "$version" = "$locked" ]; then
        echo "Inspect $version is the locked version, so \`make test\` covers it."
        continue
    fi
    echo "Inspect $version:"
    UV_PROJECT_ENVIRONMENT=$environment "$UV" sync --frozen --quiet
    "$UV" pip install --quiet --python "$environment/bin/python" "inspect-ai==$version"
    "$environment/bin/pytest" "$@"
done
