//go:build linux

package terminal

import (
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Loan is the caller's terminal while a foreground command is using it.
type Loan struct {
	// Result is how the command ended. The caller sets it before End. If it is nil, the end counts as abrupt.
	Result *sandbox.Result

	tty   int   // the Loan's own descriptor; -1 if there is no terminal that it should restore
	found modes // before the command started
	// foundKnown is false for a job that starts in the background, where found holds another program's modes.
	foundKnown  bool
	hasScreen   bool // the terminal is one of the command's streams, and understands escape sequences
	pipedOutput bool
	// besideScript means that a script started us with &, and goes on using the terminal.
	besideScript bool

	relay        *relay // nil unless the command has a terminal of its own
	regainGroup  func()
	endingSignal chan os.Signal

	stopWatching chan struct{}
	reporting    sync.Mutex
	tell         func(Note, ...int) // nil unless init is being kept informed
	reported     Note
}

// Lend records the state of the terminal before a command starts with the three streams in stdio. If the command is not
// in the foreground, the Loan does nothing. With needsRelay, Lend replaces the terminals in stdio by a new
// pseudo-terminal, provided that both input and output are terminals. The caller must call End, even after an error.
func Lend(stdio []int, foreground, needsRelay bool) (loan *Loan, err error) {
	loan = &Loan{tty: -1, regainGroup: func() {}}
	if !foreground {
		return loan, nil
	}
	loan.inspect(stdio)
	loan.regainGroup = keepTerminal()
	if needsRelay && term.IsTerminal(stdio[0]) && term.IsTerminal(stdio[1]) {
		loan.relay, err = startRelay(stdio)
	}
	return loan, err
}

// IsRelayed reports whether Lend has given the command a pseudo-terminal of its own.
func (l *Loan) IsRelayed() bool { return l.relay != nil }

func (l *Loan) inspect(stdio []int) {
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

// Begin is called once init has been asked to start the command. From then on, the Loan calls tell with each change
// that a Rescue needs to know of, since init can't see from its namespace or session which job has the terminal. The
// first call also passes the descriptors for Rescue.Learn.
func (l *Loan) Begin(tell func(note Note, fds ...int)) {
	if l.tty < 0 {
		return
	}
	l.endingSignal = make(chan os.Signal, 1)
	Catch(l.endingSignal, unix.SIGTERM, unix.SIGHUP)
	if l.pipedOutput {
		return // init could not tell whether a later program of the pipeline has set the modes
	}
	l.tell = tell
	l.reported = Note{Found: l.found, HasScreen: l.hasScreen, JobControl: underJobControl()}
	if !l.foundKnown {
		l.reported.Found = l.found.madeOrdinary()
	}
	l.reported.Latest = l.found
	l.reported.Foreground = l.foundKnown
	held := []int{l.tty}
	if l.relay != nil {
		// Otherwise our death would hang up on the command, and it might end before init knew that we were gone.
		held = append(held, rawfd.Of(l.relay.master))
	}
	tell(l.reported, held...)
	l.stopWatching = make(chan struct{})
	go l.watch()
}

// watch polls the terminal, since nothing announces a change of modes or of the foreground job.
func (l *Loan) watch() {
	period := 100 * time.Millisecond
	if session, _ := unix.Getsid(0); session == os.Getpid() {
		period = time.Second // no shell is waiting to get the terminal back, as under a detached command
	}
	ticks := time.NewTicker(period)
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

// report sends init a Note if anything has changed. The caller holds l.reporting.
func (l *Loan) report(awake bool) {
	if l.tell == nil {
		return
	}
	note := l.reported
	note.Foreground = awake && inForeground(l.tty)
	if note.Foreground {
		note.Latest, _ = readModes(l.tty)
	}
	if note != l.reported {
		l.reported = note
		l.tell(note)
	}
}

// Suspend is called when the command has stopped, as after Ctrl-Z. It gives the terminal back to the shell and stops
// the caller's job. When the job is continued, it sends SIGCONT to signals, for the caller to pass on.
func (l *Loan) Suspend(signals chan<- os.Signal) {
	l.reporting.Lock()
	defer l.reporting.Unlock()
	l.report(false)
	if l.relay != nil {
		defer l.relay.pause()()
	}
	stopJob(signals)
	l.report(true)
}

// End leaves the terminal as Lend found it.
func (l *Loan) End() {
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
	if l.tell != nil {
		close(l.stopWatching)
		l.reporting.Lock()
		l.tell = nil
		l.reporting.Unlock()
	}
	l.restore(leftInDisorder)
}

func (l *Loan) restore(leftInDisorder bool) {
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
	crashed := !abrupt && l.Result.ExitCode != 0 && (changed || leftInDisorder)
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

func (l *Loan) endedAbruptly() bool {
	if l.Result == nil || l.Result.Stopped != "" || len(l.endingSignal) > 0 {
		return true
	}
	const exitSignalled, highestSignal = 128, 64
	// A shell passes on such a status for a child of its own. SIGPIPE is how pipelines ordinarily end.
	sig := l.Result.ExitCode - exitSignalled
	return sig > 0 && sig <= highestSignal && sig != int(unix.SIGPIPE)
}
