package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/ops/attempts"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/remote/kube"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Record is a Job that is not wholly collected. It is stored, as JSON.
type Record struct {
	Name      string        `json:"name"`
	Workspace string        `json:"workspace"` // of which the attempts are forks
	Cluster   kube.Cluster  `json:"cluster"`
	Results   string        `json:"results"`
	Command   store.Command `json:"command"`
	Patience  time.Duration `json:"patience_ns"`
	MayExist  bool          `json:"may_exist"` // ws got as far as asking for the Job
	Attempts  []attempt     `json:"attempts"`
	// These two are as each fork began.
	Tip   int64         `json:"tip"`
	Stack overlay.Stack `json:"stack"`

	project  *project.Project
	lastBusy time.Time // when this process last saw a pod running, or else first looked
}

type attempt struct {
	attempts.Attempt
	Since int64 // its workspace's

	stuckSince time.Time // when this process first saw that its pod can't start
}

// Progress returns how the attempts were going at the last look.
func (r *Record) Progress() []attempts.Attempt {
	all := make([]attempts.Attempt, len(r.Attempts))
	for i, a := range r.Attempts {
		all[i] = a.Attempt
	}
	return all
}

// Involves reports whether a workspace is one of its attempts, or their parent.
func (r *Record) Involves(workspace string) bool {
	isIt := func(a attempt) bool { return a.Workspace == workspace }
	return workspace == r.Workspace || slices.ContainsFunc(r.Attempts, isIt)
}

// isAsForked reports whether an attempt's workspace still is what its pod saw.
func (r *Record) isAsForked(a attempt, h *store.Head) bool {
	return h != nil && h.Since == a.Since && h.Tip == r.Tip && slices.Equal(h.Stack, r.Stack)
}

func (r *Record) file() string { return r.project.Store.Jobs() + "/" + r.Name + ".job" }

// Records returns a project's, oldest first.
func Records(p *project.Project) (all []*Record, err error) {
	names, _ := fsx.Disk.ReadDir(p.Store.Jobs()) // then it has none
	for _, name := range names {
		job, isRecord := strings.CutSuffix(name, ".job")
		if !isRecord {
			continue
		}
		r := &Record{Name: job, project: p}
		if failure := r.load(); failure == nil {
			all = append(all, r)
		} else if !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	slices.SortFunc(all, func(a, b *Record) int { return a.Command.Started.Compare(b.Command.Started) })
	return all, err
}

func (r *Record) load() error {
	data, err := os.ReadFile(r.file())
	if err != nil {
		return err
	}
	r.Cluster.Env = r.project.Env
	if err := json.Unmarshal(data, r); err != nil {
		return fmt.Errorf("%s: %w", r.file(), err)
	}
	return nil
}

func (r *Record) save() error {
	data, err := json.Marshal(r)
	if err == nil {
		err = replaceFile(r.file(), data)
	}
	return err
}

func replaceFile(path string, data []byte) error {
	fresh := path + "." + overlay.NewID()
	defer os.Remove(fresh)
	if err := fsx.WriteFile(fsx.Disk, fresh, data, true); err != nil {
		return err
	}
	return errors.Join(os.Rename(fresh, path), fsx.Sync(fsx.Disk, filepath.Dir(path)))
}

// remove takes the lock file too. Another ws that is waiting for that then finds no record.
func (r *Record) remove() error {
	return errors.Join(os.RemoveAll(r.file()), os.RemoveAll(r.file()+"-lock"))
}

// holding calls do while no other ws acts on the Job.
func (r *Record) withLock(ctx context.Context, do func() error) error {
	s := r.project.Store
	if err := s.Update(ctx, func(*store.Ledger) error { return os.MkdirAll(s.Jobs(), 0o700) }); err != nil {
		return err
	}
	lock, err := fsx.OpenLock(r.file() + "-lock")
	if err != nil {
		return err
	}
	if err := lock.Wait(ctx, fsx.Exclusive, func() error { return nil }); err != nil {
		return err
	}
	defer lock.Close()
	return do()
}
