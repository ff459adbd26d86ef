//go:build linux

package gitstate

import (
	"bytes"
	"context"
	"errors"
	"os"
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
	case m.missing[all]:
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

// tablesAreWhole reports whether all that the planned tables in dir reach is there, their logs included.
func (p *preview) tablesAreWhole(ctx context.Context, dir string) (bool, error) {
	known, err := p.git.Run(ctx, nil, "for-each-ref", "--format=^%(objectname)")
	if err != nil {
		return false, err
	}
	if err := p.linkTables(dir); err != nil {
		return false, err
	}
	var complaints bytes.Buffer
	cmd := p.repo.gitIn(p.scratch, append(p.env, "GIT_DIR="+p.scratch)...).Command(ctx, walkArgs("--all", "--reflog")...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(known), &complaints
	err = cmd.Run()
	if exitedWith(err, gitDied) {
		return false, nil
	}
	return !strings.Contains(complaints.String(), "pruned commits"), err
}

// linkTables gives the scratch repository the real configuration and the planned tables.
func (p *preview) linkTables(dir string) error {
	config, err := fsx.ReadFile(fsx.Disk, p.store+"/config")
	if err != nil {
		return err
	}
	own := p.scratch + "/reftable"
	err = errors.Join(os.WriteFile(p.scratch+"/config", config, 0o600), os.RemoveAll(own), os.Mkdir(own, 0o700))
	if err != nil {
		return err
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
	return err
}
