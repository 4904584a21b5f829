# Bash completion for Osabox's programs. All that it knows, it reads from --help.
# shellcheck shell=bash

# Fills its caller's `options` (by name, the name of the value), `choices`, `commands`, `verbs`
# and `takes_paths`.
_osabox_read_help() {
	local line word words
	local option='^ +(-[-a-z0-9]+) ([[A-Z][^ ]*)? +(.*)' command='^  ([a-z][-a-z]*)  '
	local list='^[a-z]+(, [a-z]+)* or [a-z]+$'
	options=([--help]='') choices=() commands=() verbs=() takes_paths=''
	while IFS= read -r line; do
		if [[ $line =~ $option ]]; then
			word=${BASH_REMATCH[1]} line=${BASH_REMATCH[3]% (default: *}
			options[$word]=${BASH_REMATCH[2]}
			[[ $line =~ $list ]] && line=${line//,/} && choices[$word]=${line/ or / }
		elif [[ $line =~ $command ]]; then
			commands+=("${BASH_REMATCH[1]}")
		elif [[ $line == usage:* ]]; then
			[[ $line == *"[PATH...]" ]] && takes_paths=yes
			read -ra words <<<"$line"
			for word in "${words[@]:$#+1}"; do
				[[ $word == [a-z]* ]] && verbs+=("$word")
			done
		fi
	done < <(PATH=$PATH:/usr/local/sbin:/usr/sbin "$@" --help 2>/dev/null </dev/null)
}

_osabox_offer() {
	mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}

_osabox_offer_value() {
	case ${options[$1]} in
	DIR) compopt -o filenames 2>/dev/null; _osabox_offer -d ;;
	FILE | PATH) compopt -o filenames 2>/dev/null; _osabox_offer -f ;;
	*) _osabox_offer -W "${choices[$1]-}" ;;
	esac
}

_osabox() {
	local current=$2 index word waiting='' commands verbs takes_paths
	local -a called=("${1/#\~\//$HOME/}")
	local -A options choices
	COMPREPLY=()
	_osabox_read_help "${called[@]}"
	for ((index = 1; index < COMP_CWORD; index++)); do
		word=${COMP_WORDS[index]}
		if [[ $word == -- ]]; then
			if [[ ! $takes_paths ]] && ((index + 1 == COMP_CWORD)); then
				_osabox_offer -c
			else
				compopt -o default
			fi
			return
		elif [[ $waiting ]]; then
			# Bash splits --option=value into three words.
			[[ $word == = ]] || waiting=''
		elif [[ $word == -* && ${options[$word]-} ]]; then
			waiting=$word
		elif [[ $word && " ${commands[*]} " == *" $word "* ]]; then
			called+=("$word")
			_osabox_read_help "${called[@]}"
		elif [[ $word != -* ]]; then
			verbs=()
		fi
	done
	if [[ $waiting ]]; then
		_osabox_offer_value "$waiting"
	elif [[ $takes_paths && $current != -* ]]; then
		compopt -o default
	elif [[ $current == -* ]] || ((${#commands[@]} + ${#verbs[@]} == 0)); then
		_osabox_offer -W "${!options[*]}"
	else
		_osabox_offer -W "${commands[*]} ${verbs[*]}"
	fi
}

# Its operands are mostly paths, which the shell completes.
_osabox_bwrap() {
	local current=$2 commands verbs takes_paths
	local -A options choices
	COMPREPLY=()
	[[ $current == -* && " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]] || return 0
	_osabox_read_help "${1/#\~\//$HOME/}"
	_osabox_offer -W "${!options[*]}"
}

complete -F _osabox osabox osaboxctl osaboxd
complete -o default -F _osabox_bwrap osabox-bwrap
