package cluster

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/net/registry"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/remote/kube"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// snapshot is the workspace's view as two image layers: a whole copy, which may be from an earlier run, and the changes
// since that copy.
type snapshot struct {
	whole, changes layer
	size           int64
	remember       func() // to be called once the registry has the layers
}

// sentSnapshot describes the last whole copy that was pushed to a repository. It is stored as JSON, and is only a
// cache.
type sentSnapshot struct {
	Layer        layer             `json:"layer"`
	Fingerprints map[string]string `json:"marks"` // by path, as text.Path writes it
	Paths        []text.Raw        `json:"paths"`
}

// fingerprint returns a string that differs between any two versions of a path.
func fingerprint(v overlay.Version) string {
	return fmt.Sprintf("%o %d %d %d %x %s", v.Mode, v.Size, v.Mtime, v.Ctime, v.Hash[:8], text.Path(v.Link))
}

func (s *submission) takeSnapshot(ctx context.Context, head *store.Head, maker layerMaker) (shot snapshot, err error) {
	p := s.workspace.Project
	view, err := s.view(ctx, head)
	if err != nil {
		return shot, err
	}
	now := sentSnapshot{Fingerprints: map[string]string{}}
	for _, e := range view {
		now.Fingerprints[text.Path(e.Path)] = fingerprint(e.After)
		now.Paths = append(now.Paths, text.Raw(e.Path))
		shot.size += e.After.Size
	}
	file := fmt.Sprintf("%s/snapshot-%.8x", p.Store.Jobs(), fsx.HashBytes([]byte(s.repository.Name())))
	var last sentSnapshot
	if data, err := os.ReadFile(file); err == nil {
		_ = json.Unmarshal(data, &last) // on an error, every file counts as changed
	}
	changes, fits := s.changesSince(last, view, shot.size)
	shot.remember = func() {}
	if fits && s.registryHas(ctx, last.Layer) {
		shot.whole = last.Layer
		shot.whole.kind = maker.kind
	} else {
		changes = nil
		shot.whole, err = maker.make(func(archive *tar.Writer) error { return s.write(ctx, archive, view) })
		now.Layer = shot.whole
		shot.remember = func() {
			data, _ := json.Marshal(now)                 // it has only plain values
			_ = fsx.ReplaceFile(file, data, 0o600, true) // or the next run sends all again
		}
	}
	if err != nil {
		return shot, err
	}
	shot.changes, err = maker.make(func(archive *tar.Writer) error { return s.write(ctx, archive, changes) })
	return shot, err
}

// changesSince returns the entries that differ from an earlier whole copy, and whether that copy is worth building on.
// An image layer can cover a file but can't remove its content, so the copy is ruled out if it has a file that is
// hidden now.
func (s *submission) changesSince(
	last sentSnapshot, view []overlay.Entry, size int64,
) (changes []overlay.Entry, fits bool) {
	var changed int64
	for _, e := range view {
		// Every directory is included. Directories cost nothing, and a container runtime would otherwise make root the
		// owner of a changed file's parents.
		if e.After.Mode.IsDir() || last.Fingerprints[text.Path(e.Path)] != fingerprint(e.After) {
			changes = append(changes, e)
			changed += e.After.Size
		}
	}
	for _, path := range text.Convert[string](last.Paths) {
		if overlay.Find(view, path) != nil {
			continue
		}
		if s.withheld(path, false) {
			return nil, false
		}
		if parent := overlay.Find(view, fsx.Parent(path)); parent != nil && parent.After.Mode.IsDir() {
			changes = append(changes, overlay.Entry{Path: path})
		}
	}
	overlay.Sort(changes)
	return changes, len(last.Paths) > 0 && changed <= size/2
}

func (s *submission) registryHas(ctx context.Context, l layer) bool {
	visit := registry.Begin(ctx, s.repository)
	defer visit.Close()
	stored, err := remote.Layer(s.repository.Digest(l.Packed.String()), visit.Options()...)
	if err == nil {
		_, err = stored.Size()
	}
	return err == nil
}

