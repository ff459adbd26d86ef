//go:build linux

package gitstate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// A task's refs and index may rest on objects that were in the repository when it
// ran, and that the user's git gc has pruned since. So a merge notes every object
// that it would make the repository rely on, and git is asked whether all that
// those reach will be there. If not, the merge is made again, knowing which.

// need is something that a repository would rely on.
type need struct {
	store  string // the git directory whose objects it must be among
	object string // or "" for all that the tables name
	tables string // a reftable directory
}

// lacks notes that the merge relies on an object, and reports whether that is known to be incomplete.
func (m *merger) lacks(object string) bool {
	if !IsObjectName(object) || isZero(object) {
		return false
	}
	n := need{store: m.store, object: object}
	m.needs[n] = true
	return m.missing[n]
}

func isZero(object string) bool { return strings.Trim(object, "0") == "" }

// preview is a real repository together with the objects that a merge would add to it.
type preview struct {
	repo    Repo
	store   string
	merged  []overlay.Entry
	scratch string
	env     []string
	git     Git
}

// newPreview links to exactly the files that would be added. The layers can't stand
// in for that: they also hold objects that a later step deleted.
func (r Repo) newPreview(store string, merged []overlay.Entry) (*preview, error) {
	scratch, err := newScratch(0)
	if err != nil {
		return nil, err
	}
	p := &preview{repo: r, store: store, merged: merged, scratch: scratch}
	p.env = []string{"LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1", "GIT_WORK_TREE=" + scratch, "GIT_OBJECT_DIRECTORY=" + store + "/objects"}
	if err := errors.Join(p.addObjects(), p.addShallow()); err != nil {
		p.close()
		return nil, err
	}
	p.git = r.gitIn(scratch, append(p.env, "GIT_DIR="+store)...)
	return p, nil
}

func (p *preview) close() { _ = os.RemoveAll(p.scratch) } // it is in the system's temporary directory

func (p *preview) addObjects() error {
	objects := p.store + "/objects"
	stores := []string{p.scratch + "/objects"}
	made := map[string]bool{}
	for _, e := range overlay.Beneath(p.merged, objects) {
		if !e.After.Mode.IsRegular() {
			continue
		}
		if e.Path == objects+"/info/alternates" {
			for line := range strings.Lines(value(e.After)) {
				stores = append(stores, absolute(objects, strings.TrimSpace(line)))
			}
			continue
		}
		link := p.scratch + e.Path[len(p.store):]
		if dir := fsx.Parent(link); !made[dir] {
			made[dir] = true
			_ = os.MkdirAll(dir, 0o700) // if it fails, so does the link
		}
		if err := os.Symlink(e.After.Source.File(), link); err != nil {
			return err
		}
	}
	p.env = append(p.env, borrowing(stores...))
	return nil
}

// addShallow tells git at which commits history is meant to stop.
func (p *preview) addShallow() error {
	file := p.store + "/shallow"
	if e := overlay.Find(p.merged, file); e != nil && !e.Unchanged() {
		data, err := e.After.Read()
		if err != nil {
			return err
		}
		file = p.scratch + "/planned-shallow"
		if err := os.WriteFile(file, data, 0o600); err != nil {
			return err
		}
	}
	if fsx.Probe(file).Exists() {
		p.env = append(p.env, "GIT_SHALLOW_FILE="+file)
	}
	return nil
}

// walkArgs has git visit all that some objects reach, as it does before it accepts a push.
// Caches are off, since they can name what is gone.
func walkArgs(more ...string) []string {
	return append([]string{"-c", "core.commitGraph=false", "-c", "gc.auto=0",
		"rev-list", "--objects", "--quiet", "--exclude-promisor-objects", "--stdin"}, more...)
}

// gitDied is git's exit status when it finds an object missing, among other things.
const gitDied = 128

