package gitmerge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/config"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// A task's refs and index may need objects that were in the repository when the task ran, and that the user's git gc
// has pruned since. So a merge notes every object that it would make the repository rely on, and git is then asked
// whether those objects are whole: present, along with all that they refer to. If some are not, the merge is made
// again, knowing which, and reports conflicts.

// need is something that must be whole for a merge to be safe. Either object or without is set.
type need struct {
	store   string           // the git directory whose objects are meant
	object  string           // this object must be whole
	without gitstate.Support // every ref must be whole once this support is gone
}

// AreWhole notes that the merge relies on some objects, and reports whether they are whole as far as is known. The
// first time that a merge is made, nothing is known to be missing.
func (m *merger) AreWhole(objects ...string) (whole bool) {
	whole = true
	for _, object := range objects {
		if !gitstate.IsObjectName(object) || strings.Trim(object, "0") == "" || m.made[object] {
			continue
		}
		n := need{store: m.path, object: object}
		m.needs[n] = true
		whole = whole && !m.missing[n]
	}
	return whole
}

// AreWholeWithout is AreWhole for all the refs, once a support is gone.
func (m *merger) AreWholeWithout(support gitstate.Support) bool {
	n := need{store: m.path, without: support}
	m.needs[n] = true
	return !m.missing[n]
}

// checkObjects asks git about the needs of a merge, and adds those that are not met to j.missing. It also fills in the
// commits that the user's overridden refs would lose.
func (j *job) checkObjects(merged []overlay.Entry, res *Resolution) error {
	byStore := map[string][]need{}
	for n := range res.needs {
		if !j.missing[n] {
			byStore[n.store] = append(byStore[n.store], n)
		}
	}
	for _, o := range res.Overrides {
		byStore[o.store] = append(byStore[o.store], need{store: o.store, object: o.Old})
	}
	for _, store := range slices.Sorted(maps.Keys(byStore)) {
		if len(res.Overrides) == 0 && shortcutFor(j.ctx, store, merged).AreWhole(objectsOf(byStore[store])) {
			continue
		}
		p, err := newPreview(j.repo, store, merged, hashSizeOf(byStore[store]))
		if err != nil {
			return err
		}
		err = errors.Join(p.findMissing(j.ctx, byStore[store], res, j.missing), p.listDropped(j.ctx, res))
		p.close()
		if err != nil {
			return err
		}
	}
	return nil
}

// objectsOf returns the object of each need. That is "" for a need about all the refs, which no Shortcut can answer.
func objectsOf(needs []need) (objects []string) {
	for _, n := range needs {
		objects = append(objects, n.object)
	}
	return objects
}

// hashSizeOf returns the size of the objects' names; 0 if the needs name none.
func hashSizeOf(needs []need) (size int) {
	for _, n := range needs {
		size = max(size, len(n.object)/2)
	}
	return size
}

// findMissing adds to missing the needs that the preview does not meet.
func (p *preview) findMissing(ctx context.Context, needs []need, res *Resolution, missing map[need]bool) (err error) {
	var objects []string
	for _, n := range needs {
		whole := true
		if n.without != "" {
			whole, err = p.refsAreWhole(ctx, n.without, res)
		} else {
			objects = append(objects, n.object)
		}
		if err != nil {
			return err
		}
		if !whole {
			missing[n] = true
		}
	}
	slices.Sort(objects)
	gone, err := p.incomplete(ctx, objects)
	for _, object := range gone {
		missing[need{store: p.store, object: object}] = true
	}
	return err
}

// walkArgs has git visit all that some objects reach, as it does before it accepts a push.
// The commit graph is off, since it can name what is gone.
func walkArgs(more ...string) []string {
	return append([]string{"-c", "core.commitGraph=false", "rev-list", "--objects", "--quiet", "--stdin"}, more...)
}

// beyondRefs leaves out what the real refs reach, and what a partial clone's remote has promised.
var beyondRefs = []string{"--exclude-promisor-objects", "--not", "--all"}

// gitDied is git's exit status when it finds an object missing, among other things.
const gitDied = 128

// walk reports whether the objects are all whole.
func (p *preview) walk(ctx context.Context, objects []string, options ...string) (whole bool, _ error) {
	_, err := p.real.Run(ctx, gitcmd.Lines(objects), walkArgs(options...)...)
	if !gitcmd.ExitedWith(err, gitDied) {
		return err == nil, err
	}
	_, err = p.real.Run(ctx, nil, walkArgs(options...)...) // git may be failing for a reason of its own
	return false, err
}

// classify returns the objects that are absent, and those that refer to others: all that are present but blobs.
func (p *preview) classify(ctx context.Context, objects []string) (absent, leading []string, _ error) {
	out, err := p.plain.Run(ctx, gitcmd.Lines(objects), "cat-file", "--batch-check=%(objectname) %(objecttype)")
	if err == nil && strings.Count(out, "\n") != len(objects) {
		err = errors.New("git cat-file did not answer")
	}
	for line := range strings.Lines(out) {
		object, kind, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch kind {
		case "missing":
			absent = append(absent, object)
		case "blob":
		default:
			leading = append(leading, object)
		}
	}
	return absent, leading, err
}

