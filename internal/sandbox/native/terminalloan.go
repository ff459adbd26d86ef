//go:build linux

package native

import (
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminalLoan is the caller's terminal while a foreground command has it.
type terminalLoan struct {
	tty   int // a descriptor of our own; -1 if there is no terminal that is ours to put in order
	found modes
	// foundKnown is false for a job that starts in the background, which sees another program's modes.
	foundKnown  bool
	hasScreen   bool // it is one of the command's streams, and understands escape sequences
	pipedOutput bool
	// besideScript means that a script started us with &, and goes on using the terminal.
	besideScript bool

	relay        *terminalRelay // nil unless the command has a terminal of its own
	regainGroup  func()
	endingSignal chan os.Signal
	result       *sandbox.Result // nil until the command has ended

	stopWatching chan struct{}
	reporting    sync.Mutex
	init         *wire // nil unless it is being kept informed
	reported     terminalNote
}

// lendTerminal notes how the terminal is. For a command that joins, it replaces the terminals in stdio.
func (s *client) lendTerminal(cmd sandbox.Command, stdio []int) (loan *terminalLoan, err error) {
	loan = &terminalLoan{tty: -1, regainGroup: func() {}}
	if !cmd.Foreground {
		return loan, nil
	}
	loan.inspect(stdio)
	loan.regainGroup = keepTerminal()
	// A joined command is in another session, where our terminal can't be its own.
	// Under gVisor that makes no difference.
	if s.joined && !s.sharesTerminal && term.IsTerminal(stdio[0]) && term.IsTerminal(stdio[1]) {
		loan.relay, err = relayTerminal(stdio)
	}
	return loan, err
}

func (l *terminalLoan) inspect(stdio []int) {
	tty, isStream, err := findTerminal(stdio)
	if err != nil {
		return
	}
	l.found, err = readModes(tty)
	l.foundKnown = inForeground(tty)
	l.hasScreen = isStream && os.Getenv("TERM") != "dumb"
	l.pipedOutput = isPipe(stdio[1]) || isPipe(stdio[2])
	l.besideScript = !term.IsTerminal(stdio[0]) && signal.Ignored(unix.SIGINT)
	mayBeShared := l.pipedOutput || !term.IsTerminal(stdio[0])
	inUseByAnother := mayBeShared && l.foundKnown && !l.found.ordinary()
	if err != nil || inUseByAnother {
		unix.Close(tty)
		return
	}
	l.tty = tty
}

// findTerminal prefers an output stream, since the input may be open only for reading.
func findTerminal(stdio []int) (tty int, isStream bool, err error) {
	for _, fd := range []int{stdio[1], stdio[2], stdio[0]} {
		if term.IsTerminal(fd) {
			tty, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			return tty, true, err
		}
	}
	tty, err = openTerminal() // a password prompt would find it too
	return tty, false, err
}

// begin is called once init has been asked for the command. From then on init is told what it would
// need should this process be killed: from its namespace or session, it can't see whose the terminal is.
func (l *terminalLoan) begin(init *wire) {
	if l.tty < 0 {
		return
	}
	l.endingSignal = make(chan os.Signal, 1)
	notify(l.endingSignal, unix.SIGTERM, unix.SIGHUP)
	if l.pipedOutput {
		return // nor can it see the rest of a pipeline
	}
	l.init = init
	l.reported = terminalNote{Found: l.found, HasScreen: l.hasScreen, JobControl: underJobControl()}
	if !l.foundKnown {
		l.reported.Found = l.found.madeOrdinary()
	}
	l.reported.Latest = l.found
	l.reported.Foreground = l.foundKnown
	held := []int{l.tty}
	if l.relay != nil {
		// Otherwise our death would hang up on the command, and it might end before init knew that we were gone.
		held = append(held, descriptor(l.relay.master))
	}
	_ = send(init, request{Terminal: &l.reported}, held...) // if init is gone, Run finds out
	l.stopWatching = make(chan struct{})
	go l.watch()
}

// watch polls, since nothing announces a change of modes or of the foreground job.
func (l *terminalLoan) watch() {
	ticks := time.NewTicker(100 * time.Millisecond)
	defer ticks.Stop()
	for {
		select {
		case <-l.stopWatching:
			return
		case <-ticks.C:
			l.reporting.Lock()
			l.report(true)
			l.reporting.Unlock()
		}
	}
}

// report needs the reporting lock.
func (l *terminalLoan) report(awake bool) {
	if l.init == nil {
		return
	}
	note := l.reported
	note.Foreground = awake && inForeground(l.tty)
	if note.Foreground {
		note.Latest, _ = readModes(l.tty)
	}
	if note != l.reported {
		l.reported = note
		_ = send(l.init, request{Terminal: &note})
	}
}

// suspend stops the caller's job, and has the terminal be the shell's until it goes on.
func (l *terminalLoan) suspend(signals chan<- os.Signal) {
	l.reporting.Lock()
	defer l.reporting.Unlock()
	l.report(false)
	if l.relay != nil {
		defer l.relay.pause()()
	}
	suspend(signals)
	l.report(true)
}

// end leaves the terminal as it was found.
func (l *terminalLoan) end() {
	l.regainGroup()
	leftInDisorder := false
	if l.relay != nil {
		leftInDisorder = l.relay.close()
	}
	if l.tty < 0 {
		return
	}
	defer unix.Close(l.tty)
	if l.endingSignal == nil {
		return // the command never started
	}
	signal.Stop(l.endingSignal)
	if l.init != nil {
		close(l.stopWatching)
		l.reporting.Lock()
		l.init = nil
		l.reporting.Unlock()
	}
	l.restore(leftInDisorder)
}

func (l *terminalLoan) restore(leftInDisorder bool) {
	now, err := readModes(l.tty)
	if err != nil || !inForeground(l.tty) {
		return
	}
	wanted := l.found
	if !l.foundKnown {
		wanted = now.madeOrdinary()
	}
	changed := now != wanted
	abrupt := l.endedAbruptly()
	if l.besideScript && !abrupt {
		return
	}
	// A program that fails with the modes still changed has crashed, whatever its status.
	crashed := !abrupt && l.result.ExitCode != 0 && (changed || leftInDisorder)
	needsReset := l.hasScreen && (abrupt || crashed)
	if !changed && !needsReset {
		return
	}
	if l.pipedOutput && pipelineMayOwnTerminal() {
		return
	}
	if changed {
		wanted.set(l.tty)
	}
	if needsReset {
		resetScreen(l.tty)
	}
}

func (l *terminalLoan) endedAbruptly() bool {
	if l.result == nil || l.result.Stopped != "" || len(l.endingSignal) > 0 {
		return true
	}
	const highestSignal = 64
	// A shell passes on such a status for a child of its own. SIGPIPE is how pipelines ordinarily end.
	sig := l.result.ExitCode - exitSignalled
	return sig > 0 && sig <= highestSignal && sig != int(unix.SIGPIPE)
}
