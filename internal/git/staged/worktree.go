package staged

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// workingTree is how the working files differ from an index, as git would say.
type workingTree struct {
	edited    []string // tracked files that have unstaged edits, or are gone
	intended  []string // files from git add -N, whose content is not staged
	untracked []string
	// otherMode are the files whose executable bit is not their entry's. With core.fileMode off, git sees no edit.
	otherMode []string
}

// readWorkingTree compares the working files with c.Index. Starting git costs more than the comparison, so nearly every
// name is settled here, by the metadata in the index. Git is asked only about the suspects: the names at or beneath
// which something may differ. The suspect "" is the whole tree. Git alone knows the ignore rules, and which metadata
// counts on this machine.
//
// For example, a.go has another size than its entry, and so is edited. b.go has only another mtime, so git diff-files
// is asked about b.go. The index lacks build/, so git ls-files is asked whether build/ is ignored.
func (c *Commit) readWorkingTree(ctx context.Context, how Reading) (w workingTree, _ error) {
	var group errgroup.Group
	listUntracked := func(suspects []string) (err error) {
		if len(suspects) > 0 && !how.Untracked {
			args := limitedTo(suspects, "ls-files", "-z", "--others", "--exclude-standard")
			w.untracked, err = c.git.List(ctx, args...)
		}
		return err
	}
	unknown := []string{""}
	dirs := directoriesOf(c.Index)
	if !c.Index.IsSparse() {
		unknown = c.findUnknown(dirs)
	}
	group.Go(func() error { return listUntracked(unknown) })
	tracked := c.probeTracked(dirs)
	w.otherMode = tracked.otherMode
	if c.Index.IsSparse() {
		tracked = trackedFiles{suspects: []string{""}}
	}
	w.edited = tracked.resized
	group.Go(func() error { return c.askIfEdited(ctx, tracked.suspects, &w) })
	err := group.Wait()
	if err == nil && len(tracked.nowDirs) > 0 {
		err = listUntracked(slices.Concat(unknown, tracked.nowDirs))
	}
	slices.Sort(w.edited)
	w.edited = slices.Compact(w.edited)
	return w, err
}

// askIfEdited adds to w what git says of some tracked files.
func (c *Commit) askIfEdited(ctx context.Context, suspects []string, w *workingTree) error {
	if len(suspects) == 0 {
		return nil
	}
	changes, err := gitrepo.RawDiff(ctx, c.git, limitedTo(suspects, "diff-files")...)
	for _, change := range changes {
		if change.Status == "A" {
			w.intended = append(w.intended, change.Name)
		} else {
			w.edited = append(w.edited, change.Name)
		}
	}
	return err
}

// mostSuspects is how many names are worth giving to git, which compares each of them with every path.
const mostSuspects = 40

// limitedTo returns the arguments of a git command that looks at the suspects, or else at the whole tree.
func limitedTo(suspects []string, args ...string) []string {
	if len(suspects) > mostSuspects || slices.Contains(suspects, "") {
		return args
	}
	args = append(args, "--")
	for _, name := range suspects {
		args = append(args, ":(literal)"+name)
	}
	return args
}

// directory is what an index has directly in one directory.
type directory struct {
	prefix  string // "" for the top, and otherwise its name and a slash
	entries []*index.Entry
	files   []string // the entries' last components, which are sorted
	subdirs map[string]bool
}

// directoriesOf returns the top, and every directory that is above an entry.
func directoriesOf(x index.Index) []*directory {
	byPrefix := map[string]*directory{"": {subdirs: map[string]bool{}}}
	var parentOf func(name string) *directory
	parentOf = func(name string) *directory {
		prefix := name[:strings.LastIndexByte(name, '/')+1]
		d := byPrefix[prefix]
		if d == nil {
			d = &directory{prefix: prefix, subdirs: map[string]bool{}}
			byPrefix[prefix] = d
			parent := parentOf(d.name())
			parent.subdirs[d.name()[len(parent.prefix):]] = true
		}
		return d
	}
	for i := range x.Entries {
		e := &x.Entries[i]
		d := parentOf(e.Name)
		d.entries = append(d.entries, e)
		d.files = append(d.files, e.Name[len(d.prefix):])
	}
	return slices.Collect(maps.Values(byPrefix))
}

