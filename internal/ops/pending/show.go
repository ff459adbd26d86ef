package pending

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ws/ws/internal/run/session"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
)

// Show writes the content of a file as the workspace has it: the task's version if a task changed the file, and
// otherwise the user's. typed is the path as the user typed it.
func Show(ctx context.Context, w project.Workspace, typed string, to io.Writer) error {
	v, err := VersionAt(ctx, w, w.Project.Locate(typed))
	if err != nil {
		return err
	}
	if !v.Mode.IsRegular() && !v.Mode.IsLink() {
		return fault.New(fault.Failed, "%s is not a file in workspace %q", text.Path(typed), w.Name).
			Next("ws status%s lists the changes", w.Flag())
	}
	_, err = v.WriteTo(to)
	if errors.Is(err, overlay.ErrDamaged) {
		return fmt.Errorf("%s: %w", text.Path(typed), err)
	}
	return err
}

// VersionAt returns what the workspace has at an absolute path, as Show describes it.
func VersionAt(ctx context.Context, w project.Workspace, path string) (none overlay.Version, _ error) {
	r, entries, err := readNow(ctx, w)
	if err != nil {
		return none, err
	}
	e := overlay.Find(entries, path)
	if e != nil && !e.Unchanged() {
		return e.After, nil
	}
	if read := r.head.Standing().Files(w.Project.Store.Layers); read != nil && fsx.Beneath(path, w.Project.Root) {
		return inGround(ctx, w, entries, read, path)
	}
	real, _, err := overlay.Real(path, none)
	return real, err
}

// inGround returns a still workspace's version of a file that no task has changed. That is the version which the ground
// has kept, or else the commit's, or else the real file.
func inGround(
	ctx context.Context, w project.Workspace, entries []overlay.Entry, read gitmerge.Ground, path string,
) (overlay.Version, error) {
	v, isKept, err := read(path)
	if err != nil || isKept {
		return v, err
	}
	own := gitmerge.Checkouts(w.Project.Repo(), entries)[0]
	name := path[len(own.Repo.Top)+1:]
	committed, err := own.Files(ctx, []string{name})
	if v, isCommitted := committed[name]; err != nil || isCommitted {
		return v, err
	}
	v, _, err = overlay.Real(path, overlay.Version{})
	return v, err
}

// CheckVisible fails unless a task in a sandbox can read a path in its own view: a file of the project's, outside git's
// directories, that the sandbox does not hide.
func CheckVisible(w project.Workspace, typed string, sandbox session.Overrides) error {
	p, path := w.Project, w.Project.Locate(typed)
	isHidden, err := session.Concealed(w, sandbox)
	if err == nil && (isHidden(path) || !fsx.Beneath(path, p.Root) || p.Repo().Owner(path, false) != "") {
		return fault.New(fault.Usage, "%s is not among the project's files that the task may see", text.Path(typed)).
			Next("run that outside the sandbox")
	}
	return err
}
