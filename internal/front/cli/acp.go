package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/front/acp"
	"github.com/ws/ws/workspace"
)

// notForEditors are the flags of a run that make no sense while an editor holds the streams.
var notForEditors = []string{"detach", "attempts"}

func acpCommand() command {
	isLeftOut := func(flag cli.Flag) bool { return slices.Contains(notForEditors, flag.Names()[0]) }
	return command{
		name:    "acp",
		args:    "NAME [ARG…] | -- CMD [ARG…]",
		summary: "run a coding agent for an editor that speaks the Agent Client Protocol",
		details: "NAME is claude, codex, gemini, opencode, or one from your configuration. The agent runs as under\n" +
			"ws agent, and can't use the editor's files or terminals. Each prompt is a step, with a diff.\n" +
			"In the editor, type /review, /apply, /discard, /rewind STEP or /undo.",
		maxArgs:    anyNumber,
		wraps:      true,
		ownsOutput: true,
		flags:      slices.DeleteFunc(runFlags(), isLeftOut),
		action:     inProject(acpAction),
	}
}

func acpAction(c *call, p *workspace.Project) error {
	if len(c.args) == 0 {
		return c.usage("name an agent, or give a command after --")
	}
	if c.afterDashes == len(c.args) {
		return c.serveEditor(workspace.Command{Argv: c.args})
	}
	agent, err := p.Agent(c.args[0])
	if err != nil {
		return err
	}
	if len(agent.ACP) == 0 {
		cause := fmt.Errorf("the agent %s has no command for editors", agent.Name)
		return workspace.NewError(workspace.ErrUsage, cause,
			fmt.Sprintf(`set acp = ["PROGRAM", "ARG"] under [agent.%s] in ~/.config/ws/config.toml`, agent.Name))
	}
	agent.Argv = agent.ACP
	if !isInstalled(agent) && agent.Package != "" {
		c.say("%s is not on the editor's PATH; install it with: npm install -g %s",
			text.Path(agent.Argv[0]), cmp.Or(agent.Adapter, agent.Package))
	}
	return c.serveEditor(agent.Command(c.args[1:]...))
}

// serveEditor is try for an agent that speaks the Agent Client Protocol.
func (c *call) serveEditor(cmd workspace.Command) error {
	for _, name := range notForEditors {
		if c.flags.IsSet(name) {
			return c.usage("--%s is not for an agent that serves an editor", name)
		}
	}
	c.forEditor = true
	return c.try(cmd)
}

// runForEditor runs a command behind the relay that keeps it from the editor's services.
func (c *call) runForEditor(w *workspace.Workspace, cmd workspace.Command) (*workspace.Result, error) {
	c.tolerateOutputErrors() // the editor may vanish, and the agent's changes must still be sealed
	result, err := acp.Run(interruptible(), w, cmd)
	if err != nil && result != nil {
		c.summarize(w, result)
	}
	return result, err
}

// namesACP reports whether an agent's command line asks for the Agent Client Protocol: by a flag such as --acp or
// --experimental-acp, by the subcommand acp, or by the name of an adapter.
func namesACP(agent workspace.Agent, argv []string) bool {
	hasWord := func(s string) bool {
		return slices.Contains(strings.FieldsFunc(s, func(r rune) bool { return r < 'a' || r > 'z' }), "acp")
	}
	for i, arg := range argv {
		name, _, _ := strings.Cut(strings.ToLower(arg), "=")
		isFlag := strings.HasPrefix(name, "-") && !strings.Contains(name, " ") && strings.HasSuffix(name, "acp")
		isSubcommand := arg == "acp" && (i <= len(agent.Argv) || slices.Contains(agent.ACP, arg))
		if isFlag || isSubcommand {
			return true
		}
	}
	isPresets := len(agent.ACP) > 0 && slices.Equal(agent.ACP, argv[:min(len(agent.ACP), len(argv))])
	return isPresets || hasWord(filepath.Base(argv[0]))
}

// isGreetedByEditor reports whether standard input starts with the protocol's first request. That catches an agent
// whose command line does not show the mode. The input is left unread.
func isGreetedByEditor() bool {
	const wait = 250 * time.Millisecond // an editor writes as soon as it has started its agent
	if !isChannel(unix.Stdin) || !isChannel(unix.Stdout) {
		return false
	}
	input := []unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(input, int(wait.Milliseconds())); err != unix.EINTR {
			break
		}
	}
	var first struct {
		Method string
		Params struct{ ProtocolVersion *int } // MCP's is a string
	}
	err := json.NewDecoder(bytes.NewReader(peek(unix.Stdin))).Decode(&first)
	return err == nil && first.Method == "initialize" && first.Params.ProtocolVersion != nil
}

// isChannel reports whether a descriptor is a pipe or a socket.
func isChannel(fd int) bool {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // a closed descriptor is neither
	return stat.Mode&unix.S_IFMT == unix.S_IFIFO || stat.Mode&unix.S_IFMT == unix.S_IFSOCK
}

// peek returns what is waiting in a socket or a pipe, and leaves it there.
func peek(fd int) []byte {
	data := make([]byte, 16<<10)
	if n, _, err := unix.Recvfrom(fd, data, unix.MSG_PEEK|unix.MSG_DONTWAIT); err == nil {
		return data[:n]
	}
	var copied [2]int
	if unix.Pipe2(copied[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	defer unix.Close(copied[0])
	defer unix.Close(copied[1])
	_, _ = unix.Tee(fd, copied[1], len(data), unix.SPLICE_F_NONBLOCK) // then there is nothing to read
	n, _ := unix.Read(copied[0], data)
	return data[:max(n, 0)]
}
