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
	markFish  = `functions -c fish_prompt ws_prompt; function fish_prompt; echo -n "` + promptMark + `"; ws_prompt; end`
	markOther = `PS1="` + promptMark + `${PS1:-$ }" exec "$0"`
)

// withMarkedPrompt returns the command that starts an interactive shell whose prompt names the workspace.
func withMarkedPrompt(shell string) []string {
	switch filepath.Base(shell) {
	case "bash":
		return []string{shell, "-c", markBash, shell}
	case "zsh":
		return []string{"/bin/sh", "-c", markZsh, shell}
	case "fish":
		return []string{shell, "-C", markFish}
	}
	return []string{"/bin/sh", "-c", markOther, shell}
}
