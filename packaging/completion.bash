# shellcheck shell=bash
# Completion for fairverbs and fairverbsd. Commands and options are read from --help.

_fairverbs() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local command=("$1") help choices i

    help=$("$1" --help 2>/dev/null)
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            if declare -F _command_offset >/dev/null; then
                _command_offset $((i + 1))
            elif ((i + 1 == COMP_CWORD)); then
                mapfile -t COMPREPLY < <(compgen -c -- "$word")
            fi
            return
        fi
        if _fairverbs_subcommands "$help" | grep -qxF -- "${COMP_WORDS[i]}"; then
            command+=("${COMP_WORDS[i]}")
            help=$("${command[@]}" --help 2>/dev/null)
        fi
    done

    case $previous in
    --isolation)
        choices='auto engine preempt window off'
        [[ ${command[1]-} != bench ]] || choices+=' none'
        ;;
    --class) choices='latency rate bulk' ;;
    --format) choices='shell slurm systemd cdi' ;;
    --sort) choices='name class bandwidth messages share qps held p50 p99 p99.9' ;;
    --*) ! grep -qE -- "^  (-., )?${previous//[^a-z0-9_-]/} [^ ]" <<<"$help" || return 0 ;;&
    *)
        choices=$(_fairverbs_subcommands "$help")
        [[ $choices && $word != -* ]] ||
            choices=$(grep -oE -- '--(help|version)|^  (-., )?--[a-z0-9_-]+' <<<"$help" | grep -oE -- '--.*')
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

# Prints the subcommands in a help text: the rows of its table.
_fairverbs_subcommands() {
    sed -nE 's/^  ([a-z][a-z-]*)  +[a-zA-Z].*/\1/p' <<<"$1"
}

complete -o default -F _fairverbs fairverbs fairverbsd
