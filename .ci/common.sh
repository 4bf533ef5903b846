# shellcheck shell=bash
# Sourced by the checks that build the crate. They work in a temporary clone of the last commit, and
# build with the release profile, which CARGO_PROFILE_RELEASE_* variables can make cheaper.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet "$(dirname "$0")/.." "$work/checkout"
cd "$work/checkout"

say() {
    printf '==> [%ds] %s\n' "$SECONDS" "$*"
}

fail() {
    echo "FAIL  $*" >&2
    exit 1
}

need_packages() {
    dpkg --status "$@" >/dev/null 2>&1 && return
    # A source that has nothing to do with these may be out of reach.
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}
