package cli

import "path/filepath"

// A shell's own settings set its prompt, so each shell is given something to run after those.
const (
	promptMark = `(ws:$WS_SANDBOX) `
	markBash   = `exec "$0" --rcfile <(echo 'test -f ~/.bashrc && . ~/.bashrc
		ws_mark() { [[ $PS1 == *"(ws:"* ]] || PS1="` + promptMark + `$PS1"; }
		PROMPT_COMMAND="${PROMPT_COMMAND:+$PROMPT_COMMAND
		}ws_mark"')`
	markZsh = `dir=$(mktemp -d) || exec "$0"
		echo 'command rm -r "$ZDOTDIR"; ZDOTDIR=$WS_ZDOTDIR; test -f "$ZDOTDIR/.zshenv" && . "$ZDOTDIR/.zshenv"
		ws_mark() { [[ $PS1 == *"(ws:"* ]] || PS1="` + promptMark + `$PS1"
			precmd_functions=(${precmd_functions:#ws_mark} ws_mark); }
		precmd_functions+=(ws_mark)' >"$dir/.zshenv"
		WS_ZDOTDIR=${ZDOTDIR:-$HOME} ZDOTDIR=$dir exec "$0"`
	markFish = `functions -c fish_prompt ws_prompt; function fish_prompt; echo -n "` + promptMark + `"; ws_prompt; end`
)

// chooseShell starts the shell $0, or the nearest that the sandbox has, since an image may lack the user's. Its
// arguments are markBash, markZsh and markFish. Any shell of the Bourne family can run it.
const chooseShell = `shell=$(command -v "$0" || command -v "${0##*/}" || command -v bash || echo /bin/sh)
	case ${shell##*/} in
	bash) exec "$shell" -c "$1" "$shell" ;;
	zsh) exec /bin/sh -c "$2" "$shell" ;;
	fish) exec "$shell" -C "$3" ;;
	esac
	PS1="` + promptMark + `${PS1:-$ }" exec "$shell"`

// withMarkedPrompt returns the command that starts an interactive shell whose prompt names the workspace.
func withMarkedPrompt(shell string) []string {
	starter := "/bin/sh"
	if filepath.Base(shell) == "bash" {
		starter = shell // dash would drop the functions that the user has exported
	}
	return []string{starter, "-c", chooseShell, shell, markBash, markZsh, markFish}
}
