//go:build unix

package gitstate

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/overlay"
)

// Override is a ref that the user moved, and that a preference for the workspace moves elsewhere.
type Override struct {
	RefChange
	Dropped []string // the user's commits that leave it, each as its short name and subject
	Log     string   // the ref whose log still leads to them

	store string
	base  string // where the ref was before the user moved it
}

// override notes that ref is about to lose the user's value, if that is an object.
func (m *merger) override(ref RefChange, base string) {
	if m.Prefer(m.dir+"/"+ref.Name) != diff.Theirs || !IsObjectName(ref.Old) || ref.Old == base {
		return
	}
	o := Override{RefChange: ref, Log: ref.Name, store: m.store, base: base}
	if ref.New == "" {
		o.Log = "HEAD" // a deleted ref loses its log too
	}
	m.Overrides = append(m.Overrides, o)
}

// logOverrides writes the user's values into the logs, where git gc keeps them and
// NAME@{1} finds them. The logs may have expired, and tags have none.
func (m *merger) logOverrides() error {
	for _, o := range m.Overrides {
		if o.Dir != m.dir {
			continue
		}
		path := m.dir + "/logs/" + o.Log
		log, err := m.planned(path)
		if err != nil {
			return err
		}
		data, err := log.Read()
		if err != nil {
			return err
		}
		// Git drops a line that names anything but a commit.
		mine := cmp.Or(m.known.commits[o.Old], o.Old)
		final := cmp.Or(m.known.commits[o.New], o.New)
		last := cmp.Or(lastLogged(log), mine)
		if !IsObjectName(final) {
			final = last
		}
		lines := logLine(last, mine, "your "+o.Name+", before --prefer workspace")
		lines += logLine(mine, final, "--prefer workspace")
		m.stamped[path] = true
		if err := m.writeData(path, []byte(string(data)+lines)); err != nil {
			return err
		}
	}
	return nil
}

func logLine(from, to, message string) string {
	return fmt.Sprintf("%s %s ws <ws@localhost> %d +0000\tws: %s\n", from, to, time.Now().Unix(), message)
}

// planned returns what a path is to hold, as far as the merge has got.
func (m *merger) planned(path string) (overlay.Version, error) {
	if e, found := m.out[path]; found {
		return e.After, nil
	}
	now, _, err := m.real(path, overlay.Version{})
	return now, err
}

// nameDropped lists the commits that leave each overridden ref of the preview's repository.
func (p *preview) nameDropped(ctx context.Context, res *Resolution, known answers) error {
	for i := range res.Overrides {
		o := &res.Overrides[i]
		if o.store != p.store {
			continue
		}
		revisions := []string{o.Old}
		for _, kept := range []string{o.New, o.base} {
			if IsObjectName(kept) {
				revisions = append(revisions, "^"+kept)
			}
		}
		dropped, err := p.real.log(ctx, strings.Join(revisions, "\n")+"\n", "--ignore-missing")
		if err != nil {
			return err
		}
		o.Dropped = dropped
		for _, object := range []string{o.Old, o.New} {
			if !IsObjectName(object) || strings.HasPrefix(o.Name, "refs/heads/") {
				continue
			}
			commit, err := p.real.Line(ctx, "rev-parse", "--verify", object+"^{commit}")
			if err == nil && commit != object {
				known.commits[object] = commit
			}
		}
	}
	return nil
}
