package gitcmd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// localVariables point git at a repository or change how it reads one.
var localVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_OBJECT_DIRECTORY",
	"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_CONFIG", "GIT_CONFIG_PARAMETERS", "GIT_IMPLICIT_WORK_TREE",
	"GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_NO_REPLACE_OBJECTS", "GIT_REPLACE_REF_BASE", "GIT_INTERNAL_SUPER_PREFIX",
	"GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
	NamedDir, NamedTop,
}

// These variables restate GIT_DIR and GIT_WORK_TREE where ws is to go by those.
const (
	NamedDir = "WS_GIT_DIR"
	NamedTop = "WS_GIT_WORK_TREE"
)

// CleanEnv returns env without the variables that git gives its hooks.
func CleanEnv(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains(localVariables, name)
	})
}

// Git is a way to run git.
type Git struct {
	dir string
	env []string
}

// In returns git as it runs in dir, with the user's environment and some more settings. A nil
// environment is this process's. That git takes no optional locks, and starts no fetch.
func In(dir string, usersEnv []string, more ...string) Git {
	if usersEnv == nil {
		usersEnv = os.Environ()
	}
	quiet := []string{"GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0"}
	return Git{dir, slices.Concat(CleanEnv(usersEnv), quiet, more)}
}

// Dir returns the directory that git runs in.
func (g Git) Dir() string { return g.dir }

// Getenv returns a variable of git's environment.
func (g Git) Getenv(name string) string { return Lookup(g.env, name) }

// Lookup returns a variable of an environment.
func Lookup(env []string, name string) (value string) {
	for _, setting := range env {
		if rest, found := strings.CutPrefix(setting, name+"="); found {
			value = rest
		}
	}
	return value
}

// Program returns the git that the environment's PATH leads to. Relative entries
// are passed over: they would lead into the project.
func (g Git) Program() (string, error) {
	for _, dir := range filepath.SplitList(cmp.Or(g.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(dir + "/git"); err == nil {
			return path, nil
		}
	}
	return "", errors.New("git is not on PATH")
}

// ExitedWith reports whether err is that of a git that ran, and ended with the given status.
func ExitedWith(err error, status int) bool {
	exit, ran := errors.AsType[*exec.ExitError](err)
	return ran && exit.ExitCode() == status
}

// Command prepares git with args, and without a filesystem monitor.
func (g Git) Command(ctx context.Context, args ...string) *exec.Cmd {
	program, err := g.Program()
	cmd := exec.CommandContext(ctx, program, append([]string{"-c", "core.fsmonitor=false"}, args...)...)
	cmd.Dir = g.dir
	cmd.Env = g.env
	cmd.Err = err
	return cmd
}

// Run returns git's output, or an error with its message.
func (g Git) Run(ctx context.Context, input []byte, args ...string) (string, error) {
	return g.remembered(ctx, input, args, func() (string, error) {
		if input == nil {
			return g.Feed(ctx, nil, args...)
		}
		return g.Feed(ctx, bytes.NewReader(input), args...)
	})
}

// Feed is Run for input that is streamed. Its answer is never remembered.
func (g Git) Feed(ctx context.Context, input io.Reader, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := g.Command(ctx, args...)
	cmd.Stderr = &stderr
	cmd.Stdin = input
	if cmd.Err != nil {
		return "", cmd.Err
	}
	out, err := cmd.Output()
	if err != nil {
		return string(out), fmt.Errorf("git %s: %s (%w)", verb(args), bytes.TrimSpace(stderr.Bytes()), err)
	}
	return string(out), nil
}

// verb returns the subcommand among git's arguments.
func verb(args []string) string {
	for len(args) > 2 && args[0] == "-c" {
		args = args[2:]
	}
	return args[0]
}

// Line is Run for a one-line answer.
func (g Git) Line(ctx context.Context, args ...string) (string, error) {
	out, err := g.Run(ctx, nil, args...)
	return strings.TrimSuffix(out, "\n"), err
}

// List is Run for an answer whose items each end in a NUL.
func (g Git) List(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.Run(ctx, nil, args...)
	items := strings.Split(out, "\x00")
	return items[:len(items)-1], err
}

// Joined is the input that git's -z options read.
func Joined(items []string) []byte {
	data := []byte{}
	for _, item := range items {
		data = append(append(data, item...), 0)
	}
	return data
}

// Lines is the input that git reads a line at a time.
func Lines(items []string) (data []byte) {
	for _, item := range items {
		data = append(data, item+"\n"...)
	}
	return data
}
