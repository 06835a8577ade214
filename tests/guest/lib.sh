# shellcheck shell=bash
# The libraries that a script in a guest needs.
# shellcheck source=../system/policy-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../system/policy-lib.sh"
# shellcheck source=soft-roce.sh
source "$(dirname "${BASH_SOURCE[0]}")/soft-roce.sh"
