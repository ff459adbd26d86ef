package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
)

// Files reads and writes a workspace's files as a task would. Each method runs a command in the sandbox, so no path or
// link leads anywhere that a task can't go. An image must have /bin/sh and the usual file utilities.
//
// A path is absolute, or relative to where commands start. An error for a missing file matches fs.ErrNotExist.
type Files struct {
	workspace *Workspace
	sandbox   Sandbox
}

// Files returns the workspace's files, as a task with these settings sees them.
func (w *Workspace) Files(sandbox Sandbox) Files { return Files{w, sandbox} }

// DirEntry is one name in a directory.
type DirEntry struct {
	Name string
	Kind string // file, directory, symlink or other
}

// exitMissing is the status with which the scripts below report a missing file.
const exitMissing = 66

// mustExist ends a script if $1 is missing.
var mustExist = fmt.Sprintf(`[ -e "$1" ] || exit %d; `, exitMissing)

// mustBeFileIfAny ends a script if $1 exists and is not a regular file. Opening a FIFO would wait for ever.
const mustBeFileIfAny = `[ -f "$1" ] || [ ! -e "$1" ] || { echo "it is not a regular file" >&2; exit 1; }; `

// Read copies a file's content to a writer.
func (f Files) Read(ctx context.Context, path string, to io.Writer) error {
	_, err := f.run(ctx, "read", path, mustExist+mustBeFileIfAny+`exec cat "$1"`, Command{Stdout: to, Quiet: true})
	return err
}

// Remove deletes a file, a link or an empty directory, and returns the step. With recursive, it deletes a directory
// together with its content.
func (f Files) Remove(ctx context.Context, path string, recursive bool) (step int, err error) {
	script := `[ -L "$1" ] || ` + mustExist
	if !recursive {
		script += `[ -L "$1" ] || [ ! -d "$1" ] || exec rmdir "$1"; `
	}
	result, err := f.run(ctx, "remove", path, script+`exec rm -rf "$1"`, Command{})
	return result.Step, err
}

// List returns the entries of a directory, sorted by name.
func (f Files) List(ctx context.Context, path string) ([]DirEntry, error) {
	const script = `[ -d "$1" ] && [ -r "$1" ] || { echo "it is not a directory that can be read" >&2; exit 1; }
		cd -P "$1" || exit
		for name in * .[!.]* ..?*; do
			if [ -L "$name" ]; then kind=symlink
			elif [ -d "$name" ]; then kind=directory
			elif [ -f "$name" ]; then kind=file
			elif [ -e "$name" ]; then kind=other
			else continue
			fi
			printf '%s/%s/' "$kind" "$name"
		done`
	var listing bytes.Buffer
	if _, err := f.run(ctx, "list", path, mustExist+script, Command{Stdout: &listing, Quiet: true}); err != nil {
		return nil, err
	}
	var entries []DirEntry
	for fields := strings.Split(listing.String(), "/"); len(fields) > 2; fields = fields[2:] {
		entries = append(entries, DirEntry{Kind: fields[0], Name: fields[1]})
	}
	slices.SortFunc(entries, func(a, b DirEntry) int { return cmp.Compare(a.Name, b.Name) })
	// The shell leaves a pattern that matches nothing as it is, so a file whose name is a pattern can come twice.
	return slices.Compact(entries), nil
}

// run runs a script with path as $1, and fails unless the script succeeds.
func (f Files) run(ctx context.Context, verb, path, script string, cmd Command) (Result, error) {
	if path == "" || strings.Contains(path, "\x00") {
		return Result{}, fault.New(fault.Usage, "can't %s %q, which is no path", verb, path)
	}
	argument := path
	if path[0] != '/' {
		argument = "./" + path // so that it is no flag
	}
	stderr := text.NewExcerpt(1000)
	cmd.Argv = []string{"/bin/sh", "-c", script, verb, argument}
	cmd.Label = []string{verb, path}
	cmd.Stderr = stderr
	cmd.Sandbox = f.sandbox
	cmd.NoReview = true
	cmd.PreferSnapshot = true
	result, err := f.workspace.Run(ctx, cmd)
	if err != nil {
		return Result{}, err
	}
	if result.ExitCode == 0 {
		return *result, nil
	}
	message, _ := stderr.Take()
	status := fmt.Sprint("exit status ", result.ExitCode)
	cause := errors.New(cmp.Or(result.Explain(), result.Problem, text.Line(strings.TrimSpace(message)), status))
	if result.ExitCode == exitMissing {
		cause = fs.ErrNotExist
	}
	return *result, fault.New(fault.Failed, "can't %s %s: %w", verb, text.Path(path), cause).
		Next("a task sees only what its sandbox shows, and can write only to the project, home and /tmp")
}
