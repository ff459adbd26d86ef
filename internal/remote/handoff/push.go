package handoff

import (
	"context"
	"crypto/ed25519"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/net/registry"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// PushOptions say what Push may carry. workspace.PushOptions explains the fields.
type PushOptions struct {
	Ignored      bool
	AllowSecrets bool

	AllowUncommitted, AllowDamaged, AllowDropped bool
	AllowSubmodule                               bool
}

// Pushed reports what Push did. workspace.Pushed explains the fields.
type Pushed struct {
	Workspace string
	Digest    string
	Key       string
	Steps     int
	Sent      int64
	Findings  []review.Finding
}

// Push writes a workspace, as a signed artifact, to place: a file's path or a reference in a registry.
func Push(ctx context.Context, w project.Workspace, place string, o PushOptions) (done Pushed, _ error) {
	p := w.Project
	send, err := sender(p, place)
	if err != nil {
		return done, err
	}
	if !p.Store.Known() {
		return done, w.Missing()
	}
	scratch, removeScratch, err := p.Store.Scratch(ctx)
	if err != nil {
		return done, err
	}
	defer removeScratch()
	d := &Departure{
		Builder: &artifact.Builder{Dir: scratch},
		Options: pending.ReviewOptions(p, nil),
		Ignored: o.Ignored,
	}
	d.Options.Progress = p.Progress("packing the workspace")
	allow := pending.Allowed{Damaged: o.AllowDamaged, Dropped: o.AllowDropped}
	if !o.AllowUncommitted {
		if d.separator, err = newSeparator(ctx, p.Repo()); err != nil {
			return done, err
		}
	}
	var summary artifact.Summary
	err = control.AtRest(ctx, w, func(h *store.Head) (err error) {
		if h == nil {
			return w.Missing()
		}
		if err := pending.CheckFit(ctx, w, h, allow, "ws push"+w.Flag()+" "+text.ShellWord(place)); err != nil {
			return err
		}
		if !o.AllowSubmodule {
			if err := checkSubmodules(ctx, w, h); err != nil {
				return err
			}
		}
		done.Steps = h.Step
		summary, err = d.pack(ctx, w, h)
		return err
	})
	if err != nil {
		return done, err
	}
	done.Workspace = w.Name
	done.Findings = append([]review.Finding{}, d.Secrets...)
	if err := d.CheckSecrets(); err != nil && !o.AllowSecrets {
		return done, err
	}
	if err := d.separator.check(); err != nil {
		return done, err
	}
	for _, notice := range d.left.notices() {
		p.Notify(notice)
	}
	if names := d.takenBack(); len(names) > 0 {
		p.Notify("no longer changed, but still in an earlier step: " + text.Some(names, 3))
	}
	seed, err := p.Store.Seed("signing artifacts")
	if err != nil {
		return done, err
	}
	built, err := d.Builder.Finish(summary, ed25519.NewKeyFromSeed(seed[:]))
	if err != nil {
		return done, err
	}
	done.Key, _ = built.Signer()
	done.Sent, err = send(registry.WithNotice(ctx, p.Notify), built)
	if err != nil {
		return done, err
	}
	done.Digest = built.Digest
	return done, p.Store.Record(ctx, store.Pushed{
		Workspace:   w.Name,
		To:          place,
		Digest:      built.Digest,
		WithSecrets: len(d.Secrets) > 0,
	})
}

// sender returns the function that writes an artifact to place. It checks the place first, so that a mistake is
// reported before any work is done.
func sender(p *project.Project, place string) (send func(context.Context, *artifact.Artifact) (int64, error), _ error) {
	if artifact.IsFile(place) {
		path := p.Absolute(place)
		return func(_ context.Context, a *artifact.Artifact) (int64, error) {
			err := a.WriteFile(path)
			return fsx.Probe(project.Resolve(path)).Size, err
		}, artifact.CheckReplaceable(path)
	}
	if err := checkNamesRegistry(place); err != nil {
		return nil, err
	}
	reference, err := registry.Parse(place)
	return func(ctx context.Context, a *artifact.Artifact) (int64, error) { return a.Push(ctx, reference) }, err
}

// checkNamesRegistry refuses a reference that names no host. Otherwise, a mistyped file name would be pushed to Docker
// Hub.
func checkNamesRegistry(place string) error {
	host, _, hasPath := strings.Cut(place, "/")
	if hasPath && (strings.ContainsAny(host, ".:") || host == "localhost") {
		return nil
	}
	return fault.New(fault.Usage, "%s names no registry", text.Path(place)).
		Next("write HOST/NAME:TAG, or for a file %s", text.Path("./"+place))
}

// pack makes the blob of each step.
func (d *Departure) pack(ctx context.Context, w project.Workspace, h *store.Head) (s artifact.Summary, _ error) {
	p := w.Project
	// No command is run. The plan only says which files an agent's sandbox would hide.
	settings := policy.Settings{Profile: policy.Agent, Image: policy.NoImage}
	command := session.Command{Argv: []string{"true"}, Sandbox: session.Overrides{Settings: settings}}
	asAgent, err := session.NewPlan(w, command)
	if err != nil {
		return s, err
	}
	d.Withheld = asAgent.Leaving(h).Withheld
	d.Base = h.Base.Commit
	steps, err := p.Store.Steps(ctx, h)
	if err != nil {
		return s, err
	}
	var last overlay.Stack
	blobUpTo := func(stack overlay.Stack) (string, error) {
		if slices.Equal(stack, last) {
			return "", nil
		}
		last = stack
		state, err := p.Store.Layers.Fold(stack)
		if err == nil {
			state, err = gitmerge.WithStagedFiles(ctx, p.Repo(), state)
		}
		if err != nil {
			return "", err
		}
		state = overlay.Untorn(state) // if the latest state has torn files, the user has allowed them
		return d.Step(ctx, overlay.Relocated(state, h.CopiesAt()))
	}
	for _, step := range steps {
		carried := stepOf(step.Command)
		carried.Blob, err = blobUpTo(step.Head.Stack)
		if err != nil {
			return s, err
		}
		s.Steps = append(s.Steps, carried)
	}
	since, err := blobUpTo(h.Stack)
	if err != nil {
		return s, err
	}
	if since != "" {
		s.Steps = append(s.Steps, artifact.Step{Unnumbered: true, Blob: since})
	}
	s.Workspace = w.Name
	s.By = whoPushes(ctx, p)
	s.Prefix = prefixOf(p)
	s.Branch = h.Base.Branch
	s.Commit = h.Base.Commit
	s.Needs = d.needs
	s.Latest = control.BaseOf(p.Repo().HEAD()).Commit
	return s, nil
}

func stepOf(c store.Command) artifact.Step {
	return artifact.Step{
		Argv: c.Argv, Label: text.Raw(secrets.Mask(string(c.Label))), Profile: c.Profile, Image: c.Image,
		Started: c.Started, Duration: c.Duration, ExitCode: c.ExitCode, Stopped: c.Stopped,
	}
}

// prefixOf returns the project's directory relative to the top of its repository. It returns "" for the top itself, and
// for a project without a repository.
func prefixOf(p *project.Project) text.Raw {
	if top := p.Repo().Top; top != "" {
		return text.Raw(strings.TrimPrefix(fsx.Rest(p.Root, top), "/"))
	}
	return ""
}

func whoPushes(ctx context.Context, p *project.Project) string {
	ident, err := p.Repo().Git().Line(ctx, "var", "GIT_AUTHOR_IDENT")
	if end := strings.IndexByte(ident, '>'); err == nil && end >= 0 {
		return ident[:end+1]
	}
	host, _ := os.Hostname() // on an error, the host is left blank
	return p.Getenv("USER") + "@" + host
}
