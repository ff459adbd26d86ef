package session

import (
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/image"
	"github.com/ws/ws/internal/sandbox/stdio"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// task is one command on its way through Run.
type task struct {
	workspace   project.Workspace
	project     *project.Project
	command     Command
	config      policy.Config
	policy      policy.Policy
	rules       []egress.Rule
	granted     []egress.Rule // by the user, before it started
	credentials []broker.Credential
	network     *network
	record      store.Command
	streams     *stdio.Streams
	relayed     []publish.Port // the published ports that need a relay
	relay       *publish.Relay // nil if none does

	isolations []control.Isolation
	runsc      string      // "" unless it is to run under gVisor
	image      *image.Held // nil for the host's root

	// These are set once it has started a sandbox, or joined one.
	head      *store.Head // with its Run
	box       sandbox.Sandbox
	lock      *fsx.Lock // the workspace's live lock
	joined    bool
	isPinned  bool // no layer is collected until it has done with its head
	wantsWarm bool
	busy      *os.File       // see markBusy
	files     []sandbox.File // its broker's and its agent's
	answers   *gitcmd.Answers
	view      *visibility.View // nil if it has joined
	conflicts []string         // the paths that the catch-up left as the workspace has them

	memoCheck    memoCheck
	began        time.Time   // when it first looked at the project; this is its run's start
	unseenSince  int64       // a real file that has changed since the catch-up has no older ctime
	catchUpHolds func() bool // nil unless that has yet to be checked

	logins sync.Mutex // held while a real login is rewritten

	early *earlyLaunch
	told  []string // see notifyOnce
}

func newTask(w project.Workspace, cmd Command) (t *task, err error) {
	p := w.Project
	if err := checkRunnable(p, cmd); err != nil {
		return nil, err
	}
	cmd.Dir = project.Resolve(p.Absolute(cmd.Dir))
	t = &task{workspace: w, project: p, command: cmd}
	if err := t.resolvePolicy(); err != nil {
		return nil, err
	}
	if err := t.findCredentials(); err != nil {
		return nil, err
	}
	label := cmd.Label
	if label == nil {
		label = cmd.Argv
	}
	t.record = store.Command{
		Argv:    loggable(t.conceal(label)),
		Dir:     text.Raw(cmd.Dir),
		UID:     os.Getuid(),
		Profile: t.policy.Profile,
		Started: time.Now().UTC(),
		Output:  cmd.Output,
	}
	return t, nil
}

func checkRunnable(p *project.Project, cmd Command) error {
	hasNul := func(arg string) bool { return strings.Contains(arg, "\x00") }
	if len(cmd.Argv) == 0 || slices.ContainsFunc(slices.Concat(cmd.Argv, cmd.Sandbox.Env), hasNul) {
		return fault.New(fault.Usage, "there is no command to run, or it holds a NUL byte").
			Next("name one, as in: ws try make")
	}
	if err := p.Store.Usable(); err != nil {
		return err
	}
	if p.Store.Removed() {
		return fault.New(fault.Usage, "%s is no longer there", text.Path(p.Root)).
			Next("move the project back, or name another")
	}
	return nil
}

// loggable keeps credentials, and arguments the size of files, out of the journal.
func loggable(argv []string) (logged []text.Raw) {
	const punctuation = len(`"",`)
	budget := 8 << 10
	for _, arg := range argv {
		arg = secrets.Mask(arg)
		if len(arg) > budget {
			start := strings.ToValidUTF8(arg[:max(budget, 0)], "")
			return append(logged, text.Raw(start+"…"))
		}
		logged = append(logged, text.Raw(arg))
		budget -= len(arg) + punctuation
	}
	return logged
}
