//go:build linux

package watch

import (
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
	"golang.org/x/sys/unix"
)

// Files tells which of some files have changed, even in the two ways that a watch on their directories misses: through
// a hard link in another directory, and through a memory mapping.
//
// Either way the file must first be opened, and a watch on the file itself hears an open under any of its names. An
// open need not be a write, so it only marks the file as in doubt. Changes examines each file in doubt, and reports the
// file if its ctime has changed. A file stays in doubt for as long as it has a writer, and a mapping counts as a
// writer. So while nobody is using the files, Changes costs one system call.
//
// Files is for one goroutine at a time. The zero value has no files, and must be closed once it has had some.
type Files struct {
	fd      int
	isOpen  bool // fd is an inotify instance
	room    int  // how many watches may be taken
	known   map[string]examined
	paths   map[int32][]string // by watch
	inDoubt map[string]bool
}

// examined is what Files last found at a path.
type examined struct {
	ctime int64 // 0 if nothing was there
	// isPolled means that no watch or lease can be had, as for another user's file. Each call then takes a stat.
	isPolled bool
}

const fileEvents = unix.IN_OPEN | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DONT_FOLLOW

// Add starts to watch the files at paths, unless they are watched already. It returns those that are known to have
// changed since an instant. The next call of Changes reports any other that has.
func (f *Files) Add(paths []string, since int64) (changed []string) {
	if f.known == nil {
		f.open()
	}
	f.examine(slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return f.known[path].ctime != 0 }))
	for _, path := range paths {
		if f.known[path].ctime >= since {
			changed = append(changed, path)
		}
	}
	return changed
}

func (f *Files) open() {
	*f = Files{known: map[string]examined{}, paths: map[int32][]string{}, inDoubt: map[string]bool{}}
	if fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil { // or else every file is polled
		f.fd = fd
		f.isOpen = true
		f.room = usersWatches() / 8
	}
}

// Close gives back the watches, and forgets the files.
func (f *Files) Close() {
	if f.isOpen {
		go unix.Close(f.fd) // closing takes the kernel milliseconds
	}
	*f = Files{}
}

// Changes returns the files that have changed since they were added, or since the last call. replaced lists the paths
// at or beneath which there may be other files by now, as Watcher.Changes gives them.
func (f *Files) Changes(replaced []string) []string {
	f.readEvents()
	f.doubtWithin(replaced)
	return f.examine(slices.Collect(maps.Keys(f.inDoubt)))
}

func (f *Files) doubtWithin(tops []string) {
	if len(tops) == 0 {
		return
	}
	isTop := map[string]bool{}
	for _, top := range tops {
		isTop[top] = true
	}
	for path := range f.known {
		for above := path; above != "/"; above = fsx.Parent(above) {
			if isTop[above] {
				f.inDoubt[path] = true
			}
		}
	}
}

// readEvents empties the kernel's queue, and puts each file that it names in doubt.
func (f *Files) readEvents() {
	var buffer [256 * unix.SizeofInotifyEvent]byte // the events of a file have no name
	for f.isOpen {
		n, err := unix.Read(f.fd, buffer[:])
		if err != nil {
			return
		}
		for e := range eventsIn(buffer[:n]) {
			f.handle(e.watch, e.mask)
		}
	}
}

func (f *Files) handle(watch int32, mask uint32) {
	paths := f.paths[watch]
	if mask&unix.IN_Q_OVERFLOW != 0 {
		paths = slices.Collect(maps.Keys(f.known))
	}
	for _, path := range paths {
		f.inDoubt[path] = true
	}
	if mask&unix.IN_IGNORED != 0 {
		delete(f.paths, watch)
	}
}

// examine brings what is known of some files up to date, and returns those that have changed.
func (f *Files) examine(paths []string) (changed []string) {
	var polled, watched []string
	for _, path := range paths {
		if f.known[path].isPolled || !f.watch(path) {
			polled = append(polled, path)
		} else {
			watched = append(watched, path)
		}
	}
	note := func(path string, now examined, mayChangeUnheard bool) {
		if now.ctime != f.known[path].ctime {
			changed = append(changed, path)
		}
		f.known[path] = now
		f.inDoubt[path] = true
		if !mayChangeUnheard {
			delete(f.inDoubt, path)
		}
	}
	for i, st := range fsx.ProbeAll(polled) {
		// A file that comes back is among the replaced paths.
		note(polled[i], examined{st.Ctime, st.Exists()}, st.Exists())
	}
	const mostOpen = 64
	for group := range slices.Chunk(watched, mostOpen) {
		files := make([]int, len(group))
		for i, path := range group {
			files[i], _ = unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		}
		// Those openings are events too. Reading them now loses nothing, since the questions below come later.
		f.readEvents()
		for i, path := range group {
			now, hasWriter := ask(files[i], path)
			note(path, now, hasWriter || now.isPolled)
		}
	}
	return changed
}

// watch makes sure that the file which is now at path has a watch, and reports whether it has.
func (f *Files) watch(path string) bool {
	if len(f.paths) >= f.room {
		return false
	}
	number, err := unix.InotifyAddWatch(f.fd, path, fileEvents)
	if watch := int32(number); err == nil && !slices.Contains(f.paths[watch], path) {
		f.paths[watch] = append(f.paths[watch], path)
	}
	return err == nil
}

// ask examines the file at path, which fd has open unless it is -1, and closes fd.
func ask(fd int, path string) (now examined, hasWriter bool) {
	if fd < 0 {
		st := fsx.Probe(path)
		return examined{st.Ctime, st.Exists()}, false
	}
	defer unix.Close(fd)
	hasWriter, isKnown := fsx.HasWriter(fd)
	if hasWriter && !inuse.StampNextWrite(fd) {
		return examined{ctime: time.Now().UnixNano()}, true // the file may have changed at any time
	}
	st, _ := fsx.StatAt(fd, "") // it is open
	return examined{st.Ctime, !isKnown}, hasWriter
}
