package cli

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

// Main runs the ws command with the process's arguments, and exits.
func Main() {
	workspace.Init()
	tuneCollector()
	os.Exit(run(os.Args[1:]))
}

// Exit statuses.
const (
	exitFailed   = 1
	exitUsage    = 2
	exitConflict = 3
	exitBlocked  = 4
	exitRunning  = 5
	// exitOwnFailure is for any failure of ws in a command such as try, whose other statuses are the user's program's.
	exitOwnFailure = 125
)

// anyNumber is the maxArgs of a command that takes any number of arguments.
const anyNumber = -1

// command describes one verb of ws, such as apply.
type command struct {
	name, args, summary, details string // as the help shows them
	flags                        []cli.Flag
	maxArgs                      int // or anyNumber
	// wraps means that everything from the first argument on is another program's command line, flags included.
	wraps bool
	// ownsOutput means that the exit status and standard output belong to the program that the command runs.
	ownsOutput bool
	// changes means that the command changes something, so its exit status must say whether the change was made, even
	// if its output can't be written.
	changes bool
	action  func(*call) error
}

func commands() []command {
	return []command{
		tryCommand(), newCommand(), shellCommand(), agentCommand(), attachCommand(),
		statusCommand(), reviewCommand(), applyCommand(), discardCommand(), undoCommand(),
		syncCommand(), commentCommand(), showCommand(), diffCommand(), listCommand(),
		logCommand(), checkpointCommand(), rewindCommand(), revertCommand(),
		forkCommand(), renameCommand(), adoptCommand(),
		exportCommand(), psCommand(), killCommand(), gateCommand(), hookCommand(), assessCommand(), auditCommand(),
		pushCommand(), pullCommand(), importCommand(), mountCommand(), unmountCommand(),
		mcpCommand(), serveCommand(), acpCommand(), trustCommand(), approveCommand(), doctorCommand(),
		gcCommand(), completionCommand(), versionCommand(),
	}
}

// allFlags returns the command's own flags, followed by the flags that every command takes.
func (c command) allFlags() []cli.Flag {
	common := []cli.Flag{
		valueFlag("workspace", "use the workspace `NAME` (default: $WS_WORKSPACE, or default)", "w"),
		valueFlag("project", "use `DIR` as the project, instead of looking for it"),
		listFlag("C", "run as if started in `DIR`"),
	}
	if !c.ownsOutput {
		common = append(common, switchFlag("json", "print one JSON object"))
	}
	return append(slices.Clip(c.flags), common...)
}

func valueFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, Aliases: aliases}
}

func listFlag(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage, KeepSpace: true}
}

func switchFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

const about = "run any command over your project in a sandbox, read the diff, then apply it or throw it away"

func newApp(all []command, c *call) *cli.App {
	usageError := func(ctx *cli.Context, err error, _ bool) error { return c.usage("%v", err) }
	app := &cli.App{
		Name:                      "ws",
		HelpName:                  "ws",
		Usage:                     about,
		UsageText:                 "ws try CMD [ARG…]; ws review; ws apply | ws discard; ws undo\nws COMMAND --help",
		HideHelpCommand:           true,
		HideVersion:               true,
		DisableSliceFlagSeparator: true,
		OnUsageError:              usageError,
		ExitErrHandler:            func(*cli.Context, error) {},
	}
	for _, cmd := range all {
		app.Commands = append(app.Commands, &cli.Command{
			Name:            cmd.name,
			Usage:           cmd.summary,
			ArgsUsage:       cmd.args,
			Description:     cmd.details,
			Flags:           cmd.allFlags(),
			HideHelpCommand: true,
			OnUsageError:    usageError,
			Action:          func(ctx *cli.Context) error { return c.perform(cmd, ctx) },
		})
	}
	return app
}

func (c *call) perform(cmd command, flags *cli.Context) error {
	c.flags = parsedFlags{flags}
	c.args = flags.Args().Slice()
	if cmd.maxArgs != anyNumber && len(c.args) > cmd.maxArgs {
		return c.usage("unexpected argument %q", c.args[cmd.maxArgs])
	}
	if cmd.changes && !flags.Bool("dry-run") {
		c.tolerateOutputErrors()
	}
	if c.wantsHolder() {
		return c.detach()
	}
	return cmd.action(c)
}

// exitStatus is an error that only sets the exit status. An action returns it when it has printed all there is to say.
type exitStatus int

func (exitStatus) Error() string { return "exit status" }

// run carries out a command line, and returns the exit status.
func run(args []string) int {
	all := commands()
	if len(args) > 0 && args[0] == completeVerb {
		return complete(all, args[1:])
	}
	if len(args) > 0 && args[0] == holdVerb {
		return hold(args[1:])
	}
	c := &call{typed: args}
	return c.carryOut(all)
}

// carryOut parses the call's command line, performs it, prints any error, and returns the exit status.
func (c *call) carryOut(all []command) int {
	line, err := c.parse(all, c.typed)
	if err == nil {
		if c.command.name != "" {
			all = []command{c.command} // building the others would only cost time
			if line[2] == "--" {
				all[0].flags = nil // likewise: none was given
			}
		}
		err = newApp(all, c).Run(line)
	}
	c.progress.clear()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	problem := workspace.Explain(err)
	c.fail(problem)
	if c.command.ownsOutput {
		return exitOwnFailure
	}
	exits := map[string]int{
		"usage": exitUsage, "conflict": exitConflict, "blocked": exitBlocked, "running": exitRunning,
	}
	return cmp.Or(exits[problem.Code], exitFailed)
}
