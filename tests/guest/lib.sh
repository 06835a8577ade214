# shellcheck shell=bash
# What the scripts that run in a guest share, beyond the system tests' library.
# shellcheck source=../system/policy-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../system/policy-lib.sh"
# shellcheck source=soft-roce.sh
source "$(dirname "${BASH_SOURCE[0]}")/soft-roce.sh"
