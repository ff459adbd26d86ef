package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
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

// Record tracks a Job whose attempts have not all been collected. It is stored in the state directory, as JSON.
type Record struct {
	Name      string        `json:"name"`      // the Job's name
	Workspace string        `json:"workspace"` // the workspace that the attempts were forked from
	Cluster   kube.Cluster  `json:"cluster"`
	Results   string        `json:"results"` // the repository to which the pods push
	Command   store.Command `json:"command"`
	Patience  time.Duration `json:"patience_ns"` // how long a pod may take to start
	MayExist  bool          `json:"may_exist"`   // ws got as far as asking the cluster for the Job
	Attempts  []attempt     `json:"attempts"`
	// Tip and Stack are those of each fork's head when the fork was made.
	Tip   int64         `json:"tip"`
	Stack overlay.Stack `json:"stack"`

	project  *project.Project
	lastBusy time.Time // when this process last saw a pod running, or else first polled
}

// attempt is the stored progress of one attempt.
type attempt struct {
	attempts.Attempt
	Since int64 // the Since of the fork's head, which tells the fork from a later workspace of its name

	stuckSince time.Time // when this process first saw that its pod can't start
}

// Progress returns the progress of each attempt, as of the last poll.
func (r *Record) Progress() []attempts.Attempt {
	all := make([]attempts.Attempt, len(r.Attempts))
	for i, a := range r.Attempts {
		all[i] = a.Attempt
	}
	return all
}

// Involves reports whether the named workspace is one of the Job's forks, or the workspace that they were forked from.
func (r *Record) Involves(workspace string) bool {
	isIt := func(a attempt) bool { return a.Workspace == workspace }
	return workspace == r.Workspace || slices.ContainsFunc(r.Attempts, isIt)
}

// isAsForked reports whether h, the head of an attempt's fork, is unchanged since the fork was made.
func (r *Record) isAsForked(a attempt, h *store.Head) bool {
	return h != nil && h.Since == a.Since && h.Tip == r.Tip && slices.Equal(h.Stack, r.Stack)
}

func (r *Record) file() string { return r.project.Store.Jobs() + "/" + r.Name + ".job" }

// Records returns the records of a project's uncollected Jobs, oldest first.
func Records(p *project.Project) (all []*Record, err error) {
	names, _ := fsx.Disk.ReadDir(p.Store.Jobs()) // a project without the directory has no Jobs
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
		err = fsx.ReplaceFile(r.file(), data, 0o600, true)
	}
	return err
}

// remove deletes the record and its lock file. Another ws that is waiting for the lock then finds no record.
func (r *Record) remove() error {
	return errors.Join(os.RemoveAll(r.file()), os.RemoveAll(r.file()+"-lock"))
}

// withLock calls do with the record's lock held, so that no other ws acts on the Job meanwhile.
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