// view returns an entry for each file that the pods are to see.
func (s *submission) view(ctx context.Context, head *store.Head) ([]overlay.Entry, error) {
	p := s.workspace.Project
	repo := p.Repo()
	state, err := p.Store.Layers.Fold(head.CaughtUp())
	if err != nil {
		return nil, err
	}
	leaving := s.plan.Leaving(head)
	tracked, shown := gitmerge.TrackedIn(repo, state), leaving.Shown()
	s.withheld = leaving.Withheld(tracked)
	withholdsFile := func(path string) bool { return s.withheld(path, false) }
	if err := checkUncommitted(ctx, p, state, tracked, withholdsFile); err != nil {
		return nil, err
	}
	hidden := leaving.Hidden(nil, nil)
	if repo.Top != "" && (repo.Top != p.Root || repo.Dir != p.Root+"/.git") {
		p.Notify("the repository is not all inside the project, so the pods get its files without git")
		hidden = append(hidden, p.Root+"/.git")
	}
	scanner := &overlay.Scanner{
		Store:   p.Store.Layers,
		Stack:   head.Mounted(),
		Hidden:  hidden,
		Scratch: []string{p.Store.State},
	}
	view, err := scanner.View(overlay.Root{Path: p.Root})
	view = slices.DeleteFunc(view, func(e overlay.Entry) bool {
		rest := fsx.Rest(e.Path, p.Root)
		isHidden := fsx.WithinAny(e.Path, hidden) || s.withheld(e.Path, e.After.Mode.IsDir())
		mayHoldLogin := isGitFile(rest, "FETCH_HEAD")
		return isHidden || mayHoldLogin || !canBeInLayer(rest, e.After.Mode)
	})
	if err != nil {
		return nil, err
	}
	view = s.withholdUnsearched(view, func(path string) bool { return tracked(path) || fsx.WithinAny(path, shown) })
	for i := range view {
		e := &view[i]
		if isGitFile(fsx.Rest(e.Path, p.Root), "config") && e.After.Mode.IsRegular() {
			e.After, err = s.withoutLogins(ctx, e.After)
		} else if e.After.Mode.IsLink() && e.After.Link == "" {
			e.After.Link, err = fsx.Readlink(e.After.Source.File())
		}
		if err != nil {
			return nil, err
		}
	}
	return view, nil
}

// isGitFile reports whether a path is in a git directory, is not a ref, and has a file name that begins with start.
func isGitFile(path, start string) bool {
	_, inside, isInGit := strings.Cut(path, "/.git/")
	return isInGit && strings.HasPrefix(fsx.Base(path), start) && !strings.Contains("/"+inside, "/refs/")
}

// canBeInLayer reports whether an image layer can hold a file. It can't hold a special file, nor a name that means a
// deletion.
func canBeInLayer(path string, mode fsx.Mode) bool {
	return !strings.Contains(path, "/.wh.") && (mode.IsDir() || mode.IsRegular() || mode.IsLink())
}

// withoutLogins returns a git configuration file without any line that may hold a login, and with the user's name and
// email added.
func (s *submission) withoutLogins(ctx context.Context, config overlay.Version) (overlay.Version, error) {
	data, err := fsx.ReadFile(fsx.Disk, config.Source.File())
	var kept bytes.Buffer
	for line := range strings.Lines(string(data)) {
		hasLogin := strings.Contains(line, "://") && strings.Contains(line, "@") || policy.HoldsGitSecret(line)
		if !hasLogin {
			kept.WriteString(line)
		} else if strings.HasPrefix(strings.TrimSpace(line), "[") {
			kept.WriteString("[withheld]\n")
		}
	}
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ")
	for _, key := range []string{"name", "email"} {
		if value, err := s.workspace.Project.Repo().Git().Line(ctx, "config", "user."+key); err == nil {
			fmt.Fprintf(&kept, "\n[user]\n%s = \"%s\"\n", key, quoted.Replace(value))
		}
	}
	return overlay.WithData(config.Mode, kept.Bytes()), err
}

func (s *submission) write(ctx context.Context, archive *tar.Writer, entries []overlay.Entry) error {
	p := s.workspace.Project
	progress := p.Progress("packing the project")
	for i, e := range entries {
		if progress != nil {
			progress(i, len(entries))
		}
		at := podSnapshot + fsx.Rest(e.Path, p.Root)
		v := e.After
		var err error
		switch {
		case !v.Mode.Exists():
			err = putData(archive, fsx.Parent(at)+"/.wh."+fsx.Base(at), nil)
		case v.Mode.IsRegular():
			err = v.Source.Use(fsx.Disk, v.Size, func(content io.ReaderAt) error {
				return put(archive, at, kube.User, v, io.NewSectionReader(content, 0, v.Size))
			})
		default:
			err = put(archive, at, kube.User, v, nil)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
			return fault.New(fault.Failed, "%s changed while it was being packed", text.Path(e.Path)).Next("try again")
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
