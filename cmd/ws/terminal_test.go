//go:build unix

package main

import (
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/ws/ws/internal/testing/testenv"
	"golang.org/x/sys/unix"
)

// terminal is an interactive shell on a real pseudo-terminal.
type terminal struct {
	t      *testing.T
	home   string
	master *os.File
	output chan string
	unread string
}

func newTerminal(t *testing.T, env ...string) *terminal {
	home := testenv.Dir(t, "")
	if err := os.Mkdir(home+"/project", 0o755); err != nil {
		t.Fatal(err)
	}
	// Tests that were started in the background ignore these, and so would the shell. A handler is not inherited.
	for _, ignorable := range []os.Signal{unix.SIGINT, unix.SIGQUIT} {
		if signal.Ignored(ignorable) {
			signal.Notify(make(chan os.Signal, 1), ignorable)
		}
	}
	shell := exec.Command("bash", "--norc", "--noediting", "-i")
	shell.Dir, shell.Env = home+"/project", append(
		env,
		"HOME="+home,
		"PATH="+os.Getenv("PATH"),
		"TERM=xterm",
		"LANG=C.UTF-8",
		"PS1=outer> ",
	)
	master, err := pty.StartWithSize(shell, &pty.Winsize{Cols: 80, Rows: 24})
	if err != nil {
		t.Fatal(err)
	}
	term := &terminal{t: t, home: home, master: master, output: make(chan string, 1000)}
	go func() {
		defer close(term.output)
		for buffer := make([]byte, 4096); ; {
			n, err := master.Read(buffer)
			if err != nil {
				return
			}
			term.output <- string(buffer[:n])
		}
	}()
	t.Cleanup(func() {
		_ = shell.Process.Signal(unix.SIGHUP)
		_ = shell.Wait()
		master.Close()
	})
	return term
}

// ask types keys, and returns the output up to the next match of pattern.
func (term *terminal) ask(keys, pattern string) string {
	term.t.Helper()
	if _, err := term.master.WriteString(keys); err != nil {
		term.t.Fatal(err)
	}
	for wanted, hung := regexp.MustCompile("(?s)"+pattern), time.After(time.Minute); ; {
		if at := wanted.FindStringIndex(term.unread); at != nil {
			seen := term.unread[:at[1]]
			term.unread = term.unread[at[1]:]
			return seen
		}
		select {
		case more := <-term.output:
			term.unread += more
		case <-hung:
			term.t.Fatalf("after %q, no %q in %q", keys, pattern, term.unread)
		}
	}
}

// echoLines is a loop that keeps running its traps. A read that times out may have part of a line.
const echoLines = `while :; do read -t 0.05 part && { echo "[$line$part]"; line= part=; }; line=$line$part; done`

func TestJobControl(t *testing.T) {
	term := newTerminal(t)
	term.ask(
		`ws try bash -c 'trap "stty size" WINCH; trap "exit 9" INT; tty; echo $((6*7)); `+
			echoLines+"'\n",
		`/dev/console\s+42`,
	)
	if err := pty.Setsize(term.master, &pty.Winsize{Cols: 100, Rows: 30}); err != nil {
		t.Fatal(err)
	}
	term.ask("", "30 100")
	for range 2 {
		term.ask("\x1a", "Stopped.*outer> ")
		term.ask("fg\n", "while")
		term.ask("back\n", `\[back\]`)
	}
	term.ask("\x03", "outer> ")
	term.ask("echo status $?\n", "status 9")

	// An editor stops itself.
	term.ask(`ws try sh -c 'kill -TSTP 0; echo $((7*7))'`+"\n", "Stopped.*outer> ")
	term.ask("fg\n", "49.*outer> ")

	// A shell has jobs of its own, and gives the terminal back to a script.
	term.ask(`sh -c 'PS1=inner\>\  ws try bash --norc --noediting; read l; echo "[$l]"'`+"\n", "\ninner> ")
	term.ask("sh -c 'echo $((8*8)); exec sleep 600'\n", "64")
	term.ask("\x1a", "Stopped.*inner> ")
	term.ask("kill -9 %1; exit 0\nexit 0\n", "step 3")
	term.ask("after\n", `\[(after|exit 0)\]`)
}

