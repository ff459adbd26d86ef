// Package registry sets up every exchange between ws and an OCI registry. An exchange uses the user's Docker or
// Podman login, waits out a rate limit, gives up on a registry that stalls, and fails with errors that say what to do.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/ws/ws/internal/base/fault"
)

// ErrMissing means that a registry has nothing under the requested name.
var ErrMissing = errors.New("does not have it")

// Platform returns the platform of the images that this machine can run.
func Platform() v1.Platform { return v1.Platform{OS: "linux", Architecture: runtime.GOARCH} }

// Parse reads a reference, such as debian:13 or registry.example.com/team/work@sha256:….
func Parse(reference string) (name.Reference, error) {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return nil, fault.New(fault.Usage, "%.200q is not a registry reference", reference).
			Next("write it as HOST/NAME:TAG, in lower case")
	}
	return parsed, nil
}

// Visit is a series of requests to one registry. They are cancelled if the registry stays silent for Patience. A Visit
// must be closed.
type Visit struct {
	ctx         context.Context
	cancel      context.CancelCauseFunc
	silence     *silence
	transport   *http.Transport
	host        string
	notice      sync.Once   // tells the user of a wait
	isAnonymous atomic.Bool // the user has no login for the registry
}

// Begin starts a visit to the registry that holds a repository. WithRetries and WithNotice make contexts for it.
func Begin(ctx context.Context, repository name.Repository) *Visit {
	v := &Visit{host: repository.RegistryStr(), transport: remote.DefaultTransport.(*http.Transport).Clone()}
	v.ctx, v.cancel = context.WithCancelCause(ctx)
	v.silence = newSilence(func() { v.cancel(fmt.Errorf("%s has been silent for %v", v.host, Patience)) })
	v.silence.watch(v.transport)
	return v
}

// Close ends the visit.
func (v *Visit) Close() {
	v.cancel(nil)
	v.transport.CloseIdleConnections()
}

// Options returns the options that make a function of package remote part of the visit.
func (v *Visit) Options() []remote.Option {
	return []remote.Option{
		remote.WithContext(v.ctx),
		remote.WithTransport(retrier{v}),
		remote.WithAuthFromKeychain(keychain{v}),
		remote.WithPlatform(Platform()),
		remote.WithUserAgent("ws"),
	}
}

// Explain turns an error from one of the visit's requests into an error that names the cause and a next step.
func (v *Visit) Explain(err error) error {
	if err == nil {
		return nil
	}
	if ours, isOurs := errors.AsType[*fault.Error](err); isOurs {
		return ours // without what net/http has put around it, since an upload's URL can hold a token
	}
	if v.ctx.Err() != nil {
		return fault.New(fault.Failed, "%w", context.Cause(v.ctx)).
			Next("check the network and the registry, then try again")
	}
	refusal, _ := errors.AsType[*transport.Error](err)
	_, isNetwork := errors.AsType[net.Error](err)
	switch {
	case refusal != nil && (refusal.StatusCode == http.StatusUnauthorized ||
		refusal.StatusCode == http.StatusForbidden):
		return fault.New(fault.Failed, "%s wants a login, or another one: %.300w", v.host, err).
			Next("check the name, and run: docker login %s", v.host)
	case refusal != nil && refusal.StatusCode == http.StatusNotFound:
		return fault.New(fault.Failed, "%s %w: %.300w", v.host, ErrMissing, err).Next("check the name and the tag")
	case refusal != nil || isNetwork:
		return fault.New(fault.Failed, "%.600w", err).Next("check the network and the registry, then try again")
	}
	return err
}
