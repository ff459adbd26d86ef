package legacy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// factMark separates a git directory from a fact's name in the path of an old entry. No real path has a NUL byte. A
// fact was the value of a ref, the position of HEAD, or a record of a reftable.
const factMark = "/\x00"

// Upgrade converts sorted entries of state format 1 or 2 to the current format. Entries outside git directories are
// returned unchanged.
func Upgrade(r gitrepo.Repo, old []overlay.Entry) (entries []overlay.Entry) {
	dirs := gitDirs(r, old)
	for _, e := range old {
		dir, _, isFact := strings.Cut(e.Path, factMark)
		if !isFact {
			dir = innermost(dirs, e.Path)
		}
		if d := dirs[dir]; d != nil {
			d.add(e)
		} else if !isFact {
			entries = append(entries, e)
		}
	}
	for _, d := range dirs {
		entries = append(entries, d.entries(dirs)...)
	}
	overlay.Sort(entries)
	return entries
}

// gitDir is the old entries of one git directory.
type gitDir struct {
	path  string
	facts map[string]overlay.Entry // by name
	files map[string]overlay.Entry // by path within the directory
}

// gitDirs returns, by path, the git directories that the old entries change. A directory that the entries create or
// delete maps to nil: every format stores such a directory as plain files, so there is nothing to convert.
func gitDirs(r gitrepo.Repo, old []overlay.Entry) map[string]*gitDir {
	exists := func(path string) bool { return overlay.Find(old, path) != nil || gitdir.IsReal(path) }
	dirs := map[string]*gitDir{}
	for _, e := range old {
		dir, _, isFact := strings.Cut(e.Path, factMark)
		if !isFact {
			dir, _ = r.Split(e.Path, exists)
		}
		if _, isKnown := dirs[dir]; isKnown || dir == "" {
			continue
		}
		dirs[dir] = nil
		head := overlay.Find(old, dir+"/HEAD")
		if head == nil || head.Before.Mode.Exists() == head.After.Mode.Exists() {
			dirs[dir] = &gitDir{dir, map[string]overlay.Entry{}, map[string]overlay.Entry{}}
		}
	}
	return dirs
}

func innermost(dirs map[string]*gitDir, path string) string {
	for dir := fsx.Parent(path); dir != "/"; dir = fsx.Parent(dir) {
		if _, found := dirs[dir]; found {
			return dir
		}
	}
	return ""
}

func (d *gitDir) add(e overlay.Entry) {
	if _, name, isFact := strings.Cut(e.Path, factMark); isFact {
		d.facts[name] = e
	} else {
		d.files[e.Path[len(d.path)+1:]] = e
	}
}

// entries returns the directory's entries in the current format.
func (d *gitDir) entries(dirs map[string]*gitDir) (entries []overlay.Entry) {
	head, movesHead := d.head(dirs)
	if movesHead {
		entries = append(entries, head)
	}
	for name, e := range d.facts {
		if name != "HEAD" && name != "position" {
			e.Path = d.path + "/" + name
			entries = append(entries, e)
		}
	}
	for name, e := range d.files {
		switch kind := gitdir.KindOf(name); {
		case kind == gitdir.Fleeting || name == "opencode" && e.Flags&overlay.Inert != 0:
		case kind != gitdir.State:
			entries = append(entries, e)
		case fsx.Within(name, "reftable") && len(d.facts) == 0 && !d.hasInertTables():
			entries = append(entries, e) // format 1 has no facts for tables, so gitmerge reads the tables later
		case name == "index" && (movesHead || !e.Unchanged()):
			entries = append(entries, d.index(e))
		case isPart(name, e) && !e.Unchanged():
			e.Flags |= overlay.GitPart
			entries = append(entries, e)
		}
	}
	return entries
}

func (d *gitDir) hasInertTables() bool {
	return d.files["reftable/tables.list"].Flags&overlay.Inert != 0
}

// isPart reports whether a file of git's state is a part without any conversion. Files that hold refs are not, since
// the facts and the method head supply the refs. The index is left to the method index.
func isPart(name string, e overlay.Entry) bool {
	holdsRefs := fsx.WithinAny(name, []string{"HEAD", "refs", "packed-refs", "reftable"})
	isFile := e.Before.Mode.IsRegular() || e.After.Mode.IsRegular()
	return isFile && !holdsRefs && name != "index" && !strings.HasPrefix(name, "sharedindex.")
}

// index returns the entry for the index, with a split index joined into one file, both before and after.
func (d *gitDir) index(e overlay.Entry) overlay.Entry {
	whole := func(v overlay.Version) overlay.Version {
		files := gitdir.Lookup(func(path string) overlay.Version {
			if path == e.Path {
				return v
			}
			if shared := d.files[fsx.Base(path)]; shared.After.Mode.Exists() {
				return shared.After
			}
			real, _ := gitdir.NewDisk().File(path) // without its shared half, the index is a conflict
			return real
		})
		part, err := gitdir.Open(files, d.path).Part("index")
		if err != nil {
			return v
		}
		return part
	}
	e.Before, e.After = whole(e.Before), whole(e.After)
	e.Flags = e.Flags&^overlay.Inert | overlay.GitPart
	return e
}