// Dash ends by giving the terminal back to the job that it found, which has no number in the sandbox.
func TestAShellGivesTheTerminalBack(t *testing.T) {
	term := newTerminal(t, "SHELL=/bin/dash")
	term.ask("ws shell\n", `\(ws:default\) outer> `)
	term.ask("exit 7\n", "outer> ")
	term.ask("echo status $?\n", "status 7.*outer> ")

	term.ask(`ws try sh -c 'PS1=inner\>\  dash -i; echo ended $?; read l; echo "[$l]"'`+"\n", "\ninner> ")
	term.ask("exit 0\n", "ended 0")
	term.ask("after\n", `\[after\]`)
}

func TestJoiningFromATerminal(t *testing.T) {
	term := newTerminal(t)
	term.ask(`ws try sh -c 'echo up$((6*7)); exec sleep 600' < /dev/null &`+"\n", "up42")
	term.ask(`ws try sh -c 'trap "exit 9" INT; stty size < /dev/tty; read l'`+"\n", "24 80")
	term.ask("\x03", "outer> ")
	term.ask("echo status $?; ws kill\n", "status 9.*stopped the task")
}

func TestChoosingHunksInTheTerminalUI(t *testing.T) {
	term := newTerminal(t, "NO_COLOR=1")
	term.ask(
		`mkdir d; seq 50 | tee d/f > g; ws try sh -c 'sed -i "1s/$/x/;50s/$/x/" d/f g; `+
			`mkdir new; printf "\033]0;t\007\n" > new/n'`+"\n",
		"step 1.*outer> ",
	)
	screen := term.ask("ws review -i\n", "help")
	screen += term.ask("?", "press") + term.ask(" /^\r", "not") + term.ask("/]0\r", `\^\[\]0;t\^G`)
	// Drop new/n, then the second hunk of d/f.
	screen += term.ask(" gj]] a", "Apply")
	if regexp.MustCompile(`\x1b\[[0-9;]*3[0-8][;m]`).MatchString(screen) || strings.Contains(screen, "\x1b]0;t") {
		t.Errorf("colour or content's control codes reached the terminal: %q", screen)
	}
	term.ask("y", "applied 2 files.*outer> ")
	term.ask("grep -c x d/f g; ls; ws review --no-pager --name-status\n", `d/f:1\s+g:2\s+d\s+g\s+M\td/f\s+A\tnew/n`)
}

func TestAReviewKeepsItsPlace(t *testing.T) {
	term := newTerminal(t, "NO_COLOR=1")
	term.ask(`seq 50 | tee a b c > d; ws try sed -i '1s/$/x/;3s/$/x/;50s/$/x/' a b c d`+"\n", "step 1.*outer> ")
	term.ask("ws review -i\n", "4 of 4 changes kept, 0 viewed.*help")
	// In a, drop the edit of line 3 alone. Drop b and c, and have seen all three.
	term.ask("]S] \tv v vq", "nothing was applied.*outer> ")
	term.ask("ws try sh -c 'echo more >> c'\n", "step 2.*outer> ")
	term.ask("ws review -i\n", "3 of 4 changes kept, 2 viewed.*c: modified.*kept again: c")
	term.ask(">", "sed")
	term.ask(" ", "reading")

	// What changes while it is open is shown before anything is applied.
	term.ask("0q", "outer> ")
	term.ask("mkfifo ~/go; (read < ~/go; sed -i 25s/.*/late/ d; echo > ~/go) & ws review -i\n", "help")
	if err := os.WriteFile(term.home+"/go", []byte("\n"), 0); err != nil {
		t.Fatal(err)
	}
	if _, err := os.ReadFile(term.home + "/go"); err != nil {
		t.Fatal(err)
	}
	term.ask(" ay", "again")
	term.ask("ay", "applied 2 files.*outer> ")
	term.ask("grep x a b c | xargs\n", "a:1x a:50x\\s")
	term.ask("ws apply\n", "nothing to apply.*left pending, as you dropped it.*outer> ")
	term.ask("ws review -i\n", "0 of 3 changes kept")
	term.ask("q", "outer> ")
	term.ask("ws apply --all\n", "applied 3 files.*outer> ")
}

func TestAReviewRevertsAndComments(t *testing.T) {
	term := newTerminal(t, "NO_COLOR=1")
	term.ask("seq 50 | tee a > b; ws try sed -i 9d a; ws try sed -i '2s/$/x/; 40s/$/x/' b\n", "step 2.*outer> ")
	term.ask("ws review -i\n", "help")
	term.ask(">Ry]]cwhy?\r\tcall of it\rq", "nothing was applied.*outer> ")
	term.ask("ws comment\n", `b:40.*why\?.*all of it.*outer> `)
	term.ask("ws review --no-pager --name-status; ws log\n", `log\s[^a]*M\tb.*ws revert 1`)
}

