//go:build unix

package gitstate

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// A reftable repository keeps all refs and their logs in a stack of binary
// tables, which one file lists. They can't be merged here, so they go over whole,
// and only onto the very stack that the task started from.

func usesTables(dir string) bool { return fsx.Probe(dir + "/reftable/tables.list").Exists() }

func (m *merger) reftable() error {
	dir := m.dir + "/reftable"
	list := overlay.Find(m.all, dir+"/tables.list")
	if list == nil || list.Unchanged() {
		return nil
	}
	now, _, err := overlay.Real(list.Path, list.Before)
	if err != nil || now.SameContent(list.After) {
		return err
	}
	all := need{store: m.store, tables: dir}
	switch {
	case !now.SameContent(list.Before):
		m.refuse(list.Path, "you and the task both changed refs, which ws can't merge in a reftable repository")
	case !list.Before.Mode.IsRegular() || !list.After.Mode.IsRegular():
		m.refuse(list.Path, "the task changed how refs are stored; run git refs migrate yourself")
	case m.worktreeChangedSince(max(list.Before.Mtime, list.After.Mtime)):
		m.refuse(list.Path,
			"you have since worked in a linked worktree, whose branch ws can't protect in a reftable repository")
	case m.known.missing[all]:
		m.refuse(list.Path, objectsGone)
	default:
		m.needs[all] = true
		m.lock(list.Path)
		for _, e := range overlay.Beneath(m.all, dir) {
			if !strings.HasSuffix(e.Path, ".lock") {
				m.out[e.Path] = e
			}
		}
	}
	return nil
}

// worktreeChangedSince reports whether a linked worktree's HEAD, which has tables of its own, may have been switched.
func (m *merger) worktreeChangedSince(time int64) bool {
	return slices.ContainsFunc(linkedWorktrees(m.dir), func(dir string) bool {
		list := dir + "/reftable/tables.list"
		return overlay.Find(m.all, list) == nil && fsx.Probe(list).Mtime > time
	})
}

// tablesAreWhole reports whether all that the planned tables in dir reach is there, their logs included.
func (p *preview) tablesAreWhole(ctx context.Context, dir string) (bool, error) {
	known, err := p.real.Run(ctx, nil, "for-each-ref", "--format=^%(objectname)")
	if err != nil {
		return false, err
	}
	tables, err := p.linkTables(dir)
	if err != nil {
		return false, err
	}
	var complaints bytes.Buffer
	cmd := p.plain.Command(ctx, walkArgs("--exclude-promisor-objects", "--all", "--reflog")...)
	cmd.Env = append(slices.Clip(cmd.Env), "GIT_DIR="+tables)
	cmd.Stdin = strings.NewReader(known)
	cmd.Stderr = &complaints
	err = cmd.Run()
	if exitedWith(err, gitDied) {
		return false, nil
	}
	return !strings.Contains(complaints.String(), "pruned commits"), err
}

// linkTables makes a git directory with the real configuration and the planned tables.
func (p *preview) linkTables(dir string) (gitDir string, _ error) {
	gitDir, err := os.MkdirTemp(p.scratch, "tables")
	if err != nil {
		return "", err
	}
	own := gitDir + "/reftable"
	err = errors.Join(
		os.Symlink(p.store+"/config", gitDir+"/config"),
		os.Link(p.scratch+"/HEAD", gitDir+"/HEAD"),
		os.Mkdir(gitDir+"/refs", 0o700),
		os.Mkdir(own, 0o700),
	)
	if err != nil {
		return "", err
	}
	sources := map[string]string{}
	names, err := fsx.Disk.ReadDir(dir)
	for _, name := range names {
		sources[name] = dir + "/" + name
	}
	for _, e := range overlay.Beneath(p.merged, dir) {
		delete(sources, fsx.Base(e.Path))
		if e.After.Mode.IsRegular() {
			sources[fsx.Base(e.Path)] = e.After.Source.File()
		}
	}
	for name, source := range sources {
		err = errors.Join(err, os.Symlink(source, own+"/"+name))
	}
	return gitDir, err
}
