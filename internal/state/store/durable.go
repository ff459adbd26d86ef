package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// A step is not synced when it is made, since that would take longer than most commands. It has two ways to the disk:
//
//	Persist    now, for a step whose maker has asked for that
//	SyncSoon   within seconds, by a short process in the background
//
// The second also leaves a note of the instant up to which all has reached the disk. After a power cut, only the files
// that were written later than that can be torn. Each boot has a note of its own, whose mtime is that instant.

// Persist makes a workspace durable as it is now.
func (s *Store) Persist(ctx context.Context, workspace string) error {
	return s.KeepLayers(ctx, func() error {
		state, err := s.Current(ctx)
		if err != nil {
			return err
		}
		h := state.Head(workspace)
		if h.HasRun() {
			return s.fs.SyncAll(s.dir) // or the run's torn files would become a step on top
		}
		if h != nil {
			err = s.Layers.Sync(slices.Concat(h.Stack, h.Ground.Lasting().Stored()))
		}
		if err := cmp.Or(err, s.syncStateDir()); err != nil {
			return err
		}
		return s.UpdatePatiently(ctx, func(l *Ledger) error { return l.log.Sync() })
	})
}

func (s *Store) syncedDir() string { return s.dir + "/synced" }

func (s *Store) syncedNote(b Boot) string {
	return fmt.Sprintf("%s/%s-%d", s.syncedDir(), b.ID, b.Mount)
}

// SyncedUntil returns an instant of a boot before which all that was written is known to have reached the disk.
func (s *Store) SyncedUntil(b Boot) int64 { return s.probe(s.syncedNote(b)).Mtime }

// setTime gives a note a time, and makes it if need be.
func setTime(note string, to time.Time) error {
	if !fsx.Probe(note).Exists() {
		// It gets its name only with its time, which must never be too late.
		fresh := note + "." + overlay.NewID()
		err := errors.Join(fsx.MkdirAll(fsx.Disk, fsx.Parent(note)), fsx.WriteFile(fsx.Disk, fresh, nil, false))
		return cmp.Or(err, os.Chtimes(fresh, to, to), os.Rename(fresh, note))
	}
	return os.Chtimes(note, to, to)
}

// SyncNow makes all of the state durable, the files of running tasks included.
func (s *Store) SyncNow() error {
	until := time.Now()
	time.Sleep(fsx.LongestClockLag) // any write after the sync then has a later ctime
	if err := s.fs.SyncAll(s.dir); err != nil {
		return err
	}
	note := s.syncedNote(s.Boot())
	return cmp.Or(setTime(note, until), fsx.Sync(s.fs, note), fsx.Sync(s.fs, fsx.Parent(note)))
}

// syncLater waits for more steps to come, syncs the filesystem that the note $0 is on, and gives that the time $1.
// It uses the shell because a second ws would cost each step the start of one.
const syncLater = `sleep 2 && sync -f "$0" && touch -c -d "@$1" "$0" && sync "$0"`

// SyncSoon has all that was written so far reach the disk within seconds. If it can't, the kernel takes half a minute.
func (s *Store) SyncSoon() {
	const delay = 2*time.Second - 2*fsx.LongestClockLag
	due := fmt.Sprint(s.syncedDir(), "/due.", s.Boot().Mount) // one from before a remount doesn't count
	if wait := time.Until(time.Unix(0, s.probe(due).Mtime)); s.fs != fsx.FS(fsx.Disk) || wait > 0 && wait <= delay {
		return
	}
	until := time.Now().Add(delay)
	note := s.syncedNote(s.Boot())
	if !s.probe(note).Exists() && setTime(note, time.Unix(0, 1)) != nil || setTime(due, until) != nil {
		return
	}
	cmd := exec.Command("/bin/sh", "-c", syncLater, note, fmt.Sprintf("%d.%09d", until.Unix(), until.Nanosecond()))
	cmd.Env = []string{"PATH=/usr/bin:/bin:/run/current-system/sw/bin"}
	fsx.Detach(cmd)
	if cmd.Start() == nil {
		go func() { _ = cmd.Wait() }()
	}
}

// TrashTornCaches drops a workspace's caches if the machine has gone down before all of their files were on the disk.
// A tool would trust an empty file there for good. The caller has the workspace's turn, and no run is left in it.
func (f Folder) TrashTornCaches() (wereTorn bool, _ error) {
	s, note := f.store, f.dir+"/boot"
	now := s.Boot()
	var last Boot
	data, _ := fsx.ReadFile(s.fs, note)
	isKnown := json.Unmarshal(data, &last) == nil
	if isKnown && !last.Differs(now) {
		return false, nil
	}
	until := s.SyncedUntil(last)
	for _, upper := range f.Uppers() {
		_ = fsx.Walk(upper, func(_ string, st fsx.Stat) bool { // no tool can read an unreadable directory
			// An empty note is one that the power cut has torn too.
			wereTorn = wereTorn || st.IsRegular() && st.Ctime >= until && s.probe(note).Exists()
			return !wereTorn
		})
	}
	if wereTorn {
		if err := s.trash(f.Path(string(Keep))); err != nil {
			return true, err
		}
	}
	data, _ = json.Marshal(now)
	return wereTorn, cmp.Or(fsx.MkdirAll(s.fs, f.dir), fsx.WriteFile(s.fs, note, data, false))
}

// InheritBoot is for a workspace that gets a copy of another's caches, which may be torn.
func (f Folder) InheritBoot(from Folder) error {
	data, err := fsx.ReadFile(f.store.fs, from.dir+"/boot")
	if err != nil {
		return nil // it has never run
	}
	return cmp.Or(fsx.MkdirAll(f.store.fs, f.dir), fsx.WriteFile(f.store.fs, f.dir+"/boot", data, false))
}

// Boot tells whether the page cache that held a run's files has been lost since.
type Boot struct {
	ID        string `json:"id"`
	Namespace string `json:"ns"`
	Mount     uint64 `json:"mount"`
}

// Boot returns the present one.
func (s *Store) Boot() Boot {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/mnt")
	return Boot{string(id[:min(len(id), 8)]), namespace, fsx.MountID(s.dir)}
}

// Differs reports whether the machine has restarted, or the state has been mounted again, between b and now.
func (b Boot) Differs(now Boot) bool {
	return b.ID != now.ID || b.Namespace == now.Namespace && b.Mount != now.Mount
}
