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

// A step is not synced when it is made, since that would take longer than most commands. A step reaches the disk in one
// of two ways:
//
//	Persist    at once, if the task or the caller has asked for that
//	SyncSoon   within seconds, by a short process in the background
//
// SyncSoon also leaves a note of the instant up to which everything has reached the disk. After a power cut, only files
// written later than that instant can be torn. Each boot has a note of its own, whose mtime is the instant.

// Persist makes a workspace durable as it is now.
func (s *Store) Persist(ctx context.Context, workspace string) error {
	return s.KeepLayers(ctx, func() error {
		state, err := s.Current(ctx)
		if err != nil {
			return err
		}
		h := state.Head(workspace)
		if h.HasRun() {
			return s.fs.SyncAll(s.dir) // otherwise the run's torn files would become a step on top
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

// SyncedUntil returns an instant, in Unix nanoseconds, before which every write of the boot b is known to have reached
// the disk.
func (s *Store) SyncedUntil(b Boot) int64 { return s.probe(s.syncedNote(b)).Mtime }

// setTime sets a note's mtime, and creates the note if it is missing.
func setTime(note string, to time.Time) error {
	if !fsx.Probe(note).Exists() {
		// A new note gets its time before its name, so that it never shows a time that is too late.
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

// syncLater is a shell script that waits for more steps to come, syncs the filesystem that the note $0 is on, and gives
// the note the time $1. It is a script because starting a second ws would slow every step.
const syncLater = `sleep 2 && sync -f "$0" && touch -c -d "@$1" "$0" && sync "$0"`

// SyncSoon arranges for everything written so far to reach the disk within seconds. If that can't be arranged, the
// kernel writes it within about half a minute.
func (s *Store) SyncSoon() {
	const delay = 2*time.Second - 2*fsx.LongestClockLag
	due := fmt.Sprint(s.syncedDir(), "/due.", s.Boot().Mount) // a sync that was due before a remount doesn't count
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

// TrashTornCaches drops a workspace's caches if the machine went down before all their files were on the disk, since a
// tool would trust a torn file there for good. The caller holds the workspace lock, and the workspace has no run.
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
			// A note that exists but is empty was torn by the power cut too.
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

// InheritBoot copies another workspace's note of the boot in which its caches were last used. A workspace that gets a
// copy of those caches needs the note, so that TrashTornCaches can tell whether they are torn.
func (f Folder) InheritBoot(from Folder) error {
	data, err := fsx.ReadFile(f.store.fs, from.dir+"/boot")
	if err != nil {
		return nil // the other workspace has never run
	}
	return cmp.Or(fsx.MkdirAll(f.store.fs, f.dir), fsx.WriteFile(f.store.fs, f.dir+"/boot", data, false))
}

// Boot identifies one lifetime of the page cache. If the Boot has changed, files that were not synced may be torn.
type Boot struct {
	ID        string `json:"id"`    // the start of the kernel's boot ID
	Namespace string `json:"ns"`    // the mount namespace in which Mount was read
	Mount     uint64 `json:"mount"` // the ID of the mount that the state is on
}

// Boot returns the present Boot.
func (s *Store) Boot() Boot {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/mnt")
	return Boot{string(id[:min(len(id), 8)]), namespace, fsx.MountID(s.dir)}
}

// Differs reports whether the machine has restarted, or the state has been mounted again, between b and now.
func (b Boot) Differs(now Boot) bool {
	return b.ID != now.ID || b.Namespace == now.Namespace && b.Mount != now.Mount
}
