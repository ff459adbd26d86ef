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

// Freezer makes the frozen layers of one project. It keeps the last, and makes another only if the state has changed.
type Freezer struct {
	Layers overlay.Store
	Cache  string // the directory in which it notes its last layers
	Boot   string // differs once the machine has gone down, since a frozen layer is never synced
	Layout Layout
	Env    []string // the user's, in which git runs
	// Others are more repositories to freeze, beside the project's own.
	Others []text.Raw
	// KeepsOperations leaves the user's half-done merge or rebase in the layer, as a commit's checks need.
	KeepsOperations bool
	// WithoutLogins, if set, rewrites each configuration. Merges take the frozen one as their base, so the real one
	// keeps its logins whatever else a task sets.
	WithoutLogins func(configuration string) string
	// AwaitApply returns once no apply is half-way, since an apply changes several files in turn.
	AwaitApply func(context.Context) error
}

// Frozen is the state of some repositories at one moment. The zero Frozen is that of no repository.
type Frozen struct {
	Layer overlay.Layer
	// Head is that of the project's working tree.
	Head gitstate.HEAD
	// Operation is what the user had half done there. Unless the freezer keeps operations, the layer lacks it.
	Operation string
}

// note is a file of the cache, after a first line with the layer's ID.
type note struct {
	Frozen
	Boot  string
	Stamp stamp
}

func (f Freezer) noteFile() string {
	key := fsx.HashBytes(fmt.Appendf(nil, "%q %q %t %t", f.Layout, f.Others, f.KeepsOperations, f.WithoutLogins != nil))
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

// Current returns the last frozen state, if that is still the real one. It changes nothing.
func (f Freezer) Current() (_ Frozen, holds bool) {
	if f.Layout.Top == "" && len(f.Others) == 0 {
		return Frozen{}, true
	}
	n := f.readNote()
	return n.Frozen, len(n.Stamp.Marks) > 0 && n.Stamp.holds()
}

// Freeze returns the real state. The caller keeps layers from being collected until a record names the layer.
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
	if err != nil || len(entries) == 0 {
		return Frozen{}, err
	}
	if err := f.dropLogins(entries); err != nil {
		return Frozen{}, err
	}
	n.Layer, err = f.Layers.Lay(entries)
	if err == nil {
		f.remember(n, s)
	}
	return n.Frozen, err
}

func (f Freezer) dropLogins(entries []overlay.Entry) error {
	for i, e := range entries {
		name := fsx.Base(e.Path)
		if f.WithoutLogins == nil || !e.After.Mode.IsRegular() || name != "config" && name != "config.worktree" {
			continue
		}
		data, err := e.After.Read()
		if err != nil {
			return err
		}
		if shown := f.WithoutLogins(string(data)); shown != string(data) {
			entries[i].After = overlay.WithData(e.After.Mode, []byte(shown))
			entries[i].After.Mtime = e.After.Mtime
		}
	}
	return nil
}

// longestTry is how long the user's git may keep changing the state before a freeze gives up.
const longestTry = 10 * time.Second

// captureSteadily looks at the state, reads it, and looks again, until both looks agree.
// Each try reads only what has changed since the one before.
func (f Freezer) captureSteadily(ctx context.Context) (*survey, []overlay.Entry, error) {
	s, entries := f.recall()
	var deadline time.Time
	for {
		f.Layout.awaitSwitch()
		s.earlier = nil
		s = newSurvey(s)
		err := f.survey(s)
		// From here on, any change gives a file a later ctime than the survey saw.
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

func (f Freezer) survey(s *survey) (err error) {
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

// surveyFile has the survey that a layer was made from, so that the next need not read what is still the same.
func (f Freezer) surveyFile(l overlay.Layer) string { return f.Layers.Path(l.ID) + "/survey" }

// recall returns the survey and the entries of the last layer. It returns empty ones if there are none.
func (f Freezer) recall() (*survey, []overlay.Entry) {
	n := f.readNote()
	s := newSurvey(nil)
	if len(n.Stamp.Marks) == 0 {
		return s, nil
	}
	if data, err := fsx.ReadFile(fsx.Disk, f.surveyFile(n.Layer)); err == nil {
		_ = gob.NewDecoder(bytes.NewReader(data)).Decode(s) // what it lacks is read again
	}
	entries, _ := f.Layers.Entries(n.Layer) // likewise
	return s, entries
}

// remember notes a new layer as the last. If that fails, the next run freezes again.
func (f Freezer) remember(n note, s *survey) {
	if slices.ContainsFunc(s.repos, func(r surveyed) bool { return r.isCrowded }) {
		var data bytes.Buffer
		_ = gob.NewEncoder(&data).Encode(s)
		_ = fsx.WriteFile(fsx.Disk, f.surveyFile(n.Layer), data.Bytes(), false)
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
