#compdef osabox osabox-bwrap osaboxctl osaboxd
# All that this knows, it reads from --help.

# Fills its caller's `specs`, `subcommands`, `verbs` and `operands`.
_osabox_read_help() {
	local line name value help action MATCH MBEGIN MEND
	local -a match mbegin mend
	local -x PATH=$PATH:/usr/local/sbin:/usr/sbin
	specs=('--help[list the options]') subcommands=() verbs=() operands=_nothing
	for line in ${(f)"$("$@" --help 2>/dev/null </dev/null)"}; do
		if [[ $line =~ '^ +(-[-a-z0-9]+) ([[A-Z][^ ]*)? +(.*)' ]]; then
			name=$match[1] value=$match[2] help=$match[3] action=' '
			[[ $value == DIR ]] && action='_files -/'
			[[ $value == (FILE|PATH) ]] && action=_files
			[[ $help =~ '^([a-z]+(, [a-z]+)* or [a-z]+)( [(]default: .*)?$' ]] &&
				action="(${${match[1]//,/}/ or / })"
			specs+=("*${name}[${help//\]/\\]}]${value:+:${value//:/\\:}:$action}")
		elif [[ $line =~ '^  ([a-z][-a-z]*)  +(.*)' ]]; then
			subcommands+=("$match[1]:$match[2]")
		elif [[ $line == usage:* ]]; then
			[[ $line == *'[PATH...]' ]] && operands=_files
			verbs=(${(M)${${=line}[$#+2,-1]}:#[a-z]*})
		fi
	done
}

local -a called=(${(Q)words[1]/#\~\//$HOME/})
local curcontext=$curcontext state state_descr line operands
local dashes=${words[(i)--]}
local -a specs subcommands verbs
local -A opt_args

if ((dashes < CURRENT)); then
	shift dashes words
	((CURRENT -= dashes))
	_normal
	return
fi

_osabox_read_help $called
if [[ $service == osabox-bwrap ]]; then
	# Its operands are mostly paths.
	if [[ $PREFIX == -* ]]; then compadd -- ${${specs#\*}%%\[*}; else _files; fi
	return
fi
while (($#subcommands)); do
	state=
	_arguments -C $specs '1:command:{_describe command subcommands}' '*:: :->below' && return
	[[ $state == below && -n ${(M)subcommands:#${words[1]}:*} ]] || return 1
	called+=($words[1])
	_osabox_read_help $called
done
(($#verbs)) && specs+=("1:action:($verbs)")
_arguments $specs "*: :$operands"
