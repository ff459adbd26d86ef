package session

import (
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/image"
	"github.com/ws/ws/internal/sandbox/stdio"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// task is one command on its way through Run. Its fields are grouped by the phase that sets them.
type task struct {
	workspace project.Workspace
	project   *project.Project
	command   Command
	logins    sync.Mutex // held while one of the user's real logins is rewritten

	resolved
	resources
	startup
	attachment
}

// resolved is what newTask works out from the command and the configuration.
type resolved struct {
	config          policy.Config
	policy          policy.Policy
	rules           []egress.Rule // the policy's allowlist
	granted         []egress.Rule // the hosts that the user had granted before the command began
	denied          []string      // and those that the user had denied
	mayShareNetwork bool          // the private network is only a default, and gives way if there can be none
	credentials     []broker.Credential
	runSettings     *store.RunSettings // the policy as the record of a new run gets it
	record          store.Command      // the command as the journal gets it; describe adds how it ended
}

// resources is what Run chooses and opens before it takes the workspace lock.
type resources struct {
	streams    *stdio.Streams
	isolations []control.Isolation // the isolations to try, best first
	runsc      string              // the path of gVisor's runsc; "" under any other runtime
	image      *image.Held         // nil if the root filesystem is the host's
	imageHome  string              // the home in the image; "" if the task has the path of the user's
	at         string              // where the image is to have the project; "" if only at its real path
	usersGit   usersGit            // set with image
	relayed    []publish.Port      // the published ports that need a relay
	relay      *publish.Relay      // nil if no port needs one
	network    *network
}

// startup is what a task keeps while it builds a new sandbox. A task that joins a sandbox uses little of it.
type startup struct {
	early        *earlyLaunch
	memoCheck    memoCheck
	wantsWarm    bool             // the sandbox is to be kept between commands, if its isolation allows that
	keepsLayers  bool             // the caller keeps layers from being collected for as long as it uses the head
	began        time.Time        // when the task first read the project; this becomes the run's start
	unseenSince  int64            // a real file that has changed since the catch-up has no older ctime than this
	catchUpHolds func() bool      // nil unless a reused catch-up has yet to be checked
	view         *visibility.View // nil if the task has joined a sandbox
	conflicts    []string         // the paths that the catch-up could not merge, and left as the workspace has them
	files        []sandbox.File   // the files that the broker and the agent need in the sandbox
	private      privateNetwork
	onEntry      []string // the messages that notifyOnEntry holds back
	told         []string // the messages that notifyOnce has shown
}

// attachment is a task's hold on the sandbox that it has started or joined.
type attachment struct {
	head    *store.Head // the workspace as the command found it, with its Run
	box     sandbox.Sandbox
	lock    *fsx.Lock       // the workspace's run lock, shared with the run's other commands
	joined  bool            // the task joined the sandbox, as every command of a warm sandbox does
	busy    *os.File        // from control.MarkBusy; nil unless the run is warm
	answers *gitcmd.Answers // git's cached answers; nil unless a warm sandbox was reused
}

// newTask checks a command and works out its policy. It changes nothing.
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

// loggable returns argv for the journal, with credentials masked, and cut off after about 8 KiB.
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