func (d *directory) name() string { return strings.TrimSuffix(d.prefix, "/") }

func (c *Commit) pathOf(d *directory) string { return strings.TrimSuffix(c.Top+"/"+d.prefix, "/") }

// findUnknown returns the names in dirs that the index lacks, and those of dirs that can't be listed, as when a file
// has taken a directory's place.
func (c *Commit) findUnknown(dirs []*directory) []string {
	each := make([][]string, len(dirs))
	_ = fsx.Parallel(len(dirs), func(i int) error {
		d := dirs[i]
		names, err := fsx.Disk.ReadDir(c.pathOf(d))
		if err != nil {
			each[i] = []string{d.name()}
		}
		if err != nil || slices.Equal(names, d.files) {
			return nil
		}
		for _, name := range names {
			if _, isFile := slices.BinarySearch(d.files, name); !isFile && !d.subdirs[name] && name != ".git" {
				each[i] = append(each[i], d.prefix+name)
			}
		}
		return nil
	})
	return slices.Concat(each...)
}

// trackedFiles are the entries that are not known to be untouched.
type trackedFiles struct {
	resized   []string // git takes a file of another size for edited, under any settings
	suspects  []string
	nowDirs   []string // the suspects whose place a directory has taken, which may hold untracked files
	otherMode []string // the suspects whose executable bit differs
}

// probeTracked compares the metadata of each tracked file with its entry.
func (c *Commit) probeTracked(dirs []*directory) (all trackedFiles) {
	each := make([]trackedFiles, len(dirs))
	_ = fsx.Parallel(len(dirs), func(i int) error {
		d, found := dirs[i], &each[i]
		fsx.ProbeIn(c.pathOf(d), d.files, func(k int, st fsx.Stat) {
			switch e := d.entries[k]; {
			case c.isUntouched(e, st):
			case isResized(e, st):
				found.resized = append(found.resized, e.Name)
			default:
				found.suspects = append(found.suspects, e.Name)
				if st.IsDir() {
					found.nowDirs = append(found.nowDirs, e.Name)
				} else if st.IsRegular() && e.Mode().IsRegular() && e.Mode()&executable != st.Mode&executable {
					found.otherMode = append(found.otherMode, e.Name)
				}
			}
		})
		return nil
	})
	for _, found := range each {
		all.resized = append(all.resized, found.resized...)
		all.suspects = append(all.suspects, found.suspects...)
		all.nowDirs = append(all.nowDirs, found.nowDirs...)
		all.otherMode = append(all.otherMode, found.otherMode...)
	}
	return all
}

// isResized reports whether a working file has another size than its entry. An index keeps only 32 bits of a size.
func isResized(e *index.Entry, st fsx.Stat) bool {
	const largestRecorded = math.MaxUint32
	return e.Plain() && e.Mode().IsRegular() && st.IsRegular() && st.Size != e.Size() && st.Size <= largestRecorded
}

// executable is the only permission bit that git records.
const executable = 0o100

// isUntouched reports whether a working file's metadata proves that the file is as the entry has it. What is in a
// submodule does not count.
func (c *Commit) isUntouched(e *index.Entry, st fsx.Stat) bool {
	if e.Mode() == index.SubmoduleMode {
		return st.IsDir()
	}
	// git update-index --chmod changes an entry's mode, and keeps its stat data.
	hasMode := e.Mode().Type() == st.Mode.Type() && (st.IsLink() || e.Mode()&executable == st.Mode&executable)
	if !hasMode || !e.Describes(st, c.indexStat.Mtime) {
		return false
	}
	if e.Size() > 0 {
		return true
	}
	// A size of 0 is also how git marks an entry whose file has to be read.
	empty, _ := gitrepo.NamingFor(e.Object).Blob(overlay.WithData(0, nil))
	return e.Hex() == empty
}