func TestAPlainApplyLeavesWhatAReviewDropped(t *testing.T) {
	term := newTerminal(t)
	term.ask("git init -q; seq 50 | tee a b > c; ws try sed -i '1s/$/x/; 50s/$/x/' a b c\n", "ws discard.*outer> ")
	term.ask("ws review -i\n", "help")
	term.ask("] ]] q", "nothing was applied.*outer> ") // the first hunk of a, and that of b
	term.ask("ws export -b all\n", "change to a that you dropped.*outer> ")
	term.ask("ws try sh -c 'echo more >> b'; ws apply\n", "dropped it in ws review -i: a, b;.*outer> ")
	term.ask("grep x a b c | xargs\n", "a:50x c:1x c:50x\\s")
}

// newMessyTerminal has a script, ui, that takes the terminal over as a full-screen program
// does, and then runs its arguments. The shell's $found holds the modes from before.
func newMessyTerminal(t *testing.T) *terminal {
	term := newTerminal(t)
	const ui = `stty raw -echo < /dev/tty; printf "\033[?1049h\033[?1000h\033[?25l$((6*7))"; eval "$@"`
	term.ask(`echo '`+ui+`' > ui; export found=$(stty -g); mkfifo ~/told; echo $((5*5))`+"\n", "25.*outer> ")
	return term
}

// sayModes prints modes=same or modes=changed.
const sayModes = `; test "$(stty -g)" = "$found" && echo modes=sa""me || echo modes=chan""ged`

const leaveAlternateScreen = "\x1b[?1049l"

func TestTheTerminalIsLeftAsItWasFound(t *testing.T) {
	// The scripts run under sh, which unlike an interactive bash never repairs the terminal.
	const (
		waiting = `sh -c 'echo $$ > ~/pid; exec ws try -q --share ~/told sh ui "echo > ~/told; exec sleep 600"'`
		told    = `(read _ < ~/told; `
		// The first command has no terminal, so that it can't be what puts it in order.
		first = `mkfifo ~/up; setsid ws try -q --share ~/told sh -c 'echo; exec sleep 600' > ~/up 2> ~/log & ` +
			`read _ < ~/up; `
	)
	cases := map[string]struct {
		script string
		reset  bool
	}{
		"exit":              {`ws try -q sh ui true`, false},
		"failure in order":  {`ws try -q false`, false},
		"failure in a mess": {`ws try -q sh ui exit 1`, true},
		"crash":             {`ws try -q sh ui 'kill -SEGV $$'`, true},
		"timeout":           {`ws try -q --timeout 1s sh ui exec sleep 600`, true},
		"ws kill":           {told + `ws kill) & ` + waiting, true},
		"ws kill --grace":   {told + `ws kill --grace 1m) & ` + waiting, true},
		"SIGTERM":           {told + `kill -TERM $(cat ~/pid)) & ` + waiting, true},
		"SIGHUP":            {told + `kill -HUP $(cat ~/pid)) & ` + waiting, true},
		"SIGKILL":           {told + `kill -KILL $(cat ~/pid)) & ` + waiting + `; ws kill`, true},
		"joined, ws kill":   {first + told + `ws kill) & ` + waiting, true},
		"joined, SIGKILL":   {first + told + `kill -KILL $(cat ~/pid)) & ` + waiting + `; ws kill`, true},
		"through a filter":  {`ws try -q sh ui 'kill -KILL $$' | cat`, true},
		"no terminal":       {`ws try -q sh -c 'kill -KILL $$' < /dev/null > log 2>&1; cat log`, false},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			term := newMessyTerminal(t)
			term.ask("cat > ~/script <<'END'\n"+c.script+sayModes+"\nEND\n", "outer> ")
			seen := term.ask("sh ~/script\n", "modes=(same|changed)")
			if !strings.HasSuffix(seen, "same") || strings.Contains(seen, leaveAlternateScreen) != c.reset {
				t.Errorf("want the modes restored, and a reset to be %v: %q", c.reset, seen)
			}
		})
	}
}

func TestAPagerKeepsItsModes(t *testing.T) {
	term := newMessyTerminal(t)
	const (
		task  = `ws try -q --share ~/told sh -c 'echo; read _ < ~/told; kill -KILL $$'`
		pager = `(read _; stty raw < /dev/tty; echo > ~/told; cat; exec < /dev/tty` + sayModes + `; stty $found)`
	)
	seen := term.ask(task+" | "+pager+"\n", "modes=(same|changed)")
	if !strings.HasSuffix(seen, "changed") || strings.Contains(seen, leaveAlternateScreen) {
		t.Errorf("the terminal was taken from the pager: %q", seen)
	}
}

