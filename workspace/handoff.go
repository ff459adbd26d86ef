package workspace

import (
	"context"

	"github.com/ws/ws/internal/remote/handoff"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/review"
)

// PushOptions adjust a Push.
type PushOptions struct {
	Ignored      bool // carry the files that git ignores too
	AllowSecrets bool // go on although a step holds a credential
	// These let it go on past the findings "uncommitted", "damaged" and "dropped".
	AllowUncommitted, AllowDamaged, AllowDropped bool
}

// Pushed is what a Push did.
type Pushed struct {
	Workspace string           `json:"workspace"`
	Digest    string           `json:"digest"`
	Key       string           `json:"key"` // the fingerprint of the one that signed it
	Steps     int              `json:"steps"`
	Sent      int64            `json:"sent_bytes"` // of a file all, and otherwise the steps that the registry lacked
	Findings  []review.Finding `json:"findings"`   // the credentials
}

// Push writes the workspace to a reference in a registry, or to a file if place starts with ./, ../ or /.
// It fails with ErrBlocked if a step holds a credential.
func (w *Workspace) Push(ctx context.Context, place string, o PushOptions) (Pushed, error) {
	done, err := handoff.Push(ctx, w.inner, place, handoff.PushOptions(o))
	return Pushed(done), err
}

// Origin is the artifact that a workspace was pulled from.
type Origin struct {
	From   string `json:"from"`
	Digest string `json:"digest"`
	By     string `json:"by"`  // as the artifact claims
	Key    string `json:"key"` // the fingerprint of the one that it names; "" if it names none
	Signed bool   `json:"signature_holds"`
}

func originOf(o *store.Origin) *Origin {
	if o == nil {
		return nil
	}
	return &Origin{string(o.From), o.Digest, o.By, o.Key, o.Signed}
}

// Pull makes a new workspace of what Push wrote, and changes nothing real.
// With no name it has that which it was pushed under.
func (p *Project) Pull(ctx context.Context, place, name string) (*Workspace, *Origin, error) {
	inner, h, err := handoff.Pull(ctx, p.inner, place, name)
	if err != nil {
		return nil, nil, err
	}
	return &Workspace{project: p, inner: inner}, originOf(h.Origin), nil
}