// whole reports whether all that the objects reach is there.
func (p *preview) whole(ctx context.Context, objects []string) (bool, error) {
	var input []byte
	for _, object := range objects {
		input = append(input, object+"\n"...)
	}
	_, err := p.git.Run(ctx, input, walkArgs("--not", "--all")...)
	if len(objects) > 0 && exitedWith(err, gitDied) {
		return false, nil
	}
	return err == nil, err
}

// sift returns the objects that need a walk: all but the blobs that are there.
func (p *preview) sift(ctx context.Context, objects []string) (rest []string, _ error) {
	input := []byte(strings.Join(objects, "\n") + "\n")
	out, err := p.git.Run(ctx, input, "cat-file", "--batch-check=%(objectname) %(objecttype)")
	if err != nil {
		return objects, ctx.Err() // as in a partial clone, where git would want to fetch
	}
	for line := range strings.Lines(out) {
		object, kind, _ := strings.Cut(strings.TrimSpace(line), " ")
		if kind != "blob" {
			rest = append(rest, object)
		}
	}
	return rest, nil
}

// mostWalks bounds the search for which objects are incomplete. Past it, all that are still suspect count as such.
const mostWalks = 200

// incomplete returns those of the objects that reach something which is gone.
func (p *preview) incomplete(ctx context.Context, objects []string) (found []string, _ error) {
	objects, err := p.sift(ctx, objects)
	if err != nil || len(objects) == 0 {
		return nil, err
	}
	suspects := [][]string{objects}
	for walks := 0; len(suspects) > 0 && walks < mostWalks; walks++ {
		group := suspects[0]
		suspects = suspects[1:]
		whole, err := p.whole(ctx, group)
		if err == nil && !whole && walks == 0 {
			_, err = p.whole(ctx, nil) // git may be failing for a reason of its own
		}
		switch {
		case err != nil:
			return nil, err
		case whole:
		case len(group) == 1:
			found = append(found, group[0])
		default:
			suspects = append(suspects, group[:len(group)/2], group[len(group)/2:])
		}
	}
	return append(found, slices.Concat(suspects...)...), nil
}

// examine asks git about each repository that a merge changes. It returns the needs
// that can't be met, and fills in the commits that the user's refs would lose.
func (r Repo) examine(ctx context.Context, merged []overlay.Entry, res *Resolution) (map[need]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute) // a task's alternates may lead to a FIFO
	defer cancel()
	byStore := map[string][]need{}
	for n := range res.needs {
		byStore[n.store] = append(byStore[n.store], n)
	}
	missing := map[need]bool{}
	for _, store := range slices.Sorted(maps.Keys(byStore)) {
		if !fsx.Probe(store + "/HEAD").Exists() {
			continue // a new repository brings all its objects
		}
		p, err := r.newPreview(store, merged)
		if err != nil {
			return nil, err
		}
		err = errors.Join(p.findMissing(ctx, byStore[store], missing), p.nameDropped(ctx, res))
		p.close()
		if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

func (p *preview) findMissing(ctx context.Context, needs []need, missing map[need]bool) error {
	var objects []string
	for _, n := range needs {
		if n.object != "" {
			objects = append(objects, n.object)
			continue
		}
		whole, err := p.tablesAreWhole(ctx, n.tables)
		if err != nil {
			return err
		}
		if !whole {
			missing[n] = true
		}
	}
	if len(objects) == 0 {
		return nil
	}
	slices.Sort(objects)
	gone, err := p.incomplete(ctx, objects)
	for _, object := range gone {
		missing[need{store: p.store, object: object}] = true
	}
	return err
}

// CheckWhole fails unless the real repository has all that a commit reaches.
func (r Repo) CheckWhole(ctx context.Context, commit string) error {
	_, err := r.Git("GIT_NO_REPLACE_OBJECTS=1").Run(ctx, []byte(commit+"\n"), walkArgs("--not", "--all")...)
	if err != nil {
		return fmt.Errorf("the repository no longer has all that the workspace's commits need: %w", err)
	}
	return nil
}