// promised reports whether a partial clone's remote has promised all these absent objects. Git only answers that for
// objects which it meets on a walk, so the objects are put in a tree.
func (p *preview) promised(ctx context.Context, absent []string) (bool, error) {
	entries := make([]string, len(absent))
	for i, object := range absent {
		entries[i] = "100644 blob " + object + "\t" + object
	}
	tree, err := p.plain.Run(ctx, gitcmd.Lines(entries), "mktree", "--missing")
	if err != nil {
		return false, err
	}
	return p.walk(ctx, strings.Fields(tree), beyondRefs...)
}

// incomplete returns those of the objects that are not whole.
func (p *preview) incomplete(ctx context.Context, objects []string) ([]string, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	absent, leading, err := p.classify(ctx, objects)
	if err != nil {
		return nil, err
	}
	if data, _ := p.planned("config"); config.HasPromisor(data) {
		absent, err = bisect(absent, func(group []string) (bool, error) { return p.promised(ctx, group) })
		if err != nil {
			return nil, err
		}
	}
	broken, err := bisect(leading, func(group []string) (bool, error) { return p.walk(ctx, group, beyondRefs...) })
	return append(absent, broken...), err
}

// mostTests bounds bisect. Once it is reached, every object that is still suspect counts as failing.
const mostTests = 100

// bisect returns the objects that fail a test. The test takes a group, and passes only if the whole group does.
func bisect(objects []string, passes func([]string) (bool, error)) (failing []string, _ error) {
	if len(objects) == 0 {
		return nil, nil
	}
	suspects := [][]string{objects}
	for tests := 0; len(suspects) > 0 && tests < mostTests; tests++ {
		group := suspects[0]
		suspects = suspects[1:]
		passed, err := passes(group)
		switch {
		case err != nil:
			return nil, err
		case passed:
		case len(group) == 1:
			failing = append(failing, group[0])
		default:
			suspects = append(suspects, group[:len(group)/2], group[len(group)/2:])
		}
	}
	return append(failing, slices.Concat(suspects...)...), nil
}

// refsAreWhole reports whether every ref, as the merge would leave it, is whole without a support.
func (p *preview) refsAreWhole(ctx context.Context, without gitstate.Support, res *Resolution) (bool, error) {
	listed, err := p.real.Run(ctx, nil, "for-each-ref", "--format=%(refname) %(objectname)")
	if gitcmd.ExitedWith(err, gitDied) {
		return false, nil // one of them names an object that would be gone
	}
	if err != nil {
		return false, err
	}
	head, _ := gitdir.Open(gitdir.NewDisk(), p.store).HEAD("") // git would have failed too
	tips := map[string]string{"HEAD": head.Target()}
	for line := range strings.Lines(listed) {
		name, object, _ := strings.Cut(strings.TrimSpace(line), " ")
		tips[name] = object
	}
	for _, ref := range res.Refs {
		if ref.Dir == p.store {
			tips[ref.Name] = ref.New
		}
	}
	objects := slices.Collect(maps.Values(tips))
	objects = slices.DeleteFunc(objects, func(value string) bool { return !gitstate.IsObjectName(value) })
	switch without {
	case gitstate.Promisor:
		return p.walk(ctx, objects)
	case gitstate.ShallowEnds:
		// Logs may lead to the present ends of history too, if those are still there.
		ends, _ := fsx.ReadFile(fsx.Disk, p.store+"/shallow")
		objects = append(objects, p.present(ctx, strings.Fields(string(ends)))...)
	}
	return p.walk(ctx, objects, "--exclude-promisor-objects")
}

func (p *preview) present(ctx context.Context, commits []string) []string {
	return slices.DeleteFunc(commits, func(commit string) bool {
		_, err := p.real.Run(ctx, nil, "cat-file", "-e", commit)
		return err != nil
	})
}

// CheckWhole fails unless the real repository has a commit and every object that the commit needs.
func CheckWhole(ctx context.Context, r gitrepo.Repo, commit string) error {
	_, err := r.Git("GIT_NO_REPLACE_OBJECTS=1").Run(ctx, []byte(commit+"\n"), walkArgs(beyondRefs...)...)
	if err != nil {
		return fmt.Errorf("the repository no longer has all that the workspace's commits need: %w", err)
	}
	return nil
}

// listDropped fills in Override.Dropped for each overridden ref of the preview's repository.
func (p *preview) listDropped(ctx context.Context, res *Resolution) error {
	for i := range res.Overrides {
		o := &res.Overrides[i]
		if o.store != p.store {
			continue
		}
		revisions := []string{o.Old}
		for _, kept := range []string{o.New, o.base} {
			if gitstate.IsObjectName(kept) {
				revisions = append(revisions, "^"+kept)
			}
		}
		listed, err := p.real.Run(ctx, gitcmd.Lines(revisions),
			"log", "--no-show-signature", "--no-color", "--format=%h %s", "-z", "--ignore-missing", "--stdin")
		if err != nil {
			return err
		}
		o.Dropped = strings.Split(listed, "\x00")
		o.Dropped = o.Dropped[:len(o.Dropped)-1]
	}
	return nil
}
