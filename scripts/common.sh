# shellcheck shell=bash
# Shared by the scripts in this folder.

# The Python environment of the tests. It lies outside the checkout, so that checkouts share it.
# shellcheck disable=SC2034
oracle=${BERTH_ORACLE:-${XDG_CACHE_HOME:-$HOME/.cache}/berth/oracle}

announce() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }
