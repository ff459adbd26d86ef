package tui

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

// filesDiffer is the exit status with which diff and similar tools say that files differ. It is no failure.
const filesDiffer = 1

// OpenInTool runs the shell command tool once for each changed file, with read-only copies of the old and the new
// version as arguments. The tool never gets the task's own files, so it can neither change a sealed step nor follow a
// link out of a step.
func OpenInTool(r *review.Review, style review.Style, tool string) error {
	dir, err := os.MkdirTemp("", "ws-review-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, it := range itemsOf(r, style) {
		if it.change == nil || it.change.IsDir() {
			continue
		}
		old := filepath.Join(dir, "project", filepath.Base(it.name))
		new := filepath.Join(dir, "workspace", filepath.Base(it.name))
		if err := errors.Join(export(old, it.change.Before()), export(new, it.change.New)); err != nil {
			return err
		}
		if err := runTool(tool, old, new, "give a command that takes two files, such as --tool vimdiff"); err != nil {
			return err
		}
		if err := errors.Join(os.Remove(old), os.Remove(new)); err != nil {
			return err
		}
	}
	return nil
}

// OpenDirsInTool is like OpenInTool, but runs the tool only once, on two directories that hold all the changed files.
func OpenDirsInTool(r *review.Review, style review.Style, tool string) error {
	dir, err := os.MkdirTemp("", "ws-review-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	old, new := dir+"/project", dir+"/workspace"
	err = errors.Join(os.Mkdir(old, 0o700), os.Mkdir(new, 0o700))
	for _, it := range itemsOf(r, style) {
		c := it.change
		if c == nil {
			continue
		}
		oldName := it.name
		if c.From != nil {
			oldName = r.Name(c.From.Path)
		}
		err = errors.Join(
			err,
			exportAny(filepath.Join(old, oldName), c.Before()),
			exportAny(filepath.Join(new, it.name), c.New),
		)
	}
	if err != nil {
		return err
	}
	return runTool(tool, old, new, "give a command that takes two directories, such as --tool meld")
}

func runTool(tool, old, new, hint string) error {
	cmd := exec.Command("/bin/sh", "-c", tool+` "$@"`, "ws", old, new)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() != filesDiffer {
		return workspace.NewError(workspace.ErrFailed, fmt.Errorf("the tool %q failed: %w", tool, err), hint)
	}
	return nil
}

func exportAny(path string, v overlay.Version) error {
	switch {
	case !v.Mode.Exists():
		return nil
	case v.Mode.IsDir():
		return os.MkdirAll(path, 0o700)
	}
	return export(path, v)
}

// export writes a version to a new read-only file. A symbolic link becomes a file that holds the link's target.
func export(path string, v overlay.Version) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return err
	}
	_, err = v.WriteTo(file)
	return errors.Join(err, file.Close())
}
