package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/workspace"
)

// completeVerb is the hidden command that the completion scripts call, with the words up to the cursor.
const completeVerb = "__complete"

var completionScripts = map[string]string{
	"bash": `_ws() {
	local IFS=$'\n'
	COMPREPLY=($(compgen -W "$(ws __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)" \
		-- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o bashdefault -o default -F _ws ws
`,
	"zsh": `#compdef ws
_ws() {
	local -a found
	found=(${(f)"$(ws __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _ws ]]; then _ws "$@"; else compdef _ws ws; fi
`,
	"fish": `function __ws_complete
	set -l current (commandline -ct)
	ws __complete (commandline -opc)[2..] "$current" 2>/dev/null; or __fish_complete_path "$current"
end
complete -c ws -f -a '(__ws_complete)'
`,
}

func completionCommand() command {
	return command{
		name:    "completion",
		args:    "bash|zsh|fish",
		summary: "print a shell's completion script",
		maxArgs: 1,
		action:  completionAction,
	}
}

func completionAction(c *call) error {
	script := completionScripts[strings.Join(c.args, "")]
	if script == "" {
		return c.usage("say bash, zsh or fish")
	}
	return c.report(func() { fmt.Print(script) }, object{"script": script})
}

// complete prints the candidates for the last word. If there are none it fails, and the shell offers file names.
func complete(all []command, words []string) (status int) {
	words = append([]string{"", ""}, words...)
	before := words[:len(words)-1]
	previous := words[len(words)-2]
	current := words[len(words)-1]
	var cmd command
	for _, word := range slices.Backward(before) {
		if at := slices.IndexFunc(all, func(c command) bool { return c.name == word }); at >= 0 {
			cmd = all[at]
		}
	}
	var found []string
	switch flag, isLong := strings.CutPrefix(previous, "--"); {
	case previous == "-w" || previous == "--workspace":
		if p, err := workspace.Open(workspace.Options{}); err == nil {
			found, _ = p.Names(context.Background())
		}
	case previous == "--prefer":
		found = []string{"mine", "workspace"}
	case isLong && workspace.Choices(flag) != nil:
		found = workspace.Choices(flag)
	case strings.HasPrefix(previous, "-") && takesValue(cmd.allFlags(), strings.TrimLeft(previous, "-")):
		// Any value will do, so offer file names.
	case strings.HasPrefix(current, "-"):
		for _, name := range flagNames(cmd.allFlags()) {
			found = append(found, dashed(name))
		}
	case cmd.name == "":
		found = commandNames(all)
	case strings.Contains(cmd.args, "|"):
		found = strings.Split(cmd.args, "|")
	}
	for _, word := range found {
		fmt.Println(word)
	}
	if len(found) == 0 {
		return exitFailed
	}
	return 0
}