// either returns the entry that a part has as a fact or as a file; zero if it has none.
func (d *gitDir) either(name string) overlay.Entry {
	if fact, found := d.facts[name]; found {
		return fact
	}
	return d.files[name]
}

// head returns the entry for HEAD, and whether there is such an entry. Only format 2 has a fact for HEAD's position,
// and only for the project's own worktree. Any other position has to be worked out from HEAD's log and the refs.
func (d *gitDir) head(dirs map[string]*gitDir) (overlay.Entry, bool) {
	path := d.path + "/HEAD"
	if position, found := d.facts["position"]; found {
		e := gitmerge.Part(path, storedHead(position.Before), storedHead(position.After))
		e.Flags |= position.Flags
		return e, true
	}
	common, worktree := gitdir.CommonOf(d.path)
	refs := cmp.Or(dirs[common], &gitDir{}).facts
	real := gitdir.Open(gitdir.NewDisk(), common)
	began, at := d.logged()
	if file := d.either("HEAD"); !file.Unchanged() && file.After.Mode.IsRegular() {
		began = withTarget(began, file.Before)
		at = withTarget(at, file.After)
	} else {
		began.Branch = branchMoved(refs, began.Commit, at.Commit)
		if _, usesIndex := d.files["index"]; at.Commit == "" && usesIndex {
			now, _ := real.HEAD(worktree) // logs are off, so the user's branch is the only candidate
			began.Branch = now.Branch
		}
		at.Branch = began.Branch
	}
	if move, found := refs[began.Branch]; found && began.Commit == "" {
		began.Commit = gitmerge.ValueOf(move.Before)
	}
	if move, found := refs[at.Branch]; found {
		at.Commit = gitmerge.ValueOf(move.After)
	}
	now, _ := real.Read(began.Branch, at.Branch) // if the refs can't be read, a switch becomes a conflict
	if _, found := refs[began.Branch]; !found && began.Commit == "" {
		began.Commit = now.Value(began.Branch)
	}
	at.Commit = cmp.Or(at.Commit, now.Value(at.Branch))
	isKnown := at.Branch != "" || d.either("HEAD").After.Mode.IsRegular()
	return gitmerge.Part(path, began.Part(), at.Part()), isKnown && began != at
}

// storedHead converts format 2's position of HEAD to a HEAD part. A position was BRANCH@COMMIT, followed by a plus sign
// where a part has gitmerge.AnchorMark.
func storedHead(v overlay.Version) string {
	stored, isAnchor := strings.CutSuffix(gitmerge.ValueOf(v), "+")
	at := max(strings.LastIndexByte(stored, '@'), 0)
	part := gitstate.HEAD{Branch: stored[:at], Commit: strings.TrimPrefix(stored[at:], "@")}.Part()
	if isAnchor {
		part += gitmerge.AnchorMark
	}
	return part
}

// logged returns the commits that HEAD moved from and to, according to HEAD's log. The entries of an undo remove lines
// from the log instead of adding lines, and the move then starts at the old log's last line.
func (d *gitDir) logged() (began, at gitstate.HEAD) {
	log := d.either("logs/HEAD")
	before, _ := log.Before.Read() // if the log can't be read, head falls back on the refs
	after, _ := log.After.Read()
	if log.Unchanged() {
		return began, at
	}
	began.Commit = gitstate.LastLogged(string(before))
	if added := gitstate.LinesAdded(string(before), string(after)); len(added) > 0 && !log.Before.Unknown {
		began.Commit = gitstate.LoggedObjects(added[0])[0]
	}
	if strings.Trim(began.Commit, "0") == "" {
		began.Commit = ""
	}
	at.Commit = gitstate.LastLogged(string(after))
	return began, at
}

func withTarget(head gitstate.HEAD, file overlay.Version) gitstate.HEAD {
	target := gitstate.ParseHEAD(gitmerge.ValueOf(file))
	target.Commit = cmp.Or(target.Commit, head.Commit)
	return target
}

// branchMoved returns a branch that facts move from one commit to another; "" if there is none.
func branchMoved(facts map[string]overlay.Entry, from, to string) string {
	for _, name := range slices.Sorted(maps.Keys(facts)) {
		move := facts[name]
		isThatMove := gitmerge.ValueOf(move.Before) == from && gitmerge.ValueOf(move.After) == to
		if fsx.Beneath(name, "refs/heads") && isThatMove {
			return name
		}
	}
	return ""
}
