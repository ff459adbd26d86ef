package gitcmd

import (
	"bufio"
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

// NamedDir and NamedTop are environment variables that repeat GIT_DIR and GIT_WORK_TREE, where ws is to obey those. See
// gitrepo.Repo.Named.
const (
	NamedDir = "WS_GIT_DIR"
	NamedTop = "WS_GIT_WORK_TREE"
)

// CleanEnv returns env without the variables that point git at a repository, such as those that git gives its hooks.
func CleanEnv(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains(localVariables, name)
	})
}

// Git is a directory and an environment to run git in.
type Git struct {
	dir string
	env []string
}

// In returns a Git that runs in dir, with the user's environment and more settings. A nil environment is this
// process's. The git takes no optional locks, starts no fetch and never prompts.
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

// Lookup returns the value of a variable in env; "" if it is not set. The last setting counts.
func Lookup(env []string, name string) (value string) {
	for _, setting := range env {
		if rest, found := strings.CutPrefix(setting, name+"="); found {
			value = rest
		}
	}
	return value
}

// Program returns the path of the git on the environment's PATH. Relative directories in PATH are skipped, because they
// would lead into the project.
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

// ExitedWith reports whether err means that git ran, and ended with the given status.
func ExitedWith(err error, status int) bool {
	exit, ran := errors.AsType[*exec.ExitError](err)
	return ran && exit.ExitCode() == status
}

// command prepares git with args. The filesystem monitor is off, since that setting can name a program.
func (g Git) command(ctx context.Context, args ...string) *exec.Cmd {
	program, err := g.Program()
	cmd := exec.CommandContext(ctx, program, append([]string{"-c", "core.fsmonitor=false"}, args...)...)
	cmd.Dir = g.dir
	cmd.Env = g.env
	cmd.Err = err
	return cmd
}

// Run runs git with some input, which may be nil, and returns its output. An error includes git's message.
func (g Git) Run(ctx context.Context, input []byte, args ...string) (string, error) {
	return g.remembered(ctx, input, args, func() (string, error) {
		if input == nil {
			return g.Feed(ctx, nil, args...)
		}
		return g.Feed(ctx, bytes.NewReader(input), args...)
	})
}

// Feed is Run for input that is streamed. Its answer is never cached.
func (g Git) Feed(ctx context.Context, input io.Reader, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := g.command(ctx, args...)
	cmd.Stderr = &stderr
	cmd.Stdin = input
	if cmd.Err != nil {
		return "", cmd.Err
	}
	out, err := cmd.Output()
	if err != nil {
		return string(out), failure(args, &stderr, err)
	}
	return string(out), nil
}

// Stream runs git, and calls read with its output as that is written, for output that may not fit in memory.
func (g Git) Stream(ctx context.Context, input []byte, read func(*bufio.Reader) error, args ...string) error {
	var stderr bytes.Buffer
	cmd := g.command(ctx, args...)
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	err = read(bufio.NewReader(pipe))
	pipe.Close() // ends a git that is still writing
	if err := errors.Join(err, cmd.Wait()); err != nil {
		return failure(args, &stderr, err)
	}
	return nil
}

// failure returns the error for a git that has failed. The error names the subcommand and quotes git's message.
func failure(args []string, stderr *bytes.Buffer, err error) error {
	for len(args) > 2 && args[0] == "-c" {
		args = args[2:]
	}
	return fmt.Errorf("git %s: %s (%w)", args[0], bytes.TrimSpace(stderr.Bytes()), err)
}

// Line is Run for a one-line answer, which it returns without the newline.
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

// Joined ends each item with a NUL, as git's -z options expect of their input.
func Joined(items []string) []byte {
	data := []byte{}
	for _, item := range items {
		data = append(append(data, item...), 0)
	}
	return data
}

// Lines ends each item with a newline.
func Lines(items []string) (data []byte) {
	for _, item := range items {
		data = append(data, item+"\n"...)
	}
	return data
}
