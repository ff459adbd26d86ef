//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestAttach(t *testing.T) {
	term := newTerminal(t)
	t.Cleanup(func() { term.ask("\x1c\nws kill; echo end$((1+1))\n", "end2") })
	// The command asks where the cursor is while nobody is attached, and then takes the whole screen.
	const program = `printf "\033[6n"; read -rsd R; printf "\033[?1049h\033[?2004hdrawn$((6*7))\n"; ` +
		`trap "resized=1" WINCH; trap "exit 9" INT; `
	// Bash loses a signal that comes while its trap runs a program.
	loop := strings.Replace(echoLines, "do ", "do [ $resized ] && { resized=; stty size; }; ", 1)
	modes := term.ask("stty -g\n", `[0-9a-f:]{40,}\r`)
	modes = modes[strings.LastIndexAny(modes, "\n ")+1:]
	term.ask("ws try --detach bash -c '"+program+loop+"'\n", "command 1 runs.*outer> ")
	term.ask("until ws log --output | grep -q drawn; do :; done; ws log --output\n", `\^\[\[\?2004hdrawn42.*outer> `)

	for _, key := range []string{"\x1c", "\x1b[92;5u"} {
		seen := term.ask("ws attach\n", `\x1b\[\?1049h\x1b\[Hdrawn42.*\x1b\[\?2004h.*24 80`)
		if strings.Contains(seen, "\x1b[6n") {
			t.Errorf("a question was asked again: %q", seen)
		}
		term.ask("typed\n", `\[typed\]`)
		term.ask(key, `\x1b\[\?1049l.*\x1b\[\?2004l.*detached.*outer> `)
		term.ask("stty -g\n", modes)
	}

	// Another terminal takes over, and gets the exit status.
	term.ask("ws attach\n", "drawn42")
	other := newTerminal(t)
	other.ask("cd "+term.home+"/project; HOME="+term.home+" ws attach\n", "drawn42")
	term.ask("", "another terminal has attached.*outer> ")
	if err := pty.Setsize(other.master, &pty.Winsize{Cols: 100, Rows: 30}); err != nil {
		t.Fatal(err)
	}
	other.ask("", "30 100")
	other.ask("\x03", "step 1.*outer> ")
	other.ask("echo status $?\n", "status 9")
}
