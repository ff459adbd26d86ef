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

// Options say what to watch.
type Options struct {
	Roots []string
	Since int64 // changes from this instant on count
	// Skip tells the directories that are not entered.
	Skip func(dir string) bool
	// Polling is called if there are no watches to be had, with the reason.
	Polling func(why error)
}

// Watcher collects changes until its context ends.
type Watcher struct {
	Options
	// Stirred has a value whenever there may be something to take.
	Wake chan struct{}

	onDemand    bool
	mostWatches int

	begun   chan struct{} // closed after the first walk, until which only Run uses these
	reading sync.Mutex    // held while walking or reading events; it guards Since too
	inotify *os.File      // nil if there is none
	fd      int
	dirs    map[int32]string // by watch
	written map[string]bool  // the files with a write and no close yet; false once no writer was found
	skipped map[string]bool  // the directories that Skip has kept out
	failure error            // why it can't go on listening; from then on it only walks

	mu      sync.Mutex
	changed map[string]bool
	saves   map[string]int // see Saves
	hasGaps bool           // some saves may not have been counted
}

// New returns a Watcher that has yet to be Run.
func New(o Options) *Watcher {
	return &Watcher{
		Options:     o,
		mostWatches: math.MaxInt,
		Wake:        make(chan struct{}, 1),
		begun:       make(chan struct{}),
		dirs:        map[int32]string{},
		skipped:     map[string]bool{},
		written:     map[string]bool{},
		changed:     map[string]bool{},
		saves:       map[string]int{},
	}
}

func Open(roots []string, skip func(dir string) bool) (*Watcher, error) {
	if slices.ContainsFunc(roots, isRemote) {
		return nil, errors.New("the project is on a filesystem whose changes can't be watched")
	}
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches") // without the limit, no watch is taken
	watches, _ := strconv.Atoi(strings.TrimSpace(string(limit)))
	w := New(Options{Roots: roots, Skip: skip})
	w.onDemand = true
	w.mostWatches = watches / 4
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

func (w *Watcher) Changes() ([]string, error) {
	w.readEvents(context.Background())
	return w.Take(), w.failure
}

func (w *Watcher) Close() { w.stopListening(os.ErrClosed) }

// Take returns the paths that have changed since the last call, sorted.
func (w *Watcher) Take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	paths := slices.SortedFunc(maps.Keys(w.changed), fsx.Compare)
	clear(w.changed)
	return paths
}

// Many is a number of saves that is not known.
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

// SweepSkipped notes what has changed since an instant in the directories that have no watches, where enter agrees.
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

// Run watches until ctx ends.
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

// Flush returns once Take has all that changed before the call, or ctx has ended. Run must have been called.
func (w *Watcher) Flush(ctx context.Context) {
	<-w.begun
	w.reading.Lock()
	defer w.reading.Unlock()
	if w.failure == nil {
		w.readEvents(ctx)
	}
	if w.failure != nil {
		_ = w.sweep(ctx) // without watches, only the end of ctx stops one
	}
}

// poll sweeps within 2% of a core.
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
