# shellcheck shell=bash
# Completion for dnprof. The commands and options come from its own help, so they cannot fall behind.
_dnprof() {
    local current=${COMP_WORDS[COMP_CWORD]} words earlier=
    case ${COMP_WORDS[COMP_CWORD - 1]} in
    --perf-map) words='auto force never' ;;
    --format) [[ ${COMP_WORDS[1]} == dump ]] && words='text json' || words='text html json folded pprof speedscope firefox' ;;
    --event) words='cpu wall alloc await lock exception gc calls' ;;
    --events) words='wall alloc exception lock' ;;
    --scale) words='time total none' ;;
    --by) words='service pid thread tid host unit container pod runtime endpoint trace span version namespace pod_name container_name' ;;
    --stacks) words='logical physical' ;;
    --follow-awaits) words='yes no' ;;
    -p | --pid) words=$("$1" ps 2>/dev/null | awk 'NR > 1 { print $1 }') ;;
    -o | --output | --store | --record | --pdb-dir | --config | --*-file | --pyroscope-credentials | --otlp-headers)
        mapfile -t COMPREPLY < <(compgen -f -- "$current")
        compopt -o filenames 2>/dev/null
        return
        ;;
    *)
        if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then
            words=$("$1" --help | awk '/^  [a-z]/ { print $1 }')
        else
            words=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE '^  (-., )?--[a-z-]+' | grep -oE -e '--.*')
        fi
        ;;
    esac
    # In a list such as cpu,wall, the word behind the last comma is completed.
    if [[ ${COMP_WORDS[COMP_CWORD - 1]} =~ ^--(events?|by)$ && $current == *,* ]]; then
        earlier=${current%,*},
    fi
    mapfile -t COMPREPLY < <(compgen -P "$earlier" -W "$words" -- "${current#"$earlier"}")
}
complete -o default -F _dnprof dnprof