func TestABackgroundJobLeavesTheTerminalAlone(t *testing.T) {
	term := newMessyTerminal(t)
	const task = `ws try -q sh -c 'echo up$((7*7)); exec sleep 600'` // a bare number could be a job's process
	seen := term.ask(task+"\n", "up49")
	seen += term.ask("\x1a", "Stopped.*outer> ")
	seen += term.ask("bg\n", "outer> ")
	seen += term.ask(task+" &\n", "up49") // it joins, and is not stopped for wanting the terminal
	seen += term.ask("stty -echo; ws kill; wait"+sayModes+"\n", "modes=(same|changed)")
	if !strings.HasSuffix(seen, "changed") || strings.Contains(seen, leaveAlternateScreen) {
		t.Errorf("a background job touched the terminal: %q", seen)
	}
}

func TestAJoinedCommandCanBeSuspended(t *testing.T) {
	term := newMessyTerminal(t)
	term.ask(`ws try sh -c 'echo up$((7*7)); exec sleep 600' < /dev/null &`+"\n", "up49")
	term.ask(`ws try sh -c 'kill -STOP $$; trap "exit 9" INT; echo $((8*8)); read l'`+"\n", "Stopped.*outer> ")
	term.ask("fg\n", "64\r")
	term.ask("\x03", "outer> ")
	term.ask("echo status $?; ws kill"+sayModes+"\n", "status 9.*modes=same")
}

func TestKillingAShellsJobRestoresTheTerminal(t *testing.T) {
	term := newMessyTerminal(t)
	term.ask(`(read _ < ~/told; ws kill) &`+"\n", "outer> ")
	term.ask(`PS1=inner\>\  ws try -q --share ~/told bash --norc --noediting`+sayModes+"\n", "inner> ")
	seen := term.ask("sh ui 'echo > ~/told; exec sleep 600'\n", "modes=(same|changed)")
	if !strings.HasSuffix(seen, "same") || !strings.Contains(seen, leaveAlternateScreen) {
		t.Errorf("the terminal was not restored: %q", seen)
	}
}

func TestATerminalUnderGVisor(t *testing.T) {
	if _, err := exec.LookPath("runsc"); err != nil {
		t.Skip(err)
	}
	term := newTerminal(t)
	term.ask(`alias try='ws try -q --runtime gvisor'`+"\n", "outer> ")
	term.ask(`for n in 1 2 3 4 5 6; do try sh -c 'printf $((6*7))' < /dev/null; done; echo`+"\n", "(42){6}")
	term.ask(`try bash -c 'trap "exit 9" INT; stty size < /dev/tty; `+
		echoLines+"' | cat\n", "24 80")
	term.ask("\x1a", "Stopped.*outer> ")
	term.ask("fg\n", "while")
	term.ask("back\n", `\[back\]`)
	term.ask("\x03", "outer> ")

	term.ask(`PS1=inner\>\  try bash --norc --noediting`+"\n", "\ninner> ")
	term.ask("sh -c 'echo $((8*8)); exec sleep 600'\n", "64")
	term.ask("\x03", "inner> ")
	term.ask("exit 4\n", "outer> ")
	term.ask("echo status $?\n", "status 4")

	// A command that joins has a terminal too.
	term.ask(`try sh -c 'echo up$((7*7)); exec sleep 600' < /dev/null > ~/up 2>&1 & `+
		`until grep -q up ~/up; do sleep 0.02; done; cat ~/up`+"\n", "up49.*outer> ")
	term.ask(`PS1=inner\>\  try bash --norc --noediting`+"\n", "\ninner> ")
	term.ask("stty size < /dev/tty; sh -c 'echo $((8*8)); exec sleep 600'\n", "24 80.*64")
	term.ask("\x03", "inner> ")
	term.ask("exit 5\n", "outer> ")
	term.ask("echo status $?\n", "status 5")
	term.ask(`try bash -c 'trap "exit 9" INT; echo $((9*9)); `+echoLines+"'\n", "81")
	term.ask("\x1a", "Stopped.*outer> ")
	term.ask("fg\n", "while")
	term.ask("back\n", `\[back\]`)
	term.ask("\x03", "outer> ")
	term.ask("echo status $?; ws kill\n", "status 9.*stopped the task")
}
