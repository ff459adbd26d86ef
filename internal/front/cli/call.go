package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

// call is one invocation of ws: the command, with its parsed flags and arguments.
type call struct {
	// typed is the command line, without the program's name.
	typed []string
	// conceal is the sandbox of the task that has sent the command line, or nil. Nothing that it hides may be shown.
	conceal *workspace.Sandbox
	// holder is nil unless this process runs a detached command.
	holder  *workspace.Holder
	command command
	flags   parsedFlags
	args    []string
	// afterDashes is how many of args came after "--".
	afterDashes int
	json        bool
	progress    progressLine
	board       attemptBoard
	// changing means that the call changes something, so a report that can't be written is no failure.
	changing bool
	// forEditor means that the call's task speaks the Agent Client Protocol, and so must not have the standard streams.
	forEditor bool
	// details are added to the JSON of a failure, beside the error.
	details []any
}

// parsedFlags holds the values of a call's flags.
type parsedFlags struct{ *cli.Context }

// IsSet reports whether the flag was given. It asks the library only about flags that were, because for any other the
// library runs a regular expression over every name, which slows the start of a run.
func (f parsedFlags) IsSet(name string) bool {
	return slices.Contains(f.FlagNames(), name) && f.Context.IsSet(name)
}

// usage returns an ErrUsage whose next step is the command's help.
func (c *call) usage(format string, args ...any) error {
	help := strings.Join(strings.Fields("ws "+c.command.name+" --help"), " ") // the name may be empty
	return workspace.NewError(workspace.ErrUsage, fmt.Errorf(format, args...), help)
}

// exclusive fails if more than one of the flags is set.
func (c *call) exclusive(names ...string) error {
	first := ""
	for _, name := range names {
		if !c.flags.IsSet(name) {
			continue
		}
		if first != "" {
			return c.usage("--%s and --%s don't go together", first, name)
		}
		first = name
	}
	return nil
}

// dir returns the directory that the -C flags lead to, or "" if there are none.
func (c *call) dir() string {
	dir := ""
	for _, next := range c.flags.StringSlice("C") {
		if filepath.IsAbs(next) {
			dir = ""
		}
		dir = filepath.Join(dir, next)
	}
	return dir
}

func (c *call) project() (*workspace.Project, error) { return c.projectOr("") }

// projectOr opens the project that --project names, or else the one at fallback. If that is "", it searches for one.
func (c *call) projectOr(fallback string) (*workspace.Project, error) {
	if name := os.Getenv("WS_SANDBOX"); name != "" && os.Getenv("WS_HOME") == "" && c.command.name == "list" {
		c.say("this is inside the sandbox of workspace %q, from where the workspaces can't be seen", name)
	}
	c.progress.start()
	p, err := workspace.Open(workspace.Options{
		Dir:      c.dir(),
		Project:  cmp.Or(c.flags.String("project"), fallback),
		Notify:   func(message string) { c.say("%s", message) },
		Progress: c.progress.show,
	})
	return p, c.explainInside(err)
}

func (c *call) workspace() (*workspace.Workspace, error) {
	if w, err := c.askedWorkspace(); w != nil || err != nil {
		return w, err
	}
	p, err := c.project()
	isReading := slices.Contains(readingCommands, c.command.name)
	if isReading {
		err = cmp.Or(c.askOutside(p), err)
	}
	if err != nil {
		return nil, err
	}
	if isReading {
		if w := p.Mounting(); w != nil && !c.flags.IsSet("workspace") {
			return w, nil
		} else if w != nil {
			p = w.Project()
		}
	}
	if c.flags.IsSet("workspace") && c.flags.String("workspace") == "" {
		return nil, c.usage("the workspace's name is empty")
	}
	w, err := p.Workspace(c.flags.String("workspace"))
	if err == nil && c.flags.Bool("live") {
		w = w.Live()
	}
	return w, err
}

// inProject adapts an action that needs the project opened first.
func inProject(action func(*call, *workspace.Project) error) func(*call) error {
	return func(c *call) error {
		p, err := c.project()
		if err != nil {
			return err
		}
		return action(c, p)
	}
}

// inWorkspace adapts an action that needs the workspace that the flags name.
func inWorkspace(action func(*call, *workspace.Workspace) error) func(*call) error {
	return func(c *call) error {
		w, err := c.workspace()
		if err != nil {
			return err
		}
		return action(c, w)
	}
}

// inKnownWorkspace is inWorkspace for a command that can't create a workspace, so that an unknown name is an error.
func inKnownWorkspace(action func(*call, *workspace.Workspace) error) func(*call) error {
	return inWorkspace(func(c *call, w *workspace.Workspace) error {
		if err := w.CheckKnown(context.Background()); err != nil {
			return err
		}
		return action(c, w)
	})
}

// interruptible returns a context that Ctrl-C cancels, so that unfinished work is rolled back at once, and not by the
// next command. A second Ctrl-C kills the process.
func interruptible() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	return ctx
}

// nameFlag returns the " -w NAME" that a suggested command needs, or "" if the workspace is the default one.
func nameFlag(name string) string {
	env := os.Getenv("WS_WORKSPACE")
	implied := name == env || (env == "" && name == "default")
	if implied {
		return ""
	}
	return " -w " + name
}
