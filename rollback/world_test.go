package rollback

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/crashfs"
	"github.com/ws/ws/journal"
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1) // staging then goes in order, so that a seed repeats its crash
	debug.SetGCPercent(800)
	os.Exit(m.Run())
}

const (
	project = "/home/project"
	undoDir = "/state/undo"
)

// tree is a project's entries by path; "" is the project itself.
type tree map[string]entry

type entry struct {
	mode fsx.Mode
	data string // a file's content or a link's target
}

func (e entry) String() string { return fmt.Sprintf("%o%q", e.mode, e.data) }

func file(data string) entry   { return entry{fsx.Regular | 0o644, data} }
func link(target string) entry { return entry{fsx.Link | 0o777, target} }
func dir(perm fsx.Mode) entry  { return entry{fsx.Dir | perm, ""} }

func (t tree) with(more tree) tree {
	both := maps.Clone(t)
	maps.Copy(both, more)
	return both
}

func (t tree) paths() []string { return slices.SortedFunc(maps.Keys(t), fsx.Compare) }

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func writeTree(t testing.TB, fs fsx.FS, root string, all tree) {
	t.Helper()
	for _, path := range all.paths() {
		if e := all[path]; e.mode.IsRegular() {
			must(t, fsx.WriteFile(fs, root+path, []byte(e.data), false))
		} else if e.mode.IsDir() {
			must(t, fsx.MkdirAll(fs, root+path))
		} else {
			must(t, fs.Make(root+path, e.mode, e.data, 0))
		}
	}
	for _, path := range slices.Backward(all.paths()) {
		if !all[path].mode.IsLink() {
			must(t, fs.Chmod(root+path, all[path].mode))
		}
	}
}

func readTree(fs fsx.FS, root string) tree {
	all := tree{}
	var read func(path string)
	read = func(path string) {
		st, _ := fs.Lstat(root + path) // whatever can't be read shows as a difference
		data := make([]byte, st.Size)
		if st.IsDir() {
			names, _ := fs.ReadDir(root + path)
			for _, name := range names {
				read(path + "/" + name)
			}
			data = nil
		} else if st.IsLink() && fs == fsx.Disk {
			target, _ := fsx.Readlink(root + path)
			data = []byte(target)
		} else if f, err := fsx.OpenEntry(fs, root+path, st.Mode); err == nil {
			_, _ = f.ReadAt(data, 0)
			f.Close()
		}
		all[path] = entry{st.Mode, string(data)}
	}
	read("")
	return all
}

func differs(got, want tree) error {
	if maps.Equal(got, want) {
		return nil
	}
	var lines []string
	for _, path := range got.with(want).paths() {
		if got[path] != want[path] {
			lines = append(lines, fmt.Sprintf("%q is %v, want %v", path, got[path], want[path]))
		}
	}
	return errors.New(strings.Join(lines, "; "))
}

// setting is where a project lives.
type setting struct {
	name                       string
	otherVolume, noRenameFlags bool
}

var (
	oneVolume   = setting{name: "one volume"}
	otherVolume = setting{name: "other volume", otherVolume: true}
	settings    = []setting{oneVolume, otherVolume, {name: "no rename flags", noRenameFlags: true}}
)

// change is the way from one tree to another, and a disk on which it is yet to be made.
type change struct {
	fs       *crashfs.FS
	root     string
	state    string
	id       string
	from, to tree
	locks    []string
	sources  map[string]fsx.Source
}

func newChange(t testing.TB, s scenario, where setting) change {
	fs := crashfs.New()
	fs.NoRenameFlags = where.noRenameFlags
	if where.otherVolume {
		must(t, fs.Mount("/home"))
	}
	m := layOutChange(t, fs, "", s)
	must(t, fs.SyncAll("/"), fs.SyncAll("/home"))
	m.fs = fs
	return m
}

func layOutChange(t testing.TB, fs fsx.FS, top string, s scenario) change {
	base := tree{"": dir(0o755), "/untouched": file("stays")}
	m := change{
		root:    top + project,
		state:   top + "/state",
		id:      "tx",
		from:    base.with(s.from),
		to:      base.with(s.to),
		locks:   s.locks,
		sources: map[string]fsx.Source{},
	}
	writeTree(t, fs, m.root, m.from)
	writeTree(t, fs, m.state, tree{"/journal": dir(0o700), "/undo": dir(0o700), "/layer": dir(0o700)})
	for i, path := range m.to.paths() {
		if e := m.to[path]; e.mode.IsRegular() && e != m.from[path] {
			m.sources[path] = fsx.Source{Dir: m.state + "/layer/", Rel: strconv.Itoa(i)}
			must(t, fsx.WriteFile(fs, m.sources[path].File(), []byte(e.data), false))
		}
	}
	return m
}

