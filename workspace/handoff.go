package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/remote/handoff"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/review"
)

// PushOptions adjust a Push.
type PushOptions struct {
	Ignored      bool // also include the files that git ignores
	AllowSecrets bool // go on even if a step holds a credential
	// These three let the push go on despite the findings "uncommitted", "damaged" and "dropped".
	AllowUncommitted, AllowDamaged, AllowDropped bool
	// AllowSubmodule lets the push go on even if the work points at a submodule's commit that is on no remote.
	AllowSubmodule bool
}

// Pushed is what a Push wrote.
type Pushed struct {
	Workspace string           `json:"workspace"`
	Digest    string           `json:"digest"` // of the artifact
	Key       string           `json:"key"`    // the fingerprint of the key that signed the artifact
	Steps     int              `json:"steps"`
	Sent      int64            `json:"sent_bytes"` // a file's whole size, or the steps that the registry lacked
	Findings  []review.Finding `json:"findings"`   // the credentials that were found in the steps
}

// Push writes the workspace as a signed OCI artifact, which Project.Pull can read in another checkout. place is a file
// if it starts with ./, ../ or /, and otherwise a reference in a registry. Push fails with ErrBlocked if a step holds a
// credential.
func (w *Workspace) Push(ctx context.Context, place string, o PushOptions) (Pushed, error) {
	done, err := handoff.Push(ctx, w.inner, place, handoff.PushOptions(o))
	return Pushed(done), err
}

// Origin describes the artifact that a workspace was pulled from.
type Origin struct {
	From   string `json:"from"` // the file or the registry reference
	Digest string `json:"digest"`
	By     string `json:"by"`              // who pushed the artifact, by its own unchecked claim
	Key    string `json:"key"`             // the fingerprint of the key that the artifact names, or ""
	Signed bool   `json:"signature_holds"` // the artifact has a valid signature by that key
}

func originOf(o *store.Origin) *Origin {
	if o == nil {
		return nil
	}
	return &Origin{string(o.From), o.Digest, o.By, o.Key, o.Signed}
}

// Pull makes a new workspace from an artifact that Push wrote to place. It changes no real file. If name is "", the
// workspace gets the name that it was pushed under.
func (p *Project) Pull(ctx context.Context, place, name string) (*Workspace, *Origin, error) {
	defer mount.AwaitAll(p.inner)
	inner, h, err := handoff.Pull(ctx, p.inner, place, name)
	if err != nil {
		return nil, nil, err
	}
	return &Workspace{project: p, inner: inner}, originOf(h.Origin), nil
}
