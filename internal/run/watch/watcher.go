package watch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

// Options say what a Watcher watches in the background.
type Options struct {
	Roots []string
	Since int64 // changes from this instant on are reported; in nanoseconds since 1970
	// Skip reports whether a directory is to be left unwatched, with everything in it.
	Skip func(dir string) bool
	// Polling is called, with the reason, if inotify fails and the Watcher starts to poll instead.
	Polling func(why error)
}

// Watcher collects the paths that change in some directory trees.
type Watcher struct {
	Options
	// Wake has a value whenever Take may have something to return.
	Wake chan struct{}

	onDemand    bool // the Watcher comes from Open
	mostWatches int  // with this many, the watches count as having run out

	begun   chan struct{} // closed after the first walk; until then only Run uses the fields below
	reading sync.Mutex    // held while walking or reading events; it guards Since too
	inotify *os.File      // nil unless the Watcher is listening to the kernel
	fd      int
	dirs    map[int32]string // the path of each watch's directory
	written map[string]bool  // the files with a write and no close yet; false once no writer was found
	skipped map[string]bool  // the directories that Skip has kept out
	heard   map[string]bool  // the directories that got their watch before any name in them had changed
	lost    map[string]bool  // the paths that have been deleted or moved away, or may have been replaced unheard
	failure error            // why inotify can't be used; from then on the Watcher only sweeps

	mu      sync.Mutex
	changed map[string]bool
	saves   map[string]int // see Saves
	hasGaps bool           // some saves may not have been counted
}

// New returns a Watcher for use in the background. The caller must start Run.
func New(o Options) *Watcher {
	return &Watcher{
		Options:     o,
		mostWatches: math.MaxInt,
		Wake:        make(chan struct{}, 1),
		begun:       make(chan struct{}),
		dirs:        map[int32]string{},
		skipped:     map[string]bool{},
		heard:       map[string]bool{},
		lost:        map[string]bool{},
		written:     map[string]bool{},
		changed:     map[string]bool{},
		saves:       map[string]int{},
	}
}

// Open returns a Watcher for use on demand, by one goroutine at a time. It watches each directory under roots for which
// skip returns false. Open fails if that would take over a quarter of the user's watches, or if another machine can
// change the trees.
func Open(roots []string, skip func(dir string) bool) (*Watcher, error) {
	if slices.ContainsFunc(roots, isRemote) {
		return nil, errors.New("the project is on a filesystem whose changes can't be watched")
	}
	w := New(Options{Roots: roots, Skip: skip})
	w.onDemand = true
	w.mostWatches = usersWatches() / 4
	err := w.setWatches(context.Background())
	if w.inotify == nil {
		return nil, fmt.Errorf("inotify: %w", err)
	}
	if err != nil {
		w.Close()
		return nil, errors.New("the project has too many directories for fs.inotify.max_user_watches")
	}
	w.Take() // the first walk has noted the roots
	return w, nil
}

// usersWatches returns how many inotify watches the user can have, or 0 if that is not known.
func usersWatches() int {
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	watches, _ := strconv.Atoi(strings.TrimSpace(string(limit)))
	return watches
}

// Changes returns the paths that have changed since Open or since the last call, sorted. A write counts at once, even
// if the file is still open. A directory that has arrived stands for everything in it. After an error, the Watcher can
// only be closed.
func (w *Watcher) Changes() ([]string, error) {
	w.readEvents(context.Background())
	return w.Take(), w.failure
}

// Close gives back the watches of a Watcher that comes from Open.
func (w *Watcher) Close() { w.stopListening(os.ErrClosed) }

// Take returns the paths that have changed since the last call, sorted.
func (w *Watcher) Take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	paths := slices.SortedFunc(maps.Keys(w.changed), fsx.Compare)
	clear(w.changed)
	return paths
}

// Many is what Saves returns, at least, when the number of saves is not known.
const Many = 1 << 20

// Saves returns how often a file has been given new content since the instant Options.Since. Run must have been called.
func (w *Watcher) Saves(ctx context.Context, path string) int {
	<-w.begun
	w.reading.Lock()
	if w.failure == nil {
		w.readEvents(ctx)
	}
	isListening := w.failure == nil
	w.reading.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !isListening || w.hasGaps {
		return Many
	}
	return w.saves[path]
}

// MayHaveLost reports whether a file may have been deleted or moved away since the instant Options.Since. Run must have
// been called.
func (w *Watcher) MayHaveLost(ctx context.Context, path string) bool {
	if w.Saves(ctx, path) >= Many {
		return true
	}
	w.reading.Lock()
	defer w.reading.Unlock()
	for above := path; above != "/"; above = fsx.Parent(above) {
		if w.lost[above] {
			return true
		}
	}
	return !w.heard[fsx.Parent(path)]
}

// SweepSkipped looks through the directories that Options.Skip has left unwatched, and notes what has changed in them
// since an instant. It covers only the directories for which enter returns true.
func (w *Watcher) SweepSkipped(since int64, enter func(dir string) bool) {
	<-w.begun
	w.reading.Lock()
	skipped := slices.Collect(maps.Keys(w.skipped))
	w.reading.Unlock()
	_ = fsx.Parallel(len(skipped), func(i int) error {
		if !enter(skipped[i]) {
			return nil
		}
		if fsx.Probe(skipped[i]).Ctime >= since {
			w.note(skipped[i], 0)
		}
		_ = fsx.Walk(skipped[i], func(path string, st fsx.Stat) bool { // what can't be listed can't be passed on
			if st.Ctime >= since {
				w.note(path, 0)
			}
			return true
		})
		return nil
	})
}

// note records that a path has changed, adds to its count of saves, and wakes the consumer.
func (w *Watcher) note(path string, saves int) {
	w.mu.Lock()
	w.changed[path] = true
	if saves > 0 && !w.onDemand {
		w.saves[path] += saves
	}
	w.mu.Unlock()
	select {
	case w.Wake <- struct{}{}:
	default:
	}
}

// Run watches until ctx ends. If inotify fails, Run calls Options.Polling and goes on by polling.
func (w *Watcher) Run(ctx context.Context) {
	err := w.setWatches(ctx)
	w.failure = err
	close(w.begun)
	if err == nil {
		err = w.listen(ctx)
	}
	w.stopListening(err)
	if ctx.Err() == nil {
		w.Polling(err)
		w.poll(ctx)
	}
}

// Flush returns once Take has every change that was made before the call, or once ctx has ended. Run must have been
// called.
func (w *Watcher) Flush(ctx context.Context) {
	<-w.begun
	w.reading.Lock()
	defer w.reading.Unlock()
	if w.failure == nil {
		w.readEvents(ctx)
	}
	if w.failure != nil {
		_ = w.sweep(ctx) // without watches, a sweep fails only when ctx ends
	}
}

// poll sweeps again and again, with pauses that keep it within 2% of a core.
func (w *Watcher) poll(ctx context.Context) {
	for {
		began := time.Now()
		w.Flush(ctx)
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(500*time.Millisecond, 50*time.Since(began))):
		}
	}
}
