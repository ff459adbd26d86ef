//go:build linux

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

// filesDiffer is the exit status of diff and its kin, and no failure.
const filesDiffer = 1

// OpenInTool runs a shell command on read-only copies of each file's two
// versions, which follow it as arguments. The tool never gets the task's own
// files, so it can neither change a sealed step nor follow a link out of one.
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
		cmd := exec.Command("/bin/sh", "-c", tool+` "$@"`, "ws", old, new)
		cmd.Stdin = os.Stdin
		cmd.Stdout = os.Stdout
		cmd.Stderr = os.Stderr
		if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() != filesDiffer {
			return workspace.NewError(workspace.ErrFailed, fmt.Errorf("the tool %q failed: %w", tool, err),
				"give a command that takes two files, such as --tool vimdiff")
		}
		if err := errors.Join(os.Remove(old), os.Remove(new)); err != nil {
			return err
		}
	}
	return nil
}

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
