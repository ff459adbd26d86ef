package gitdir

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// Freezer makes the frozen layers of one project: copies of git's state, each as of one moment. It reuses the last
// layer for as long as the real state is unchanged.
type Freezer struct {
	Layers overlay.Store
	Cache  string // the directory in which the Freezer notes its last layers
	Boot   string // identifies this boot; a layer is never synced, so one from an earlier boot is not reused
	Layout Layout
	Env    []string // the user's environment, in which git runs
	// Others are more repositories to freeze, beside the project's own.
	Others []text.Raw
	// KeepsOperations leaves the user's half-done merge or rebase in the layer, as a commit's checks need.
	KeepsOperations bool
	Censor          *Censor // nil if the task may see credentials
	// AwaitApply returns once no apply is half-way, since an apply changes several files in turn.
	AwaitApply func(context.Context) error
}

// Frozen is the state of some repositories at one moment. The zero Frozen means that there is no repository.
type Frozen struct {
	Layer overlay.Layer
	// Head is the HEAD of the project's working tree.
	Head gitstate.HEAD
	// Operation names the merge or rebase that the user had half done in that working tree. The layer lacks the
	// operation, unless Freezer.KeepsOperations is set.
	Operation string
}

// note is the content of a file in Freezer.Cache, after a first line with the layer's ID.
type note struct {
	Frozen
	Boot  string
	Stamp stamp
}

func (f Freezer) noteFile() string {
	settings := fmt.Sprintf("%q %q %t %t", f.Layout, f.Others, f.KeepsOperations, f.Censor != nil)
	if f.Censor != nil {
		settings += f.Censor.Objects.Patterns
	}
	key := fsx.HashBytes([]byte(settings))
	return f.Cache + "/" + hex.EncodeToString(key[:8])
}

// readNote returns zero if there is no note, or its layer can't be relied on.
func (f Freezer) readNote() (n note) {
	data, _ := fsx.ReadFile(fsx.Disk, f.noteFile())
	_, rest, _ := bytes.Cut(data, []byte("\n"))
	if json.Unmarshal(rest, &n) != nil || n.Boot != f.Boot || !IsReal(f.Layers.Path(n.Layer.ID)) {
		return note{}
	}
	return n
}

// Current returns the last frozen state, and whether the real state still matches it. Current writes nothing.
func (f Freezer) Current() (_ Frozen, holds bool) {
	if f.Layout.Top == "" && len(f.Others) == 0 {
		return Frozen{}, true
	}
	n := f.readNote()
	return n.Frozen, len(n.Stamp.Marks) > 0 && n.Stamp.holds()
}

// Freeze returns a frozen copy of the real state. The caller must keep layers from being collected until a journal
// record names the layer.
func (f Freezer) Freeze(ctx context.Context) (Frozen, error) {
	if frozen, holds := f.Current(); holds {
		return frozen, nil
	}
	s, entries, err := f.captureSteadily(ctx)
	if err != nil {
		return Frozen{}, fmt.Errorf("taking a copy of git's state: %w", err)
	}
	n := note{Boot: f.Boot, Stamp: s.stamp}
	common, worktree := CommonOf(f.Layout.Dir)
	n.Operation = Open(Layered(entries), common).Operation(worktree)
	n.Head, _ = Open(Layered(entries), common).HEAD(worktree) // a task's git will say what is wrong
	if !f.KeepsOperations {
		entries, err = f.withoutOperations(ctx, s, entries)
	}
	if err == nil && f.Censor != nil {
		entries, err = f.Censor.apply(ctx, s, entries)
	}
	if err != nil || len(entries) == 0 {
		return Frozen{}, err
	}
	n.Layer, err = f.Layers.Lay(entries)
	if err == nil {
		f.remember(n, s)
	}
	return n.Frozen, err
}

// longestTry is how long the user's git may keep changing the state before a freeze gives up.
const longestTry = 10 * time.Second

// captureSteadily scans the state's metadata, reads the files, and checks the metadata again, until nothing has changed
// in between. Each try reads only what has changed since the try before.
func (f Freezer) captureSteadily(ctx context.Context) (*scan, []overlay.Entry, error) {
	s, entries := f.recall()
	var deadline time.Time
	for {
		f.Layout.awaitSwitch()
		s.earlier = nil
		s = newScan(s)
		err := f.scan(s)
		// From here on, any change gives a file a later ctime than the scan saw.
		fsx.WaitForTick(min(s.stamp.latest(), time.Now().UnixNano()), s.plain...)
		if err == nil {
			entries, err = s.read(Layered(entries))
		}
		if err := cmp.Or(ctx.Err(), f.AwaitApply(ctx)); err != nil {
			return nil, nil, err
		}
		if s.stamp.holds() {
			return s, entries, err
		}
		deadline = cmp.Or(deadline, time.Now().Add(longestTry))
		if time.Now().After(deadline) {
			return nil, nil, errors.New("git keeps changing it; try again once git has finished")
		}
	}
}

func (f Freezer) scan(s *scan) (err error) {
	dirs := text.Convert[string](f.Others)
	if f.Layout.Top != "" {
		common, _ := CommonOf(f.Layout.Dir)
		dirs = append([]string{f.Layout.Common, common}, dirs...)
		err = s.addEmbedded(f.Layout.Top)
	}
	for _, dir := range dirs {
		err = errors.Join(err, s.addRepository(dir))
	}
	return err
}

// scanFile is where a layer keeps the scan that it was made from, so that the next freeze need not read unchanged
// files.
func (f Freezer) scanFile(l overlay.Layer) string { return f.Layers.Path(l.ID) + "/survey" }

// recall returns the scan and the entries of the last layer. It returns empty ones if there are none.
func (f Freezer) recall() (*scan, []overlay.Entry) {
	n := f.readNote()
	s := newScan(nil)
	if len(n.Stamp.Marks) == 0 {
		return s, nil
	}
	if data, err := fsx.ReadFile(fsx.Disk, f.scanFile(n.Layer)); err == nil {
		_ = gob.NewDecoder(bytes.NewReader(data)).Decode(s) // what it lacks is read again
	}
	entries, _ := f.Layers.Entries(n.Layer) // likewise
	return s, entries
}

// remember notes a new layer as the last. If that fails, the next run freezes again.
func (f Freezer) remember(n note, s *scan) {
	if slices.ContainsFunc(s.repos, func(r scannedRepo) bool { return r.hasManyRefs }) {
		var data bytes.Buffer
		_ = gob.NewEncoder(&data).Encode(s)
		_ = fsx.WriteFile(fsx.Disk, f.scanFile(n.Layer), data.Bytes(), false)
	}
	const coarsestTick = int64(2 * time.Second)
	if latest := s.stamp.latest(); latest%int64(time.Second) == 0 && latest+coarsestTick > time.Now().UnixNano() {
		n.Stamp = stamp{} // on a filesystem that counts in seconds, a file could change again and keep its times
	}
	data, _ := json.Marshal(n)
	fresh := f.Layers.Path(n.Layer.ID) + "/note"
	_ = fsx.MkdirAll(fsx.Disk, f.Cache)
	if fsx.WriteFile(fsx.Disk, fresh, slices.Concat([]byte(n.Layer.ID+"\n"), data), false) == nil {
		_ = fsx.Disk.Rename(fresh, f.noteFile(), 0)
	}
}