func (m change) plan(fs fsx.FS) Plan {
	plan := Plan{Dir: m.state + "/undo/" + m.id, Note: []byte(strconv.Quote(m.id))}
	for _, path := range m.from.with(m.to).paths() {
		e := m.to[path]
		if e == m.from[path] {
			continue
		}
		op := Op{Path: m.root + path, New: Content{Mode: e.mode, Source: m.sources[path]}}
		op.Old, _ = fs.Lstat(op.Path) // Apply notices if it is wrong
		if e.mode.IsLink() {
			op.New.Link = e.data
		} else {
			op.New.Size, op.New.Hash = int64(len(e.data)), fsx.HashBytes([]byte(e.data))
		}
		plan.Ops = append(plan.Ops, op)
	}
	for _, lock := range m.locks {
		plan.Locks = append(plan.Locks, m.root+lock)
	}
	return plan
}

// reverse returns the change that undoes plan, which is m's, from what that displaced.
func (m change) reverse(plan Plan) change {
	m.id, m.from, m.to, m.sources = m.id+"-undo", m.to, m.from, map[string]fsx.Source{}
	for i, kept := range plan.Kept() {
		m.sources[plan.Ops[i].Path[len(m.root):]] = kept
	}
	return m
}

// made returns the undo of m, on a disk where m has just been applied.
func (m change) made(t testing.TB) change {
	undo := m.reverse(m.plan(m.fs))
	undo.fs = m.fs.Clone()
	must(t, m.apply(undo.fs, m.plan(m.fs)))
	return undo
}

// process is one run of ws, which starts by opening the journal.
type process struct {
	log       *journal.Log
	pending   Pending
	committed map[string]bool
	recovery  Recovery
}

// start opens the journal and recovers.
func (m change) start(fs fsx.FS) (p *process, err error) {
	p = &process{committed: map[string]bool{}}
	p.log, err = journal.Open(fs, m.state+"/journal", true, func(r journal.Record) error {
		note, err := p.pending.Observe(r)
		if note != nil {
			p.committed[strings.Trim(string(note), `"`)] = true
		}
		return err
	})
	if err == nil && p.pending.ID != "" {
		p.recovery, err = Recover(fs, p.log, m.state+"/undo", p.pending)
	}
	return p, err
}

func (m change) apply(fs fsx.FS, plan Plan) error {
	p, err := m.start(fs)
	if err != nil {
		return err
	}
	defer p.log.Close()
	return transact(context.Background(), fs, p.log, plan)
}

// collect deletes what ws gc would: each transaction's directory that no commit names.
func (p *process) collect(fs fsx.FS) error {
	names, err := fs.ReadDir(undoDir)
	for _, name := range names {
		if !p.committed[name] && !strings.Contains(name, ".") {
			err = errors.Join(err, fsx.RemoveAll(fs, undoDir+"/"+name))
		}
	}
	return err
}

// killedBeforeCommit returns the disk as a kill just before the commit leaves it, with every swap made.
func (m change) killedBeforeCommit(t testing.TB) *crashfs.FS {
	fs := m.fs.Clone()
	var last *crashfs.FS
	for _, c := range fs.Crashes(func() { must(t, m.apply(fs, m.plan(m.fs))) }) {
		if p, err := m.start(c.FS.Clone()); err != nil || p.committed[m.id] {
			must(t, err)
			break
		}
		last = c.FS
	}
	return last
}

// save replaces a file as an editor does, durably.
func save(t testing.TB, fs fsx.FS, path, data string) {
	t.Helper()
	must(t, fsx.WriteFile(fs, path+"~", []byte(data), false), fs.Chmod(path+"~", 0o644), fsx.Sync(fs, path+"~"),
		fs.Rename(path+"~", path, 0), fsx.Sync(fs, fsx.Parent(path)))
}

// holds reports whether some file beneath root has this content.
func holds(fs fsx.FS, root, data string) bool {
	return root != "" &&
		slices.ContainsFunc(slices.Collect(maps.Values(readTree(fs, root))), func(e entry) bool {
			return e.data == data
		})
}

// transact takes a plan through a whole transaction.
func transact(ctx context.Context, fs fsx.FS, log *journal.Log, plan Plan) error {
	t, err := Begin(fs, log, plan)
	if err != nil {
		return err
	}
	if err := t.Stage(ctx); err != nil {
		return t.Abort(log, err)
	}
	return t.Commit(ctx, log)
}
